"""A back-off automaton as the levels of its prefix tree: the inverse of `from_levels`."""

import numpy as np

from rescorer.ngram.backoff import BackoffLM
from rescorer.ngram.trie import Level, to_ngrams


def to_levels(lm: BackoffLM) -> list[Level]:
    """Each level is sorted by history, and then by word."""
    size = len(lm.words)
    unigrams, *longer = to_ngrams(lm)
    costs, backoff_costs = np.full(size, np.inf, np.float32), np.zeros(size, np.float32)
    costs[unigrams.ids[:, 0]], backoff_costs[unigrams.ids[:, 0]] = unigrams.costs, unigrams.backoff_costs
    levels = [Level(np.zeros(size, np.int32), np.arange(size, dtype=np.int32), costs, backoff_costs)]
    for ids, costs, backoff_costs in longer:
        histories = ids[:, 0]
        for depth, above in enumerate(levels[1:], 1):
            histories = sort_keys(above.histories, above.words).searchsorted(sort_keys(histories, ids[:, depth]))
        levels.append(Level(histories.astype(np.int32), ids[:, -1].copy(), costs, backoff_costs))
    return levels


def sort_keys(histories: np.ndarray, words: np.ndarray) -> np.ndarray:
    return histories.astype(np.int64) << 32 | words
