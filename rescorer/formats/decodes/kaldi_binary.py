"""Kaldi's binary lattices: OpenFst vector files whose weights are pairs of costs, with or without transition-ids."""

import numpy as np

from rescorer.formats.decodes.kaldi_entries import (
    DAMAGED,
    DOUBLE,
    FIRST_ARC,
    FORM,
    IDS_BEGIN,
    IDS_END,
    KEY_BEGIN,
    KEY_END,
    LABEL,
    MAX_KEY_BYTES,
    MAX_LATTICE_BYTES,
    NEEDS_BYTES,
    NEEDS_ROOM,
    NOT_A_LATTICE,
    OTHER_PARSER,
    PLAIN,
    SOURCE,
    START,
    TARGET,
    WRONG_FST,
)
from rescorer.formats.unaligned import copy, load, store
from rescorer.jit import kernel
from rescorer.lattice.lattices import END

_MAGIC = 2125659606
_ARC_TYPES = [b"compactlattice44", b"lattice4", b"compactlattice84", b"lattice8"]  # by FORM
_VERSION_AND_FLAGS = np.array([2, 0], "<i4").tobytes()
_PREFIXES = [
    np.array([_MAGIC, 6], "<i4").tobytes() + b"vector" + len(name).to_bytes(4, "little") + name + _VERSION_AND_FLAGS
    for name in _ARC_TYPES
]
# How each form's header begins. Four int64 follow: properties, start, states, arcs.
_PREFIX = np.frombuffer(b"".join(_PREFIXES), np.uint8)
_PREFIX_BEGIN = np.cumsum([0, *map(len, _PREFIXES)])
_EXPANDED_AND_MUTABLE = 3


