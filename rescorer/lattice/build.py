"""Making `Lattices` from loose arcs, from n-best lists and from transcripts."""

from dataclasses import dataclass

import numpy as np

from rescorer.jit import kernel
from rescorer.lattice.lattices import END, EPSILON, Lattices
from rescorer.lattice.numbering import MIX

_UNSEEN, _OPEN, _DEAD = -1, -2, -3  # a state that is none of these is on a whole path


@dataclass(frozen=True)
class Arcs:
    """Lattices as a file lists them: arcs in any order, between states that each lattice numbers as it likes."""

    first_arc: np.ndarray  # int32, one more than there are lattices
    start: np.ndarray  # int32, for each lattice; negative if it has none
    source: np.ndarray  # int32, not negative
    target: np.ndarray  # int32, not negative; not read for END arcs
    label: np.ndarray  # int32
    graph: np.ndarray  # float64; an arc that costs +inf is no arc
    acoustic: np.ndarray  # float64


class BadLattice(ValueError):
    """Lattice `index` cannot be rescored. The message completes "the lattice ..."."""

    def __init__(self, index: int, fault: str) -> None:
        super().__init__(fault)
        self.index = index


def sort_arcs(arcs: Arcs) -> tuple[Lattices, np.ndarray]:
    """Sort states topologically and drop what lies on no whole path. Also gives each arc's index in `arcs`."""
    count = len(arcs.label)
    with np.errstate(invalid="ignore", over="ignore"):
        cost = arcs.graph + arcs.acoustic
    if not cost.min(initial=0) > -np.inf:
        index = np.searchsorted(arcs.first_arc, np.argmin(cost > -np.inf), "right") - 1
        raise BadLattice(int(index), "has a cost that is not a number, or is minus infinity")

    source, target, start = arcs.source, arcs.target, arcs.start
    states = max(int(ids.max(initial=0)) for ids in (source, target, start)) + 1
    if states > 2 * count + 1024:  # memory must follow the number of arcs, not the size of a state's number
        names, dense = np.unique(np.concatenate([source, target, start]), return_inverse=True)
        source, target, renamed = np.split(dense.astype(np.int32), [count, 2 * count])
        start, states = np.where(start < 0, start, renamed), len(names)

    first_state = np.zeros(len(start) + 1, np.int32)
    first_arc = np.zeros(count + len(start) + 1, np.int32)
    order, new_target = np.empty(count, np.int32), np.empty(count, np.int32)
    scratch = np.empty((5, states), np.int32), np.empty(count, np.int32)
    cyclic = _sort(
        arcs.first_arc, start, source, target, arcs.label, cost, *scratch, first_state, first_arc, order, new_target
    )
    if cyclic >= 0:
        raise BadLattice(cyclic, "has a cycle, and only acyclic lattices can be rescored")
    first_arc = first_arc[: first_state[-1] + 1]
    order, new_target = order[: first_arc[-1]], new_target[: first_arc[-1]]
    label, graph, acoustic = (values.take(order) for values in (arcs.label, arcs.graph, arcs.acoustic))
    return Lattices(first_state, first_arc, new_target, label, graph, acoustic), order


@kernel
def _sort(
    bounds: np.ndarray,
    start: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    label: np.ndarray,
    cost: np.ndarray,
    scratch: np.ndarray,
    sibling: np.ndarray,
    first_state: np.ndarray,
    first_arc: np.ndarray,
    order: np.ndarray,
    new_target: np.ndarray,
) -> int:
    """Number states in reverse order of finishing a depth-first search. Gives the first cyclic lattice, or -1."""
    head, rank, stack, pending, finished = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    states = arcs = 0
    for lattice in range(len(start)):
        first_state[lattice + 1] = states
        if start[lattice] < 0:
            continue
        head[start[lattice]] = -1
        for arc in range(bounds[lattice], bounds[lattice + 1]):
            head[source[arc]] = -1
            if label[arc] != END:
                head[target[arc]] = -1
                rank[target[arc]] = _UNSEEN
        for arc in range(bounds[lattice + 1] - 1, bounds[lattice] - 1, -1):
            if cost[arc] < np.inf:
                sibling[arc] = head[source[arc]]
                head[source[arc]] = arc

        alive = depth = 0
        stack[0], pending[0] = start[lattice], head[start[lattice]]
        rank[start[lattice]] = _OPEN
        while depth >= 0:
            arc = pending[depth]
            if arc >= 0:
                pending[depth] = sibling[arc]
                if label[arc] != END:
                    state = target[arc]
                    if rank[state] == _OPEN:
                        return lattice
                    if rank[state] == _UNSEEN:
                        depth += 1
                        stack[depth], pending[depth], rank[state] = state, head[state], _OPEN
                continue
            state = stack[depth]
            depth -= 1
            rank[state] = _DEAD
            arc = head[state]
            while arc >= 0 and label[arc] != END and rank[target[arc]] < 0:
                arc = sibling[arc]
            if arc >= 0:
                rank[state], finished[alive] = alive, state
                alive += 1
        if alive == 0:
            continue

        sink = states + alive
        for place in range(alive):
            arc = head[finished[alive - 1 - place]]
            while arc >= 0:
                if label[arc] == END or rank[target[arc]] >= 0:
                    order[arcs] = arc
                    new_target[arcs] = sink if label[arc] == END else sink - 1 - rank[target[arc]]
                    arcs += 1
                arc = sibling[arc]
            first_arc[states + place + 1] = arcs
        states = sink + 1
        first_arc[states] = arcs
        first_state[lattice + 1] = states
    return -1


