"""What counts as the same word when errors are counted."""

import logging
import re
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rescorer.conversation.corpus import Names
from rescorer.conversation.marks import BRACES, bare, is_optional
from rescorer.conversation.punctuation import strip_punctuation
from rescorer.metrics.word_filter import run_filter
from rescorer.text import Text, offsets_of

log = logging.getLogger(__name__)

_SENTENCE_MARKS, _SPELLED = tuple(".,?!。、，？！"), re.compile(r"(^|[._])\w\.$")
_PUNCTUATED = 0.02  # the least share of words with a mark after them


@dataclass(frozen=True)
class ScoringRules:
    ignore: frozenset[str] = frozenset()  # dropped from both sides
    filter: Path | None = None  # the recipe's local/wer_output_filter, run on both sides first
    keep_case: bool = False
    strip_punctuation: bool = False
    characters: bool = False  # count characters, without spaces, in place of words

    def suited_to(self, references: Text, hypotheses: Text) -> "ScoringRules":
        """Punctuation that only one side has is no error of the recogniser's, so it is dropped."""
        less, more = sorted(map(_punctuated_share, (references, hypotheses)))
        if self.strip_punctuation or more < _PUNCTUATED or less > more / 5:
            return self
        log.info("only one of references and hypotheses has punctuation, so it is not scored")
        return replace(self, strip_punctuation=True)

    def apply(self, text: Text) -> Text:
        """The words as they are compared. `(word)` and `{ one / other }` stay marked."""
        if self.filter:
            text = run_filter(self.filter, text)
        ignored = set(map(self._folded, self.ignore))
        marks = BRACES if "{" in text.words and "}" in text.words else ()

        def respelled(word: str) -> str:
            if word in marks:
                return word
            folded = self._folded(word)
            if folded.isalnum():  # most are
                return "" if folded in ignored else folded
            spelling = _without_punctuation(bare(folded)) if self.strip_punctuation else bare(folded)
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
    marked = [word.endswith(_SENTENCE_MARKS) and not _SPELLED.search(word) for word in text.words]
    return float(np.array(marked, bool)[text.ids].sum() / max(len(text.ids), 1))


def _without_punctuation(word: str) -> str:
    """Apostrophes, hyphens and points inside a word belong to it, as do the brackets of `[noise]`."""
    word = strip_punctuation(word, keep="[]")
    # Scripts without spaces have their punctuation in the middle of what counts as a word here.
    word = "".join(char for char in word if char.isascii() or unicodedata.category(char)[0] not in "PZ")
    return word if word.startswith("[") and word.endswith("]") else strip_punctuation(word, keep="")
