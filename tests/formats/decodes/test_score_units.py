import gzip
import json
import logging

import numpy as np
import pytest

from rescorer.errors import InputError
from rescorer.formats.decodes import open_decode
from rescorer.formats.decodes.score_units import Totals, Unit, UnitFinder
from rescorer.text import Text
from tests.formats.decodes.helpers import json_lines, put, ranked, read, rescore, with_graph

# From a list's summed scores and token counts.
FORMS = {
    "sums": ("sums", lambda sums, tokens: sums),
    "means": ("means", lambda sums, tokens: sums / tokens),
    "probabilities": ("probabilities", lambda sums, tokens: np.exp(sums)),
    "confidences": ("probabilities", lambda sums, tokens: np.exp(sums / tokens)),
}


def whisper_lists(count=40):
    """(texts, summed scores, token counts), ranked by score per token."""
    random = np.random.default_rng(0)
    for _ in range(count):
        tokens = random.integers(8, 30) + random.integers(-3, 4, 8)
        means = -random.uniform(0.25, 0.4) - np.sort(random.exponential(0.05, 8))
        yield [" ".join(random.choice(list("abc"), size)) for size in tokens], means * tokens, tokens


def saved(tmp_path, lists, form, **more):
    records = [
        {"id": f"u{place}", "hyps": texts, "scores": form(sums, tokens).tolist()} | more
        for place, (texts, sums, tokens) in enumerate(lists)
    ]
    return json_lines(tmp_path / "in.jsonl", *records)


def one_list(texts, scores):
    values = np.full(len(texts), np.nan) if scores is None else np.array(scores, float)
    return Totals.of(values, Text.from_rows(map(str.split, texts)), np.array([0, len(texts)]))


def live_costs(finder, texts, scores):
    finder.add(totals := one_list(texts, scores))
    return finder.unit.costs(totals)


def unit_of(source, **options):
    with open_decode(source, **options) as decode:
        return decode.score_unit


@pytest.mark.parametrize("unit, form", FORMS.values(), ids=FORMS)
def test_every_unit_gives_the_same_costs_and_comes_back(tmp_path, unit, form):
    lists = list(whisper_lists())
    source = saved(tmp_path, lists, form)
    assert unit_of(source) == unit
    live = UnitFinder()
    for (texts, sums, tokens), paths in zip(lists, read(source).values(), strict=True):
        expected = -sums / tokens * tokens[:5].mean()
        assert sorted(cost for _, cost, _ in paths) == pytest.approx(expected, abs=1e-3)
        assert live_costs(live, texts, form(sums, tokens)) == pytest.approx(expected)

    out = rescore(source, tmp_path / "out.jsonl", change=mildly)
    assert unit_of(out) == unit and ranked(out) != ranked(source)
    assert list(ranked(out).values()) == [json.loads(line)["hyps"] for line in out.read_text().splitlines()]
    for before, after in zip(read(source).values(), read(out).values(), strict=True):
        shifts = [
            new - old - 0.3 * words.count("a") for (words, old, _), (_, new, _) in zip(before, after, strict=True)
        ]
        assert np.ptp(shifts) < 1e-3


def mildly(batch, acoustic_scale):
    lattices = batch.lattices
    is_a = np.array([word == "a" for word in [*batch.symbols, ""]])[lattices.label]
    return with_graph(batch, lattices.graph + 0.3 * is_a, acoustic_scale)


@pytest.mark.parametrize(
    "scores, unit",
    [
        ([-2.2, -8.8], "sums"),
        ([-0.2, -0.8], "means"),
        ([-0.8, -0.9], "means"),
        ([-0.3, -1.5], "sums"),
        ([0, -0.4], "sums"),
        ([-0.1, -0.1], "sums"),
        ([228.4, 225.1], "sums"),
        ([0.92, 0.81], "probabilities"),
        ([2e-19, 2e-22], "probabilities"),
        ([0.92, 0], "ranks"),
        ([1, 2], "ranks"),
        (None, "ranks"),
    ],
)
def test_one_list_is_enough(scores, unit):
    finder = UnitFinder()
    first, second = live_costs(finder, [" We may need a new kiln now.", " We need a new one, now."], scores)
    assert finder.unit.name == unit and first < second < first + 10


def test_pocketsphinx_scores_are_roots():
    costs = live_costs(UnitFinder(), ["a b", "a c", "a"], np.exp(-9.5 * np.array([500, 501, 503]) / 1024))
    assert costs == pytest.approx([500, 501, 503])


def test_small_sums_are_told_from_means_by_their_growth():
    finder = UnitFinder()
    for length in range(3, 30):
        live_costs(finder, ["a " * length] * 4, -0.02 * length - np.arange(4) / 10)
    assert finder.unit == Unit("sums")


def test_shuffled_lists_are_ranked_by_their_scores(tmp_path, caplog):
    random = np.random.default_rng(1)
    lists = [(texts, random.permutation(sums), tokens) for texts, sums, tokens in whisper_lists()]
    with caplog.at_level(logging.INFO):
        found = ranked(saved(tmp_path, lists, FORMS["sums"][1]))
    assert [texts[0] for texts in found.values()] == [texts[sums.argmax()] for texts, sums, _ in lists]
    assert len(caplog.messages) == 1 and "no ranked order" in caplog.text


def test_a_loop_neither_leads_nor_stretches_its_list():
    texts, scores = ["a b c d", "a b c e", "a b c f", "a b " * 50], [-2, -3, -4, -17]
    costs = Unit(ranked_per_token=True).costs(one_list(texts, scores))
    assert costs == pytest.approx([2.5, 3.75, 5, 5], abs=1e-4) and costs[3] > costs[2]


def test_the_unit_can_be_stated(tmp_path):
    source = saved(tmp_path, whisper_lists(2), FORMS["means"][1])
    assert [unit_of(source, scores=unit) for unit in ("sums", "ranks")] == ["sums", "ranks"]
    lattice = put(tmp_path / "u.slf", "N=2 L=1\nI=0\nI=1\nJ=0 S=0 E=1 W=a\n")
    assert unit_of(lattice) == "sums"
    for path, unit, message in [
        (source, "probabilities", "no probab"),
        (source, "x", "one of"),
        (lattice, "means", "only"),
    ]:
        with pytest.raises(InputError, match=message):
            unit_of(path, scores=unit)


@pytest.mark.parametrize("unit, form", FORMS.values(), ids=FORMS)
def test_real_lists_need_no_token_counts(shared, unit, form):
    finder, errors = UnitFinder(), []
    with gzip.open(shared / "bench/whisper/dev.jsonl.gz") as file:
        for _, line in zip(range(200), file, strict=False):
            texts, sums, tokens = zip(*(one.values() for one in json.loads(line)["nbest"]), strict=True)
            sums, tokens = np.array(sums), np.maximum(tokens, 1)
            costs, exact = live_costs(finder, texts, form(sums, tokens)), -sums / tokens * tokens[:5].mean()
            assert finder.unit.name == unit and (np.diff(costs) > 0).all()
            errors += list(abs(costs - costs[0] - exact + exact[0]))
    assert np.percentile(errors, 90) < 0.4  # nats; less than the usual gap between the best two
