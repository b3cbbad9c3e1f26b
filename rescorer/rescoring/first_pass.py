"""What the caches get from the first pass: each utterance's best words, and its expected trigram counts."""

import numpy as np

from rescorer.lattice.bounds import repeats
from rescorer.lattice.expand import Limits, expand
from rescorer.lattice.paths import best_words, posteriors
from rescorer.lm.counts import ExpectedCounts
from rescorer.model.model import Model
from rescorer.queries import within
from rescorer.terms.tokenising import TokenisedLattices

LIMITS = Limits(words=2, beam=3.5, arcs_per_word=40, tree_beam=3.5, keep_trees=False)
LEAST_POSTERIOR = 0.03  # of a token that enters the caches
RARE_COST, DOUBT = 9.0, 0.5
BACKCHANNEL_WORDS = 2


def expected_counts(model: Model, tokenised: TokenisedLattices, cost: np.ndarray, bounded: bool) -> ExpectedCounts:
    """`cost` is the input's own, in nats.

    With `bounded`, the recogniser's habits are not counted, or the caches would reward them everywhere. Those are
    loops, a rare word that has a common one just behind it, and a rare word that is said as a backchannel.
    """
    base, tokeniser, lattices = model.mixture.base, tokenised.tokeniser, tokenised.lattices
    if bounded and not model.pieces:
        rarity = np.maximum(model.unigram_costs[within(tokeniser.first_tokens, len(base.words))] - RARE_COST, 0)
        cost = cost + DOUBT * rarity[tokenised.word] * (tokenised.word > 0)
    expansion = expand(lattices, tokenised.word, cost, LIMITS)
    posterior = posteriors(expansion.lattices, cost[expansion.origin])[expansion.query_arc]
    best, asked = best_words(lattices, cost, tokenised.word, tokenised.words), expansion.queries
    if bounded:
        posterior[repeats(asked, tokeniser.word_ids(), 2)[0]] = 0
    if bounded and not model.pieces:
        is_short = (best.lengths <= BACKCHANNEL_WORDS).repeat(np.diff(asked.first_query))
        posterior[is_short & (asked.word > 0) & (rarity[asked.word] > 0)] = 0
    queries, token_query = tokeniser.of_queries(asked, base.eos)
    weight = posterior if token_query is None else posterior[token_query]
    words, offsets = tokeniser.of_rows(best.ids, best.offsets)
    return ExpectedCounts.of_queries(
        queries, weight * (weight >= LEAST_POSTERIOR), within(words, len(base.words)), offsets
    )
