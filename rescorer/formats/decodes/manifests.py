"""Entries of NeMo's manifests that are stretches of one audio file, and so are known by their times."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rescorer.conversation.corpus import Corpus

_SLACK = 0.05  # seconds by which two files' times for one utterance may differ


class Segment(NamedTuple):
    recording: str
    start: float
    end: float


def ids_in(corpus: Corpus, segments: Mapping[str, Segment]) -> dict[str, str]:
    """For segments whose ids the corpus lacks: the id of its one utterance with their times, in their recording."""
    known, order = set(corpus.keys), np.argsort(corpus.start)
    starts, conversations, ids = corpus.start[order], set(corpus.conversation.names), {}
    for key, (recording, start, end) in segments.items():
        if key in known:
            continue
        near = order[starts.searchsorted(start - _SLACK) : starts.searchsorted(start + _SLACK)]
        rows = near[~(abs(corpus.end[near] - end) > _SLACK)].tolist()
        if recording in conversations:
            rows = [row for row in rows if corpus.conversation[row] == recording]
        elif len(rows) > 1:
            rows = [row for row in rows if recording in corpus.keys[row]]
        if len(rows) == 1:
            ids[key] = corpus.keys[rows[0]]
    return ids
