"""Each utterance's best words, with the input's times and with confidences."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.conversation.segments import Word
from rescorer.formats.best_hypotheses import sentence
from rescorer.formats.columns import read_plain
from rescorer.formats.corpora import format_of, read_listing
from rescorer.formats.decodes import Batch
from rescorer.formats.decodes.json_lists import JsonLists
from rescorer.formats.json_files import read_json_records
from rescorer.formats.json_segments import segment_records, timed_words
from rescorer.formats.word_times import arc_times, path_words, timed_hypotheses
from rescorer.lattice.lattices import EPSILON
from rescorer.lattice.paths import best_paths
from rescorer.lm.tokeniser import WORD_START
from rescorer.progress import progress
from rescorer.rescoring.conversations import gather
from rescorer.rescoring.passes import Passes
from rescorer.rescoring.rescorer import Result
from rescorer.transcripts.confidence import confidences
from rescorer.transcripts.timing import Heard, with_times_of


def rescored(passes: Passes, frame_shift: float) -> dict[str, Heard]:
    decode, heard = passes.decode, {}
    parts, listed = range(1, decode.parts + 1), timed_hypotheses(decode, frame_shift)
    states = passes.states(gather(map(passes.count, progress(parts, "first pass"))))
    for part in progress(parts, "rescoring"):
        for batch, result in passes.results(part, states):
            for key, best in zip(batch.keys, _best(passes, batch, result, frame_shift), strict=True):
                words = with_times_of(best.words, next(listed, []))
                heard[key] = replace(best, words=words, on_recording_clock=isinstance(decode, JsonLists))
    return heard


def as_written(path: Path, corpus: Corpus) -> dict[str, Heard]:
    """For a file with one hypothesis each. Whisper's segments may have word times and confidences of their own."""
    timed, text, heard = _whisper_words(path), corpus.transcripts, {}
    starts = np.full(len(text.ids), np.nan) if corpus.word_starts is None else corpus.word_starts
    for key, texts, own in zip(corpus.keys, text, np.split(starts, text.offsets[1:-1]), strict=True):
        words = [Word(word, None if math.isnan(at) else at) for word, at in zip(texts, own.tolist(), strict=True)]
        heard[key] = Heard(with_times_of(words, [timed[key]] if timed.get(key) else []), on_recording_clock=True)
    return heard


def _whisper_words(path: Path) -> dict[str, list[Word]]:
    if not path.is_file() or format_of(path, data := read_plain(path)) != "json":
        return {}
    records = read_json_records(path, data)
    keys = read_listing(path, data, text=False).ids()
    return dict(zip(keys, map(timed_words, segment_records(records) or records), strict=True))


def _best(passes: Passes, batch: Batch, result: Result, frame_shift: float) -> Iterator[Heard]:
    arcs, offsets = best_paths(result.rescored.lattices, result.rescored.totals)
    sure = confidences(result, passes.rescorer.weights, arcs, offsets)
    times, origins = arc_times(batch, frame_shift), result.rescored.origin[arcs]
    is_symbol = batch.lattices.label[origins] > EPSILON
    for first, stop in pairwise(offsets.tolist()):
        path, own = origins[first:stop], sure[first:stop][is_symbol[first:stop]].tolist()
        words = [
            Word(word.text, word.start, word.end, None if math.isnan(confidence) else confidence)
            for word, confidence in zip(path_words(batch, times, path), own, strict=True)
        ]
        if WORD_START in "".join(texts := [word.text for word in words]):
            pieces = [word._replace(text=word.text.replace(WORD_START, "")) for word in words]
            words = with_times_of(list(map(Word, sentence(texts).split())), [pieces])
        duration = times[1, path[-1]] if len(path) else math.nan
        yield Heard(words, float(duration) if duration > 0 else None)
