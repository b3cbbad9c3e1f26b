"""Bounds on what rescoring may do to an expanded lattice, whatever the terms and their weights."""

import numpy as np

from rescorer.jit import kernel
from rescorer.lattice.expand import Expansion
from rescorer.lattice.lattices import Lattices
from rescorer.queries import Queries

LONGEST_PERIOD = 32  # words


def repeats(queries: Queries, word_id: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The queries that complete or go on with a repetition, and for each how many words it adds to that.

    A repetition is a phrase said again at once, for at least `least` words; so with 2, a word may be said twice.
    `word_id` makes written forms alike.
    """
    added = np.zeros(len(queries.word), np.int32)
    last, word = (np.where(each >= 0, word_id[np.maximum(each, 0)], each) for each in (queries.last, queries.word))
    _repeats(queries.parent, last, queries.depth, queries.history, word, least, added)
    found = np.flatnonzero(added)
    return found, added[found]


def refund_repeats(expansion: Expansion, word_id: np.ndarray, change: np.ndarray, least: int) -> np.ndarray:
    """For each arc: what it must cost more, so that repeating words earns nothing. `change` is what the terms add."""
    queries, refund = expansion.queries, np.zeros(len(change))
    found, added = repeats(queries, word_id, least)
    if not len(found):
        return refund
    earned, history = change[expansion.query_arc[found]], queries.history[found]
    for step in range(1, added.max()):
        earned += np.where(step < added, change[expansion.history_arc[history]], 0)
        history = np.maximum(queries.parent[history], 0)
    refund[expansion.query_arc[found]] = np.maximum(-earned, 0)
    return refund


def keep_behind(lattices: Lattices, is_scored: np.ndarray, cost: np.ndarray, deficit: np.ndarray) -> np.ndarray:
    """For each arc: what it must cost more, so that an unscored one is `deficit` behind the best way on, as before.

    So no path that leaves the beam can win, and each has a cost that is in line with the scored ones.
    """
    added, onward = np.zeros(len(cost)), np.zeros(len(lattices.first_arc))
    _keep_behind(lattices.first_arc, lattices.target, is_scored, cost, deficit, onward, added)
    return added


def hold_odd_lengths(
    owner: np.ndarray, length: np.ndarray, tolerance: float, before: np.ndarray, unit: float, after: np.ndarray,
    is_cut_off: np.ndarray | bool = False,
) -> np.ndarray:  # fmt: skip
    """What each hypothesis must cost more, so that one of an odd length gains nothing on the best of a usual length.

    `owner` is each one's list, rising. The usual length is the median under the posteriors of the costs `before`, which
    are in nats. A nat is `unit` of the costs `after`. One that `is_cut_off` counts as odd, unless all others are.
    """
    sizes = (counts := np.bincount(owner))[counts > 0]
    starts = sizes.cumsum() - sizes

    def of_list(combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        return combine.reduceat(values, starts).repeat(sizes)

    order, posterior = np.lexsort((length, owner)), np.exp(of_list(np.minimum, before) - before)
    passed = (posterior / of_list(np.add, posterior))[order].cumsum()  # each list adds 1
    median = length[order[passed.searchsorted(np.arange(len(starts)) + 0.5)]].repeat(sizes)
    is_odd = np.abs(length - median) > tolerance
    is_odd |= is_cut_off & of_list(np.logical_or, ~(is_odd | is_cut_off))
    best_before, best_after = (of_list(np.minimum, np.where(is_odd, np.inf, cost)) for cost in (before, after))
    return is_odd * np.maximum(best_after + unit * (before - best_before) - after, 0)


@kernel
def _repeats(
    parent: np.ndarray, last: np.ndarray, depth: np.ndarray, history: np.ndarray, word: np.ndarray, least: int,
    added: np.ndarray,
) -> None:  # fmt: skip
    for query in range(len(word)):
        earlier = history[query]
        for period in range(1, min(depth[earlier], LONGEST_PERIOD) + 1):
            found, earlier = last[earlier], parent[earlier]
            if found == word[query]:
                needed, run, near, far = max(period, least), 1, history[query], earlier
                while run <= needed and parent[far] >= 0 and last[near] == last[far]:
                    run, near, far = run + 1, parent[near], parent[far]
                if run >= needed:
                    added[query] = needed if run == needed else 1
                    break


@kernel
def _keep_behind(
    first_arc: np.ndarray, target: np.ndarray, is_scored: np.ndarray, cost: np.ndarray, deficit: np.ndarray,
    onward: np.ndarray, added: np.ndarray,
) -> None:  # fmt: skip
    for state in range(len(first_arc) - 2, -1, -1):
        arcs, scored, unscored = range(first_arc[state], first_arc[state + 1]), np.inf, np.inf
        for arc in arcs:
            if is_scored[arc]:
                scored = min(scored, cost[arc] + onward[target[arc]])
            else:
                unscored = min(unscored, cost[arc] + onward[target[arc]] - deficit[arc])
        onward[state] = scored if scored < np.inf else unscored if len(arcs) else 0.0
        for arc in arcs:
            if not is_scored[arc]:
                added[arc] = onward[state] + deficit[arc] - onward[target[arc]] - cost[arc]
