"""What a recogniser chose, from any decode."""

from rescorer.formats.decodes import Decode
from rescorer.lattice.lattices import EPSILON
from rescorer.lattice.paths import best_paths
from rescorer.lm.tokeniser import WORD_START
from rescorer.text import Text, offsets_of


def best_hypotheses(decode: Decode, acoustic_scale: float | None = None) -> tuple[list[str], Text]:
    """Each utterance's id, and the words on its cheapest path. The scale is by default the format's."""
    keys: list[str] = []
    rows: list[list[str]] = []
    for part in range(1, decode.parts + 1):
        for batch in decode.batches(part):
            lattices, scale = batch.lattices, acoustic_scale or decode.acoustic_scale
            arcs, offsets = best_paths(lattices, lattices.graph + scale * lattices.acoustic)
            labels = lattices.label[arcs]
            is_word = labels > EPSILON
            keys += batch.keys
            rows += map(_joined, Text(batch.symbols, labels[is_word], offsets_of(is_word)[offsets]))
    return keys, Text.from_rows(rows)


def _joined(symbols: list[str]) -> list[str]:
    """Pieces become words."""
    line = "".join(symbols)
    return line.replace(WORD_START, " ").split() if WORD_START in line else symbols
