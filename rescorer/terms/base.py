"""What a term is, and what it may look at."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rescorer.formats.decodes import Decode
from rescorer.formats.decodes.offers import Offer, Offering
from rescorer.lattice.bounds import cut_off, repeats
from rescorer.lattice.expand import Expansion
from rescorer.lattice.lattices import END
from rescorer.lattice.paths import prefix_costs
from rescorer.lattice.sharing import shared
from rescorer.lm.state import ConversationState, chunks
from rescorer.lm.tokeniser import Tokeniser
from rescorer.lm.weighting import Columns
from rescorer.model.model import Model
from rescorer.model.weights import InputKind, Weight
from rescorer.ngram.backoff import BackoffLM
from rescorer.queries import Queries
from rescorer.terms.tokenising import TokenisedLattices


class Placed(NamedTuple):
    """The utterances of a batch that belong to one conversation."""

    state: ConversationState
    utterances: np.ndarray  # in the batch
    now: np.ndarray  # their places in the state's timeline, rising


class LmScores(NamedTuple):
    """What the conversation LM made of some of a batch's tokens."""

    tokens: np.ndarray  # which they are, among those that it was asked
    word: np.ndarray  # UNKNOWN where the base LM lacks it
    base_cost: np.ndarray
    probability: np.ndarray
    components: np.ndarray  # [token, column] probabilities
    columns: Columns
    weights: np.ndarray  # [row, column] mixture weights
    weight_row: np.ndarray


@dataclass
class Scoring:
    """An expanded batch. A query is a symbol after a history, or the end of an utterance, and belongs to one arc.

    The model may read a symbol as several tokens. What several terms need is worked out once, when first asked for.
    """

    model: Model
    old_lm: tuple[BackoffLM, Tokeniser] | None
    tokenised: TokenisedLattices
    expansion: Expansion
    input_cost: np.ndarray  # for each arc of the expansion, in nats
    conversations: Iterable[Placed]
    shares_histories: bool = False  # whether the conversation LM scores just one of those that end alike
    _repeats: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @property
    def queries(self) -> Queries:
        """Their words are indices into `tokenised.words`, and END."""
        return self.expansion.queries

    @property
    def tokens(self) -> Queries:
        """The queries, in the model's tokens."""
        return self._tokens[0]

    def per_query(self, per_token: np.ndarray) -> np.ndarray:
        return summed(per_token, self._tokens[1])

    @property
    def token_query(self) -> np.ndarray:
        return np.arange(len(self.tokens.word)) if self._tokens[1] is None else self._tokens[1]

    @cached_property
    def _tokens(self) -> tuple[Queries, np.ndarray | None]:
        return self.tokenised.tokeniser.of_queries(self.queries, self.model.mixture.base.eos)

    def per_arc(self, per_query: np.ndarray) -> np.ndarray:
        values = np.zeros(len(self.expansion.origin))
        values[self.expansion.query_arc] = per_query
        return values

    @cached_property
    def ends(self) -> np.ndarray:
        """The END queries of the lattices that are trees, as lists are. Each stands for one hypothesis."""
        (ends,) = (self.queries.word == END).nonzero()
        return ends[self.expansion.is_tree[self.queries.first_query.searchsorted(ends, "right") - 1]]

    def path_costs(self, per_arc: np.ndarray) -> np.ndarray:
        """Their sum along each hypothesis of `ends`."""
        return prefix_costs(self.expansion.lattices, per_arc)[self.expansion.query_arc[self.ends]]

    @cached_property
    def said(self) -> np.ndarray:
        """For each hypothesis of `ends`: a hash of its utterance and its words as they are spoken."""
        return self._said_before[self.ends]

    @cached_property
    def is_cut_off(self) -> np.ndarray:
        """For each hypothesis of `ends`: whether the input prefers one that has the same words and then more."""
        is_end, first_query = self.queries.word == END, self.queries.first_query
        return cut_off(self._said_before, is_end, self.expansion.behind, first_query, self.expansion.is_tree)[self.ends]

    @cached_property
    def _said_before(self) -> np.ndarray:
        tokens, token_query = self._tokens
        first_tokens = slice(None) if token_query is None else _first_tokens(token_query)
        return tokens.history_hashes().take(tokens.history[first_tokens])

    def repeats(self, least: int) -> tuple[np.ndarray, np.ndarray]:
        """As `lattice.bounds.repeats` finds them."""
        if least not in self._repeats:
            self._repeats[least] = repeats(self.queries, self.tokenised.tokeniser.word_ids(), least)
        return self._repeats[least]

    @cached_property
    def lacks(self) -> np.ndarray:
        """For each query: whether the base LM lacks its word."""
        return self.per_query(self.tokens.within(len(self.model.mixture.base.words)).unknown) > 0

    @cached_property
    def spoken_length(self) -> np.ndarray:
        """For each query, in words of a usual length."""
        return np.append(self.tokenised.spoken_lengths, np.float32(0))[self.queries.word]

    @cached_property
    def _asked(self) -> tuple[Queries, np.ndarray | None]:
        """What the conversation LM is asked and, unless that is all tokens, which of it answers for each token."""
        if not self.shares_histories:
            return self.tokens, None
        mixture = self.model.mixture
        words = max(mixture.history, mixture.base.order - 1)
        return shared(self.tokens, self.expansion.behind[self.token_query], words, mixture.acts.position)

    @cached_property
    def lm_scores(self) -> list[LmScores]:
        found = []
        for state, utterances, now in self.conversations:
            for part, queries, tokens in chunks(self._asked[0], utterances):
                if len(tokens):
                    scores = state.score(now[part], queries)
                    word, base_cost = scores.seen.queries.word, scores.seen.base_cost
                    mixing = scores.components, state.columns, scores.weights, scores.weight_row
                    found.append(LmScores(tokens, word, base_cost, scores.probability, *mixing))
        return found

    def gathered(self, values: Iterable[np.ndarray], rows: tuple[int, ...] = ()) -> np.ndarray:
        """For each query, from values for the tokens of each of `lm_scores`."""
        asked, answer_of = self._asked
        answers = np.zeros((*rows, len(asked.word)), np.float32)
        for scores, some in zip(self.lm_scores, values, strict=True):
            answers[..., scores.tokens] = some
        return self.per_query(answers if answer_of is None else answers.take(answer_of, -1))

    @cached_property
    def base_cost(self) -> np.ndarray:
        if self.model.mixture.config.caches:
            return self.gathered(scores.base_cost for scores in self.lm_scores)
        return self.per_query(self.tokens.under(self.model.mixture.base)[1])

    @cached_property
    def model_cost(self) -> np.ndarray:
        if self.model.mixture.config.caches:
            return self.gathered(-np.log(scores.probability) for scores in self.lm_scores)
        return self.base_cost

    @cached_property
    def old_cost(self) -> np.ndarray:
        """A word that the old LM lacks costs no more than under the base LM, or taking it off would make it cheap."""
        assert self.old_lm
        lm, tokeniser = self.old_lm
        tokeniser.learn(self.tokenised.words)
        tokens, token_query = tokeniser.of_queries(self.queries, lm.eos)
        cost = summed(tokens.under(lm)[1], token_query)
        lacks = summed(tokens.within(len(lm.words)).unknown, token_query)
        return np.where(lacks, np.minimum(cost, self.base_cost), cost)


