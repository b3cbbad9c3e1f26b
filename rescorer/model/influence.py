"""Who takes up whose words: the paper's influence model, fitted to each finished conversation."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from rescorer.conversation.corpus import Corpus, Names
from rescorer.conversation.punctuation import strip_punctuation
from rescorer.lm.caches import SPEAKER_SLOTS
from rescorer.lm.mixture import Mixture
from rescorer.lm.schedule import Schedule
from rescorer.lm.state import ConversationState
from rescorer.lm.timeline import Timeline
from rescorer.lm.tokeniser import Tokeniser
from rescorer.model.model import Model
from rescorer.model.training import influence_mixture
from rescorer.progress import progress
from rescorer.queries import UNKNOWN, Queries

THE_REST = "(the rest)"
_COMMON = 100  # so many of the base LM's likeliest words are in every cache, and are nobody's to take
_LISTED = 8  # words of an uptake
_MOST_ROUNDS, _SETTLED = 500, 1e-5


@dataclass(frozen=True)
class Uptake:
    """The words that one speaker more likely than not took from another."""

    speaker: str
    source: str
    words: dict[str, int]  # how often each; the most frequent first

    @property
    def summary(self) -> str:
        listed = [word if count == 1 else f"{word} ({count})" for word, count in self.words.items()]
        return ", ".join(listed[:_LISTED] + ["…"] * (len(listed) > _LISTED))


@dataclass(frozen=True)
class Influence:
    conversation: str
    speakers: list[str]  # as they first appear
    matrix: np.ndarray  # [n, m]: the share of speaker n's words that is put down to speaker m's recent words
    words: np.ndarray  # for each speaker: how many words the shares are of
    oovs: int  # words left out because the base LM lacks them
    taken_up: list[Uptake] = field(default_factory=list)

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
    text, tokeniser, results = corpus.transcripts, Tokeniser(model.vocabulary.tokens), []
    tokeniser.learn(text.words)
    common = np.argsort(mixture.base.unigram_costs(), kind="stable")[:_COMMON]
    spellings = Names.of([strip_punctuation(word).lower() for word in text.words])
    for rows, (timeline, said) in progress(conversations, "influence", len(schedule.rows)):
        timeline, speakers = _in_slots(timeline, corpus.speaker.take(rows).tolist())
        slot = timeline.who["speaker"]
        speaker = np.where(said.word == UNKNOWN, -1, slot[said.utterance[said.history]])
        matrix, taken_from = _shares(mixture, timeline, said, speaker, len(speakers))
        words, spoken = np.bincount(speaker[speaker >= 0], minlength=len(speakers)), text.take(rows)
        word_of_token = np.repeat(np.arange(len(spoken.ids)), tokeniser.lengths[spoken.ids])
        taken = np.unique(np.c_[word_of_token, taken_from][(taken_from >= 0) & ~np.isin(said.word, common)], axis=0)
        taken_up = _uptakes(spellings.take(spoken.ids).tolist(), slot.repeat(spoken.lengths), taken, speakers)
        oovs = int(np.count_nonzero(said.word == UNKNOWN))
        results.append(Influence(corpus.conversation[rows[0]], speakers, matrix, words, oovs, taken_up))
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


def _shares(
    mixture: Mixture, timeline: Timeline, said: Queries, speaker: np.ndarray, speakers: int
) -> tuple[np.ndarray, np.ndarray]:
    """The matrix, and for each token the speaker whom it was more likely than not taken from, or -1."""
    state = ConversationState(mixture, "past", timeline)
    seen, caches = state.observe(np.arange(len(timeline)), said), state.columns.slot >= 0
    components = mixture.probabilities(seen, state.columns)
    # A thin cache leans on the base LM. What it predicts in that way was not taken from its speaker.
    without_base = replace(seen, base_probability=np.zeros_like(seen.base_probability))
    repeated = mixture.probabilities(without_base, state.columns)[:, caches]
    matrix, taken_from = np.zeros((speakers, speakers)), np.full(len(speaker), -1)
    prior_words = np.where(caches, 1 / speakers, 1.0)
    for n in np.unique(speaker[speaker >= 0]):
        spoken = components[speaker == n]
        weights = fitted_weights(spoken, prior_words)
        posterior = weights[caches] * repeated[speaker == n] / (spoken @ weights)[:, None]
        matrix[n] = posterior.mean(axis=0)
        taken_from[speaker == n] = np.where(posterior.max(axis=1) > 0.5, posterior.argmax(axis=1), -1)
    return matrix, taken_from


def _uptakes(words: list[str], speaker: np.ndarray, taken: np.ndarray, names: list[str]) -> list[Uptake]:
    """`taken` has rows of a word's index and its source. Where a model reads pieces, a shared piece is not enough."""
    said = set(zip(speaker.tolist(), words, strict=True))
    counts: dict[tuple[int, int], Counter[str]] = {}
    for word, source in taken.tolist():
        if source != speaker[word] and (source, words[word]) in said:
            counts.setdefault((speaker[word], source), Counter())[words[word]] += 1
    return [Uptake(names[n], names[m], dict(counts[n, m].most_common())) for n, m in sorted(counts)]
