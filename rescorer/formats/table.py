"""Corpus tables: a header, then a row an utterance."""

import logging
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from rescorer.conversation.corpus import Corpus, Names, utterance_id
from rescorer.conversation.who_and_when import Listing
from rescorer.errors import InputError
from rescorer.formats.columns import Column, check_times, file_title
from rescorer.formats.delimited import HEADER_WITHIN, Header, Lines, find_header, format_rows, read_cells
from rescorer.formats.fields import Spans
from rescorer.formats.outputs import TABLE, FileOutput, form_suffix
from rescorer.text import Text

log = logging.getLogger(__name__)

# A column's titles, the best first. Letter case, and what separates their words, do not count.
TITLES = {
    "text": "text words transcript transcription sentence",
    "conversation": "conversation conversation_id conv meeting meeting_id session session_id dialog dialog_id "
    "dialogue dialogue_id call call_id",
    "recording": "recording recording_id",
    "speaker": "speaker speaker_id spk",
    "start": "start start_time begin begin_time",
    "end": "end end_time stop",
    "duration": "duration",
    "act": "act dialog_act dialogue_act da",
    "utterance": "utterance utterance_id utt utt_id key id",
    "word_starts": "word_starts",
}
_TOTAL = re.compile(r"\W*(?:(?:grand )?totals?|sum)\W*", re.IGNORECASE)


def has_header(lines: list[str]) -> bool:
    """Words such as "email, text, call" in Kaldi text are no header: there, an id and a space come before them."""
    header = _header(lines)
    if header is None or header.separator == "\t" or _places(header.titles[:1]):
        return header is not None
    firsts = [line.lstrip().partition(header.separator)[0] for line in lines if header.separator in line]
    return not all(" " in cell or "\t" in cell for cell in firsts)


def _header(lines: list[str]) -> Header | None:
    """A header names two columns, or is the first line and has only "text"."""
    return find_header(lines, lambda titles: len(_places(titles)) > 1) or find_header(
        lines[:1], lambda titles: [title.lower() for title in titles] == ["text"]
    )


def _places(titles: list[str]) -> dict[str, int]:
    """Where each known column is."""
    cells = [re.sub(r"\((s|sec|seconds)\)|[\W_]", "", title.lower()) for title in titles]
    places = {}
    for name, known in TITLES.items():
        if found := [title for title in known.replace("_", "").split() if title in cells]:
            places[name] = cells.index(found[0])
    return places


def read_table(path: Path, data: bytes, text: bool, word_starts: bool) -> Listing:
    lines = Lines(data)
    if (header := _header(list(islice(lines, HEADER_WITHIN)))) is None:
        raise InputError(f"{path}: no header; begin the table with titles: conversation, speaker, start, end, text")
    table = _columns(path, lines, header)
    if "text" not in table and "utterance" in table and any(" " in cell for cell in table["utterance"].cells):
        table["text"] = table.pop("utterance")  # as chat corpora call it
    if text and "text" not in table:
        raise InputError(f"{path}, line {header.line + 1}: no column 'text'; give that title to the words' column")
    rows = len(next(iter(table.values())))
    start, end = (table[name].seconds() if name in table else np.full(rows, np.nan) for name in ("start", "end"))
    if ending := table.get("end"):
        check_times(start, end, ending)
    elif ending := table.get("duration"):
        check_times(start, end := start + ending.seconds(), ending)
    names = {name: table[name].names() for name in ("speaker", "recording", "act") if name in table}
    words = table["text"].text() if text else None
    timed = table.get("word_starts") if word_starts else None
    # A bare list of ids and words may come from anywhere. Any other table, left to itself, is one conversation.
    whole = "recording" not in table and ("speaker" in table or "utterance" not in table)
    return Listing(
        start,
        end,
        _keys(table["utterance"]) if "utterance" in table else None,
        _conversations(table["conversation"]) if "conversation" in table else None,
        names.get("speaker"),
        recording=names.get("recording"),
        text=words,
        act=names.get("act"),
        word_starts=_word_starts(timed, words) if timed and words else None,
        title=file_title(path) if whole else "",
    )


