"""What every kind of tagger offers."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from rescorer.acts.grammar import Categories, Grammar, normalise
from rescorer.acts.stream import NOTHING, Clock, Stream
from rescorer.text import Text

UNKNOWN = 0  # the id of a word that the tagger has not learnt
CONTEXT_WORDS = 8  # a good width for `Previous`; any other works


@dataclass(frozen=True)
class Previous:
    """What came before each of some segments. Words are tagger ids, oldest first, padded in front with -1."""

    own: np.ndarray  # int32[segments, width]: the last words of the same speaker's previous segment
    other: np.ndarray  # int32[segments, width]: those of the latest segment by anyone else
    changed: np.ndarray  # bool[segments]: the segment just before was not this speaker's

    @classmethod
    def unknown(cls, segments: int) -> "Previous":
        nothing = np.full((segments, 1), NOTHING, np.int32)
        return cls(nothing, nothing, np.ones(segments, bool))


@dataclass(frozen=True, slots=True)
class Word:
    """A word as it is heard live. Times are seconds, NaN where unknown."""

    text: str
    start: float
    end: float
    categories: Categories


class LiveState(Protocol):
    """A tagger's state in one live conversation. A closed utterance is its number of words and its distribution."""

    def hear(self, speaker: Hashable, word: Word) -> tuple[list[tuple[int, np.ndarray]], np.ndarray]:
        """The speaker's utterances that this word closes, and the distribution of the open one."""

    def end(self, speaker: Hashable) -> list[tuple[int, np.ndarray]]:
        """Close all that the speaker has open."""


@dataclass(frozen=True)
class Tagger(ABC):
    kind: ClassVar[str]

    labels: list[str]
    words: list[str]  # normalised; word i has the id i + 1
    grammar: Grammar
    arrays: dict[str, np.ndarray]  # float32
    clock: Clock = Clock.NONE  # the finest times that it was trained with, and so reads

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words, 1)}

    def encode(self, words: Sequence[str]) -> np.ndarray:
        """Ids, whatever the letter case and punctuation."""
        ids = self._ids
        return np.array([ids.get(word) or ids.get(shape(word), UNKNOWN) for word in map(normalise, words)], np.int32)

    @abstractmethod
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Those that `arrays` must have."""

    @abstractmethod
    def analyse(
        self, stream: Stream, words: np.ndarray, categories: list[Categories], given: np.ndarray, split: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which words open an utterance (those `given`, and with `split` more), and each utterance's distribution."""

    @abstractmethod
    def live_state(self) -> LiveState: ...

    def next_acts(
        self, parent: np.ndarray, word: np.ndarray, previous: Previous | None = None, ends: bool = False
    ) -> np.ndarray:
        """For each node of a forest of word prefixes, the distribution of the NEXT word's act: float32[nodes, acts].

        `parent[i] < i`, and -1 marks a root: the start of a segment, whose word is ignored. `previous` has a row for
        each root, in order. No later word and no time is read, and the next word may go on with the present act or
        open a new one. With `ends`, what comes next may also be the segment's end, which counts for the present act:
        that suits a language model that predicts `</s>` from the acts too.
        """
        parent, roots = parent.astype(np.int32), int(np.count_nonzero(parent < 0))
        previous = previous or Previous.unknown(roots)
        word = np.where(parent < 0, UNKNOWN, word).astype(np.int32)
        if (parent >= np.arange(len(parent))).any():
            raise ValueError("a node must come after its parent")
        if not roots == len(previous.own) == len(previous.other) == len(previous.changed):
            raise ValueError("`previous` must have a row for each root")
        if max(ids.max(initial=0) for ids in (word, previous.own, previous.other)) > len(self.words):
            raise ValueError("words must be ids from `encode`")
        return self._next_acts(parent, np.maximum(word, UNKNOWN), previous, ends)

    @abstractmethod
    def _next_acts(self, parent: np.ndarray, word: np.ndarray, previous: Previous, ends: bool) -> np.ndarray: ...


def shape(word: str) -> str:
    """What stands in for a word that was not learnt: its ending, and whether it is short, as broken-off words are."""
    return f"{'short' if len(word) <= 4 else 'long'} {word[-2:]}"


def vocabulary(text: Text, least: int, most: int) -> list[str]:
    """The commonest normalised words, of those seen at least `least` times."""
    counts: dict[str, int] = {}
    for word, count in zip(text.words, np.bincount(text.ids, minlength=len(text.words)).tolist(), strict=True):
        counts[normalise(word)] = counts.get(normalise(word), 0) + count
    return sorted((word for word in counts if counts[word] >= least), key=lambda word: (-counts[word], word))[:most]
