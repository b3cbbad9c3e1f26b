"""Perplexity of a model and of its base LM, on the same tokens and from past context alone."""

from dataclasses import dataclass

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.lm.state import ConversationState, chunks
from rescorer.lm.tokeniser import Tokeniser
from rescorer.model.model import Model
from rescorer.progress import progress
from rescorer.queries import Queries
from rescorer.text import Text, runs


@dataclass(frozen=True)
class Likelihood:
    """Sums for each utterance. Words that the base LM lacks are left out of all but `oovs`."""

    cost: np.ndarray  # nats
    base_cost: np.ndarray
    tokens: np.ndarray
    oovs: np.ndarray

    def summary(self, rows: np.ndarray | slice = slice(None)) -> dict[str, float]:
        tokens = int(self.tokens[rows].sum())
        return {
            "perplexity": float(np.exp(self.cost[rows].sum() / max(tokens, 1))),
            "base_perplexity": float(np.exp(self.base_cost[rows].sum() / max(tokens, 1))),
            "tokens": tokens,
            "oovs": int(self.oovs[rows].sum()),
        }


def perplexity(model: Model, corpus: Corpus) -> dict[str, float]:
    """The keys are `perplexity`, `base_perplexity`, `tokens` and `oovs`."""
    return likelihood(model, corpus).summary()


def likelihood(model: Model, corpus: Corpus) -> Likelihood:
    """A second microphone's copy of an utterance counts for nothing."""
    text, mixture = corpus.transcripts, model.mixture
    sums = np.zeros((4, len(corpus)))

    def add(rows: np.ndarray, queries: Queries, *costs: np.ndarray) -> None:
        """The model's costs, and the base LM's if they are others."""
        first = queries.first_query
        worded, oovs = np.flatnonzero(first[1:] > first[:-1]), np.diff(queries.unknown.nonzero()[0].searchsorted(first))
        known = (np.where(queries.unknown, 0, cost) for cost in costs)
        sums[:2, rows[worded]] = [np.add.reduceat(cost, first[worded], dtype=np.float64) for cost in known]
        sums[2:, rows] = np.diff(first) - oovs, oovs

    if not mixture.config.caches:
        tokeniser = Tokeniser(model.vocabulary.tokens)
        for rows in runs(text.lengths + 1, 100_000):
            first = text.offsets[rows[0] : rows[-1] + 2]
            tokens = tokeniser.of_text(Text(text.words, text.ids[first[0] : first[-1]], first - first[0]))
            queries = Queries.of_sentences(*tokens, mixture.end).within(len(mixture.base.words))
            add(rows, queries, mixture.under_base(queries)[1])
        sums[:, corpus.originals() != np.arange(len(corpus))] = 0
        return Likelihood(*sums)

    schedule = model.schedule(corpus)
    conversations = zip(schedule.rows, schedule.transcripts(model.tokens(text), mixture.end), strict=True)
    for rows, (timeline, said) in progress(conversations, "perplexity", len(schedule.rows)):
        state = ConversationState(mixture, "past", timeline)
        for now, queries, _ in chunks(said):
            scores = state.score(now, queries, normalise=True)
            add(rows[now], queries, -np.log(scores.probability), scores.seen.base_cost)
    return Likelihood(*sums)
