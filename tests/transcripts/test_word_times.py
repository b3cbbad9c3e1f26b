import json
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer import InputError, open_decode, transcript
from rescorer.conversation.segments import Word
from rescorer.transcripts.timing import Heard, placed
from tests.formats.decodes.helpers import put

SYMBOLS = ["<eps>", "good", "morning", "mourning"]


def ids(frames):
    return "_".join(["12"] * frames)


ALIGNED = (
    f"u1\n0 1 0 0,0,{ids(10)}\n1 2 1 1,1,{ids(30)}\n2 3 0 0,0,{ids(5)}\n"
    f"3 4 3 6,1,{ids(45)}\n3 4 2 1,1,{ids(45)}\n4 5 0 0,0,{ids(10)}\n5 0,0,\n\n"
)


def spans(source, model, start=None, end=None, folder=None, **options):
    if start is not None:
        options["data"] = put(folder / "data.tsv", f"id\tspeaker\tstart\tend\ttext\nu1\tann\t{start}\t{end}\t\n")
    with open_decode(source, SYMBOLS) as decode:
        (segment,) = transcript(decode, model=model, **options)
    return [word[:3] for word in segment.words]


@pytest.mark.parametrize("form", ["lattice-copy ark:IN ark:OUT", "lattice-to-nbest --n=2 ark:IN ark:OUT", "cp IN OUT"])
def test_kaldis_frames_give_the_times_of_nbest_to_ctm(form, english, kaldi, tmp_path):
    text = put(tmp_path / "text.lat", ALIGNED)
    kaldi(form.replace("IN", str(text)).replace("OUT", f"{tmp_path}/lat"))
    ctm = map(bytes.split, kaldi(f"lattice-1best ark:{tmp_path}/lat ark:- | nbest-to-ctm ark:- -").splitlines())
    expected = [(SYMBOLS[int(word)], float(at), round(float(at) + float(span), 3)) for _, _, at, span, word in ctm]
    assert spans(tmp_path / "lat", english) == expected[:2]


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
def test_in_a_plain_lattice_a_word_lasts_until_the_next(mode, english, kaldi, tmp_path):
    kaldi(f"lattice-copy --write-compact=false ark:{put(tmp_path / 'text.lat', ALIGNED)} {mode}:{tmp_path}/lat")
    assert spans(tmp_path / "lat", english) == [("good", 0.1, 0.45), ("morning", 0.45, 1.0)]


def test_a_word_without_frames_gets_time_and_the_last_runs_into_the_final_weight(english, tmp_path):
    path = put(tmp_path / "lat", f"u1\n0 1 1 1,1,\n1 2 2 1,1,{ids(40)}\n2 0,0,{ids(65)}\n\n")
    assert spans(path, english) == [("good", 0, 0.45), ("morning", 0.45, 1.05)]  # 9 to 12, by spoken length


def test_the_frame_shift_is_found_and_times_stay_inside_their_segment(english, tmp_path):
    decode = put(tmp_path / "chain/decode/lat.1.gz", ALIGNED).parent
    put(decode / "num_jobs", "1\n")
    assert spans(decode, english, 20, 21.02, tmp_path) == [("good", 20.1, 20.4), ("morning", 20.45, 20.9)]
    assert spans(decode, english, 20, 20.5, tmp_path) == [("good", 20.05, 20.2), ("morning", 20.225, 20.45)]
    assert spans(decode, english, 20, 22, tmp_path) == [("good", 20.2, 20.8), ("morning", 20.9, 21.8)]
    put(tmp_path / "chain/frame_subsampling_factor", "3\n")
    assert spans(decode, english) == [("good", 0.3, 1.2), ("morning", 1.35, 2.7)]
    assert spans(decode, english, frame_shift=0.02)[0] == ("good", 0.2, 0.8)
    put(tmp_path / "chain/frame_subsampling_factor", "three\n")
    with pytest.raises(InputError, match="frame_subsampling_factor: 'three'"):
        spans(decode, english)


