import contextlib
import csv
import gzip
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rescorer.conversation.corpus import Corpus, Utterance
from rescorer.errors import InputError
from rescorer.formats import fields
from rescorer.formats.corpora import read_corpus
from rescorer.formats.table import format_table, write_table

ROWS = [("m", "ann", 0.5, 1.25, "déjà vu"), ("m", "bo", 1234.5, 1235.0, "はい")]
TABLE = "conversation\tspeaker\tstart\tend\ttext\nm\tbo\t1234.5\t1235\tはい\nm\tann\t0.5\t1.25\tdéjà vu\n"
SEGLST = [dict(zip(["session_id", "speaker", "start_time", "end_time", "words"], row, strict=True)) for row in ROWS]
LHOTSE = [
    {
        "id": who,
        "recording_id": m,
        "speaker": who,
        "start": start,
        "duration": end - start,
        "channel": [0],
        "text": text,
    }
    for m, who, start, end, text in ROWS
]
STM = """;; a comment
m 1 ann 0.5 1.25 <O,F> { déjà / @ } (vu)
m 1 x 2 3 IGNORE_TIME_SEGMENT_IN_SCORING
m 1 bo 1234.5 1235 はい
"""
CTM = "m A 0.5 0.25 a 0.9\nm B 0.6 0.2 yes\nm A 0.8 0.2 b;tag\nm A 2.0 0.5 c\n"
DIRECTORY = {
    "text": "u1 はい\nu2 déjà vu\n",
    "segments": "u1 m 1234.5 1235\nu2 m 0.5 1.25\n",
    "utt2spk": "u1 bo\nu2 ann\n",
    "utt2act": "u2 statement\n",
}
SAME_CORPUS = {
    "plain.tsv": TABLE,
    "windows.txt": "\ufeff" + TABLE.replace("\n", "\r\n"),
    "mac.txt": TABLE.replace("\n", "\r"),
    "commas.csv": TABLE.replace("\t", ", "),
    "german.csv": TABLE.replace("\t", ";").replace(".", ",").replace("1234", "1.234"),
    "quoted.csv": "".join('"' + line.replace("\t", '","') + '"\n' for line in TABLE.replace(".", ",").splitlines()),
    "titled.tsv": "My meetings\n\n"
    + TABLE.replace("conversation\tspeaker\tstart", "Meeting ID\tSPEAKER\tStart (s)")
    + "\t\t\t\t\n",
    "total.tsv": TABLE + "Total\t\t1235\t1236.25\t\n",
    "joined.tsv": TABLE.replace("m\tann", TABLE.splitlines()[0] + "\nm\tann"),
    "merged_cells.tsv": TABLE.replace("m\tann", "\tann"),
    "clock.tsv": TABLE.replace("1234.5", "0:20:34.5"),
    "copied.tsv": TABLE.replace(" ", "\N{NO-BREAK SPACE}"),
    "m.tsv": TABLE.replace("conversation\t", "").replace("m\t", ""),
    "a.stm": STM,
    "stm_by_content": STM,
    "a.seglst.json": json.dumps(SEGLST, indent=1),
    "lhotse": "\n".join(map(json.dumps, LHOTSE)),
}


def rows_of(corpus):
    parts = corpus.conversation.tolist(), corpus.speaker.tolist(), corpus.start, corpus.end, map(" ".join, corpus.text)
    return list(zip(*parts, strict=True))


@pytest.fixture(params=["small", "large"])
def write(request, tmp_path, monkeypatch):
    """Write a file or a directory of files. Each test runs with words cut by Python and by the kernel."""
    monkeypatch.setattr(fields, "_is_worth_compiling", lambda data: request.param == "large")

    def run(name, content):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        if isinstance(content, dict):
            for inner, text in content.items():
                run(f"{name}/{inner}", text)
        else:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return run


