"""Finding n-best lists in JSON, in the shapes that people give them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from rescorer.conversation.corpus import utterance_id
from rescorer.errors import InputError
from rescorer.formats.decodes.records import (
    TEXT,
    TOKEN_COUNTS,
    TOKENS,
    Record,
    field_of,
    id_of,
    is_score,
    is_score_or_rank,
    plain,
)

_LISTS = ("nbest", "hyps", "hypotheses", "alternatives", "candidates", "beams", "output", "texts")
_WRAPPERS = ("utts", "utterances", "segments", "turns", "results", "items", "data")  # these name no utterance


@dataclass
class Found:
    """An utterance's hypotheses, and how to put new ones in their places."""

    key: str
    hypotheses: list[Record]
    put: Callable[[list[Record]], None]
    record: Record = field(default_factory=dict)  # the utterance's own, if it has one
    taken: tuple[str, ...] = ()  # the fields of that record which `put` rewrites


@dataclass
class Search:
    name: str
    found: list[Found] = field(default_factory=list)
    wholes: list[tuple[Record, slice]] = field(default_factory=list)  # records with a text, and the lists within
    listless: list[str] = field(default_factory=list)  # ids of records with a text, among others that have lists

    def visit(self, value: Any, path: list[str]) -> None:
        """`path` is what the utterance is called if it has no id: the keys and positions that lead to it."""
        if isinstance(value, list):
            self._visit_items(value, path)
        elif isinstance(value, dict):
            path = [key] if (key := id_of(value)) else path
            if name := _list_field(value):
                self._add(path, value, name)
                return
            is_map, before = not path and all(isinstance(item, list) for item in value.values()), len(self.found)
            for name, item in value.items():
                if plain(name) in _WRAPPERS:
                    self.visit(item, path)
                elif _is_list(item) or (is_map and all(isinstance(text, str) for text in item)):
                    self._add([*path, name], {name: item}, name)  # the other members are not this utterance's
                else:
                    self.visit(item, [*path, name])
            if isinstance(value.get("text"), str) and len(self.found) > before:
                self.wholes.append((value, slice(before, len(self.found))))

    def _visit_items(self, items: list[Any], path: list[str]) -> None:
        loose: dict[str, list[int]] = {}  # hypotheses that stand alone, and name their utterance
        has_lists = any(isinstance(item, dict) and _list_field(item) for item in items)
        for place, item in enumerate(items):
            if is_hypothesis(item):
                if not (key := id_of(item)):
                    raise InputError(f"{self.name}: hypothesis {place + 1} names no utterance; give each an utt_id")
                loose.setdefault(key, []).append(place)
            elif _is_list(item) and not (isinstance(item[0], dict) and id_of(item[0])):
                self._add([*path, str(place + 1)], {"": item}, "")
            elif has_lists and isinstance(item, dict) and not _list_field(item) and (key := id_of(item)):
                self._visit_listless(key, item)
            else:
                self.visit(item, [*path, str(place + 1)])
        for key, places in loose.items():
            self.found.append(Found(key, [items[place] for place in places], _put_at(items, places)))

    def _visit_listless(self, key: str, record: Record) -> None:
        """An utterance whose neighbours have lists. A list that is null is an empty one."""
        if (name := field_of(record, _LISTS)) and record[name] is None:
            self.found.append(Found(key, [], lambda ranked: None, record, (name,)))
        elif field_of(record, TEXT):
            self.listless.append(key)
        else:
            self.visit(record, [key])

    def _add(self, path: list[str], record: Record, name: str) -> None:
        key, items = utterance_id("-".join(path)) or "1", record[name]
        if all(isinstance(item, dict) for item in items):
            self.found.append(Found(key, list(items), _put_at(items, list(range(len(items)))), record, (name,)))
        elif all(map(_is_tuple, items)):

            def put_tuples(ranked: list[Record]) -> None:
                items[:] = [list(cells.values()) for cells in ranked]

            self.found.append(Found(key, list(map(_named, items)), put_tuples, record, (name,)))
        else:
            self._add_columns(key, record, name)

    def _add_columns(self, key: str, record: Record, name: str) -> None:
        """A list of texts, beside a list for each kind of score."""
        columns = {"text": name}
        for other, values in record.items():
            one = other if plain(other) in TOKENS else other.replace("ities", "ity").removesuffix("s")
            if isinstance(values, list) and other != name and (is_score_or_rank(one) or plain(one) in TOKENS):
                if len(values) == len(record[name]) and (is_score_or_rank(one) or _counts_tokens(other, values)):
                    columns[one] = other
                elif is_score(one) and not plain(one).startswith(("token", "word")):
                    raise InputError(
                        f"{self.name}: {key} has {len(record[name])} {name} and {len(values)} {other}; mend it"
                    )

        def put_columns(ranked: list[Record]) -> None:
            for one in ranked[0]:
                record.setdefault(columns.get(one, f"{one}s"), [])[:] = [hypothesis[one] for hypothesis in ranked]

        rows = zip(*(record[other] for other in columns.values()), strict=True)
        hypotheses = [dict(zip(columns, row, strict=True)) for row in rows]
        self.found.append(Found(key, hypotheses, put_columns, record, tuple(columns.values())))


def _counts_tokens(name: str, values: list[Any]) -> bool:
    """A flat list of tokens is one hypothesis's."""
    return plain(name) in TOKEN_COUNTS or all(isinstance(value, list) for value in values)


def _list_field(record: Record) -> str | None:
    if (name := field_of(record, _LISTS)) and isinstance(record[name], list):
        return name
    # transformers' CTC decoding has lists under `text`, `logit_score` and `lm_score`.
    if isinstance(record.get("text"), list) and not any(
        is_score(n) and not isinstance(record[n], list) for n in record
    ):
        return "text" if any(is_score(name.removesuffix("s")) for name in record) else None
    return None


def _put_at(items: list[Any], places: list[int]) -> Callable[[list[Record]], None]:
    def put(ranked: list[Record]) -> None:
        for place, hypothesis in zip(places, ranked, strict=True):
            items[place] = hypothesis

    return put


def is_hypothesis(item: Any) -> bool:
    if not isinstance(item, dict) or not field_of(item, TEXT) or _list_field(item):
        return False
    return "scores" in item or any(map(is_score_or_rank, item))


def _is_tuple(item: Any) -> bool:
    """A text and a score in either order, or pyctcdecode's (text, [LM state,] frames, logit score, LM score)."""
    if not isinstance(item, list) or len(item) not in (2, 4, 5):
        return False
    kinds = [float if type(cell) is int else type(cell) for cell in item]
    return set(kinds) == {str, float} if len(item) == 2 else [kinds[0], *kinds[-3:]] == [str, list, float, float]


def _named(cells: list[Any]) -> Record:
    if len(cells) == 2:
        return {"text" if isinstance(cell, str) else "score": cell for cell in cells}
    return dict(zip(("text", *("state", "frames", "logit_score", "lm_score")[1 - len(cells) :]), cells, strict=True))


def _is_list(items: Any) -> bool:
    return isinstance(items, list) and len(items) > 0 and (is_hypothesis(items[0]) or _is_tuple(items[0]))
