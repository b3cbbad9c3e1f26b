import csv
import json

import pytest
from click.testing import CliRunner

from rescorer.cli.acts import acts
from rescorer.errors import InputError
from rescorer.formats.corpora import read_corpus
from rescorer.formats.tagger_dir import save_tagger

TURN = ["Monday is bad for me", "because I am teaching then"]
WORDS = " ".join(TURN).split()


def run(*arguments):
    return CliRunner().invoke(acts, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def saved(taggers, tmp_path_factory):
    path = tmp_path_factory.mktemp("taggers")
    for kind, tagger in taggers.items():
        save_tagger(tagger, path / kind)
    return path


def test_train_and_score(cli, demo_acts, tmp_path):
    cli("acts", "train", tmp_path / "t", "--train", demo_acts, "--dev", demo_acts)
    scores = json.loads(run("score", tmp_path / "t", demo_acts, "--json"))
    assert scores["accuracy"] > 90 and scores["dser"] < 30
    assert scores["labels"] == ["acc", "misc", "query", "re-c", "re-s", "rej", "state", "sug"]
    assert sum(map(sum, scores["confusion"])) == scores["utterances"] == 157
    table = run("score", tmp_path / "t", demo_acts)
    assert f"DSER {scores['dser']:.2f}%" in table and f"macro-F1 {scores['macro_f1']:.2f}%" in table
    assert table.splitlines()[-1].split()[2:5] == [f"{scores[key]['sug']:.1f}" for key in ("precision", "recall", "f1")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("best.txt", f"u1 {' '.join(WORDS)}\n"),
        ("turn.csv", f"\ufeffSpeaker;Text\r\nanna;{' '.join(WORDS)}\r\n"),
        ("turn.ctm", "".join(f"rec A {0.25 * i + 0.5 * (i > 4):.2f} 0.25 {word}\n" for i, word in enumerate(WORDS))),
    ],
)
def test_tag_reads_each_form(saved, tmp_path, name, content):
    (tmp_path / name).write_text(content)
    rows = csv.DictReader(run("tag", saved / "best", tmp_path / name).splitlines(), delimiter="\t")
    assert [(row["act"], row["text"]) for row in rows] == list(zip(["rej", "state"], TURN, strict=True))


def test_tag_writes_tables_and_frames(saved, tmp_path):
    (tmp_path / "best.txt").write_text(f"u1 {' '.join(WORDS)}\nu2\n")
    run("tag", saved / "elman", tmp_path, "--out", tmp_path / "acts.tsv.gz")
    assert read_corpus(tmp_path / "acts.tsv.gz").act.tolist() == ["rej", "state", ""]
    run("tag", saved / "elman", tmp_path / "best.txt", "--out", tmp_path / "acts.jsonl")
    assert (lines := (tmp_path / "acts.jsonl").read_text()) == run("tag", saved / "elman", tmp_path, "--json")
    run("tag", saved / "elman", tmp_path, "--out", tmp_path / "acts.json")
    assert (tmp_path / "acts.json").read_text() == lines
    first, _, empty = map(json.loads, lines.splitlines())
    assert (first["utterance"], first["frame"]["time-at"], first["frame"]["dialog act"]) == ("u1-1", ["Monday"], "rej")
    assert (empty["utterance"], empty["act"]) == ("u2", None)


def test_categories_from_the_users_tagger(saved, tmp_path):
    (tmp_path / "text").write_text(
        "u il|subject|NG|-|agent pleut|finite|VG|rain|verb-form fort|-|-|-|- car|cause|-|-|-\n"
    )
    first, second = map(
        json.loads, run("tag", saved / "average", tmp_path / "text", "--factors", "--json").splitlines()
    )
    assert (first["frame"]["agent"], first["frame"]["type"], second["text"]) == (["il"], "rain", "car")


def test_a_data_directory_says_who_spoke_when(saved, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/segments").write_text("x call 5 6\ny call 1 3\nundecoded call 7 8\n")
    (tmp_path / "data/utt2spk").write_text("x ben\ny anna\nundecoded ben\n")
    (tmp_path / "best.txt").write_text("x that is fine\ny how about monday\n")
    arguments = "tag", saved / "best", tmp_path, "--data", tmp_path / "data", "--json"
    found = [json.loads(line) for line in run(*arguments).splitlines()]
    assert [(each["speaker"], each["start"], each["act"]) for each in found] == [("anna", 1, "sug"), ("ben", 5, "acc")]
    (tmp_path / "best.txt").write_text("x that is fine\nstray how about monday\n")
    with pytest.raises(InputError, match="lacks the utterances.*stray"):
        run(*arguments)


def test_score_on_recogniser_output(saved, tmp_path, caplog):
    (tmp_path / "ref.csv").write_text(
        f"conversation,speaker,act,text\nc,a,rej,{TURN[0]}\nc,a,state,{TURN[1]}\nc,a,misc,bye\nc,b,misc,bye\n"
    )
    (tmp_path / "hyp.csv").write_text(f"conversation,speaker,text\nc,a,Sunday {' '.join(WORDS[1:])}\n")
    scores = json.loads(run("score", saved / "best", tmp_path / "ref.csv", "--hyp", tmp_path / "hyp.csv", "--json"))
    assert (scores["accuracy"], scores["dser"]) == pytest.approx((200 / 3, 100 / 3))
    assert scores["labels"][-1] == "(lost)" and scores["confusion"][scores["labels"].index("misc")][-1] == 1
    assert "speakers of 1 segments" in caplog.text


def test_mistakes_get_a_message(saved, demo_acts, tmp_path):
    plain, other = tmp_path / "text", tmp_path / "other.tsv"
    plain.write_text("u hello\n")
    other.write_text("act\ttext\nS\thello\n")
    for message, arguments in {
        "no words with an act": ("train", tmp_path / "t", "--train", plain),
        "not a tagger directory; name a new": ("train", tmp_path, "--train", demo_acts),
        "--kind elman": ("train", tmp_path / "t", "--train", demo_acts, "--categories"),
        "order of the arguments": ("tag", plain, saved / "best"),
        "replace the input": ("tag", saved / "best", plain, "--out", plain),
        "lacks categories": ("tag", saved / "best", plain, "--factors"),
        "none of the tagger's": ("score", saved / "best", other),
    }.items():
        with pytest.raises(InputError, match=message):
            run(*arguments)
    assert plain.read_text() == "u hello\n"


@pytest.mark.parametrize("name", ["acts.csv", "acts.tsv"])
def test_a_decodes_formula_stays_text(saved, tmp_path, name):
    record = {"id": "u", "speaker": "@ann", "nbest": [{"text": "=1+1", "score": -1}, {"text": "two", "score": -2}]}
    (tmp_path / "lists.jsonl").write_text(json.dumps(record))
    for _ in range(2):
        run("tag", saved / "best", tmp_path / "lists.jsonl", "--out", tmp_path / name)
    corpus, written = read_corpus(tmp_path / name), (tmp_path / name).read_text()
    assert (corpus.speaker[0], corpus.text[0]) == ("@ann", ["=1+1"]) and "'=1+1" in written and "'@ann" in written
