"""The bounds on rescoring, and the unscored paths beyond the beam, against the enumeration of all paths."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer.lattice.bounds import hold_odd_lengths, keep_behind, refund_repeats, repeats
from rescorer.lattice.build import prefix_trees
from rescorer.lattice.expand import Limits, expand
from rescorer.lattice.lattices import EPSILON
from rescorer.queries import Queries
from rescorer.text import offsets_of
from tests.lattice.test_paths_and_expansion import all_paths, random_lattices, seeds, words

ALIKE = np.array([0, 1, 2, 1, *range(4, 20)], np.int32)  # label 3 is another written form of label 1
sentences = st.lists(st.integers(1, 3), max_size=12)


def tree_of(hypotheses, costs):
    labels, costs = np.array(sum(hypotheses, []), np.int32), np.array(costs, float)
    return prefix_trees(labels, offsets_of(list(map(len, hypotheses))), np.array([0, len(costs)]), costs, 0 * costs)[0]


def repeated(said, least):
    """How many words the last one adds to a repetition: all that make it one, and from then on itself."""

    def echoes(count, period):
        return count + period <= len(said) and said[-count:] == said[-count - period : -period]

    for period in range(1, len(said)):
        if echoes(count := max(period, least), period):
            return 1 if echoes(count + 1, period) else count
    return 0


@given(st.lists(sentences, min_size=1, max_size=4), st.integers(1, 5))
def test_repeats_are_phrases_said_again_at_once(rows, least):
    queries = Queries.of_sentences(np.array(sum(rows, []), np.int32), offsets_of(list(map(len, rows))), None)
    expected = [repeated(ALIKE[row[: place + 1]].tolist(), least) for row in rows for place in range(len(row))]
    found, added = repeats(queries, ALIKE, least)
    assert dict(zip(found, added, strict=True)) == {query: count for query, count in enumerate(expected) if count}


@given(st.lists(st.integers(4, 19), min_size=1, max_size=6, unique=True), st.integers(1, 6), st.integers(2, 5), seeds)
def test_a_loop_earns_nothing_and_the_words_before_it_keep_what_they_earn(said, period, times, seed):
    tree = tree_of([said + said[-period:] * times], [0])
    expansion = expand(tree, tree.label, tree.graph, Limits(3))
    (path,) = all_paths(expansion.lattices, 0)
    spoken = [arc for arc in path if expansion.lattices.label[arc] > EPSILON]
    change = np.random.default_rng(seed).normal(-1, 2, len(expansion.origin))
    found = repeats(expansion.queries, ALIKE, 2)
    refund = refund_repeats(expansion, *found, change)
    assert (change + refund)[spoken[len(said) :]].sum() > -1e-9
    assert (refund >= 0).all() and not refund[spoken[: len(said)]].any()
    assert not refund_repeats(expansion, *found, np.abs(change)).any()


@given(st.lists(st.integers(1, 7), min_size=1, max_size=4), st.floats(0, 4), st.floats(0.1, 10), seeds)
def test_an_odd_length_gains_nothing_on_the_best_of_a_usual_length(sizes, tolerance, unit, seed):
    random, owner = np.random.default_rng(seed), np.repeat(2 * np.arange(len(sizes)), sizes)
    length, before, after = random.uniform(0, [[12], [4], [9]], (3, len(owner)))
    is_cut_off, expected = random.random(len(owner)) < 0.2, []
    for each in np.unique(owner):
        members = np.flatnonzero(owner == each)
        chance = {i: np.exp(-before[i]) / np.exp(-before[members]).sum() for i in members}
        median = min(length[i] for i in members if sum(chance[j] for j in members if length[j] <= length[i]) >= 0.5)
        usual = [i for i in members if abs(length[i] - median) <= tolerance]
        usual = [i for i in usual if not is_cut_off[i]] or usual
        least = after[usual].min() + unit * (before - before[usual].min())
        expected += [after[i] if i in usual else max(after[i], least[i]) for i in members]
    assert after + hold_odd_lengths(owner, length, tolerance, before, unit, after, is_cut_off) == pytest.approx(
        expected
    )


def with_tails(seed, beam, beyond):
    lattices = random_lattices(seed)
    limits = Limits(2, beam=beam, tree_beam=beam, kept_beyond=beyond)
    return lattices, expand(lattices, lattices.label, lattices.graph, limits)


@given(seeds, st.floats(0, 3), st.floats(0, 5))
def test_paths_within_the_beam_are_scored_and_those_just_beyond_it_stay(seed, beam, beyond):
    lattices, expansion = with_tails(seed, beam, beyond)
    for index in range(len(lattices)):
        paths = all_paths(expansion.lattices, index)
        kept = {tuple(expansion.origin[path]): expansion.is_scored[path].all() for path in paths}
        costs = {tuple(path): lattices.graph[path].sum() for path in all_paths(lattices, index)}
        assert len(kept) == len(paths) and kept.keys() <= costs.keys()
        for path, cost in costs.items():
            behind = cost - min(costs.values()) + 1e-9
            assert path in kept or (behind > beam + beyond and not expansion.is_tree[index])
            assert behind > beam or kept[path]


@given(seeds, st.floats(0, 3), st.floats(0, 5))
def test_scored_arcs_have_their_histories_and_unscored_ones_ask_nothing(seed, beam, beyond):
    _, expansion = with_tails(seed, beam, beyond)
    new, queries = expansion.lattices, expansion.queries
    assert expansion.query_arc.tolist() == np.flatnonzero(expansion.is_scored & (new.label != EPSILON)).tolist()
    recent = dict(zip(expansion.query_arc, queries.recent(2)[queries.history].tolist(), strict=True))
    for index in range(len(new)):
        for path in (path for path in all_paths(new, index) if expansion.is_scored[path].all()):
            for step, arc in enumerate(path):
                if arc in recent:
                    assert [word for word in recent[arc] if word > 0] == words(new, path[:step])[::-1][:2]


@given(st.lists(sentences, min_size=1, max_size=8), st.floats(0, 3), seeds)
def test_a_list_loses_no_hypothesis_to_the_beam(hypotheses, beam, seed):
    tree = tree_of(hypotheses, np.random.default_rng(seed).uniform(0, 9, len(hypotheses)))
    new = expand(tree, tree.label, tree.graph, Limits(2, beam=0.0, tree_beam=beam)).lattices
    assert sorted(words(new, path) for path in all_paths(new, 0)) == sorted(hypotheses)


@given(seeds, st.floats(0, 2))
def test_a_path_that_leaves_the_beam_stays_as_far_behind_as_it_was(seed, beam):
    _, expansion = with_tails(seed, beam, np.inf)
    new, is_scored, deficit = expansion.lattices, expansion.is_scored, expansion.reduced_cost[expansion.origin]
    cost = new.graph + np.random.default_rng(seed).normal(0, 5, len(is_scored))
    added = keep_behind(new, is_scored, cost, deficit)
    assert not added[is_scored].any()
    for index in range(len(new)):
        paths = all_paths(new, index)
        best = min((cost[path].sum() for path in paths if is_scored[path].all()), default=0)
        for path in paths:
            assert (cost + added)[path].sum() >= best + deficit[path] @ ~is_scored[path] - 1e-9


@given(seeds)
def test_a_lattice_with_no_scored_arc_keeps_the_gaps_between_its_paths(seed):
    _, expansion = with_tails(seed, np.inf, 0.0)
    new, deficit = expansion.lattices, expansion.reduced_cost[expansion.origin]
    cost = np.random.default_rng(seed).normal(0, 5, len(deficit))
    cost += keep_behind(new, np.zeros(len(cost), bool), cost, deficit)
    for index in range(len(new)):
        shifts = [(cost - new.graph)[path].sum() for path in all_paths(new, index)]
        assert shifts == pytest.approx(shifts[:1] * len(shifts))
