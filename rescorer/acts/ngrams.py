"""The `best` tagger's second opinion: logistic regression on an utterance's hashed n-grams.

It is weaker than the network, but it errs elsewhere, so the two together are right more often than either.
"""

import numpy as np

from rescorer.jit import kernel
from rescorer.nn.layers import Tensor, bag, cross_entropy
from rescorer.nn.optimiser import Parameters
from rescorer.nn.training import descend

SHARE = 0.2  # of the logits
SLOTS_A_WORD, MOST_SLOTS = 16, 1 << 17
READ = 32  # of a longer utterance, only so many first words and its ending count
STEPS, BATCH, RATE, PENALTY = 200, 4000, 0.1, 2.0

_WIDTH = 2 * READ + 6
_ONES = np.ones((1, _WIDTH), np.float32)


def table_shape(words: int, acts: int) -> tuple[int, int]:
    return min(SLOTS_A_WORD * words, MOST_SLOTS), acts


def blend(logits: np.ndarray, table: np.ndarray, words: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Mix it into the logits of finished utterances, whose words lie back to back."""
    return (1 - SHARE) * logits + SHARE * bag(table, _features(words, lengths, len(table)), _ONES)


def fit_table(
    shape: tuple[int, ...], words: np.ndarray, lengths: np.ndarray, acts: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """An act of -1 leaves its utterance out."""
    from autograd import grad

    def loss(table: Tensor, batch: np.ndarray) -> Tensor:
        return cross_entropy(bag(table, features[batch], _ONES), acts[batch])

    features, table = _features(words, lengths, shape[0]), np.zeros(shape, np.float32)
    size = min(BATCH, len(acts))

    def gradients(_: Parameters, batch: np.ndarray) -> Parameters:
        return {"table": grad(loss)(table, batch) + PENALTY * size / len(acts) * table}

    batches = (random.choice(len(acts), size, replace=False) for _ in range(STEPS))
    descend({"table": table}, gradients, batches, STEPS, RATE)
    return table


@kernel
def _features(words: np.ndarray, lengths: np.ndarray, slots: int) -> np.ndarray:
    features, first = np.full((len(lengths), _WIDTH), -1, np.int32), 0
    for utterance, length in enumerate(lengths):
        said, row = words[first : first + length], features[utterance]
        first += length
        for i in range(min(length, READ)):
            row[6 + 2 * i] = _slot(0, said[i : i + 1], slots)
            row[7 + 2 * i] = _slot(1, said[max(i - 1, 0) : i + 1], slots)
        row[0], row[1] = _slot(2, said[:2], slots), _slot(3, said[:3], slots)
        row[2], row[3] = _slot(4, said[-1:], slots), _slot(5, said[-2:], slots)
        row[4], row[5] = _slot(6, said[:0], slots), _slot(6 + min(length, 12), said[:0], slots)  # a bias; the length
    return features


@kernel
def _slot(template: int, words: np.ndarray, slots: int) -> int:
    """Saved taggers depend on this hash."""
    code = template + 1
    for word in words:
        code = (code * 1_000_003 + word + 1) * 7919 % 2_147_483_647
    return code % slots
