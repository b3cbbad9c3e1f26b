"""How an LM reads the labels of a decode."""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rescorer.lattice.lattices import EPSILON, Lattices
from rescorer.lm.tokeniser import WORD_START, Tokeniser
from rescorer.model.model import Model
from rescorer.model.weights import Calibration

_LETTERS_A_WORD = 9  # a word counts as five letters more than it has, and usually has four
_WIDE = re.compile("[\u2e80-\ud7ff]")  # a character of Chinese, Japanese or Korean is a syllable


@dataclass(frozen=True)
class TokenisedLattices:
    """Lattices whose arcs carry what is scored: a word, or a piece where the model has the same pieces."""

    lattices: Lattices
    origin: np.ndarray | None  # for each arc: the input's arc, unless the lattices are the input's
    word: np.ndarray  # for each arc: EPSILON, END or an index into `words`
    words: list[str]  # where pieces were joined to words, each has its pieces with spaces between them
    in_pieces: bool  # whether those are pieces
    extra: np.ndarray  # [arc, further cost]
    tokeniser: Tokeniser  # of `words`, for the model
    spoken_lengths: np.ndarray  # for each of `words`

    def costs(self, first_pass: Calibration) -> np.ndarray:
        """The input's own, in nats."""
        cost = self.lattices.graph + first_pass.acoustic_scale * self.lattices.acoustic
        if first_pass.penalty:
            cost += first_pass.penalty * (self.word > EPSILON)
        return cost * first_pass.scale


class Reader:
    def __init__(self, model: Model) -> None:
        self._model, self._tokens = model, lru_cache(1 << 17)(model.vocabulary.tokens)
        self._words, self._pieces = Tokeniser(self._tokens), Tokeniser(model.vocabulary.piece)
        self._symbols: list[str] = []
        self._known, self._in_pieces, self._foreign = 0, False, 0
        self._measured, self._lengths = self._symbols, np.zeros(0, np.float32)

    def read(self, lattices: Lattices, symbols: list[str], extra: np.ndarray | None) -> TokenisedLattices:
        extra = np.zeros((len(lattices.label), 0)) if extra is None else extra
        self._study(symbols)
        origin, word, tokeniser = None, lattices.label, self._words
        if self._in_pieces and self._model.pieces and 10 * self._foreign < len(symbols):
            tokeniser = self._pieces
        elif self._in_pieces:
            from rescorer.lattice.join_pieces import join_pieces

            lattices, origin, word, parts = join_pieces(lattices, [s.startswith(WORD_START) for s in symbols])
            symbols, extra = [" ".join(symbols[piece] for piece in pieces) for pieces in parts], extra[origin]
            tokeniser = Tokeniser(lambda pieces: self._tokens(pieces.replace(" ", "").replace(WORD_START, "")))
        tokeniser.learn(symbols)
        if not tokeniser.lengths[1:].all():  # mere punctuation is no word
            word = np.where(np.append(tokeniser.lengths, 1)[word] > 0, word, np.int32(EPSILON))
        lengths = self._spoken_lengths(symbols, tokeniser)
        return TokenisedLattices(lattices, origin, word, symbols, tokeniser is self._pieces, extra, tokeniser, lengths)

    def _spoken_lengths(self, symbols: list[str], tokeniser: Tokeniser) -> np.ndarray:
        """Of the words as the model has them, so that `25` is as long as `twenty five`."""
        if symbols is not self._measured:
            self._measured, self._lengths = symbols, self._lengths[:0]
        if (known := len(self._lengths)) < len(symbols):
            words, tokens = self._model.mixture.base.words, tokeniser.tokens[tokeniser.offsets[known] :].tolist()
            owner = np.arange(len(symbols) - known).repeat(tokeniser.lengths[known:])
            written = (
                words[t] if 0 <= t < len(words) else symbols[i]
                for t, i in zip(tokens, (known + owner).tolist(), strict=True)
            )
            lengths = np.bincount(owner, [_spoken_length(each, self._model) for each in written], len(symbols) - known)
            self._lengths = np.append(self._lengths, lengths.astype(np.float32))
        return self._lengths

    def _study(self, symbols: list[str]) -> None:
        if symbols is not self._symbols:
            self._symbols, self._known, self._in_pieces, self._foreign = symbols, 0, False, 0
        new, self._known = symbols[self._known :], len(symbols)
        self._in_pieces = self._in_pieces or WORD_START in "".join(new)
        if self._model.pieces:
            self._foreign += sum(symbol not in self._model.vocabulary.index for symbol in new if symbol[:1] not in "<#")


def _spoken_length(token: str, model: Model) -> float:
    letters = len(token) if token.isalpha() and token.isascii() else sum(map(str.isalnum, _WIDE.sub("four", token)))
    return (letters + 5 * (not model.pieces or token.startswith(WORD_START))) / _LETTERS_A_WORD
