"""The archives of lattice-to-nbest: a lattice with one path for each hypothesis, keyed `<utterance>-<rank>`."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.decodes.base import Batch
from rescorer.formats.decodes.kaldi_lattices import Archive
from rescorer.formats.decodes.keyed import group_hypotheses
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.fields import Spans
from rescorer.formats.files import to_bytes
from rescorer.lattice.lattices import END, EPSILON, Rescored
from rescorer.text import Text, offsets_of

Source = tuple[list[str], np.ndarray]  # the archive's keys, and each hypothesis's entry in it


def holds_lists(archive: Archive) -> bool:
    """Whether it begins with single paths that are ranked 1, 2, ..."""
    batch = next(archive.entries(), None)
    if batch is None or not _is_linear(batch) or not batch.keys[0].endswith("-1"):
        return False
    seconds = 0
    for before, key in pairwise(batch.keys):
        stem, _, rank = before.rpartition("-")
        if not key.endswith("-1") and key != f"{stem}-{int(rank) + 1}":
            return False
        seconds += key.endswith("-2")
    return seconds > 0


def _is_linear(batch: Batch) -> bool:
    lattices = batch.lattices
    return bool(np.diff(lattices.first_state).all() and np.diff(lattices.first_arc).max() == 1)


class NbestArchive(ListDecode[Source]):
    acoustic_scale = 0.1

    def __init__(self, archive: Archive) -> None:
        super().__init__(archive.name, archive.inputs)
        self.archive = archive

    def _load(self, part: int) -> Lists[Source]:
        keys, columns = [], []
        for batch in self.archive.entries():
            if not _is_linear(batch):
                raise InputError(f"{self.name}: begins as n-best lists but goes on as lattices; give only one kind")
            paths = batch.lattices
            starts, is_word = paths.first_arc[paths.first_state[:-1]], paths.label > EPSILON
            used, words = np.unique(paths.label[is_word], return_inverse=True)
            labels = self.labels.of([batch.symbols[label] for label in used])[words]
            keys += batch.keys
            sums = (
                np.add.reduceat(values, starts) for values in (is_word.astype(np.int64), paths.graph, paths.acoustic)
            )
            columns.append((labels, *sums))
        labels, lengths, graph, acoustic = map(np.concatenate, zip(*columns, strict=True))
        utterances, first, rows = group_hypotheses(self.name, Spans.lines(to_bytes("\n".join(keys))))
        text = Text(self.labels.symbols, labels, offsets_of(lengths)).take(rows)
        return Lists(utterances, first, text, graph[rows], acoustic[rows], (keys, rows))

    def _hypothesis_keys(self, lists: Lists[Source]) -> list[str]:
        keys, rows = lists.source
        return [keys[row] for row in rows]

    def _save(self, out: str, part: int, lists: Lists[Source], new: NewCosts) -> None:
        """Each path's change goes on its final weight."""
        change, done = np.empty(len(new.graph)), 0
        change[lists.source[1]] = new.graph - lists.graph
        with self.archive.writer(out, part) as write:
            for batch in self.archive.entries():
                graph = batch.lattices.graph.copy()
                graph[batch.lattices.label == END] += change[done : done + len(batch.keys)]
                done += len(batch.keys)
                origin = np.arange(len(graph), dtype=np.int32)
                write(batch, Rescored(replace(batch.lattices, graph=graph), origin, graph, self.acoustic_scale))

    def output_paths(self, out: str) -> list[Path]:
        return self.archive.output_paths(out)
