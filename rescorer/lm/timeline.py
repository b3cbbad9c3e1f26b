"""One conversation as the LM sees it: its utterances in the order in which they ended."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.turns import Talk, TurnFeatures


@dataclass(frozen=True)
class Timeline:
    who: np.ndarray  # WHO, for each utterance; speakers are numbered from 0 as they first appear
    counts: ExpectedCounts
    # Short conversations may stand back to back. Then this has where each begins, and where the last one ends.
    first_utterance: np.ndarray | None = None
    _room: dict[str, np.ndarray] = field(default_factory=dict)  # longer arrays, of which the others are the beginning

    def __len__(self) -> int:
        return len(self.who)

    @cached_property
    def talk(self) -> Talk:
        first_utterance = np.array([0, len(self.who)]) if self.first_utterance is None else self.first_utterance
        return Talk(self.who, self.counts.words, self.counts.first_word, first_utterance)

    def followed_by(self, more: "Timeline") -> "Timeline":
        """It grows in place, so the result holds only until this timeline is followed by something else."""
        if not len(self.who):
            return Timeline(more.who, more.counts, more.first_utterance)
        room = self._room

        def joined(name: str, old: np.ndarray, new: np.ndarray) -> np.ndarray:
            if not len(new):
                return old
            size, longer = len(old) + len(new), room.get(name)
            if longer is None or old.base is not longer or len(longer) < size:
                longer = room[name] = np.empty((2 * size, *old.shape[1:]), old.dtype)
                longer[: len(old)] = old
            longer[len(old) : size] = new
            return longer[:size]

        old, new = self.counts.arrays(), more.counts.arrays()
        counts = ExpectedCounts(*map(joined, old, old.values(), new.values()))
        return Timeline(joined("who", self.who, more.who), counts, None, room)

    def take(self, utterances: np.ndarray) -> "Timeline":
        return Timeline(self.who[utterances], self.counts.take(utterances))

    def turns(self, utterances: np.ndarray, words: int, later: bool = False) -> TurnFeatures:
        return TurnFeatures.of(self.talk, utterances, words, later)
