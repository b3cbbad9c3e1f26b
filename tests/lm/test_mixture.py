"""What must hold of every kind of model: it is a distribution, and it never sees what it predicts."""

from dataclasses import replace

import numpy as np
import pytest

import rescorer
from rescorer import Corpus, InputError, Options
from rescorer.lm.state import ConversationState
from rescorer.model.perplexity import likelihood
from rescorer.model.training import PARTS
from rescorer.ngram.kneser_ney import estimate
from rescorer.queries import START, Queries
from tests import talk

VARIANTS = [
    {"kind": "full"},
    {"kind": "full", "acts": "labels", "without": ("embedding",)},
    {"kind": "full", "acts": "position", "without": ("embedding",)},
    {"kind": "i3", "tau": 50},
    {"kind": "cc2", "tau": 50, "acts": "clusters"},
    {"kind": "i3", "order": 1},
]
variants = pytest.mark.parametrize("options", VARIANTS, ids=str)


def after(words, candidates):
    """Queries for each candidate after the words."""
    chain = Queries.of_sentences(words, np.array([0, len(words)]), None)
    history, first = np.full(len(candidates), len(words), np.int32), np.array([0, len(candidates)], np.int32)
    return replace(chain, first_query=first, history=history, word=candidates.astype(np.int32))


def conversation(model, rows):
    corpus = Corpus.from_utterances(rows)
    return next(model.schedule(corpus).transcripts(model.tokens(corpus.transcripts), model.mixture.end))[0]


@variants
@pytest.mark.parametrize("context", ["whole", "past", "none"])
def test_next_word_probabilities_sum_to_one(options, context):
    model = talk.model(**options)
    timeline = conversation(model, talk.utterances(3, 1))
    state, vocabulary = ConversationState(model.mixture, context, timeline), np.flatnonzero(model.mixture.base.known)
    for now in (0, 1, 25, 59):
        words = timeline.counts.take(np.array([now])).words
        for length in range(len(words) + 1):
            scores = state.score(np.array([now]), after(words[:length], vocabulary), normalise=True)
            assert scores.probability.sum() == pytest.approx(1, abs=2e-4)


@variants
def test_perplexity_sees_only_utterances_that_have_ended(options):
    model, rows = talk.model(**options), talk.utterances(3, 1)
    moment = sorted(row.end for row in rows)[30]
    changed = [
        row if row.end <= moment else replace(row, words=["so", "bane"], speaker="new", act="opens") for row in rows
    ]
    ended = [row for row in rows if row.end <= moment]
    costs = [
        dict(zip(corpus.keys, likelihood(model, corpus).cost, strict=True))
        for corpus in map(Corpus.from_utterances, (rows, changed, ended))
    ]
    for others in costs[1:]:
        assert [others[row.key] for row in ended] == pytest.approx([costs[0][row.key] for row in ended], rel=1e-5)


@variants
@pytest.mark.parametrize("context", ["whole", "past"])
def test_an_utterance_never_reaches_its_own_caches(options, context):
    model, rows = talk.model(**options), sorted(talk.utterances(3, 1), key=lambda row: row.end)
    changed = [*rows[:30], replace(rows[30], words=["sosh", "the"] * 9), *rows[31:]]
    queries = after(model.tokens(talk.corpus(3, 1).transcripts).ids[:1], np.flatnonzero(model.mixture.base.known))
    first, second = (
        ConversationState(model.mixture, context, conversation(model, each)).score(np.array([30]), queries).components
        for each in (rows, changed)
    )
    assert first == pytest.approx(second, rel=1e-5)


