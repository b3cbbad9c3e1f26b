"""Static interpolation of two back-off LMs, as by SRILM's -mix-lm.

Each n-gram that either LM lists gets the weighted mean of their probabilities, and the back-off weights are then set
so that every history sums to 1. An LM gives a word that it lacks no probability.
"""

from collections.abc import Sequence

import numpy as np

from rescorer.ngram.backoff import ZERO_PROBABILITY_COST, BackoffLM
from rescorer.ngram.levels import to_levels
from rescorer.ngram.trie import Level, Ngrams, from_levels, from_ngrams, to_ngrams

_LEAST_LEFT = 1e-7  # of a history's probability, for backing off; rounding may leave none
_EM_ROUNDS = 50


def interpolate(first: BackoffLM, second: BackoffLM, weight: float) -> BackoffLM:
    """`weight` is that of `second`. The words of `first` keep their ids."""
    words = list(dict.fromkeys(first.words + second.words))
    tree = _union([first, second], words)
    levels: list[Level] = []
    of_each = zip(tree, _probabilities(first, words, tree), _probabilities(second, words, tree), strict=True)
    for level, of_first, of_second in of_each:
        mixed = (1 - weight) * of_first + weight * of_second
        if levels:
            shorter = _probabilities(from_levels(words, levels), words, [*levels, level])[-1]
            left, left_of_shorter = (
                np.maximum(1 - np.bincount(level.histories, each, len(levels[-1].words)), _LEAST_LEFT)
                for each in (mixed, shorter)
            )
            levels[-1].backoff_costs[:] = np.log(left_of_shorter / left)
        with np.errstate(divide="ignore"):
            costs = np.minimum(-np.log(mixed), ZERO_PROBABILITY_COST)
        levels.append(level._replace(costs=np.where(np.isfinite(level.costs), costs, np.inf)))
    return from_levels(words, levels, first.unk)


def best_weight(of_first: np.ndarray, of_second: np.ndarray) -> float:
    """The second LM's weight that makes some words likeliest, by EM, given their probabilities under each LM."""
    weight = 0.5
    for _ in range(_EM_ROUNDS):
        weight = float(np.mean(weight * of_second / ((1 - weight) * of_first + weight * of_second)))
    return weight


def _union(lms: Sequence[BackoffLM], words: list[str]) -> list[Level]:
    """The n-grams of all, with costs of 0."""
    index = {word: i for i, word in enumerate(words)}
    orders: list[list[np.ndarray]] = [[] for _ in range(max(lm.order for lm in lms))]
    for lm in lms:
        new_id = np.array([index[word] for word in lm.words], np.int32)
        for listed, ngrams in zip(orders, to_ngrams(lm), strict=False):
            listed.append(new_id[ngrams.ids])
    joined = map(np.concatenate, orders)
    return to_levels(from_ngrams(words, [Ngrams(ids, *np.zeros((2, len(ids)), np.float32)) for ids in joined]))


def _probabilities(lm: BackoffLM, words: list[str], tree: Sequence[Level]) -> list[np.ndarray]:
    """For each level, those of its n-grams' last words."""
    index = {word: i for i, word in enumerate(lm.words) if lm.known[i]}
    own_id = np.array([index.get(word, -1) for word in words], np.int32)
    states, found = np.array([lm.empty_state]), []
    for level in tree:
        ids = own_id[level.words]
        states, costs = lm.step(states[level.histories], ids)
        states[level.words == words.index(lm.words[lm.bos])] = lm.start_state
        found.append(np.exp(-costs.astype(np.float64)) * (ids >= 0))
    return found
