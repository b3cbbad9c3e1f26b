"""The inner loops of `fields.Spans`. They index with unsigned numbers, which spares numba's test for negative ones."""

import numpy as np

from rescorer.formats.unaligned import copy, load, trailing_zeros
from rescorer.jit import inlined, kernel

ANY_SPACE = -1
ENTRY = np.dtype([("hash", "u8"), ("length", "i8"), ("place", "i8")])  # of a word where it first occurs
_LF = 10
_POWERS_OF_TEN = np.array([float(10**n) for n in range(23)])  # those that a double holds exactly
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ABOVE_SPACE, _HIGH_BITS = np.uint64(0x2121212121212121), np.uint64(0x8080808080808080)  # in each of eight bytes
_ALL_BITS = np.uint64(2**64 - 1)


@kernel
def _is_space(byte: int) -> bool:
    return byte <= 32 and (byte == 32 or 9 <= byte <= 13)


@inlined
def _word_end(data: np.ndarray, at: int, end: int) -> int:
    """The next space, or `end`. Looking at eight bytes at once spares a mispredicted branch for most words."""
    while at < end and at + 8 <= len(data):
        eight = load(data, at, np.uint64)
        printable = trailing_zeros((eight - _ABOVE_SPACE) & ~eight & _HIGH_BITS) >> 3
        at += printable
        if printable < 8:
            break
    while at < end and not _is_space(data[np.uint64(at)]):
        at += 1
    return at if at < end else end


@inlined
def _eight(data: np.ndarray, at: int, end: int) -> np.uint64:
    """The next eight bytes as one number, with zeros for those from `end` on. There must be one before it."""
    if at + 8 <= len(data):
        return load(data, at, np.uint64) & _ALL_BITS >> np.uint64(8 * (at + 8 - end if at + 8 > end else 0))
    eight = np.uint64(0)
    while end > at:
        end -= 1
        eight = eight << np.uint64(8) | load(data, end, np.uint8)
    return eight


@inlined
def _hash(data: np.ndarray, at: int, end: int) -> np.uint64:
    """That of up to eight bytes is those bytes."""
    key = np.uint64(0)
    while at < end:
        key = (key ^ key >> np.uint64(29)) * _GOLDEN + _eight(data, at, end)
        at += 8
    return key


@inlined
def _is_same(data: np.ndarray, at: int, end: int, other: np.ndarray, other_at: int) -> bool:
    while at < end and _eight(data, at, end) == _eight(other, other_at, other_at + end - at):
        at, other_at = at + 8, other_at + 8
    return at >= end


@kernel
def join(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, joined: np.ndarray) -> None:
    used = 0
    for row in range(len(starts)):
        joined[used] = _LF
        used = copy(joined, used + 1, data, starts[row], ends[row])


@kernel
def compare(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, other: np.ndarray, others: np.ndarray, same: np.ndarray
) -> None:
    """`same` says at first whether the lengths are."""
    for row in range(len(same)):
        same[row] = same[row] and _is_same(data, starts[row], ends[row], other, others[row])


@kernel
def hash_spans(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(starts)):
        hashes[row] = _hash(data, starts[row], ends[row])


@kernel
def partition(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    separator: int,
    field_starts: np.ndarray,
    field_ends: np.ndarray,
    rests: np.ndarray,
) -> None:
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        if separator == ANY_SPACE:
            while at < end and _is_space(data[np.uint64(at)]):
                at += 1
            field_starts[row] = at
            field_ends[row] = at = _word_end(data, at, end)
            while at < end and _is_space(data[np.uint64(at)]):
                at += 1
        else:
            field_starts[row] = at
            while at < end and data[np.uint64(at)] != separator:
                at += 1
            field_ends[row] = at
            at += at < end
        rests[row] = at


@kernel
def intern(
    data: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    limits: np.ndarray,
    table: np.ndarray,
    entries: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
    rests: np.ndarray,
) -> int:
    """Give each word an id. Returns the number of ids, or -1 if the table is too small.

    A slot of `table` holds id + 1, and `entries` has an ENTRY for each id.
    """
    mask = len(table) - 1
    words = tokens = 0
    for row in range(len(starts)):
        at, end, left = starts[row], ends[row], limits[row]
        while True:
            while at < end and _is_space(data[np.uint64(at)]):
                at += 1
            if at == end or left <= 0:
                break
            first, at = at, _word_end(data, at, end)
            length, key = at - first, _hash(data, first, at)
            slot = np.int64((key ^ key >> np.uint64(29)) * _GOLDEN >> np.uint64(32)) & mask
            word = table[np.uint64(slot)] - 1
            while word >= 0:
                entry = entries[np.uint64(word)]
                is_alike = entry.hash == key and entry.length == length
                if is_alike and (length <= 8 or _is_same(data, first, at, data, entry.place)):
                    break
                slot = (slot + 1) & mask
                word = table[np.uint64(slot)] - 1
            if word < 0:
                if words == len(entries):
                    return -1
                word = words
                words += 1
                table[slot] = words
                entry = entries[np.uint64(word)]
                entry.hash, entry.length, entry.place = key, length, first
            ids[np.uint64(tokens)] = word
            tokens += 1
            left -= 1
        offsets[row + 1], rests[row] = tokens, at
    return words


@kernel
def parse_floats(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, values: np.ndarray) -> None:
    """Plain decimals of up to 15 digits, where one division rounds correctly. Anything else becomes NaN."""
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        sign = 1.0
        if at < end and data[at] == 45:  # "-"
            sign = -1.0
            at += 1
        mantissa, digits, point = 0, 0, -1
        while at < end:
            byte = data[np.uint64(at)]
            if 48 <= byte <= 57:
                mantissa = mantissa * 10 + (byte - 48)
                digits += 1
            elif byte == 46 and point < 0:  # "."
                point = digits
            else:
                break
            at += 1
        if at == end and 0 < digits <= 15:
            values[row] = sign * mantissa / _POWERS_OF_TEN[digits - point if point >= 0 else 0]
        else:
            values[row] = np.nan
