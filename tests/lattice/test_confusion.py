"""Word posteriors against the enumeration of all paths, and against Kaldi."""

import random

import numpy as np
import pytest
from hypothesis import given

from rescorer.formats.decodes import open_decode
from rescorer.lattice.build import prefix_trees
from rescorer.lattice.confusion import word_posteriors
from rescorer.lattice.paths import best_paths
from rescorer.text import offsets_of
from tests.lattice.test_paths_and_expansion import all_paths, random_lattices, seeds, words


def on_best_paths(lattices, cost):
    arcs, _ = best_paths(lattices, cost)
    return word_posteriors(lattices, cost, lattices.label)[arcs[lattices.label[arcs] > 0]]


@given(seeds)
def test_in_any_lattice_it_lies_between_that_of_the_arc_and_the_expected_count_of_the_word(seed):
    lattices = random_lattices(seed)
    found = word_posteriors(lattices, lattices.graph, lattices.label)
    for index in range(len(lattices)):
        paths = all_paths(lattices, index)
        shares = np.exp([-lattices.graph[path].sum() for path in paths])
        for arc in {arc for path in paths for arc in path if lattices.label[arc] > 0}:
            own = shares @ [arc in path for path in paths] / shares.sum()
            count = shares @ [words(lattices, path).count(lattices.label[arc]) for path in paths] / shares.sum()
            assert own - 1e-9 <= found[arc] <= min(count, 1) + 1e-9


@given(seeds)
def test_a_list_of_substitutions_and_one_dropped_word_gives_exact_sums(seed):
    rng, best = random.Random(seed), [1, 2, 3, 4]
    rivals = [[rng.choice([word, word + 4, word + 8]) for word in best] for _ in range(6)]
    rivals += [best[:place] + best[place + 1 :] for place in rng.sample(range(4), 2)] + [[13, *best]]
    rows, costs = [best, *rivals], np.array([0, *(rng.uniform(0.1, 3) for _ in rivals)])
    layout = np.array(sum(rows, []), np.int32), offsets_of(list(map(len, rows))), np.array([0, len(rows)])
    trees, _ = prefix_trees(*layout, costs, 0 * costs)
    expected = [np.exp(-costs) @ [word in row for row in rows] / np.exp(-costs).sum() for word in best]
    assert on_best_paths(trees, trees.graph) == pytest.approx(expected)


def test_it_is_close_to_the_confidences_of_kaldi(kaldi, tmp_path):
    rng, entries = random.Random(0), []
    for number in range(30):  # two states a place, so that a word's posterior is spread over arcs
        arcs = [
            f"{source} {2 * place + side + 1} {3 * place + rng.randint(1, 3)} {rng.uniform(0, 2):.3f},0,1_1\n"
            for place in range(5)
            for source in ([2 * place - 1, 2 * place] if place else [0])
            for side in (0, 1)
        ]
        entries.append(f"u{number}\n{''.join(arcs)}9 0,0,\n10 0,0,\n\n")
    (tmp_path / "lat").write_text("".join(entries))
    ctm = kaldi(f"lattice-to-ctm-conf --decode-mbr=false --confidence-digits=4 ark:{tmp_path}/lat -")
    with open_decode(tmp_path / "lat", [f"w{number}" for number in range(16)]) as decode:
        (batch,) = decode.batches(1)
    expected = [float(line.split()[5]) for line in ctm.splitlines()]
    assert on_best_paths(batch.lattices, batch.lattices.graph) == pytest.approx(expected, abs=2e-3)
