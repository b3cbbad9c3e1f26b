"""Tables of any content: a header, then rows of cells, as a program or a spreadsheet saves them.

header = find_header(lines, lambda titles: "score" in titles)
table = read_cells(path, lines, header)
format_rows([table.titles, *table.rows()], header.separator, table.quoted)
"""

import csv
import io
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.columns import split_lines
from rescorer.formats.fields import Spans, places_of
from rescorer.formats.files import to_bytes

HEADER_WITHIN = 30  # lines
_BLOCK_BYTES, _BLOCK_CELLS = 1 << 20, 1 << 14  # only so much of a table is ever held as strings

# A spreadsheet computes a cell that begins like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"""['"\s]*+[-=+@]""")
_NUMBER = re.compile(r"[-+](?:\d*[.,]?\d+(?:[eE][-+]?\d+)?|inf)")

_Cells = tuple[list[str], list[Spans], Sequence[int]]  # the titles, their columns, and each row's line


@dataclass(frozen=True)
class Lines:
    """The lines of `split_lines`, made a block at a time."""

    data: bytes

    def __iter__(self) -> Iterator[str]:
        start = 0
        while end := self.data.find(b"\n", start + _BLOCK_BYTES, -1) + 1:
            yield from split_lines(self.data[start:end])[:-1]
            start = end
        yield from split_lines(self.data[start:])


@dataclass(frozen=True)
class Header:
    line: int  # from 0
    separator: str
    titles: list[str]


@dataclass(frozen=True)
class Table:
    path: Path | str
    titles: list[str]
    columns: list[Spans]  # one for each title
    line_numbers: Sequence[int]  # of each row, from 1
    quoted: bool  # False where quotation marks are only text

    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(*(column.strings() for column in self.columns), strict=True)

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.line_numbers[row]}"


def find_header(lines: list[str], is_header: Callable[[list[str]], object]) -> Header | None:
    """The first line that some separator cuts into titles that `is_header` accepts."""
    for number, line in enumerate(lines[:HEADER_WITHIN]):
        for separator in "\t;,|":
            titles = [cell.strip().strip('"') for cell in line.split(separator)]
            if is_header(titles):
                return Header(number, separator, titles)
    return None


def read_cells(path: Path | str, lines: list[str] | Lines, header: Header, least: int = 0) -> Table:
    """Empty rows, # comments and repeated headers are skipped. A row of `least` cells or more is filled up."""
    try:
        return _read(path, lines, header, least, quoted=True)
    except InputError:
        if header.separator != "\t":
            raise
        return _read(path, lines, header, least, quoted=False)  # with tabs, most writers leave quotation marks alone


def _read(path: Path | str, lines: list[str] | Lines, header: Header, least: int, quoted: bool) -> Table:
    plain = isinstance(lines, Lines) and _cut_plain(lines.data, header, quoted)
    titles, columns, line_numbers = plain or _parse(path, lines, header, least, quoted)
    while titles and not titles[-1].strip() and not columns[-1].lengths.any():
        del titles[-1], columns[-1]
    return Table(path, list(map(_unescaped, titles)), list(map(_without_marks, columns)), line_numbers, quoted)


