"""How well a tagger does on a corpus whose rows are the true acts."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from rescorer.acts.objective import NOT_ACTS, acts_in, row_labels
from rescorer.acts.tagger import Tagger
from rescorer.acts.tagging import Tagged, tag_corpus
from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError, examples
from rescorer.metrics.pairing import pair_by_speaker

LOST = "(lost)"  # what is found for an act of which the recogniser left no word


@dataclass(frozen=True)
class Scores:
    labels: list[str]  # the tagger's, then those that only the corpus has, then perhaps LOST
    confusion: np.ndarray  # [true act, act found], on the reference segments
    segments: int  # reference segments that have words
    segments_right: int  # those with both boundaries found, and no other inside
    segments_found: int
    turns: int  # runs of rows by one speaker
    turns_right: int

    @property
    def accuracy(self) -> float:
        return float(100 * np.trace(self.confusion) / self.confusion.sum())

    @property
    def recall(self) -> dict[str, float | None]:
        """None for an act that the corpus does not have."""
        return self._right_of(self.confusion.sum(axis=1))

    @property
    def precision(self) -> dict[str, float | None]:
        """None for an act that was never found."""
        return self._right_of(self.confusion.sum(axis=0))

    @property
    def f1(self) -> dict[str, float | None]:
        return self._right_of((self.confusion.sum(axis=0) + self.confusion.sum(axis=1)) / 2)

    @property
    def macro_f1(self) -> float:
        """The mean over the acts that the corpus has."""
        f1 = self.f1
        return fmean(f1[label] or 0 for label, recall in self.recall.items() if recall is not None)

    def _right_of(self, totals: np.ndarray) -> dict[str, float | None]:
        rows = zip(self.labels, self.confusion.diagonal().tolist(), totals.tolist(), strict=True)
        return {label: 100 * right / total if total else None for label, right, total in rows}

    @property
    def dser(self) -> float:
        return 100 * (1 - self.segments_right / self.segments)

    @property
    def exact_turns(self) -> float:
        return 100 * self.turns_right / self.turns


def score(
    tagger: Tagger, corpus: Corpus, ignore: Collection[str] = NOT_ACTS, hypotheses: Corpus | None = None
) -> Scores:
    """Rows without an act, or with one in `ignore`, count for the segmentation only.

    With `hypotheses`, the tagger hears those in place of the corpus's words, shared out among its rows by alignment.
    Speakers who have no hypotheses are left out.
    """
    corpus = corpus.take(np.flatnonzero(corpus.transcripts.lengths))
    if hypotheses is not None:
        paired = pair_by_speaker(corpus, hypotheses)
        covered = np.flatnonzero(~paired.missing)
        present = acts_in(corpus.take(covered), ignore)
        corpus = replace(corpus, text=paired.text, word_starts=None).take(covered)
    else:
        present = acts_in(corpus, ignore)
    if set(present).isdisjoint(tagger.labels):
        raise InputError(
            f"the corpus's acts ({examples(present)}) are none of the tagger's ({examples(tagger.labels)}); "
            "score on a corpus with the labels that it was trained on"
        )
    unheard = corpus.transcripts.lengths == 0
    labels = tagger.labels + [label for label in present if label not in tagger.labels] + [LOST] * bool(unheard.any())
    kept = tag_corpus(tagger, corpus, "keep")
    true = row_labels(corpus, [label if label in present else None for label in labels])[kept.source]
    found = np.where(unheard[kept.source], len(labels) - 1, kept.distributions.argmax(axis=1))
    confusion = np.zeros((len(labels), len(labels)), np.int64)
    np.add.at(confusion, (true[true >= 0], found[true >= 0]), 1)

    heard, right = corpus.take(np.flatnonzero(~unheard)), np.zeros(len(corpus), bool)
    joined = tag_corpus(tagger, heard, "join")
    right[~unheard] = _rows_found(heard, joined)
    changes = (np.diff(corpus.speaker.ids, prepend=-1) != 0) | (np.diff(corpus.conversation.ids, prepend=-1) != 0)
    turns = np.logical_and.reduceat(right, np.flatnonzero(changes))
    return Scores(labels, confusion, len(right), int(right.sum()), len(joined.corpus), len(turns), int(turns.sum()))


def _rows_found(corpus: Corpus, tagged: Tagged) -> np.ndarray:
    """For each row, whether an utterance begins with its first word and is as long. No row may be empty."""
    text, found = corpus.transcripts, tagged.corpus.transcripts
    length_from = np.zeros(len(text.ids), np.int64)
    length_from[tagged.positions[found.offsets[:-1]]] = found.lengths
    return length_from[text.offsets[:-1]] == text.lengths
