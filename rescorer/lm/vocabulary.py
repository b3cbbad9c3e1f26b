"""From a word as a file spells it to the tokens of an LM: its words, or sentencepiece pieces."""

import zlib
from collections import Counter
from collections.abc import Callable
from functools import cached_property

import numpy as np

from rescorer.conversation.punctuation import strip_punctuation
from rescorer.lm.spoken import folded, run_together, spoken_words
from rescorer.lm.tokeniser import WORD_START, Tokeniser
from rescorer.ngram.backoff import BackoffLM
from rescorer.queries import UNKNOWN
from rescorer.text import Text

NEW_WORDS = 1 << 30  # ids past the vocabulary, which words that it lacks are hashed to


def unified(text: Text, whole: Text | None = None) -> Text:
    """The text without punctuation, each word in its most frequent letter case in `whole`, of which it is a part."""
    whole = whole or text
    counts: Counter[str] = Counter()
    for word, count in zip(whole.words, np.bincount(whole.ids, minlength=len(whole.words)).tolist(), strict=True):
        counts[strip_punctuation(word)] += count
    usual = {folded(form): form for form, count in reversed(counts.most_common()) if form and count}
    index = {form: i for i, form in enumerate(usual)}
    tokeniser = Tokeniser(lambda word: [index[key]] if (key := folded(strip_punctuation(word))) in index else [])
    return Text(list(usual.values()), *tokeniser.of_text(text))


def as_spoken(text: Text) -> Text:
    """English text in the words of `spoken_words`."""
    index: dict[str, int] = {}
    ids, offsets = Tokeniser(lambda word: [index.setdefault(w, len(index)) for w in spoken_words(word)]).of_text(text)
    return Text(list(index), ids, offsets)


class Vocabulary:
    """An LM's words, found in spite of letter case, punctuation and written forms."""

    def __init__(self, lm: BackoffLM, pieces: bytes | None = None) -> None:
        self.pieces, self.size = pieces, len(lm.words)
        self.index = {lm.words[i]: i for i in np.flatnonzero(lm.known).tolist()}
        self.index.pop("</s>", None)

    @cached_property
    def _folded(self) -> dict[str, int]:
        found = {folded(word): i for word, i in reversed(self.index.items())}
        return {run_together(word): i for word, i in found.items() if "_" in word or "." in word} | found

    @cached_property
    def _splitter(self) -> Callable[[str], list[str]]:
        assert self.pieces is not None
        from rescorer.lm.pieces import splitter

        return splitter(self.pieces)

    def tokens(self, word: str) -> list[int]:
        """None for mere punctuation. A word that the LM lacks gets an id past `size`, the same in every process."""
        if self.pieces is not None:
            return [self.index.get(piece, UNKNOWN) for piece in self._splitter(word)]
        if word in self.index:
            return [self.index[word]]
        if word in ("<s>", "</s>") or not (plain := strip_punctuation(word)):
            return []
        for form in (word, plain, plain.strip("'")):
            if (found := self.index.get(form, self._folded.get(folded(form)))) is not None:
                return [found]
        for split in (lambda: folded(plain).split("-"), lambda: spoken_words(word)):
            if (parts := [self._folded.get(part, UNKNOWN) for part in split()]) and UNKNOWN not in parts:
                return parts
        return [self.size + zlib.crc32(run_together(folded(plain)).encode(errors="replace")) % NEW_WORDS]

    def piece(self, piece: str) -> list[int]:
        return [self.index.get(piece, UNKNOWN)]

    def some_tokens(self, symbol: str) -> list[int]:
        """At least one. A symbol of pieces with spaces between them is read as those, or as the word that they make."""
        if WORD_START in symbol or " " in symbol:
            if UNKNOWN not in (tokens := [self.index.get(piece, UNKNOWN) for piece in symbol.split(" ")]):
                return tokens
            symbol = symbol.replace(" ", "").replace(WORD_START, "")
        return self.tokens(symbol) or [UNKNOWN]
