import os
import subprocess
import sys

import click
import numpy as np
import pytest

from rescorer.cli import main, rescorer
from rescorer.errors import InputError
from rescorer.formats import corpora


def options_of(command, words=()):
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from options_of(command.get_command(None, name), (*words, name))
    else:
        yield from ((words, param) for param in command.params if isinstance(param, click.Option))


def test_no_repeated_option_loses_a_value():
    single = [(words, option) for words, option in options_of(rescorer) if not (option.multiple or option.is_flag)]
    assert {("acts", "tag"), ("rescore",)} <= {words for words, _ in single}
    for words, option in single:
        first, last = option.opts[0], option.opts[-1]
        with pytest.raises(InputError, match=f"{first} takes one value"):
            rescorer.main([*words, first, *"1" * option.nargs, last, *"2" * option.nargs], standalone_mode=False)


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text").write_text("u1 a b\n")
    return str(tmp_path / "text")


def test_the_same_value_twice_and_a_repeated_flag_pass(text, tmp_path, capsys):
    (tmp_path / "map").write_text("u1 c\n")
    twice = ["--json", "--utt2conv", str(tmp_path / "map")] * 2
    rescorer.main(["wer", text, text, *twice], standalone_mode=False)
    assert '"wer": 0' in capsys.readouterr().out


def test_running_out_of_memory_is_one_line(text, monkeypatch):
    monkeypatch.setattr(corpora, "read_corpus", lambda *_, **__: np.empty(1 << 60, np.uint8))
    monkeypatch.setattr(sys, "argv", ["rescorer", "train", f"{text}.model", "--train", text])
    with pytest.raises(SystemExit, match="^rescorer: error: out of memory[^\n]*$"):
        main()


@pytest.mark.parametrize("line", ["wer text text", "train model --train text --kind base --write-arpa -"])
def test_a_closed_pipe_ends_the_command_quietly(text, tmp_path, line):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "rescorer", *line.split()]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
    os.close(writer)
    assert done.returncode == 1 and "Traceback" not in done.stderr and "rror" not in done.stderr
