"""The optimiser that every network and weight vector here is fitted with."""

import numpy as np

from rescorer.jit import kernel

Parameters = dict[str, np.ndarray]


def initial_parameters(
    shapes: dict[str, tuple[int, ...]], spread: dict[str, float], random: np.random.Generator
) -> Parameters:
    """Normal noise with these standard deviations, and zeros for the arrays that have none."""
    return {name: random.normal(0, spread.get(name, 0), shape).astype(np.float32) for name, shape in shapes.items()}


class Adam:
    """Adam with decoupled weight decay. It updates contiguous float32 arrays in place."""

    def __init__(self, parameters: Parameters, weight_decay: float = 0.0) -> None:
        self.parameters = parameters
        self.weight_decay = weight_decay
        self.moments = {name: np.zeros((2, *array.shape), np.float32) for name, array in parameters.items()}
        self.steps = 0

    def step(self, gradients: Parameters, rate: float, rows: dict[str, np.ndarray] | None = None) -> None:
        """Take one step. For an array named in `rows`, the gradient holds only those distinct rows."""
        self.steps += 1
        unbiased = rate * np.sqrt(1 - 0.99**self.steps) / (1 - 0.9**self.steps)
        for name, gradient in gradients.items():
            array = self.parameters[name]
            touched = rows[name].astype(np.int64) if rows and name in rows else np.arange(len(array))
            if array.size:
                _update(
                    array.reshape(len(array), -1),
                    self.moments[name].reshape(2, len(array), -1),
                    touched,
                    np.ascontiguousarray(gradient, np.float32).reshape(len(touched), array[0].size),
                    np.float32(unbiased),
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
            mean[j] += np.float32(0.1) * (slope[j] - mean[j]) + tiny
            square[j] += np.float32(0.01) * (slope[j] * slope[j] - square[j]) + tiny
            values[j] = keep * values[j] - rate * mean[j] / (np.sqrt(square[j]) + np.float32(1e-8))
