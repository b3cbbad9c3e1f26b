"""Histories that end in the same words share one, as the paths of a lattice do, although the arcs stay apart.

The hypotheses of a list part at some word and mostly agree again soon after, so this spares most of their queries.
"""

from typing import NamedTuple

import numpy as np

from rescorer.jit import kernel
from rescorer.lattice.numbering import MIX, cleared, numbered, table_for
from rescorer.queries import Queries

SLACK = 2  # words by which the lengths of two histories may differ; any further apart, the phrase was said twice
_RANKS = 7  # the best path, then each nat behind it, and last all the rest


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
    table = table_for(max(len(rank), len(query_of)))
    _share(given, behind, words, position, rank, history_of, table, new, query_of)
    nodes, asked = new.first_history[-1], new.first_query[-1]
    histories = new.parent[:nodes], new.last[:nodes], new.depth[:nodes]
    return Queries(new.first_history, *histories, new.first_query, new.history[:asked], new.word[:asked]), query_of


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
        mask = cleared(table, len(histories))
        for turn in range(_RANKS):
            for node in histories:
                if rank[node] == turn:
                    parent = history_of[given.parent[node]] if given.parent[node] >= 0 else -1
                    depth = new.depth[parent] + 1 if parent >= 0 else 0
                    new.parent[nodes], new.last[nodes], new.depth[nodes] = parent, given.last[node], depth
                    key, earlier = depth if depth < position else position, nodes
                    for _ in range(words):
                        if earlier >= 0:
                            key, earlier = (key ^ (key >> 29)) * MIX + new.last[earlier], new.parent[earlier]
                    history_of[node] = numbered(table, mask, key, nodes, new.depth, SLACK if turn else 0)
                    nodes += history_of[node] == nodes
        mask = cleared(table, len(queries))
        for query in queries:
            new.history[asked], new.word[asked] = history_of[given.history[query]], given.word[query]
            key = (new.history[asked] << 32) + new.word[asked]
            query_of[query] = numbered(table, mask, key, asked, new.history, 0)
            asked += query_of[query] == asked
        new.first_history[utterance + 1], new.first_query[utterance + 1] = nodes, asked
