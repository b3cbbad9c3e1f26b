"""The one training loop, and what networks need only while they are trained."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import islice
from typing import TypeVar

import numpy as np

from rescorer.nn.layers import Tensor
from rescorer.nn.optimiser import Adam, Gradients, Paces, Parameters
from rescorer.progress import progress

Batch = TypeVar("Batch")


def initial_parameters(
    shapes: dict[str, tuple[int, ...]], spread: dict[str, float], random: np.random.Generator
) -> Parameters:
    """Normal noise with these standard deviations, and zeros for the arrays that have none."""
    return {name: random.normal(0, spread.get(name, 0), shape).astype(np.float32) for name, shape in shapes.items()}


def dropout(values: Tensor, rate: float, random: np.random.Generator) -> Tensor:
    """The mask is a random stretch of one long mask, since drawing a new one takes as long as a layer."""
    masks = _masks(rate, values.size.bit_length() + 1)
    first = random.integers(len(masks) - values.size)
    return values * masks[first : first + values.size].reshape(values.shape)


@cache
def _masks(rate: float, bits: int) -> np.ndarray:
    return (np.random.default_rng(bits).random(max(1 << bits, 1 << 16), np.float32) >= rate) / np.float32(1 - rate)


def descend(
    parameters: Parameters,
    gradients: Callable[[Parameters, Batch], Gradients],
    batches: Iterable[Batch],
    steps: int,
    rate: float,
    weight_decay: float = 0.0,
    warm_up: int = 1,
    description: str | None = None,
    threads: int = 1,
    paces: Paces | None = None,
) -> None:
    """Fit the parameters in place, a step a batch. The rate rises for `warm_up` steps, and then falls to 0.

    The gradients of `threads` batches are taken at once, at the same parameters. So the result is the same on any
    number of cores.
    """
    optimiser, batches = Adam(parameters, weight_decay, paces), islice(batches, steps)
    batches = iter(progress(batches, description, steps) if description else batches)
    with ThreadPoolExecutor(threads) as pool:
        while group := list(islice(batches, threads)):
            others = pool.map(partial(gradients, parameters), group[1:])
            for found in [gradients(parameters, group[0]), *others]:
                step = optimiser.steps
                optimiser.step(found, rate * min((step + 1) / warm_up, 1 - step / steps))
