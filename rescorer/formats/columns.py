"""Lines and words of a text file, and its columns read as ids, names, times or words."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import numpy as np

from rescorer.conversation.corpus import KeyLines, Names
from rescorer.errors import InputError
from rescorer.formats.fields import Spans
from rescorer.formats.files import read_bytes, to_text
from rescorer.text import Text

MAX_SECONDS = 1e15
NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}

_WORD = re.compile(r"\S+", re.ASCII)
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):(\d\d(?:[.,]\d+)?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([,.'\s])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")


def read_plain(path: Path) -> bytes:
    data = read_bytes(path)
    if b"\0" in data[: 1 << 22]:
        raise InputError(f"{path}: binary or UTF-16, where text is expected; check the path, or save it as UTF-8")
    # No-break spaces come with text that was copied from a page. Looking for one byte is far quicker than for two.
    return data.replace(b"\xc2\xa0", b" ") if b"\xa0" in data else data


def split_words(line: str) -> list[str]:
    """As in Kaldi, only ASCII white space ends a word: an ideographic space does not."""
    return line.split() if line.isprintable() else _WORD.findall(line)


def split_lines(data: bytes) -> list[str]:
    text = to_text(data)
    return text.replace("\r\n" if "\n" in text else "\r", "\n").split("\n")


@dataclass(frozen=True)
class Column:
    spans: Spans
    place: Callable[[int], str]  # a row's file and line, for messages

    @classmethod
    def of(cls, cells: Sequence[str], place: Callable[[int], str]) -> "Column":
        return cls(Spans.of(cells), place)

    @cached_property
    def cells(self) -> list[str]:
        return self.spans.strings()

    def __len__(self) -> int:
        return len(self.spans)

    def fail(self, row: int, problem: str) -> NoReturn:
        raise InputError(f"{self.place(row)}: {problem}")

    def keys(self, remedy: str = "give each line its own") -> Sequence[str]:
        """The column as ids, which must differ."""
        if self.spans.may_repeat():
            first: dict[str, int] = {}
            for row, key in enumerate(self.cells):
                if first.setdefault(key, row) != row:
                    self.fail(row, f"the id {key[:80]!r} was used before; {remedy}")
        lines = self.spans.joined()
        return KeyLines(lines, self.spans.lengths) if lines.isascii() and lines.count("\n") == len(self) else self.cells

    def names(self) -> Names:
        words = self.text()
        if (words.lengths == 1).all():
            return Names(words.words, words.ids)
        return Names.of([cell.strip() for cell in self.cells])

    def text(self) -> Text:
        return self.spans.text()

    def seconds(self) -> np.ndarray:
        """NaN where a cell is empty."""
        values = self.spans.floats()
        if self.spans.lengths[np.isnan(values)].any():
            values = self._seconds_as_people_write_them()
        for row in np.flatnonzero(np.abs(values) > MAX_SECONDS)[:1]:
            self.fail(row, f"{values[row]} is not a time in seconds")
        return values

    def _seconds_as_people_write_them(self) -> np.ndarray:
        cells = [cell.strip() for cell in self.cells]
        # 1,234 may be one number or another. Cells such as 1,5 and 1.234,5 settle it for the column.
        doubtful = [bool(re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell)) for cell in cells]
        ends = [re.search(r"([.,])\d+$", cell) for cell, doubt in zip(cells, doubtful, strict=True) if not doubt]
        marks = {end[1] for end in ends if end}
        values = np.full(len(cells), math.nan)
        for row, cell in enumerate(cells):
            if doubtful[row] and (len(marks) > 1 or not marks and "," in cell and any(map(str.isdigit, cells))):
                self.fail(row, f"is the mark in {cell} a decimal one? Write times like 1234.5")
            if cell.lower() in NO_VALUE:
                continue
            if (grouped := _GROUPED.fullmatch(cell)) and (not doubtful[row] or marks - {grouped[1]}):
                cell = cell.replace(grouped[1], "")
            clock = _CLOCK.fullmatch(cell)
            try:
                for part in clock.groups("0") if clock else [cell]:
                    values[row] = 60 * np.nan_to_num(values[row]) + float(part.replace(",", "."))
            except ValueError:
                self.fail(row, f"{cell[:40]!r} is not a time; write seconds, like 1234.5 or 20:34.5")
        return values


def check_times(start: np.ndarray, end: np.ndarray, column: Column) -> None:
    for row in np.flatnonzero(end < start)[:1]:
        column.fail(row, f"it ends at {end[row]:g}, before it starts at {start[row]:g}; give start, then end")


def file_title(path: Path) -> str:
    """What a conversation is called that has a file to itself."""
    return path.name.removesuffix(".gz").rsplit(".", 1)[0] or path.name
