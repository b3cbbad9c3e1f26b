"""Each act's general word distribution (the paper's DA-WGA), as counts from the training text."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from rescorer.lm.components import Column, Observation, Sizes, SmoothedCounts
from rescorer.lm.config import ModelConfig
from rescorer.lm.counts import WORD
from rescorer.lm.ngram_index import NgramIndex, with_any
from rescorer.lm.saved import Saved, check_floats, require
from rescorer.queries import UNKNOWN


@dataclass(frozen=True)
class ActWords(SmoothedCounts):
    kind = "act_words"
    index: NgramIndex
    table: np.ndarray  # float32 [n-grams and histories + 1, acts]; the last row is zeros, for what was never seen

    @classmethod
    def estimate(
        cls, tokens: Iterable[tuple[np.ndarray, np.ndarray]], acts: int, strengths: tuple[float, ...], to_uniform: bool
    ) -> Self:
        """From pieces of the text, each as trigrams and their acts.

        Counts above the unigrams are discounted by 1: the base LM has seen the same text, and has the singletons.
        """
        trigram, act = map(np.concatenate, zip(*tokens, strict=True))
        known, order = trigram[:, WORD] != UNKNOWN, len(strengths)
        trigram, act = trigram[known], act[known]
        numbers = NgramIndex.with_room(order * len(trigram)).add(trigram, order)
        kept = []
        for n in range(order):
            _, example, count = np.unique(numbers[:, n].astype(np.int64) * acts + act, True, return_counts=True)
            count -= n > 0
            kept.append((example[count > 0], count[count > 0]))
        # Every shorter n-gram of a kept one is kept too, so this is room enough.
        index = NgramIndex.with_room(2 * sum(len(example) for example, _ in kept))
        cells, weights = [], []
        for n, (example, count) in enumerate(kept):
            for rows in (trigram[example], with_any(trigram[example])):
                cells.append(index.add(rows, n + 1)[:, n].astype(np.int64) * acts + act[example])
                weights.append(count)
        counts = np.bincount(np.concatenate(cells), np.concatenate(weights), (index.size + 1) * acts)
        return cls(strengths, to_uniform, index, counts.reshape(-1, acts).astype(np.float32))

    def columns(self, config: ModelConfig, slots: int) -> list[Column]:
        return [Column(f"{self.kind}/{order}", order) for order in range(1, config.order + 1)]

    def counts(self, seen: Observation) -> np.ndarray:
        items = seen.items
        numbers = self.index.find(items.trigram, len(self.strengths))
        return self.table.take(numbers[:, None, :] * self.table.shape[1] + items.acts[items.history, :, None])[
            ..., None
        ]

    def save(self) -> Saved:
        return Saved(super().save().settings, {"index": self.index.table, "counts": self.table})

    @classmethod
    def load(cls, saved: Saved, sizes: Sizes) -> Self:
        index, table = saved.arrays["index"], saved.arrays["counts"]
        require(index.dtype == np.int64 and index.shape[1:] == (2,) and len(index).bit_count() == 1, "act words")
        check_floats(saved.arrays, {"counts": (max(len(table), 1), sizes.acts)})
        return cls(*cls.smoothing_of(saved, sizes), NgramIndex(index, len(table) - 1), table)
