"""Ways to weigh the components: the default model's gate, and the paper's weights that MAP-EM adapts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rescorer.lm.components import Observation
from rescorer.lm.saved import Arrays, Saved


@dataclass(frozen=True)
class Columns:
    """What each column of a matrix of component probabilities is."""

    component: np.ndarray  # an index into the mixture's `component_names`
    slot: np.ndarray  # the speaker whose cache it is, or -1
    first: tuple[int, ...]  # where each of the mixture's `components` begins

    @property
    def per_speaker(self) -> bool:
        return bool(self.slot.max() >= 0)


class Spoken(NamedTuple):
    """Some utterances in order, with the probabilities of their best words."""

    columns: Columns
    slot: np.ndarray  # for each utterance: its speaker's
    slots_in_use: np.ndarray  # for each utterance
    probabilities: np.ndarray  # [query, column], with zeros for unknown words, which are evidence for nothing
    first_query: np.ndarray


class Weighting(ABC):
    """The weights of one context. They never depend on the word to predict, so the mixture is a distribution."""

    kind: ClassVar[str]  # its name in a saved model

    def readout(self, output: np.ndarray) -> np.ndarray:
        """The neural LM's output matrix, with any linear step that `weights` would take first folded into it."""
        return output

    def for_conversation(self) -> Self:
        """What a conversation's state holds: a copy of its own, if conversations teach it anything."""
        return self

    @property
    def adapts(self) -> bool:
        """Whether `follow` needs the probabilities of the words."""
        return False

    def follow(self, spoken: Iterable[Spoken]) -> None:  # noqa: B027
        """Take in the conversation's newest utterances."""

    def memory(self) -> Arrays:
        """What the conversation has taught it, to save or to overwrite."""
        return {}

    @abstractmethod
    def weights(self, seen: Observation, from_end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights as [row, column], and each query's row. `from_end` places each utterance among the newest."""

    @abstractmethod
    def save(self) -> Saved: ...

    @classmethod
    @abstractmethod
    def load(cls, saved: Saved, components: int, vector_size: int) -> Self: ...
