"""The forward pass of the `best` tagger, shared by training, batch tagging, live use and the language model.

Quasi-recurrent layers read each speaker's words without knowing any boundary, so a word's state never has to be
revised. Three heads read the states: does this word open an utterance, which act is this utterance, and which act
will the next word belong to.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rescorer.acts.stream import GAP, MEASURES, SINCE_OTHER
from rescorer.jit import kernel
from rescorer.nn.layers import Tensor, bag, differentiable, relu, take, tanh, traced_softmax

EMBEDDING, STATE, LAYERS = 64, 112, 2
BOUNDARY_HIDDEN, ACT_HIDDEN, FORECAST_HIDDEN = 64, 192, 64
AGES = 4  # the boundary head has an output for an open utterance of 1, 2, 3, and more words
GOES_ON, OPENS, ENDS = range(3)  # what follows a word: more of its act, a new act, or the end of the segment

# Seconds and counts alike fall into these buckets; infinity and NaN each get one of their own.
EDGES = np.array([
    -8, -4, -2, -1, -0.5, -0.25, -0.12, -0.06, -0.02, 0.015, 0.045, 0.075, 0.115, 0.155, 0.205, 0.255, 0.305, 0.375,
    0.455, 0.555, 0.705, 0.855, 1.055, 1.305, 1.6, 2.1, 2.6, 3.3, 4.5, 6.5, 10, 16, 25, 40, 60, 85, 200, 1e30, np.inf,
], np.float32)  # fmt: skip
BUCKETS = 2 * (len(EDGES) + 1)  # gaps between words' times and between segments' times are told apart
TIMING, TURN_FEATURES = 2, MEASURES + 1  # columns of `turn_features`: the layers read the first two, the heads all
EXTENT = 5  # columns of `extents`
NO_TURN = BUCKETS * np.arange(TURN_FEATURES, dtype=np.int32)[None]
_ONES = np.ones((1, 2 * TURN_FEATURES), np.float32)


def shapes(words: int, acts: int) -> dict[str, tuple[int, ...]]:
    """Of the parameters. A name that ends in `table` is looked up, the other matrices are multiplied."""
    inputs = [EMBEDDING] + [STATE] * (LAYERS - 1)
    dense = {f"layer{k}": (2 * size, 2 * STATE) for k, size in enumerate(inputs)} | {
        "reader": (EMBEDDING + STATE, 2 * STATE),
        "guess": (STATE, acts),
        "boundary": (BOUNDARY_HIDDEN, AGES),
        "act": (ACT_HIDDEN, acts),
        "forecast": (FORECAST_HIDDEN, 3 * acts),
        "opening": (FORECAST_HIDDEN, acts),
    }
    return (
        dense
        | {f"{name}_bias": shape[1:] for name, shape in dense.items()}
        | {
            "word_table": (words, EMBEDDING),
            "timing_table": (TIMING * BUCKETS, EMBEDDING),
            "boundary_hidden": (3 * STATE, BOUNDARY_HIDDEN),
            "boundary_table": (2 * TURN_FEATURES * BUCKETS, BOUNDARY_HIDDEN),
            "outset_hidden": (3 * STATE + 2 * acts, ACT_HIDDEN),
            "outset_table": (TURN_FEATURES * BUCKETS, ACT_HIDDEN),
            "act_hidden": (2 * STATE, ACT_HIDDEN),
            "act_table": (EXTENT * BUCKETS, ACT_HIDDEN),
            "forecast_hidden": (STATE, FORECAST_HIDDEN),
            "forecast_other": (STATE, FORECAST_HIDDEN),
            "forecast_table": (4, FORECAST_HIDDEN),
        }
    )


@kernel
def turn_features(measures: np.ndarray, timed: np.ndarray, given: np.ndarray, duration: np.ndarray) -> np.ndarray:
    """Bucket what is known as each word begins: the pause before it, then the floor's measures.

    `given` marks the first words of the input's segments. `duration` is the usual one of the word before.
    """
    values = np.empty((len(measures), TURN_FEATURES), np.float32)
    for i, row in enumerate(values):
        for column in range(MEASURES):
            row[1 + column] = measures[i, column]
        if timed[i]:
            row[0] = measures[i, GAP] - duration[i]
        elif given[i]:
            row[0] = np.inf
        else:  # the times of a row that was joined to the one before would give it away
            row[0] = row[1 + GAP] = row[1 + SINCE_OTHER] = np.nan
    return _buckets(values, timed)


@kernel
def extents(spans: np.ndarray, timed: np.ndarray) -> np.ndarray:
    """Bucket how long each utterance and its last word are.

    A span is its number of words, when its first and last words start, when it ends, how long its last word usually
    takes, and whether it is closed.
    """
    values = np.empty((len(spans), EXTENT), np.float32)
    for i, row in enumerate(values):
        words, first, last, end, duration, closed = spans[i]
        row[0], row[1], row[2] = words, np.fmax(last, end) - first, end - last
        row[3], row[4] = end - last - duration, closed
    return _buckets(values, timed)


@kernel
def _buckets(values: np.ndarray, timed: np.ndarray) -> np.ndarray:
    """Rows of a table that has BUCKETS of them for each column."""
    rows = np.empty(values.shape, np.int32)
    for i in range(len(values)):
        for column, value in enumerate(values[i]):
            passed = len(EDGES) if np.isnan(value) else 0
            for edge in EDGES:
                passed += edge < value
            rows[i, column] = column * BUCKETS + timed[i] * (BUCKETS // 2) + passed
    return rows


def side_by_side(table: Tensor, *links: np.ndarray) -> Tensor:
    """Each row of the table, followed by those that it links to."""
    rows = take(table, np.column_stack([np.arange(len(table)), *links]))
    return rows.reshape(len(table), (1 + len(links)) * table.shape[1])


@dataclass(frozen=True)
class Network:
    """Arguments have a row a word or utterance. Live, there is one row, and `past` is the last word's result."""

    parameters: dict[str, Tensor]
    join: Callable[..., Tensor] = np.concatenate
    dropout: Callable[[Tensor], Tensor] = lambda values: values  # noqa: E731

    def states(
        self, words: np.ndarray, turn: np.ndarray, previous: np.ndarray, past: list[np.ndarray] | None = None
    ) -> list[Tensor]:
        """The embeddings, then each layer's states."""
        timing = self._look_up("timing", turn[:, :TIMING].copy())
        layers = [self.dropout(take(self.parameters["word_table"], words) + timing)]
        for k in range(LAYERS):
            pairs = side_by_side(layers[k], previous) if past is None else self.join([layers[k], past[k]], 1)
            gates = self._gates(f"layer{k}", pairs)
            layers.append(self.dropout(recur(gates, previous, None if past is None else past[k + 1])))
        return layers

    def readings(self, layers: list[Tensor], previous: np.ndarray, past: np.ndarray | None = None) -> Tensor:
        """One more layer, whose links stop at the start of the utterance."""
        return recur(self._gates("reader", self.join([layers[0], layers[-1]], 1)), previous, past)

    def boundary(self, states: Tensor, here: np.ndarray, there: np.ndarray) -> Tensor:
        """The logits that a word opens an utterance. `states` are its own, the previous and the next, side by side.

        `here` is its turn features, and `there` the next word's, or NO_TURN.
        """
        buckets = np.concatenate([here, there + TURN_FEATURES * BUCKETS], 1)
        return self._output("boundary", self._hidden("boundary", states, buckets))

    def guess(self, state: Tensor) -> Tensor:
        """The logits of a word's act without boundaries, which are there as soon as the next speaker needs them."""
        return self._dense("guess", state)

    def outset(self, first: Tensor, own: Tensor, other: Tensor, turn: np.ndarray) -> Tensor:
        """What the act head knows as an utterance begins: its first word, the latest states before, and their acts."""
        previous_acts = [traced_softmax(self.guess(state)) for state in (own, other)]
        return self._hidden("outset", self.join([first, own, other, *previous_acts], 1), turn)

    def act(self, outset: Tensor, reading: Tensor, last: Tensor, extent: np.ndarray) -> Tensor:
        """The logits of an utterance's act."""
        return self._output("act", outset + self._hidden("act", self.join([self.dropout(reading), last], 1), extent))

    def setting(self, other: Tensor, changed: np.ndarray) -> Tensor:
        """What a forecast knows of the segment as a whole: the other speaker's state, and whose turn it was."""
        return other @ self.parameters["forecast_other"] + take(self.parameters["forecast_table"], changed)

    def forecast(self, state: Tensor, setting: Tensor) -> Tensor:
        """The joint logits of what follows a word (GOES_ON, OPENS or ENDS) and its act."""
        return self._dense("forecast", relu(state @ self.parameters["forecast_hidden"] + setting))

    def opening(self, own: Tensor, setting: Tensor) -> Tensor:
        """The logits of a segment's first act."""
        shift = self.parameters["forecast_table"][2]
        return self._dense("opening", relu(own @ self.parameters["forecast_hidden"] + setting + shift))

    def _hidden(self, name: str, values: Tensor, buckets: np.ndarray) -> Tensor:
        return values @ self.parameters[f"{name}_hidden"] + self._look_up(name, buckets)

    def _output(self, name: str, hidden: Tensor) -> Tensor:
        return self._dense(name, self.dropout(relu(hidden)))

    def _dense(self, name: str, values: Tensor) -> Tensor:
        return values @ self.parameters[name] + self.parameters[f"{name}_bias"]

    def _gates(self, name: str, values: Tensor) -> Tensor:
        return tanh(values @ self.parameters[name], self.parameters[f"{name}_bias"])

    def _look_up(self, name: str, buckets: np.ndarray) -> Tensor:
        return bag(self.parameters[f"{name}_table"], buckets, _ONES)


