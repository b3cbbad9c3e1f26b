"""Speakers from a diariser, for utterances that were cut without it."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from rescorer.conversation.corpus import Corpus, Names
from rescorer.errors import InputError, examples

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SpeakerTurns:
    source: str  # for messages
    file: Names
    speaker: Names
    start: np.ndarray
    end: np.ndarray


def assign_speakers(corpus: Corpus, turns: SpeakerTurns) -> Corpus:
    """Give each utterance the speaker who overlaps it most or, where nobody does, the nearest in time."""
    files = _files_of(corpus, turns)
    speakers = np.full(len(corpus), len(turns.speaker.names))
    for number, name in enumerate(turns.file.names):
        if name not in files.names:
            continue
        rows, own = np.flatnonzero(files.ids == files.names.index(name)), turns.file.ids == number
        start, end = corpus.start[rows], corpus.end[rows]
        if np.isnan(start).any():
            raise InputError(f"{turns.source}: the utterances of {name} have no times to match it by; give them some")
        present = np.unique(turns.speaker.ids[own])
        of_each = (own & (turns.speaker.ids == speaker) for speaker in present)
        fits = [_fit(start, end, turns.start[chosen], turns.end[chosen]) for chosen in of_each]
        speakers[rows] = present[np.argmax(fits, axis=0)]
    found = Names([*turns.speaker.names, ""], speakers)
    if lacking := dict.fromkeys(files.take(np.flatnonzero(~found.known())).tolist()):
        log.warning("%s lacks %s, whose speakers stay as they were", turns.source, examples(lacking))
    note = f"speakers of {found.known().sum()} utterances then come from {turns.source}"
    return replace(corpus, speaker=found.otherwise(corpus.speaker), notes=(*corpus.notes, note))


def _files_of(corpus: Corpus, turns: SpeakerTurns) -> Names:
    """What the diariser calls each utterance's audio."""
    for column in (corpus.recording, corpus.file, corpus.conversation):
        if column and not set(column.tolist()).isdisjoint(turns.file.names):
            return column
    if len(turns.file.names) == len(corpus.conversations()) == 1:  # diarisers often call their one file "audio"
        return Names.blank(len(corpus)).renamed(turns.file.names)
    raise InputError(
        f"{turns.source}: its files ({examples(turns.file.names)}) are none of the recordings or conversations "
        f"({examples((corpus.recording or corpus.conversation).names)}); put their names in its second field"
    )


def _fit(start: np.ndarray, end: np.ndarray, turn_start: np.ndarray, turn_end: np.ndarray) -> np.ndarray:
    """The seconds for which one speaker's turns overlap each utterance, or else minus the gap to the nearest."""
    begins, ends = np.sort(turn_start), np.sort(turn_end)

    def since(events: np.ndarray, time: np.ndarray) -> np.ndarray:
        """The sum of the seconds from each earlier event to `time`."""
        count = np.searchsorted(events, time)
        return count * time - np.append(0, np.cumsum(events))[count]

    overlap = (since(begins, end) - since(ends, end)) - (since(begins, start) - since(ends, start))
    ended, begun = np.searchsorted(ends, start), np.searchsorted(begins, end, "right")
    gap = np.minimum(start - np.append(-np.inf, ends)[ended], np.append(begins, np.inf)[begun] - end)
    return np.where(begun > ended, np.maximum(overlap.round(6), 0), -gap)
