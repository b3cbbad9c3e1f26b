"""What counts as the same word when errors are counted."""

import logging
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rescorer.conversation.corpus import Names
from rescorer.conversation.marks import BRACES, bare, is_fragment, is_optional
from rescorer.conversation.punctuation import ends_in_punctuation, strip_punctuation
from rescorer.errors import InputError
from rescorer.metrics.normalise import normalise_english
from rescorer.metrics.word_filter import run_filter
from rescorer.text import Text, offsets_of

log = logging.getLogger(__name__)

_SPELLED = re.compile(r"(^|[._])\w\.$")
# Han, kana, bopomofo and hangul, with their punctuation.
_CJK = "\u3001-\u31ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
_MIXED_UNIT = rf"[{_CJK}]|[^{_CJK}\s]+"
_PUNCTUATED = 0.02  # the least share of words with a mark after them


@dataclass(frozen=True)
class ScoringRules:
    ignore: frozenset[str] = frozenset()  # dropped from both sides
    filter: Path | None = None  # the recipe's local/wer_output_filter, run on both sides first
    keep_case: bool = False
    strip_punctuation: bool = False
    characters: bool = False  # count characters, without spaces, in place of words
    mixed: bool = False  # count CJK by character, and other scripts by word
    normalise: str | None = None  # "english": Whisper's normaliser, after the filter

    def __post_init__(self) -> None:
        if self.characters and self.mixed:
            raise InputError("errors are counted in characters or in mixed units; choose --cer or --mer")
        if self.normalise not in (None, "english"):
            raise InputError(f"there is no normaliser {self.normalise!r}; choose english")
        if self.normalise and self.keep_case:
            raise InputError("the normaliser puts everything in lower case; leave out --keep-case")

    @property
    def rate_name(self) -> str:
        return "CER" if self.characters else "MER" if self.mixed else "WER"

    def units(self, word: str) -> list[str]:
        """What is counted of a word. Those of an optional word are optional."""
        if self.characters:
            units = [char for char in bare(word) if not char.isspace()]
        elif self.mixed:
            units = re.findall(_MIXED_UNIT, bare(word))
        else:
            return [word]
        return [f"({unit})" for unit in units] if is_optional(word) else units

    def suited_to(self, references: Text, hypotheses: Text) -> "ScoringRules":
        """Punctuation that only one side has is no error of the recogniser's, so it is dropped."""
        less, more = sorted(map(_punctuated_share, (references, hypotheses)))
        if self.strip_punctuation or self.normalise or more < _PUNCTUATED or less > more / 5:
            return self
        log.info("only one of references and hypotheses has punctuation, so it is not scored")
        return replace(self, strip_punctuation=True)

    def apply(self, text: Text) -> Text:
        """The words as they are compared; with `mixed`, the units. `(word)` and `{ one / other }` stay marked."""
        if self.filter:
            text = run_filter(self.filter, text)
        if self.normalise:
            text = Text.from_rows(map(normalise_english, self._without_ignored(text)))
        text = self._respelled(text)
        if self.mixed:
            text = Text.from_rows([unit for word in row for unit in self.units(word)] for row in text)
        return text

    def _without_ignored(self, text: Text) -> Iterator[list[str]]:
        """Words are ignored as the user spells them, though the normaliser would spell them otherwise."""
        ignored = set(map(self._folded, self.ignore))
        dropped = {word for word in text.words if _without_punctuation(self._folded(word)) in ignored}
        return ([word for word in row if word not in dropped] for row in text)

    def _respelled(self, text: Text) -> Text:
        ignored = set(map(self._folded, self.ignore))
        marks = BRACES if "{" in text.words and "}" in text.words else ()

        def respelled(word: str) -> str:
            if word in marks:
                return word
            folded = self._folded(word)
            if folded.isalnum():  # most are
                return "" if folded in ignored else folded
            strip = self.strip_punctuation and not is_fragment(folded)
            spelling = _without_punctuation(bare(folded)) if strip else bare(folded)
            if not spelling or ignored & {folded, bare(folded), spelling}:
                return ""
            return f"({spelling})" if is_optional(word) else spelling

        words = Names(text.words, text.ids).renamed(list(map(respelled, text.words)))
        kept = words.known()
        return Text(words.names, words.ids[kept], offsets_of(kept.astype(np.int64))[text.offsets])

    def _folded(self, word: str) -> str:
        if not self.keep_case:
            word = word.lower() if self.characters else word.casefold()  # casefold makes two characters of some
        return unicodedata.normalize("NFC", word)


def _punctuated_share(text: Text) -> float:
    """A point after a spelled letter, as in `t._v.`, does not count."""
    marked = [ends_in_punctuation(word) and not _SPELLED.search(word) for word in text.words]
    return float(np.array(marked, bool)[text.ids].sum() / max(len(text.ids), 1))


def _without_punctuation(word: str) -> str:
    """Apostrophes, hyphens and points inside a word belong to it, as do the brackets of `[noise]`."""
    word = strip_punctuation(word, keep="[]")
    # Scripts without spaces have their punctuation in the middle of what counts as a word here.
    word = "".join(char for char in word if char.isascii() or unicodedata.category(char)[0] not in "PZ")
    return word if word.startswith("[") and word.endswith("]") else strip_punctuation(word, keep="")
