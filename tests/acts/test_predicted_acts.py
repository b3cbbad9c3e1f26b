"""The language model with `--acts predicted`."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import rescorer
from rescorer import Corpus, Hypothesis, Options, Session, Utterance
from rescorer.acts.training import train_tagger
from rescorer.formats.grammar_files import read_grammar
from rescorer.lm.predicted_acts import PredictedActs
from rescorer.lm.state import ConversationState
from rescorer.model.perplexity import likelihood
from rescorer.queries import Queries
from tests import talk
from tests.formats.decodes.helpers import read
from tests.lm.test_mixture import after, conversation

ROWS = talk.utterances(10, 1, 30)
variants = pytest.mark.parametrize(
    "options", [{"kind": "i3", "order": 1}, {"kind": "i3", "tau": 50}, {"without": ("embedding",)}], ids=str
)


@cache
def talk_tagger():
    return train_tagger(talk.corpus(1, 3), read_grammar())


@cache
def predicting(**options):
    chosen = Options(acts="predicted", **options)
    model = rescorer.train(talk.corpus(1, 30, 30), talk.corpus(2, 3), chosen, tagger=talk_tagger())
    assert isinstance(model.mixture.acts, PredictedActs)
    return talk.with_weights(model, base=1, conversation=1)


@variants
@pytest.mark.parametrize("context", ["whole", "past", "none"])
def test_each_word_has_its_share_of_a_distribution_that_saw_only_the_words_before(options, context):
    model = predicting(**options)
    timeline = conversation(model, ROWS)
    state, vocabulary = ConversationState(model.mixture, context, timeline), np.flatnonzero(model.mixture.base.known)
    for now in np.array([[0], [17], [29]]):
        words = timeline.counts.take(now).words
        sentence = Queries.of_sentences(words, np.array([0, len(words)]), model.mixture.end)
        for length, probability in enumerate(state.score(now, sentence).probability):
            alone = state.score(now, after(words[:length], vocabulary)).probability
            assert alone.sum() == pytest.approx(1, abs=2e-4)
            assert alone[vocabulary == sentence.word[length]] == pytest.approx(probability, rel=1e-4)


@variants
def test_perplexity_reads_no_label_and_nothing_that_ends_later(options):
    moment = sorted(row.end for row in ROWS)[15]
    changed = [replace(row, act=None, words=row.words if row.end <= moment else ["so", "bane"]) for row in ROWS]
    before, since = (likelihood(predicting(**options), Corpus.from_utterances(rows)).cost for rows in (ROWS, changed))
    assert np.isclose(before, since, atol=1e-4).tolist() == [row.end <= moment for row in ROWS]


@variants
def test_lists_and_live_sessions_score_as_perplexity_does(options, tmp_path):
    model = predicting(**options)
    source = talk.write_lists(tmp_path / "in", ROWS, lambda row: [(" ".join(row.words), 0)])
    talk.rescore(model, ROWS, source, tmp_path / "out", context="past")
    listed, session, live = talk.graph_costs(tmp_path / "out"), Session(model), {}
    for row in sorted(ROWS, key=lambda row: row.end):
        [ranked] = session.rescore([Hypothesis(" ".join(row.words), 0, 0)], row.speaker, row.start, row.end)
        live[row.key] = ranked.cost
        session.commit()
    expected = pytest.approx(likelihood(model, Corpus.from_utterances(ROWS)).cost, abs=2e-3)
    assert [sum(listed[row.key].values()) for row in ROWS] == expected
    assert [live[row.key] for row in ROWS] == expected


def test_a_lattice_is_exact_on_its_best_path_and_close_on_the_others(tmp_path):
    """Merged states share a history. The last utterance is left out of the context, which is the same for both."""
    model, last = predicting(kind="i3", tau=50), max(ROWS, key=lambda row: row.end)
    said = {row.key: [(" ".join(row.words), 0)] for row in ROWS} | {last.key: talk.nbest(last, 999)}
    lists = talk.write_lists(tmp_path / "list", ROWS, lambda row: said[row.key])
    chains = (
        [f"{row.key} ", *(f"{i} {i + 1} {word} 0,0," for i, word in enumerate(row.words)), f"{len(row.words)} 0,0,", ""]
        for row in ROWS
        if row is not last
    )
    (tmp_path / "lat.txt").write_text("".join(f"{line}\n" for line in sum(chains, [])) + talk.lattice_text(last))
    talk.rescore(model, ROWS, lists, tmp_path / "list2", context="past")
    talk.rescore(model, ROWS, f"ark:{tmp_path}/lat.txt", f"ark,t:{tmp_path}/lat2.txt", context="past")
    exact = talk.graph_costs(tmp_path / "list2")[last.key]
    merged = {text: graph for text, graph, _ in read(f"ark:{tmp_path}/lat2.txt", None)[last.key]}
    best = said[last.key][0][0]
    assert len(merged) > 4 and merged[best] == pytest.approx(exact[best], abs=2e-3)
    assert merged == pytest.approx({text: exact[text] for text in merged}, abs=0.5)


def test_acts_that_a_first_word_announces_beat_positions():
    random = np.random.default_rng(0)
    pools = {"yeah": talk.RARE[:5], "well": talk.RARE[5:10]}
    train, dev = (
        Corpus.from_utterances(
            Utterance(f"{name}{i // 50}", "ab"[i % 2], [cue, *random.choice(pools[cue], 3)], act=cue)
            for i, cue in enumerate(random.choice(list(pools), 200).tolist())
        )
        for name in ("train", "dev")
    )
    tagger, options = train_tagger(train, read_grammar()), Options("i3", 1, contexts=("past",))
    position, predicted = (
        rescorer.perplexity(rescorer.train(train, dev, replace(options, acts=acts), tagger=tagger), dev)["perplexity"]
        for acts in ("position", "predicted")
    )
    assert predicted < 0.9 * position


def test_from_the_command_line(cli, demo, tmp_path):
    data, model = demo / "data", tmp_path / "model"
    cli(
        "train",
        model,
        "--train",
        data / "train",
        "--dev",
        data / "dev",
        "--kind",
        "i3",
        "--tagger",
        demo / "exp/tagger",
    )
    result = json.loads(cli("ppl", model, data / "eval", "--json").stdout)
    assert result["perplexity"] < result["base_perplexity"]
    cli("rescore", model, data / "eval", demo / "exp/nbest_eval", tmp_path / "out", "--lang", data / "lang")
    before, since = talk.graph_costs(demo / "exp/nbest_eval"), talk.graph_costs(tmp_path / "out")
    assert since.keys() == before.keys() and since != before
