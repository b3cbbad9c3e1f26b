"""What a user may set for a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from rescorer.errors import InputError
from rescorer.lm.config import CONTEXTS, Context
from rescorer.model.weights import BASE_LM, CONVERSATION, OLD_LM
from rescorer.ngram.backoff import BackoffLM
from rescorer.terms.base import Term
from rescorer.terms.pretrained import PretrainedLm

OldLm = BackoffLM | Callable[[], BackoffLM] | None  # the LM inside the graph costs, or how to read it


@dataclass(frozen=True)
class RescoreOptions:
    """None leaves a value as tuned, or as its default."""

    context: Context = "whole"
    beam: float | None = None  # in nats; by default it also narrows where a lattice is dense for its length
    acoustic_scale: float | None = None
    graph_weight: float | None = None
    weights: Mapping[str, float] = field(default_factory=dict)  # by the terms' names
    terms: tuple[Term, ...] = ()  # beside the model's own
    pretrained_lm: PretrainedLm | None = None

    @property
    def sets_the_lms(self) -> bool:
        return self.graph_weight is not None or not self.weights.keys().isdisjoint((OLD_LM, BASE_LM, CONVERSATION))

    @property
    def leaves_out_the_model(self) -> bool:
        return self.weights.get(BASE_LM) == self.weights.get(CONVERSATION) == 0

    def __post_init__(self) -> None:
        if self.context not in CONTEXTS:
            raise InputError(f"there is no context {self.context!r}; choose from {', '.join(CONTEXTS)}")