@pytest.mark.parametrize("name", SAME_CORPUS)
def test_every_form_gives_the_same_corpus(write, name):
    assert rows_of(read_corpus(write(name, SAME_CORPUS[name]))) == ROWS


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n"),
        lambda text: text.replace(" ", "\t").replace(".", ",").rstrip(),
        lambda text: text if "vu" in text or "stat" in text else text.replace(" ", ";"),
    ],
)
def test_data_directory(write, change):
    path = write("data", {name: change(text) for name, text in DIRECTORY.items()})
    corpus = read_corpus(path)
    assert (rows_of(corpus), corpus.keys, corpus.act.tolist()) == (ROWS, ["u2", "u1"], ["statement", ""])


def test_text_is_not_opened_unless_asked_for(write):
    path = write("data", DIRECTORY | {"text": b"\0 broken"})
    with_file = format_table(read_corpus(path, text=False))
    (path / "text").unlink()
    assert format_table(read_corpus(path, text=False)) == with_file


def test_an_utterance_that_other_files_lack_is_kept(write, caplog):
    corpus = read_corpus(write("data", DIRECTORY | {"text": DIRECTORY["text"] + "u3 more\n"}))
    assert corpus.keys == ["u2", "u1", "u3"] and "segments lacks u3" in caplog.text


def test_bytes_that_are_not_utf8_pass_through(write):
    corpus = read_corpus(write("text.gz", gzip.compress(b"u1 caf\xe9\nu2\n")))
    assert list(corpus.text) == [["caf\udce9"], []]


def test_stray_quotes_in_a_tab_separated_table_are_text(write):
    corpus = read_corpus(write("a.tsv", 'speaker\ttext\na\t"so she said\nb\tsix inch"\n'))
    assert list(corpus.text) == [['"so', "she", "said"], ["six", 'inch"']]


def test_kaldi_text_is_not_mistaken_for_ctm_or_trn(write):
    assert list(read_corpus(write("ids", "u1 4 5 6 7\nu2 4 5 6 8\n")).text)[1] == list("4568")
    assert read_corpus(write("ref", "u1 well (uh)\nu2 so (um)\n")).keys == ["u1", "u2"]


@pytest.mark.parametrize("line", ["u2 You can email, text, call, or write.", "u2 start ; stop ; end"])
@pytest.mark.parametrize("around", ["{}\n", "u1 hi\n{}\n", "{}\nu3 one, two, three, four\n"])
def test_kaldi_text_is_not_mistaken_for_a_table(write, line, around):
    corpus = read_corpus(write("ref.txt", around.format(line)))
    assert len(corpus) == around.count("\n") and corpus.text[corpus.keys.index("u2")] == line.split()[1:]


def test_a_table_may_begin_with_a_column_of_its_own(write):
    assert list(read_corpus(write("a.txt", "Row number,speaker,text\n1,ann,so long\n")).text) == [["so", "long"]]


@pytest.mark.parametrize("total", ["Total\t\t3.5\t", "TOTAL:\t\t\t2", "Sum\t\t3.5"])
def test_a_row_of_totals_under_the_ids_is_no_utterance(write, total):
    path = write("a.tsv", f"id\tspeaker\tduration\ttext\nu1\ta\t1\thi\nu2\t\t2.5\t\n{total}\n")
    assert read_corpus(path).keys == read_corpus(path, text=False).keys == ["u1", "u2"]
    assert len(read_corpus(write("b.tsv", "id\ttext\nu1\thi\ntotal\tso long\n"))) == 2


@pytest.mark.parametrize("name, content", [("text", "u1 {}\n"), ("a.tsv", "id\ttext\nu1\t{}\n"), ("a.trn", "{} (u1)")])
def test_only_ascii_white_space_ends_a_word(write, name, content):
    words = ["a\x1fb", "c\x85d", "e\u3000f"]
    for chosen in (words, words[:1]):
        assert list(read_corpus(write(name, content.format(" ".join(chosen)))).text) == [chosen]


def test_ctm_is_cut_at_pauses(write):
    corpus = read_corpus(write("words", CTM))
    assert rows_of(corpus) == [("m", "m-A", 0.5, 1, "a b"), ("m", "m-B", 0.6, 0.8, "yes"), ("m", "m-A", 2, 2.5, "c")]
    assert corpus.word_starts.tolist() == [0.5, 0.8, 0.6, 2]


