"""ARPA files: n-grams with their probabilities and back-off weights, as base-10 logs."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, NoReturn

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.fields import Spans
from rescorer.formats.files import to_bytes
from rescorer.formats.outputs import ARPA
from rescorer.ngram.automaton import MAX_NGRAMS, MAX_ORDER
from rescorer.ngram.backoff import BOS, EOS, LN_10, BackoffLM
from rescorer.ngram.trie import Ngrams, RepeatedNgram, from_ngrams, to_ngrams, with_markers
from rescorer.text import offsets_of

log = logging.getLogger(__name__)

_DATA = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|[\r\n])[ \t]*\\data\\[ \t]*[\r\n]", re.IGNORECASE)
_COUNT = re.compile(r"\s*ngram\s+(\d{1,9})\s*=\s*(\d{1,18})\s*", re.IGNORECASE)
_ROUNDING = 1e-4  # some toolkits write a probability of 1 as a log just above 0
_LINES_AT_ONCE = 100_000


def is_arpa(data: bytes) -> bool:
    return _DATA.search(data) is not None


def parse_arpa(data: bytes, path: Path, unk: str | None = None) -> BackoffLM:
    """Each step frees its arrays before the next begins: touching new memory takes as long as the parsing does."""
    numbers, rest, sizes = _ngram_lines(data, path)
    places = numbers.starts

    def refuse(row: int, problem: str) -> NoReturn:
        line = Spans(data, places, places).line_number(row)
        raise InputError(f"{path}:{line}: {Spans.lines(data).string(line - 1)[:80]!r} {problem}")

    words, orders = _ngrams(numbers, rest, sizes, path, refuse)
    del numbers, rest
    try:
        return from_ngrams(with_markers(words), orders, words.index(unk) if unk in words else -1)
    except RepeatedNgram as error:
        refuse(sum(sizes[: error.order - 1]) + error.row, "is listed again with other values; keep one of the two")


def _ngram_lines(data: bytes, path: Path) -> tuple[Spans, Spans, list[int]]:
    """The first field and the rest of each n-gram's line, and how many there are of each order."""
    lines = Spans.lines(data)
    numbers, rest = lines.partition()
    sections = _sections(lines, numbers, path)
    rows, sizes = np.concatenate(sections), list(map(len, sections))
    if len(rows) > MAX_NGRAMS:
        raise InputError(f"{path}: more than {MAX_NGRAMS:,} n-grams; prune the model")
    del lines, sections
    numbers = numbers[rows]
    return numbers, rest[rows], sizes


def _ngrams(
    numbers: Spans, rest: Spans, sizes: list[int], path: Path, refuse: Callable[[int, str], NoReturn]
) -> tuple[list[str], list[Ngrams]]:
    lengths = np.arange(1, len(sizes) + 1, dtype=np.int8).repeat(sizes)
    text, rest = rest.leading_words(lengths)
    log_probabilities, log_backoffs = _logs(numbers), _logs(rest)
    if (bad := (text.lengths != lengths) | ~(log_probabilities < np.inf) | ~(log_backoffs < np.inf)).any():
        row = int(bad.argmax())
        refuse(row, f"is not a log probability, {lengths[row]} word(s) and an optional back-off weight; mend the line")
    if (bad := log_probabilities > _ROUNDING).any():
        refuse(int(bad.argmax()), "has a probability above 1; the first column must be a base-10 log")

    # Ids are given in order of appearance, so the words that have a unigram come first.
    listed = int(text.ids[: sizes[0]].max(initial=-1)) + 1
    if EOS not in text.words[:listed]:
        raise InputError(f"{path}: there is no unigram for {EOS}; estimate the model with sentence markers")
    for word in range(listed, len(text.words)):
        if text.words[word] != BOS:
            row = int(np.searchsorted(text.offsets, (text.ids == word).argmax(), "right")) - 1
            refuse(row, f"has the word {text.words[word]!r}, which has no unigram; add one, or make the file again")

    bounds = offsets_of(sizes)
    costs, backoff_costs = _costs(log_probabilities), _costs(log_backoffs)
    return text.words, [
        Ngrams(text.ids[text.offsets[a] : text.offsets[b]].reshape(-1, n), costs[a:b], backoff_costs[a:b])
        for n, (a, b) in enumerate(zip(bounds[:-1], bounds[1:], strict=True), 1)
    ]


