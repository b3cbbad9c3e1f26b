"""Telling a word from the punctuation that is written around it."""

import unicodedata

PART_OF_WORDS = "'_[]<>%&#@*"  # in contractions, spelled letters and noise marks


def strip_punctuation(word: str, keep: str = PART_OF_WORDS) -> str:
    """Without the punctuation at either end, but for the marks in `keep`, and with plain apostrophes."""
    word = word.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return word.strip("".join(char for char in word if unicodedata.category(char)[0] == "P" and char not in keep))


def ends_in_punctuation(word: str) -> bool:
    """A point, comma, danda or the like. Brackets and hyphens, which verbatim transcripts have too, do not count."""
    return len(word) > 0 and unicodedata.category(word[-1]) == "Po" and word[-1] not in PART_OF_WORDS + "/"
