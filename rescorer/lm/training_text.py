"""A training corpus as the LM reads it. Only its words are held; all else is made for a few utterances at a time."""

from collections.abc import Iterator

import numpy as np

from rescorer.lm.schedule import Schedule
from rescorer.lm.turns import Talk, TurnFeatures
from rescorer.queries import Queries
from rescorer.text import Text, offsets_of, runs

_PIECE_TOKENS = 200_000


class TrainingText:
    def __init__(self, schedule: Schedule, tokens: Text, end: int | None) -> None:
        self.tokens, self.end = tokens.take(np.concatenate(schedule.rows)), end
        self.sizes = self.tokens.lengths + (end is not None)  # how many tokens each utterance has to predict
        first_utterance = offsets_of([len(rows) for rows in schedule.rows])
        self._talk = Talk(np.concatenate(schedule.who), self.tokens.ids, self.tokens.offsets, first_utterance)

    def word_counts(self) -> np.ndarray:
        """For each word of the vocabulary, and last for the unknown ones."""
        counts = np.roll(np.bincount(self.tokens.ids + 1, minlength=len(self.tokens.words) + 1), -1)
        if self.end is not None:
            counts[self.end] += len(self.tokens)
        return counts

    def take(self, utterances: np.ndarray, context_words: int) -> tuple[Queries, TurnFeatures]:
        said = self.tokens.take(utterances)
        turns = TurnFeatures.of(self._talk, utterances, context_words, later=True)
        return Queries.of_sentences(said.ids, said.offsets, self.end), turns

    def pieces(self, context_words: int) -> Iterator[tuple[Queries, TurnFeatures]]:
        """All of it, in order."""
        return (self.take(utterances, context_words) for utterances in runs(self.sizes, _PIECE_TOKENS))
