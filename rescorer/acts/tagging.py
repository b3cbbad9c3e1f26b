"""Segmenting and tagging a whole corpus."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from rescorer.acts.grammar import Categories
from rescorer.acts.parser import Frame, fill_frame
from rescorer.acts.stream import Stream
from rescorer.acts.tagger import Tagger
from rescorer.conversation.corpus import Corpus, LazyKeys, Names
from rescorer.errors import InputError
from rescorer.progress import progress
from rescorer.text import Text, offsets_of

Segments = Literal["split", "keep", "join"]

# Short conversations are tagged together. A very long one starts afresh now and then, which bounds memory.
LEAST_WORDS, MOST_WORDS = 2000, 50_000


@dataclass(frozen=True)
class Tagged:
    corpus: Corpus  # a row an utterance, with the act found; an input row without words stays, with no act
    distributions: np.ndarray  # float32[rows, acts]; zeros for a row without words
    source: np.ndarray  # for each row, the input row that it begins in
    positions: np.ndarray  # for each word, where it is in the input's `text.ids`


def tag_corpus(
    tagger: Tagger, corpus: Corpus, segments: Segments = "split", categories: Sequence[Categories] | None = None
) -> Tagged:
    """`split` cuts rows into utterances, `keep` takes each row for one, and `join` ignores where rows begin and end.

    The corpus's own acts are never read. `categories` has an entry for each of `corpus.text.words`.
    """
    if segments not in ("split", "keep", "join"):
        raise ValueError("segments must be split, keep or join")
    text = corpus.transcripts
    ids, categories = tagger.encode(text.words), categories or _categories(tagger, text)
    closes = np.array([segments != "keep" and tagger.grammar.closes_sentence(each) for each in categories], bool)
    positions, lengths = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    distributions = [np.zeros((0, len(tagger.labels)), np.float32)]
    for first, last in progress(list(_parts(corpus)), "tagging"):
        part = corpus.take(np.arange(first, last))
        stream = Stream.of(part, tagger.clock)
        spoken = part.transcripts.ids[stream.position]
        given = stream.turn_starts() if segments == "join" else stream.opens_row
        given = given | closes[spoken[stream.previous]]  # a word without a previous one is given anyway
        heard = list(map(categories.__getitem__, spoken.tolist()))
        opens, found = tagger.analyse(stream, ids[spoken], heard, given, segments != "keep")
        entries, counts = stream.utterances(opens)
        positions.append(text.offsets[first] + stream.position[entries])
        lengths.append(counts)
        distributions.append(found)
    return _assembled(corpus, tagger.labels, *(np.concatenate(x) for x in (positions, lengths, distributions)))


def frames(tagger: Tagger, text: Text, categories: Sequence[Categories] | None = None) -> Iterator[Frame]:
    """One for each row."""
    categories, ids = categories or _categories(tagger, text), text.ids.tolist()
    for first, last in pairwise(text.offsets.tolist()):
        row = ids[first:last]
        yield fill_frame(tagger.grammar, [text.words[i] for i in row], [categories[i] for i in row])


def without_factors(corpus: Corpus) -> tuple[Corpus, list[Categories]]:
    """Take apart words that the user's tagger wrote as `word|syntax|group|meaning|role`."""
    text = corpus.transcripts
    factors = [word.rsplit("|", 4) for word in text.words]
    for each in factors:
        if len(each) < 5 or not all(each):
            raise InputError(
                f"{'|'.join(each)[:80]!r} lacks categories; write word|syntax|group|meaning|role, - for none"
            )
    plain = replace(text, words=[each[0] for each in factors])
    return replace(corpus, text=plain), [Categories(*each[1:]) for each in factors]


def _categories(tagger: Tagger, text: Text) -> list[Categories]:
    return [tagger.grammar.categories(word) for word in text.words]


def _parts(corpus: Corpus) -> Iterator[tuple[int, int]]:
    """Ranges of rows, each with some words."""
    offsets, first = corpus.transcripts.offsets, 0
    for end in (np.flatnonzero(np.diff(corpus.conversation.ids, append=-1)) + 1).tolist():
        if offsets[end] - offsets[first] < LEAST_WORDS and end < len(corpus):
            continue
        while offsets[end] > offsets[first]:
            last = min(end, offsets.searchsorted(offsets[first] + MOST_WORDS))
            yield first, last
            first = last
        first = end


def _assembled(
    corpus: Corpus, labels: list[str], positions: np.ndarray, lengths: np.ndarray, distributions: np.ndarray
) -> Tagged:
    text, ends = corpus.transcripts, lengths.cumsum()
    row_of = np.repeat(np.arange(len(corpus)), text.lengths)
    first, last, empty = positions[ends - lengths], positions[ends - 1], np.flatnonzero(text.lengths == 0)
    starts, stops = _word_times(corpus, row_of)
    source = np.concatenate([row_of[first], empty])
    start, end = np.append(starts[first], corpus.start[empty]), np.append(stops[last], corpus.end[empty])
    order = np.lexsort((np.append(first, empty), source, np.nan_to_num(start), corpus.conversation.ids[source]))

    placed = Text([], positions, offsets_of(np.append(lengths, np.zeros_like(empty)))).take(order)
    acts = np.append(distributions.argmax(axis=1), np.full(len(empty), len(labels))).astype(np.int32)
    source = source[order]
    result = Corpus(
        LazyKeys(len(source), lambda: _keys(corpus.keys, source)),
        corpus.conversation.take(source),
        corpus.speaker.take(source),
        start[order],
        np.maximum(start, end)[order],
        Text(text.words, text.ids[placed.ids], placed.offsets),
        Names([*labels, ""], acts[order]),
        None if corpus.word_starts is None else corpus.word_starts[placed.ids],
    )
    return Tagged(result, np.pad(distributions, ((0, len(empty)), (0, 0)))[order], source, placed.ids)


def _word_times(corpus: Corpus, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """When each word starts and ends. Words without times share their row's evenly."""
    text, start, end = corpus.transcripts, corpus.start[row], corpus.end[row]
    depth = np.arange(len(row)) - text.offsets[row]
    starts = start + (end - start) * depth / text.lengths[row]
    if corpus.word_starts is not None:
        starts = np.where(np.isnan(corpus.word_starts + start) | (depth == 0), starts, corpus.word_starts)
    return starts, np.where(depth + 1 == text.lengths[row], end, np.roll(starts, -1))


def _keys(keys: Sequence[str], source: np.ndarray) -> list[str]:
    """A row that stays whole keeps its key, and its parts are numbered."""
    parts, taken, made = np.bincount(source).tolist(), set(keys), []
    numbers = [0] * len(parts)
    for row in source.tolist():
        key = keys[row]
        while parts[row] > 1 and key in taken:
            numbers[row] += 1
            key = f"{keys[row]}-{numbers[row]}"
        taken.add(key)
        made.append(key)
    return made
