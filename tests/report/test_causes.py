import json
import shutil
from itertools import chain
from types import SimpleNamespace

import numpy as np
import pytest

from rescorer.conversation.corpus import Corpus, Utterance
from rescorer.formats.corpora import read_corpus
from rescorer.formats.decodes import open_decode
from rescorer.formats.language_models import read_lm
from rescorer.formats.model_dir import load_model
from rescorer.formats.symbols import read_symbols
from rescorer.lm.pieces import splitter, train_pieces
from rescorer.model.training import Options, train
from rescorer.model.weights import Calibration
from rescorer.report.changes import decisions
from rescorer.rescoring.jobs import run_here
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.passes import Passes
from rescorer.terms.conversation import CACHE_CAUSES, column_shares
from tests import talk
from tests.report.pages import keyed


@pytest.fixture(scope="module")
def models(demo):
    corpus, dev = (read_corpus(demo / "data" / name) for name in ("train", "dev"))
    return {
        "full": load_model(demo / "exp/model"),
        "base": train(corpus, dev, Options("base")),
        "i3": train(corpus, dev, Options("i3")),
        "unigram": train(corpus, dev, Options("cc2", order=1)),
        "pieces": train(corpus, dev, Options("i1"), pieces=train_pieces(corpus.transcripts, 120)),
    }


def every_term(model, **changes):
    terms = {"old": 0.7, "base": 1.5, "conversation": 1.1, "penalty": -0.4, "graph": 1.2}
    if model.mixture.config.kind == "full":
        random = np.random.default_rng(0)
        features, bias = (random.normal(0, 0.2, size).astype(np.float32) for size in model.weight_sizes.values())
        terms |= {"floor": 0.5, "features": features, "word_bias": bias}
    return talk.weights(Calibration(0.08, 0.3, 1.5), 0.2, **terms | changes)


def run(demo, model, weights, source, out=None, context="whole", extra=()):
    symbols = read_symbols(demo / "data/lang/words.txt")
    model, old_lm = talk.with_weights(model, weights), read_lm(demo / "data/lang/lm.arpa", symbols)
    with open_decode(str(demo / "exp" / source), symbols, extra) as decode:
        passes = Passes(model, read_corpus(demo / "data/eval"), decode, old_lm, RescoreOptions(context))
        if out:
            run_here(passes, str(out))
        return list(decisions(passes))


def check_decisions(found, out):
    assert {decision.key: decision.after for decision in found} == keyed(out / "best.txt")
    changed = [decision for decision in found if decision.changed]
    assert len(changed) > 5
    for decision in changed:
        assert min(decision.old_lead, decision.new_lead) >= -1e-9
        assert sum(decision.gains.values()) == pytest.approx(decision.old_lead + decision.new_lead, abs=1e-3)


@pytest.mark.parametrize("context", ["whole", "past", "none"])
@pytest.mark.parametrize("kind", ["full", "base", "i3", "unigram", "pieces"])
def test_in_lattices_the_causes_add_up_to_the_change(demo, models, kind, context, tmp_path):
    found = run(demo, models[kind], every_term(models[kind]), "decode_eval", tmp_path / "out", context)
    check_decisions(found, tmp_path / "out")


def path_costs(folder, acoustic_scale, penalty=0):
    """For each utterance and text, from the files of an n-best directory."""
    text, graph, acoustic = (keyed(folder / name) for name in ("text", "lm_cost", "ac_cost"))
    return {
        (key.rpartition("-")[0], words): (
            float(graph[key]) + acoustic_scale * float(acoustic[key]) + penalty * len(words.split())
        )
        for key, words in text.items()
    }


@pytest.fixture(scope="module")
def nbest(demo, tmp_path_factory):
    """The demo's lists, with hypotheses of different lengths."""
    folder = shutil.copytree(demo / "exp/nbest_eval", tmp_path_factory.mktemp("in") / "nbest")
    lines = (folder / "text").read_text().splitlines()
    (folder / "text").write_text("".join(f"{line}{' okay' * (i % 3 == 0)}\n" for i, line in enumerate(lines)))
    return folder


@pytest.fixture(scope="module")
def lists(demo, models, nbest, tmp_path_factory):
    """Rescores the demo's lists with every term but some. Gives the decisions and the costs that are written."""
    extra = tmp_path_factory.mktemp("costs") / "neural"
    extra.write_text("".join(f"{key} {i % 7}\n" for i, key in enumerate(keyed(nbest / "text"))))

    def rescored(**without):
        weights = every_term(models["full"], **{"extra": {"neural": 0.6}} | without)
        out = tmp_path_factory.mktemp("out")
        found = run(demo, models["full"], weights, nbest, out, extra=[extra])
        # The new acoustic scale is 2.5 times the old one.
        costs = {path: cost / 2.5 for path, cost in path_costs(out, 0.2).items()}
        return [decision for decision in found if decision.changed], costs

    return rescored


def lead(decision, costs):
    return costs[decision.key, decision.before] - costs[decision.key, decision.after]


def test_leads_are_those_in_the_files_that_rescore_reads_and_writes(nbest, lists):
    changed, new = lists()
    old = path_costs(nbest, 0.08, 0.3)
    assert len(changed) > 5
    for decision in changed:
        assert decision.old_lead == pytest.approx(-lead(decision, old), abs=1e-3)
        assert decision.new_lead == pytest.approx(lead(decision, new), abs=1e-3)
        assert sum(decision.gains.values()) == pytest.approx(lead(decision, new) - lead(decision, old), abs=1e-3)


