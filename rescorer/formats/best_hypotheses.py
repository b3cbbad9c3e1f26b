"""What a recogniser chose, from any decode."""

import numpy as np

from rescorer.formats.columns import split_words
from rescorer.formats.decodes import Decode
from rescorer.lattice.lattices import Lattices
from rescorer.lattice.paths import best_words
from rescorer.lm.tokeniser import WORD_START
from rescorer.text import Text


def best_hypotheses(decode: Decode, acoustic_scale: float | None = None) -> tuple[list[str], Text]:
    """Each utterance's id, and the words on its cheapest path. The scale is by default the format's."""
    keys: list[str] = []
    best: list[str] = []
    for part in range(1, decode.parts + 1):
        for batch in decode.batches(part):
            cost = batch.lattices.graph + (acoustic_scale or decode.acoustic_scale) * batch.lattices.acoustic
            keys += batch.keys
            best += best_sentences(batch.lattices, cost, batch.symbols)
    return keys, Text.from_rows(map(split_words, best))


def best_sentences(lattices: Lattices, cost: np.ndarray, symbols: list[str]) -> list[str]:
    return list(map(sentence, best_words(lattices, cost, lattices.label, symbols)))


def sentence(symbols: list[str]) -> str:
    """A hypothesis as text: pieces are joined to words."""
    line = " ".join(symbols)
    return " ".join("".join(symbols).replace(WORD_START, " ").split()) if WORD_START in line else line
