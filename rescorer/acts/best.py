"""The `best` tagger: the network applied to whole streams, to forests of hypotheses, and to one word at a time."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rescorer.acts import network, ngrams
from rescorer.acts.grammar import Categories
from rescorer.acts.network import AGES, ENDS, NO_TURN, Network, extents, side_by_side, turn_features
from rescorer.acts.stream import MEASURES, NOTHING, Clock, Floor, Stream
from rescorer.acts.tagger import Previous, Tagger, Word
from rescorer.jit import kernel
from rescorer.nn.layers import Tensor, softmax, take


class BestTagger(Tagger):
    kind = "best"

    @cached_property
    def network(self) -> Network:
        return Network(self.arrays)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        words, acts = len(self.words) + 1, len(self.labels)
        others = {"durations": (words,), "threshold": (1,), "ngrams": ngrams.table_shape(words, acts)}
        return network.shapes(words, acts) | others

    def hear(self, stream: Stream, words: np.ndarray, given: np.ndarray, net: Network | None = None) -> "Encoding":
        net, durations = net or self.network, self.arrays["durations"][words]
        turn = turn_features(stream.measures, stream.timed, given, durations[stream.previous])
        return Encoding(net, stream, given, durations, turn, net.states(words, turn, stream.previous))

    def analyse(
        self, stream: Stream, words: np.ndarray, categories: list[Categories], given: np.ndarray, split: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        heard = self.hear(stream, words, given)
        opens = decide(heard.boundary_logits() > self.arrays["threshold"], stream.previous, given) if split else given
        order, lengths = stream.utterances(opens)
        last = order[lengths.cumsum() - 1]
        logits = heard.act_logits(opens, np.flatnonzero(opens), last, lengths, np.ones(len(last)))
        return opens, softmax(ngrams.blend(logits, self.arrays["ngrams"], words[order], lengths))

    def live_state(self) -> "_LiveState":
        return _LiveState(self)

    def _next_acts(self, parent: np.ndarray, word: np.ndarray, previous: Previous, ends: bool) -> np.ndarray:
        # One forest holds it all: a chain for the other's words, and one for the speaker's that each tree grows from.
        roots, nodes = np.flatnonzero(parent < 0), np.flatnonzero(parent >= 0)
        chains, place, tails = [], 0, []
        for context in (previous.other, previous.own):
            present = np.pad(context >= 0, ((0, 0), (1, 0)))
            index = np.where(present, place + present.cumsum().reshape(present.shape) - 1, NOTHING)
            links = index[:, :-1][present[:, 1:]]
            whole = np.repeat(~present[:, 1:].all(axis=1), present.sum(axis=1))
            chains.append((context[context >= 0], links, whole & (links < 0)))
            tails.append(index[:, -1])
            place += len(links)
        entry = np.empty(len(parent), np.int32)
        entry[roots], entry[nodes] = tails[1], place + np.arange(len(nodes))
        chains.append((word[nodes], entry[parent[nodes]], parent[parent[nodes]] < 0))
        words, links, given = (np.concatenate(column) for column in zip(*chains, strict=True))
        no_measures, untimed = np.full((2, MEASURES), np.nan, np.float32), np.zeros(2, bool)
        both = turn_features(no_measures, untimed, np.array([False, True]), np.zeros(2, np.float32))
        turn = both[given.astype(np.intp)]
        states = self.network.states(words, turn, links.astype(np.int32))[-1]

        root = np.where(parent < 0, np.arange(len(parent)), parent)
        while (parent[root] >= 0).any():
            root = root[root]
        setting = self.network.setting(take(states, tails[0]), previous.changed)
        logits = self.network.forecast(states[place:], setting[roots.searchsorted(root[nodes])])
        acts, outcomes = len(self.labels), ENDS + ends
        result = np.empty((len(parent), acts), np.float32)
        result[nodes] = (
            softmax(np.ascontiguousarray(logits[:, : outcomes * acts])).reshape(-1, outcomes, acts).sum(axis=1)
        )
        result[roots] = softmax(self.network.opening(take(states, tails[1]), setting))
        return result


@dataclass(frozen=True)
class Encoding:
    """A stream with its states."""

    net: Network
    stream: Stream
    given: np.ndarray
    durations: np.ndarray
    turn: np.ndarray
    layers: list[Tensor]

    def boundary_logits(self) -> Tensor:
        """Each word reads one word further, so the gap before it is judged on the two words after."""
        states, following = self.layers[-1], self.stream.following(self.given)
        there = np.where(following[:, None] < 0, NO_TURN, self.turn[following])
        return self.net.boundary(side_by_side(states, self.stream.previous, following), self.turn, there)

    def act_logits(
        self, opens: np.ndarray, first: np.ndarray, last: np.ndarray, lengths: np.ndarray, closed: np.ndarray
    ) -> Tensor:
        """Of the stretches from `first` to `last`: whole utterances where `closed`, else their beginnings."""
        stream, states = self.stream, self.layers[-1]
        readings = self.net.readings(self.layers, np.where(opens, NOTHING, stream.previous))
        times = stream.start[first], stream.start[last], np.where(closed, stream.end[last], np.nan)
        spans = np.column_stack([lengths, *times, self.durations[last], closed])
        own, other = take(states, stream.previous[first]), take(states, stream.other[first])
        outset = self.net.outset(take(states, first), own, other, self.turn[first])
        return self.net.act(outset, take(readings, last), take(states, last), extents(spans, stream.timed[first]))


@kernel
def decide(cuts: np.ndarray, previous: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Which words open an utterance. `cuts[word, age]` says whether it would, after `age + 1` words of the last."""
    ages = np.zeros(len(given), np.int64)
    for word in range(len(given)):
        if not given[word] and not cuts[word, ages[previous[word]]]:
            ages[word] = min(ages[previous[word]] + 1, AGES - 1)
    return ages == 0


