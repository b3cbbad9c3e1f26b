import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rescorer.lattice.expand import Limits, expand
from tests.lattice.test_paths_and_expansion import all_paths, random_lattices, seeds, words


@given(seeds, st.floats(0, 3))
def test_near_paths_keep_their_whole_history_and_far_ones_their_last_word(seed, near):
    lattices = random_lattices(seed)
    expansion, exact = (expand(lattices, lattices.label, lattices.graph, Limits(3, near=n)) for n in (near, np.inf))
    new, queries = expansion.lattices, expansion.queries
    recent = dict(zip(expansion.query_arc, queries.recent(3)[queries.history].tolist(), strict=True))
    assert len(queries.parent) <= len(exact.queries.parent)
    for index in range(len(new)):
        paths = all_paths(new, index)
        assert sorted(tuple(expansion.origin[path]) for path in paths) == sorted(map(tuple, all_paths(lattices, index)))
        costs = [new.graph[path].sum() for path in paths]
        for path, cost in zip(paths, costs, strict=True):
            known = 3 if cost - min(costs) < near - 1e-6 else 1
            for step, arc in enumerate(path):
                if arc in recent:
                    assert [word for word in recent[arc] if word > 0][:known] == words(new, path[:step])[::-1][:known]
