"""Two hypotheses and their reference, aligned word by word."""

from collections.abc import Sequence
from typing import NamedTuple

from rescorer.metrics.wer import align, align_plain


class AlignedWord(NamedTuple):
    """Each hypothesis's word, and the reference word that it is scored against; "" is none.

    The two reference words differ only where the reference has optional words or choices.
    """

    said_before: str
    before: str
    said_after: str
    after: str


def diff(reference: Sequence[str], before: Sequence[str], after: Sequence[str], characters: bool) -> list[AlignedWord]:
    """Each hypothesis is aligned with the reference as it is for counting errors, and the alignments are merged."""
    first, second = (align(reference, heard, characters) for heard in (before, after))
    readings = align_plain(*([said for said, _ in pairs if said] for pairs in (first, second)))
    first, second = first[::-1], second[::-1]  # as stacks

    def insertions() -> list[AlignedWord]:
        return [AlignedWord("", old, "", new) for old, new in align_plain(_pop_inserted(first), _pop_inserted(second))]

    columns = insertions()
    for in_first, in_second in readings:
        columns.append(
            AlignedWord(*(first.pop() if in_first else ("", "")), *(second.pop() if in_second else ("", "")))
        )
        columns += insertions()
    return columns


def _pop_inserted(pairs: list[tuple[str, str]]) -> list[str]:
    words = []
    while pairs and not pairs[-1][0]:
        words.append(pairs.pop()[1])
    return words
