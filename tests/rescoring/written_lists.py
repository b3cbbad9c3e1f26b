"""Rescoring a few written n-best lists, as one conversation of two speakers."""

import json
import tempfile
from functools import cache
from pathlib import Path

import rescorer
from rescorer import Utterance
from tests import talk
from tests.formats.decodes.helpers import json_lines

SENTENCES = [
    "i think we should look at the budget again next week",
    "can you send me the slides after the meeting",
    "that was the main thing i wanted to talk about",
    "we could make the buttons a little bit bigger",
    "i'm not sure that people would pay more for it",
    "so the next step is to ask a few users",
    "my sister moved to the coast a couple of years ago",
    "it depends on how much time we have left",
    "they said the train would be late this morning",
    "let's write that down before we forget it",
    "the kitchen was too small for a proper table",
    "did anybody hear back from the other group",
]


@cache
def english():
    return rescorer.load_model("english")


def rows_for(lists):
    return [Utterance("c", "AB"[n % 2], "", 4.0 * n, 4.0 * n + 3, key=f"u{n:03d}") for n in range(len(lists))]


def reranked(lists, model=None, **options):
    """Each list is (text, score), best first; so are those that come back."""
    rows = rows_for(lists)
    records = (
        {"id": row.key, "nbest": [{"text": text, "score": score} for text, score in each]}
        for row, each in zip(rows, lists, strict=True)
    )
    with tempfile.TemporaryDirectory() as scratch:
        source, out = json_lines(Path(scratch, "in.jsonl"), *records), Path(scratch, "out.jsonl")
        talk.rescore(model or english(), rows, source, out, **options)
        found = [json.loads(line)["nbest"] for line in out.read_text().splitlines()]
    return [[(each["text"], each["score"]) for each in nbest] for nbest in found]


def winners(lists, model=None, **options):
    return [nbest[0][0] for nbest in reranked(lists, model, **options)]


def lead(nbest, text, rival):
    return dict(nbest)[text] - dict(nbest)[rival]
