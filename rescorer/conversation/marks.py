"""NIST's marks in a reference: `(uh)` may be left out, and `{ ok / okay / @ }` offers choices, `@` being none."""

from collections.abc import Sequence

import numpy as np

from rescorer.errors import InputError
from rescorer.text import Text

BRACES = frozenset("{/}@")
UNSCORED = "ignore_time_segment_in_scoring"  # in any letter case, the whole text of a stretch that does not count
MAX_CHOICES = 1000

Slot = list[list[str]]  # the word sequences that may stand in one place


def is_optional(word: str) -> bool:
    return len(word) > 2 and word[0] == "(" and word[-1] == ")"


def bare(word: str) -> str:
    return word[1:-1] if is_optional(word) else word


def is_fragment(word: str) -> bool:
    """`(th-)` is optional, and right for any word that begins so."""
    return len(word) > 3 and word[0] == "(" and word.endswith("-)")


def is_unscored(words: Sequence[str]) -> bool:
    return len(words) == 1 and words[0].lower() == UNSCORED


def marked_words(text: Text) -> set[str]:
    """A row without any of these is plain."""
    return {word for word in text.words if not word.isalnum() and _is_mark(word)}


def _is_mark(word: str) -> bool:
    return word == "{" or is_optional(word) or is_unscored([word])


def scored_rows(references: Text) -> np.ndarray:
    rows = np.flatnonzero(references.lengths == 1)
    unscored = np.array([word.lower() == UNSCORED for word in references.words], bool)
    return np.delete(np.arange(len(references)), rows[unscored[references.ids[references.offsets[rows]]]])


def parse_slots(words: Sequence[str]) -> list[Slot]:
    """Inner braces are multiplied out. In a row whose braces do not pair up, they are ordinary words."""
    slots: list[Slot] = []
    open_braces: list[tuple[Slot, Slot]] = []  # the finished choices, and the beginnings of the current one
    for word in words:
        if word == "{":
            open_braces.append(([], [[]]))
        elif not open_braces:
            slots.append([[word]])
        elif word == "/":
            finished, current = open_braces.pop()
            open_braces.append((finished + current, [[]]))
        elif word == "}":
            finished, current = open_braces.pop()
            if not open_braces:
                slots.append(finished + current)
                continue
            choices = open_braces[-1][1]
            if len(choices) * len(finished + current) > MAX_CHOICES:
                raise InputError(f"more than {MAX_CHOICES} choices in '{' '.join(words[:12])} ...'; nest fewer braces")
            choices[:] = [before + inner for before in choices for inner in finished + current]
        elif word != "@":
            for choice in open_braces[-1][1]:
                choice.append(word)
    return [[[word]] for word in words] if open_braces else slots


def first_choices(words: Sequence[str]) -> list[str]:
    """`(())` stands for speech that nobody could make out."""
    return [word for slot in parse_slots(words) for word in slot[0] if word != "(())"]


def plain_words(words: Sequence[str]) -> list[str]:
    """What was said, by the first choice everywhere."""
    return list(map(bare, first_choices(words)))
