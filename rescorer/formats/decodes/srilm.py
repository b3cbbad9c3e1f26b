"""SRILM's n-best lists: a file for each utterance, in any of the three forms of its nbest-format(5)."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from rescorer.conversation.segments import Word
from rescorer.errors import InputError
from rescorer.formats.columns import split_words
from rescorer.formats.decodes.base import NON_WORDS, file_id
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.decodes.numbers import match_lines, read_numbers, replace_numbers
from rescorer.formats.decodes.score_units import Totals
from rescorer.formats.fields import Spans
from rescorer.formats.files import create, read_bytes, to_bytes, to_text
from rescorer.text import Text, offsets_of

LOG10 = math.log(10)
BYTELOG = 1024 * math.log(1.0001)
LM_WEIGHT = 8  # SRILM's default
_TIMED_UNIT = re.compile(
    rb"(?<!\S)(\S++)\s++\(\s++st:\s++(\d++\.?\d*+)\s++et:\s++(\d++\.?\d*+)"
    rb"\s++g:\s++([-+]?\d++\.?\d*+(?:e[-+]?\d++)?)\s[^()]*+\)\s*+"
)


@dataclass(frozen=True)
class _File:
    header: bytes  # with none, there are acoustic and LM scores in log10; else one total in bytelogs
    lines: Spans
    fields: Spans  # the scores to replace


class SrilmLists(ListDecode[list[_File]]):
    is_ranked_anew = True

    def __init__(self, name: str, path: Path, files: list[Path]) -> None:
        super().__init__(name, [path, *files])
        self.files, self.is_directory = files, path.is_dir()
        self.acoustic_scale = 1 / LM_WEIGHT

    def _load(self, part: int) -> Lists[list[_File]]:
        files, rows, graph, acoustic = zip(*map(_read_file, self.files), strict=True)
        keys = [file_id(path, "nbest|score|scores|txt") for path in self.files]
        text = Text.from_rows(words for hypotheses in rows for words in hypotheses)
        first = offsets_of(list(map(len, rows)))
        if all(file.header for file in files if len(file.lines)):
            return Lists.of_totals(
                keys, text, Totals.of(-np.concatenate(graph), text, first, None, "sums"), list(files)
            )
        return Lists(keys, first, text, np.concatenate(graph), np.concatenate(acoustic), list(files))

    def timed_hypotheses(self) -> Iterator[list[list[Word]]]:
        """For each list. Only NBestList2.0 has any."""
        for file in self._lists(1).source:
            lines = file.lines.strings() if b"NBestList2.0" in file.header else []
            units = (_word_units(to_bytes(line.partition(")")[2])) for line in lines)
            timed = ([Word(to_text(unit[1]), float(unit[2]), float(unit[3])) for unit in row] for row in units)
            yield [[word for word in row if word.text not in NON_WORDS] for row in timed]

    def _save(self, out: str, part: int, lists: Lists[list[_File]], new: NewCosts) -> None:
        ranking = new.ranking
        for path, file, (begin, end) in zip(self.files, lists.source, pairwise(lists.first), strict=True):
            ranked = ranking[begin:end]
            scores = new.score[ranked] if lists.totals else -new.graph[ranked]
            scores /= BYTELOG if file.header else LOG10
            lines, fields = file.lines[ranked - begin], file.fields[ranked - begin]
            data = replace_numbers(lines, fields, scores)
            if b"NBestList2.0" in file.header:
                changes = scores - read_numbers(path, fields)
                data = b"".join(map(_with_lm_change, data.splitlines(keepends=True), changes.tolist()))
            with create(Path(out, path.name) if self.is_directory else Path(out)) as stream:
                stream.write(file.header + data)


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
    rows = []
    for row, (start, end) in enumerate(zip(lines.starts.tolist(), lines.ends.tolist(), strict=True)):
        if _TIMED_UNIT.sub(b"", line := lines.data[start:end]).strip():
            raise InputError(f"{path}:{lines.line_number(row)}: a word lacks its ( st: et: g: a: ); mend the line")
        rows.append([to_text(word[1]) for word in _word_units(line)])
    return rows


def _word_units(line: bytes) -> list[re.Match[bytes]]:
    """Phones and states are listed like words, and told apart by lying within the word before."""
    words, last_end = [], -1.0
    for unit in _TIMED_UNIT.finditer(line):
        if float(unit[3]) > last_end and float(unit[2]) >= last_end:
            words.append(unit)
            last_end = float(unit[3])
    return words


def _with_lm_change(line: bytes, change: float) -> bytes:
    """SRILM adds up the words' g: and a: and ignores the total, so the last word's g: takes the change too."""
    head, mark, rest = line.partition(b")")
    if not (words := _word_units(rest)) or not 1e-6 < abs(change) < math.inf:
        return line
    return (
        head + mark + rest[: words[-1].start(4)] + b"%.9g" % (float(words[-1][4]) + change) + rest[words[-1].end(4) :]
    )
