"""Bounds on what rescoring may do to an expanded lattice, whatever the terms and their weights."""

import numpy as np

from rescorer.jit import kernel
from rescorer.lattice.expand import Expansion
from rescorer.lattice.lattices import END, Lattices
from rescorer.lattice.numbering import cleared, numbered, table_for
from rescorer.queries import START, Queries

LONGEST_PERIOD = 32  # words


def repeats(queries: Queries, word_id: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """The queries that complete or go on with a repetition, and for each how many words it adds to that.

    A repetition is a phrase said again at once, for at least `least` words; so with 2, a word may be said twice.
    `word_id` makes written forms alike.
    """
    added = np.zeros(len(queries.word), np.int32)
    scratch = np.empty((2, len(queries.parent)), np.int64)
    _repeats(queries.parent, queries.last, queries.history, queries.word, word_id, least, scratch, added)
    (found,) = added.nonzero()
    return found, added[found]


def refund_repeats(expansion: Expansion, found: np.ndarray, added: np.ndarray, change: np.ndarray) -> np.ndarray:
    """For each arc: what it must cost more, so that these `repeats` earn nothing. `change` is what the terms add."""
    queries, refund = expansion.queries, np.zeros(len(change))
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


def cut_off(
    said: np.ndarray, is_end: np.ndarray, behind: np.ndarray, first_query: np.ndarray, is_tree: np.ndarray
) -> np.ndarray:
    """For each query of a tree: whether a better path goes on from the words `said` before it than ends there."""
    least, kind = np.full((len(said), 2), np.inf), np.zeros(len(said), np.int32)
    _least_behind(said, is_end, behind, first_query, is_tree, table_for(len(said)), kind, least)
    return (least[:, 0] < least[:, 1]).take(kind)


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
    parent: np.ndarray, written: np.ndarray, history: np.ndarray, asked: np.ndarray, word_id: np.ndarray, least: int,
    scratch: np.ndarray, added: np.ndarray,
) -> None:  # fmt: skip
    # A repetition of several words ends in a bigram that was said before. A bit for each rules out most queries.
    last, bigrams = scratch[0], scratch[1]
    for node in range(len(parent)):
        last[node], bigrams[node] = START, 0
        if parent[node] >= 0:
            last[node] = word_id[written[node]]
            bigrams[node] = bigrams[parent[node]] | _bit(last[parent[node]], last[node])
    for query in range(len(asked)):
        earlier, word = history[query], np.int64(word_id[asked[query]] if asked[query] >= 0 else END)
        if least > 1 and not bigrams[earlier] & _bit(last[earlier], word):
            continue
        for period in range(1, LONGEST_PERIOD + 1):
            found, earlier = last[earlier], parent[earlier]
            if earlier < 0:
                break
            if found == word:
                needed, run, near, far = period if period > least else least, 1, history[query], earlier
                while run <= needed and parent[far] >= 0 and last[near] == last[far]:
                    run, near, far = run + 1, parent[near], parent[far]
                if run >= needed:
                    added[query] = needed if run == needed else 1
                    break


@kernel
def _bit(before: int, word: int) -> int:
    return 1 << ((before * 0x9E3779B1 + word * 0x85EBCA6B) >> 20 & 63)


@kernel
def _least_behind(
    said: np.ndarray, is_end: np.ndarray, behind: np.ndarray, first_query: np.ndarray, is_tree: np.ndarray,
    table: np.ndarray, kind: np.ndarray, least: np.ndarray,
) -> None:  # fmt: skip
    for utterance in range(len(is_tree)):
        if is_tree[utterance]:
            queries = range(first_query[utterance], first_query[utterance + 1])
            mask = cleared(table, len(queries))
            for query in queries:  # the slack allows any value, so only the key counts
                kind[query] = numbered(table, mask, said[query], np.int64(query), kind, len(kind))
                if behind[query] < least[kind[query], np.int64(is_end[query])]:
                    least[kind[query], np.int64(is_end[query])] = behind[query]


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
