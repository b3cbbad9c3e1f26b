"""The words elsewhere in the conversation that a change is put down to."""

import json
from dataclasses import replace

import pytest

from rescorer import Corpus, load_model, open_decode
from rescorer.conversation.corpus import Utterance
from rescorer.report.sources import Source, Winner, find_sources
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.passes import Passes

TALK = [
    ("bob", "Is the Kiln, or the wheel, free on monday or on some other day?"),
    ("ann", "a kiln"),
    ("cy", "we need more clay"),
    ("ann", "heat my kitchen for a gaze"),
    ("cy", "blue glaze"),
]


@pytest.fixture
def sources(demo, tmp_path):
    def find(after, context="whole", own=False, tau=1000, more=()):
        rows = [Utterance("c", who, text, 10 * i, 10 * i + 5, key=f"u{i}") for i, (who, text) in enumerate(TALK)]
        rows += more
        (tmp_path / "lists.json").write_text(json.dumps({row.key: [[row.words, 0]] for row in rows}))
        model = load_model(demo / "exp/model")
        model = replace(model, mixture=replace(model.mixture, config=replace(model.mixture.config, tau=tau)))
        with open_decode(str(tmp_path / "lists.json")) as decode:
            passes = Passes(model, Corpus.from_utterances(rows), decode, None, RescoreOptions(context))
        return find_sources(passes, {row.key: row.words for row in rows}, {"u3": Winner(after, own)})["u3"]

    return find


def test_who_said_the_new_words_and_when(sources):
    assert sources("heat my kiln for a glaze") == [
        Source(("Is the", "Kiln,", "or the wheel, free on monday …"), "bob", 0, -3, 2),
        Source(("blue", "glaze", ""), "cy", 40, 1, 1),
    ]
    assert sources("heat my kiln for a gaze", own=True) == [Source(("a", "kiln", ""), "ann", 10, -2, 2)]


def test_the_longest_phrase_is_quoted_and_only_for_new_words(sources):
    assert [source.quote for source in sources("heat more clay for a gaze")] == [("we need", "more clay", "")]
    assert sources("heat my for a gaze") == []


def test_a_word_that_is_as_common_as_anywhere_explains_nothing(sources):
    assert sources("heat the kitchen for a gaze") == []


def test_only_the_context_that_was_used_counts(sources):
    assert [source.speaker for source in sources("heat my kiln for a glaze", "past")] == ["bob"]
    assert [(source.speaker, source.count) for source in sources("heat my kiln for a gaze", tau=8)] == [("ann", 1)]
    assert sources("heat my kiln for a gaze", tau=7) == []


def test_neither_a_copy_nor_another_conversation_is_a_source(sources):
    more = [Utterance("c", "ann", "heat my telescope", 30, 35, key="copy"), Utterance("d", "x", "telescope", key="d")]
    assert sources("heat my telescope for a gaze", more=more) == []
