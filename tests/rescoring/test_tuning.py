import json
import random
from dataclasses import replace

import pytest

import rescorer
from rescorer import Corpus
from rescorer.metrics.scoring_rules import ScoringRules
from tests import talk

DEV, EVAL = talk.utterances(11, 6), talk.utterances(12, 3)


def first_pass_errors(rows):
    return talk.errors({row.key: talk.nbest(row)[0][0] for row in rows}, rows)


@pytest.mark.parametrize("kind", ["full", "i3"])
@pytest.mark.parametrize("write", [talk.write_lists, talk.write_lattices])
def test_tuning_reports_what_rescoring_then_gives(kind, write, tmp_path):
    source = write(tmp_path / "dev", DEV)
    model, results = talk.tune(talk.model(kind), DEV, source)
    for result in results:
        assert result.before.errors == first_pass_errors(DEV)
        best = talk.rescore(model, DEV, source, tmp_path / result.context, context=result.context)
        assert result.after.errors == pytest.approx(talk.errors(best, DEV), abs=2)
    best = talk.rescore(model, EVAL, write(tmp_path / "eval", EVAL), tmp_path / "out")
    assert talk.errors(best, EVAL) < 0.9 * first_pass_errors(EVAL)


@pytest.mark.parametrize("scale", [0.002, 50])
def test_the_scale_of_the_scores_does_not_matter(scale, tmp_path):
    def scaled(row):
        return [(text, scale * cost) for text, cost in talk.nbest(row)]

    model, _ = talk.tune(talk.model(), DEV, talk.write_lists(tmp_path / "dev", DEV, scaled), contexts=["whole"])
    best = talk.rescore(model, EVAL, talk.write_lists(tmp_path / "eval", EVAL, scaled), tmp_path / "out")
    assert talk.errors(best, EVAL) < 0.9 * first_pass_errors(EVAL)


def test_where_the_model_cannot_help_the_ranking_stays(tmp_path):
    def right_first(row):
        return [(" ".join(row.words), 0), *((text, 0.5) for text, _ in talk.nbest(row) if text != " ".join(row.words))]

    source = talk.write_lists(tmp_path / "dev", DEV, right_first)
    model, (result,) = talk.tune(talk.model(), DEV, source, contexts=["whole"])
    assert result.chosen == "the input's ranking"
    assert talk.errors(talk.rescore(model, DEV, source, tmp_path / "out"), DEV) == 0


def test_a_tiny_dev_set_does_no_harm(tmp_path):
    source = talk.write_lists(tmp_path / "eval", EVAL)
    for seed in range(3):
        rows = talk.utterances(20 + seed, 1, 12)
        model, _ = talk.tune(talk.model(), rows, talk.write_lists(tmp_path / f"dev{seed}", rows), contexts=["whole"])
        assert talk.errors(talk.rescore(model, EVAL, source, tmp_path / "out"), EVAL) <= first_pass_errors(EVAL)


def test_further_costs_are_weighted_by_their_worth(tmp_path):
    rng, source = random.Random(0), talk.write_lists(tmp_path / "dev", DEV, graph=2)
    listed = [(f"{r.key}-{n}", talk.errors({r.key: t}, [r])) for r in DEV for n, (t, _) in enumerate(talk.nbest(r), 1)]
    (tmp_path / "good").write_text("".join(f"{key} {wrong + rng.gauss(0, 0.3)}\n" for key, wrong in listed))
    (tmp_path / "noise").write_text("".join(f"{key} {rng.gauss(0, 1)}\n" for key, _ in listed))
    files = [tmp_path / "good", tmp_path / "noise"]
    model, (result,) = talk.tune(talk.model("base"), DEV, source, files, contexts=["whole"])
    extra = {name: model.tuned["whole"].terms[f"extra cost {name}"] for name in ("good", "noise")}
    assert extra["good"] > 5 * abs(extra["noise"]) and result.after.errors < 0.5 * result.before.errors
    with rescorer.open_decode(str(source), None, files) as decode:
        best = rescorer.rescore(model, Corpus.from_utterances(DEV), decode, tmp_path / "out")
    assert talk.errors(best, DEV) == result.after.errors
    with pytest.raises(rescorer.InputError, match="give --extra-costs"):
        talk.rescore(model, DEV, source, tmp_path / "out")


def test_errors_are_counted_by_the_recipes_rules(tmp_path):
    """Ignored words and optional ones that were left out are no errors."""
    source = talk.write_lists(tmp_path / "dev", DEV, lambda row: [(" ".join([*row.words, "uh"]), 0)])
    references = [replace(row, words=["(so)", *row.words]) for row in DEV]
    for rules, expected in ((ScoringRules(), len(DEV)), (ScoringRules(ignore=frozenset({"uh"})), 0)):
        _, (result,) = talk.tune(talk.model("base"), references, source, rules=rules, contexts=["none"])
        assert result.before.errors == expected


def test_punctuation_that_the_references_lack_is_no_error(tmp_path):
    source = talk.write_lists(
        tmp_path / "dev", DEV, lambda row: [(t.capitalize() + ".", c) for t, c in talk.nbest(row)]
    )
    _, (result,) = talk.tune(talk.model("base"), DEV, source, contexts=["none"])
    assert result.before.errors == first_pass_errors(DEV)


def test_weights_tuned_on_total_scores_serve_where_the_acoustic_cost_stands_apart(tmp_path):
    def totals(rows, name):
        lists = {row.key: [[text, -0.1 * cost] for text, cost in talk.nbest(row)] for row in rows}
        (tmp_path / name).write_text(json.dumps(lists))
        return tmp_path / name

    model, _ = talk.tune(talk.model(), DEV, totals(DEV, "dev.json"), contexts=["whole"])
    together = talk.rescore(model, EVAL, totals(EVAL, "eval.json"), tmp_path / "out.json")
    assert talk.rescore(model, EVAL, talk.write_lists(tmp_path / "eval", EVAL, graph=2), tmp_path / "out") == together
