"""A finished transcript: who said which words when, and how sure the recogniser is of each."""

from dataclasses import dataclass
from typing import NamedTuple


class Word(NamedTuple):
    text: str
    start: float | None = None  # seconds into the segment's `file`
    end: float | None = None
    confidence: float | None = None  # the probability that the word is right


@dataclass(frozen=True)
class Segment:
    """An utterance, or one dialog act of it."""

    key: str
    conversation: str
    speaker: str  # the conversation's name where nothing says who spoke
    start: float | None  # seconds into the conversation
    end: float | None
    words: list[Word]
    file: str  # the recording. An utterance with no place in time is a file of its own
    channel: str
    is_copy: bool = False  # another microphone's copy of this utterance stands for it
    act: str | None = None

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)
