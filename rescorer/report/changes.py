"""Rescoring a decode without writing it, to see which best hypotheses change and why."""

from dataclasses import dataclass, field, replace

import numpy as np

from rescorer.formats.best_hypotheses import best_sentences
from rescorer.formats.decodes import Batch
from rescorer.lattice.paths import best_paths
from rescorer.model.weights import BASE_LM, OLD_LM
from rescorer.progress import progress
from rescorer.report.causes import GRAPH, arc_causes
from rescorer.report.sources import Source, Winner, find_sources
from rescorer.rescoring.conversations import gather
from rescorer.rescoring.passes import Passes
from rescorer.rescoring.rescorer import Rescorer, Result
from rescorer.terms.conversation import CACHE_CAUSES
from rescorer.text import Text

LEAST_GAIN = 0.005  # less is shown as 0


@dataclass(frozen=True)
class Decision:
    """An utterance's best hypothesis before and after. Leads and gains are in the units of the input's graph cost."""

    key: str
    before: str
    after: str
    old_lead: float = 0.0  # by how much `before` was cheaper than `after`
    new_lead: float = 0.0  # by how much `after` is now cheaper than `before`
    gains: dict[str, float] = field(default_factory=dict)  # of `after`, by cause; they add up to both leads together
    sources: list[Source] = field(default_factory=list)

    @property
    def changed(self) -> bool:
        return self.before != self.after

    @property
    def main_cause(self) -> str:
        """The terms that put the base LM in the old LM's place are large and mostly cancel, so they count as one."""
        gains = dict(self.gains)
        name = "base LM in place of the old LM" if gains.get(OLD_LM) or gains[GRAPH] else BASE_LM
        gains[name] = sum(gains.pop(term, 0) for term in (OLD_LM, GRAPH, BASE_LM))
        return max(gains, key=gains.__getitem__)

    @property
    def helped_by_context(self) -> bool:
        return sum(self.gains.get(cause, 0) for cause in CACHE_CAUSES.values()) > LEAST_GAIN


def decisions(passes: Passes) -> list[Decision]:
    parts = range(1, passes.decode.parts + 1)
    states = passes.states(gather(map(passes.count, progress(parts, "first pass"))))
    found = []
    for part in progress(parts, "rescoring"):
        for batch, result in passes.results(part, states):
            found += _of_batch(passes.rescorer, batch, result)
    helped = {each.key: _winner(each) for each in found if each.helped_by_context and passes.rescorer.needs_counts}
    sources = find_sources(passes, {each.key: each.before for each in found}, helped)
    return [replace(each, sources=sources[each.key]) if each.key in sources else each for each in found]


def _winner(decision: Decision) -> Winner:
    own, others = (decision.gains.get(CACHE_CAUSES[speakers], 0) for speakers in ("own", "others"))
    return Winner(decision.after, own > others)


def _of_batch(rescorer: Rescorer, batch: Batch, result: Result) -> list[Decision]:
    weights, rescored = rescorer.weights, result.rescored
    tokenised, expansion = result.scoring.tokenised, result.scoring.expansion
    lattices = rescored.lattices
    # Both paths are taken in the expanded lattices: the beam is measured from the input's best, so that is still there.
    old_cost = rescorer.input_costs(tokenised)[expansion.origin]
    new_cost = rescored.totals
    old_paths, new_paths = (Text([], *best_paths(lattices, cost)) for cost in (old_cost, new_cost))
    before, after = (best_sentences(lattices, cost, batch.symbols) for cost in (old_cost, new_cost))
    found = list(map(Decision, batch.keys, before, after))
    changed = np.flatnonzero([decision.changed for decision in found])
    if not len(changed):
        return found

    losers, winners = old_paths.take(changed), new_paths.take(changed)
    arcs, starts = np.r_[losers.ids, winners.ids], np.r_[losers.offsets[:-1], losers.offsets[-1] + winners.offsets[:-1]]

    def saving(cost: np.ndarray) -> list[float]:
        """Of each winner over its loser, from a cost for each of `arcs`."""
        return np.subtract(*np.add.reduceat(cost, starts).reshape(2, -1)).tolist()

    causes = arc_causes(rescorer, result, arcs)
    stretch = weights.stretch(bool(tokenised.lattices.acoustic.any()))
    leads = -old_cost[arcs] / weights.first_pass.scale, new_cost[arcs] / stretch
    savings = map(saving, (*leads, *causes.values()))
    for index, old_lead, new_lead, *gains in zip(changed.tolist(), *savings, strict=True):
        by_cause = dict(zip(causes, gains, strict=True))
        found[index] = replace(found[index], old_lead=old_lead, new_lead=new_lead, gains=by_cause)
    return found
