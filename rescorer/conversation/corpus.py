"""Utterances with their conversation, speaker and time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, pairwise
from typing import Any

import numpy as np

from rescorer.errors import InputError
from rescorer.text import Text, offsets_of


@dataclass(frozen=True)
class Names:
    """A column of repeated names: row i is `names[ids[i]]`. `names` may hold unused entries."""

    names: list[str]
    ids: np.ndarray  # int32

    @classmethod
    def of(cls, column: Sequence[str]) -> "Names":
        index: dict[str, int] = defaultdict(count().__next__)  # numbers each name as it is first looked up
        ids = np.fromiter(map(index.__getitem__, column), np.int32, len(column))
        return cls(list(index), ids)

    @classmethod
    def blank(cls, rows: int) -> "Names":
        return cls([""], np.zeros(rows, np.int32))

    @classmethod
    def join(cls, columns: Sequence["Names"]) -> "Names":
        """The rows of one column after those of another."""
        firsts = offsets_of([len(column.names) for column in columns])
        ids = np.concatenate([column.ids + first for column, first in zip(columns, firsts, strict=False)])
        return cls.of([name for column in columns for name in column.names]).take(ids)

    def __getitem__(self, row: int) -> str:
        return self.names[self.ids[row]]

    def take(self, rows: np.ndarray) -> "Names":
        return Names(self.names, self.ids[rows])

    def tolist(self) -> list[str]:
        return np.array(self.names, object)[self.ids].tolist()

    def groups(self) -> dict[str, list[int]]:
        """The rows that have each name, in order of first appearance."""
        rows = defaultdict(list)
        for row, name in enumerate(self.tolist()):
            rows[name].append(row)
        return rows

    def renamed(self, names: Sequence[str]) -> "Names":
        """With a new name for each old one. Rows whose new names are equal get one id."""
        return Names.of(names).take(self.ids)

    def known(self) -> np.ndarray:
        """Which rows have a name other than ""."""
        return np.array([name != "" for name in self.names], bool)[self.ids]

    def otherwise(self, other: "Names") -> "Names":
        """With the names of `other` where this column has none."""
        return Names.of(self.names + other.names).take(np.where(self.known(), self.ids, other.ids + len(self.names)))


class LazyKeys(Sequence[str]):
    """Utterance ids that are spelled out only when read: for a large corpus that costs more than scoring it."""

    def __init__(self, length: int, make: Callable[[], list[str]]) -> None:
        self._length, self._make = length, make

    @cached_property
    def _keys(self) -> list[str]:
        return self._make()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: Any) -> Any:
        return self._keys[row]

    def __iter__(self) -> Any:
        return iter(self._keys)

    def __eq__(self, other: object) -> bool:
        return self._keys == other

    def __reduce__(self) -> tuple[type, tuple[list[str]]]:
        return list, (self._keys,)


class KeyLines(LazyKeys):
    """Ids in one text, each after a newline. It can be searched, and a few ids read, without spelling out all."""

    def __init__(self, lines: str, lengths: np.ndarray) -> None:
        super().__init__(len(lengths), lambda: lines.split("\n")[1:])
        self.lines, self._starts = lines, offsets_of(lengths + 1)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice) or not 0 <= row < len(self):
            return self._keys[row]
        return self.lines[self._starts[row] + 1 : self._starts[row + 1]]


def key_lines(keys: Sequence[str]) -> str:
    """The ids, each after a newline."""
    return keys.lines if isinstance(keys, KeyLines) else "\n".join(["", *keys])


def take_keys(keys: Sequence[str], rows: np.ndarray) -> Sequence[str]:
    def pick() -> list[str]:
        are_many = isinstance(keys, LazyKeys) and 4 * len(rows) > len(keys)  # then spelling out all is quicker
        return list(map((list(keys) if are_many else keys).__getitem__, rows.tolist()))

    return LazyKeys(len(rows), pick) if isinstance(keys, LazyKeys) else pick()


def utterance_id(name: str) -> str:
    """An id with no spaces, as Kaldi's text files need."""
    return "_".join(name.split())


