"""Over every form of input and every command: no file changes but the one that was asked for."""

import json
import os
import shutil
from contextlib import chdir, suppress
from pathlib import Path

import click
import pytest

import rescorer
from rescorer import InputError
from rescorer.cli import COMMANDS
from rescorer.cli import rescorer as commands
from rescorer.formats.language_models import write_arpa
from tests import talk

ROWS = talk.utterances(5, conversations=2, length=4)
LISTS = {row.key: talk.nbest(row, 3) for row in ROWS}
RANKED = [(key, rank, text, cost) for key, found in LISTS.items() for rank, (text, cost) in enumerate(found, 1)]


def put(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines))


def slf(folder):
    for row in ROWS:
        links = [(i, word, cost) for i, slot in enumerate(talk.slots(row)) for word, cost in slot]
        lines = ["VERSION=1.0", f"UTTERANCE={row.key}", f"N={len(row.words) + 1} L={len(links)}"]
        lines += [f"I={i}" for i in range(len(row.words) + 1)]
        lines += [f"J={j} S={i} E={i + 1} W={word} a={-cost} l=-1" for j, (i, word, cost) in enumerate(links)]
        put(folder / f"{row.key}.slf", lines)


def srilm(folder):
    for key, found in LISTS.items():
        put(folder / f"{key}.score", (f"{-cost} -1 {len(text.split())} {text}" for text, cost in found))


def espnet(folder):
    for rank in range(3):
        put(folder / f"{rank + 1}best_recog/text", (f"{key} {found[rank][0]}" for key, found in LISTS.items()))
        put(folder / f"{rank + 1}best_recog/score", (f"{key} {-found[rank][1]}" for key, found in LISTS.items()))


def nemo(path):
    put(path, (f"{text}\t{-cost}" for _, _, text, cost in RANKED))
    put(path.with_name("manifest.json"), (json.dumps({"audio_filepath": f"{key}.wav"}) for key in LISTS))


def json_lines(path):
    lists = {key: [{"text": text, "score": -cost} for text, cost in found] for key, found in LISTS.items()}
    put(path, (json.dumps({"id": key, "nbest": found}) for key, found in lists.items()))


FORMS = {
    "lattices": lambda path: talk.write_lattices(path, ROWS, jobs=2),
    "archive.ark": lambda path: put(path, map(talk.lattice_text, ROWS)),
    "nbest": lambda path: talk.write_lists(path, ROWS),
    "slf": slf,
    "srilm": srilm,
    "espnet": espnet,
    "beams.tsv": nemo,
    "lists.jsonl": json_lines,
    "table.csv": lambda path: put(path, ["id,text,score", *(f"{key},{text},{-cost}" for key, _, text, cost in RANKED)]),
    "columns": lambda path: put(path, (f"{key}-{rank} {-cost} -1 | {text}" for key, rank, text, cost in RANKED)),
}
# Each command that writes, with {out} for its output, and a name that suits it.
WRITERS = {
    "rescore model data {source} {out}": "{form}",
    "tune model data {source} --context none --out {out}": "tuned",
    "report model data {source} {out}": "page.html",
    "transcript {source} {out} --model model --data data": "talk.txt",
    "acts tag tagger corpus.tsv --out {out}": "acts.tsv",
    "influence model data --heat-map {out}": "map.svg",
    "train {out} --train data --kind base": "base",
    "train new/base --train data --kind base --write-arpa {out}": "lm.arpa",
    "acts train {out} --train corpus.tsv --kind average": "tagger",
    "demo {out}": None,  # it takes too long to run where it is accepted
}
READERS = [
    "wer data {source}",
    "acts tag tagger {source} --data data",
    "ppl model data",
    "influence model {source}",
    "acts score tagger corpus.tsv",
    "check model",
]


def run(line):
    commands.main(line.split(), standalone_mode=False)


def snapshot():
    """Of all but the folder `new`, for the outputs that are asked for."""
    paths = [path for path in Path().rglob("*") if path.parts[0] != "new"]
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


