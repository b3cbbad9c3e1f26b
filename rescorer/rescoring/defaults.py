"""Which weights a run uses: the user's, else the tuned ones, else safe defaults."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from rescorer.errors import InputError, examples
from rescorer.model.model import Model
from rescorer.model.weights import (
    BASE_LM,
    CONVERSATION,
    INTERPOLATION,
    OLD_LM,
    PENALTY,
    WORD_BIASES,
    WORD_FEATURES,
    Calibration,
    Weights,
    extra_cost,
)
from rescorer.rescoring.options import OldLm, RescoreOptions
from rescorer.rescoring.rescorer import Rescorer

log = logging.getLogger(__name__)

_OF_THE_CONVERSATION = (INTERPOLATION, WORD_FEATURES, WORD_BIASES)
_OWN = (OLD_LM, BASE_LM, CONVERSATION, PENALTY, *_OF_THE_CONVERSATION)


def rescorer_for(
    model: Model, old_lm: OldLm, options: RescoreOptions, acoustic_scale: float, extra_names: Sequence[str]
) -> Rescorer:
    """`acoustic_scale` is the input format's own, and `extra_names` are those of its further costs."""
    weights = model.tuned.get(options.context)
    if weights and weights.uses(OLD_LM) and not old_lm and OLD_LM not in options.weights:
        log.warning(
            "the model was tuned with an old LM and there is none, so untuned weights serve; give --lang or --old-lm"
        )
        weights = None
    weights = weights or default_weights(model, bool(old_lm), Calibration(acoustic_scale))
    if not weights.acoustic_scale:
        weights = _at_acoustic_scale(weights, acoustic_scale, weights.graph)
    weights = _overridden(weights, options)
    if weights.uses(OLD_LM) and not old_lm:
        raise InputError("--old-weight needs the old LM; give --lang or --old-lm")
    present = [*_OWN, *map(extra_cost, extra_names), *(term.name for term in options.terms)]
    if lacking := [name for name in weights.terms if weights.uses(name) and name not in present]:
        raise InputError(
            f"there is a weight for {examples(lacking)}, but this run has no such term; "
            "give --extra-costs or the term as in tuning, or tune again"
        )
    if unused := [name for name in extra_names if extra_cost(name) not in weights.terms]:
        log.warning("the costs %s have no weight, so they add nothing; tune, or give --extra-weight", examples(unused))
    return Rescorer(model, old_lm, options, weights, extra_names)


def default_weights(model: Model, has_old_lm: bool, first_pass: Calibration) -> Weights:
    """Weights that are safe untuned. The old LM goes only for a base LM that the user chose."""
    # Graph costs that are about right as nats hold the old LM at a weight of 1; others have been scaled.
    full, unit = model.mixture.config.kind == "full", 1.0 if 1 / 3 < first_pass.scale < 3 else 1 / first_pass.scale
    # Our LMs are sharper than a first pass's, which favours short hypotheses; a bonus for each word makes up for it.
    penalty = first_pass.penalty - 0.4 * unit * full
    if has_old_lm:
        share = unit * (0.5 if not model.base_supplied else 0.8 if full else 1.0)
        terms = {OLD_LM: share, BASE_LM: share, CONVERSATION: share, PENALTY: penalty}
    else:  # on top of an unknown LM, the base LM counts every word twice, so it gets little weight
        base, share = unit * (0.05 if model.mixture.config.caches else 0.15), unit * 0.5
        terms = {BASE_LM: base, CONVERSATION: share, PENALTY: penalty - 4 * base}
    return Weights(first_pass, first_pass.acoustic_scale, {**terms, INTERPOLATION: share * full})


def _overridden(weights: Weights, options: RescoreOptions) -> Weights:
    terms = {term.name: term.weight for term in options.terms} | weights.terms | dict(options.weights)
    if options.weights.get(CONVERSATION) == 0:
        terms = {name: weight for name, weight in terms.items() if name not in _OF_THE_CONVERSATION}
    weights = replace(
        weights, terms=terms, graph=weights.graph if options.graph_weight is None else options.graph_weight
    )
    return weights if options.acoustic_scale is None else _at_acoustic_scale(weights, options.acoustic_scale)


def _at_acoustic_scale(weights: Weights, scale: float, factor: float = 1.0) -> Weights:
    return replace(weights, acoustic_scale=scale * factor, first_pass=replace(weights.first_pass, acoustic_scale=scale))
