import numpy as np
import pytest

import rescorer
from rescorer.queries import Queries
from rescorer.terms.backchannels import Backchannels


def test_only_words_that_are_said_alone_count():
    base = rescorer.load_model("english").mixture.base
    *known, unknown = Backchannels(base)._of_words
    cost = dict(zip(base.words, known, strict=True))
    assert cost["yeah"] > cost["okay"] > 2 and max(cost["remote"], cost["of"]) < 0.5
    assert unknown == known[base.eos] == 0
    alone = Queries.of_sentences(np.array([base.words.index("yeah")], np.int32), np.array([0, 1]), base.eos)
    assert cost["yeah"] == pytest.approx(np.log1p(1000 * np.exp(-alone.under(base)[1].sum())), rel=1e-4)
