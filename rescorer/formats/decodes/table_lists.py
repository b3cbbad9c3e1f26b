"""N-best lists as a table with a header: a row for each hypothesis, with the same fields as in JSON."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

from rescorer.errors import InputError
from rescorer.formats.columns import read_plain, split_lines
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.decodes.records import TEXT, Fields, Record, field_of, id_of, is_score_or_rank
from rescorer.formats.files import write_text

_TITLE_LINES = 30


@dataclass(frozen=True)
class _Table:
    above: list[str]  # the lines before the header
    separator: str
    is_quoted: bool
    groups: list[list[Record]]  # each utterance's rows
    fields: Fields


def find_header(lines: list[str]) -> tuple[int, str] | None:
    """Its line, from 0, and its separator."""
    for number, line in enumerate(lines[:_TITLE_LINES]):
        for separator in "\t;,":
            if field_of(titles := line.split(separator), TEXT) and any(map(is_score_or_rank, titles)):
                return number, separator
    return None


def _is_quoted(lines: list[str]) -> bool:
    """Between tabs, quotation marks are only text, unless each cell that begins with one is quoted whole."""
    cells = (cell for line in lines if '"' in line for cell in line.split("\t") if cell.startswith('"'))
    return all(re.fullmatch(r'"(?:[^"]|"")*+"', cell) for cell in cells)


class TableLists(ListDecode[_Table]):
    is_ranked_anew = True

    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name, [path])
        self.path = path

    def _load(self, part: int) -> Lists[_Table]:
        lines = split_lines(read_plain(self.path))
        if not (header := find_header(lines)):
            raise InputError(f"{self.name}: no header of n-best lists; begin with the titles id, text and score")
        top, separator = header
        is_quoted = separator != "\t" or _is_quoted(lines[top:])
        reader = csv.reader(
            (line + "\n" for line in lines[top:]),
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
            strict=True,
        )
        groups: dict[str, list[Record]] = {}
        try:
            titles = next(reader)
            while not titles[-1].strip():
                titles.pop()
            if len(set(titles)) < len(titles):
                raise csv.Error("two columns have one title")
            for row in reader:
                if not "".join(row).strip() or row[: len(titles)] == titles:
                    continue
                if "".join(row[len(titles) :]).strip():
                    raise csv.Error(f"{len(row)} cells under {len(titles)} titles")
                record = dict(zip(titles, row + [""] * len(titles), strict=False))
                if not (key := id_of(record)):
                    raise csv.Error("no utterance id")
                groups.setdefault(key, []).append(record)
        except csv.Error as error:
            raise InputError(
                f"{self.name}:{top + reader.line_num}: {error}; give columns of id, text and score"
            ) from None
        if not groups:
            raise InputError(f"{self.name}: has a header but no hypotheses; decode it again")
        fields = Fields(self.name, dict.fromkeys(titles, ""))
        ranked = [[rows[place] for place in fields.in_rank_order(key, rows)] for key, rows in groups.items()]
        return fields.lists(list(groups), ranked, _Table(lines[:top], separator, is_quoted, ranked, fields))

    def _save(self, out: str, part: int, lists: Lists[_Table], new: NewCosts) -> None:
        table = lists.source
        records = [record for group in table.fields.reranked(table.groups, new) for record in group]
        rows = [list(records[0]), *(record.values() for record in records)]
        text = io.StringIO()
        text.writelines(line + "\n" for line in table.above)
        if table.is_quoted:
            csv.writer(text, delimiter=table.separator, lineterminator="\n").writerows(rows)
        else:
            text.writelines("\t".join(map(str, row)) + "\n" for row in rows)
        write_text(Path(out), text.getvalue())
