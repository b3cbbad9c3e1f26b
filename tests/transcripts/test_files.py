"""What `transcript` writes, read by the programs that it is for."""

import json
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer import InputError, read_corpus, transcript
from rescorer.cli import rescorer as command
from rescorer.conversation.segments import Segment, Word
from rescorer.formats.subtitles import srt_text, vtt_text
from tests.formats.decodes.helpers import put

MEETING = [
    ("Ann Lee", 0.5, 2.1, ["Shall we start?", "Shall we stat?"]),
    ("bo", 2.5, 2.9, ["Yes.", "Yes"]),
    ("bo", 4, 5, [""]),
    ("Ann Lee", 3661, 3663, ["<unk> is the budget", "<unk> is the budge it"]),
]


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    return subprocess.run([program, *map(str, arguments)], check=True, capture_output=True, text=True).stdout


def main(*arguments):
    command.main(list(map(str, arguments)), standalone_mode=False)


def test_the_command_writes_text_with_every_utterance(lists, tmp_path):
    main("transcript", lists(*MEETING), tmp_path / "out.TXT")
    assert (tmp_path / "out.TXT").read_text().splitlines() == [
        "[00:00:00] Ann Lee: Shall we start?",
        "[00:00:02] bo: Yes.",
        "[00:00:04] bo:",
        "[01:01:01] Ann Lee: <unk> is the budget",
    ]


def test_sclite_reads_the_ctm_and_the_stm(english, lists, tmp_path):
    stm, ctm = tmp_path / "out.stm", tmp_path / "out.ctm"
    transcript(lists(*MEETING), ctm, english)
    transcript(lists(("Ann Lee", 0.5, 2.1, ["shall we stop"]), ("bo", 2.5, 2.9, ["yes"]), *MEETING[2:]), stm, english)
    printed = run("sclite", "-r", stm, "stm", "-h", ctm, "ctm", "-o", "rsum", "stdout")
    counts = re.search(r"\| *Sum .*", printed)[0].replace("|", " ").split()
    assert counts[1:7] == ["4", "8", "7", "1", "0", "0"] and -9 < float(counts[-1]) < 1  # the last is the NCE
    assert list(read_corpus(stm).transcripts)[2:] == [[], ["<unk>", "is", "the", "budget"]]


def test_meeteval_scores_the_seglst_and_the_stm(english, lists, tmp_path):
    pytest.importorskip("simplejson")
    meeteval = pytest.importorskip("meeteval")
    said = [("A", 0, "Shall we stop?"), ("B", 2, "Yes."), ("A", 3661, "<unk> is the budget")]
    truth = [{"session_id": "monday", "speaker": s, "start_time": t, "end_time": t + 2, "words": w} for s, t, w in said]
    reference = str(put(tmp_path / "truth.json", json.dumps(truth)))
    transcript(lists(*MEETING), tmp_path / "out.json", english)
    transcript(lists(*MEETING[:3], ("Ann Lee", 3661, 3663, ["is the budget"])), tmp_path / "out.stm", english)
    for name, errors in (("out.json", 1), ("out.stm", 2)):
        found = meeteval.wer.api.cpwer(reference, str(tmp_path / name))["monday"]
        assert (found.errors, found.length) == (errors, 8)
    assert meeteval.wer.api.tcpwer(reference, str(tmp_path / "out.json"), collar=1)["monday"].errors == 1
    assert read_corpus(tmp_path / "out.json").speaker.tolist() == [row[0] for row in MEETING]


@pytest.mark.parametrize("form", ["srt", "vtt"])
def test_ffmpeg_reads_the_subtitles_and_markup_stays_text(form, tmp_path):
    texts = ["00:00:09,000 --> 00:00:10,000", "<b>bold</b> <unk>", r"{\an8}top a\Nb", "one\n\n2\nthree", "R&D &amp; <"]
    segments = [{"start": 2 * i, "end": 2 * i + 2, "text": text} for i, text in enumerate(texts)]
    segments.append({"start": 20, "end": 21, "text": "hello", "speaker": "<i>x\n\n--> y"})
    transcript(put(tmp_path / "in.json", json.dumps({"segments": segments})), tmp_path / f"out.{form}")
    events = re.findall("^Dialogue: (.*)", run("ffmpeg", "-i", tmp_path / f"out.{form}", "-f", "ass", "-"), re.M)
    assert [event.split(",")[1] for event in events] == [f"0:00:{at:02d}.00" for at in (0, 2, 4, 6, 8, 20)]
    shown = []
    for event in events:  # as a player shows it: braces hold commands, and \N breaks the line
        text = re.sub(r"(?<!\\)\{[^}]*\}", "", event.split(",", 9)[9]).replace(r"\N", "\n")
        shown.append(re.sub(r"\\([{}])|\u2060", r"\1", text).translate(str.maketrans("｛｝", "{}")))
    assert shown == [" ".join(text.split()) for text in texts] + ["<i>x --> y: hello" if form == "srt" else "hello"]


