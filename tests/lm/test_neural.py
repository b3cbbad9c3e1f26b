"""Scoring takes short cuts through the network, and must get what training's forward pass does."""

import numpy as np
import pytest

from rescorer.lattice.expand import Limits, expand
from rescorer.lm import neural
from rescorer.lm.turns import TurnFeatures
from rescorer.queries import START
from tests import talk
from tests.lattice.test_bounds import tree_of


@pytest.mark.parametrize("knows_later", [False, True])
@pytest.mark.parametrize("block", [7, 512])
def test_scores_equal_those_of_the_plain_forward_pass(block, knows_later, monkeypatch):
    monkeypatch.setattr(neural, "_BLOCK", block)
    lm, random = talk.model().mixture.neural, np.random.default_rng(0)
    rows = [[5] * 3 + random.integers(4, 7, length).tolist() for length in random.integers(0, 18, 20)]
    tree = tree_of(rows, random.random(len(rows)))
    queries = expand(tree, tree.label, tree.graph, Limits(3)).queries
    turns, parameters = TurnFeatures.unknown(np.array([-1]), neural.CONTEXT_WORDS), lm.parameters
    for words, own in [(turns.words, turns.own), (turns.later_words, turns.later_own)][: 1 + knows_later]:
        words[0, :40], own[0, :40] = random.integers(4, 12, 40), random.random(40) < 0.5

    def summary(words, fade):
        return np.sqrt(1 - fade**2) * fade ** np.arange(len(words)) @ parameters["embedding"][lm.row_of[words]]

    summaries = []
    for words, own in (turns.words[0], turns.own[0]), (turns.later_words[0], turns.later_own[0]):
        said = words != START
        summaries += [summary(words[whose], fade) for fade in (0.0, 0.75) for whose in (own, said & ~own)]
        summaries.append(summary(words[said], 0.97))
    turn = neural.turn_inputs(parameters, np.concatenate(summaries, dtype=np.float32)[None], turns)
    table = np.concatenate([parameters["depth"], neural.word_inputs(parameters, parameters["embedding"])])
    ids, row = neural.history_inputs(lm.row_of, queries), lm.row_of[queries.word]
    vectors = neural.history_vectors(parameters, table, turn, ids, queries.utterance)
    logits = vectors @ parameters["embedding"].T + parameters["bias"]

    readings, scores = lm.read(queries, turns, parameters["output"])
    assert readings == pytest.approx(vectors, abs=1e-4)
    assert scores == pytest.approx(logits[queries.history, row] + lm.log_share[queries.word], abs=1e-4)
