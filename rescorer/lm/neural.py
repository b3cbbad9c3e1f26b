"""The neural LM: a small feed-forward network that also sees the turn and the conversation around it.

It is trained to be nearly normalised, so after one hidden layer for each history, a word costs one dot product. Scoring
applies the output matrix to each word's embedding once, which spares it for each history.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from rescorer.jit import kernel
from rescorer.lm.components import Component, Observation, Sizes
from rescorer.lm.saved import Saved, check_floats, check_indices
from rescorer.lm.turns import TURN_CLASSES, TurnFeatures
from rescorer.nn.layers import Tensor, bag, biased_bag, dots, log_sum_exp, rectified_bag
from rescorer.nn.optimiser import Parameters
from rescorer.queries import START, Queries

CONTEXT_WORDS = 64  # of the conversation before the utterance, and after it
DEPTHS = 16  # positions in the utterance that are told apart
RARE, PADDING = 0, 1  # the first two rows of the embedding table; RARE stands for all words without a row

# Each of the last three words has its own input weights; those before them share a fourth set, and fade.
INPUT_SETS = 4
_INPUT_WEIGHT = np.array([[1, 1, 1, 1, *(0.7 * 0.8 ** np.arange(9))]], np.float32)  # the depth, then the words
_TILE = 64
_BLOCK = 512  # histories whose hidden layer stays in the processor's cache

# Summaries of each side of the conversation, as how fast they fade: the speaker's words, the others', and everyone's.
_OWN_FADES, _TOPIC_FADE = (0.0, 0.75), 0.97
SUMMARIES = 2 * len(_OWN_FADES) + 1
_FADED = np.array(
    [np.sqrt(1 - fade**2) * fade ** np.arange(CONTEXT_WORDS) for fade in (*_OWN_FADES, _TOPIC_FADE)], np.float32
)


def network_shapes(rows: int, size: int, hidden: int, labels: int) -> dict[str, tuple[int, ...]]:
    return {
        "embedding": (rows, size),
        "bias": (rows,),
        "input": (size, INPUT_SETS * hidden),
        "context": (2 * SUMMARIES * size, hidden),
        "depth": (DEPTHS, hidden),
        "classes": (TURN_CLASSES + labels, hidden),
        "output": (hidden, size),
    }


def history_inputs(slot_of: np.ndarray, queries: Queries) -> np.ndarray:
    """The rows of the input table that each history adds up. That table has a row for each depth, and then
    INPUT_SETS rows for each slot. `slot_of` maps words to slots; its last two entries serve START and UNKNOWN."""
    ids = np.empty((len(queries.parent), _INPUT_WEIGHT.shape[1]), np.int32)
    _history_inputs(slot_of, queries.parent, queries.last, queries.depth, ids)
    return ids


@kernel
def _history_inputs(
    slot_of: np.ndarray, parent: np.ndarray, last: np.ndarray, depth: np.ndarray, ids: np.ndarray
) -> None:
    for node in range(len(parent)):
        ids[node, 0], ids[node, 1] = min(depth[node], DEPTHS - 1), DEPTHS + INPUT_SETS * slot_of[last[node]]
        before = parent[node]
        for column in range(2, ids.shape[1]):  # the parent's words, each one place further back
            if column < INPUT_SETS:
                ids[node, column] = ids[node if before < 0 else before, column - 1] + 1
            elif column > depth[node]:
                ids[node, column] = -1
            else:
                ids[node, column] = ids[before, column - 1] + (column == INPUT_SETS)


def summarise(table: np.ndarray, row_of: np.ndarray, turns: TurnFeatures) -> np.ndarray:
    """For each utterance, faded sums of the embeddings of the conversation's last and next words."""
    summaries = np.zeros((len(turns.words), 2, SUMMARIES, table.shape[1]), np.float32)
    _summarise(table, row_of, turns.words, turns.own, 0, summaries)
    _summarise(table, row_of, turns.later_words, turns.later_own, 1, summaries)
    return summaries.reshape(len(summaries), 2 * SUMMARIES * table.shape[1])


