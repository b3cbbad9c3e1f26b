"""A recogniser that punctuates charges for a missing final stop, which says nothing about the words."""

import pytest

from rescorer.terms.pooling import MISSING_STOP
from tests.rescoring.written_lists import lead, reranked, winners

BEST, OTHERS = "We saw the green one.", [("We saw a green one.", -3.5), ("He saw the green one.", -4)]


def gain_without_the_stop(rival, best=BEST, others=OTHERS):
    leads = [
        lead(reranked([[(best, -2), *others, (text, -5)]], context="none")[0], text, best)
        for text in (rival, rival.rstrip("."))
    ]
    return leads[1] - leads[0]


def test_a_rival_gets_back_what_its_missing_stop_cost():
    assert gain_without_the_stop("We sold the green one.") == pytest.approx(MISSING_STOP, abs=0.01)


def test_a_cut_off_rival_gets_nothing_back():
    assert gain_without_the_stop("We saw the green.") == pytest.approx(0, abs=0.01)


def test_nothing_is_given_back_where_only_the_best_is_punctuated():
    others = [(text.rstrip("."), score) for text, score in [*OTHERS, ("We saw the green van", -4.5)]]
    assert gain_without_the_stop("We sold the green one.", others=others) == pytest.approx(0, abs=0.01)


def test_of_the_same_words_the_punctuated_form_comes_out():
    assert winners([[(BEST, -2), (BEST.rstrip("."), -3), *OTHERS]]) == [BEST]


def test_the_start_of_a_likelier_hypothesis_gains_nothing_on_it():
    whole, start = "i think that is right gull", "i think that is right"
    assert lead(reranked([[(whole, -2), (start, -2.5)]])[0], whole, start) == pytest.approx(0.5, abs=0.01)
