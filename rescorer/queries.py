"""What lattices, lists and transcripts ask of a language model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rescorer.jit import kernel
from rescorer.ngram.backoff import BackoffLM
from rescorer.text import offsets_of, ranges

UNKNOWN = -1  # a word outside the vocabulary
START = -2  # what stands before an utterance's first word
_CHILDREN = 4  # a power of two


def within(words: np.ndarray, vocabulary: int) -> np.ndarray:
    return np.where(words < vocabulary, words, np.int32(UNKNOWN))


@dataclass(frozen=True)
class Queries:
    """Histories, as one tree of word prefixes an utterance, and the words to score after them.

    Histories and queries are grouped by utterance, and a history comes after its parent. All arrays are int32.
    """

    first_history: np.ndarray  # one more than there are utterances
    parent: np.ndarray  # for each history; -1 at the utterance's start
    last: np.ndarray  # for each history: its last word, or START
    depth: np.ndarray  # for each history: how many words it has
    first_query: np.ndarray  # one more than there are utterances
    history: np.ndarray  # for each query
    word: np.ndarray  # for each query

    @classmethod
    def of_sentences(cls, words: np.ndarray, offsets: np.ndarray, end: int | None) -> "Queries":
        """Each word of each sentence after the words before it, and then the word `end`, if there is one."""
        first = (offsets + np.arange(len(offsets))).astype(np.int32)
        parent, last, depth, word = np.empty((4, first[-1]), np.int32)
        _chains(np.ascontiguousarray(words, np.int32), first, end or 0, parent, last, depth, word)
        if end is not None:
            return cls(first, parent, last, depth, first, np.arange(len(word), dtype=np.int32), word)
        inner = np.flatnonzero(parent >= 0)
        return cls(first, parent, last, depth, offsets.astype(np.int32), parent[inner], last[inner])

    def __len__(self) -> int:
        return len(self.first_history) - 1

    @cached_property
    def utterance(self) -> np.ndarray:
        """For each history."""
        return np.arange(len(self), dtype=np.int32).repeat(self.first_history[1:] - self.first_history[:-1])

    @cached_property
    def unknown(self) -> np.ndarray:
        """For each query."""
        return self.word == UNKNOWN

    @cached_property
    def _highest_word(self) -> int:
        return max(np.maximum.reduce(self.word, initial=0), np.maximum.reduce(self.last, initial=0))

    def within(self, vocabulary: int) -> "Queries":
        """With UNKNOWN for the ids past a vocabulary of this size, by which only the caches tell new words apart."""
        if self._highest_word < vocabulary:
            return self
        return replace(self, last=within(self.last, vocabulary), word=within(self.word, vocabulary))

    def recent(self, count: int) -> np.ndarray:
        """Each history's last words, the latest first, padded with START."""
        words = np.empty((len(self.parent), count), np.int32)
        _recent(self.parent, self.last, words)
        return words

    def history_hashes(self) -> np.ndarray:
        """Alike for the histories of one utterance that have the same words."""
        hashes = np.empty(len(self.parent), np.int64)
        _hash_histories(self.parent, self.last, hashes)
        return hashes

    def under(self, lm: BackoffLM) -> tuple[np.ndarray, np.ndarray]:
        """The LM's state for each history, and its cost for each query."""
        state, cost = lm.walk(self.parent, self.last)
        # Most queries are for a word that was just walked.
        costs, fresh = np.empty(len(self.word), np.float32), np.empty(len(self.word), np.int32)
        child = np.zeros((len(cost), _CHILDREN), np.int32)
        fresh = fresh[: _walked(self.parent, self.last, cost, self.history, self.word, child, costs, fresh)]
        costs.put(fresh, lm.costs(state.take(self.history.take(fresh)), self.word.take(fresh)))
        return state, costs

    def take(self, utterances: np.ndarray) -> tuple["Queries", np.ndarray]:
        """These utterances in this order, and where their queries came from."""
        histories, queries = (
            first[utterances + 1] - first[utterances] for first in (self.first_history, self.first_query)
        )
        first_history = offsets_of(histories).astype(np.int32)
        shift = first_history[:-1] - self.first_history[utterances]
        nodes, source = ranges(self.first_history[utterances], histories), ranges(self.first_query[utterances], queries)
        parent = self.parent[nodes] + shift.repeat(histories)
        parent[first_history[:-1][histories > 0]] = -1
        history = self.history[source] + shift.repeat(queries)
        first_query = offsets_of(queries).astype(np.int32)
        part = Queries(
            first_history, parent, self.last[nodes], self.depth[nodes], first_query, history, self.word[source]
        )
        return part, source


@kernel
def _chains(
    words: np.ndarray,
    first: np.ndarray,
    end: int,
    parent: np.ndarray,
    last: np.ndarray,
    depth: np.ndarray,
    word: np.ndarray,
) -> None:
    for sentence in range(len(first) - 1):
        root = first[sentence]
        parent[root], last[root], depth[root] = -1, START, 0
        for node in range(root + 1, first[sentence + 1]):
            parent[node], last[node], depth[node] = node - 1, words[node - sentence - 1], node - root
            word[node - 1] = last[node]
        word[first[sentence + 1] - 1] = end


@kernel
def _recent(parent: np.ndarray, last: np.ndarray, words: np.ndarray) -> None:
    for node in range(len(parent)):
        words[node, 0] = last[node]
        for back in range(1, words.shape[1]):
            words[node, back] = START if parent[node] < 0 else words[parent[node], back - 1]


@kernel
def _hash_histories(parent: np.ndarray, last: np.ndarray, hashes: np.ndarray) -> None:
    for node in range(len(parent)):
        before = hashes[parent[node]] if parent[node] >= 0 else node << 32
        hashes[node] = ((before ^ (before >> 29)) + last[node] + 8) * 0x2545F4914F6CDD1D


@kernel
def _walked(
    parent: np.ndarray, last: np.ndarray, cost: np.ndarray, history: np.ndarray, word: np.ndarray,
    child: np.ndarray, costs: np.ndarray, fresh: np.ndarray,
) -> int:  # fmt: skip
    """Copy the cost of each query that made a history. Lists the others, and says how many they are.

    `child` holds zeros, and gets a few children of each history, by their words' lowest bits.
    """
    for node in range(len(parent)):
        if parent[node] >= 0:
            child[parent[node], last[node] & (_CHILDREN - 1)] = node
    count = 0
    for query in range(len(word)):
        node = child[history[query], word[query] & (_CHILDREN - 1)]
        costs[query], fresh[count] = cost[node], query
        count += last[node] != word[query]
    return count