@kernel
def _summarise(
    table: np.ndarray, row_of: np.ndarray, words: np.ndarray, own: np.ndarray, side: int, summaries: np.ndarray
) -> None:
    for utterance in range(len(words)):
        own_words = 0
        for place in range(CONTEXT_WORDS):
            if words[utterance, place] == START:
                break
            row, is_own = table[row_of[words[utterance, place]]], own[utterance, place]
            rank = own_words if is_own else place - own_words
            for fade in range(len(_FADED)):
                is_topic = fade == len(_OWN_FADES)
                weight = _FADED[fade, place if is_topic else rank]
                total = summaries[utterance, side, 2 * fade + (0 if is_own or is_topic else 1)]
                for column in range(len(row) if weight else 0):
                    total[column] += weight * row[column]
            own_words += is_own


# The forward pass, in the three steps that training takes for each batch. Scoring shares what it can of each.


def word_inputs(parameters: dict[str, Tensor], embeddings: Tensor) -> Tensor:
    """These words' rows of the input table."""
    return (embeddings @ parameters["input"]).reshape(-1, parameters["depth"].shape[1])


def turn_inputs(parameters: dict[str, Tensor], summaries: Tensor, turns: TurnFeatures) -> Tensor:
    label = np.where(turns.label < 0, -1, TURN_CLASSES + turns.label)
    classes = np.concatenate([turns.classes, label[:, None]], axis=1, dtype=np.int32)
    features = bag(parameters["classes"], classes, np.ones((1, classes.shape[1]), np.float32))
    return summaries @ parameters["context"] + features


def history_vectors(
    parameters: dict[str, Tensor], table: Tensor, turn: Tensor, ids: np.ndarray, utterance: np.ndarray,
    dropout: Callable[[Tensor], Tensor] = lambda values: values,
) -> Tensor:  # fmt: skip
    return dropout(rectified_bag(table, turn, ids, _INPUT_WEIGHT, utterance)) @ parameters["output"]


