"""The one mixture behind every kind of model: a base LM, an embedding or uniform component, and counts.

Each column of counts gives the component (count + strength * fallback) / (total + strength). In the paper's unigram
models the fallback is uniform and the strength is beta times the vocabulary's size, which is its equations 2 and 4
to 7. Otherwise the fallback is the base LM, which so takes over the weight of a cache that has not seen the history.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rescorer.jit import summing_kernel
from rescorer.lm.act_schemes import Acts
from rescorer.lm.caches import Items, Layout
from rescorer.lm.config import Context, ModelConfig
from rescorer.lm.gate import GateInputs
from rescorer.lm.neural import NeuralLM
from rescorer.lm.roller.act_words import ActWords
from rescorer.lm.roller.map_em import Columns, Prior
from rescorer.lm.timeline import TurnFeatures
from rescorer.ngram.backoff import BackoffLM
from rescorer.nn.optimiser import Parameters
from rescorer.queries import UNKNOWN, Queries

BASE, SECOND, STATICS = 0, 1, 2  # the first columns: the base LM, and the embedding or uniform component


@dataclass(frozen=True)
class Observation:
    """All that the components have to say about some queries of one conversation."""

    queries: Queries
    turns: TurnFeatures
    items: Items
    columns: Columns
    lm_state: np.ndarray  # for each history
    vectors: np.ndarray  # for each history: the embedding component's, or nothing
    base_cost: np.ndarray  # for each query
    second: np.ndarray  # for each query: its probability under the second component
    counts: np.ndarray  # [item, act choice, order, column]


@dataclass(frozen=True)
class Mixture:
    config: ModelConfig
    base: BackoffLM
    acts: Acts
    act_words: ActWords | None = None
    embedding: NeuralLM | None = None
    strengths: np.ndarray | None = None  # [order, 2], for caches and for act words; None for the paper's unigram rule
    priors: dict[Context, Prior] = field(default_factory=dict)  # the weights of the paper's kinds
    gates: dict[Context, Parameters] = field(default_factory=dict)  # the weights of `full`
    influence: "Mixture | None" = None  # in `full`: the paper's model I, whose weights scale the others' words

    @property
    def end(self) -> int | None:
        return self.base.eos if self.config.sentence_ends else None

    @cached_property
    def vocabulary_size(self) -> int:
        return int(self.base.known.sum() - (not self.config.sentence_ends and self.base.known[self.base.eos]))

    @property
    def component_names(self) -> list[str]:
        counted = [cache.name for cache in self.config.caches] + ["act_words"] * self.config.has_act_words
        orders = range(1, self.config.order + 1)
        return [
            "base",
            "embedding" if self.embedding else "uniform",
            *(f"{name}/{n}" for n in orders for name in counted),
        ]

    def columns(self, layout: Layout) -> Columns:
        extra = int(self.config.has_act_words)
        within = np.append(layout.cache, [len(self.config.caches)] * extra)
        component = STATICS + within + (len(self.config.caches) + extra) * np.arange(self.config.order)[:, None]
        slot = np.tile(np.append(layout.slot, [-1] * extra), self.config.order)
        return Columns(
            np.append([BASE, SECOND], component).astype(np.int64), np.append([-1, -1], slot).astype(np.int64)
        )

    def under_base(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """The base LM's states and costs. Where </s> is not predicted, the words share its probability."""
        state, cost = queries.under(self.base)
        if not self.config.sentence_ends:
            ending = self.base.costs(state, np.full_like(state, self.base.eos))
            cost += np.log(-np.expm1(-np.maximum(ending, 1e-6)))[queries.history]
        return state, cost

    def probabilities(self, seen: Observation) -> np.ndarray:
        """[query, column]. A word that the base LM lacks counts as one that no cache has heard."""
        base = np.exp(-np.minimum(seen.base_cost, 60))
        strength = np.empty(seen.counts.shape[2:], np.float32)
        if self.strengths is None:
            strength[:] = self.config.beta * self.vocabulary_size
            fallback = np.full_like(base, 1 / self.vocabulary_size)
        else:
            strength[:], fallback = self.strengths[:, :1], base
            if self.config.has_act_words:
                strength[:, -1] = self.strengths[:, 1]
        result = np.empty((len(base), len(seen.columns.slot)), np.float32)
        counts = seen.counts.reshape(*seen.counts.shape[:2], strength.size)
        _smooth(counts, seen.items.chances, seen.queries.history, strength.ravel(), fallback, result)
        result[:, BASE] = base
        result[:, SECOND] = np.where(seen.queries.word == UNKNOWN, np.minimum(base, seen.second), seen.second)
        return result

    def gate_inputs(self, seen: Observation) -> GateInputs:
        chances = seen.items.chances
        totals = seen.counts[: len(chances)].reshape(*chances.shape, -1)
        return GateInputs.of(
            seen.queries,
            seen.turns,
            totals[:, 0] if chances.shape[1] == 1 else np.einsum("ha,hac->hc", chances, totals),
            self.base.backoff_costs(seen.lm_state),
            self.base.depths(seen.lm_state),
            seen.vectors,
        )


@summing_kernel
def _smooth(
    counts: np.ndarray,
    chances: np.ndarray,
    history: np.ndarray,
    strength: np.ndarray,
    fallback: np.ndarray,
    out: np.ndarray,
) -> None:
    for query in range(len(history)):
        row = out[query]
        for column in range(len(row)):
            row[column] = 0
        for choice in range(chances.shape[1]):
            count, total = counts[len(chances) + query, choice], counts[history[query], choice]
            chance, rest = chances[history[query], choice], fallback[query]
            for column in range(len(strength)):
                smoothed = (count[column] + strength[column] * rest) / (total[column] + strength[column])
                row[STATICS + column] += chance * smoothed
