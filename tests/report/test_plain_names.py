"""The page names each cause for a reader who does not know the terms and bounds."""

import json
import re

from click.testing import CliRunner

from rescorer.cli.report import report
from rescorer.model.weights import PENALTY, POOLING, SPOKEN_LENGTH
from rescorer.report.causes import plain_name
from rescorer.rescoring.bounded import BEHIND, ODD_LENGTH, REPEATS


def test_the_terms_and_bounds_of_a_run_get_plain_names(demo, tmp_path):
    (tmp_path / "hotwords").write_text("kiln\n")
    (tmp_path / "agenda").write_text("The glaze for the bowls.\n")
    lists, page = demo / "whisper.jsonl", tmp_path / "page.html"
    options = ["--hotwords", tmp_path / "hotwords", "--context-text", tmp_path / "agenda"]
    done = CliRunner().invoke(report, list(map(str, ["english", lists, lists, page, *options])), catch_exceptions=False)
    assert done.exit_code == 0, done.output

    shown = json.loads(re.search(r'"causes":(\[.*?\])', page.read_text())[1])
    own_names = {PENALTY, POOLING, SPOKEN_LENGTH, "hotwords", "context text", BEHIND, ODD_LENGTH, REPEATS}
    assert own_names.isdisjoint(shown) and len(set(shown)) == len(shown)
    assert {plain_name(name) for name in (SPOKEN_LENGTH, "hotwords", "context text")} <= set(shown)
