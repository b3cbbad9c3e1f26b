"""What is timed inside a process. Each function runs in a new one, and first calls what it times on a little input."""

import itertools
import os
import re
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarking import generate
from benchmarking.measure import Usage, timed

HOUR = 3600


def kenlm_load(arpa: Path) -> Usage:
    import kenlm

    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # it draws a progress bar
    return timed(lambda: kenlm.Model(str(arpa)))


def load_arpa(arpa: Path) -> Usage:
    from rescorer.formats.language_models import read_lm, write_arpa
    from rescorer.ngram.kneser_ney import estimate
    from rescorer.text import Text

    with tempfile.TemporaryDirectory() as scratch:
        write_arpa(estimate(Text.from_rows([list("abcabd")]), 4), little := Path(scratch, "arpa"))
        read_lm(little)
    return timed(lambda: read_lm(arpa))


def estimate_lm(data: Path) -> Usage:
    """From the file, as lmplz does."""
    from rescorer.formats.corpora import read_corpus
    from rescorer.ngram.kneser_ney import estimate
    from rescorer.text import Text

    estimate(Text.from_rows([list("abcabd")]), 4)
    return timed(lambda: estimate(read_corpus(data / "text").transcripts, 4))


def _anonymous_megabytes() -> float:
    """What this process cannot share with others."""
    return int(re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def open_model(path: Path) -> tuple[Usage, float]:
    """The cost of opening it, and the private memory that it holds after a million look-ups all over it."""
    import numpy as np

    from rescorer.formats.model_dir import load_model

    def look_up(count: int) -> object:
        lm, draw = load_model(path).mixture.base, np.random.default_rng(0)
        for _ in range(count):
            lm.step(draw.integers(len(lm.state_table) - 1, size=1000), draw.integers(len(lm.words), size=1000))
        return lm

    usage = timed(lambda: load_model(path))
    look_up(1)
    before = _anonymous_megabytes()
    _held = look_up(1000)
    return usage, _anonymous_megabytes() - before


class Live(NamedTuple):
    usage: Usage
    first_hour: float  # the median CPU time, in milliseconds, of rescoring and committing an utterance of 50 hypotheses
    last_hour: float
    growth: float  # megabytes, since the end of the first hour


def live(model: Path, old_lm: Path, data: Path, lists: Path, hours: int) -> Live:
    """One session hears the same hour of meetings again and again, so that the hours can be compared."""
    import rescorer

    placed = generate.segments(data)
    hypotheses = {
        key: [rescorer.Hypothesis(words, cost=graph, acoustic_cost=acoustic) for words, graph, acoustic in found]
        for key, found in generate.hypotheses(lists).items()
    }

    hour, offset = [], 0.0
    in_order = sorted(hypotheses, key=lambda key: (placed[key].conversation, placed[key].end))
    for _, keys in itertools.groupby(in_order, lambda key: placed[key].conversation):
        hour += [(key, offset + placed[key].start, offset + placed[key].end) for key in keys]
        offset = hour[-1][2]
    session = rescorer.Session(rescorer.load_model(model), old_lm=old_lm)
    medians, memory = [], []

    def listen() -> None:
        for begin in range(0, hours * HOUR, HOUR):
            seconds = []
            for key, start, end in itertools.takewhile(lambda utterance: utterance[2] < HOUR, hour):
                before = time.process_time()
                session.rescore(hypotheses[key], speaker=placed[key].speaker, start=begin + start, end=begin + end)
                session.commit()
                seconds += [time.process_time() - before] * (len(hypotheses[key]) == 50)
            medians.append(1000 * median(seconds))
            memory.append(_anonymous_megabytes())

    return Live(timed(listen), medians[0], medians[-1], memory[-1] - memory[0])
