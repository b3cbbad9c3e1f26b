"""How long a hypothesis takes to say. A bonus for that offsets the LM's liking for short ones."""

import numpy as np

from rescorer.model.weights import SPOKEN_LENGTH
from rescorer.terms.base import Scoring, Term


class SpokenLength(Term):
    """Unlike a bonus for each word, it gives little for breaking a rare word up into common ones."""

    name = SPOKEN_LENGTH

    def costs(self, scoring: Scoring) -> np.ndarray:
        return scoring.spoken_length
