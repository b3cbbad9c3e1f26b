"""Hypotheses as named fields, from JSON or from a table: which field is the id, the text, and each score."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any, TypeVar

import numpy as np

from rescorer.conversation.corpus import utterance_id
from rescorer.errors import InputError, examples
from rescorer.formats.decodes.lists import Lists, NewCosts
from rescorer.formats.decodes.manifests import Segment
from rescorer.formats.decodes.offers import Offer
from rescorer.formats.decodes.score_units import Totals
from rescorer.text import Text, offsets_of

# Field names, the best first. Letter case and what separates their words do not count.
ID = ("uttid", "utteranceid", "utt", "utterance", "segmentid", "cutid", "id", "key")
AUDIO = ("audiofilepath", "audiopath", "audio", "wav", "path", "file")
RECOGNISED = ("hyp", "hypothesis", "rectext", "predtext")  # beside one of these, `text` is a reference
TEXT = (*RECOGNISED, "text", "transcript", "sentence", "display", "words")
TOKEN_COUNTS = ("numtokens", "ntokens", "tokencount")
TOKENS = (*TOKEN_COUNTS, "tokens", "tokenids", "sequencesids", "rectokenid")
_AVERAGE = "avglogprob"
_TOTAL: tuple[str, ...] = (
    "score",
    "totalscore",
    "totscore",
    "total",
    "sequencescore",
    "sequencesscore",
    "sumlogprob",
    "logprob",
)
_TOTAL += ("cost", "totalcost", _AVERAGE)
_CONFIDENCE = ("confidence", "probability", "prob", "posterior")  # the total, where there is no other score
_PART = re.compile(r"(.+?)(score|logprob|cost)")
_ACOUSTIC, _GRAPH = ("am", "ac", "acoustic"), ("lm", "graph", "ngram", "ngramlm")
_TAG = re.compile(r"<\|[^|<>\s]*\|>|<eos>|<sos/eos>")  # Whisper and ESPnet 1 join these to words

Record = dict[str, Any]
Source = TypeVar("Source")


@lru_cache(1024)
def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def field_of(record: Iterable[str], names: tuple[str, ...]) -> str | None:
    """The first of these names that the record has, as the record spells it."""
    return _field_of(tuple(record), names)


@lru_cache(256)
def _field_of(fields: tuple[str, ...], names: tuple[str, ...]) -> str | None:
    spelled = {plain(field): field for field in fields}
    return next((spelled[name] for name in names if name in spelled), None)


def is_score(field: str) -> bool:
    return plain(field) in _TOTAL + _CONFIDENCE or bool(_PART.fullmatch(plain(field)))


def is_score_or_rank(field: str) -> bool:
    return is_score(field) or plain(field) == "rank"


def segments_of(keys: list[str], records: list[Record]) -> tuple[list[str], dict[str, Segment]]:
    """The ids, with times added where one audio file has several entries, and the times of each manifest entry."""
    uses, keys, segments = Counter(keys), list(keys), {}
    for place, record in enumerate(records):
        start, duration = record.get("offset", 0), record.get("duration")
        if own_id(record) or not (recording := audio_name(record)):
            continue
        if isinstance(start, int | float) and isinstance(duration, int | float) and abs(start) + abs(duration) < 1e9:
            if uses[recording] > 1:
                keys[place] = f"{recording}-{round(start * 100):07d}-{round((start + duration) * 100):07d}"
            if "offset" in record or uses[recording] > 1:
                segments[keys[place]] = Segment(recording, start, start + duration)
    return keys, segments


def audio_name(record: Record) -> str:
    audio = record.get(field_of(record, AUDIO) or "")
    return utterance_id(PurePosixPath(audio.replace("\\", "/")).stem) if isinstance(audio, str) else ""


def own_id(record: Record) -> str:
    key = record.get(field_of(record, ID) or "")
    if isinstance(key, float) and math.isfinite(key):  # pandas writes a column of whole numbers so, once it has a gap
        return str(key).removesuffix(".0")
    return utterance_id(str(key)) if isinstance(key, str | int) else ""


def id_of(record: Record) -> str:
    """The record's id, or else the name of its audio file, or else ""."""
    return own_id(record) or audio_name(record)


def words_of(text: str) -> list[str]:
    if "<" in text:
        text = _TAG.sub(" ", text)
    if "▁" in text and len(text.split()) == 1:  # pieces that ESPnet 1 joined
        text = text.replace("▁", " ")
    return text.split()


