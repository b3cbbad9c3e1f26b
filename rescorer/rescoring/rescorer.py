"""The one rescorer behind the commands, the Python calls, the live session, tuning and the report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rescorer.lattice.expand import MOST_ARCS, Limits, expand
from rescorer.lattice.lattices import Lattices, Rescored
from rescorer.lattice.paths import prefix_costs
from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.tokeniser import Tokeniser
from rescorer.lm.vocabulary import Vocabulary
from rescorer.model.model import Model
from rescorer.model.weights import OLD_LM, Weights
from rescorer.ngram.backoff import BackoffLM
from rescorer.rescoring.bounded import bounds
from rescorer.rescoring.first_pass import expected_counts
from rescorer.rescoring.options import OldLm, RescoreOptions
from rescorer.terms import standard_terms
from rescorer.terms.base import Placed, Scoring, Term
from rescorer.terms.tokenising import Reader, TokenisedLattices

BEAM, ARCS_PER_WORD, FEW_PATHS = 5.0, 60, 16  # the default bounds on a lattice's expansion
LIST_BEAM, KEPT_BEYOND, NEAR = 6.0, 2.0, 2.0


@dataclass(frozen=True)
class Result:
    scoring: Scoring
    rescored: Rescored
    adjustments: dict[str, np.ndarray] = field(default_factory=dict)  # for each arc: what was added after the terms


class Rescorer:
    def __init__(
        self, model: Model, old_lm: OldLm, options: RescoreOptions, weights: Weights, extra_names: Sequence[str] = ()
    ) -> None:
        """`rescoring.defaults.rescorer_for` chooses the weights. `extra_names` are those of the further costs."""
        self.model, self.options, self.weights, self.extra_names = model, options, weights, extra_names
        self._old_lm = old_lm if weights.uses(OLD_LM) else None

    @cached_property
    def old_lm(self) -> BackoffLM | None:
        """Read when it is first needed, which most jobs of the first pass never do."""
        return self._old_lm() if callable(self._old_lm) else self._old_lm

    @cached_property
    def terms(self) -> list[Term]:
        return [*standard_terms(self.model, self.old_lm, self.extra_names), *self.options.terms]

    @property
    def needs_counts(self) -> bool:
        return self.options.context != "none" and bool(self.model.mixture.config.caches)

    def read(self, lattices: Lattices, symbols: list[str], extra: np.ndarray | None = None) -> TokenisedLattices:
        return self._reader.read(lattices, symbols, extra)

    def input_costs(self, tokenised: TokenisedLattices) -> np.ndarray:
        return tokenised.costs(self.weights.first_pass)

    def first_pass(self, tokenised: TokenisedLattices) -> ExpectedCounts:
        """Each utterance's best words and expected trigram counts, under the input's own scores."""
        return expected_counts(self.model, tokenised, self.weights)

    def scoring(self, tokenised: TokenisedLattices, conversations: Iterable[Placed]) -> Scoring:
        cost = self.input_costs(tokenised)
        expansion = expand(tokenised.lattices, tokenised.word, cost, self._limits)
        shares = bool(self.model.mixture.neural) and self._limits.near < np.inf
        return Scoring(
            self.model, self._old_reader, tokenised, expansion, cost[expansion.origin], conversations, shares
        )

    def rescore(self, tokenised: TokenisedLattices, conversations: Iterable[Placed]) -> Result:
        scoring, weights = self.scoring(tokenised, conversations), self.weights
        expansion, lattices = scoring.expansion, scoring.expansion.lattices
        change = np.zeros(len(expansion.query_arc), np.float32)
        for term in self.terms:
            if weights.uses(term.name):
                change += term.weighted(scoring, weights.terms[term.name])
        change = scoring.per_arc(change)
        graph, added = weights.graph * lattices.graph + change, {}
        if weights.bounded:
            replaces_an_lm = bool(self.old_lm) and not self.model.mixture.config.caches
            added = bounds(scoring, weights, change, graph + weights.acoustic_scale * lattices.acoustic, replaces_an_lm)
        lattices = replace(lattices, graph=sum(added.values(), graph))
        origin = expansion.origin if tokenised.origin is None else tokenised.origin[expansion.origin]
        rescored = Rescored(lattices, origin, prefix_costs(lattices, lattices.graph), weights.acoustic_scale)
        return Result(scoring, rescored, added)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.model)

    @cached_property
    def _old_reader(self) -> tuple[BackoffLM, Tokeniser] | None:
        return (self.old_lm, Tokeniser(Vocabulary(self.old_lm).some_tokens)) if self.old_lm else None

    @cached_property
    def _limits(self) -> Limits:
        mixture = self.model.mixture
        history = max(1, *(term.history for term in self.terms))
        limits = Limits(history, mixture.acts.position, BEAM, ARCS_PER_WORD, FEW_PATHS)
        if not mixture.config.caches:  # arcs are cheap then, and users compare with Kaldi's rescorers path by path
            limits = limits._replace(beam=BEAM + 2, arcs_per_word=4 * ARCS_PER_WORD)
        elif self.weights.bounded:
            near = np.inf if self.options.pretrained_lm else NEAR  # beside that LM, merging would save no time
            limits = limits._replace(tree_beam=LIST_BEAM, kept_beyond=KEPT_BEYOND, near=near)
        if self.options.beam is not None:
            beam = float(self.options.beam)
            limits = limits._replace(
                beam=beam, tree_beam=max(beam, limits.tree_beam), arcs_per_word=MOST_ARCS, near=np.inf
            )
        return limits
