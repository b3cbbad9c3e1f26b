"""What the first pass makes of some utterances: their best words, and trigrams weighted by their posteriors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rescorer.queries import Queries
from rescorer.text import offsets_of, ranges

WORD, LAST, BEFORE_LAST = range(3)  # the columns of a trigram


@dataclass(frozen=True)
class ExpectedCounts:
    lengths: np.ndarray  # int32, for each utterance: how many best words it has
    words: np.ndarray  # int32: those words, back to back
    sizes: np.ndarray  # int32, for each utterance: how many tokens it has
    trigram: np.ndarray  # int32 [tokens, 3]
    depth: np.ndarray  # int32, for each token: the words before it in its utterance
    weight: np.ndarray  # float32, for each token

    @classmethod
    def of_queries(cls, queries: Queries, weight: np.ndarray, words: np.ndarray, offsets: np.ndarray) -> Self:
        """The queries that have any weight, beside the best words."""
        (kept,) = weight.nonzero()
        history, first_token = queries.history[kept], kept.searchsorted(queries.first_query)
        return cls(
            (offsets[1:] - offsets[:-1]).astype(np.int32),
            words.astype(np.int32),
            (first_token[1:] - first_token[:-1]).astype(np.int32),
            np.concatenate([queries.word[kept, None], queries.recent(2)[history]], axis=1),
            queries.depth[history],
            weight[kept].astype(np.float32),
        )

    @classmethod
    def of_sentences(cls, words: np.ndarray, offsets: np.ndarray, end: int | None) -> Self:
        queries = Queries.of_sentences(words, offsets, end)
        return cls.of_queries(queries, np.ones(len(queries.word)), words, offsets)

    @classmethod
    def nothing(cls, utterances: int) -> Self:
        zeros, none = np.zeros(utterances, np.int32), np.zeros(0, np.int32)
        return cls(zeros, none, zeros, none.reshape(0, 3), none, np.zeros(0, np.float32))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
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

    def take(self, utterances: np.ndarray) -> Self:
        lengths, sizes = self.lengths[utterances], self.sizes[utterances]
        words, tokens = ranges(self.first_word[utterances], lengths), ranges(self.first_token[utterances], sizes)
        trigram, depth, weight = self.trigram[tokens], self.depth[tokens], self.weight[tokens]
        return type(self)(lengths, self.words[words], sizes, trigram, depth, weight)
