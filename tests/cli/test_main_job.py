"""train, tune, rescore and ppl, as users call them."""

import json
import os
import shutil

import pytest

from rescorer import save_model
from tests import lm_files, talk
from tests.formats.decodes.helpers import put, read

ROWS = talk.utterances(14, 2, 30)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    talk.write_table(folder / "train.tsv", talk.utterances(1, 30, 30))
    talk.write_table(folder / "data.tsv", ROWS)
    talk.write_lattices(folder / "decode", ROWS, 2)
    save_model(talk.model(), folder / "model")
    return folder


def test_the_summary_counts_what_changed(cli, files, tmp_path):
    log = cli("rescore", "model", "data.tsv", "decode", tmp_path, cwd=files).stderr
    best = dict(line.split(" ", 1) for line in (tmp_path / "best.txt").read_text().splitlines())
    changed = sum(best[row.key] != talk.nbest(row)[0][0] for row in ROWS)
    assert changed and log.endswith(f"rescored 2 conversations, 6 speakers, 60 utterances; {changed} changed\n")
    assert "\r" not in log  # no progress bars


def test_an_estimated_lm_written_as_arpa_scores_the_same(cli, files, tmp_path):
    cli(
        "train", tmp_path / "a", "--train", "train.tsv", "--kind", "base", "--write-arpa", tmp_path / "lm.gz", cwd=files
    )
    cli("train", tmp_path / "b", "--train", "train.tsv", "--kind", "base", "--base-lm", tmp_path / "lm.gz", cwd=files)
    first, second = (json.loads(cli("ppl", tmp_path / name, files / "data.tsv", "--json").stdout) for name in "ab")
    assert first == pytest.approx(second, rel=1e-4) and set(first) >= {
        "perplexity",
        "base_perplexity",
        "tokens",
        "oovs",
    }


def test_train_takes_the_packages_tagger_by_name(cli, files, tmp_path):
    arguments = ["--train", "data.tsv", "--kind", "cc1", "--order", 1, "--tagger", "english"]
    assert "15 acts" in cli("train", tmp_path / "model", *arguments, cwd=files).stderr


def test_tune_saves_where_it_is_told(cli, files, tmp_path):
    before = (files / "model" / "model.json").read_bytes()
    printed = cli(
        "tune", "model", "data.tsv", "decode", "--out", tmp_path / "new", "--context", "past", cwd=files
    ).stdout
    assert "before: %WER" in printed and "after, context past: %WER" in printed
    assert (files / "model" / "model.json").read_bytes() == before != (tmp_path / "new" / "model.json").read_bytes()


def test_a_model_tuned_without_an_old_lm_takes_no_notice_of_one(cli, files, tmp_path):
    lm = put(tmp_path / "lm.arpa", lm_files.arpa_bytes(lm_files.random_model(0, 2, talk.WORDS[:9])))
    cli("tune", "model", "data.tsv", "decode", "--out", tmp_path / "new", "--context", "whole", cwd=files)
    for name in (lm, "none"):
        cli(
            "rescore",
            tmp_path / "new",
            "data.tsv",
            "decode",
            tmp_path / f"out{name == lm}",
            "--old-lm",
            name,
            cwd=files,
        )
    assert read(tmp_path / "outTrue", None) == read(tmp_path / "outFalse", None)


def test_weights_given_by_hand(cli, files, tmp_path):
    talk.write_lists(tmp_path / "in", ROWS)
    weights = ["--base-weight", 0, "--conversation-weight", 0, "--penalty", 2]
    cli("rescore", files / "model", files / "data.tsv", tmp_path / "in", tmp_path / "out", *weights)
    for costs in talk.graph_costs(tmp_path / "out").values():
        assert costs == pytest.approx({text: 2 * len(text.split()) for text in costs})


@pytest.mark.parametrize("word", ["zo\u00eb".encode(), b"zo\xeb"], ids=["UTF-8", "Latin-1"])
def test_words_pass_through_under_the_c_locale(cli, word, tmp_path):
    put(tmp_path / "data" / "text", b"u1 a %s\nu2 %s a\n" % (word, word))
    put(tmp_path / "data" / "utt2spk", "u1 s\nu2 s\n")
    put(tmp_path / "in" / "lat.1.gz", b"u1 \n0 1 a 0,0,\n1 2 %s 0,0,\n1 2 other 0,0,\n2\n\n" % word)
    options = {"cwd": tmp_path, "env": os.environ | {"LC_ALL": "C"}}
    cli("train", "model", "--train", "data", "--kind", "base", **options)
    cli("rescore", "model", "data", "in", "out", **options)
    assert (tmp_path / "out" / "best.txt").read_bytes() == b"u1 a %s\n" % word


def test_accents_match_composed_or_not(cli, tmp_path):
    for name, word in (("train", "zo\u00eb"), ("test", "ZOE\u0308")):
        put(tmp_path / f"{name}.tsv", f"conversation\tspeaker\ttext\nc\ts\thello {word}\n")
    cli("train", "model", "--train", "train.tsv", "--kind", "base", cwd=tmp_path)
    assert json.loads(cli("ppl", "model", "test.tsv", "--json", cwd=tmp_path).stdout)["oovs"] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rescore model data.tsv decode decode", "would replace the input"),
        ("rescore model data.tsv decode model", "would replace the input"),
        ("rescore decode data.tsv model out", "not a model directory"),
        ("rescore model train.tsv decode out", "not in DATA"),
        ("rescore model data.tsv decode out --old-weight 1", "needs the old LM"),
        ("rescore model data.tsv decode out --penalty nan", "not a number"),
        ("rescore model data.tsv decode out --lang decode", "no words.txt"),
        ("train decode --train train.tsv", "not a model directory"),
        ("train new --train train.tsv --acts predicted", "needs a tagger"),
        ("train new --train train.tsv --kind base --write-arpa train.tsv", "would replace the input"),
        ("train new --train decode --kind base --write-arpa decode/num_jobs", "not known as an earlier ARPA"),
        ("train new --train train.tsv --utt2spk data.tsv --write-arpa data.tsv", "would replace the input"),
        ("train new --train train.tsv --pieces data.tsv", "not a sentencepiece model"),
        ("train new --train train.tsv --kind cc --without embedding", "no such part"),
    ],
)
def test_mistakes_are_explained_and_change_nothing(cli, files, line, message, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    folder = shutil.copytree(files, tmp_path / "job")
    before = contents()
    assert message in cli(*line.split(), cwd=folder, ok=False).stderr.splitlines()[-1]
    assert contents() == before
