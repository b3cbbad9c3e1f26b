"""The conversation LM's cost, less the base LM's."""

from collections.abc import Iterable

import numpy as np

from rescorer.lm.mixture import Mixture
from rescorer.model.weights import BASE_LM, CONVERSATION, Weight
from rescorer.terms.base import LmScores, Scoring, Term

# The report's names for the caches, by whose words they hold. Reach, n-gram order and dialog act are not told apart.
CACHE_CAUSES = {
    "own": "the speaker's own words",
    "others": "other speakers' words",
    "everyone": "the whole conversation's words",
    "each": "each speaker's words",
    "utterance": "a repeat within the utterance",
}
_CAUSES = {
    "base": BASE_LM,
    "neural": "neural LM",
    "uniform": "uniform smoothing",
    "act_words": "the dialog act's usual words",
}


class ConversationLm(Term):
    name = CONVERSATION

    def __init__(self, mixture: Mixture) -> None:
        self.history = mixture.history

    def costs(self, scoring: Scoring) -> np.ndarray:
        return scoring.model_cost - scoring.base_cost

    def parts(self, scoring: Scoring, weight: Weight) -> dict[str, np.ndarray]:
        return by_cause(scoring, (weight * column_shares(scores) for scores in scoring.lm_scores))


def by_cause(scoring: Scoring, shares: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """For each query, from costs [token, column] for each of `scoring.lm_scores`."""
    mixture = scoring.model.mixture
    cause_of = _CAUSES | {cache.name: CACHE_CAUSES[cache.speakers] for cache in mixture.config.caches}
    kinds = (name.partition("/")[0] for name in mixture.component_names)
    causes = [cause_of.get(kind, kind) for kind in kinds]
    names = list(dict.fromkeys(causes))
    grouping = np.eye(len(names))[[names.index(cause) for cause in causes]]
    grouped = (
        (some @ grouping[scores.columns.component]).T for some, scores in zip(shares, scoring.lm_scores, strict=True)
    )
    return dict(zip(names, scoring.gathered(grouped, (len(names),)), strict=True))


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