def prefix_trees(
    labels: np.ndarray, offsets: np.ndarray, first_hypothesis: np.ndarray, graph: np.ndarray, acoustic: np.ndarray
) -> tuple[Lattices, np.ndarray]:
    """A tree for each n-best list. Also gives the hypothesis that each arc ends, or -1 for a word arc.

    Hypothesis h is `labels[offsets[h]:offsets[h + 1]]` without its EPSILONs, and list i starts at hypothesis
    `first_hypothesis[i]`. Each hypothesis has an END arc of its own, which carries its costs.
    """
    offsets, first_hypothesis = np.asarray(offsets, np.int64), np.asarray(first_hypothesis, np.int64)
    sizes = np.diff(offsets[first_hypothesis] + first_hypothesis)  # the most arcs that each tree can have
    most, widest = int(sizes.sum()), int(sizes.max(initial=0))
    first_state, first_arc = np.zeros(len(first_hypothesis), np.int32), np.zeros(most + len(sizes) + 1, np.int32)
    target, label, ends = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(len(graph), np.int32)
    scratch = np.empty(4 * widest + 1, np.int32), np.empty((3, widest + 2), np.int32)
    _grow(
        np.asarray(labels, np.int32), offsets, first_hypothesis, *scratch, first_state, first_arc, target, label, ends
    )

    first_arc = first_arc[: first_state[-1] + 1]
    count = first_arc[-1]
    costs, hypothesis = np.zeros((2, count)), np.full(count, -1, np.int32)
    costs[0, ends], costs[1, ends], hypothesis[ends] = graph, acoustic, np.arange(len(ends))
    return Lattices(first_state, first_arc, target[:count], label[:count], *costs), hypothesis


@kernel
def _grow(
    labels: np.ndarray,
    offsets: np.ndarray,
    first_hypothesis: np.ndarray,
    table: np.ndarray,
    scratch: np.ndarray,
    first_state: np.ndarray,
    first_arc: np.ndarray,
    target: np.ndarray,
    label: np.ndarray,
    ends: np.ndarray,
) -> None:
    """States are numbered as they are made, so parents come first. `table` hashes (parent, word) to a state."""
    parent, word_into, next_arc = scratch[0], scratch[1], scratch[2]
    for tree in range(len(first_hypothesis) - 1):
        first, last, start = first_hypothesis[tree], first_hypothesis[tree + 1], first_state[tree]
        first_state[tree + 1] = start
        if first == last:
            continue
        size = states = 1
        while size < 2 * (offsets[last] - offsets[first]):
            size *= 2
        for slot in range(size):
            table[slot] = 0
        next_arc[0] = 0  # at first, how many arcs each state has
        for hypothesis in range(first, last):
            state = 0
            for position in range(offsets[hypothesis], offsets[hypothesis + 1]):
                word = labels[position]
                if word == EPSILON:
                    continue
                if state + 1 < states and parent[state + 1] == state and word_into[state + 1] == word:
                    state += 1  # most words follow the hypothesis that made the state
                    continue
                if state + 1 < states:  # the newest state has no children, and its first is found as above
                    slot = ((state * 0x9E3779B1 + word) * MIX >> 32) & (size - 1)
                    while table[slot] and (parent[table[slot]] != state or word_into[table[slot]] != word):
                        slot = (slot + 1) & (size - 1)
                    if table[slot]:
                        state = table[slot]
                        continue
                    table[slot] = states
                parent[states], word_into[states], next_arc[states] = state, word, 0
                next_arc[state] += 1
                state = states
                states += 1
            ends[hypothesis] = state
            next_arc[state] += 1

        for state in range(states):
            first_arc[start + state + 1] = first_arc[start + state] + next_arc[state]
            next_arc[state] = first_arc[start + state]
        first_arc[start + states + 1] = first_arc[start + states]
        first_state[tree + 1] = start + states + 1
        for state in range(1, states):
            arc = next_arc[parent[state]]
            target[arc], label[arc], next_arc[parent[state]] = start + state, word_into[state], arc + 1
        for hypothesis in range(first, last):
            state = ends[hypothesis]
            arc = ends[hypothesis] = next_arc[state]
            target[arc], label[arc], next_arc[state] = start + states, END, arc + 1
