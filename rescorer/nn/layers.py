"""The few network operations that need compiled loops. They take plain arrays, or autograd's while training."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np

from rescorer.jit import kernel, summing_kernel

Tensor = Any  # a float32 array, or autograd's box around one
_ONE = np.ones((1, 1), np.float32)


def differentiable(*gradients: Callable[..., np.ndarray]) -> Callable[[Callable[..., Any]], Callable[..., Tensor]]:
    """Give a function the gradients of its first arguments, each as `gradient(upstream, result, *arguments)`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Tensor]:
        @cache
        def traced() -> Callable[..., Any]:
            from autograd.extend import defvjp, primitive  # only training pays for this import

            wrapped = primitive(function)
            defvjp(wrapped, *(lambda *known, g=g: lambda upstream: g(_plain(upstream), *known) for g in gradients))
            return wrapped

        @wraps(function)
        def call(*arguments: Any) -> Tensor:
            plain = all(isinstance(argument, np.ndarray) for argument in arguments[: len(gradients)])
            return (function if plain else traced())(*arguments)

        return call

    return decorate


def _plain(array: np.ndarray) -> np.ndarray:
    return np.require(array, np.float32, ["C", "W"])


def _scattered(shape: tuple[int, ...], rows: np.ndarray, ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
    table = np.zeros(shape, np.float32)
    _scatter(table, ids, weights, rows)
    return table


@differentiable(lambda upstream, _, table, ids, weights: _scattered(table.shape, upstream, ids, weights))
def bag(table: np.ndarray, ids: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Row i is the sum over j of `weights[i, j] * table[ids[i, j]]`. One row of weights serves for all.

    A negative id counts for nothing.
    """
    return biased_bag(table, np.zeros((1, table.shape[1]), np.float32), ids, weights, np.zeros(len(ids), np.int32))


@differentiable(
    lambda upstream, rows, table, _, ids, weights, __: _scattered(table.shape, upstream * (rows > 0), ids, weights),
    lambda upstream, rows, _, biases, __, ___, which: _scattered(
        biases.shape, upstream * (rows > 0), which[:, None].copy(), _ONE
    ),
)
def rectified_bag(
    table: np.ndarray, biases: np.ndarray, ids: np.ndarray, weights: np.ndarray, which: np.ndarray
) -> np.ndarray:
    """`relu(bag(table, ids, weights) + biases[which])`, in one pass over memory."""
    return biased_bag(table, biases, ids, weights, which, 0.0)


def biased_bag(
    table: np.ndarray,
    biases: np.ndarray,
    ids: np.ndarray,
    weights: np.ndarray,
    which: np.ndarray,
    floor: float = -np.inf,
) -> np.ndarray:
    """`maximum(bag(table, ids, weights) + biases[which], floor)`, in one pass over memory. It has no gradient."""
    rows = np.empty((len(ids), table.shape[1]), np.float32)
    _bag(table, ids, weights, biases, which, floor, rows)
    return rows


def _scatter_dots(
    shape: tuple[int, ...], ids: np.ndarray, other: np.ndarray, other_ids: np.ndarray, upstream: np.ndarray
) -> np.ndarray:
    return _scattered(shape, other[other_ids], ids[:, None].copy(), upstream[:, None].copy())


@differentiable(
    lambda upstream, _, left, right, i, j: _scatter_dots(left.shape, i, right, j, upstream),
    lambda upstream, _, left, right, i, j: _scatter_dots(right.shape, j, left, i, upstream),
)
def dots(left: np.ndarray, right: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    """The dot product of `left[i[n]]` and `right[j[n]]`, for each n."""
    products = np.empty(len(i), np.float32)
    _dots(left, right, i, j, products)
    return products


@differentiable(lambda upstream, result, _: upstream * (result > 0))
def relu(values: np.ndarray) -> np.ndarray:
    return np.maximum(values, 0)


@differentiable(lambda upstream, result, values: np.exp(values - result[:, None]) * upstream[:, None])
def log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Of each row."""
    peak = values.max(axis=1)
    shifted = values - peak[:, None]
    return peak + np.log(np.exp(shifted, out=shifted).sum(axis=1))


def log_normalisers(vectors: Tensor, table: Tensor, bias: Tensor) -> Tensor:
    """`log_sum_exp(vectors @ table.T + bias)`, for a network that is nearly normalised, so that no peak is needed."""
    return _log_normalisers(vectors, table, bias, np.empty((len(vectors), len(table)), np.float32))


@differentiable(
    lambda upstream, result, _, table, bias, exps: (
        exps @ (np.exp(bias)[:, None] * table) * (upstream * np.exp(-result))[:, None]
    ),
    lambda upstream, result, vectors, _, bias, exps: (
        exps.T @ ((upstream * np.exp(-result))[:, None] * vectors) * np.exp(bias)[:, None]
    ),
    lambda upstream, result, _, __, bias, exps: (upstream * np.exp(-result)) @ exps * np.exp(bias),
)
def _log_normalisers(vectors: np.ndarray, table: np.ndarray, bias: np.ndarray, exps: np.ndarray) -> np.ndarray:
    """`exps` is filled for the gradients, which then need no further pass over it."""
    np.matmul(vectors, table.T, out=exps).clip(-60, 60, out=exps)
    return np.log(np.exp(exps, out=exps) @ np.exp(bias))


def cross_entropy(logits: Tensor, targets: np.ndarray, weights: np.ndarray | float = 1.0) -> Tensor:
    """Summed over the rows whose target is not -1."""
    weights = ((targets >= 0) * weights).astype(np.float32)
    chosen = np.zeros(logits.shape, np.float32)
    chosen[np.arange(len(targets)), targets] = weights
    return (log_sum_exp(logits) * weights).sum() - (logits * chosen).sum()


def take(table: Tensor, links: np.ndarray) -> Tensor:
    """Rows of the table, and zeros for a link to nothing."""
    return bag(table, links.astype(np.int32).reshape(-1, 1), _ONE)


@kernel
def softmax(logits: np.ndarray) -> np.ndarray:
    """Of each row."""
    result = np.empty(logits.shape, np.float32)
    for i, row in enumerate(result):
        peak, total = logits[i, 0], np.float32(0)
        for j in range(1, len(row)):  # `.max()` takes most of a second to compile
            peak = max(peak, logits[i, j])
        for j in range(len(row)):
            row[j] = np.exp(logits[i, j] - peak)
            total += row[j]
        for j in range(len(row)):
            row[j] /= total
    return result


@differentiable(lambda upstream, result, _: result * (upstream - (upstream * result).sum(axis=1, keepdims=True)))
def traced_softmax(logits: np.ndarray) -> np.ndarray:
    return softmax(logits)


@differentiable(
    lambda upstream, result, *_: upstream * (1 - result * result),
    lambda upstream, result, *_: upstream.sum(axis=0) - np.einsum("ij,ij,ij->j", upstream, result, result),
)
def tanh(values: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Of each row plus the bias."""
    result = np.empty(values.shape, np.float32)
    _tanh(values, bias, result)
    return result


@summing_kernel
def _tanh(values: np.ndarray, bias: np.ndarray, result: np.ndarray) -> None:
    """Lambert's continued fraction, cut off where it is right to 1e-5. It is several times quicker than numpy's."""
    f = np.float32
    for i in range(len(values)):
        for j in range(len(bias)):
            x = min(max(values[i, j] + bias[j], f(-6.29)), f(6.29))
            s = x * x
            above = f(34459425) + s * (f(4729725) + s * (f(135135) + s * (f(990) + s)))
            below = f(34459425) + s * (f(16216200) + s * (f(945945) + s * (f(13860) + s * f(45))))
            result[i, j] = x * above / below


@summing_kernel
def _bag(
    table: np.ndarray, ids: np.ndarray, weights: np.ndarray, biases: np.ndarray, which: np.ndarray, floor: float,
    rows: np.ndarray,
) -> None:  # fmt: skip
    """Four rows of the table are added at a time, which spares loads and stores of the sum."""
    zero, least = np.float32(0), np.float32(floor)
    for i in range(len(ids)):
        row, bias, weight, stop = rows[i], biases[which[i]], weights[min(i, len(weights) - 1)], ids.shape[1]
        while stop > 0 and (ids[i, stop - 1] < 0 or weight[stop - 1] == 0):
            stop -= 1
        for k in range(len(row)):
            row[k] = bias[k]
        for j in range(0, stop, 4):
            j1, j2, j3 = min(j + 1, stop - 1), min(j + 2, stop - 1), min(j + 3, stop - 1)
            a, wa = table[max(ids[i, j], 0)], weight[j] if ids[i, j] >= 0 else zero
            b, wb = table[max(ids[i, j1], 0)], weight[j1] if ids[i, j1] >= 0 and j1 > j else zero
            c, wc = table[max(ids[i, j2], 0)], weight[j2] if ids[i, j2] >= 0 and j2 > j1 else zero
            d, wd = table[max(ids[i, j3], 0)], weight[j3] if ids[i, j3] >= 0 and j3 > j2 else zero
            for k in range(len(row)):
                row[k] += wa * a[k] + wb * b[k] + wc * c[k] + wd * d[k]
        if floor > -np.inf:
            for k in range(len(row)):
                row[k] = row[k] if row[k] > least else least


@summing_kernel
def _scatter(table: np.ndarray, ids: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> None:
    for i in range(len(ids)):
        row = rows[i]
        for j in range(ids.shape[1]):
            weight = weights[min(i, len(weights) - 1), j]
            if weight != 0 and ids[i, j] >= 0:
                sink = table[ids[i, j]]
                for k in range(len(row)):
                    sink[k] += weight * row[k]


@summing_kernel
def _dots(left: np.ndarray, right: np.ndarray, i: np.ndarray, j: np.ndarray, products: np.ndarray) -> None:
    for n in range(len(products)):
        total = np.float32(0)
        for k in range(left.shape[1]):
            total += left[i[n], k] * right[j[n], k]
        products[n] = total
