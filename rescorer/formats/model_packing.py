"""The compact form of a model's large arrays: a third of the size, but rounded, and expanded in memory on opening."""

import numpy as np

from rescorer.lm.saved import Arrays, prefixed, require, under
from rescorer.ngram.automaton import MAX_ORDER
from rescorer.ngram.backoff import BackoffLM
from rescorer.ngram.levels import sort_keys, to_levels
from rescorer.ngram.trie import Level, from_levels

_EMBEDDING, _SCALES = "neural.embedding", "neural.embedding_scales"


def packed(arrays: Arrays, base: BackoffLM) -> Arrays:
    """`arrays` are all but the base LM's."""
    return _packed_network(arrays) | prefixed("base", _packed_lm(base))


def unpacked(arrays: Arrays, words: list[str]) -> tuple[Arrays, BackoffLM]:
    arrays = {name: array.astype(np.float32) if array.dtype == np.float16 else array for name, array in arrays.items()}
    if _SCALES in arrays:
        arrays[_EMBEDDING] = arrays[_EMBEDDING] * arrays.pop(_SCALES)
    return arrays, _unpacked_lm(under("base", arrays), words)


def _packed_network(arrays: Arrays) -> Arrays:
    """The embeddings as bytes with a scale a row, and the other weights at half precision."""
    if _EMBEDDING not in arrays:
        return arrays
    weights = {name: _halved(array) for name, array in under("neural", arrays).items() if array.dtype == np.float32}
    scales = np.abs(arrays[_EMBEDDING]).max(axis=1, keepdims=True, initial=1e-12) / 127
    embedding = np.rint(arrays[_EMBEDDING] / scales).astype(np.int8)
    return arrays | prefixed("neural", weights) | {_EMBEDDING: embedding, _SCALES: scales}


def _packed_lm(lm: BackoffLM) -> Arrays:
    """Each order's n-grams in sorted order, and for each of the order below, how many of them extend it."""
    arrays, above = {"header": np.array([lm.order, lm.unk], np.int64)}, 1
    for order, level in enumerate(to_levels(lm), 1):
        children = np.bincount(level.histories, minlength=above)
        own = {"children": _narrowed(children), "words": _narrowed(level.words), "costs": _halved(level.costs)}
        if order < lm.order:
            own["backoff_costs"] = _halved(level.backoff_costs)
        arrays, above = arrays | prefixed(str(order), own), len(level.words)
    return arrays


def _unpacked_lm(arrays: Arrays, words: list[str]) -> BackoffLM:
    highest, unk = arrays["header"].tolist()
    require(1 <= highest <= MAX_ORDER and arrays["1.words"].shape == (len(words),), "unigrams")
    levels, above = [], 1
    for order in range(1, highest + 1):
        own = under(str(order), arrays)
        children, ids, costs = own["children"], own["words"], own["costs"]
        backoff_costs = own["backoff_costs"] if order < highest else np.zeros_like(costs)
        # The kernels that build the tables trust all of this.
        require(children.dtype.kind == ids.dtype.kind == "u" and ids.max(initial=0) < len(words), "n-gram words")
        require(ids.shape == costs.shape == backoff_costs.shape == (children.sum(),), "n-gram costs")
        histories = np.repeat(np.arange(above, dtype=np.int32), children)
        keys = sort_keys(histories, ids)
        require((keys[1:] > keys[:-1]).all(), "n-grams")
        levels.append(Level(histories, ids, costs, backoff_costs))
        above = len(ids)
    return from_levels(words, levels, unk)


def _halved(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float16)


def _narrowed(numbers: np.ndarray) -> np.ndarray:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))
