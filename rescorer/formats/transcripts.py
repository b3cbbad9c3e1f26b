"""Hypotheses from any corpus or decode: as a corpus of their own, or paired with references."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.conversation.marks import scored_rows
from rescorer.conversation.timed_words import TimedWords
from rescorer.conversation.who_and_when import Listing, arrange
from rescorer.errors import InputError, examples
from rescorer.formats.columns import read_plain, split_lines
from rescorer.formats.corpora import HEAD, format_of, read_corpus, read_listing, read_user_map
from rescorer.formats.files import open_bytes
from rescorer.formats.json_files import read_json_records
from rescorer.formats.nist import read_ctm
from rescorer.metrics.pairing import Paired, pair_by_id, pair_by_recording, pair_by_speaker, pair_by_time

if TYPE_CHECKING:
    from rescorer.formats.decodes import Decode

log = logging.getLogger(__name__)

_WITH_ACOUSTIC_COSTS = ("lat.*.gz", "ac_cost*", "acwt*", "archives.*", "*.slf*", "*.lat*", "*.nbest*", "*.score*")
_SAME_TIME = 0.05  # seconds
_NUMBER = re.compile(r'(?:^-|[\s,;=|"(][-+−]?)\.?\d')
_SCORE_CELL = re.compile(r'[\t;,] *"?[-+−]?[\d.][-+\d.eE]*"?[\s;,]*$')


@dataclass(frozen=True)
class Hypotheses:
    """Where they are: a corpus, a directory that holds best.txt, or whatever `open_decode` takes."""

    source: Path | str
    symbols: list[str] | None = None  # words.txt, for lattices
    acoustic_scale: float | None = None  # if given, a directory's lattices or lists are read in place of its best.txt

    def as_corpus(self, data: Path | None = None, utt2conv: Path | None = None, utt2spk: Path | None = None) -> Corpus:
        """Who spoke when comes from `data`, else from the hypotheses' own file, else from their ids."""
        path = self.corpus_path()
        placed = read_corpus(data, text=False, utt2conv=utt2conv, utt2spk=utt2spk) if data else None
        if path and path.is_dir():
            corpus = read_corpus(path, utt2conv=utt2conv, utt2spk=utt2spk)
        else:
            given = self._read(path, placed, marks=False)
            listing = given.utterances() if isinstance(given, TimedWords) else given
            corpus = arrange(listing) if placed else arrange(listing, read_user_map(utt2conv), read_user_map(utt2spk))
        if placed is None:
            return corpus
        paired = pair_by_id(placed.keys, corpus.keys, corpus.transcripts)
        if paired.unknown:
            raise InputError(f"{data} lacks the utterances {examples(paired.unknown)}; give the data that was decoded")
        return replace(placed, text=paired.text).take(np.flatnonzero(~paired.missing))

    def paired_with(self, references: Corpus) -> Paired:
        """The hypothesis for each reference."""
        path = self.corpus_path()
        given = self._read(path / "text" if path and path.is_dir() else path, references, marks=True)
        try:
            paired = _pair(references, given)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from None
        if _are_numbers(paired.text.words) and not _are_numbers(references.transcripts.words, share=0.1):
            raise InputError(
                f"{self.source}: its words are all numbers; spell them with utils/int2sym.pl -f 2- words.txt"
            )
        if paired.unknown:
            count, names = len(paired.unknown), examples(paired.unknown)
            log.warning("%s: %d without a reference are not scored: %s", self.source, count, names)
        return paired

    def corpus_path(self) -> Path | None:
        """The corpus file or data directory that holds them, or None for a decode."""
        path = Path(self.source)
        if (path / "best.txt").is_file():
            is_read_anew = self.acoustic_scale and any(any(path.glob(names)) for names in _WITH_ACOUSTIC_COSTS)
            return None if is_read_anew else path / "best.txt"
        if path.is_dir():
            has_costs = any(any(path.glob(costs)) for costs in ("*_cost*", "acwt*", "lmwt.*"))
            return path if (path / "text").exists() and not has_costs else None
        return path if path.exists() and not _is_decode(path) else None

    def _read(self, path: Path | None, known: Corpus | None, marks: bool) -> Listing | TimedWords:
        given: Listing | TimedWords
        if path is None:
            given = self._best_of_decode(known)
        elif format_of(path, data := read_plain(path)) == "ctm":
            given = read_ctm(path, data)
        else:
            given = read_listing(path, data, word_starts=True, marks=marks, recognised=True)
        if not len(given.start):
            raise InputError(f"{self.source}: holds no hypotheses; check that the decode finished")
        return given

    def _best_of_decode(self, known: Corpus | None) -> Listing:
        from rescorer.formats.best_hypotheses import best_hypotheses
        from rescorer.formats.decodes import open_decode

        with open_decode(self.source, self.symbols) as decode:
            if known:
                decode.take_ids_from(known)
            keys, text = best_hypotheses(decode, self.acoustic_scale)
            return replace(listing_of(decode, keys), text=text)


