"""JSON in the shapes that recognisers give. Rescoring makes the word `a` dear, so the second hypothesis wins."""

import json

import numpy as np
import pytest

from rescorer.errors import InputError
from rescorer.formats.decodes.record_stream import RecordStream
from tests.formats.decodes.helpers import json_lines, ranked, read, rescore


def rescored(tmp_path, *records):
    out = rescore(json_lines(tmp_path / "in.jsonl", *records), tmp_path / "out.jsonl")
    return [json.loads(line) for line in out.read_text().splitlines()]


def swapped(record, *names):
    return record | {name: record[name][::-1] for name in names}


def test_ctranslate2(tmp_path):
    record = {"id": "u", "hyps": [" Get a kiln.", " Get the kiln."], "scores": [-0.07, -0.38], "no_speech_prob": 0.01}
    record |= {"sequences_ids": [[1, 2, 3, 4, 5], [1, 6, 3, 4, 5]], "timestamps": [[0, 1], [0, 2]]}
    expected = swapped(record, "hyps", "sequences_ids", "timestamps")
    assert rescored(tmp_path, record) == [expected | {"scores": pytest.approx([-0.07, -0.07 + 0.31 - 20 / 5])}]


def test_transformers_generate(tmp_path):
    texts = [f"<|startoftranscript|><|en|> Get {word} kiln.<|endoftext|><|endoftext|>" for word in ("a", "the")]
    record = {"id": "u", "texts": texts, "sequences": [[9, 1, 0], [9, 2, 0]], "sequences_scores": [-0.1, -0.3]}
    expected = swapped(record, "texts", "sequences")
    assert rescored(tmp_path, record) == [expected | {"sequences_scores": pytest.approx([-0.1, -0.1 + 0.2 - 20 / 4])}]


def test_transformers_ctc(tmp_path):
    record = {"id": "u", "text": ["a", "b"], "logit_score": [-3, -2], "lm_score": [-4, -5], "word_offsets": [[1], [2]]}
    expected = swapped(record, "text", "logit_score", "word_offsets")
    assert rescored(tmp_path, record) == [expected | {"lm_score": [-5.25, -14.25]}]


@pytest.mark.parametrize("state", [[], [None]])
def test_pyctcdecode(tmp_path, state):
    first, second = ["a", *state, [["a", [1, 2]]], -3], ["b", *state, [["b", [1, 3]]], -2]
    (out,) = rescored(tmp_path, {"id": "u", "beams": [[*first, -4], [*second, -5]]})
    assert out["beams"] == [[*second, -5.25], [*first, -14.25]]


@pytest.mark.parametrize("texts", [("▁get▁a<eos>", "▁get▁b<eos>"), ("get a<eos>", "get b<eos>")])
def test_espnet1(tmp_path, texts):
    output = [{"name": f"target1[{n}]", "rec_text": t, "score": -n, "text": "get a"} for n, t in enumerate(texts, 1)]
    (out,) = rescored(tmp_path, {"utts": {"u": {"output": output, "utt2spk": "ann"}}})
    assert ranked(tmp_path / "in.jsonl") == {"u": ["get a", "get b"]}
    assert out["utts"]["u"]["output"][0] == output[0] | {"rec_text": texts[1], "score": -2.25}


def test_a_file_of_one_hypothesis(tmp_path):
    assert rescored(tmp_path, {"id": "u", "text": "b", "score": -3}) == [{"id": "u", "text": "b", "score": -3.25}]


def test_vosk(tmp_path):
    record = {"id": "u", "alternatives": [{"confidence": 228.5, "text": "a"}, {"confidence": 225, "text": "b"}]}
    (out,) = rescored(tmp_path, record)
    assert out["alternatives"] == [{"confidence": 224.75, "text": "b"}, {"confidence": 218.25, "text": "a"}]


