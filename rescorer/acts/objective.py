"""What the taggers are trained on and scored by."""

from collections.abc import Collection, Sequence

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError

NOT_ACTS = ("unlab",)  # AMI's name for a segment that was given no act


def acts_in(corpus: Corpus, ignore: Collection[str], name: str = "the corpus") -> list[str]:
    """The labels of the rows that have words."""
    used = (
        {corpus.act.names[i] for i in np.unique(corpus.act.ids[corpus.transcripts.lengths > 0])} if corpus.act else ()
    )
    if labels := sorted(set(used) - {"", *ignore}):
        return labels
    raise InputError(f"{name} has no words with an act; give a table with a column 'act', or a file utt2act")


def row_labels(corpus: Corpus, labels: Sequence[str | None]) -> np.ndarray:
    """The index of each row's act in `labels`, or -1."""
    index = {label: i for i, label in enumerate(labels)}
    acts = corpus.act
    return np.array([index.get(name, -1) for name in acts.names])[acts.ids] if acts else np.full(len(corpus), -1)
