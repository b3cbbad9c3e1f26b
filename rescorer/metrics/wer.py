"""Word and character errors, counted as Kaldi's compute-wer counts them."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

import kaldialign
import numpy as np

from rescorer.conversation.corpus import Names
from rescorer.conversation.marks import (
    Slot,
    bare,
    first_choices,
    is_fragment,
    is_optional,
    is_unscored,
    marked_words,
    parse_slots,
)
from rescorer.errors import InputError
from rescorer.metrics.scoring_rules import ScoringRules
from rescorer.text import Text

MAX_COUNTED_CELLS = 10**10  # reference length times hypothesis length, in one utterance
MAX_ALIGNED_CELLS = 2 * 10**8  # an alignment keeps them all in memory
_BY_CHARACTER = ScoringRules(characters=True)


@dataclass(frozen=True)
class ErrorCounts:
    """Adding two adds their counts, so that percentages are never averaged."""

    words: int = 0
    insertions: int = 0
    deletions: int = 0
    substitutions: int = 0
    utterances: int = 0
    wrong_utterances: int = 0

    @classmethod
    def of(cls, counts: np.ndarray) -> "ErrorCounts":
        """The total of some rows of `error_counts`."""
        words, insertions, deletions, substitutions = counts.sum(0).tolist()
        return cls(words, insertions, deletions, substitutions, len(counts), int(counts[:, 1:].any(1).sum()))

    def __add__(self, other: "ErrorCounts") -> "ErrorCounts":
        return ErrorCounts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions

    @property
    def wer(self) -> float:
        """Percent. Without reference words each insertion counts as 100."""
        return 100 * self.errors / max(self.words, 1)

    @property
    def ser(self) -> float:
        return 100 * self.wrong_utterances / max(self.utterances, 1)

    def kaldi_line(self, name: str = "WER") -> str:
        return (
            f"%{name} {self.wer:.2f} [ {self.errors} / {self.words}, "
            f"{self.insertions} ins, {self.deletions} del, {self.substitutions} sub ]"
        )


def error_counts(
    references: Text, hypotheses: Text, rules: ScoringRules | None = None, rows: np.ndarray | None = None
) -> np.ndarray:
    """For each hypothesis: reference words, insertions, deletions and substitutions, after `rules` on both sides.

    Hypothesis i is compared with reference `rows[i]`, by default i. As in sclite, an optional word that the
    other side lacks is a reference word without an error.
    """
    rules = rules or ScoringRules()
    references, hypotheses = rules.apply(references), rules.apply(hypotheses)
    marks = marked_words(references) | marked_words(hypotheses)
    truths = list(references)
    counts = []
    for row, heard in zip(range(len(truths)) if rows is None else rows.tolist(), hypotheses, strict=True):
        said, excused = truths[row], 0
        if marks and not (marks.isdisjoint(said) and marks.isdisjoint(heard)):
            said, heard, excused = _closest_reading(said, heard, rules.characters)
        elif rules.characters:
            said, heard = _characters(said), _characters(heard)
        if said == heard:
            counts.append((len(said) + excused, 0, 0, 0))
        else:
            _check_size(said, heard, MAX_COUNTED_CELLS)
            edits = kaldialign.edit_distance(said, heard)
            counts.append((len(said) + excused, edits["ins"], edits["del"], edits["sub"]))
    return np.array(counts, np.int64).reshape(-1, 4)


def breakdown(counts: np.ndarray, groups: Names) -> dict[str, ErrorCounts]:
    """The total of `error_counts` for each name, such as each speaker."""
    return {name: ErrorCounts.of(counts[rows]) for name, rows in groups.groups().items()}


def align(reference: Sequence[str], hypothesis: Sequence[str], characters: bool = False) -> list[tuple[str, str]]:
    """Pairs of a reference and a hypothesis word, "" for the one that is missing. Optional words left out are gone."""
    said, heard, _ = _closest_reading(reference, hypothesis, characters)
    return align_plain(said, heard)


def align_plain(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    _check_size(reference, hypothesis, MAX_ALIGNED_CELLS)
    return kaldialign.align(reference, hypothesis, "")


def _check_size(said: Sequence[object], heard: Sequence[str], most: int) -> None:
    if len(said) * len(heard) > most:
        raise InputError(f"cannot align {len(said)} with {len(heard)} words in one piece; cut them into utterances")


def _closest_reading(said: Sequence[str], heard: Sequence[str], characters: bool) -> tuple[list[str], list[str], int]:
    """The reading of a marked reference with the fewest errors, the plain hypothesis, and the optional words unused."""
    if is_unscored(said):
        return [], [], 0
    slots, heard = parse_slots(said), first_choices(heard)
    if characters:
        slots, heard = [list(map(_characters, slot)) for slot in slots], _characters(heard)
    words, present = _cheapest_reading(slots, heard), set(map(bare, heard))
    reading = _cheapest_reading([_forms(word, present) for word in words], heard)
    # An optional word of the hypothesis may also stand for another, and is then a substitution.
    present = set(reading)
    slots = [[[bare(word)], *_forms(word, present)] if is_optional(word) else [[word]] for word in heard]
    kept = _cheapest_reading(slots, reading, shortest=False)
    return reading, kept, len(words) - len(reading) + len(heard) - len(kept)


def _forms(word: str, others: set[str]) -> Slot:
    """What a word may be read as, given the words of the other side."""
    if not is_optional(word):
        return [[word]]
    if is_fragment(word):
        return [[], *([other] for other in sorted(others) if other.startswith(word[1:-2]))]
    return [[], [bare(word)]] if bare(word) in others else [[]]


def _characters(words: Sequence[str]) -> list[str]:
    return [char for word in words for char in _BY_CHARACTER.units(word)]


def _cheapest_reading(slots: list[Slot], other: list[str], shortest: bool = True) -> list[str]:
    """The words of a choice for each slot, so that the edit distance to `other` is least.

    The shortest choice wins a tie, as in sclite, or else the first.
    """
    if all(len(slot) == 1 for slot in slots):
        return [word for slot in slots for word in slot[0]]
    _check_size(slots, other, MAX_ALIGNED_CELLS)
    spellings = Names.of(list(map(bare, other)))
    index = {word: number for number, word in enumerate(spellings.names)}
    insertion = np.array([not is_optional(word) for word in other], np.int32)
    steps = {way: np.append(0, np.cumsum(insertion[::way])).astype(np.int32) for way in (1, -1)}

    def extended(costs: np.ndarray, words: list[str], way: int) -> np.ndarray:
        """From the cost of reaching each place in `other` before these words, that after them; backwards for -1."""
        for word in words[::way]:
            wrong = spellings.ids != index.get(bare(word), -1)
            if is_fragment(word):
                wrong = np.array([not name.startswith(word[1:-2]) for name in spellings.names], bool)[spellings.ids]
            after = costs + (not is_optional(word))
            np.minimum(after[1:], costs[:-1] + wrong[::way], out=after[1:])
            costs = np.minimum.accumulate(after - steps[way]) + steps[way]
        return costs

    remaining = [steps[-1]]  # from the end backwards
    for slot in slots[:0:-1]:
        remaining.append(np.minimum.reduce([extended(remaining[-1], choice, -1) for choice in slot]))
    costs, reading = steps[1], []
    for slot in slots:
        rest = remaining.pop()[::-1]
        options = [extended(costs, choice, 1) for choice in slot]
        totals = [((option + rest).min(), len(choice) * shortest) for option, choice in zip(options, slot, strict=True)]
        best = min(range(len(slot)), key=totals.__getitem__)
        costs = options[best]
        reading += slot[best]
    return reading