@pytest.mark.parametrize(
    ("causes", "without"),
    [
        (["old LM"], {"old": 0}),
        (["base LM"], {"base": 0}),
        (["graph cost reweighted"], {"graph": 2.5}),
        (["old LM interpolation"], {"floor": 0}),
        (["word biases"], {"word_bias": None}),
        (["penalty"], {"penalty": 0.3 * 2.5}),
        (["extra cost neural"], {"extra": {"neural": 0}}),
        ([*CACHE_CAUSES.values(), "neural LM"], {"conversation": 0}),
    ],
)
def test_a_cause_is_what_its_term_adds_to_the_written_costs(lists, causes, without):
    both = {"features": None}  # whose part goes to the causes that they are about
    both |= {"floor": 0} if "old" in without else {}  # without an old LM, interpolation is another term
    (changed, new), (_, lacking) = lists(**both), lists(**both, **without)
    gains = [sum(gain for name, gain in d.gains.items() if name in causes) for d in changed]
    assert gains == pytest.approx([lead(d, new) - lead(d, lacking) for d in changed], abs=1e-3)
    assert np.abs(gains).max() > 0.05


@pytest.mark.parametrize(
    ("feature", "cause"),
    [(0, "base LM"), (4, "base LM"), (-1, CACHE_CAUSES["others"]), (-2, CACHE_CAUSES["own"]), (1, "neural LM")],
)
def test_a_word_feature_goes_to_what_it_is_about(models, lists, feature, cause):
    weight = np.zeros(models["full"].weight_sizes["word features"], np.float32)
    weight[feature] = 0.3
    others = {"base": 0, "conversation": 0}
    (changed, new), (_, lacking) = lists(features=weight, **others), lists(features=None, **others)
    about = {"base LM", cause}
    gains = [sum(d.gains[name] for name in about) for d in changed]
    assert gains == pytest.approx([lead(d, new) - lead(d, lacking) for d in changed], abs=1e-3)
    assert max(abs(d.gains[cause]) for d in changed) > 0.05
    assert not any(d.gains.get(name) for d in changed for name in {*CACHE_CAUSES.values(), "word features"} - about)


def test_a_columns_share_is_its_part_of_the_way_from_the_base_lm_to_the_mixture():
    random = np.random.default_rng(0)
    components, weights = random.uniform(0.01, 0.2, (6, 4)), random.dirichlet(np.ones(4), 6)
    components[0], components[1, 2] = 0.125, components[1, 0]
    base, mixed = components[:, :1], (components * weights).sum(axis=1)
    scores = SimpleNamespace(components=components, weights=weights, weight_row=np.arange(6), probability=mixed)
    shares = column_shares(SimpleNamespace(base_cost=-np.log(base[:, 0]), **vars(scores)))
    excess, steps = weights * (components - base), (np.arange(2000) + 0.5) / 2000
    integral = np.mean([-excess / (base + step * excess.sum(axis=1, keepdims=True)) for step in steps], axis=0)
    assert shares == pytest.approx(integral, abs=1e-5)
    assert shares.sum(axis=1) == pytest.approx(np.log(base[:, 0] / mixed))


@pytest.mark.parametrize(("first_speaker", "helps", "silent"), [("ann", "own", "others"), ("bob", "others", "own")])
def test_a_repeated_word_is_put_down_to_the_caches_that_heard_it(models, tmp_path, first_speaker, helps, silent):
    corpus = Corpus.from_utterances(
        [Utterance("c", first_speaker, "", 0, 1, key="u1"), Utterance("c", "ann", "", 2, 3, key="u2")]
    )
    lists = {"u1": [["the kiln the kiln the kiln", 0]], "u2": [["the kitchen", 0], ["the kiln", -0.01]]}
    (tmp_path / "lists.json").write_text(json.dumps(lists))
    with open_decode(str(tmp_path / "lists.json"), None) as decode:
        features = np.full(models["full"].weight_sizes["word features"], -0.01, np.float32)
        model = talk.with_weights(models["full"], conversation=1, features=features)
        _, decision = decisions(Passes(model, corpus, decode, None, RescoreOptions("past")))
    assert decision.after == "the kiln"
    assert decision.gains[CACHE_CAUSES[helps]] > 0.01
    assert decision.gains[CACHE_CAUSES[silent]] == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("one_total", [False, True])
def test_raising_all_weights_together_is_no_cause(demo, models, nbest, tmp_path, one_total):
    if one_total:
        nbest = shutil.copytree(nbest, tmp_path / "nbest")
        (nbest / "ac_cost").write_text("".join(f"{key} 0\n" for key in keyed(nbest / "text")))
    plain = talk.weights(old=1, base=1, conversation=1)
    raised = talk.weights(acoustic_scale=0.1 if one_total else 0.4, graph=4, old=4, base=4, conversation=4)
    first, second = (run(demo, models["i3"], weights, nbest) for weights in (plain, raised))
    assert any(decision.changed for decision in first)
    for one, other in zip(first, second, strict=True):
        assert all(gain == pytest.approx(one.gains.get(name, 0), abs=1e-4) for name, gain in other.gains.items())


@pytest.mark.parametrize("kind", ["full", "pieces"])
def test_hypotheses_in_pieces(demo, models, nbest, tmp_path, kind):
    split, source = splitter(models["pieces"].pieces), shutil.copytree(nbest, tmp_path / "nbest")
    lines = ([key, *chain(*map(split, words.split()))] for key, words in keyed(nbest / "text").items())
    (source / "text").write_text("".join(" ".join(line) + "\n" for line in lines), "utf-8")
    check_decisions(run(demo, models[kind], every_term(models[kind]), source, tmp_path / "out"), tmp_path / "out")
