"""The benchmark, and how a model is tuned and scored on it."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

import rescorer
from rescorer import Corpus, Model
from rescorer.formats.best_hypotheses import best_hypotheses
from rescorer.formats.decodes import Decode
from rescorer.lm.config import Context
from rescorer.metrics.scoring_rules import ScoringRules
from rescorer.metrics.wer import error_counts
from rescorer.ngram.backoff import BackoffLM
from rescorer.text import Text

read_corpus, read_lm = cache(rescorer.read_corpus), cache(rescorer.read_lm)


@dataclass(frozen=True)
class Decoded:
    corpus: Corpus
    source: Path
    old_lm: BackoffLM | None = None
    symbols: list[str] | None = None
    rules: ScoringRules | None = None
    own_best: Path | None = None  # the recogniser's choices as Kaldi text, if they are not the cheapest paths

    def open(self) -> Decode:
        return rescorer.open_decode(str(self.source), self.symbols)

    def errors(self, best: dict[str, str]) -> np.ndarray:
        """`error_counts` for each utterance of the corpus."""
        hypotheses = Text.from_rows(best.get(key, "").split() for key in self.corpus.keys)
        return error_counts(self.corpus.transcripts, hypotheses, self.rules)

    def input_errors(self) -> np.ndarray:
        if self.own_best:
            return self.errors(dict(line.partition(" ")[::2] for line in self.own_best.read_text().splitlines()))
        with self.open() as decode:
            keys, best = best_hypotheses(decode)
        return self.errors(dict(zip(keys, map(" ".join, best), strict=True)))

    def rescore(self, model: Model, context: Context, out: Path, **options: Any) -> dict[str, str]:
        with self.open() as decode:
            return rescorer.rescore(model, self.corpus, decode, out, self.old_lm, context, **options)

    def rescored_errors(self, model: Model, context: Context, **options: Any) -> np.ndarray:
        with tempfile.TemporaryDirectory() as scratch:
            return self.errors(self.rescore(model, context, Path(scratch, "out"), **options))

    def tuned(self, model: Model, contexts: list[Context], **options: Any) -> Model:
        with self.open() as decode:
            return rescorer.tune(model, self.corpus, decode, self.old_lm, contexts=contexts, **options)[0]


@dataclass(frozen=True)
class Bench:
    folder: Path  # only read
    work: Path

    @cached_property
    def root(self) -> Path:
        """The AMI set, laid out as a Kaldi recipe."""
        lay_out = [sys.executable, self.folder / "lay_out.py"]
        return self.made("recipe", lambda path: subprocess.run([*lay_out, path], check=True))

    @property
    def corpora(self) -> Path:
        return self.folder.parent / "corpora"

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
        return Decoded(self.corpus(split), self.root / f"exp/tri/decode_{split}", old_lm, self.symbols)

    def whisper(self, split: str) -> Decoded:
        corpus, lists = (self.folder / f"whisper/{split}.{suffix}.gz" for suffix in ("tsv", "jsonl"))
        return Decoded(read_corpus(corpus), lists, rules=ScoringRules(normalise="english"))

    def spanish(self, split: str) -> Decoded:
        corpus, lattices = (self.folder / f"spanish/{split}.{suffix}.gz" for suffix in ("tsv", "lat"))
        return Decoded(read_corpus(corpus), lattices)

    def some_meetings(self, whole: Decoded, name: str, chosen: Iterable[int]) -> Decoded:
        """Of Kaldi lattices, as one job."""
        chosen = list(chosen)
        corpus = whole.corpus.take(np.concatenate([whole.corpus.conversations()[i] for i in chosen]))

        def cut(out: Path) -> None:
            out.mkdir()
            (out / "keys").write_text("".join(f"{key}\n" for key in corpus.keys))
            (out / "num_jobs").write_text("1\n")
            line = 'gunzip -c "$1"/lat.*.gz | lattice-copy --include="$2/keys" ark:- ark:- | gzip -1 >"$2/lat.1.gz"'
            self.shell(line, whole.source, out)

        return replace(whole, corpus=corpus, source=self.made("-".join([name, *map(str, chosen)]), cut))

    def peer(self, peer: str, source: Path, name: str) -> Path:
        """What one of Kaldi's programs makes of these lattices."""
        return self.made(name, partial(self.shell, 'bash "$@"', self.folder / "peer.sh", peer, source))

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

    def shell(self, line: str, *arguments: object) -> str:
        command = ["bash", "-e", "-o", "pipefail", "-c", line, "bash", *map(str, arguments)]
        if (done := subprocess.run(command, cwd=self.root, capture_output=True, text=True)).returncode:
            raise SystemExit(f"{done.stderr[-1000:]}\nfailed: {line}")
        return done.stdout

    def recipe_errors(self, dev: Path, test: Path) -> np.ndarray:
        """Of the eval lattices `test`, at the LM weight and penalty that the recipe's scoring chooses on `dev`."""
        chosen = self.shell('"$1" "$2" data/dev "$3"', sys.executable, self.folder / "score.py", dev)
        weight, penalty = map(float, re.findall(r"lm-weight=(\S+) penalty=(\S+)", chosen)[0])
        paths = self.shell(
            'gunzip -c "$1"/lat.*.gz | lattice-add-penalty --word-ins-penalty="$2" ark:- ark:- '
            '| lattice-best-path --acoustic-scale="$3" ark:- ark,t:-',
            *(test, penalty, 1 / weight),
        )
        rows = map(str.split, paths.splitlines())
        return self.decoded("eval").errors({key: " ".join(self.symbols[int(i)] for i in ids) for key, *ids in rows})


def wer(counts: np.ndarray) -> float:
    return float(100 * counts[:, 1:].sum() / counts[:, 0].sum())
