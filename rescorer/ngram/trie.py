"""From lists of n-grams to a back-off automaton, by way of a prefix tree, and back."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rescorer.jit import kernel
from rescorer.ngram.automaton import STATE, VACANT, hash_arcs, link, room_for_arcs
from rescorer.ngram.backoff import BOS, EOS, ZERO_PROBABILITY_COST, BackoffLM
from rescorer.text import offsets_of, ranges


class Ngrams(NamedTuple):
    """The n-grams of one order, in any sequence."""

    ids: np.ndarray  # a row of n word ids each
    costs: np.ndarray
    backoff_costs: np.ndarray


class Level(NamedTuple):
    """The n-grams of one order as nodes of the tree, sorted by history. Unigram i is word i."""

    histories: np.ndarray  # positions in the level above
    words: np.ndarray
    costs: np.ndarray  # NaN for a history that is not listed as an n-gram itself; infinite for an absent unigram
    backoff_costs: np.ndarray


class RepeatedNgram(ValueError):
    def __init__(self, order: int, row: int) -> None:
        super().__init__(f"{order}-gram {row} is listed twice with different values")
        self.order, self.row = order, row


def extend(histories: np.ndarray, words: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The histories and words of the distinct pairs, sorted by history, and which of them each given pair is."""
    histories, words = (np.require(ids, np.int32, ["C", "W"]) for ids in (histories, words))
    distinct_histories, distinct_words, nodes = (np.empty(len(words), np.int32) for _ in range(3))
    places, grouped = offsets_of(np.bincount(histories))[:-1], np.empty((len(words), 2), np.int32)
    latest = np.full(size, -1, np.int32)
    count = _extend(histories, words, places, grouped, latest, distinct_histories, distinct_words, nodes)
    return distinct_histories[:count], distinct_words[:count], nodes


def from_ngrams(words: list[str], orders: Sequence[Ngrams], unk: int = -1) -> BackoffLM:
    """A model from its unigrams, bigrams and so on. `words` has <s> and </s>."""
    levels = []
    nodes = np.concatenate([ngrams.ids[:, 0] for ngrams in orders])  # how far down the tree each n-gram has come
    histories, last_words = np.zeros(len(words), np.int32), np.arange(len(words), dtype=np.int32)
    for depth, ngrams in enumerate(orders):
        if depth:
            column = np.concatenate([longer.ids[:, depth] for longer in orders[depth:]])
            histories, last_words, nodes = extend(nodes, column, len(words))
        own, nodes = nodes[: len(ngrams.ids)], nodes[len(ngrams.ids) :]
        costs = np.full(len(histories), np.nan if depth else np.inf, np.float32)
        backoff_costs = np.zeros(len(histories), np.float32)
        costs[own], backoff_costs[own] = ngrams.costs, ngrams.backoff_costs
        if np.count_nonzero(np.isfinite(costs)) < len(own):
            differs = (costs[own] != np.float32(ngrams.costs)) | (
                backoff_costs[own] != np.float32(ngrams.backoff_costs)
            )
            if differs.any():
                raise RepeatedNgram(depth + 1, int(differs.argmax()))
        levels.append(Level(histories, last_words, costs, backoff_costs))
    return from_levels(words, levels, unk)


def with_markers(words: Sequence[str]) -> list[str]:
    return [*words, *(marker for marker in (BOS, EOS) if marker not in words)]


def from_levels(words: list[str], levels: Sequence[Level], unk: int = -1) -> BackoffLM:
    """An n-gram becomes a state if it changes what follows: it has longer n-grams, or a back-off weight."""
    arcs = room_for_arcs(sum(len(level.words) for level in levels))
    arc_counts, backoff_costs = [np.array([len(words)])], [np.zeros(1, np.float32)]
    first_arc, first_state = 0, 1
    for depth, level in enumerate(levels):
        own = arcs[first_arc : first_arc + len(level.words)]
        own["word"], own["cost"], own["next_state"] = level.words, level.costs, -1
        first_arc += len(own)
        if depth + 1 < len(levels):
            children = np.bincount(levels[depth + 1].histories, minlength=len(own))
            kept = np.flatnonzero((children > 0) | (level.backoff_costs != 0))
            own["next_state"][kept] = np.arange(first_state, first_state + len(kept))
            first_state += len(kept)
            arc_counts.append(children[kept])
            backoff_costs.append(level.backoff_costs[kept])
    states = np.zeros(first_state + 1, STATE)
    states["first_arc"] = offsets_of(np.concatenate(arc_counts))
    states["backoff_cost"][:-1] = np.concatenate(backoff_costs)
    return from_tree(words, states, arcs, len(levels), unk)


def from_tree(words: list[str], states: np.ndarray, room: np.ndarray, order: int, unk: int) -> BackoffLM:
    """Finish, in place, a tree whose states are numbered breadth first and whose leaves have -1 as next state."""
    arcs, _ = hash_arcs(states, room)
    depths = link(states, arcs)
    start = int(arcs["next_state"][words.index(BOS)])
    return BackoffLM(words, states, arcs, depths, order=order, start_state=start, unk=unk)


def to_ngrams(lm: BackoffLM) -> Iterator[Ngrams]:
    """The n-grams of each order, sorted."""
    first_arcs = lm.state_table["first_arc"]
    ids = np.flatnonzero(lm.known | (np.arange(len(lm.words)) == lm.bos)).astype(np.int32)[:, None]
    arcs = lm.arcs[ids[:, 0]]
    arcs[ids[:, 0] == lm.bos] = (lm.bos, ZERO_PROBABILITY_COST, lm.start_state)
    for order in range(1, lm.order + 1):
        is_history = lm.depths(arcs["next_state"]) == order
        yield Ngrams(ids, arcs["cost"], np.where(is_history, lm.backoff_costs(arcs["next_state"]), 0))
        states = arcs["next_state"][is_history]
        counts = first_arcs[states + 1] - first_arcs[states]
        arcs = lm.arcs[ranges(first_arcs[states], counts)]
        histories = np.repeat(np.flatnonzero(is_history), counts)
        filled = np.flatnonzero(arcs["word"] != VACANT)
        filled = filled[np.argsort(histories[filled] << 32 | arcs["word"][filled])]
        arcs = arcs[filled]
        ids = np.column_stack([ids[histories[filled]], arcs["word"]])


@kernel
def _extend(
    histories: np.ndarray,
    words: np.ndarray,
    places: np.ndarray,
    grouped: np.ndarray,
    latest: np.ndarray,
    distinct_histories: np.ndarray,
    distinct_words: np.ndarray,
    nodes: np.ndarray,
) -> int:
    """A counting sort by history. Within a history, a word is new unless its latest node belongs to that history."""
    for i in range(len(words)):
        place = places[histories[i]]
        places[histories[i]] = place + 1
        grouped[place, 0], grouped[place, 1] = words[i], i
    count = first = 0
    for history in range(len(places)):
        first_node = count
        for place in range(first, places[history]):
            word = grouped[place, 0]
            if latest[word] < first_node:
                latest[word], distinct_histories[count], distinct_words[count] = count, history, word
                count += 1
            nodes[grouped[place, 1]] = latest[word]
        first = places[history]
    return count
