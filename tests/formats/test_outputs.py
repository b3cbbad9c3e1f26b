import errno
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import rescorer
from rescorer import Hypothesis, InputError
from rescorer.formats.language_models import write_arpa
from rescorer.formats.outputs import MANIFEST, DirectoryOutput, FileOutput
from tests import talk

NOTES = FileOutput("set of notes")
RESULTS = DirectoryOutput("result", claims=("lat.*",), last=("done",))


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture(params=["attributes", "state directory"])
def out(request, tmp_path, monkeypatch):
    """A path on a file system with extended attributes, and on one without."""

    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "not supported")

    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    if request.param == "state directory":
        monkeypatch.setattr(os, "setxattr", unsupported, raising=False)
    (tmp_path / "work").mkdir()
    return tmp_path / "work/out"


def test_an_empty_file_and_an_earlier_output_are_replaced_and_keep_their_mode(out):
    out.touch(0o600)
    for text in ("first", "second"):
        NOTES.write_text(out, text)
        assert (out.read_text(), mode(out), os.listdir(out.parent)) == (text, 0o600, ["out"])


def test_a_copy_an_edited_output_an_input_and_another_commands_output_stay(out):
    NOTES.write_text(out, "first")
    with pytest.raises(InputError, match="remove it first"):
        NOTES.write_text(shutil.copyfile(out, out.with_name("copy")), "second")
    with pytest.raises(InputError, match="earlier summary"):
        FileOutput("summary").write_text(out, "second")
    os.link(out, out.with_name("other name"))
    with pytest.raises(InputError, match="would replace the input"):
        NOTES.check(out, [None, "ark:-", out.with_name("other name")])
    out.write_text("fiRst")
    with pytest.raises(InputError, match="has changed"):
        NOTES.write_text(out, "second")
    assert out.read_text() == "fiRst"


def test_a_failed_write_leaves_the_earlier_output_which_is_still_ours(out):
    NOTES.write_text(out, "first")
    with pytest.raises(KeyboardInterrupt), NOTES.create(out) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert out.read_text() == "first"
    NOTES.check(out)


def test_a_link_is_written_through_but_not_to_anothers_file(out):
    (link := out.with_name("link")).symlink_to("out")
    for text in ("first", "second"):
        NOTES.write_text(link, text)
        assert link.is_symlink() and out.read_text() == text
    out.write_text("mine")
    with pytest.raises(InputError):
        NOTES.write_text(link, "third")


def test_a_fifo_a_terminal_and_standard_output_are_written_through(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("fifo")
    with ThreadPoolExecutor() as pool:
        heard = pool.submit((tmp_path / "fifo").read_text)
        NOTES.write_text("fifo", "through")
        assert heard.result() == "through" and (tmp_path / "fifo").is_fifo()
    screen, terminal = os.openpty()
    NOTES.write_text(os.ttyname(terminal), "device")
    assert os.read(screen, 6) == b"device"
    os.close(screen), os.close(terminal)
    FileOutput("picture", (".png",)).write_text("-", "dash")
    assert capfd.readouterr().out == "dash" and os.listdir() == ["fifo"]


def test_dev_stdout_adds_to_the_file_that_the_shell_opened(tmp_path):
    (tmp_path / "log").write_text("before ")
    program = "from rescorer.formats.outputs import ARPA; ARPA.write_text('/dev/stdout', 'after')"
    with open(tmp_path / "log", "a") as log:
        subprocess.run([sys.executable, "-c", program], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "before after"


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("a.txt", "ends in .srt or .vtt"), ("file/a.srt", "is a file"), ("dir.SRT", "not a file"), ("loop.srt", "itself")],
)
def test_an_impossible_name_is_refused_before_the_work(tmp_path, name, complaint):
    (tmp_path / "file").touch()
    (tmp_path / "dir.SRT").mkdir()
    (tmp_path / "loop.srt").symlink_to("loop.srt")
    with pytest.raises(InputError, match=complaint):
        FileOutput("subtitle file", (".srt", ".vtt")).check(tmp_path / name)


def publish(out, **texts):
    new = out.with_name("new")
    for name, text in texts.items():
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        (new / name).write_text(text)
    try:
        RESULTS.publish(new, out)
    finally:
        shutil.rmtree(new)


def test_a_directory_loses_only_its_earlier_results_even_as_a_copy(tmp_path):
    publish(tmp_path / "first", done="1", **{"lat.1": "1", "job.2/lat": "1"})
    out = shutil.copytree(tmp_path / "first", tmp_path / "out", copy_function=shutil.copyfile)
    (out / "notes").write_text("mine")
    (out / "done").chmod(0o600)
    (out / "lat.1").rename(tmp_path / "elsewhere")
    (out / "lat.1").symlink_to("../elsewhere")
    publish(out, done="2", **{"lat.1": "2"})
    assert sorted(os.listdir(out)) == [MANIFEST, "done", "lat.1", "notes"]
    assert mode(out / "done") == 0o600 and (tmp_path / "elsewhere").read_text() == "2"


@pytest.mark.parametrize("name", ["lat.1", "lat.2", "extra"])
def test_a_directory_that_another_program_has_written_to_since_is_refused(tmp_path, name):
    publish(out := tmp_path / "out", done="1", **{"lat.1": "1"})
    (out / name).write_text("x")
    with pytest.raises(InputError, match=f"holds {name}"):
        publish(out, done="2", extra="2", **{"lat.1": "2"})
    assert (out / name).read_text() == "x" and (out / "done").read_text() == "1"


def test_saving_a_model_keeps_modes_and_the_users_arrays(tmp_path):
    rescorer.save_model(talk.model("i1"), model := tmp_path / "model")
    (model / "x.npy").write_text("mine")
    for path in (model, *model.iterdir()):
        path.chmod(0o700 if path.is_dir() else 0o600)
    (tmp_path / "link").symlink_to("model")
    for kind in ("base", "cc1"):
        rescorer.save_model(talk.model(kind), tmp_path / "link")
        rescorer.save_model(talk.model(kind), tmp_path / kind)
        assert set(os.listdir(model)) == {"x.npy", *os.listdir(tmp_path / kind)}
        assert (mode(model), {mode(path) for path in model.iterdir()}) == (0o700, {0o600})
    assert (model / "x.npy").read_text() == "mine" and (tmp_path / "link").is_symlink()


def test_python_calls_replace_nothing_of_the_users(tmp_path):
    model = talk.model("i1")
    session = rescorer.Session(model, None)
    session.rescore([Hypothesis("we", 1.0)], "a")
    session.commit()
    for name in ("model.json", "session.json", "lm.arpa"):
        (tmp_path / name).write_text('{"format": "layers-model"}')
    for write in (
        lambda: rescorer.save_model(model, tmp_path),
        lambda: session.save(tmp_path),
        lambda: write_arpa(model.mixture.base, tmp_path / "lm.arpa"),
    ):
        with pytest.raises(InputError, match="remove it first"):
            write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"format": "layers-model"}'] * 3
