"""The paper's mixture weights: a prior, adapted to each speaker by MAP-EM as the conversation goes on."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from rescorer.jit import summing_kernel
from rescorer.lm.caches import SPEAKER_SLOTS
from rescorer.lm.components import Observation
from rescorer.lm.saved import Arrays, Saved, require
from rescorer.lm.weighting import Spoken, Weighting

OWN, OTHERS = 0, 1  # the columns of a prior's mean
_MOST_INFLUENCE = 4.0


@dataclass
class AdaptedWeights(Weighting):
    """A Dirichlet prior, and what one conversation has added to it.

    Speakers at test time are strangers, so the prior knows only the speaker and the others.
    """

    kind = "map_em"
    mean: np.ndarray  # [component, 2]: its weight, or the speaker's own cache's; and that of the others' together
    strength: float  # in words; infinite where the weights stay as they are
    # Expected numbers of words explained, as [the speaker's slot, the cache's slot, component].
    evidence: np.ndarray = field(default_factory=lambda: np.zeros(0))
    newest: np.ndarray = field(default_factory=lambda: np.zeros(0))  # [utterance, column]: the last `follow`'s weights

    def for_conversation(self) -> Self:
        return replace(self, evidence=np.zeros((SPEAKER_SLOTS, SPEAKER_SLOTS, len(self.mean))))

    @property
    def adapts(self) -> bool:
        return self.strength < np.inf

    def follow(self, spoken: Iterable[Spoken]) -> None:
        """Each utterance gets its weights from those before it, and then its own words join the evidence.

        This is incremental EM: each word has its E-step once, under the weights of its time. Models without a cache a
        speaker have one set of weights, as in the paper.
        """
        self.newest = np.concatenate([self._adapt(each) for each in spoken])

    def _adapt(self, spoken: Spoken) -> np.ndarray:
        columns = spoken.columns
        weights = np.empty((len(spoken.slot), len(columns.slot)), np.float32)
        _adapt(
            self.mean, 1 / self.strength, self.evidence, columns.component, columns.slot,
            spoken.slot.astype(np.int64) * columns.per_speaker, spoken.slots_in_use.astype(np.int64),
            spoken.probabilities, spoken.first_query, np.empty(len(columns.slot)), weights,
        )  # fmt: skip
        return weights

    def memory(self) -> Arrays:
        return {"evidence": self.evidence}

    def weights(self, seen: Observation, from_end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.newest[from_end], seen.queries.utterance[seen.queries.history]

    def uptake(self, from_end: np.ndarray, speaker_slot: np.ndarray, slots: int) -> np.ndarray:
        """In model I, as [utterance, slot]: the weight of each other speaker's cache, relative to their mean."""
        weights = self.newest[from_end, -slots:]
        weights[np.arange(len(weights)), speaker_slot] = 0
        spoken = weights > 0
        mean = weights.sum(axis=1, keepdims=True) / np.maximum(spoken.sum(axis=1, keepdims=True), 1)
        scale = np.ones((len(weights), SPEAKER_SLOTS), np.float32)
        np.divide(weights, mean, out=scale[:, :slots], where=spoken)
        return scale.clip(1 / _MOST_INFLUENCE, _MOST_INFLUENCE)

    def save(self) -> Saved:
        return Saved({"mean": self.mean.tolist(), "strength": self.strength if self.adapts else None}, {})

    @classmethod
    def load(cls, saved: Saved, components: int, vector_size: int) -> Self:
        mean, strength = np.array(saved.settings["mean"], float), float(saved.settings["strength"] or np.inf)
        require(mean.shape == (components, 2) and ((mean >= 0) & (mean <= 1)).all(), "the prior")
        require(mean[0, OWN] > 0 and strength > 0, "the prior")
        return cls(mean, strength)


@summing_kernel
def _adapt(
    mean: np.ndarray, pliancy: float, evidence: np.ndarray, component: np.ndarray, column_slot: np.ndarray,
    slot: np.ndarray, in_use: np.ndarray, probabilities: np.ndarray, first_query: np.ndarray,
    explained: np.ndarray, weights: np.ndarray,
) -> None:  # fmt: skip
    for u in range(len(slot)):
        total = 0.0
        for c in range(len(component)):
            if column_slot[c] < 0 or column_slot[c] == slot[u]:
                weight = mean[component[c], OWN]
            else:
                weight = mean[component[c], OTHERS] / (in_use[u] - 1) if column_slot[c] < in_use[u] else 0.0
            weights[u, c] = weight + pliancy * evidence[slot[u], max(column_slot[c], 0), component[c]]
            total += weights[u, c]
            explained[c] = 0
        for c in range(len(component)):
            weights[u, c] /= total
        for query in range(first_query[u], first_query[u + 1]):
            mixed = 1e-30
            for c in range(len(component)):
                mixed += weights[u, c] * probabilities[query, c]
            for c in range(len(component)):
                explained[c] += probabilities[query, c] / mixed
        for c in range(len(component)):
            evidence[slot[u], max(column_slot[c], 0), component[c]] += weights[u, c] * explained[c]
