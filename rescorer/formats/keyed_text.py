"""Kaldi's text tables: a line a key, followed by its fields or words."""

import re
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.columns import Column, read_plain, split_lines
from rescorer.formats.fields import Spans


def read_keyed(path: Path, layout: str) -> list[Column]:
    return cut_keyed(path, read_plain(path), layout)


def cut_keyed(path: Path, data: bytes, layout: str) -> list[Column]:
    """A column for each field of a layout such as "utterance recording start end". Blank lines are skipped.

    A last field that ends in "..." is the rest of the line, and may be empty. One in brackets is skipped, if present.
    """
    width = sum(name.isalpha() for name in layout.split())
    has_rest = layout.endswith("...")
    data = data if has_rest else _with_spaces(data, width)
    lines, fields = Spans.lines(data), Spans.fields(data)
    firsts = np.searchsorted(fields.starts, lines.starts)
    counts = np.diff(firsts, append=len(fields))
    lines, firsts, counts = lines[counts > 0], firsts[counts > 0], counts[counts > 0]

    def place(row: int) -> str:
        return f"{path}, line {lines.line_number(row)}"

    for row in np.flatnonzero((counts < width) | (counts > len(layout.split())) & (not has_rest))[:1]:
        raise InputError(f"{place(row)}: {counts[row]} fields, not {width}; write: {layout}")
    columns = [fields[firsts + at] for at in range(width)]
    if has_rest:
        columns.append(Spans(data, columns[-1].ends, lines.ends))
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
