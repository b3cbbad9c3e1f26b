"""Giving a trained neural LM another vocabulary, and fine-tuning it."""

import numpy as np

from rescorer.lm.neural import RARE, NeuralLM
from rescorer.lm.neural_training import (
    IMPOSSIBLE,
    MOST_ROWS,
    Regularisation,
    rare_shares,
    train_neural_lm,
    unigram_mass,
)
from rescorer.lm.training_text import TrainingText
from rescorer.ngram.backoff import BackoffLM

# The less text, the lower the rate, or the network learns one meeting's topic and forgets the language.
RATE, FULL_RATE_WORDS = 1e-3, 100_000
REGULARISATION = Regularisation(0.15, 0.1, 0.3, 0.1)
LEAST_WORDS = 5000  # fewer teach it nothing, and are too few to set its normaliser by


def adapted_neural_lm(
    start: NeuralLM, old: BackoffLM, base: BackoffLM, sources: np.ndarray, text: TrainingText, epochs: int,
    random: np.random.Generator,
) -> NeuralLM:  # fmt: skip
    """`sources` has, for each word of `base` and then START and UNKNOWN, its id in `old`, which `start` goes with."""
    neural = _with_rows(start, old, base, sources, text.word_counts()[:-1])
    if (words := len(text.tokens.ids)) < LEAST_WORDS:
        return neural
    rate = RATE * min(words / FULL_RATE_WORDS, 1) ** 1.5
    return train_neural_lm(neural, text, base, epochs, random, rate=rate, regularisation=REGULARISATION)


def _with_rows(start: NeuralLM, old: BackoffLM, base: BackoffLM, sources: np.ndarray, counts: np.ndarray) -> NeuralLM:
    """A rare word that the text has twice gets a row of its own, which starts as its share of the rare words' row."""
    row_of, rows = start.row_of[sources], len(start.parameters["bias"])
    wanting = np.flatnonzero((row_of[:-2] == RARE) & (counts > 1))
    new = wanting[np.argsort(-counts[wanting], kind="stable")[:MOST_ROWS]]
    row_of[new] = rows + np.arange(len(new))
    origin = np.append(np.arange(rows), np.full(len(new), RARE))
    embedding, bias = start.parameters["embedding"][origin], start.parameters["bias"][origin]
    mass, old_mass = unigram_mass(row_of, base, len(origin)), unigram_mass(start.row_of, old, rows)
    scaled = (origin == RARE) & (mass > 0)
    bias[scaled] += np.log(mass[scaled] / (old_mass[RARE] or 1))
    bias[mass == 0] = IMPOSSIBLE
    return NeuralLM(start.parameters | {"embedding": embedding, "bias": bias}, row_of, rare_shares(row_of, base))
