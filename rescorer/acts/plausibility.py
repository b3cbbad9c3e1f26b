"""The paper's two taggers over plausibility vectors. Both leave segmentation to the symbolic parser."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from rescorer.acts.grammar import SLOTS, Categories
from rescorer.acts.parser import Segmenter
from rescorer.acts.stream import Stream
from rescorer.acts.tagger import Previous, Tagger, Word
from rescorer.nn.layers import Tensor, softmax, take, tanh

FLOOR = 0.01
HIDDEN = 48
TIE_BREAK = 1e-3  # of equal votes, the act with the higher outputs wins
_ROLES = {slot: i for i, slot in enumerate(SLOTS)}


def plausibility_vectors(counts: np.ndarray) -> np.ndarray:
    """From counts[word, act]: relative frequencies, scaled down to leave 0.01 for each act that the word never had."""
    unseen, floor = counts == 0, min(FLOOR, 0.5 / counts.shape[1])  # 0.01 would leave nothing of 100 acts
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    vectors = np.where(unseen, floor, shares * (1 - floor * unseen.sum(axis=1, keepdims=True)))
    vectors[unseen.all(axis=1)] = 1 / counts.shape[1]
    return vectors.astype(np.float32)


def role_ids(categories: list[Categories]) -> np.ndarray:
    """The abstract semantic categories, as rows of the Elman network's `roles`."""
    return np.array([_ROLES.get(each.role, len(SLOTS)) for each in categories], np.int32)


def by_depth(order: np.ndarray, lengths: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The utterances that have a first word, a second, and so on, longest first; and those words."""
    longest, starts = np.argsort(-lengths, kind="stable"), lengths.cumsum() - lengths
    for depth, count in enumerate(len(lengths) - np.bincount(lengths).cumsum()[:-1]):
        yield longest[:count], order[starts[longest[:count]] + depth]


class PlausibilityTagger(Tagger):
    """An utterance's distribution is the mean of its words' votes."""

    @abstractmethod
    def vote(self, state: np.ndarray, words: np.ndarray, roles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Move each of some utterances on by a word: their new states, and their votes."""

    def shapes(self) -> dict[str, tuple[int, ...]]:
        words, acts = len(self.words) + 1, len(self.labels)
        # `opening` is by change of speaker; `forecast` by whether an end counts, and whether the word is a first one.
        return {"plausibility": (words, acts), "opening": (2, acts), "forecast": (2, 2, words, acts)}

    def analyse(
        self, stream: Stream, words: np.ndarray, categories: list[Categories], given: np.ndarray, split: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        opens = given.copy()
        if split:
            segmenter, order = Segmenter(self.grammar), stream.utterances(given)[0].tolist()
            for place, (word, first) in enumerate(zip(order, given[order].tolist(), strict=True)):
                if first:
                    segmenter = Segmenter(self.grammar)
                if moved := segmenter.cut(categories[word]):
                    opens[order[place + 1 - moved]] = True
        entries, lengths = stream.utterances(opens)
        state, roles = np.zeros((len(lengths), HIDDEN), np.float32), role_ids(categories)
        totals = np.zeros((len(lengths), len(self.labels)))
        for utterances, here in by_depth(entries, lengths):
            state, votes = self.vote(state[: len(here)], words[here], roles[here])
            totals[utterances] += votes
        return opens, (totals / lengths[:, None]).astype(np.float32)

    def live_state(self) -> "_LiveState":
        return _LiveState(self)

    def _next_acts(self, parent: np.ndarray, word: np.ndarray, previous: Previous, ends: bool) -> np.ndarray:
        # Votes are not probabilities, so the forecast is counted: by the last word, and whether it was the first.
        result = self.arrays["forecast"][int(ends), (parent[parent] < 0).astype(np.intp), word]
        result[parent < 0] = self.arrays["opening"][previous.changed.astype(np.intp)]
        return result


class AverageTagger(PlausibilityTagger):
    kind = "average"

    def vote(self, state: np.ndarray, words: np.ndarray, roles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return state, self.arrays["plausibility"][words]


class ElmanTagger(PlausibilityTagger):
    kind = "elman"

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return super().shapes() | elman_shapes(len(self.labels))

    def vote(self, state: np.ndarray, words: np.ndarray, roles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        state, logits = elman_step(self.arrays, state, self.arrays["plausibility"][words], roles)
        winner = np.arange(logits.shape[1]) == logits.argmax(axis=1)[:, None]
        return state, (1 - TIE_BREAK) * winner + TIE_BREAK * softmax(logits)


def elman_shapes(acts: int) -> dict[str, tuple[int, ...]]:
    return {
        "input": (acts, HIDDEN),
        "roles": (len(SLOTS) + 1, HIDDEN),  # zeros, unless it was trained with categories
        "context": (HIDDEN, HIDDEN),
        "hidden_bias": (HIDDEN,),
        "output": (HIDDEN, acts),
        "output_bias": (acts,),
    }


def elman_step(
    weights: dict[str, Tensor], context: Tensor, vectors: np.ndarray, roles: np.ndarray
) -> tuple[Tensor, Tensor]:
    """The hidden layer, which is the next step's context layer, and the output logits."""
    inputs = vectors @ weights["input"] + take(weights["roles"], roles)
    hidden = tanh(inputs + context @ weights["context"], weights["hidden_bias"])
    return hidden, hidden @ weights["output"] + weights["output_bias"]


@dataclass(frozen=True, slots=True)
class _Open:
    """An utterance so far."""

    length: int
    state: np.ndarray
    total: np.ndarray

    def result(self) -> tuple[int, np.ndarray]:
        return self.length, (self.total[0] / self.length).astype(np.float32)


class _LiveState:
    def __init__(self, tagger: PlausibilityTagger) -> None:
        self._tagger = tagger
        self._empty = _Open(0, np.zeros((1, HIDDEN), np.float32), np.zeros((1, len(tagger.labels))))
        # A speaker's segmenter, newest word, and open utterance without and with that word.
        self._open: dict[Hashable, tuple[Segmenter, Word, _Open, _Open]] = {}

    def hear(self, speaker: Hashable, word: Word) -> tuple[list[tuple[int, np.ndarray]], np.ndarray]:
        new = Segmenter(self._tagger.grammar), word, self._empty, self._empty
        segmenter, newest, shorter, longer = self._open.get(speaker, new)
        closed = []
        if (moved := segmenter.cut(word.categories)) == 1:
            closed, longer = [longer.result()], self._empty
        elif moved == 2:
            closed, longer = [shorter.result()], self._extended(self._empty, newest)
        self._open[speaker] = segmenter, word, longer, (now := self._extended(longer, word))
        return closed, now.result()[1]

    def end(self, speaker: Hashable) -> list[tuple[int, np.ndarray]]:
        return [self._open.pop(speaker)[-1].result()]

    def _extended(self, utterance: _Open, word: Word) -> _Open:
        state, votes = self._tagger.vote(utterance.state, self._tagger.encode([word.text]), role_ids([word.categories]))
        return _Open(utterance.length + 1, state, utterance.total + votes)
