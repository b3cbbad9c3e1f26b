"""A directory of JSON settings and arrays that can be memory-mapped: the form of models and taggers."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from isal import isal_zlib

from rescorer.errors import InputError
from rescorer.formats.outputs import SAVED_KINDS, replacing

CHECKED_ON_OPENING = 64 << 20  # bytes of arrays, the smallest first; `check_array_dir` reads the rest

_DAMAGE = (
    ValueError, LookupError, TypeError, AttributeError, ArithmeticError, EOFError, FileNotFoundError, RecursionError,
    SyntaxError, TokenError,
)  # fmt: skip


def write_array_dir(path: Path, kind: str, version: int, settings: dict[str, Any], arrays: dict[str, Any]) -> None:
    path.mkdir()
    for name, array in arrays.items():
        try:
            np.save(path / f"{name}.npy", np.ascontiguousarray(array), allow_pickle=False)
        except OSError as error:  # numpy reports a short write without its cause
            raise OSError(f"cannot save the {kind} ({error.strerror or error}); is the disk full?") from None
    layout = {name: [array.dtype.str, np.atleast_1d(array).shape] for name, array in arrays.items()}
    checksums = {name: _checksum(array) for name, array in arrays.items()}
    index = {"format": version, "arrays": layout, "checksums": checksums, "settings": settings}
    (path / f"{kind}.json").write_text(json.dumps(index))


def _checksum(array: np.ndarray) -> int:
    return isal_zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def save_array_dir(path: Path, kind: str, version: int, settings: dict[str, Any], arrays: dict[str, Any]) -> None:
    with replacing(path, kind) as scratch:
        write_array_dir(scratch, kind, version, settings, arrays)


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    """Whatever goes wrong while a saved directory is put together again means that it is damaged."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as e:
        cause = f"{Path(e.filename).name!r} is missing" if isinstance(e, FileNotFoundError) else f"{e!r:.200}"
        raise InputError(f"{path}: the {kind} is damaged ({cause}); copy or train it again") from None


def load_array_dir(path: Path, kind: str, version: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The settings, and the arrays mapped copy-on-write, so that jobs share them and kernels see one array type.

    Any format up to `version` is read, and `settings["format"]` says which one was found.
    """
    if not (path / f"{kind}.json").is_file():
        raise InputError(f"{path} is not a {kind} directory (no {kind}.json); check the order of the arguments")
    with reporting_damage(path, kind):
        index = json.loads((path / f"{kind}.json").read_bytes())
        if index["format"] not in range(1, version + 1):
            raise InputError(f"{path} has {kind} format {index['format']}, not {version}; upgrade rescorer")
        return index["settings"] | {"format": index["format"]}, _open_arrays(path, index, CHECKED_ON_OPENING)


def check_array_dir(path: Path) -> bool:
    """Read all of a model, tagger or session, and raise an InputError if it is damaged. False if it lacks checksums."""
    kind = next((kind for kind in SAVED_KINDS if (path / f"{kind}.json").is_file()), None)
    if kind is None:
        raise InputError(f"{path} is not a model, tagger or session directory; check the name")
    with reporting_damage(path, kind):
        index = json.loads((path / f"{kind}.json").read_bytes())
        _open_arrays(path, index, math.inf)
    inner = [check_array_dir(tagger.parent) for tagger in path.glob("tagger/tagger.json")]
    return "checksums" in index and all(inner)


def _open_arrays(path: Path, index: dict[str, Any], bytes_to_check: float) -> dict[str, np.ndarray]:
    arrays = {}
    for name, (dtype, shape) in index["arrays"].items():
        array = arrays[name] = np.asarray(np.load(path / f"{name}.npy", mmap_mode="c", allow_pickle=False))
        if array.dtype.str != dtype or list(array.shape) != shape or not array.flags.c_contiguous:
            raise ValueError(f"{name}.npy is not the array that was saved")
    for name in sorted(arrays, key=lambda name: arrays[name].nbytes) if "checksums" in index else ():
        bytes_to_check -= arrays[name].nbytes
        if bytes_to_check >= 0 and _checksum(arrays[name]) != index["checksums"][name]:
            raise ValueError(f"{name}.npy has changed since it was saved")
    return arrays
