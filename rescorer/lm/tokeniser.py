"""Turning the symbols of a text or a lattice into tokens, each symbol once."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from rescorer.jit import kernel
from rescorer.queries import START, UNKNOWN, Queries
from rescorer.text import Text, offsets_of

WORD_START = "▁"  # sentencepiece's mark


class Tokeniser:
    """Symbol i has the tokens from `offsets[i]` to `offsets[i + 1]`. The list of symbols may grow between calls."""

    def __init__(self, tokens_of: Callable[[str], Sequence[int]]) -> None:
        self._tokens_of = tokens_of
        self._forget([])

    def _forget(self, symbols: list[str]) -> None:
        self._symbols, self.tokens, self.offsets = symbols, np.zeros(0, np.int32), np.zeros(1, np.int64)
        self._word_ids, self._first_with = self.tokens, dict[bytes, int]()

    def learn(self, symbols: list[str]) -> None:
        if symbols is not self._symbols:
            self._forget(symbols)
        elif len(symbols) == len(self.offsets) - 1:
            return
        new = [self._tokens_of(symbol) if symbol else () for symbol in symbols[len(self.offsets) - 1 :]]
        self.tokens = np.concatenate([self.tokens, np.array([token for tokens in new for token in tokens], np.int32)])
        self.offsets = np.concatenate([self.offsets[:-1], self.offsets[-1] + offsets_of(list(map(len, new)))])
        # Two more entries serve the start and the end of an utterance, as the symbols -2 and -1.
        self._lengths = np.concatenate([self.offsets[1:] - self.offsets[:-1], (1, 1)])
        self._first = np.full(len(self._lengths), START, np.int32)
        self._first[:-2] = self.tokens.take(self.offsets[:-1], mode="clip") if len(self.tokens) else UNKNOWN

    def word_ids(self) -> np.ndarray:
        """For each symbol: the first one that has the same tokens."""
        tokens, offsets = self.tokens, self.offsets
        known = len(self._word_ids)
        if known < len(offsets) - 1:
            spans = pairwise(offsets[known:].tolist())
            new = [self._first_with.setdefault(tokens[a:b].tobytes(), i) for i, (a, b) in enumerate(spans, known)]
            self._word_ids = np.append(self._word_ids, np.array(new, np.int32))
        return self._word_ids

    @property
    def first_tokens(self) -> np.ndarray:
        """For each symbol. It means nothing for one that has none."""
        return self._first[:-2]

    @property
    def lengths(self) -> np.ndarray:
        return self._lengths[:-2]

    def of_text(self, text: Text) -> tuple[np.ndarray, np.ndarray]:
        """The tokens of each row, back to back, and their offsets."""
        self.learn(text.words)
        return self.of_rows(text.ids, text.offsets)

    def of_rows(self, ids: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (self.lengths == 1).take(ids).all():
            return self._first.take(ids), offsets
        spelled = Text([], self.tokens, self.offsets).take(ids)
        return spelled.ids, spelled.offsets[offsets]

    def of_queries(self, queries: Queries, end: int) -> tuple[Queries, np.ndarray | None]:
        """Queries about symbols, with -1 for the end, as queries about tokens.

        Also, unless they correspond one to one, the symbol's query that each token's query is part of.
        """
        lengths, first = self._lengths, self._first
        first[-1] = end
        asked = lengths[queries.word]
        if (asked == 1).all():  # a history's last symbol was asked about, too
            q = queries
            return Queries(
                q.first_history, q.parent, first[q.last], q.depth, q.first_query, q.history, first[q.word]
            ), None
        first_token = offsets_of(asked)
        parent, last, depth = np.empty((3, lengths[queries.last].sum() + first_token[-1]), np.int32)
        history, word = np.empty((2, first_token[-1]), np.int32)
        first_history = np.zeros(len(queries) + 1, np.int32)
        _spell_out(
            queries.first_history, queries.parent, queries.last, queries.first_query, queries.history, queries.word,
            self.tokens, self.offsets, end, np.empty(len(queries.parent), np.int32),
            first_history, parent, last, depth, history, word,
        )  # fmt: skip
        nodes, first_query = first_history[-1], first_token[queries.first_query].astype(np.int32)
        spelled = Queries(first_history, parent[:nodes], last[:nodes], depth[:nodes], first_query, history, word)
        return spelled, np.arange(len(asked)).repeat(asked)


@kernel
def _spell_out(
    old_first_history: np.ndarray, old_parent: np.ndarray, old_last: np.ndarray,
    old_first_query: np.ndarray, old_history: np.ndarray, old_word: np.ndarray,
    tokens: np.ndarray, offsets: np.ndarray, end: int, moved: np.ndarray,
    first_history: np.ndarray, parent: np.ndarray, last: np.ndarray, depth: np.ndarray,
    history: np.ndarray, word: np.ndarray,
) -> None:  # fmt: skip
    nodes, queries = 0, 0
    for u in range(len(first_history) - 1):
        for old in range(old_first_history[u], old_first_history[u + 1]):
            if old_parent[old] < 0:
                parent[nodes], last[nodes], depth[nodes], moved[old] = -1, old_last[old], 0, nodes
                nodes += 1
                continue
            node = moved[old_parent[old]]
            for t in range(offsets[old_last[old]], offsets[old_last[old] + 1]):
                parent[nodes], last[nodes], depth[nodes], node = node, tokens[t], depth[node] + 1, nodes
                nodes += 1
            moved[old] = node
        for old in range(old_first_query[u], old_first_query[u + 1]):
            node, symbol = moved[old_history[old]], old_word[old]
            if symbol < 0:
                history[queries], word[queries] = node, end
                queries += 1
                continue
            for t in range(offsets[symbol], offsets[symbol + 1]):
                history[queries], word[queries] = node, tokens[t]
                queries += 1
                if t + 1 < offsets[symbol + 1]:
                    parent[nodes], last[nodes], depth[nodes], node = node, tokens[t], depth[node] + 1, nodes
                    nodes += 1
        first_history[u + 1] = nodes
