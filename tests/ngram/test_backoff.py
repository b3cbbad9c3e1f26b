"""One suite for a model from any file."""

import itertools
import random

import numpy as np
import pytest
from pytest import approx

from rescorer.errors import InputError
from rescorer.formats.language_models import read_lm, write_arpa
from rescorer.ngram.backoff import BackoffLM
from tests.lm_files import BIGRAM, LN_10, random_model, scored, word_cost, word_costs, write_lang

SENTENCES = [sentence for n in range(5) for sentence in itertools.product(["a", "b", "c", "<unk>"], repeat=n)]


@pytest.fixture(params=["lm.arpa", "G.fst", "G.carpa"])
def load(request, tmp_path):
    def load(model, symbols=None):
        write_lang(tmp_path, model, [request.param], symbols)
        return read_lm(tmp_path / request.param)

    return load


def as_logs(costs):
    return approx([-cost / LN_10 for cost in costs], abs=1e-5)


def test_a_listed_ngram_is_used_even_if_backing_off_is_cheaper(load):
    lm = load(BIGRAM)
    assert as_logs(scored(lm, ["a", "b"])) == [-0.25, -2.0, -0.4]
    assert as_logs(scored(lm, ["b", "b"])) == [-0.2 - 1.0, -0.1 - 1.0, -0.4]
    assert as_logs(scored(lm, [])) == [-0.2 - 0.7]


def test_what_a_model_tells_of_itself(load):
    lm = load(BIGRAM)
    assert (lm.order, [lm.words[i] for i in (lm.bos, lm.eos, lm.unk)]) == (2, ["<s>", "</s>", "<unk>"])
    assert sorted(np.array(lm.words)[lm.known]) == ["</s>", "<unk>", "a", "b"]
    a = lm.words.index("a")
    states = np.append(lm.states(np.array([-1, 0]), np.array([-1, a])), lm.empty_state)
    assert lm.depths(states).tolist() == [1, 1, 0]
    assert as_logs(lm.backoff_costs(states)) == [-0.2, -0.3, 0]
    assert as_logs(lm.unigram_costs()[[a, lm.eos, lm.bos]]) == [-0.5, -0.7, -1.5]


@pytest.mark.parametrize("order", [1, 2, 3, 5])
def test_costs_follow_the_definition(load, order):
    model = random_model(order, order)
    lm = load(model)
    assert lm.order == order
    for sentence in SENTENCES:
        assert scored(lm, sentence) == approx(word_costs(model, sentence), abs=1e-5)


def test_a_forest_of_several_batches(load):
    model, rng = random_model(0, 3), random.Random(0)
    lm = load(model)
    parents = [-1 if i == 0 or rng.random() < 0.05 else rng.choice([i - 1, rng.randrange(i)]) for i in range(9000)]
    words = rng.choices("abcd", k=len(parents))
    histories, expected, cache = [], [], {}
    for parent, word in zip(parents, words, strict=True):
        histories.append((*histories[parent][-2:], word) if parent >= 0 else ("<s>",))
        if histories[-1] not in cache:
            cache[histories[-1]] = word_cost(model, histories[-1][:-1], word) if parent >= 0 else 0
        expected.append(cache[histories[-1]])
    parent, ids = np.array(parents), np.array([lm.words.index(word) for word in words])
    states, costs = lm.walk(parent, ids)
    np.testing.assert_allclose(costs, expected, atol=1e-5)
    inner = parent >= 0
    np.testing.assert_array_equal(lm.step(states[parent[inner]], ids[inner]), (states[inner], costs[inner]))


def test_a_missing_word_is_as_dear_as_the_rarest_and_goes_on_as_unk(load):
    lm = load(BIGRAM | {("<unk>",): (-0.1, 0), ("a", "<unk>"): (-0.01, 0), ("<unk>", "b"): (-0.6, 0), ("c",): (-99, 0)})
    for word in ("zzz", "<s>", "#0"):
        assert as_logs(scored(lm, ["a", word, "b"])) == [-0.25, -0.3 - 1.0, -0.6, -0.4]
    assert as_logs(scored(lm, ["a", "<unk>", "b"])) == [-0.25, -0.01, -0.6, -0.4]


def test_a_missing_word_without_unk_leaves_no_history(load):
    model = {ngram: values for ngram, values in BIGRAM.items() if ngram != ("<unk>",)}
    lm = load(model, ["<eps>", "a", "b", "only-in-words.txt", "#0", "<s>", "</s>"])
    assert lm.unk == -1
    assert as_logs(scored(lm, ["a", "only-in-words.txt", "b"])) == [-0.25, -0.3 - 1.0, -1.0, -0.4]


def test_words_in_any_encoding(load):
    lm = load(BIGRAM | {("会議\u3000室",): (-1.25, 0), ("caf\udce9",): (-1.125, 0)})
    assert as_logs(scored(lm, ["会議\u3000室", "caf\udce9"])) == [-0.2 - 1.25, -1.125, -0.7]


@pytest.mark.parametrize("order", [1, 4])
def test_written_as_arpa_it_scores_the_same(load, tmp_path, order):
    model = random_model(1, order)
    write_arpa(load(model), tmp_path / "again.arpa.gz")
    lm = read_lm(tmp_path / "again.arpa.gz")
    for sentence in SENTENCES:
        assert scored(lm, sentence) == approx(word_costs(model, sentence), abs=1e-5)


def test_memory_mapped_arrays(load, tmp_path):
    lm = load(BIGRAM)
    for name, array in lm.arrays().items():
        np.save(tmp_path / name, array)
    mapped = {name: np.load(tmp_path / f"{name}.npy", mmap_mode="c") for name in lm.arrays()}
    again = BackoffLM.from_arrays(lm.words, mapped)
    assert np.shares_memory(again.arcs, mapped["arcs"])
    assert scored(again, ["a", "zzz", "b"]) == scored(lm, ["a", "zzz", "b"])
    for words, arrays in [
        ([*lm.words, "extra"], mapped),
        (lm.words, {}),
        (lm.words, mapped | {"arcs": np.zeros(99)}),
        (lm.words, mapped | {"states": mapped["states"][:1]}),
    ]:
        with pytest.raises(InputError, match="damaged"):
            BackoffLM.from_arrays(words, arrays)


def test_damaged_arrays_still_give_states_and_finite_costs(load):
    lm, rng = load(random_model(0, 4)), np.random.default_rng(0)
    for _ in range(100):
        arrays = {name: array.copy() for name, array in lm.arrays().items()}
        for name in ("states", "arcs"):
            cells, limit = arrays[name].view(np.int32), rng.choice([3, 300, 2**31])
            hit = rng.random(len(cells)) < rng.choice([0.02, 1])
            cells[hit] = rng.integers(-limit, limit, hit.sum())
        damaged = BackoffLM.from_arrays(lm.words, arrays)
        for advance in (damaged.walk, damaged.step):
            states, costs = advance(rng.integers(-2, 200, 300), rng.integers(-2, 12, 300))
            assert np.isfinite(costs).all() and states.min() >= 0 and states.max() < len(arrays["depths"])
