import json

import numpy as np
import pytest

from rescorer.errors import InputError
from rescorer.formats.corpora import read_corpus
from rescorer.formats.decodes import open_decode


@pytest.fixture
def put(tmp_path):
    def run(*values):
        (tmp_path / "talk.json").write_text("".join(json.dumps(value) + "\n" for value in values))
        return tmp_path / "talk.json"

    return run


def timed(*pairs):
    return [{"word": word, "probability": 0.5} | ({"start": start} if start else {}) for word, start in pairs]


def test_whispers_segments_with_word_times(put):
    first = {"id": 0, "start": 1, "end": 3, "text": " A well-known fact.", "avg_logprob": -0.2, "tokens": [1, 2]}
    first["words"] = timed((" A", 1), (" well", 1.5), ("-known", 2), (" fact.", 2.5))
    edited = first | {"id": 1, "start": 4, "end": 5, "text": " Other words."}
    corpus = read_corpus(put({"text": "...", "segments": [first, edited], "language": "en"}))
    assert (corpus.keys, corpus.conversation.tolist()) == (["0", "1"], ["talk", "talk"])
    assert list(corpus.text) == [["A", "well-known", "fact."], ["Other", "words."]]
    np.testing.assert_array_equal(corpus.word_starts, [1, 1.5, 2.5, np.nan, np.nan])


def test_whisperx_has_speakers_no_ids_and_no_times_for_numbers(put):
    segments = [
        {"start": 1, "end": 2, "text": "in 2020", "speaker": "SPEAKER_01", "words": timed(("in", 1), ("2020", None))},
        {"start": 3, "end": 4, "text": "yes", "speaker": "SPEAKER_00", "words": [], "avg_logprob": -1},
    ]
    corpus = read_corpus(put({"segments": segments, "word_segments": segments[0]["words"]}))
    assert (corpus.speaker.tolist(), list(corpus.keys)) == (
        ["SPEAKER_01", "SPEAKER_00"],
        ["talk-000001", "talk-000002"],
    )
    np.testing.assert_array_equal(corpus.word_starts, [1, np.nan, np.nan])


def test_a_nemo_manifest_has_the_ids_of_its_beams(put):
    entries = [
        {"audio_filepath": "/a/call.wav", "offset": 3.5, "duration": 2, "text": "yes"},
        {"audio_filepath": "/a/call.wav", "offset": 0, "duration": 1.25, "text": "shall we", "pred_text": "shell we"},
        {"audio_filepath": "/a/memo.flac", "duration": 4, "text": "note"},
        {"audio_filepath": "/a/other.wav", "duration": 4, "text": "mine", "id": "own"},
    ]
    path = put(*entries)
    corpus = read_corpus(path)
    assert corpus.keys == ["call-0000000-0000125", "call-0000350-0000550", "memo", "own"]
    assert (corpus.conversation.tolist(), corpus.text[0]) == (["call", "call", "memo", "other"], ["shall", "we"])
    path.with_suffix(".tsv").write_text("a\t-1\nb\t-2\n" * 4)
    with open_decode(path.with_suffix(".tsv")) as decode:
        assert {key for batch in decode.batches(1) for key in batch.keys} == set(corpus.keys)


def test_lists_say_who_spoke_when_but_not_what_was_said(put):
    who = [("u1", "bo", 5), ("u2", "ann", 1)]
    nbest = [{"text": "hi", "score": -1}]
    path = put(
        *({"id": u, "conversation": "m", "speaker": s, "start": t, "text": "hi", "nbest": nbest} for u, s, t in who)
    )
    corpus = read_corpus(path, text=False)
    assert list(zip(corpus.keys, corpus.speaker.tolist(), corpus.start, strict=True)) == who[::-1]
    with pytest.raises(InputError, match="n-best lists, and no references"):
        read_corpus(path)


def test_a_manifests_times_may_be_text(put):
    entries = ({"audio_filepath": "c.wav", "offset": offset, "duration": "1", "text": "a"} for offset in ("0", "2.5"))
    assert read_corpus(put(*entries)).keys == ["c-0000000-0000100", "c-0000250-0000350"]


def test_segments_are_numbered_if_one_has_no_id(tmp_path):
    segments = [{"session_id": "s", "segment_id": "a", "words": "hi"}, {"session_id": "s", "words": "ho"}]
    (tmp_path / "s.json").write_text(json.dumps(segments))
    assert list(read_corpus(tmp_path / "s.json").keys) == ["s-000001", "s-000002"]
