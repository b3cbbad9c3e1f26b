"""Kaldi's text lattices: a key, a line for each arc or final state, and a blank line."""

import numpy as np

from rescorer.formats.decodes.kaldi_entries import (
    BAD_LINE,
    COMMA,
    COSTS_BEGIN,
    COSTS_END,
    FIRST_ARC,
    FORM,
    IDS_BEGIN,
    IDS_END,
    KEY_BEGIN,
    KEY_END,
    LABEL,
    LABEL_BEGIN,
    LABEL_END,
    NEEDS_BYTES,
    NEEDS_ROOM,
    NO_BLANK_LINE,
    NOT_A_LATTICE,
    OTHER_PARSER,
    PLAIN,
    SOURCE,
    START,
    TARGET,
)
from rescorer.formats.decodes.numbers import put_digits, put_number
from rescorer.formats.unaligned import copy, load, store
from rescorer.jit import kernel
from rescorer.lattice.lattices import END

_TAB, _LF, _SPACE, _COMMA, _ZERO, _UNDERSCORE = b"\t\n ,0_"
_ONES = 0x0101010101010101
_HIGH_BITS = np.uint64(0x80 * _ONES)
_ABOVE_SPACE = np.uint64((_SPACE + 1) * _ONES)


@kernel
def parse(
    data: np.ndarray, at: int, ended: bool, entries: np.ndarray, arcs: np.ndarray, fields: np.ndarray
) -> tuple[int, int, int, int]:
    """As `kaldi_binary.parse`, from a key on. It only finds the labels and costs, and marks word arcs with 0."""
    size, count, arc = len(data), 0, 0
    p, in_lattice, forms = at, False, 0
    while True:
        if not in_lattice:
            at = p
            entries[FIRST_ARC, count] = arc
            if count + 1 == entries.shape[1]:
                return NEEDS_ROOM, count, at, p
        if p >= size:
            if not (ended and in_lattice):
                return NEEDS_BYTES, count, min(at, size), p
            entries[FIRST_ARC, count + 1] = arc
            return NO_BLANK_LINE, count + 1, size, size

        line, columns = p, 0
        while p < size and data[p] != _LF:
            if data[p] == _SPACE or _TAB <= data[p] <= 13:
                p += 1
                continue
            if not in_lattice and columns:
                return OTHER_PARSER if count and data[p] == 0xD6 else NOT_A_LATTICE, count, at, p
            if columns == 5 or data[p] < _SPACE:
                return BAD_LINE if in_lattice else NOT_A_LATTICE, count, at, line
            fields[0, columns] = p
            while p + 8 <= size:  # most bytes are transition-ids, so look at eight at once
                eight = load(data, p, np.uint64)
                if (eight - _ABOVE_SPACE) & ~eight & _HIGH_BITS:
                    break
                p += 8
            while p < size and data[p] > _SPACE:
                p += 1
            fields[1, columns] = p
            columns += 1
        if p == size and not ended:
            return NEEDS_BYTES, count, at, p
        p += 1

        if columns == 0:
            count += in_lattice
            in_lattice = False
            continue
        if not in_lattice:
            entries[KEY_BEGIN, count], entries[KEY_END, count] = fields[0, 0], fields[1, 0]
            entries[START, count], entries[FORM, count] = -1, 0
            in_lattice, forms = True, 0
            continue
        if arc == arcs.shape[1]:
            return NEEDS_ROOM, count, at, p

        begin, end = fields[0, columns - 1], fields[1, columns - 1]
        comma = begin if columns in (2, 4, 5) else end
        while comma < end and data[comma] != _COMMA:
            comma += 1
        second = min(comma + 1, end)
        while second < end and data[second] != _COMMA:
            second += 1
        weighted = comma < end
        plain = columns == 5 or (columns == 4 and not weighted)
        forms |= 1 if plain else 2 if columns > 2 or second < end else 0
        source = target = _state(data, fields[0, 0], fields[1, 0])
        if columns > 2:
            target = _state(data, fields[0, 1], fields[1, 1])
        lacks_cost = comma == begin or second == comma + 1 if weighted else columns in (2, 5)
        if source < 0 or target < 0 or forms == 3 or lacks_cost or (plain and second < end):
            return BAD_LINE, count, at, line

        arcs[SOURCE, arc], arcs[TARGET, arc], arcs[LABEL, arc] = source, target, 0 if columns > 2 else END
        arcs[COSTS_BEGIN, arc], arcs[COMMA, arc], arcs[COSTS_END, arc] = begin if weighted else end, comma, second
        arcs[IDS_BEGIN, arc], arcs[IDS_END, arc] = min(second + 1, end), end
        arcs[LABEL_BEGIN, arc], arcs[LABEL_END, arc] = fields[0, 2 + plain], fields[1, 2 + plain]
        if plain:
            arcs[IDS_BEGIN, arc], arcs[IDS_END, arc], entries[FORM, count] = fields[0, 2], fields[1, 2], PLAIN
        odd = False
        for place in range(arcs[IDS_BEGIN, arc], arcs[IDS_END, arc]):
            byte = load(data, place, np.uint8)
            odd |= ((byte < _ZERO) | (byte > _ZERO + 9)) & ((byte != _UNDERSCORE) | plain)
        if odd:
            return BAD_LINE, count, at, line
        if entries[START, count] < 0:
            entries[START, count] = source
        arc += 1


