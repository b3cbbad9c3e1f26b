import json
import re

import numpy as np
import pytest

from rescorer.formats.language_models import read_lm


def test_the_figures_are_those_of_the_files_and_rescoring_helps(cli, demo, tmp_path):
    printed = cli("demo", cwd=tmp_path).stdout
    assert "made up" in printed and "simulated" in printed
    assert not list(tmp_path.iterdir())

    wer, perplexity = (re.search(rf"^{row} +(\S+) +(\S+)$", printed, re.M).groups() for row in ("WER %", "perplexity"))
    decodes = ("exp/decode_eval", "exp/decode_eval_rescored")
    errors = [json.loads(cli("wer", "data/eval", each, "--json", cwd=demo).stdout)["wer"] for each in decodes]
    likelihood = json.loads(cli("ppl", "exp/model", "data/eval", "--json", cwd=demo).stdout)
    assert list(map(float, wer)) == pytest.approx(errors, abs=0.006)
    assert list(map(float, perplexity)) == pytest.approx(
        [likelihood["base_perplexity"], likelihood["perplexity"]], abs=0.006
    )
    assert errors[1] < errors[0] and likelihood["perplexity"] < likelihood["base_perplexity"]

    said, old, new = (
        dict(line.split(" ", 1) for line in (demo / path).read_text().splitlines())
        for path in ("data/eval/text", *(f"{each}/best.txt" for each in decodes))
    )
    shown = re.findall(r"before: (.*)\n +after: +(.*)", printed)
    assert len(shown) == 3 and set(shown) <= {
        (old[key], said[key]) for key in said if old[key] != new[key] == said[key]
    }


def test_english_lowers_the_wer_of_the_whisper_style_lists(cli, demo, tmp_path):
    cli("rescore", "english", "data/eval", "whisper.jsonl", tmp_path / "out.jsonl", cwd=demo)
    errors = json.loads(cli("wer", "data/eval", "whisper.jsonl", tmp_path / "out.jsonl", "--json", cwd=demo).stdout)
    assert errors["hyp2"]["wer"] < errors["wer"]


@pytest.mark.parametrize("target", [".", "notes"])
def test_nothing_of_the_users_is_overwritten(cli, tmp_path, target):
    (tmp_path / "notes").write_text("mine")
    assert re.search("is not empty|is a file", cli("demo", tmp_path / target, ok=False).stderr)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_lang_directory_holds_one_lm_in_two_forms(demo):
    fst, arpa = (read_lm(demo / "data/lang" / name) for name in ("G.fst", "lm.arpa"))
    words = [word for word in arpa.words if word not in ("<s>", "</s>")]
    sentence = ["<s>", *np.random.default_rng(0).choice(words, 2000), "that", "is", "all", "</s>"]
    costs = [lm.walk(np.arange(len(sentence)) - 1, [lm.words.index(w) for w in sentence])[1] for lm in (fst, arpa)]
    assert costs[0] == pytest.approx(costs[1], abs=1e-4)


def test_kaldi_finds_the_first_pass_in_the_lattices_and_their_graph_costs_in_the_lm(demo, kaldi):
    lattices = f"gunzip -c {demo}/exp/decode_eval/lat.*.gz"
    words = (demo / "data/lang/words.txt").read_text().split()[::2]
    best = kaldi(f"{lattices} | lattice-best-path --acoustic-scale=0.1 ark:- ark,t:-").decode()
    spelled = [" ".join([key, *(words[int(i)] for i in ids)]) for key, *ids in map(str.split, best.splitlines())]
    assert spelled == (demo / "exp/decode_eval/best.txt").read_text().splitlines()

    grammar = f"fstproject --project_type=output {demo}/data/lang/G.fst |"
    left = kaldi(
        f"{lattices} | lattice-lmrescore --lm-scale=-1 ark:- '{grammar}' ark:- | lattice-1best ark:- ark:- |"
        " nbest-to-linear ark:- ark:/dev/null ark:/dev/null ark,t:-"
    )
    assert list(map(float, left.split()[1::2])) == pytest.approx([0] * len(spelled), abs=0.01)
