import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import rescorer
from rescorer import InputError
from rescorer.ngram.kneser_ney import estimate
from rescorer.ngram.levels import to_levels
from rescorer.ngram.trie import from_levels, to_ngrams
from tests import talk


def size(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


@pytest.mark.parametrize(("order", "prune_from"), [(1, 0), (3, 0), (4, 2), (12, 0)])
def test_levels_give_the_same_ngrams_back(order, prune_from):
    lm = estimate(talk.corpus(1).transcripts, order, ["unseen"], prune_from)
    for got, expected in zip(to_ngrams(from_levels(lm.words, to_levels(lm), lm.unk)), to_ngrams(lm), strict=True):
        assert all(map(np.array_equal, got, expected))


@pytest.mark.parametrize("kind", ["full", "base", "i3"])
def test_a_compact_model_is_smaller_and_scores_alike(kind, tmp_path):
    model, corpus = talk.model(kind), talk.corpus(5)
    rescorer.save_model(model, tmp_path / "plain")
    rescorer.save_model(model, tmp_path / "compact", compact=True)
    assert size(tmp_path / "compact") < 0.6 * size(tmp_path / "plain")
    opened = rescorer.load_model(tmp_path / "compact")
    assert rescorer.perplexity(opened, corpus) == pytest.approx(rescorer.perplexity(model, corpus), rel=2e-3)
    rescorer.save_model(opened, tmp_path / "again")
    assert rescorer.perplexity(rescorer.load_model(tmp_path / "again"), corpus) == rescorer.perplexity(opened, corpus)


def test_damaged_levels_without_checksums_are_refused_or_usable(tmp_path):
    rescorer.save_model(talk.model("base"), tmp_path / "model", compact=True)
    index = json.loads((tmp_path / "model/model.json").read_text())
    del index["checksums"]
    (tmp_path / "model/model.json").write_text(json.dumps(index))
    corpus, refused = talk.corpus(5, 1), 0
    for seed, file in enumerate(sorted((tmp_path / "model").glob("base.*.npy"))):
        model, rng, array = shutil.copytree(file.parent, tmp_path / str(seed)), random.Random(seed), np.load(file)
        for _ in range(10):
            array.view(np.uint8)[rng.randrange(array.nbytes)] = rng.randrange(256)
        np.save(model / file.name, array)
        try:
            assert rescorer.perplexity(rescorer.load_model(model), corpus)["tokens"]
        except InputError as error:
            refused += "damaged" in str(error)
    assert refused >= 8


def test_nothing_is_saved_into_the_package():
    with pytest.raises(InputError, match="part of the package.*--out"):
        rescorer.save_model(talk.model("base"), Path(rescorer.__file__).parent / "data/english-model")
