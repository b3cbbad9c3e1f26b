import importlib
import json
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest

from rescorer.errors import InputError
from rescorer.formats.corpora import read_corpus
from rescorer.formats.table import write_table

RECIPE = Path(__file__).resolve().parents[2] / "recipes/ami"
ROOT = '<?xml version="1.0" encoding="ISO-8859-1"?><nite:root xmlns:nite="http://nite.sourceforge.net/">{}</nite:root>'
TYPES = ROOT.format("".join(f'<da-type nite:id="da_{name}" name="{name}"/>' for name in ("bck", "inf", "ass")))


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(RECIPE)
    return importlib.import_module


def script(name, *arguments, ok=True):
    done = subprocess.run([sys.executable, RECIPE / name, *map(str, arguments)], capture_output=True, text=True)
    assert "Traceback" not in done.stderr and (done.returncode == 0) == ok, done.stderr
    return done


def dact(label, *span):
    pointer = f'<nite:pointer role="da-aspect" href="da-types.xml#id(da_{label})"/>' if label else ""
    return f'<dact>{pointer}<nite:child href="words.xml#{"..".join(f"id(w{i})" for i in span)}"/></dact>'


def write_zip(path, speakers):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("ontologies/da-types.xml", TYPES)
        for name, (words, acts) in speakers.items():
            archive.writestr(f"words/{name}.words.xml", ROOT.format("".join(words)).encode("latin-1"))
            archive.writestr(f"dialogueActs/{name}.dialog-act.xml", ROOT.format("".join(acts)))
    return path


@pytest.fixture(scope="module")
def meetings(tmp_path_factory):
    """Each act has words of its own, and each turn opens with "yeah"."""
    random, speakers = np.random.default_rng(0), {}
    for meeting in range(9):
        for turn in range(60):
            words, acts = speakers.setdefault(f"M{meeting}.{'ABC'[turn % 3]}", ([], []))
            label, first = random.choice(["bck", "inf", "ass"]), len(words)
            for word in ["Yeah", *(f"{label}{i}" for i in random.integers(8, size=random.integers(9)))]:
                words.append(f'<w nite:id="w{len(words)}" starttime="{turn}" endtime="{turn + 0.5}">{word}</w>')
            acts.append(dact(label, first, len(words) - 1))
    return write_zip(tmp_path_factory.mktemp("ami") / "manual.zip", speakers)


@pytest.fixture
def server(meetings, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=meetings.parent)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_acts_are_read_in_order_of_their_start(load, tmp_path):
    a = [
        '<w nite:id="w0" starttime="1" endtime="2">I&#39;m</w>',
        '<vocalsound nite:id="w1" starttime="2" endtime="3"/>',
        '<w nite:id="w2" starttime="3" endtime="4">Zoë</w>',
        '<w nite:id="w3" starttime="4" endtime="4" punc="true">.</w>',
        '<w nite:id="w4">So</w>',
        '<gap nite:id="w5" starttime="5" endtime="6"/>',
    ]
    b = ['<w nite:id="w0" starttime="1.5" endtime="2">Mm-hmm</w>']
    speakers = {"M.A": (a, [dact("inf", 0, 3), dact(None, 4), dact("ass", 5)]), "M.B": (b, [dact("bck", 0)])}
    corpus = load("ami_annotations").read_acts(write_zip(tmp_path / "a.zip", speakers))
    assert list(corpus.transcripts) == [["i'm", "zoë"], ["mm-hmm"], ["so"]]
    assert (corpus.speaker.tolist(), corpus.act.tolist()) == (["A", "B", "A"], ["inf", "bck", "unlab"])
    assert (corpus.start.tolist(), corpus.end.tolist()) == ([1, 1.5, 4], [4, 2, 4])


def test_bad_annotations_are_explained(load, meetings, tmp_path):
    (tmp_path / "cut.zip").write_bytes(meetings.read_bytes()[:5000])
    for path, message in (
        (tmp_path / "cut.zip", "not a whole zip"),
        (tmp_path, "is a folder"),
        (write_zip(tmp_path / "none.zip", {}), "no dialog acts"),
        (write_zip(tmp_path / "lost.zip", {"M.A": ([], [dact("inf", 0)])}), "cannot read M.A.dialog-act.xml"),
        (write_zip(tmp_path / "open.zip", {"M.A": (["<w>"], [])}), "cannot read M.A.dialog-act.xml"),
    ):
        with pytest.raises(InputError, match=message):
            load("ami_annotations").read_acts(path)


