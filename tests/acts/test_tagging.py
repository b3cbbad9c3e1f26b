from dataclasses import replace

import numpy as np
import pytest

from rescorer.acts import tagging
from rescorer.acts.live import LiveTagger
from rescorer.acts.scoring import score
from rescorer.acts.tagging import tag_corpus
from rescorer.acts.training import train_tagger
from rescorer.conversation.corpus import Corpus, Names, Utterance
from rescorer.formats.grammar_files import read_grammar


def spoken(corpus):
    """(speaker, word, start) in the order heard."""
    text = corpus.transcripts
    speakers = np.repeat(corpus.speaker.tolist(), text.lengths).tolist()
    starts = [None] * len(speakers) if corpus.word_starts is None else corpus.word_starts.tolist()
    return sorted(zip(speakers, sum(text, []), starts, strict=True), key=lambda word: word[2] or 0)


@pytest.mark.parametrize(("kind", "times"), [("best", True), ("best", False), ("elman", False), ("average", False)])
def test_live_equals_batch_and_is_at_most_two_words_late(taggers, timed, untimed, kind, times):
    whole = replace(timed, end=np.full(len(timed), np.nan)) if times else untimed
    for rows in whole.conversations()[:3]:
        corpus, live, acts, pending = whole.take(rows), LiveTagger(taggers[kind]), [], {}
        for speaker, word, start in spoken(corpus):
            update = live.add(speaker, word, start)
            assert update.current.words[-1] == word
            assert sum(update.current.distribution.values()) == pytest.approx(1, abs=1e-5)
            pending[speaker] = pending.get(speaker, 0) + 1
            for act in update.finished:
                pending[act.speaker] -= len(act.words)
            assert all(pending[act.speaker] <= 2 for act in update.finished)
            acts += update.finished
        acts += live.end()
        acts.sort(key=lambda act: act.heard[0].start if times else 0)
        batch = tag_corpus(taggers[kind], corpus, "join")
        assert [act.words for act in acts] == list(batch.corpus.transcripts)
        assert [act.label for act in acts] == batch.corpus.act.tolist()
        assert np.array([act.probabilities for act in acts]) == pytest.approx(batch.distributions, abs=1e-4)


@pytest.mark.parametrize("times", ["words", "segments", "none"])
def test_no_later_utterance_and_no_true_act_is_in_view(tagger, timed, untimed, times):
    corpus = {"words": timed, "segments": replace(timed, word_starts=None), "none": untimed}[times]
    whole = tag_corpus(tagger, corpus, "keep").distributions
    for rows in range(1, 30):
        beginning = replace(corpus.take(np.arange(rows)), act=None)
        assert tag_corpus(tagger, beginning, "keep").distributions == pytest.approx(whole[:rows], abs=1e-4)


def test_joined_streams_give_nothing_of_the_rows_away(taggers, timed):
    def segmentation(corpus):
        return list(tag_corpus(taggers["best"], corpus, "join").corpus.transcripts)

    corpus = timed.take(timed.conversations()[0])
    words = [Utterance("c", speaker, [word], start, start + 0.1) for speaker, word, start in spoken(corpus)]
    a_row_a_word = Corpus.from_utterances(words)
    assert segmentation(replace(a_row_a_word, word_starts=a_row_a_word.start)) == segmentation(corpus)


def test_best_uses_pauses():
    """Here only the pauses tell where an act ends."""
    random = np.random.default_rng(0)
    lengths = random.integers(1, 7, 240)
    gaps = np.concatenate([[1.2] + [0.3] * (length - 1) for length in lengths])
    starts, offsets = gaps.cumsum(), np.append(0, lengths.cumsum())
    rows = zip(lengths, starts[offsets[:-1]], strict=True)
    corpus = Corpus.from_utterances(Utterance("c", "s", ["la"] * n, at, at + 0.3 * n, "act") for n, at in rows)
    corpus = replace(corpus, word_starts=starts)
    tagger = train_tagger(corpus.take(np.arange(120)), read_grammar(), dev=corpus.take(np.arange(120, 160)))
    held_out = corpus.take(np.arange(160, 240))
    assert score(tagger, held_out).dser < 15
    assert score(tagger, replace(held_out, word_starts=None)).dser > 50