def summed(per_token: np.ndarray, token_query: np.ndarray | None) -> np.ndarray:
    """For each query. `token_query` is None where each has one token."""
    if token_query is None or not len(token_query):
        return per_token
    return np.add.reduceat(per_token, _first_tokens(token_query), axis=-1)


def _first_tokens(token_query: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(token_query, prepend=-1))


class Term(ABC):
    """One named part of the new cost. Rescoring adds up the weighted terms, `tune` fits the weights, and the report
    shows each one's part in a change."""

    name: str  # its weight is saved under this
    history = 0  # how many of the words before a query it reads; lattices are split until those are known
    weight = 0.0  # until it is tuned
    in_nats = True  # so that its weight is known to be near 1 or less, however little a dev set says about it
    tunable = True  # else its weight stays as it is and is not saved, so a tuned model serves with it and without

    def prepare(self, decode: Decode) -> None:  # noqa: B027
        """Called once, before a whole decode is read."""

    def offers(self, model: Model, hypotheses: Sequence[list[str]], costs: np.ndarray) -> list[Offer]:
        """Further hypotheses for an n-best list. All costs are in nats."""
        return []

    @abstractmethod
    def costs(self, scoring: Scoring) -> np.ndarray:
        """For each query; or as [feature, query], for a term with a weight for each feature."""

    def weighted(self, scoring: Scoring, weight: Weight) -> np.ndarray:
        return np.float32(weight) * self.costs(scoring)

    def parts(self, scoring: Scoring, weight: Weight) -> dict[str, np.ndarray]:
        """`weighted`, split among the causes that the report names."""
        return {self.name: self.weighted(scoring, weight)}


def offering(terms: Sequence[Term], model: Model, kind: InputKind) -> Offering | None:
    """All that these terms offer, for an input of this kind."""
    makers = [term for term in terms if type(term).offers is not Term.offers]

    def offers(hypotheses: Sequence[list[str]], graph: np.ndarray, acoustic: np.ndarray) -> list[Offer]:
        costs = kind.scale * (graph + kind.acoustic_scale * acoustic)
        made = (offer for term in makers for offer in term.offers(model, hypotheses, costs))
        return [offer._replace(cost=offer.cost / kind.scale) for offer in made]

    return offers if makers else None