@kernel
def _state(data: np.ndarray, begin: int, end: int) -> int:
    number = 0
    for p in range(begin, end):
        number = 10 * number + data[p] - _ZERO
        if not _ZERO <= data[p] <= _ZERO + 9 or number >= 2**31:
            return -1
    return number


@kernel
def serialise(
    out: np.ndarray,
    places: np.ndarray,
    data: np.ndarray,
    entries: np.ndarray,
    first_state: np.ndarray,
    first_arc: np.ndarray,
    target: np.ndarray,
    graph: np.ndarray,
    acoustic: np.ndarray,
    origin: np.ndarray,
    arcs: np.ndarray,
    ids: np.ndarray,
    is_spelled: bool,
) -> int:
    """As `kaldi_binary.serialise`."""
    p, one = np.intp(0), np.intp(1)
    for lattice in range(len(first_state) - 1):
        plain, first, sink = entries[FORM, lattice] & PLAIN, first_state[lattice], first_state[lattice + 1] - 1
        p = copy(out, p, data, entries[KEY_BEGIN, lattice], entries[KEY_END, lattice])
        p = places[lattice] = store(out, p, np.uint8(_SPACE))
        p = store(out, p, np.uint8(_LF))
        for state in range(first, sink):
            for arc in range(first_arc[state], first_arc[state + 1]):
                column = origin[arc]
                begin, end = arcs[IDS_BEGIN, column], arcs[IDS_END, column]
                p = store(out, put_digits(out, p, state - first, one), np.uint8(_TAB))
                if target[arc] != sink:
                    p = store(out, put_digits(out, p, target[arc] - first, one), np.uint8(_TAB))
                    if plain:
                        p = copy(out, p, ids, begin, end) if end > begin else store(out, p, np.uint8(_ZERO))
                        p = store(out, p, np.uint8(_TAB))
                    if is_spelled:
                        p = copy(out, p, data, arcs[LABEL_BEGIN, column], arcs[LABEL_END, column])
                    else:
                        p = put_digits(out, p, np.intp(arcs[LABEL, column]), one)
                    p = store(out, p, np.uint8(_TAB))
                p = store(out, put_number(out, p, graph[arc]), np.uint8(_COMMA))
                p = put_number(out, p, acoustic[arc])
                if not plain:
                    p = copy(out, store(out, p, np.uint8(_COMMA)), ids, begin, end)
                p = store(out, p, np.uint8(_LF))
        p = store(out, p, np.uint8(_LF))
    return int(p)


@kernel
def convert_ids(data: np.ndarray, arcs: np.ndarray, to_text: bool, ids: np.ndarray) -> None:
    """Write each arc's transition-ids to `ids` in the other form, at up to four times the size, and point it there."""
    p = np.intp(0)
    for arc in range(arcs.shape[1]):
        begin, end = arcs[IDS_BEGIN, arc], arcs[IDS_END, arc]
        arcs[IDS_BEGIN, arc] = p
        if to_text:
            for place in range(begin, end, 4):
                if place > begin:
                    p = store(ids, p, np.uint8(_UNDERSCORE))
                p = put_digits(ids, p, np.intp(load(data, place, np.uint32)), np.intp(1))
        else:
            number = 0
            for place in range(begin, end):
                if data[place] != _UNDERSCORE:
                    number = 10 * number + data[place] - _ZERO
                    if place + 1 == end or data[place + 1] == _UNDERSCORE:
                        p, number = store(ids, p, np.int32(number)), 0
        arcs[IDS_END, arc] = p