@dataclass(frozen=True)
class NeuralLM(Component):
    kind = "neural"
    parameters: Parameters
    row_of: np.ndarray  # int32, for each word and then for START and UNKNOWN
    log_share: np.ndarray  # float32, likewise: a rare word's share of its row, and 0 for the others

    def score(self, seen: Observation, probabilities: np.ndarray, first: int) -> None:
        found, lacked = np.exp(np.minimum(seen.neural_score, 0)), seen.queries.unknown
        probabilities[:, first] = np.where(lacked, np.minimum(seen.base_probability, found), found)

    def save(self) -> Saved:
        return Saved({}, self.parameters | {"rows": self.row_of, "rare_shares": self.log_share})

    @classmethod
    def load(cls, saved: Saved, sizes: Sizes) -> Self:
        arrays = saved.arrays
        (rows, size), hidden = arrays["embedding"].shape, arrays["depth"].shape[1]
        shapes = network_shapes(rows, size, hidden, sizes.labels)
        check_floats(arrays, shapes | {"rare_shares": (sizes.words + 2,)})
        check_indices(arrays["rows"], (sizes.words + 2,), rows, "embedding rows")
        return cls({name: arrays[name] for name in shapes}, arrays["rows"], arrays["rare_shares"])

    def read(
        self, queries: Queries, turns: TurnFeatures, readout: np.ndarray, normalise: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each history's hidden layer times `readout`, and each query's log probability."""
        rows = self.row_of.take(queries.word)
        inputs, outputs = self._tables(np.concatenate([self.row_of.take(queries.last), rows]))
        ids = history_inputs(self.row_of, queries)
        distant, which = self._distant_inputs(inputs, ids, queries, turns)
        readings, blocks = np.empty((len(ids), readout.shape[1]), np.float32), range(0, len(ids), _BLOCK)
        scores = self.parameters["bias"].take(rows) + self.log_share.take(queries.word)
        room = np.empty((min(len(ids), _BLOCK), inputs.shape[1]), np.float32)
        for first, asked in zip(blocks, _by_block(queries.history, len(blocks)), strict=True):
            block, history = slice(first, first + _BLOCK), queries.history[asked] - first
            hidden = room[: len(ids[block])]
            _hidden_layer(inputs, ids[block], distant, which[block], hidden)
            np.matmul(hidden, readout, out=readings[block])
            scores[asked] += dots(hidden, outputs, history, rows[asked])
            if normalise:
                scores[asked] -= self.log_normalisers(hidden @ self.parameters["output"])[history]
        return readings, scores

    def vectors(self, queries: Queries, turns: TurnFeatures) -> np.ndarray:
        return self.read(queries, turns, self.parameters["output"])[0]

    def _distant_inputs(
        self, inputs: np.ndarray, ids: np.ndarray, queries: Queries, turns: TurnFeatures
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the turn and the faded words add to the hidden layer, and which row of that each history has.

        Histories that differ only in their last three words, as most in a lattice do, share a row.
        """
        parameters, summaries = self.parameters, summarise(self.parameters["embedding"], self.row_of, turns)
        if not summaries[:, (half := summaries.shape[1] // 2) :].any():  # nothing later is known
            parameters, summaries = parameters | {"context": parameters["context"][:half]}, summaries[:, :half]
        turn, everyone = turn_inputs(parameters, summaries, turns), np.arange(len(ids), dtype=np.int32)
        up = np.where(queries.parent < 0, everyone, queries.parent)
        ancestor, heir = up.take(up).take(up), np.empty_like(everyone)
        heir[ancestor] = everyone
        is_heir = heir.take(ancestor) == everyone
        faded, utterance = ids[is_heir, INPUT_SETS:], queries.utterance[is_heir]
        which = (is_heir.cumsum(dtype=np.int32) - 1).take(heir.take(ancestor))
        return biased_bag(inputs, turn, faded, _INPUT_WEIGHT[:, INPUT_SETS:], utterance), which

    @cached_property
    def _room(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The two tables, whose pages cost nothing until they are filled, and which embedding rows they lack."""
        rows, depth = len(self.parameters["embedding"]), self.parameters["depth"]
        inputs = _aligned(DEPTHS + INPUT_SETS * rows, depth.shape[1])
        inputs[:DEPTHS] = depth
        return inputs, _aligned(rows, depth.shape[1]), np.ones(rows, bool)

    def _tables(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The input table, and the embeddings through the output matrix, with these embedding rows filled in."""
        inputs, outputs, lacks = self._room
        # Fixed tiles, since how BLAS rounds a row depends on the rows around it, and scores must not depend on order.
        for tile in set((rows[lacks.take(rows)] // _TILE).tolist()):
            some = slice(tile * _TILE, (tile + 1) * _TILE)
            embeddings = self.parameters["embedding"][some]
            new = word_inputs(self.parameters, embeddings)
            inputs[DEPTHS + INPUT_SETS * some.start :][: len(new)] = new
            outputs[some], lacks[some] = embeddings @ self.parameters["output"].T, False
        return inputs, outputs

    def log_normalisers(self, vectors: np.ndarray) -> np.ndarray:
        table, bias = self.parameters["embedding"], self.parameters["bias"]
        return np.concatenate([log_sum_exp(vectors[i : i + 256] @ table.T + bias) for i in range(0, len(vectors), 256)])


@kernel
def _hidden_layer(inputs: np.ndarray, ids: np.ndarray, distant: np.ndarray, which: np.ndarray, out: np.ndarray) -> None:
    """Adds the depth and the last three words to the `distant` inputs, and rectifies."""
    for node in range(len(out)):
        depth, first, second, third = (
            inputs[ids[node, 0]],
            inputs[ids[node, 1]],
            inputs[ids[node, 2]],
            inputs[ids[node, 3]],
        )
        rest, hidden = distant[which[node]], out[node]
        for unit in range(len(hidden)):
            total = rest[unit] + depth[unit] + first[unit] + second[unit] + third[unit]
            hidden[unit] = total if total > 0 else np.float32(0)


def _by_block(history: np.ndarray, blocks: int) -> Sequence[np.ndarray | slice]:
    """The queries of each block of histories."""
    if blocks <= 1:
        return [slice(None)] * blocks
    block = (history // _BLOCK).astype(np.min_scalar_type(blocks))  # numpy sorts short integers in linear time
    return np.split(block.argsort(kind="stable"), np.bincount(block, minlength=blocks).cumsum()[:-1])


def _aligned(rows: int, columns: int) -> np.ndarray:
    """An empty table that begins at a cache line, since vector loads across two are slow."""
    room = np.empty(rows * columns + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: rows * columns].reshape(rows, columns)
