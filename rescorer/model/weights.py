"""The weights that rescoring gives to the input's own costs and to each term."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rescorer.lattice.lattices import Lattices

Weight = float | np.ndarray  # an array for a term that has a weight for each feature or word

# The terms that every model has. Saved weights go by these names.
OLD_LM, BASE_LM, CONVERSATION, PENALTY = "old LM", "base LM", "conversation", "penalty"
INTERPOLATION, WORD_FEATURES, WORD_BIASES = "old LM interpolation", "word features", "word biases"
SPOKEN_LENGTH, POOLING, BACKCHANNELS = "spoken length", "pooling", "backchannels"
PRETRAINED_LM, PRETRAINED_MIX = "pretrained LM", "pretrained LM interpolation"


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


class InputKind(NamedTuple):
    """What a decode's scores are, as far as that can be found without references."""

    acoustic_scale: float
    scale: float = 1.0  # to nats
    has_acoustic: bool = True  # apart from the graph costs
    has_lm: bool = True
    ranks_only: bool = False
    is_punctuated: bool = False  # by the recogniser itself, which so is an end-to-end one

    @property
    def calibration(self) -> Calibration:
        """Until references tell a better one."""
        return Calibration(self.acoustic_scale, scale=self.scale)


def is_near(ratio: float) -> bool:
    """Whether two scales in this ratio are the same but for tuning."""
    return 1 / 3 < ratio < 3


@dataclass(frozen=True)
class Weights:
    """The new graph cost is `graph` times the input's, plus each term's cost times its weight."""

    first_pass: Calibration
    acoustic_scale: float  # for ranking the rescored hypotheses; 0 if tuning saw no acoustic costs
    terms: dict[str, Weight] = field(default_factory=dict)
    graph: float = 1.0
    bounded: bool = True  # False where the user has set the LMs' weights, and so asks for just that sum
    tuned_on: InputKind | None = None
    second_pass: dict[str, float] = field(default_factory=dict)  # in nats, if it was tuned with a pretrained LM

    def __post_init__(self) -> None:
        if self.tuned_on is not None:  # JSON gives a list
            object.__setattr__(self, "tuned_on", InputKind(*self.tuned_on))
        if not all(0 <= each < 1e30 for each in self.tuned_on or ()):
            raise ValueError("weights out of range")
        if not all(abs(each) < 1e30 for each in dict(self.second_pass).values()):
            raise ValueError("weights out of range")

    def stretch(self, has_acoustic_costs: bool) -> float:
        """How many times as large the new costs are as the input's. A factor common to all changes no ranking."""
        found = self.acoustic_scale / self.first_pass.acoustic_scale if has_acoustic_costs else self.graph
        return found if found > 0 else 1.0

    def per_nat(self, lattices: Lattices) -> float:
        """What a nat of the input's is in the new costs."""
        return self.stretch(bool(lattices.acoustic.any())) / self.first_pass.scale

    def uses(self, term: str) -> bool:
        weight = self.terms.get(term, 0.0)
        return bool(weight.any() if isinstance(weight, np.ndarray) else weight)

    def __str__(self) -> str:
        named = {"acoustic scale": self.acoustic_scale, "graph": self.graph} | self.terms
        named |= {f"then {name}": weight for name, weight in self.second_pass.items()}
        return ", ".join(name if np.ndim(weight) else f"{name} {weight:.3g}" for name, weight in named.items())