def _sections(lines: Spans, first_fields: Spans, path: Path) -> list[np.ndarray]:
    """Which lines hold the n-grams of each order."""
    filled = np.flatnonzero(first_fields.starts < first_fields.ends)
    marks = np.flatnonzero(np.frombuffer(lines.data, np.uint8)[first_fields.starts[filled]] == ord("\\"))
    titles = [title.strip().lower() for title in lines[filled[marks]].strings()]
    if "\\data\\" not in titles:
        raise InputError(f"{path}: there is no \\data\\ line; give an ARPA file")
    first = titles.index("\\data\\")
    if "\\end\\" not in titles[first:]:
        raise InputError(f"{path}: the ARPA file stops before its \\end\\ line; copy or make it again")
    last = titles.index("\\end\\", first)
    if not 1 <= last - first - 1 <= MAX_ORDER:
        raise InputError(f"{path}: there are {last - first - 1} n-gram sections; give an order from 1 to {MAX_ORDER}")
    header, *sections = (filled[marks[i] + 1 : marks[i + 1]] for i in range(first, last))
    for order, title in enumerate(titles[first + 1 : last], 1):
        if title != f"\\{order}-grams:":
            line = filled[marks[first + order]] + 1
            raise InputError(f"{path}:{line}: expected \\{order}-grams: but found {title[:80]!r}; mend the line")
    for row, line in zip(header, lines[header].strings(), strict=True):
        if not (match := _COUNT.fullmatch(line)):
            raise InputError(f"{path}:{row + 1}: expected a count like 'ngram 1=5' but found {line[:80]!r}; mend it")
        order, declared = int(match[1]), int(match[2])
        found = len(sections[order - 1]) if 1 <= order <= len(sections) else 0
        # Kaldi's recipes filter lines out without mending the header, so only a whole order counts as lost.
        if declared and not found:
            raise InputError(f"{path}:{row + 1}: {declared} {order}-grams are declared but absent; make the file again")
        if declared != found:
            log.warning("%s: %d %d-grams are declared but %d listed; using those", path, declared, order, found)
    return sections


def _logs(fields: Spans) -> np.ndarray:
    logs = fields.floats(empty=0)
    if len(unread := np.flatnonzero(np.isnan(logs))):
        # Programs that print numbers in the user's locale write decimal commas.
        logs[unread] = Spans(fields.data.replace(b",", b"."), fields.starts, fields.ends)[unread].floats()
    return logs


def _costs(logs: np.ndarray) -> np.ndarray:
    logs[np.isneginf(logs)] = -99
    return np.multiply(logs.clip(-1e5, 1e5, out=logs), -LN_10, out=np.empty(len(logs), np.float32))


def write_arpa(lm: BackoffLM, path: Path | str) -> None:
    """Gzipped if the name ends in .gz."""
    with ARPA.create(path) as file:
        dump_arpa(lm, file)


def dump_arpa(lm: BackoffLM, file: IO[bytes]) -> None:
    orders = list(to_ngrams(lm))
    words = np.array(lm.words, object)
    file.write(b"\\data\\\n")
    file.writelines(b"ngram %d=%d\n" % (n, len(ngrams.ids)) for n, ngrams in enumerate(orders, 1))
    for n, ngrams in enumerate(orders, 1):
        file.write(b"\n\\%d-grams:\n" % n)
        _write_ngrams(file, words, ngrams, with_backoff=n < len(orders))
    file.write(b"\n\\end\\\n")


def _write_ngrams(file: IO[bytes], words: np.ndarray, ngrams: Ngrams, with_backoff: bool) -> None:
    line = "%.7g\t" + " ".join(["%s"] * ngrams.ids.shape[1]) + ("\t%.7g\n" if with_backoff else "\n")
    for first in range(0, len(ngrams.ids), _LINES_AT_ONCE):
        ids, costs, backoff_costs = (column[first : first + _LINES_AT_ONCE] for column in ngrams)
        columns = [0 - costs.astype(float) / LN_10, words[ids], 0 - backoff_costs.astype(float) / LN_10]
        cells = np.column_stack(columns if with_backoff else columns[:2])
        file.write(to_bytes(line * len(ids) % tuple(cells.ravel().tolist())))
