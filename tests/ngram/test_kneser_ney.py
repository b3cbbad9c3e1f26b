import gzip
import math
import random
from collections import Counter

import numpy as np
import pytest
from pytest import approx

from rescorer.errors import InputError
from rescorer.formats.language_models import write_arpa
from rescorer.ngram.kneser_ney import estimate
from rescorer.ngram.trie import to_ngrams
from rescorer.text import Text
from tests.lm_files import LN_10, scored


def zipf_rows(count, seed=0):
    rng, words = random.Random(seed), [f"w{rank}" for rank in range(1, 400)]
    return [rng.choices(words, [rank**-1.2 for rank in range(1, 400)], k=rng.randrange(7)) for _ in range(count)]


def textbook_kneser_ney(rows, order, size):
    sentences = [("<s>", *row, "</s>") for row in rows]
    seen = Counter(s[i : i + n] for s in sentences for n in range(1, order + 1) for i in range(len(s) - n + 1))
    counts = Counter(ngram[1:] for ngram in seen if len(ngram) > 1)
    counts.update({ngram: count for ngram, count in seen.items() if len(ngram) == order or ngram[0] == "<s>"})
    del counts[("<s>",)]
    having = Counter((len(ngram), count) for ngram, count in counts.items())

    def discount(n, count):
        k, y = min(count, 3), having[n, 1] / (having[n, 1] + 2 * having[n, 2])
        return k and k - (k + 1) * y * having[n, k + 1] / having[n, k]

    def probability(history, word):
        lower = probability(history[1:], word) if history else 1 / size
        followers = [count for ngram, count in counts.items() if ngram[:-1] == history]
        if not followers:
            return lower
        n, count = len(history) + 1, counts[(*history, word)]
        return (count - discount(n, count) + sum(discount(n, c) for c in followers) * lower) / sum(followers)

    return probability


@pytest.mark.parametrize("order", [1, 2, 3])
def test_equals_the_textbook_formula(order):
    rows = zipf_rows(500)
    lm = estimate(Text.from_rows(rows), order, ["unseen", "w1"])
    probability = textbook_kneser_ney(rows, order, len({word for row in rows for word in row}) + 3)
    for row in [*rows[:6], ["w1", "unseen", "w2", "w1", "<unk>"]]:
        tokens = ("<s>", *row, "</s>")
        expected = [-math.log(probability(tokens[max(0, i - order + 1) : i], tokens[i])) for i in range(1, len(tokens))]
        assert scored(lm, row) == approx(expected, abs=1e-5)


@pytest.mark.parametrize("rows", [[[]], [["a"]], [["a", "a", "<unk>"]] * 5, zipf_rows(60)])
@pytest.mark.parametrize("order", [1, 2, 6])
def test_every_history_sums_to_one(rows, order):
    lm = estimate(Text.from_rows(rows), order, ["<eps>", "unseen", "#0", "<s>", "</s>", ""])
    words = np.flatnonzero(lm.known)
    states = np.arange(len(lm.arrays()["depths"]))
    costs = lm.costs(np.repeat(states, len(words)), np.tile(words, len(states)))
    np.testing.assert_allclose(np.exp(-costs).reshape(len(states), -1).sum(axis=1), 1, atol=1e-5)
    assert {lm.words[i] for i in words} == {"<unk>", "</s>", "unseen"}.union(*rows)


def test_markers_in_the_text_and_unused_words_change_nothing():
    plain = estimate(Text.from_rows([["a", "b"], ["b"]]), 3)
    marked = estimate(Text.from_rows([["<s>", "a", "b", "</s>"], ["held-out"], ["b"]]).take(np.array([0, 2])), 3)
    assert marked.words == plain.words and scored(marked, ["a", "b", "b"]) == scored(plain, ["a", "b", "b"])


def test_the_texts_own_spelling_of_unk_is_kept():
    lm = estimate(Text.from_rows([["a", "<UNK>"]]), 2)
    assert lm.words[lm.unk] == "<UNK>" and "<unk>" not in lm.words


@pytest.mark.parametrize(("rows", "order"), [([], 3), ([["a"]], 0), ([["a"]], 65)])
def test_impossible_requests(rows, order):
    with pytest.raises(InputError):
        estimate(Text.from_rows(rows), order)


def test_kenlm_reads_what_is_written(tmp_path):
    kenlm = pytest.importorskip("kenlm")
    lm = estimate(Text.from_rows(zipf_rows(300)), 4)
    write_arpa(lm, tmp_path / "lm.arpa")
    peer = kenlm.Model(str(tmp_path / "lm.arpa"))
    for row in zipf_rows(50, seed=1):
        row = [word if word in lm.words else "<unk>" for word in row]
        assert scored(lm, row) == approx([-LN_10 * score for score, _, _ in peer.full_scores(" ".join(row))], abs=1e-5)


def test_ami_perplexity_equals_that_of_lmplz(shared):
    kenlm = pytest.importorskip("kenlm")

    def utterances(part):
        with gzip.open(shared / f"corpora/ami/utterances.{part}.tsv.gz", "rt", encoding="utf-8") as file:
            column = next(file).rstrip("\n").split("\t").index("text")
            return [line.rstrip("\n").split("\t")[column].split() for line in file]

    (arpa,) = (shared / "bench").rglob("4gram.arpa.gz")
    with gzip.open(arpa, "rt", encoding="utf-8") as file:
        head = file.read(1_000_000)
    vocabulary = [line.split()[1] for line in head.split("-grams:\n")[1].split("\n\n")[0].splitlines()]
    lm, peer = estimate(Text.from_rows(utterances("train")), 4, vocabulary), kenlm.Model(str(arpa))
    index = {word: i for i, word in enumerate(lm.words)}
    rows = [[word for word in row if word in index] for row in utterances("eval")]
    ids = np.array([index[word] for row in rows for word in ("<s>", *row, "</s>")])
    costs = lm.walk(np.where(ids == lm.bos, -1, np.arange(len(ids)) - 1), ids)[1]
    assert costs.sum(dtype=float) == approx(-LN_10 * sum(peer.score(" ".join(row)) for row in rows), rel=1e-6)


def test_a_pruned_model_lacks_the_singletons_and_is_still_normalised():
    random = np.random.default_rng(0)
    text = Text.from_rows([f"w{i}" for i in random.zipf(1.6, 8) % 30] for _ in range(300))
    whole, pruned = estimate(text, 4), estimate(text, 4, prune_from=3)
    sizes = [[len(order.ids) for order in to_ngrams(lm)] for lm in (whole, pruned)]
    assert sizes[1][:2] == sizes[0][:2] and all(
        0 < 2 * few < many for many, few in zip(*sizes, strict=True) if few != many
    )
    assert sizes[1][2] < sizes[0][2]
    words = np.flatnonzero(pruned.known)
    for state in range(len(pruned.state_table) - 1):
        assert np.exp(-pruned.costs(np.full(len(words), state), words)).sum() == pytest.approx(1, abs=1e-4)
