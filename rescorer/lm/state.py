"""The state of one conversation under a mixture: its counts, its adapted weights, and the scores that they give."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from rescorer.lm.caches import SPEAKER_SLOTS, Items, Store, layout_of
from rescorer.lm.components import Observation
from rescorer.lm.config import Context
from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.mixture import Mixture
from rescorer.lm.neural import CONTEXT_WORDS
from rescorer.lm.roller.map_em import AdaptedWeights
from rescorer.lm.timeline import Timeline
from rescorer.lm.turns import LOOK_BACK, WHO, TurnFeatures
from rescorer.lm.weighting import Spoken
from rescorer.nn.layers import dots
from rescorer.queries import Queries
from rescorer.text import runs

CHUNK = 8192  # histories scored together: enough for BLAS, and few enough for the processor's cache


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
        weighting = mixture.weighting(context)  # there is none while it is being fitted
        self.weighting = weighting and weighting.for_conversation()
        uses_influence = mixture.influence and context != "none"
        self.influence = ConversationState(mixture.influence, "past") if mixture.influence and uses_influence else None
        self._store = Store(mixture.config, mixture.acts.count, 0)
        self._set_speakers(1)
        if timeline is not None:
            self.add(timeline)

    def add(self, more: Timeline) -> None:
        """Add utterances. Only these can be scored, until more are added."""
        if self.context == "none":
            more = Timeline(more.who.copy(), ExpectedCounts.nothing(len(more)))
            more.who["speaker"] = 0
        if self.influence:
            self.influence.add(more)
        now = self._append(more)
        token_act = self.mixture.acts.of_tokens(more.counts, self.turns(now))
        if len(self.timeline.counts.weight) > self._store.room:
            self._recount(np.concatenate([self.token_acts(now[0]), token_act]), spare=bool(now[0]))
        else:
            self._store.add(self.timeline, now[0], token_act)
        if self.weighting and self.weighting.adapts:
            best = Queries.of_sentences(more.counts.words, more.counts.first_word, self.mixture.end)
            observed = ((now[part], self.observe(now[part], queries)) for part, queries, _ in chunks(best))
            self.weighting.follow(self.spoken(*each) for each in observed)
        elif self.weighting:
            self.weighting.follow([self.spoken(now, None)])

    def expecting(self, who: np.ndarray) -> "ConversationState":
        """A view in which one more utterance, whose words are not yet known, can be scored. It shares the counts."""
        view = copy(self)
        view.influence, view.weighting = self.influence and self.influence.expecting(who), copy(self.weighting)
        now = view._append(Timeline(who, ExpectedCounts.nothing(1)))
        if view.weighting:
            view.weighting.follow([view.spoken(now, None)])
        return view

    def forget(self) -> None:
        """Drop the utterances that no cache can reach any more, once they are as many words as the others."""
        if self.influence:
            self.influence.forget()
        position = self.timeline.counts.first_word + np.arange(len(self.timeline) + 1)
        first = min(position.searchsorted(position[-1] - self.mixture.config.tau) - 1, len(self.timeline) - LOOK_BACK)
        if first > 0 and 2 * position[first] > position[-1]:
            token_act = self.token_acts(len(self.timeline))[self.timeline.counts.first_token[first] :]
            self.restore(self.timeline.take(np.arange(first, len(self.timeline))), token_act, self.speakers)

    def restore(self, timeline: Timeline, token_act: np.ndarray, speakers: int) -> None:
        self.timeline = timeline
        self._set_speakers(speakers)
        self._recount(token_act, spare=True)

    def token_acts(self, utterances: int) -> np.ndarray:
        """The acts under which the first so many utterances' tokens were counted."""
        return self._store.token_act[: self.timeline.counts.first_token[utterances]]

    def turns(self, now: np.ndarray) -> TurnFeatures:
        if self.context == "none":
            return TurnFeatures.unknown(self.timeline.who["label"][now], CONTEXT_WORDS)
        return self.timeline.turns(now, CONTEXT_WORDS, later=self.context == "whole")

    def observe(self, now: np.ndarray, queries: Queries, normalise: bool = False) -> Observation:
        """`now` places each utterance of the queries in the timeline, in rising order."""
        mixture, base, turns = self.mixture, self.mixture.base, self.turns(now)
        known = queries.within(len(base.words))
        items = Items.of(queries, mixture.acts.of_histories(known, turns))
        uptake = self.influence._uptake(now - len(self.timeline)) if self.influence else None
        counts = self._store.counts(self.timeline, self.context, now, queries, items, self._layout, uptake)
        neural = mixture.neural
        hidden = neural.hidden(known, turns) if neural else np.zeros((len(queries.parent), 0), np.float32)
        state, cost = mixture.under_base(known)
        return Observation(
            known, turns, items, counts, base.backoff_costs(state), base.depths(state),
            cost, np.exp(-np.minimum(cost, 60)), 1 / mixture.vocabulary_size, hidden, normalise,
        )  # fmt: skip

    def score(self, now: np.ndarray, queries: Queries, normalise: bool = False) -> Scores:
        """Without `normalise`, the neural LM's normaliser is taken to be 1."""
        assert self.weighting
        seen = self.observe(now, queries, normalise)
        components = self.mixture.probabilities(seen, self.columns)
        weights, row = self.weighting.weights(seen, now - len(self.timeline))
        mixed = dots(components, weights, np.arange(len(row), dtype=np.int32), row)
        return Scores(seen, components, weights, row, mixed)

    def spoken(self, now: np.ndarray, seen: Observation | None) -> Spoken:
        """Some of the newest utterances, for a weighting to follow. Without `seen`, they have no words."""
        if seen is None:
            probabilities = np.zeros((0, len(self.columns.slot)), np.float32)
            first_query = np.zeros(len(now) + 1, np.int32)
        else:
            probabilities, first_query = self.mixture.probabilities(seen, self.columns), seen.queries.first_query
            probabilities[seen.queries.unknown] = 0
        slot = self.timeline.who["speaker"][now] % SPEAKER_SLOTS
        return Spoken(self.columns, slot, self._slots_in_use[now - len(self.timeline)], probabilities, first_query)

    def _uptake(self, from_end: np.ndarray) -> np.ndarray:
        assert isinstance(self.weighting, AdaptedWeights)
        slot = self.timeline.who["speaker"][from_end] % SPEAKER_SLOTS
        return self.weighting.uptake(from_end, slot, min(self.speakers, SPEAKER_SLOTS))

    def _append(self, more: Timeline) -> np.ndarray:
        """Gives the places of the new utterances."""
        self.timeline = self.timeline.followed_by(more)
        so_far = np.maximum.accumulate(np.maximum(more.who["speaker"] + 1, self.speakers))
        if so_far[-1] > self.speakers:
            self._set_speakers(int(so_far[-1]))
        known = so_far if self.context == "past" else np.full_like(so_far, self.speakers)
        self._slots_in_use = np.minimum(known, SPEAKER_SLOTS)
        return np.arange(len(self.timeline) - len(more), len(self.timeline))

    def _set_speakers(self, speakers: int) -> None:
        self.speakers, slots = speakers, min(speakers, SPEAKER_SLOTS)
        self._layout, self.columns = layout_of(self.mixture.config, slots), self.mixture.columns(slots)

    def _recount(self, token_act: np.ndarray, spare: bool) -> None:
        self._store = Store(self.mixture.config, self.mixture.acts.count, len(token_act) * (1 + spare))
        self._store.add(self.timeline, 0, token_act)


def chunks(queries: Queries, utterances: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, Queries, np.ndarray]]:
    """Cut work to size: some of `utterances` (as indices into it), their queries, and where those came from."""
    utterances = np.arange(len(queries)) if utterances is None else utterances
    if len(queries) == 1:
        yield utterances, queries, np.arange(len(queries.word))
        return
    for part in runs(np.diff(queries.first_history)[utterances], CHUNK):
        yield part, *queries.take(utterances[part])
