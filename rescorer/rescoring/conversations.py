"""Placing a decode's utterances in their conversations, and gathering each conversation's first-pass counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError, examples
from rescorer.lm.config import Context
from rescorer.lm.mixture import Mixture
from rescorer.lm.state import ConversationState
from rescorer.lm.timeline import ExpectedCounts, Timeline
from rescorer.model.model import Model
from rescorer.rescoring.scorer import Audience


@dataclass(frozen=True)
class Counts:
    """The first pass over some utterances of one conversation."""

    rows: np.ndarray  # in the corpus
    heard: ExpectedCounts

    @classmethod
    def join(cls, parts: Sequence["Counts"]) -> "Counts":
        return cls(np.concatenate([part.rows for part in parts]), ExpectedCounts.join([part.heard for part in parts]))


CountsOf = Callable[[int], list[Counts]]  # all that there is for a conversation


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

    def split(self, rows: np.ndarray, heard: ExpectedCounts) -> list[tuple[int, Counts]]:
        return [
            (conversation, Counts(rows[members], heard.take(members))) for conversation, members in self.groups(rows)
        ]

    def timeline(self, conversation: int, parts: list[Counts]) -> Timeline:
        """Of several microphones' copies the first counts. An utterance that was not decoded has no words."""
        who = self.schedule.who[conversation]
        counts = Counts.join([*parts, Counts(np.zeros(0, np.int64), ExpectedCounts.nothing(1))])
        order = np.lexsort((counts.rows, counts.heard.sizes[:-1] == 0))[::-1]
        source = np.full(len(who), len(counts.rows))
        source[self.schedule.place[counts.rows[order]]] = order  # the last assignment to a place stands
        return Timeline(who, counts.heard.take(source))

    def audiences(self, mixture: Mixture, context: Context, counts_of: CountsOf) -> Callable[[np.ndarray], Audience]:
        """Gives the audience of each batch's rows. A conversation's listener serves on while batches stay in it."""
        latest: dict[int, ConversationState] = {}

        def listen(rows: np.ndarray) -> Iterator[tuple[ConversationState, np.ndarray, np.ndarray]]:
            for conversation, members in self.groups(rows):
                state = latest.pop(conversation, None)
                if state is None:
                    parts = [] if context == "none" else counts_of(conversation)
                    state = ConversationState(mixture, context, self.timeline(conversation, parts))
                latest[conversation] = state
                if len(latest) > 4:
                    del latest[next(iter(latest))]
                yield state, members, self.schedule.place[rows[members]]

        return lambda rows: lambda: listen(rows)
