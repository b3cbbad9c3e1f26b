"""NeMo's beams: lines of text and score, whose utterances are those of a manifest. Or lines of id, text and score."""

import re
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np

from rescorer.conversation.corpus import utterance_id
from rescorer.errors import InputError
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.decodes.manifests import Segment
from rescorer.formats.decodes.numbers import match_lines, read_numbers, replace_numbers
from rescorer.formats.decodes.records import Record, id_of, segments_of
from rescorer.formats.decodes.score_units import Totals
from rescorer.formats.fields import Spans
from rescorer.formats.files import create, read_bytes
from rescorer.formats.json_files import read_json_records
from rescorer.text import offsets_of

Source = tuple[Spans, Spans, np.ndarray]  # the lines, their scores, and each hypothesis's line


class NemoBeams(ListDecode[Source]):
    def __init__(self, name: str, path: Path) -> None:
        self.path = path
        stem = Path(path.name.removesuffix(".gz")).stem
        self.manifests = [path.with_name(f"{name}.{kind}") for name in (stem, "manifest") for kind in ("json", "jsonl")]
        self.manifest = next(filter(Path.is_file, self.manifests), None)
        super().__init__(name, [path, *filter(None, [self.manifest])])

    def _load(self, part: int) -> Lists[Source]:
        lines = Spans.lines(read_bytes(self.path)).filled()
        line = lines.string(0).rstrip("\t;, ")
        if "\t" in line:
            separator, has_ids = b"\t", line.count("\t") == 2
        else:
            separator, has_ids = b";" if re.search(r';[-+.,\w" ]+$', line) else b",", self.manifest is None
        key = rb'"?([^"%b]++)"?%b' % (separator, separator) if has_ids else b"()"
        cell = rb'"?((?<=")(?:[^"]|"")*+|[^%b]*+)"?' % separator if separator != b"\t" else rb"([^\t]*+)"
        pattern = key + cell + rb'%b *+"?((?<=")[^"]++|[^"\s%b]++)"?[ %b]*+' % ((separator,) * 3)
        expected = "an id, a text and a score" if has_ids else "a text and a score"
        ids, words, fields = match_lines(self.name, lines, pattern, expected)
        scores, rows = read_numbers(self.name, fields), np.arange(len(lines))
        segments: dict[str, Segment] = {}
        if has_ids:
            numbers: dict[str, int] = {}
            utterance = [numbers.setdefault(key.strip(), len(numbers)) for key in ids.strings()]
            keys, first = list(map(utterance_id, numbers)), offsets_of(np.bincount(utterance))
            rows = np.argsort(utterance, kind="stable")
        else:
            entries = self._entries()
            keys, segments = segments_of(list(map(id_of, entries)), entries)
            first = self._borders(words, scores, len(keys))
        text = words[rows].text()
        lists = Lists.of_totals(keys, text, Totals.of(scores[rows], text, first), (lines, fields, rows))
        lists.segments = segments
        return lists

    def _entries(self) -> list[Record]:
        if self.manifest is None:
            raise InputError(
                f"{self.name}: NeMo's beams name no utterances; copy their manifest to {self.manifests[0]}"
            )
        entries = read_json_records(self.manifest)
        if not entries or not all(isinstance(entry, dict) and id_of(entry) for entry in entries):
            raise InputError(f"{self.manifest}: an entry has no id or audio_filepath; give the manifest of the beams")
        return entries

    def _borders(self, words: Spans, scores: np.ndarray, count: int) -> np.ndarray:
        """Beams are equally wide, or else each starts where the score rises."""
        rises = np.flatnonzero(scores[1:] > scores[:-1]) + 1
        width, left_over = divmod(len(scores), count)
        if left_over and len(rises) == count - 1:
            return np.array([0, *rises, len(scores)])
        if left_over or not _are_equally_wide(words, rises, width, count):
            raise InputError(
                f"{self.name}: its {len(scores)} lines do not plainly make {count} beams, one for each entry of "
                f"{self.manifest}; give the right manifest, or begin each line with an id and a tab"
            )
        return np.arange(count + 1) * width

    def _save(self, out: str, part: int, lists: Lists[Source], new: NewCosts) -> None:
        lines, fields, rows = lists.source
        ranking = new.ranking
        with create(Path(out)) as file:
            file.write(replace_numbers(lines[rows[ranking]], fields[rows[ranking]], new.score[ranking]))


def _are_equally_wide(words: Spans, rises: np.ndarray, width: int, count: int) -> bool:
    """At a true border the score rises, or the text changes more than between the lines on either side."""

    def likeness(line: int) -> float:
        return SequenceMatcher(None, words.string(line - 1)[:200], words.string(line)[:200], autojunk=False).ratio()

    if width == 1:
        return True
    borders = np.setdiff1d(np.arange(1, count) * width, rises).tolist()
    doubtful = [line for line in borders if likeness(line) > min(likeness(line - 1), likeness(line + 1))]
    inside = rises[rises % width > 0]
    if len(inside) and len(rises) == count - 1:  # the rises would make as many beams, of other widths
        return False
    if len(inside) <= count // 10 and any((abs(inside - line) < width).any() for line in doubtful):
        return False  # sorted beams, one of which begins elsewhere
    return len(doubtful) <= count // 10  # two like utterances in a row leave a border in doubt
