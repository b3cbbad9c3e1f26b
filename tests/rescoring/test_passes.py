"""Rescoring whole decodes: agreement between the forms of input, and what must not change the result."""

from dataclasses import replace

import pytest

import rescorer
from rescorer import Corpus, InputError, Options, Utterance
from rescorer.formats.best_hypotheses import sentence
from rescorer.lm.pieces import splitter, train_pieces
from rescorer.model.perplexity import likelihood
from rescorer.rescoring.jobs import run_here
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.passes import Passes
from tests import lm_files, talk
from tests.formats.decodes.helpers import put, read

ROWS = talk.utterances(10, 2, 40)


def rescored(model, rows, folder, hypotheses=talk.nbest, **options):
    talk.rescore(model, rows, talk.write_lists(folder / "in", rows, hypotheses), folder / "out", **options)
    return talk.graph_costs(folder / "out")


def assert_same(first, second, keys=None):
    for key in keys or first.keys() | second.keys():
        assert first[key] == pytest.approx(second[key], abs=2e-3), key


@pytest.mark.parametrize("kind", ["full", "i3"])
def test_the_conversation_mends_errors_untuned(kind, tmp_path):
    source = talk.write_lattices(tmp_path / "in", ROWS)
    wrong = {
        c: talk.errors(talk.rescore(talk.model(kind), ROWS, source, tmp_path / c, context=c), ROWS)
        for c in ("whole", "none")
    }
    assert wrong["whole"] < 0.85 * min(wrong["none"], talk.errors({r.key: talk.nbest(r)[0][0] for r in ROWS}, ROWS))


@pytest.mark.parametrize("options", [{"kind": "base"}, {"kind": "i3", "tau": 50}, {"without": ("embedding",)}], ids=str)
def test_a_list_of_the_reference_scores_as_perplexity_does(options, tmp_path):
    model, corpus = talk.with_weights(talk.model(**options), base=1, conversation=1), Corpus.from_utterances(ROWS)
    costs = rescored(model, ROWS, tmp_path, lambda row: [(" ".join(row.words), 0)], context="past")
    assert [sum(costs[key].values()) for key in corpus.keys] == pytest.approx(likelihood(model, corpus).cost, abs=2e-3)


@pytest.mark.parametrize("kind", ["base", "i3", "full"])
def test_a_lattice_scores_as_the_list_of_all_its_paths(kind, tmp_path):
    """With no beam, and without the parts that read more than the last words of a merged history."""
    parts = {"base": (), "i3": ("own_words",), "full": ("own_words", "embedding")}[kind]
    model = talk.with_weights(talk.model(kind, without=parts), base=1, conversation=0.7, penalty=0.3)
    corpus, options = Corpus.from_utterances(ROWS), RescoreOptions(beam=float("inf"))
    lattices, lists = (
        talk.write_lattices(tmp_path / "lat", ROWS),
        talk.write_lists(tmp_path / "list", ROWS, lambda r: talk.nbest(r, 999)),
    )
    with rescorer.open_decode(str(lattices), None) as first, rescorer.open_decode(str(lists), None) as second:
        counts = dict(Passes(model, corpus, first, None, options).count(1)) if kind != "base" else {}
        for decode, out in ((first, "lat2"), (second, "list2")):
            passes = Passes(model, corpus, decode, None, options)
            passes.count = lambda part, keep: list(counts.items())  # the same context for both
            run_here(passes, str(tmp_path / out))
    paths = {key: {text: graph for text, graph, _ in found} for key, found in read(tmp_path / "lat2", None).items()}
    assert_same(paths, talk.graph_costs(tmp_path / "list2"))


@pytest.mark.parametrize("kind", ["full", "i3"])
def test_the_job_split_and_the_references_change_nothing(kind, tmp_path):
    outputs = []
    for number, (split, jobs, rows) in enumerate(
        [(1, 1, ROWS), (3, 1, ROWS), (3, 2, [replace(r, words="") for r in ROWS])]
    ):
        source = talk.write_lattices(tmp_path / f"in{number}", ROWS[::-1] if number else ROWS, split)
        talk.rescore(talk.model(kind), rows, source, tmp_path / f"out{number}", jobs=jobs)
        outputs.append({k: {text: g for text, g, _ in v} for k, v in read(tmp_path / f"out{number}", None).items()})
    assert list(outputs[0]) == [row.key for row in ROWS]
    assert_same(outputs[0], outputs[1])
    assert outputs[1] == outputs[2]