@given(st.lists(st.tuples(st.text("abc,.", min_size=1, max_size=12), st.sampled_from([0, 0, 0, 0.3, 3])), min_size=1))
def test_cues_are_short_and_lose_no_word(spoken):
    words, now = [], 0.0
    for text, pause in spoken * 5:
        words.append(Word(text, now, now + 0.4))
        now += 0.4 + pause
    segment = Segment("u", "monday", "Ann", 0, now, words, "monday", "1")
    for written, name in ((srt_text([segment]), "Ann: "), (vtt_text([segment]).replace("<v Ann>", ""), "")):
        cues = re.findall(r"00:(\d\d):([\d,.]+) --> 00:(\d\d):([\d,.]+)\n(.*?)\n\n", written, re.S)
        assert " ".join(cue[4] for cue in cues).split() == (name + segment.text).split()
        times = [60 * int(cue[at]) + float(cue[at + 1].replace(",", ".")) for cue in cues for at in (0, 2)]
        assert times == sorted(times) and all(0 < b - a < 7.01 for a, b in zip(times[::2], times[1::2], strict=True))
        assert all(cue[4].count("\n") < 2 and max(map(len, cue[4].split("\n"))) <= 42 for cue in cues)


def test_cues_end_at_sentences_and_text_without_spaces_is_cut_too(lists, tmp_path):
    first, second = "We have to decide on the colour today.", "Then we can talk about what the case should be made of."
    transcript(lists(("ann", 0, 6, [f"{first} {second}"]), ("bo", 10, 20, ["会議" * 40])), tmp_path / "out.vtt")
    cues = [cue.partition(">")[2].partition(">")[2] for cue in (tmp_path / "out.vtt").read_text().split("\n\n")[1:-1]]
    assert [" ".join(cue.split()) for cue in cues[:2]] == [first, second]
    assert "".join("".join(cues[2:]).split()) == "会議" * 40
    assert max(map(len, "\n".join(cues[2:]).split())) <= 21


def test_with_nothing_known_there_is_text_and_the_timed_formats_say_what_they_need(english, tmp_path):
    source = put(tmp_path / "in.json", '{"one": ["good morning", "good mourning"], "two": ["yes", "yet"]}')
    transcript(source, tmp_path / "out.txt", english)
    assert (tmp_path / "out.txt").read_text() == "one: good morning\ntwo: yes\n"
    transcript(source, tmp_path / "out.json", english)
    assert [each["words"] for each in json.loads((tmp_path / "out.json").read_text())] == ["good morning", "yes"]
    for form in ("srt", "vtt", "stm", "ctm"):
        with pytest.raises(InputError, match="needs times, and 2 utterances have none.*--data"):
            transcript(source, tmp_path / f"out.{form}", english)
        assert not (tmp_path / f"out.{form}").exists()


def test_subtitles_need_a_file_for_each_conversation(english, lists, tmp_path):
    source = lists(MEETING[0], (*MEETING[1], {"conversation": "../up"}))
    with pytest.raises(InputError, match=r"one conversation, and there are 2.*\{conversation\}.srt"):
        transcript(source, tmp_path / "out.srt", english)
    transcript(source, tmp_path / "out/{conversation}.srt", english)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["%2E.%2Fup.srt", "monday.srt"]
    assert (tmp_path / "out/%2E.%2Fup.srt").read_text() == "1\n00:00:02,500 --> 00:00:03,500\nbo: Yes.\n\n"


def test_a_second_microphones_copy_is_shown_once_but_scored_by_recording(english, lists, tmp_path):
    rows = [("ann", 1, 2, [text], {"recording_id": side}) for text, side in (("", "a"), ("yes", "b"), ("yeah", "c"))]
    source = lists(*rows, ("bo", 3, 3, ["no"], {"recording_id": "a"}), ("bo", 3, 3, ["never"], {"recording_id": "b"}))
    for form in ("txt", "ctm"):
        transcript(source, tmp_path / f"out.{form}", english)
    assert (tmp_path / "out.txt").read_text().split()[2::3] == ["yes", "no", "never"]
    fields = (tmp_path / "out.ctm").read_text().split()
    assert list(zip(fields[::6], fields[4::6], strict=True)) == [
        ("a", "no"),
        ("b", "yes"),
        ("b", "never"),
        ("c", "yeah"),
    ]


