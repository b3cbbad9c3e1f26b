"""N-best lists as a table with a header: a row for each hypothesis, with the same fields as in JSON."""

from dataclasses import dataclass
from pathlib import Path

from rescorer.errors import InputError
from rescorer.formats.columns import read_plain, split_lines
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.decodes.records import TEXT, Fields, Record, field_of, id_of, is_score_or_rank
from rescorer.formats.delimited import Header, find_header, format_rows, read_cells
from rescorer.formats.files import write_text


@dataclass(frozen=True)
class _Source:
    above: list[str]  # the lines before the header
    separator: str
    quoted: bool
    groups: list[list[Record]]  # each utterance's rows
    fields: Fields


def lists_header(lines: list[str]) -> Header | None:
    return find_header(lines, lambda titles: field_of(titles, TEXT) and any(map(is_score_or_rank, titles)))


class TableLists(ListDecode[_Source]):
    is_ranked_anew = can_grow = True

    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name, [path])
        self.path = path

    def _load(self, part: int) -> Lists[_Source]:
        lines = split_lines(read_plain(self.path))
        if not (header := lists_header(lines)):
            raise InputError(f"{self.name}: no header of n-best lists; begin with the titles id, text and score")
        table = read_cells(self.name, lines, header)
        if len(set(table.titles)) < len(table.titles):
            raise InputError(f"{self.name}, line {header.line + 1}: two columns have one title; rename one")
        groups: dict[str, list[Record]] = {}
        for row, cells in enumerate(table.rows()):
            record = dict(zip(table.titles, cells, strict=True))
            if not (key := id_of(record)):
                raise InputError(f"{table.place(row)}: no utterance id; give columns of id, text and score")
            groups.setdefault(key, []).append(record)
        if not groups:
            raise InputError(f"{self.name}: has a header but no hypotheses; decode it again")
        fields = Fields(self.name, dict.fromkeys(table.titles, ""))
        ranked = [[rows[place] for place in fields.in_rank_order(key, rows)] for key, rows in groups.items()]
        source = _Source(lines[: header.line], header.separator, table.quoted, ranked, fields)
        return fields.lists(list(groups), ranked, source)

    def _save(self, out: str, part: int, lists: Lists[_Source], new: NewCosts) -> None:
        source = lists.source
        source.fields.add(source.groups, lists.offers.values())
        records = [record for group in source.fields.reranked(source.groups, new) for record in group]
        rows = format_rows([records[0], *(record.values() for record in records)], source.separator, source.quoted)
        write_text(Path(out), "".join(line + "\n" for line in source.above) + rows)
