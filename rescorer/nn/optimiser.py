"""The optimiser that every network and weight vector here is fitted with."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rescorer.jit import kernel

Parameters = dict[str, np.ndarray]
Paces = Mapping[str, float]
MEAN_DECAY, SQUARE_DECAY = 0.9, 0.99


class Rows(NamedTuple):
    """The gradient of some distinct rows of an array. The others, and their moments, stay as they are."""

    rows: np.ndarray
    gradient: np.ndarray


Gradients = Mapping[str, np.ndarray | Rows]


class Adam:
    """Adam with decoupled weight decay. It updates contiguous float32 arrays in place.

    `paces` has factors on the steps of some arrays.
    """

    def __init__(self, parameters: Parameters, weight_decay: float = 0.0, paces: Paces | None = None) -> None:
        self.parameters, self.weight_decay, self.paces = parameters, weight_decay, paces or {}
        self.moments = {name: np.zeros((2, *array.shape), np.float32) for name, array in parameters.items()}
        self.steps = 0

    def step(self, gradients: Gradients, rate: float) -> None:
        self.steps += 1
        unbiased = rate * np.sqrt(1 - SQUARE_DECAY**self.steps) / (1 - MEAN_DECAY**self.steps)
        for name, given in gradients.items():
            array = self.parameters[name]
            rows, gradient = given if isinstance(given, Rows) else (np.arange(len(array)), given)
            if array.size:
                _update(
                    array.reshape(len(array), -1),
                    self.moments[name].reshape(2, len(array), -1),
                    rows.astype(np.int64),
                    np.ascontiguousarray(gradient, np.float32).reshape(len(rows), array[0].size),
                    np.float32(unbiased * self.paces.get(name, 1)),
                    np.float32(1 - rate * self.weight_decay * (array.ndim > 1)),  # biases do not decay
                )


@kernel
def _update(
    array: np.ndarray, moments: np.ndarray, rows: np.ndarray, gradient: np.ndarray, rate: float, keep: float
) -> None:
    tiny = np.float32(1e-20)  # keeps idle moments from becoming denormal, which is slow
    for i in range(len(rows)):
        values, mean, square, slope = array[rows[i]], moments[0, rows[i]], moments[1, rows[i]], gradient[i]
        for j in range(len(values)):
            mean[j] += np.float32(1 - MEAN_DECAY) * (slope[j] - mean[j]) + tiny
            square[j] += np.float32(1 - SQUARE_DECAY) * (slope[j] * slope[j] - square[j]) + tiny
            values[j] = keep * values[j] - rate * mean[j] / (np.sqrt(square[j]) + np.float32(1e-8))
