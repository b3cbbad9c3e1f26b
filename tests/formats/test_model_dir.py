import json
import random
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rescorer
from rescorer import InputError
from rescorer.lm.config import CONTEXTS
from rescorer.lm.vocabulary import Vocabulary
from rescorer.queries import UNKNOWN
from tests import talk

ROWS = talk.utterances(13, 1, 12)


def scores(model, folder):
    """Perplexity, and the sum of a rescored list's costs in each context."""
    source = folder / "in" if (folder / "in").exists() else talk.write_lists(folder / "in", ROWS)
    found = [rescorer.perplexity(model, rescorer.Corpus.from_utterances(ROWS))["perplexity"]]
    for context in ("whole", "past", "none"):
        talk.rescore(model, ROWS, source, folder / "out", context=context)
        found.append(sum(sum(costs.values()) for costs in talk.graph_costs(folder / "out").values()))
    return found


@pytest.fixture(scope="module")
def format1(tmp_path_factory):
    """Small models of each kind of content as release 0.1 saved them, with their scores. Never make these again."""
    folder = tmp_path_factory.mktemp("format1")
    with tarfile.open(Path(__file__).with_name("models_format1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def with_released_weights(model):
    """Its tuned weights or else that release's defaults, and like that release no bounds."""
    config = model.mixture.config
    base, is_full = 0.05 if config.caches else 0.15, config.kind == "full"
    defaults = talk.weights(base=base, conversation=0.5, penalty=-0.4 * is_full - 4 * base, floor=0.5 * is_full)
    return replace(model, tuned={c: replace(model.tuned.get(c, defaults), bounded=False) for c in CONTEXTS})


@pytest.mark.parametrize("name", ["full", "i3", "labels", "pieces", "predicted"])
def test_released_models_open_whole_and_survive_saving(format1, name, tmp_path, monkeypatch):
    tokens = Vocabulary.tokens  # those scores are from before the caches told unknown words apart
    monkeypatch.setattr(Vocabulary, "tokens", lambda v, word: [t if t < v.size else UNKNOWN for t in tokens(v, word)])
    model = rescorer.load_model(format1 / name)
    expected = json.loads((format1 / "scores.json").read_text())[name]
    assert scores(with_released_weights(model), tmp_path) == pytest.approx(expected, rel=1e-3, abs=0.02)
    rescorer.save_model(model, tmp_path / "copy")
    assert scores(rescorer.load_model(tmp_path / "copy"), tmp_path) == scores(model, tmp_path)


def test_a_later_format_asks_for_an_upgrade(format1, tmp_path):
    index = shutil.copytree(format1 / "i3", tmp_path / "model") / "model.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="format 99.*upgrade"):
        rescorer.load_model(index.parent)


def test_a_directory_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a model directory"):
        rescorer.save_model(talk.model("base"), tmp_path)


def test_a_pickle_is_never_loaded(format1, tmp_path):
    model = shutil.copytree(format1 / "i3", tmp_path / "model")
    np.save(model / "words.npy", np.array([print], object), allow_pickle=True)
    with pytest.raises(InputError, match="damaged"):
        rescorer.load_model(model)


def damage(model, rng):
    if rng.random() < 0.4:
        index = json.loads((model / "model.json").read_text())
        places, pending = [], [index["settings"]]
        for holder in pending:
            for key in holder if isinstance(holder, dict) else range(min(len(holder), 2)):
                places.append((holder, key))
                pending += [holder[key]] * isinstance(holder[key], dict | list)
        holder, key = rng.choice(places)
        holder[key] = rng.choice([None, -1, 0, 2, 0.5, 10**30, "x", [], {}, True, float("nan")])
        (model / "model.json").write_text(json.dumps(index))
        return
    file = rng.choice(sorted(path for path in model.rglob("*") if path.is_file()))
    data = bytearray(file.read_bytes())
    for _ in range(rng.choice([1, 20])):
        data[rng.randrange(len(data))] = rng.randrange(256)
    file.write_bytes(data[: rng.randrange(len(data))] if rng.random() < 0.2 else data)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["full", "i3", "labels", "pieces"])
def test_damaged_models_are_refused_or_usable(format1, name, tmp_path, trials=80):
    refused = 0
    for seed in range(trials):
        model = shutil.copytree(format1 / name, tmp_path / str(seed))
        damage(model, random.Random(f"{name}{seed}"))
        try:
            assert np.isfinite(scores(rescorer.load_model(model), tmp_path)[1:]).all(), seed
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > trials / 4
