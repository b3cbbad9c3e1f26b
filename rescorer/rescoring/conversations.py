"""Placing a decode's utterances in their conversations, and gathering each conversation's first-pass counts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError, examples
from rescorer.lm.config import Context
from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.mixture import Mixture
from rescorer.lm.state import ConversationState, may_be_joined
from rescorer.lm.timeline import Timeline
from rescorer.lm.turns import WHO
from rescorer.model.model import Model
from rescorer.terms.base import Placed
from rescorer.terms.pretrained import PretrainedLm
from rescorer.terms.pretrained.prompt import Prompt
from rescorer.terms.pretrained.token_tree import Tokens
from rescorer.text import offsets_of, runs

_JOINED = 1000  # utterances of short conversations that share a state


@dataclass(frozen=True)
class Counts:
    """The first pass over some utterances of one conversation."""

    rows: np.ndarray  # in the corpus
    expected: ExpectedCounts
    text: list[str]  # each one's best hypothesis as written, if a pretrained LM is to be prompted with them

    @classmethod
    def join(cls, parts: Sequence["Counts"]) -> "Counts":
        rows, expected = np.concatenate([part.rows for part in parts]), [part.expected for part in parts]
        return cls(rows, ExpectedCounts.join(expected), [text for part in parts for text in part.text])


_NOT_DECODED = Counts(np.zeros(0, np.int64), ExpectedCounts.nothing(1), [])


class CountsOf(Protocol):
    def __getitem__(self, conversation: int, /) -> list[Counts]:
        """All that there is for a conversation."""


def gather(parts: Iterable[Iterable[tuple[int, Counts]]]) -> dict[int, list[Counts]]:
    gathered = defaultdict(list)
    for part in parts:
        for conversation, counts in part:
            gathered[conversation].append(counts)
    return gathered


class Conversations:
    def __init__(self, model: Model, corpus: Corpus) -> None:
        self.corpus, self.schedule = corpus, model.schedule(corpus)
        self._row_of = {key: row for row, key in enumerate(corpus.keys)}

    def rows(self, keys: Sequence[str]) -> np.ndarray:
        try:
            return np.array([self._row_of[key] for key in keys], np.int64)
        except KeyError:
            lacking = examples((key for key in keys if key not in self._row_of), 2)
            raise InputError(
                f"the decode has utterances ({lacking}) that are not in DATA ({examples(self._row_of, 2)}); "
                "give the data that was decoded"
            ) from None

    def groups(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each conversation among these rows, with the indices of its rows in the order of their places."""
        conversation = self.schedule.conversation[rows]
        order = np.lexsort((self.schedule.place[rows], conversation))
        for members in np.split(order, np.flatnonzero(np.diff(conversation[order])) + 1) if len(rows) else ():
            yield int(conversation[members[0]]), members

    def split(self, rows: np.ndarray, expected: ExpectedCounts, text: Sequence[str] = ()) -> list[tuple[int, Counts]]:
        return [
            (conversation, Counts(rows[members], expected.take(members), [text[i] for i in members if text]))
            for conversation, members in self.groups(rows)
        ]

    def timeline(self, conversation: int, parts: list[Counts]) -> Timeline:
        return self.joined([conversation], parts)

    def joined(self, conversations: list[int], parts: list[Counts]) -> Timeline:
        """The timelines of these conversations, in rising order, back to back.

        Of several microphones' copies the first counts. An utterance that was not decoded has no words.
        """
        schedule, counts = self.schedule, Counts.join([*parts, _NOT_DECODED])
        who = [schedule.who[conversation] for conversation in conversations]
        first = offsets_of(list(map(len, who)))
        place = first[np.searchsorted(conversations, schedule.conversation[counts.rows])] + schedule.place[counts.rows]
        order = np.lexsort((counts.rows, counts.expected.sizes[:-1] == 0))[::-1]
        source = np.full(first[-1], len(counts.rows))
        source[place[order]] = order  # the last assignment to a place stands
        return Timeline(np.concatenate(who, dtype=WHO), counts.expected.take(source), first)

    def turns(self, conversation: int, parts: list[Counts]) -> list[tuple[int, str]]:
        """The speaker and the first pass's text at each place. Of several microphones' copies the first counts."""
        texts = [""] * len(who := self.schedule.who[conversation])
        for row, text in sorted(each for part in parts for each in zip(part.rows.tolist(), part.text, strict=True)):
            texts[self.schedule.place[row]] = texts[self.schedule.place[row]] or text
        return list(zip(who["speaker"].tolist(), texts, strict=True))

    def states(self, mixture: Mixture, context: Context, counts: CountsOf) -> "States":
        return States(self, mixture, context, counts)


class States:
    """The states of the conversations that were met last. Batches mostly go on with those."""

    def __init__(self, conversations: Conversations, mixture: Mixture, context: Context, counts: CountsOf) -> None:
        self._conversations, self._mixture, self._context, self._counts = conversations, mixture, context, counts
        self._state = lru_cache(2)(self._new_state)

    def placed(self, rows: np.ndarray) -> Iterator[Placed]:
        """For a batch that has these rows of the corpus."""
        schedule, short = self._conversations.schedule, []
        for conversation, members in self._conversations.groups(rows):
            if may_be_joined(self._mixture, self._context, schedule.who[conversation]):
                short.append((conversation, members))
            else:
                yield Placed(self._state(conversation), members, schedule.place[rows[members]])
        for part in runs(np.array([len(schedule.who[conversation]) for conversation, _ in short]), _JOINED):
            conversations, groups = zip(*short[part[0] : part[-1] + 1], strict=True)
            state, members = self._new_state(*conversations), np.concatenate(groups)
            first = state.timeline.talk.first_utterance[:-1].repeat(list(map(len, groups)))
            yield Placed(state, members, first + schedule.place[rows[members]])

    def openings(self, rows: np.ndarray, lm: PretrainedLm) -> Iterator[tuple[int, Tokens]]:
        """The pretrained LM's prompt for each utterance of a batch that has these rows, in the order spoken."""
        if self._context == "none":
            yield from enumerate([Prompt(lm).opening(0)] * len(rows))
            return
        for conversation, members in self._conversations.groups(rows):
            turns, prompt, told = self._conversations.turns(conversation, self._counts[conversation]), Prompt(lm), 0
            for member, place in zip(members.tolist(), self._conversations.schedule.place[rows[members]], strict=True):
                for turn in turns[told:place]:
                    prompt.add(*turn)
                told = place
                yield member, prompt.opening(turns[place][0])

    def _new_state(self, *conversations: int) -> ConversationState:
        parts = [] if self._context == "none" else [part for each in conversations for part in self._counts[each]]
        return ConversationState(self._mixture, self._context, self._conversations.joined(list(conversations), parts))
