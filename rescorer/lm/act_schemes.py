"""Ways to know a word's dialog act before the word is spoken."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from rescorer.lm.counts import LAST, ExpectedCounts
from rescorer.lm.saved import Saved, check_indices, require
from rescorer.lm.turns import LONGEST_TURN, TurnFeatures
from rescorer.queries import Queries, within

MOST_ACTS = 1024


class Acts(ABC):
    kind: ClassVar[str]  # its name in a saved model

    @property
    @abstractmethod
    def count(self) -> int:
        """How many acts there are."""

    @property
    def position(self) -> int:
        """Up to where the position in the utterance changes the act."""
        return 0

    @abstractmethod
    def of_histories(self, queries: Queries, turns: TurnFeatures) -> np.ndarray:
        """The act of the word after each history (int32), or a distribution over acts (float32)."""

    @abstractmethod
    def of_tokens(self, counts: ExpectedCounts, turns: TurnFeatures) -> np.ndarray:
        """The act that each token is counted under."""

    def save(self) -> Saved:
        return Saved({}, {})


class RuleActs(Acts):
    """Acts that follow from the turn, the position and the previous word."""

    @abstractmethod
    def assign(self, turns: TurnFeatures, utterance: np.ndarray, depth: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The act after each of some histories."""

    def of_histories(self, queries: Queries, turns: TurnFeatures) -> np.ndarray:
        return self.assign(turns, queries.utterance, queries.depth, queries.last).astype(np.int32)

    def of_tokens(self, counts: ExpectedCounts, turns: TurnFeatures) -> np.ndarray:
        utterance = np.arange(len(counts)).repeat(counts.sizes)
        return self.assign(turns, utterance, counts.depth, counts.trigram[:, LAST]).astype(np.int32)


@dataclass(frozen=True)
class PositionActs(RuleActs):
    """The paper's artificial acts: a turn's first `border` words, and the rest. A border of 0 leaves one act."""

    kind = "position"
    border: int

    @property
    def count(self) -> int:
        return 2

    @property
    def position(self) -> int:
        return self.border

    def assign(self, turns: TurnFeatures, utterance: np.ndarray, depth: np.ndarray, last: np.ndarray) -> np.ndarray:
        return turns.turn_position[utterance] + depth >= self.border

    def save(self) -> Saved:
        return Saved({"border": self.border}, {})

    @classmethod
    def load(cls, saved: Saved, words: int) -> Self:
        require(0 <= saved.settings["border"] <= LONGEST_TURN, "the border")
        return cls(int(saved.settings["border"]))


@dataclass(frozen=True)
class LabelActs(RuleActs):
    """The corpus's own act for each utterance. Labels that training never saw share one further act."""

    kind = "labels"
    labels: list[str]

    @property
    def count(self) -> int:
        return len(self.labels) + 1

    def assign(self, turns: TurnFeatures, utterance: np.ndarray, depth: np.ndarray, last: np.ndarray) -> np.ndarray:
        return np.where(turns.label < 0, len(self.labels), turns.label)[utterance]

    def save(self) -> Saved:
        return Saved({"labels": self.labels}, {})

    @classmethod
    def load(cls, saved: Saved, words: int) -> Self:
        require(len(saved.settings["labels"]) < MOST_ACTS, "the acts")
        return cls([str(label) for label in saved.settings["labels"]])


@dataclass(frozen=True)
class ClusterActs(RuleActs):
    """Acts found without labels: a table from a place in the turn and the word said last to an act."""

    kind = "clusters"
    table: np.ndarray  # int32 [PLACES, words + 2]; the last two columns serve START and UNKNOWN

    PLACES = 6

    @property
    def count(self) -> int:
        return int(self.table.max()) + 1

    @property
    def position(self) -> int:
        return 3

    @staticmethod
    def cues(
        turns: TurnFeatures, utterance: np.ndarray, depth: np.ndarray, last: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The place and the word. An utterance's first word goes by the word that was said last, whoever said it.

        Places 0 to 2 open an utterance: a new turn, the same turn after another's words, or straight on.
        Places 3 to 5 are inside it: the turn's second word, its third, and any later one.
        """
        turn = turns.turn_position
        opening = np.where(turn == 0, 0, 1 + turns.own[:, 0])
        place = np.where(depth == 0, opening[utterance], 2 + np.minimum(turn[utterance] + depth, 3))
        return place, np.where(depth == 0, turns.words[utterance, 0], last)

    def assign(self, turns: TurnFeatures, utterance: np.ndarray, depth: np.ndarray, last: np.ndarray) -> np.ndarray:
        place, word = self.cues(turns, utterance, depth, last)
        return self.table[place, within(word, self.table.shape[1] - 2)]

    def save(self) -> Saved:
        return Saved({}, {"table": self.table})

    @classmethod
    def load(cls, saved: Saved, words: int) -> Self:
        check_indices(saved.arrays["table"], (cls.PLACES, words + 2), MOST_ACTS, "clusters")
        return cls(saved.arrays["table"])
