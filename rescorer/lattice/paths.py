"""Best paths and posteriors. Each takes one cost an arc, already scaled and summed."""

import numpy as np

from rescorer.jit import kernel
from rescorer.lattice.lattices import EPSILON, Lattices
from rescorer.text import Text, offsets_of


def reduced_costs(lattices: Lattices, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What taking each arc adds to the cheapest way on from its source, and each state's arc that adds nothing."""
    states = len(lattices.first_arc) - 1
    reduced_cost, best_arc = np.empty(len(cost)), np.empty(states, np.int32)
    _reduced_costs(lattices.first_arc, lattices.target, cost, np.zeros(states), reduced_cost, best_arc)
    return reduced_cost, best_arc


def best_paths(lattices: Lattices, cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The arcs of each lattice's cheapest path, back to back, and their offsets. The first wins a tie."""
    _, best_arc = reduced_costs(lattices, cost)
    arcs, lengths = np.empty(len(best_arc), np.int32), np.zeros(len(lattices), np.int64)
    _trace(lattices.first_state, lattices.target, best_arc, arcs, lengths)
    offsets = offsets_of(lengths)
    return arcs[: offsets[-1]], offsets


def best_words(lattices: Lattices, cost: np.ndarray, label: np.ndarray, symbols: list[str]) -> Text:
    """The symbols along the cheapest paths."""
    arcs, offsets = best_paths(lattices, cost)
    is_word = label[arcs] > EPSILON
    return Text(symbols, label[arcs[is_word]], offsets_of(is_word)[offsets])


def posteriors(lattices: Lattices, cost: np.ndarray) -> np.ndarray:
    return expected_risk(lattices, cost, np.zeros(len(cost)))[0]


def expected_risk(lattices: Lattices, cost: np.ndarray, risk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each arc's posterior, and the derivative by its cost of the expected sum of `risk` along a path."""
    posterior, slope = np.empty((2, len(cost)))
    _forward_backward(
        lattices.first_arc, lattices.target, cost, risk, np.zeros((4, len(lattices.first_arc))), posterior, slope
    )
    return posterior, slope


def prefix_costs(lattices: Lattices, cost: np.ndarray) -> np.ndarray:
    """For each arc, the cheapest cost from the start through it."""
    through = np.empty(len(cost))
    _prefix_costs(lattices.first_arc, lattices.target, cost, np.full(len(lattices.first_arc), np.inf), through)
    return through


def costs_behind(lattices: Lattices, cost: np.ndarray) -> np.ndarray:
    """For each arc: how far the cheapest path through it is from the best one."""
    return prefix_costs(lattices, reduced_costs(lattices, cost)[0])


@kernel
def _reduced_costs(
    first_arc: np.ndarray,
    target: np.ndarray,
    cost: np.ndarray,
    onward: np.ndarray,
    reduced_cost: np.ndarray,
    best: np.ndarray,
) -> None:
    for state in range(len(best) - 1, -1, -1):
        best[state] = -1
        for arc in range(first_arc[state], first_arc[state + 1]):
            reduced_cost[arc] = cost[arc] + onward[target[arc]]
            if best[state] < 0 or reduced_cost[arc] < onward[state]:
                best[state], onward[state] = arc, reduced_cost[arc]
        for arc in range(first_arc[state], first_arc[state + 1]):
            reduced_cost[arc] = 0.0 if arc == best[state] else reduced_cost[arc] - onward[state]


@kernel
def _trace(
    first_state: np.ndarray, target: np.ndarray, best: np.ndarray, arcs: np.ndarray, lengths: np.ndarray
) -> None:
    count = 0
    for lattice in range(len(lengths)):
        state = first_state[lattice]
        while state < first_state[lattice + 1] - 1:
            arcs[count] = best[state]
            state = target[best[state]]
            count += 1
            lengths[lattice] += 1


@kernel
def _forward_backward(
    first_arc: np.ndarray,
    target: np.ndarray,
    cost: np.ndarray,
    risk: np.ndarray,
    scratch: np.ndarray,
    posterior: np.ndarray,
    slope: np.ndarray,
) -> None:
    # The backward pass turns costs into each state's own arc probabilities, so the forward pass cannot overflow.
    onward, onward_risk, visits, surplus = scratch[0], scratch[1], scratch[2], scratch[3]
    for state in range(len(first_arc) - 2, -1, -1):
        first, stop = first_arc[state], first_arc[state + 1]
        visits[state] = 1.0  # stays so only for start states, which no arc enters
        if first == stop:
            continue
        least, total = np.inf, 0.0
        for arc in range(first, stop):
            least = min(least, cost[arc] + onward[target[arc]])
        for arc in range(first, stop):
            excess = cost[arc] + onward[target[arc]] - least
            posterior[arc] = np.exp(-excess) if excess > 0 else 1.0
            total += posterior[arc]
            visits[target[arc]] = 0.0
        onward[state] = least - np.log(total) if stop - first > 1 else least
        for arc in range(first, stop):
            posterior[arc] /= total
            onward_risk[state] += posterior[arc] * (risk[arc] + onward_risk[target[arc]])
    for state in range(len(first_arc) - 1):
        for arc in range(first_arc[state], first_arc[state + 1]):
            advantage = risk[arc] + onward_risk[target[arc]] - onward_risk[state]
            slope[arc] = -posterior[arc] * (surplus[state] + visits[state] * advantage)
            posterior[arc] *= visits[state]
            visits[target[arc]] += posterior[arc]
            surplus[target[arc]] -= slope[arc]


@kernel
def _prefix_costs(
    first_arc: np.ndarray, target: np.ndarray, cost: np.ndarray, reach: np.ndarray, through: np.ndarray
) -> None:
    for state in range(len(first_arc) - 1):
        before = 0.0 if reach[state] == np.inf else reach[state]
        for arc in range(first_arc[state], first_arc[state + 1]):
            through[arc] = before + cost[arc]
            reach[target[arc]] = min(reach[target[arc]], through[arc])
