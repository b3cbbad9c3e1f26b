"""Dense numbers for the n-grams that occur, by hashing."""

from dataclasses import dataclass

import numpy as np

from rescorer.jit import kernel
from rescorer.lattice.numbering import MIX
from rescorer.lm.counts import WORD
from rescorer.queries import UNKNOWN

ANY = -3  # in place of an n-gram's last word: the count of its history
HIGHEST_ORDER = 3
_HASH, _NUMBER = 0, 1  # the columns of the table


def with_any(trigrams: np.ndarray) -> np.ndarray:
    """The n-grams' histories. An unknown word counts for none."""
    histories = trigrams.copy()
    histories[trigrams[:, WORD] != UNKNOWN, WORD] = ANY
    return histories


@dataclass
class NgramIndex:
    """N-grams are rows of a word and the two before it. Two are taken to be equal where their 64-bit hashes are."""

    table: np.ndarray  # int64 [a power of two, 2]: a hash, and its number plus 1; or zeros
    size: int = 0

    @classmethod
    def with_room(cls, ngrams: int) -> "NgramIndex":
        return cls(np.zeros((1 << (ngrams + ngrams // 8 + 1).bit_length(), 2), np.int64))

    def find(self, trigrams: np.ndarray, orders: int) -> np.ndarray:
        """The number of each row's unigram, bigram and so on, or -1."""
        return self._numbers(trigrams, orders, False)

    def add(self, trigrams: np.ndarray, orders: int) -> np.ndarray:
        """Like `find`, but new n-grams get the next numbers. The caller sees to it that there is room."""
        return self._numbers(trigrams, orders, True)

    def _numbers(self, trigrams: np.ndarray, orders: int, add: bool) -> np.ndarray:
        numbers = np.full((len(trigrams), orders), -1, np.int32)
        self.size = _number(self.table, self.size, trigrams, add, numbers)
        return numbers


@kernel
def _number(table: np.ndarray, size: int, trigrams: np.ndarray, add: bool, numbers: np.ndarray) -> int:
    mask = len(table) - 1
    for row in range(len(trigrams)):
        if trigrams[row, WORD] == UNKNOWN:
            continue
        key = 1
        for order in range(numbers.shape[1]):
            key = ((key ^ (key >> 29)) + trigrams[row, order] + 8) * MIX
            slot, probes = (key >> 32) & mask, 0
            while table[slot, _NUMBER] != 0 and table[slot, _HASH] != key and probes <= mask:
                slot, probes = (slot + 1) & mask, probes + 1
            if table[slot, _NUMBER] == 0 and add:
                size += 1
                table[slot, _HASH], table[slot, _NUMBER] = key, size
            if table[slot, _HASH] != key or not 0 < table[slot, _NUMBER] <= size:
                break  # then no longer n-gram is there either
            numbers[row, order] = table[slot, _NUMBER] - 1
    return size
