import gzip
import json
import subprocess
import sys
from pathlib import Path

import rescorer
from tests import talk

RECIPE = Path(__file__).resolve().parents[2] / "recipes/english/build.py"
TABLES = ["ami/utterances.train", "icsi/acts.train", "english/earnings22", "english/rev16"]


def test_the_recipe_builds_a_compact_model_of_all_four_tables_as_spoken(tmp_path):
    for seed, (name, own) in enumerate(zip(TABLES, ["remote", "digits", "$25.", "Podcast,"], strict=True)):
        rows = talk.utterances(seed, 3, 30)
        rows[0].words.append(own)
        table = tmp_path / f"{name}.tsv.gz"
        table.parent.mkdir(exist_ok=True)
        table.write_bytes(gzip.compress(talk.write_table(tmp_path / "plain.tsv", rows).read_bytes()))
    command = [sys.executable, RECIPE, tmp_path, tmp_path / "model", "--epochs", "2", "--word-vectors", "none"]
    subprocess.run(command, check=True)
    assert json.loads((tmp_path / "model/model.json").read_text())["settings"]["compact"]
    model = rescorer.load_model(tmp_path / "model")
    assert {"remote", "digits", "twenty", "five", "dollars", "podcast"} <= set(model.mixture.base.words)
    found = rescorer.perplexity(model, talk.corpus(9))
    assert found["perplexity"] < found["base_perplexity"] < len(talk.WORDS)