def test_ctm_of_utterances_counts_from_their_starts(write):
    corpus = read_corpus(write("a.ctm", "sw02001-A_000100-000900 1 0.5 0.5 a\nsw02001-A_000100-000900 1 5 1 b\n"))
    assert rows_of(corpus) == [("sw02001", "sw02001-A", 1, 9, "a b")] and corpus.word_starts.tolist() == [1.5, 6]


def test_marks_stay_only_in_references(write):
    path = write("ref", "so {ok/okay} (uh) {laugh} (ann-1)\n(ann-2)\n")
    assert list(read_corpus(path).text) == [["so", "ok", "uh", "{laugh}"], []]
    assert " ".join(read_corpus(path, marks=True).text[0]) == "so { ok / okay } (uh) {laugh}"
    assert read_corpus(write("a.stm", "m 1 a 0 1 <unk> b\nm 1 a 1 2 c\n")).text[0] == ["<unk>", "b"]


def test_word_starts(write, caplog):
    path = write("a.tsv", "start\ttext\tword_starts\n3\ta b\t3 3.5\n1\tc\t\n2\td e\t2\n")
    assert read_corpus(path).word_starts is None
    np.testing.assert_array_equal(read_corpus(path, word_starts=True).word_starts, [np.nan] * 3 + [3, 3.5])
    assert "line 4" in caplog.text


@pytest.mark.parametrize("name", ["a.tsv.gz", "a.csv"])
def test_tables_round_trip(tmp_path, name):
    corpus = Corpus.from_utterances([Utterance("m, 1", "Ann Lee", '"a", b', 0.1, 2, "q"), Utterance("n", "bo", "")])
    write_table(corpus, tmp_path / name)
    assert format_table(read_corpus(tmp_path / name)) == format_table(corpus)
    assert read_corpus(tmp_path / name).text[0] == ['"a",', "b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", TABLE.replace("0.5", "soon"), "line 3: 'soon' is not a time"),
        ("a.tsv", TABLE.replace("1.25", "0.25"), "line 3: it ends at 0.25"),
        ("a.tsv", "start\ttext\n1,234\ta\n12\tb\n", "line 2: is the mark in 1,234 a decimal one"),
        ("a.tsv", TABLE.replace("text", "said"), "no column 'text'"),
        ("a.tsv", TABLE.partition("\n")[2], "no header"),
        ("a.tsv", TABLE + "m\tbo", "line 4: 2 cells under 5"),
        ("a.tsv", TABLE.encode("utf-16"), "UTF-16"),
        ("a.csv", "speaker,text\na,well, yes\n", "line 2: 3 cells under 2"),
        ("a.csv", 'speaker,text\na,"well\nb,yes\n', "line 2: .*quote the whole cell"),
        ("a.tsv", "id\ttext\nu\ta\nu\tb\n", "line 3: the id 'u' was used before"),
        ("a.txt", TABLE.partition("\n")[2], "give a table a header"),
        ("a.tsv", TABLE.replace("1.25", "1e300"), "line 3: .* is not a time"),
        ("a.txt", "", "no utterances"),
        ("a.ctm", "m A 1 0.1\n", "line 1: only 4 fields"),
        ("a.stm", "m 1 0.5 1.5 a b\n", "line 1: 'a' is not a time"),
        ("a.json", '[{"id": "u", "sampling_rate": 8000}]', "no segment has 'words' or 'text'"),
        ("a.json", "[1]", "segment 1: not a JSON object"),
        ("data", DIRECTORY | {"segments": "u1 m 1 2\n\nu2 m 1\n"}, "segments, line 3: 3 fields"),
        ("data", DIRECTORY | {"utt2spk": "other a\n"}, "utt2spk: its ids .* match none"),
        ("data", {"wav.scp": "m touch ran |\n"}, "no file 'text'"),
    ],
)
def test_bad_input_names_its_cause(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write(name, content))


@pytest.mark.parametrize("other", ["ZOË", "zoë.", "zoe\u0308", "bo"])
def test_names_that_look_alike_are_pointed_out(write, other):
    corpus = read_corpus(write("a.tsv", f"speaker\ttext\nzoë\thello\n{other}\tyes\n"))
    assert any("are taken as different speakers" in note for note in corpus.notes) == (other != "bo")


