"""A rescorer's terms as the matrix that tuning fits, and the fit as weights again."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from rescorer.model.weights import Weight, Weights
from rescorer.rescoring.mwer import Fit, Minibatch
from rescorer.rescoring.references import ArcRisks
from rescorer.rescoring.rescorer import Rescorer
from rescorer.terms.base import Scoring
from rescorer.terms.word_weights import WordBiases, WordFeatures
from rescorer.text import runs

MINIBATCH_ARCS = 8000
_OUT_OF_REACH = 1000.0  # nats; rescoring keeps the paths outside the beam behind, whatever the weights
_ACOUSTIC, _GRAPH, _FIRST_TERM = range(3)


class TermMatrix:
    """Its rows are the input's two costs, each term that has one weight, and then the word features.

    A term that is not tunable has no row: it is part of the costs that the fit starts from.
    """

    def __init__(self, rescorer: Rescorer) -> None:
        weights, terms = rescorer.weights, [term for term in rescorer.terms if term.tunable]
        self._fixed = {term.name: term for term in rescorer.terms if not term.tunable}
        self.start = replace(weights, terms={name: w for name, w in weights.terms.items() if name not in self._fixed})
        self._features = next((term for term in terms if isinstance(term, WordFeatures)), None)
        self._biases = next((term for term in terms if isinstance(term, WordBiases)), None)
        self._plain = [term for term in terms if term not in (self._features, self._biases)]
        self.plain_names, self.plain_rows = [term.name for term in self._plain], _FIRST_TERM + len(self._plain)
        self.biases = self._biases.size if self._biases else 0
        features = rescorer.model.weight_sizes[self._features.name] if self._features else 0
        # The input's costs come on any scale.
        self.rows_in_nats = np.array([False] * _FIRST_TERM + [term.in_nats for term in self._plain] + [True] * features)

    def in_nats(self, weights: Weights) -> np.ndarray:
        """The weights of the plain rows."""
        of_terms = [weights.terms.get(name, 0.0) for name in self.plain_names]
        return self.start.first_pass.scale * np.array([weights.acoustic_scale, weights.graph, *of_terms])

    def minibatches(self, scoring: Scoring, risks: ArcRisks, fold: np.ndarray) -> Iterator[Minibatch]:
        expansion = scoring.expansion
        lattices, arc, word = expansion.lattices, expansion.query_arc, scoring.tokenised.word[expansion.origin]
        matrix = np.zeros((len(self.rows_in_nats), len(word)), np.float32)
        matrix[_ACOUSTIC], matrix[_GRAPH] = lattices.acoustic, lattices.graph
        for row, term in enumerate(self._plain, _FIRST_TERM):
            matrix[row, arc] = term.costs(scoring)
        if self._features:
            matrix[self.plain_rows :, arc] = self._features.costs(scoring)
        cost = self.in_nats(self.start) @ matrix[: self.plain_rows]
        cost = cost + _OUT_OF_REACH * ~expansion.is_scored
        for term in self._fixed.values():
            cost[arc] += term.weighted(scoring, term.weight)
        risk = risks(lattices, cost, word)
        bias, bias_arc = (self._biases.rows(scoring), arc[scoring.token_query]) if self._biases else (arc[:0], arc[:0])
        for part in runs(np.diff(lattices.arc_offsets), MINIBATCH_ARCS):
            some, arcs = lattices.between(part[0], part[-1] + 1)
            tokens = slice(*bias_arc.searchsorted([arcs.start, arcs.stop]))
            own_arcs = bias_arc[tokens] - arcs.start
            yield Minibatch(some, cost[arcs], matrix[:, arcs].copy(), bias[tokens], own_arcs, risk[arcs], fold[part])

    def weights(self, fit: Fit, acoustic_scale: float | None) -> Weights:
        """The fit is in nats. A common factor changes no ranking, and is chosen to give this acoustic scale."""
        if not len(fit.weights):
            return self.start
        fitted = fit.weights.astype(float)
        fitted[: self.plain_rows] += self.in_nats(self.start)
        unit = 1 / self.start.first_pass.scale
        if acoustic_scale and fitted[_ACOUSTIC] > 0:
            unit = acoustic_scale / fitted[_ACOUSTIC]
        fitted *= unit
        terms: dict[str, Weight] = dict(zip(self.plain_names, fitted[_FIRST_TERM:].tolist(), strict=False))
        if self._features and self._biases and fit.bias is not None:
            terms[self._features.name] = fitted[self.plain_rows :].astype(np.float32)
            terms[self._biases.name] = (fit.bias * unit).astype(np.float32)
        return replace(self.start, acoustic_scale=float(fitted[_ACOUSTIC]), graph=float(fitted[_GRAPH]), terms=terms)
