import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer.lattice.lattices import END, Lattices
from rescorer.lattice.rivals import covering_paths, spread
from rescorer.text import Text, offsets_of


def all_paths(lattices, state=0):
    arcs = range(*lattices.first_arc[state : state + 2])
    return [[arc, *rest] for arc in arcs for rest in all_paths(lattices, lattices.target[arc])] or [[]]


@given(st.integers(0, 10**6), st.floats(0, 3))
def test_against_all_paths(seed, beam):
    rng = np.random.default_rng(seed)
    targets = [[state + 1, *rng.integers(state + 1, 6, rng.integers(3))] for state in range(5)] + [[6], []]
    target = np.array([each for some in targets for each in some], np.int32)
    cost, first_arc = rng.exponential(size=len(target)), offsets_of(list(map(len, targets))).astype(np.int32)
    lattices = Lattices(np.array([0, 7], np.int32), first_arc, target, np.where(target == 6, END, 1), cost, cost)
    ranked = sorted(all_paths(lattices), key=lambda path: cost[path].sum())
    near, expected = [path for path in ranked if cost[path].sum() <= cost[ranked[0]].sum() + beam], []
    for path in near:
        if set(path).difference(*expected):
            expected.append(path)
    assert [list(paths) for paths in covering_paths(lattices, cost, beam)] == [expected]

    # Costs that add up along arcs are recovered for every path within the beam, from the covering paths alone.
    hidden, paths = rng.normal(size=len(cost)), Text([], np.concatenate(expected), offsets_of(list(map(len, expected))))
    found = spread(paths, np.array([hidden[path].sum() for path in expected]), len(cost))
    assert [found[path].sum() for path in near] == pytest.approx([hidden[path].sum() for path in near])
