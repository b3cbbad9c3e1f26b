"""What the binary and the text parser of Kaldi's lattice archives both fill in."""

from dataclasses import dataclass

import numpy as np

from rescorer.formats.decodes.base import Batch

# The rows of `entries`, which has a column for each lattice. Positions are byte offsets in the parsed chunk.
KEY_BEGIN, KEY_END, START, FIRST_ARC, FORM = range(5)
# The rows of `arcs`. An arc's transition-ids stay in the chunk, as bytes, and a final weight is an END arc.
SOURCE, TARGET, LABEL, IDS_BEGIN, IDS_END = range(5)
# Text has more: where the label and the two costs are. A comma parts the costs.
LABEL_BEGIN, LABEL_END, COSTS_BEGIN, COMMA, COSTS_END = range(5, 10)
# The bits of FORM.
PLAIN, DOUBLE = 1, 2
# Why a parser stopped. From NOT_A_LATTICE on, the entry is at fault.
NEEDS_BYTES, NEEDS_ROOM, OTHER_PARSER, NO_BLANK_LINE, NOT_A_LATTICE, WRONG_FST, DAMAGED, BAD_LINE = range(8)

MAX_KEY_BYTES = 4096
MAX_LATTICE_BYTES = 1 << 29


@dataclass
class KaldiBatch(Batch):
    data: np.ndarray  # uint8: the chunk of the archive
    is_text: bool
    is_spelled: bool  # whether the labels are words, not numbers
    entries: np.ndarray
    arcs: np.ndarray
    order: np.ndarray  # for each arc of `lattices`, its column in `arcs`

    def size(self) -> float:
        arrays = self.data, self.entries, self.arcs, self.order, *vars(self.lattices).values()
        return sum(array.nbytes for array in arrays)
