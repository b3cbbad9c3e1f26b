"""Ways to know a word's dialog act before the word is spoken."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from rescorer.lm.timeline import ExpectedCounts, TurnFeatures
from rescorer.queries import Queries


class Acts(ABC):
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
    def of_tokens(self, heard: ExpectedCounts, turns: TurnFeatures) -> np.ndarray:
        """The act that each heard word is counted under."""


class RuleActs(Acts):
    """Acts that follow from the situation, the position and the previous word."""

    @abstractmethod
    def assign(self, turns: TurnFeatures, utterance: np.ndarray, depth: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The act after each of some histories."""

    def of_histories(self, queries: Queries, turns: TurnFeatures) -> np.ndarray:
        return self.assign(turns, queries.utterance, queries.depth, queries.last).astype(np.int32)

    def of_tokens(self, heard: ExpectedCounts, turns: TurnFeatures) -> np.ndarray:
        utterance = np.arange(len(heard)).repeat(heard.sizes)
        return self.assign(turns, utterance, heard.depth, heard.trigram[:, 1]).astype(np.int32)


@dataclass(frozen=True)
class PositionActs(RuleActs):
    """The paper's artificial acts: a turn's first `border` words, and the rest. A border of 0 leaves one act."""

    border: int

    @property
    def count(self) -> int:
        return 2

    @property
    def position(self) -> int:
        return self.border

    def assign(self, turns: TurnFeatures, utterance: np.ndarray, depth: np.ndarray, last: np.ndarray) -> np.ndarray:
        return turns.turn_position[utterance] + depth >= self.border


@dataclass(frozen=True)
class LabelActs(RuleActs):
    """The corpus's own act for each utterance. Labels that training never saw share one further act."""

    labels: list[str]

    @property
    def count(self) -> int:
        return len(self.labels) + 1

    def assign(self, turns: TurnFeatures, utterance: np.ndarray, depth: np.ndarray, last: np.ndarray) -> np.ndarray:
        return np.where(turns.label < 0, len(self.labels), turns.label)[utterance]


@dataclass(frozen=True)
class ClusterActs(RuleActs):
    """Acts found without labels: a table from a place in the turn and the word last heard to an act."""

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
        """The place and the word. An utterance's first word goes by the word that was heard last, whoever said it.

        Places 0 to 2 open an utterance: a new turn, the same turn after another's words, or straight on.
        Places 3 to 5 are inside it: the turn's second word, its third, and any later one.
        """
        turn = turns.turn_position
        opening = np.where(turn == 0, 0, 1 + turns.own[:, 0])
        place = np.where(depth == 0, opening[utterance], 2 + np.minimum(turn[utterance] + depth, 3))
        return place, np.where(depth == 0, turns.words[utterance, 0], last)

    def assign(self, turns: TurnFeatures, utterance: np.ndarray, depth: np.ndarray, last: np.ndarray) -> np.ndarray:
        return self.table[self.cues(turns, utterance, depth, last)]
