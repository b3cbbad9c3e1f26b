"""Where each utterance of a corpus stands in its conversation's timeline."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError, examples
from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.timeline import Timeline
from rescorer.lm.turns import WHO
from rescorer.queries import Queries
from rescorer.text import Text


@dataclass(frozen=True)
class Schedule:
    """Utterances are ordered as they end, which is how a live system gets them. Copies share one place."""

    conversation: np.ndarray  # for each row of the corpus
    place: np.ndarray  # for each row
    rows: list[np.ndarray]  # for each conversation: a row for each place
    who: list[np.ndarray]  # for each conversation: WHO for each place

    @classmethod
    def of(cls, corpus: Corpus, labels: list[str] | None = None) -> "Schedule":
        """`labels` are the acts that the model knows, if it needs each utterance's."""
        everyone = np.empty(len(corpus), WHO)
        everyone["start"], everyone["end"], everyone["label"] = corpus.start, corpus.end, _labels(corpus, labels)
        conversation, place = np.empty((2, len(corpus)), np.int64)
        originals, all_rows, all_who = corpus.originals(), [], []
        for number, members in enumerate(corpus.conversations()):
            rows = members[originals[members] == members]
            rows = rows[np.argsort(corpus.end[rows], kind="stable")]
            conversation[members], place[rows] = number, np.arange(len(rows))
            _, first, speaker = np.unique(corpus.speaker.ids[rows], return_index=True, return_inverse=True)
            who = everyone[rows]
            who["speaker"] = first.argsort().argsort()[speaker]
            all_rows.append(rows)
            all_who.append(who)
        return cls(conversation, place[originals], all_rows, all_who)

    def transcripts(self, tokens: Text, end: int | None) -> Iterator[tuple[Timeline, Queries]]:
        """Each conversation as it was really said, and the queries for its words."""
        for rows, who in zip(self.rows, self.who, strict=True):
            said = tokens.take(rows)
            queries = Queries.of_sentences(said.ids, said.offsets, end)
            counts = ExpectedCounts.of_queries(queries, np.ones(len(queries.word)), said.ids, said.offsets)
            yield Timeline(who, counts), queries


def _labels(corpus: Corpus, labels: list[str] | None) -> np.ndarray | int:
    if labels is None:
        return -1
    act = corpus.act
    lacking = np.arange(len(corpus)) if act is None else np.flatnonzero(np.array([not a for a in act.names])[act.ids])
    if act is None or len(lacking):
        raise InputError(
            f"--acts labels needs an act for each utterance, and {len(lacking)} of {len(corpus)} have none "
            f"({examples(corpus.keys[row] for row in lacking.tolist())}); add an `act` column or a utt2act file, "
            "or train with other --acts"
        )
    index = {label.casefold(): i for i, label in enumerate(labels)}
    return np.array([index.get(name.casefold(), -1) for name in act.names])[act.ids]
