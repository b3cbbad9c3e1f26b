"""The gate: a small network that gives the mixture weights from the history alone."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from rescorer.lm.components import Observation
from rescorer.lm.saved import Saved, check_floats
from rescorer.lm.turns import TURN_CLASSES
from rescorer.lm.weighting import Weighting
from rescorer.nn.layers import Tensor, bag, log_sum_exp, relu
from rescorer.nn.optimiser import Parameters
from rescorer.nn.training import descend, initial_parameters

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
    vectors: np.ndarray  # from the neural LM, which sums up the words and the turn

    @classmethod
    def of(cls, seen: Observation) -> Self:
        queries, chances = seen.queries, seen.items.chances
        totals = seen.cache_counts[: len(chances)].reshape(*chances.shape, -1)
        totals = totals[:, 0] if chances.shape[1] == 1 else np.einsum("ha,hac->hc", chances, totals)
        depth = TURN_CLASSES + np.minimum(queries.depth, DEPTHS - 1)
        lm_depth = TURN_CLASSES + DEPTHS + np.minimum(seen.base_depth, LM_DEPTHS - 1)
        classes = np.column_stack([depth, lm_depth, seen.turns.classes.take(queries.utterance, 0)])
        return cls(totals, seen.backoff_cost.clip(-5, 5)[:, None], classes, seen.neural_reading)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


@dataclass(frozen=True)
class Gate(Weighting):
    kind = "gate"
    parameters: Parameters

    @classmethod
    def untrained(cls, components: int, inputs: GateInputs, random: np.random.Generator) -> Self:
        caches, spread = inputs.totals.shape[1], {"totals": 0.1, "backoff": 0.3, "classes": 0.1}
        parameters = initial_parameters(_shapes(components, caches, inputs.vectors.shape[1]), spread, random)
        parameters["bias"][components - caches :] = -4
        return cls(parameters)

    def readout(self, output: np.ndarray) -> np.ndarray:
        return output @ self.parameters["vectors"]

    def weights(self, seen: Observation, from_end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from_network = seen.neural_reading if seen.neural_reading.size else np.float32(0)
        weights = np.exp(_logits(self.parameters, GateInputs.of(seen), from_network).clip(-60, 60))
        weights /= (weights @ np.ones(weights.shape[1], np.float32))[:, None]  # BLAS sums short rows faster than numpy
        return weights, seen.queries.history

    def fitted(self, inputs: GateInputs, probabilities: np.ndarray, random: np.random.Generator) -> "Gate":
        """Raise the likelihood of some words, given each one's history and its probability under each component."""
        from autograd import grad

        parameters = {name: array.copy() for name, array in self.parameters.items()}
        log_probabilities = np.log(probabilities + np.float32(1e-20))

        def loss(parameters: dict[str, Tensor], rows: np.ndarray) -> Tensor:
            some = inputs.take(rows)
            logits = _logits(parameters, some, some.vectors @ parameters["vectors"])
            return (log_sum_exp(logits) - log_sum_exp(logits + log_probabilities[rows])).sum()

        order = np.concatenate([random.permutation(len(probabilities)) for _ in range(EPOCHS)])
        steps = -(-len(order) // BATCH)
        descend(parameters, grad(loss), np.array_split(order, steps), steps, RATE, WEIGHT_DECAY)
        return Gate(parameters)

    def save(self) -> Saved:
        return Saved({}, self.parameters)

    @classmethod
    def load(cls, saved: Saved, components: int, vector_size: int) -> Self:
        check_floats(saved.arrays, _shapes(components, len(saved.arrays["totals"]), vector_size))
        return cls(saved.arrays)


def _shapes(components: int, caches: int, vector_size: int) -> dict[str, tuple[int, ...]]:
    return {
        "totals": (caches, HIDDEN),
        "backoff": (1, HIDDEN),
        "classes": (TURN_CLASSES + DEPTHS + LM_DEPTHS, HIDDEN),
        "vectors": (vector_size, HIDDEN),
        "output": (HIDDEN, components),
        "bias": (components,),
    }


def _logits(parameters: dict[str, Tensor], inputs: GateInputs, from_network: Tensor) -> Tensor:
    """`from_network` is what the neural LM's vectors add to the hidden layer.

    A cache that has not seen the history gets no weight.
    """
    hidden = (
        np.log(inputs.totals + np.float32(0.3)) @ parameters["totals"]
        + inputs.backoff * parameters["backoff"]
        + from_network
        + bag(parameters["classes"], inputs.classes, np.ones((1, inputs.classes.shape[1]), np.float32))
    )
    unseen = np.zeros((len(inputs.totals), len(parameters["bias"])), np.float32)
    unseen[:, unseen.shape[1] - inputs.totals.shape[1] :] = (inputs.totals < 1e-4) * _OFF
    return relu(hidden) @ parameters["output"] + parameters["bias"] + unseen
