"""Costs that only `tune` gives weights to. They need not be normalised, so they may look at the word itself."""

import numpy as np

from rescorer.lm.mixture import Mixture
from rescorer.model.model import PLAIN_FEATURES, Model
from rescorer.model.weights import WORD_BIASES, WORD_FEATURES, Weight
from rescorer.queries import UNKNOWN, within
from rescorer.terms.base import LmScores, Scoring, Term


class WordFeatures(Term):
    """Smoothed log ratios of each component to the mixture and of each unigram cache to the base LM's unigram, and
    a few plain facts about the word."""

    name = WORD_FEATURES

    def __init__(self, model: Model) -> None:
        self._mixture, self._count = model.mixture, model.weight_sizes[self.name]
        self._unigram_cost = np.append(model.mixture.base.unigram_costs(), np.float32(model.mixture.base.missing_cost))

    def costs(self, scoring: Scoring) -> np.ndarray:
        return scoring.gathered(map(self._features, scoring.lm_scores), (self._count,))

    def weighted(self, scoring: Scoring, weight: Weight) -> np.ndarray:
        return scoring.gathered(weight @ self._features(scores) for scores in scoring.lm_scores)

    def _features(self, scores: LmScores) -> np.ndarray:
        columns, first_cache = scores.components.shape[1], scores.columns.first[-1]
        features = np.empty((self._count, len(scores.word)), np.float32)
        plain, ratios = features[:PLAIN_FEATURES], features[PLAIN_FEATURES:]
        unigram_cost = self._unigram_cost[scores.word]
        neural_cost = -np.log(scores.components[:, first_cache - 1] + np.float32(1e-12))
        is_end, is_unknown = scores.word == self._mixture.base.eos, scores.word == UNKNOWN
        plain[:] = unigram_cost, neural_cost, is_end, is_unknown, np.minimum(scores.base_cost, 6)
        ratios[:columns] = scores.components.T
        unigram_caches = ratios[first_cache : first_cache + len(ratios) - columns]
        np.multiply(unigram_caches, np.exp(np.minimum(unigram_cost, 16)), out=ratios[columns:])
        ratios[:columns] /= scores.probability
        ratios += 1
        np.log(ratios, out=ratios)
        return features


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