@pytest.mark.parametrize("kind", ["full", "i3"])
def test_in_past_context_a_later_utterance_changes_nothing_earlier(kind, tmp_path):
    changed = [row if row.end < 25 else replace(row, words=["so", "bane"], speaker="new") for row in ROWS]
    earlier = [row.key for row in ROWS if row.end < 25]
    past, whole = (
        [rescored(talk.model(kind), rows, tmp_path / f"{c}{i}", context=c) for i, rows in enumerate((ROWS, changed))]
        for c in ("past", "whole")
    )
    assert_same(*past, earlier)
    with pytest.raises(AssertionError):
        assert_same(*whole, earlier)


@pytest.mark.parametrize("context", ["whole", "past"])
def test_a_second_microphones_copies_change_no_score(context, tmp_path):
    copies = [replace(row, key=row.key + "R") for row in ROWS]
    once = rescored(talk.model(), ROWS, tmp_path / "once", context=context)
    twice = rescored(
        talk.model(),
        ROWS + copies,
        tmp_path / "twice",
        lambda r: talk.nbest(replace(r, key=r.key.rstrip("R"))),
        context=context,
    )
    assert_same(twice, once | {key + "R": costs for key, costs in once.items()})


def test_case_and_punctuation_change_no_score_and_come_back(tmp_path):
    def dressed(text):
        return text.capitalize().replace(" so ", " so, ") + "."

    plain = rescored(talk.model(), ROWS, tmp_path / "plain")
    cased = rescored(talk.model(), ROWS, tmp_path / "cased", lambda r: [(dressed(t), c) for t, c in talk.nbest(r)])
    assert_same(cased, {key: {dressed(text): cost for text, cost in costs.items()} for key, costs in plain.items()})


def test_weights_of_zero_change_no_cost(tmp_path):
    source = talk.write_lattices(tmp_path / "in", ROWS[:10])
    talk.rescore(talk.with_weights(talk.model()), ROWS, source, tmp_path / "out")
    before = read(source, None)
    assert all(set(paths) <= set(before[key]) and len(paths) > 1 for key, paths in read(tmp_path / "out", None).items())


@pytest.mark.parametrize("file", ["G.fst", "G.carpa", "lm.arpa"])
def test_removing_an_lm_and_adding_it_again_changes_no_cost(file, tmp_path):
    symbols = lm_files.write_lang(tmp_path / "lang", lm_files.random_model(1, 3, (*talk.WORDS[:6], "<unk>")), [file])
    lm = rescorer.read_lm(tmp_path / "lang" / file, symbols)
    model = rescorer.train(talk.corpus(1), None, Options(kind="base"), lm)
    costs = rescored(model, ROWS, tmp_path, old_lm=lm)
    assert [cost for each in costs.values() for cost in each.values()] == pytest.approx(
        [0] * sum(map(len, costs.values())), abs=1e-4
    )


def one_lattice(model, arcs, tmp_path, **options):
    source = put(tmp_path / "in.txt", "u \n" + arcs.replace(" / ", "\n") + "\n\n")
    best = talk.rescore(model, [Utterance("c", "s", "", key="u")], source, tmp_path / "out.txt", **options)
    return best["u"], read(tmp_path / "out.txt", None)["u"]


@pytest.mark.parametrize("kind", ["base", "i3", "full"])
@pytest.mark.parametrize("has_old_lm", [False, True])
def test_an_unknown_word_stays_and_does_not_come_out_cheap(kind, has_old_lm, tmp_path):
    model = talk.model(kind)
    old = talk.model("base", order=2).mixture.base if has_old_lm else None
    odd, known = (sum(lm_files.scored(old, [word])) if old else 0 for word in ("zzz", "the"))
    best, paths = one_lattice(model, f"0 1 zzz {odd},5, / 0 1 the {known},5, / 1", tmp_path, old_lm=old)
    assert best == "the" and [text for text, _, _ in paths] == ["the", "zzz"]


def test_one_word_string_on_two_paths_keeps_both_costs(tmp_path):
    model = talk.with_weights(talk.model("base"), base=1)
    _, paths = one_lattice(model, "0 1 the 1,0, / 0 2 the 3,0, / 1 3 bane 0,0, / 2 3 bane 0,0, / 3", tmp_path)
    cost = likelihood(model, Corpus.from_utterances([Utterance("c", "s", "the bane")])).cost[0]
    assert [graph for _, graph, _ in paths] == pytest.approx([cost + 1, cost + 3], abs=1e-3)


