"""Which weights a run uses: the user's, else the tuned ones, else safe defaults."""

import logging
from dataclasses import dataclass, field, fields, replace

from rescorer.errors import InputError, examples
from rescorer.lm.config import Context
from rescorer.model.model import Calibration, Model, Weights

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overrides:
    """Weights that the user set. None leaves one as it is."""

    acoustic_scale: float | None = None
    graph: float | None = None
    old: float | None = None
    base: float | None = None
    conversation: float | None = None
    penalty: float | None = None
    extra: dict[str, float] = field(default_factory=dict)


def default_weights(model: Model, has_old_lm: bool, first_pass: Calibration) -> Weights:
    """Weights that are safe untuned. The old LM goes only for a base LM that the user chose."""
    # Graph costs that are about right as nats hold the old LM at a weight of 1; others have been scaled.
    gated, unit = model.mixture.config.gated, 1.0 if 1 / 3 < first_pass.scale < 3 else 1 / first_pass.scale
    # Our LMs are sharper than a first pass's, which favours short hypotheses; a bonus for each word makes up for it.
    penalty = first_pass.penalty - 0.4 * unit * gated
    if has_old_lm:
        share = unit * (0.5 if not model.base_supplied else 0.8 if gated else 1.0)
        return Weights(first_pass, first_pass.acoustic_scale, share, share, share, penalty, floor=share * gated)
    # On top of an unknown LM, the base LM counts every word twice, so it gets little weight, less a usual word's cost.
    base, share = unit * (0.05 if model.mixture.config.caches else 0.15), unit * 0.5
    return Weights(first_pass, first_pass.acoustic_scale, 0.0, base, share, penalty - 4 * base, floor=share * gated)


def _at_acoustic_scale(weights: Weights, scale: float, factor: float = 1.0) -> Weights:
    return replace(weights, acoustic_scale=scale * factor, first_pass=replace(weights.first_pass, acoustic_scale=scale))


def choose_weights(
    model: Model, context: Context, has_old_lm: bool, acoustic_scale: float, extra_names: list[str], user: Overrides
) -> Weights:
    """`acoustic_scale` is the input format's own."""
    weights = model.tuned.get(context)
    if weights is None:
        weights = default_weights(model, has_old_lm, Calibration(acoustic_scale))
    elif weights.old and not has_old_lm and user.old is None:
        log.warning(
            "the model was tuned with an old LM and there is none, so untuned weights serve; give --lang or --old-lm"
        )
        weights = default_weights(model, False, Calibration(acoustic_scale))
    if not weights.acoustic_scale:
        weights = _at_acoustic_scale(weights, acoustic_scale, weights.graph)
    if user.old and not has_old_lm:
        raise InputError("--old-weight needs the old LM; give --lang or --old-lm")
    given = {each.name: value for each in fields(user) if (value := getattr(user, each.name)) is not None}
    given["extra"] = weights.extra | user.extra
    weights = replace(weights, **given)
    if user.acoustic_scale is not None:
        weights = _at_acoustic_scale(weights, user.acoustic_scale)
    if user.conversation == 0:  # the word weights and the floor belong to the conversation's term
        weights = replace(weights, floor=0.0, features=None, word_bias=None)
    if lacking := [name for name, weight in weights.extra.items() if weight and name not in extra_names]:
        raise InputError(
            f"there is a weight for the costs {examples(lacking)}, but the input has none of that name; "
            "give --extra-costs, or tune again"
        )
    if unused := [name for name in extra_names if name not in weights.extra]:
        log.warning(
            "the costs %s have no weight, so they change nothing; tune, or give --extra-weight", examples(unused)
        )
    return weights
