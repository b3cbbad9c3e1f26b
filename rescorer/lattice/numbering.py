"""A small hash table by which a kernel finds the equal items of one utterance."""

import numpy as np

from rescorer.jit import inlined, kernel

MIX = 0x2545F4914F6CDD1D
_KEY, _NUMBER = 0, 1  # the columns


def table_for(entries: int) -> np.ndarray:
    """Only as much of it is touched as the largest utterance needs."""
    return np.empty((4 * entries + 2, 2), np.int64)


@kernel
def cleared(table: np.ndarray, entries: int) -> int:
    """Make room for so many. Gives the mask of the slots."""
    mask = 1
    while mask < 2 * entries - 1:
        mask = 2 * mask + 1
    for slot in range(mask + 1):
        table[slot, _NUMBER] = -1
    return mask


@inlined
def numbered(table: np.ndarray, mask: int, key: int, number: int, values: np.ndarray, slack: int) -> int:
    """An earlier number that has this key, and a value within `slack` of this one's. Else this one is entered."""
    slot = (((key ^ (key >> 29)) * MIX) >> 32) & mask
    while table[slot, _NUMBER] >= 0:
        if table[slot, _KEY] == key and -slack <= values[table[slot, _NUMBER]] - values[number] <= slack:
            return table[slot, _NUMBER]
        slot = (slot + 1) & mask
    table[slot, _KEY], table[slot, _NUMBER] = key, number
    return number
