import numpy as np
import pytest

from rescorer.ngram.interpolation import best_weight, interpolate
from rescorer.ngram.kneser_ney import estimate
from rescorer.ngram.trie import to_ngrams
from rescorer.text import Text
from tests import talk

OWN = Text.from_rows(line.split() for line in ["so the widget is a gadget", "the gadget", "okay we widget it"])


def probability(lm, ngram):
    """Of the last word after the others, by one step a word."""
    if ngram[-1] not in lm.words:
        return 0.0
    state = np.array([lm.start_state if ngram[0] == "<s>" else lm.empty_state])
    for word in ngram[ngram[0] == "<s>" :]:
        state, cost = lm.step(state, np.array([lm.words.index(word) if word in lm.words else -1]))
    return float(np.exp(-cost[0]))


@pytest.mark.parametrize(("first_order", "second_order"), [(1, 1), (4, 4), (2, 3), (3, 1)])
def test_listed_ngrams_are_the_weighted_mean_and_every_history_sums_to_one(first_order, second_order):
    first, second = estimate(talk.corpus(1, 1).transcripts, first_order, prune_from=3), estimate(OWN, second_order)
    mixed = interpolate(first, second, 0.3)
    assert mixed.words == [*first.words, "gadget", "widget"]
    for lm in (first, second):
        for ngram in ([lm.words[i] for i in row] for ngrams in to_ngrams(lm) for row in ngrams.ids):
            if ngram != ["<s>"]:
                expected = 0.7 * probability(first, ngram) + 0.3 * probability(second, ngram)
                assert probability(mixed, ngram) == pytest.approx(expected, rel=1e-4), ngram
    words = np.flatnonzero(mixed.known)
    for state in range(len(mixed.state_table) - 1):
        assert np.exp(-mixed.costs(np.full(len(words), state), words)).sum() == pytest.approx(1, abs=1e-4)


def test_em_finds_the_weight_that_a_grid_finds():
    first, second = np.random.default_rng(0).random((2, 500)) ** [[3], [4]]
    grid = np.linspace(0, 1, 1001)[:, None]
    assert best_weight(first, second) == pytest.approx(
        grid[np.log((1 - grid) * first + grid * second).sum(axis=1).argmax(), 0], abs=0.005
    )