def test_best_uses_what_the_other_speaker_said():
    exchanges = [[("is it", "ask"), ("yeah", "answer")], [("it is", "tell"), ("yeah", "nod")]]
    rows = [row for i in np.random.default_rng(0).integers(2, size=100) for row in exchanges[i]]
    corpus = Corpus.from_utterances(Utterance("c", "ab"[i % 2], text, act=act) for i, (text, act) in enumerate(rows))
    tagger = train_tagger(corpus.take(np.arange(140)), read_grammar())
    assert score(tagger, corpus.take(np.arange(140, 200))).accuracy == 100


def test_it_generalises_and_a_seed_repeats(untimed):
    train, test = untimed.take(np.arange(125)), untimed.take(np.arange(125, len(untimed)))
    first, second = (train_tagger(train, read_grammar(), seed=3) for _ in range(2))
    assert all(np.array_equal(first.arrays[name], second.arrays[name]) for name in first.arrays)
    assert score(first, test).accuracy > 65  # the commonest act has 22%


def test_case_and_punctuation_change_nothing(tagger, untimed):
    text = untimed.transcripts
    written = replace(untimed, text=replace(text, words=[f"{word.title()}," for word in text.words]))
    assert np.array_equal(tag_corpus(tagger, written).distributions, tag_corpus(tagger, untimed).distributions)


@pytest.mark.parametrize("segments", ["split", "keep", "join"])
def test_nothing_is_lost(tagger, monkeypatch, segments):
    monkeypatch.setattr(tagging, "MOST_WORDS", 5)
    said = ["", "monday is bad because i am away so we could meet later", "", "ünknown 語", "bye", ""]
    keys = ["k", "k1", "k1-1", "k3", "k4", "k5"]
    corpus = Corpus.from_utterances(
        Utterance("cccccd"[i], "aabbaa"[i], text, 10.0 * i, 10.0 * i + 6, key=keys[i]) for i, text in enumerate(said)
    )
    tagged = tag_corpus(tagger, corpus, segments).corpus
    assert sum(tagged.transcripts, []) == " ".join(said).split()
    assert len(set(tagged.keys)) == len(tagged)
    assert [key for key, act in zip(tagged.keys, tagged.act.tolist(), strict=True) if not act] == ["k", "k1-1", "k5"]
    assert (np.diff(tagged.start) > 0).all() and (tagged.end[:-1] <= tagged.start[1:]).all()
    assert len(tag_corpus(tagger, corpus.take(np.array([0])), segments).corpus) == 1


def test_scores_against_counting_by_hand(tagger, timed):
    names = timed.act.tolist()
    names[:3] = "unlab", "", "novel"
    corpus = replace(timed, act=Names.of(names))
    scores = score(tagger, corpus)
    pairs = list(zip(names, tag_corpus(tagger, corpus, "keep").corpus.act.tolist(), strict=True))[2:]
    assert scores.accuracy == pytest.approx(100 * np.mean([true == found for true, found in pairs]))
    assert scores.labels == [*tagger.labels, "novel"] and scores.recall["novel"] == 0
    assert scores.confusion.tolist() == [[pairs.count((a, b)) for b in scores.labels] for a in scores.labels]

    joined = tag_corpus(tagger, corpus, "join")
    found = set(map(tuple, np.split(joined.positions, joined.corpus.transcripts.offsets[1:-1])))
    right = [tuple(corpus.transcripts.positions(np.array([row]))) in found for row in range(len(corpus))]
    assert scores.dser == pytest.approx(100 - 100 * np.mean(right))


def test_dser_and_exact_turns(taggers):
    # The parser cuts before "because" only: one right, one merged with its neighbour, one cut in two.
    rows = [("a", "it is bad"), ("a", "because i am away"), ("a", "today"), ("b", "we go because we can"), ("a", "bye")]
    corpus = Corpus.from_utterances(Utterance("c", speaker, text, act="state") for speaker, text in rows)
    scores = score(taggers["average"], corpus)
    assert (scores.dser, scores.segments_found, scores.turns, scores.turns_right) == (60, 5, 3, 1)