def test_speakers_from_an_rttm_label_the_text_and_serve_the_caches(english, lists, tmp_path):
    said = [["the kiln is hot"], ["what a nice day"], ["so the kiln is on", "so the kill is on"]]
    turns = "".join(f"SPEAKER monday 1 {3 * i} 2 <NA> <NA> {who} <NA> <NA>\n" for i, who in enumerate("aba"))

    def of(speakers, **options):
        rows = [(who, 3 * i, 3 * i + 2, texts) for i, (who, texts) in enumerate(zip(speakers, said, strict=True))]
        return transcript(lists(*rows), model=english, **options)

    diarised = of("xyy", rttm=put(tmp_path / "turns.rttm", turns))
    assert diarised == of("aba") and [each.words for each in diarised] != [each.words for each in of("xyy")]


@pytest.mark.parametrize("sure", ["probability", "score"])
def test_whispers_segments_are_converted_with_their_own_times(sure, tmp_path):
    words = [
        {"word": " Well", "start": 1.2, "end": 1.4, sure: 0.9},
        {"word": "-known.", "start": 1.4, "end": 2, sure: 0.5},
    ]
    segments = [{"start": 1, "end": 3, "text": " Well-known.", "words": words}, {"start": 1, "end": 3, "text": "So"}]
    if sure == "probability":  # WhisperX has no ids, and its score is that of an alignment
        segments = [each | {"id": number, "avg_logprob": -0.3} for number, each in enumerate(segments)]
    source = put(tmp_path / "talk.json", json.dumps({"segments": segments}))
    main("transcript", source, tmp_path / "out.ctm")
    expected = "talk 1 1.000 2.000 So\ntalk 1 1.200 0.800 Well-known" + " 0.500" * (sure == "probability") + "\n"
    assert (tmp_path / "out.ctm").read_text() == expected


def test_acts_cut_an_utterance_and_keep_its_words(lists, tmp_path):
    source = lists(("ann", 0, 4, ["I think the case should be yellow. What do you think?"]), ("bo", 5, 6, [""]))
    main("transcript", source, tmp_path / "out.json", "--acts")
    first, second, empty = json.loads((tmp_path / "out.json").read_text())
    assert (first["words"], second["words"]) == ("I think the case should be yellow.", "What do you think?")
    assert first["act"] != second["act"] and "act" not in empty
    assert 0 == first["start_time"] < first["end_time"] == second["start_time"] < second["end_time"] == 4
    assert len(second["word_confidences"]) == len(second["word_times"]) == 4


def test_a_word_with_a_close_rival_is_less_sure_and_other_spellings_are_no_rivals(english, lists):
    rows = [("ann", 0, 2, ["we need a red case", rival]) for rival in ("we need a green case", "We need a Red case.")]
    contested, agreed = (transcript(lists(row), model=english)[0].words for row in rows)
    assert min(contested, key=lambda word: word.confidence) is contested[3]
    assert contested[3].confidence < agreed[3].confidence - 0.15


def test_no_input_and_no_other_file_is_replaced(english, lists, tmp_path):
    source, out = lists(*MEETING), tmp_path / "out.json"
    for _ in range(2):
        transcript(source, out, english)
    for path, options, message in (
        (out, {"data": out}, "would replace the input"),
        (put(tmp_path / "notes.txt", "mine"), {}, "not known as an earlier transcript"),
        (tmp_path / "out.docx", {}, "ends in .txt, .srt"),
    ):
        with pytest.raises(InputError, match=message):
            transcript(source, path, english, **options)


def test_rescore_points_to_transcript(lists, tmp_path):
    put(tmp_path / "decode/num_jobs", "1\n")
    put(tmp_path / "decode/lat.1.gz", "u0\n0 1 yes 1,1,\n1\n\n")
    for source in (lists(*MEETING), tmp_path / "decode"):
        with pytest.raises(InputError, match="rescorer transcript"):
            main("rescore", "english", tmp_path / "lists.jsonl", source, tmp_path / "out.srt")


def test_our_seglst_converts_to_what_the_decode_gives(english, lists, tmp_path):
    direct = transcript(lists(*MEETING), tmp_path / "out.json", english)
    assert transcript(tmp_path / "out.json") == direct


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("call.wav", b"RIFF\0\0WAVE", "is a recording"), ("notes", "some words\n", "does not begin like")],
)
def test_what_is_no_recognisers_output_is_refused(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        transcript(put(tmp_path / name, content), tmp_path / "out.txt")


def test_no_record_without_a_list_vanishes(english, lists):
    source = lists(*MEETING[:2], ("bo", 4, 5, [], {"nbest": None}))
    assert [(each.key, bool(each.words)) for each in transcript(source, None, english)][1:] == [("u1", 1), ("u2", 0)]
    source.write_text(source.read_text().replace('"nbest": null', '"text": "Go on."'))
    with pytest.raises(InputError, match="no n-best list for u2"):
        transcript(source, None, english)
