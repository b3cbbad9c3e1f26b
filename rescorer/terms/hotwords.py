"""Names and phrases that the user expects to hear."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.decodes.offers import Offer
from rescorer.formats.hotword_list import MOST_WEIGHT, read_hotwords
from rescorer.model.model import Model
from rescorer.terms.listed_words import ListedWords, Phrase, gain, plain_words
from rescorer.terms.near_matches import NearMatches

MOST_WORDS, MOST_HOTWORDS = 10, 100_000
SHARE, FEW = 0.02, 500  # the hotwords get this share of all that is said, spread over at least so many
MOST_REWARD = 4.0  # nats, at a weight of 1


class Hotwords(ListedWords):
    """Rewards each listed phrase once in a hypothesis, the more the rarer it is, and offers it for near matches.

    `hotwords` is a file, some phrases, or phrases with their weights. A weight multiplies the reward.
    """

    name = "hotwords"

    def __init__(self, hotwords: Path | str | Iterable[str] | Mapping[str, float]) -> None:
        if isinstance(hotwords, Path | str):
            hotwords = read_hotwords(Path(hotwords))
        weights = hotwords if isinstance(hotwords, Mapping) else dict.fromkeys(hotwords, 1.0)
        if len(weights) > MOST_HOTWORDS:
            raise InputError(f"there are {len(weights)} hotwords; keep the {MOST_HOTWORDS} that matter most, or fewer")
        self._listed: dict[Phrase, tuple[str, float]] = {}  # each one's spelling and weight
        for spelling, weight in weights.items():
            if len(words := plain_words(spelling)) > MOST_WORDS:
                raise InputError(f"the hotword {spelling!r:.60} has over {MOST_WORDS} words; write one phrase a line")
            if not abs(weight) <= MOST_WEIGHT:
                raise InputError(f"the hotword {spelling!r:.60} has the weight {weight}; {MOST_WEIGHT:g} is the most")
            if words:
                self._listed[words] = spelling, float(weight)
        super().__init__(self._listed)
        self._near: NearMatches | None = None

    def reward(self, model: Model, phrase: Phrase) -> float:
        if (weight := self._listed[phrase][1]) < 0:  # however common it is
            return weight * MOST_REWARD
        return weight * min(gain(model, phrase, SHARE / max(len(self._listed), FEW)), MOST_REWARD)

    def offers(self, model: Model, hypotheses: Sequence[list[str]], costs: np.ndarray) -> list[Offer]:
        if not self._near or self._near.model is not model:
            self._near = NearMatches(model, self._listed)
        return self._near.offers(hypotheses, costs)
