"""Single words with their times, and the utterances that pauses make of them."""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from rescorer.conversation.corpus import Names
from rescorer.conversation.naming import id_stems, id_times
from rescorer.conversation.who_and_when import Listing
from rescorer.text import Text

PAUSE = 0.5  # seconds of silence that end an utterance
LONGEST_UTTERANCE = 60  # seconds


@dataclass(frozen=True)
class TimedWords:
    file: Names
    channel: Names
    start: np.ndarray
    end: np.ndarray
    words: Names

    def streams(self) -> list[np.ndarray]:
        """The words of each channel of each file, in time order."""
        stream = self.file.ids.astype(np.int64) * len(self.channel.names) + self.channel.ids
        order = np.lexsort((self.start, stream))
        return np.split(order, np.flatnonzero(np.diff(stream[order])) + 1) if len(order) else []

    def utterances(self) -> Listing:
        if not (streams := self.streams()):
            return Listing(self.start, self.end)
        files = [self.file[stream[0]] for stream in streams]
        # Straight from Kaldi's nbest-to-ctm, a "file" is an utterance, and times count from its start.
        all_short = len(files) > 1 and self.end.max() <= LONGEST_UTTERANCE
        whole = len(set(files)) == len(files) and (all_short or id_stems(files).known().all())
        order, opens = np.concatenate(streams), []
        for stream in streams:
            pauses = self.start[stream[1:]] - np.maximum.accumulate(self.end[stream])[:-1]
            opens += [[True], (pauses > PAUSE - 1e-6) & (not whole)]
        firsts = np.flatnonzero(np.concatenate(opens))
        text = Text(self.words.names, self.words.ids[order], np.append(firsts, len(order)))
        if whole:
            start, end = id_times(files)
            word_starts = self.start[order] + np.repeat(np.nan_to_num(start), text.lengths)
            return Listing(start, end, files, text=text, word_starts=word_starts, sorted_by_id=True)
        return Listing(
            self.start[order[firsts]],
            np.maximum.reduceat(self.end[order], firsts),
            recording=self.file.take(order[firsts]),
            channel=self.channel.take(order[firsts]),
            text=text,
            word_starts=self.start[order],
            notes=(f"words are cut into utterances at pauses of {PAUSE} s",),
        )


def respaced(words: list[str], parts: list[str]) -> list[slice | None] | None:
    """The parts of each word, if the two have the same letters. Whisper times "well" and "-known" apart."""
    ours, theirs = (["".join(each.split()) for each in side] for side in (words, parts))
    if "".join(ours) != "".join(theirs):
        return None
    part_of = [place for place, letters in enumerate(theirs) for _ in letters]
    bounds = pairwise(accumulate(map(len, ours), initial=0))
    return [slice(part_of[first], part_of[stop - 1] + 1) if first < stop else None for first, stop in bounds]