def recur(gates: Tensor, previous: np.ndarray, past: np.ndarray | None = None) -> Tensor:
    """state[i] = keep * state[previous[i]] + (1 - keep) * candidate, where `gates` holds candidate and 2 * keep - 1.

    Links point backwards, and may form a forest. A link to nothing reads `past`, or zeros.
    """
    return _mix(gates, previous, np.zeros((1, gates.shape[1] // 2), np.float32) if past is None else past)


def _mix_gradient(
    upstream: np.ndarray, states: np.ndarray, gates: np.ndarray, previous: np.ndarray, past: np.ndarray
) -> np.ndarray:
    slopes = np.empty_like(gates)
    _backward(gates, previous, past, states, upstream.copy(), slopes)
    return slopes


@differentiable(_mix_gradient)
def _mix(gates: np.ndarray, previous: np.ndarray, past: np.ndarray) -> np.ndarray:
    states = np.empty((len(gates), past.shape[1]), np.float32)
    _forward(gates, previous, past, states)
    return states


@kernel
def _forward(gates: np.ndarray, previous: np.ndarray, past: np.ndarray, states: np.ndarray) -> None:
    size, half = states.shape[1], np.float32(0.5)
    for i in range(len(states)):
        before = states[previous[i]] if previous[i] >= 0 else past[0]
        state, candidate, gate = states[i], gates[i, :size], gates[i, size:]
        for j in range(size):
            state[j] = candidate[j] + (half + half * gate[j]) * (before[j] - candidate[j])


@kernel
def _backward(
    gates: np.ndarray, previous: np.ndarray, past: np.ndarray, states: np.ndarray, flow: np.ndarray, slopes: np.ndarray
) -> None:
    size, half = states.shape[1], np.float32(0.5)
    for i in range(len(states) - 1, -1, -1):
        before = states[previous[i]] if previous[i] >= 0 else past[0]
        here, candidate, gate = flow[i], gates[i, :size], gates[i, size:]
        by_candidate, by_gate = slopes[i, :size], slopes[i, size:]
        for j in range(size):
            by_candidate[j] = here[j] * (half - half * gate[j])
        for j in range(size):
            by_gate[j] = here[j] * half * (before[j] - candidate[j])
        if previous[i] >= 0:
            earlier = flow[previous[i]]
            for j in range(size):
                earlier[j] += here[j] - by_candidate[j]
