"""Word errors, shared out over arcs so that their expectation over a whole lattice takes one forward-backward pass."""

from typing import NamedTuple

import numpy as np

from rescorer.jit import inlined, kernel
from rescorer.lattice.lattices import Lattices
from rescorer.lattice.paths import prefix_costs, reduced_costs
from rescorer.text import Text

MOST_CELLS = 50_000_000  # states times reference words; a lattice past this gets no risk, and so teaches nothing


class _Graph(NamedTuple):
    first_state: np.ndarray
    first_arc: np.ndarray
    target: np.ndarray
    word: np.ndarray
    best_arc: np.ndarray  # for each state: the first on its cheapest way to the end
    through: np.ndarray  # for each arc: the cheapest cost from the start through it
    reach: np.ndarray  # scratch, for each state
    tokens: np.ndarray  # what each word says
    first_token: np.ndarray


def align_arcs(
    lattices: Lattices, cost: np.ndarray, word: np.ndarray, spelled: Text, references: Text, optional: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Align the best path through each arc with a reference, and give the arc's risk and its slot.

    The risk is that path's errors, less those of the best path through the arc's source. Along a path these add up to
    its errors less the best path's: exactly in a tree, and elsewhere if its detours from the best path do not touch.
    The slot is 2j + 1 where the arc stands for reference word j, and 2j where it is inserted before that.

    Row `word[arc]` of `spelled` is what an arc says, in the ids of `references`, which have a row a lattice. An
    `optional` reference word may be left out for nothing.
    """
    cells = np.diff(lattices.first_state).astype(np.int64) * (references.lengths + 1)
    before, after = np.empty((2, min(cells.max(initial=0), MOST_CELLS) + 1), np.int32)
    risk, slot = np.zeros(len(cost)), np.zeros(len(cost), np.int64)
    graph = _Graph(
        lattices.first_state, lattices.first_arc, lattices.target, word, reduced_costs(lattices, cost)[1],
        prefix_costs(lattices, cost), np.full(len(lattices.first_arc), np.inf), spelled.ids, spelled.offsets,
    )  # fmt: skip
    row = np.empty(references.lengths.max(initial=0) + 1, np.int32)
    _align(graph, references.ids, references.offsets, (~optional).astype(np.int32), before, after, row, risk, slot)
    return risk, slot


@kernel
def _align(
    graph: _Graph, said: np.ndarray, first_said: np.ndarray, deletion: np.ndarray,
    before: np.ndarray, after: np.ndarray, row: np.ndarray, risk: np.ndarray, slot: np.ndarray,
) -> None:  # fmt: skip
    """`before` and `after` hold, for each state and each cut of the reference, the edit distance on either side."""
    for lattice in range(len(graph.first_state) - 1):
        start, states = graph.first_state[lattice], graph.first_state[lattice + 1] - graph.first_state[lattice]
        words, width = (
            slice(first_said[lattice], first_said[lattice + 1]),
            first_said[lattice + 1] - first_said[lattice] + 1,
        )
        if 0 < states * width <= len(before):
            _backward(graph, start, states, said[words], deletion[words], after)
            _forward(graph, start, states, said[words], deletion[words], before, after, row[:width], risk, slot)


@kernel
def _backward(
    graph: _Graph, start: int, states: int, said: np.ndarray, deletion: np.ndarray, after: np.ndarray
) -> None:
    last, width = len(said), len(said) + 1
    after[states * width - 1] = 0
    for j in range(last):
        after[states * width - 2 - j] = after[states * width - 1 - j] + deletion[last - 1 - j]
    for state in range(states - 2, -1, -1):
        arc, here = graph.best_arc[start + state], np.uint64(state * width)
        there, word = np.uint64((graph.target[arc] - start) * width), max(graph.word[arc], 0)
        for j in range(width):
            after[here + np.uint64(j)] = after[there + np.uint64(j)]
        for t in range(graph.first_token[word + 1] - 1, graph.first_token[word] - 1, -1) if word else range(0):
            diagonal = after[here + np.uint64(last)]
            beside = after[here + np.uint64(last)] = diagonal + 1
            for j in range(last - 1, -1, -1):
                at, k = here + np.uint64(j), np.uint64(j)
                beside = min(min(diagonal + (graph.tokens[t] != said[k]), after[at] + 1), beside + deletion[k])
                diagonal, after[at] = after[at], beside


@kernel
def _forward(
    graph: _Graph, start: int, states: int, said: np.ndarray, deletion: np.ndarray,
    before: np.ndarray, after: np.ndarray, row: np.ndarray, risk: np.ndarray, slot: np.ndarray,
) -> None:  # fmt: skip
    width, before[0] = len(row), 0
    for j in range(width - 1):
        before[j + 1] = before[j] + deletion[j]
    for state in range(start, start + states - 1):
        here = np.uint64((state - start) * width)
        for arc in range(graph.first_arc[state], graph.first_arc[state + 1]):
            there, word = np.uint64((graph.target[arc] - start) * width), max(graph.word[arc], 0)
            for j in range(width):
                row[j] = before[here + np.uint64(j)]
            for t in range(graph.first_token[word], graph.first_token[word + 1]) if word else range(0):
                _advance(row, graph.tokens[t], said, deletion)
            errors, cut = 1 << 30, 0
            for j in range(width):
                if row[j] + after[there + np.uint64(j)] < errors:
                    errors, cut = row[j] + after[there + np.uint64(j)], j
            risk[arc], slot[arc] = errors, 2 * cut
            if word and cut and graph.first_token[word] < graph.first_token[word + 1]:
                differs = graph.tokens[graph.first_token[word]] != said[cut - 1]
                slot[arc] -= row[cut] == before[here + np.uint64(cut - 1)] + differs
            if graph.through[arc] < graph.reach[graph.target[arc]]:
                graph.reach[graph.target[arc]] = graph.through[arc]
                for j in range(width):
                    before[there + np.uint64(j)] = row[j]
        usual = risk[graph.best_arc[state]]
        for arc in range(graph.first_arc[state], graph.first_arc[state + 1]):
            risk[arc] -= usual


@inlined
def _advance(row: np.ndarray, token: int, said: np.ndarray, deletion: np.ndarray) -> None:
    """From the edit distances to each prefix of the reference, those after one more token."""
    diagonal = row[0]
    beside = row[0] = diagonal + 1
    for j in range(len(said)):
        k = np.uint64(j)
        beside = min(min(diagonal + (token != said[k]), row[k + np.uint64(1)] + 1), beside + deletion[k])
        diagonal, row[k + np.uint64(1)] = row[k + np.uint64(1)], beside
