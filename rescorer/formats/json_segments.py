"""Segments as JSON objects: SegLST (meeteval, CHiME) and lhotse's supervisions."""

from pathlib import Path
from typing import Any

import numpy as np

from rescorer.conversation.corpus import Names
from rescorer.conversation.who_and_when import Listing
from rescorer.errors import InputError, examples
from rescorer.formats.columns import Column, check_times
from rescorer.formats.json_files import read_json_records


def read_json_segments(path: Path, data: bytes, text: bool) -> Listing:
    records = read_json_records(path, data)

    def place(row: int) -> str:
        return f"{path}, segment {row + 1}"

    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f"{place(row)}: not a JSON object; give SegLST or lhotse supervisions")

    def column(*names: str) -> Column | None:
        name = next((name for name in names if any(record.get(name) is not None for record in records)), None)
        if name is None:
            return None
        cells = [_cell(record.get(name)) for record in records]
        if None in cells:
            raise InputError(f"{place(cells.index(None))}: '{name}' is nested too deep; give a string or a number")
        return Column.of([cell or "" for cell in cells], place)

    def names(*titles: str) -> Names | None:
        found = column(*titles)
        return found.names() if found else None

    def seconds(*titles: str) -> np.ndarray:
        found = column(*titles)
        return found.seconds() if found else np.full(len(records), np.nan)

    conversation, recording = names("session_id", "conversation"), names("recording_id")
    words, keys = column("words", "text"), column("id", "utterance")
    if records and not (conversation or recording or keys) or "supervisions" in next(iter(records), {}):
        raise InputError(
            f"{path}: its objects have the keys {examples(records[0], 6)}; give SegLST (session_id, speaker, words) "
            "or lhotse supervisions (id, recording_id, text)"
        )
    if records and text and not words:
        raise InputError(f"{path}: no segment has 'words' or 'text'; give a file with transcripts")
    start, end = seconds("start_time", "start"), seconds("end_time", "end")
    end = np.where(np.isnan(end), start + seconds("duration"), end)
    check_times(start, end, Column.of([], place))
    return Listing(
        start,
        end,
        keys.keys() if keys and (recording or len(set(keys.cells)) == len(keys)) else None,
        conversation,
        names("speaker"),
        recording=recording,
        channel=names("channel"),
        text=words.text() if words and text else None,
        act=names("act"),
    )


def _cell(value: Any) -> str | None:
    """Words and channels also come as lists. None for what is nested any deeper."""
    items = value if isinstance(value, list) else [] if value is None else [value]
    if any(isinstance(item, list | dict) for item in items):
        return None
    return " ".join(map(str, items)).encode("utf-8", "replace").decode()  # JSON can spell half a character
