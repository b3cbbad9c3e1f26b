import json

import pytest
from click.testing import CliRunner

from rescorer.cli.wer import wer
from rescorer.errors import InputError
from rescorer.formats.corpora import read_corpus
from rescorer.formats.transcripts import Hypotheses
from tests.formats.decodes.helpers import put, rescore

REF = "id\tconversation\tspeaker\tstart\tend\ttext\nu1\tm\tann\t0\t2\ta b\nu2\tm\tbo\t3\t4\tc\n"
SYMBOLS = ["<eps>", "a", "b", "c"]
LATTICES = "u1\n0 1 1 1,0,\n0 1 3 0,20,\n1 2 2 0,0,\n2\n\nu2\n0 1 3 0,0,\n1\n\n"
LISTS = [("u1", "a b", -1), ("u1", "c b", -2), ("u2", "c", -1)]


def lines(layout):
    return "".join(layout.format(*row) + "\n" for row in LISTS)


def slf(key, *words):
    links = "".join(f"J={n} S={n} E={n + 1} W={word} a=-1 l=-1\n" for n, word in enumerate(words))
    nodes = "".join(f"I={n}\n" for n in range(len(words) + 1))
    return f"VERSION=1.0\nUTTERANCE={key}\nN={len(words) + 1} L={len(words)}\n{nodes}{links}"


DECODES = {
    "lattices.txt": LATTICES,
    "decode": {"lat.1.gz": LATTICES, "num_jobs": "1"},
    "nbest": {"text": "u1-1 a b\nu1-2 c b\nu2-1 c\n"}
    | dict.fromkeys(["lm_cost", "ac_cost"], "u1-1 1\nu1-2 2\nu2-1 1\n"),
    "slf": {"u1.slf": slf("u1", "a", "b"), "u2.slf": slf("u2", "c")},
    "srilm": {"u1.nbest": "-1 -1 2 a b\n-2 -2 2 c b\n", "u2.nbest": "-1 -1 1 c\n"},
    "loose.jsonl": lines('{{"id": "{}", "text": "{}", "score": {}}}'),
    "table.csv": "id,text,score\n" + lines("{},{},{}"),
    "table.txt": "id\thyp\tscore\n" + lines("{}\t{}\t{}"),
    "beams.tsv": lines("{}\t{}\t{}"),
    "columns": "u1-1 -1 | a b\nu1-2 -2 | c b\nu2-1 -1 | c\n",
}


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(name, content):
        for inner, text in content.items() if isinstance(content, dict) else [("", content)]:
            put(tmp_path / name / inner, text)
        return tmp_path / name

    run("ref.tsv", REF)
    return run


def scored(*arguments):
    done = CliRunner().invoke(wer, [*map(str, arguments), "--json"], catch_exceptions=False)
    result = json.loads(done.stdout)
    return result["errors"], result["words"]


@pytest.mark.parametrize("name", DECODES)
def test_a_decode_is_read_before_and_after_rescoring(write, tmp_path, name):
    source, references = write(name, DECODES[name]), read_corpus("ref.tsv")
    assert list(Hypotheses(source, SYMBOLS).paired_with(references).text) == [["a", "b"], ["c"]]
    if name != "slf":  # the stand-in for a model adds a cost to "a"
        out = rescore(source, tmp_path / f"new-{name}", SYMBOLS)
        corpus = Hypotheses(out, SYMBOLS).as_corpus(tmp_path / "ref.tsv")
        assert (list(corpus.text), corpus.speaker.tolist()) == ([["c", "b"], ["c"]], ["ann", "bo"])


@pytest.mark.parametrize("name", DECODES)
def test_a_decode_has_no_corpus_path_unless_it_holds_its_best_paths(write, tmp_path, name):
    source = write(name, DECODES[name])
    assert Hypotheses(source).corpus_path() is None
    assert Hypotheses(tmp_path / "ref.tsv").corpus_path() == tmp_path / "ref.tsv"
    if source.is_dir():
        best = put(source / "best.txt", "u1 a b\nu2 c\n")
        assert Hypotheses(source).corpus_path() == best


def test_lattices_take_lang_and_an_acoustic_scale(write):
    write("lang", {"words.txt": "".join(f"{word} {n}\n" for n, word in enumerate(SYMBOLS))})
    write("decode", DECODES["decode"])
    assert scored("ref.tsv", "decode", "--lang", "lang") == (0, 3)
    write("decode", {"best.txt": "u1 a b\nu2 c\n"})
    assert scored("ref.tsv", "decode", "--lang", "lang", "--acoustic-scale", 0.01) == (1, 3)
    assert scored("ref.tsv", f"ark:{write('ark', LATTICES)}", "--lang", "lang") == (0, 3)


