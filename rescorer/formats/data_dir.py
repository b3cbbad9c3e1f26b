"""Kaldi data directories, and a `text` file on its own."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rescorer.conversation.corpus import Names, take_keys
from rescorer.conversation.who_and_when import Listing
from rescorer.errors import InputError, examples
from rescorer.formats.columns import check_times
from rescorer.formats.keyed_text import cut_keyed, read_keyed

log = logging.getLogger(__name__)

LAYOUTS = {
    "segments": "utterance recording start end [channel]",
    "utt2spk": "utterance speaker",
    "utt2uniq": "utterance original",
    "utt2act": "utterance act...",
    "text": "utterance words...",
}


def read_kaldi_text(path: Path, data: bytes) -> Listing:
    keys, words = cut_keyed(path, data, LAYOUTS["text"])
    ids = keys.keys("begin each line with an id of its own, or give a table a header: conversation, speaker, text")
    return Listing.of_ids(ids, words.text())


def read_data_dir(path: Path, text: bool, known_keys: Sequence[str] = ()) -> Listing:
    """With `text`, the utterances are those that have one. Without, those of `segments` and `utt2spk`."""
    if text and not (path / "text").exists():
        raise InputError(f"{path}: no file 'text' here; give a Kaldi data directory with transcripts, or a corpus file")
    wanted = [name for name in LAYOUTS if (text or name != "text") and (path / name).exists()]
    files = {name: read_keyed(path / name, LAYOUTS[name]) for name in wanted}
    listed = [files[name][0] for name in ("segments", "utt2spk") if name in files]
    column = None  # the column that the keys come from, if they are just its cells
    if text:
        keys = (column := files["text"][0]).keys()
        if listed and len(listed[0]) > len(keys):
            log.warning("%s lacks %d utterances, which are left out", path / "text", len(listed[0]) - len(keys))
    elif listed:
        keys = (column := listed[0]).keys()
        if not listed[-1].spans.equals(column.spans):
            keys, column = list(dict.fromkeys([*keys, *listed[-1].keys()])), None
    elif not (keys := known_keys):
        raise InputError(f"{path}: no 'segments' or 'utt2spk' here; give the Kaldi data directory that was decoded")

    def rows_in(name: str) -> np.ndarray:
        """Each utterance's row in a file, or -1."""
        if column and column.spans.equals(files[name][0].spans):
            return np.arange(len(keys))
        index = {key: row for row, key in enumerate(files[name][0].keys())}
        rows = np.array([index.get(key, -1) for key in keys], np.int64)
        if index and len(keys) and (rows < 0).all():
            raise InputError(
                f"{path / name}: its ids ({examples(index)}) match none of the directory's ({examples(keys)}); "
                "make the files agree, as utils/validate_data_dir.sh asks"
            )
        if name in ("segments", "utt2spk") and (rows < 0).any():
            log.warning("%s lacks %s", path / name, examples(take_keys(keys, np.flatnonzero(rows < 0))))
        return rows

    listing = Listing.of_ids(keys, files["text"][1].text() if text else None)
    if "segments" in files:
        _, recordings, starts, ends = files["segments"]
        start, end = starts.seconds(), ends.seconds()
        end[end == -1] = np.nan  # Kaldi's "to the end of the recording"
        check_times(start, end, ends)
        rows = rows_in("segments")
        start, end = np.append(start, np.nan)[rows], np.append(end, np.nan)[rows]
        listing = _with_files(replace(listing, start=start, end=end, recording=_pick(recordings.names(), rows)), path)

    def names_in(name: str) -> Names | None:
        return _pick(files[name][1].names(), rows_in(name)) if name in files else None

    return replace(listing, utt2spk=names_in("utt2spk"), utt2uniq=names_in("utt2uniq"), act=names_in("utt2act"))


def _with_files(listing: Listing, directory: Path) -> Listing:
    path, recording = directory / "reco2file_and_channel", listing.recording
    if recording is None or not path.exists():
        return listing
    recordings, files, channels = read_keyed(path, "recording file channel")
    index = {name: row for row, name in enumerate(recordings.keys())}
    rows = np.array([index.get(name, -1) for name in recording.names], np.int64)[recording.ids]
    return replace(listing, file=_pick(files.names(), rows), channel=_pick(channels.names(), rows))


def _pick(column: Names, rows: np.ndarray) -> Names:
    """Row -1 has no name."""
    if (rows >= 0).all():
        return column.take(rows)
    return Names.of([*column.names, ""]).take(np.append(column.ids, len(column.names))[rows])