def test_the_first_word_counts(tmp_path):
    _, paths = one_lattice(talk.model("base"), "0 1 the 0,0, / 0 1 silo 0,0, / 1 2 bane 0,0, / 2", tmp_path)
    assert paths[0][1] > paths[1][1] + 0.1


def test_an_empty_lattice_passes_through(tmp_path):
    source = put(tmp_path / "in.txt", talk.lattice_text(ROWS[0]) + f"{ROWS[1].key} \n\n" + talk.lattice_text(ROWS[2]))
    best = talk.rescore(talk.model(), ROWS, source, tmp_path / "out.txt")
    assert [bool(text) for text in best.values()] == [True, False, True]


def test_utterances_that_data_lacks_are_named(tmp_path):
    with pytest.raises(InputError, match=f"{ROWS[0].key}.*not in DATA"):
        talk.rescore(talk.model(), ROWS[1:], talk.write_lattices(tmp_path / "in", ROWS), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def pieces():
    return train_pieces(talk.corpus(1, 30, 30).transcripts, 40)


@pytest.mark.parametrize("model_has_pieces", [False, True])
def test_hypotheses_score_the_same_as_words_and_as_pieces(pieces, model_has_pieces, tmp_path):
    def split(text):
        return " ".join(piece for word in text.split() for piece in splitter(pieces)(word))

    options = Options(without=("embedding",), contexts=("whole",))
    model = rescorer.train(talk.corpus(1, 30, 30), talk.corpus(2), options, pieces=pieces if model_has_pieces else None)
    model, rows = talk.with_weights(model, base=1, conversation=1), ROWS[:15]
    words = rescored(model, rows, tmp_path / "words", lambda r: talk.nbest(r, 1))
    in_pieces = rescored(model, rows, tmp_path / "pieces", lambda r: [(split(t), c) for t, c in talk.nbest(r, 1)])
    assert any(len(split(text).split()) > len(text.split()) for costs in words.values() for text in costs)
    assert_same(in_pieces, {key: {split(text): cost for text, cost in costs.items()} for key, costs in words.items()})


@pytest.mark.parametrize("model_has_pieces", [False, True])
def test_a_lattice_of_pieces_scores_as_that_of_its_words(pieces, model_has_pieces, tmp_path):
    model = rescorer.train(
        talk.corpus(1, 30, 30), None, Options(kind="base"), pieces=pieces if model_has_pieces else None
    )
    model, slots = talk.with_weights(model, base=1), talk.slots(max(ROWS[:5], key=lambda row: len(row.words)))[:5]

    def costs(spell, folder):
        arcs, free = [], len(slots) + 1
        for place, slot in enumerate(slots):
            for word, _ in slot:
                labels = spell(word)
                states, free = [place, *range(free, free + len(labels) - 1), place + 1], free + len(labels) - 1
                arcs += [f"{a} {b} {label} 0,0," for a, b, label in zip(states, states[1:], labels, strict=False)]
        _, paths = one_lattice(model, " / ".join([*arcs, str(len(slots))]), tmp_path / folder)
        return {sentence(text.split()): graph for text, graph, _ in paths}

    words = costs(lambda word: [word], "words")
    assert len(words) == 32 and costs(splitter(pieces), "pieces") == pytest.approx(words, abs=2e-3)


def test_merging_paths_moves_the_default_models_costs_only_a_little(tmp_path):
    """A merged state keeps the history of its best path, which is exact only for the last three words."""
    rows = [row for row in ROWS if len(row.words) > 5]
    model, options = talk.with_weights(talk.model(), base=1, conversation=1), RescoreOptions("none", float("inf"))
    sources = (
        talk.write_lattices(tmp_path / "lat", rows),
        talk.write_lists(tmp_path / "list", rows, lambda r: talk.nbest(r, 999)),
    )
    for source in sources:
        with rescorer.open_decode(source) as decode:
            run_here(Passes(model, Corpus.from_utterances(rows), decode, None, options), f"{source}2")
    exact, errors = talk.graph_costs(tmp_path / "list2"), []
    for key, paths in read(tmp_path / "lat2", None).items():
        errors += [abs(graph - exact[key][text]) for text, graph, _ in paths]
        text, graph, _ = min(paths, key=lambda path: path[2])
        assert graph == pytest.approx(exact[key][text], abs=2e-3)  # the first pass's best path is exact
    assert 0 < sum(errors) / len(errors) < 0.4  # nats a path, over all paths however unlikely
