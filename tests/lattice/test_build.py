import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer.lattice.build import Arcs, BadLattice, prefix_trees, sort_arcs
from rescorer.lattice.lattices import END
from rescorer.text import offsets_of
from tests.formats.decodes.helpers import WORDS, paths_of

ROWS = st.lists(st.lists(st.integers(0, 3), max_size=5), max_size=6)


def arcs_of(lattices):
    """From a start and a list of (source, target, label, cost) for each lattice."""
    *ends, cost = np.array([arc for _, arcs in lattices for arc in arcs], float).reshape(-1, 4).T.copy()
    first = offsets_of([len(arcs) for _, arcs in lattices]).astype(np.int32)
    start = np.array([start for start, _ in lattices], np.int32)
    return Arcs(first, start, *(column.astype(np.int32) for column in ends), cost, 2 * cost)


def enumerate_paths(state, arcs, words=(), cost=0):
    for source, target, label, more in arcs:
        if source == state and more < np.inf:
            if label == END:
                yield " ".join(WORDS[word] for word in words if word), cost + more, 2 * (cost + more)
            else:
                yield from enumerate_paths(target, arcs, (*words, label), cost + more)


@pytest.mark.parametrize("seed", range(30))
def test_sorting_keeps_exactly_the_whole_paths(seed):
    rng, lattices = random.Random(seed), []
    for _ in range(8):
        names = rng.sample(range(2**31 - 1 if seed % 2 else 8), 7)
        pairs = [sorted(rng.sample(range(7), 2)) for _ in range(rng.randrange(15))]
        arcs = [(names[a], names[b], rng.randrange(4), rng.choice([-1, 2, 5, np.inf])) for a, b in pairs]
        arcs += [(name, 0, END, rng.randrange(3)) for name in rng.sample(names, rng.randrange(3))]
        rng.shuffle(arcs)
        lattices.append((rng.choice([*names[:2], names[0], -1]), arcs))
    loose = arcs_of(lattices)
    result, order = sort_arcs(loose)
    for index, (start, arcs) in enumerate(lattices):
        assert paths_of(result, index, WORDS) == sorted(enumerate_paths(start, arcs))
    assert np.array_equal(loose.graph[order], result.graph)
    starts = result.first_state[:-1][np.diff(result.first_state) > 0]
    assert {*starts, *result.target} == set(range(result.first_state[-1]))


@pytest.mark.parametrize(
    "arc, fault", [((1, 0, 1, 0), "cycle"), ((1, 1, 1, 0), "cycle"), ((1, 2, 1, np.nan), "number")]
)
def test_the_bad_lattice_is_named(arc, fault):
    good = [(0, 1, 1, 0), (1, 0, END, 0)]
    with pytest.raises(BadLattice, match=fault) as raised:
        sort_arcs(arcs_of([(0, good), (-1, []), (0, [arc, *good])]))
    assert raised.value.index == 2


@given(st.lists(ROWS, max_size=4))
def test_trees_share_prefixes_and_end_once_for_each_hypothesis(lists):
    rows = [row for rows in lists for row in rows]
    first, costs = offsets_of(list(map(len, lists))), np.arange(len(rows), dtype=float)
    labels = np.array([label for row in rows for label in row], np.int32)
    trees, hypothesis = prefix_trees(labels, offsets_of(list(map(len, rows))), first, costs, -costs)
    prefixes = set()
    for index in range(len(lists)):
        words = {h: [WORDS[label] for label in rows[h] if label] for h in range(first[index], first[index + 1])}
        assert paths_of(trees, index, WORDS) == sorted((" ".join(row), h, -h) for h, row in words.items())
        prefixes |= {(index, *row[: size + 1]) for row in words.values() for size in range(len(row))}
    assert np.count_nonzero(trees.label != END) == len(prefixes)
    assert np.array_equal(hypothesis, np.where(trees.label == END, trees.graph, -1))
