"""The components of the mixture. Each scores, saves and checks itself.

The neural LM and the paper's act words have modules of their own.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from rescorer.jit import summing_kernel
from rescorer.lm.caches import Items
from rescorer.lm.config import ModelConfig
from rescorer.lm.saved import Saved, require
from rescorer.lm.turns import TurnFeatures
from rescorer.queries import Queries


@dataclass(frozen=True)
class Observation:
    """Some queries of one conversation, and all that components and weights may know about them."""

    queries: Queries  # with UNKNOWN for every word that the base LM lacks
    turns: TurnFeatures  # for each utterance
    items: Items
    cache_counts: np.ndarray  # [item, act choice, order, cache column]
    backoff_cost: np.ndarray  # for each history: the base LM's
    base_depth: np.ndarray  # for each history: how many of its words the base LM tells apart
    base_cost: np.ndarray  # for each query
    base_probability: np.ndarray
    uniform: float  # the probability of each word where all are alike
    neural_reading: np.ndarray  # for each history: the hidden layer through `Mixture.readout`, if there is a network
    neural_score: np.ndarray  # for each query: the log probability


class Column(NamedTuple):
    """One of the distributions that a component gives."""

    name: str  # of its mixture weight; the caches of each speaker share one
    order: int = 0  # of the n-grams that it counts
    slot: int = -1  # the speaker whose cache it is


class Sizes(NamedTuple):
    """What the arrays of a loaded part must fit."""

    config: ModelConfig
    words: int
    acts: int
    labels: int  # given acts, which the neural LM reads


class Component(ABC):
    kind: ClassVar[str]  # its name in a saved model

    def columns(self, config: ModelConfig, slots: int) -> list[Column]:
        """In a conversation that has so many speaker slots."""
        return [Column(self.kind)]

    @abstractmethod
    def score(self, seen: Observation, probabilities: np.ndarray, first: int) -> None:
        """Fill its columns of `probabilities[query, column]`, which begin at `first`."""

    def save(self) -> Saved:
        return Saved({}, {})

    @classmethod
    def load(cls, saved: Saved, sizes: Sizes) -> Self:
        return cls()


class BaseNgram(Component):
    kind = "base"

    def score(self, seen: Observation, probabilities: np.ndarray, first: int) -> None:
        probabilities[:, first] = seen.base_probability


class Uniform(Component):
    kind = "uniform"

    def score(self, seen: Observation, probabilities: np.ndarray, first: int) -> None:
        lacked = seen.queries.unknown  # and so no likelier than the base LM has it
        probabilities[:, first] = np.where(lacked, np.minimum(seen.base_probability, seen.uniform), seen.uniform)


@dataclass(frozen=True)
class SmoothedCounts(Component, ABC):
    """Each column gives (count + strength * fallback) / (total + strength).

    The fallback is the base LM, which so takes over the weight of a cache that has not seen the history. In the paper's
    unigram models it is uniform and the strength is beta times the vocabulary's size: its equations 2 and 4 to 7.
    """

    strengths: tuple[float, ...]  # for each order
    to_uniform: bool

    @abstractmethod
    def counts(self, seen: Observation) -> np.ndarray:
        """[item, act choice, order, column]"""

    def score(self, seen: Observation, probabilities: np.ndarray, first: int) -> None:
        counts = self.counts(seen)
        strength = np.array(self.strengths, np.float32).repeat(counts.shape[-1])
        fallback = np.full_like(seen.base_probability, seen.uniform) if self.to_uniform else seen.base_probability
        counts = counts.reshape(*counts.shape[:2], len(strength))
        _smooth(counts, seen.items.chances, seen.queries.history, strength, fallback, probabilities, first)

    def save(self) -> Saved:
        return Saved({"strengths": self.strengths, "to_uniform": self.to_uniform}, {})

    @staticmethod
    def smoothing_of(saved: Saved, sizes: Sizes) -> tuple[tuple[float, ...], bool]:
        strengths = tuple(map(float, saved.settings["strengths"]))
        require(len(strengths) == sizes.config.order and all(0 < each < 1e30 for each in strengths), "strengths")
        return strengths, bool(saved.settings["to_uniform"])


class Caches(SmoothedCounts):
    """The caches of the model's config, each at every order. The conversation's state does the counting."""

    kind = "caches"

    def columns(self, config: ModelConfig, slots: int) -> list[Column]:
        return [
            Column(f"{cache.name}/{order}", order, slot)
            for order in range(1, config.order + 1)
            for cache in config.caches
            for slot in (range(slots) if cache.speakers == "each" else [-1])
        ]

    def counts(self, seen: Observation) -> np.ndarray:
        return seen.cache_counts

    @classmethod
    def load(cls, saved: Saved, sizes: Sizes) -> Self:
        return cls(*cls.smoothing_of(saved, sizes))


@summing_kernel
def _smooth(
    counts: np.ndarray, chances: np.ndarray, history: np.ndarray, strength: np.ndarray, fallback: np.ndarray,
    out: np.ndarray, first: int,
) -> None:  # fmt: skip
    for query in range(len(history)):
        row = out[query, first : first + len(strength)]
        for column in range(len(row)):
            row[column] = 0
        for choice in range(chances.shape[1]):
            count, total = counts[len(chances) + query, choice], counts[history[query], choice]
            chance, rest = chances[history[query], choice], fallback[query]
            for column in range(len(row)):
                row[column] += chance * (count[column] + strength[column] * rest) / (total[column] + strength[column])
