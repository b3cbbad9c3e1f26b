"""Kaldi's text tables: a line a key, followed by its fields or words."""

import re
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.columns import Column, read_plain, split_lines, split_words
from rescorer.formats.fields import Spans


def read_keyed(path: Path, layout: str) -> list[Column]:
    return cut_keyed(path, read_plain(path), layout)


def cut_keyed(path: Path, data: bytes, layout: str) -> list[Column]:
    """A column for each field of a layout such as "utterance recording start end". Blank lines are skipped.

    A last field that ends in "..." is the rest of the line, and may be empty. One in brackets is skipped, if present.
    """
    width = sum(name.isalpha() for name in layout.split())
    has_rest = layout.endswith("...")
    lines = Spans.lines(data if has_rest else _with_spaces(data, width))
    keys, rest = lines.partition()
    if not (filled := keys.lengths > 0).all():
        keys, rest = keys[filled], rest[filled]
    columns = [keys]
    for _ in range(width - 1):
        field, rest = rest.partition()
        columns.append(field)

    def place(row: int) -> str:
        return f"{path}, line {keys.line_number(row)}"

    if has_rest:
        columns.append(rest)
    else:
        surplus = rest.partition()[1] if layout.endswith("]") else rest
        for row in np.flatnonzero((columns[-1].lengths == 0) | (surplus.lengths > 0))[:1]:
            count = len(split_words(lines[filled].string(row)))
            raise InputError(f"{place(row)}: {count} fields, not {width}; write: {layout}")
    return [Column(spans, place) for spans in columns]


def _with_spaces(data: bytes, width: int) -> bytes:
    """A spreadsheet puts semicolons or commas between the fields, and may quote them."""
    key, *others = next(iter(data[:4096].lstrip().splitlines()), b"").split() or [b""]
    for separator in (b";", b","):
        if key.endswith(separator) or separator in key and len(others) < width - 1:
            return data.replace(separator, b" ").replace(b'"', b"")
    return data


def read_map(path: Path) -> dict[str, str]:
    """A map that the user wrote: a key, then after white space, a comma or a semicolon a name that may hold spaces."""
    lines = [(number, line) for number, line in enumerate(split_lines(read_plain(path)), 1) if line.strip(" \t;,")]
    lines = [(number, line.strip()) for number, line in lines if not line.startswith("#")]
    tabbed = sum("\t" in line for _, line in lines) > len(lines) / 2  # then keys may hold spaces too
    values: dict[str, str] = {}
    for number, line in lines:
        cells = re.split(r"\t" if tabbed and "\t" in line else r"[ \t;,]", line, maxsplit=1)
        key, *value = (cell.strip(' "\t;,') for cell in cells)
        if not any(value) and values:  # above the first entry it is a title
            raise InputError(f"{path}, line {number}: one field only; write an id, a space and a name")
        if any(value) and values.setdefault(key, value[0]) != value[0]:
            raise InputError(f"{path}, line {number}: {key} is already mapped to {values[key]}; keep one line")
    if not values:
        raise InputError(f"{path}: no entries; write an id, a space and a name on each line")
    return values
