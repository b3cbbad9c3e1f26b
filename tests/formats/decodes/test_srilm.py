import math

import pytest

from rescorer import open_decode
from tests.formats.decodes.helpers import put, read, refusal, rescore, with_new_costs

TEN, BYTELOG = math.log(10), math.log(1.0001) * 1024


def test_log10_scores_are_ranked_anew_in_a_directory(tmp_path):
    put(tmp_path / "in/u.1.score.gz", "-8 -1 2 <s> a -pau- b </s>\n-16  -2 1 b\n-24 -3 0\n")
    put(tmp_path / "in/v.nbest", "")
    scores = [("", 3, 24), ("a b", 1, 8), ("b", 2, 16)]
    expected = {"u.1": [(words, round(g * TEN, 4), round(a * TEN, 4)) for words, g, a in scores], "v": []}
    assert read(tmp_path / "in") == expected
    assert read(rescore(tmp_path / "in", tmp_path / "out")) == with_new_costs(expected)
    lines = rescore(tmp_path / "in/u.1.score.gz", tmp_path / "one").read_text().splitlines()
    assert lines == ["-16  -2.10857362 1 b", "-24 -3.10857362 0", "-8 -5.45151844 2 <s> a -pau- b </s>"]


@pytest.mark.parametrize(
    "header, first, second",
    [
        ("NBestList1.0", "a b", "b"),
        (
            "NBestList2.0",
            "a ( st: 0.00 et: 0.20 g: -1 a: -2 ) ey ( st: 0.00 et: 0.20 g: 0 a: -2 ) b ( st: 0.21 et: 0.5 g: 0 a: 0 )",
            "b ( st: 0 et: 0.5 g: 0 a: 0 )",
        ),
    ],
)
def test_decipher_forms(tmp_path, header, first, second):
    source = put(tmp_path / "u", f"{header}\r\n(-100) {first}\r\n(-110) {second}\r\n")
    expected = {"u": [("a b", round(100 * BYTELOG, 4), 0), ("b", round(110 * BYTELOG, 4), 0)]}
    assert read(source) == expected
    out = rescore(source, tmp_path / "out/u")
    assert read(out) == with_new_costs(expected)
    second = second.replace("g: 0", "g: -2.44152795")  # SRILM adds up g: and a:, and ignores the total
    assert out.read_bytes().startswith(f"{header}\r\n(-112.441528) {second}\r\n".encode())
    assert header.endswith("1.0") or "g: -1 a: -2 ) ey ( st: 0.00 et: 0.20 g: 0 a" in out.read_text()


@pytest.mark.parametrize("content", ["-1 -1 1 a\n-2 x 1 a\n", "-1 -1 1 a\n-2 -2 9 a", "NBestList2.0\n(-1) a ( st: 0"])
def test_faults_name_their_line(tmp_path, content):
    assert "u:2: " in refusal(put(tmp_path / "u", content))


def test_the_order_tells_the_lm_weight(tmp_path):
    source = put(tmp_path / "u", "-130 -1 1 a\n-100 -3 1 b\n-90 -4 1 c\n")  # ranked at LM weights of 15 and more
    with open_decode(source) as decode:
        assert 15 <= 1 / decode.acoustic_scale < 16
    assert [graph for _, graph, _ in read(source)["u"]] == [round(lm * TEN, 4) for lm in (1, 3, 4)]
