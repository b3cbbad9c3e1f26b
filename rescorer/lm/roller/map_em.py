"""The paper's mixture weights: a prior, adapted to each speaker by MAP-EM as the conversation goes on."""

from dataclasses import dataclass

import numpy as np

from rescorer.jit import summing_kernel
from rescorer.lm.caches import SPEAKER_SLOTS


@dataclass(frozen=True)
class Prior:
    """A Dirichlet prior. Speakers at test time are strangers, so it knows only the speaker and the others."""

    mean: np.ndarray  # [component, 2]: its weight, or the speaker's own cache's; and that of the others' together
    strength: float  # in words; infinite where the weights stay as they are


@dataclass(frozen=True)
class Columns:
    """What each column of a matrix of component probabilities is."""

    component: np.ndarray
    slot: np.ndarray  # whose cache it is, or -1

    @property
    def per_speaker(self) -> bool:
        return bool(self.slot.max() >= 0)


def no_evidence(prior: Prior) -> np.ndarray:
    """Expected numbers of words explained, as [the speaker's seat, the cache's seat, component]."""
    return np.zeros((SPEAKER_SLOTS, SPEAKER_SLOTS, len(prior.mean)))


def adapt(
    prior: Prior,
    evidence: np.ndarray,
    columns: Columns,
    slot: np.ndarray,
    present: np.ndarray,
    probabilities: np.ndarray,
    first_query: np.ndarray,
) -> np.ndarray:
    """The weights for each utterance, given those before it; then its own words join `evidence`.

    This is incremental EM: each word has its E-step once, under the weights of its time. `present` is how many
    seats are taken at each utterance. Models without a cache a speaker have one set of weights, as in the paper.
    """
    weights = np.empty((len(slot), len(columns.slot)), np.float32)
    _adapt(
        prior.mean, 1 / prior.strength, evidence, columns.component, columns.slot,
        slot.astype(np.int64) * columns.per_speaker, present.astype(np.int64), probabilities, first_query,
        np.empty(len(columns.slot)), weights,
    )  # fmt: skip
    return weights


@summing_kernel
def _adapt(
    mean: np.ndarray, pliancy: float, evidence: np.ndarray, component: np.ndarray, column_slot: np.ndarray,
    slot: np.ndarray, present: np.ndarray, probabilities: np.ndarray, first_query: np.ndarray,
    explained: np.ndarray, weights: np.ndarray,
) -> None:  # fmt: skip
    for u in range(len(slot)):
        total = 0.0
        for c in range(len(component)):
            if column_slot[c] < 0 or column_slot[c] == slot[u]:
                weight = mean[component[c], 0]
            else:
                weight = mean[component[c], 1] / (present[u] - 1) if column_slot[c] < present[u] else 0.0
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
