"""The tagger in the package, and text as Whisper writes it."""

import json
from dataclasses import replace

import numpy as np
import pytest

from rescorer import Corpus, read_corpus
from rescorer.acts.live import LiveTagger
from rescorer.acts.scoring import Scores, score
from rescorer.acts.tagging import tag_corpus
from rescorer.conversation.corpus import Utterance
from rescorer.formats.grammar_files import read_grammar
from rescorer.formats.tagger_dir import load_tagger, save_tagger
from tests.acts.test_cli import run

SENTENCES = {
    "How much does the battery cost?": "el.inf",
    "It costs two euros.": "inf",
    "Maybe we should use rubber.": "sug",
}


def test_it_tags_written_text_at_once(tmp_path):
    segments = [{"start": 0, "end": 9, "text": " " + " ".join(SENTENCES)}]
    (tmp_path / "talk.json").write_text(json.dumps({"segments": segments}))
    found = map(json.loads, run("tag", "english", tmp_path / "talk.json", "--json").splitlines())
    assert {each["text"]: each["act"] for each in found} == SENTENCES


def test_it_has_the_packages_grammar_and_its_documented_accuracy(shared):
    tagger = load_tagger("english")
    assert tagger.grammar == read_grammar("en"), "run recipes/english/build_tagger.py"
    assert score(tagger, read_corpus(shared / "corpora/ami/acts.dev.tsv.gz", word_starts=True)).accuracy > 63.5


def test_a_directory_of_that_name_comes_first(taggers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_tagger(taggers["average"], "english")
    assert load_tagger("english").kind == "average"


def test_a_compact_tagger_is_within_half_a_step(tagger, tmp_path):
    save_tagger(tagger, tmp_path / "t", compact=True)
    for name, array in load_tagger(tmp_path / "t").arrays.items():
        assert abs(array - tagger.arrays[name]).max() <= abs(array).max() / 250


def test_every_kind_cuts_at_sentences_if_its_rules_do(tagger):
    text = "Monday is. Bad for? Me"
    corpus, live = Corpus.from_utterances([Utterance("c", "ann", text)]), LiveTagger(tagger)
    tagged = tag_corpus(tagger, corpus)
    acts = [act for word in text.split() for act in live.add("ann", word).finished] + live.end()
    assert list(tagged.corpus.text) == [act.words for act in acts] == [["Monday", "is."], ["Bad", "for?"], ["Me"]]
    assert tagged.distributions == pytest.approx(np.array([act.probabilities for act in acts]), abs=1e-4)
    assert len(tag_corpus(tagger, corpus, "keep").corpus) == 1
    rules = [rule for rule in tagger.grammar.rules if "sentence-end" not in rule.previous]
    assert len(tag_corpus(replace(tagger, grammar=replace(tagger.grammar, rules=rules)), corpus).corpus) == 1


def test_precision_recall_and_macro_f1():
    confusion = np.array([[3, 1, 0, 1], [1, 1, 0, 0], [2, 0, 0, 0], [0, 0, 0, 0]])
    scores = Scores(list("abcd"), confusion, 1, 1, 1, 1, 1)
    assert scores.precision == {"a": 50, "b": 50, "c": None, "d": 0}
    assert scores.recall == {"a": 60, "b": 50, "c": 0, "d": None}
    assert scores.macro_f1 == pytest.approx((2 * 50 * 60 / 110 + 50 + 0) / 3)