def _keys(column: Column) -> Sequence[str]:
    if re.search(r"\s", "".join(column.cells)):
        column = Column.of(list(map(utterance_id, column.cells)), column.place)
    if "" in column.cells:
        column.fail(column.cells.index(""), "no utterance id; fill the column in, or remove it")
    return column.keys()


def _conversations(column: Column) -> Names:
    """An empty cell repeats the one above, as merged cells do when a spreadsheet is saved."""
    names = column.names()
    return names.take(np.maximum.accumulate(np.where(names.known(), np.arange(len(column)), 0)))


def _word_starts(column: Column, text: Text) -> np.ndarray:
    times = column.text()
    fits = times.lengths == text.lengths
    if len(edited := np.flatnonzero(~fits & (times.lengths > 0))):
        log.warning(
            "%s: word_starts do not match the words in %d rows, and are left out there",
            column.place(edited[0]),
            len(edited),
        )

    def place(spelling: int) -> str:
        return column.place(int(np.searchsorted(times.offsets, np.argmax(times.ids == spelling), "right")) - 1)

    starts = np.full(len(text.ids), np.nan)
    rows = np.flatnonzero(fits)
    starts[text.positions(rows)] = Column.of(times.words, place).seconds()[times.take(rows).ids]
    return starts


def _columns(path: Path, lines: Lines, header: Header) -> dict[str, Column]:
    """The known columns, without the rows that are no utterances."""
    table = read_cells(path, lines, header, least=_places(header.titles).get("text", 0))
    if not (cells := {name: table.columns[at] for name, at in _places(table.titles).items()}):
        raise InputError(f"{path}, line {header.line + 1}: its titles are quoted as one cell; quote each by itself")
    kept = np.ones(len(table.line_numbers), bool)
    # A row of units or subtotals has no words, and lacks an id, or else a conversation or a speaker.
    who = (
        [cells["utterance"]] if "utterance" in cells else [cells[n] for n in ("conversation", "speaker") if n in cells]
    )
    if "text" in cells and len(wordless := np.flatnonzero(~_is_filled(cells["text"]))):
        kept[wordless] = np.all([_is_filled(column[wordless]) for column in who], axis=0)
    if len(kept) and _TOTAL.fullmatch(table.columns[0].string(-1)):
        words = cells["text"].string(-1) if "text" in cells else ""
        kept[-1] &= any(map(str.isalpha, words))  # under the words, a spreadsheet counts the rows
    rows = np.flatnonzero(kept)
    return {name: Column(column[rows], lambda row: table.place(rows[row])) for name, column in cells.items()}


def _is_filled(cells: Spans) -> np.ndarray:
    return cells.partition()[0].lengths > 0


def format_table(corpus: Corpus, separator: str = "\t") -> str:
    def spelled(times: np.ndarray) -> list[str]:
        return ["" if time != time else repr(time) for time in times.round(6).tolist()]

    table = {"utterance": corpus.keys, "conversation": corpus.conversation.tolist(), "speaker": corpus.speaker.tolist()}
    if not np.isnan(corpus.start).all():
        table |= {"start": spelled(corpus.start), "end": spelled(corpus.end)}
    if corpus.act is not None:
        table["act"] = corpus.act.tolist()
    if corpus.text is not None:
        table["text"] = [" ".join(words) for words in corpus.text]
        if corpus.word_starts is not None:
            rows = map(spelled, np.split(corpus.word_starts, corpus.text.offsets[1:-1])[: len(corpus)])
            table["word_starts"] = [" ".join(time or "nan" for time in row) if any(row) else "" for row in rows]
    return format_rows([table, *zip(*table.values(), strict=True)], separator)


def write_table(corpus: Corpus, path: Path, output: FileOutput = TABLE) -> None:
    """It replaces only a file that was written as the same kind of `output`."""
    output.write_text(path, format_table(corpus, "," if form_suffix(path) == ".csv" else "\t"))
