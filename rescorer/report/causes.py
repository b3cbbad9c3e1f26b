"""The change that rescoring makes to each arc's cost, split among its causes."""

from collections import defaultdict

import numpy as np

from rescorer.lattice.expand import Expansion
from rescorer.lattice.lattices import EPSILON, Lattices
from rescorer.lm.config import Cache
from rescorer.lm.mixture import BASE, Mixture
from rescorer.lm.state import Scores
from rescorer.model.model import Weights
from rescorer.queries import Queries
from rescorer.rescoring.scorer import Audience, Scorer
from rescorer.rescoring.tokenising import TokenisedLattices

OLD_LM, BASE_LM, GRAPH = "old LM removed", "base LM", "graph cost reweighted"
_SPEAKERS = {"everyone": "shared", "each": "per-speaker", "own": "own", "others": "others'", "utterance": "utterance"}


def common_scale(weights: Weights, lattices: Lattices) -> float:
    """The factor on rescored costs by which the acoustic cost, or else the one total, counts as much as before.

    Tuning may raise all weights together, which changes no ranking and must not pass for a cause.
    """
    before, after = weights.first_pass.acoustic_scale, weights.acoustic_scale
    if not lattices.acoustic.any():
        before, after = 1.0, weights.graph
    return before / after if before * after > 0 else 1.0


def arc_causes(
    scorer: Scorer,
    tokenised: TokenisedLattices,
    expansion: Expansion,
    audience: Audience,
    weights: Weights,
    extra_names: list[str],
    arcs: np.ndarray,
) -> dict[str, np.ndarray]:
    """What each cause adds to the cost of these arcs of the expansion. Together they take it from the cost under
    `weights.first_pass` to the one that `Scorer.rescore` ranks by, times `common_scale`."""
    mixture, first_pass = scorer.model.mixture, weights.first_pass
    asked = np.zeros(len(expansion.origin), bool)
    asked[expansion.query_arc] = True
    query = expansion.query_arc.searchsorted(arcs[asked[arcs]])
    terms = scorer.terms(tokenised, expansion, audience, None if weights.features is None else weights.features[None])
    of_queries = defaultdict(
        lambda: np.zeros(len(query)),
        {OLD_LM: -weights.old * terms.old[query], BASE_LM: weights.base * terms.base[query]},
    )
    if mixture.config.caches:
        tokens = tokenised.spelling.of_queries(expansion.queries, mixture.base.eos)[0]
        wanted = np.isin(np.arange(len(tokens)), expansion.lattices.arc_offsets.searchsorted(arcs, "right") - 1)
        for name, share in _conversation_shares(mixture, tokens, audience, wanted).items():
            of_queries[name] += weights.conversation * terms.per_query(share)[query]
        of_queries["floor"] = weights.floor * terms.floor[query]
        of_queries["word weights"] = terms.features[:, query].sum(axis=0)
    if weights.word_bias is not None:
        of_queries["word biases"] = terms.per_query(weights.word_bias[terms.token])[query]

    scale, origin = common_scale(weights, tokenised.lattices), expansion.origin[arcs]
    causes = {name: np.zeros(len(arcs)) for name in of_queries}
    for name, values in of_queries.items():
        causes[name][asked[arcs]] = scale * values
    causes[GRAPH] = round(scale * weights.graph - 1, 12) * tokenised.lattices.graph[origin]
    causes["penalty"] = (scale * weights.penalty - first_pass.penalty) * (tokenised.word[origin] > EPSILON)
    if acoustic := round(scale * weights.acoustic_scale - first_pass.acoustic_scale, 12):
        causes["acoustic scale"] = acoustic * tokenised.lattices.acoustic[origin]
    for column, name in enumerate(extra_names):
        causes[f"extra cost {name}"] = scale * weights.extra.get(name, 0.0) * tokenised.extra[origin, column]
    return causes


def column_shares(scores: Scores) -> np.ndarray:
    """[query, column]: the mixture's cost less the base LM's, split among the columns.

    The mixture's ratio to the base LM is 1 plus a sum of weight * (column / base - 1), and each column gets the same
    share of the logarithm as it has of that sum. So a column that agrees with the base LM gets nothing.
    """
    base = scores.components[:, BASE].astype(np.float64)
    excess = scores.weights[scores.weight_row] * (scores.components / base[:, None] - 1)
    ratio = scores.probability / base
    slope = np.divide(np.log(ratio), ratio - 1, out=np.ones_like(ratio), where=ratio != 1)
    shares = -slope[:, None] * excess
    shares[:, BASE] = -np.log(base) - scores.seen.base_cost  # not 0 where the mixture caps the base LM's cost
    return shares


def _conversation_shares(
    mixture: Mixture, tokens: Queries, audience: Audience, wanted: np.ndarray
) -> dict[str, np.ndarray]:
    """For each query of the `wanted` utterances. A cache's n-gram orders count as one cause."""
    counted = [_cache_name(cache) for cache in mixture.config.caches] + ["act words"] * mixture.config.has_act_words
    names = [BASE_LM, "embedding" if mixture.embedding else "uniform", *counted]
    cause_of_component = np.r_[0, 1, np.tile(np.arange(2, len(names)), mixture.config.order)]
    shares = np.zeros((len(names), len(tokens.word)))
    for state, utterances, now in audience():
        grouping = np.eye(len(names))[cause_of_component[state.columns.component]]
        utterances, now = utterances[wanted[utterances]], now[wanted[utterances]]
        for part, chunk, source in state.chunks(tokens, utterances) if len(utterances) else ():
            shares[:, source] = (column_shares(state.score(now[part], chunk)) @ grouping).T
    return dict(zip(names, shares, strict=True))


def _cache_name(cache: Cache) -> str:
    reach = f" {cache.decay:g}" if np.isfinite(cache.decay) else ""
    return f"{_SPEAKERS[cache.speakers]}{' act' * cache.by_act} cache{reach}"
