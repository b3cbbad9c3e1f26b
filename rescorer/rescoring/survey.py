"""What a decode is, found from its first utterances without references: its scales, and whether we know its words."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rescorer.conversation.punctuation import ends_in_punctuation
from rescorer.formats.decodes import Decode
from rescorer.formats.decodes.base import Labels
from rescorer.lattice.lattices import END, EPSILON, Lattices
from rescorer.lattice.paths import best_words, costs_behind, reduced_costs
from rescorer.model.model import Model
from rescorer.model.weights import InputKind
from rescorer.queries import Queries
from rescorer.terms.tokenising import Reader, TokenisedLattices
from rescorer.text import runs

SAMPLE_ARCS = 40_000
KALDI_SCALE = 0.1
_ENOUGH_UTTERANCES, _ENOUGH_ARCS = 30, 200
# The best hypothesis's lead times its number of words: usually, and the range in which scores are taken to be nats.
# The recognisers that were measured lie between 2.7 and 8.4.
_USUAL_LEAD, _LEADS_IN_NATS = 4.5, (1.0, 30.0)
_PARTINGS, _MARKS = 0.3, 0.03  # for each utterance, and for each arc


@dataclass(frozen=True)
class Survey:
    kind: InputKind
    notes: tuple[str, ...] = ()  # what is not as usual, for the log
    is_foreign: bool = False  # the model does not know its language


def survey(model: Model, decode: Decode, acoustic_scale: float | None) -> Survey:
    """A given `acoustic_scale` is taken as it is."""
    sample = list(_sample(model, decode))
    lattices, notes = [each.lattices for each in sample], []
    has_acoustic = any(each.acoustic.any() for each in lattices)
    has_lm = not has_acoustic or any(each.graph.any() for each in lattices)
    scale = acoustic_scale or decode.acoustic_scale
    if has_acoustic and has_lm and not acoustic_scale and (found := _acoustic_scale(lattices, scale)) != scale:
        scale = found
        notes.append(f"its acoustic scale is about {found:.2g}, not {decode.acoustic_scale:.2g} (see --acoustic-scale)")
    if not has_lm:
        notes.append("it has no LM scores, so the model takes their place")
    if (to_nats := _to_nats(lattices, scale, has_acoustic and has_lm)) != 1 and not (acoustic_scale and not has_lm):
        notes.append(f"its scores are read as nats after multiplying them by {to_nats:.2g}")
    else:
        to_nats = 1.0
    kind = InputKind(scale, to_nats, has_acoustic, has_lm, decode.score_unit == "ranks", _punctuates(sample))
    return Survey(kind, tuple(notes), _is_foreign(model, sample, scale))


def _sample(model: Model, decode: Decode) -> Iterator[TokenisedLattices]:
    """With labels of their own, so that only the words that occur in them are tokenised."""
    arcs, reader, labels = 0, Reader(model), Labels()
    for part in range(1, decode.parts + 1):
        for batch in decode.batches(part):
            count = len(runs(np.diff(batch.lattices.arc_offsets), SAMPLE_ARCS - arcs)[0])
            lattices, _ = batch.lattices.between(0, min(max(count, _ENOUGH_UTTERANCES), len(batch.lattices)))
            used, label = np.unique(np.append(lattices.label, [END, EPSILON]), return_inverse=True)
            new = np.array([END, EPSILON, *labels.of([batch.symbols[i] for i in used[2:].tolist()])], np.int32)
            yield reader.read(replace(lattices, label=new[label[:-2]]), labels.symbols, None)
            if (arcs := arcs + len(lattices.label)) >= SAMPLE_ARCS // 2:
                return


def _acoustic_scale(sample: list[Lattices], usual: float) -> float:
    """A decoder keeps the paths within a beam of the best. At any other scale than its own, some lie beyond that.

    So its scale is the one at which the worst paths are nearest. Near the usual scale, that one is kept.
    """

    def width(scale: float) -> float:
        behind = np.concatenate([costs_behind(each, each.graph + scale * each.acoustic) for each in sample])
        return float(np.quantile(rivals, 0.99)) if len(rivals := behind[behind > 1e-6]) >= _ENOUGH_ARCS else np.inf

    scale, graph_alone = usual, width(0)
    if graph_alone == np.inf:
        return usual
    for step, steps in ((2.0, 9), (1.2, 3), (1.04, 3)):
        scale = min((scale * step**power for power in range(-steps, steps + 1)), key=width)
    narrowing = width(scale) / graph_alone
    doubt = 1.25 if narrowing < 0.4 else 1.8
    if narrowing > 0.7:  # they were not pruned like that; the two costs then usually vary about as much as each other
        spreads = [[reduced_costs(each, cost)[0].sum() for cost in (each.graph, each.acoustic)] for each in sample]
        graph, acoustic = np.sum(spreads, axis=0)
        scale, doubt = graph / acoustic if acoustic and sum(map(len, sample)) >= _ENOUGH_UTTERANCES else usual, 4
    if usual != KALDI_SCALE:  # the file itself has said so, or its order has
        doubt = max(doubt, 8)
    return usual if usual / doubt <= scale <= usual * doubt else float(f"{scale:.2g}")


def _to_nats(sample: list[Lattices], acoustic_scale: float, has_both_costs: bool) -> float:
    """The longer an utterance, the closer its nearest rival, so the lead times the length is much alike for all."""
    leads = [np.zeros(0)]
    for lattices in sample:
        cost = lattices.graph + acoustic_scale * lattices.acoustic
        behind, lead = costs_behind(lattices, cost), np.full(len(lattices), np.inf)
        rivals = np.flatnonzero(behind > 1e-9 * np.abs(cost).max(initial=0) + 1e-4 * np.median(np.append(behind, 0)))
        np.minimum.at(lead, lattices.arc_offsets.searchsorted(rivals, "right") - 1, behind[rivals])
        leads.append((lead * np.maximum(best_words(lattices, cost, lattices.label, []).lengths, 1))[lead < 1e8])
    if len(found := np.concatenate(leads)) < _ENOUGH_UTTERANCES:
        return 1.0
    usual, (low, high) = float(np.median(found)), _LEADS_IN_NATS
    low /= 3 if has_both_costs else 1  # graph costs are seldom scaled down, so short leads rather mean dense lattices
    return 1.0 if low <= usual <= high or usual < 1e-4 else float(f"{_USUAL_LEAD / usual:.2g}")


def _punctuates(sample: list[TokenisedLattices]) -> bool:
    """Whether hypotheses often part over letter case or punctuation alone. They do not where that is added later."""
    partings = marks = lattices = 0
    for each in sample:
        arcs, first_arc = np.flatnonzero(each.word > EPSILON), each.lattices.first_arc
        state, words = first_arc.searchsorted(arcs, "right") * len(each.words), each.word[arcs]
        partings += len(np.unique(state + words)) - len(np.unique(state + each.tokeniser.word_ids()[words]))
        marks += int(np.array(list(map(ends_in_punctuation, each.words)))[words].sum())
        lattices += len(each.lattices)
    return partings > _PARTINGS * lattices and marks > _MARKS * sum(len(each.word) for each in sample)


def _is_foreign(model: Model, sample: list[TokenisedLattices], acoustic_scale: float) -> bool:
    """Whether the best hypotheses are mostly words that the base LM lacks, or finds less likely than by chance."""
    base, words, strange = model.mixture.base, [np.zeros(0, np.int32)], [np.zeros(0, bool)]
    for each in sample:
        best = best_words(each.lattices, each.lattices.graph + acoustic_scale * each.lattices.acoustic, each.word, [])
        tokens = Queries.of_sentences(*each.tokeniser.of_rows(best.ids, best.offsets), None)
        words.append(tokens.word)
        by_chance = np.log(model.mixture.vocabulary_size) if model.pieces else np.inf
        strange.append(tokens.within(len(base.words)).unknown | (tokens.under(base)[1] > by_chance))
    word, is_strange = np.concatenate(words), np.concatenate(strange)
    kinds = len(np.unique(word[is_strange]))
    return kinds >= 4 and is_strange.mean() > 0.4 and kinds > 0.6 * len(np.unique(word))
