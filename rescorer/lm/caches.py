"""The store of counts: for each n-gram, a list of the utterances and acts that it was said in.

One store serves every cache and context. A cache's count is a weighted walk along such a list, within a bounded reach.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rescorer.lm import counting
from rescorer.lm.config import Context, ModelConfig
from rescorer.lm.counting import FEED, FLOW, MOST_FEEDS, OTHER, OWN, POSTING, POSTING_LIST, UTTERANCE
from rescorer.lm.counting import SPEAKER_SLOTS as SPEAKER_SLOTS
from rescorer.lm.counts import LAST, WORD
from rescorer.lm.ngram_index import ANY, NgramIndex, with_any
from rescorer.lm.timeline import Timeline
from rescorer.queries import Queries
from rescorer.text import offsets_of

_OWN_WORDS = 40  # of the hypothesis so far; a sliding window holds as many as fit
_SOURCES = {
    "everyone": (OWN, OTHER, UTTERANCE),
    "each": (OWN, OTHER, UTTERANCE),
    "own": (OWN,),
    "others": (OTHER,),
    "utterance": (UTTERANCE,),
}


@lru_cache
def layout_of(config: ModelConfig, slots: int) -> counting.Layout:
    widths = [slots if cache.speakers == "each" else 1 for cache in config.caches]
    first = offsets_of(widths)
    columns = int(first[-1])
    plain = sum(width for width, cache in zip(widths, config.caches, strict=True) if not cache.by_act)
    feeds = np.zeros((3, MOST_FEEDS), FEED)
    feeds["cache"] = -1
    for source in (OWN, OTHER, UTTERANCE):
        fed = [(i, cache) for i, cache in enumerate(config.caches) if source in _SOURCES[cache.speakers]]
        for entry, (i, cache) in enumerate(fed):
            feeds[source, entry] = i, first[i], cache.speakers == "each", cache.by_act * (columns - plain)
    distance = np.arange(config.tau + 1 if config.decays else 1)[:, None]
    decay = np.exp(-np.minimum(distance / np.array([cache.decay for cache in config.caches]), 30))
    return counting.Layout(columns, plain, feeds, decay.astype(np.float32))


@dataclass(frozen=True)
class Items:
    """What is to be counted: every history, with ANY as its word, and then every query."""

    history: np.ndarray  # for each item
    trigram: np.ndarray  # for each item
    acts: np.ndarray  # [histories, choices]: the acts that the next word may be in
    chances: np.ndarray  # the same shape
    likeliest_act: np.ndarray  # for each history

    @classmethod
    def of(cls, queries: Queries, acts: np.ndarray) -> "Items":
        """`acts` is an act for each history, or a distribution over acts."""
        count = len(queries.parent)
        history = np.concatenate([np.arange(count, dtype=np.int32), queries.history])
        trigram = np.empty((len(history), 3), np.int32)
        trigram[:count, WORD], trigram[count:, WORD] = ANY, queries.word
        trigram[:, LAST:] = queries.recent(2).take(history, 0)
        if acts.ndim == 1:
            return cls(history, trigram, acts.reshape(-1, 1), np.ones((count, 1), np.float32), acts)
        choices = np.tile(np.arange(acts.shape[1], dtype=np.int32), (count, 1))
        return cls(history, trigram, choices, acts, acts.argmax(axis=1).astype(np.int32))


class Store:
    """Grows with a timeline. Reading changes no count, and is fastest for utterances in order."""

    def __init__(self, config: ModelConfig, acts: int, tokens: int) -> None:
        self.config, self.acts, self.room = config, acts, tokens
        self.token_act = np.zeros(tokens, np.int32)
        entries = 2 * config.order * tokens
        self._index = NgramIndex.with_room(entries)
        self._postings, self._lists = np.empty(counting.ROOM * entries, POSTING), np.empty(entries, POSTING_LIST)
        self._used, self._last_read = 0, 0

    def add(self, timeline: Timeline, first: int, token_act: np.ndarray) -> None:
        """Count the timeline's utterances from `first` on. There must be room for all of its tokens."""
        counts, known = timeline.counts, self._index.size
        start = counts.first_token[first]
        self.token_act[start : start + len(token_act)] = token_act
        trigram = counts.trigram[start:]
        numbers = self._index.add(np.concatenate([trigram, with_any(trigram)]), self.config.order)
        self._lists[known : self._index.size].view(np.int32)[:] = 0
        self._used = counting.post(self._postings, self._lists, self._used, numbers, first, self._said(timeline))

    def counts(
        self, timeline: Timeline, context: Context, now: np.ndarray, queries: Queries, items: Items,
        layout: counting.Layout, influence: np.ndarray | None,
    ) -> np.ndarray:  # fmt: skip
        """[item, act choice, order, column]. `now` places each utterance of the queries, in rising order.

        `influence[utterance, slot]` scales the words of other speakers.
        """
        config, lists = self.config, self._lists[: self._index.size]
        if now[0] < self._last_read:
            lists["passed"] = 0
        self._last_read = now[-1]
        influence = np.ones((len(now), SPEAKER_SLOTS), np.float32) if influence is None else influence
        asked = counting.Asked(
            now.astype(np.int64), *timeline.talk.conversations(now), influence,
            queries.first_history, queries.first_query, queries.parent, queries.depth, items.likeliest_act, items.acts,
            items.history, items.trigram, self._index.find(items.trigram, config.order),
        )  # fmt: skip
        own_words = config.own_words * (config.tau if config.sliding else min(config.tau, _OWN_WORDS))
        back, ahead = config.tau * (context != "none"), config.tau * (context == "whole")
        most = min(len(lists), len(items.history) * config.order) + 1
        width = layout.plain + self.acts * (layout.columns - layout.plain)
        scratch = counting.Scratch(
            sums=np.empty((most, width), np.float32),
            summed=np.empty(most, np.int32),
            flows=np.empty((len(timeline), MOST_FEEDS), FLOW),
            loose=np.empty((config.order, width), np.float32),
        )
        out = np.zeros((len(items.history), items.acts.shape[1], config.order, layout.columns), np.float32)
        reach = counting.Reach(back, ahead, own_words, config.sliding)
        counting.count(self._postings, lists, self._said(timeline), asked, reach, layout, scratch, out)
        return out

    def _said(self, timeline: Timeline) -> counting.Said:
        counts, speaker = timeline.counts, np.ascontiguousarray(timeline.who["speaker"])
        position = counts.first_word + self.config.sentence_ends * np.arange(len(timeline) + 1)
        tokens = counts.trigram, counts.depth, counts.weight, self.token_act
        return counting.Said(speaker, position, counts.first_token, *tokens)
