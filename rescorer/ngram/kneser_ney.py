"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998), with the choices of KenLM's lmplz."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rescorer.errors import InputError
from rescorer.ngram.automaton import MAX_ORDER
from rescorer.ngram.backoff import BOS, EOS, NOT_WORDS, UNKNOWN_WORDS, ZERO_PROBABILITY_COST, BackoffLM
from rescorer.ngram.trie import Level, extend, from_levels
from rescorer.text import Text, offsets_of

log = logging.getLogger(__name__)

FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])  # for counts of 0, 1, 2, and 3 or more
_UNK, _BOS, _EOS = range(3)


class _Counts(NamedTuple):
    """The n-grams of one order. Without its last word, or its first, each is an n-gram of the order below."""

    histories: np.ndarray
    suffixes: np.ndarray
    words: np.ndarray
    counts: np.ndarray
    occurrences: np.ndarray


def estimate(text: Text, order: int, vocabulary: Sequence[str] | None = None, prune_from: int = 0) -> BackoffLM:
    """A model of the rows as sentences, over their words, those of `vocabulary`, and <unk>.

    From the order `prune_from` up, if that is 2 or more, n-grams that occur once are left out, as by lmplz's --prune.
    """
    if not 1 <= order <= MAX_ORDER:
        raise InputError(f"an n-gram model cannot have order {order}; choose one from 1 to {MAX_ORDER}")
    if not len(text):
        raise InputError("there is no text to estimate an n-gram model from; give at least one utterance")
    words, tokens = _tokens(text, vocabulary or ())
    levels: list[Level] = []
    kept: list[np.ndarray | None] = []
    probabilities = np.array([1 / (len(words) - 1)])  # below the unigrams, every word but <s> is equally likely
    for n, ngrams in enumerate(_adjusted_counts(tokens, order, len(words)), 1):
        discounts = _discounts(ngrams.counts, n)[np.minimum(ngrams.counts, 3)]
        kept.append(ngrams.occurrences > 1 if 1 < prune_from <= n else None)
        if kept[-1] is not None:
            discounts = np.where(kept[-1], discounts, ngrams.counts)
        totals = np.bincount(ngrams.histories, ngrams.counts, len(probabilities))
        freed = np.bincount(ngrams.histories, discounts, len(probabilities))
        if levels:
            backoff = np.divide(freed, totals, out=np.ones(len(totals)), where=totals > 0)
            levels[-1].backoff_costs[:] = -np.log(backoff)
        shares = ngrams.counts - discounts + freed[ngrams.histories] * probabilities[ngrams.suffixes]
        probabilities = shares / totals[ngrams.histories]
        costs = -np.log(probabilities)
        levels.append(Level(ngrams.histories, ngrams.words, costs, np.zeros(len(costs), np.float32)))
    levels[0].costs[_BOS] = ZERO_PROBABILITY_COST
    for n, own in enumerate(kept):
        if own is not None:
            level, above = Level(*(column[own] for column in levels[n])), kept[n - 1]
            levels[n] = level if above is None else level._replace(histories=offsets_of(above)[level.histories])
    return from_levels(words, levels, _UNK)


def _tokens(text: Text, vocabulary: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The model's words, and the text as one stream of their ids with each row between <s> and </s>."""
    used = np.flatnonzero(np.bincount(text.ids, minlength=len(text.words))).tolist()
    spoken = {text.words[i] for i in used}.union(vocabulary) - {"", EOS, *NOT_WORDS}
    unk = next((word for word in UNKNOWN_WORDS if word in spoken), UNKNOWN_WORDS[0])
    words = [unk, BOS, EOS, *sorted(spoken - {unk})]
    index = {word: i for i, word in enumerate(words) if word in spoken}
    ids = np.array([index.get(word, -1) for word in text.words], np.int32)[text.ids]
    # Text prepared for other toolkits may have its own sentence markers, which must not count twice.
    offsets = offsets_of(ids >= 0)[text.offsets] + 2 * np.arange(len(text) + 1)
    tokens = np.zeros(offsets[-1], np.int32)
    tokens[offsets[:-1]], tokens[offsets[1:] - 1] = _BOS, _EOS
    tokens[tokens == 0] = ids[ids >= 0]
    return words, tokens


def _adjusted_counts(tokens: np.ndarray, order: int, size: int) -> list[_Counts]:
    """Below the top order, an n-gram counts once for each distinct word before it, unless it starts a sentence."""
    zeros = np.zeros(size, np.int32)
    orders = [_Counts(zeros, zeros, np.arange(size, dtype=np.int32), np.bincount(tokens, minlength=size), zeros)]
    orders[0].counts[_BOS] = 0
    ends, nodes = np.arange(len(tokens)), tokens.copy()  # where the n-grams of this order end, and which they are
    for _ in range(1, order):
        ends = ends[tokens[ends] != _EOS] + 1
        histories, words, longer = extend(nodes[ends - 1], tokens[ends], size)
        suffixes = np.empty(len(words), np.int32)
        suffixes[longer] = nodes[ends]
        nodes[ends] = longer
        words_before = np.bincount(suffixes, minlength=len(orders[-1].counts))
        np.copyto(orders[-1].counts, words_before, where=words_before > 0)
        counts = np.bincount(longer, minlength=len(words))
        orders.append(_Counts(histories, suffixes, words, counts, counts.astype(np.int32)))
    return orders


def _discounts(counts: np.ndarray, order: int) -> np.ndarray:
    having = np.bincount(np.minimum(counts, 5), minlength=6)
    if having[1:4].all():
        count = np.arange(1, 4)
        discounts = count - (count + 1) * having[1] / (having[1] + 2 * having[2]) * having[2:5] / having[1:4]
        if (discounts > 0).all():
            return np.append(0, discounts)
    log.debug("too little text to estimate the discounts of %d-grams; using fixed ones", order)
    return FALLBACK_DISCOUNTS
