"""Which weights a run uses: the user's, else the tuned ones where they suit the input, else safe defaults."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from math import log10

from rescorer.errors import InputError, examples
from rescorer.model.model import Model
from rescorer.model.weights import (
    BACKCHANNELS,
    BASE_LM,
    CONVERSATION,
    INTERPOLATION,
    OLD_LM,
    PENALTY,
    POOLING,
    SPOKEN_LENGTH,
    WORD_BIASES,
    WORD_FEATURES,
    Calibration,
    InputKind,
    Weights,
    extra_cost,
    is_near,
)
from rescorer.rescoring.options import OldLm, RescoreOptions
from rescorer.rescoring.rescorer import Rescorer
from rescorer.rescoring.survey import Survey

log = logging.getLogger(__name__)

_OF_THE_CONVERSATION = (INTERPOLATION, WORD_FEATURES, WORD_BIASES, POOLING, SPOKEN_LENGTH, BACKCHANNELS)
_OWN = (OLD_LM, BASE_LM, CONVERSATION, PENALTY, *_OF_THE_CONVERSATION)


def rescorer_for(
    model: Model, old_lm: OldLm, options: RescoreOptions, found: Survey, extra_names: Sequence[str]
) -> Rescorer:
    """`extra_names` are those of the input's further costs."""
    weights, which = _suitable(model, bool(old_lm), options, found)
    weights = _overridden(weights, options, found.kind)
    if not options.leaves_out_the_model:
        log.log(logging.WARNING if model.tuned and which != _TUNED or found.is_foreign else logging.INFO, which)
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


def default_weights(model: Model, has_old_lm: bool, kind: InputKind, first_pass: Calibration) -> Weights:
    """Chosen on the dev sets of several recognisers, and a little below the best there."""
    config, in_nats, graph = model.mixture.config, {PENALTY: 0.0}, 1.0
    is_full = config.kind == "full"
    if has_old_lm and not is_full:  # the old LM goes only for a base LM that the user chose
        in_nats |= dict.fromkeys((OLD_LM, BASE_LM, CONVERSATION), 1.0 if model.base_supplied else 0.5)
    elif has_old_lm:
        trust = _trust(model)
        in_nats |= {OLD_LM: 0.85 * trust, BASE_LM: 0.68 * trust, CONVERSATION: 0.5 + 0.28 * trust, INTERPOLATION: 0.5}
        in_nats |= {PENALTY: -0.4, SPOKEN_LENGTH: -0.45 * trust}
    elif not kind.has_lm:
        in_nats |= {BASE_LM: 0.8, CONVERSATION: 0.8, SPOKEN_LENGTH: -2.5}
    else:  # the recogniser has some LM of its own, which the base LM mostly repeats
        base, conversation = (0.31, 0.6) if is_full else (0.2, 0.5)
        if is_full and kind.is_punctuated:  # but no n-gram. It spells as print does, and tidies what is said
            base, in_nats = 0.5, {PENALTY: 0.6, BACKCHANNELS: -1.0, INTERPOLATION: -0.5}
        in_nats |= {BASE_LM: base, CONVERSATION: conversation, SPOKEN_LENGTH: -0.2 - 2.65 * base, POOLING: 1.0}
        graph = 1 - 1.1 * base * kind.has_acoustic  # where its LM's costs stand apart, they make room
    # Graph costs that are about right as nats hold the old LM at a weight of 1; others have been scaled.
    unit = 1.0 if is_near(first_pass.scale) else 1 / first_pass.scale
    terms = {name: unit * weight for name, weight in in_nats.items()}
    terms[PENALTY] += first_pass.penalty
    return Weights(first_pass, first_pass.acoustic_scale, dict(terms), graph)


def _trust(model: Model) -> float:
    """How far the base LM may replace a known old LM. One estimated from little text is likely the worse of the two."""
    ngrams = len(model.mixture.base.arcs)
    return 1.0 if model.base_supplied else min(max(0.3 + 0.55 * log10(ngrams / 50_000), 0.3), 1.0)


_TUNED = "the tuned weights serve"


