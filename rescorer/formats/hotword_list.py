"""A list of hotwords: a name or phrase a line, and perhaps its weight."""

import logging
import re
from pathlib import Path

from rescorer.errors import InputError, examples
from rescorer.formats.columns import read_plain, split_lines

log = logging.getLogger(__name__)

MOST_WEIGHT = 10.0

_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d+)?"
# As a table or another recogniser's list has it. `10:30` and `1,000` are no weights.
_WEIGHTED = re.compile(rf"""(?i)(.*?)(?:\t|[;|]|(?<!\d)[,:]|[,:](?= )|,(?=\d+\.|\d$|"))[\s"]*({_NUMBER})"?""")
_SPACED = re.compile(rf"(?i)(.*\S) +({_NUMBER})")
_TITLES = re.compile(r"(?i)\W*(hot ?word|word|phrase|term|name|keyword)s?\W+(weight|boost|score)s?\W*")


def read_hotwords(path: Path) -> dict[str, float]:
    """Each phrase with its weight. Empty rows, # comments, and a header with what stands above it are skipped."""
    lines = [line.strip(" \t;,|\ufeff") for line in split_lines(read_plain(path))]
    header = next((number for number, line in enumerate(lines, 1) if _TITLES.fullmatch(line)), 0)
    rows = {
        number: line
        for number, line in enumerate(lines[header:], header + 1)
        if any(map(str.isalnum, line)) and not line.startswith("#") and not _TITLES.fullmatch(line)
    }
    if long := next((number for number, line in rows.items() if len(line) > 500), None):
        raise InputError(f"{path}, line {long}: too long for a hotword; write one name or phrase a line")
    marked = {number: match for number, line in rows.items() if (match := _WEIGHTED.fullmatch(line))}
    spaced = {} if marked else _spaced_weights(path, rows)
    hotwords = {}
    for number, line in rows.items():
        match = marked.get(number) or spaced.get(number)
        phrase, weight = (match[1].strip(" \t;,|"), _number(match[2])) if match else (line, 1.0)
        if "\udc80" <= max(phrase, default="") <= "\udcff":
            raise InputError(f"{path}, line {number}: not UTF-8; save the file in that encoding")
        if "\t" in phrase or ";" in phrase or ("," in phrase and not re.search(r'"|, |\d,\d', phrase)):
            raise InputError(f"{path}, line {number}: {line!r:.60} is no phrase and weight; write one hotword a line")
        if abs(weight) > MOST_WEIGHT:
            raise InputError(
                f"{path}, line {number}: the weight is {weight:g}; 1 is usual, and {MOST_WEIGHT:g} the most"
            )
        hotwords[" ".join(phrase.strip('"').removeprefix("- ").split())] = weight
    if not hotwords:
        log.warning("%s: holds no hotwords", path)
    return hotwords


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
