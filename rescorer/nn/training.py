"""The one training loop, and what networks need only while they are trained."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

import numpy as np

from rescorer.nn.layers import Tensor
from rescorer.nn.optimiser import Adam, Gradients, Parameters
from rescorer.progress import progress

Batch = TypeVar("Batch")


def initial_parameters(
    shapes: dict[str, tuple[int, ...]], spread: dict[str, float], random: np.random.Generator
) -> Parameters:
    """Normal noise with these standard deviations, and zeros for the arrays that have none."""
    return {name: random.normal(0, spread.get(name, 0), shape).astype(np.float32) for name, shape in shapes.items()}


def dropout(values: Tensor, rate: float, random: np.random.Generator) -> Tensor:
    """A random byte for each value is several times quicker to draw than a float."""
    dropped = round(256 * rate)
    draws = np.frombuffer(random.bytes(values.size), np.uint8).reshape(values.shape)
    return values * ((draws >= dropped) * np.float32(256 / (256 - dropped)))


def descend(
    parameters: Parameters,
    gradients: Callable[[Parameters, Batch], Gradients],
    batches: Iterable[Batch],
    steps: int,
    rate: float,
    weight_decay: float = 0.0,
    warm_up: int = 1,
    description: str | None = None,
) -> None:
    """Fit the parameters in place, a step a batch. The rate rises for `warm_up` steps, and then falls to 0."""
    optimiser, batches = Adam(parameters, weight_decay), islice(batches, steps)
    for step, batch in enumerate(progress(batches, description, steps) if description else batches):
        optimiser.step(gradients(parameters, batch), rate * min((step + 1) / warm_up, 1 - step / steps))
