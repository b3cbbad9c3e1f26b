"""Rescoring a decode without writing it, to see which best hypotheses change and why."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from rescorer.formats.decodes import Batch
from rescorer.lattice.paths import best_paths
from rescorer.progress import progress
from rescorer.report.causes import BASE_LM, GRAPH, OLD_LM, arc_causes, common_scale
from rescorer.rescoring.conversations import gather
from rescorer.rescoring.passes import Passes
from rescorer.rescoring.scorer import Audience, input_costs
from rescorer.rescoring.tokenising import sentence, words_on
from rescorer.text import Text


@dataclass(frozen=True)
class Decision:
    """An utterance's best hypothesis before and after. Leads and gains are in the units of the input's graph cost."""

    key: str
    before: str
    after: str
    old_lead: float = 0.0  # by how much `before` was cheaper than `after`
    new_lead: float = 0.0  # by how much `after` is now cheaper than `before`
    gains: dict[str, float] = field(default_factory=dict)  # of `after`, by cause; they add up to both leads together

    @property
    def changed(self) -> bool:
        return self.before != self.after

    @property
    def main_cause(self) -> str:
        """The terms that put the base LM in the old LM's place are large and mostly cancel, so they count as one."""
        gains = dict(self.gains)
        name = "base LM for old LM" if gains[OLD_LM] or gains[GRAPH] else BASE_LM
        gains[name] = sum(map(gains.pop, (OLD_LM, GRAPH, BASE_LM)))
        return max(gains, key=gains.__getitem__)


def decisions(passes: Passes) -> Iterator[Decision]:
    parts = range(1, passes.decode.parts + 1)
    counts = gather(map(passes.count, progress(parts if passes.needs_counts else (), "first pass")))
    audience_of = passes.conversations.audiences(passes.scorer.model.mixture, passes.context, counts.__getitem__)
    for part in progress(parts, "rescoring"):
        for batch in passes.decode.batches(part):
            yield from _of_batch(passes, batch, audience_of(passes.conversations.rows(batch.keys)))


def _of_batch(passes: Passes, batch: Batch, audience: Audience) -> list[Decision]:
    scorer, weights, extra_names = passes.scorer, passes.weights, passes.decode.extra_names
    tokenised = scorer.reader.read(batch.lattices, batch.symbols, batch.extra)
    rescored, expansion = scorer.rescore(tokenised, audience, weights, extra_names)
    lattices = rescored.lattices
    # Both paths are taken in the expanded lattices: the beam is measured from the input's best, so that is still there.
    old_cost = input_costs(tokenised, weights.first_pass)[expansion.origin]
    new_cost = lattices.graph + rescored.acoustic_scale * lattices.acoustic
    old_paths, new_paths = (Text([], *best_paths(lattices, cost)) for cost in (old_cost, new_cost))
    before, after = (
        map(sentence, words_on(paths.ids, paths.offsets, lattices.label, batch.symbols))
        for paths in (old_paths, new_paths)
    )
    found = list(map(Decision, batch.keys, before, after))
    changed = np.flatnonzero([decision.changed for decision in found])
    if not len(changed):
        return found

    losers, winners = old_paths.take(changed), new_paths.take(changed)
    arcs, starts = np.r_[losers.ids, winners.ids], np.r_[losers.offsets[:-1], losers.offsets[-1] + winners.offsets[:-1]]

    def saving(cost: np.ndarray) -> list[float]:
        """Of each winner over its loser, from a cost for each of `arcs`."""
        return np.subtract(*np.add.reduceat(cost, starts).reshape(2, -1)).tolist()

    causes = arc_causes(scorer, tokenised, expansion, audience, weights, extra_names, arcs)
    leads = -old_cost[arcs] / weights.first_pass.scale, new_cost[arcs] * common_scale(weights, tokenised.lattices)
    savings = map(saving, (*leads, *causes.values()))
    for index, old_lead, new_lead, *gains in zip(changed.tolist(), *savings, strict=True):
        by_cause = dict(zip(causes, gains, strict=True))
        found[index] = replace(found[index], old_lead=old_lead, new_lead=new_lead, gains=by_cause)
    return found
