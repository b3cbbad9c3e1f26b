"""Split lattice states until each has one history."""

from dataclasses import dataclass

import numpy as np

from rescorer.lattice import splitting
from rescorer.lattice.lattices import EPSILON, Lattices
from rescorer.lattice.paths import reduced_costs
from rescorer.lattice.splitting import MOST_ARCS as MOST_ARCS
from rescorer.lattice.splitting import UNSCORED
from rescorer.lattice.splitting import Limits as Limits
from rescorer.queries import Queries


@dataclass(frozen=True)
class Expansion:
    """A merged state keeps the history of its cheapest path. Query i belongs to the arc `query_arc[i]`."""

    lattices: Lattices
    origin: np.ndarray  # for each arc: the input arc that it copies
    queries: Queries  # in terms of the labels given to `expand`
    query_arc: np.ndarray
    behind: np.ndarray  # for each query: how far the cheapest path through it is from the best one
    history_arc: np.ndarray  # for each history: the arc of its last word, or -1
    is_scored: np.ndarray  # for each arc: whether it is within the beam; the others have no query
    reduced_cost: np.ndarray  # for each input arc
    is_tree: np.ndarray  # for each lattice: whether its scored paths never merge
    pruned: int  # lattices that lost paths
    narrowed: int  # lattices so dense that the beam or the history had to shrink


def expand(lattices: Lattices, label: np.ndarray, cost: np.ndarray, limits: Limits) -> Expansion:
    """`label` is what the model reads on each arc, and `cost` is what the beams are measured in."""
    reduced_cost, best_arc = reduced_costs(lattices, cost)
    given = splitting.Input(lattices.first_state, lattices.first_arc, lattices.target, label, reduced_cost, best_arc)
    capacity = 4 * len(label) + 4096
    while not splitting.split_all(given, limits, *(work := splitting.workspace(given, capacity))):
        capacity *= 4
    made = work[1]
    first_state, first_history, first_arc = (made.firsts[name].copy() for name in ("state", "history", "arc"))
    arcs, histories = made.arcs[: first_arc[-1]], made.histories[: first_history[-1]]
    target, origin, history = (arcs[name].copy() for name in ("target", "origin", "history"))
    parent, last, depth, history_arc = (histories[name].copy() for name in ("parent", "last", "depth", "arc"))
    word, is_scored = label.take(origin), history != UNSCORED
    (query_arc,) = ((word != EPSILON) & is_scored).nonzero()
    first_query = query_arc.searchsorted(first_arc).astype(np.int32)
    copied = lattices.label.take(origin), lattices.graph.take(origin), lattices.acoustic.take(origin)
    made.first_arc[first_state[-1]] = first_arc[-1]
    return Expansion(
        Lattices(first_state, made.first_arc[: first_state[-1] + 1].copy(), target, *copied),
        origin,
        Queries(first_history, parent, last, depth, first_query, history[query_arc], word[query_arc]),
        query_arc,
        arcs["behind"][query_arc],
        history_arc,
        is_scored,
        reduced_cost,
        made.firsts["unfolded"][1:] > 0,
        pruned=int(np.count_nonzero(made.firsts["pruned"])),
        narrowed=int(np.count_nonzero(made.firsts["narrowed"])),
    )
