import os

import numpy as np
import pytest

from rescorer.formats import files
from rescorer.formats.array_dir import load_array_dir, save_array_dir


def save(path, number):
    save_array_dir(path, "model", 1, {"number": number}, {"values": np.arange(number)})


@pytest.mark.parametrize("can_exchange", [True, False])
def test_replacing_a_directory_keeps_the_users_files(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(files, "_exchange", lambda first, second: False)
    save(model := tmp_path / "model", 1)
    (model / "log").mkdir()
    (model / "log/train").write_text("mine")
    (model / "link").symlink_to("log")
    save(model, 2)
    assert load_array_dir(model, "model", 1)[0] == {"number": 2, "format": 1} and os.listdir(tmp_path) == ["model"]
    assert (model / "link").is_symlink() and (model / "link/train").read_text() == "mine"


def test_a_failure_between_two_renames_puts_the_old_directory_back(tmp_path, monkeypatch):
    def fail(source, target):
        raise OSError("no space left")

    save(model := tmp_path / "model", 1)
    monkeypatch.setattr(files, "_exchange", lambda first, second: False)
    monkeypatch.setattr(os, "replace", fail)
    with pytest.raises(OSError, match="no space left"):
        save(model, 2)
    assert load_array_dir(model, "model", 1)[0] == {"number": 1, "format": 1}
