"""One conversation as the LM sees it: its utterances in the order in which they ended."""

from dataclasses import dataclass

import numpy as np

from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.turns import WHO, Talk, TurnFeatures


@dataclass(frozen=True)
class Timeline:
    who: np.ndarray  # WHO, for each utterance; speakers are numbered from 0 as they first appear
    counts: ExpectedCounts

    def __len__(self) -> int:
        return len(self.who)

    def followed_by(self, more: "Timeline") -> "Timeline":
        who = np.concatenate([self.who.view(np.uint8), more.who.view(np.uint8)]).view(WHO)  # records are slow to join
        return Timeline(who, self.counts.followed_by(more.counts))

    def take(self, utterances: np.ndarray) -> "Timeline":
        return Timeline(self.who[utterances], self.counts.take(utterances))

    def turns(self, utterances: np.ndarray, words: int, later: bool = False) -> TurnFeatures:
        talk = Talk(self.who, self.counts.words, self.counts.first_word, np.array([0, len(self)]))
        return TurnFeatures.of(talk, utterances, words, later)
