"""How a model, and the old LM, read the labels of a decode."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from rescorer.lattice.lattices import EPSILON, Lattices
from rescorer.lm.tokeniser import WORD_START, Tokeniser, Vocabulary
from rescorer.model.model import Model
from rescorer.ngram.backoff import BackoffLM
from rescorer.text import Text, offsets_of


@dataclass(frozen=True)
class TokenisedLattices:
    """Lattices whose arcs carry what is scored: a word, or a piece where the model has the same pieces."""

    lattices: Lattices
    origin: np.ndarray | None  # for each arc: the input's arc, unless the lattices are the input's
    word: np.ndarray  # for each arc: EPSILON, END or an index into `words`
    words: list[str]
    in_pieces: bool  # whether those are pieces
    extra: np.ndarray  # [arc, further cost]
    spelling: Tokeniser  # of `words`, for the model
    old_spelling: Tokeniser | None  # and for the old LM


class Reader:
    def __init__(self, model: Model, old_lm: BackoffLM | None) -> None:
        self._model, self._old = model, Vocabulary(old_lm) if old_lm else None
        self._spell = lru_cache(1 << 17)(model.vocabulary.spell)
        self._words, self._pieces = Tokeniser(self._spell), Tokeniser(model.vocabulary.spell_piece)
        self._old_words = Tokeniser(self._old.spell_always) if self._old else None
        self._symbols: list[str] = []
        self._known, self._in_pieces, self._foreign = 0, False, 0

    def read(self, lattices: Lattices, symbols: list[str], extra: np.ndarray | None) -> TokenisedLattices:
        extra = np.zeros((len(lattices.label), 0)) if extra is None else extra
        self._study(symbols)
        origin, word, spelling, old = None, lattices.label, self._words, self._old_words
        if self._in_pieces and self._model.pieces and 10 * self._foreign < len(symbols):
            spelling = self._pieces
        elif self._in_pieces:
            from rescorer.lattice.join_pieces import join_pieces

            lattices, origin, word, parts = join_pieces(lattices, [s.startswith(WORD_START) for s in symbols])
            symbols, extra = [" ".join(symbols[piece] for piece in pieces) for pieces in parts], extra[origin]
            spelling = Tokeniser(lambda pieces: self._spell(pieces.replace(" ", "").replace(WORD_START, "")))
            old = Tokeniser(self._old.spell_pieces) if self._old else None
        spelling.learn(symbols)
        if old:
            old.learn(symbols)
        if not spelling.lengths[1:].all():  # mere punctuation is no word
            word = np.where(np.append(spelling.lengths, 1)[word] > 0, word, np.int32(EPSILON))
        return TokenisedLattices(lattices, origin, word, symbols, spelling is self._pieces, extra, spelling, old)

    def _study(self, symbols: list[str]) -> None:
        if symbols is not self._symbols:
            self._symbols, self._known, self._in_pieces, self._foreign = symbols, 0, False, 0
        new, self._known = symbols[self._known :], len(symbols)
        self._in_pieces = self._in_pieces or WORD_START in "".join(new)
        if self._model.pieces:
            self._foreign += sum(symbol not in self._model.vocabulary.index for symbol in new if symbol[:1] not in "<#")


def words_on(arcs: np.ndarray, offsets: np.ndarray, label: np.ndarray, symbols: list[str]) -> Text:
    """The symbols along some paths."""
    worded = label[arcs] > EPSILON
    return Text(symbols, label[arcs[worded]], offsets_of(worded)[offsets])


def sentence(symbols: list[str]) -> str:
    """A hypothesis as text: pieces are joined to words."""
    line = " ".join(symbols)
    return " ".join("".join(symbols).replace(WORD_START, " ").split()) if WORD_START in line else line
