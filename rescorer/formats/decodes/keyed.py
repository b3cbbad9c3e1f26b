"""Files with a line for each hypothesis, keyed `<utterance>-<rank>` as Kaldi's lattice-to-nbest names them."""

from collections import Counter
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.decodes.numbers import read_numbers
from rescorer.formats.fields import Spans
from rescorer.formats.keyed_text import read_keyed
from rescorer.jit import kernel
from rescorer.text import offsets_of


def keyed_lines(path: Path) -> tuple[Spans, Spans, Spans]:
    """The lines that are not blank, their keys, and what follows the keys."""
    keys, rest = (column.spans for column in read_keyed(path, "key rest..."))
    return Spans(keys.data, keys.starts, rest.ends), keys, rest


class CostFile:
    """Lines of a key and a cost."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines, self.keys, rest = keyed_lines(path)
        self.fields, more = rest.partition()
        if len(bad := np.flatnonzero((more.lengths > 0) | (self.fields.lengths == 0))):
            raise InputError(
                f"{path}:{self.lines.line_number(bad[0])}: {self.lines.string(bad[0])[:80]!r} is not a key and a "
                "cost; write those two on each line, with a space between"
            )
        self.costs = read_numbers(path, self.fields)

    def costs_of(self, keys: list[str]) -> np.ndarray:
        return self.costs[self._rows_of(keys)]

    def join(self, keys: Spans, other: Path) -> np.ndarray:
        """The line for each of the keys of the file `other`, which must have the same ones in any order."""
        if keys.equals(self.keys):
            return np.arange(len(keys))
        rows = self._rows_of(keys.strings())
        if len(unused := np.setdiff1d(np.arange(len(self.keys)), rows)):
            raise InputError(f"{other}: no line for {self.keys.string(unused[0])}, which {self.path} has; add it")
        return rows

    def _rows_of(self, keys: list[str]) -> np.ndarray:
        own = self.keys.strings()
        rows = {key: row for row, key in enumerate(own)}
        if len(rows) < len(own):
            raise InputError(f"{self.path}: {Counter(own).most_common(1)[0][0]} has several costs; keep one")
        try:
            return np.array([rows[key] for key in keys], np.int64)
        except KeyError as error:
            raise InputError(f"{self.path}: no cost for {error.args[0]}; give one for every hypothesis") from None


def group_hypotheses(name: object, keys: Spans) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The utterances in order of first appearance, where each one's hypotheses begin, and each hypothesis's row."""
    hyphens, ranks = np.empty((2, len(keys)), np.int64)
    _cut_ranks(np.frombuffer(keys.data, np.uint8), keys.starts, keys.ends, hyphens, ranks)
    if len(bad := np.flatnonzero(ranks < 0)):
        raise InputError(
            f"{name}:{keys.line_number(bad[0])}: the key {keys.string(bad[0])[:80]!r} does not end in a rank; "
            "name hypotheses <utterance>-1, <utterance>-2 and so on"
        )
    stems = Spans(keys.data, keys.starts, hyphens)
    begins_run = np.ones(len(keys), bool)
    begins_run[1:] = ~stems[1:].same_as(stems[:-1])
    runs = stems[begins_run].text()
    utterance = runs.ids[np.cumsum(begins_run) - 1]

    rows = np.arange(len(keys))
    if len(runs.words) < len(runs) or not (begins_run[1:] | (ranks[1:] > ranks[:-1])).all():
        rows = np.lexsort((ranks, utterance))
        if len(twice := np.flatnonzero((np.diff(ranks[rows]) == 0) & (np.diff(utterance[rows]) == 0))):
            row = rows[twice[0] + 1]
            raise InputError(f"{name}:{keys.line_number(row)}: {keys.string(row)} occurs twice; keep one")
    return runs.words, offsets_of(np.bincount(utterance)), rows


@kernel
def _cut_ranks(data: np.ndarray, starts: np.ndarray, ends: np.ndarray, hyphens: np.ndarray, ranks: np.ndarray) -> None:
    """A key that is not a name, a hyphen and a number gets the rank -1."""
    for row in range(len(starts)):
        p, rank, unit = ends[row] - 1, 0, 1
        while p > starts[row] and 48 <= data[p] <= 57 and unit < 10**15:
            rank += unit * (data[p] - 48)
            unit *= 10
            p -= 1
        hyphens[row] = p
        ranks[row] = rank if unit > 1 and p > starts[row] and data[p] == 45 else -1
