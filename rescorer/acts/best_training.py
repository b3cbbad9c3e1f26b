"""Training the `best` tagger, on short stretches of conversation that are heard with word times, without, or both."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields

import autograd.numpy as anp
import numpy as np
from autograd import grad

from rescorer.acts import network, ngrams
from rescorer.acts.best import BestTagger, Encoding, decide
from rescorer.acts.grammar import Grammar, normalise
from rescorer.acts.network import AGES, ENDS, GOES_ON, OPENS, STATE, Network
from rescorer.acts.objective import row_labels
from rescorer.acts.stream import GAP, NOTHING, SINCE_OTHER, WORDS_BETWEEN, Clock, Stream
from rescorer.acts.tagger import shape, vocabulary
from rescorer.conversation.corpus import Corpus
from rescorer.nn.layers import Tensor, cross_entropy, take
from rescorer.nn.optimiser import Parameters
from rescorer.nn.training import descend, dropout, initial_parameters

MOST_WORDS, MOST_SHAPES = 20_000, 400
EPOCHS, LEAST_STEPS, MOST_TOKENS = 12, 120, 4_200_000  # the last bounds the time
BATCH_TOKENS, WINDOW_ROWS = 1500, 40
RATE, WEIGHT_DECAY, DROPOUT, WORD_DROPOUT = 5e-3, 0.2, 0.2, 0.02
RARE = 3  # a word that was seen so often is hidden half of the time
UNTIMED = 0.2  # the share of windows that are heard without word times
PREFIXES = 0.3  # beginnings of utterances, per whole one, which teach the distribution after every word
NEXT_WORDS = 128  # predicting the commonest words teaches the states some syntax; that head is not kept
BOUNDARY_WEIGHT, GUESS_WEIGHT, FORECAST_WEIGHT, NEXT_WORD_WEIGHT = 0.5, 0.1, 0.1, 0.1
THRESHOLDS, DEFAULT_THRESHOLD = np.arange(-15, 6) / 10, -0.8


def train_best(
    corpus: Corpus, dev: Corpus | None, labels: list[str], grammar: Grammar, random: np.random.Generator
) -> BestTagger:
    text, stream = corpus.transcripts, Stream.of(corpus)
    clock = Clock.WORDS if stream.timed.any() else Clock(int(np.isfinite(stream.start).any()))
    endings = Counter(shape(word) for word in vocabulary(text, 1, len(text.words)))
    shapes = [ending for ending, count in endings.most_common(MOST_SHAPES) if count >= 5]
    tagger = BestTagger(labels, vocabulary(text, 2, MOST_WORDS) + shapes, grammar, {}, clock)
    words, acts = tagger.encode(text.words)[text.ids], row_labels(corpus, labels)
    # Words are hidden behind their shapes, rare ones most often, so that the network learns to do without them.
    stand_ins = tagger.encode([shape(normalise(word)) for word in text.words])[text.ids]
    hiding = (WORD_DROPOUT + RARE / (RARE + np.bincount(words)))[words]
    tagger.arrays["durations"] = _durations(stream, words[stream.position], len(tagger.words) + 1)
    learnt = network.shapes(len(tagger.words) + 1, len(labels))
    parameters = _initial(learnt | {"next_word": (STATE, NEXT_WORDS), "next_word_bias": (NEXT_WORDS,)}, random)
    tagger.arrays.update({name: parameters[name] for name in learnt}, threshold=np.full(1, DEFAULT_THRESHOLD, "f4"))

    def gradients(parameters: Parameters, windows: tuple[Stream, np.ndarray]) -> Parameters:
        batch, given = windows
        said = words[batch.position]
        heard = np.where(random.random(len(batch)) < hiding[batch.position], stand_ins[batch.position], said)
        return grad(_loss)(parameters, tagger, batch, heard, said, given, acts[batch.row], random)

    size = min(BATCH_TOKENS, max(len(words) // 20, 200))  # a small corpus needs enough steps, too
    steps = max(min(EPOCHS * len(words), MOST_TOKENS) // size, LEAST_STEPS)
    batches = _batches(corpus, stream, Stream.of(corpus, Clock.SEGMENTS), size, random)
    descend(parameters, gradients, batches, steps, RATE, WEIGHT_DECAY, 20, "training the tagger")
    spoken = text.lengths > 0
    tagger.arrays["ngrams"] = ngrams.fit_table(
        tagger.shapes()["ngrams"], words, text.lengths[spoken], acts[spoken], random
    )
    if dev is not None:
        tagger.arrays["threshold"][0] = _best_threshold(tagger, dev)
    return tagger


def _initial(shapes: dict[str, tuple[int, ...]], random: np.random.Generator) -> Parameters:
    spread = {name: shape[0] ** -0.5 for name, shape in shapes.items() if not name.endswith(("table", "bias"))}
    joint = (shapes["outset_hidden"][0] + shapes["act_hidden"][0]) ** -0.5  # they feed the same units
    return initial_parameters(shapes, spread | {"word_table": 0.3, "outset_hidden": joint, "act_hidden": joint}, random)


def _durations(stream: Stream, words: np.ndarray, count: int) -> np.ndarray:
    """How long each word usually takes: the mean of the short gaps after it, drawn towards that of all words."""
    gaps = stream.measures[:, GAP]
    short = stream.timed & (gaps < 1)
    spoken, gaps = words[stream.previous[short]], gaps[short]
    overall = gaps.sum() / max(len(gaps), 1)
    return ((np.bincount(spoken, gaps, count) + overall) / (np.bincount(spoken, minlength=count) + 1)).astype("f4")


def _batches(
    corpus: Corpus, timed: Stream, untimed: Stream, size: int, random: np.random.Generator
) -> Iterator[tuple[Stream, np.ndarray]]:
    """Endless streams, each with its given boundaries."""
    both = Stream(*(np.concatenate([getattr(timed, f.name), getattr(untimed, f.name)]) for f in fields(Stream)))
    for links in (both.previous, both.other):
        links[len(timed) :] += len(timed) * (links[len(timed) :] >= 0)
    while True:
        cuts = (np.arange(len(corpus)) + random.integers(WINDOW_ROWS)) % WINDOW_ROWS == 0
        windows = random.permutation(len(corpus) + 1)[cuts.cumsum()]
        hidden, given_share, no_times = random.random((3, len(corpus) + 1))
        window = windows[both.row]
        chosen = np.flatnonzero((hidden[window] < UNTIMED) == (np.arange(len(both)) >= len(timed)))
        chosen = chosen[np.argsort(window[chosen], kind="stable")]
        epoch, window = both.take(chosen, window[chosen]), window[chosen]
        bare = ~epoch.timed & (no_times[window] < 0.6)
        epoch.start[bare] = epoch.measures[bare, GAP] = epoch.measures[bare, SINCE_OTHER] = np.nan
        epoch.end[bare | (random.random(len(epoch)) < 0.25)] = np.nan
        # A recogniser's segments end at some of the boundaries, and a table's rows at all of them.
        given = epoch.opens_row & ~epoch.timed & (random.random(len(epoch)) < 1.4 * given_share[window] - 0.2)
        given |= epoch.turn_starts()
        starts = np.flatnonzero(np.diff(window, prepend=-1))
        for batch in np.split(np.arange(len(epoch)), starts[np.flatnonzero(np.diff(starts // size)) + 1]):
            yield epoch.take(batch, window[batch]), given[batch]


def _loss(
    parameters: Parameters, tagger: BestTagger, stream: Stream, words: np.ndarray, said: np.ndarray,
    given: np.ndarray, acts: np.ndarray, random: np.random.Generator,
) -> Tensor:  # fmt: skip
    """`words` are those `said`, with some hidden."""
    net = Network(parameters, anp.concatenate, lambda values: dropout(values, DROPOUT, random))
    heard, opens = tagger.hear(stream, words, given, net), stream.opens_row
    order, lengths = stream.utterances(opens)
    ends, depth = lengths.cumsum(), np.empty(len(stream), np.int64)
    depth[order] = np.arange(len(stream)) - np.repeat(ends - lengths, lengths)

    judged = np.flatnonzero(~given)
    logits = heard.boundary_logits()
    mask = np.zeros(logits.shape, np.float32)
    mask[judged, np.minimum(depth[stream.previous[judged]], AGES - 1)] = 1
    boundaries = (anp.logaddexp(np.float32(0), logits * (1 - 2 * opens[:, None]).astype(np.float32)) * mask).sum()

    partial = random.random(len(lengths)) < PREFIXES
    first = np.concatenate([np.flatnonzero(opens), np.flatnonzero(opens)[partial]])
    last = order[np.concatenate([ends - 1, (ends - 1 - random.integers(lengths))[partial]])]
    closed = np.arange(len(first)) < len(lengths)
    loss = cross_entropy(heard.act_logits(opens, first, last, depth[last] + 1, closed), acts[first])
    loss += GUESS_WEIGHT * cross_entropy(net.guess(heard.layers[-1]), acts)
    following = stream.following(opens)
    next_words = np.where(following == NOTHING, 0, np.minimum(said[following], NEXT_WORDS - 1))
    next_logits = heard.layers[-1] @ parameters["next_word"] + parameters["next_word_bias"]
    loss += NEXT_WORD_WEIGHT * cross_entropy(next_logits, next_words)
    return loss + BOUNDARY_WEIGHT * boundaries + FORECAST_WEIGHT * _forecast_loss(heard, acts, len(tagger.labels))


def _forecast_loss(heard: Encoding, acts: np.ndarray, count: int) -> Tensor:
    stream, states, net = heard.stream, heard.layers[-1], heard.net
    words, following = np.flatnonzero(~stream.timed), stream.following(heard.given)
    if not len(words):
        return 0
    roots, following = words[heard.given[words]], following[words]
    changed = (stream.measures[roots, WORDS_BETWEEN] > 0) | (stream.previous[roots] == NOTHING)
    setting = net.setting(take(states, stream.other[roots]), changed)
    loss = cross_entropy(net.opening(take(states, stream.previous[roots]), setting), acts[roots])
    outcome = np.where(following == NOTHING, ENDS, np.where(stream.opens_row[following], OPENS, GOES_ON))
    act = acts[np.where(following == NOTHING, words, following)]
    logits = net.forecast(take(states, words), take(setting, roots.searchsorted(words, "right") - 1))
    return loss + cross_entropy(logits, np.where(act < 0, -1, outcome * count + act))


def _best_threshold(tagger: BestTagger, dev: Corpus) -> float:
    """The one that gets most utterances right."""
    right = np.zeros(len(THRESHOLDS))
    ids = tagger.encode(dev.transcripts.words)
    for rows in dev.conversations():
        part = dev.take(rows)
        stream = Stream.of(part, tagger.clock)
        given = stream.turn_starts()
        logits = tagger.hear(stream, ids[part.transcripts.ids[stream.position]], given).boundary_logits()
        for k, threshold in enumerate(THRESHOLDS):
            right[k] += stream.rows_found(decide(logits > threshold, stream.previous, given)).sum()
    return THRESHOLDS[np.argmax(right - 0.5 * abs(THRESHOLDS - DEFAULT_THRESHOLD))]
