import json
from functools import cache

import pytest
from click.testing import CliRunner

import rescorer
from rescorer import Corpus, Hypothesis, InputError, Session, Utterance
from rescorer.cli.rescore import rescore as rescore_command
from rescorer.lm.pieces import train_pieces
from rescorer.model.weights import InputKind
from rescorer.rescoring.jobs import run_here
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.passes import Passes
from rescorer.terms.base import offering
from rescorer.terms.context_text import ContextText
from rescorer.terms.hotwords import Hotwords
from tests import talk


@cache
def english():
    return rescorer.load_model("english")


def rewards(term, texts, model=None):
    """What the term takes off each text's cost, when that is the only hypothesis."""
    model = talk.with_weights(model or english(), penalty=0.0)
    costs = (
        {each.offered: each.cost for each in Session(model, terms=[term]).rescore([Hypothesis(text)], "a")}
        for text in texts
    )
    return [-each[False] for each in costs]


def best(hotwords, *texts, gap=1.0):
    hypotheses = [Hypothesis(text, gap * rank) for rank, text in enumerate(texts)]
    return Session(english(), terms=[Hotwords(hotwords)]).rescore(hypotheses, "a")


def test_a_phrase_counts_once_and_only_whole():
    texts = [
        "ask Oisin Kearney.",
        "ask OISIN-kearney's son",
        "oisin kearney and oisin kearney",
        "oisin",
        "kearney oisin",
    ]
    assert rewards(Hotwords(["oisin Kearney"]), [*texts, "oisin kearneys"]) == pytest.approx([4, 4, 4, 0, 0, 0])


def test_rewards_follow_rarity_and_weight():
    term = Hotwords({"the": 1, "mark": 1, "zorblat": 1, "quaxo": 2, "darn": -1})
    common, name, rare, doubled, banned = rewards(term, ["the", "mark", "zorblat", "quaxo", "darn"])
    assert common == 0 <= name < 0.5 and rare > 3 and doubled == pytest.approx(2 * rare) and banned < -3


def test_a_word_in_pieces_counts_only_whole():
    texts = ["▁so ▁zor blat", "▁zor blat ▁so", "▁zor blat t", "▁a zor blat"]
    corpus = talk.corpus(1)
    in_pieces = rescorer.train(corpus, None, rescorer.Options(kind="base"), pieces=train_pieces(corpus.transcripts, 40))
    for model in (english(), in_pieces):
        found = rewards(Hotwords(["zorblat"]), texts, model)
        assert found[0] == found[1] > 3 and found[2] == found[3] == 0


def test_a_phrase_is_found_in_lattices(tmp_path):
    """The two paths merge after the phrase's first word, where its history is the dearer one."""
    arcs = ["0 1 bane 0,0,", "0 1 zorblat 0,10,", "1 2 the 0,0,", "2 3 so 0,0,", "3 4 we 0,0,", "4 5 is 0,0,", "5 0,0,"]
    (source := tmp_path / "in.lat").write_text("\n".join(["u ", *arcs, "", ""]))
    rows, model = [Utterance("c", "a", "", key="u")], talk.with_weights(talk.model("base"), penalty=0.0)
    for phrase, first in (("zorblat the so we is", "zorblat"), ("zorblat the so we it", "bane")):
        found = talk.rescore(model, rows, source, tmp_path / f"{first}.lat", terms=[Hotwords([phrase])])
        assert found["u"].split()[0] == first


def test_context_text_rewards_what_sets_it_apart():
    term = ContextText("Agenda: 1. The Zorblat budget; 2. the move (and the rest).")
    rare, usual, common, absent = rewards(term, ["zorblat,", "budget", "the", "quaxo"])
    assert rare == 2.5 > usual > common == absent == 0


def test_near_matches_keep_the_punctuation_around_them():
    ranked = best(["Zorblatine", "quaxofen"], 'Kwaxofen, or what they call "zorbla teen\'s"?')
    assert [(each.text, each.index, each.offered) for each in ranked] == [
        ('Quaxofen, or what they call "Zorblatine\'s"?', 0, True),
        ('Kwaxofen, or what they call "zorbla teen\'s"?', 0, False),
    ]
    assert best(["QUAXOFEN"], "take kwaxofen")[0].text == "take quaxofen"
    assert best(["quaxofen"], "TAKE KWAXOFEN")[0].text == "TAKE QUAXOFEN"