def test_a_download_is_whole_or_absent_and_made_once(load, server, meetings, tmp_path):
    fetch = load("ami_annotations").fetch
    for name, message in (("absent.zip", "404"), ("", "no whole zip")):
        with pytest.raises(InputError, match=message):
            fetch(f"{server}/{name}", tmp_path)
    assert not list(tmp_path.iterdir())
    assert fetch(f"{server}/manual.zip", tmp_path).read_bytes() == meetings.read_bytes()
    assert fetch(f"{server}/moved/manual.zip", tmp_path) == tmp_path / "manual.zip"


def test_anothers_results_are_not_replaced(meetings, tmp_path):
    (tmp_path / "results.json").write_text("{}")
    assert "remove it first" in script("run.py", meetings, tmp_path, ok=False).stderr
    assert (tmp_path / "results.json").read_text() == "{}"


def test_one_command_gives_all_tables(server, tmp_path):
    done = script("run.py", f"{server}/manual.zip", tmp_path, "--jobs=1")
    assert done.stdout == (tmp_path / "tables.md").read_text() and done.stdout.count("## ") == 7
    assert "6 meetings for training" in done.stderr and len(read_corpus(tmp_path / "acts.tsv.gz")) == 9 * 60
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["table 5"]["cc1"] < results["table 5"]["cc"]
    by_accuracy = list(results["table 1, i3"].values())
    assert by_accuracy == sorted(by_accuracy, reverse=True) and by_accuracy[0] > 1.1 * by_accuracy[-1]
    assert f"{by_accuracy[0]:.2f} (345.09)" in done.stdout
    starts = [word for row in read_corpus(tmp_path / "acts.tsv.gz").transcripts for word in row[:3]]
    assert results["tables 3 and 4"]["yeah"] == pytest.approx([100 * starts.count("yeah") / len(starts), 0], abs=1)


def test_full_accuracy_is_the_packages_perplexity_with_labels(load, meetings):
    experiments = load("experiments")
    split = experiments.Split(load("ami_annotations").read_acts(meetings), 3, 2)
    expected = split.perplexity(split.train("i3", acts="labels"))
    assert experiments.simulated_accuracy(split, "i3")[100] == pytest.approx(expected, rel=1e-5)


def test_folds_test_each_conversation_once_and_train_on_the_others(load, meetings):
    corpus, tested = load("ami_annotations").read_acts(meetings), []
    for fold in range(4):
        names = [sorted(set(part.conversation.tolist())) for part in load("experiments").Split(corpus, 4, fold).parts]
        assert sorted(sum(names, [])) == [f"M{i}" for i in range(9)]
        tested += names[2]
    assert sorted(tested) == [f"M{i}" for i in range(9)]


def test_cross_validation_pools_tables(load, meetings, tmp_path):
    corpus, files = load("ami_annotations").read_acts(meetings), [tmp_path / "a.tsv", tmp_path / "b.csv"]
    write_table(corpus.take(np.arange(120)), files[0])
    write_table(corpus.take(np.arange(120, 240)), files[1])
    folds = json.loads(script("cross_validate.py", *files, "--folds=2", "--pieces=30", "--json", "--jobs=1").stdout)
    split = load("experiments").Split(corpus.take(np.arange(240)), 2, 1, pieces=30)
    assert len(folds) == 2 and folds[1]["i3"] == pytest.approx(split.perplexity(split.train("i3")))
    assert "5 folds need as many" in script("cross_validate.py", *files, ok=False).stderr
    assert "each conversation once" in script("cross_validate.py", files[0], files[0], ok=False).stderr


def test_the_official_annotations_give_the_papers_gains(load, shared):
    experiments = load("experiments")
    split = experiments.Split(load("ami_annotations").read_acts(shared / "corpora/ami/ami_public_manual.zip"), 3, 2)
    assert [len(part.conversations()) for part in split.parts] == [84, 9, 46]
    cc, i3 = (split.perplexity(split.train(kind)) for kind in ("cc", "i3"))
    assert i3 < 0.92 * cc and split.perplexity(split.train("i3", acts="labels")) < 0.85 * cc
    assert split.perplexity(split.train("i3", acts="clusters", clusters=8)) < 0.95 * i3
    assert experiments.turn_words(split)["yeah"] == pytest.approx([10.71, 0.62], abs=0.3)
