import numpy as np
import pytest
from hypothesis import given

from rescorer.rescoring.mwer import SHARPNESS, Fit, Minibatch
from tests.lattice.test_paths_and_expansion import all_paths, random_lattices, seeds


@given(seeds)
def test_gradients_equal_finite_differences_of_the_expected_errors_over_all_paths(seed):
    lattices, random = random_lattices(seed), np.random.default_rng(seed)
    arcs, fold = len(lattices.graph), np.arange(len(lattices))
    terms, risk = random.normal(size=(3, arcs)).astype(np.float32), random.integers(3, size=arcs).astype(float)
    minibatch = Minibatch(lattices, lattices.graph, terms, random.integers(4, size=arcs), np.arange(arcs), risk, fold)

    def expected_errors(values):
        cost, total = SHARPNESS * minibatch.costs(Fit(values[:3], values[3:])), 0
        for paths in filter(None, (all_paths(lattices, index) for index in fold[1:])):
            chances = np.exp([-cost[path].sum() for path in paths])
            total += chances @ [risk[path].sum() for path in paths] / chances.sum()
        return total

    values = random.normal(0, 0.2, 7)
    slopes = [(expected_errors(values + step) - expected_errors(values - step)) / 2e-5 for step in 1e-5 * np.eye(7)]
    found = np.concatenate(minibatch.gradients(Fit(values[:3], values[3:]), without_fold=0))
    assert SHARPNESS * found == pytest.approx(slopes, abs=1e-3)
