"""Whatever a list holds, it comes back whole, with finite scores and in their order."""

import math

from hypothesis import given, settings
from hypothesis import strategies as st

from rescorer.lm.config import CONTEXTS
from tests.rescoring.written_lists import reranked

WORDS = [
    "the",
    "The",
    "the.",
    "okay",
    "OK,",
    "25",
    "$3.50",
    "...",
    "-",
    "zzyzx",
    "[noise]",
    "t._v.",
    "好",
    "año?",
    "<unk>",
]
texts = st.lists(st.sampled_from(WORDS), max_size=7).map(" ".join)


@st.composite
def nbest(draw):
    found = draw(st.lists(texts, min_size=1, max_size=6, unique=True))
    scores = draw(st.lists(st.floats(-60, -1.5), min_size=len(found), max_size=len(found)))
    return list(zip(found, sorted(scores, reverse=True), strict=True))


@settings(max_examples=25)
@given(st.lists(nbest(), min_size=1, max_size=5), st.sampled_from(CONTEXTS))
def test_lists_come_back_whole(lists, context):
    for before, after in zip(lists, reranked(lists, context=context), strict=True):
        texts, scores = zip(*after, strict=True)
        assert sorted(texts) == sorted(text for text, _ in before)
        assert all(map(math.isfinite, scores)) and list(scores) == sorted(scores, reverse=True)
