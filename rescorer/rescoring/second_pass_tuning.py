"""Tuning the pretrained LM's pass, with the weights of the pass before it held fixed."""

from collections.abc import Iterator, Sequence

import numpy as np

from rescorer.lattice.rivals import spread
from rescorer.model.weights import Weights
from rescorer.rescoring.calibration import clearly_fewer
from rescorer.rescoring.mwer import Fit, Learner, Minibatch
from rescorer.rescoring.references import ArcRisks
from rescorer.rescoring.rescorer import Result
from rescorer.rescoring.second_pass import OUT_OF_REACH, TERMS, Rivals, term_weights
from rescorer.rescoring.term_matrix import MINIBATCH_ARCS
from rescorer.text import runs


def starting_weights(weights: Weights, result: Result) -> np.ndarray:
    """Of the rows that are fitted: the cost so far, and TERMS."""
    return np.append(1.0, term_weights(weights, weights.per_nat(result.rescored.lattices)))


def rival_minibatches(
    weights: Weights, result: Result, rivals: Rivals, risks: ArcRisks, fold: np.ndarray
) -> Iterator[Minibatch]:
    lattices, scoring, none = result.rescored.lattices, result.scoring, np.zeros(0, int)
    so_far = result.rescored.totals / weights.per_nat(lattices)
    matrix = np.array([so_far, *(spread(rivals.paths, costs, len(so_far)) for costs in rivals.costs)], np.float32)
    cost = starting_weights(weights, result) @ matrix + OUT_OF_REACH * ~rivals.is_seen
    risk = risks(lattices, cost, scoring.tokenised.word[scoring.expansion.origin])
    for part in runs(np.diff(lattices.arc_offsets), MINIBATCH_ARCS):
        some, arcs = lattices.between(part[0], part[-1] + 1)
        yield Minibatch(some, cost[arcs], matrix[:, arcs].copy(), none, none, risk[arcs], fold[part])


def fit_second_pass(minibatches: Sequence[Minibatch], start: np.ndarray) -> tuple[dict[str, float], float]:
    """The weights, and the errors that they save when cross-validated.

    The untuned weights stay, unless fitted ones, or leaving the order as it is, are clearly better.
    """
    learner = Learner(minibatches, 0, start, np.arange(len(start)) > 0)
    to_none = np.append(0, -start[1:])
    unchanged = np.concatenate([each.errors(each.costs(Fit(to_none))) for each in minibatches])
    chosen, least = start, learner.cross_validate(0, False)
    fitted, errors = start + learner.fit(len(start), False).weights, learner.cross_validate(len(start), False)
    for weights, others in ((fitted, errors), (start + to_none, unchanged)):
        if weights[0] > 0 and clearly_fewer(others, least, margin=0.5):
            chosen, least = weights, others
    return dict(zip(TERMS, (chosen[1:] / chosen[0]).tolist(), strict=True)), float((unchanged - least).sum())
