"""A few paths of each lattice that cover its likely arcs, and putting costs of whole paths back on arcs."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rescorer.lattice.lattices import Lattices
from rescorer.lattice.paths import prefix_costs, reduced_costs
from rescorer.text import Text


def covering_paths(lattices: Lattices, cost: np.ndarray, beam: float) -> Iterator[Iterator[list[int]]]:
    """For each lattice, best first: the best path through each arc within the beam that no earlier path has.

    Of a list those are its hypotheses. Of a lattice with ten doubtful words they are eleven paths, not a thousand.
    """
    reduced_cost, best_out = reduced_costs(lattices, cost)
    behind, target = prefix_costs(lattices, reduced_cost), lattices.target
    source = np.arange(len(best_out)).repeat(np.diff(lattices.first_arc))
    near = np.flatnonzero(behind <= beam)

    def paths(arcs: np.ndarray) -> Iterator[list[int]]:
        ranked, covered = arcs[behind[arcs].argsort(kind="stable")].tolist(), set[int]()
        best_in = {target[arc]: arc for arc in reversed(ranked)}
        for arc in ranked:
            if arc not in covered:
                path = [arc]
                while source[path[-1]] in best_in:
                    path.append(best_in[source[path[-1]]])
                path.reverse()
                while (onward := int(best_out[target[path[-1]]])) >= 0:
                    path.append(onward)
                covered.update(path)
                yield path

    return (paths(near[first:stop]) for first, stop in pairwise(near.searchsorted(lattices.arc_offsets)))


def spread(paths: Text, costs: np.ndarray, arcs: int) -> np.ndarray:
    """Costs for all arcs that add up to `costs` along these covering paths.

    What a path still lacks goes on its first new arc. So a path that combines two detours gets the changes of both.
    """
    per_arc, is_taken = np.zeros(arcs), np.zeros(arcs, bool)
    for cost, (first, stop) in zip(costs, pairwise(paths.offsets), strict=True):
        path = paths.ids[first:stop]
        per_arc[path[is_taken[path].argmin()]] += cost - per_arc[path].sum()
        is_taken[path] = True
    return per_arc
