"""A simulated recogniser. There is no audio: each word competes with words that are spelled like it."""

import difflib
import heapq
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from rescorer.ngram.backoff import BackoffLM

ACOUSTIC_SCALE = 0.1  # at which the acoustic costs are true log-likelihoods, as is usual in Kaldi
RIVALS = 3
CLARITY = 1.6  # how far the spoken word's evidence lies above a rival's, in standard deviations

Slot = list[tuple[int, float]]  # the words that compete for one place, each with its acoustic cost


class Hypothesis(NamedTuple):
    words: tuple[int, ...]
    graph: float
    acoustic: float

    @property
    def total_cost(self) -> float:
        return self.graph + ACOUSTIC_SCALE * self.acoustic


class Recogniser:
    """Decodes with a bigram LM, so that the last word is all the history there is."""

    def __init__(self, bigram: BackoffLM, seed: int = 0) -> None:
        self.lm, self._random = bigram, np.random.default_rng(seed)
        self._lexicon = {word: number for number, word in enumerate(bigram.words) if not word.startswith("<")}
        self._alike = cache(lambda word: difflib.get_close_matches(word, self._lexicon, 2 * RIVALS + 1, 0.3)[1:])

    def hear(self, words: list[str]) -> list[Slot]:
        slots = []
        for word in words:
            heard = [word, *self._random.permutation(self._alike(word))[:RIVALS]]
            evidence = self._random.normal(size=len(heard)) + CLARITY * (np.arange(len(heard)) == 0)
            costs = CLARITY * (evidence.max() - evidence) / ACOUSTIC_SCALE
            slots.append(sorted(zip(map(self._lexicon.__getitem__, heard), costs.round(2).tolist(), strict=True)))
        return slots

    def arcs(self, slots: list[Slot]) -> Iterator[tuple[int, int, int, float, float]]:
        """The lattice: source, target, word, graph cost and acoustic cost. The word `eos` marks a final state."""
        first, histories = 0, [self.lm.start_state]
        for slot in [*slots, [(self.lm.eos, 0.0)]]:
            words, following = np.array([word for word, _ in slot]), first + len(histories)
            for source, history in enumerate(histories, first):
                reached, costs = self.lm.step(np.full(len(words), history), words)
                for target, ((word, acoustic), graph) in enumerate(zip(slot, costs.tolist(), strict=True), following):
                    yield source, target, word, graph, acoustic
            first, histories = following, reached.tolist()

    def nbest(self, slots: list[Slot], n: int) -> list[Hypothesis]:
        paths = {0: [Hypothesis((), 0.0, 0.0)]}
        for source, target, word, graph, acoustic in self.arcs(slots):
            longer = [Hypothesis((*p.words, word), p.graph + graph, p.acoustic + acoustic) for p in paths[source]]
            paths[target] = heapq.nsmallest(n, paths.get(target, []) + longer, key=lambda p: p.total_cost)
        return [path._replace(words=path.words[:-1]) for path in paths[max(paths)]]
