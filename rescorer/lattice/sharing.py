"""Histories that end in the same words share one, as the paths of a lattice do, although the arcs stay apart.

The hypotheses of a list part at some word and mostly agree again soon after, so this spares most of their queries.
"""

from typing import NamedTuple

import numpy as np

from rescorer.jit import inlined, kernel
from rescorer.queries import Queries

SLACK = 2  # words by which the lengths of two histories may differ; any further apart, the phrase was said twice
_RANKS = 7  # the best path, then each nat behind it, and last all the rest
_MIX = 0x2545F4914F6CDD1D


class _Forest(NamedTuple):
    """The arrays of some `Queries`."""

    first_history: np.ndarray
    parent: np.ndarray
    last: np.ndarray
    depth: np.ndarray
    first_query: np.ndarray
    history: np.ndarray
    word: np.ndarray


def shared(queries: Queries, behind: np.ndarray, words: int, position: int) -> tuple[Queries, np.ndarray]:
    """Fewer queries, and which of them stands for each of the given ones.

    Histories are alike where their last `words` words agree, and their lengths up to `position`. The one that stands
    for them is the nearest to the best path, to within a nat, by how far `behind` it each query is.
    """
    given = _Forest(*(getattr(queries, name) for name in _Forest._fields))
    new = _Forest(*map(np.zeros_like, given))
    rank, history_of = np.full((2, len(queries.parent)), _RANKS - 1, np.int32)
    query_of = np.empty_like(queries.word)
    table = np.empty((4 * max(len(rank), len(query_of), 1), 2), np.int64)
    _share(given, behind, words, position, rank, history_of, table, new, query_of)
    nodes, asked = new.first_history[-1], new.first_query[-1]
    histories = new.parent[:nodes], new.last[:nodes], new.depth[:nodes]
    return Queries(new.first_history, *histories, new.first_query, new.history[:asked], new.word[:asked]), query_of


def cut_off(
    said: np.ndarray, is_end: np.ndarray, behind: np.ndarray, first_query: np.ndarray, is_tree: np.ndarray
) -> np.ndarray:
    """For each query of a tree: whether a better path goes on from the words `said` before it than ends there."""
    least, kind = np.full((len(said), 2), np.inf), np.zeros(len(said), np.int32)
    _least_behind(said, is_end, behind, first_query, is_tree, np.empty((4 * len(said) + 2, 2), np.int64), kind, least)
    return (least[:, 0] < least[:, 1]).take(kind)


@kernel
def _least_behind(
    said: np.ndarray, is_end: np.ndarray, behind: np.ndarray, first_query: np.ndarray, is_tree: np.ndarray,
    table: np.ndarray, kind: np.ndarray, least: np.ndarray,
) -> None:  # fmt: skip
    for utterance in range(len(is_tree)):
        if is_tree[utterance]:
            queries = range(first_query[utterance], first_query[utterance + 1])
            mask = _cleared(table, len(queries))
            for query in queries:
                kind[query] = _number(table, mask, said[query], query, kind, len(kind))
                if behind[query] < least[kind[query], np.int64(is_end[query])]:
                    least[kind[query], np.int64(is_end[query])] = behind[query]


@kernel
def _share(
    given: _Forest, behind: np.ndarray, words: int, position: int, rank: np.ndarray, history_of: np.ndarray,
    table: np.ndarray, new: _Forest, query_of: np.ndarray,
) -> None:  # fmt: skip
    for query in range(len(behind)):
        if behind[query] < rank[given.history[query]]:
            rank[given.history[query]] = np.ceil(behind[query])
    for node in range(len(rank) - 1, -1, -1):
        if given.parent[node] >= 0 and rank[node] < rank[given.parent[node]]:
            rank[given.parent[node]] = rank[node]
    nodes, asked = 0, 0
    for utterance in range(len(given.first_history) - 1):
        histories = range(given.first_history[utterance], given.first_history[utterance + 1])
        queries = range(given.first_query[utterance], given.first_query[utterance + 1])
        mask = _cleared(table, len(histories))
        for turn in range(_RANKS):
            for node in histories:
                if rank[node] == turn:
                    parent = history_of[given.parent[node]] if given.parent[node] >= 0 else -1
                    depth = new.depth[parent] + 1 if parent >= 0 else 0
                    new.parent[nodes], new.last[nodes], new.depth[nodes] = parent, given.last[node], depth
                    key, earlier = depth if depth < position else position, nodes
                    for _ in range(words):
                        if earlier >= 0:
                            key, earlier = (key ^ (key >> 29)) * _MIX + new.last[earlier], new.parent[earlier]
                    history_of[node] = _number(table, mask, key, nodes, new.depth, SLACK if turn else 0)
                    nodes += history_of[node] == nodes
        mask = _cleared(table, len(queries))
        for query in queries:
            new.history[asked], new.word[asked] = history_of[given.history[query]], given.word[query]
            key = (new.history[asked] << 32) + new.word[asked]
            query_of[query] = _number(table, mask, key, asked, new.history, 0)
            asked += query_of[query] == asked
        new.first_history[utterance + 1], new.first_query[utterance + 1] = nodes, asked


@kernel
def _cleared(table: np.ndarray, entries: int) -> int:
    """Make room for so many. Gives the mask of the slots."""
    mask = 1
    while mask < 2 * entries - 1:
        mask = 2 * mask + 1
    for slot in range(mask + 1):
        table[slot, 1] = -1
    return mask


@inlined
def _number(table: np.ndarray, mask: int, key: int, number: int, values: np.ndarray, slack: int) -> int:
    """An earlier number that has this key, and a value within `slack` of this one's. Else this one is entered."""
    slot = (((key ^ (key >> 29)) * _MIX) >> 32) & mask
    while table[slot, 1] >= 0:
        if table[slot, 0] == key and -slack <= values[table[slot, 1]] - values[number] <= slack:
            return table[slot, 1]
        slot = (slot + 1) & mask
    table[slot, 0], table[slot, 1] = key, number
    return number
