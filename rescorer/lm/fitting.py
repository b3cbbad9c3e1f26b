"""Fitting mixture weights on held-out conversations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rescorer.lm.caches import SPEAKER_SLOTS
from rescorer.lm.config import Context
from rescorer.lm.gate import GateInputs, fit_gate, initial_gate
from rescorer.lm.mixture import BASE, STATICS, Mixture, Observation
from rescorer.lm.roller.map_em import Prior, adapt, no_evidence
from rescorer.lm.state import ConversationState
from rescorer.lm.timeline import ExpectedCounts, Timeline
from rescorer.nn.layers import dots
from rescorer.queries import UNKNOWN, Queries

PRIOR_STRENGTHS = (np.inf, 10_000, 3000, 1000, 300, 100, 30)
SMOOTHING_STRENGTHS = (0.3, 1, 3, 10, 30, 100, 300)


@dataclass(frozen=True)
class Example:
    """A conversation as it was heard, and what was really said at some places of it."""

    timeline: Timeline
    now: np.ndarray
    said: Queries


def misheard(timeline: Timeline, rate: float, end: int | None, random: np.random.Generator) -> Timeline:
    """The timeline with a share of its words replaced by others of the conversation, much as a recogniser would."""
    words = timeline.heard.words.copy()
    wrong = random.random(len(words)) < rate
    words[wrong] = random.choice(timeline.heard.words, np.count_nonzero(wrong))
    return Timeline(timeline.who, ExpectedCounts.of_sentences(words, timeline.heard.first_word, end))


def flat_prior(mixture: Mixture, strength: float = np.inf) -> Prior:
    each = np.array([name.startswith("each") for name in mixture.component_names])
    mean = np.column_stack([np.ones(len(each)), each])
    return Prior(mean / mean.sum(), strength)


def fit_weights(
    mixture: Mixture, context: Context, examples: Sequence[Example], random: np.random.Generator
) -> Mixture:
    """Fit the gate or the prior of one context, starting from the present one if there is one."""
    if not mixture.config.gated:
        held_out = HeldOut(mixture, context, examples)
        prior = held_out.with_best_strength(held_out.fit_mean(mixture, mixture.priors.get(context)))
        return replace(mixture, priors=mixture.priors | {context: prior})
    inputs, probabilities = [], []
    for example in examples:
        state = ConversationState(mixture, context, example.timeline)
        for part, queries, _ in state.chunks(example.said):
            seen, known = state.observe(example.now[part], queries), queries.word != UNKNOWN
            inputs.append(mixture.gate_inputs(seen).take(queries.history[known]))
            probabilities.append(mixture.probabilities(seen)[known])
    joined = GateInputs.join(inputs)
    start = mixture.gates.get(context) or initial_gate(STATICS, joined.totals.shape[1], joined.vectors.shape[1], random)
    gate = fit_gate(start, joined, np.concatenate(probabilities), random)
    return replace(mixture, gates=mixture.gates | {context: gate})


@dataclass(frozen=True)
class _Observed:
    state: ConversationState
    now: np.ndarray
    said: Observation


class HeldOut:
    """Examples under one of the paper's kinds, counted once, so that weights and smoothing can be tried quickly."""

    def __init__(self, mixture: Mixture, context: Context, examples: Sequence[Example]) -> None:
        self.mixture = replace(mixture, priors={context: flat_prior(mixture)})
        self.conversations = []
        for example in examples:
            state = ConversationState(self.mixture, context, example.timeline)
            self.conversations.append(_Observed(state, example.now, state.observe(example.now, example.said)))

    def fit_mean(self, mixture: Mixture, start: Prior | None = None, rounds: int = 30) -> Prior:
        """The weights that are likeliest for all speakers together, by EM."""
        probabilities = [self._known(mixture, each.said) for each in self.conversations]
        prior = Prior((start or flat_prior(mixture)).mean, np.inf)
        own = np.eye(SPEAKER_SLOTS, dtype=bool)
        each_speaker = flat_prior(mixture).mean[:, 1] > 0
        for _ in range(rounds):
            evidence = no_evidence(prior)
            for each, components in zip(self.conversations, probabilities, strict=True):
                self._weights(prior, evidence, each, each.now, components, each.said.queries)
            others = evidence[~own].sum(axis=0) * each_speaker
            mean = np.column_stack([evidence.sum(axis=(0, 1)) - others + 1e-3, others + 1e-3 * each_speaker])
            mean[BASE, 0] += 1  # so that a tiny held-out text cannot switch the base LM off
            prior = Prior(mean / mean.sum(), np.inf)
        return prior

    def cost(self, mixture: Mixture, prior: Prior) -> float:
        """Of all the words, under the prior's mean."""
        total = 0.0
        for each in self.conversations:
            components = self._known(mixture, each.said)
            weights = self._weights(prior, no_evidence(prior), each, each.now, components, each.said.queries)
            total += _cost(components, weights, each.said.queries)
        return total

    def with_best_strength(self, prior: Prior) -> Prior:
        """How many words of a speaker it should take to outweigh the prior."""
        costs = np.zeros(len(PRIOR_STRENGTHS))
        for each in self.conversations:
            heard, places = each.state.timeline.heard, np.arange(len(each.state.timeline))
            spoken = Queries.of_sentences(heard.words, heard.first_word, self.mixture.end)
            evidence = self._known(self.mixture, each.state.observe(places, spoken))
            components = self._known(self.mixture, each.said)
            for i, strength in enumerate(PRIOR_STRENGTHS):
                weights = self._weights(Prior(prior.mean, strength), no_evidence(prior), each, places, evidence, spoken)
                costs[i] += _cost(components, weights[each.now], each.said.queries)
        return Prior(prior.mean, PRIOR_STRENGTHS[costs.argmin()])

    def fit_smoothing(self, prior: Prior) -> tuple[Mixture, Prior]:
        """Each strength in turn, moved along a grid for as long as that helps."""
        best = self.mixture
        assert best.strengths is not None
        least = self.cost(best, prior)
        for cell in np.ndindex(best.config.order, 1 + best.config.has_act_words):
            for step in (1, -1):
                while best.strengths is not None:
                    place = int(np.abs(np.array(SMOOTHING_STRENGTHS) - best.strengths[cell]).argmin()) + step
                    if not 0 <= place < len(SMOOTHING_STRENGTHS):
                        break
                    strengths = best.strengths.copy()
                    strengths[cell] = SMOOTHING_STRENGTHS[place]
                    mixture = replace(best, strengths=strengths)
                    refitted = self.fit_mean(mixture, prior, rounds=3)
                    if (cost := self.cost(mixture, refitted)) >= least:
                        break
                    best, prior, least = mixture, refitted, cost
        return best, prior

    @staticmethod
    def _known(mixture: Mixture, seen: Observation) -> np.ndarray:
        """Component probabilities, with zeros for unknown words, which so count for nothing."""
        return mixture.probabilities(seen) * (seen.queries.word != UNKNOWN)[:, None]

    @staticmethod
    def _weights(
        prior: Prior, evidence: np.ndarray, each: _Observed, now: np.ndarray, components: np.ndarray, queries: Queries
    ) -> np.ndarray:
        state = each.state
        slot = state.timeline.who["speaker"][now] % SPEAKER_SLOTS
        return adapt(prior, evidence, state.columns, slot, state.present(now), components, queries.first_query)


def _cost(components: np.ndarray, weights: np.ndarray, queries: Queries) -> float:
    known = np.flatnonzero(queries.word != UNKNOWN).astype(np.int32)
    return -float(np.log(dots(components, weights, known, queries.utterance[queries.history[known]])).sum(dtype=float))
