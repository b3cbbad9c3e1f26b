"""The pretrained LM's pass over what the model has rescored. It sees only the hypotheses that can still win.

Live, with one `SecondPass` and one `Prompt` for each session, and speakers numbered as they first appear:

    second, prompt = SecondPass(lm), Prompt(lm)
    result = rescorer.rescore(tokenised, placed)
    result = second.rescore(rescorer.weights, result, symbols, [(0, prompt.opening(speaker))])
    prompt.add(speaker, first_pass_text(rescorer, tokenised, symbols)[0])  # on commit

`prompt.turns` is all that a session has to save; to restore it, `add` them to a new prompt. Where the survey
finds a foreign language, leave the second pass out.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from rescorer.formats.best_hypotheses import best_sentences, sentence
from rescorer.lattice.bounds import keep_behind, repeats
from rescorer.lattice.lattices import EPSILON
from rescorer.lattice.paths import prefix_costs, reduced_costs
from rescorer.lattice.rivals import covering_paths, spread
from rescorer.model.weights import BASE_LM, CONVERSATION, PRETRAINED_LM, SPOKEN_LENGTH, Weights
from rescorer.progress import progress
from rescorer.rescoring.bounded import LEAST_REPEAT, REPEATS, bounds
from rescorer.rescoring.rescorer import Rescorer, Result
from rescorer.terms.pretrained import PretrainedLm
from rescorer.terms.pretrained.prompt import said
from rescorer.terms.pretrained.token_tree import Contest, Tokens
from rescorer.terms.tokenising import TokenisedLattices
from rescorer.text import Text, offsets_of

BEAM, MOST_RIVALS = 3.0, 12  # nats behind the best, and hypotheses of an utterance that differ as spoken
_MOST_PATHS = 200  # of a lattice, that are looked at to find those
OUT_OF_REACH = 1000.0  # nats
TERMS = (PRETRAINED_LM, BASE_LM, CONVERSATION, SPOKEN_LENGTH)  # the last three make room for the first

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
    """Of TERMS, in nats. Until they are tuned, the pretrained LM takes over a share of the model's weight."""
    if weights.second_pass:
        return np.array([weights.second_pass.get(name, 0.0) for name in TERMS])
    own, conversation = (np.clip(weights.terms.get(name, 0.0) / per_nat, 0, 1) for name in (BASE_LM, CONVERSATION))
    more = 0.5 * max(own - 0.4, 0)  # where the base LM stands in for the recogniser's, and is not just added to it
    weight, base = 0.35 + more, -0.4 * own - more
    return np.array([weight, base, -0.25 * conversation, -3.0 * (weight + base)])


class SecondPass:
    """It keeps the keys and values of the last prompt. `weights` are those that made the result."""

    def __init__(self, lm: PretrainedLm) -> None:
        self.lm, self._trunk = lm, lm.network.new_trunk()

    def rescore(self, weights: Weights, result: Result, symbols: list[str], openings: Openings) -> Result:
        return weigh(weights, result, self.rivals(weights, result, symbols, openings))

    def rivals(self, weights: Weights, result: Result, symbols: list[str], openings: Openings) -> Rivals:
        scoring, lattices = result.scoring, result.rescored.lattices
        cost = result.rescored.totals / weights.per_nat(lattices) + OUT_OF_REACH * ~scoring.expansion.is_scored
        found = [_distinct(result, symbols, paths) for paths in covering_paths(lattices, cost, BEAM)]
        asked = {
            utterance: Contest(prompt, [said(self.lm, text) for text in found[utterance].texts])
            for utterance, prompt in openings
            if found[utterance].paths
        }
        scored = self.lm.network.costs(list(asked.values()), self._trunk)
        lm_costs = dict(zip(asked, progress(scored, PRETRAINED_LM, len(asked)), strict=True))

        arcs = [path for each in found for path in each.paths]
        paths = Text([], np.array([arc for path in arcs for arc in path], int), offsets_of(list(map(len, arcs))))
        sizes = np.array([len(each.paths) for each in found], int)
        first = offsets_of(sizes[sizes > 0])
        own = scoring.base_cost, scoring.model_cost - scoring.base_cost, scoring.spoken_length
        pretrained = [lm_costs[utterance][text] for utterance, each in enumerate(found) for text in each.text_of_path]
        costs = np.array([pretrained, *(_along(paths, scoring.per_arc(each)) for each in own)])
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
        added[REPEATS] = spread(rivals.paths, _refunds(result, rivals, change), len(before))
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
    texts: list[str]  # of the best among the paths that are alike as spoken


def _distinct(result: Result, symbols: list[str], paths: Iterable[list[int]]) -> _Distinct:
    """Of one utterance. It is empty where there is nothing to choose between."""
    tokenised, label = result.scoring.tokenised, result.rescored.lattices.label
    found, numbers = _Distinct([], [], []), dict[bytes, int]()
    spelled = Text([], tokenised.tokeniser.tokens, tokenised.tokeniser.offsets)
    for path in islice(paths, _MOST_PATHS):
        words = tokenised.word[result.scoring.expansion.origin[path]]
        number = numbers.setdefault(spelled.take(words[words > EPSILON]).ids.tobytes(), len(numbers))
        if number < MOST_RIVALS:
            found.paths.append(path)
            found.text_of_path.append(number)
            if number == len(found.texts):
                found.texts.append(sentence([symbols[each] for each in label[path].tolist() if each > EPSILON]))
    return found if len(numbers) > 1 else _Distinct([], [], [])


def _along(paths: Text, per_arc: np.ndarray) -> np.ndarray:
    return np.diff(np.append(0, per_arc[paths.ids].cumsum())[paths.offsets])


def _refunds(result: Result, rivals: Rivals, change: np.ndarray) -> np.ndarray:
    """What each path must cost more, so that those which repeat more words gain nothing on those which repeat fewest.

    A pretrained LM finds a loop very likely once it has begun.
    """
    scoring, per_query = result.scoring, np.zeros(len(result.scoring.queries.word))
    word_ids = scoring.tokenised.tokeniser.word_ids()
    found, words = repeats(scoring.queries, word_ids, LEAST_REPEAT[bool(scoring.old_lm)])
    per_query[found] = words
    repeated, refund = _along(rivals.paths, scoring.per_arc(per_query)), np.zeros(len(change))
    before = _along(rivals.paths, reduced_costs(result.rescored.lattices, result.rescored.totals)[0])
    for first, stop in pairwise(rivals.first):
        groups = [first + np.flatnonzero(repeated[first:stop] == count) for count in np.unique(repeated[first:stop])]
        rises = [(before[group] + change[group]).min() - before[group].min() for group in groups]
        for group, rise in zip(groups, rises, strict=True):
            refund[group] = max(rises[0] - rise, 0)
    return refund
