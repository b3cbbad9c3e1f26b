"""The traps that a conversation LM falls into unless it is bounded, under the weights that a user gets by default."""

import pytest

from rescorer.lm.config import CONTEXTS
from tests import talk
from tests.formats.decodes.helpers import read
from tests.rescoring.written_lists import SENTENCES, english, lead, reranked, winners

every_context = pytest.mark.parametrize("context", CONTEXTS)


def looped(text, period, times):
    return " ".join(text.split() + text.split()[-period:] * times)


@every_context
@pytest.mark.parametrize(("period", "times"), [(4, 15), (4, 1), (2, 2), (1, 6)])
@pytest.mark.parametrize("behind", [0.5, 15])
def test_a_loop_never_wins_from_behind(context, period, times, behind):
    lists = [[(text, -3), (looped(text, period, times), -3 - behind)] for text in SENTENCES]
    assert winners(lists, context=context) == SENTENCES


@pytest.mark.parametrize("kind", ["full", "i3"])
@pytest.mark.parametrize("is_tuned", [False, True])
def test_a_loop_earns_nothing_with_any_kind_of_model(kind, is_tuned, tmp_path):
    model, dev = talk.model(kind), talk.utterances(11, 4)
    if is_tuned:
        model, _ = talk.tune(model, dev, talk.write_lists(tmp_path / "dev", dev), contexts=["whole"])
    rows = talk.utterances(12, 1, 30)
    said = [" ".join(row.words) for row in rows]
    source = talk.write_lists(
        tmp_path / "in", rows, lambda row: [(text := " ".join(row.words), 0), (looped(text, 2, 15), 5)]
    )
    assert list(talk.rescore(model, rows, source, tmp_path / "out").values()) == said


@every_context
def test_real_repeats_survive(context):
    pairs = [
        ("and then the the other one broke", "and then the other one broke"),
        ("yeah yeah that's right", "yeah that's right"),
        ("i think i think we should wait", "i think we should wait"),
    ]
    assert winners([[(said, -2), (tidy, -5)] for said, tidy in pairs], context=context) == [said for said, _ in pairs]


def test_a_word_said_twice_can_still_win():
    assert winners([[("yeah year that's right", -2), ("yeah yeah that's right", -2.5)]]) == ["yeah yeah that's right"]


@every_context
def test_a_loop_that_a_third_of_the_segments_are_stuck_on_does_not_spread(context):
    loop, unlikely = " ".join(["thank you"] * 5), ["he paints which gate on tuesday", "we fold that ladder by noon"]
    free = [[(text, -3), (loop, -5)] for text in (SENTENCES + unlikely) * 2]
    lists = free[:14] + [[(loop, -2), (f"{loop} so", -6)]] * 14 + free[14:]
    assert sum("thank" in text for text in winners(lists, context=context)) == 14


@every_context
@pytest.mark.parametrize("kept", [1, 3, 6])
def test_a_cut_off_hypothesis_does_not_win(context, kept):
    said = [
        "I think the ipsilateral lymph nodes were palpable, so we started amoxicillin and ordered serology.",
        "So the gasket on the aft bilge pump perished, and the impeller sheared its woodruff key.",
    ]
    lists = [
        [(text, -6), (text.replace("the", "a", 1), -7), (" ".join(text.split()[:kept]) + ".", -8)] for text in said
    ]
    assert all(len(text.split()) > 10 for text in winners(lists, context=context))


@every_context
@pytest.mark.parametrize("order", [1, -1])
def test_at_equal_scores_the_right_homophone_wins(context, order):
    pairs = [("i would like to go", "i would like two go"), ("i don't know", "i don't no")] * (
        1 if context == "past" else 3
    )
    lists = [[(text, -3) for text in pair[::order]] for pair in pairs]
    assert winners(lists, context=context) == [right for right, _ in pairs]


