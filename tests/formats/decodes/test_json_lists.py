import json

import pytest

from tests.formats.decodes.helpers import extra_costs, json_lines, put, read, refusal, rescore, with_new_costs

A, B, C = ({"text": text, "score": score} for text, score in [("a É.", -1), ("b", -2.5), ("", -3)])
LISTS = {"u": [("a É.", 1, 0), ("b", 2.5, 0)], "v": [("", 3, 0)]}


def lines(tmp_path, *values):
    return json_lines(tmp_path / "in.json", *values)


@pytest.mark.parametrize(
    "values",
    [
        [{"id": "u", "nbest": [A, B]}, {"id": "v", "nbest": [C]}],
        [[{"Utt_ID": "u", "hypotheses": [A, B]}, {"audio_filepath": "x/v.wav", "hypotheses": [C]}]],
        [{"u": [A, B], "v": [C]}],
        [{"model": "x", "tags": [], "utts": {"u": {"output": [A, B]}, "v": {"output": [C]}}}],
        [A | {"id": "u"}, C | {"id": "v"}, B | {"id": "u"}],
        [{"id": "u", "beams": [["a É.", -1], ["b", -2.5]]}, {"id": "v", "beams": [["", -3]]}],
        [{"id": "u", "hyps": ["a É.", "b"], "scores": [-1, -2.5]}, {"id": "v", "hyps": [""], "scores": [-3]}],
        [{"u": [{"words": ["a", "É."], "cost": 1}, {"words": ["b"], "cost": "2.5"}], "v": [{"words": [], "cost": 3}]}],
    ],
)
def test_shapes(tmp_path, values):
    source = lines(tmp_path, *values)
    assert read(source) == LISTS
    out = rescore(source, tmp_path / "out")
    assert read(out) == with_new_costs(LISTS)
    assert out.read_text().index('"b"') < out.read_text().index("É") and out.read_text().count("\n") == len(values)


@pytest.mark.parametrize(("given", "key"), [(0, "0"), (0.0, "0"), (70.0, "70"), (1.5, "1.5"), ("0.0", "0.0")])
def test_a_number_is_an_id(tmp_path, given, key):
    for records in ([{"id": given, "audio": "x.wav", "nbest": [A, B]}], [A | {"id": given}, B | {"id": given}]):
        assert read(lines(tmp_path, *records)) == {key: LISTS["u"]}


def test_other_fields_stay_and_lists_without_ids_are_numbered(tmp_path):
    dialog = [{"text": "hello"}, {"speaker": "U", "nbest": [A | {"times": [1, 2]}, B]}, {"nbest": []}]
    source = put(tmp_path / "in", "\ufeff" + json.dumps([dialog], indent=2).replace("\n", "\r\n"))
    assert read(source) == {"1-2": LISTS["u"], "1-3": []}
    dialog[1]["nbest"] = [B | {"score": -2.75}, A | {"times": [1, 2], "score": -11.25}]
    assert json.loads(rescore(source, tmp_path / "out").read_text()) == [dialog]


def test_whispers_average_is_made_a_sum(tmp_path):
    segment = {"id": 0, "text": "<|en|> a b<|0.20|>", "tokens": [5, 6, 7], "avg_logprob": -0.5, "no_speech_prob": 0.1}
    source = lines(tmp_path, {"text": " a b", "segments": [segment], "language": "en"})
    assert read(source) == {"0": [("a b", 2, 0)]}
    out = json.loads(rescore(source, tmp_path / "out").read_text())
    assert out["segments"] == [segment]  # the best of a list keeps its level


@pytest.mark.parametrize(
    "scores, costs, extra",
    [
        ({"am_score": -8, "lm_score": -1, "attention_score": -2}, (1, 8), {"attention_score": [2]}),
        ({"score": -5, "scores": {"ctc": -3, "lm": -2}}, (5, 0), {"ctc": [3], "lm": [2]}),
        ({"ctc_score": -3, "decoder_logprob": -2}, (5, 0), {}),
        ({"logit_score": -3, "lm_score": -4}, (4, 0), {"logit_score": [3]}),
    ],
)
def test_named_scores(tmp_path, scores, costs, extra):
    source = lines(tmp_path, {"u": [{"text": "b"} | scores]})
    assert read(source) == {"u": [("b", *costs)]} and extra_costs(source) == extra
    out = json.loads(rescore(source, tmp_path / "out").read_text())
    total = "lm_score" if "logit_score" in scores else "score"
    assert out == {"u": [{"text": "b"} | scores | {total: -sum(costs) - 0.25}]}


@pytest.mark.parametrize(
    "values, message",
    [
        ([{"u": [A, {"text": "b"}]}], "a hypothesis of u has score = None"),
        ([{"u": [A, {"score": 1}]}], "a hypothesis of u has no 'text'"),
        ([{"u": [A | {"score": float("nan")}]}], "score = nan"),
        ([{"u": [A | {"text": "\ud800"}]}], "half a character"),
        ([{"id": "u", "nbest": [{"score": 1}]}], "give each a text and a score"),
        ([{"id": "u", "hyps": ["a", "b"], "scores": [1]}], "u has 2 hyps and 1 scores"),
        ([{"id": "u", "nbest": [A]}] * 2, "u occurs twice"),
        ([{"segments": [A | {"id": 0}]}] * 2, "0 occurs twice"),
        ([A, B], "names no utterance"),
        ([{"session_id": "s", "words": "a b"}], "holds no n-best lists"),
    ],
)
def test_faults_are_named(tmp_path, values, message):
    assert message in refusal(lines(tmp_path, *values))


def test_deep_nesting_is_refused(tmp_path):
    assert "nested" in refusal(put(tmp_path / "in", "[" * 100_000))


def test_dstc10(tmp_path, shared):
    source = shared / "formats/json_nbest/dstc10/logs.json"
    expected = {
        f"{d}-{t}": sorted((hyp["hyp"], round(-hyp["score"], 4), 0) for hyp in turn["nbest"])
        for d, dialog in enumerate(json.loads(source.read_text()), 1)
        for t, turn in enumerate(dialog, 1)
        if "nbest" in turn
    }
    assert read(source) == expected
    assert read(rescore(source, tmp_path / "out")).keys() == expected.keys()
