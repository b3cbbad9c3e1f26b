"""The store of counts: for each n-gram, a list of the utterances and acts that it was heard in.

One store serves every cache and context. A cache's count is a weighted walk along such a list, within a bounded reach.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rescorer.jit import kernel
from rescorer.lm.config import Context, ModelConfig
from rescorer.lm.ngram_index import ANY, NgramIndex, with_any
from rescorer.lm.timeline import Timeline
from rescorer.queries import UNKNOWN, Queries
from rescorer.text import offsets_of

SPEAKER_SLOTS = (
    64  # speakers with a cache and weights of their own in one conversation; further ones share them in turn
)
_OWN_WORDS = 40  # of the hypothesis so far; a sliding window holds as many as fit
_OWN, _OTHER, _UTTERANCE = 0, 1, 2
_HEARS = {
    "everyone": (_OWN, _OTHER, _UTTERANCE),
    "each": (_OWN, _OTHER, _UTTERANCE),
    "own": (_OWN,),
    "others": (_OTHER,),
    "utterance": (_UTTERANCE,),
}
_POSTING = np.dtype([("next", np.int32), ("utterance", np.int32), ("act", np.int32), ("count", np.float32)])
_MOST_FEEDS = 4  # caches that one word enters
_FLOW = np.dtype([("column", np.int32), ("step", np.int32), ("share", np.float32)])  # of an utterance into a cache


@dataclass(frozen=True)
class Layout:
    """Which column each cache has among the counts of one order."""

    cache: np.ndarray  # for each column: its index in the design
    slot: np.ndarray  # for each column: whose words it holds, or -1
    plain: int  # how many columns, the first, take no notice of acts
    feeds: np.ndarray  # [relation, entry, 4]: cache, column, step a seat, step an act; a cache of -1 ends the entries
    decay: np.ndarray  # [distance, cache]


@lru_cache
def layout_of(config: ModelConfig, slots: int) -> Layout:
    widths = [slots if cache.speakers == "each" else 1 for cache in config.caches]
    first = offsets_of(widths)
    plain = sum(width for width, cache in zip(widths, config.caches, strict=True) if not cache.by_act)
    feeds = np.zeros((3, _MOST_FEEDS + 1, 4), np.int32)
    feeds[..., 0] = -1
    for relation in range(3):
        hearing = [(i, cache) for i, cache in enumerate(config.caches) if relation in _HEARS[cache.speakers]]
        for entry, (i, cache) in enumerate(hearing):
            feeds[relation, entry] = i, first[i], cache.speakers == "each", cache.by_act * (first[-1] - plain)
    owner = np.repeat(np.arange(len(widths)), widths)
    each = np.array([cache.speakers == "each" for cache in config.caches], bool)
    slot = np.where(each[owner], np.arange(first[-1]) - first[owner], -1)
    distance = np.arange(config.tau + 1 if config.gated else 1)[:, None]
    decay = np.exp(-np.minimum(distance / np.array([cache.decay for cache in config.caches]), 30))
    return Layout(owner, slot, plain, feeds, decay.astype(np.float32))


class Store:
    """Grows with a timeline. Reading changes no count, but moves cursors: it is fastest for utterances in order."""

    def __init__(self, config: ModelConfig, acts: int, tokens: int) -> None:
        self.config, self.acts, self.room = config, acts, tokens
        self.token_act = np.zeros(tokens, np.int32)
        self._index = NgramIndex.with_room(2 * config.order * tokens)
        entries = 2 * config.order * tokens
        self._postings = np.empty(entries, _POSTING)
        self._lists = np.empty((entries, 4), np.int32)  # for each n-gram: first, last and current posting, and memo row
        self._used, self._last_read = 0, 0

    def add(self, timeline: Timeline, first: int, token_act: np.ndarray) -> None:
        """Count the timeline's utterances from `first` on. There must be room for all of its tokens."""
        heard, known = timeline.heard, self._index.size
        start = heard.first_token[first]
        self.token_act[start : start + len(token_act)] = token_act
        trigram = heard.trigram[start:]
        numbers = self._index.add(np.concatenate([trigram, with_any(trigram)]), self.config.order)
        self._lists[known : self._index.size] = -1
        self._used = _post(
            self._postings, self._lists, self._used, numbers, first, heard.first_token, self.token_act, heard.weight
        )
        if first == 0:
            scattered, self._postings = self._postings, np.empty_like(self._postings)
            _pack(scattered, self._lists[: self._index.size], self._postings)

    def counts(
        self,
        timeline: Timeline,
        context: Context,
        now: np.ndarray,
        queries: Queries,
        items: "Items",
        layout: Layout,
        influence: np.ndarray,
        out: np.ndarray,
    ) -> None:
        """Fill `out[item, act choice, order, column]`. `now` places each utterance of the queries, in rising order.

        `influence[utterance, seat]` scales the words of other speakers.
        """
        config, heard = self.config, timeline.heard
        if now[0] < self._last_read:
            self._lists[: self._index.size, 2] = self._lists[: self._index.size, 0]
        self._last_read = now[-1]
        position = heard.first_word + config.sentence_ends * np.arange(len(timeline) + 1)
        most = min(self._index.size, len(items.history) * config.order) + 1
        width = layout.plain + self.acts * (len(layout.cache) - layout.plain)
        _count(
            self._postings, self._lists, self._index.find(items.trigram, config.order),
            np.ascontiguousarray(timeline.who["speaker"]), position,
            heard.first_token, heard.trigram, heard.depth, heard.weight, self.token_act,
            now.astype(np.int64), queries.first_history, queries.first_query, queries.parent, queries.depth,
            items.history, items.trigram, items.likeliest_act, items.acts,
            config.tau * (context != "none"), config.tau * (context == "whole"),
            config.own_words * (config.tau if config.sliding else min(config.tau, _OWN_WORDS)), config.sliding,
            layout.feeds, layout.decay, layout.plain, len(layout.cache), influence,
            np.empty((most, width), np.float32), np.empty(most, np.int32),
            np.empty((len(timeline), _MOST_FEEDS), _FLOW), np.empty((config.order, width), np.float32), out,
        )  # fmt: skip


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
        trigram[:count, 0], trigram[count:, 0], trigram[:, 1:] = ANY, queries.word, queries.recent(2).take(history, 0)
        if acts.ndim == 1:
            return cls(history, trigram, acts.reshape(-1, 1), np.ones((count, 1), np.float32), acts)
        choices = np.tile(np.arange(acts.shape[1], dtype=np.int32), (count, 1))
        return cls(history, trigram, choices, acts, acts.argmax(axis=1).astype(np.int32))


