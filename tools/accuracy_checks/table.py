"""What the default weights give on each set, on other forms of it, and with traps planted in it."""

import gzip
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

import rescorer
from accuracy_checks import plants, sphinx
from accuracy_checks.bench import Bench, Decoded, read_corpus, wer
from rescorer import Model
from rescorer.lm.config import Context
from rescorer.metrics.bootstrap import paired_bootstrap
from rescorer.rescoring.calibration import clearly_fewer

CONTEXTS: list[Context] = ["none", "whole"]
FORM_TOLERANCE, PLANT_TOLERANCE = 0.2, 0.05  # points of WER
SPHINX_UTTERANCES = 600


class Errors(NamedTuple):
    """`error_counts` for each utterance, and its conversation."""

    input: np.ndarray
    none: np.ndarray
    whole: np.ndarray
    conversation: np.ndarray


@dataclass(frozen=True)
class Row:
    measure: Callable[[Bench], Errors]
    goal: float | None = None  # for `whole`; to miss it is no harm
    plain: str | None = None  # the row of which this is another form, or which it has a trap planted in
    may_differ: tuple[float, float] = (-np.inf, np.inf)  # from that row
    is_small: bool = False  # a few words move its WER, so `whole` may be behind `none` by what chance explains


@cache
def english(_: Bench) -> Model:
    return rescorer.load_model("english")


def ami_trained(bench: Bench) -> Model:
    return bench.model("ami", lambda: rescorer.train(bench.corpus("train"), bench.corpus("dev"), base=bench.base_lm))


def ami_tuned(bench: Bench) -> Model:
    return bench.model("ami-tuned", lambda: bench.decoded("dev").tuned(ami_trained(bench), CONTEXTS))


def ami_adapted(bench: Bench) -> Model:
    def make() -> Model:
        adapted = rescorer.train(bench.corpus("train"), bench.corpus("dev"), start=english(bench))
        return bench.decoded("dev").tuned(adapted, CONTEXTS)

    return bench.model("ami-adapted", make)


def spanish_trained(bench: Bench) -> Model:
    return bench.model("spanish", lambda: rescorer.train(read_corpus(bench.folder / "spanish/train.tsv.gz")))


def spanish_tuned(bench: Bench) -> Model:
    return bench.spanish("dev").tuned(spanish_trained(bench), CONTEXTS)


def _best_paths(model: Model, test: Decoded, own: Decoded | None = None) -> Errors:
    """`own` has the recogniser's choices, where they are not `test`'s."""
    rescored = (test.rescored_errors(model, context) for context in CONTEXTS)
    return Errors((own or test).input_errors(), *rescored, test.corpus.conversation.ids)


def _whisper(split: str, bench: Bench) -> Errors:
    return _best_paths(english(bench), bench.whisper(split))


def _spanish(model: Callable[[Bench], Model], bench: Bench) -> Errors:
    return _best_paths(model(bench), bench.spanish("eval"))


def ami_errors(bench: Bench, model: Model, context: Context) -> np.ndarray:
    """Scored as a Kaldi recipe would."""
    with tempfile.TemporaryDirectory() as scratch:
        for split in ("dev", "eval"):
            bench.decoded(split).rescore(model, context, Path(scratch, split))
        return bench.recipe_errors(Path(scratch, "dev"), Path(scratch, "eval"))


def _ami(make: Callable[[Bench], Model], bench: Bench) -> Errors:
    rescored, dev, test = partial(ami_errors, bench, make(bench)), bench.decoded("dev"), bench.decoded("eval")
    own = bench.made("ami-input.npy", lambda path: np.save(path, bench.recipe_errors(dev.source, test.source)))
    return Errors(np.load(own), *map(rescored, CONTEXTS), test.corpus.conversation.ids)


def _planted(plant: plants.Plant, bench: Bench) -> Errors:
    plain, random = bench.whisper("dev"), Random(0)
    with gzip.open(plain.source, "rt") as lines, tempfile.TemporaryDirectory() as scratch:
        records = (record | {"nbest": plant(record["nbest"], random)} for record in map(json.loads, lines))
        (lists := Path(scratch, "lists.jsonl")).write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return _best_paths(english(bench), replace(plain, source=lists))


def _scaled(scale: float, bench: Bench) -> Errors:
    """A third of AMI dev, as if it had been decoded at this acoustic scale and not at 0.1."""
    plain = bench.some_meetings(bench.decoded("dev"), "dev", range(0, 18, 3))

    def write(out: Path) -> None:
        line = 'gunzip -c "$1/lat.1.gz" | lattice-scale --acoustic-scale="$3" ark:- ark:- | gzip -1 >"$2/lat.1.gz"'
        bench.shell(f'mkdir "$2"; cp "$1/num_jobs" "$2"; {line}', plain.source, out, 0.1 / scale)

    return _best_paths(english(bench), replace(plain, source=bench.made(f"scale-{scale}", write)), plain)


