"""The words elsewhere in a conversation that speak for a new hypothesis."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.metrics.wer import align_plain
from rescorer.rescoring.passes import Passes
from rescorer.text import offsets_of

MOST_SOURCES = 3  # of one change
QUOTED_WORDS = 6  # on each side of the phrase
LEAST_EXCESS = 3  # a phrase says something only if the context has it so many times more often than chance would

Tokens = tuple[int, ...]  # a word as the model reads it
Phrase = tuple[Tokens, ...]


@dataclass(frozen=True)
class Source:
    """Where a phrase of the new hypothesis was said: by those whose words helped most if possible, and the last time
    before it, or else the first time after."""

    quote: tuple[str, str, str]  # the words before the phrase, the phrase, and those after
    speaker: str
    start: float | None  # of that utterance, in seconds
    distance: int  # in utterances; negative for an earlier one
    count: int  # how often the context has the phrase


class Winner(NamedTuple):
    """A new best hypothesis."""

    text: str
    by_own_words: bool  # whether its speaker's caches did more for it than the other speakers'


def find_sources(
    passes: Passes, first_pass: Mapping[str, str], changed: Mapping[str, Winner]
) -> dict[str, list[Source]]:
    """For each key of `changed`. `first_pass` has all of the input's best hypotheses."""
    conversations, keys = passes.conversations, list(first_pass)
    found: dict[str, list[Source]] = {}
    rows = conversations.rows(keys)
    for conversation, members in conversations.groups(rows):
        places = {keys[i]: int(conversations.schedule.place[rows[i]]) for i in members[np.argsort(rows[members])]}
        if wanted := [key for key in places if key in changed]:
            said = {place: words for key, place in reversed(places.items()) if (words := first_pass[key].split())}
            index = _PhraseIndex(passes, conversation, said)
            found |= {key: index.sources(places[key], first_pass[key].split(), changed[key]) for key in wanted}
    return found


class _PhraseIndex:
    """One conversation's n-grams, as long as the caches count them. Of several microphones' copies the first counts."""

    def __init__(self, passes: Passes, conversation: int, said: Mapping[int, list[str]]) -> None:
        model = passes.rescorer.model
        self._config, self._context = model.mixture.config, passes.rescorer.options.context
        self._corpus, self._rows = passes.conversations.corpus, passes.conversations.schedule.rows[conversation]
        self._tokens = cache(lambda word: tuple(model.vocabulary.tokens(word)))
        self._unigram_cost = np.append(model.mixture.base.unigram_costs(), model.mixture.base.missing_cost)
        self._said = [[word for word in said.get(place, ()) if self._tokens(word)] for place in range(len(self._rows))]
        self._occurrences: dict[Phrase, list[tuple[int, int]]] = defaultdict(list)  # a place, and a word in it
        lengths = []
        for place, words in enumerate(self._said):
            tokens = tuple(map(self._tokens, words))
            lengths.append(sum(map(len, tokens)) + self._config.sentence_ends)
            for size in range(1, self._config.order + 1):
                for first in range(len(words) - size + 1):
                    self._occurrences[tokens[first : first + size]].append((place, first))
        self._position = offsets_of(lengths)

    def sources(self, place: int, before: list[str], winner: Winner) -> list[Source]:
        """For the words that are new in the winner: the longest phrase around each that the context favours."""
        old, new = (tuple(filter(None, map(self._tokens, words))) for words in (before, winner.text.split()))
        pairs = align_plain(list(map(str, old)), list(map(str, new)))
        is_new = [was != now for was, now in pairs if now]
        found: dict[int, Source] = {}  # one for each utterance that is quoted
        covered = 0
        for word in np.flatnonzero(is_new).tolist():
            for first, stop in self._spans(word, len(new)) if word >= covered else ():
                if source := self._source(place, new[first:stop], winner.by_own_words):
                    found.setdefault(source.distance, source)
                    covered = stop
                    break
        return list(found.values())[:MOST_SOURCES]

    def _spans(self, word: int, length: int) -> Iterator[tuple[int, int]]:
        """Those that hold the word, longest first."""
        for size in range(self._config.order, 0, -1):
            for first in range(max(word + 1 - size, 0), min(word, length - size) + 1):
                yield first, first + size

    def _reach(self, place: int) -> tuple[int, int]:
        """The first utterance that the caches hold, and the one after their last."""
        position, tau = self._position[:-1], self._config.tau
        stop = position.searchsorted(self._position[place + 1] + tau) if self._context == "whole" else place
        return int(position.searchsorted(position[place] - tau)), int(stop)

    def _source(self, place: int, phrase: Phrase, own: bool) -> Source | None:
        (first, stop), everywhere = self._reach(place), self._occurrences.get(phrase, [])
        earlier, later = (
            everywhere[bisect_left(everywhere, (low,)) : bisect_left(everywhere, (high,))]
            for low, high in ((first, place), (place + 1, stop))
        )
        tokens = np.minimum(np.concatenate(phrase), len(self._unigram_cost) - 1)
        by_chance = (self._position[stop] - self._position[first]) * math.exp(-self._unigram_cost[tokens].sum())
        if (count := len(earlier) + len(later)) <= LEAST_EXCESS * by_chance:
            return None
        speaker = self._corpus.speaker.ids[self._rows]
        other, start = max(earlier[::-1] + later, key=lambda found: (speaker[found[0]] == speaker[place]) == own)
        words, end, row = self._said[other], start + len(phrase), self._rows[other]
        left = ["…"] * (start > QUOTED_WORDS) + words[:start][-QUOTED_WORDS:]
        right = words[end : end + QUOTED_WORDS] + ["…"] * (end + QUOTED_WORDS < len(words))
        quote = " ".join(left), " ".join(words[start:end]), " ".join(right)
        return Source(quote, self._corpus.speaker[row], start_of(self._corpus, row), other - place, count)


def start_of(corpus: Corpus, row: int) -> float | None:
    return None if math.isnan(corpus.start[row]) else round(float(corpus.start[row]), 2)