@kernel
def parse(
    data: np.ndarray, at: int, ended: bool, entries: np.ndarray, arcs: np.ndarray, costs: np.ndarray
) -> tuple[int, int, int, int]:
    """Parse entries from `data[at]` on. Gives why it stopped, how many are whole, where they end, and where it was."""
    size, count, arc = len(data), 0, 0
    while True:
        while at < size and (data[at] == 32 or 9 <= data[at] <= 13):
            at += 1
        entries[FIRST_ARC, count] = arc
        if count + 1 == entries.shape[1]:
            return NEEDS_ROOM, count, at, at
        p = at
        while p < size and data[p] > 32:
            p += 1
        if p - at > MAX_KEY_BYTES:
            return NOT_A_LATTICE, count, at, p
        if p + 1 >= size:
            return OTHER_PARSER if ended and at < size else NEEDS_BYTES, count, at, p
        if data[p] not in (9, 32) or data[p + 1] != _MAGIC & 255:
            return OTHER_PARSER, count, at, p
        entries[KEY_BEGIN, count], entries[KEY_END, count] = at, p
        p += 1

        form = -1
        for candidate in range(4):
            begin, length, same = _PREFIX_BEGIN[candidate], _PREFIX_BEGIN[candidate + 1] - _PREFIX_BEGIN[candidate], 0
            while same < length and p + same < size and data[p + same] == _PREFIX[begin + same]:
                same += 1
            if same == length or p + same == size:
                form = candidate
                p += length + 32
                break
        if form < 0:
            return WRONG_FST, count, at, p
        if p > size:
            return NEEDS_BYTES, count, at, p
        start, states = load(data, p - 24, np.int64), load(data, p - 16, np.int64)
        if not -1 <= start < states <= MAX_LATTICE_BYTES // 16:
            return DAMAGED, count, at, p
        entries[START, count], entries[FORM, count] = start, form

        weight_bytes = (16 if form & DOUBLE else 8) + (0 if form & PLAIN else 4)
        for state in range(states):
            # A final weight is laid out like an arc with no labels, and the number of arcs in place of a target.
            final, left = True, 1
            while left > 0:
                if arc == arcs.shape[1]:
                    return NEEDS_ROOM, count, at, p
                if p + weight_bytes + (8 if final else 12) > size:
                    return NEEDS_BYTES, count, at, p
                label, begin, end = END, p, p
                if not final:
                    label = load(data, p + 4, np.int32)
                    end = p + 4 if load(data, p, np.int32) else p
                    p += 8
                if form & DOUBLE:
                    graph, acoustic = load(data, p, np.float64), load(data, p + 8, np.float64)
                else:
                    graph, acoustic = np.float64(load(data, p, np.float32)), np.float64(load(data, p + 4, np.float32))
                p += weight_bytes
                if not form & PLAIN:
                    begin, end = p, p + 4 * load(data, p - 4, np.int32)
                    if not 0 <= end - begin <= MAX_LATTICE_BYTES:
                        return DAMAGED, count, at, p
                    p = end
                    if p + (8 if final else 4) > size:
                        return NEEDS_BYTES, count, at, p
                target = 0
                if final:
                    left = load(data, p, np.int64)
                    p += 8
                else:
                    target = load(data, p, np.int32)
                    left -= 1
                    p += 4
                if not (0 <= left <= MAX_LATTICE_BYTES // 20 and 0 <= target < states and (final or label >= 0)):
                    return DAMAGED, count, at, p
                arcs[SOURCE, arc], arcs[TARGET, arc], arcs[LABEL, arc] = state, target, label
                arcs[IDS_BEGIN, arc], arcs[IDS_END, arc] = begin, end
                costs[0, arc], costs[1, arc] = graph, acoustic
                arc += graph != np.inf
                final = False
        count += 1
        at = p


@kernel
def serialise(
    out: np.ndarray,
    places: np.ndarray,
    keys: np.ndarray,
    entries: np.ndarray,
    first_state: np.ndarray,
    first_arc: np.ndarray,
    target: np.ndarray,
    graph: np.ndarray,
    acoustic: np.ndarray,
    origin: np.ndarray,
    arcs: np.ndarray,
    ids: np.ndarray,
) -> int:
    """Fill `out` with entries, and `places` with where their lattices begin. Gives the number of bytes.

    Each arc takes its label and its range of the bytes `ids` from the column `origin[arc]` of `arcs`.
    """
    p = 0
    for lattice in range(len(first_state) - 1):
        form, first = entries[FORM, lattice], first_state[lattice]
        states = max(first_state[lattice + 1] - first - 1, 0)
        p = copy(out, p, keys, entries[KEY_BEGIN, lattice], entries[KEY_END, lattice])
        p = places[lattice] = store(out, p, np.uint8(32))
        p = copy(out, p, _PREFIX, _PREFIX_BEGIN[form], _PREFIX_BEGIN[form + 1])
        p = store(out, p, np.int64(_EXPANDED_AND_MUTABLE))
        p = store(out, p, np.int64(0 if states else -1))
        p = store(out, p, np.int64(states))
        p = store(out, p, np.int64(0))
        for state in range(first, first + states):
            low, high = first_arc[state], first_arc[state + 1]
            ending, leaving = -1, 0
            for arc in range(low, high):
                if target[arc] != first + states:
                    leaving += 1
                else:
                    ending = arc
            for step in range(low - 1, high):
                final = step < low
                arc = ending if final else step
                if not final and target[arc] == first + states:
                    continue
                costs, begin, end = (np.inf, np.inf), 0, 0
                if arc >= 0:
                    costs = graph[arc], acoustic[arc]
                    begin, end = arcs[IDS_BEGIN, origin[arc]], arcs[IDS_END, origin[arc]]
                if not final:
                    label = arcs[LABEL, origin[arc]]
                    if form & PLAIN:
                        p = store(out, p, np.int32(load(ids, begin, np.int32) if end > begin else 0))
                    else:
                        p = store(out, p, np.int32(label))
                    p = store(out, p, np.int32(label))
                for cost in costs:
                    p = store(out, p, np.float64(cost)) if form & DOUBLE else store(out, p, np.float32(cost))
                if not form & PLAIN:
                    p = store(out, p, np.int32((end - begin) >> 2))
                    p = copy(out, p, ids, begin, end)
                p = store(out, p, np.int64(leaving)) if final else store(out, p, np.int32(target[arc] - first))
    return p
