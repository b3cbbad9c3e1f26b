"""An agenda, slides or other text that the conversation is about: a cache of its words that never fades."""

from collections import Counter
from pathlib import Path

from rescorer.formats.columns import read_plain
from rescorer.formats.files import to_text
from rescorer.model.model import Model
from rescorer.terms.listed_words import ListedWords, Phrase, gain, plain_words

SHARE, FEW = 0.1, 2000  # the text's weight beside the base LM; a text of fewer words counts for less
MOST_REWARD = 2.5  # nats


class ContextText(ListedWords):
    """Rewards each word of a text, or of the file at a `Path`, by its share there against the base LM's."""

    name = "context text"

    def __init__(self, text: Path | str) -> None:
        whole = to_text(read_plain(text)) if isinstance(text, Path) else text
        self._counts = Counter[Phrase]((word,) for written in whole.split() for word in plain_words(written))
        self._share = SHARE / max(self._counts.total(), FEW)
        super().__init__(self._counts)

    def reward(self, model: Model, phrase: Phrase) -> float:
        return min(gain(model, phrase, self._share * self._counts[phrase]), MOST_REWARD)
