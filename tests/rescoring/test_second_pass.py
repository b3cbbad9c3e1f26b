import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

import rescorer
from rescorer import Corpus, PretrainedLm, Utterance
from rescorer.cli.report import report
from rescorer.cli.rescore import rescore as rescore_command
from rescorer.cli.tune import tune
from rescorer.model.weights import PRETRAINED_LM, PRETRAINED_MIX
from rescorer.queries import Queries
from rescorer.report.changes import decisions
from rescorer.rescoring import second_pass
from rescorer.rescoring.conversations import gather
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.passes import Passes
from rescorer.terms.pretrained.prompt import HEADING, Prompt, said
from tests import talk
from tests.pretrained_lms import plain_costs, save_tiny

ROWS = talk.utterances(5, 2, 25)


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    return PretrainedLm(save_tiny(tmp_path_factory.mktemp("lm")))


def with_lm_weight(weight=1.0, bounded=False):
    """The first pass leaves the input's costs as they are."""
    weights = replace(talk.weights(), second_pass={PRETRAINED_LM: weight}, bounded=bounded)
    return talk.with_weights(talk.model("base"), weights)


def results(model, rows, source, lm, context="whole"):
    with rescorer.open_decode(str(source)) as decode:
        passes = Passes(model, Corpus.from_utterances(rows), decode, None, RescoreOptions(context, pretrained_lm=lm))
        parts = range(1, decode.parts + 1)
        states = passes.states(gather(map(passes.count, parts)))
        return [each for part in parts for each in passes.results(part, states)]


def totals(*arguments):
    """For each utterance, the cost of each path by its words."""
    found = {}
    for batch, result in results(*arguments):
        lattices, cost = result.rescored.lattices, result.rescored.totals

        def paths(state, lattices=lattices, cost=cost, symbols=batch.symbols):
            arcs = range(*lattices.first_arc[state : state + 2])
            return [
                ([symbols[lattices.label[arc]]] * int(lattices.label[arc] > 0) + words, cost[arc] + rest)
                for arc in arcs
                for words, rest in paths(lattices.target[arc])
            ] or [([], 0.0)]

        for key, start in zip(batch.keys, lattices.first_state, strict=False):
            found[key] = {" ".join(words): total for words, total in paths(start)}
    return found


def one_list(tmp_path, model, lm, hypotheses):
    """Costs are in nats."""
    rows = [Utterance("c", "s", [], 0, 1, key="u")]
    source = talk.write_lists(tmp_path / "in", rows, lambda _: [(text, 10 * cost) for text, cost in hypotheses.items()])
    return totals(model, rows, source, lm)["u"]


def line(lm, text):
    return said(lm, text.split())


def costing(words, cost):
    return np.full(len(words), (1 + cost) / len(words))


def liking(monkeypatch, lm, favourite):
    """Make the LM prefer one hypothesis by far. Gives the contests that it is then asked about."""
    asked = []

    def costs(contests, trunk):
        asked.extend(contests)
        return [[costing(each, 50.0 * (each != line(lm, favourite))) for each in one.hypotheses] for one in contests]

    monkeypatch.setattr(lm.network, "costs", costs)
    return asked


@pytest.mark.parametrize("context", ["whole", "past", "none"])
def test_lists_get_the_plain_costs_after_the_first_passs_turns(tmp_path, lm, context):
    def hypotheses(row):
        return [(row.words[0], 5.0), (" ".join(row.words[:2]).title(), 0.0)]

    rows = ROWS[:8]
    found = totals(with_lm_weight(0.5), rows, talk.write_lists(tmp_path / "in", rows, hypotheses), lm, context)
    names, text = {}, HEADING
    for row in sorted(rows, key=lambda row: row.end):
        (short, _), (best, _) = hypotheses(row)
        name = names.setdefault(row.speaker, "ABCD"[len(names)])
        opening = f"{HEADING}A:" if context == "none" else f"{text}{name}:"
        prompt = (0, *lm.network.encode(opening))
        costs = [plain_costs(lm, prompt, [lm.network.encode(f" {each.lower()}\n")])[0] for each in (short, best)]
        assert found[row.key][short] - found[row.key][best] == pytest.approx(0.5 + (costs[0] - costs[1]) / 2, abs=2e-3)
        text += f"{name}: {best.lower()}\n"


