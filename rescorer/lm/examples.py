"""Held-out conversations, as mixture weights are fitted on them."""

from dataclasses import dataclass

import numpy as np

from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.timeline import Timeline
from rescorer.queries import Queries


@dataclass(frozen=True)
class Example:
    """A conversation as it was recognised, and what was really said at some places of it."""

    timeline: Timeline
    now: np.ndarray
    said: Queries


def with_errors(timeline: Timeline, rate: float, end: int | None, random: np.random.Generator) -> Timeline:
    """The timeline with a share of its words replaced by others of the conversation, much as a recogniser would."""
    words = timeline.counts.words.copy()
    wrong = random.random(len(words)) < rate
    words[wrong] = random.choice(timeline.counts.words, np.count_nonzero(wrong))
    return Timeline(timeline.who, ExpectedCounts.of_sentences(words, timeline.counts.first_word, end))
