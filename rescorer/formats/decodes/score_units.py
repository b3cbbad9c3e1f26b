"""What the total scores of n-best lists are, found without references, and their conversion to costs and back.

The costs are in nats, and never fall along a ranked list, so the cheapest hypothesis is the recogniser's own choice.
"""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rescorer.errors import InputError
from rescorer.text import Text

UNITS = ("auto", "sums", "means", "probabilities", "ranks")
_LEADING = 5
_ENOUGH_PAIRS = 5000  # of neighbouring hypotheses, to know the unit without reading on
_TIE = 1e-6  # nats by which a hypothesis stays behind the one before it
# pocketsphinx's `score` is the 1024th root of a likelihood in which the LM has the weight 9.5 (`bestpathlw`).
_POCKETSPHINX_SCALE = 1024 / 9.5
_OWN_TOKEN = re.compile(r"(?<=.)(?:[^\w\s]|[\u3040-\u9fff])")  # punctuation, and scripts without spaces


@dataclass(frozen=True)
class Totals:
    """List i has the hypotheses from `first[i]` to `first[i + 1] - 1`, in the input's order."""

    scores: np.ndarray  # as the input gives them, higher is better; NaN where it gives none
    tokens: np.ndarray  # each hypothesis's length, at least 1
    first: np.ndarray
    stated_unit: str = "auto"  # if the format or the field's name says

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        text: Text,
        first: np.ndarray,
        tokens: np.ndarray | None = None,
        stated_unit: str = "auto",
    ) -> "Totals":
        """Without the recogniser's own count of `tokens`, each word and punctuation mark counts as one."""
        if tokens is None:
            sizes = np.array([1 + len(_OWN_TOKEN.findall(word)) for word in text.words], int)
            tokens = np.diff(np.append(0, sizes[text.ids].cumsum())[text.offsets])
        return cls(scores, np.maximum(tokens, 1), first, stated_unit)

    @cached_property
    def owner(self) -> np.ndarray:
        """Each hypothesis's list."""
        return np.repeat(np.arange(len(self.first) - 1), np.diff(self.first))

    @cached_property
    def rank(self) -> np.ndarray:
        return np.arange(len(self.scores)) - self.first[self.owner]

    @cached_property
    def usual_length(self) -> np.ndarray:
        """For each hypothesis, the mean length of its list's first few. A runaway loop counts as twice the median."""
        sizes = np.diff(self.first)[self.owner]
        median = self.tokens[np.lexsort((self.tokens, self.owner))][self.first[self.owner] + sizes // 2]
        lengths = np.minimum(self.tokens, 2 * median) * (self.rank < _LEADING)
        return self.over_list(np.add, lengths) / np.minimum(sizes, _LEADING)

    def over_list(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        """For each hypothesis, the values of its list combined."""
        if len(self.first) == 2 and len(values):  # a live list
            return np.full(len(values), combine.reduce(values))
        starts = self.rank == 0
        return combine.reduceat(values, np.flatnonzero(starts))[starts.cumsum() - 1]

    def running(self, combine: np.ufunc, values: np.ndarray) -> np.ndarray:
        """For each hypothesis, the maximum or minimum of its list's values up to it, in doubling steps."""
        if len(self.first) == 2:
            return combine.accumulate(values)
        values, step = values.copy(), 1
        while len(later := np.flatnonzero(self.rank >= step)):
            values[later] = combine(values[later], values[later - step])
            step *= 2
        return values


@dataclass(frozen=True)
class Unit:
    name: str = "sums"  # one of UNITS
    averaged: bool = False  # a score, or a probability's log, is a mean over the tokens
    ranked_per_token: bool = False  # it is a sum, but the lists are in the order of the means
    ranked: bool = True  # the first hypothesis is the recogniser's choice
    scale: float = 1.0  # turns the logs into nats

    def __str__(self) -> str:
        if self.name == "ranks":
            return "the lists give ranks only, so each place costs what it typically does"
        what = {"sums": "sums of log-probabilities", "means": "mean log-probabilities per token"}.get(
            self.name, "probabilities per token" if self.averaged else "probabilities"
        )
        if self.scale != 1:
            what += " on pocketsphinx's scale"
        if not self.ranked:
            return f"the scores are {what}; the lists are in no ranked order, so the scores rank them"
        return f"the scores are {what}" + ", and the lists are ranked by score per token" * self.ranked_per_token

    def costs(self, totals: Totals) -> np.ndarray:
        """First-pass costs in nats. A hypothesis without a score is a typical gap behind the one before it."""
        typical = 0.45 * totals.rank**0.75  # fits the median gaps of Whisper's 10-best lists
        if self.name == "ranks":
            return typical
        costs = -self._logs(totals) * self._factor(totals)
        is_known = ~np.isnan(costs)
        worst = totals.running(np.fmax, np.where(np.isfinite(costs), costs, np.nan))
        costs = np.where(is_known, costs, np.nan_to_num(worst) + typical)
        return never_falling(totals, costs) if self.ranked else costs

    def scores(self, totals: Totals, costs: np.ndarray) -> np.ndarray:
        """New costs as scores of this unit. A list whose costs are still the first pass's keeps its scores."""
        scores, before = np.empty(len(costs)), self.costs(totals)
        if self.name == "ranks":  # these belong to the places
            scores[np.lexsort((costs, totals.owner))] = totals.scores
            return scores
        is_same = totals.over_list(np.logical_and, np.isclose(costs, before, rtol=1e-12, atol=_TIE / 10))
        factor = self._factor(totals)
        if self.averaged or self.ranked_per_token:  # a reader will take the usual length from the new order
            reordered = replace(totals, tokens=totals.tokens[np.lexsort((costs, totals.owner))])
            stretch = reordered.usual_length / totals.usual_length
            factor, before = factor * stretch, before * stretch
        if self.name != "sums" or self.ranked_per_token:
            # Only differences count. The level stays the input's, by which the unit is known again.
            combine = np.maximum if self.averaged else np.logaddexp
            with np.errstate(invalid="ignore"):
                shift = totals.over_list(combine, -costs) - totals.over_list(combine, -before)
            costs = costs + np.nan_to_num(shift)
        scores = -costs / factor
        if self.name == "probabilities":
            scores = np.exp(scores - np.maximum(totals.over_list(np.maximum, scores), 0))
        return np.where(is_same, totals.scores, rounded(scores))

    def _logs(self, totals: Totals) -> np.ndarray:
        if self.name != "probabilities":
            return totals.scores
        if len(bad := totals.scores[(totals.scores < 0) | (totals.scores > 1)]):
            raise InputError(f"the score {bad[0]:g} is no probability; say what the scores are with --scores")
        return _log_of(totals.scores)

    def _factor(self, totals: Totals) -> np.ndarray | float:
        """Scores per token serve best times the list's usual length, which favours neither long nor short."""
        if self.ranked_per_token:
            return totals.usual_length / totals.tokens
        return totals.usual_length if self.averaged else self.scale


def never_falling(totals: Totals, costs: np.ndarray) -> np.ndarray:
    """Each cost raised, where it must be, to just above those before it in its list."""
    margin = _TIE * totals.rank
    least = totals.running(np.maximum, np.where(costs < np.inf, costs - margin, -np.inf))
    return np.where(costs - margin < least, least + margin, costs)


def is_ranked(rises: int, pairs: int) -> bool:
    """Half the pairs of neighbours in a shuffled list rise. Fewer do under a ranking that we only approximate."""
    return bool(rises <= 0.3 * pairs + 0.7 * pairs**0.5 + 1e-9)


def ranking_scale(totals: Totals, graph: np.ndarray, acoustic: np.ndarray, usual: float) -> float | None:
    """The acoustic scale nearest the usual one that best explains the lists' order, or None if they have no order."""
    with np.errstate(invalid="ignore"):
        steps = [np.diff(costs, prepend=0)[totals.rank > 0] for costs in (graph, acoustic)]
        scales = [usual * 1.05**power for power in sorted(range(-80, 81), key=abs)]
        rises = [int((steps[0] + scale * steps[1] < -1e-4).sum()) for scale in scales]
    if not is_ranked(min(rises), len(steps[0])):
        return None
    return usual if min(rises) > 0.8 * rises[0] else scales[rises.index(min(rises))]


def rounded(scores: np.ndarray) -> np.ndarray:
    """To nine digits, as they are written."""
    return np.array([float(f"{score:.9g}") for score in scores.tolist()])


def _log_of(probabilities: np.ndarray) -> np.ndarray:
    """A probability of 0 has underflowed, or stands for none."""
    return np.log(np.where(probabilities > 0, probabilities, np.nan))


@dataclass
class _Evidence:
    """About scores that are taken as logs. A pair is two neighbours in a list."""

    pairs: int = 0
    rises: int = 0  # pairs whose second has the higher score
    rises_per_token: int = 0
    votes_for_means: int = 0  # lists that look like means, less those that do not
    votes_for_roots: int = 0  # likewise for lists whose scores are low and all but equal, as pocketsphinx's are
    moments: np.ndarray = field(default_factory=lambda: np.zeros((3, 3)))  # of 1, log length and log best cost

    def add(self, totals: Totals, logs: np.ndarray) -> None:
        logs = np.where(np.isfinite(logs), logs, np.nan)
        step, step_per_token = np.diff(logs, prepend=np.nan), np.diff(logs / totals.tokens, prepend=np.nan)
        is_pair = (totals.rank > 0) & ~np.isnan(step)
        self.pairs += int(is_pair.sum())
        self.rises += int((step[is_pair] > 0).sum())
        self.rises_per_token += int((step_per_token[is_pair] > 1e-4).sum())  # scores are often rounded

        # Sums are the logs of probabilities, which add up to 1 at most. Means add up to more, or lie very close.
        is_new = ~(is_pair & (step == 0))
        mass = totals.over_list(np.add, np.nan_to_num(np.exp(np.minimum(logs, 1))) * is_new)
        best, worst = totals.over_list(np.fmax, logs), totals.over_list(np.fmin, logs)
        are_close = (worst > -1) & (best - worst < 0.25) & (totals.usual_length >= 6) & (mass < 0.98)
        voters = (totals.rank == 0) & (worst < best)
        self.votes_for_means += int(np.where((best < 0) & ((mass > 1.02) | are_close), 1, -1)[voters].sum())
        self.votes_for_roots += int(np.where((best < -1.5) & (best - worst < 0.1), 1, -1)[voters].sum())

        points = (totals.rank == 0) & (best < 0)
        rows = np.stack([np.ones(points.sum()), np.log(totals.usual_length[points]), np.log(-best[points])])
        self.moments += rows @ rows.T

    @property
    def averaged(self) -> bool:
        return self.votes_for_means > 0 and not self._grows_with_length

    @property
    def _grows_with_length(self) -> bool:
        """Sums on a small scale look like means, but grow with the length, at a slope of 1 between the logs."""
        count = self.moments[0, 0]
        if count < 10:
            return False
        (xx, xy), (_, yy) = self.moments[1:, 1:] - np.outer(self.moments[0, 1:], self.moments[0, 1:]) / count
        return bool(xx > 1e-6 and xy / xx - 2 * np.sqrt(max(yy / xx - (xy / xx) ** 2, 0) / count) > 0.5)

    @property
    def ranked(self) -> bool:
        return is_ranked(min(self.rises, self.rises_per_token), self.pairs)


class UnitFinder:
    """Running evidence of the unit, from a whole decode or from one list at a time. `scores` is one of UNITS."""

    def __init__(self, scores: str = "auto") -> None:
        if scores not in UNITS:
            raise InputError(f"scores cannot be {scores!r}; choose one of {', '.join(UNITS)}")
        self._given = scores
        self._as_logs, self._as_probabilities = _Evidence(), _Evidence()
        self._within_0_and_1 = self._count_places = True
        self._any_above_0 = self._any_unscored = False

    @property
    def pairs(self) -> int:
        """How much evidence there is."""
        return self._as_logs.pairs

    @property
    def is_settled(self) -> bool:
        return self.pairs >= _ENOUGH_PAIRS

    def add(self, totals: Totals) -> None:
        scores = totals.scores
        if self._given == "auto":
            self._given = totals.stated_unit
        self._within_0_and_1 &= not ((scores < 0) | (scores > 1)).any()
        self._any_above_0 |= bool((scores > 0).any())
        self._any_unscored |= bool(np.isnan(scores).any())
        self._count_places &= bool((scores == totals.rank).all() or (scores == totals.rank + 1).all())
        self._as_logs.add(totals, scores)
        if self._within_0_and_1:
            self._as_probabilities.add(totals, _log_of(scores))

    @property
    def unit(self) -> Unit:
        name = self._found() if self._given == "auto" else self._given
        if name == "ranks":
            return Unit(name)
        evidence = self._as_probabilities if name == "probabilities" else self._as_logs
        if name == "probabilities" and evidence.votes_for_roots > 0:
            return Unit(name, ranked=evidence.ranked, scale=_POCKETSPHINX_SCALE)
        averaged = name == "means" or (name == "probabilities" and evidence.averaged)
        per_token = evidence.ranked and not averaged and evidence.rises_per_token < evidence.rises
        return Unit(name, averaged, per_token, evidence.ranked)

    def _found(self) -> str:
        if (self._count_places and self.pairs) or (self._any_unscored and not self.pairs):
            return "ranks"
        if self._within_0_and_1 and self._any_above_0:
            return "ranks" if self.pairs and not self._as_probabilities.pairs else "probabilities"
        return "means" if self._as_logs.averaged else "sums"
