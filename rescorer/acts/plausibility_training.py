"""Counting plausibility vectors, and training the Elman network on them."""

import numpy as np

from rescorer.acts.grammar import Grammar
from rescorer.acts.objective import row_labels
from rescorer.acts.plausibility import (
    HIDDEN,
    AverageTagger,
    ElmanTagger,
    by_depth,
    elman_shapes,
    elman_step,
    plausibility_vectors,
    role_ids,
)
from rescorer.acts.stream import NOTHING, WORDS_BETWEEN, Clock, Stream
from rescorer.acts.tagger import vocabulary
from rescorer.conversation.corpus import Corpus
from rescorer.nn.layers import Tensor, cross_entropy
from rescorer.nn.training import descend, initial_parameters

MOST_WORDS = 100_000
PSEUDO_COUNTS = 20  # how strongly a word's forecast is drawn towards that of all words
EPOCHS, LEAST_STEPS, MOST_STEPS, BATCH, LONGEST = 4, 150, 1000, 512, 40
RATE, WEIGHT_DECAY = 2e-2, 0.01


def train_average(corpus: Corpus, labels: list[str], grammar: Grammar) -> AverageTagger:
    text, stream = corpus.transcripts, Stream.of(corpus, Clock.NONE)
    tagger = AverageTagger(labels, vocabulary(text, 1, MOST_WORDS), grammar, {})
    words, acts = tagger.encode(text.words)[text.ids], row_labels(corpus, labels)[stream.row]

    def counted(chosen: np.ndarray, shape: tuple[int, ...], *indices: np.ndarray) -> np.ndarray:
        counts, chosen = np.zeros(shape), chosen & (indices[-1] >= 0)
        np.add.at(counts, tuple(index[chosen].astype(np.intp) for index in indices), 1)
        return counts

    shapes, everywhere = tagger.shapes(), np.ones(len(words), bool)
    tagger.arrays["plausibility"] = plausibility_vectors(counted(everywhere, shapes["plausibility"], words, acts))
    changed = (stream.previous == NOTHING) | (stream.measures[:, WORDS_BETWEEN] > 0)
    tagger.arrays["opening"] = _smoothed(counted(stream.opens_row, shapes["opening"], changed, acts))
    following = stream.following(changed)
    cues = changed, words, np.where(following == NOTHING, acts, acts[following])
    forecasts = [counted(chosen, shapes["forecast"][1:], *cues) for chosen in (following != NOTHING, everywhere)]
    tagger.arrays["forecast"] = _smoothed(np.stack(forecasts))
    return tagger


def _smoothed(counts: np.ndarray) -> np.ndarray:
    prior = counts.sum(axis=-2, keepdims=True) + 1
    counts = counts + PSEUDO_COUNTS * prior / prior.sum(axis=-1, keepdims=True)
    return (counts / counts.sum(axis=-1, keepdims=True)).astype(np.float32)


def train_elman(
    corpus: Corpus, labels: list[str], grammar: Grammar, categories: bool, random: np.random.Generator
) -> ElmanTagger:
    """Each word's target is its utterance's act. With `categories`, the network also reads each word's role."""
    from autograd import grad

    average, text, acts = train_average(corpus, labels, grammar), corpus.transcripts, row_labels(corpus, labels)
    words = average.encode(text.words)[text.ids]
    roles = role_ids([grammar.categories(word) for word in text.words])[text.ids]
    roles = roles if categories else np.full_like(roles, NOTHING)
    spreads = {"input": 1.0, "context": 0.5 * HIDDEN**-0.5, "output": HIDDEN**-0.5}
    weights = initial_parameters(elman_shapes(len(labels)), spreads, random)

    def loss(weights: dict[str, Tensor], rows: np.ndarray) -> Tensor:
        lengths = text.lengths[rows]
        total, context = 0, np.zeros((len(rows), HIDDEN), np.float32)
        for _, (utterances, here) in zip(range(LONGEST), by_depth(text.positions(rows), lengths), strict=False):
            vectors = average.arrays["plausibility"][words[here]]
            context, logits = elman_step(weights, context[: len(here)], vectors, roles[here])
            total += cross_entropy(logits, acts[rows[utterances]], 1 / lengths[utterances])
        return total

    rows = np.flatnonzero((acts >= 0) & (text.lengths > 0))
    steps = min(max(EPOCHS * len(rows) // BATCH, LEAST_STEPS), MOST_STEPS)
    batches = (random.choice(rows, min(BATCH, len(rows)), replace=False) for _ in range(steps))
    descend(weights, grad(loss), batches, steps, RATE, WEIGHT_DECAY, description="training the Elman network")
    weights["roles"] *= categories  # the optimiser leaves traces even where there is no gradient
    return ElmanTagger(labels, average.words, grammar, average.arrays | weights)
