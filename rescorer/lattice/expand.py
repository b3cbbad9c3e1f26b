"""Split lattice states until each has one history."""

from dataclasses import dataclass

import numpy as np

from rescorer.jit import kernel
from rescorer.lattice.lattices import END, EPSILON, Lattices
from rescorer.lattice.paths import reduced_costs
from rescorer.queries import START, Queries

MOST_ARCS = 2_000_000  # in one expanded lattice, unless it came with more
_MIX = 0x2545F4914F6CDD1D


@dataclass(frozen=True)
class Limits:
    """What a history is, and how far a lattice may grow. A tree is never pruned, unless `prune_trees` says so."""

    words: int  # paths merge where their last so many words agree,
    position: int = 0  # and their lengths, counted up to this
    beam: float = np.inf  # a path this much worse than the best may go
    arcs_per_word: int = MOST_ARCS  # past this, by the best path's length, the beam narrows
    few_paths: int = 0  # a lattice with no more paths than this is unfolded into a tree
    prune_trees: bool = False


@dataclass(frozen=True)
class Expansion:
    """A merged state keeps the history of its cheapest path. Query i belongs to the arc `query_arc[i]`."""

    lattices: Lattices
    origin: np.ndarray  # for each arc: the input arc that it copies
    queries: Queries  # in terms of the labels given to `expand`
    query_arc: np.ndarray
    pruned: int  # lattices that lost paths
    narrowed: int  # lattices so dense that the beam or the history had to shrink


def expand(lattices: Lattices, label: np.ndarray, cost: np.ndarray, limits: Limits) -> Expansion:
    """`label` is what the model reads on each arc, and `cost` is what the beam is measured in."""
    reduced_cost, best_arc = reduced_costs(lattices, cost)
    capacity = 4 * len(label) + 4096
    while True:
        firsts = np.zeros((2, len(lattices) + 1), np.int32)
        states, histories, arcs, pending = np.empty(capacity, np.int32), *np.empty((3, 6, capacity), np.int32)
        tally = np.zeros(3, np.int64)
        if _expand(
            lattices.first_state, lattices.first_arc, lattices.target, label, reduced_cost, best_arc,
            limits.words, limits.position, float(limits.beam),
            limits.arcs_per_word, limits.few_paths, limits.prune_trees,
            np.empty(len(best_arc)), np.empty(len(best_arc), np.int32), pending, np.empty(capacity, np.int64),
            np.empty(capacity), np.zeros(4 * capacity, np.int32), firsts, states, histories, arcs, tally,
        ):  # fmt: skip
            break
        capacity *= 4
    first_state, first_history = firsts
    first_arc = states[: first_state[-1] + 1].copy()
    first_arc[-1] = tally[0]
    target, origin, history = arcs[:3, : tally[0]].copy()
    parent, last, depth = histories[:3, : first_history[-1]].copy()
    word = label[origin]
    query_arc = np.flatnonzero(word != EPSILON)
    first_query = query_arc.searchsorted(first_arc[first_state]).astype(np.int32)
    return Expansion(
        Lattices(
            first_state, first_arc, target, lattices.label[origin], lattices.graph[origin], lattices.acoustic[origin]
        ),
        origin,
        Queries(first_history, parent, last, depth, first_query, history[query_arc], word[query_arc]),
        query_arc,
        pruned=int(tally[1]),
        narrowed=int(tally[2]),
    )


