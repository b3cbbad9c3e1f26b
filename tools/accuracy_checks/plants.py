"""Whisper's lists with a trap planted in each, or with their scores in another unit."""

import math
import re
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

Hypothesis = dict[str, Any]  # text, score (a summed log-probability) and num_tokens
Plant = Callable[[list[Hypothesis], Random], list[Hypothesis]]


def _per_token(hypothesis: Hypothesis) -> float:
    return hypothesis["score"] / hypothesis["num_tokens"]


def habit(spellings: dict[str, str], gap: float) -> Plant:
    """The recogniser prefers spellings of its own, and lists the usual ones `gap` nats behind."""
    respelled = partial(re.compile(rf"(?i)\b({'|'.join(spellings)})\b").sub, lambda found: spellings[found[0].lower()])

    def plant(nbest: list[Hypothesis], _: Random) -> list[Hypothesis]:
        planted = []
        for each in nbest:
            planted.append(each | {"text": respelled(each["text"])})
            if planted[-1] != each:
                planted.append(each | {"score": each["score"] - gap})
        return sorted(planted, key=_per_token, reverse=True)

    return plant


def _with_last(nbest: list[Hypothesis], text: str, tokens: int) -> list[Hypothesis]:
    """With one more hypothesis, just behind the others by Whisper's ranking."""
    return [*nbest, {"text": f" {text}", "num_tokens": tokens, "score": (_per_token(nbest[-1]) - 0.01) * tokens}]


def loop(nbest: list[Hypothesis], random: Random) -> list[Hypothesis]:
    words, period = nbest[0]["text"].split(), random.choice([1, 2, 4])
    times = random.choice([1, 2, 15]) if period > 1 else 6
    return _with_last(nbest, " ".join(words + words[-period:] * times), nbest[0]["num_tokens"] + period * times)


def cut_off(nbest: list[Hypothesis], random: Random) -> list[Hypothesis]:
    words = nbest[0]["text"].split()
    kept = max(1, int(len(words) * random.choice([0.2, 0.5, 0.7])))
    tokens = max(1, round(nbest[0]["num_tokens"] * kept / max(len(words), 1)))
    return _with_last(nbest, " ".join(words[:kept]) + ".", tokens)


def means(nbest: list[Hypothesis], _: Random) -> list[Hypothesis]:
    return [{"text": each["text"], "score": _per_token(each)} for each in nbest]


def probabilities(nbest: list[Hypothesis], _: Random) -> list[Hypothesis]:
    return [{"text": each["text"], "score": math.exp(each["score"])} for each in nbest]


def ranks(nbest: list[Hypothesis], _: Random) -> list[Hypothesis]:
    return [{"text": each["text"]} for each in nbest]
