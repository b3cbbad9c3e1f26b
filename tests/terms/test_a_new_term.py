"""A term that lives in this file alone is tuned, saved, used live and named in the report."""

import numpy as np
import pytest

import rescorer
from rescorer import Corpus, Hypothesis, InputError, Session
from rescorer.metrics.scoring_rules import ScoringRules
from rescorer.report.changes import decisions
from rescorer.report.findings import find
from rescorer.report.page import render
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.passes import Passes
from tests import talk


class Shouting(rescorer.Term):
    name = "shouted words"

    def costs(self, scoring):
        is_shouted = np.array([word.isupper() for word in scoring.tokenised.words] + [False])  # the last is for END
        return is_shouted[scoring.queries.word].astype(np.float32)


def shouting_errors(row):
    """The LM cannot see letter case, so only the new term can tell that the wrong words are in capitals."""
    marked = lambda text: [w if w == right else w.upper() for w, right in zip(text.split(), row.words, strict=True)]  # noqa: E731
    return [(" ".join(marked(text)), cost) for text, cost in talk.nbest(row)]


def test_it_needs_no_edit_elsewhere(tmp_path):
    rows, terms = talk.utterances(11, 4), (Shouting(),)
    source, corpus = talk.write_lists(tmp_path / "dev", rows, shouting_errors, graph=2), Corpus.from_utterances(rows)
    _, (without,) = talk.tune(talk.model("base"), rows, source, contexts=["past"])
    tuned, (result,) = talk.tune(talk.model("base"), rows, source, contexts=["past"], terms=terms)
    assert result.after.errors < 0.6 * without.after.errors

    rescorer.save_model(tuned, tmp_path / "model")
    model = rescorer.load_model(tmp_path / "model")
    assert model.tuned["past"].terms["shouted words"] == tuned.tuned["past"].terms["shouted words"] > 1
    with pytest.raises(InputError, match="shouted words"):
        Session(model)

    ranked = Session(model, terms=terms).rescore(
        [Hypothesis("SO THE BANE", 2, 5), Hypothesis("so the bane", 2, 7)], "ann"
    )
    assert ranked[0].text == "so the bane"

    with rescorer.open_decode(source) as decode:
        decided = list(decisions(Passes(model, corpus, decode, None, RescoreOptions("past", terms=terms))))
    assert "shouted words" in {decision.main_cause for decision in decided if decision.changed}
    assert "shouted words" in render(find(model, corpus, corpus, decided, ScoringRules()), "title", [])
