"""The n-gram LM that is taken off, and the one that is put on."""

import numpy as np

from rescorer.model.weights import BASE_LM, OLD_LM
from rescorer.terms.base import Scoring, Term


class OldLm(Term):
    name = OLD_LM

    def __init__(self, order: int) -> None:
        self.history = order - 1

    def costs(self, scoring: Scoring) -> np.ndarray:
        return -scoring.old_cost


class BaseLm(Term):
    name = BASE_LM

    def __init__(self, order: int) -> None:
        self.history = order - 1

    def costs(self, scoring: Scoring) -> np.ndarray:
        return scoring.base_cost
