"""Lattice algorithms against the enumeration of all paths."""

import random

import kaldialign
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer.lattice.build import prefix_trees
from rescorer.lattice.expand import Limits, expand
from rescorer.lattice.lattices import END, EPSILON, Lattices
from rescorer.lattice.paths import best_paths, expected_risk, posteriors
from rescorer.lattice.risk import align_arcs
from rescorer.text import Text, offsets_of

seeds = st.integers(0, 10**6)


def random_lattices(seed, count=3):
    """With epsilon arcs, repeated word strings, negative costs, several final states and empty lattices."""
    rng, sizes, degrees, arcs = random.Random(seed), [], [], []
    for _ in range(count):
        first, size = sum(sizes), rng.choice([0, 2, 3, 5, 7])
        for state in range(size):
            targets = [state + 1, *rng.choices(range(state + 1, size), k=rng.randint(0, 2))] if state < size - 1 else []
            arcs += [(first + t, END if t == size - 1 else rng.randrange(4), rng.uniform(-1, 3)) for t in targets]
            degrees.append(len(targets))
        sizes.append(size)
    target, label, cost = np.array(arcs).reshape(-1, 3).T.copy()
    return Lattices(*(a.astype(np.int32) for a in (offsets_of(sizes), offsets_of(degrees), target, label)), cost, -cost)


def all_paths(lattices, index):
    def onward(state):
        arcs = range(lattices.first_arc[state], lattices.first_arc[state + 1])
        return [[arc, *rest] for arc in arcs for rest in onward(lattices.target[arc])] if arcs else [[]]

    start, stop = lattices.first_state[index : index + 2]
    return onward(start) if stop > start else []


def words(lattices, path):
    return [label for label in lattices.label[path].tolist() if label > EPSILON]


@given(seeds)
def test_best_paths_posteriors_and_slopes(seed):
    lattices = random_lattices(seed)
    cost, risk = lattices.graph, np.random.default_rng(seed).random(len(lattices.graph))
    posterior, slope = np.zeros((2, len(cost)))
    arcs, offsets = best_paths(lattices, cost)
    for index in range(len(lattices)):
        paths = all_paths(lattices, index)
        assert arcs[offsets[index] : offsets[index + 1]].tolist() == min(paths, key=lambda p: cost[p].sum(), default=[])
        chances = np.exp([-cost[path].sum() for path in paths])
        chances /= chances.sum()
        mean = chances @ [risk[path].sum() for path in paths]
        for path, chance in zip(paths, chances, strict=True):
            posterior[path] += chance
            slope[path] -= chance * (risk[path].sum() - mean)
    assert posteriors(lattices, cost) == pytest.approx(posterior)
    assert expected_risk(lattices, cost, risk)[1] == pytest.approx(slope, abs=1e-9)


@given(seeds, st.integers(1, 4), st.integers(0, 3))
def test_expansion_keeps_every_path_and_gives_each_arc_its_history(seed, length, position):
    lattices = random_lattices(seed)
    expansion = expand(lattices, lattices.label, lattices.graph, Limits(length, position))
    queries, query_of = expansion.queries, {arc: i for i, arc in enumerate(expansion.query_arc.tolist())}
    recent = queries.recent(length)
    for index in range(len(lattices)):
        paths = all_paths(expansion.lattices, index)
        assert sorted(expansion.origin[path].tolist() for path in paths) == sorted(all_paths(lattices, index))
        for path in paths:
            for step, arc in enumerate(path):
                if expansion.lattices.label[arc] != EPSILON:
                    history, before = queries.history[query_of[arc]], words(expansion.lattices, path[:step])
                    assert [word for word in recent[history] if word > 0] == before[::-1][:length]
                    assert min(queries.depth[history], position) == min(len(before), position)


@given(seeds, st.floats(0, 3))
def test_a_beam_keeps_every_path_within_it(seed, beam):
    lattices = random_lattices(seed)
    expansion = expand(lattices, lattices.label, lattices.graph, Limits(2, beam=beam))
    for index in range(len(lattices)):
        kept = [expansion.origin[path].tolist() for path in all_paths(expansion.lattices, index)]
        costs = {tuple(path): lattices.graph[path].sum() for path in all_paths(lattices, index)}
        assert all(list(path) in kept for path, cost in costs.items() if cost < min(costs.values()) + beam - 1e-9)
        assert all(tuple(path) in costs for path in kept)


@pytest.mark.parametrize("spread", [0, 1])
def test_a_dense_lattice_is_bounded_and_keeps_its_best_path(spread):
    slots, rivals = 200, 10
    target = np.append(np.arange(slots).repeat(rivals) + 1, slots + 1)
    label = np.append(np.tile(np.arange(rivals) + 1, slots), END)
    cost = spread * np.random.default_rng(0).random(len(label))
    indices = [0, slots + 2], offsets_of([rivals] * slots + [1, 0]), target, label
    lattices = Lattices(*(np.array(each, np.int32) for each in indices), cost, cost)
    expansion = expand(lattices, lattices.label, cost, Limits(3, beam=7.0, arcs_per_word=120))
    assert len(expansion.origin) <= 120 * (slots + 3) and expansion.narrowed == 1
    new = expansion.lattices
    assert new.graph[best_paths(new, new.graph)[0]].sum() == pytest.approx(cost[best_paths(lattices, cost)[0]].sum())


sentences = st.lists(st.integers(1, 3), max_size=5)


@given(st.lists(sentences, min_size=1, max_size=6), sentences, seeds)
def test_risks_along_a_list_add_up_to_its_word_errors(hypotheses, said, seed):
    cost = np.random.default_rng(seed).random(len(hypotheses))
    labels = np.array(sum(hypotheses, []), np.int32)
    tree, _ = prefix_trees(labels, offsets_of(list(map(len, hypotheses))), np.array([0, len(cost)]), cost, cost)
    spelled = Text([], np.arange(4, dtype=np.int32), np.arange(5))
    reference = Text([], np.array(said, np.int32), np.array([0, len(said)]))
    risk, _ = align_arcs(tree, tree.graph, tree.label, spelled, reference, np.zeros(len(said), bool))

    def errors(hypothesis):
        return kaldialign.edit_distance(said, hypothesis)["total"] if said else len(hypothesis)

    for path in all_paths(tree, 0):
        assert risk[path].sum() == errors(words(tree, path)) - errors(hypotheses[cost.argmin()])
