"""The one scorer for lattices, n-best lists and live use: first pass, expansion, and the terms of the new cost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rescorer.lattice.expand import MOST_ARCS, Expansion, Limits, expand
from rescorer.lattice.lattices import EPSILON, Rescored
from rescorer.lattice.paths import best_paths, posteriors, prefix_costs
from rescorer.lm.mixture import BASE, STATICS
from rescorer.lm.state import ConversationState
from rescorer.lm.timeline import ExpectedCounts
from rescorer.lm.word_features import feature_count, word_features
from rescorer.model.model import Calibration, Model, Weights
from rescorer.ngram.backoff import BackoffLM
from rescorer.queries import UNKNOWN, Queries
from rescorer.rescoring.tokenising import Reader, TokenisedLattices, words_on

BEAM, ARCS_PER_WORD, FEW_PATHS = 5.0, 60, 16  # the default bounds on a lattice's expansion
FIRST_PASS = Limits(words=2, beam=3.5, arcs_per_word=40, prune_trees=True)
LEAST_POSTERIOR = 0.03  # of a token that enters the caches

# The floor keeps a word that is spelled otherwise in our text from being punished, or rewarded wherever it occurs.
OLD_LM_SHARE = 0.2  # the old LM's share in the model
HEARD_SHARE = 0.04  # an unknown old LM is taken to give a word at least this much of its share of the conversation

# For a batch: each listener that some of its utterances belong to, those utterances, and their rising places.
Audience = Callable[[], Iterator[tuple[ConversationState, np.ndarray, np.ndarray]]]


@dataclass(frozen=True)
class Terms:
    """Costs for each query of an expansion."""

    old: np.ndarray
    base: np.ndarray
    conversation: np.ndarray  # less the base LM's
    floor: np.ndarray
    features: np.ndarray  # [feature, query]
    token: np.ndarray  # the model's words in all queries
    token_query: np.ndarray | None  # the query of each, unless they correspond one to one

    def per_query(self, per_token: np.ndarray) -> np.ndarray:
        return _per_query(per_token, self.token_query)


def _per_query(values: np.ndarray, token_query: np.ndarray | None) -> np.ndarray:
    if token_query is None or not len(token_query):
        return values
    return np.add.reduceat(values, np.flatnonzero(np.diff(token_query, prepend=-1)), axis=-1)


def input_costs(tokenised: TokenisedLattices, first_pass: Calibration) -> np.ndarray:
    cost = tokenised.lattices.graph + first_pass.acoustic_scale * tokenised.lattices.acoustic
    if first_pass.penalty:
        cost += first_pass.penalty * (tokenised.word > EPSILON)
    return cost * first_pass.scale


class Scorer:
    def __init__(self, model: Model, old_lm: BackoffLM | None, beam: float | None = None) -> None:
        """`beam` is in nats; by default it also narrows where a lattice is dense for its length."""
        self.model, self.old_lm, self.reader = model, old_lm, Reader(model, old_lm)
        mixture = model.mixture
        orders = mixture.base.order, old_lm.order if old_lm else 1, mixture.config.order, 4 if mixture.embedding else 2
        limits = Limits(max(orders) - 1, mixture.acts.position, BEAM, ARCS_PER_WORD, FEW_PATHS)
        if not mixture.config.caches:  # arcs are cheap then, and users compare with Kaldi's rescorers path by path
            limits = replace(limits, beam=BEAM + 2, arcs_per_word=4 * ARCS_PER_WORD)
        self.limits = limits if beam is None else replace(limits, beam=beam, arcs_per_word=MOST_ARCS)
        self._widest_cache = STATICS + sum(not cache.by_act for cache in mixture.config.caches) - 1
        self._unigram_cost = np.append(mixture.base.unigram_costs(), np.float32(mixture.base.missing_cost))

    def first_pass(self, tokenised: TokenisedLattices, calibration: Calibration) -> ExpectedCounts:
        """Each utterance's best words and expected trigram counts, under the input's own scores."""
        cost = input_costs(tokenised, calibration)
        expansion = expand(tokenised.lattices, tokenised.word, cost, FIRST_PASS)
        posterior = posteriors(expansion.lattices, cost[expansion.origin])[expansion.query_arc]
        queries, token_query = tokenised.spelling.of_queries(expansion.queries, self.model.mixture.base.eos)
        weight = posterior if token_query is None else posterior[token_query]
        best = words_on(*best_paths(tokenised.lattices, cost), tokenised.word, tokenised.words)
        return ExpectedCounts.of_queries(
            queries, weight * (weight >= LEAST_POSTERIOR), *tokenised.spelling.of_rows(best.ids, best.offsets)
        )

    def expand(self, tokenised: TokenisedLattices, calibration: Calibration) -> Expansion:
        return expand(tokenised.lattices, tokenised.word, input_costs(tokenised, calibration), self.limits)

    def terms(
        self, tokenised: TokenisedLattices, expansion: Expansion, audience: Audience, features: np.ndarray | None
    ) -> Terms:
        """`features` is a matrix that the word features are multiplied by, chunk by chunk; None leaves them out."""
        mixture = self.model.mixture
        queries, token_query = tokenised.spelling.of_queries(expansion.queries, mixture.base.eos)
        projected = np.zeros((0 if features is None else len(features), len(queries.word)), np.float32)
        if mixture.config.caches:
            base, mixed, heard = np.zeros((3, len(queries.word)), np.float32)
            for state, utterances, now in audience():
                for part, chunk, source in state.chunks(queries, utterances):
                    if not len(source):
                        continue
                    scores = state.score(now[part], chunk)
                    base[source], mixed[source] = scores.seen.base_cost, -np.log(scores.probability)
                    if mixture.config.gated and not self.old_lm:
                        ratio = scores.components[:, self._widest_cache] / scores.components[:, BASE]
                        heard[source] = np.log1p(HEARD_SHARE * ratio)
                    if features is not None:
                        projected[:, source] = features @ word_features(mixture, scores, self._unigram_cost)
        else:
            base = mixed = queries.under(mixture.base)[1]
            heard = np.zeros_like(base)
        base, mixed, floor = (_per_query(each, token_query) for each in (base, mixed, heard))
        old = np.zeros_like(base)
        if self.old_lm:
            old, old_knows = self._old_costs(tokenised, expansion.queries)
            old = np.where(old_knows, old, np.minimum(old, base))  # or a word that it lacks would come out cheap
            if mixture.config.gated:
                floor = -np.log(1 - OLD_LM_SHARE + OLD_LM_SHARE * np.exp(np.minimum(mixed - old, 60)))
                lacks = _per_query(queries.word == UNKNOWN, token_query) > 0
                floor[lacks] = (old - mixed)[lacks]
        return Terms(old, base, mixed - base, floor, _per_query(projected, token_query), queries.word, token_query)

    def rescore(
        self, tokenised: TokenisedLattices, audience: Audience, weights: Weights, extra_names: list[str]
    ) -> tuple[Rescored, Expansion]:
        expansion = self.expand(tokenised, weights.first_pass)
        terms = self.terms(tokenised, expansion, audience, None if weights.features is None else weights.features[None])
        change = weights.base * terms.base - weights.old * terms.old
        if weights.penalty:
            change += np.float32(weights.penalty) * (expansion.queries.word > EPSILON)
        if self.model.mixture.config.caches:
            change += (
                weights.conversation * terms.conversation + weights.floor * terms.floor + terms.features.sum(axis=0)
            )
        if weights.word_bias is not None:
            change += terms.per_query(weights.word_bias[terms.token])
        lattices = expansion.lattices
        lattices.graph[:] *= weights.graph
        lattices.graph[expansion.query_arc] += change
        if weights.extra:
            extra_weights = [weights.extra.get(name, 0.0) for name in extra_names]
            lattices.graph[:] += tokenised.extra[expansion.origin] @ extra_weights
        origin = expansion.origin if tokenised.origin is None else tokenised.origin[expansion.origin]
        return Rescored(lattices, origin, prefix_costs(lattices, lattices.graph), weights.acoustic_scale), expansion

    def all_features(self) -> np.ndarray | None:
        mixture = self.model.mixture
        return np.eye(feature_count(mixture), dtype=np.float32) if mixture.config.gated else None

    def _old_costs(self, tokenised: TokenisedLattices, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        assert self.old_lm and tokenised.old_spelling
        spelled, token_query = tokenised.old_spelling.of_queries(queries, self.old_lm.eos)
        cost, unknown = spelled.under(self.old_lm)[1], spelled.word == UNKNOWN
        return _per_query(cost, token_query), _per_query(unknown, token_query) == 0
