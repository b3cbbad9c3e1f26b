import numpy as np
import pytest
from autograd import grad

from rescorer.acts.network import recur
from rescorer.nn.layers import tanh, traced_softmax

RANDOM = np.random.default_rng(0)
LINKS = np.array([-1, 0, -1, 1, 1, 2, 4, -1, 6], np.int32)
GATES, PAST = (RANDOM.normal(size=shape).astype(np.float32) for shape in [(9, 6), (1, 3)])
ZEROS = np.zeros(6, np.float32)


def slow_recur(gates):
    states = []
    for row, link in zip(gates, LINKS, strict=True):
        keep = 1 / (1 + np.exp(-2 * row[3:]))
        states.append(keep * (states[link] if link >= 0 else PAST[0]) + (1 - keep) * np.tanh(row[:3]))
    return np.array(states)


def slow_softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def test_tanh_is_right_everywhere():
    values = np.float32([[*np.linspace(-12, 12, 2001), -1e30, 1e30]]).T
    assert tanh(values, ZEROS[:1]) == pytest.approx(np.tanh(values), abs=1e-5)
    assert abs(tanh(values, ZEROS[:1])).max() <= 1


@pytest.mark.parametrize(
    ("fast", "slow"),
    [
        (lambda x: recur(tanh(x, ZEROS), LINKS, PAST), slow_recur),
        (lambda x: tanh(GATES, x[0]), lambda x: np.tanh(GATES + x[0])),
        (traced_softmax, slow_softmax),
    ],
)
def test_values_and_gradients(fast, slow):
    assert fast(GATES) == pytest.approx(slow(GATES), abs=1e-6)
    weights = RANDOM.normal(size=slow(GATES).shape).astype(np.float32)
    steps = 1e-5 * np.eye(GATES.size).reshape(-1, *GATES.shape)
    numerical = [((slow(GATES + step) - slow(GATES - step)) * weights).sum() / 2e-5 for step in steps]
    assert grad(lambda x: (fast(x) * weights).sum())(GATES).ravel() == pytest.approx(numerical, abs=1e-5)
