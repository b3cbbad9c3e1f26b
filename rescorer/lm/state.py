"""A mixture that follows one conversation: its counts, its adapted weights, and the scores that they give."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from rescorer.lm.caches import SPEAKER_SLOTS, Items, Store, layout_of
from rescorer.lm.config import Context
from rescorer.lm.gate import gate_weights
from rescorer.lm.mixture import STATICS, Mixture, Observation
from rescorer.lm.neural import CONTEXT_WORDS
from rescorer.lm.roller.map_em import adapt, no_evidence
from rescorer.lm.timeline import LOOK_BACK, WHO, ExpectedCounts, Timeline, TurnFeatures
from rescorer.nn.layers import dots
from rescorer.queries import UNKNOWN, Queries
from rescorer.text import runs

CHUNK = 8192  # histories scored together: enough for BLAS, and few enough for the processor's cache
_MOST_INFLUENCE = 4.0


@dataclass(frozen=True)
class Scores:
    seen: Observation
    components: np.ndarray  # [query, column] probabilities
    weights: np.ndarray  # [row, column] mixture weights
    weight_row: np.ndarray  # for each query
    probability: np.ndarray  # for each query


class ConversationState:
    """A finished decode gives it the whole timeline at once, and a live session an utterance at a time."""

    def __init__(self, mixture: Mixture, context: Context, timeline: Timeline | None = None) -> None:
        self.mixture, self.context = mixture, context
        self.timeline = Timeline(np.zeros(0, WHO), ExpectedCounts.nothing(0))
        self.speakers = 1
        self.prior = mixture.priors.get(context)
        self.evidence = None if self.prior is None else no_evidence(self.prior)
        self.influence = (
            ConversationState(mixture.influence, "past") if mixture.influence and context != "none" else None
        )
        self._store = Store(mixture.config, mixture.acts.count, 0)
        self._seat(1)
        self._weights = np.zeros((0, 0), np.float32)  # of the paper's kinds, for the utterances heard last
        if timeline is not None:
            self.hear(timeline)

    def hear(self, more: Timeline) -> None:
        """Add utterances. Only these can be scored, until more are added."""
        if self.context == "none":
            more = Timeline(more.who.copy(), ExpectedCounts.nothing(len(more)))
            more.who["speaker"] = 0
        if self.influence:
            self.influence.hear(more)
        first = self._append(more)
        now = np.arange(first, len(self.timeline))
        token_act = self.mixture.acts.of_tokens(more.heard, self.turns(now))
        if len(self.timeline.heard.weight) > self._store.room:
            self._restock(np.concatenate([self.token_acts(first), token_act]), spare=first > 0)
        else:
            self._store.add(self.timeline, first, token_act)
        if self.evidence is not None:
            spoken = Queries.of_sentences(more.heard.words, more.heard.first_word, self.mixture.end)
            parts = [self._adapt(now[part], queries) for part, queries, _ in self.chunks(spoken)]
            self._weights = np.concatenate(parts)

    def expecting(self, who: np.ndarray) -> "ConversationState":
        """A view in which one more utterance, whose words are not yet heard, can be scored. It shares the store."""
        view = copy(self)
        view.influence = self.influence and self.influence.expecting(who)
        now = np.array([view._append(Timeline(who, ExpectedCounts.nothing(1)))])
        if self.evidence is not None:
            view._weights = view._adapt(now, None)
        return view

    def forget(self) -> None:
        """Drop the utterances that no cache can reach any more, once they are as many words as the others."""
        if self.influence:
            self.influence.forget()
        position = self.timeline.heard.first_word + np.arange(len(self.timeline) + 1)
        first = min(position.searchsorted(position[-1] - self.mixture.config.tau) - 1, len(self.timeline) - LOOK_BACK)
        if first > 0 and 2 * position[first] > position[-1]:
            token_act = self.token_acts(len(self.timeline))[self.timeline.heard.first_token[first] :]
            self.restore(self.timeline.take(np.arange(first, len(self.timeline))), token_act, self.speakers)

    def restore(self, timeline: Timeline, token_act: np.ndarray, speakers: int) -> None:
        self.timeline, self.speakers = timeline, speakers
        self._seat(speakers)
        self._restock(token_act, spare=True)

    def token_acts(self, utterances: int) -> np.ndarray:
        """The acts under which the first so many utterances' tokens were counted."""
        return self._store.token_act[: self.timeline.heard.first_token[utterances]]

    def chunks(
        self, queries: Queries, utterances: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, Queries, np.ndarray]]:
        """Cut work to size: some of `utterances` (as indices into it), their queries, and where those came from."""
        utterances = np.arange(len(queries)) if utterances is None else utterances
        if len(queries) == 1:
            yield utterances, queries, np.arange(len(queries.word))
            return
        for part in runs(np.diff(queries.first_history)[utterances], CHUNK):
            yield part, *queries.take(utterances[part])

    def turns(self, now: np.ndarray) -> TurnFeatures:
        if self.context == "none":
            return TurnFeatures.unknown(self.timeline.who["label"][now], CONTEXT_WORDS)
        return self.timeline.turns(now, CONTEXT_WORDS, later=self.context == "whole")

    def observe(self, now: np.ndarray, queries: Queries, normalise: bool = False) -> Observation:
        """`now` places each utterance of the queries in the timeline, in rising order."""
        mixture, turns = self.mixture, self.turns(now)
        items = Items.of(queries, mixture.acts.of_histories(queries, turns))
        width = (len(self.columns.slot) - STATICS) // mixture.config.order
        counts = np.zeros((len(items.history), items.acts.shape[1], mixture.config.order, width), np.float32)
        scale = (
            self.influence.uptake(now - len(self.timeline))
            if self.influence
            else np.ones((len(now), SPEAKER_SLOTS), np.float32)
        )
        self._store.counts(self.timeline, self.context, now, queries, items, self._layout, scale, counts)
        if mixture.act_words:
            counts[..., -1] = mixture.act_words.look_up(items, mixture.config.order)
        if mixture.embedding:
            second, vectors = mixture.embedding.probabilities(queries, turns, normalise)
        else:
            second = np.full(len(queries.word), 1 / mixture.vocabulary_size, np.float32)
            vectors = np.zeros((len(queries.parent), 0), np.float32)
        state, base_cost = mixture.under_base(queries)
        return Observation(queries, turns, items, self.columns, state, vectors, base_cost, second, counts)

    def score(self, now: np.ndarray, queries: Queries, normalise: bool = False) -> Scores:
        """Without `normalise`, the embedding component's normaliser is taken to be 1."""
        seen = self.observe(now, queries, normalise)
        components = self.mixture.probabilities(seen)
        if self.mixture.config.gated:
            weights, row = (
                gate_weights(self.mixture.gates[self.context], self.mixture.gate_inputs(seen)),
                queries.history,
            )
        else:
            weights, row = self.weights(now), queries.utterance[queries.history]
        return Scores(
            seen, components, weights, row, dots(components, weights, np.arange(len(row), dtype=np.int32), row)
        )

    def weights(self, now: np.ndarray) -> np.ndarray:
        """The adapted weights of the paper's kinds, as [utterance, column]."""
        return self._weights[now - len(self.timeline)]

    def uptake(self, from_end: np.ndarray) -> np.ndarray:
        """[utterance, seat]: the weight of each other speaker's cache, relative to the mean of those heard so far."""
        weights = self._weights[from_end, STATICS:]
        weights[np.arange(len(weights)), self.timeline.who["speaker"][from_end] % SPEAKER_SLOTS] = 0
        heard = weights > 0
        mean = weights.sum(axis=1, keepdims=True) / np.maximum(heard.sum(axis=1, keepdims=True), 1)
        scale = np.ones((len(weights), SPEAKER_SLOTS), np.float32)
        np.divide(weights, mean, out=scale[:, : weights.shape[1]], where=heard)
        return scale.clip(1 / _MOST_INFLUENCE, _MOST_INFLUENCE)

    def present(self, now: np.ndarray) -> np.ndarray:
        """How many seats are taken at each of these utterances, which were heard last."""
        return self._present[now - len(self.timeline)]

    def _append(self, more: Timeline) -> int:
        first, self.timeline = len(self.timeline), self.timeline.followed_by(more)
        so_far = np.maximum.accumulate(np.maximum(more.who["speaker"] + 1, self.speakers))
        if so_far[-1] > self.speakers:
            self.speakers = int(so_far[-1])
            self._seat(self.speakers)
        self._present = np.minimum(
            so_far if self.context == "past" else np.full_like(so_far, self.speakers), SPEAKER_SLOTS
        )
        return first

    def _seat(self, speakers: int) -> None:
        self._layout = layout_of(self.mixture.config, min(speakers, SPEAKER_SLOTS))
        self.columns = self.mixture.columns(self._layout)

    def _restock(self, token_act: np.ndarray, spare: bool) -> None:
        self._store = Store(self.mixture.config, self.mixture.acts.count, len(token_act) * (1 + spare))
        self._store.add(self.timeline, 0, token_act)

    def _adapt(self, now: np.ndarray, spoken: Queries | None) -> np.ndarray:
        assert self.prior is not None and self.evidence is not None
        if spoken is None or np.isinf(self.prior.strength):
            components, first_query = (
                np.zeros((0, len(self.columns.slot)), np.float32),
                np.zeros(len(now) + 1, np.int32),
            )
        else:
            components, first_query = self.mixture.probabilities(self.observe(now, spoken)), spoken.first_query
            components[spoken.word == UNKNOWN] = 0  # no evidence for any component
        slot = self.timeline.who["speaker"][now] % SPEAKER_SLOTS
        return adapt(self.prior, self.evidence, self.columns, slot, self.present(now), components, first_query)