@kernel
def _post(
    postings: np.ndarray, lists: np.ndarray, used: int, numbers: np.ndarray,
    first: int, first_token: np.ndarray, act: np.ndarray, weight: np.ndarray,
) -> int:  # fmt: skip
    tokens = len(numbers) // 2
    for utterance in range(first, len(first_token) - 1):
        opened = used
        for token in range(first_token[utterance], first_token[utterance + 1]):
            row = token - first_token[first]
            if numbers[row, 0] < 0:
                continue  # an unknown word
            for entry in range(2 * numbers.shape[1]):
                number = numbers[row + tokens * (entry % 2), entry // 2]
                tail = lists[number, 1]
                if tail >= opened:  # heard in this utterance already; the memo field holds its first posting here
                    posting = lists[number, 3]
                    while posting >= 0 and postings[posting].act != act[token]:
                        posting = postings[posting].next
                    if posting >= 0:
                        postings[posting].count += weight[token]
                        continue
                else:
                    lists[number, 3] = used
                postings[used].next, postings[used].utterance = -1, utterance
                postings[used].act, postings[used].count = act[token], weight[token]
                if tail < 0:
                    lists[number, 0] = lists[number, 2] = used
                else:
                    postings[tail].next = used
                lists[number, 1] = used
                used += 1
    return used


@kernel
def _pack(scattered: np.ndarray, lists: np.ndarray, postings: np.ndarray) -> None:
    """Lay each list out in one run, so that a walk along it does not wait for memory."""
    used = 0
    for number in range(len(lists)):
        posting, lists[number, 0], lists[number, 2] = lists[number, 0], used, used
        while posting >= 0:
            postings[used], posting = scattered[posting], scattered[posting].next
            postings[used].next = used + 1 if posting >= 0 else -1
            used += 1
        lists[number, 1] = used - 1


@kernel
def _count(
    postings: np.ndarray, lists: np.ndarray, numbers: np.ndarray, speaker: np.ndarray, position: np.ndarray,
    first_token: np.ndarray, token: np.ndarray, token_depth: np.ndarray, token_weight: np.ndarray,
    token_act: np.ndarray,
    places: np.ndarray, first_history: np.ndarray, first_query: np.ndarray, parent: np.ndarray, depth: np.ndarray,
    history: np.ndarray, trigram: np.ndarray, likeliest_act: np.ndarray, acts: np.ndarray,
    back: int, ahead: int, own_words: int, window: bool,
    feeds: np.ndarray, decay: np.ndarray, plain: int, columns: int, influence: np.ndarray,
    memo: np.ndarray, memo_number: np.ndarray, flows: np.ndarray, loose: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """Whole utterances within reach come from the lists, once for each n-gram and utterance.

    Loose words are matched one by one: the hypothesis's own, and those at the far edge of a window, which slides on
    with each word of the hypothesis.
    """
    orders, by_act, histories = numbers.shape[1], columns - plain, len(parent)
    for u in range(len(places)):
        now, slide = places[u], 0
        if window and own_words:
            for node in range(first_history[u], first_history[u + 1]):
                slide = max(slide, depth[node])
        oldest = now
        while back and oldest > 0 and position[oldest - 1] >= position[now] + slide - back:
            oldest -= 1
        edge = oldest
        while back and window and edge > 0 and position[edge] > position[now] - back:
            edge -= 1
        stop = now + 1
        while stop < len(speaker) and position[stop] - position[now + 1] < ahead:
            stop += 1

        for source in range(oldest, stop):
            middle = (position[source] + position[source + 1]) >> 1
            distance = min(max(position[now] - middle, middle - position[now + 1], 0), len(decay) - 1)
            slot, relation = speaker[source] & (SPEAKER_SLOTS - 1), _OWN if speaker[source] == speaker[now] else _OTHER
            scale = np.float32(source != now) if relation == _OWN else influence[u, slot]
            flow, feed, faded = flows[source - oldest], feeds[relation], decay[np.uint32(distance)]
            for entry in range(_MOST_FEEDS):
                flow[entry].column, flow[entry].step = feed[entry, 1] + slot * feed[entry, 2], feed[entry, 3]
                flow[entry].share = scale * faded[np.uint32(feed[entry, 0])] if feed[entry, 0] >= 0 else 0

        remembered, own_nodes = 0, first_history[u + 1] - first_history[u]
        for i in range(own_nodes + first_query[u + 1] - first_query[u]):
            item = first_history[u] + i if i < own_nodes else histories + first_query[u] + i - own_nodes
            word, node = trigram[item, 0], history[item]
            if word == UNKNOWN:
                continue

            matched = 0  # the highest order that any loose word counts for
            earlier, own_left = node, min(depth[node], own_words)
            source, t = edge, first_token[edge]
            while own_left > 0 or t < first_token[oldest]:
                if own_left > 0:
                    found, before = trigram[earlier, 1], parent[earlier]
                    earlier, own_left = before, own_left - 1
                    if found != word and (word != ANY or found == UNKNOWN):
                        continue
                    first, second = trigram[before, 1], trigram[before, 2]
                    relation, slot, act, count = _UTTERANCE, speaker[now], likeliest_act[before], np.float32(1)
                else:
                    found = token[t, 0]
                    t += 1
                    if found != word and (word != ANY or found == UNKNOWN):
                        continue
                    while first_token[source + 1] < t:
                        source += 1
                    place = min(position[source] + token_depth[t - 1], position[source + 1] - 1)
                    if place < position[now] + min(slide, depth[node]) - back:
                        continue
                    first, second = token[t - 1, 1], token[t - 1, 2]
                    relation = _OWN if speaker[source] == speaker[now] else _OTHER
                    slot, act, count = speaker[source], token_act[t - 1], token_weight[t - 1]
                level = min(1 if first != trigram[item, 1] else 2 if second != trigram[item, 2] else 3, orders)
                while matched < level:
                    for column in range(loose.shape[1]):
                        loose[matched, column] = 0
                    matched += 1
                entry = 0
                while feeds[relation, entry, 0] >= 0:
                    column = feeds[relation, entry, 1] + slot % SPEAKER_SLOTS * feeds[relation, entry, 2]
                    for order in range(level):
                        loose[order, column + act * feeds[relation, entry, 3]] += count
                    entry += 1

            for order in range(orders):
                number, row = numbers[item, order], -1
                if number >= 0:
                    row = lists[number, 3]
                    if not (0 <= row < remembered and memo_number[row] == number):
                        row = lists[number, 3] = remembered
                        memo_number[row] = number
                        remembered += 1
                        for column in range(memo.shape[1]):
                            memo[row, column] = 0
                        p = lists[number, 2]
                        while postings[p].utterance < edge and postings[p].next >= 0:
                            p = postings[p].next
                        lists[number, 2] = p
                        sums = memo[row]
                        while p >= 0:
                            posting = postings[np.uint32(p)]
                            if posting.utterance >= stop:
                                break
                            p, act, count = posting.next, posting.act, posting.count
                            if posting.utterance < oldest:
                                continue
                            flow = flows[np.uint32(posting.utterance - oldest)]
                            for entry in range(_MOST_FEEDS):
                                sums[np.uint32(flow[entry].column + act * flow[entry].step)] += (
                                    count * flow[entry].share
                                )
                if row < 0 and order >= matched:
                    break
                for choice in range(acts.shape[1]):
                    shift = acts[node, choice] * by_act
                    for column in range(columns):
                        stored = column if column < plain else column + shift
                        total = memo[row, stored] if row >= 0 else np.float32(0)
                        out[item, choice, order, column] = total + loose[order, stored] if order < matched else total
