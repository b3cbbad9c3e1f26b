"""A line of a live stream: one JSON object, and what it says beside its n-best list."""

import json
from math import isnan
from typing import Any, NamedTuple

from rescorer.errors import InputError
from rescorer.formats.columns import MAX_SECONDS, Column
from rescorer.formats.decodes.records import Record, field_of
from rescorer.formats.files import to_text
from rescorer.formats.json_files import MAX_NESTING

MOST_BYTES = 1 << 20


def parse_line(name: str, line: bytes) -> Record:
    if len(line) > MOST_BYTES:
        raise InputError(f"{name}: longer than {MOST_BYTES} bytes; send fewer or shorter hypotheses")
    try:
        record = json.loads(to_text(line))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: not valid JSON ({error}); write each object whole, on one line") from None
    if not isinstance(record, dict):
        raise InputError(f'{name}: not a JSON object; write {{"id": "u1", "nbest": [{{"text": "a", "score": -1}}]}}')
    if line.count(b"[") + line.count(b"{") > MAX_NESTING and _is_deeper(record, MAX_NESTING):
        raise InputError(f"{name}: JSON is nested more than {MAX_NESTING} deep; flatten it")
    return record


def _is_deeper(value: object, most: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    return not most or any(
        _is_deeper(item, most - 1) for item in (value.values() if isinstance(value, dict) else value)
    )


class Heading(NamedTuple):
    conversation: str
    speaker: str
    start: float | None
    end: float | None
    act: str
    is_final: bool
    closes: bool  # the conversation ends with this line
    is_bare: bool  # it has no list

    @classmethod
    def of(cls, name: str, record: Record) -> "Heading":
        def given(kinds: tuple[type, ...], what: str, *names: str) -> Any:
            value = record.get(field := field_of(record, names) or "")
            if value is not None and type(value) not in kinds:
                raise InputError(f"{name}: {field} is {json.dumps(value):.40}; write {what} there")
            return value

        def text(*names: str) -> str:
            value = given((str, int), "a name", *names)
            return "" if value is None else str(value)

        def seconds(*names: str) -> float | None:
            value = given((int, float, str), "seconds", *names)
            if isinstance(value, float) and abs(value) < MAX_SECONDS or value is None:
                return value
            parsed = float(Column.of([str(value)], lambda _: name).seconds()[0])
            return None if isnan(parsed) else parsed

        start, end, duration = seconds("starttime", "start", "offset"), seconds("endtime", "end"), seconds("duration")
        if end is None and duration is not None:
            start, end = start or 0.0, (start or 0.0) + duration
        final, closes = given((bool,), "true or false", "final", "isfinal"), given((bool,), "true or false", "close")
        conversation = text("sessionid", "conversation", "conversationid", "recordingid")
        is_bare = not any(isinstance(value, list | dict) for value in record.values())
        return cls(conversation, text("speaker"), start, end, text("act"), final is not False, bool(closes), is_bare)
