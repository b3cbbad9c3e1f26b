"""The paper's models against a word-by-word transcription of its equations (Roller, Watanabe and Iwata).

Equations 8 to 12 are read as one mixture whose weights sum to 1, with one term a speaker in 12 and no speaker in the
act cache of 9 and 11. The paper does not say how MAP estimation goes on in time; docs/paper.md does.
"""

from collections import defaultdict, namedtuple
from dataclasses import replace
from functools import cache
from math import exp, inf, log

import numpy as np
import pytest

from rescorer.conversation.corpus import Corpus, Utterance
from rescorer.lm.roller.map_em import AdaptedWeights
from rescorer.lm.state import ConversationState
from rescorer.model.perplexity import likelihood
from rescorer.model.training import Options, train
from rescorer.queries import Queries

VOCABULARY = [*"abcdefgh", "<unk>"]
W = len(VOCABULARY)
TERMS = {
    "cc": ["G", "U", "C"],  # (1)
    "i": ["G", "U", "C'"],  # (3)
    "cc1": ["G", "U", "C", "DAW"],  # (8)
    "cc2": ["G", "U", "C", "DAC", "DAW"],  # (9)
    "i1": ["G", "U", "C'", "DAW"],  # (10)
    "i2": ["G", "U", "C'", "DAC", "DAW"],  # (11)
    "i3": ["G", "U", "C'", "DAC", "DAI", "DAW"],  # (12)
}
PER_SPEAKER = ("C'", "DAI")
Word = namedtuple("Word", "w s d utterance")


def delta(x, y):
    return int(x == y)


def p_c(w, past, beta):  # (2)
    return (sum(delta(w, t.w) for t in past) + beta) / (sum(delta(v, t.w) for v in VOCABULARY for t in past) + beta * W)


def p_c_of(w, past, m, beta):  # (4)
    def count(v):
        return sum(delta(v, t.w) * delta(m, t.s) for t in past)

    return (count(w) + beta) / (sum(map(count, VOCABULARY)) + beta * W)


def p_da(w, words, d, beta):  # over the training corpus (5), and over the cache (6)
    def count(v):
        return sum(delta(v, t.w) * delta(d, t.d) for t in words)

    return (count(w) + beta) / (sum(map(count, VOCABULARY)) + beta * W)


def p_dai(w, past, m, d, beta):  # (7)
    def count(v):
        return sum(delta(v, t.w) * delta(m, t.s) * delta(d, t.d) for t in past)

    return (count(w) + beta) / (sum(map(count, VOCABULARY)) + beta * W)


def p_artificial(w, turns, d, b, beta):  # (13) and (14)
    def count(v):
        return sum(delta(v, word) for turn in turns for word in (turn[:b] if d == "start" else turn[b:]))

    return (count(w) + beta) / (sum(map(count, VOCABULARY)) + beta * W)


def turns_of(rows):
    turns = []
    for before, row in zip([None, *rows], rows, strict=False):
        if not before or (before.conversation, before.speaker) != (row.conversation, row.speaker):
            turns.append([])
        turns[-1] += row.words
    return turns


def words_of(rows, b):
    """With the rows' own acts, if there is no border."""
    positions = (j for turn in turns_of(rows) for j in range(1, len(turn) + 1))
    return [
        Word(w, row.speaker, row.act if b is None else "start" if next(positions) <= b else "rest", u)
        for u, row in enumerate(rows)
        for w in row.words
    ]


