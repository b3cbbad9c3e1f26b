"""Measuring commands and calls, and the lines of the table.

On Linux a child's peak memory starts at its parent's, so whatever needs much memory runs `apart`.
"""

import multiprocessing
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click

COMPILING = "compiling the inner loops"


class Usage(NamedTuple):
    cpu: float  # seconds, user and system, of the whole process tree
    wall: float
    megabytes: float  # the peak of the largest process


class Run(NamedTuple):
    usage: Usage
    output: str


def run(command: Sequence[object], cwd: Path, **environment: str) -> Run:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=os.environ | environment, stdout=log, stderr=log
        )
        _, status, used = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        if process.returncode:
            raise click.ClickException(f"{' '.join(map(str, command))} failed:\n{log.read()[-2000:]}")
        return Run(Usage(used.ru_utime + used.ru_stime, wall, used.ru_maxrss / 1024), log.read())


def warm(command: Sequence[object], cwd: Path) -> Usage:
    """A run that had to compile does not count."""
    first = run(command, cwd)
    return run(command, cwd).usage if COMPILING in first.output else first.usage


def timed(call: Callable[[], object]) -> Usage:
    cpu, wall = time.process_time(), time.perf_counter()
    _result = call()  # freeing it is not part of the work
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Usage(time.process_time() - cpu, time.perf_counter() - wall, peak)


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    """The function's result from a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def in_turn(repeats: int, *measures: Callable[[], Usage]) -> list[Usage]:
    """The medians of each. They take turns, so that a change in the machine's speed meets all alike."""
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [Usage(*map(median, zip(*usages, strict=True))) for usages in zip(*rounds, strict=True)]


HEADER = "| work | CPU s | wall s | MB | peer | CPU s | wall s | MB | result |\n|---|--:|--:|--:|---|--:|--:|--:|---|"


@dataclass
class Line:
    work: str
    ours: Usage
    peer: str = ""
    theirs: Usage | None = None
    figures: list[str] = field(default_factory=list)

    def ratio(self, quantity: str = "cpu") -> "Line":
        unit = {"cpu": "x CPU", "wall": "x wall", "megabytes": "x memory"}[quantity]
        return self.figure(getattr(self.ours, quantity) / getattr(self.theirs, quantity), unit)

    def figure(self, value: float, unit: str) -> "Line":
        self.figures.append(f"{value:.{0 if value >= 100 else 4 if 0 < value < 0.05 else 2}f} {unit}")
        return self

    def __str__(self) -> str:
        ours, theirs = (
            (f"{usage.cpu:.2f}", f"{usage.wall:.2f}", f"{usage.megabytes:.0f}") if usage else ("",) * 3
            for usage in (self.ours, self.theirs)
        )
        return f"| {' | '.join([self.work, *ours, self.peer, *theirs, '; '.join(self.figures)])} |"
