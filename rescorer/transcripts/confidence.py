"""How likely each word of the best hypothesis is to be right: one fixed logistic rule for every recogniser.

The weights were fitted by maximum likelihood on dev sets: Kaldi lattices and 20-best lists of meetings, Spanish
lattices, and Whisper's lists of 1 to 10 hypotheses. The first pass's posteriors and a word's rarity added nothing.
"""

import numpy as np

from rescorer.lattice.confusion import word_posteriors
from rescorer.lattice.lattices import EPSILON, Lattices
from rescorer.lattice.paths import prefix_costs, reduced_costs
from rescorer.model.weights import Weights
from rescorer.rescoring.rescorer import Result

DOUBT = 0.005  # no posterior and no confidence comes nearer to 0 or 1
_BIAS, _LOG_ODDS, _NEIGHBOURS, _LM_COST, _LENGTH = -1.82, 0.52, 1.28, -0.207, 0.86
_DEPTH, _LOG_ODDS_BY_DEPTH = 0.079, 0.025
_MOST_COST, _MOST_LENGTH, _MOST_DEPTH = 12, 2, 8  # so that no input takes the rule far from where it was fitted


def confidences(result: Result, weights: Weights, arcs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For the arcs of each utterance's best path, as `best_paths` gives them. NaN for those that have no word."""
    scoring, tokenised, lattices = result.scoring, result.scoring.tokenised, result.rescored.lattices
    word = tokenised.word[scoring.expansion.origin]
    word = np.where(word > EPSILON, tokenised.tokeniser.word_ids()[np.maximum(word, 0)], word)  # `Yes.` is `yes`
    is_word = word[arcs] > EPSILON
    chosen, utterance = arcs[is_word], np.arange(len(lattices)).repeat(np.diff(offsets))[is_word]

    posterior = word_posteriors(lattices, result.rescored.totals / weights.per_nat(lattices), word)[chosen]
    log_odds = np.log((posterior + DOUBT) / (1 - posterior + DOUBT))
    before, after = (np.where(np.roll(utterance, step) == utterance, np.roll(posterior, step), 1) for step in (1, -1))
    before[:1] = after[-1:] = 1
    depth = np.minimum(_depths(tokenised.lattices, tokenised.costs(weights.first_pass)), _MOST_DEPTH)[utterance]
    score = (
        _BIAS
        + (_LOG_ODDS + _LOG_ODDS_BY_DEPTH * depth) * log_odds
        + _DEPTH * depth
        + _NEIGHBOURS * (before + after) / 2
        + _LM_COST * np.minimum(scoring.per_arc(scoring.model_cost)[chosen], _MOST_COST)
        + _LENGTH * np.minimum(scoring.per_arc(scoring.spoken_length)[chosen], _MOST_LENGTH)
    )
    found = np.full(len(arcs), np.nan)
    found[is_word] = (1 / (1 + np.exp(-score))).clip(DOUBT, 1 - DOUBT).round(3)
    return found


def _depths(lattices: Lattices, cost: np.ndarray) -> np.ndarray:
    """How far behind the best path each lattice's worst arc is. In a shallow one, having no rival says little."""
    depths, behind = np.zeros(len(lattices)), prefix_costs(lattices, reduced_costs(lattices, cost)[0])
    np.maximum.at(depths, np.arange(len(lattices)).repeat(np.diff(lattices.arc_offsets)), behind)
    return depths
