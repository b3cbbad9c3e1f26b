import json
import random

import numpy as np
import pytest

import rescorer
from rescorer.cli import rescorer as commands
from rescorer.errors import InputError
from rescorer.formats import array_dir
from rescorer.formats.array_dir import load_array_dir, save_array_dir
from tests import talk


def flip(path, place):
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)


def check(path):
    commands.main(["check", str(path)], standalone_mode=False)


def test_a_flipped_bit_in_any_array_of_a_model_is_caught(tmp_path):
    rescorer.save_model(talk.model("i1"), tmp_path)
    rng, sizes = random.Random(0), {path: np.load(path).nbytes for path in sorted(tmp_path.glob("*.npy"))}
    for path in rng.choices([path for path in sizes if sizes[path]], k=32):
        flip(path, place := -rng.randint(1, sizes[path]))
        with pytest.raises(InputError, match=f"{path.name} has changed"):
            rescorer.load_model(tmp_path)
        flip(path, place)
    rescorer.load_model(tmp_path)


def test_the_largest_arrays_are_left_to_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(array_dir, "CHECKED_ON_OPENING", 100)
    arrays = {
        "large": np.arange(100),
        "small": np.arange(4).reshape(2, 2).T,
        "empty": np.empty((0, 3)),
        "one": np.ones(()),
    }
    save_array_dir(tmp_path, "model", 1, {}, arrays)
    check(tmp_path)
    assert "as they were saved" in capsys.readouterr().out
    flip(tmp_path / "large.npy", -1)
    load_array_dir(tmp_path, "model", 1)
    with pytest.raises(InputError, match="large.npy has changed"):
        check(tmp_path)
    flip(tmp_path / "small.npy", -1)
    with pytest.raises(InputError, match="small.npy has changed"):
        load_array_dir(tmp_path, "model", 1)


def test_an_earlier_format_without_checksums_opens_and_is_named(tmp_path, capsys):
    save_array_dir(tmp_path, "model", 1, {}, {"values": np.arange(3)})
    index = json.loads((tmp_path / "model.json").read_text())
    del index["checksums"]
    (tmp_path / "model.json").write_text(json.dumps(index))
    settings, arrays = load_array_dir(tmp_path, "model", 2)
    assert settings["format"] == 1 and arrays["values"].tolist() == [0, 1, 2]
    check(tmp_path)
    assert "without checksums" in capsys.readouterr().out


def test_an_array_of_the_users_is_not_replaced_by_a_new_one_of_its_name(tmp_path):
    save_array_dir(tmp_path, "model", 1, {}, {})
    (tmp_path / "x.npy").write_text("mine")
    with pytest.raises(InputError, match="x.npy: was not saved by rescorer"):
        save_array_dir(tmp_path, "model", 1, {}, {"x": np.arange(3)})
    assert (tmp_path / "x.npy").read_text() == "mine"