class _EncodedWord(NamedTuple):
    """Arrays have one row."""

    word: Word
    id: np.ndarray
    timed: np.ndarray
    layers: list[np.ndarray]
    turn: np.ndarray
    duration: np.ndarray
    before: np.ndarray  # the states of the speaker's previous word, and of the latest other speaker's
    other: np.ndarray


class _Open(NamedTuple):
    """An utterance up to `last`."""

    first: _EncodedWord
    last: _EncodedWord
    ids: np.ndarray
    outset: np.ndarray
    reading: np.ndarray


_NO_LINK = np.array([NOTHING], np.int32)
_NO_STATE = np.zeros((1, network.STATE), np.float32)
_FLAG = np.array([False]), np.array([True])


class _LiveState:
    def __init__(self, tagger: BestTagger) -> None:
        self._tagger, self._net, self._floor = tagger, tagger.network, Floor(0)
        self._slots: dict[Hashable, np.ndarray] = {}
        self._latest: dict[int, _EncodedWord] = {}  # each speaker's, by the floor's number for it
        self._count = 0
        # A speaker's open utterance without and with its newest word, which may yet prove to open the next one.
        self._open: dict[Hashable, tuple[_Open | None, _Open]] = {}

    def hear(self, speaker: Hashable, word: Word) -> tuple[list[tuple[int, np.ndarray]], np.ndarray]:
        if self._tagger.clock < Clock.WORDS:
            word = replace(word, start=np.nan, end=np.nan)
        if speaker not in self._slots:
            self._slots[speaker] = np.array([len(self._slots)])
            self._floor.add_speaker()
        start, timed = np.array([word.start], np.float64), _FLAG[not math.isnan(word.start)]
        own_link, other_link, measures = self._floor.hear(self._slots[speaker], start, start)
        own, other = self._latest.pop(own_link.item(), None), self._latest.get(other_link.item())
        ids, goes_on = self._tagger.encode([word.text]), speaker in self._open
        duration = self._tagger.arrays["durations"][ids]
        turn = turn_features(measures, timed, _FLAG[not goes_on], own.duration if own else duration)
        layers = self._net.states(ids, turn, _NO_LINK, own.layers if own else None)
        before, others = own.layers[-1] if own else _NO_STATE, other.layers[-1] if other else _NO_STATE
        heard = self._latest[self._count] = _EncodedWord(word, ids, timed, layers, turn, duration, before, others)
        self._count += 1
        closed, settled = self._settle(speaker, layers[-1], turn) if goes_on else ([], None)
        self._open[speaker] = settled, (current := self._extended(settled, heard))
        return closed, softmax(self._logits(current, False))[0]

    def end(self, speaker: Hashable) -> list[tuple[int, np.ndarray]]:
        closed, settled = self._settle(speaker, _NO_STATE, NO_TURN)
        del self._open[speaker]
        return [*closed, self._closed(settled)]

    def _settle(
        self, speaker: Hashable, after: np.ndarray, there: np.ndarray
    ) -> tuple[list[tuple[int, np.ndarray]], _Open]:
        """Decide whether the speaker's newest word opened an utterance."""
        shorter, longer = self._open[speaker]
        if shorter:
            heard = longer.last
            logits = self._net.boundary(np.concatenate([heard.layers[-1], heard.before, after], 1), heard.turn, there)
            if logits[0, min(len(shorter.ids), AGES) - 1] > self._tagger.arrays["threshold"][0]:
                return [self._closed(shorter)], self._extended(None, heard)
        return [], longer

    def _extended(self, utterance: _Open | None, heard: _EncodedWord) -> _Open:
        if utterance is None:
            outset = self._net.outset(heard.layers[-1], heard.before, heard.other, heard.turn)
            return _Open(heard, heard, heard.id, outset, self._net.readings(heard.layers, _NO_LINK))
        reading = self._net.readings(heard.layers, _NO_LINK, utterance.reading)
        return _Open(utterance.first, heard, np.concatenate([utterance.ids, heard.id]), utterance.outset, reading)

    def _closed(self, utterance: _Open) -> tuple[int, np.ndarray]:
        length, table = len(utterance.ids), self._tagger.arrays["ngrams"]
        return length, softmax(ngrams.blend(self._logits(utterance, True), table, utterance.ids, np.array([length])))[0]

    def _logits(self, utterance: _Open, closed: bool) -> np.ndarray:
        first, last = utterance.first, utterance.last
        times = first.word.start, last.word.start, last.word.end if closed else np.nan
        extent = extents(np.array([[len(utterance.ids), *times, last.duration.item(), closed]]), first.timed)
        return self._net.act(utterance.outset, utterance.reading, last.layers[-1], extent)
