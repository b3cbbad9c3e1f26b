"""Hypotheses of a list that differ only in letter case, punctuation or written forms pool their probability."""

import numpy as np

from rescorer.jit import kernel
from rescorer.model.weights import POOLING
from rescorer.terms.base import Scoring, Term


class Pooling(Term):
    """The cheapest of them gets the probability of all."""

    name = POOLING

    def costs(self, scoring: Scoring) -> np.ndarray:
        ends, tokens, costs = scoring.ends, scoring.tokens, np.zeros(len(scoring.queries.word), np.float32)
        spoken = np.empty(len(tokens.parent), np.int64)
        _hash_histories(tokens.parent, tokens.last, spoken)
        spoken = spoken[tokens.history[scoring.token_query.searchsorted(ends)]]
        cost = scoring.path_costs(scoring.input_cost)
        order = np.lexsort((cost, spoken))
        starts = np.flatnonzero(np.diff(spoken[order], prepend=spoken[order[:1]] - 1))
        if len(starts):
            costs[ends[order[starts]]] = -np.logaddexp.reduceat(-cost[order], starts) - cost[order[starts]]
        return costs


@kernel
def _hash_histories(parent: np.ndarray, last: np.ndarray, hashes: np.ndarray) -> None:
    """Each utterance starts from a value of its own."""
    for history in range(len(parent)):
        before = hashes[parent[history]] if parent[history] >= 0 else history << 32
        hashes[history] = ((before ^ (before >> 29)) + last[history] + 8) * 0x2545F4914F6CDD1D
