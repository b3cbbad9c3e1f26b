"""Shared histories, against the words of each one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer.lattice.bounds import cut_off
from rescorer.lattice.expand import Limits, expand
from rescorer.lattice.lattices import END
from rescorer.lattice.paths import costs_behind
from rescorer.lattice.sharing import SLACK, shared
from tests.lattice.test_bounds import sentences, tree_of
from tests.lattice.test_paths_and_expansion import random_lattices, seeds


def asked(queries):
    """For each query: its utterance, the words before it, and its word."""
    said = []
    for parent, last, depth in zip(queries.parent, queries.last, queries.depth, strict=True):
        said.append((*said[parent], last) if parent >= 0 else ())
        assert depth == len(said[-1])
    utterance = np.arange(len(queries)).repeat(np.diff(queries.first_query))
    assert (queries.utterance[queries.history] == utterance).all()
    return [(u, said[history], word) for u, history, word in zip(utterance, queries.history, queries.word, strict=True)]


def before_and_after(lattices, words, position=0):
    expansion = expand(lattices, lattices.label, lattices.graph, Limits(9, 9))
    behind = expansion.behind
    assert behind == pytest.approx(costs_behind(expansion.lattices, expansion.lattices.graph)[expansion.query_arc])
    fewer, answer_of = shared(expansion.queries, behind, words, position)
    answers = asked(fewer)
    assert len(set(answers)) == len(answers) == len(set(answer_of))
    return asked(expansion.queries), [answers[i] for i in answer_of], behind


@given(st.lists(sentences, min_size=1, max_size=8), seeds, st.integers(1, 4), st.integers(0, 5))
def test_the_last_words_stay_and_the_best_path_keeps_all(hypotheses, seed, words, position):
    for lattices in (
        tree_of(hypotheses, np.random.default_rng(seed).uniform(0, 9, len(hypotheses))),
        random_lattices(seed),
    ):
        for old, new, behind in zip(*before_and_after(lattices, words, position), strict=True):
            assert (old[0], old[1][-words:], old[2]) == (new[0], new[1][-words:], new[2])
            assert min(len(old[1]), position) == min(len(new[1]), position)
            assert behind > 0 or old == new


def test_hypotheses_that_agree_again_share_the_better_ones_history():
    worst, worse, best = [*range(7, 9 + SLACK), 4, 5, 6], [2, 3, 4, 5, 6], [1, 4, 5, 6]
    old, new, _ = before_and_after(tree_of([worst, worse, best], [5, 2, 0]), 2)
    stands_for = {before[1]: after[1] for before, after in zip(old, new, strict=True)}
    assert stands_for[2, 3, 4] == (2, 3, 4) and stands_for[2, 3, 4, 5] == (1, 4, 5)
    assert stands_for[tuple(worse)] == tuple(best) and stands_for[tuple(worst)] != tuple(best)


@given(st.lists(sentences, min_size=1, max_size=8), seeds)
def test_a_hypothesis_is_cut_off_where_a_better_one_goes_on_from_all_its_words(hypotheses, seed):
    costs = np.random.default_rng(seed).uniform(0, 9, len(hypotheses))
    tree = tree_of(hypotheses, costs)
    expansion = expand(tree, tree.label, tree.graph, Limits(3))
    queries = expansion.queries
    said, is_end = queries.history_hashes()[queries.history], queries.word == END
    found = cut_off(said, is_end, expansion.behind, queries.first_query, expansion.is_tree)
    for (_, words, word), is_cut_off in zip(asked(queries), found, strict=True):
        _, best = min(
            (cost, each) for cost, each in zip(costs, hypotheses, strict=True) if tuple(each[: len(words)]) == words
        )
        assert word != END or is_cut_off == (len(best) > len(words))