@pytest.mark.parametrize("written", [str, lambda text: " ".join(f"▁{word[0]} {word[1:]}" for word in text.split())])
def test_each_words_probabilities_are_interpolated(tmp_path, lm, written):
    texts, model = ["we is bane", "so it"], talk.model("base")
    weights = replace(talk.weights(), second_pass={PRETRAINED_MIX: 1.0}, bounded=False)
    found = one_list(tmp_path, talk.with_weights(model, weights), lm, dict.fromkeys(map(written, texts), 0))
    base, expected = model.mixture.base, []
    for text in texts:
        ids = np.array([base.words.index(word) for word in text.split()], np.int32)
        ours = np.exp(-Queries.of_sentences(ids, np.array([0, len(ids)]), base.eos).under(base)[1])
        theirs = np.exp(-plain_costs(lm, Prompt(lm).opening(0), line(lm, text)))
        expected.append(np.log(ours).sum() - np.log(0.7 * theirs + 0.3 * ours).sum())
    assert found[written(texts[0])] - found[written(texts[1])] == pytest.approx(expected[0] - expected[1], abs=2e-3)


def test_lattices_keep_every_path_whatever_the_job_split(tmp_path, lm, monkeypatch):
    monkeypatch.setattr("rescorer.rescoring.rescorer.NEAR", np.inf)  # as it is beside a pretrained LM
    one, three = (talk.write_lattices(tmp_path / f"in{jobs}", ROWS, jobs) for jobs in (1, 3))
    model = talk.model()
    before, after, split = (totals(model, ROWS, *each) for each in ((one, None), (one, lm), (three, lm)))
    assert sum(min(before[key], key=before[key].get) != min(after[key], key=after[key].get) for key in before) > 5
    for key, paths in before.items():
        assert after[key].keys() == paths.keys()
        assert split[key] == pytest.approx(after[key], abs=2e-3)


def test_live_agrees_with_past(tmp_path, lm):
    rows, model = sorted(ROWS[:25], key=lambda row: row.end), with_lm_weight(bounded=True)
    source = talk.write_lists(tmp_path / "in", rows)
    past, second, prompt, speakers = totals(model, rows, source, lm, "past"), second_pass.SecondPass(lm), Prompt(lm), {}
    for row in rows:
        ((batch, result),) = results(model, rows, talk.write_lists(tmp_path / row.key, [row]), None)
        speaker = speakers.setdefault(row.speaker, len(speakers))
        result = second.rescore(model.tuned["past"], result, batch.symbols, [(0, prompt.opening(speaker))])
        prompt.add(speaker, talk.nbest(row)[0][0])
        live = result.scoring.path_costs(result.rescored.totals)
        assert sorted(live) == pytest.approx(sorted(past[row.key].values()), abs=2e-3)


def test_it_sees_only_distinct_hypotheses_that_can_win(tmp_path, lm, monkeypatch):
    asked = liking(monkeypatch, lm, "so it")
    found = one_list(tmp_path, with_lm_weight(), lm, {"we is": 0, "so it": 1, "So, it.": 2, "a bane": 6})
    assert [each.hypotheses for each in asked] == [[line(lm, "we is"), line(lm, "so it")]]
    leads = {text: cost - found["so it"] for text, cost in found.items()}
    assert leads == pytest.approx({"we is": 49, "so it": 0, "So, it.": 1, "a bane": 6})
    one_list(tmp_path / "alike", with_lm_weight(), lm, {"we is": 0, "We is.": 1, "a bane": 6})
    assert len(asked) == 1
    one_list(tmp_path / "many", with_lm_weight(), lm, {word: i / 100 for i, word in enumerate(talk.WORDS)})
    assert len(asked[1].hypotheses) == second_pass.MOST_RIVALS


@pytest.mark.parametrize(
    ("best", "favourite"),
    [
        ("so we is a bane", "so we is we is a bane"),
        ("so we is a bane and that is the dilo", "so we"),
        ("uno dos tres we", "uno dos tres so"),
    ],
    ids=["repeat", "odd length", "foreign"],
)
def test_the_bounds_hold_after_it(tmp_path, lm, monkeypatch, best, favourite):
    liking(monkeypatch, lm, favourite)
    for bounded in (False, True):
        found = one_list(tmp_path / str(bounded), with_lm_weight(bounded=bounded), lm, {best: 0, favourite: 1})
        assert found[favourite] - found[best] == pytest.approx(1 if bounded else -49, abs=1e-3)


