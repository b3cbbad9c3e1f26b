"""Fitting mixture weights on held-out conversations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rescorer.lm.config import Context
from rescorer.lm.examples import Example
from rescorer.lm.gate import Gate, GateInputs
from rescorer.lm.mixture import Mixture
from rescorer.lm.roller.fitting import fit_prior
from rescorer.lm.state import ConversationState, chunks


def fit_weights(
    mixture: Mixture, context: Context, examples: Sequence[Example], random: np.random.Generator
) -> Mixture:
    """Fit the gate or the prior of one context, starting from the present one if there is one."""
    if mixture.config.kind == "full":
        return replace(
            mixture, weightings=mixture.weightings | {context: _fit_gate(mixture, context, examples, random)}
        )
    return replace(mixture, weightings=mixture.weightings | {context: fit_prior(mixture, context, examples)})


def _fit_gate(mixture: Mixture, context: Context, examples: Sequence[Example], random: np.random.Generator) -> Gate:
    inputs, probabilities = [], []
    for example in examples:
        state = ConversationState(replace(mixture, weightings={}), context, example.timeline)
        for part, queries, _ in chunks(example.said):
            seen = state.observe(example.now[part], queries)
            known = ~seen.queries.unknown
            inputs.append(GateInputs.of(seen).take(queries.history[known]))
            probabilities.append(mixture.probabilities(seen, state.columns)[known])
    joined, start = GateInputs.join(inputs), mixture.weightings.get(context)
    if not isinstance(start, Gate):
        start = Gate.untrained(len(mixture.component_names), joined, random)
    return start.fitted(joined, np.concatenate(probabilities), random)
