"""The laid-out benchmark, and the models and inputs that rows share. Each is made when first needed."""

import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from benchmarking import generate
from benchmarking.measure import Line, Usage, apart, in_turn, run, warm

RESCORER = Path(sys.executable).with_name("rescorer")
DATA, LANG, ARPA = "data/dev", "data/lang_3gram", "data/local/lm/4gram.arpa.gz"
SHARED = Path(__file__).resolve().parents[3] / "shared"

Command = Sequence[object]


@dataclass
class Bench:
    root: Path  # only read; commands run here
    work: Path
    models: dict[str, Path]  # given ones, by kind
    repeats: int
    quick: bool
    torch_python: Path | None

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """An input that `make` writes, unless an earlier run left it in the work directory."""
        path = self.work / ("quick" if self.quick else "whole") / name
        if not path.exists():
            click.echo(f"making {name}", err=True)
            scratch = path.with_name("unfinished-" + name)
            shutil.rmtree(scratch, ignore_errors=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            make(scratch)
            scratch.rename(path)
        return path

    def generated(self, name: str, function: Callable[..., object], *arguments: object) -> Path:
        return self.made(name, lambda path: apart(function, path, *arguments))

    def run(self, *command: object) -> str:
        return run(command, self.root).output

    def model(self, kind: str = "full") -> Path:
        def train(path: Path) -> None:
            self.run(RESCORER, "train", path, "--kind", kind, "--train", "data/train", "--dev", DATA, "--base-lm", ARPA)
            if kind != "base":
                self.run(RESCORER, "tune", path, DATA, self.decode(), "--lang", LANG)

        return self.models.get(kind) or self.made(f"model-{kind}", train)

    def decode(self) -> Path:
        return self.first_job() if self.quick else self.root / "exp/tri/decode_dev"

    def first_job(self) -> Path:
        return self.generated("first-job", generate.first_job, self.root / "exp/tri/decode_dev")

    def lists(self, length: int, decode: Path) -> Path:
        return self.generated(f"{length}-best", generate.lists, decode, self.root / LANG, length)

    def plain_arpa(self) -> Path:
        """The kenlm package may have been built without zlib."""
        return self.generated("4gram.arpa", generate.gunzip, self.root / ARPA)

    def rescore(self, kind: str, source: Path | None = None, data: Path | str = DATA) -> list[object]:
        out = self.out("rescored")
        return [RESCORER, "rescore", self.model(kind), data, source or self.decode(), out, "--lang", LANG]

    def rescore_copy(self, folder: Path) -> list[object]:
        """For what `generate.rearranged` wrote."""
        return self.rescore("full", folder / "decode", folder / "data")

    def ten_utterances(self) -> Path:
        return self.generated("ten", generate.ten_utterances, self.first_job(), self.root / DATA)

    def whisper(self) -> Path:
        """Whisper's lists of the eval set."""
        return self.generated(
            "whisper.jsonl", generate.gunzip, SHARED / "bench/whisper/eval.jsonl.gz", 20 if self.quick else None
        )

    def english(self) -> list[object]:
        return [RESCORER, "rescore", "english", self.whisper(), self.whisper(), self.out("english.jsonl")]

    def peer(self, name: str, jobs: int = 1) -> list[object]:
        return ["peer.sh", name, self.decode(), self.out("peer"), jobs]

    def kenlm(self, task: str, *paths: Path) -> list[object]:
        return [sys.executable, Path(__file__).with_name("kenlm_loop.py"), task, self.plain_arpa(), *paths]

    def out(self, name: str) -> Path:
        return self.work / "out" / name

    def empty_out(self) -> None:
        shutil.rmtree(self.work / "out", ignore_errors=True)
        (self.work / "out").mkdir(parents=True)

    def measure(self, *commands: Command) -> list[Usage]:
        def afresh(command: Command) -> Usage:
            self.empty_out()
            return warm(command, self.root)

        return in_turn(self.repeats, *(partial(afresh, command) for command in commands))

    def compare(self, work: str, ours: Command, peer: str, theirs: Command) -> Line:
        usage, their_usage = self.measure(ours, theirs)
        return Line(work, usage, peer, their_usage)
