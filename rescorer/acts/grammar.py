"""The knowledge that the symbolic parser works from: word categories, and rules over them."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from rescorer.conversation.punctuation import strip_punctuation

SLOTS = (
    "verb-form", "question", "auxiliary", "agent", "object", "recipient", "time-at", "time-from", "time-to",
    "location-at", "location-from", "location-to", "confirm", "negation", "miscellaneous",
)  # fmt: skip
BOUNDARY_ACTIONS = ("keep", "cut", "cut-before")
PHRASE_ACTIONS = ("join", "part")
NO_CATEGORY = "-"
SENTENCE_END, CAPITALISED = "sentence-end", "capitalised"  # categories that come from how a word is written

_CLOCK_TIME = re.compile(r"\d\d?([:.]\d\d)?[ap]\.?m|\d\d?:\d\d")
_FINAL_MARK = re.compile(r"([?!。？！।؟]|(?<!\.)\.)[\"'”’»)]*$")
_ABBREVIATION = re.compile(r"(^[^\W\dI]|[._][^\W\d])\.$")  # J., p.m., t._v.

Tags = frozenset[str]


@lru_cache(1 << 16)
def normalise(word: str) -> str:
    """Without letter case, or punctuation at either end."""
    word = unicodedata.normalize("NFKC", word).casefold()
    return strip_punctuation(word, keep="") or word


class Categories(NamedTuple):
    """A word's basic and abstract syntactic category, and its basic and abstract semantic one."""

    syntax: str = NO_CATEGORY
    group: str = NO_CATEGORY
    meaning: str = NO_CATEGORY
    role: str = NO_CATEGORY


@lru_cache(1 << 12)
def tags_of(categories: Categories) -> Tags:
    """Rules see the four as one set, and each may itself be several names joined by `+`."""
    return frozenset("+".join(categories).split("+")) - {NO_CATEGORY}


class Rule(NamedTuple):
    """A pattern is conditions joined by `+`: `a|b` wants either category, `!a|b` neither, and `-` nothing."""

    action: str
    word: str
    previous: str
    utterance: str


def _matches(pattern: str, tags: Tags) -> bool:
    conditions = (condition for condition in pattern.split("+") if condition != NO_CATEGORY)
    return all(tags.isdisjoint(each.removeprefix("!").split("|")) == each.startswith("!") for each in conditions)


@dataclass(frozen=True)
class Grammar:
    # Of the words not listed, `0:00` stands for clock times, `0` for others that start with a digit, and `*ing` for
    # those with that ending.
    lexicon: dict[str, Categories]
    rules: list[Rule]

    def categories(self, word: str) -> Categories:
        plain = normalise(word)
        found = self.lexicon.get(plain) or self._unlisted(plain)
        written = {
            CAPITALISED: plain not in self.lexicon and word.istitle(),
            SENTENCE_END: _FINAL_MARK.search(word) and not _ABBREVIATION.search(word),
        }
        return found._replace(syntax="+".join([found.syntax, *filter(written.get, written)]))

    def _unlisted(self, word: str) -> Categories:
        if _CLOCK_TIME.fullmatch(word) and "0:00" in self.lexicon:
            return self.lexicon["0:00"]
        if word[:1].isdigit() and "0" in self.lexicon:
            return self.lexicon["0"]
        endings = (ending for ending in self._endings if len(word) > len(ending) and word.endswith(ending))
        return self.lexicon.get("*" + next(endings, ""), Categories())

    def closes_sentence(self, categories: Categories) -> bool:
        """Whether the rules cut after this word for its punctuation alone. Every kind of tagger then does."""
        tags, nothing = tags_of(categories), frozenset[str]()
        return SENTENCE_END in tags and self.action(BOUNDARY_ACTIONS, nothing, tags, nothing) == "cut"

    def action(self, choices: tuple[str, ...], word: Tags, previous: Tags, utterance: Tags) -> str:
        """That of the first rule which fits and has one of `choices`, or else the empty string."""
        for rule in self._fitting(choices, word, previous):
            if _matches(rule.utterance, utterance):
                return rule.action
        return ""

    @cached_property
    def _fitting(self) -> Callable[[tuple[str, ...], Tags, Tags], list[Rule]]:
        @lru_cache(1 << 16)
        def fitting(choices: tuple[str, ...], word: Tags, previous: Tags) -> list[Rule]:
            rules = (rule for rule in self.rules if rule.action in choices)
            return [rule for rule in rules if _matches(rule.word, word) and _matches(rule.previous, previous)]

        return fitting

    @cached_property
    def _endings(self) -> list[str]:
        return sorted((key[1:] for key in self.lexicon if key.startswith("*")), key=len, reverse=True)
