import numpy as np
import pytest
from autograd import value_and_grad

from rescorer.nn.layers import log_normalisers, log_sum_exp


def test_values_and_gradients_are_those_of_log_sum_exp():
    random = np.random.default_rng(0)
    *arrays, upstream = (random.normal(size=shape).astype(np.float32) for shape in ((5, 4), (7, 4), (7,), (5,)))
    found, found_gradients = value_and_grad(lambda a: (log_normalisers(*a) * upstream).sum())(arrays)
    plain, gradients = value_and_grad(lambda a: (log_sum_exp(a[0] @ a[1].T + a[2]) * upstream).sum())(arrays)
    assert found == pytest.approx(plain, abs=1e-4)
    for one, other in zip(found_gradients, gradients, strict=True):
        assert one == pytest.approx(other, abs=1e-4)
