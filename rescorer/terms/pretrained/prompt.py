"""What a pretrained LM is told of a conversation: its last turns, from the first pass."""

from collections.abc import Iterable
from string import ascii_uppercase

from rescorer.conversation.punctuation import strip_punctuation
from rescorer.terms.pretrained import PretrainedLm
from rescorer.terms.pretrained.token_tree import Line, Tokens, flat

HEADING = "A word-for-word transcript of a conversation.\n"
# Tokens. The prompt grows, and is then cut back at one go, since each cut makes its keys and values useless.
MOST, KEPT = 512, 96


class Prompt:
    """Speakers are numbered from 0 as they first appear. Adding `turns` to a new prompt gives the same prompt."""

    def __init__(self, lm: PretrainedLm) -> None:
        self.turns: list[tuple[int, str]] = []  # the speaker and text of those that it still holds
        self._lm, self._lines = lm, list[Tokens]()

    def add(self, speaker: int, text: str) -> None:
        if not text:
            return
        most = min(MOST, self._lm.network.length // 2)
        kept = most * KEPT // MOST
        self.turns.append((speaker, text))
        self._lines.append(self._label(speaker) + flat(said(self._lm, text.split()))[-most // 4 :])
        if sum(map(len, self._lines)) > most:
            while len(self._lines) > 1 and sum(map(len, self._lines)) > kept:
                del self._lines[0], self.turns[0]

    def opening(self, speaker: int) -> Tokens:
        """All that comes before the words of this speaker's next utterance."""
        network = self._lm.network
        lines = (token for line in self._lines for token in line)
        return (*network.start, *network.encode(HEADING), *lines, *self._label(speaker))

    def _label(self, speaker: int) -> Tokens:
        return self._lm.network.encode(f"{ascii_uppercase[speaker % 26]}:", "\n")


def said(lm: PretrainedLm, words: Iterable[str]) -> Line:
    """The rest of a line, without letter case and punctuation, whose costs would drown those of the words."""
    bare = (strip_punctuation(word.lower().replace("._", "")) for word in words)  # `t._v.` is `tv` in print
    return (*(lm.network.encode(f" {word}", "a") if word else () for word in bare), lm.network.encode("\n", "a"))
