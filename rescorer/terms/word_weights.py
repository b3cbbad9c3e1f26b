"""Costs that only `tune` gives weights to. They need not be normalised, so they may look at the word itself."""

import numpy as np

from rescorer.jit import kernel
from rescorer.lm.mixture import Mixture
from rescorer.model.model import PLAIN_FEATURES, Model
from rescorer.model.weights import PENALTY, WORD_BIASES, WORD_FEATURES, Weight
from rescorer.queries import UNKNOWN, within
from rescorer.terms.base import LmScores, Scoring, Term
from rescorer.terms.conversation import by_cause, column_shares


class WordFeatures(Term):
    """Smoothed log ratios of each component to the mixture and of each unigram cache to the base LM's unigram, and
    a few plain facts about the word."""

    name = WORD_FEATURES

    def __init__(self, model: Model) -> None:
        self._mixture, self._count = model.mixture, model.weight_sizes[self.name]
        self._unigram_cost = model.unigram_costs

    def costs(self, scoring: Scoring) -> np.ndarray:
        return scoring.gathered(map(self._features, scoring.lm_scores), (self._count,))

    def weighted(self, scoring: Scoring, weight: Weight) -> np.ndarray:
        return scoring.gathered(weight @ self._features(scores) for scores in scoring.lm_scores)

    def parts(self, scoring: Scoring, weight: Weight) -> dict[str, np.ndarray]:
        """Each feature goes to the component that it is about, and what all words get alike to the word penalty."""
        weight = np.asarray(weight)
        ratio_weight = weight[PLAIN_FEATURES:][: len(self._mixture.component_names)].sum()
        alike = (np.full(len(scores.word), ratio_weight * np.log(2)) for scores in scoring.lm_scores)
        shares = (self._column_shares(scores, weight) for scores in scoring.lm_scores)
        return by_cause(scoring, shares) | {PENALTY: scoring.gathered(alike)}

    def _column_shares(self, scores: LmScores, weight: np.ndarray) -> np.ndarray:
        """[token, column]. A component gets what its features add beyond their values if it agreed with the base LM,
        so a cache that has heard nothing gets nothing."""
        columns, first_cache = scores.components.shape[1], scores.columns.first[-1]
        agreeing = scores._replace(components=scores.components[:, :1].repeat(columns, axis=1))
        neutral = self._features(agreeing)
        beyond = (self._features(scores) - neutral).T * weight
        ratios = slice(PLAIN_FEATURES, PLAIN_FEATURES + columns)
        shares, to_unigram = beyond[:, ratios].astype(np.float64), beyond[:, ratios.stop :]
        shares[:, first_cache : first_cache + to_unigram.shape[1]] += to_unigram
        shares[:, first_cache - 1] += beyond[:, :PLAIN_FEATURES].sum(axis=1)  # only the neural LM's cost differs
        # Each neutral ratio is log(1 + base / mixture). What moves it from log 2 is what moves the mixture.
        moved, mixing = neutral[ratios.start] - np.log(2), column_shares(scores)
        total = mixing.sum(axis=1)
        slope = np.divide(moved, total, out=np.full_like(total, 0.5), where=abs(total) > 1e-3)
        shares += weight[ratios].sum() * slope[:, None] * mixing
        shares[:, 0] += weight @ neutral - weight[ratios].sum() * neutral[ratios.start]
        return shares

    def _features(self, scores: LmScores) -> np.ndarray:
        """[feature, token]"""
        first_cache, features = scores.columns.first[-1], np.empty((self._count, len(scores.word)), np.float32)
        plain, ratios = features[:PLAIN_FEATURES], features[PLAIN_FEATURES:]
        unigram_cost = self._unigram_cost.take(scores.word)
        neural_cost = -np.log(scores.components[:, first_cache - 1] + np.float32(1e-12))
        is_end, is_unknown = scores.word == self._mixture.base.eos, scores.word == UNKNOWN
        plain[:] = unigram_cost, neural_cost, is_end, is_unknown, np.minimum(scores.base_cost, 6)
        _ratios(scores.components, 1 / scores.probability, first_cache, np.exp(np.minimum(unigram_cost, 16)), ratios)
        np.log(ratios, out=ratios)
        return features


@kernel
def _ratios(
    components: np.ndarray, to_mixture: np.ndarray, first_cache: int, to_unigram: np.ndarray, ratios: np.ndarray
) -> None:
    """Each is one more than the ratio."""
    columns, one = components.shape[1], np.float32(1)
    for token in range(len(components)):
        for column in range(columns):
            ratios[column, token] = one + components[token, column] * to_mixture[token]
        for cache in range(len(ratios) - columns):
            ratios[columns + cache, token] = one + components[token, np.uint32(first_cache + cache)] * to_unigram[token]


class WordBiases(Term):
    """A weight for each word of the model, and a last one for all others. Its features are too many for a matrix."""

    name = WORD_BIASES

    def __init__(self, mixture: Mixture) -> None:
        self.size = len(mixture.base.words) + 1

    def costs(self, scoring: Scoring) -> np.ndarray:
        return np.zeros((0, len(scoring.queries.word)), np.float32)

    def rows(self, scoring: Scoring) -> np.ndarray:
        """Each token's weight, as an index."""
        return within(scoring.tokens.word, self.size - 1) % self.size

    def weighted(self, scoring: Scoring, weight: Weight) -> np.ndarray:
        return scoring.per_query(np.asarray(weight)[self.rows(scoring)])
