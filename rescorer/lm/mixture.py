"""The one mixture behind every kind of model: components, and for each context a way to weigh them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from rescorer.lm.act_schemes import Acts
from rescorer.lm.components import BaseNgram, Component, Observation
from rescorer.lm.config import Context, ModelConfig
from rescorer.lm.neural import NeuralLM
from rescorer.lm.weighting import Columns, Weighting
from rescorer.ngram.backoff import BackoffLM
from rescorer.queries import Queries
from rescorer.text import offsets_of

Kind = TypeVar("Kind", bound=Component)


@dataclass(frozen=True)
class Mixture:
    config: ModelConfig
    base: BackoffLM
    acts: Acts
    components: tuple[Component, ...] = (BaseNgram(),)  # the base LM first, and those that count last
    weightings: dict[Context, Weighting] = field(default_factory=dict)
    influence: "Mixture | None" = None  # the paper's model I, whose weights scale the other speakers' words

    @property
    def end(self) -> int | None:
        return self.base.eos if self.config.sentence_ends else None

    @cached_property
    def vocabulary_size(self) -> int:
        return int(self.base.known.sum() - (not self.config.sentence_ends and self.base.known[self.base.eos]))

    @cached_property
    def neural(self) -> NeuralLM | None:
        return self.component(NeuralLM)

    @property
    def history(self) -> int:
        """How many words before a word must be known for it to be scored well, whatever the base LM's order."""
        return max(self.config.order - 1, 3 if self.neural else 1)

    def readout(self, context: Context) -> np.ndarray:
        """From the neural LM's hidden layer to what the context's weighting reads; without one, to the LM's vectors."""
        if context not in self._readouts:
            assert self.neural
            output, weighting = self.neural.parameters["output"], self.weightings.get(context)
            self._readouts[context] = weighting.readout(output) if weighting else output
        return self._readouts[context]

    @cached_property
    def _readouts(self) -> dict[Context, np.ndarray]:
        return {}

    def component(self, kind: type[Kind]) -> Kind | None:
        return next((each for each in self.components if isinstance(each, kind)), None)

    def with_component(self, new: Component) -> "Mixture":
        """In place of the one of its kind."""
        return replace(self, components=tuple(new if old.kind == new.kind else old for old in self.components))

    @cached_property
    def component_names(self) -> list[str]:
        """One for each mixture weight, by n-gram order."""
        columns = [column for each in self.components for column in each.columns(self.config, 1)]
        return [column.name for column in sorted(columns, key=lambda column: column.order)]

    def columns(self, slots: int) -> Columns:
        """In a conversation that has so many speaker slots."""
        if slots not in self._columns:
            blocks = [each.columns(self.config, slots) for each in self.components]
            described = [(self.component_names.index(c.name), c.slot) for block in blocks for c in block]
            component, slot = np.array(described, np.int64).T.copy()
            self._columns[slots] = Columns(component, slot, tuple(offsets_of(list(map(len, blocks)))[:-1].tolist()))
        return self._columns[slots]

    @cached_property
    def _columns(self) -> dict[int, Columns]:
        return {}

    def under_base(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """The base LM's states and costs. Where </s> is not predicted, the words share its probability."""
        state, cost = queries.under(self.base)
        if not self.config.sentence_ends:
            ending = self.base.costs(state, np.full_like(state, self.base.eos))
            cost += np.log(-np.expm1(-np.maximum(ending, 1e-6)))[queries.history]
        return state, cost

    def probabilities(self, seen: Observation, columns: Columns) -> np.ndarray:
        """[query, column]"""
        result = np.empty((len(seen.base_cost), len(columns.slot)), np.float32)
        for component, first in zip(self.components, columns.first, strict=True):
            component.score(seen, result, first)
        return result
