"""Whisper's English text normaliser, under which most recent results are published."""

from functools import cache, lru_cache
from itertools import groupby
from typing import Any

from rescorer.conversation.marks import BRACES, is_unscored
from rescorer.errors import InputError


def normalise_english(words: list[str]) -> list[str]:
    """A row's words. Its choices stay, and each is normalised by itself."""
    if is_unscored(words):
        return words
    marks = BRACES if "{" in words and "}" in words else frozenset()
    normalised: list[str] = []
    for is_mark, run in groupby(words, marks.__contains__):
        line = " ".join(run)
        normalised += (line if is_mark else _normalised(line)).split()
    return normalised


@lru_cache(1 << 17)  # tuning scores the same lines again and again
def _normalised(line: str) -> str:
    try:
        return str(_normaliser()(line.replace("_", "")))  # Kaldi's recipes spell acronyms as l_c_d
    except (AssertionError, ValueError):  # from its parser of numbers
        raise InputError(f"the English normaliser cannot read a number in {line[:60]!r}; write it out") from None


@cache
def _normaliser() -> Any:
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer()