class Fields:
    """The meaning of the fields, which the first hypothesis settles for all."""

    def __init__(self, name: str, first: Record) -> None:
        self.name = name
        if (text := field_of(first, TEXT)) is None:
            raise InputError(f"{name}: hypotheses have the fields {examples(first, 6)}; give each a text and a score")
        self.text, self.tokens, self.rank = text, field_of(first, TOKENS), field_of(first, ("rank",))
        self.total = field_of(first, _TOTAL)
        if not self.total and field_of(first, ("logitscore",)):  # pyctcdecode's lm_score includes its logit_score
            self.total = field_of(first, ("lmscore", "logitscore"))
        self.nested = "scores" if isinstance(first.get("scores"), dict) else None
        if self.nested:
            self.parts = list(first[self.nested])
        else:
            self.parts = [
                field
                for field, value in first.items()
                if is_score(field) and not isinstance(value, list | dict | None)
                if field != self.total and plain(field) not in _TOTAL + _CONFIDENCE
            ]
        if not self.total and not self.parts:
            self.total = field_of(first, _CONFIDENCE)
        # ESPnet 1 names a hypothesis for its place: target1[2].
        self._of_places = [field for field in (self.rank, "name" * ("rec_text" in first)) if field and field in first]

    def in_rank_order(self, key: str, hypotheses: list[Record]) -> list[int]:
        places = list(range(len(hypotheses)))
        if rank := self.rank:
            places.sort(key=lambda place: self._number(key, hypotheses[place], rank))
        return places

    def lists(self, keys: list[str], groups: list[list[Record]], source: Source) -> Lists[Source]:
        named = [(key, record) for key, group in zip(keys, groups, strict=True) for record in group]
        text = Text.from_rows(self.words(*pair) for pair in named)
        if re.search("[\ud800-\udc7f\udd00-\udfff]", "".join(text.words + keys)):
            raise InputError(f"{self.name}: a word or id holds half a character (\\ud800 to \\udfff); write it whole")
        first, zeros = offsets_of(list(map(len, groups))), np.zeros(len(named))

        def scores(field: str, within: str | None = None) -> np.ndarray:
            values = [self._number(key, record.get(within) if within else record, field) for key, record in named]
            return np.array(values, float) * _sign(field)

        extra = {field: -scores(field, self.nested) for field in self.parts}
        stems = {_PART.sub(r"\1", plain(field)): field for field in self.parts}
        if self.total:
            totals = scores(self.total)
        elif acoustic := next((stems[stem] for stem in _ACOUSTIC if stem in stems), None):
            graph = next((extra.pop(stems[stem]) for stem in _GRAPH if stem in stems), zeros)
            return Lists(keys, first, text, graph, extra.pop(acoustic), source, extra)
        elif extra:  # the parts are the total, and so no further costs
            totals, extra = -sum(extra.values(), zeros), {}
        else:
            totals = zeros + np.nan

        tokens, stated = self._token_counts(record for _, record in named), "auto"
        if plain(self.total or "") == _AVERAGE:  # Whisper averages over the tokens and the end of text
            tokens, stated = (text.lengths if tokens is None else tokens) + 1, "means"
        return Lists.of_totals(keys, text, Totals.of(totals, text, first, tokens, stated), source, extra)

    def add(self, groups: Sequence[list[Record]], offers: Iterable[Offer]) -> dict[int, int]:
        """Append a copy of each offer's parent, with its words. Gives the parent's place for each list that grew."""
        first, parents = offsets_of(list(map(len, groups))), {}
        for offer in offers:
            number = int(first.searchsorted(offer.parent, "right")) - 1
            group, parents[number] = groups[number], offer.parent - int(first[number])
            record = group[parents[number]].copy()
            old = record[self.text]
            record[self.text] = (
                " " * old.startswith(" ") + " ".join(offer.words) if isinstance(old, str) else offer.words
            )
            if self.rank:
                record[self.rank] = int(self._number("", group[-1], self.rank)) + 1
            group.append(record)
        return parents

    def reranked(self, groups: Sequence[list[Record]], new: NewCosts) -> list[list[Record]]:
        """Each list best first, with its new totals."""
        records, field = [record for group in groups for record in group], self.total or "score"
        scores, ranked = (new.score * _sign(field)).tolist(), []
        for place, hypothesis in enumerate(new.ranking.tolist()):
            record = records[hypothesis].copy()
            if not math.isnan(scores[hypothesis]):
                record[field] = scores[hypothesis]
            elif field in records[place]:
                record[field] = records[place][field]
            else:
                record.pop(field, None)
            for name in self._of_places:
                record[name] = records[place].get(name)
            ranked.append(record)
        return [ranked[begin:end] for begin, end in pairwise(offsets_of(list(map(len, groups))).tolist())]

    def words(self, key: str, record: Record) -> list[str]:
        text = record.get(self.text)
        if isinstance(text, list) and all(isinstance(word, str) for word in text):
            text = " ".join(text)
        if not isinstance(text, str):
            raise InputError(f"{self.name}: a hypothesis of {key} has no {self.text!r} in words; give each one")
        return words_of(text)

    def _token_counts(self, records: Iterable[Record]) -> np.ndarray | None:
        if not self.tokens:
            return None
        values: list[Any] = [record.get(self.tokens) for record in records]
        try:
            if plain(self.tokens) not in TOKEN_COUNTS:
                values = [len(value.split() if isinstance(value, str) else value) for value in values]
            return np.array(values, np.int64)
        except (TypeError, ValueError, OverflowError):
            return None

    def _number(self, key: str, record: Any, field: str) -> float:
        value = record.get(field) if isinstance(record, dict) else None
        if type(value) is float and not math.isnan(value):
            return value
        if value in (None, "") and plain(field) in _CONFIDENCE:  # Google gives only the best one a confidence
            return math.nan
        try:
            number = float(value.replace(",", ".").replace("\N{MINUS SIGN}", "-") if isinstance(value, str) else value)  # type: ignore[arg-type]
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if math.isnan(number) or isinstance(value, bool):
            raise InputError(f"{self.name}: a hypothesis of {key} has {field} = {value!r:.40}; write a number there")
        return number


def _sign(field: str) -> int:
    return -1 if plain(field).endswith("cost") else 1
