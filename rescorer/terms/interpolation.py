"""Interpolation with the old LM, so that a word that our text spells otherwise is neither punished nor rewarded.

Where no old LM is known, the cost is how much likelier the conversation makes a word. A positive weight then guards
against the recogniser's habits, and a negative one rewards the words of the topic.
"""

import numpy as np

from rescorer.lm.mixture import Mixture
from rescorer.model.weights import INTERPOLATION, Weight
from rescorer.terms.base import Scoring, Term

TOPIC_WORDS = "words that this conversation keeps using"
OLD_LM_SHARE = 0.2
CONVERSATION_SHARE = 0.04  # an unknown old LM is taken to give a word at least this much of its share of the talk


class Interpolation(Term):
    """What interpolating adds to the conversation LM's cost."""

    name = INTERPOLATION

    def __init__(self, mixture: Mixture) -> None:
        widest = [cache for cache in mixture.config.caches if not cache.by_act][-1]
        self._column = mixture.component_names.index(f"{widest.name}/1")

    def costs(self, scoring: Scoring) -> np.ndarray:
        if not scoring.old_lm:
            ratios = (scores.components[:, self._column] / scores.components[:, 0] for scores in scoring.lm_scores)
            return scoring.gathered(np.log1p(CONVERSATION_SHARE * ratio) for ratio in ratios)
        saving = scoring.model_cost - scoring.old_cost
        return np.where(
            scoring.lacks, -saving, -np.log(1 - OLD_LM_SHARE + OLD_LM_SHARE * np.exp(np.minimum(saving, 60)))
        )

    def parts(self, scoring: Scoring, weight: Weight) -> dict[str, np.ndarray]:
        return {TOPIC_WORDS if not scoring.old_lm and weight < 0 else self.name: self.weighted(scoring, weight)}
