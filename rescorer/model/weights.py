"""The weights that rescoring gives to the input's own costs and to each term."""

from dataclasses import dataclass, field

import numpy as np

Weight = float | np.ndarray  # an array for a term that has a weight for each feature or word

# The terms that every model has. Saved weights go by these names.
OLD_LM, BASE_LM, CONVERSATION, PENALTY = "old LM", "base LM", "conversation", "penalty"
INTERPOLATION, WORD_FEATURES, WORD_BIASES = "old LM interpolation", "word features", "word biases"


def extra_cost(name: str) -> str:
    """The term of a further cost that comes with a decode."""
    return f"extra cost {name}"


@dataclass(frozen=True)
class Calibration:
    """How to read the input's scores: `scale * (graph + acoustic_scale * acoustic + penalty * words)` is in nats."""

    acoustic_scale: float
    penalty: float = 0.0
    scale: float = 1.0

    def __str__(self) -> str:
        return f"acoustic scale {self.acoustic_scale:.3g}, penalty {self.penalty:.3g}"


@dataclass(frozen=True)
class Weights:
    """The new graph cost is `graph` times the input's, plus each term's cost times its weight."""

    first_pass: Calibration
    acoustic_scale: float  # for ranking the rescored hypotheses; 0 if tuning saw no acoustic costs
    terms: dict[str, Weight] = field(default_factory=dict)
    graph: float = 1.0

    def uses(self, term: str) -> bool:
        return bool(np.any(self.terms.get(term, 0.0)))

    def __str__(self) -> str:
        named = {"acoustic scale": self.acoustic_scale, "graph": self.graph} | self.terms
        return ", ".join(name if np.ndim(weight) else f"{name} {weight:.3g}" for name, weight in named.items())
