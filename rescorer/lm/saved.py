"""How the parts of a model describe themselves for saving, and check what was loaded.

The kernels trust every shape and index, so a part that is loaded raises ValueError unless it is sound.
"""

from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]


class Saved(NamedTuple):
    settings: dict[str, Any]  # as JSON can hold them
    arrays: Arrays


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}


def require(holds: object, name: str) -> None:
    if not holds:
        raise ValueError(f"{name} out of shape or range")


def check_floats(arrays: Arrays, shapes: dict[str, tuple[int, ...]]) -> None:
    for name, shape in shapes.items():
        array = arrays[name]
        require(array.dtype == np.float32 and array.shape == shape, name)
        require(-1e12 < array.min(initial=0) <= array.max(initial=0) < 1e12, name)


def check_indices(array: np.ndarray, shape: tuple[int, ...], bound: int, name: str, least: int = 0) -> None:
    require(array.dtype == np.int32 and array.shape == shape and ((least <= array) & (array < bound)).all(), name)
