import pytest

from rescorer.formats.transcripts import Hypotheses
from tests.formats.decodes.helpers import extra_costs, put, read, refusal, rescore


def test_the_lm_column_is_replaced(tmp_path):
    source = put(tmp_path / "in", "u-0  5.0  -1.0 -7 |  a b\nu-1  4.0  -2.0 -8 |\n")
    assert read(source) == {"u": [("", 2, -4), ("a b", 1, -5)]}
    assert extra_costs(source) == {"score3": [7, 8]}
    assert rescore(source, tmp_path / "out").read_text() == "u-0  4.0  -2.25 -8 |\nu-1  5.0  -11.25 -7 |  a b\n"
    assert "in:2: " in refusal(put(source, "u-0 5 -1 | a\nu-1 4 | b\n"))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_first_rank_is_the_best_whatever_the_acoustic_scale_was(tmp_path, line_end):
    lines = [
        "u-2 -90 -12 | b c",
        "v-1 -5 -1 | c",
        "u-1 -100 -10 | a c",
        "u-3 -80 -14 | c c",
        "",
    ]  # at an LM scale of 12
    source = put(tmp_path / "in", line_end.join(lines))
    assert list(Hypotheses(source).as_corpus().text) == [["a", "c"], ["c"]]
    out = rescore(source, tmp_path / "out")
    assert list(Hypotheses(out).as_corpus().text) == [["b", "c"], ["c"]]
    assert out.read_bytes().startswith(f"u-1 -90 -12.25 | b c{line_end}u-2 -80 -14.25 | c c{line_end}u-3".encode())


def test_a_public_list(shared):
    (source,) = (shared / "formats/nbest_other/ami_qiujiali").iterdir()
    paths = read(source)[source.stem]
    assert len(paths) == 11 and ("HERE WE GO", 11.734, -172.14) in paths
