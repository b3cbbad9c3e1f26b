"""NeMo's beams: lines of text and score, whose utterances are those of a manifest. Or lines of id, text and score."""

import re
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.decodes.base import utterance_id
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.decodes.numbers import match_lines, read_numbers, replace_numbers
from rescorer.formats.decodes.records import id_of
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
        if has_ids:
            numbers: dict[str, int] = {}
            utterance = [numbers.setdefault(key.strip(), len(numbers)) for key in ids.strings()]
            keys, first = list(map(utterance_id, numbers)), offsets_of(np.bincount(utterance))
            rows = np.argsort(utterance, kind="stable")
        else:
            keys = self._manifest_ids()
            first = self._borders(scores, len(keys))
        text = words[rows].text()
        return Lists.of_totals(keys, text, Totals.of(scores[rows], text, first), (lines, fields, rows))

    def _manifest_ids(self) -> list[str]:
        if self.manifest is None:
            raise InputError(
                f"{self.name}: NeMo's beams name no utterances; copy their manifest to {self.manifests[0]}"
            )
        keys = [id_of(record) if isinstance(record, dict) else None for record in read_json_records(self.manifest)]
        if not keys or None in keys:
            raise InputError(f"{self.manifest}: an entry has no id or audio_filepath; give the manifest of the beams")
        return [key for key in keys if key]

    def _borders(self, scores: np.ndarray, count: int) -> np.ndarray:
        """Beams are equally wide, or else each starts where the score rises."""
        rises = np.flatnonzero(scores[1:] > scores[:-1]) + 1
        width, left_over = divmod(len(scores), count)
        if left_over and len(rises) == count - 1:
            return np.array([0, *rises, len(scores)])
        if left_over or (len(rises) == count - 1 and (rises % width).any()):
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
