"""Turn features: who spoke last, the pauses, and the conversation's words on either side of an utterance."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rescorer.jit import kernel
from rescorer.queries import START
from rescorer.text import offsets_of

LONGEST_TURN = 64  # positions in a turn are counted up to here
LOOK_BACK = 64  # utterances searched for a speaker's previous one, or next one
WHO = np.dtype([("speaker", np.int32), ("start", np.float64), ("end", np.float64), ("label", np.int32)])

# Seconds since someone last stopped, as classes: overlap, latching, and ever longer pauses.
_PAUSES = np.array([-4, -1.5, -0.5, -0.005, 0.005, 0.3, 0.8, 2, 5, 15, 60])
_TURN_LENGTHS = np.array([1, 2, 4, 8, 20, LONGEST_TURN], float)
_SHORT = 2  # words; an utterance of no more is likely a backchannel

# Each feature takes one of a run of classes, and the last of its run means "not known".
OWN_PAUSE, OTHERS_PAUSE, TURN_LENGTH, LAST_SPEAKER, OWN_NEXT_PAUSE, OTHERS_NEXT_PAUSE = range(6)
_SAME_SPEAKER, _OTHER_SPEAKER, _OTHER_BRIEFLY = range(3)
_PAUSE_CLASSES = len(_PAUSES) + 2
_FIRST_CLASS = offsets_of([_PAUSE_CLASSES, _PAUSE_CLASSES, len(_TURN_LENGTHS) + 2, 4, _PAUSE_CLASSES, _PAUSE_CLASSES])
UNKNOWN_TURN = _FIRST_CLASS[1:].astype(np.int32) - 1
TURN_CLASSES = int(_FIRST_CLASS[-1])
LATER_FEATURES = [OWN_NEXT_PAUSE, OTHERS_NEXT_PAUSE]
TIMED_FEATURES = [OWN_PAUSE, OTHERS_PAUSE, *LATER_FEATURES]


class Talk(NamedTuple):
    """The utterances of one or more conversations, each conversation's in the order in which they ended."""

    who: np.ndarray  # WHO
    words: np.ndarray
    first_word: np.ndarray
    first_utterance: np.ndarray  # of each conversation, and where the last one ends

    def conversations(self, utterances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of these: where its conversation begins, and where it stops."""
        after = self.first_utterance.searchsorted(utterances, "right")
        return self.first_utterance[after - 1], self.first_utterance[after]


@dataclass(frozen=True)
class TurnFeatures:
    """What is known of some utterances before their first word. Only `whole` context knows what comes later."""

    turn_position: np.ndarray  # words since the speaker took the turn
    classes: np.ndarray  # [utterance, feature]
    words: np.ndarray  # [utterance, n]: the conversation's last words, the latest first, padded with START
    own: np.ndarray  # the same shape: whether the speaker said each
    later_words: np.ndarray  # likewise, the earliest first
    later_own: np.ndarray
    label: np.ndarray  # the utterance's given act, or -1

    @classmethod
    def unknown(cls, label: np.ndarray, words: int) -> Self:
        count = len(label)
        before, after = np.full((2, count, words), START, np.int32)
        own, later_own = np.zeros((2, count, words), bool)
        classes = UNKNOWN_TURN[None].repeat(count, axis=0)
        return cls(np.zeros(count, np.int32), classes, before, own, after, later_own, label)

    @classmethod
    def of(cls, talk: Talk, utterances: np.ndarray, words: int, later: bool) -> Self:
        """With so many words on either side."""
        turns, utterances = cls.unknown(talk.who["label"][utterances], words), utterances.astype(np.int64)
        first, stop = talk.conversations(utterances)
        _look_back(talk, utterances, first, turns.turn_position, turns.classes, turns.words, turns.own)
        if later:
            _look_ahead(talk, utterances, stop, turns.classes, turns.later_words, turns.later_own)
        return turns

    def take(self, utterances: np.ndarray) -> Self:
        return type(self)(*(array.take(utterances, 0) for array in vars(self).values()))


@kernel
def _class_of(feature: int, value: float, bounds: np.ndarray) -> int:
    passed = 0
    while passed < len(bounds) and value >= bounds[passed]:
        passed += 1
    return _FIRST_CLASS[feature] + passed


@kernel
def _look_back(
    talk: Talk, utterances: np.ndarray, first: np.ndarray,
    turn_position: np.ndarray, classes: np.ndarray, last_words: np.ndarray, own: np.ndarray,
) -> None:  # fmt: skip
    who, first_word = talk.who, talk.first_word
    for row in range(len(utterances)):
        now = utterances[row]
        speaker, start = who[now].speaker, who[now].start
        oldest = max(now - LOOK_BACK, first[row])

        # A turn is a run of one speaker's utterances by start time: it began when another speaker last did.
        interrupted, other = -np.inf, -1
        for before in range(now - 1, oldest - 1, -1):
            if who[before].speaker != speaker and not who[before].start > start:
                other = max(other, before)
                interrupted = max(interrupted, who[before].start)
        length, filled = 0, 0
        for before in range(now - 1, oldest - 1, -1):
            same, pause = who[before].speaker == speaker, start - who[before].end
            if same and (before > other if np.isnan(start) else who[before].start > interrupted):
                length += first_word[before + 1] - first_word[before]
            feature = OWN_PAUSE if same else OTHERS_PAUSE
            if classes[row, feature] == UNKNOWN_TURN[feature] and not np.isnan(pause):
                classes[row, feature] = _class_of(feature, pause, _PAUSES)
            for word in range(first_word[before + 1] - 1, first_word[before] - 1, -1):
                if filled == own.shape[1]:
                    break
                last_words[row, filled], own[row, filled] = talk.words[word], same
                filled += 1
        turn_position[row] = min(length, LONGEST_TURN)
        classes[row, TURN_LENGTH] = _class_of(TURN_LENGTH, float(length), _TURN_LENGTHS)
        if now > oldest:
            last = _OTHER_BRIEFLY if first_word[now] - first_word[now - 1] <= _SHORT else _OTHER_SPEAKER
            last = _SAME_SPEAKER if who[now - 1].speaker == speaker else last
            classes[row, LAST_SPEAKER] = _FIRST_CLASS[LAST_SPEAKER] + last


@kernel
def _look_ahead(
    talk: Talk, utterances: np.ndarray, stop: np.ndarray, classes: np.ndarray, next_words: np.ndarray, own: np.ndarray
) -> None:
    who, first_word = talk.who, talk.first_word
    for row in range(len(utterances)):
        now, filled = utterances[row], 0
        for after in range(now + 1, min(now + 1 + LOOK_BACK, stop[row])):
            same, pause = who[after].speaker == who[now].speaker, who[after].start - who[now].end
            feature = OWN_NEXT_PAUSE if same else OTHERS_NEXT_PAUSE
            if classes[row, feature] == UNKNOWN_TURN[feature] and not np.isnan(pause):
                classes[row, feature] = _class_of(feature, pause, _PAUSES)
            for word in range(first_word[after], min(first_word[after + 1], first_word[after] + own.shape[1] - filled)):
                next_words[row, filled], own[row, filled] = talk.words[word], same
                filled += 1
