"""Cutting text files into fields without making a Python object for each.

    lines = Spans.lines(read_bytes(path)).filled()
    keys, rest = lines.partition()
    keys.strings(), rest.text()      # or rest.floats(), or partition again

Whitespace is ASCII's, as in Kaldi: a no-break or ideographic space is part of a word.
"""

import codecs
import math
import operator
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from types import ModuleType

import numpy as np

from rescorer.conversation.corpus import Names
from rescorer.formats.files import to_bytes, to_text
from rescorer.text import Text, offsets_of

_LARGE, _LITTLE, _BLOCK = 4 << 20, 1 << 20, 1 << 18  # bytes
_LF, _CR = 10, 13
_NO_LIMIT = 1 << 62

_bytes_cut = 0  # by this process so far: many small files together make the kernels worth loading


@dataclass(frozen=True)
class Spans:
    """Span i is `data[starts[i]:ends[i]]`. Indexing with a slice, a mask or an array selects spans."""

    data: bytes
    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def lines(cls, data: bytes) -> "Spans":
        """Every line, blank ones too, without its line ending or the file's byte-order mark."""
        array = np.frombuffer(data, np.uint8)
        ends = places_of(data, _line_end(data))
        first = _start(data)
        if len(data) > (ends[-1] + 1 if len(ends) else first):
            ends = np.append(ends, len(data))
        starts = np.append(first - 1, ends)[:-1]
        starts += 1
        if _CR in data:
            ends -= (ends > starts) & (array[ends - 1] == _CR)
        return cls(data, starts, ends)

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Spans":
        text = "".join(strings)
        offsets = offsets_of(list(map(len, strings if text.isascii() else map(to_bytes, strings))))
        return cls(to_bytes(text), offsets[:-1], offsets[1:])

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | np.ndarray) -> "Spans":
        return Spans(self.data, self.starts[rows], self.ends[rows])

    def line_number(self, row: int) -> int:
        """The line, from 1, that a span starts on. This reads the file up to there, so it is for messages."""
        return self.data.count(_line_end(self.data), 0, self.starts[row]) + 1

    def string(self, row: int) -> str:
        return to_text(self.data[self.starts[row] : self.ends[row]])

    def joined(self) -> str:
        """All spans, each after a newline."""
        if not _is_worth_compiling(self.data):
            return to_text(b"\n".join([b"", *self._pieces()]))
        joined = np.empty(int(self.lengths.sum()) + len(self), np.uint8)
        _kernels().join(*self._checked(), joined)
        return to_text(joined.data)

    def strings(self) -> list[str]:
        """A string for each span, for columns such as keys that seldom repeat."""
        strings = _unjoin(self.joined())
        return strings if len(strings) == len(self) else [self.string(row) for row in range(len(self))]

    def same_as(self, other: "Spans") -> np.ndarray:
        """For each span, whether `other` has the same bytes in that row."""
        if len(self) != len(other):
            raise ValueError("the spans differ in number")
        if not _is_worth_compiling(self.data):
            return np.array(list(map(operator.eq, self._pieces(), other._pieces())), bool)
        same = self.lengths == other.lengths
        _kernels().compare(*self._checked(), *other._checked()[:2], same)
        return same

    def equals(self, other: "Spans") -> bool:
        return len(self) == len(other) and bool(self.same_as(other).all())

    def may_repeat(self) -> bool:
        """False is certain: all spans differ. True may be a collision of hashes."""
        if not _is_worth_compiling(self.data):
            return len(set(self._pieces())) < len(self)
        hashes = np.empty(len(self), np.int64)
        _kernels().hash_spans(*self._checked(), hashes)
        hashes.sort()
        return bool((hashes[1:] == hashes[:-1]).any())

    def filled(self) -> "Spans":
        """Those that hold more than whitespace."""
        return self[self.partition()[0].lengths > 0]

    def partition(self, separator: bytes | None = None) -> tuple["Spans", "Spans"]:
        """The first field of each span, and the rest. Either may be empty.

        By default a field ends at whitespace, and the whitespace around it is dropped. With a separator (one byte)
        nothing but that byte is dropped.
        """
        data, span_starts, span_ends = self._checked()
        if _is_worth_compiling(self.data):
            starts, ends, rests = (np.empty(len(self), np.int64) for _ in range(3))
            byte = ord(separator) if separator else _kernels().ANY_SPACE
            _kernels().partition(data, span_starts, span_ends, byte, starts, ends, rests)
        elif separator:
            starts, ends = span_starts, self._next(data == ord(separator), span_starts)
            rests = np.minimum(ends + 1, span_ends)
        else:
            is_space = (data == ord(" ")) | (data >= ord("\t")) & (data <= ord("\r"))
            starts = self._next(~is_space, span_starts)
            ends = self._next(is_space, starts)
            rests = self._next(~is_space, ends)
        return Spans(self.data, starts, ends), Spans(self.data, rests, span_ends)

    def text(self) -> Text:
        """A row of words for each span. Ids are given in order of first appearance."""
        if _is_worth_compiling(self.data):
            return self.leading_words(_NO_LIMIT)[0]
        rows = list(map(bytes.split, self._pieces()))
        words = Names.of(_unjoin(to_text(b"\n".join(chain([b""], *rows)))))
        return Text(words.names, words.ids, offsets_of(list(map(len, rows))))

    def leading_words(self, most: int | np.ndarray) -> tuple[Text, "Spans"]:
        """The first `most` words of each span (one number, or one a span), and the rest without leading space."""
        data, starts, ends = self._checked()
        limits = np.full(len(self), most, np.int64)
        size = int(self.lengths.sum()) + len(self)
        # Room for the worst case: pages that are never written to cost nothing.
        ids = np.empty(size // 2, np.int32)
        offsets, rests = np.zeros(len(self) + 1, np.int64), np.empty(len(self), np.int64)
        slots, count = min(1 << 18, 2 << size.bit_length()), -1
        while count < 0:
            table, entries = np.zeros(slots, np.int32), np.empty(slots // 2, _kernels().ENTRY)
            count = _kernels().intern(data, starts, ends, limits, table, entries, ids, offsets, rests)
            slots *= 16
        ids.resize(offsets[-1], refcheck=False)
        places, lengths = entries["place"][:count], entries["length"][:count]
        words = Spans(self.data, places, places + lengths).strings()
        return Text(words, ids, offsets), Spans(self.data, rests, ends)

    def floats(self, empty: float = math.nan) -> np.ndarray:
        """Each span as a float64, rounded as `float` does. NaN marks what is not one number."""
        values = np.full(len(self), np.nan)
        if _is_worth_compiling(self.data):
            _kernels().parse_floats(*self._checked(), values)
        values[self.starts == self.ends] = empty
        hard = np.flatnonzero(np.isnan(values) & (self.starts < self.ends))
        values[hard] = [_float(string) for string in self[hard].strings()]
        return values

    def integers(self) -> np.ndarray:
        """Each span as an id or a count: an int64, with -1 for what is not a whole number from 0 to 2**53."""
        values = self.floats()
        return np.where((values >= 0) & (values < 2**53) & (values == np.floor(values)), values, -1).astype(np.int64)

    def _next(self, wanted: np.ndarray, places: np.ndarray) -> np.ndarray:
        """For each span, the first wanted byte from a place on, or else its end."""
        found = np.flatnonzero(np.append(wanted, True))
        return np.minimum(found[found.searchsorted(places)], self.ends)

    def _pieces(self) -> list[bytes]:
        _, starts, ends = self._checked()
        return [self.data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def _checked(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        starts, ends = np.ascontiguousarray(self.starts, np.int64), np.ascontiguousarray(self.ends, np.int64)
        if starts.shape != ends.shape or (
            len(starts) and (starts.min() < 0 or ends.max() > len(self.data) or (starts > ends).any())
        ):
            raise IndexError("spans reach outside their data")
        return np.frombuffer(self.data, np.uint8), starts, ends


def places_of(data: bytes, byte: int) -> np.ndarray:
    """Where the byte occurs. A mask of the whole file would cost more to allocate than to fill."""
    array, firsts = np.frombuffer(data, np.uint8), range(0, len(data) + 1, _BLOCK)
    return np.concatenate([np.flatnonzero(array[first : first + _BLOCK] == byte) + first for first in firsts])


def _is_worth_compiling(data: bytes) -> bool:
    """Whether to use the kernels. For a small file, plain Python is done before numba has loaded them."""
    global _bytes_cut
    _bytes_cut += len(data)
    return len(data) >= _LARGE or (_bytes_cut >= _LITTLE and "numba" in sys.modules)


def _kernels() -> ModuleType:
    from rescorer.formats import field_kernels

    return field_kernels


def _start(data: bytes) -> int:
    return len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0


def _line_end(data: bytes) -> int:
    return _LF if _LF in data else _CR


def _unjoin(joined: str) -> list[str]:
    return joined.split("\n")[1:]


def _float(string: str) -> float:
    try:
        return math.nan if "_" in string else float(string)
    except ValueError:
        return math.nan
