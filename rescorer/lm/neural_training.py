"""Training the embedding component, by sampled softmax with a pull towards a normaliser of 1."""

import autograd.numpy as anp
import numpy as np
from autograd import grad

from rescorer.lm.neural import (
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
from rescorer.lm.timeline import LATER_FEATURES, TIMED_FEATURES, UNKNOWN_TURN, TurnFeatures
from rescorer.ngram.backoff import BackoffLM
from rescorer.nn.layers import Tensor, bag, dots, log_sum_exp
from rescorer.nn.optimiser import Adam, Parameters, initial_parameters
from rescorer.progress import progress
from rescorer.queries import START, Queries

EMBEDDING, HIDDEN = 128, 384
MOST_ROWS = 20_000
EPOCH_TOKENS = 1_200_000  # an epoch of a larger corpus is a sample of this size, so that training time has a bound
BATCH_TOKENS, SAMPLES = 1024, 400
RATE, WEIGHT_DECAY = 4e-3, 0.1
HIDDEN_DROPOUT, EMBEDDING_DROPOUT, SUMMARY_DROPOUT = 0.15, 0.1, 0.3
NORMALISER_PULL = 0.2
CONTEXT_ERRORS = 0.15  # the context will be recogniser output
NO_CONTEXT, NO_TIMES, NO_LATER = 0.12, 0.08, 0.4  # shares of utterances that teach it to do without
IMPOSSIBLE = -40.0  # the bias of a row that stands for no word


def train_neural_lm(
    sentences: Queries, turns: TurnFeatures, base: BackoffLM, labels: int, epochs: int, random: np.random.Generator
) -> NeuralLM:
    row_of, log_share = _rows(sentences.word, base)
    counts = np.bincount(row_of[sentences.word], minlength=row_of.max() + 1).astype(np.float64)
    counts[RARE] += np.any(base.known & (row_of[:-2] == RARE))
    embedding = NeuralLM(_initial(counts, labels, random), row_of, log_share)
    parameters, optimiser = embedding.parameters, Adam(embedding.parameters, WEIGHT_DECAY)
    chance = np.minimum(SAMPLES * counts**0.6 / (counts**0.6).sum(), 1)

    sizes = np.diff(sentences.first_query)
    tokens = epochs * min(sizes.sum(), EPOCH_TOKENS)
    order = np.concatenate([random.permutation(len(sizes)) for _ in range(-(-tokens // sizes.sum()))])
    ends = sizes[order].cumsum()
    size = min(BATCH_TOKENS, max(64, sizes.sum() // 100))  # a small corpus needs enough steps, too
    cuts = ends.searchsorted(np.arange(0, tokens, size), "right")
    batches = [batch for batch in np.split(order, cuts) if len(batch)][: len(cuts)]
    for step, batch in enumerate(progress(batches, "training the embedding component")):
        roughened = _roughened(turns.take(batch), sentences.last, random)
        gradients, rows = _gradients(embedding, sentences.take(batch)[0], roughened, chance, random)
        optimiser.step(
            gradients, RATE * min((step + 1) / 50, 1 - step / len(batches)), {"embedding": rows, "bias": rows}
        )

    # Dropout shifts the normaliser by a constant.
    batch = order[:200]
    vectors = embedding.vectors(sentences.take(batch)[0], turns.take(batch))
    parameters["bias"] -= embedding.log_normalisers(vectors).mean()
    return embedding


def _rows(words: np.ndarray, base: BackoffLM) -> tuple[np.ndarray, np.ndarray]:
    """A row for each word seen twice. The others split one row as the base LM's unigrams do."""
    counts = np.bincount(words[words >= 0], minlength=len(base.words))
    frequent = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts > 1), MOST_ROWS)]
    row_of = np.full(len(counts) + 2, RARE, np.int32)
    row_of[frequent], row_of[START] = np.arange(len(frequent)) + 2, PADDING
    rare = np.flatnonzero(base.known & (row_of[:-2] == RARE))
    log_share = np.zeros(len(row_of), np.float32)
    log_unigram = -base.unigram_costs()[rare].astype(np.float64)
    log_share[rare] = log_unigram - np.logaddexp.reduce(log_unigram)
    return row_of, log_share


def _initial(counts: np.ndarray, labels: int, random: np.random.Generator) -> Parameters:
    spread = {"embedding": 0.1, "input": EMBEDDING**-0.5, "output": HIDDEN**-0.5}
    parameters = initial_parameters(network_shapes(len(counts), EMBEDDING, HIDDEN, labels), spread, random)
    parameters["bias"][:] = np.where(counts > 0, np.log(np.maximum(counts, 1) / counts.sum()), IMPOSSIBLE)
    return parameters


def _roughened(turns: TurnFeatures, pool: np.ndarray, random: np.random.Generator) -> TurnFeatures:
    classes, draw = turns.classes, random.random(len(turns.words))
    no_past, no_later = draw < NO_CONTEXT, (draw < NO_CONTEXT) | (random.random(len(draw)) < NO_LATER)
    sides = (turns.words, turns.own, no_past), (turns.later_words, turns.later_own, no_later)
    for words, own, unknown in sides:
        wrong = (random.random(words.shape, np.float32) < CONTEXT_ERRORS) & (words != START)
        words[wrong] = random.choice(pool, np.count_nonzero(wrong))
        words[unknown] = START
        own &= words != START
    for rows, cues in ((draw < NO_CONTEXT + NO_TIMES, TIMED_FEATURES), (no_later, LATER_FEATURES)):
        classes[np.flatnonzero(rows)[:, None], cues] = UNKNOWN_TURN[cues]
    classes[no_past] = UNKNOWN_TURN
    return turns


def _gradients(
    embedding: NeuralLM, queries: Queries, turns: TurnFeatures, chance: np.ndarray, random: np.random.Generator
) -> tuple[Parameters, np.ndarray]:
    """The gradients, and the embedding rows that they are for."""
    parameters, row_of = embedding.parameters, embedding.row_of
    targets, read = row_of[queries.word], np.unique(row_of[queries.last])
    slot = np.zeros(len(chance), np.int32)
    slot[read] = np.arange(len(read))
    ids = history_inputs(slot[row_of], queries)
    summaries = summarise(parameters["embedding"], row_of, turns)  # read, not trained through

    # The normaliser is summed over the batch's own words and a sample of the others, weighted to be unbiased.
    chance = chance.copy()
    chance[targets], chance[read] = 1, 1
    rows = np.flatnonzero(random.random(len(chance)) < chance)
    weights = -np.log(chance[rows]).astype(np.float32)
    targets, read = (rows.searchsorted(each).astype(np.int32) for each in (targets, read))
    every = np.arange(len(targets), dtype=np.int32)

    def dropout(values: Tensor, rate: float = HIDDEN_DROPOUT) -> Tensor:
        draws = np.frombuffer(random.bytes(values.size), np.uint8).reshape(values.shape)
        return values * ((draws >= 256 * rate) * np.float32(1 / (1 - rate)))

    def loss(local: dict[str, Tensor]) -> Tensor:
        table, bias = local["embedding"], local["bias"]
        words = dropout(bag(table, read[:, None].copy(), np.ones((1, 1), np.float32)), EMBEDDING_DROPOUT)
        inputs = anp.concatenate([local["depth"], word_inputs(local, words)])
        situation = turn_inputs(local, dropout(summaries, SUMMARY_DROPOUT), turns)
        vectors = history_vectors(local, inputs, situation, ids, queries.utterance, dropout)
        log_normaliser = log_sum_exp(vectors @ table.T + (bias + weights))
        scores = dots(vectors, table, every, targets) + bias[targets]
        return (log_normaliser - scores + NORMALISER_PULL * log_normaliser**2).sum()

    return grad(loss)(parameters | {name: parameters[name][rows] for name in ("embedding", "bias")}), rows