def listing_of(decode: "Decode", keys: list[str]) -> Listing:
    """Who spoke when, as far as a decode with these ids says so itself. Only JSON lists have fields for that."""
    from rescorer.formats.decodes.json_lists import JsonLists

    if isinstance(decode, JsonLists):
        listing = read_listing(decode.path, read_plain(decode.path), text=False)
        if listing.keys == keys:
            return listing
    return Listing.of_ids(keys)


def _head(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(HEAD + 1)


def format_of_file(path: Path) -> str | None:
    return format_of(path, _head(path)) if path.is_file() else None


def _is_decode(path: Path) -> bool:
    """The readers of decodes are slow to import, so they are asked only about what may be one."""
    form = format_of_file(path)
    if form is None or ".ctm" in path.suffixes or ".stm" in path.suffixes:
        return False
    if form == "json":
        from rescorer.formats.json_segments import find_lists

        return bool(find_lists(read_json_records(path)))
    head = _head(path)
    lines = [line for line in split_lines(head)[:200] if re.search(r"\S[\s,;]+\S", line)]
    has_scores = sum(bool(_NUMBER.search(line)) for line in lines) > len(lines) / 2
    if not (has_scores or form == "table" or b"\0" in head):
        return False
    from rescorer.formats.decodes.recognise import recognise_format

    kind = recognise_format(path)
    if (form, kind) == ("text", "nemo"):  # that goes by the first line, which may be "u1 it costs 1,000"
        return sum(bool(_SCORE_CELL.search(line)) for line in lines) > len(lines) / 2
    if form != "table" or kind is None:
        return kind is not None
    try:  # a corpus table may have a column of confidences, but no id twice
        read_listing(path, read_plain(path))
    except InputError:
        return kind == "table" or path.suffix.lower() in (".csv", ".tsv") and kind == "nemo"
    return False


def _pair(references: Corpus, given: Listing | TimedWords) -> Paired:
    if isinstance(given, TimedWords):
        return pair_by_time(references, given)
    if given.keys is not None and given.text is not None and not _merely_numbered(given, references):
        # Segments that name their speakers, and whole recordings, can do without ids that match.
        if not set(references.keys).isdisjoint(given.keys):
            return pair_by_id(references.keys, given.keys, given.text)
        if references.recording and not set(references.recording.names).isdisjoint(given.keys):
            return pair_by_recording(references, references.recording, given.keys, given.text)
        if given.speaker is None:
            return pair_by_id(references.keys, given.keys, given.text)
    if given.title and given.conversation is None and len(references.conversations()) == 1:
        given = replace(given, title=references.conversation[0])  # a file's name need not be its conversation's
    hypotheses = arrange(given)
    return pair_by_speaker(references, hypotheses.take(scored_rows(hypotheses.transcripts)))


def _merely_numbered(given: Listing, references: Corpus) -> bool:
    """Whisper numbers its segments from 0, however it cuts them."""
    keys = given.keys or ()
    if not given.title or not all(map(str.isdigit, keys)):
        return False
    rows = {key: row for row, key in enumerate(references.keys)}
    shared = [row for row, key in enumerate(keys) if key in rows]
    theirs = [rows[keys[row]] for row in shared]
    shifts = np.r_[given.start[shared] - references.start[theirs], given.end[shared] - references.end[theirs]]
    return not shared or bool((abs(shifts) > _SAME_TIME).any())


def _are_numbers(words: list[str], share: float = 1) -> bool:
    return bool(words) and sum(map(str.isdigit, words)) >= share * len(words)


def check_not_swapped(reference: Path, hypothesis: Path) -> None:
    def is_decode(path: Path) -> bool:
        return path.name == "best.txt" or (path / "best.txt").exists() or ".ctm" in path.suffixes

    def is_truth(path: Path) -> bool:
        directory = path.parent if path.name == "text" else path
        is_data = (directory / "text").exists() and any((directory / name).exists() for name in ("utt2spk", "segments"))
        return not is_decode(path) and (is_data or path.name == "stm" or ".stm" in path.suffixes)

    if is_truth(hypothesis) and (is_decode(reference) or hypothesis.is_dir() and not is_truth(reference)):
        raise InputError(f"{hypothesis} looks like references, and {reference} like hypotheses; swap the arguments")
