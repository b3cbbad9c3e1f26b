"""Tables of any content: a header, then rows of cells, as a program or a spreadsheet saves them.

header = find_header(lines, lambda titles: "score" in titles)
table = read_cells(path, lines, header)
format_rows([table.titles, *table.rows()], header.separator, table.quoted)
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rescorer.errors import InputError

HEADER_WITHIN = 30  # lines

# A spreadsheet computes a cell that begins like this, unless an apostrophe comes first.
_FORMULA = re.compile(r"""['"\s]*+[-=+@]""")
_NUMBER = re.compile(r"[-+](?:\d*[.,]?\d+(?:[eE][-+]?\d+)?|inf)")


@dataclass(frozen=True)
class Header:
    line: int  # from 0
    separator: str
    titles: list[str]


@dataclass(frozen=True)
class Table:
    path: Path | str
    titles: list[str]
    columns: list[list[str]]  # one for each title
    line_numbers: list[int]  # of each row, from 1
    quoted: bool  # False where quotation marks are only text

    def rows(self) -> Iterator[tuple[str, ...]]:
        return zip(*self.columns, strict=True)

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


def read_cells(path: Path | str, lines: list[str], header: Header, least: int = 0) -> Table:
    """Empty rows, # comments and repeated headers are skipped. A row of `least` cells or more is filled up."""
    try:
        return _read(path, lines, header, least, quoted=True)
    except InputError:
        if header.separator != "\t":
            raise
        return _read(path, lines, header, least, quoted=False)  # with tabs, most writers leave quotation marks alone


def _read(path: Path | str, lines: list[str], header: Header, least: int, quoted: bool) -> Table:
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(
        (line + "\n" for line in lines[header.line :]),
        delimiter=header.separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    cells: list[str] = []
    line_numbers, number = [], header.line + 1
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
                cells += map(_unescaped, row) if "'" in joined else row
                line_numbers.append(number)
            number = last + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: {error}; quote the whole cell, and double the quotes in it") from None
    columns = [cells[at::width] for at in range(width)]
    while titles and not titles[-1].strip() and not any(columns[-1]):
        del titles[-1], columns[-1]
    return Table(path, list(map(_unescaped, titles)), columns, line_numbers, quoted)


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
