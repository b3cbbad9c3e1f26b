from dataclasses import replace

import numpy as np
import pytest

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError
from rescorer.formats.corpora import read_corpus
from rescorer.text import Text


@pytest.fixture
def read(tmp_path):
    """Read a data directory of these files, with the user's maps `conversations` and `speakers`."""

    def run(**files):
        for name, lines in files.items():
            (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        maps = {"utt2conv": "conversations", "utt2spk": "speakers"}
        return read_corpus(tmp_path, text=False, **{o: tmp_path / name for o, name in maps.items() if name in files})

    return run


@pytest.mark.parametrize(
    ("key", "conversation", "speaker", "start", "oracle"),
    [
        ("AMI_ES2011a_H00_FEE041_0003415_0003484", "ES2011a", "FEE041", 34.15, False),
        ("AMI_TS3004a_SDM_MTD013PM_0003415_0003484", "TS3004a", "MTD013PM", 34.15, True),
        ("AMI_IB4001_MDM_FIE038_0003415_0003484", "IB4001", "FIE038", 34.15, True),
        ("ICSI_Buw001_chanB_fe016_0003415_0003484", "Buw001", "fe016", 34.15, False),
        ("ICSI_Buw001_sdm3_fe016_0003415_0003484", "Buw001", "fe016", 34.15, True),
        ("ICSI_Bed003_me003_0003415_0003484", "Bed003", "me003", 34.15, False),
        ("sw02001-A_000098-001156", "sw02001", "sw02001-A", 0.98, False),
        ("en_4156-B_030185-030248", "en_4156", "en_4156-B", 301.85, False),
        ("P09_S03_KITCHEN.L-0006072-0006147", "S03", "P09", 60.72, False),
        ("P09_S03_U01_KITCHEN.ENH-0006072-0006147", "S03", "P09", 60.72, True),
        ("P09_S03-0006072-0006147", "S03", "P09", 60.72, True),
        ("S02_U06.ENH-3-0006072-0006147", "S02", "S02_U06.ENH-3", 60.72, False),
    ],
)
def test_recipes_ids(read, key, conversation, speaker, start, oracle):
    corpus = read(utt2spk=[f"{key} chunk-001"])
    assert (corpus.conversation[0], corpus.speaker[0], corpus.start[0]) == (conversation, speaker, start)
    assert any("oracle" in note for note in corpus.notes) == oracle


def test_id_order_is_not_taken_for_time_order(read):
    keys = [
        f"P01_S01_{array}_KITCHEN.ENH-0000{time}-0000{time + 100}"
        for array, time in [("U02", 100), ("U02", 500), ("U05", 300)]
    ]
    assert read(utt2spk=[f"{key} P01" for key in keys]).start.tolist() == [1, 3, 5]


def test_each_microphones_copy_is_one_utterance(read):
    keys = [f"{who}_S03_KITCHEN.{ear}-0000100-0000200" for who in ("P09", "P10") for ear in "LR"]
    assert read(utt2spk=[f"{key} {key[:3]}" for key in keys]).originals().tolist() == [0, 0, 2, 2]


def test_speed_perturbed_copies_are_one_utterance(read):
    key = "sw02001-A_000090-000180"
    corpus = read(segments=[f"sp0.9-{key} sp0.9-sw02001-A 1.0 2.0", f"{key} sw02001-A 0.9 1.8"])
    assert corpus.originals().tolist() == [0, 0]


def test_times_in_segments_beat_those_in_ids(read):
    assert read(segments=["en_4156-A_000100-000200 en_4156-A 0.9 2.1"]).start.tolist() == [0.9]


def test_order_of_trust(read):
    segments = ["u1 left 3 4", "u2 right 1 2", "u3 left 5 6"]
    corpus = read(segments=segments)
    assert corpus.conversation.tolist() == corpus.speaker.tolist() == ["left", "left", "right"]

    corpus = read(reco2file_and_channel=["left call A", "right call B"])
    assert (corpus.keys, corpus.conversation.tolist()) == (["u2", "u1", "u3"], ["call"] * 3)
    assert corpus.speaker.tolist() == ["right", "left", "left"]

    corpus = read(utt2spk=["u1 ann", "u2 bo", "u3 ann"], conversations=["left Monday meeting"], speakers=["u3,cy"])
    assert corpus.conversation.tolist() == ["Monday meeting", "Monday meeting", "call"]
    assert corpus.speaker.tolist() == ["ann", "cy", "bo"]
    assert "conversations for 2 utterances, then reco2file_and_channel for 1" in corpus.notes[0]


@pytest.mark.parametrize(
    ("utt2spk", "speakers"),
    [
        (["ann_1 ann-01", "ann_2 ann-01", "ann_3 ann-02", "bo_1 bo-1"], ["ann", "ann", "ann", "bo"]),
        (["r_1 r-1", "r_2 r-2", "r_3 r-1", "r_4 r-1"], ["r-1", "r-2", "r-1", "r-1"]),  # they take turns
        (["r-1-a r-1", "r-1-b r-1", "r-2-a r-2", "r-2-b r-2"], ["r-1", "r-1", "r-2", "r-2"]),  # the ids name them
    ],
)
def test_chunks_are_joined_only_where_evident(read, utt2spk, speakers):
    segments = [f"{line.split()[0]} r {time} {time + 1}" for time, line in enumerate(utt2spk)]
    assert read(utt2spk=utt2spk, segments=segments).speaker.tolist() == speakers


def test_without_conversations_nobody_hears_a_stranger(read):
    corpus = read(utt2spk=["a-1 a", "a-10 a", "a-2 a", "b-1 b"])
    assert (corpus.keys, corpus.conversation.tolist()) == (["a-1", "a-2", "a-10", "b-1"], ["a", "a", "a", "b"])
    assert "numbers in the ids" in corpus.notes[2]
    corpus = read(utt2spk=["x x", "y y"])
    assert len(corpus.conversations()) == 2 and "no context" in corpus.notes[0]


def test_a_file_an_utterance_gives_no_times_and_no_copies(read):
    keys = ["ann-1", "ann-3", "bo-2"]
    corpus = read(
        segments=[f"{key} {key} 0 2" for key in keys],
        utt2spk=[f"{key} {key[:-2]}" for key in keys],
        conversations=["ann talk", "bo talk"],
    )
    assert corpus.keys == ["ann-1", "bo-2", "ann-3"]
    assert np.isnan(corpus.start).all() and corpus.originals().tolist() == [0, 1, 2]


def test_an_unsorted_file_keeps_its_order(read):
    corpus = read(utt2spk=["z9 a", "b1 a"])
    assert corpus.keys == ["z9", "b1"] and "input's order" in corpus.notes[2]


def test_a_map_of_other_data_is_refused(read):
    with pytest.raises(InputError, match="other.*names no utterance"):
        read(utt2spk=["u1 a"], conversations=["other c"])


@pytest.mark.parametrize("key", ["AMI_ES2011a_H00_FEE041_0000900_0001800-{}", "ann-{}"])
def test_speed_perturbed_copies_under_any_ids(read, key):
    rows = [(speed, key.format(n), 9 * n) for speed in (0.9, 1.1) for n in (1, 2, 3) if (speed, n) != (0.9, 2)]
    corpus = read(
        segments=[f"sp{speed}-{key} sp{speed}-rec {at / speed:.2f} {(at + 5) / speed:.2f}" for speed, key, at in rows],
        utt2spk=[f"sp{speed}-{key} sp{speed}-ann" for speed, key, _ in rows],
    )
    assert corpus.originals().tolist() == [0, 0, 2, 3, 3] and corpus.start.round().tolist() == [9, 9, 18, 27, 27]
    assert (set(corpus.conversation.tolist()), set(corpus.speaker.tolist())) == ({"rec"}, {"ann"})


def test_copies_without_times(read):
    keys = sorted(prefix + key for prefix in ("", "rev1-", "sp0.9-") for key in ("ann-1", "ann-3", "bo-2"))
    corpus = read(utt2spk=[f"{key} {key[:-2]}" for key in keys], conversations=["ann talk", "bo talk"])
    corpus = replace(corpus, text=Text.from_rows([[]] * 9))
    for each in (corpus, Corpus.join([corpus, corpus]).take(np.arange(9, 18))):
        assert each.originals().tolist() == [0, 0, 0, 3, 3, 3, 6, 6, 6]
    assert corpus.speaker.tolist()[::3] == ["ann", "bo", "ann"]


def test_ids_that_merely_begin_like_copies_are_none(read):
    corpus = read(segments=["rev1_a rev1_call 0 1", "rev1_b rev1_call 2 3", "rev2_a rev2_call 0 1"])
    assert corpus.originals().tolist() == [0, 1, 2] and len(corpus.conversations()) == 2


def test_utt2uniq_names_copies_but_not_the_pieces_of_one_utterance(read):
    corpus = read(
        segments=["u-1 r 0 1", "u-1-noisy noisy 0.1 1.1", "u-2 r 1 2", "u-2-noisy noisy 1.1 2.1"],
        utt2uniq=["u-1 u", "u-1-noisy u", "u-2 u", "u-2-noisy u"],
    )
    assert corpus.originals().tolist() == [0, 0, 2, 2] and set(corpus.conversation.tolist()) == {"r"}


@pytest.mark.parametrize("recording", ["P0{}_S01", "room{}"])
def test_ids_like_chimes_do_not_overrule_segments(read, recording):
    keys = [(f"P0{n}_S01-0000{at}00-0000{at}90", n, at) for n in (1, 2, 3) for at in (1, 2)]
    corpus = read(
        segments=[f"{key} {recording.format(n)} {at} {at}.9" for key, n, at in keys],
        utt2spk=[f"{key} person{n}" for key, n, _ in keys],
    )
    assert len(corpus.conversations()) == 3 and corpus.speaker[0] == "person1"
