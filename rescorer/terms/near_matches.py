"""Where a recogniser wrote something that is spelled and sounds much like a hotword."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from rescorer.formats.decodes.offers import Offer
from rescorer.lm.tokeniser import WORD_START
from rescorer.model.model import Model
from rescorer.terms.listed_words import UNKNOWN_COST, Phrase, plain_words, unigram_cost

LONGEST_SPAN, LEAST_LETTERS, LEAST_LIKENESS = 3, 5, 0.75
BEAM, MOST_PARENTS, MOST_MATCHES = 1.0, 5, 3  # which hypotheses offers are made from, and how many places in each
RARE_COST = 11.5  # a span is replaced only if one of its words costs this much
# An offer's cost in nats: for being wholly unlike, for a posterior of 1, and for each nat that the span is commoner
# than an unknown word. It is never 0, so that the recogniser's choice stays the input's best.
UNLIKE_COST, CONFIDENCE_COST, COMMONNESS_COST, LEAST_COST = 7.0, 1.0, 1.0, 0.1

_ENDINGS = {"", "s", "es", "y", "ed", "d", "ing", "er", "ers", "ly"}
_PARTS = re.compile(r"(\W*)(.*?)((?:['’]s)?\W*)", re.DOTALL)
_LONGEST_WORD = 64


class _Word(NamedTuple):
    before: str  # punctuation
    plain: str  # "" for what is never replaced: numbers, pieces and marks such as [noise]
    after: str
    cost: float


class _Match(NamedTuple):
    cost: float
    start: int
    end: int
    spelling: str


class NearMatches:
    def __init__(self, model: Model, listed: Mapping[Phrase, tuple[str, float]]) -> None:
        """`listed` has each hotword's spelling and weight."""
        from jellyfish import metaphone
        from rapidfuzz.fuzz import ratio

        self.model, self._listed, self._metaphone, self._ratio = model, listed, metaphone, ratio
        self._is_in_capitals = all(spelling.isupper() for spelling, _ in listed.values())
        self._by_sound = defaultdict[str, list[tuple[Phrase, str, str]]](list)
        for phrase, (_, weight) in listed.items():
            if weight > 0 and len(letters := "".join(phrase)) >= LEAST_LETTERS:
                entry = phrase, letters, self._sound(letters)
                for key in _shortened(entry[2]):
                    self._by_sound[key].append(entry)
        self._word, self._nearest = lru_cache(1 << 15)(self._read), lru_cache(1 << 12)(self._search)

    def offers(self, hypotheses: Sequence[list[str]], costs: np.ndarray) -> list[Offer]:
        """For each of the best hypotheses: each replacement alone, and the likeliest ones together."""
        offers, best = [], costs.min(initial=np.inf)
        for parent in np.argsort(costs, kind="stable")[: min(MOST_PARENTS, (costs < best + BEAM).sum())].tolist():
            apart: list[_Match] = []
            for match in sorted(self._matches(hypotheses, costs, parent)):
                if len(apart) < MOST_MATCHES and all(match.end <= at.start or at.end <= match.start for at in apart):
                    apart.append(match)
            for some in [[match] for match in apart] + [apart[:count] for count in range(2, len(apart) + 1)]:
                offers.append(Offer(parent, self._replaced(hypotheses[parent], some), sum(each.cost for each in some)))
        return offers

    def _matches(self, hypotheses: Sequence[list[str]], costs: np.ndarray, parent: int) -> Iterator[_Match]:
        words, sentences = list(map(self._word, hypotheses[parent])), list[str]()
        for start, end in _rare_spans(words):
            span = tuple(word.plain for word in words[start:end])
            if nearest := self._nearest(span):
                sentences = sentences or [f" {' '.join(self._word(w).plain for w in each)} " for each in hypotheses]
                has_span = [f" {' '.join(span)} " in sentence for sentence in sentences]
                confidence = float(np.average(has_span, weights=np.exp(costs.min() - costs)))
                commonness = UNKNOWN_COST - max(word.cost for word in words[start:end])
                cost = UNLIKE_COST * (1 - nearest[0]) + CONFIDENCE_COST * confidence + COMMONNESS_COST * commonness
                yield _Match(max(cost, LEAST_COST), start, end, nearest[1])

    def _read(self, written: str) -> _Word:
        if len(written) > _LONGEST_WORD or written[0] in f"[<{WORD_START}" or not (parts := _PARTS.fullmatch(written)):
            return _Word("", "", "", 0.0)
        before, word, after = parts.groups()
        plain = "".join(plain_words(word))
        return _Word(before, plain * plain.replace("'", "").isalpha(), after, unigram_cost(self.model, word))

    def _sound(self, letters: str) -> str:
        """By English rules. In other scripts, the letters stand for their sounds."""
        return self._metaphone(letters) or letters

    def _search(self, span: Phrase) -> tuple[float, str] | None:
        """How like the nearest hotword these words are, from 0 to 1, and its spelling."""
        if len(letters := "".join(span)) < LEAST_LETTERS - 1 or span in self._listed:
            return None
        sound, found = self._sound(letters), []
        for phrase, its_letters, its_sound in {e for key in _shortened(sound) for e in self._by_sound.get(key, ())}:
            likeness = (self._ratio(letters, its_letters) + self._ratio(sound, its_sound)) / 200
            if likeness >= LEAST_LIKENESS and not self._is_right_as_it_is(span, phrase):
                found.append((likeness, self._listed[phrase][0]))
        return max(found, default=None)

    def _is_right_as_it_is(self, span: Phrase, phrase: Phrase) -> bool:
        """Whether the span holds this hotword or another, or a word that differs from it just in its ending."""
        if f" {' '.join(phrase)} " in f" {' '.join(span)} ":
            return True
        if any((word,) in self._listed and word not in phrase for word in span):
            return True
        letters = "".join(phrase)
        for word in (span[0], span[-1]):
            stem = len(commonprefix([word, letters]))
            if stem >= 4 and {word[stem:], letters[stem:]} <= _ENDINGS:
                return True
            is_close = stem >= max(4, min(len(word), len(letters)) - 1, len(letters) - 3)
            if is_close and self._word(word).cost < UNKNOWN_COST:
                return True
        return False

    def _replaced(self, words: list[str], matches: list[_Match]) -> list[str]:
        """A hotword is written as it is listed, unless the list or the hypothesis is all in capitals."""
        words, is_in_capitals = list(words), "".join(words).isupper()
        for _, start, end, spelling in sorted(matches, key=lambda match: -match.start):
            first, last = self._word(words[start]), self._word(words[end - 1])
            is_capitalised = words[start][len(first.before)].isupper()
            if is_in_capitals:
                spelling = spelling.upper()
            elif self._is_in_capitals:
                spelling = spelling.title() if is_capitalised else spelling.lower()
            elif is_capitalised and spelling.islower() and (start == 0 or words[start - 1].endswith((".", "?", "!"))):
                spelling = spelling.capitalize()
            words[start:end] = (first.before + spelling + last.after).split()
        return words


def _rare_spans(words: list[_Word]) -> set[tuple[int, int]]:
    """The starts and ends of those that hold a rare word, and no punctuation."""
    spans = set()
    for at in [at for at, word in enumerate(words) if word.cost >= RARE_COST]:
        for start in range(max(at + 1 - LONGEST_SPAN, 0), at + 1):
            for end, word in enumerate(words[start : start + LONGEST_SPAN], start + 1):
                if not word.plain or end > start + 1 and (word.before or words[end - 2].after):
                    break
                if end > at:
                    spans.add((start, end))
    return spans


def _shortened(key: str) -> set[str]:
    """With and without each letter. Two keys that are one edit apart have one of these in common."""
    return {key, *(key[:at] + key[at + 1 :] for at in range(len(key) if len(key) > 3 else 0))}
