"""A corpus as a listener hears it: word after word, each with what was known of the floor when it began."""

from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.jit import kernel

NOTHING = -1  # a link to a word that does not exist; `bag` reads it as zeros


class Clock(IntEnum):
    """Which times are known."""

    NONE = 0
    SEGMENTS = 1
    WORDS = 2


# The columns of `Stream.measures`: seconds since the speaker's last word and since anyone else's, the others' words
# in between, and how many of the latest words were the speaker's (two horizons) and the latest other speaker's.
GAP, SINCE_OTHER, WORDS_BETWEEN, RECENT_SHARE, LONG_SHARE, OTHER_SHARE = range(6)
MEASURES = 6
RECENT, LONG = 0.9, 0.99


_SLOT = np.dtype([("word", np.int64), ("until", np.float64), ("recent", np.float64), ("long", np.float64)])
_SILENT = np.array([(NOTHING, np.nan, 0, 0)], _SLOT)


class Floor:
    """Who spoke when in one conversation. Speakers are numbered from 0, and so are the words, as they are heard."""

    def __init__(self, speakers: int) -> None:
        self._slots = _SILENT.repeat(speakers + 1)  # each one's latest word; the last slot is nobody's
        self._turn = np.array([NOTHING, NOTHING, 0])  # who spoke last, who before that, and how many words there were

    def add_speaker(self) -> None:
        self._slots = np.append(self._slots, _SILENT)

    def hear(self, speaker: np.ndarray, start: np.ndarray, until: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each word: the speaker's previous word, the latest word of anyone else, and the measures as it begins.

        Later words measure their gaps from `until`.
        """
        return _hear(self._slots, self._turn, speaker, start, until)


@kernel
def _hear(
    slots: np.ndarray, turn: np.ndarray, speaker: np.ndarray, start: np.ndarray, until: np.ndarray
) -> tuple[np.ndarray, ...]:
    previous, others = np.empty(len(speaker), np.int64), np.empty(len(speaker), np.int64)
    measures = np.empty((len(speaker), MEASURES), np.float32)
    for i in range(len(speaker)):
        if speaker[i] != turn[0]:
            turn[0], turn[1] = speaker[i], turn[0]
        own, other, now, row = slots[speaker[i]], slots[turn[1]], turn[2], measures[i]
        previous[i], others[i], between = own.word, other.word, now - own.word - 1
        recent, long = own.recent * RECENT**between, own.long * LONG**between
        row[GAP], row[SINCE_OTHER], row[WORDS_BETWEEN] = start[i] - own.until, start[i] - other.until, between
        row[RECENT_SHARE], row[LONG_SHARE] = recent, long
        row[OTHER_SHARE] = other.recent * RECENT ** (now - other.word - 1)
        own.word, own.until, own.recent, own.long = now, until[i], recent * RECENT + 1, long * LONG + 1
        turn[2] += 1
    return previous, others, measures


@dataclass(frozen=True)
class Stream:
    """An entry a word, in order of time, or of the rows where words have no times. Links are indices of entries."""

    position: np.ndarray  # in the corpus's `text.ids`
    row: np.ndarray
    previous: np.ndarray  # link to the speaker's word before this one
    other: np.ndarray  # link to the latest word of anyone else
    measures: np.ndarray  # float32[words, MEASURES], NaN where unknown
    timed: np.ndarray  # whether `start` is the word's own time, and not at most its row's
    start: np.ndarray
    end: np.ndarray  # known only for a row's last word, so segmenters must not read it
    opens_row: np.ndarray

    @classmethod
    def of(cls, corpus: Corpus, clock: Clock = Clock.WORDS) -> "Stream":
        """Hear the corpus, ignoring times that are finer than `clock`."""
        text = corpus.transcripts
        row = np.repeat(np.arange(len(corpus)), text.lengths)
        conversation, speaker = corpus.conversation.ids[row], corpus.speaker.ids[row]
        opens_row, closes_row = np.diff(row, prepend=-1) > 0, np.diff(row, append=len(corpus)) > 0
        start = np.where(opens_row & (clock > Clock.NONE), corpus.start[row], np.nan)
        end = np.where(closes_row & (clock > Clock.NONE), corpus.end[row], np.nan)
        timed, order = np.zeros(len(row), bool), np.arange(len(row))
        cuts = np.flatnonzero(np.diff(conversation, prepend=-1, append=-1))
        (previous, other), measures = np.empty((2, len(row)), np.int32), np.empty((len(row), MEASURES), np.float32)
        for first, last in zip(cuts, cuts[1:], strict=False):
            span = slice(first, last)
            if clock == Clock.WORDS and corpus.word_starts is not None and np.isfinite(corpus.word_starts[span]).all():
                timed[span], start[span] = True, corpus.word_starts[span]
                order[span] = first + _time_order(start[span], speaker[span])
            heard, until = order[span], start if timed[first] else end
            speakers, slot = np.unique(speaker[heard], return_inverse=True)
            *links, measures[span] = Floor(len(speakers)).hear(slot, start[heard], until[heard])
            previous[span], other[span] = (np.where(link == NOTHING, NOTHING, first + link) for link in links)
        return cls(order, row[order], previous, other, measures, timed, start[order], end[order], opens_row[order])

    def __len__(self) -> int:
        return len(self.row)

    def take(self, entries: np.ndarray, piece: np.ndarray) -> "Stream":
        """These entries, with no link from one piece to another. Each piece must keep its order."""
        place = np.full(len(self) + 1, NOTHING, np.int32)
        place[entries] = np.arange(len(entries))
        columns = {field.name: getattr(self, field.name)[entries] for field in fields(self)}
        for name in ("previous", "other"):
            link = place[columns[name]]
            columns[name] = np.where(piece[link] == piece, link, NOTHING)
        return Stream(**columns)

    def turn_starts(self) -> np.ndarray:
        """The boundaries that are plain without the rows: a speaker's first word, and in a transcript a turn's."""
        return (self.previous == NOTHING) | (~self.timed & (self.measures[:, WORDS_BETWEEN] > 0))

    def following(self, opens: np.ndarray) -> np.ndarray:
        """Links to each word's successor, unless that one opens something new."""
        following = np.full(len(self) + 1, NOTHING, np.int32)
        following[np.where(opens, NOTHING, self.previous)] = np.arange(len(self))
        return following[:-1]

    def firsts(self, opens: np.ndarray) -> np.ndarray:
        """For each word, the first word of its utterance."""
        first = np.where(opens, np.arange(len(self)), self.previous)
        while not opens[first].all():
            first = first[first]
        return first

    def utterances(self, opens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entries utterance by utterance, in order of their first words, and each utterance's length."""
        first = self.firsts(opens)
        return np.argsort(first, kind="stable"), np.bincount(first, minlength=len(self))[opens]

    def rows_found(self, opens: np.ndarray) -> np.ndarray:
        """For each row that has words, whether it is exactly one of the utterances that `opens` marks."""
        following = self.following(self.previous == NOTHING)
        ends_well = (following == NOTHING) | (opens | ~self.opens_row)[following]
        wrong = (opens != self.opens_row) | ~ends_well
        return np.bincount(self.row, wrong)[np.unique(self.row)] == 0


def _time_order(start: np.ndarray, speaker: np.ndarray) -> np.ndarray:
    """Merge the speakers by time. Each one's own words keep their order, even where their times run backwards."""
    start = start.copy()
    for one in np.unique(speaker):
        start[speaker == one] = np.maximum.accumulate(start[speaker == one])
    return np.argsort(start, kind="stable")
