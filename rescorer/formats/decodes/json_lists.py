"""N-best lists in JSON or JSON lines, in the shapes that people give them. All else in the file passes through."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from rescorer.errors import InputError
from rescorer.formats.decodes.base import utterance_id
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.decodes.records import TEXT, Fields, Record, field_of, id_of, is_score, plain
from rescorer.formats.files import create
from rescorer.formats.json_files import read_json_values

_LISTS = ("nbest", "hyps", "hypotheses", "alternatives", "candidates", "beams", "output", "texts")
_WRAPPERS = ("utts", "utterances", "segments", "turns", "results", "items", "data")  # these name no utterance


@dataclass
class _Found:
    """An utterance's hypotheses, and how to put new ones in their places."""

    key: str
    hypotheses: list[Record]
    put: Callable[[list[Record]], None]


@dataclass
class _Search:
    name: str
    found: list[_Found] = field(default_factory=list)

    def visit(self, value: Any, path: list[str]) -> None:
        """`path` is what the utterance is called if it has no id: the keys and positions that lead to it."""
        if isinstance(value, list):
            self._visit_items(value, path)
        elif isinstance(value, dict):
            path = [key] if (key := id_of(value)) else path
            if (name := field_of(value, _LISTS)) and isinstance(value[name], list):
                self._add(path, value, name)
                return
            is_map = not path and all(isinstance(item, list) for item in value.values())
            for name, item in value.items():
                if plain(name) in _WRAPPERS:
                    self.visit(item, path)
                elif _is_list(item) or (is_map and not item):
                    self._add([*path, name], value, name)
                else:
                    self.visit(item, [*path, name])

    def _visit_items(self, items: list[Any], path: list[str]) -> None:
        loose: dict[str, list[int]] = {}  # hypotheses that stand alone, and name their utterance
        for place, item in enumerate(items):
            if _is_hypothesis(item):
                if not (key := id_of(item)):
                    raise InputError(f"{self.name}: hypothesis {place + 1} names no utterance; give each an utt_id")
                loose.setdefault(key, []).append(place)
            elif _is_list(item) and not (isinstance(item[0], dict) and id_of(item[0])):
                self._add([*path, str(place + 1)], {"": item}, "")
            else:
                self.visit(item, [*path, str(place + 1)])
        for key, places in loose.items():
            self.found.append(_Found(key, [items[place] for place in places], _put_at(items, places)))

    def _add(self, path: list[str], record: Record, name: str) -> None:
        key, items = utterance_id("-".join(path)) or "1", record[name]
        if all(isinstance(item, dict) for item in items):
            self.found.append(_Found(key, list(items), _put_at(items, list(range(len(items))))))
        elif all(map(_is_pair, items)):

            def put_pairs(ranked: list[Record]) -> None:
                items[:] = [list(pair.values()) for pair in ranked]

            pairs = [{"text" if isinstance(cell, str) else "score": cell for cell in item} for item in items]
            self.found.append(_Found(key, pairs, put_pairs))
        else:
            self._add_columns(key, record, name)

    def _add_columns(self, key: str, record: Record, name: str) -> None:
        """A list of texts, beside a list for each kind of score."""
        columns = {"text": name}
        for other, values in record.items():
            one = other.removesuffix("s")
            if isinstance(values, list) and other != name and (is_score(one) or other == "tokens"):
                if len(values) == len(record[name]):
                    columns["tokens" if other == "tokens" else one] = other
                elif other != "tokens":
                    raise InputError(
                        f"{self.name}: {key} has {len(record[name])} {name} and {len(values)} {other}; mend it"
                    )

        def put_columns(ranked: list[Record]) -> None:
            for one in ranked[0]:
                record[columns.get(one, f"{one}s")] = [hypothesis[one] for hypothesis in ranked]

        rows = zip(*(record[other] for other in columns.values()), strict=True)
        self.found.append(_Found(key, [dict(zip(columns, row, strict=True)) for row in rows], put_columns))


def _put_at(items: list[Any], places: list[int]) -> Callable[[list[Record]], None]:
    def put(ranked: list[Record]) -> None:
        for place, hypothesis in zip(places, ranked, strict=True):
            items[place] = hypothesis

    return put


def _is_hypothesis(item: Any) -> bool:
    if not isinstance(item, dict) or not field_of(item, TEXT) or field_of(item, _LISTS):
        return False
    return "scores" in item or any(map(is_score, item))


def _is_pair(item: Any) -> bool:
    return isinstance(item, list) and sorted(type(cell).__name__ for cell in item) in (["float", "str"], ["int", "str"])


def _is_list(items: Any) -> bool:
    return isinstance(items, list) and len(items) > 0 and (_is_hypothesis(items[0]) or _is_pair(items[0]))


Source = tuple[list[Any], list[_Found], Fields]


class JsonLists(ListDecode[Source]):
    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name, [path])
        self.path = path

    def _load(self, part: int) -> Lists[Source]:
        values, search = read_json_values(self.path), _Search(self.name)
        search.visit(values[0] if len(values) == 1 and not _is_hypothesis(values[0]) else values, [])
        groups = [found.hypotheses for found in search.found]
        if not any(groups):
            raise InputError(
                f"{self.name}: holds no n-best lists; write "
                '{"id": "u1", "nbest": [{"text": "a b", "score": -1.5}]}, or check the order of the arguments'
            )
        fields = Fields(self.name, next(filter(None, groups))[0])
        return fields.lists([found.key for found in search.found], groups, (values, search.found, fields))

    def _save(self, out: str, part: int, lists: Lists[Source], new: NewCosts) -> None:
        values, founds, fields = lists.source
        ranking, totals = new.ranking.tolist(), new.score.tolist()
        for found, (begin, end) in zip(founds, pairwise(lists.first.tolist()), strict=True):
            found.put([fields.with_total(found.hypotheses[h - begin], totals[h]) for h in ranking[begin:end]])
        with create(Path(out)) as file:
            for value in values:  # JSON spells half a character just as backslashreplace does
                file.write(json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n")
