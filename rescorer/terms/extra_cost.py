"""A further cost that comes with n-best lists, such as another LM's."""

import numpy as np

from rescorer.model.weights import extra_cost
from rescorer.terms.base import Scoring, Term


class ExtraCost(Term):
    in_nats = False

    def __init__(self, name: str, column: int) -> None:
        self.name, self.column = extra_cost(name), column

    def costs(self, scoring: Scoring) -> np.ndarray:
        expansion = scoring.expansion
        return scoring.tokenised.extra[expansion.origin[expansion.query_arc], self.column]
