"""The default model against Kaldi's rescorers, and with a pretrained LM on top. Each gives two systems' errors."""

from collections.abc import Callable
from functools import partial

import numpy as np

from accuracy_checks.bench import Bench, Decoded
from accuracy_checks.table import ami_errors, ami_trained, ami_tuned, english
from rescorer import Model, PretrainedLm

SMOL = PretrainedLm("HuggingFaceTB/SmolLM2-135M")
Pair = tuple[Decoded, np.ndarray, np.ndarray]  # the set, and the errors of the rival and of ours


def _kaldi(peer: str, bench: Bench) -> Pair:
    dev, test = (bench.peer(peer, bench.decoded(split).source, f"{split}-{peer}") for split in ("dev", "eval"))
    return bench.decoded("eval"), bench.recipe_errors(dev, test), ami_errors(bench, ami_tuned(bench), "whole")


def _pretrained(model: Model, test: Decoded) -> Pair:
    return test, test.rescored_errors(model, "whole"), test.rescored_errors(model, "whole", pretrained_lm=SMOL)


def _ami_pretrained(bench: Bench) -> Pair:
    """At the tuned acoustic scale, since choosing it on rescored dev lattices would double the half hour."""
    tune = partial(bench.decoded("dev").tuned, contexts=["whole"], pretrained_lm=SMOL)
    return _pretrained(bench.model("ami-pretrained", lambda: tune(ami_trained(bench))), bench.decoded("eval"))


PAIRS: dict[str, Callable[[Bench], Pair]] = {
    "kaldi-4gram": partial(_kaldi, "pruned"),
    "kaldi-rnnlm": partial(_kaldi, "rnnlm"),
    "pretrained-whisper": lambda bench: _pretrained(english(bench), bench.whisper("eval")),
    "pretrained-clinic": lambda bench: _pretrained(english(bench), bench.whisper("clinic")),
    "pretrained-ami": _ami_pretrained,
}
