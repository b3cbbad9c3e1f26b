"""The change that rescoring makes to each arc's cost, split among its causes."""

import numpy as np

from rescorer.lattice.lattices import EPSILON, Lattices
from rescorer.model.weights import INTERPOLATION, OLD_LM, PENALTY, WORD_BIASES, Weights
from rescorer.rescoring.rescorer import Rescorer, Result

GRAPH = "graph cost reweighted"
_PLAIN_NAMES = {
    GRAPH: "recogniser's score reweighted",
    OLD_LM: "old LM taken off",
    INTERPOLATION: "guard for the recogniser's spelling",
    PENALTY: "word penalty",
    WORD_BIASES: "tuned bias of the word",
}


def plain_name(cause: str) -> str:
    return _PLAIN_NAMES.get(cause, cause)


def common_scale(weights: Weights, lattices: Lattices) -> float:
    """The factor on rescored costs by which the acoustic cost, or else the one total, counts as much as before.

    Tuning may raise all weights together, which changes no ranking and must not pass for a cause.
    """
    before, after = weights.first_pass.acoustic_scale, weights.acoustic_scale
    if not lattices.acoustic.any():
        before, after = 1.0, weights.graph
    return before / after if before * after > 0 else 1.0


def arc_causes(rescorer: Rescorer, result: Result, arcs: np.ndarray) -> dict[str, np.ndarray]:
    """What each cause adds to the cost of these arcs of the expansion. Together they take it from the cost under
    `weights.first_pass` to the one that rescoring ranks by, times `common_scale`."""
    scoring, weights, first_pass = result.scoring, rescorer.weights, rescorer.weights.first_pass
    expansion, lattices = scoring.expansion, scoring.tokenised.lattices
    scale, origin = common_scale(weights, lattices), expansion.origin[arcs]
    query = np.full(len(expansion.origin), -1)
    query[expansion.query_arc] = np.arange(len(expansion.query_arc))
    causes = {
        GRAPH: round(scale * weights.graph - 1, 12) * lattices.graph[origin],
        PENALTY: -first_pass.penalty * (scoring.tokenised.word[origin] > EPSILON),
    }
    if acoustic := round(scale * weights.acoustic_scale - first_pass.acoustic_scale, 12):
        causes["acoustic scale"] = acoustic * lattices.acoustic[origin]
    for term in rescorer.terms:
        for name, costs in term.parts(scoring, weights.terms[term.name]).items() if weights.uses(term.name) else ():
            causes[name] = causes.get(name, 0) + scale * np.append(costs, 0)[query[arcs]]
    return causes | {name: scale * costs[arcs] for name, costs in result.adjustments.items()}
