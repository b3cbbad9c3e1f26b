import gzip
import re

import pytest

from rescorer.formats.decodes import kaldi_archive, kaldi_entries
from rescorer.formats.symbols import read_symbols
from tests.formats.decodes.helpers import (
    ARC_TYPES,
    COMPACT,
    MIXED,
    MIXED_PATHS,
    PATHS,
    PLAIN,
    STATES,
    binary_lattice,
    put,
    read,
    refusal,
    rescore,
    unchanged,
    with_new_costs,
)


def archive(tmp_path, content):
    return f"ark:{put(tmp_path / 'in.ark', content.replace(' / ', chr(10)) if isinstance(content, str) else content)}"


@pytest.mark.parametrize("form", ["", "ark:", "ark,t:"])
def test_all_forms_in_one_archive_are_read_and_written(tmp_path, form):
    source = archive(tmp_path, MIXED)
    assert read(source) == MIXED_PATHS
    rescore(source, f"{form}{tmp_path}/out")
    after = read(tmp_path / "out")
    assert after == with_new_costs(MIXED_PATHS) and list(after) == list(MIXED_PATHS)
    assert (tmp_path / "out").read_bytes().count(b"vector") == {"": 4, "ark:": 6, "ark,t:": 0}[form]


@pytest.mark.parametrize("chunk, arcs", [(1, 8), (7, 8), (100, 16), (333, 1000)])
def test_chunks_may_end_anywhere(tmp_path, monkeypatch, chunk, arcs):
    monkeypatch.setattr(kaldi_archive, "CHUNK_BYTES", chunk)
    monkeypatch.setattr(kaldi_archive, "BATCH_ARCS", arcs)
    wide = "w \n" + "0 1 1 1,1,\n" * 50 + "1\n\n"
    expected = MIXED_PATHS | {"w": [("a", 1, 1)] * 50}
    assert read(rescore(archive(tmp_path, MIXED + wide.encode()), tmp_path / "out")) == with_new_costs(expected)


@pytest.mark.parametrize("form", ["ark:", "ark,t:"])
def test_kaldi_finds_the_same_paths_and_transition_ids(tmp_path, kaldi, form):
    def linear(source):
        nbest = f"lattice-to-nbest --n=9 {source} ark:-"
        kaldi(f"cd {tmp_path}; {nbest} | nbest-to-linear ark:- ark,t:ali ark,t:words ark,t:graph ark,t:acoustic")
        columns = [(tmp_path / name).read_text().splitlines() for name in ("words", "ali", "acoustic")]
        return sorted([line.split()[1:] for line in row] for row in zip(*columns, strict=True))

    singles = [binary_lattice(kind, STATES, 2, kind) for kind in ARC_TYPES[:2]]
    source = archive(tmp_path, b"".join(singles) + f"t1 \n{COMPACT}t2 \n{PLAIN}".replace(",600", ",600_1_22").encode())
    rescore(source, f"{form}{tmp_path}/out")
    assert linear(f"ark:{tmp_path}/out") == linear(source) and len(linear(source)) == 16
    for options in ("ark:-", "ark,t:-", "--write-compact=false ark:-", "--write-compact=false ark,t:-"):
        *flags, out = options.split()
        copied = put(tmp_path / "copy", kaldi(f"lattice-copy {' '.join(flags)} ark:{tmp_path}/out {out}"))
        assert read(copied) == with_new_costs(read(source))


def test_public_binary_lattices_are_equivalent_after_a_round_trip(tmp_path, shared, kaldi):
    folder = shared / "formats/kaldi_lattice_binary/punjabi"
    for path in folder.glob("*.gz"):
        for form in ("ark:", "ark,t:"):
            (tmp_path / "out").unlink(missing_ok=True)
            rescore(path, f"{form}{tmp_path}/out", read_symbols(folder / "words.txt"), unchanged)
            report = kaldi(f"lattice-equivalent ark:{tmp_path}/out 'ark:gunzip -c {path}|' 2>&1")
            assert re.search(rb"Done (80|160) lattices, \1 were equivalent", report)


def test_public_lattices_with_words_keep_every_arc(tmp_path, shared):
    def arcs(path):
        lines = [line.split() for line in path.read_text().splitlines()]
        weights = [(line[2], *line[3].split(",")) for line in lines if len(line) == 4]
        return sorted((word, float(graph), float(acoustic), ids) for word, graph, acoustic, ids in weights if ids)

    source = shared / "formats/kaldi_lattice_text/ami_orean/1.lat"
    assert arcs(rescore(source, tmp_path / "out", None, unchanged)) == arcs(source)


@pytest.mark.parametrize(
    "vary",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: b"\n\n" + data.replace(b"\n\n", b"\n \n\n"),
        lambda data: data.replace(b" \n", b"\n"),
        lambda data: data.replace(b" ", b" \t "),
        lambda data: data[:-1],
        lambda data: data[:-2],
        gzip.compress,
    ],
)
def test_text_as_editors_save_it(tmp_path, vary):
    path = put(tmp_path / "in", vary(f"u \n{COMPACT}v \n0 1 2\n1\n\n".encode()))
    assert read(path) == {"u": PATHS, "v": [("b", 0, 0)]}


