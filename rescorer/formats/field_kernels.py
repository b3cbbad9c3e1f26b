"""The inner loops of `fields.Spans`. They index with unsigned numbers, which spares numba's test for negative ones."""

import numpy as np

from rescorer.formats.unaligned import copy, load, trailing_zeros
from rescorer.jit import inlined, kernel

ANY_SPACE = -1
_LF = 10
_POWERS_OF_TEN = np.array([float(10**n) for n in range(23)])  # those that a double holds exactly
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ABOVE_SPACE, _HIGH_BITS = np.uint64(0x2121212121212121), np.uint64(0x8080808080808080)  # in each of eight bytes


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


@kernel
def join(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, joined: np.ndarray) -> None:
    used = 0
    for row in range(len(starts)):
        joined[used] = _LF
        used = copy(joined, used + 1, data, starts[row], ends[row])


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
    joined: np.ndarray,
    ids: np.ndarray,
    offsets: np.ndarray,
    rests: np.ndarray,
) -> int:
    """Give each word an id, and copy new words to `joined`. Returns its length, or -1 if the table is too small.

    A slot of `table` holds id + 1, and a row of `entries` the word's hash, its length and its place in `joined`.
    """
    mask = len(table) - 1
    words = tokens = used = 0
    for row in range(len(starts)):
        at, end, left = starts[row], ends[row], limits[row]
        while True:
            while at < end and _is_space(data[np.uint64(at)]):
                at += 1
            if at == end or left <= 0:
                break
            first, at = at, _word_end(data, at, end)
            length, key = at - first, 0
            if length < 8 and first + 8 <= len(data):
                key = load(data, first, np.int64) & (1 << 8 * length) - 1
            else:
                for i in range(length):
                    key = key * (256 if length < 8 else 257) + data[np.uint64(at - 1 - i)]
            slot = np.int64((np.uint64(key ^ key >> 29) * _GOLDEN) >> np.uint64(32)) & mask
            word = table[slot] - 1
            while word >= 0:
                if entries[word, 0] == key and entries[word, 1] == length:
                    same = length if length < 8 else 0  # the hash of a short word is the word
                    while same < length and joined[entries[word, 2] + same] == data[first + same]:
                        same += 1
                    if same == length:
                        break
                slot = (slot + 1) & mask
                word = table[slot] - 1
            if word < 0:
                if words == len(entries):
                    return -1
                word = words
                words += 1
                table[slot] = words
                entries[word, 0], entries[word, 1], entries[word, 2] = key, length, used + 1
                joined[used] = _LF
                used = copy(joined, used + 1, data, first, at)
            ids[tokens] = word
            tokens += 1
            left -= 1
        offsets[row + 1], rests[row] = tokens, at
    return used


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
