"""Where each kind of recogniser output keeps its word times."""

import math
from collections.abc import Iterator

import numpy as np

from rescorer.conversation.segments import Word
from rescorer.errors import InputError
from rescorer.formats.decodes import Batch, Decode
from rescorer.formats.decodes import kaldi_entries as layout
from rescorer.formats.decodes.json_lists import JsonLists
from rescorer.formats.decodes.kaldi_entries import KaldiBatch
from rescorer.formats.decodes.kaldi_nbest_archive import NbestArchive
from rescorer.formats.decodes.slf import SlfBatch
from rescorer.formats.decodes.srilm import SrilmLists
from rescorer.formats.files import read_text
from rescorer.formats.json_files import read_json_records
from rescorer.formats.json_segments import find_lists, timed_words
from rescorer.lattice.lattices import END, EPSILON
from rescorer.lattice.paths import prefix_costs
from rescorer.text import offsets_of

FRAME_SHIFT = 0.01  # seconds


def frame_shift_of(decode: Decode) -> float:
    """As in Kaldi's scripts, a file in the model's directory may change it. That holds the decode's directory."""
    place = decode.inputs[0].absolute()
    directory = place if place.is_dir() else place.parent
    for folder in (directory, directory.resolve().parent):
        for name, unit in (("frame_shift", 1), ("frame_subsampling_factor", FRAME_SHIFT)):
            if (path := folder / name).is_file():
                text = read_text(path).strip()
                if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 100:
                    raise InputError(f"{path}: {text[:20]!r} is not a positive number; mend it, or give --frame-shift")
                return float(text) * unit
    return FRAME_SHIFT


def arc_times(batch: Batch, frame_shift: float) -> np.ndarray:
    """[start or end, arc] in seconds, and NaN where unknown. A Kaldi END arc ends where the audio does."""
    if isinstance(batch, KaldiBatch):
        return _frames(batch) * frame_shift
    return batch.arc_times() if isinstance(batch, SlfBatch) else np.full((2, len(batch.lattices.label)), np.nan)


def path_words(batch: Batch, times: np.ndarray, arcs: np.ndarray) -> list[Word]:
    """The symbols along a path, with the times of `arc_times`."""
    labels, (starts, ends) = batch.lattices.label[arcs].tolist(), times[:, arcs].tolist()
    words = [
        Word(batch.symbols[label], *(None if math.isnan(time) else time for time in span))
        for label, *span in zip(labels, starts, ends, strict=True)
        if label > EPSILON
    ]
    if words and ends[-1] > starts[-1]:  # unless a lattice is word-aligned, its last word runs into the final weight
        words[-1] = words[-1]._replace(end=ends[-1])
    return words


def timed_hypotheses(decode: Decode, frame_shift: float) -> Iterator[list[list[Word]]]:
    """For each n-best list in turn, the hypotheses that have word times. Nothing, for a format without any."""
    if isinstance(decode, JsonLists):
        for found in find_lists(read_json_records(decode.path)):
            yield list(filter(None, map(timed_words, [*found.hypotheses, found.record])))
    elif isinstance(decode, SrilmLists):
        yield from decode.timed_hypotheses()
    elif isinstance(decode, NbestArchive):
        lists: dict[str, list[list[Word]]] = {}
        for batch in decode.archive.entries():
            times, offsets = arc_times(batch, frame_shift), batch.lattices.arc_offsets
            for key, first, stop in zip(batch.keys, offsets, offsets[1:], strict=False):
                lists.setdefault(key.rpartition("-")[0], []).append(path_words(batch, times, np.arange(first, stop)))
        yield from lists.values()


def _frames(batch: KaldiBatch) -> np.ndarray:
    """An arc has a transition-id for each frame."""
    lattices, (begin, end) = batch.lattices, batch.arcs[layout.IDS_BEGIN : layout.IDS_END + 1, batch.order]
    if batch.is_text:
        joints = np.flatnonzero(batch.data == ord("_"))
        is_zero = (end - begin == 1) & (batch.data.take(begin, mode="clip") == ord("0"))  # a plain lattice's epsilon
        frames = (joints.searchsorted(end) - joints.searchsorted(begin) + 1) * ((end > begin) & ~is_zero)
    else:
        frames = (end - begin) // 4
    through, offsets = prefix_costs(lattices, frames.astype(float)), lattices.arc_offsets
    times, sizes = np.stack([through - frames, through]), np.diff(offsets)
    is_plain = (batch.entries[layout.FORM, : len(lattices)] & layout.PLAIN > 0).repeat(sizes)
    times[1, is_plain & (lattices.label != END)] = np.nan  # its arcs are single frames, so a word lasts until the next
    times[:, (np.diff(offsets_of(frames)[offsets]) == 0).repeat(sizes)] = np.nan
    return times
