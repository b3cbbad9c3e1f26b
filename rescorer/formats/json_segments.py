"""Utterances as JSON objects: SegLST, lhotse's supervisions, NeMo's manifests, Whisper's segments and n-best lists."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rescorer.conversation.corpus import Names
from rescorer.conversation.segments import Segment, Word
from rescorer.conversation.timed_words import respaced
from rescorer.conversation.who_and_when import Listing
from rescorer.errors import InputError, examples
from rescorer.formats.columns import Column, check_times, file_title, split_words
from rescorer.formats.decodes.json_lists import json_line
from rescorer.formats.decodes.json_shapes import Found, Search
from rescorer.formats.decodes.records import RECOGNISED, Record, audio_name, field_of, id_of, own_id, segments_of
from rescorer.formats.json_files import read_json_records
from rescorer.text import Text


@dataclass(frozen=True)
class _Records:
    records: list[Record]
    place: Callable[[int], str]

    def column(self, *names: str) -> Column | None:
        """Of the first of these fields that any record has."""
        name = next((name for name in names if any(record.get(name) is not None for record in self.records)), None)
        if name is None:
            return None
        cells = [_cell(record.get(name)) for record in self.records]
        if None in cells:
            raise InputError(f"{self.place(cells.index(None))}: '{name}' is nested too deep; give a string or a number")
        return Column.of([cell or "" for cell in cells], self.place)

    def names(self, *fields: str) -> Names | None:
        found = self.column(*fields)
        return found.names() if found else None

    def seconds(self, *fields: str) -> np.ndarray:
        found = self.column(*fields)
        return found.seconds() if found else np.full(len(self.records), np.nan)


def find_lists(records: list[Any]) -> list[Found]:
    """The file's n-best lists. Segments that merely have a score are none."""
    search = Search("")
    try:
        search.visit(records[0] if len(records) == 1 and isinstance(records[0], dict) else records, [])
    except InputError:  # scored segments without ids, or lists too broken to say who spoke when
        return []
    return search.found if any(found.taken or len(found.hypotheses) > 1 for found in search.found) else []


def read_json_segments(path: Path, data: bytes, text: bool, recognised: bool = False) -> Listing:
    """With `recognised`, a field such as NeMo's `pred_text` is read in place of the reference beside it."""
    records = read_json_records(path, data)
    lists = find_lists(records)
    is_whispers = segment_records(records) is not None
    if lists:
        records = [found.record or found.hypotheses[0] for found in lists]
    elif is_whispers:
        records = records[0]["segments"]
    table = _Records(records, lambda row: f"{path}, segment {row + 1}")
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f"{table.place(row)}: not a JSON object; give SegLST or lhotse supervisions")
    first: Record = next(iter(records), {})
    is_manifest = "audio_filepath" in first

    conversation, speaker = table.names("session_id", "conversation"), table.names("speaker")
    recording = Names.of(list(map(audio_name, records))) if is_manifest else table.names("recording_id")
    start = np.nan_to_num(table.seconds("offset")) if is_manifest else table.seconds("start_time", "start")
    end, duration = table.seconds("end_time", "end"), table.seconds("duration")
    end = np.where(np.isnan(end), start + duration, end)
    check_times(start, end, Column.of([], table.place))
    if lists:
        ids = segments_of([found.key for found in lists], records)[0]
    elif is_manifest:
        entries = [each | {"offset": start[row], "duration": duration[row]} for row, each in enumerate(records)]
        ids = segments_of(list(map(id_of, entries)), entries)[0]
    else:
        ids = list(map(own_id, records))
    keys = Column.of([_cell(key) or "" for key in ids], table.place) if all(ids) else None
    if records and not (conversation or recording or keys or is_whispers) or "supervisions" in first:
        raise InputError(
            f"{path}: its objects have the keys {examples(first, 6)}; give SegLST (session_id, speaker, words), "
            "lhotse supervisions (id, recording_id, text), a NeMo manifest, or Whisper's segments"
        )
    if text and lists and not ("text" in first and (is_manifest or field_of(first, RECOGNISED))):
        raise InputError(f"{path}: holds n-best lists, and no references; give a file with the true transcripts")
    words, word_starts = _words(table, path, recognised) if text and records else (None, None)
    return Listing(
        start,
        end,
        keys.keys() if keys and (recording or lists or len(set(keys.cells)) == len(keys)) else None,
        conversation,
        speaker,
        recording=recording,
        channel=table.names("channel"),
        text=words,
        act=table.names("act"),
        word_starts=word_starts,
        title=file_title(path) if is_whispers or lists and speaker and not recording else "",
    )


