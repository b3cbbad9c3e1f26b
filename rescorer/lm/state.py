"""The state of one conversation under a mixture: its counts, its adapted weights, and the scores that they give."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from rescorer.lm.caches import SPEAKER_SLOTS, Items, Store, layout_of
from rescorer.lm.components import Observation
from rescorer.lm.config import Context
from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.gate import Gate
from rescorer.lm.mixture import Mixture
from rescorer.lm.neural import CONTEXT_WORDS
from rescorer.lm.roller.map_em import AdaptedWeights
from rescorer.lm.timeline import Timeline
from rescorer.lm.turns import LOOK_BACK, WHO, TurnFeatures
from rescorer.lm.weighting import Spoken
from rescorer.nn.layers import dots
from rescorer.queries import Queries
from rescorer.text import runs

CHUNK = 16384  # histories scored together: enough for BLAS, and few enough for the processor's last cache
_EMPTY, _UNSAID = Timeline(np.zeros(0, WHO), ExpectedCounts.nothing(0)), ExpectedCounts.nothing(1)
_RIVALS = 3  # speakers that it takes for influence to matter, since it weighs the others against each other
_MOST_UNHEARD = 64  # utterances
_SHORT = 64  # utterances; a conversation of no more costs less to score than to set up


@dataclass(frozen=True)
class Scores:
    seen: Observation
    components: np.ndarray  # [query, column] probabilities
    weights: np.ndarray  # [row, column] mixture weights
    weight_row: np.ndarray  # for each query
    probability: np.ndarray  # for each query


class ConversationState:
    """A finished decode gives it the whole timeline at once, and a live session an utterance at a time."""

    turns: TurnFeatures  # of the newest utterances

    def __init__(self, mixture: Mixture, context: Context, timeline: Timeline | None = None) -> None:
        self.mixture, self.context, self.timeline = mixture, context, _EMPTY
        weighting = mixture.weightings.get(context)  # there is none while it is being fitted
        self.weighting = weighting and weighting.for_conversation()
        uses_influence = mixture.influence and context != "none"
        self._influence = ConversationState(mixture.influence, "past") if mixture.influence and uses_influence else None
        self._unheard = _EMPTY  # by that state, which is not needed before a third speaker comes
        self._store = Store(mixture.config, mixture.acts.count, 0)
        self._set_speakers(1)
        if timeline is not None:
            self.add(timeline)

    @property
    def influence(self) -> "ConversationState | None":
        """The state whose weights scale the other speakers' words, brought up to date."""
        if self._influence and len(self._unheard):
            self._influence.add(self._unheard)
            self._unheard = _EMPTY
        return self._influence

    def add(self, more: Timeline, turns: TurnFeatures | None = None) -> None:
        """Add utterances, with their `turns` if those are known. Only these can be scored, until more are added."""
        if self.context == "none":
            more = Timeline(more.who.copy(), ExpectedCounts.nothing(len(more)), more.first_utterance)
            more.who["speaker"] = 0
        now = self._append(more, turns)
        if self._influence and self.speakers < _RIVALS:
            self._unheard = self._unheard.followed_by(more)
        elif self.influence:
            self.influence.add(more, self.turns)
        token_act = self.mixture.acts.of_tokens(more.counts, self.turns)
        if len(self.timeline.counts.weight) > self._store.room:
            self._recount(np.concatenate([self.token_acts(now[0]), token_act]), spare=bool(now[0]))
        else:
            self._store.add(self.timeline, now[0], token_act)
        if self.weighting:
            self.weighting.follow(self._best_words(now, more.counts, self.weighting.adapts))

    def expecting(self, who: np.ndarray, turns: TurnFeatures | None = None) -> "ConversationState":
        """A view in which one more utterance, whose words are not yet known, can be scored.

        It shares the counts, and serves until the next call of this method or of `add`.
        """
        view = copy(self)
        now = view._append(Timeline(who, _UNSAID), turns)
        if view.speakers >= _RIVALS and self.influence:
            view._influence, view._unheard = self.influence.expecting(who, view.turns), _EMPTY
        view.weighting = copy(self.weighting)
        if view.weighting:
            view.weighting.follow(view._best_words(now, _UNSAID, False))
        return view

    def forget(self) -> None:
        """Drop the utterances that no cache can reach any more, once they are as many words as the others."""
        if (self.speakers >= _RIVALS or len(self._unheard) >= _MOST_UNHEARD) and self.influence:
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

    def observe(self, now: np.ndarray, queries: Queries, normalise: bool = False) -> Observation:
        """`now` places each utterance of the queries in the timeline, in rising order."""
        mixture, base, from_end = self.mixture, self.mixture.base, now - len(self.timeline)
        turns = self.turns if len(now) == len(self.turns.label) == 1 else self.turns.take(from_end)
        known = queries.within(len(base.words))
        items = Items.of(queries, mixture.acts.of_histories(known, turns))
        uptake = self.influence._uptake(from_end) if self.speakers >= _RIVALS and self.influence else None
        counts = self._store.counts(self.timeline, self.context, now, queries, items, self._layout, uptake)
        if mixture.neural:
            neural = mixture.neural.read(known, turns, mixture.readout(self.context), normalise)
        else:
            neural = np.zeros((len(known.parent), 0), np.float32), np.zeros(0, np.float32)
        state, cost = mixture.under_base(known)
        return Observation(
            known, turns, items, counts, base.backoff_costs(state), base.depths(state),
            cost, np.exp(-np.minimum(cost, 60)), 1 / mixture.vocabulary_size, *neural,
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

    def _best_words(self, now: np.ndarray, counts: ExpectedCounts, scored: bool) -> Iterator[Spoken]:
        """Of the newest utterances. Nothing is worked out for a weighting that does not follow them."""
        if not scored:
            yield self.spoken(now, None)
            return
        for part, queries, _ in chunks(Queries.of_sentences(counts.words, counts.first_word, self.mixture.end)):
            yield self.spoken(now[part], self.observe(now[part], queries))

    def _uptake(self, from_end: np.ndarray) -> np.ndarray:
        assert isinstance(self.weighting, AdaptedWeights)
        slot = self.timeline.who["speaker"][from_end] % SPEAKER_SLOTS
        return self.weighting.uptake(from_end, slot, min(self.speakers, SPEAKER_SLOTS))

    def _append(self, more: Timeline, turns: TurnFeatures | None) -> np.ndarray:
        """Gives the places of the new utterances."""
        self.timeline = self.timeline.followed_by(more)
        so_far = np.maximum.accumulate(np.maximum(more.who["speaker"] + 1, self.speakers))
        if so_far[-1] > self.speakers:
            self._set_speakers(int(so_far[-1]))
        known = so_far if self.context == "past" else np.full_like(so_far, self.speakers)
        self._slots_in_use = np.minimum(known, SPEAKER_SLOTS)
        now = np.arange(len(self.timeline) - len(more), len(self.timeline))
        if self.context == "none":
            turns = TurnFeatures.unknown(more.who["label"], CONTEXT_WORDS)
        self.turns = turns or self.timeline.turns(now, CONTEXT_WORDS, later=self.context == "whole")
        return now

    def _set_speakers(self, speakers: int) -> None:
        self.speakers, slots = speakers, min(speakers, SPEAKER_SLOTS)
        self._layout, self.columns = layout_of(self.mixture.config, slots), self.mixture.columns(slots)

    def _recount(self, token_act: np.ndarray, spare: bool) -> None:
        self._store = Store(self.mixture.config, self.mixture.acts.count, len(token_act) * (1 + spare))
        self._store.add(self.timeline, 0, token_act)


def may_be_joined(mixture: Mixture, context: Context, who: np.ndarray) -> bool:
    """Whether a conversation is best scored in one timeline with others. It must not need weights of its own."""
    is_alone = mixture.influence and context != "none" and who["speaker"].max() + 1 >= _RIVALS
    return len(who) <= _SHORT and not is_alone and isinstance(mixture.weightings.get(context), Gate)


def chunks(queries: Queries, utterances: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, Queries, np.ndarray]]:
    """Cut work to size: some of `utterances` (as indices into it), their queries, and where those came from."""
    utterances = np.arange(len(queries)) if utterances is None else utterances
    if len(queries) == 1:
        yield utterances, queries, np.arange(len(queries.word))
        return
    for part in runs(np.diff(queries.first_history)[utterances], CHUNK):
        yield part, *queries.take(utterances[part])
