"""How far a word is one that people say alone, such as `yeah` or `okay`.

Recognisers that punctuate have learnt from edited transcripts, and so tend to leave such words out.
"""

from functools import cached_property

import numpy as np

from rescorer.model.weights import BACKCHANNELS
from rescorer.ngram.backoff import BackoffLM
from rescorer.queries import Queries
from rescorer.terms.base import Scoring, Term

_LEAST_SHARE = 1e-3  # of all utterances; a word that makes up fewer by itself hardly counts


class Backchannels(Term):
    name = BACKCHANNELS

    def __init__(self, base: BackoffLM) -> None:
        self._base = base

    def costs(self, scoring: Scoring) -> np.ndarray:
        return scoring.per_query(self._of_words[scoring.tokens.within(len(self._base.words)).word])

    @cached_property
    def _of_words(self) -> np.ndarray:
        """And last for UNKNOWN."""
        base, count = self._base, len(self._base.words)
        alone = Queries.of_sentences(np.arange(count, dtype=np.int32), np.arange(count + 1), base.eos)
        share = np.append(np.exp(-alone.under(base)[1].reshape(count, 2).sum(axis=1)), np.float32(0))
        share[[base.eos, base.unk]] = 0
        return np.log1p(share / _LEAST_SHARE)
