import json
import os
import re
import shutil
import subprocess

import pytest

FILES = {
    "data/text": "a-1 hello there\na-2 uh good bye\nb-1 yes\n",
    "data/utt2spk": "a-1 ann\na-2 ann\nb-1 bo\n",
    "data/segments": "a-1 left 0 2\na-2 left 4 6\nb-1 right 2 3\n",
    "data/reco2file_and_channel": "left call A\nright call B\n",
    "out/best.txt": "a-1 HELLO their\na-2 good bye\nc-1 stray\n",
    "hyp.trn": "hello their (A-1)\ngood bye (a-2)\n",
    "file.ctm": "call 1 0.1 0.5 hello\ncall 1 1.0 0.5 their\ncall 1 3.0 0.5 good\ncall 1 7.0 0.5 bye\n",
    "recording.ctm": "left 1 0.1 0.5 hello\nleft 1 1.0 0.5 their\nleft 1 4.0 0.5 good\nleft 1 5.0 0.5 bye\n",
    "utterance.ctm": "a-1 1 0.1 0.5 hello\na-1 1 1.0 0.5 their\na-2 1 0.0 0.5 good\na-2 1 1.0 0.5 bye\n",
    "hyp.json": '[{"session_id": "call", "speaker": "ann", "start_time": 0, "words": "hello their good bye"}]',
    "nbest": "a-1-1 hello\n",
    "ids": "a-1 17 4\n",
    "fillers": "uh\r\num\r\n",
}


@pytest.fixture
def wer(cli, tmp_path):
    for name, content in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    return lambda *arguments, **options: cli("wer", *arguments, cwd=tmp_path, **options)


@pytest.mark.parametrize("hypotheses", ["out", "hyp.trn", "file.ctm", "recording.ctm", "utterance.ctm", "hyp.json"])
def test_a_missing_utterance_is_deleted(wer, hypotheses):
    done = wer("data", hypotheses)
    assert done.stdout.splitlines()[:3] == [
        "%WER 50.00 [ 3 / 6, 0 ins, 2 del, 1 sub ]",
        "%SER 100.00 [ 3 / 3 ]",
        "Scored 3 sentences, 1 not present in hyp.",
    ]
    assert "b-1" in done.stderr and ("c-1" in done.stderr) == (hypotheses == "out")


def test_json_with_two_hypotheses(wer):
    result = json.loads(wer("data", "out", "data/text", "--json", "--ignore", "fillers").stdout)
    assert (result["wer"], result["errors"], result["words"], result["hyp2"]["errors"]) == (40, 2, 5, 0)
    assert {name: part["wer"] for name, part in result["speakers"].items()} == {"ann": 25, "bo": 100}
    assert result["comparison"]["difference"] == -40


@pytest.mark.parametrize("systems", [("plain", "marked"), ("marked", "plain")])
def test_two_systems_are_scored_by_the_same_rules(cli, tmp_path, systems):
    for name, words in {"ref": "Yes, go on.", "marked": "Yes. Go on!", "plain": "yes go on"}.items():
        (tmp_path / name).write_text(f"u1 {words}\n")
    result = json.loads(cli("wer", "ref", *systems, "--json", cwd=tmp_path).stdout)
    assert result["errors"] == result["hyp2"]["errors"] == 0


def test_characters_by_speaker(wer):
    output = wer("data", "out", "--cer", "--by", "speaker", "--ignore", "uh,yes").stdout
    assert output.startswith("%CER 11.76 [ 2 / 17,") and re.search(r"^ann +11.76 +2 +17 ", output, re.MULTILINE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("out data", "swap"),
        ("out/best.txt data/text", "swap"),
        ("data/text nbest", r"nbest: its ids \(a-1-1\) match none"),
        ("data/text file.ctm", "its recordings"),
        ("data ids", "int2sym"),
        ("data .", "no decode directory"),
    ],
)
def test_mistakes_get_one_line(wer, arguments, message):
    [line] = wer(*arguments.split(), ok=False).stderr.splitlines()
    assert re.search(message, line)


@pytest.mark.skipif(not shutil.which("sclite"), reason="sclite is not on PATH")
@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [
        ("trn/sctk/csrnab.ref", "trn/sctk/csrnab.hyp"),
        ("stm/sctk/test.cantonese.stm", "ctm/sctk/test.cantonese.ctm"),
        ("stm/sctk/lvc_ref.stm", "ctm/sctk/lvc_hyp.ctm"),
    ],
)
def test_totals_equal_sclites(cli, shared, tmp_path, reference, hypothesis):
    ref, hyp = shared / "formats" / reference, tmp_path / "hyp"
    # sclite picks the best of a hypothesis's alternatives, and we the first, so both get only that one.
    first = re.sub(
        rb"(?m)^.*<ALT>(?s:.*?)<ALT_END>.*\n|^.*<ALT_BEGIN>.*\n", b"", (shared / "formats" / hypothesis).read_bytes()
    )
    hyp.write_bytes(first)
    command = [
        "sclite",
        "-r",
        ref,
        reference[:3],
        "-h",
        hyp,
        hypothesis[:3],
        *["-i", "wsj", "-D", "-e", "utf-8", "-o", "rsum", "stdout"],
    ]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    utterances, words, _, _, _, _, errors = map(int, re.findall(r"\d+", re.search(r"\| *Sum .*", table)[0])[:7])
    result = json.loads(cli("wer", ref, hyp, "--json").stdout)
    assert (result["utterances"], result["words"], result["errors"]) == (utterances, words, errors)


@pytest.mark.skipif(not shutil.which("sclite"), reason="sclite is not on PATH")
def test_optional_words_fragments_and_labels_count_as_in_sclite(cli, tmp_path):
    pairs = [
        ("let us go", "let (%hesitation) us go"),
        ("let us go", "let (us) go"),
        ("let us go", "let (it) go"),
        ("a (wi-) window", "a wide window"),
        ("a (wi-) window", "a window"),
        ("a (wi-) window", "a big window"),
        ("<cough> go on", "go on"),
        ("<unk> go on", "go on"),
    ]
    stm = [f"f A s{n} {10 * n} {10 * n + 9} {said}\n" for n, (said, _) in enumerate(pairs)]
    ctm = [f"f A {10 * n + i} 1 {word}\n" for n, (_, heard) in enumerate(pairs) for i, word in enumerate(heard.split())]
    (tmp_path / "r.stm").write_text("".join(stm))
    (tmp_path / "h.ctm").write_text("".join(ctm))
    command = ["sclite", "-r", "r.stm", "stm", "-h", "h.ctm", "ctm", "-D", "-F", "-o", "rsum", "stdout"]
    table = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    rows = {name: list(map(int, re.findall(r"\d+", row))) for name, row in re.findall(r"\| +(s\d) (.*)", table)}
    ours = json.loads(cli("wer", "r.stm", "h.ctm", "--json", cwd=tmp_path).stdout)["speakers"]
    assert {name: (r[1], r[6]) for name, r in rows.items()} == {
        name: (r["words"], r["errors"]) for name, r in ours.items()
    }


def test_whispers_lists_after_the_english_normaliser(cli, shared):
    files = (shared / f"bench/whisper/dev.{ending}.gz" for ending in ("tsv", "jsonl"))
    assert cli("wer", *files, "--normalise", "english").stdout.startswith("%WER 14.81 [ 2681 / 18101,")


def test_transcripts_are_scored_without_loading_numba(wer):
    imports = wer("data", "out", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "kaldialign" in imports and "numba" not in imports and "whisper" not in imports
