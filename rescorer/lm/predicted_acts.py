"""Acts from a tagger, which gives the next word's act a distribution from the words before it alone."""

import numpy as np

from rescorer.acts.tagger import CONTEXT_WORDS, Previous, Tagger
from rescorer.lm.act_schemes import Acts
from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.turns import TurnFeatures
from rescorer.queries import START, Queries

_UTTERANCES = 1024  # tagged at once, which bounds memory


class PredictedActs(Acts):
    kind = "predicted"

    def __init__(self, tagger: Tagger, words: list[str]) -> None:
        self.tagger = tagger
        ids = tagger.encode([word.removeprefix("▁") for word in words])  # most common words are single pieces
        self._tagger_id = np.append(ids, np.array([-1, 0], np.int32))  # then START and UNKNOWN

    @property
    def count(self) -> int:
        return len(self.tagger.labels)

    def of_histories(self, queries: Queries, turns: TurnFeatures) -> np.ndarray:
        spoken = np.flatnonzero(np.diff(queries.first_history))  # an empty lattice has no root
        words, own = turns.words[spoken], turns.own[spoken]
        previous = Previous(self._last(words, own), self._last(words, ~own), ~own[:, 0])
        chances = self.tagger.next_acts(queries.parent, self._tagger_id[queries.last], previous, ends=True)
        return np.ascontiguousarray(chances, np.float32)

    def of_tokens(self, counts: ExpectedCounts, turns: TurnFeatures) -> np.ndarray:
        """An act drawn from the distribution just after the best word at the token's position.

        Taking the likeliest instead would leave rare acts without counts, and waste the share that they are given.
        """
        acts = []
        for some in np.array_split(np.arange(len(counts)), len(counts) // _UTTERANCES + 1):
            part, before = counts.take(some), turns.take(some)
            best = Queries.of_sentences(part.words, part.first_word, None)
            utterance = np.arange(len(part)).repeat(part.sizes)
            after = best.first_history[utterance] + np.minimum(part.depth + 1, part.lengths[utterance])
            bounds = self.of_histories(best, before).cumsum(axis=1)[after, :-1]
            draws = _draws(np.column_stack([part.trigram, part.depth, before.words[utterance, :4]]))
            acts.append((bounds < draws[:, None]).sum(axis=1))
        return np.concatenate(acts).astype(np.int32)

    def _last(self, words: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The latest chosen words as the tagger wants them: oldest first, padded in front."""
        order = np.argsort(~chosen, axis=1, kind="stable")[:, :CONTEXT_WORDS]
        return self._tagger_id[np.take_along_axis(np.where(chosen, words, START), order, 1)[:, ::-1]]


def _draws(keys: np.ndarray) -> np.ndarray:
    """A uniform number for each row. It is a hash, so that batches, jobs and live sessions all draw the same."""
    code = np.zeros(len(keys), np.uint64)
    for column in keys.T.astype(np.uint64):
        code = (code + column + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        code ^= code >> np.uint64(29)
    return code / 2.0**64