def _suitable(model: Model, has_old_lm: bool, options: RescoreOptions, found: Survey) -> tuple[Weights, str]:
    """The weights, and for the log which they are."""
    kind, tuned = found.kind, model.tuned.get(options.context)
    if found.is_foreign and not options.sets_the_lms:
        unchanged = Weights(
            kind.calibration, kind.acoustic_scale, dict.fromkeys((term.name for term in options.terms), 0.0)
        )
        return unchanged, "the model does not know the decode's language, so the order stays; train one on such text"
    if tuned is None:
        reason = f"context {options.context} was not tuned" if model.tuned else "the model is not tuned"
    elif tuned.uses(OLD_LM) and not has_old_lm and OLD_LM not in options.weights:
        reason = "the model was tuned with an old LM and there is none (give --lang or --old-lm)"
    elif difference := _difference(tuned, kind):
        reason = f"the model was tuned on {difference}"
    else:
        return _carried_over(tuned, kind), _TUNED
    how = "in place of the old LM's" if has_old_lm else "on top of the input's, as no old LM is known"
    weights = default_weights(model, has_old_lm, kind, kind.calibration)
    weights = replace(weights, graph=1.0) if options.sets_the_lms else weights
    return weights, f"{reason}, so untuned weights add its scores {how}"


def _difference(tuned: Weights, kind: InputKind) -> str | None:
    """Between the input that weights were tuned on and this one, if it keeps them from serving."""
    if tuned.acoustic_scale and not kind.has_acoustic and tuned.tuned_on:
        return "separate acoustic and graph costs, and this input has one total"
    if tuned.tuned_on and tuned.tuned_on.ranks_only != kind.ranks_only:
        return "ranks only" if tuned.tuned_on.ranks_only else "scores, and this input has ranks only"
    if tuned.tuned_on and tuned.tuned_on.has_lm > kind.has_lm:
        return "a decode with LM scores, and this one has none"
    if tuned.tuned_on and tuned.tuned_on.has_lm < kind.has_lm and kind.has_acoustic:
        return "a decode without LM scores"
    return None


def _carried_over(tuned: Weights, kind: InputKind) -> Weights:
    """To the scales of this input."""
    first_pass, then = tuned.first_pass, tuned.tuned_on
    if not tuned.acoustic_scale:  # on totals, which count as graph and scaled acoustic costs together
        tuned = _at_acoustic_scale(tuned, kind.acoustic_scale, tuned.graph)
    elif kind.has_acoustic:
        ratio = kind.acoustic_scale / (then.acoustic_scale if then else first_pass.acoustic_scale)
        if then or not is_near(ratio):  # models of format 1 know only the scale that was best
            tuned = _at_acoustic_scale(tuned, ratio * first_pass.acoustic_scale, tuned.stretch(True))
    ratio = kind.scale / (then.scale if then else first_pass.scale)
    if ratio == 1 or not then and (kind.scale == 1 or is_near(ratio)):
        return tuned
    first_pass = replace(tuned.first_pass, penalty=first_pass.penalty / ratio, scale=first_pass.scale * ratio)
    return replace(tuned, first_pass=first_pass, terms={name: weight / ratio for name, weight in tuned.terms.items()})


def _overridden(weights: Weights, options: RescoreOptions, kind: InputKind) -> Weights:
    if options.leaves_out_the_model:  # then no LM goes, unless it is said
        weights = Weights(kind.calibration, kind.acoustic_scale)
    terms = {term.name: term.weight / weights.first_pass.scale for term in options.terms} | weights.terms
    if options.sets_the_lms:
        dropped: tuple[str, ...] = _OF_THE_CONVERSATION if options.weights.get(CONVERSATION) == 0 else ()
        dropped += (POOLING, SPOKEN_LENGTH, BACKCHANNELS) if PENALTY in options.weights and not weights.tuned_on else ()
        terms = {name: weight for name, weight in terms.items() if name not in dropped}
        weights = replace(weights, bounded=False)
    graph = weights.graph if options.graph_weight is None else options.graph_weight
    weights = replace(weights, terms=terms | dict(options.weights), graph=graph)
    return weights if options.acoustic_scale is None else _at_acoustic_scale(weights, options.acoustic_scale)


def _at_acoustic_scale(weights: Weights, scale: float, factor: float = 1.0) -> Weights:
    return replace(weights, acoustic_scale=scale * factor, first_pass=replace(weights.first_pass, acoustic_scale=scale))
