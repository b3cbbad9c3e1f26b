"""A list of hotwords: a name or phrase a line, and perhaps its weight."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from rescorer.errors import InputError, examples
from rescorer.formats.columns import read_plain, split_lines
from rescorer.formats.decodes.records import field_of
from rescorer.formats.delimited import Header, find_header, read_cells

log = logging.getLogger(__name__)

MOST_WEIGHT = 10.0
_LONGEST_LINE = 500

_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d+)?"
# As a table or another recogniser's list has it. `10:30` and `1,000` are no weights.
_WEIGHTED = re.compile(rf"""(?i)(.*?)(?:\t|[;|]|(?<!\d)[,:]|[,:](?= )|,(?=\d+\.|\d$|"))[\s"]*({_NUMBER})"?""")
_SPACED = re.compile(rf"(?i)(.*\S) +({_NUMBER})")
_PHRASE_TITLES = tuple(
    name + plural for name in ("hotword", "phrase", "word", "term", "keyword", "name") for plural in ("", "s")
)
_WEIGHT_TITLES = ("weight", "boost", "score")

_Row = tuple[str, str, str]  # its place for messages, the phrase, and the weight or ""


def read_hotwords(path: Path) -> dict[str, float]:
    """Each phrase with its weight, from plain lines or from a table that has titles for both."""
    lines, hotwords = split_lines(read_plain(path)), {}
    header = find_header(lines, lambda titles: field_of(titles, _PHRASE_TITLES) and field_of(titles, _WEIGHT_TITLES))
    for place, phrase, weight in _table_rows(path, lines, header) if header else _plain_rows(path, lines):
        if re.search("[\udc80-\udcff]", phrase):
            raise InputError(f"{place}: not UTF-8; save the file in that encoding")
        if weight and not (re.fullmatch(_NUMBER, weight.lower()) and abs(_number(weight)) <= MOST_WEIGHT):
            raise InputError(f"{place}: the weight is {weight:.40}; 1 is usual, and {MOST_WEIGHT:g} the most")
        if phrase.strip():
            hotwords[" ".join(phrase.split())] = _number(weight or "1")
    if not hotwords:
        log.warning("%s: holds no hotwords", path)
    return hotwords


def _table_rows(path: Path, lines: list[str], header: Header) -> Iterator[_Row]:
    table = read_cells(path, lines, header)
    for row, cells in enumerate(table.rows()):
        record = dict(zip(table.titles, cells, strict=True))
        phrase, weight = (record.get(field_of(record, names) or "", "") for names in (_PHRASE_TITLES, _WEIGHT_TITLES))
        yield table.place(row), phrase, weight.strip()


def _plain_rows(path: Path, lines: list[str]) -> Iterator[_Row]:
    """Empty rows and # comments are skipped."""
    stripped = enumerate((line.strip(" \t;,|\ufeff") for line in lines), 1)
    rows = {number: line for number, line in stripped if any(map(str.isalnum, line)) and not line.startswith("#")}
    if long := next((number for number, line in rows.items() if len(line) > _LONGEST_LINE), None):
        raise InputError(f"{path}, line {long}: too long for a hotword; write one name or phrase a line")
    weighted = {number: match for number, line in rows.items() if (match := _WEIGHTED.fullmatch(line))}
    weighted = weighted or _spaced_weights(path, rows)
    for number, line in rows.items():
        phrase, weight = weighted[number].groups() if number in weighted else (line, "")
        phrase, place = phrase.strip(" \t;,|"), f"{path}, line {number}"
        if "\t" in phrase or ";" in phrase or ("," in phrase and not re.search(r'"|, |\d,\d', phrase)):
            raise InputError(f"{place}: {line!r:.60} is no phrase and weight; write one hotword a line")
        yield place, phrase.strip('"').removeprefix("- "), weight


def _spaced_weights(path: Path, rows: dict[int, str]) -> dict[int, re.Match[str]]:
    """A number after a space may belong to the name, as in `type 2` and `Boeing 747`.

    It is a weight if it has a sign or a decimal point, or if every line ends in a small number.
    """
    ends = {number: match for number, line in rows.items() if (match := _SPACED.fullmatch(line))}
    small = {number: match for number, match in ends.items() if abs(_number(match[2])) <= MOST_WEIGHT}
    weights = {number: match for number, match in small.items() if len(small) == len(rows) or not match[2].isdigit()}
    for lines, what in ((weights, "a weight"), (ends.keys() - weights.keys(), "part of the name")):
        if lines:
            shown = examples(repr(rows[number]) for number in sorted(lines))
            log.warning("%s: the number in %s is read as %s; a tab before each weight settles that", path, shown, what)
    return weights


def _number(text: str) -> float:
    return float(text.replace(",", "."))