@pytest.mark.parametrize("context", ["whole", "past"])
def test_an_unknown_word_heard_ten_times_wins(context):
    assert not {"zorvik", "zorvak"} & english().vocabulary.index.keys()
    heard = [[(f"{text} zorvik", -3)] for text in SENTENCES[:10]]
    doubtful = [("we should ask zorvak about it", -3), ("we should ask zorvik about it", -3.5)]
    assert winners([*heard, doubtful], context=context)[-1] == doubtful[1][0]
    assert winners([*heard, doubtful], context="none")[-1] == doubtful[0][0]


def test_a_recognisers_own_spelling_of_a_backchannel_earns_nothing():
    habit = [[("yeh", -1), ("yeah", -1.3)], [("yeh that's true", -2), ("yeah that's true", -2.3)]]
    lists = [each for text in SENTENCES for each in ([(text, -3)], *habit)]
    none, whole = (sum("yeh" in text for text in winners(lists, context=context)) for context in ("none", "whole"))
    assert whole <= none < len(SENTENCES)


def test_a_list_loses_no_hypothesis_and_those_far_behind_keep_their_order():
    far = [(text, -40.0 - 5 * place) for place, text in enumerate(sorted(SENTENCES, key=len, reverse=True))]
    (nbest,) = reranked([[("wee wood lake two goat", -3), *far]])
    assert [text for text, _ in nbest] == ["wee wood lake two goat", *(text for text, _ in far)]


def test_the_default_beam_keeps_the_paths_that_a_decoder_would(tmp_path):
    """A Kaldi lattice has a beam of 6 or so, and its oracle error rate must not rise much."""
    rows = [row for row in talk.utterances(3, 1, 30) if len(row.words) > 5]
    source = talk.write_lattices(tmp_path / "in", rows)
    talk.rescore(talk.model(), rows, source, tmp_path / "out")
    after = read(tmp_path / "out", None)
    for key, paths in read(source, None).items():
        best = min(acoustic for _, _, acoustic in paths)
        assert {text for text, _, acoustic in paths if acoustic < best + 60} <= {text for text, _, _ in after[key]}


GERMAN = [
    ("wir treffen uns morgen früh am bahnhof", "we are treffen on morgen free am bahnhof"),
    ("das habe ich gestern schon gesagt", "does have a ich gestern shown gesagt"),
    ("können sie bitte etwas lauter sprechen", "können see bitte it was lauter sprechen"),
    ("ja genau", "yeah go now"),
]


def test_a_decode_in_another_language_keeps_its_order_with_a_message(caplog):
    lists = [[(german, -3), (mixed, -3.1)] for german, mixed in GERMAN]
    assert reranked(lists) == lists
    assert [record.levelname for record in caplog.records if "language" in record.getMessage()] == ["WARNING"]


def test_a_foreign_utterance_among_english_ones_keeps_its_order(caplog):
    lists = [[(text, -3)] for text in SENTENCES]
    lists += [[(GERMAN[0][0], -3), (GERMAN[0][1], -3.1)], [("i don't no", -3), ("i don't know", -3.1)]]
    assert winners(lists)[-2:] == [GERMAN[0][0], "i don't know"]
    assert "language" not in caplog.text


def test_written_variants_pool_their_probability():
    variants, rival = ["We saw her there.", "we saw her there", "We saw her, there!"], "We saw him there."
    alone, pooled = (
        reranked([[(rival, -3), *((text, -3.1) for text in some)]])[0] for some in (variants[:1], variants)
    )
    assert max(lead(pooled, text, rival) for text in variants) > lead(alone, variants[0], rival) + 0.5
    assert len(pooled) == 4


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("It costs $25", "it costs twenty five dollars"),
        ("OK, that's 50%", "okay that's fifty percent"),
        ("On the 3rd, in 1998", "on the third in nineteen ninety eight"),
    ],
)
def test_written_forms_score_as_spoken_and_come_back_as_written(written, spoken):
    rival = "it was on there in fact"
    lists = reranked([[(text, -3), (rival, -4)] for text in (written, spoken)], context="none")
    leads = [lead(nbest, text, rival) for nbest, text in zip(lists, (written, spoken), strict=True)]
    assert leads[0] == pytest.approx(leads[1], abs=0.3) and leads[0] != pytest.approx(1)
