"""Scores in any unit and at any scale, and which weights then serve."""

import logging
import math
import random
from dataclasses import replace
from functools import cache

import pytest

import rescorer
from rescorer.model.weights import InputKind
from rescorer.rescoring.defaults import rescorer_for
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.survey import Survey, survey
from tests import talk
from tests.formats.decodes.helpers import json_lines, put
from tests.rescoring.written_lists import SENTENCES, english, rows_for, winners

MISHEARD = {
    "think": "thing", "we": "wee", "the": "thee", "to": "two", "for": "four", "would": "wood", "week": "weak",
    "not": "knot", "write": "right", "hear": "here", "time": "thyme", "meeting": "meaning", "main": "mane", "a": "uh",
}  # fmt: skip
SAID = [f"{opening} {text}" for opening in ("well", "okay", "yeah") for text in SENTENCES]


def heard():
    """Lists with sums of log-probabilities. The right sentence is often a little behind."""
    rng, lists = random.Random(0), []
    for text in SAID:
        words = text.split()
        wrong = [" ".join([*words[:i], MISHEARD[w], *words[i + 1 :]]) for i, w in enumerate(words) if w in MISHEARD]
        scores = [(each, -0.35 * len(words) - rng.uniform(0, 1.5)) for each in (text, *wrong)]
        lists.append(sorted(scores, key=lambda each: -each[1]))
    return lists


def wrong(best):
    return sum(text != said for text, said in zip(best, SAID, strict=True))


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda text, score: score / len(text.split()), "per token"),
        (lambda text, score: math.exp(score), "probabilities"),
        (lambda text, score: score * 200, "multiplying"),
    ],
    ids=["per token", "probabilities", "another scale"],
)
def test_scores_in_another_unit_do_as_well_as_sums(convert, message, caplog):
    lists = heard()
    with_sums = wrong(winners(lists, context="none"))
    assert with_sums < wrong(nbest[0][0] for nbest in lists) / 2
    with caplog.at_level(logging.INFO):
        best = winners([[(text, convert(text, score)) for text, score in nbest] for nbest in lists], context="none")
    assert wrong(best) <= with_sums + 1 and message in caplog.text


def test_ranks_alone_beat_the_input():
    lists = [[(text, place) for place, (text, _) in enumerate(nbest)] for nbest in heard()]
    assert wrong(winners(lists, context="none")) < wrong(nbest[0][0] for nbest in lists) / 2


def test_in_lattices_without_lm_scores_the_model_takes_their_place(tmp_path, caplog):
    """Each wrong word is ahead by more than the weights for a decode with an LM would make up."""

    def lattice(row, text, graph):
        arcs = [f"{i} {i + 1} {word} {graph},40," for i, word in enumerate(text.split())]
        arcs += [f"{i} {i + 1} {MISHEARD[w]} {graph},12," for i, w in enumerate(text.split()) if w in MISHEARD]
        return "\n".join([f"{row.key} ", *arcs, str(len(text.split())), "", ""])

    def errors(graph):
        rows = rows_for(SENTENCES)
        source = put(tmp_path / "in.txt", "".join(lattice(*each, graph) for each in zip(rows, SENTENCES, strict=True)))
        best = talk.rescore(english(), rows, source, tmp_path / f"out{graph}.txt", context="none")
        return sum(a != b for a, b in zip(" ".join(best.values()).split(), " ".join(SENTENCES).split(), strict=True))

    with caplog.at_level(logging.INFO):
        with_lm = errors(1)
        assert "no LM scores" not in caplog.text
        assert errors(0) < with_lm and "no LM scores" in caplog.text


DEV, EVAL = talk.utterances(11, 5), talk.utterances(12, 2)


def decoded(folder, rows, scale=0.1, has_lm=True):
    """Kaldi lattices of the paths within a decoder's beam, in which graph + `scale` * acoustic is the total."""
    entries = []
    for row in rows:
        rng, arcs = random.Random(row.key), []
        for place, slot in enumerate(talk.slots(row)):
            costs = [(word, 0.1 * cost) for word, cost in slot] + [("bane", rng.uniform(0, 12)) for _ in range(3)]
            for word, total in costs:
                graph = has_lm * rng.uniform(0, 14)
                if total < min(cost for _, cost in costs) + 5:
                    arcs.append(f"{place} {place + 1} {word} {graph},{(total - graph) / scale},")
        entries.append("\n".join([f"{row.key} ", *arcs, str(len(row.words)), "", ""]))
    return put(folder / f"{rows[0].key}-{scale}-{has_lm}.txt", "".join(entries))


def errors(model, source, **options):
    return talk.errors(talk.rescore(model, EVAL, source, source.with_name(f"out-{source.name}"), **options), EVAL)