def test_the_report_names_it_and_its_causes_add_up(tmp_path, lm):
    with rescorer.open_decode(str(talk.write_lattices(tmp_path / "in", ROWS))) as decode:
        passes = Passes(talk.model(), Corpus.from_utterances(ROWS), decode, None, RescoreOptions(pretrained_lm=lm))
        changed = [decision for decision in decisions(passes) if decision.changed]
    assert PRETRAINED_LM in {decision.main_cause for decision in changed}
    for decision in changed:
        assert sum(decision.gains.values()) == pytest.approx(decision.old_lead + decision.new_lead, abs=1e-3)


def test_tuning_follows_what_the_lm_knows(tmp_path, lm, monkeypatch):
    rows, model = talk.utterances(6, 3, 40), talk.model("base")
    source = talk.write_lists(tmp_path / "in", rows)
    alone, (without,) = talk.tune(model, rows, source, contexts=["past"])
    _, (random,) = talk.tune(model, rows, source, contexts=["past"], pretrained_lm=lm)
    assert random.after.errors <= without.after.errors

    right = {said(lm, row.words) for row in rows}
    knowing = lambda contests, _: [[costing(h, 2.0 * (h not in right)) for h in c.hypotheses] for c in contests]  # noqa: E731
    monkeypatch.setattr(lm.network, "costs", knowing)
    tuned, (result,) = talk.tune(model, rows, source, contexts=["past"], pretrained_lm=lm)
    assert result.after.errors < 0.7 * without.after.errors
    rescorer.save_model(tuned, tmp_path / "model")
    tuned = rescorer.load_model(tmp_path / "model")
    assert tuned.tuned["past"].second_pass[PRETRAINED_LM] > 0.5

    def errors(model, name, **options):
        return talk.errors(talk.rescore(model, rows, source, tmp_path / name, context="past", **options), rows)

    assert errors(tuned, "with", pretrained_lm=lm) == result.after.errors
    assert errors(tuned, "without") == without.after.errors > errors(alone, "untuned", pretrained_lm=lm)


@pytest.fixture
def command(tmp_path):
    rescorer.save_model(talk.model("base"), tmp_path / "model")
    data, source = talk.write_table(tmp_path / "data.tsv", ROWS), talk.write_lattices(tmp_path / "in", ROWS, 2)
    return [str(each) for each in (tmp_path / "model", data, source)]


def test_jobs_and_a_schedulers_steps_give_the_same(tmp_path, lm, command):
    def best(name, *runs):
        for options in runs:
            done = CliRunner().invoke(
                rescore_command, [*command, str(tmp_path / name), *options], catch_exceptions=False
            )
            assert done.exit_code == 0, done.output
        return (tmp_path / name / "best.txt").read_text()

    option = ["--pretrained-lm", str(lm.name), "--device", "cpu"]
    steps = [["--step", step, "--job", job] for step in ("count", "rescore") for job in "12"] + [["--step", "finish"]]
    expected = best("one", option)
    assert best("two", [*option, "--jobs", "2"]) == expected != best("without", [])
    assert best("steps", *(option + step for step in steps)) == expected


def test_the_commands_that_tune_and_report(tmp_path, lm, command):
    option = ["--pretrained-lm", str(lm.name), "--context", "past"]
    done = CliRunner().invoke(report, [*command, str(tmp_path / "page.html"), *option], catch_exceptions=False)
    assert done.exit_code == 0 and PRETRAINED_LM in (tmp_path / "page.html").read_text()
    assert PRETRAINED_LM in CliRunner().invoke(tune, [*command, *option], catch_exceptions=False).output
    assert PRETRAINED_LM in rescorer.load_model(tmp_path / "model").tuned["past"].second_pass


def test_only_the_option_needs_torch(tmp_path, command):
    program = "import sys; sys.modules['torch'] = None; from rescorer.cli import main; main()"

    def run(*options):
        arguments = [sys.executable, "-c", program, "rescore", *command, tmp_path / "out", *options]
        return subprocess.run(arguments, capture_output=True, text=True)

    refused = run("--pretrained-lm", tmp_path / "model")
    assert refused.returncode and "rescorer[pretrained]" in refused.stderr and "Traceback" not in refused.stderr
    assert run().returncode == 0