def test_stm_ids_do_not_depend_on_the_unscored_rows(write):
    path = write("a.stm", "m 1 A 0 1 a b\nm 1 A 1 2 IGNORE_TIME_SEGMENT_IN_SCORING\nm 1 B 2 3 c\n")
    plain, marked = (read_corpus(str(path), marks=marks) for marks in (False, True))
    assert list(plain.keys) == ["m-000001", "m-000002"]
    assert list(marked.keys) == ["m-000001", "m-000003", "m-000002"] and marked.text[2] == plain.text[1] == ["c"]


SAMPLES = SAME_CORPUS | {"a.ctm": CTM, "a.trn": "a { b / c } (s-1)\nd (s-2)\n"} | DIRECTORY
DAMAGE = st.sampled_from(
    [*(bytes([byte]) for byte in b'\t\n\r ,;"{}[]()/:-.09\xff\0\x1c'), b"", b"nan", b"1e999", b"null", b"\xe3\x80\x80"]
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(list(SAMPLES)),
    st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 3, 999]), DAMAGE), max_size=4),
)
def test_damaged_files_are_read_or_refused(write, name, edits):
    data = SAMPLES[name].encode()
    for share, lost, put in edits:
        at = int(share * len(data))
        data = data[:at] + put + data[at + lost :]
    path = write("data", DIRECTORY | {name: data}) if name in DIRECTORY else write(name, data)
    with contextlib.suppress(InputError):
        corpus = read_corpus(path, word_starts=True)
        assert len(set(corpus.keys)) == len(corpus) == len(corpus.text) == len(corpus.speaker.ids)
        assert not (corpus.end < corpus.start).any() and corpus.conversation.known().all()


@pytest.mark.parametrize("name", ["ami/acts.train", "icsi/acts.dev", "japanese/chat.dev"])
def test_public_tables(shared, name):
    path = shared / f"corpora/{name}.tsv.gz"
    with gzip.open(path, "rt", encoding="utf-8") as file:
        rows = [(r["conversation"], r["speaker"], r["text"]) for r in csv.DictReader(file, delimiter="\t")]
    assert sorted((c, s, text) for c, s, _, _, text in rows_of(read_corpus(path))) == sorted(rows)


@pytest.mark.parametrize(
    ("name", "conversations", "speakers", "words"),
    [
        ("kaldi_data_dir/mini_librispeech", 38, 38, 790),
        ("ctm/earnings21/4320211.ctm", 1, 1, 8950),
        ("ctm/sctk/lvc_hypc.ctm", 2, 4, 1736 - 9 - 3),  # less three sets of marks, and their second choices
        ("lhotse/ami/ES2011a_sups.jsonl.gz", 1, 4, 2473),
        ("lhotse/mini_librispeech/supervisions.jsonl.gz", 38, 38, 790),
        ("lhotse/fixture/supervision.json", 2, 3, 5),
        ("seglst/meeteval/ref.seglst.json", 2, 2, 92),
        ("stm/meeteval/ref.stm", 2, 2, 92),
        ("stm/sctk/mand_ref.stm", 1, 2, 37),
        ("trn/sctk/csrnab.hyp", 51, 51, 1420),
    ],
)
def test_other_programs_files(shared, name, conversations, speakers, words):
    corpus = read_corpus(shared / "formats" / name)
    assert (len(corpus.conversations()), len(set(corpus.speaker.ids)), len(corpus.text.ids)) == (
        conversations,
        speakers,
        words,
    )


def test_every_public_transcript_is_read(shared):
    paths = [path for kind in ("stm", "ctm", "trn", "seglst", "lhotse") for path in shared.glob(f"formats/{kind}/*/*")]
    assert paths
    for path in paths:
        plain, marked = read_corpus(path), read_corpus(path, marks=True)
        assert len(plain.text.ids) and set(plain.keys) <= set(marked.keys), path
        assert not any(word.startswith(("<O,", ";;", "<ALT", "IGNORE_")) for word in plain.text.words), path