def test_lists_carry_their_speakers_and_pieces_are_joined(write):
    record = {"id": "u", "speaker": "ann", "start": 2, "nbest": [{"text": "▁sh all ▁we", "score": -1}]}
    corpus = Hypotheses(write("in.jsonl", json.dumps(record))).as_corpus()
    assert (list(corpus.text), corpus.speaker[0], corpus.start[0]) == ([["shall", "we"]], "ann", 2)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("u1 count 1, 2\nu2 c\n", ["count", "1,", "2"]),
        ("u1\n\nu2 c\n", []),
        ("id,speaker,text,confidence\nu1,ann,a,0.5\nu2,bo,c,0.9\n", ["a"]),
    ],
)
def test_transcripts_are_not_taken_for_decodes(write, content, words):
    assert list(Hypotheses(write("hyp", content)).as_corpus().text) == [words, ["c"]]


def test_a_manifest_is_both_ref_and_hyp(write):
    path = write("m.json", json.dumps({"audio_filepath": "u.wav", "duration": 2, "text": "a b", "pred_text": "a c"}))
    assert scored(path, path) == (1, 2)


@pytest.mark.parametrize("start", [1, 100])
def test_a_ctm_of_utterance_ids_as_references(write, start):
    write("ref.ctm", f"u1 1 0 0.5 a\nu1 1 {start + 1} 0.5 b\nu2 1 0 0.5 c\n")
    assert scored("ref.ctm", write("hyp", "u1 a b\nu2 d\n")) == (1, 3)


def whisper(*segments):
    return json.dumps({"segments": [dict(zip(("id", "start", "text", "speaker"), s, strict=False)) for s in segments]})


def test_whispers_segments_are_matched_by_their_words_not_their_numbers(write):
    write("one.json", whisper((0, 0, " A!"), (1, 1, " B c?")))
    write("two.json", whisper((0, 0, " A b."), (1, 3, " C.")))
    assert scored("ref.tsv", "one.json") == scored(write("m.json", whisper((0, 0, "A! B c?"))), "ref.tsv") == (0, 3)
    assert scored("one.json", "two.json", "--strip-punctuation") == (0, 3)


def test_whispers_segments_with_lists(write):
    segment = {"id": 0, "start": 0, "end": 4, "nbest": [{"text": "a b c", "score": -1}, {"text": "a", "score": -2}]}
    assert scored("ref.tsv", write("x.json", json.dumps({"segments": [segment]}))) == (0, 3)


def test_a_diarisers_labels_lead_to_cpwer(write):
    with pytest.raises(InputError, match="SPEAKER_00.*cpWER"):
        scored("ref.tsv", write("x.json", whisper((0, 0, "a b c", "SPEAKER_00"))))


def test_one_jobs_output_needs_a_mode(write, kaldi):
    write("ref", "".join(f"u{n} a b\n" for n in range(9)))
    write("job", "u0 a c\nu1 a b\n")
    with pytest.raises(InputError, match="lacks 7 of 9 .* --mode present"):
        scored("ref", "job")
    for mode in ("present", "all"):
        errors, words = scored("ref", "job", "--mode", mode)
        assert f"[ {errors} / {words}," in kaldi(f"compute-wer --text --mode={mode} ark:ref ark:job").decode()
    assert scored("ref", "ref", "job", "--mode", "present") == (0, 4)
    with pytest.raises(InputError, match="lacks 1 of 2"):
        scored("ref.tsv", "job", "--mode", "strict")


def test_ids_with_spaces_match_across_tables_lists_and_maps(write):
    write("data.csv", "id,text\ncall 1 a,yes\ncall 1 b,no\n")
    write("lists.csv", "id,text,score\ncall 1 a,yes,-1\ncall 1 a,yeah,-2\ncall 1 b,now,-1\n")
    assert scored("data.csv", "lists.csv") == (1, 2)
    speakers = write("speakers", "call 1 a\tann\ncall 1 b\tbo\n")
    assert read_corpus("data.csv", utt2spk=speakers).speaker.tolist() == ["ann", "bo"]


def test_an_acoustic_scale_outranks_the_best_paths_of_lists_too(write):
    costs = {"lm_cost": "u1-1 1\nu1-2 2\nu2-1 0\n", "ac_cost": "u1-1 5\nu1-2 0\nu2-1 0\n"}
    write("lists", {"text": "u1-1 a b\nu1-2 c b\nu2-1 c\n", "best.txt": "u1 a b\nu2 c\n"} | costs)
    assert scored("ref.tsv", "lists") == (0, 3) and scored("ref.tsv", "lists", "--acoustic-scale", 1) == (1, 3)


@pytest.mark.parametrize("first", ["u1 it costs 1,000", "u1\t25", "u1 Well, 25"])
def test_text_that_ends_in_numbers_is_not_taken_for_nemos_beams(write, first):
    write("hyp", f"{first}\nu2 about 25\n")
    assert scored("hyp", "hyp")[0] == 0
