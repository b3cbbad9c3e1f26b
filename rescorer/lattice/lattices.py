"""The one array type that every input becomes."""

from dataclasses import dataclass

import numpy as np

EPSILON = 0  # the label of an arc with no word
END = -1  # the label of an arc that stands for a final weight


@dataclass(frozen=True)
class Lattices:
    """A batch of acyclic word lattices. An n-best list is a tree, and a transcript has one path.

    States and arcs are numbered through the whole batch. Lattice i has the states from `first_state[i]`, its start,
    to `first_state[i + 1] - 1`, its sink, in topological order. Final weights are END arcs, and only those enter the
    sink. Every state lies on a path from start to sink; an empty lattice has no states. Costs are finite negated
    natural logs.
    """

    first_state: np.ndarray  # int32, one more than there are lattices
    first_arc: np.ndarray  # int32, one more than there are states; a state's arcs are adjacent
    target: np.ndarray  # int32, for each arc
    label: np.ndarray  # int32: EPSILON, END or an index into the batch's symbols
    graph: np.ndarray  # float64
    acoustic: np.ndarray  # float64

    def __len__(self) -> int:
        return len(self.first_state) - 1

    @property
    def arc_offsets(self) -> np.ndarray:
        """Where each lattice's arcs start, and where the last one's end."""
        return self.first_arc[self.first_state]

    def between(self, first: int, stop: int) -> tuple["Lattices", slice]:
        """The lattices from `first` up to `stop`, and which arcs they have."""
        start, end = self.first_state[first], self.first_state[stop]
        arcs = slice(self.first_arc[start], self.first_arc[end])
        first_state, first_arc = (
            self.first_state[first : stop + 1] - start,
            self.first_arc[start : end + 1] - arcs.start,
        )
        costs = self.graph[arcs], self.acoustic[arcs]
        return Lattices(first_state, first_arc, self.target[arcs] - start, self.label[arcs], *costs), arcs


@dataclass(frozen=True)
class Rescored:
    """A batch after rescoring: the same utterances, with states split and unlikely paths dropped.

    A tree keeps every path, so each of its END arcs is the origin of exactly one END arc here.
    """

    lattices: Lattices  # with the new graph costs
    origin: np.ndarray  # int32, for each arc: the input arc that it copies
    path_graph: np.ndarray  # float64, for each arc: the graph cost from the start through it; meant for trees
    acoustic_scale: float  # hypotheses rank by graph + acoustic_scale * acoustic

    @property
    def totals(self) -> np.ndarray:
        """For each arc: the cost that paths rank by."""
        return self.lattices.graph + self.acoustic_scale * self.lattices.acoustic
