"""Many word sequences as one array."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

_ROWS_AT_ONCE = 1 << 13


def offsets_of(lengths: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where each of some back-to-back runs starts, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(np.asarray(lengths, np.int64), out=offsets[1:])
    return offsets


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The concatenation of range(start, start + length) for each pair."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)


def runs(sizes: np.ndarray, about: int) -> list[np.ndarray]:
    """The indices of some items, cut into consecutive runs whose sizes add up to about so much."""
    bucket = offsets_of(sizes)[:-1] // about
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(bucket)) + 1) if len(sizes) else []


@dataclass(frozen=True)
class Text:
    """Row i is `words[id] for id in ids[offsets[i]:offsets[i + 1]]`. `words` may hold unused entries."""

    words: list[str]
    ids: np.ndarray  # int32
    offsets: np.ndarray  # int64, one more than there are rows

    @classmethod
    def from_rows(cls, rows: Iterable[Sequence[str]]) -> "Text":
        index: dict[str, int] = {}
        ids: list[int] = []
        lengths = []
        for row in rows:
            ids += [index.setdefault(word, len(index)) for word in row]
            lengths.append(len(row))
        return cls(list(index), np.array(ids, np.int32), offsets_of(lengths))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> list[str]:
        return [self.words[i] for i in self.ids[self.offsets[row] : self.offsets[row + 1]].tolist()]

    def __iter__(self) -> Iterator[list[str]]:
        for first in range(0, len(self), _ROWS_AT_ONCE):
            offsets = self.offsets[first : first + _ROWS_AT_ONCE + 1]
            words = list(map(self.words.__getitem__, self.ids[offsets[0] : offsets[-1]].tolist()))
            yield from (words[start:end] for start, end in pairwise((offsets - offsets[0]).tolist()))

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where in `ids` the words of these rows are."""
        return ranges(self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows])

    def take(self, rows: np.ndarray) -> "Text":
        # A position is twice the size of an id, so those of a large corpus are not made all at once.
        blocks = range(0, len(rows) + 1, _ROWS_AT_ONCE)
        ids = [self.ids[self.positions(rows[first : first + _ROWS_AT_ONCE])] for first in blocks]
        return Text(self.words, np.concatenate(ids), offsets_of(self.offsets[rows + 1] - self.offsets[rows]))
