"""Fitting the paper's kinds on held-out conversations: the prior of the weights, its strength, and the smoothing."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from rescorer.lm.caches import SPEAKER_SLOTS
from rescorer.lm.components import Observation, SmoothedCounts
from rescorer.lm.config import Context
from rescorer.lm.examples import Example
from rescorer.lm.mixture import Mixture
from rescorer.lm.roller.map_em import OTHERS, OWN, AdaptedWeights
from rescorer.lm.state import ConversationState
from rescorer.lm.weighting import Spoken
from rescorer.nn.layers import dots
from rescorer.queries import Queries

PRIOR_STRENGTHS = (np.inf, 10_000, 3000, 1000, 300, 100, 30)
SMOOTHING_STRENGTHS = (0.3, 1, 3, 10, 30, 100, 300)


def flat_prior(mixture: Mixture, strength: float = np.inf) -> AdaptedWeights:
    each = np.array([name.startswith("each") for name in mixture.component_names])
    mean = np.column_stack([np.ones(len(each)), each])
    return AdaptedWeights(mean / mean.sum(), strength)


def fit_prior(mixture: Mixture, context: Context, examples: Sequence[Example]) -> AdaptedWeights:
    held_out, start = HeldOut(mixture, context, examples), mixture.weightings.get(context)
    mean = held_out.fit_mean(mixture, start.mean if isinstance(start, AdaptedWeights) else None)
    return AdaptedWeights(mean, held_out.best_strength(mixture, mean))


def likeliest(mixtures: Iterable[Mixture], examples: Sequence[Example]) -> Mixture:
    def cost(mixture: Mixture) -> float:
        held_out = HeldOut(mixture, "past", examples)
        return held_out.cost(mixture, held_out.fit_mean(mixture, rounds=15))

    return min(mixtures, key=cost)


def fit_smoothing(mixture: Mixture, examples: Sequence[Example]) -> Mixture:
    """Each strength in turn, moved along a grid for as long as that helps."""
    held_out = HeldOut(mixture, "past", examples)
    mean = held_out.fit_mean(mixture)
    least = held_out.cost(mixture, mean)
    for order in range(mixture.config.order):
        for component in [each for each in mixture.components if isinstance(each, SmoothedCounts)]:
            for step in (1, -1):
                while (
                    0
                    <= (place := SMOOTHING_STRENGTHS.index(component.strengths[order]) + step)
                    < len(SMOOTHING_STRENGTHS)
                ):
                    strengths = list(component.strengths)
                    strengths[order] = SMOOTHING_STRENGTHS[place]
                    moved = replace(component, strengths=tuple(strengths))
                    tried = mixture.with_component(moved)
                    refitted = held_out.fit_mean(tried, mean, rounds=3)
                    if (cost := held_out.cost(tried, refitted)) >= least:
                        break
                    mixture, component, mean, least = tried, moved, refitted, cost
    return mixture


class HeldOut:
    """Examples that are counted once, so that weights and smoothing can be tried quickly."""

    def __init__(self, mixture: Mixture, context: Context, examples: Sequence[Example]) -> None:
        self._counted: list[tuple[ConversationState, np.ndarray, Observation]] = []
        for example in examples:
            state = ConversationState(replace(mixture, weightings={}), context, example.timeline)
            self._counted.append((state, example.now, state.observe(example.now, example.said)))

    def fit_mean(self, mixture: Mixture, start: np.ndarray | None = None, rounds: int = 30) -> np.ndarray:
        """The weights that are likeliest for all speakers together, by EM."""
        flat, said = flat_prior(mixture).mean, self._said(mixture)
        mean, each_speaker = flat if start is None else start, flat[:, OTHERS] > 0
        for _ in range(rounds):
            evidence = _followed(mean, np.inf, said).evidence
            others = evidence[~np.eye(SPEAKER_SLOTS, dtype=bool)].sum(axis=0) * each_speaker
            mean = np.column_stack([evidence.sum(axis=(0, 1)) - others + 1e-3, others + 1e-3 * each_speaker])
            mean[0, OWN] += 1  # so that a tiny held-out text cannot switch the base LM off
            mean /= mean.sum()
        return mean

    def cost(self, mixture: Mixture, mean: np.ndarray) -> float:
        """Of all the words, under these weights."""
        return sum(_cost(said, _followed(mean, np.inf, [said]).newest) for said in self._said(mixture))

    def best_strength(self, mixture: Mixture, mean: np.ndarray) -> float:
        """How many words of a speaker it should take to outweigh the prior."""
        costs = np.zeros(len(PRIOR_STRENGTHS))
        for (state, now, _), said in zip(self._counted, self._said(mixture), strict=True):
            counts, places = state.timeline.counts, np.arange(len(state.timeline))
            best = Queries.of_sentences(counts.words, counts.first_word, mixture.end)
            recognised = state.spoken(places, state.observe(places, best))
            costs += [_cost(said, _followed(mean, each, [recognised]).newest[now]) for each in PRIOR_STRENGTHS]
        return PRIOR_STRENGTHS[costs.argmin()]

    def _said(self, mixture: Mixture) -> list[Spoken]:
        """Under a mixture that may differ from the counted one in its smoothing."""
        for state, _, _ in self._counted:
            state.mixture = mixture
        return [state.spoken(now, seen) for state, now, seen in self._counted]


def _followed(mean: np.ndarray, strength: float, conversations: list[Spoken]) -> AdaptedWeights:
    weights = AdaptedWeights(mean, strength).for_conversation()
    for spoken in conversations:
        weights.follow([spoken])
    return weights


def _cost(said: Spoken, weights: np.ndarray) -> float:
    utterance = np.arange(len(weights), dtype=np.int32).repeat(np.diff(said.first_query))
    mixed = dots(said.probabilities, weights, np.arange(len(utterance), dtype=np.int32), utterance)
    return -float(np.log(mixed[mixed > 0]).sum(dtype=float))