@pytest.fixture(scope="module")
def laid_out(tmp_path_factory):
    """Each form twice with the same ids: as the input, and as a first pass that the command is not told about."""
    with chdir(root := tmp_path_factory.mktemp("outputs")):
        for form, write in FORMS.items():
            for folder in ("in", "first_pass"):
                write(Path(folder, form))
        put("data/text", (f"{row.key} {' '.join(row.words)}" for row in ROWS))
        put("data/utt2spk", (f"{row.key} {row.conversation}{row.speaker}" for row in ROWS))
        put("data/segments", (f"{row.key} {row.conversation} {row.start} {row.end}" for row in ROWS))
        shutil.copytree("data", "dev")
        shutil.copy(talk.write_table(Path("corpus.tsv"), ROWS), "references.tsv")
        put("mine/page.html", ["<!doctype html>", "<p>mine"])
        put("mine/map.svg", ["<svg/>"])
        put("mine/model.json", ['{"format": "layers-model"}'])
        rescorer.save_model(talk.model("i1"), "model")
        write_arpa(talk.model("i1").mixture.base, "written.arpa")
        shutil.copyfile("written.arpa", "mine/lm.arpa")
        os.remove("written.arpa")
        run("acts train tagger --train corpus.tsv --kind average")
    return root


@pytest.fixture(autouse=True)
def here(laid_out, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(laid_out, tmp_path / "work"))


def lines_and_forms(lines):
    return [(line, form) for line in lines for form in (FORMS if "{source}" in line else ["lattices"])]


def test_every_command_is_covered():
    assert {line.split()[0] for line in [*WRITERS, *READERS]} == set(COMMANDS) - {"stream"}  # it names no output


@pytest.mark.parametrize(("line", "form"), lines_and_forms(READERS))
def test_a_command_that_prints_changes_nothing_whether_or_not_it_takes_the_input(line, form):
    before = snapshot()
    with suppress(InputError):
        run(line.format(source=f"in/{form}"))
    assert snapshot() == before


@pytest.mark.parametrize(("line", "form"), lines_and_forms(filter(WRITERS.get, WRITERS)))
def test_a_command_and_its_rerun_change_only_the_output(line, form):
    before, out = snapshot(), Path("new", WRITERS[line].format(form=form))
    for _ in range(2):
        run(line.format(source=f"in/{form}", out=out))
    assert snapshot() == before and out.exists()


@pytest.mark.parametrize(("line", "form"), lines_and_forms(WRITERS))
def test_no_slip_in_the_outputs_name_destroys_anything(line, form):
    before = snapshot()
    victims = [f"in/{form}", "data", "data/text", "dev", "dev/text", "corpus.tsv", "references.tsv", ".", "mine"]
    victims += ["model/model.json", "in/manifest.json", *Path("mine").iterdir(), *Path("first_pass").iterdir()]
    for victim in victims:
        with suppress(InputError, click.UsageError):
            run(line.format(source=f"in/{form}", out=victim))
            pytest.fail(f"{victim} was accepted")
    assert snapshot() == before


@pytest.mark.parametrize("form", FORMS)
def test_the_python_call_obeys_the_same_rule(form):
    before = snapshot()
    for victim in (f"in/{form}", f"first_pass/{form}", "dev", "dev/text", "model"):
        with pytest.raises(InputError):
            talk.rescore(talk.model("i1"), ROWS, f"in/{form}", victim)
    assert snapshot() == before


@pytest.mark.parametrize("form", ["archive.ark", "beams.tsv", "lists.jsonl", "columns"])
def test_a_dash_is_standard_output_and_a_link_and_a_mode_stay(form, capfdbinary):
    Path("out").touch(0o600)
    Path("link").symlink_to("out")
    for out in ("link", "link", "-"):
        run(f"rescore model data in/{form} {out}")
    assert capfdbinary.readouterr().out == Path("out").read_bytes() != b"" and not Path("-").exists()
    assert Path("link").is_symlink() and Path("out").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["out.srt", "out.CTM.gz", "out.csv"])
def test_a_name_that_promises_another_form_is_refused(name):
    with pytest.raises(InputError, match="use a name like out.jsonl"):
        run(f"rescore model data in/lists.jsonl {name}")


@pytest.mark.parametrize("out", ["ark,t:a", "ark,scp:a,b", "ark:|gzip>a"])
def test_a_specifier_replaces_its_own_files_only(out):
    for _ in range(2):
        run(f"rescore model data in/archive.ark {out}")
    shutil.copyfile("first_pass/archive.ark", "a")
    with pytest.raises(InputError, match="a: exists"):
        run(f"rescore model data in/archive.ark {out}")


def test_tuning_keeps_the_models_mode_and_the_users_array():
    put("model/x.npy", ["mine"])
    Path("model").chmod(0o700)
    run("tune model data in/nbest --context none")
    assert Path("model/x.npy").read_text() == "mine\n" and Path("model").stat().st_mode & 0o777 == 0o700