HTK = "N=4 L=3\nI=0 t=0 W=!NULL\nI=1 t=0.1 W=!NULL\nI=2 t=0.4 W=good\nI=3 t=0.9 W=morning\n"
HTK += "J=0 S=0 E=1 a=-1 l=-1\nJ=1 S=1 E=2 a=-1 l=-1\nJ=2 S=2 E=3 a=-1 l=-1\n"
SPHINX = "N=4 L=3\nI=0 t=0 W=!SENT_START\nI=1 t=0.1 W=good\nI=2 t=0.4 W=morning\nI=3 t=0.9 W=!SENT_END\n"
SPHINX += "J=0 S=0 E=1 a=-1 p=1\nJ=1 S=1 E=2 a=-1 p=1\nJ=2 S=2 E=3 a=-1 p=1\n"
UNITS = [("<s>", 0, 0.1), ("good", 0.1, 0.4), ("g", 0.1, 0.2), ("morning", 0.4, 0.9)]
SRILM = "NBestList2.0\n(-10) " + " ".join(f"{unit} ( st: {a} et: {b} g: -1 a: -1 )" for unit, a, b in UNITS) + "\n"


def timed(offset=0, word="word", start="start", end="end", form=float):
    return [{word: text, start: form(a + offset), end: form(b + offset)} for text, a, b in UNITS[1::2]]


def as_json(**hypothesis):
    return json.dumps({"id": "u1", "nbest": [{"text": "good morning", "score": -1} | hypothesis]})


@pytest.mark.parametrize(
    "content",
    [
        *(HTK, SPHINX, SRILM, as_json(words=timed()), as_json(words=timed(20)), as_json(result=timed(20))),
        as_json(words=timed(20, "word", "startTime", "endTime", "{}s".format)),
    ],
)
def test_other_formats_give_their_times(content, english, tmp_path):
    found = spans(put(tmp_path / "u1", content), english, 20, 21, tmp_path)
    assert found == [("good", 20.1, 20.4), ("morning", 20.4, 20.9)]


def test_a_hypothesis_without_times_borrows_those_of_the_words_that_it_shares(english, lists):
    words = [{"word": f" {word}", "start": 2 + i, "end": 2.5 + i} for i, word in enumerate(["Thank", "ewe", "all."])]
    (segment,) = transcript(lists(("ann", 1, 6, [{"text": "Thank ewe all.", "words": words}, "thank you all"])))
    assert [word[:3] for word in segment.words] == [("thank", 2, 2.5), ("you", 2.5, 4), ("all", 4, 4.5)]


def test_without_times_words_share_their_segment_by_spoken_length(english, lists, caplog):
    caplog.set_level("INFO", "rescorer")
    numeral, pieces = transcript(lists(("ann", 10, 12.7, ["it 25"]), ("bo", 20, 22.1, ["▁go od ▁mor ning"])))
    assert [word[:3] for word in numeral.words] == [("it", 10, 10.7), ("25", 10.7, 12.7)]  # twenty five
    assert [word[:3] for word in pieces.words] == [("good", 20, 20.9), ("morning", 20.9, 22.1)]
    assert all(0 < word.confidence < 1 for word in pieces.words)
    assert "2 utterances are spread over their segments" in caplog.text


TIMES = st.none() | st.floats(0, 30)


@given(st.lists(st.tuples(TIMES, TIMES), min_size=1, max_size=6), st.integers(0, 20), st.integers(1, 9), TIMES)
def test_whatever_the_input_says_words_are_in_order_inside_their_segment(times, start, length, duration):
    words = placed(Heard([Word("word", *pair) for pair in times], duration or None), start, start + length, Counter())
    found = [start, *(time for word in words for time in word[1:3]), start + length]
    assert found == sorted(found) and not any(map(math.isnan, found))
