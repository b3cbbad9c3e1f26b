"""Finding dialog acts without labels: cues are grouped by the words that follow them.

A cue is a place in the turn, together with the word that was said last.
"""

import numpy as np

from rescorer.lm.act_schemes import ClusterActs
from rescorer.lm.training_text import TrainingText

RARE_CUE = 8  # a cue seen less often takes the act of its place's rare cues as a whole
FOLLOWERS = 500  # the most frequent words are told apart, and the rest count as one
MOST_CUES = 6000
ROUNDS = 12
SMOOTHING = 20  # words of the background in each act's followers


def cluster_acts(text: TrainingText, most: int) -> dict[int, ClusterActs]:
    """A clustering for each power of two below `most`, and for `most`. Little text may give fewer acts.

    Each splits the one before it, and then moves every cue to the act under which its followers are likeliest.
    """
    columns, cells, followers = len(text.tokens.words) + 2, [], []
    for sentences, turns in text.pieces(context_words=1):
        history = sentences.history
        place, last = ClusterActs.cues(
            turns, sentences.utterance[history], sentences.depth[history], sentences.last[history]
        )
        cells.append(place * columns + last % columns)
        followers.append(sentences.word % columns)
    cell, follower = np.concatenate(cells), np.concatenate(followers)
    seen = np.bincount(cell, minlength=ClusterActs.PLACES * columns)
    frequent = np.argsort(-seen, kind="stable")[: min(np.count_nonzero(seen >= RARE_CUE), MOST_CUES)]
    cue_of = np.arange(ClusterActs.PLACES).repeat(columns)
    cue_of[frequent] = ClusterActs.PLACES + np.arange(len(frequent))

    rank = np.minimum(np.argsort(np.argsort(-np.bincount(follower, minlength=columns), kind="stable")), FOLLOWERS)
    shape = (ClusterActs.PLACES + len(frequent), FOLLOWERS + 1)
    counts = np.bincount(cue_of[cell] * shape[1] + rank[follower], minlength=shape[0] * shape[1]).reshape(shape)
    counts = counts.astype(np.float32)
    background = (counts.sum(axis=0) + 1) / (counts.sum() + counts.shape[1])

    act, clusterings = np.zeros(len(counts), np.int64), {}
    for size in (min(2**power, most) for power in range(1, (most - 1).bit_length() + 1)):
        act = _split(counts, act, size, background)
        for _ in range(ROUNDS):
            act = np.unique(_fit(counts, _pooled(counts, act), background).argmax(axis=1), return_inverse=True)[1]
        clusterings[size] = ClusterActs(act[cue_of].reshape(ClusterActs.PLACES, columns).astype(np.int32))
    return clusterings


def _pooled(counts: np.ndarray, act: np.ndarray) -> np.ndarray:
    """The followers of each act."""
    return np.eye(act.max() + 1, dtype=np.float32)[act].T @ counts


def _fit(counts: np.ndarray, followers: np.ndarray, background: np.ndarray) -> np.ndarray:
    """[cue, act]: the log-likelihood of the cue's followers under the act's."""
    smoothed = followers + SMOOTHING * background
    return counts @ np.log(smoothed / smoothed.sum(axis=1, keepdims=True)).T


def _split(counts: np.ndarray, act: np.ndarray, size: int, background: np.ndarray) -> np.ndarray:
    """Make up `size` acts. Each new one starts from the cue that all before it fit worst, so that no two are alike."""
    act = act.copy()
    own = (counts * np.log(np.maximum(counts, 1) / np.maximum(counts.sum(axis=1, keepdims=True), 1))).sum(axis=1)
    misfit = own - _fit(counts, _pooled(counts, act), background).max(axis=1)
    for new in range(act.max() + 1, min(size, len(act))):
        worst = misfit.argmax()
        misfit = np.minimum(misfit, own - _fit(counts, counts[worst, None], background)[:, 0])
        act[worst], misfit[worst] = new, -np.inf
    return act
