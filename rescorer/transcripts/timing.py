"""Giving every word a start and an end inside its segment, from whatever times the input has."""

import math
from collections import Counter
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache

import numpy as np

from rescorer.conversation.punctuation import strip_punctuation
from rescorer.conversation.segments import Word
from rescorer.conversation.timed_words import respaced
from rescorer.lm.spoken import folded, spoken_words

SLACK = 0.25  # seconds by which the input's times may miss their segment's and still be taken as they are
SECONDS_A_WORD = 0.3  # where nothing says when a segment ends
GIVEN, SCALED, SPREAD = (
    "from the input",
    "from the input, scaled to fit segments of another length",
    "spread over their segments by spoken length",
)


@dataclass(frozen=True)
class Heard:
    """An utterance's best words, with such times as the input has."""

    words: list[Word]
    duration: float | None = None  # of the decoded audio, if known; the times then count from its start
    on_recording_clock: bool = False  # how to read times that would fit the segment either way


def with_times_of(words: list[Word], hypotheses: list[list[Word]]) -> list[Word]:
    """From the hypothesis that spells these words. Without one, the words that the first has too get its times."""
    texts = [word.text for word in words]
    for timed in hypotheses:
        if spans := respaced(texts, [word.text for word in timed]):
            break
    else:
        if not hypotheses:
            return words
        timed, spans = hypotheses[0], [None] * len(words)
        ours, theirs = ([folded(strip_punctuation(word.text.strip())) for word in side] for side in (words, timed))
        for first, other, size in SequenceMatcher(None, ours, theirs).get_matching_blocks():
            spans[first : first + size] = [slice(place, place + 1) for place in range(other, other + size)]
    return [
        joined(word.text, timed[span], word.confidence) if span else word
        for word, span in zip(words, spans, strict=True)
    ]


def joined(text: str, parts: list[Word], confidence: float | None = None) -> Word:
    """One word from its parts. Unless a confidence is given, it is as doubtful as the most doubtful of them."""
    if confidence is None:
        confidence = min((part.confidence for part in parts if part.confidence is not None), default=None)
    return Word(text, parts[0].start, parts[-1].end, confidence)


def placed(heard: Heard, start: float, end: float, methods: Counter[str]) -> list[Word]:
    """The words on their segment's clock. `start` and `end` are NaN if unknown. `methods` counts how it was done."""
    words = heard.words
    times = np.array([time for word in words for time in (word.start, word.end)], float)
    has_times = not np.isnan(times).all()
    if not words or (math.isnan(start) and not has_times):
        return words
    start, lengths = 0 if math.isnan(start) else start, np.array([_spoken_length(word.text) for word in words])
    room = end - start if end > start else math.inf
    if has_times:
        times, room, method = _fitted(heard, times, start, room)
    else:
        room, method = room if room < math.inf else SECONDS_A_WORD * lengths.sum(), SPREAD
    methods[method] += 1
    times = (start + _filled(times, lengths, room)).round(3).tolist()
    return [Word(word.text, times[2 * i], times[2 * i + 1], word.confidence) for i, word in enumerate(words)]


def _fitted(heard: Heard, times: np.ndarray, start: float, room: float) -> tuple[np.ndarray, float, str]:
    """The times from the segment's start, how far they may reach, and the method."""
    first, last = np.nanmin(times), np.nanmax(times)
    if heard.duration is None:
        missed_as_given, missed_from_start = max(start - first, last - start - room, SLACK), max(last - room, SLACK)
        if missed_as_given < missed_from_start or (missed_as_given == missed_from_start and heard.on_recording_clock):
            times, last = times - start, last - start
    length = heard.duration or max(last + SECONDS_A_WORD * np.isnan(times[-1]), 0)
    if room == math.inf:
        return times, length, GIVEN
    if (heard.duration or last) > room + SLACK or (heard.duration and length < room - SLACK):
        return times * (room / length), room, SCALED
    return times, room, GIVEN


def _filled(times: np.ndarray, lengths: np.ndarray, room: float) -> np.ndarray:
    """Starts and ends in turn, rising from 0 to `room`. Unknown ones are interpolated by spoken length."""
    times = times.clip(0, room)
    times[1:-1:2] = np.where(times[1:-1:2] > times[2::2], times[2::2], times[1:-1:2])
    times = np.where(np.isnan(times), np.nan, np.fmax.accumulate(times))
    for word in np.flatnonzero(times[::2] == times[1::2]).tolist():  # one without a frame shares its neighbour's
        joint = 2 * word + 1 if word + 1 < len(lengths) else max(2 * word - 1, 0)
        times[joint : joint + 2] = np.nan
    # The tiny steps between words keep the positions distinct.
    position = np.stack([np.full(len(lengths), 1e-6), lengths], 1).cumsum()
    known = ~np.isnan(times)
    return np.interp(position, [0, *position[known], position[-1] + 1e-6], [0, *times[known], room])


@lru_cache(1 << 16)
def _spoken_length(word: str) -> float:
    """In words of a usual length: a word takes as long as five letters more than it has."""
    return max(sum(len(part) + 5 for part in spoken_words(word)), 1) / 9