@pytest.mark.parametrize("context", ["whole", "past"])
def test_decaying_caches_equal_a_direct_sum(context):
    model = talk.model(acts="position", without=("embedding", "influence"))
    mixture, timeline = model.mixture, conversation(model, talk.utterances(4, 1))
    now, heard, speaker = 33, timeline.counts, timeline.who["speaker"]
    words, vocabulary = heard.take(np.array([now])).words, np.flatnonzero(mixture.base.known)
    scores = ConversationState(mixture, context, timeline).score(np.array([now]), after(words[:3], vocabulary))
    turn = timeline.turns(np.arange(len(timeline)), 1).turn_position
    position = heard.first_word + np.arange(len(timeline) + 1)

    def tokens(cache):
        """(the two words before, the word, its weight)"""
        for source in range(len(timeline) if context == "whole" else now + 1):
            said = [START, START, *heard.take(np.array([source])).words.tolist(), mixture.base.eos]
            relation = "utterance" if source == now else "own" if speaker[source] == speaker[now] else "others"
            if relation != cache.speakers and (cache.speakers != "everyone"):
                continue
            middle = (position[source] + position[source + 1]) // 2
            distance = max(position[now] - middle, middle - position[now + 1]) * (source != now)
            for depth in range(3 if source == now else len(said) - 2):
                if not cache.by_act or (turn[source] + depth >= 3) == (turn[now] + 3 >= 3):
                    yield said[depth : depth + 2], said[depth + 2], np.exp(-distance / cache.decay)

    checked = 0
    for column, name in enumerate(mixture.component_names[2:], 2):
        cache = next(cache for cache in mixture.config.caches if name.startswith(cache.name + "/"))
        context_words = int(name[-1]) - 1
        counts = np.zeros(len(mixture.base.words))
        for before, word, weight in tokens(cache):
            counts[word] += weight * (before[2 - context_words :] == words[3 - context_words : 3].tolist())
        if counts.sum() > 0.01:
            assert scores.components[:, column] == pytest.approx(counts[vocabulary] / counts.sum(), abs=2e-4), name
            checked += 1
    assert checked > len(mixture.config.caches)


@variants
def test_the_conversation_lowers_perplexity_on_the_same_tokens(options):
    result = rescorer.perplexity(talk.model(**options), talk.corpus(5))
    assert result["perplexity"] < 0.8 * result["base_perplexity"]
    assert result["tokens"] == sum(len(row.words) + 1 for row in talk.utterances(5))


@pytest.mark.parametrize("kind", ["base", "full"])
@pytest.mark.parametrize(("text", "tokens", "oovs"), [("a so", 3, 0), ("", 1, 0), ("a zzz so", 3, 1), ("A So.", 3, 0)])
def test_what_counts_as_a_token(kind, text, tokens, oovs):
    result = rescorer.perplexity(talk.model(kind), Corpus.from_utterances([rescorer.Utterance("c", "s", text)]))
    assert (result["tokens"], result["oovs"]) == (tokens, oovs)
    assert 1 < result["perplexity"] < 1e4 and 1 < result["base_perplexity"] < 1e4


@pytest.mark.parametrize("part", [part for part in PARTS if part != "embedding"])
def test_each_part_can_be_left_out(part):
    whole, less = (talk.model(without=("embedding", *parts)) for parts in ((), (part,)))
    perplexities = [rescorer.perplexity(model, talk.corpus(5))["perplexity"] for model in (whole, less)]
    assert perplexities[0] != perplexities[1] and perplexities[1] == pytest.approx(perplexities[0], rel=0.4)


def test_more_speakers_than_slots():
    for kind in ("full", "i3"):
        result = rescorer.perplexity(talk.model(kind), talk.corpus(6, 1, 400, speakers=150))
        assert result["perplexity"] < result["base_perplexity"]


def test_the_seed_decides_the_model():
    def vectors(seed):
        options = Options(seed=seed, contexts=("past",))
        mixture = rescorer.train(talk.corpus(1, 2, 15), talk.corpus(2, 1, 15), options).mixture
        return np.concatenate(
            [a.ravel() for a in (*mixture.neural.parameters.values(), *mixture.weightings["past"].parameters.values())]
        )

    first = vectors(0)
    assert np.array_equal(first, vectors(0)) and not np.array_equal(first, vectors(1))


def test_weights_are_never_fitted_on_the_base_lms_own_text():
    corpus = talk.corpus(1, 30, 30)
    base = estimate(corpus.transcripts, 4, corpus.transcripts.words)
    with pytest.raises(InputError, match="has seen the training conversations.*--dev"):
        rescorer.train(corpus, None, Options(kind="cc"), base)
    with pytest.raises(InputError, match="has seen the --dev"):
        rescorer.train(talk.corpus(7, 10), corpus, Options(kind="cc"), base)
    assert rescorer.train(corpus, talk.corpus(2), Options(kind="cc", tau=300), base).base_supplied


def test_given_acts_must_be_there():
    unlabelled = Corpus.from_utterances(replace(row, act=None) for row in talk.utterances(5))
    with pytest.raises(InputError, match="needs an act for each utterance"):
        rescorer.perplexity(talk.model(**VARIANTS[1]), unlabelled)