def _cut_plain(data: bytes, header: Header, quoted: bool) -> _Cells | None:
    """Most large tables only need cutting at each separator. None if a line needs more than that."""
    lines, width, values = Spans.lines(data)[header.line :], len(header.titles), np.frombuffer(data, np.uint8)
    if width < 2 or len(lines) < 2 or b"\0" in data or b"\r" in data and data.count(b"\r") != data.count(b"\r\n"):
        return None
    cuts = places_of(data, ord(header.separator))
    cuts = cuts[cuts.searchsorted(lines.starts[0]) :]
    if len(cuts) != len(lines) * (width - 1):
        return None
    cuts = cuts.reshape(len(lines), width - 1).T.copy()
    if (cuts[0] < lines.starts).any() or (cuts[-1] >= lines.ends).any():
        return None
    columns = [Spans(data, *field) for field in zip([lines.starts, *cuts + 1], [*cuts, lines.ends], strict=True)]
    is_filled, is_header = np.zeros(len(lines), bool), np.ones(len(lines), bool)
    for column in columns:
        first = values.take(column.starts, mode="clip") * (column.lengths > 0)
        if (first == ord(" ")).any() or quoted and (first == ord('"')).any():
            return None
        is_filled |= (first > 32) & (first < 127)
        is_header &= (first == first[0]) & (column.lengths == column.lengths[0])
    if lines.string(0) in lines[is_header].strings()[1:]:
        return None
    if not all(line.replace(header.separator, "").strip() for line in lines[~is_filled].strings()):
        return None
    line_numbers = range(header.line + 2, header.line + 1 + len(lines))
    return [column.string(0) for column in columns], [column[1:] for column in columns], line_numbers


def _parse(path: Path | str, lines: list[str] | Lines, header: Header, least: int, quoted: bool) -> _Cells:
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(
        (line + "\n" for line in islice(lines, header.line, None)),
        delimiter=header.separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    cells: list[str] = []
    packed, line_numbers, number = io.BytesIO(), array("q"), header.line + 1
    try:
        titles = next(reader)
        width, number = len(titles), number + 1
        for row in reader:
            joined, last = "".join(row), header.line + reader.line_num
            if last > number and header.separator == "\t" and "\t" in joined:
                raise csv.Error("a quoted cell runs into the next row")
            if joined.strip() and row != titles and not (len(row) == 1 < width and joined.startswith("#")):
                if len(row) != width:
                    row = _to_width(row, width, least, f"{path}, line {number}")
                cells += row
                line_numbers.append(number)
                if len(cells) >= _BLOCK_CELLS:
                    packed.write(_packed(cells))
                    cells = []
            number = last + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: {error}; quote the whole cell, and double the quotes in it") from None
    packed.write(_packed(cells))
    spans = _unpacked(packed.getvalue())
    if len(spans) != width * len(line_numbers):
        raise InputError(f"{path}: has zero bytes, where text is expected; copy the file again")
    return titles, [spans[at::width] for at in range(width)], line_numbers


def _packed(cells: list[str]) -> bytes:
    """Each cell ends with a zero byte, which no text has."""
    return to_bytes("\0".join([*cells, ""]))


def _unpacked(data: bytes) -> Spans:
    ends = places_of(data, 0)
    return Spans(data, np.append(0, ends + 1)[:-1], ends)


def _without_marks(cells: Spans) -> Spans:
    """Takes off, in place, the apostrophes of `format_rows`."""
    marked = np.flatnonzero(np.frombuffer(cells.data, np.uint8).take(cells.starts, mode="clip") == ord("'"))
    cells.starts[marked] += np.array([cell != _unescaped(cell) for cell in cells[marked].strings()], bool)
    return cells


def _to_width(row: list[str], width: int, least: int, place: str) -> list[str]:
    """Editors trim empty cells at the end of a line, and spreadsheets add some."""
    problem = f"{place}: {len(row)} cells under {width} titles"
    if "".join(row[width:]).strip():
        raise InputError(f"{problem}; put a cell that holds the separator in double quotes")
    if len(row) < least:
        raise InputError(f"{problem}; mend the row, or copy the file again if it was cut short")
    return (row + [""] * width)[:width]


def format_rows(rows: Iterable[Iterable[object]], separator: str, quoted: bool = True) -> str:
    """What a spreadsheet would take for a formula gets an apostrophe, which `read_cells` takes off again."""
    escaped: Iterable[Sequence[str]] = ([_escaped(str(cell)) for cell in row] for row in rows)
    if not quoted:
        return "".join(separator.join(row) + "\n" for row in escaped)
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n").writerows(escaped)
    return out.getvalue()


def _escaped(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
