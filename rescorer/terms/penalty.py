"""The word insertion penalty."""

import numpy as np

from rescorer.lattice.lattices import END
from rescorer.model.weights import PENALTY
from rescorer.terms.base import Scoring, Term


class Penalty(Term):
    name = PENALTY

    def costs(self, scoring: Scoring) -> np.ndarray:
        return (scoring.queries.word != END).astype(np.float32)
