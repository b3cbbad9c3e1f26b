"""Hypotheses as named fields, from JSON or from a table: which field is the id, the text, and each score."""

import math
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, TypeVar

import numpy as np

from rescorer.errors import InputError, examples
from rescorer.formats.decodes.base import utterance_id
from rescorer.formats.decodes.lists import Lists
from rescorer.formats.decodes.score_units import Totals
from rescorer.text import Text, offsets_of

# Field names, the best first. Letter case and what separates their words do not count.
ID = ("uttid", "utteranceid", "utt", "utterance", "segmentid", "cutid", "id", "key")
AUDIO = ("audiofilepath", "audiopath", "audio", "wav", "path", "file")
TEXT = ("hyp", "hypothesis", "rectext", "predtext", "text", "transcript", "sentence", "words")
TOTAL = (
    "score",
    "totalscore",
    "totscore",
    "total",
    "sequencescore",
    "sequencesscore",
    "sumlogprob",
    "logprob",
    "cost",
    "totalcost",
)
AVERAGE = "avglogprob"
TOKENS = ("numtokens", "ntokens", "tokencount", "tokens", "tokenids", "sequencesids")
_PART = re.compile(r"(.+?)(score|logprob|cost)")
_ACOUSTIC, _GRAPH = ("am", "ac", "acoustic"), ("lm", "graph", "ngram", "ngramlm")
_WHISPER_TAG = re.compile(r"<\|[^|<>\s]*\|>")

Record = dict[str, Any]
Source = TypeVar("Source")


@lru_cache(1024)
def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def field_of(record: Iterable[str], names: Sequence[str]) -> str | None:
    """The first of these names that the record has, as the record spells it."""
    spelled = {plain(field): field for field in record}
    return next((spelled[name] for name in names if name in spelled), None)


def is_score(field: str) -> bool:
    return plain(field) in TOTAL or bool(_PART.fullmatch(plain(field)))


def id_of(record: Record) -> str | None:
    """The record's id, or else the name of its audio file."""
    key = record.get(field_of(record, ID) or "")
    if not isinstance(key, str | int):
        audio = record.get(field_of(record, AUDIO) or "")
        key = PurePosixPath(audio.replace("\\", "/")).stem if isinstance(audio, str) else ""
    return utterance_id(str(key)) or None


class Fields:
    """The meaning of the fields, which the first hypothesis settles for all."""

    def __init__(self, name: str, first: Record) -> None:
        self.name = name
        text, self.total = field_of(first, TEXT), field_of(first, (*TOTAL, AVERAGE))
        self.nested = "scores" if isinstance(first.get("scores"), dict) else None
        if self.nested:
            self.parts = list(first[self.nested])
        else:
            self.parts = [field for field in first if is_score(field) and plain(field) not in (*TOTAL, AVERAGE)]
            self.parts = [field for field in self.parts if not isinstance(first[field], list | dict | None)]
        if text is None or not (self.total or self.parts):
            raise InputError(f"{name}: hypotheses have the fields {examples(first, 6)}; give each a text and a score")
        self.text, self.tokens = text, field_of(first, TOKENS)

    def lists(self, keys: list[str], groups: list[list[Record]], source: Source) -> Lists[Source]:
        named = [(key, record) for key, group in zip(keys, groups, strict=True) for record in group]
        text = Text.from_rows(self._words(*pair) for pair in named)
        if re.search("[\ud800-\udc7f\udd00-\udfff]", "".join(text.words + keys)):
            raise InputError(f"{self.name}: a word or id holds half a character (\\ud800 to \\udfff); write it whole")

        def costs(field: str, within: str | None = None) -> np.ndarray:
            values = [self._number(key, record.get(within) if within else record, field) for key, record in named]
            return np.array(values, float) * _sign(field)

        extra, acoustic = {field: costs(field, self.nested) for field in self.parts}, np.zeros(len(named))
        first = offsets_of(list(map(len, groups)))
        if self.total:
            is_average = plain(self.total) == AVERAGE
            tokens = self._token_counts([record for _, record in named])
            if is_average:  # Whisper averages over the tokens and the end of text
                tokens = (text.lengths if tokens is None else tokens) + 1
            totals = Totals.of(-costs(self.total), text, first, tokens)
            return Lists(
                keys, first, text, acoustic, acoustic, source, extra, totals, "means" if is_average else "auto"
            )
        stems = {_PART.sub(r"\1", plain(field)): field for field in self.parts}
        if found := [stems[stem] for stem in _ACOUSTIC if stem in stems]:
            acoustic = extra.pop(found[0])
        if language := [stems[stem] for stem in _GRAPH if stem in stems]:
            graph = extra.pop(language[0])
        else:
            graph = np.zeros(len(named))
        if not found:  # one of the others is the recogniser's own, and must count before any tuning
            graph = sum(extra.values(), graph)
        return Lists(keys, first, text, graph, acoustic, source, extra)

    def with_total(self, record: Record, score: float) -> Record:
        field = self.total or "score"
        return record | {field: float(f"{-_sign(field) * score:.9g}")}

    def _words(self, key: str, record: Record) -> list[str]:
        text = record.get(self.text)
        if isinstance(text, list) and all(isinstance(word, str) for word in text):
            text = " ".join(text)
        if not isinstance(text, str):
            raise InputError(f"{self.name}: a hypothesis of {key} has no {self.text!r} in words; give each one")
        return _WHISPER_TAG.sub(" ", text).split()

    def _token_counts(self, records: list[Record]) -> np.ndarray | None:
        values = (record.get(self.tokens or "") for record in records)
        try:
            return np.array([len(value) if isinstance(value, list) else int(str(value)) for value in values], np.int64)
        except (TypeError, ValueError, OverflowError):
            return None

    def _number(self, key: str, record: Any, field: str) -> float:
        value = record.get(field) if isinstance(record, dict) else None
        try:
            number = float(value.replace(",", ".").replace("\N{MINUS SIGN}", "-") if isinstance(value, str) else value)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if math.isnan(number) or isinstance(value, bool):
            raise InputError(f"{self.name}: a hypothesis of {key} has {field} = {value!r:.40}; write a number there")
        return number


def _sign(field: str) -> int:
    return 1 if plain(field).endswith("cost") else -1
