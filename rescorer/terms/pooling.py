"""Hypotheses of a list that differ only in letter case, punctuation or written forms pool their probability."""

import re

import numpy as np

from rescorer.model.weights import POOLING
from rescorer.terms.base import Scoring, Term

MISSING_STOP = 3.0  # nats that a recogniser which punctuates charges for ending without a stop
_STOP = re.compile(r"[^\W_]{2}[.?!…。？！]+$")  # but not that of `t._v.`


class Pooling(Term):
    """The cheapest of them gets the probability of all. What a missing stop cost says nothing about the words."""

    name = POOLING

    def costs(self, scoring: Scoring) -> np.ndarray:
        ends, spoken, costs = scoring.ends, scoring.said, np.zeros(len(scoring.queries.word), np.float32)
        cost = scoring.path_costs(scoring.input_cost)
        of_words = cost - MISSING_STOP * (_lacks_its_stop(scoring) & ~scoring.is_cut_off)
        order = np.lexsort((cost, spoken))
        starts = np.flatnonzero(np.diff(spoken[order], prepend=spoken[order[:1]] - 1))
        if len(starts):
            costs[ends[order[starts]]] = -np.logaddexp.reduceat(-of_words[order], starts) - cost[order[starts]]
        return costs


def _lacks_its_stop(scoring: Scoring) -> np.ndarray:
    """For each hypothesis: whether it ends without one, where most of its list have one."""
    history, words = scoring.queries.history[scoring.ends], scoring.tokenised.words
    last, which = np.unique(scoring.queries.last[history], return_inverse=True)
    has_stop = np.array([word >= 0 and bool(_STOP.search(words[word])) for word in last.tolist()], bool)[which]
    owner = scoring.queries.utterance[history]
    return ~has_stop & (last[which] >= 0) & (np.bincount(owner, has_stop - 0.5) > 0)[owner]
