"""Training the neural LM, by sampled softmax with a pull towards a normaliser of 1."""

from collections.abc import Iterator
from typing import NamedTuple

import autograd.numpy as anp
import numpy as np
from autograd import grad

from rescorer.lm.neural import (
    CONTEXT_WORDS,
    PADDING,
    RARE,
    NeuralLM,
    history_inputs,
    history_vectors,
    network_shapes,
    summarise,
    turn_inputs,
    word_inputs,
)
from rescorer.lm.training_text import TrainingText
from rescorer.lm.turns import LATER_FEATURES, TIMED_FEATURES, UNKNOWN_TURN, TurnFeatures
from rescorer.ngram.backoff import ZERO_PROBABILITY_COST, BackoffLM
from rescorer.nn.layers import Tensor, bag, dots, log_normalisers
from rescorer.nn.optimiser import Gradients, Parameters, Rows
from rescorer.nn.training import descend, dropout, initial_parameters
from rescorer.queries import START, UNKNOWN
from rescorer.text import runs

EMBEDDING, HIDDEN = 128, 384
MOST_ROWS = 20_000
EPOCH_TOKENS = 1_200_000  # an epoch of a larger corpus is a sample of this size, so that training time has a bound
BATCH_TOKENS, SAMPLES = 1024, 250
RATE, WARM_UP, THREADS = 4e-3, 50, 2
# A row of the embeddings is seldom seen, and so takes long steps. Steps on `context` add up over its many inputs.
PACES = {"embedding": 2.0, "projection": 0.5, "input": 0.5, "output": 0.5, "context": 0.15}
NORMALISER_PULL = 0.2
CONTEXT_ERRORS = 0.15  # the context will be recogniser output
NO_CONTEXT, NO_TIMES, NO_LATER = 0.12, 0.08, 0.4  # shares of utterances that teach it to do without
IMPOSSIBLE = -40.0  # the bias of a row that stands for no word
_STALE_STEPS = 32


class Regularisation(NamedTuple):
    hidden_dropout: float
    embedding_dropout: float
    summary_dropout: float
    weight_decay: float


LIGHT, STRONG = Regularisation(0.07, 0.05, 0.3, 0.1), Regularisation(0.35, 0.25, 0.5, 0.3)
_SMALL_TEXT, _LARGE_TEXT = 150_000, 850_000  # tokens


def regularisation_for(text: TrainingText) -> Regularisation:
    """For a new network, which would learn a small text by heart."""
    size, ends = np.log(text.sizes.sum()), np.log([_SMALL_TEXT, _LARGE_TEXT])
    return Regularisation(*(float(np.interp(size, ends, pair)) for pair in zip(STRONG, LIGHT, strict=True)))


def untrained(text: TrainingText, base: BackoffLM, labels: int, random: np.random.Generator) -> NeuralLM:
    """With a row for each word seen twice, and the text's unigrams as its biases."""
    counts = text.word_counts()[:-1]
    frequent = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts > 1), MOST_ROWS)]
    row_of = np.full(len(counts) + 2, RARE, np.int32)
    row_of[frequent], row_of[START] = np.arange(len(frequent)) + 2, PADDING
    counts = _row_counts(text, row_of, base, len(frequent) + 2)
    spread = {"embedding": 0.1, "input": EMBEDDING**-0.5, "output": HIDDEN**-0.5}
    parameters = initial_parameters(network_shapes(len(counts), EMBEDDING, HIDDEN, labels), spread, random)
    parameters["bias"][:] = np.where(counts > 0, np.log(np.maximum(counts, 1) / counts.sum()), IMPOSSIBLE)
    return NeuralLM(parameters, row_of, rare_shares(row_of, base))


def rare_shares(row_of: np.ndarray, base: BackoffLM) -> np.ndarray:
    """The words without a row of their own split one as the base LM's unigrams do."""
    known, log_share = np.flatnonzero(base.known), np.zeros(len(row_of), np.float32)
    log_share[known] = np.log(_unigrams(base)[known] / unigram_mass(row_of, base)[row_of[known]])
    return log_share


def unigram_mass(row_of: np.ndarray, base: BackoffLM, rows: int = 0) -> np.ndarray:
    """For each row, the base LM's unigram probability of its words."""
    return np.bincount(row_of[:-2], _unigrams(base), rows)


def _unigrams(base: BackoffLM) -> np.ndarray:
    return np.exp(-np.minimum(base.unigram_costs(), ZERO_PROBABILITY_COST).astype(np.float64)) * base.known