def utterance_costs(model, training, rows, b, tau, beta):
    """-ln P of each utterance. Each word's E-step uses the weights of its time; the M-step follows each utterance."""
    terms, prior, lm = TERMS[model.mixture.config.kind], model.mixture.weightings["past"], model.mixture.base
    general = {w: exp(-lm.unigram_costs()[lm.words.index(w)]) for w in VOCABULARY}
    words, costs, explained = words_of(rows, b), [], defaultdict(float)

    @cache
    def p_daw(w, d):
        if b is None:
            return p_da(w, words_of(training, None), d, beta)
        return p_artificial(w, turns_of(training), d, b, beta)

    for u, row in enumerate(rows):
        n, speakers = row.speaker, {each.speaker for each in rows[: u + 1]}
        owner = n if "C'" in terms else "everyone"
        weights = {}
        for term, (own, others) in zip(terms, prior.mean, strict=True):
            for m in speakers if term in PER_SPEAKER else [n]:
                mean = own if m == n else others / (len(speakers) - 1)
                key = term, m if term in PER_SPEAKER else None
                weights[key] = mean + explained[owner, key] / prior.strength
        weights = {key: weight / sum(weights.values()) for key, weight in weights.items()}
        costs.append(0.0)
        for t, (w, _, d, utterance) in enumerate(words):
            if utterance != u or w not in VOCABULARY:
                continue
            past = words[max(t - tau, 0) : t]
            p = {
                ("G", None): general[w] / sum(general.values()),
                ("U", None): 1 / W,
                ("C", None): p_c(w, past, beta),
                ("DAW", None): p_daw(w, d),
                ("DAC", None): p_da(w, past, d, beta),
                **{("C'", m): p_c_of(w, past, m, beta) for m in speakers},
                **{("DAI", m): p_dai(w, past, m, d, beta) for m in speakers},
            }
            mixed = sum(weight * p[key] for key, weight in weights.items())
            costs[-1] -= log(mixed)
            for key, weight in weights.items():
                explained[owner, key] += weight * p[key] / mixed
    return costs


def conversation(name, seed, letters="abcdefgh", timed=False):
    """With runs by one speaker, empty utterances, and some that are longer than a short cache."""
    random = np.random.default_rng(seed)
    return [
        Utterance(
            name,
            f"s{random.integers(3)}",
            [letters[int(len(letters) * x**2)] for x in random.random(random.choice([0, 1, 1, 2, 3, 5, 9]))],
            *((float(i), i + 0.5) if timed else (None, None)),
            act=str(random.choice(["ask", "tell", "nod"])),
        )
        for i in range(30)
    ]


TRAINING = [*conversation("x", 1), *conversation("y", 2)]


def trained(kind, b, tau, beta, strength, **more):
    """With random weights, so that no term is too small to matter."""
    acts = {"acts": "labels"} if b is None else {"border": b}
    options = Options(kind, 1, tau=tau, beta=beta, noise=0, sentence_ends=False, contexts=("past",), **acts)
    model = train(*map(Corpus.from_utterances, (TRAINING, conversation("z", 3))), replace(options, **more))
    mean = model.mixture.weightings["past"].mean
    mean = np.random.default_rng(tau).uniform(0.5, 2, mean.shape) * (mean > 0)
    return replace(
        model, mixture=replace(model.mixture, weightings={"past": AdaptedWeights(mean / mean.sum(), strength)})
    )


@pytest.mark.parametrize("kind", TERMS)
@pytest.mark.parametrize(
    ("b", "tau", "beta", "strength", "timed"),
    [
        (3, 300, 1e-8, inf, False),
        (3, 7, 1e-8, 10, True),
        (1, 1, 0.5, 10, False),
        (5, 20, 0.1, 3, False),
        (None, 300, 1e-8, inf, True),
        (None, 12, 0.1, 10, False),
    ],
)
def test_each_model_follows_its_equations(kind, b, tau, beta, strength, timed):
    model = trained(kind, b, tau, beta, strength)
    tests = [conversation("p", 4, timed=timed), conversation("q", 5, "abzcdefgh", timed)]  # z is an unknown word
    expected = [cost for rows in tests for cost in utterance_costs(model, TRAINING, rows, b, tau, beta)]
    assert likelihood(model, Corpus.from_utterances(sum(tests, []))).cost == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("kind", TERMS)
@pytest.mark.parametrize("more", [{}, {"order": 3}, {"order": 3, "sentence_ends": True}, {"acts": "clusters"}], ids=str)
def test_the_next_word_has_a_distribution(kind, more):
    model = trained(kind, 3, 12, 1e-8, 10, **more)
    corpus = Corpus.from_utterances(conversation("p", 4))
    ((timeline, said),) = model.schedule(corpus).transcripts(model.tokens(corpus.transcripts), model.mixture.end)
    words = [model.mixture.base.words.index(w) for w in VOCABULARY + ["</s>"] * ("sentence_ends" in more)]
    history, word = np.indices((len(said.parent), len(words)), np.int32).reshape(2, -1)
    every = Queries(
        said.first_history, said.parent, said.last, said.depth,
        said.first_history * len(words), history, np.array(words, np.int32)[word],
    )  # fmt: skip
    probability = ConversationState(model.mixture, "past", timeline).score(np.arange(len(timeline)), every).probability
    assert np.bincount(history, probability) == pytest.approx(1, abs=1e-4)
