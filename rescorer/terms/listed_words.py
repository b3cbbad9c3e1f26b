"""What hotwords and context text share: finding listed phrases in hypotheses, and rewarding each once."""

import hashlib
import math
import re
from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from rescorer.conversation.punctuation import strip_punctuation
from rescorer.formats.best_hypotheses import sentence
from rescorer.lm.spoken import folded, run_together
from rescorer.lm.tokeniser import WORD_START
from rescorer.model.model import Model
from rescorer.terms.base import Scoring, Term

UNKNOWN_COST = 14.0  # nats: a word that the LM lacks is taken to be about one in a million
LEAST_REWARD = 0.2  # nats; a word that would earn less is not looked for
_JOINTS = re.compile(r"[-\s/\u2010-\u2015]+")

Phrase = tuple[str, ...]


@lru_cache(1 << 15)
def plain_words(text: str) -> Phrase:
    """Without letter case, punctuation, hyphens and the possessive `'s`."""
    words = (strip_punctuation(word, keep="[]<>").removesuffix("'s") for word in _JOINTS.split(folded(text)))
    return tuple(filter(None, map(run_together, words)))


def unigram_cost(model: Model, word: str) -> float:
    """Under the base LM. It is at most UNKNOWN_COST."""
    costs, tokens = model.unigram_costs, model.vocabulary.tokens(word)
    return min(sum(float(costs[t]) if 0 <= t < len(costs) - 1 else UNKNOWN_COST for t in tokens), UNKNOWN_COST)


def gain(model: Model, phrase: Phrase, share: float) -> float:
    """The nats that a phrase saves if it gets this much probability beside what the base LM's unigrams give it."""
    return float(np.logaddexp(0, math.log(share) + sum(unigram_cost(model, word) for word in phrase)))


class ListedWords(Term):
    weight, tunable = 1.0, False

    def __init__(self, listed: Mapping[Phrase, object]) -> None:
        """`listed` has each phrase, with all that its reward depends on."""
        self._phrases, self._longest = listed, max(map(len, listed), default=1)
        self._last_of_several = {phrase[-1] for phrase in listed if len(phrase) > 1}
        self._known: tuple[Model | None, list[str], np.ndarray] = None, [], np.zeros(1, bool)
        self.history = self._longest - 1

    def __repr__(self) -> str:
        return f"{type(self).__name__}({hashlib.sha256(ascii(self._phrases).encode()).hexdigest()[:16]})"

    @abstractmethod
    def reward(self, model: Model, phrase: Phrase) -> float:
        """In nats."""

    def costs(self, scoring: Scoring) -> np.ndarray:
        queries, expansion, costs = scoring.queries, scoring.expansion, np.zeros(len(scoring.queries.word), np.float32)
        if not (found := self._found(scoring)):
            return costs
        numbers = {phrase: number for number, phrase in enumerate(dict.fromkeys(found.values()), 1)}
        query, number = np.array([(query, numbers[phrase]) for query, phrase in found.items()]).T
        reward = np.array([0, *(self.reward(scoring.model, phrase) for phrase in numbers)])[number]
        # Walk back from each, to see whether its path has completed the same phrase before.
        completed = np.zeros(len(expansion.origin) + 1, int)
        completed[expansion.query_arc[query]] = number
        history, walking = queries.history[query], np.flatnonzero(reward > 0)
        while len(walking):
            is_repeat = completed[expansion.history_arc[history[walking]]] == number[walking]
            reward[walking[is_repeat]], history[walking] = 0, queries.parent[history[walking]]
            walking = walking[~is_repeat & (history[walking] >= 0)]
        costs[query] = -reward
        return costs

    def _found(self, scoring: Scoring) -> dict[int, Phrase]:
        """The longest phrase that each query completes, if any. In pieces, a word is complete when the next begins."""
        queries, symbols, in_pieces = scoring.queries, scoring.tokenised.words, scoring.tokenised.in_pieces
        if in_pieces:
            may_end = np.array([*(symbol.startswith(WORD_START) for symbol in symbols), True])
        else:
            may_end = self._may_end(scoring.model, symbols)
        found = {}
        for query in np.flatnonzero(may_end[queries.word]).tolist():
            history, said = queries.history[query], [] if in_pieces else [symbols[queries.word[query]]]
            whole = len(said)
            while whole < self._longest and queries.parent[history] >= 0:
                said.insert(0, symbols[queries.last[history]])
                history, whole = queries.parent[history], whole + (not in_pieces or said[0].startswith(WORD_START))
            words = _words(said)
            ends = range(len(words), len(words) - (1 if in_pieces else len(_words(said[-1:]))), -1)  # `Paris-based`
            spans = (words[start:end] for end in ends for start in range(max(end - self._longest, 0), end))
            if phrase := next((span for span in spans if span in self._phrases), None):
                found[query] = phrase
        return found

    def _may_end(self, model: Model, symbols: list[str]) -> np.ndarray:
        """For each symbol, and last for END. The list of symbols may grow between calls."""

        def may_end(word: str) -> bool:
            is_listed = (word,) in self._phrases
            return word in self._last_of_several or is_listed and abs(self.reward(model, (word,))) > LEAST_REWARD

        known_model, known_symbols, flags = self._known  # one attribute, since several threads may share a term
        flags = flags if known_model is model and known_symbols is symbols else flags[-1:]
        if new := [any(map(may_end, _words([symbol]))) for symbol in symbols[len(flags) - 1 :]]:
            flags = np.append(flags[:-1], [*new, False])
        self._known = model, symbols, flags
        return flags


def _words(symbols: list[str]) -> Phrase:
    """A symbol that was joined from pieces has spaces between them."""
    return plain_words(sentence(" ".join(symbols).split()))
