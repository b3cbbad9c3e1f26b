"""The pretrained LM's pass over what the model has rescored. It sees only the hypotheses that can still win."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from rescorer.formats.best_hypotheses import best_sentences
from rescorer.lattice.bounds import keep_behind
from rescorer.lattice.lattices import EPSILON
from rescorer.lattice.paths import prefix_costs, reduced_costs
from rescorer.lattice.rivals import covering_paths, spread
from rescorer.lm.tokeniser import WORD_START
from rescorer.model.weights import (
    BASE_LM,
    CONVERSATION,
    OLD_LM,
    PENALTY,
    PRETRAINED_LM,
    PRETRAINED_MIX,
    SPOKEN_LENGTH,
    Weights,
)
from rescorer.progress import progress
from rescorer.rescoring.bounded import LEAST_REPEAT, REPEATS, bounds
from rescorer.rescoring.rescorer import Rescorer, Result
from rescorer.terms import standard_terms
from rescorer.terms.base import Scoring
from rescorer.terms.pretrained import PretrainedLm
from rescorer.terms.pretrained.prompt import said
from rescorer.terms.pretrained.token_tree import Contest, Tokens
from rescorer.terms.tokenising import TokenisedLattices
from rescorer.text import Text, offsets_of

BEAM, MOST_RIVALS = 4.0, 20  # nats behind the best, and hypotheses of an utterance that differ as spoken
_MOST_PATHS = 200  # of a lattice, that are looked at to find those
OUT_OF_REACH = 1000.0  # nats
SHARE = 0.7  # of the pretrained LM, where a word's probabilities under it and under the model are interpolated
_SHARED = (OLD_LM, BASE_LM, CONVERSATION, SPOKEN_LENGTH, PENALTY)
TERMS = (PRETRAINED_LM, PRETRAINED_MIX, *_SHARED)

Openings = Iterable[tuple[int, Tokens]]  # utterances of a batch and their prompts, best in the order spoken


@dataclass(frozen=True)
class Rivals:
    """The paths of a batch that the pretrained LM has scored. Each utterance's are adjacent, and best first."""

    paths: Text  # of arcs
    first: np.ndarray  # where each utterance's paths start, and the last one's end
    costs: np.ndarray  # [one of TERMS, path], less that of the utterance's best path
    is_seen: np.ndarray  # for each arc: whether it is on one of the paths, or its utterance has none


def first_pass_text(rescorer: Rescorer, tokenised: TokenisedLattices, symbols: list[str]) -> list[str]:
    """Each utterance's best hypothesis under the input's own scores, as it is written."""
    return best_sentences(tokenised.lattices, rescorer.input_costs(tokenised), symbols)


def term_weights(weights: Weights, per_nat: float) -> np.ndarray:
    """Of TERMS, in nats."""
    chosen = weights.second_pass or _untuned(weights, per_nat)
    return np.array([chosen.get(name, 0.0) for name in TERMS])


def _untuned(weights: Weights, per_nat: float) -> dict[str, float]:
    """The interpolation takes over about as much weight as the model has."""
    if not weights.uses(BASE_LM):
        return {PRETRAINED_LM: 0.35, SPOKEN_LENGTH: -1.0}
    mix = float(np.clip(weights.terms[BASE_LM] / per_nat + 0.3, 0.3, 0.85))
    length = {PENALTY: -0.15} if weights.uses(OLD_LM) else {SPOKEN_LENGTH: -mix, PENALTY: 0.55 * mix}
    return {PRETRAINED_MIX: mix, BASE_LM: 0.1 * mix, CONVERSATION: 0.28 * mix} | length


class SecondPass:
    """It keeps the keys and values of the last prompt. `weights` are those that made the result."""

    def __init__(self, lm: PretrainedLm) -> None:
        self.lm, self._trunk = lm, lm.network.new_trunk()

    def rescore(self, weights: Weights, result: Result, symbols: list[str], openings: Openings) -> Result:
        return weigh(weights, result, self.rivals(weights, result, symbols, openings))

    def rivals(self, weights: Weights, result: Result, symbols: list[str], openings: Openings) -> Rivals:
        scoring, lattices = result.scoring, result.rescored.lattices
        cost = result.rescored.totals / weights.per_nat(lattices) + OUT_OF_REACH * ~scoring.expansion.is_scored
        found = [_distinct(result, paths) for paths in covering_paths(lattices, cost, BEAM)]
        model_cost = scoring.per_arc(scoring.model_cost)
        written = [[_written(symbols, lattices.label[path], model_cost[path]) for path in each.best] for each in found]
        asked = {
            utterance: Contest(prompt, [said(self.lm, words) for words, _ in written[utterance]])
            for utterance, prompt in openings
            if found[utterance].paths
        }
        scored = self.lm.network.costs(list(asked.values()), self._trunk)
        lm_costs = {
            utterance: [_summed(theirs, ours) for theirs, (_, ours) in zip(costs, written[utterance], strict=True)]
            for utterance, costs in zip(asked, progress(scored, PRETRAINED_LM, len(asked)), strict=True)
        }

        arcs = [path for each in found for path in each.paths]
        paths = Text([], np.array([arc for path in arcs for arc in path], int), offsets_of(list(map(len, arcs))))
        sizes = np.array([len(each.paths) for each in found], int)
        first = offsets_of(sizes[sizes > 0])
        pretrained = [lm_costs[utterance][text] for utterance, each in enumerate(found) for text in each.text_of_path]
        costs = np.array(
            [
                *np.reshape(pretrained, (-1, 2)).T,
                *(_along(paths, scoring.per_arc(each)) for each in _own_costs(scoring)),
            ]
        )
        is_seen = (sizes == 0).repeat(np.diff(lattices.arc_offsets))
        is_seen[paths.ids] = True
        return Rivals(paths, first, costs - costs[:, first[:-1].repeat(np.diff(first))], is_seen)


