"""What the word weights of `full` apply to. They need not be normalised, so they may look at the word itself."""

import numpy as np

from rescorer.lm.mixture import SECOND, STATICS, Mixture
from rescorer.lm.state import Scores
from rescorer.queries import UNKNOWN

_PLAIN = 5


def feature_count(mixture: Mixture) -> int:
    return _PLAIN + len(mixture.component_names) + len(mixture.config.caches)


def word_features(mixture: Mixture, scores: Scores, unigram_cost: np.ndarray) -> np.ndarray:
    """[feature, query]: smoothed log ratios of each component to the mixture and of each unigram cache to the base
    LM's unigram, and a few plain facts about the word. `unigram_cost` has an entry for each word, and for UNKNOWN."""
    word, caches = scores.seen.queries.word, len(mixture.config.caches)
    columns = scores.components.shape[1]
    features = np.empty((_PLAIN + columns + caches, len(word)), np.float32)
    features[0] = unigram_cost[word]
    features[1] = -np.log(scores.components[:, SECOND] + np.float32(1e-12))
    features[2], features[3], features[4] = (
        word == mixture.base.eos,
        word == UNKNOWN,
        np.minimum(scores.seen.base_cost, 6),
    )
    ratios = features[_PLAIN:]
    ratios[:columns] = scores.components.T
    np.multiply(ratios[STATICS : STATICS + caches], np.exp(np.minimum(features[0], 16)), out=ratios[columns:])
    ratios[:columns] /= scores.probability
    ratios += 1
    np.log(ratios, out=ratios)
    return features
