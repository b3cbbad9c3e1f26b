"""One conversation as the model hears it: its utterances in the order in which they ended."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from rescorer.jit import kernel
from rescorer.queries import START, Queries
from rescorer.text import offsets_of, ranges

LONGEST_TURN = 64  # positions in a turn are counted up to here
LOOK_BACK = 64  # utterances searched for a speaker's previous one, or next one

# Seconds since someone last stopped, as classes: overlap, latching, and ever longer pauses.
_PAUSES = np.array([-4, -1.5, -0.5, -0.005, 0.005, 0.3, 0.8, 2, 5, 15, 60])
_TURN_LENGTHS = np.array([1, 2, 4, 8, 20, LONGEST_TURN])
_PAUSE_CLASSES = len(_PAUSES) + 2
_CLASS_COUNTS = [_PAUSE_CLASSES, _PAUSE_CLASSES, len(_TURN_LENGTHS) + 2, 4, _PAUSE_CLASSES, _PAUSE_CLASSES]
UNKNOWN_TURN = offsets_of(_CLASS_COUNTS)[1:].astype(np.int32) - 1  # each cue's last class means "not known"
TURN_CLASSES = sum(_CLASS_COUNTS)
LATER_FEATURES = [4, 5]
TIMED_FEATURES = [0, 1, *LATER_FEATURES]

WHO = np.dtype([("speaker", np.int32), ("start", np.float64), ("end", np.float64), ("label", np.int32)])


@dataclass(frozen=True)
class ExpectedCounts:
    """What the first pass made of some utterances: the best words, and trigrams weighted by their posteriors."""

    lengths: np.ndarray  # int32, for each utterance: how many best words it has
    words: np.ndarray  # int32: those words, back to back
    sizes: np.ndarray  # int32, for each utterance: how many tokens it has
    trigram: np.ndarray  # int32 [tokens, 3]: a word and the two before it, the latest first
    depth: np.ndarray  # int32, for each token: the words before it in its utterance
    weight: np.ndarray  # float32, for each token

    @classmethod
    def of_queries(
        cls, queries: Queries, weight: np.ndarray, words: np.ndarray, offsets: np.ndarray
    ) -> "ExpectedCounts":
        """The queries that have any weight, beside the best words."""
        kept = np.flatnonzero(weight)
        history = queries.history[kept]
        return cls(
            np.diff(offsets).astype(np.int32),
            words.astype(np.int32),
            np.diff(kept.searchsorted(queries.first_query)).astype(np.int32),
            np.concatenate([queries.word[kept, None], queries.recent(2)[history]], axis=1),
            queries.depth[history],
            weight[kept].astype(np.float32),
        )

    @classmethod
    def of_sentences(cls, words: np.ndarray, offsets: np.ndarray, end: int | None) -> "ExpectedCounts":
        queries = Queries.of_sentences(words, offsets, end)
        return cls.of_queries(queries, np.ones(len(queries.word)), words, offsets)

    @classmethod
    def nothing(cls, utterances: int) -> "ExpectedCounts":
        zeros, none = np.zeros(utterances, np.int32), np.zeros(0, np.int32)
        return cls(zeros, none, zeros, none.reshape(0, 3), none, np.zeros(0, np.float32))

    @classmethod
    def join(cls, parts: Sequence["ExpectedCounts"]) -> "ExpectedCounts":
        return cls(*map(np.concatenate, zip(*(part.arrays().values() for part in parts), strict=True)))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.__match_args__}

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def first_word(self) -> np.ndarray:
        return offsets_of(self.lengths)

    @cached_property
    def first_token(self) -> np.ndarray:
        return offsets_of(self.sizes)

    def take(self, utterances: np.ndarray) -> "ExpectedCounts":
        lengths, sizes = self.lengths[utterances], self.sizes[utterances]
        words, tokens = ranges(self.first_word[utterances], lengths), ranges(self.first_token[utterances], sizes)
        return ExpectedCounts(
            lengths, self.words[words], sizes, self.trigram[tokens], self.depth[tokens], self.weight[tokens]
        )


@dataclass(frozen=True)
class TurnFeatures:
    """What is known of some utterances before their first word. But for what is called later, which only `whole`
    context knows, all of it comes from utterances that have ended."""

    turn_position: np.ndarray  # words since the speaker took the turn
    # [utterances, 6] below SITUATIONS: own pause, others' pause, turn length, who spoke last, and the later pauses
    classes: np.ndarray
    words: np.ndarray  # [utterances, n]: the conversation's last words, the latest first, padded with START
    own: np.ndarray  # the same shape: whether the speaker said each
    later_words: np.ndarray  # likewise, the earliest first
    later_own: np.ndarray
    label: np.ndarray  # the utterance's given act, or -1

    @classmethod
    def unknown(cls, label: np.ndarray, words: int) -> "TurnFeatures":
        count = len(label)
        return cls(
            np.zeros(count, np.int32),
            UNKNOWN_TURN[None].repeat(count, axis=0),
            np.full((count, words), START, np.int32),
            np.zeros((count, words), bool),
            np.full((count, words), START, np.int32),
            np.zeros((count, words), bool),
            label,
        )

    @classmethod
    def join(cls, parts: Sequence["TurnFeatures"]) -> "TurnFeatures":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, utterances: np.ndarray) -> "TurnFeatures":
        return TurnFeatures(*(getattr(self, field.name)[utterances] for field in fields(self)))


@dataclass(frozen=True)
class Timeline:
    who: np.ndarray  # WHO, for each utterance; speakers are numbered from 0 as they first appear
    heard: ExpectedCounts

    def __len__(self) -> int:
        return len(self.who)

    def followed_by(self, more: "Timeline") -> "Timeline":
        who = np.concatenate([self.who.view(np.uint8), more.who.view(np.uint8)]).view(WHO)  # records are slow to join
        return Timeline(who, ExpectedCounts.join([self.heard, more.heard]))

    def take(self, utterances: np.ndarray) -> "Timeline":
        return Timeline(self.who[utterances], self.heard.take(utterances))

    def turns(self, utterances: np.ndarray, words: int, later: bool = False) -> TurnFeatures:
        result = TurnFeatures.unknown(self.who["label"][utterances], words)
        _turn_features(
            self.who, self.heard.first_word, self.heard.words, utterances.astype(np.int64),
            result.turn_position, result.classes, result.words, result.own,
        )  # fmt: skip
        if later:
            _later(
                self.who, self.heard.first_word, self.heard.words, utterances.astype(np.int64),
                result.classes, result.later_words, result.later_own,
            )  # fmt: skip
        return result


@kernel
def _class_of(value: float, bounds: np.ndarray) -> int:
    passed = 0
    while passed < len(bounds) and value >= bounds[passed]:
        passed += 1
    return passed


@kernel
def _turn_features(
    who: np.ndarray, first_word: np.ndarray, words: np.ndarray, utterances: np.ndarray,
    turn_position: np.ndarray, classes: np.ndarray, last_words: np.ndarray, own: np.ndarray,
) -> None:  # fmt: skip
    for row in range(len(utterances)):
        now = utterances[row]
        speaker, start = who[now].speaker, who[now].start
        oldest = max(now - LOOK_BACK, 0)

        # A turn is a run of one speaker's utterances by start time: it began when another speaker last did.
        interrupted, other = -np.inf, -1
        for before in range(now - 1, oldest - 1, -1):
            if who[before].speaker != speaker and not who[before].start > start:
                other = max(other, before)
                interrupted = max(interrupted, who[before].start)
        length, filled = 0, 0
        for before in range(now - 1, oldest - 1, -1):
            same = who[before].speaker == speaker
            if same and (before > other if np.isnan(start) else who[before].start > interrupted):
                length += first_word[before + 1] - first_word[before]
            cue = 0 if same else 1
            if classes[row, cue] == UNKNOWN_TURN[cue] and not np.isnan(start - who[before].end):
                classes[row, cue] = cue * _PAUSE_CLASSES + _class_of(start - who[before].end, _PAUSES)
            for word in range(first_word[before + 1] - 1, first_word[before] - 1, -1):
                if filled == own.shape[1]:
                    break
                last_words[row, filled], own[row, filled] = words[word], same
                filled += 1
        turn_position[row] = min(length, LONGEST_TURN)
        classes[row, 2] = UNKNOWN_TURN[1] + 1 + _class_of(float(length), _TURN_LENGTHS)
        if now > 0:
            short = first_word[now] - first_word[now - 1] <= 2
            classes[row, 3] = UNKNOWN_TURN[2] + 1 + (0 if who[now - 1].speaker == speaker else 1 + short)


@kernel
def _later(
    who: np.ndarray, first_word: np.ndarray, words: np.ndarray, utterances: np.ndarray,
    classes: np.ndarray, next_words: np.ndarray, own: np.ndarray,
) -> None:  # fmt: skip
    for row in range(len(utterances)):
        now, filled = utterances[row], 0
        for after in range(now + 1, min(now + 1 + LOOK_BACK, len(who))):
            same, pause = who[after].speaker == who[now].speaker, who[after].start - who[now].end
            cue = 4 if same else 5
            if classes[row, cue] == UNKNOWN_TURN[cue] and not np.isnan(pause):
                classes[row, cue] = UNKNOWN_TURN[cue - 1] + 1 + _class_of(pause, _PAUSES)
            for word in range(first_word[after], min(first_word[after + 1], first_word[after] + own.shape[1] - filled)):
                next_words[row, filled], own[row, filled] = words[word], same
                filled += 1