def test_words_as_labels_pass_through_byte_for_byte(tmp_path):
    source = archive(tmp_path, b"u\n0 1 <s> 1,0,\n1 2 caf\xe9 1,1,3\n2 3 10\n3 4 a\n4\n\nv\n0 1 2\n1\n\n")
    expected = {"u": [("caf\udce9 10 a", 2, 1)], "v": [("2", 0, 0)]}
    assert read(source, None) == read(source) == expected
    rescore(source, f"ark:{tmp_path}/out")
    assert read(tmp_path / "out") == with_new_costs(expected)
    assert b"\t<s>\t1,0,\n1\t2\tcaf\xe9\t1,1,3\n" in (tmp_path / "out").read_bytes()


@pytest.mark.parametrize("form", ["ark:", "ark,t:"])
def test_empty_lattices_pass_through_with_a_warning(tmp_path, caplog, form):
    text = b"u \n0 1.5,2,3_4\n\nempty \n\nno_final \n0 1 1 1,1,\n1 Infinity,Infinity,\n\n"
    rescore(archive(tmp_path, text + binary_lattice("none", [], -1)), f"{form}{tmp_path}/out")
    assert "empty" in caplog.text and "none" in caplog.text
    assert read(tmp_path / "out") == {"u": [("", 1.75, 2)], "empty": [], "no_final": [], "none": []}


def test_sentence_marks_are_no_words_but_keep_their_ids(tmp_path):
    source = archive(tmp_path, "u / 0 1 6 / 1 2000000000 1 / 2000000000 2 7 / 2 /  / ")
    assert read(source) == {"u": [("a", 0, 0)]}
    assert [line.split()[2] for line in rescore(source, tmp_path / "out").read_text().split("\n")[1:4]] == list("617")


@pytest.mark.parametrize(
    "content, message",
    [
        ("u / 2 0 4 1,1, / 0 1 1 1,1, / 1 2 1 / 1 /  / ", "lattice of u has a cycle"),
        ("u / 0 /  / u / 0 /  / ", "u occurs twice"),
        ("u / 0 /  / v / 0 1 99 1,1, / 1 /  / ", "utterance v: word id 99 is not in words.txt"),
        ("u / 0 1 1 BadNumber,1, / 1 /  / ", "not a number"),
        ("u / 0 1 1 -Infinity,1, / 1 /  / ", "minus infinity"),
        ("u / 0 1 1 1,1,3_x / 1 /  / ", "'0 1 1 1,1,3_x'"),
        ("u / 0 1 1 1,5,1,5,3 / 1 /  / ", "'0 1 1 1,5,1,5,3'"),
        ("u / 0 1 1 1,1, / 1 2 3 1 1,1 / 2 /  / ", "'1 2 3 1 1,1'"),
        ("u / 0 1 1 / 1 / v / 0 /  / ", "add a blank line"),
        ("u / 0 1 1 / 1 / 1 2,2, /  / ", "two final weights"),
        ("u / 0 1 1 / 0 2 1 / 1", "cut short"),
        ("u / 0 /  / v", "cut short"),
        (b"u \0BFM \x04\x01\0\0\0\x04\x01\0\0\0\0\0\0\0", "'u' is not a lattice"),
        ("u  [ /  1 2 3 ] / ", "'u' is not a lattice"),
        (binary_lattice("u", STATES, 2, "standard"), "another kind of FST"),
        (binary_lattice("u", STATES, 4), "damaged"),
        (binary_lattice("u", [(None, [(1, (1, 1, []), 1)])]), "damaged"),
        (binary_lattice("u", [(None, [(-1, (1, 1, []), 0)])]), "damaged"),
        (binary_lattice("u", [((0, 0, []), [])])[:-8] + (2**40).to_bytes(8, "little"), "damaged"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    assert message in refusal(archive(tmp_path, content))


def test_word_ids_need_a_table_that_has_them(tmp_path):
    assert "give --lang" in refusal(archive(tmp_path, MIXED), None)
    assert "word id 2 is not in words.txt" in refusal(archive(tmp_path, MIXED), ["<eps>", "a", "", "c"])


@pytest.mark.parametrize("arc_type", ARC_TYPES)
def test_a_binary_lattice_cut_anywhere_is_refused(tmp_path, arc_type):
    whole = binary_lattice("utt", STATES, 2, arc_type)
    for size in range(1, len(whole), 3):
        assert "cut short" in refusal(archive(tmp_path, whole[:size]))


def test_a_lattice_above_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(kaldi_archive, "CHUNK_BYTES", 64)
    monkeypatch.setattr(kaldi_entries, "MAX_LATTICE_BYTES", 256)
    assert "above the limit" in refusal(archive(tmp_path, "u / " + "0 1 1 / " * 100))
