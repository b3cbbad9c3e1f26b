"""Word errors, shared out over arcs so that their expectation over a whole lattice takes one forward-backward pass."""

import numpy as np

from rescorer.jit import kernel
from rescorer.lattice.lattices import Lattices
from rescorer.lattice.paths import prefix_costs, reduced_costs
from rescorer.text import Text

MOST_CELLS = 50_000_000  # states times reference words; a lattice past this gets no risk, and so teaches nothing


def arc_risks(
    lattices: Lattices, cost: np.ndarray, word: np.ndarray, spelled: Text, references: Text, optional: np.ndarray
) -> np.ndarray:
    """For each arc: the errors of the best path through it, less those of the best path through its source.

    Along a path these add up to its errors less the best path's: exactly in a tree, and elsewhere if its detours from
    the best path do not touch. Row `word[arc]` of `spelled` is what an arc says, in the ids of `references`, which
    have a row a lattice. An `optional` reference word may be left out for nothing.
    """
    states = np.diff(lattices.first_state).astype(np.int64)
    cells = states * (references.lengths + 1)
    table = np.empty((2, min(cells.max(initial=0), MOST_CELLS) + 1), np.int32)
    risk = np.zeros(len(cost))
    _risks(
        lattices.first_state, lattices.first_arc, lattices.target, word,
        reduced_costs(lattices, cost)[1], prefix_costs(lattices, cost), np.full(len(lattices.first_arc), np.inf),
        spelled.ids, spelled.offsets, references.ids, references.offsets, (~optional).astype(np.int32),
        table[0], table[1], np.empty(references.lengths.max(initial=0) + 1, np.int32), risk,
    )  # fmt: skip
    return risk


@kernel
def _risks(
    first_state: np.ndarray, first_arc: np.ndarray, target: np.ndarray, word: np.ndarray,
    best_arc: np.ndarray, through: np.ndarray, reach: np.ndarray,
    tokens: np.ndarray, first_token: np.ndarray, said: np.ndarray, first_said: np.ndarray, deletion: np.ndarray,
    before: np.ndarray, after: np.ndarray, row: np.ndarray, risk: np.ndarray,
) -> None:  # fmt: skip
    """`before` and `after` hold, for each state and each cut of the reference, the edit distance on either side."""
    for lattice in range(len(first_state) - 1):
        start, sink, base = first_state[lattice], first_state[lattice + 1] - 1, first_said[lattice]
        width = first_said[lattice + 1] - base + 1
        if sink < start or (sink - start + 1) * width > len(before):
            continue
        here = (sink - start) * width
        after[here + width - 1] = before[0] = 0
        for j in range(width - 1):
            before[j + 1] = before[j] + deletion[base + j]
            after[here + width - 2 - j] = after[here + width - 1 - j] + deletion[base + width - 2 - j]
        for state in range(sink - 1, start - 1, -1):
            arc, here = best_arc[state], (state - start) * width
            for j in range(width):
                after[here + j] = after[(target[arc] - start) * width + j]
            for t in (
                range(first_token[word[arc] + 1] - 1, first_token[word[arc]] - 1, -1) if word[arc] > 0 else range(0)
            ):
                diagonal = after[here + width - 1]
                after[here + width - 1] += 1
                for j in range(width - 2, -1, -1):
                    least = min(diagonal + (tokens[t] != said[base + j]), after[here + j + 1] + deletion[base + j])
                    diagonal = after[here + j]
                    after[here + j] = min(least, diagonal + 1)
        for state in range(start, sink):
            for arc in range(first_arc[state], first_arc[state + 1]):
                for j in range(width):
                    row[j] = before[(state - start) * width + j]
                for t in range(first_token[word[arc]], first_token[word[arc] + 1]) if word[arc] > 0 else range(0):
                    diagonal = row[0]
                    row[0] += 1
                    for j in range(1, width):
                        least = min(diagonal + (tokens[t] != said[base + j - 1]), row[j - 1] + deletion[base + j - 1])
                        diagonal = row[j]
                        row[j] = min(least, diagonal + 1)
                there, errors = (target[arc] - start) * width, 1 << 30
                for j in range(width):
                    errors = min(errors, row[j] + after[there + j])
                risk[arc] = errors
                if through[arc] < reach[target[arc]]:
                    reach[target[arc]] = through[arc]
                    for j in range(width):
                        before[there + j] = row[j]
            usual = risk[best_arc[state]]
            for arc in range(first_arc[state], first_arc[state + 1]):
                risk[arc] -= usual
