"""The conversation LM's cost, less the base LM's."""

import numpy as np

from rescorer.lm.config import Cache
from rescorer.lm.mixture import Mixture
from rescorer.model.weights import BASE_LM, CONVERSATION, Weight
from rescorer.terms.base import LmScores, Scoring, Term

_SPEAKERS = {"everyone": "shared", "each": "per-speaker", "own": "own", "others": "others'", "utterance": "utterance"}
_CAUSES = {"base": BASE_LM, "neural": "neural LM", "uniform": "uniform", "act_words": "act words"}


class ConversationLm(Term):
    name = CONVERSATION

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self.history = max(mixture.config.order - 1, 3 if mixture.neural else 1)

    def costs(self, scoring: Scoring) -> np.ndarray:
        return scoring.model_cost - scoring.base_cost

    def parts(self, scoring: Scoring, weight: Weight) -> dict[str, np.ndarray]:
        """A cache's n-gram orders count as one cause."""
        cause_of = _CAUSES | {cache.name: _cache_name(cache) for cache in self.mixture.config.caches}
        causes = [cause_of[name.partition("/")[0]] for name in self.mixture.component_names]
        names = list(dict.fromkeys(causes))
        grouping = np.eye(len(names))[[names.index(cause) for cause in causes]]
        shares = ((column_shares(scores) @ grouping[scores.columns.component]).T for scores in scoring.lm_scores)
        return dict(zip(names, weight * scoring.gathered(shares, (len(names),)), strict=True))


def column_shares(scores: LmScores) -> np.ndarray:
    """[token, column]: the mixture's cost less the base LM's, split among the columns.

    The mixture's ratio to the base LM is 1 plus a sum of weight * (column / base - 1), and each column gets the same
    share of the logarithm as it has of that sum. So a column that agrees with the base LM gets nothing.
    """
    base = scores.components[:, 0].astype(np.float64)
    excess = scores.weights[scores.weight_row] * (scores.components / base[:, None] - 1)
    ratio = scores.probability / base
    slope = np.divide(np.log(ratio), ratio - 1, out=np.ones_like(ratio), where=ratio != 1)
    shares = -slope[:, None] * excess
    shares[:, 0] = -np.log(base) - scores.base_cost  # not 0 where the mixture caps the base LM's cost
    return shares


def _cache_name(cache: Cache) -> str:
    reach = f" {cache.decay:g}" if np.isfinite(cache.decay) else ""
    return f"{_SPEAKERS[cache.speakers]}{' act' * cache.by_act} cache{reach}"
