"""N-best lists in JSON or JSON lines. What belongs to a hypothesis moves with it, and all else passes through."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rescorer.errors import InputError, examples
from rescorer.formats.decodes.json_shapes import Found, Search, is_hypothesis
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.decodes.offers import Offer
from rescorer.formats.decodes.records import (
    ID,
    RECOGNISED,
    TEXT,
    Fields,
    Record,
    field_of,
    is_score,
    plain,
    segments_of,
    words_of,
)
from rescorer.formats.files import create
from rescorer.formats.json_files import read_json_values

_BEST_TEXT = (*TEXT, "best", "besttext", "besthyp", "1best", "onebest", "prediction", "displaytext")


class Document:
    """The lists in a JSON value, which `rerank` changes in place.

    Another field of a list's record is parallel to the list, or repeats its best hypothesis, only if it does so in
    every record: a reference often equals the best. `unrelated` holds the fields that were seen not to.
    """

    def __init__(self, name: str, value: Any, unrelated: set[tuple[str, str]]) -> None:
        search = Search(name)
        search.visit([value] if is_hypothesis(value) else value, [])
        if search.listless:  # the text may be its only hypothesis, or its reference
            raise InputError(
                f"{name}: there is a text but no n-best list for {examples(search.listless)}; "
                "give each record a list, even of one hypothesis or none"
            )
        self.value, self.keys = value, [found.key for found in search.found]
        self._found, self._wholes, self._unrelated = search.found, search.wholes, unrelated
        first = next((found.hypotheses[0] for found in search.found if found.hypotheses), {"text": ""})
        self._fields = Fields(name, first)
        self._places = [self._fields.in_rank_order(found.key, found.hypotheses) for found in self._found]
        self._groups = [
            [found.hypotheses[place] for place in places]
            for found, places in zip(self._found, self._places, strict=True)
        ]

    def lists(self) -> Lists["Document"]:
        keys, segments = segments_of(self.keys, [found.record for found in self._found])
        lists = self._fields.lists(keys, self._groups, self)
        lists.segments = segments
        return lists

    @property
    def can_grow(self) -> bool:
        """Not where each hypothesis is a record of its own."""
        return all(found.taken for found in self._found)

    def rerank(self, new: NewCosts, offers: Iterable[Offer]) -> None:
        filled = [(found, group[0]) for found, group in zip(self._found, self._groups, strict=True) if group]
        for found, best in filled:
            self._note_unrelated(found, best)
        wholes = [
            (whole, part) for whole, part in self._wholes if words_of(whole["text"]) == self._said(self._groups[part])
        ]
        for number, parent in self._fields.add(self._groups, offers).items():
            self._places[number].append(self._places[number][parent])
        groups, ranking, begin = self._fields.reranked(self._groups, new), new.ranking.tolist(), 0
        for found, places, old, group in zip(self._found, self._places, self._groups, groups, strict=True):
            if group:
                order = [places[hypothesis - begin] for hypothesis in ranking[begin : begin + len(group)]]
                self._follow(found, order, old[0], group[0], ranking[begin] != begin)
                if len(group) > len(found.hypotheses) and isinstance(found.record[found.taken[0]][0], dict):
                    found.record[found.taken[0]][:] = group
                else:
                    found.put(group)
                begin += len(group)
        for whole, part in wholes:  # Whisper's text of all its segments
            if (words := self._said(groups[part])) != words_of(whole["text"]):
                whole["text"] = " " * whole["text"].startswith(" ") + " ".join(words)

    def _said(self, groups: list[list[Record]]) -> list[str]:
        return [word for group in groups if group for word in self._fields.words("", group[0])]

    def _twin(self, record: Record, name: str, best: Record) -> str | None:
        """The field of a hypothesis that this field of its record could repeat."""
        if plain(name) in _BEST_TEXT and isinstance(record[name], str):
            is_reference = "audio_filepath" in record or field_of(record, RECOGNISED)
            return None if is_reference and plain(name) == "text" else self._fields.text
        if name in best and plain(name) not in (*ID, "rank"):
            return name
        return self._fields.total if is_score(name) else None

    def _note_unrelated(self, found: Found, best: Record) -> None:
        for name, value in found.record.items():
            if not (isinstance(value, list) and len(value) == len(found.hypotheses)):
                self._unrelated.add((name, "parallel"))
            if (name, "best") not in self._unrelated and plain(name) not in RECOGNISED:
                twin = self._twin(found.record, name, best)
                is_text = twin == self._fields.text and isinstance(value, str)
                if not (
                    words_of(value) == self._fields.words("", best) if is_text else twin in best and value == best[twin]
                ):
                    self._unrelated.add((name, "best"))

    def _follow(self, found: Found, order: list[int], old_best: Record, best: Record, has_changed: bool) -> None:
        record = found.record
        for name, value in record.items():
            if name in found.taken:
                continue
            if (name, "best") not in self._unrelated and (twin := self._twin(record, name, old_best)):
                if twin != self._fields.text or value == old_best[twin]:
                    record[name] = best.get(twin)
                elif has_changed:
                    record[name] = " ".join(self._fields.words("", best))
            elif (name, "parallel") not in self._unrelated:
                record[name] = [value[place] for place in order]


def json_line(value: Any) -> bytes:
    """JSON spells half a character just as backslashreplace does."""
    return json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"


class JsonLists(ListDecode[Document]):
    is_ranked_anew = True

    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name, [path])
        self.path, self._is_one_value = path, False

    def _load(self, part: int) -> Lists[Document]:
        values = read_json_values(self.path)
        self._is_one_value = len(values) == 1 and not is_hypothesis(values[0])
        lists = Document(self.name, values[0] if self._is_one_value else values, set()).lists()
        if not len(lists.text):
            raise InputError(
                f"{self.name}: holds no n-best lists; write "
                '{"id": "u1", "nbest": [{"text": "a b", "score": -1.5}]}, or check the order of the arguments'
            )
        self.can_grow = lists.source.can_grow
        return lists

    def _save(self, out: str, part: int, lists: Lists[Document], new: NewCosts) -> None:
        document = lists.source
        document.rerank(new, lists.offers.values())
        with create(Path(out)) as file:
            file.writelines(map(json_line, [document.value] if self._is_one_value else document.value))
