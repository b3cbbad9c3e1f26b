"""Each act's general word distribution (the paper's DA-WGA), as counts from the training text."""

from dataclasses import dataclass

import numpy as np

from rescorer.lm.caches import Items
from rescorer.lm.ngram_index import NgramIndex, with_any
from rescorer.queries import UNKNOWN


@dataclass(frozen=True)
class ActWords:
    index: NgramIndex
    counts: np.ndarray  # float32 [n-grams and histories + 1, acts]; the last row is zeros, for what was never seen

    @classmethod
    def estimate(cls, trigram: np.ndarray, act: np.ndarray, acts: int, order: int) -> "ActWords":
        """Counts above the unigrams are discounted by 1: the base LM has seen the same text, and has the singletons."""
        trigram, act = trigram[trigram[:, 0] != UNKNOWN], act[trigram[:, 0] != UNKNOWN]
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
        return cls(index, counts.reshape(-1, acts).astype(np.float32))

    def look_up(self, items: Items, order: int) -> np.ndarray:
        """The counts as [item, act choice, order]."""
        numbers = self.index.find(items.trigram, order)
        return self.counts.take(numbers[:, None, :] * self.counts.shape[1] + items.acts[items.history, :, None])
