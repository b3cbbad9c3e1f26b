"""The change that rescoring makes to each arc's cost, split among its causes."""

import numpy as np

from rescorer.lattice.lattices import EPSILON
from rescorer.model.weights import (
    BACKCHANNELS,
    INTERPOLATION,
    OLD_LM,
    PENALTY,
    POOLING,
    PRETRAINED_LM,
    SPOKEN_LENGTH,
    WORD_BIASES,
)
from rescorer.rescoring.bounded import BEHIND, ODD_LENGTH, REPEATS
from rescorer.rescoring.rescorer import Rescorer, Result
from rescorer.terms.context_text import ContextText
from rescorer.terms.hotwords import Hotwords

GRAPH = "graph cost reweighted"
_PLAIN_NAMES = {
    GRAPH: "recogniser's score reweighted",
    OLD_LM: "old LM taken off",
    INTERPOLATION: "guard for the recogniser's spelling",
    PENALTY: "word penalty",
    WORD_BIASES: "tuned bias of the word",
    SPOKEN_LENGTH: "how long it takes to say",
    BACKCHANNELS: "backchannels, which recognisers tend to leave out",
    POOLING: "hypotheses that are spoken alike, counted together",
    PRETRAINED_LM: "the pretrained LM",
    Hotwords.name: "your hotwords",
    ContextText.name: "words of your context text",
    REPEATS: "guard against repeated words",
    ODD_LENGTH: "guard against cut-off or overlong hypotheses",
    BEHIND: "not rescored: far behind, or in another language",
}


def plain_name(cause: str) -> str:
    return _PLAIN_NAMES.get(cause, cause)


def arc_causes(rescorer: Rescorer, result: Result, arcs: np.ndarray) -> dict[str, np.ndarray]:
    """What each cause adds to the cost of these arcs of the expansion. Together they take it from the cost under
    `weights.first_pass` to the one that rescoring ranks by, divided by `Weights.stretch`: tuning may raise all weights
    together, which must not pass for a cause."""
    scoring, weights, first_pass = result.scoring, rescorer.weights, rescorer.weights.first_pass
    expansion, lattices = scoring.expansion, scoring.tokenised.lattices
    scale, origin = 1 / weights.stretch(bool(lattices.acoustic.any())), expansion.origin[arcs]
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
