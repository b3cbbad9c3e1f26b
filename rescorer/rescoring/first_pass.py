"""What the caches get from the first pass: each utterance's best words, and its expected trigram counts."""

import numpy as np

from rescorer.lattice.expand import Limits, expand
from rescorer.lattice.paths import best_words, posteriors
from rescorer.lm.counts import ExpectedCounts
from rescorer.model.model import Model
from rescorer.model.weights import OLD_LM, Weights
from rescorer.queries import within
from rescorer.rescoring.bounded import LEAST_REPEAT
from rescorer.terms.base import Scoring
from rescorer.terms.tokenising import TokenisedLattices

LIMITS = Limits(words=2, beam=3.5, arcs_per_word=40, tree_beam=3.5, keep_trees=False)
LEAST_POSTERIOR = 0.03  # of a token that enters the caches
BASE_WEIGHT, USUAL_COST = 0.3, 4.5  # the base LM's say in the posteriors, and a usual word's cost under it
RARE_WEIGHT, RARE_COST = 0.8, 9.0  # and its unigram's further say, for what a word costs beyond this
BACKCHANNEL_WORDS = 2
CUT_OFF_COST = 20.0  # or the base LM would give such a hypothesis the posterior of the words that it lacks


def expected_counts(model: Model, tokenised: TokenisedLattices, weights: Weights) -> ExpectedCounts:
    """Under the input's own scores.

    With bounded weights, the recogniser's habits are not counted, or the caches would reward them wherever they occur.
    A word is evidence only where the recogniser prefers it by more than the base LM doubts it, so its own spelling of a
    common word is not. Nor are loops, and rare words that are said as backchannels. An old LM that is known
    guards against the first of these, by interpolation.
    """
    cost, bounded = tokenised.costs(weights.first_pass), weights.bounded
    expansion = expand(tokenised.lattices, tokenised.word, cost, LIMITS)
    scoring = Scoring(model, None, tokenised, expansion, cost[expansion.origin], ())
    lattices, tokens, cost, base = expansion.lattices, scoring.tokens, scoring.input_cost, model.mixture.base
    if bounded:
        rarity = np.maximum(model.unigram_costs[tokens.within(len(base.words)).word] - RARE_COST, 0)
        rarity = scoring.per_query(rarity * (model.pieces is None))
    if bounded and not weights.uses(OLD_LM):
        base_cost = scoring.per_query(tokens.under(base)[1]) - USUAL_COST * scoring.spoken_length
        cost = cost + scoring.per_arc(BASE_WEIGHT * base_cost + RARE_WEIGHT * rarity)
        cost[expansion.query_arc[scoring.ends[scoring.is_cut_off]]] += CUT_OFF_COST
    posterior = posteriors(lattices, cost)[expansion.query_arc]
    best = best_words(lattices, cost, tokenised.word[expansion.origin], tokenised.words)
    if bounded:
        is_short = (best.lengths <= BACKCHANNEL_WORDS).repeat(np.diff(expansion.queries.first_query))
        posterior[is_short & (rarity > 0)] = 0
        posterior[scoring.repeats(LEAST_REPEAT[0])[0]] = 0
    weight, (words, offsets) = posterior[scoring.token_query], tokenised.tokeniser.of_rows(best.ids, best.offsets)
    weight[weight < LEAST_POSTERIOR] = 0
    return ExpectedCounts.of_queries(tokens, weight, within(words, len(base.words)), offsets)