def _words(table: _Records, path: Path, recognised: bool) -> tuple[Text, np.ndarray | None]:
    """The transcripts, and when each word starts if the segments say so."""
    if not any(map(_timed_words, table.records)):
        hypothesis = field_of(table.records[0], RECOGNISED) if recognised else None
        if not (column := table.column(hypothesis or "words", "text")):
            raise InputError(f"{path}: no segment has 'words' or 'text'; give a file with transcripts")
        return column.text(), None
    texts = table.column("text")
    rows, starts = [], []
    for row, record in enumerate(table.records):
        timed = _timed_words(record)
        spellings = list(map(_spelling, timed))
        rows.append(split_words(texts.cells[row] if texts else " ".join(spellings)))
        spans = respaced(rows[-1], spellings) or [None] * len(rows[-1])  # edited text gets no times
        starts += [span and timed[span.start].get("start") for span in spans]
    words = Text.from_rows(rows)
    cells = _Records(
        [{"start": start} for start in starts], lambda at: table.place(int(words.offsets.searchsorted(at, "right")) - 1)
    )
    return words, cells.seconds("start")


def _timed_words(record: Record) -> list[Record]:
    words = record.get("words")
    return words if isinstance(words, list) and all(isinstance(word, dict) for word in words) else []


def timed_words(record: Record) -> list[Word]:
    """The words of a segment or a hypothesis, if it lists them with times. Vosk calls them its `result`."""

    def number(word: Record, *names: str) -> float | None:
        try:
            value = float(str(word.get(field_of(word, names) or "")).removesuffix("s"))  # Google writes "1.5s"
        except ValueError:
            return None
        return value if 0 <= value < 1e9 else None

    words = []
    for word in _timed_words(record) or _timed_words({"words": record.get("result")}) or _parallel_words(record):
        sure = number(word, "probability", "confidence", "conf")
        times = number(word, "start", "starttime"), number(word, "end", "endtime")
        words.append(Word(_spelling(word), *times, sure if sure is None or sure <= 1 else None))
    return words if any(word.start is not None for word in words) else []


def segment_records(records: list[Any]) -> list[Any] | None:
    """The segments of a file that Whisper or WhisperX wrote."""
    is_whispers = len(records) == 1 and isinstance(records[0], dict) and isinstance(records[0].get("segments"), list)
    return records[0]["segments"] if is_whispers else None


def seglst_text(segments: list[Segment]) -> str:
    """A segment a line. What is not known is left out."""
    lines = []
    for segment in segments:
        record: Record = {"session_id": segment.conversation, "speaker": segment.speaker, "segment_id": segment.key}
        if segment.start is not None:
            record |= {"start_time": segment.start, "end_time": segment.end}
        record |= {"words": segment.text} | ({"act": segment.act} if segment.act else {})
        if segment.start is not None:
            record["word_times"] = [[word.start, word.end] for word in segment.words]
        if any(word.confidence is not None for word in segment.words):
            record["word_confidences"] = [word.confidence for word in segment.words]
        lines.append(json_line(record).decode().rstrip("\n"))
    return "[\n" + ",\n".join(lines) + "\n]\n"


def _parallel_words(record: Record) -> list[Record]:
    """As `seglst_text` writes them. There are none once words were added or taken out."""
    try:
        texts = split_words(record["words"])
        rows = zip(texts, record["word_times"], record.get("word_confidences", [None] * len(texts)), strict=True)
        return [{"word": text, "start": start, "end": end, "confidence": sure} for text, (start, end), sure in rows]
    except (KeyError, AttributeError, TypeError, ValueError):
        return []


def _spelling(word: Record) -> str:
    return _cell(word.get("word", word.get("text"))) or ""


def _cell(value: Any) -> str | None:
    """Words and channels also come as lists. None for what is nested any deeper."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    if any(isinstance(item, list | dict) for item in items):
        return None
    return " ".join(map(str, items)).encode("utf-8", "replace").decode()  # JSON can spell half a character