@pytest.mark.parametrize(
    ("hotword", "text"),
    [
        ("Meating", "the meeting is over"),
        ("Rightnow", "do it right now"),
        ("quaxofen", "two quaxofens"),
        ("Zorblatine", "zorbla. Teen"),
    ],
)
def test_what_is_right_as_it_is_stays_at_any_weight(hotword, text):
    assert [each.text for each in best({hotword: 10}, text)] == [text]


NBEST = [("take kwaxofen", -1.0), ("take wax often", -4.0)]
FORMS = {
    "records.jsonl": lambda key, rows: json.dumps(
        {"id": key, "text": rows[0][0], "nbest": [{"text": t, "score": s} for t, s in rows]}
    ),
    "tuples.jsonl": lambda key, rows: json.dumps({"id": key, "beams": rows}),
    "columns.jsonl": lambda key, rows: json.dumps(
        {"id": key, "hyps": [t for t, _ in rows], "scores": [s for _, s in rows]}
    ),
    "table.tsv": lambda key, rows: (
        "id\trank\ttext\tscore\n" * (key == "u")
        + "\n".join(f"{key}\t{i}\t{t}\t{s}" for i, (t, s) in enumerate(rows, 1))
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_an_offer_is_written_only_if_it_wins(tmp_path, name):

    lists = {"u": NBEST, "v": [("quaxofen", -1.0), ("kwaxofen", -1.1)], "w": NBEST[:1]}
    (source := tmp_path / name).write_text("".join(FORMS[name](*each) + "\n" for each in lists.items()))
    corpus = Corpus.from_utterances([Utterance(key, "a", "", key=key) for key in lists])
    terms, out = (Hotwords(["quaxofen"]),), tmp_path / f"out.{name}"
    with rescorer.open_decode(source) as decode:
        passes = Passes(english(), corpus, decode, None, RescoreOptions(terms=terms))
        decode.take_offers(offering(terms, english(), InputKind(1.0)))
        assert run_here(passes, str(out)).best == ["take quaxofen", "quaxofen", "take quaxofen"]
    with rescorer.open_decode(out) as decode:
        written = decode._lists(1)
    assert written.first.tolist() == [0, 3, 5, 7] and [" ".join(words) for words in written.text] == [
        *("take quaxofen", "take kwaxofen", "take wax often", "quaxofen", "kwaxofen", "take quaxofen", "take kwaxofen")
    ]
    assert written.graph[0] < written.graph[1] - 0.5
    assert name != "records.jsonl" or json.loads(out.read_text().splitlines()[0])["text"] == "take quaxofen"


def test_a_model_tuned_with_hotwords_serves_without_and_the_reverse(tmp_path):
    rows, terms = talk.utterances(11, 3), [Hotwords({"bane": 5})]
    source = talk.write_lists(tmp_path / "dev", rows)
    for tuned_with in (terms, []):
        model, _ = talk.tune(talk.model("base"), rows, source, contexts=["past"], terms=tuned_with)
        assert "hotwords" not in model.tuned["past"].terms
        hypotheses = [Hypothesis("the zorblat", acoustic_cost=1.0)]
        plain, listed = (
            Session(model, terms=given).rescore(hypotheses, "a")[0] for given in ([], [Hotwords(["zorblat"])])
        )
        assert listed.total < plain.total - 3


def test_the_command_takes_both_files_and_replaces_neither(tmp_path):
    nbest = [{"text": "ask quaxo", "score": -1}, {"text": "ask zorblat", "score": -2}]
    (source := tmp_path / "in.jsonl").write_text(
        json.dumps({"id": "u", "conversation": "c", "speaker": "a", "nbest": nbest})
    )
    (listed := tmp_path / "listed").write_text("Zorblat\n")

    def run(out, *options):
        arguments = ["english", source, source, out, *options]
        CliRunner().invoke(rescore_command, list(map(str, arguments)), catch_exceptions=False)
        return json.loads(out.read_text())["nbest"][0]["text"]

    assert run(tmp_path / "plain.jsonl") == "ask quaxo"
    for option in ("--hotwords", "--context-text"):
        assert run(tmp_path / f"{option}.jsonl", option, listed) == "ask zorblat"
        with pytest.raises(InputError, match="exists"):
            run(listed, option, listed)


def test_the_repr_tells_contents_apart():
    terms = [Hotwords(["a"]), Hotwords(["b"]), Hotwords({"a": 2}), ContextText("a"), ContextText("a a")]
    assert len(set(map(repr, terms))) == 5 and repr(Hotwords(["a"])) == repr(terms[0])
