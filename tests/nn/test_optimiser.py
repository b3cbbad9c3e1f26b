import numpy as np
import pytest
from autograd import grad

from rescorer.nn.optimiser import Adam, Rows
from rescorer.nn.training import descend, dropout


def loss(parameters):
    return ((parameters["matrix"] - 1) ** 4).sum() + (parameters["matrix"].sum(axis=0) * parameters["bias"]).sum() ** 2


def finite_differences(parameters, name):
    found = np.zeros(parameters[name].shape)
    for place in np.ndindex(found.shape):
        step = np.zeros(found.shape)
        step[place] = 1e-5
        above, below = (loss(parameters | {name: parameters[name] + sign * step}) for sign in (1, -1))
        found[place] = (above - below) / 2e-5
    return found


def test_steps_follow_the_textbook_rule_on_finite_differences():
    random = np.random.default_rng(0)
    expected = {"matrix": random.normal(size=(3, 2)), "bias": random.normal(size=2)}
    ours = {name: array.astype(np.float32) for name, array in expected.items()}
    optimiser, mean, square = Adam(ours, weight_decay=0.1), dict.fromkeys(ours, 0), dict.fromkeys(ours, 0)
    for step in range(1, 21):
        optimiser.step(grad(loss)(ours), 0.05)
        for name, slope in {name: finite_differences(expected, name) for name in expected}.items():
            mean[name], square[name] = 0.9 * mean[name] + 0.1 * slope, 0.99 * square[name] + 0.01 * slope**2
            move = mean[name] / (1 - 0.9**step) / np.sqrt(square[name] / (1 - 0.99**step))
            expected[name] = expected[name] * (1 - 0.05 * 0.1 * (name == "matrix")) - 0.05 * move
    for name in ours:
        assert ours[name] == pytest.approx(expected[name], abs=1e-3)


def test_a_gradient_of_some_rows_moves_only_those():
    table = np.ones((4, 2), np.float32)
    Adam({"table": table}, weight_decay=1).step({"table": Rows(np.array([3, 1]), np.ones((2, 2)))}, 0.1)
    assert table[:, 0] == pytest.approx([1, 0.8, 1, 0.8])


def test_the_loop_takes_so_many_steps_of_endless_batches():
    parameters, seen = {"x": np.zeros(1, np.float32)}, []
    descend(parameters, lambda p, batch: seen.append(batch) or {"x": p["x"] - 3}, iter(range(10**9)), 300, 0.1)
    assert seen == list(range(300)) and parameters["x"][0] == pytest.approx(3, abs=0.02)


def test_dropout_keeps_the_mean():
    dropped = dropout(np.ones(200_000, np.float32), 0.2, np.random.default_rng(0))
    assert dropped.mean() == pytest.approx(1, abs=0.01) and (dropped == 0).mean() == pytest.approx(0.2, abs=0.01)
