"""Word posteriors by a confusion network: each word of a lattice gets a slot, by aligning it with the best path."""

import numpy as np

from rescorer.lattice.lattices import Lattices
from rescorer.lattice.paths import best_words, posteriors
from rescorer.lattice.risk import align_arcs
from rescorer.text import Text


def word_posteriors(lattices: Lattices, cost: np.ndarray, word: np.ndarray) -> np.ndarray:
    """For each arc: the posterior of its word in its slot, on whichever path. `cost` is in nats.

    `word` is EPSILON, END or a positive id for each arc. Slots are the best path's words and the gaps around them.
    """
    best, ids = best_words(lattices, cost, word, []), np.arange(word.max(initial=0) + 2)
    each_alone = Text([], ids[:-1].astype(np.int32), ids)
    slot = align_arcs(lattices, cost, word, each_alone, best, np.zeros(len(best.ids), bool))[1]
    slot += (2 * best.offsets[:-1] + np.arange(len(lattices))).repeat(np.diff(lattices.arc_offsets))
    cell = np.unique(slot << 32 | np.maximum(word, 0), return_inverse=True)[1]
    return np.minimum(np.bincount(cell, posteriors(lattices, cost)), 1)[cell]  # a gap may hold a word twice
