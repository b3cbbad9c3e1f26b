import numpy as np
import pytest
from autograd import grad

from rescorer.nn.layers import bag, dots, log_sum_exp, rectified_bag, relu

IDS = np.array([[0, 2, -1], [1, 1, 3]], np.int32)
WEIGHTS = np.array([[1, 0.5, 2]], np.float32)
I, J = np.array([[0, 1, 1], [3, 0, 3]], np.int32)  # noqa: E741


@pytest.mark.parametrize(
    ("layer", "plain"),
    [
        (lambda x: bag(x, IDS, WEIGHTS), lambda x: (x[IDS] * (WEIGHTS * (IDS >= 0))[..., None]).sum(axis=1)),
        (lambda x: dots(x, x, I, J), lambda x: (x[I] * x[J]).sum(axis=1)),
        (
            lambda x: rectified_bag(x, x, IDS, WEIGHTS, J[:2]),
            lambda x: np.maximum((x[IDS] * (WEIGHTS * (IDS >= 0))[..., None]).sum(axis=1) + x[J[:2]], 0),
        ),
        (relu, lambda x: x * (x > 0)),
        (log_sum_exp, lambda x: np.logaddexp.reduce(x, axis=1)),
    ],
)
def test_values_and_gradients(layer, plain):
    x = np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)
    assert layer(x) == pytest.approx(plain(x), abs=1e-5)
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [((plain(x + step) ** 2).sum() - (plain(x - step) ** 2).sum()) / 2e-6 for step in steps]
    assert grad(lambda x: (layer(x) ** 2).sum())(x).ravel() == pytest.approx(slopes, abs=1e-4)
