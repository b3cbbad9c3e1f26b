"""Who takes up whose words: the paper's influence model, fitted to each finished conversation."""

from dataclasses import dataclass, replace

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.lm.caches import SPEAKER_SLOTS
from rescorer.lm.mixture import Mixture
from rescorer.lm.schedule import Schedule
from rescorer.lm.state import ConversationState
from rescorer.lm.timeline import Timeline
from rescorer.model.model import Model
from rescorer.model.training import influence_mixture
from rescorer.progress import progress
from rescorer.queries import UNKNOWN, Queries

THE_REST = "(the rest)"
_MOST_ROUNDS, _SETTLED = 500, 1e-5


@dataclass(frozen=True)
class Influence:
    conversation: str
    speakers: list[str]  # as they first appear
    matrix: np.ndarray  # [n, m]: the share of speaker n's words that is put down to speaker m's recent words
    words: np.ndarray  # for each speaker: how many words the shares are of
    oovs: int  # words left out because the base LM lacks them

    @property
    def general(self) -> np.ndarray:
        """The share of each speaker's words that comes from nobody."""
        return 1 - self.matrix.sum(axis=1)


def influence(model: Model, corpus: Corpus) -> list[Influence]:
    """For each conversation. Only the model's base LM is used, so any kind of model will do."""
    mixture = influence_mixture(model.mixture.base)
    # How long a speaker's utterances are is no use of words.
    mixture = replace(mixture, config=replace(mixture.config, sentence_ends=False))
    schedule = Schedule.of(corpus)
    conversations = zip(schedule.rows, schedule.transcripts(model.tokens(corpus.transcripts), None), strict=True)
    results = []
    for rows, (timeline, said) in progress(conversations, "influence", len(schedule.rows)):
        timeline, speakers = _in_slots(timeline, corpus.speaker.take(rows).tolist())
        matrix, words = _shares(mixture, timeline, said, len(speakers))
        oovs = int(np.count_nonzero(said.word == UNKNOWN))
        results.append(Influence(corpus.conversation[rows[0]], speakers, matrix, words, oovs))
    return results


def fitted_weights(components: np.ndarray, prior_words: np.ndarray) -> np.ndarray:
    """The MAP mixture weights for [word, column] probabilities, by EM; the prior is so many words for each column."""
    components = components.astype(float)
    weights = prior_words / prior_words.sum()
    for _ in range(_MOST_ROUNDS):
        explained = prior_words + weights * ((1 / (components @ weights)) @ components)
        before, weights = weights, explained / explained.sum()
        if np.abs(weights - before).max() < _SETTLED:
            break
    return weights


def _in_slots(timeline: Timeline, names: list[str]) -> tuple[Timeline, list[str]]:
    """Where there are more speakers than caches, those who say least count as one."""
    speaker = timeline.who["speaker"]
    words = np.bincount(speaker, timeline.counts.lengths)
    quiet = np.isin(speaker, np.argsort(-words, kind="stable")[SPEAKER_SLOTS - 1 :]) & (len(words) > SPEAKER_SLOTS)
    _, first, slot = np.unique(np.where(quiet, -1, speaker), return_index=True, return_inverse=True)
    who = timeline.who.copy()
    who["speaker"] = first.argsort().argsort()[slot]
    return Timeline(who, timeline.counts), [THE_REST if quiet[row] else names[row] for row in np.sort(first)]


def _shares(mixture: Mixture, timeline: Timeline, said: Queries, speakers: int) -> tuple[np.ndarray, np.ndarray]:
    state = ConversationState(mixture, "past", timeline)
    seen, caches = state.observe(np.arange(len(timeline)), said), state.columns.slot >= 0
    components = mixture.probabilities(seen, state.columns)
    # A thin cache leans on the base LM. What it predicts in that way was not taken from its speaker.
    without_base = replace(seen, base_probability=np.zeros_like(seen.base_probability))
    repeated = mixture.probabilities(without_base, state.columns)[:, caches]
    speaker = np.where(said.word == UNKNOWN, -1, timeline.who["speaker"][said.utterance[said.history]])
    matrix, words = np.zeros((speakers, speakers)), np.bincount(speaker[speaker >= 0], minlength=speakers)
    prior_words = np.where(caches, 1 / speakers, 1.0)
    for n in np.flatnonzero(words):
        spoken = components[speaker == n]
        weights = fitted_weights(spoken, prior_words)
        matrix[n] = weights[caches] * (repeated[speaker == n] / (spoken @ weights)[:, None]).mean(axis=0)
    return matrix, words
