"""The kernels behind the store of counts.

Whole utterances within reach are counted from an n-gram's posting list, once for each utterance that asks. Loose words
are matched one by one: the hypothesis's own, and those at the far edge of a window that slides on with each word.
Indices in the inner loops are unsigned, which spares numba's test for negative ones.
"""

from typing import NamedTuple

import numpy as np

from rescorer.jit import inlined, kernel
from rescorer.lm.counts import BEFORE_LAST, LAST, WORD
from rescorer.lm.ngram_index import ANY
from rescorer.queries import START, UNKNOWN

SPEAKER_SLOTS = 64  # speakers with caches and weights of their own in a conversation; further ones share them in turn
OWN, OTHER, UTTERANCE = range(3)  # a word's source: the speaker's other utterances, another's, or the hypothesis
MOST_FEEDS = 4  # caches that one word enters

POSTING = np.dtype([("utterance", np.int32), ("act", np.int32), ("count", np.float32)])
# A list is one run of postings, with room up to the next power of two. The first `passed` are behind the window.
# `row` is its place in `Scratch.sums`. Zeros are an empty list.
POSTING_LIST = np.dtype([(name, np.int32) for name in ("first", "size", "passed", "row")])
ROOM = 4  # at most, for each posting; a list that is full moves to twice the room, and leaves the old one unused
# A cache that a source feeds, or -1 for none: its column, and how far each speaker slot and each act moves that.
FEED = np.dtype([("cache", np.int32), ("column", np.int32), ("slot_step", np.int32), ("act_step", np.int32)])
# A feed for one utterance of the timeline, with the weight of its words.
FLOW = np.dtype([("column", np.uint16), ("act_step", np.uint16), ("share", np.float32)])


class Layout(NamedTuple):
    """Which column each cache has among the counts of one order."""

    columns: int
    plain: int  # how many columns, the first, take no notice of acts
    feeds: np.ndarray  # FEED [source, MOST_FEEDS]
    decay: np.ndarray  # [distance, cache]


class Said(NamedTuple):
    """The timeline."""

    speaker: np.ndarray  # for each utterance
    position: np.ndarray  # for each utterance: the words before it
    first_token: np.ndarray
    trigram: np.ndarray  # this and the rest: for each token
    depth: np.ndarray
    weight: np.ndarray
    act: np.ndarray


class Asked(NamedTuple):
    """The queries, and their items."""

    place: np.ndarray  # for each utterance: where it is in the timeline,
    first: np.ndarray  # where its conversation begins,
    stop: np.ndarray  # and where that stops
    influence: np.ndarray  # [utterance, slot]
    first_history: np.ndarray
    first_query: np.ndarray
    parent: np.ndarray  # this and the next three: for each history
    depth: np.ndarray
    likeliest_act: np.ndarray
    acts: np.ndarray
    history: np.ndarray  # this and the rest: for each item
    trigram: np.ndarray
    numbers: np.ndarray  # [item, order]: its n-grams' posting lists, or -1


class Reach(NamedTuple):
    """In words."""

    back: int
    ahead: int
    own_words: int
    sliding: bool


class Window(NamedTuple):
    """The utterances within reach of the one at `now`."""

    edge: int  # from here to `oldest`, they are partly within it
    oldest: int
    now: int
    stop: int
    slide: int  # how far the longest hypothesis moves the edge


class Scratch(NamedTuple):
    sums: np.ndarray  # [row, column for each act]: the posting lists that the present utterance has walked
    summed: np.ndarray  # for each row: which list that was
    flows: np.ndarray  # FLOW [utterance of the window, MOST_FEEDS]
    loose: np.ndarray  # [order, column for each act]


