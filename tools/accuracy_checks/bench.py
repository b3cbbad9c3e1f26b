"""The laid-out benchmark, and how a model is tuned and scored on it."""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

import rescorer
from rescorer import Corpus, Model
from rescorer.lm.config import Context
from rescorer.metrics.wer import error_counts
from rescorer.model.weights import Calibration, Weights
from rescorer.ngram.backoff import BackoffLM
from rescorer.text import Text

read_corpus, read_lm = cache(rescorer.read_corpus), cache(rescorer.read_lm)


@dataclass(frozen=True)
class Decoded:
    corpus: Corpus
    source: Path
    old_lm: BackoffLM | None


@dataclass
class Bench:
    root: Path  # only read
    work: Path

    @cached_property
    def symbols(self) -> list[str]:
        return rescorer.read_symbols(self.root / "data/lang_3gram/words.txt")

    @property
    def base_lm(self) -> BackoffLM:
        return read_lm(self.root / "data/local/lm/4gram.arpa.gz")

    def corpus(self, split: str) -> Corpus:
        return read_corpus(self.root / "data" / split)

    def decoded(self, split: str) -> Decoded:
        old_lm = read_lm(self.root / "data/lang_3gram/G.fst")
        return Decoded(self.corpus(split), self.root / f"exp/tri/decode_{split}", old_lm)

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        """What `make` writes, unless an earlier run left it in the work directory."""
        path = self.work / name
        if not path.exists():
            self.work.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.work) as scratch:
                make(Path(scratch, name))
                Path(scratch, name).rename(path)
        return path

    def model(self, name: str, make: Callable[[], Model]) -> Model:
        return rescorer.load_model(self.made(name, lambda path: rescorer.save_model(make(), path)))

    def shell(self, line: str, *arguments: object) -> None:
        command = ["bash", "-e", "-o", "pipefail", "-c", line, "bash", *map(str, arguments)]
        if (done := subprocess.run(command, cwd=self.root, capture_output=True, text=True)).returncode:
            raise SystemExit(f"{done.stderr[-1000:]}\nfailed: {line}")

    def tuned(self, model: Model, dev: Decoded, contexts: list[Context], **options: Any) -> Model:
        with rescorer.open_decode(str(dev.source), self.symbols) as decode:
            return rescorer.tune(model, dev.corpus, decode, dev.old_lm, contexts=contexts, **options)[0]

    def errors(self, model: Model, test: Decoded, context: Context) -> np.ndarray:
        """For each utterance, `error_counts` of its best hypothesis after rescoring."""
        with rescorer.open_decode(str(test.source), self.symbols) as decode, tempfile.TemporaryDirectory() as scratch:
            best = rescorer.rescore(model, test.corpus, decode, Path(scratch, "out"), test.old_lm, context)
        return error_counts(test.corpus.transcripts, Text.from_rows(best.get(k, "").split() for k in test.corpus.keys))

    def input_errors(self, test: Decoded) -> np.ndarray:
        """Of the input's own best paths."""
        model = rescorer.train(test.corpus, None, rescorer.Options(kind="base"), self.base_lm)
        model.tuned["none"] = Weights(Calibration(0.1), 0.1)
        return self.errors(model, test, "none")


def wer(counts: np.ndarray) -> float:
    return float(100 * counts[:, 1:].sum() / counts[:, 0].sum())
