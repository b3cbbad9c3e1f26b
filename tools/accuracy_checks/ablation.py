"""The default model with one part left out at a time, each retuned on dev."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import rescorer
from accuracy_checks.bench import Bench
from rescorer import Model, Options
from rescorer.lm.config import Context
from rescorer.lm.gate import Gate
from rescorer.model.training import PARTS

VARIANTS = ("all parts", "conversation", "caches", *PARTS, "gate", "word_weights")


def ablate(bench: Bench, full: Model) -> Iterator[tuple[str, np.ndarray, float | None]]:
    """Error counts on eval for each variant, and perplexity where it changes. The neural LM is `full`'s."""

    def trained(variant: str, context: Context) -> Model:
        without, tau = (variant,) if variant in PARTS else (), 1 if variant == "caches" else None
        options = Options(without=without, tau=tau, contexts=(context, "past"))
        neural = None if variant == "embedding" else full.mixture.neural
        model = rescorer.train(bench.corpus("train"), bench.corpus("dev"), options, bench.base_lm, neural=neural)
        if variant == "gate":  # with its hidden units dead, only constant weights are left to fit
            gates = {c: gate.parameters for c, gate in model.mixture.weightings.items()}
            gates = {c: Gate(gate | {"classes": gate["classes"] - 1e4}) for c, gate in gates.items()}
            model = replace(model, mixture=replace(model.mixture, weightings=gates))
            model = bench.decoded("dev").tuned(model, ["past"])
        return bench.decoded("dev").tuned(model, [context], word_weights=variant != "word_weights")

    for variant in VARIANTS:
        context: Context = "none" if variant == "conversation" else "whole"
        model = bench.model(f"without-{variant}", partial(trained, variant, context))
        applies = variant not in ("conversation", "word_weights")
        perplexity = rescorer.perplexity(model, bench.corpus("eval"))["perplexity"] if applies else None
        yield variant, bench.decoded("eval").rescored_errors(model, context), perplexity
