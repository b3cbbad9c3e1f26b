from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import rescorer
from rescorer import Corpus, InputError, Options, Utterance
from rescorer.cli import rescorer as command
from rescorer.formats.shipped import resolved
from rescorer.formats.tagger_dir import load_tagger
from rescorer.lm import neural_adaptation
from rescorer.lm.pieces import train_pieces
from rescorer.model import adaptation
from rescorer.ngram.kneser_ney import estimate
from tests import talk

ONE = Corpus.from_utterances([Utterance("c", "a", "Okay, the Zorbl is a zorbl.")])
QUICK = Options(epochs=2)


def dialect(seed, *arguments):
    """Where the start's text has `the`, this has `that zorbl`."""
    rows = talk.utterances(seed, *arguments)
    return [replace(row, words=" ".join(row.words).replace("the", "that zorbl").split()) for row in rows]


def other(*arguments):
    return Corpus.from_utterances(dialect(*arguments))


def reopened(model, folder):
    rescorer.save_model(model, folder / "model")
    return rescorer.load_model(folder / "model")


@pytest.mark.parametrize("options", [{}, {"kind": "base"}, {"acts": "clusters", "clusters": 3, "epochs": 1}])
def test_one_utterance_adds_its_word_once_and_does_no_harm(options, tmp_path):
    start, test = talk.with_weights(talk.model(**options), base=1.0), talk.corpus(9)
    model = reopened(rescorer.train(ONE, start=start), tmp_path)
    assert model.mixture.base.words == [*start.mixture.base.words, "Zorbl"]
    assert rescorer.perplexity(model, ONE)["oovs"] == 0 and not model.tuned
    assert rescorer.perplexity(model, test) == pytest.approx(rescorer.perplexity(start, test), rel=0.01)


def test_english_gains_written_words_as_spoken():
    start = rescorer.load_model("english")
    model = rescorer.train(Corpus.from_utterances([Utterance("c", "a", "OK, Zorbl-19 costs $25.")]), start=start)
    assert model.mixture.base.words[len(start.mixture.base.words) :] == ["zorbl"]


def test_each_part_learns_when_there_is_enough_text(monkeypatch, tmp_path):
    start, corpus, test = talk.model(), other(3, 12), other(4)
    before = {name: array.copy() for name, array in start.mixture.neural.parameters.items()}

    def perplexity(**limits):
        for name, words in limits.items():
            monkeypatch.setattr(adaptation if hasattr(adaptation, name) else neural_adaptation, name, words)
        return rescorer.perplexity(reopened(rescorer.train(corpus, None, QUICK, start=start), tmp_path), test)

    cautious, by_em = perplexity(LEAST_WORDS=10**6), perplexity(WORDS_FOR_EM=100)
    assert by_em["base_perplexity"] < 0.9 * cautious["base_perplexity"]
    assert perplexity(WORDS_FOR_GATES=100)["perplexity"] < 0.98 * by_em["perplexity"]
    fine_tuned = perplexity(WORDS_FOR_GATES=10**6, LEAST_WORDS=100, FULL_RATE_WORDS=100)
    assert fine_tuned["perplexity"] < 0.98 * by_em["perplexity"]
    assert all(np.array_equal(before[name], array) for name, array in start.mixture.neural.parameters.items())


def test_a_given_base_lm_is_used_as_it_is_whatever_its_letter_case(tmp_path):
    start, text, test = talk.model(), talk.corpus(1, 30, 30).transcripts, talk.corpus(9)
    base = estimate(replace(text, words=[word.upper() for word in text.words]), 4, ["ZORBL"])
    model = reopened(rescorer.train(ONE, base=base, start=start), tmp_path)
    assert model.base_supplied and np.array_equal(model.mixture.base.arcs, base.arcs)
    assert rescorer.perplexity(model, test) == pytest.approx(rescorer.perplexity(start, test), rel=0.01)


def test_a_model_of_pieces_keeps_them(tmp_path):
    corpus = talk.corpus(1, 6)
    start = rescorer.train(corpus, None, Options(epochs=1), pieces=train_pieces(corpus.transcripts, 60))
    model, test = reopened(rescorer.train(other(3), start=start), tmp_path), other(4)
    assert model.mixture.base.words == start.mixture.base.words
    assert rescorer.perplexity(model, test)["perplexity"] < rescorer.perplexity(start, test)["perplexity"]


def test_predicted_acts_follow_the_new_vocabulary(tmp_path):
    tagger, test = load_tagger(resolved("english", "tagger")), talk.corpus(9, 1)
    start = rescorer.train(
        talk.corpus(1, 4), None, Options(acts="predicted", epochs=1, contexts=("past",)), tagger=tagger
    )
    model = rescorer.train(ONE, start=start)
    assert rescorer.perplexity(model, ONE) == rescorer.perplexity(reopened(model, tmp_path), ONE)
    assert rescorer.perplexity(model, test) == pytest.approx(rescorer.perplexity(start, test), rel=0.01)


def test_what_cannot_be_adapted_is_refused():
    with pytest.raises(InputError, match="kind full or base, not i3"):
        rescorer.train(ONE, start=talk.model("i3"))
    with pytest.raises(InputError, match="--order has no use"):
        rescorer.train(ONE, None, Options(order=3), start=talk.model("base"))
    with pytest.raises(InputError, match="no words"):
        rescorer.train(Corpus.from_utterances([Utterance("c", "a", "... !")]), start=talk.model("base"))


def test_the_command_joins_repeated_corpora_and_spares_its_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(adaptation, "WORDS_FOR_EM", 100)
    rescorer.save_model(talk.model("base"), "start")
    rows = {"a": dialect(3), "b": [replace(row, words=["blip"]) for row in dialect(3, 1, 2)]}
    rows |= {"c": dialect(4), "d": talk.utterances(5)}
    tables = {name: talk.write_table(tmp_path / f"{name}.tsv", each) for name, each in rows.items()}
    arguments = ["--from", "start", "--train", "a.tsv", "--train", "b.tsv", "--dev", "c.tsv", "--dev", "d.tsv"]
    CliRunner().invoke(command, ["train", "new", *arguments], catch_exceptions=False)
    found = rescorer.load_model("new").mixture.base
    assert {"zorbl", "blip"} <= set(found.words)

    def by_library(*dev):
        joined = (Corpus.join([rescorer.read_corpus(tables[name]) for name in names]) for names in ("ab", dev))
        return rescorer.train(*joined, start=talk.model("base")).mixture.base.arcs

    assert np.array_equal(found.arcs, by_library("c", "d"))
    assert not np.array_equal(found.arcs, by_library("c")) and not np.array_equal(found.arcs, by_library("d"))
    with pytest.raises(InputError, match="would replace the model that it starts from"):
        CliRunner().invoke(command, ["train", "start", *arguments], catch_exceptions=False)