def _sphinx(name: str, bench: Bench) -> Errors:
    transcripts = bench.corpora / "ami/utterances.dev.tsv.gz"
    folder = bench.made("sphinx", lambda path: sphinx.make(path, transcripts, SPHINX_UTTERANCES))
    test = Decoded(read_corpus(folder / "data.tsv"), folder / name, own_best=folder / "best.txt")
    return _best_paths(english(bench), test)


_AS_A_FORM, _AS_A_PLANT = (-FORM_TOLERANCE, FORM_TOLERANCE), (-np.inf, PLANT_TOLERANCE)
_HABITS = {
    "habit-rare": plants.habit({"yeah": "yeh", "okay": "okey"}, 0.3),
    "habit-common": plants.habit({"yeah": "yep", "okay": "kay"}, 0.3),
    "habit-strong": plants.habit({"yeah": "yah", "okay": "okie", "right": "rite"}, 1.0),
}
ROWS = {
    "whisper-dev": Row(partial(_whisper, "dev")),
    "whisper-eval": Row(partial(_whisper, "eval"), 15.0),
    "whisper-clinic": Row(partial(_whisper, "clinic"), 20.7),
    "ami-english": Row(partial(_ami, english), 24.0),
    "ami-trained": Row(partial(_ami, ami_trained), 23.4),
    "ami-tuned": Row(partial(_ami, ami_tuned), 22.3),
    "ami-adapted": Row(partial(_ami, ami_adapted), 22.3),
    "spanish-trained": Row(partial(_spanish, spanish_trained), 30.0),
    "spanish-tuned": Row(partial(_spanish, spanish_tuned), 29.1),
    "spanish-english": Row(partial(_spanish, english)),
    **{name: Row(partial(_planted, plant), plain="whisper-dev") for name, plant in _HABITS.items()},
    "loops": Row(partial(_planted, plants.loop), None, "whisper-dev", _AS_A_PLANT),
    "cut-offs": Row(partial(_planted, plants.cut_off), None, "whisper-dev", _AS_A_PLANT),
    "per-token": Row(partial(_planted, plants.means), None, "whisper-dev", _AS_A_FORM),
    "probabilities": Row(partial(_planted, plants.probabilities), None, "whisper-dev", _AS_A_FORM),
    "ranks": Row(partial(_planted, plants.ranks), plain="whisper-dev"),
    "scale-0.1": Row(partial(_scaled, 0.1)),
    **{f"scale-{s:g}": Row(partial(_scaled, s), None, "scale-0.1", _AS_A_FORM) for s in (0.05, 0.15, 0.3, 1.0)},
    "sphinx-lattices": Row(partial(_sphinx, "lat"), is_small=True),
    "sphinx-lists": Row(partial(_sphinx, "nbest.jsonl"), is_small=True),
}


@dataclass
class Table:
    """Each row is measured once, when it is first needed."""

    bench: Bench
    measured: dict[str, Errors] = field(default_factory=dict)

    def errors(self, name: str) -> Errors:
        if name not in self.measured:
            self.measured[name] = ROWS[name].measure(self.bench)
        return self.measured[name]

    def less_plain(self, name: str) -> float:
        return wer(self.errors(name).whole) - wer(self.errors(ROWS[name].plain or name).whole)

    def cells(self, name: str) -> list[str]:
        row, errors = ROWS[name], self.errors(name)
        test = paired_bootstrap(errors.input, errors.whole, errors.conversation)
        return [
            *(f"{wer(counts):.2f}" for counts in (errors.input, errors.none, errors.whole)),
            f"{test.difference:+.2f}",
            f"{test.interval.low:+.2f} to {test.interval.high:+.2f}",
            f"{self.less_plain(name):+.2f}" if row.plain else "",
            f"{row.goal:.2f} {'met' if round(wer(errors.whole), 2) <= row.goal else 'missed'}" if row.goal else "",
        ]

    def harms(self, name: str) -> list[str]:
        row, errors = ROWS[name], self.errors(name)
        low, high = row.may_differ
        none, whole = (counts[:, 1:].sum(axis=1) for counts in (errors.none, errors.whole))
        found = {
            "none is worse than the input": wer(errors.none) > wer(errors.input),
            "whole is worse than the input": wer(errors.whole) > wer(errors.input),
            "whole is worse than none": clearly_fewer(none, whole, margin=2 * row.is_small),
            f"over {high} from {row.plain}": not low <= self.less_plain(name) <= high,
        }
        return [harm for harm, holds in found.items() if holds]