def made_up_keys(conversation: Names) -> Sequence[str]:
    """`<conversation>-<n>` for the n-th row of each conversation."""

    def make() -> list[str]:
        stems = conversation.renamed(list(map(utterance_id, conversation.names)))
        counts = [0] * len(stems.names)
        keys = []
        for stem in stems.ids.tolist():
            counts[stem] += 1
            keys.append(f"{stems.names[stem]}-{counts[stem]:06d}")
        return keys

    return LazyKeys(len(conversation.ids), make)


@dataclass(frozen=True)
class Utterance:
    """One row of a corpus that is built in Python."""

    conversation: str
    speaker: str
    words: Sequence[str] | str  # a string is split at white space
    start: float | None = None
    end: float | None = None
    act: str | None = None
    key: str | None = None


@dataclass(frozen=True)
class Corpus:
    """A row an utterance. A conversation's rows are adjacent and in order of start time, or in the best order known.

    Rows with the same conversation, speaker and known times are copies of one utterance from several microphones.
    """

    keys: Sequence[str]  # unique utterance ids
    conversation: Names
    speaker: Names  # true speakers; only compared within a conversation
    start: np.ndarray  # float64 seconds; NaN throughout a conversation that has no times
    end: np.ndarray
    text: Text | None = None  # None where the references were not read
    act: Names | None = None  # the name is "" where a row has no label
    word_starts: np.ndarray | None = None  # float64 seconds, parallel to `text.ids`; NaN where unknown
    notes: tuple[str, ...] = ()  # how conversation, speaker and order were chosen, for the log
    recording: Names | None = None  # where the audio is, for matching a CTM
    file: Names | None = None  # the recording's other name, from reco2file_and_channel
    channel: Names | None = None
    uniq: Names | None = None  # as Kaldi's utt2uniq: rows with one name are copies, even where they have no times

    @classmethod
    def from_utterances(cls, utterances: Iterable[Utterance]) -> "Corpus":
        """Utterances in any order, or in the order spoken where they have no times."""
        rows = list(utterances)
        conversation = Names.of([row.conversation for row in rows])
        keys = [row.key or key for row, key in zip(rows, made_up_keys(conversation), strict=True)]
        if len(set(keys)) < len(keys):
            raise InputError(
                f"two utterances have the same key, {Counter(keys).most_common(1)[0][0]}; give each its own"
            )
        return cls(
            keys,
            conversation,
            Names.of([row.speaker for row in rows]),
            np.array([row.start for row in rows], float),
            np.array([row.start if row.end is None else row.end for row in rows], float),
            Text.from_rows(row.words.split() if isinstance(row.words, str) else row.words for row in rows),
            Names.of([row.act or "" for row in rows]) if any(row.act for row in rows) else None,
        ).in_order()

    @classmethod
    def join(cls, corpora: Sequence["Corpus"]) -> "Corpus":
        """One after another, for training: without recordings and word times.

        Conversation names and ids that an earlier corpus has get a suffix, `#2` in the second, and so stay apart.
        """
        if len(corpora) == 1:
            return corpora[0]
        keys: list[str] = []
        conversations: list[Names] = []
        for number, corpus in enumerate(corpora, 1):
            keys += _apart(corpus.keys, set(keys), f"#{number}")
            own, taken = corpus.conversation, {name for each in conversations for name in each.names}
            conversations.append(Names(_apart(own.names, taken, f"#{number}"), own.ids))
        texts = [corpus.transcripts for corpus in corpora]
        words = Names.join([Names(text.words, text.ids) for text in texts])
        acts = Names.join([corpus.act or Names.blank(len(corpus)) for corpus in corpora])
        has_copies = any(corpus.uniq for corpus in corpora)
        return cls(
            keys,
            Names.join(conversations),
            Names.join([corpus.speaker for corpus in corpora]),
            np.concatenate([corpus.start for corpus in corpora]),
            np.concatenate([corpus.end for corpus in corpora]),
            Text(words.names, words.ids, offsets_of(np.concatenate([text.lengths for text in texts]))),
            acts if any(corpus.act for corpus in corpora) else None,
            uniq=Names.join([corpus.uniq or Names.of(corpus.keys) for corpus in corpora]) if has_copies else None,
        )

    def __len__(self) -> int:
        return len(self.start)

    @property
    def transcripts(self) -> Text:
        if self.text is None:
            raise ValueError("this corpus was read without its text")
        return self.text

    def conversations(self) -> list[np.ndarray]:
        """The rows of each conversation."""
        starts = np.flatnonzero(np.diff(self.conversation.ids, prepend=-1))
        return [np.arange(first, last) for first, last in pairwise([*starts, len(self)])]

    def take(self, rows: np.ndarray) -> "Corpus":
        return replace(
            self,
            keys=take_keys(self.keys, rows),
            conversation=self.conversation.take(rows),
            speaker=self.speaker.take(rows),
            start=self.start[rows],
            end=self.end[rows],
            text=None if self.text is None else self.text.take(rows),
            act=None if self.act is None else self.act.take(rows),
            word_starts=None if self.word_starts is None else self.word_starts[self.transcripts.positions(rows)],
            recording=None if self.recording is None else self.recording.take(rows),
            file=None if self.file is None else self.file.take(rows),
            channel=None if self.channel is None else self.channel.take(rows),
            uniq=None if self.uniq is None else self.uniq.take(rows),
        )

    def in_order(self, break_ties: bool = True) -> "Corpus":
        """Sort rows by conversation, start, end and, with `break_ties`, key.

        A conversation in which any time is missing loses them all, and keeps the order that it has.
        """
        ids = self.conversation.ids
        untimed = np.isin(ids, ids[np.isnan(self.start + self.end)], kind="table")
        start, end = np.where(untimed, np.nan, self.start), np.where(untimed, np.nan, self.end)
        # A complex number sorts by its real part first, and a stable sort is quick on runs that are in order.
        order = np.argsort(ids + 1j * np.where(untimed, 0, start), kind="stable")
        tied = np.flatnonzero((np.diff(start[order]) == 0) & (np.diff(ids[order]) == 0))
        if len(tied):
            places = np.flatnonzero(np.bincount(np.r_[tied, tied + 1]))
            rows = order[places]
            if break_ties and len(set(zip(ids[rows], start[rows], end[rows], strict=True))) < len(rows):
                keys = list(take_keys(self.keys, rows))
                rows = rows[sorted(range(len(rows)), key=keys.__getitem__)]
            order[places] = rows[np.lexsort((end[rows], start[rows], ids[rows]))]
        corpus = replace(self, start=start, end=end)
        return corpus if (np.diff(order) > 0).all() else corpus.take(order)

    def originals(self) -> np.ndarray:
        """For each row, the first row that is a copy of the same utterance: itself, for most."""
        start, end = self.start, self.end
        if self.uniq is not None:  # stands in for the times that are missing
            start, end = (np.where(np.isnan(times), self.uniq.ids, times) for times in (start, end))
        columns = (end, start, self.speaker.ids, self.conversation.ids)
        # Only rows that start together can be copies. They are few, and a stable sort is quick on rows in order.
        when = self.conversation.ids + 1j * start
        order = np.argsort(when, kind="stable")
        tied = np.flatnonzero(np.diff(when[order]) == 0)
        rows = np.flatnonzero(np.bincount(order[np.r_[tied, tied + 1]]))
        order = rows[np.lexsort([column[rows] for column in columns])]
        same = np.zeros(len(order), bool)
        same[1:] = np.logical_and.reduce([column[order][1:] == column[order][:-1] for column in columns])
        originals = np.arange(len(self))
        originals[order] = order[np.flatnonzero(~same)[np.cumsum(~same) - 1]]
        return originals


def _apart(names: Sequence[str], taken: set[str], suffix: str) -> list[str]:
    """The names, with a suffix on those that are taken."""
    clashes = taken.intersection(names)
    used = taken.union(names) if clashes else taken
    while any(name + suffix in used for name in clashes):
        suffix += suffix
    return [name + suffix if name in clashes else name for name in names]
