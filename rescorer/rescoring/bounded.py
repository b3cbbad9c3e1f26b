"""What rescoring may not do, whatever the terms and their weights say."""

import numpy as np

from rescorer.lattice.bounds import hold_odd_lengths, keep_behind, refund_repeats
from rescorer.lattice.paths import best_paths
from rescorer.model.weights import Weights
from rescorer.terms.base import Scoring

REPEATS, BEHIND, ODD_LENGTH = "repeats earn nothing", "too far behind, or in another language", "odd length"
# How many repeated words make a repetition: on top of an unknown LM, in place of an n-gram LM, whose decoders do not
# loop and underrate a speaker's restarts, and where one n-gram LM just replaces another.
LEAST_REPEAT = (2, 4, 8)
USUAL_LENGTHS = 2.5  # how far from its list's usual spoken length, in words, a hypothesis may be and still gain
_FOREIGN_WORDS = 3  # an utterance with so many unknown words, and no more known ones, is left as it is


def bounds(
    scoring: Scoring, weights: Weights, change: np.ndarray, total: np.ndarray, replaces_an_lm: bool
) -> dict[str, np.ndarray]:
    """What each bound adds to each arc. `change` is what the terms add, and `total` the cost that paths then rank by.

    Where one n-gram LM just replaces another, short hypotheses have no advantage, and users expect Kaldi's costs. So
    only outright loops are bounded there.
    """
    expansion, lattices = scoring.expansion, scoring.expansion.lattices
    per_nat, least = weights.per_nat(lattices), LEAST_REPEAT[bool(scoring.old_lm) + replaces_an_lm]
    added = {REPEATS: refund_repeats(expansion, *scoring.repeats(least), change)}
    if len(scoring.ends) and not replaces_an_lm:
        added[ODD_LENGTH] = _odd_lengths(scoring, total + added[REPEATS], per_nat)
    is_scored = expansion.is_scored
    if not scoring.old_lm and scoring.lacks.any():  # a word that the old LM knows is no sign of another language
        is_scored = is_scored & ~_is_foreign(scoring).repeat(np.diff(lattices.arc_offsets))
    if not is_scored.all():
        deficit = per_nat * expansion.reduced_cost[expansion.origin]
        added[BEHIND] = keep_behind(lattices, is_scored, sum(added.values(), total), deficit)
    return added


def _odd_lengths(scoring: Scoring, total: np.ndarray, per_nat: float) -> np.ndarray:
    expansion, ends, lengths = scoring.expansion, scoring.ends, scoring.per_arc(scoring.spoken_length)
    owner = scoring.queries.utterance[scoring.queries.history[ends]]
    before, after = scoring.path_costs(scoring.input_cost), scoring.path_costs(total)
    # A loop does not make up a hypothesis's length, or a few cheap words said over and over would beat a sentence.
    looped = refund_repeats(expansion, *scoring.repeats(LEAST_REPEAT[1]), -lengths)
    added, end_arcs = np.zeros(len(total)), expansion.query_arc[ends]
    for each in (lengths, lengths - looped) if looped.any() else (lengths,):
        length = scoring.path_costs(each)
        held = hold_odd_lengths(owner, length, USUAL_LENGTHS, before, per_nat, after, scoring.is_cut_off)
        added[end_arcs] = np.maximum(added[end_arcs], held)
    return added


def _is_foreign(scoring: Scoring) -> np.ndarray:
    """For each utterance."""
    arcs, offsets = best_paths(scoring.expansion.lattices, scoring.input_cost)
    unknown = np.diff(np.append(0, scoring.per_arc(scoring.lacks)[arcs].cumsum())[offsets])
    return (unknown >= _FOREIGN_WORDS) & (2 * unknown >= np.diff(offsets) - 1)
