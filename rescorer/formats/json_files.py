"""JSON and JSON lines."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.files import read_text, to_bytes, to_text

MAX_NESTING = 64

_ESCAPE = re.compile(rb"\\.")
_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{}\n'))
_SPACE = re.compile(r"\s*")


def read_json_records(path: Path, data: bytes | None = None) -> list[Any]:
    """The items of a file's one JSON array, or else its values: one a line, or just one."""
    values = read_json_values(path, data)
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def read_json_values(path: Path, data: bytes | None = None) -> list[Any]:
    """The top-level values of a file: one for JSON, one a line for JSON lines."""
    text = read_text(path) if data is None else to_text(data)
    _check_nesting(path, text)
    decoder, values, position = json.JSONDecoder(), [], 0
    while (space := _SPACE.match(text, position)) and (position := space.end()) < len(text):
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}: not valid JSON ({error.msg} at column {error.colno}); "
                "mend it, or write the file again if it was cut short"
            ) from None
        except ValueError:  # Python refuses integers of thousands of digits
            line = text.count("\n", 0, position) + 1
            raise InputError(f"{path}, from line {line}: a number is too long; write it as a float") from None
        values.append(value)
    return values


def _check_nesting(path: Path, text: str) -> None:
    marks = np.frombuffer(_ESCAPE.sub(b"", to_bytes(text)).translate(None, _NOT_MARKS), np.uint8)
    marks = marks[~np.logical_xor.accumulate(marks == ord('"'))]  # those outside strings
    depth = np.cumsum(np.isin(marks, list(b"[{")).astype(np.int8) - np.isin(marks, list(b"]}")))
    if depth.max(initial=0) > MAX_NESTING:
        line = np.count_nonzero(marks[: np.argmax(depth > MAX_NESTING)] == ord("\n")) + 1
        raise InputError(f"{path}, line {line}: JSON is nested more than {MAX_NESTING} deep; flatten it")
