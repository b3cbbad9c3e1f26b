"""Segmenting and tagging a conversation one word at a time."""

import math
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from rescorer.acts.grammar import Categories
from rescorer.acts.parser import Frame, fill_frame
from rescorer.acts.tagger import Tagger, Word


@dataclass(frozen=True)
class Act:
    """An utterance, or as much of one as has been heard."""

    tagger: Tagger
    speaker: Hashable
    heard: list[Word]
    probabilities: np.ndarray  # in the order of the tagger's labels

    def __repr__(self) -> str:
        return f"Act({self.speaker!r}, {self.label!r}, {' '.join(self.words)!r})"

    @property
    def words(self) -> list[str]:
        return [word.text for word in self.heard]

    @property
    def label(self) -> str:
        return self.tagger.labels[self.probabilities.argmax()]

    @property
    def distribution(self) -> dict[str, float]:
        return dict(zip(self.tagger.labels, self.probabilities.tolist(), strict=True))

    @property
    def frame(self) -> Frame:
        return fill_frame(self.tagger.grammar, self.words, [word.categories for word in self.heard])


@dataclass(frozen=True)
class Update:
    finished: list[Act]  # these are final
    current: Act  # its last word may yet prove to open the next utterance


class LiveTagger:
    """One conversation. Give it the words in the order spoken; speakers may overlap, and join at any time."""

    def __init__(self, tagger: Tagger) -> None:
        self._tagger, self._state = tagger, tagger.live_state()
        self._open: dict[Hashable, list[Word]] = {}

    def add(
        self,
        speaker: Hashable,
        word: str,
        start: float | None = None,
        end: float | None = None,
        categories: Categories | None = None,
    ) -> Update:
        """Hear a word, with its times in seconds if they are known.

        Words without times are read as a transcript, where a new speaker ends what the others were saying.
        """
        finished = []
        if start is None:
            finished = [act for other in list(self._open) if other != speaker for act in self.end(other)]
        if speaker in self._open and self._tagger.grammar.closes_sentence(self._open[speaker][-1].categories):
            finished += self.end(speaker)
        times = (math.nan, math.nan) if start is None else (start, math.nan if end is None else end)
        heard = Word(word, *times, categories or self._tagger.grammar.categories(word))
        self._open.setdefault(speaker, []).append(heard)
        closed, probabilities = self._state.hear(speaker, heard)
        finished += self._acts(speaker, closed)
        return Update(finished, Act(self._tagger, speaker, self._open[speaker].copy(), probabilities))

    def end(self, speaker: Hashable | None = None) -> list[Act]:
        """Finish what a speaker was saying, as when the recogniser finds an endpoint; by default, everyone."""
        finished = []
        for one in [each for each in self._open if speaker is None or each == speaker]:
            finished += self._acts(one, self._state.end(one))
            del self._open[one]
        return finished

    def _acts(self, speaker: Hashable, closed: list[tuple[int, np.ndarray]]) -> list[Act]:
        acts, words = [], self._open[speaker]
        for length, probabilities in closed:
            acts.append(Act(self._tagger, speaker, words[:length], probabilities))
            del words[:length]
        return acts
