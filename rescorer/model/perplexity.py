"""Perplexity of a model and of its base LM, on the same tokens and from past context alone."""

from dataclasses import dataclass

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.lm.state import ConversationState, chunks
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
    tokens, mixture = model.tokens(corpus.transcripts), model.mixture
    sums = np.zeros((4, len(corpus)))

    def add(rows: np.ndarray, queries: Queries, cost: np.ndarray, base_cost: np.ndarray) -> None:
        first = queries.first_query
        worded, oovs = np.flatnonzero(first[1:] > first[:-1]), np.diff(queries.unknown.nonzero()[0].searchsorted(first))
        sums[2, rows], sums[3, rows] = np.diff(first) - oovs, oovs
        for total, values in ((sums[0], cost), (sums[1], base_cost)):
            total[rows[worded]] = np.add.reduceat(np.where(queries.unknown, 0, values), first[worded], dtype=np.float64)

    if not mixture.config.caches:
        for rows in runs(tokens.lengths + 1, 100_000):
            first = tokens.offsets[rows[0] : rows[-1] + 2]
            part = Text(tokens.words, tokens.ids[first[0] : first[-1]], first - first[0])
            queries = Queries.of_sentences(part.ids, part.offsets, mixture.end)
            cost = mixture.under_base(queries)[1]
            add(rows, queries, cost, cost)
        sums[:, corpus.originals() != np.arange(len(corpus))] = 0
        return Likelihood(*sums)

    schedule = model.schedule(corpus)
    conversations = zip(schedule.rows, schedule.transcripts(tokens, mixture.end), strict=True)
    for rows, (timeline, said) in progress(conversations, "perplexity", len(schedule.rows)):
        state = ConversationState(mixture, "past", timeline)
        for now, queries, _ in chunks(said):
            scores = state.score(now, queries, normalise=True)
            add(rows[now], queries, -np.log(scores.probability), scores.seen.base_cost)
    return Likelihood(*sums)