@pytest.mark.parametrize("unset", [{}, {"confidence": 0}])
def test_google_gives_only_the_best_a_confidence(tmp_path, unset):
    alternatives = [{"transcript": "a", "confidence": 0.9}, {"transcript": "b"} | unset]
    (out,) = rescored(tmp_path, {"results": [{"alternatives": alternatives}]})
    assert out["results"][0]["alternatives"] == [{"transcript": "b", "confidence": 0.9}, {"transcript": "a"} | unset]


def test_ranks_order_a_list_and_are_numbered_anew(tmp_path):
    rows = [{"id": "u", "text": text, "rank": rank} for text, rank in [("c", 3), ("a", 1), ("b", 2)]]
    assert [(row["rank"], row["text"]) for row in rescored(tmp_path, *rows)] == [(1, "b"), (2, "c"), (3, "a")]
    assert rescored(tmp_path / "map", {"u": ["a", "b"], "v": ["c"]}) == [{"u": ["b", "a"], "v": ["c"]}]


NBEST = [{"text": " a", "score": -3, "tokens": [1, 2]}, {"text": " b", "score": -4, "tokens": [3, 4]}]


@pytest.mark.parametrize(
    "before, changes",
    [
        ({"text": " a", "score": -3, "tokens": [1, 2]}, {"text": " b", "score": -4.25, "tokens": [3, 4]}),
        ({"best": "a", "best_score": -3, "snr_score": 7}, {"best": "b", "best_score": -4.25}),
        ({"text": "a", "pred_text": "greedy"}, {"pred_text": "b"}),
        ({"text": "a", "audio_filepath": "u.wav"}, {}),
        ({"text": "c", "reference": "a"}, {}),
        ({"voices": ["x", "y"]}, {"voices": ["y", "x"]}),
    ],
)
def test_what_repeats_the_best_follows_it(tmp_path, before, changes):
    (out,) = rescored(tmp_path, {"id": "u", "nbest": NBEST} | before)
    assert [one["text"] for one in out.pop("nbest")] == [" b", " a"] and out == {"id": "u"} | before | changes


def test_a_field_that_fits_only_some_records_stays(tmp_path):
    records = [{"id": "u", "text": "a", "span": [0, 1], "nbest": NBEST}, {"id": "v", "text": "c", "span": [1, 2]}]
    out = rescored(tmp_path, records[0], records[1] | {"nbest": NBEST[:1]})
    assert [(one["text"], one["span"]) for one in out] == [("a", [0, 1]), ("c", [1, 2])]


def test_the_text_of_all_segments_follows(tmp_path):
    (out,) = rescored(tmp_path, {"text": " a a", "segments": [{"id": n, "text": " a", "nbest": NBEST} for n in (0, 1)]})
    assert out["text"] == " b b"


def test_a_manifest_with_offsets(tmp_path):
    entries = [{"audio_filepath": "x/c.wav", "offset": at, "duration": 1.5, "beams": [["b", -3]]} for at in (0, 2.25)]
    assert list(read(json_lines(tmp_path / "in", *entries))) == ["c-0000000-0000150", "c-0000225-0000375"]


def test_a_stream_of_records():
    stream, seen = RecordStream(), []

    def prefer_the_last(lists, acoustic_scale, unit):
        seen.append((lists.keys, list(lists.text), lists.graph.tolist()))
        return lists.graph - 5 * np.arange(len(lists.graph)), []

    record = {"id": "u", "text": "a b", "hyps": ["a b", "a c"], "scores": [-0.25, -0.5], "final": False}
    stream.rerank("input", record, prefer_the_last)
    assert record == {"id": "u", "text": "a c", "hyps": ["a c", "a b"], "scores": [-0.25, -2.5], "final": False}
    stream.rerank("input", {"id": "v", "hyps": []}, prefer_the_last)
    assert seen == [(["u"], [["a", "b"], ["a", "c"]], [0.5, 1]), (["v"], [], [])]
    assert stream.units.unit.name == "means"
    with pytest.raises(InputError, match="0 n-best lists"):
        stream.rerank("input", {"id": "w"}, prefer_the_last)