@pytest.mark.parametrize("scale", [0.05, 0.1, 0.3, 1.0])
def test_the_acoustic_scale_is_found_unless_it_is_given(scale, tmp_path):
    with rescorer.open_decode(decoded(tmp_path, EVAL, scale)) as decode:
        found, given = (survey(talk.model(), decode, each) for each in (None, 0.2))
    assert found.kind.acoustic_scale == pytest.approx(scale, rel=0.15) and bool(found.notes) == (scale != 0.1)
    assert given.kind.acoustic_scale == 0.2 and found.kind.scale == 1


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A model tuned for the context `whole`, on lattices at the usual scale."""

    @cache
    def model(old_lm=False):
        source, old = decoded(tmp_path_factory.mktemp("dev"), DEV), talk.model("base", order=2).mixture.base
        return talk.tune(talk.model(), DEV, source, contexts=["whole"], old_lm=old if old_lm else None)[0]

    return model


@pytest.mark.parametrize("is_tuned", [False, True])
@pytest.mark.parametrize("scale", [0.05, 1.0])
def test_another_acoustic_scale_does_as_well_as_the_usual_one(tuned, is_tuned, scale, tmp_path, caplog):
    model = tuned() if is_tuned else talk.model()
    usual, source = errors(model, decoded(tmp_path, EVAL)), decoded(tmp_path, EVAL, scale)
    with caplog.at_level(logging.INFO):
        assert errors(model, source) == pytest.approx(usual, rel=0.1)
    assert ("the tuned weights serve" in caplog.text) == is_tuned


def totals(folder, rows, score):
    lists = ({"id": row.key, "nbest": [{"text": t} | score(c) for t, c in talk.nbest(row)]} for row in rows)
    return json_lines(folder / f"{rows[0].key}.jsonl", *lists)


@pytest.mark.parametrize(
    ("source", "context", "reason"),
    [
        (lambda folder: decoded(folder, EVAL), "past", "context past was not tuned"),
        (lambda folder: decoded(folder, EVAL, has_lm=False), "whole", "this one has none"),
        (lambda folder: totals(folder, EVAL, lambda cost: {"score": -9 - cost / 10}), "whole", "one total"),
    ],
    ids=["another context", "no LM scores", "totals"],
)
def test_tuned_weights_step_aside_with_a_warning(tuned, source, context, reason, tmp_path, caplog):
    assert_defaults_serve(tuned(), source(tmp_path), context, reason, caplog)


def test_weights_tuned_on_scores_step_aside_for_ranks(tmp_path, caplog):
    dev = totals(tmp_path, DEV, lambda cost: {"score": -9 - cost / 10})
    model, _ = talk.tune(talk.model(), DEV, dev, contexts=["whole"])
    assert_defaults_serve(model, totals(tmp_path, EVAL, lambda _: {}), "whole", "ranks only", caplog)


def test_weights_tuned_with_an_old_lm_step_aside_when_it_is_forgotten(tuned, tmp_path, caplog):
    assert_defaults_serve(tuned(old_lm=True), decoded(tmp_path, EVAL), "whole", "give --lang", caplog)


def assert_defaults_serve(model, source, context, reason, caplog):
    outputs = [source.with_name(f"{name}-{source.name}") for name in ("tuned", "untuned")]
    caplog.clear()
    for each, out in zip((model, replace(model, tuned={})), outputs, strict=True):
        talk.rescore(each, EVAL, source, out, context=context)
    assert outputs[0].read_text() == outputs[1].read_text()
    (warning,) = (record.getMessage() for record in caplog.records if record.levelname == "WARNING")
    assert reason in warning and "untuned weights" in warning


def test_a_saved_model_remembers_what_it_was_tuned_on(tuned, tmp_path):
    rescorer.save_model(tuned(), tmp_path / "model")
    kind = rescorer.load_model(tmp_path / "model").tuned["whole"].tuned_on
    assert kind == tuned().tuned["whole"].tuned_on and kind.has_acoustic and kind.has_lm


@pytest.mark.parametrize(("has_acoustic", "graph"), [(True, 0.66), (False, 1.0)])
def test_an_unknown_old_lm_makes_room_where_its_costs_stand_apart(has_acoustic, graph):
    """Or the LMs together would outweigh the acoustics, which does harm on Kaldi's lattices."""
    found = Survey(InputKind(0.1, has_acoustic=has_acoustic))
    assert rescorer_for(talk.model(), None, RescoreOptions(), found, ()).weights.graph == pytest.approx(graph, abs=0.01)
    assert rescorer_for(talk.model(), None, RescoreOptions(weights={"base LM": 0.5}), found, ()).weights.graph == 1


@pytest.mark.parametrize(("rival", "is_punctuated"), [("Well we saw it.", True), ("Well, we sold it.", False)])
def test_punctuation_that_was_added_later_is_no_sign_of_an_end_to_end_recogniser(rival, is_punctuated, tmp_path):
    nbest = [{"text": "Well, we saw it.", "score": -2}, {"text": rival, "score": -3}]
    with rescorer.open_decode(json_lines(tmp_path / "in.jsonl", {"id": "u", "nbest": nbest})) as decode:
        assert survey(english(), decode, None).kind.is_punctuated == is_punctuated
