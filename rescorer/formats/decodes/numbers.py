"""Scores as text: reading them as users save them, and writing many at once."""

import re

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.fields import Spans
from rescorer.formats.files import to_bytes
from rescorer.formats.unaligned import copy, store
from rescorer.jit import kernel

NUMBER = rb"(?:[-+]|\xe2\x88\x92)?(?:(?:\d++(?:[.,]\d*+)?+|\.\d++)(?:[eE][-+]?\d++)?+|(?i:inf(?:inity)?))"
NUMBER_BYTES = 32  # the most that put_number writes
_INFINITY = np.frombuffer(b"inf", np.uint8)


def read_numbers(name: object, fields: Spans) -> np.ndarray:
    """Each field as a float. A comma is a decimal mark, unless other fields have points."""
    values = fields.floats()
    odd = np.flatnonzero(np.isnan(values))
    if len(odd):
        typed = "\n".join(fields[odd].strings()).replace("\N{MINUS SIGN}", "-") + "\n"
        if not any("." in string for string in fields.strings()):
            typed = typed.replace(",", ".")
        values[odd] = Spans.lines(to_bytes(typed)).floats()
        odd = np.flatnonzero(np.isnan(values))
    if len(odd):
        raise InputError(
            f"{name}:{fields.line_number(odd[0])}: {fields.string(odd[0])[:40]!r} is not a score; "
            "write one number there, such as -12.5"
        )
    return values


def match_lines(name: object, lines: Spans, pattern: bytes, expected: str) -> list[Spans]:
    """The groups of a pattern that every line must match."""
    match = re.compile(pattern).fullmatch
    places: list[tuple[int, int]] = []
    for row, (start, end) in enumerate(zip(lines.starts.tolist(), lines.ends.tolist(), strict=True)):
        if not (found := match(lines.data, start, end)):
            raise InputError(f"{name}:{lines.line_number(row)}: {lines.string(row)[:60]!r} is not {expected}; mend it")
        places += found.regs[1:]
    groups = np.array(places, np.int64).reshape(len(lines), re.compile(pattern).groups, 2)
    return [Spans(lines.data, starts, ends) for starts, ends in groups.transpose(1, 2, 0).copy()]


def replace_numbers(lines: Spans, fields: Spans, values: np.ndarray) -> bytes:
    """The lines, each with its field replaced by a value. They end as the file's first line does."""
    crlf = lines.data.endswith(b"\r\n", 0, lines.data.find(b"\n") + 1)
    out = np.empty(int(lines.lengths.sum()) + (NUMBER_BYTES + 2) * len(lines), np.uint8)
    cuts = np.stack([lines.starts, fields.starts, fields.ends, lines.ends])
    return out[: _replace(out, np.frombuffer(lines.data, np.uint8), cuts, values, crlf)].tobytes()


@kernel
def _replace(out: np.ndarray, data: np.ndarray, cuts: np.ndarray, values: np.ndarray, crlf: bool) -> int:
    p = np.intp(0)
    for line in range(len(values)):
        p = copy(out, p, data, cuts[0, line], cuts[1, line])
        p = put_number(out, p, values[line])
        p = copy(out, p, data, cuts[2, line], cuts[3, line])
        if crlf:
            p = store(out, p, np.uint8(13))
        p = store(out, p, np.uint8(10))
    return int(p)


@kernel
def put_digits(out: np.ndarray, p: int, number: int, least: int) -> int:
    """Write a number that is not negative at `out[p]`, padded with zeros to `least` digits. Gives where it ends."""
    ten = np.uint64(10)
    digits, rest = 1, np.uint64(number) // ten
    while rest:
        digits += 1
        rest //= ten
    end, rest = p + max(digits, least), np.uint64(number)
    for place in range(end - 1, p - 1, -1):
        store(out, place, np.uint8(rest % ten + np.uint64(48)))
        rest //= ten
    return end


@kernel
def put_number(out: np.ndarray, p: int, value: float) -> int:
    """Write a float with nine significant digits, which is enough for any float32. Gives where it ends."""
    if value < 0:
        p = store(out, p, np.uint8(45))
    value = abs(value)
    if not value < np.inf:
        return copy(out, p, _INFINITY, 0, 3)
    exponent = decimals = np.intp(0)
    while value >= (1e9 if exponent else 1e15):
        value /= 10
        exponent += 1
    unit = 1
    while value * unit < 1e8 and decimals < 18:
        unit *= 10
        decimals += 1
    whole, fraction = divmod(np.int64(value * unit + 0.5), unit)
    p = put_digits(out, p, whole, np.intp(1))
    if fraction:
        p = put_digits(out, store(out, p, np.uint8(46)), fraction, decimals)
        while out[p - 1] == 48:
            p -= 1
    if exponent:
        p = put_digits(out, store(out, p, np.uint8(101)), exponent, np.intp(1))
    return p
