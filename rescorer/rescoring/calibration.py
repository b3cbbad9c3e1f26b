"""Finding how to read a decode's own scores, whatever their scale."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rescorer.lattice.paths import best_paths, posteriors, reduced_costs
from rescorer.model.weights import Calibration
from rescorer.terms.tokenising import TokenisedLattices

Risks = Callable[[np.ndarray], np.ndarray]  # from a batch's arc costs to its arc risks

_ERROR_COST = 4.0  # nats: paths are taken to be right in proportion to exp(-this * errors)
_CLEAR_GAIN = 2.0  # a change must save this many times the square root of the errors that it moves
_FACTORS, _PENALTY_STEPS = (0.6, 0.8, 1.0, 1.25, 1.6), (-1.2, -0.5, 0.0, 0.5, 1.2)


def calibrate(batches: Sequence[tuple[TokenisedLattices, Risks]], start: Calibration, has_scale: bool) -> Calibration:
    """The acoustic scale and penalty with the fewest errors, and the scale that makes posteriors honest.

    The acoustic scale moves only with `has_scale`.
    """
    current = start
    for _ in range(2):  # risks are most exact near the best paths that they were measured from
        risks = [risks_of(tokenised.costs(current)) for tokenised, risks_of in batches]

        def errors(calibration: Calibration, risks: list[np.ndarray] = risks) -> np.ndarray:
            found = []
            for (tokenised, _), risk in zip(batches, risks, strict=True):
                arcs, offsets = best_paths(tokenised.lattices, tokenised.costs(calibration))
                found.append(np.diff(np.append(0, risk[arcs].cumsum())[offsets]))
            return np.concatenate(found)

        if has_scale and current is start:
            scales = start.acoustic_scale * 3.0 ** np.arange(-5, 6)
            current = _fewest(current, [replace(current, acoustic_scale=float(scale)) for scale in scales], errors)
        current = replace(current, scale=_honest_scale(batches, risks, current))
        # The two trade against each other, so they are searched together.
        grid = [
            Calibration(current.acoustic_scale * factor, current.penalty + step / current.scale, current.scale)
            for factor in (_FACTORS if has_scale else [1.0])
            for step in _PENALTY_STEPS
        ]
        current = _fewest(current, grid, errors)
    return current


def clearly_fewer(errors: np.ndarray, than: np.ndarray, margin: float = _CLEAR_GAIN) -> bool:
    """A paired test over utterances."""
    saved = than - errors
    return bool(saved.sum() > margin * np.sqrt(np.square(saved).sum()))


def _fewest(
    current: Calibration, others: list[Calibration], errors: Callable[[Calibration], np.ndarray]
) -> Calibration:
    counted = [errors(other) for other in others]
    best = int(np.argmin([each.sum() for each in counted]))
    return others[best] if clearly_fewer(counted[best], errors(current)) else current


def _honest_scale(
    batches: Sequence[tuple[TokenisedLattices, Risks]], risks: list[np.ndarray], current: Calibration
) -> float:
    """The scale at which the paths with few errors are likeliest, by bisection on the sign of the slope."""
    costs = [reduced_costs(r.lattices, r.costs(replace(current, scale=1.0)))[0] for r, _ in batches]
    detours = np.concatenate([cost[cost > 0] for cost in costs])
    if len(detours) < 100 or not any(risk.any() for risk in risks):
        return current.scale
    # Lists and lattices keep rivals a few nats behind the best, which bounds the search where the data say little.
    low, high = np.array([1.0, 30.0]) / np.median(detours)
    for _ in range(7):
        scale = np.sqrt(low * high)
        slope = sum(
            cost @ (posteriors(r.lattices, scale * cost) - posteriors(r.lattices, scale * cost + _ERROR_COST * risk))
            for (r, _), cost, risk in zip(batches, costs, risks, strict=True)
        )
        low, high = (scale, high) if slope > 0 else (low, scale)
    return float(np.sqrt(low * high))
