"""SRILM's n-best lists: a file for each utterance, in any of the three forms of its nbest-format(5)."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.columns import split_words
from rescorer.formats.decodes.base import file_id
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.decodes.numbers import match_lines, read_numbers, replace_numbers
from rescorer.formats.fields import Spans
from rescorer.formats.files import create, read_bytes
from rescorer.text import Text, offsets_of

LOG10 = math.log(10)
BYTELOG = 1024 * math.log(1.0001)
LM_WEIGHT = 8  # SRILM's default
_TIMED_UNIT = re.compile(r"(?<!\S)(\S++)\s++\(\s++st:\s++(\d++\.?\d*+)\s++et:\s++(\d++\.?\d*+)\s[^()]*+\)\s*+")


@dataclass(frozen=True)
class _File:
    header: bytes  # with none, there are acoustic and LM scores in log10; else one total in bytelogs
    lines: Spans
    fields: Spans  # the scores to replace


class SrilmLists(ListDecode[list[_File]]):
    def __init__(self, name: str, path: Path, files: list[Path]) -> None:
        super().__init__(name, [path, *files])
        self.files, self.is_directory = files, path.is_dir()
        self.acoustic_scale = 1 / LM_WEIGHT

    def _load(self, part: int) -> Lists[list[_File]]:
        files, rows, graph, acoustic = zip(*map(_read_file, self.files), strict=True)
        keys = [file_id(path, "nbest|score|scores|txt") for path in self.files]
        text = Text.from_rows(words for hypotheses in rows for words in hypotheses)
        first = offsets_of(list(map(len, rows)))
        return Lists(keys, first, text, np.concatenate(graph), np.concatenate(acoustic), list(files))

    def _save(self, out: str, part: int, lists: Lists[list[_File]], new: NewCosts) -> None:
        ranking = new.ranking
        for path, file, (begin, end) in zip(self.files, lists.source, pairwise(lists.first), strict=True):
            ranked = ranking[begin:end]
            scores = new.graph[ranked] / -(BYTELOG if file.header else LOG10)
            with create(Path(out, path.name) if self.is_directory else Path(out)) as stream:
                stream.write(
                    file.header + replace_numbers(file.lines[ranked - begin], file.fields[ranked - begin], scores)
                )


def _read_file(path: Path) -> tuple[_File, list[list[str]], np.ndarray, np.ndarray]:
    """The file, and each hypothesis's words, graph cost and acoustic cost."""
    lines = Spans.lines(read_bytes(path)).filled()
    if len(lines) and (form := lines.string(0).strip()) in ("NBestList1.0", "NBestList2.0"):
        lines = lines[1:]
        fields, words = match_lines(
            path, lines, rb"\s*+\(\s*+([^\s)]++)\s*+\)(.*)", "a score in parentheses, then words"
        )
        rows = [split_words(line) for line in words.strings()] if form == "NBestList1.0" else _timed_words(path, words)
        header = lines.data[: lines.starts[0]] if len(lines) else lines.data
        return _File(header, lines, fields), rows, -BYTELOG * read_numbers(path, fields), np.zeros(len(lines))

    expected = "an acoustic score, an LM score, the number of words, then words"
    acoustic, fields, counts, words = match_lines(path, lines, rb"\s*+(\S++)\s++(\S++)\s++(\d++)(\s.*|)", expected)
    rows = [split_words(line) for line in words.strings()]
    for row in np.flatnonzero(counts.integers() > np.array(list(map(len, rows)), int) + 2)[:1]:  # <s>, </s> may count
        raise InputError(f"{path}:{lines.line_number(row)}: fewer words than the line says; copy the file again")
    return _File(b"", lines, fields), rows, -LOG10 * read_numbers(path, fields), -LOG10 * read_numbers(path, acoustic)


def _timed_words(path: Path, lines: Spans) -> list[list[str]]:
    """Phones and states are listed like words, and told apart by lying within the word before."""
    rows = []
    for row, line in enumerate(lines.strings()):
        if _TIMED_UNIT.sub("", line).strip():
            raise InputError(f"{path}:{lines.line_number(row)}: a word lacks its ( st: et: g: a: ); mend the line")
        words, last_end = [], -1.0
        for unit, start, end in _TIMED_UNIT.findall(line):
            if float(end) > last_end and float(start) >= last_end:
                words.append(unit)
                last_end = float(end)
        rows.append(words)
    return rows
