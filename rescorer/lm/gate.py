"""The gate: mixture weights from the history alone, so that the mixture stays normalised."""

from dataclasses import dataclass, fields

import numpy as np

from rescorer.lm.timeline import TURN_CLASSES, TurnFeatures
from rescorer.nn.layers import Tensor, bag, log_sum_exp, relu
from rescorer.nn.optimiser import Adam, Parameters, initial_parameters
from rescorer.queries import Queries

HIDDEN = 32
DEPTHS, LM_DEPTHS = 8, 6  # positions in the utterance, and lengths of the base LM's history, that are told apart
EPOCHS, BATCH, RATE, WEIGHT_DECAY = 6, 512, 6e-3, 0.1
_OFF = np.float32(-40)


@dataclass(frozen=True)
class GateInputs:
    """A row a history."""

    totals: np.ndarray  # each cache's count of the history
    backoff: np.ndarray  # the base LM's back-off cost, as a column
    classes: np.ndarray
    vectors: np.ndarray  # from the embedding component, which sums up the words and the turn

    @classmethod
    def of(
        cls,
        queries: Queries,
        turns: TurnFeatures,
        totals: np.ndarray,
        backoff: np.ndarray,
        lm_depth: np.ndarray,
        vectors: np.ndarray,
    ) -> "GateInputs":
        classes = np.empty((len(totals), 2 + turns.classes.shape[1]), np.int32)
        classes[:, 0] = TURN_CLASSES + np.minimum(queries.depth, DEPTHS - 1)
        classes[:, 1] = TURN_CLASSES + DEPTHS + lm_depth.clip(0, LM_DEPTHS - 1)
        classes[:, 2:] = turns.classes.take(queries.utterance, 0)
        return cls(totals, backoff.clip(-5, 5)[:, None], classes, vectors)

    @classmethod
    def join(cls, parts: list["GateInputs"]) -> "GateInputs":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, rows: np.ndarray) -> "GateInputs":
        return GateInputs(*(getattr(self, field.name)[rows] for field in fields(self)))


def gate_shapes(statics: int, caches: int, vector_size: int) -> dict[str, tuple[int, ...]]:
    return {
        "totals": (caches, HIDDEN),
        "backoff": (1, HIDDEN),
        "classes": (TURN_CLASSES + DEPTHS + LM_DEPTHS, HIDDEN),
        "vectors": (vector_size, HIDDEN),
        "output": (HIDDEN, statics + caches),
        "bias": (statics + caches,),
    }


def initial_gate(statics: int, caches: int, vector_size: int, random: np.random.Generator) -> Parameters:
    spread = {"totals": 0.1, "backoff": 0.3, "classes": 0.1}
    gate = initial_parameters(gate_shapes(statics, caches, vector_size), spread, random)
    gate["bias"][statics:] = -4
    return gate


def gate_logits(gate: dict[str, Tensor], inputs: GateInputs) -> Tensor:
    """A cache that has not seen the history gets no weight."""
    hidden = (
        np.log(inputs.totals + np.float32(0.3)) @ gate["totals"]
        + inputs.backoff * gate["backoff"]
        + inputs.vectors @ gate["vectors"]
        + bag(gate["classes"], inputs.classes, np.ones((1, inputs.classes.shape[1]), np.float32))
    )
    unseen = np.zeros((len(inputs.totals), len(gate["bias"])), np.float32)
    unseen[:, unseen.shape[1] - inputs.totals.shape[1] :] = (inputs.totals < 1e-4) * _OFF
    return relu(hidden) @ gate["output"] + gate["bias"] + unseen


def gate_weights(gate: Parameters, inputs: GateInputs) -> np.ndarray:
    weights = np.exp(gate_logits(gate, inputs).clip(-60, 60))
    weights /= (weights @ np.ones(weights.shape[1], np.float32))[:, None]  # BLAS sums short rows faster than numpy
    return weights


def fit_gate(
    start: Parameters, inputs: GateInputs, probabilities: np.ndarray, random: np.random.Generator
) -> Parameters:
    """Raise the likelihood of some words, given each one's history and its probability under each component."""
    from autograd import grad

    gate = {name: array.copy() for name, array in start.items()}
    log_probabilities = np.log(probabilities + np.float32(1e-20))

    def loss(gate: dict[str, Tensor], rows: np.ndarray) -> Tensor:
        logits = gate_logits(gate, inputs.take(rows))
        return (log_sum_exp(logits) - log_sum_exp(logits + log_probabilities[rows])).sum()

    order = np.concatenate([random.permutation(len(probabilities)) for _ in range(EPOCHS)])
    optimiser, steps = Adam(gate, WEIGHT_DECAY), -(-len(order) // BATCH)
    for step, rows in enumerate(np.array_split(order, steps)):
        optimiser.step(grad(loss)(gate, rows), RATE * (1 - step / steps))
    return gate