@kernel
def post(postings: np.ndarray, lists: np.ndarray, used: int, numbers: np.ndarray, first: int, said: Said) -> int:
    """Add the utterances from `first` on. `numbers` has their n-grams and then those n-grams' histories."""
    tokens = len(numbers) // 2
    for utterance in range(first, len(said.speaker)):
        for token in range(said.first_token[utterance], said.first_token[utterance + 1]):
            row, act = token - said.first_token[first], said.act[token]
            if numbers[row, 0] < 0:
                continue  # an unknown word
            for entry in range(2 * numbers.shape[1]):
                listed = lists[numbers[row + tokens * (entry % 2), entry // 2]]
                # It may have a posting for this utterance already, and others for other acts.
                at = listed.first + listed.size - 1
                while at >= listed.first and postings[at].utterance == utterance and postings[at].act != act:
                    at -= 1
                if at >= listed.first and postings[at].utterance == utterance:
                    postings[at].count += said.weight[token]
                    continue
                if listed.size & (listed.size - 1) == 0:
                    for moved in range(listed.size):
                        postings[used + moved] = postings[listed.first + moved]
                    listed.first, used = used, used + (2 * listed.size or 1)
                new = postings[listed.first + listed.size]
                new.utterance, new.act, new.count = utterance, act, said.weight[token]
                listed.size += 1
    return used


@kernel
def count(
    postings: np.ndarray, lists: np.ndarray, said: Said, asked: Asked, reach: Reach, layout: Layout, scratch: Scratch,
    out: np.ndarray,
) -> None:  # fmt: skip
    """Fill `out[item, act choice, order, column]`, which holds zeros."""
    sums, summed, loose = scratch.sums, scratch.summed, scratch.loose
    for utterance in range(len(asked.place)):
        slide = 0
        if reach.sliding and reach.own_words:
            for history in range(asked.first_history[utterance], asked.first_history[utterance + 1]):
                slide = asked.depth[history] if asked.depth[history] > slide else slide
        window = _window(
            said.position, asked.first[utterance], asked.place[utterance], asked.stop[utterance], slide, reach
        )
        _route(said.speaker, said.position, layout, window, asked.influence[utterance], scratch.flows)
        has_loose_words, rows = reach.own_words > 0 or window.edge < window.oldest, 0
        first_history, first_query = asked.first_history[utterance], asked.first_query[utterance]
        histories = asked.first_history[utterance + 1] - first_history
        for i in range(histories + asked.first_query[utterance + 1] - first_query):
            item = first_history + i if i < histories else len(asked.parent) + first_query + i - histories
            if asked.trigram[item, WORD] == UNKNOWN:
                continue
            matched = _match_loose_words(said, asked, reach, layout, window, item, loose) if has_loose_words else 0
            longest = 1 if asked.trigram[item, LAST] == START else 2  # a first word's trigram is its bigram again
            for order in range(len(loose)):
                number, row = asked.numbers[item, order if order < longest else longest], -1
                if number < 0 and order >= matched:
                    break
                if number >= 0:
                    row = lists[number].row
                    if not (0 <= row < rows and summed[row] == number):
                        row, lists[number].row, summed[rows] = rows, rows, number
                        rows += 1
                        _walk(postings, lists, number, window, scratch.flows, sums, row)
                for choice in range(asked.acts.shape[1]):
                    shift = asked.acts[asked.history[item], choice] * (layout.columns - layout.plain)
                    for column in range(layout.columns):
                        stored = np.uint32(column if column < layout.plain else column + shift)
                        total = sums[np.uint32(row), stored] if row >= 0 else np.float32(0)
                        out[item, choice, order, column] = total + loose[order, stored] if order < matched else total


@kernel
def _window(position: np.ndarray, first: int, now: int, last: int, slide: int, reach: Reach) -> Window:
    """Within a conversation that goes from `first` up to `last`."""
    oldest = now
    while reach.back and oldest > first and position[oldest - 1] >= position[now] + slide - reach.back:
        oldest -= 1
    edge = oldest
    while reach.back and reach.sliding and edge > first and position[edge] > position[now] - reach.back:
        edge -= 1
    stop = now + 1
    while stop < last and position[stop] - position[now + 1] < reach.ahead:
        stop += 1
    return Window(edge, oldest, now, stop, slide)


@kernel
def _route(
    speaker: np.ndarray, position: np.ndarray, layout: Layout, window: Window, influence: np.ndarray, flows: np.ndarray
) -> None:
    """Work out which columns the words of each utterance in the window enter, and with what weight."""
    now = window.now
    for other in range(window.oldest, window.stop):
        middle = (position[other] + position[other + 1]) >> 1
        distance = np.uint32(min(max(position[now] - middle, middle - position[now + 1], 0), len(layout.decay) - 1))
        slot, source = speaker[other] & (SPEAKER_SLOTS - 1), OWN if speaker[other] == speaker[now] else OTHER
        scale = np.float32(other != now) if source == OWN else influence[slot]
        for entry in range(MOST_FEEDS):
            flow, feed = flows[np.uint32(other - window.oldest), entry], layout.feeds[source, entry]
            flow.column, flow.act_step = feed.column + slot * feed.slot_step, feed.act_step
            flow.share = scale * layout.decay[distance, np.uint32(feed.cache)] if feed.cache >= 0 else 0


@inlined
def _walk(
    postings: np.ndarray, lists: np.ndarray, number: int, window: Window, flows: np.ndarray, sums: np.ndarray, row: int
) -> None:
    """Add up one n-gram's postings within the window."""
    for column in range(sums.shape[1]):
        sums[row, column] = 0
    listed = lists[number]
    while listed.passed < listed.size and postings[listed.first + listed.passed].utterance < window.edge:
        listed.passed += 1
    for at in range(listed.first + listed.passed, listed.first + listed.size):
        posting = postings[np.uint32(at)]
        if posting.utterance >= window.stop:
            break
        act, count, place = posting.act, posting.count, posting.utterance - window.oldest
        if place >= 0:
            for entry in range(MOST_FEEDS):
                flow = flows[np.uint32(place), entry]
                sums[np.uint32(row), np.uint32(flow.column + act * flow.act_step)] += count * flow.share


@inlined
def _match_loose_words(
    said: Said, asked: Asked, reach: Reach, layout: Layout, window: Window, item: int, loose: np.ndarray
) -> int:
    """Count them in `loose`. Gives how many orders any of them counts for; the other rows are stale."""
    trigram, history, now = asked.trigram, asked.history[item], window.now
    matched, earlier = 0, history
    for _ in range(min(asked.depth[history], reach.own_words)):
        word, earlier = trigram[earlier, LAST], asked.parent[earlier]
        if _counts_for(word, trigram[item, WORD]):
            orders = _orders(trigram[earlier, LAST], trigram[earlier, BEFORE_LAST], trigram, item, len(loose))
            speaker, act = said.speaker[now], asked.likeliest_act[earlier]
            matched = _feed(loose, matched, orders, layout.feeds, UTTERANCE, speaker, act, np.float32(1))

    edge = said.position[now] + min(window.slide, asked.depth[history]) - reach.back
    for other in range(window.edge, window.oldest):
        source = OWN if said.speaker[other] == said.speaker[now] else OTHER
        for token in range(said.first_token[other], said.first_token[other + 1]):
            if _counts_for(said.trigram[token, WORD], trigram[item, WORD]) and edge <= min(
                said.position[other] + said.depth[token], said.position[other + 1] - 1
            ):
                orders = _orders(said.trigram[token, LAST], said.trigram[token, BEFORE_LAST], trigram, item, len(loose))
                speaker, act, weight = said.speaker[other], said.act[token], said.weight[token]
                matched = _feed(loose, matched, orders, layout.feeds, source, speaker, act, weight)
    return matched


@kernel
def _counts_for(word: int, wanted: int) -> bool:
    return word == wanted or (wanted == ANY and word != UNKNOWN)


@inlined
def _orders(last: int, before_last: int, trigram: np.ndarray, item: int, most: int) -> int:
    """The highest order at which a word after these two matches the item."""
    return min(1 if last != trigram[item, LAST] else 2 if before_last != trigram[item, BEFORE_LAST] else 3, most)


@inlined
def _feed(
    loose: np.ndarray, matched: int, orders: int, feeds: np.ndarray, source: int, speaker: int, act: int, weight: float
) -> int:
    for order in range(matched, orders):
        for column in range(loose.shape[1]):
            loose[order, column] = 0
    for entry in range(MOST_FEEDS):
        feed = feeds[source, entry]
        if feed.cache >= 0:
            column = feed.column + speaker % SPEAKER_SLOTS * feed.slot_step + act * feed.act_step
            for order in range(orders):
                loose[order, column] += weight
    return max(matched, orders)