def train_neural_lm(
    start: NeuralLM, text: TrainingText, base: BackoffLM, epochs: int, random: np.random.Generator,
    word_vectors: np.ndarray | None = None, rate: float = RATE, regularisation: Regularisation | None = None,
) -> NeuralLM:  # fmt: skip
    """`word_vectors` has a row for each word of the base LM, from a pretrained LM.

    With them, an embedding is a learned projection of its word's vector plus a learned correction. So a rare word takes
    after the words that the pretrained LM finds like it.
    """
    regularisation = regularisation or regularisation_for(text)
    trainer = _Trainer(start, text, base, word_vectors, regularisation, random)
    tokens = int(text.sizes.sum())
    size = min(BATCH_TOKENS, max(64, tokens // 100))  # a small corpus needs enough steps, too
    steps, batches = -(-epochs * min(tokens, EPOCH_TOKENS) // size), trainer.batches(size, random)
    descend(
        trainer.trained, trainer.gradients, batches, steps, rate, regularisation.weight_decay, WARM_UP,
        "training the neural LM", THREADS, PACES,
    )  # fmt: skip

    parameters = {name: trainer.trained[name] for name in start.parameters}
    neural = NeuralLM(parameters | {"embedding": trainer.embeddings(slice(None))}, start.row_of, start.log_share)
    # Dropout shifts the normaliser by a constant.
    vectors = neural.vectors(*text.take(random.permutation(len(text.sizes))[:200], CONTEXT_WORDS))
    neural.parameters["bias"] -= neural.log_normalisers(vectors).mean()
    return neural


def _row_counts(text: TrainingText, row_of: np.ndarray, base: BackoffLM, rows: int) -> np.ndarray:
    counts = np.bincount(np.append(row_of[:-2], row_of[UNKNOWN]), text.word_counts(), rows)
    counts[RARE] += np.any(base.known & (row_of[:-2] == RARE))
    return counts


class _Batch(NamedTuple):
    utterances: np.ndarray
    table: np.ndarray  # recent embeddings for the summaries, which are read but not trained through
    random: np.random.Generator  # its own, so that threads do not race for the draws


class _Trainer:
    def __init__(
        self, start: NeuralLM, text: TrainingText, base: BackoffLM, word_vectors: np.ndarray | None,
        regularisation: Regularisation, random: np.random.Generator,
    ) -> None:  # fmt: skip
        self.text, self.row_of, self.regularisation = text, start.row_of, regularisation
        self.trained = {name: np.array(array) for name, array in start.parameters.items()}
        rows, size = self.trained["embedding"].shape
        self.row_vectors = np.zeros((rows, 0 if word_vectors is None else word_vectors.shape[1]), np.float32)
        if word_vectors is not None:
            self.row_vectors[self.row_of[:-2]], self.row_vectors[RARE] = word_vectors, 0
            self.trained["embedding"] *= 0.1
        self.trained |= initial_parameters(
            {"projection": (self.row_vectors.shape[1], size)}, {"projection": 0.1}, random
        )
        # Rows are sampled by their counts, or where the text is a small one for adapting, by the biases that they have.
        share = (_row_counts(text, self.row_of, base, rows) + text.sizes.sum() * np.exp(self.trained["bias"])) ** 0.6
        self.chance = np.minimum(SAMPLES * share / share.sum(), 1)

    def embeddings(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.trained["embedding"][rows] + self.row_vectors[rows] @ self.trained["projection"]

    def batches(self, size: int, random: np.random.Generator) -> Iterator[_Batch]:
        sizes = self.text.sizes
        while True:
            order = random.permutation(len(sizes))
            for number, run in enumerate(runs(sizes[order], size)):
                if number % _STALE_STEPS == 0:
                    table = self.embeddings(slice(None))
                yield _Batch(order[run], table, random.spawn(1)[0])

    def gradients(self, parameters: Parameters, batch: _Batch) -> Gradients:
        row_of, random = self.row_of, batch.random
        hidden_dropout, embedding_dropout, summary_dropout, _ = self.regularisation
        queries, turns = self.text.take(batch.utterances, CONTEXT_WORDS)
        _spoil_context(turns, self.text.tokens.ids, random)
        targets, read = row_of[queries.word], np.unique(row_of[queries.last])
        slot = np.zeros(len(self.chance), np.int32)
        slot[read] = np.arange(len(read))
        ids, summaries = history_inputs(slot[row_of], queries), summarise(batch.table, row_of, turns)

        # The normaliser is summed over the batch's own words and a sample of the others, weighted to be unbiased.
        chance = self.chance.copy()
        chance[targets], chance[read] = 1, 1
        rows = np.flatnonzero(random.random(len(chance)) < chance)
        weights = -np.log(chance[rows]).astype(np.float32)
        targets, read = (rows.searchsorted(each).astype(np.int32) for each in (targets, read))

        def loss(local: dict[str, Tensor]) -> Tensor:
            table, bias = local["embedding"], local["bias"]
            words = dropout(bag(table, read[:, None].copy(), np.ones((1, 1), np.float32)), embedding_dropout, random)
            inputs = anp.concatenate([local["depth"], word_inputs(local, words)])
            turn = turn_inputs(local, dropout(summaries, summary_dropout, random), turns)
            vectors = history_vectors(
                local, inputs, turn, ids, queries.utterance, lambda hidden: dropout(hidden, hidden_dropout, random)
            )
            log_normaliser = log_normalisers(vectors, table, bias + weights)
            scores = dots(vectors, table, np.arange(len(targets), dtype=np.int32), targets) + bias[targets]
            return (log_normaliser - scores + NORMALISER_PULL * log_normaliser**2).sum()

        found = grad(loss)(parameters | {"embedding": self.embeddings(rows), "bias": parameters["bias"][rows]})
        found["projection"] = self.row_vectors[rows].T @ found["embedding"]
        return found | {name: Rows(rows, found[name]) for name in ("embedding", "bias")}


def _spoil_context(turns: TurnFeatures, pool: np.ndarray, random: np.random.Generator) -> None:
    """Put errors into it, and hide parts of it."""
    draw = random.random(len(turns.words))
    no_past, no_later = draw < NO_CONTEXT, (draw < NO_CONTEXT) | (random.random(len(draw)) < NO_LATER)
    for words, own, hidden in ((turns.words, turns.own, no_past), (turns.later_words, turns.later_own, no_later)):
        wrong = (random.random(words.shape, np.float32) < CONTEXT_ERRORS) & (words != START)
        words[wrong] = random.choice(pool, np.count_nonzero(wrong))
        words[hidden] = START
        own &= words != START
    for rows, features in ((draw < NO_CONTEXT + NO_TIMES, TIMED_FEATURES), (no_later, LATER_FEATURES)):
        turns.classes[np.flatnonzero(rows)[:, None], features] = UNKNOWN_TURN[features]
    turns.classes[no_past] = UNKNOWN_TURN