def weigh(weights: Weights, result: Result, rivals: Rivals) -> Result:
    scoring, lattices, before = result.scoring, result.rescored.lattices, result.rescored.totals
    per_nat = weights.per_nat(lattices)
    change = per_nat * term_weights(weights, per_nat) @ rivals.costs
    deficit = reduced_costs(lattices, before)[0]

    def with_unseen_behind(cost: np.ndarray) -> np.ndarray:
        return cost + keep_behind(lattices, rivals.is_seen, cost, deficit)

    after = with_unseen_behind(before + spread(rivals.paths, change, len(before)))
    added = {PRETRAINED_LM: after - before}
    if weights.bounded:
        added[REPEATS] = spread(rivals.paths, _refunds(scoring, rivals, change, deficit), len(before))
        after = with_unseen_behind(after + added[REPEATS])
        for name, costs in bounds(scoring, weights, np.zeros(len(after)), after, False).items():
            added[name], after = added.get(name, 0) + costs, after + costs
        after = with_unseen_behind(after)
        added[PRETRAINED_LM] += after - sum(added.values(), before)
    lattices = replace(lattices, graph=lattices.graph + after - before)
    rescored = replace(result.rescored, lattices=lattices, path_graph=prefix_costs(lattices, lattices.graph))
    adjustments = {name: result.adjustments.get(name, 0) + costs for name, costs in added.items()}
    return replace(result, rescored=rescored, adjustments=result.adjustments | adjustments)


@dataclass(frozen=True)
class _Distinct:
    paths: list[list[int]]
    text_of_path: list[int]
    best: list[list[int]]  # for each text: the first of the paths that are spoken so


def _distinct(result: Result, paths: Iterable[list[int]]) -> _Distinct:
    """Of one utterance. It is empty where there is nothing to choose between."""
    tokenised = result.scoring.tokenised
    found, numbers = _Distinct([], [], []), dict[bytes, int]()
    spelled = Text([], tokenised.tokeniser.tokens, tokenised.tokeniser.offsets)
    for path in islice(paths, _MOST_PATHS):
        words = tokenised.word[result.scoring.expansion.origin[path]]
        number = numbers.setdefault(spelled.take(words[words > EPSILON]).ids.tobytes(), len(numbers))
        if number < MOST_RIVALS:
            found.paths.append(path)
            found.text_of_path.append(number)
            if number == len(found.best):
                found.best.append(path)
    return found if len(numbers) > 1 else _Distinct([], [], [])


def _written(symbols: list[str], labels: np.ndarray, costs: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A path's words, with pieces joined, and the costs of each and of the end."""
    arcs = np.flatnonzero(labels > EPSILON).tolist()
    parts = [symbols[label] for label in labels[arcs].tolist()]
    in_pieces = any(WORD_START in part for part in parts)
    firsts = [i for i, part in enumerate(parts) if not i or not in_pieces or part.startswith(WORD_START)]
    words = ["".join(parts[a:b]).replace(WORD_START, " ").strip() for a, b in pairwise([*firsts, len(parts)])]
    return words, np.add.reduceat(costs, [*(arcs[i] for i in firsts), len(costs) - 1])


def _summed(theirs: np.ndarray, ours: np.ndarray) -> tuple[float, float]:
    """From each word's cost under the pretrained LM and the model: its own cost, and what interpolating changes.

    Each is good where the other is lost, as on a rare word or a stutter, so their mean probability beats their product.
    """
    change = -np.logaddexp(np.log(SHARE) + ours - theirs, np.log1p(-SHARE))
    return theirs.sum(), change[theirs != 0].sum()


def _own_costs(scoring: Scoring) -> list[np.ndarray]:
    """For each query, those of TERMS that the model's pass has too. Their weights move to suit the pretrained LM."""
    terms = {term.name: term for term in standard_terms(scoring.model, scoring.old_lm and scoring.old_lm[0], ())}
    return [terms[name].costs(scoring) if name in terms else np.zeros(len(scoring.queries.word)) for name in _SHARED]


def _along(paths: Text, per_arc: np.ndarray) -> np.ndarray:
    return np.diff(np.append(0, per_arc[paths.ids].cumsum())[paths.offsets])


def _refunds(scoring: Scoring, rivals: Rivals, change: np.ndarray, deficit: np.ndarray) -> np.ndarray:
    """What each path must cost more, so that those which repeat more words gain nothing on those which repeat fewest.

    A pretrained LM finds a loop very likely once it has begun.
    """
    per_query = np.zeros(len(scoring.queries.word))
    found, words = scoring.repeats(LEAST_REPEAT[bool(scoring.old_lm)])
    per_query[found] = words
    repeated, refund = _along(rivals.paths, scoring.per_arc(per_query)), np.zeros(len(change))
    before = _along(rivals.paths, deficit)
    for first, stop in pairwise(rivals.first):
        groups = [first + np.flatnonzero(repeated[first:stop] == count) for count in np.unique(repeated[first:stop])]
        rises = [(before[group] + change[group]).min() - before[group].min() for group in groups]
        for group, rise in zip(groups, rises, strict=True):
            refund[group] = max(rises[0] - rise, 0)
    return refund