@kernel
def _expand(
    first_state: np.ndarray, first_arc: np.ndarray, target: np.ndarray, label: np.ndarray,
    reduced_cost: np.ndarray, best_arc: np.ndarray,
    most_words: int, position: int, widest_beam: float, arcs_per_word: int, few_paths: int, prune_trees: bool,
    paths: np.ndarray, waiting: np.ndarray, pending: np.ndarray, signature: np.ndarray,
    slack: np.ndarray, table: np.ndarray,
    firsts: np.ndarray, new_first_arc: np.ndarray, histories: np.ndarray, arcs: np.ndarray, tally: np.ndarray,
) -> bool:  # fmt: skip
    """Returns False where the output arrays are too short.

    A split state is pending, in a list at its input state, until that state's turn comes. By then its cheapest way in
    is known: `slack` is how far that path is from the best one.
    """
    sibling, home, via_history, via_word = pending[0], pending[1], pending[2], pending[3]
    number, table_slot = pending[4], pending[5]
    parent, last, depth = histories[0], histories[1], histories[2]
    new_target, origin, arc_history = arcs[0], arcs[1], arcs[2]
    for lattice in range(len(first_state) - 1):
        start, sink = first_state[lattice], first_state[lattice + 1] - 1
        states, nodes, count = firsts[0, lattice], firsts[1, lattice], tally[0]
        if start < sink:
            ends, length = 0, 0
            paths[sink] = 1.0
            for state in range(sink - 1, start - 1, -1):
                paths[state] = 0.0
                for arc in range(first_arc[state], first_arc[state + 1]):
                    paths[state] += paths[target[arc]]
                    ends += label[arc] == END
            state = start
            while state < sink:
                length += label[best_arc[state]] != EPSILON
                state = target[best_arc[state]]
            size = first_arc[sink] - first_arc[start]
            unfold = paths[start] <= max(ends, few_paths)
            beam = np.inf if unfold and not prune_trees else widest_beam
            budget = size * (few_paths + 1) if unfold else min(arcs_per_word * (length + 2), MOST_ARCS)
            words, positions, narrowed = most_words, position, False
            while True:
                states, nodes, count = firsts[0, lattice], firsts[1, lattice], tally[0]
                if words == 0 and positions == 0:
                    budget = max(budget, size)  # no state is split, so this try cannot fail
                mask = 63
                while mask < 2 * min(budget, len(slack)):
                    mask = 2 * mask + 1
                for state in range(start, sink + 1):
                    waiting[state] = -1
                waiting[start], sibling[0], via_history[0], via_word[0], table_slot[0] = 0, -1, -1, START, -1
                slack[0], signature[0], found, pruned = 0.0, 0, 1, False
                for state in range(start, sink + 1):
                    split = waiting[state]
                    while split >= 0 and count - tally[0] <= budget:
                        if max(count, states) + first_arc[state + 1] - first_arc[state] + 2 >= len(slack):
                            return False
                        number[split], new_first_arc[states] = states, count
                        states += 1
                        node = via_history[split]
                        if via_word[split] != EPSILON and state < sink:
                            parent[nodes], last[nodes] = node, via_word[split]
                            depth[nodes] = depth[node] + 1 if node >= 0 else 0
                            node = nodes
                            nodes += 1
                        stem, earlier = min(depth[node] + 1, positions), node
                        for _ in range(words - 1):
                            if earlier >= 0:
                                stem = (stem ^ (stem >> 29)) * _MIX + last[earlier] + 7
                                earlier = parent[earlier]
                        for arc in range(first_arc[state], first_arc[state + 1]):
                            behind = slack[split] + reduced_cost[arc]
                            if behind > beam:
                                pruned = True
                                continue
                            if label[arc] == END:
                                key = 0
                            elif unfold:
                                key = count
                            elif label[arc] == EPSILON:
                                key = signature[split]
                            elif words:
                                key = (stem ^ (stem >> 29)) * _MIX + label[arc]
                            else:
                                key = stem
                            # The table is never cleared: an entry counts only if its split points back at it.
                            slot = (((key + target[arc] * 1000003) * _MIX) >> 32) & mask
                            while True:
                                other = table[slot]
                                if other >= found or table_slot[other] != slot:
                                    other = table[slot] = found
                                    found += 1
                                    home[other], signature[other], table_slot[other] = target[arc], key, slot
                                    sibling[other], waiting[target[arc]] = waiting[target[arc]], other
                                    slack[other], via_history[other], via_word[other] = behind, node, label[arc]
                                    break
                                if home[other] == target[arc] and signature[other] == key:
                                    if behind < slack[other]:
                                        slack[other], via_history[other], via_word[other] = behind, node, label[arc]
                                    break
                                slot = (slot + 1) & mask
                            new_target[count], origin[count], arc_history[count] = other, arc, node
                            count += 1
                            if count - tally[0] > budget:
                                break
                        split = sibling[split]
                if count - tally[0] <= budget:
                    break
                narrowed = True
                if beam > 2:
                    beam = min(0.8 * beam, 16.0)
                else:
                    words, positions = max(min(words - 1, 3), 0), 0
            for arc in range(tally[0], count):
                new_target[arc] = number[new_target[arc]]
            tally[1] += pruned
            tally[2] += narrowed
        firsts[0, lattice + 1], firsts[1, lattice + 1], tally[0] = states, nodes, count
    return True
