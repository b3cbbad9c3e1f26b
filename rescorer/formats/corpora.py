"""One way in for every corpus format."""

import re
from dataclasses import replace
from pathlib import Path

from rescorer.conversation.corpus import Corpus
from rescorer.conversation.who_and_when import Listing, UserMap, arrange
from rescorer.errors import InputError
from rescorer.formats.columns import read_plain, split_lines, split_words
from rescorer.formats.data_dir import read_data_dir, read_kaldi_text
from rescorer.formats.keyed_text import read_map
from rescorer.formats.nist import TRN_LINE, read_ctm, read_stm, read_trn
from rescorer.formats.table import has_header, read_table

HEAD = 1 << 16  # the bytes that decide a file's format
_NUMBER = re.compile(r"-?\d+([.,]\d*)?|\*|NA")


def read_corpus(
    path: Path | str,
    *,
    text: bool = True,
    utt2conv: Path | str | None = None,
    utt2spk: Path | str | None = None,
    word_starts: bool = False,
    marks: bool = False,
) -> Corpus:
    """Read a Kaldi data directory or a corpus file. Log its `notes`: they say how who and when were decided.

    Without `text`, a data directory's transcripts are never opened. `word_starts` reads a table's column of that
    name. `marks` is for references: it keeps the optional words, choices and unscored stretches of STM and trn.
    """
    path = Path(path)
    if utt2conv is None and (path / "utt2conv").exists():
        utt2conv = path / "utt2conv"
    conversations, speakers = read_user_map(utt2conv), read_user_map(utt2spk)
    if path.is_dir():
        user = conversations or speakers
        listing = read_data_dir(path, text, list(user.values) if user else ())
    else:
        listing = read_listing(path, read_plain(path), text=text, word_starts=word_starts, marks=marks)
    if not len(listing.start):
        raise InputError(f"{path}: holds no utterances; check the path")
    return arrange(listing if text else replace(listing, text=None, word_starts=None), conversations, speakers)


def read_user_map(path: Path | str | None) -> UserMap | None:
    return UserMap(str(path), read_map(Path(path))) if path else None


def read_listing(
    path: Path, data: bytes, text: bool = True, word_starts: bool = False, marks: bool = False, recognised: bool = False
) -> Listing:
    match format_of(path, data):
        case "json":
            from rescorer.formats.json_segments import read_json_segments  # it loads the readers of decodes

            return read_json_segments(path, data, text, recognised)
        case "stm":
            return read_stm(path, data, marks)
        case "ctm":
            return read_ctm(path, data).utterances()
        case "trn":
            return read_trn(path, data, marks)
        case "table":
            return read_table(path, data, text, word_starts)
    return read_kaldi_text(path, data)


def format_of(path: Path, data: bytes) -> str:
    """By the file's name where that is telling, else by its first lines."""
    name = path.name.lower().removesuffix(".gz")
    if name in ("text", "best.txt"):
        return "text"
    if (ending := name.rpartition(".")[2]) in ("stm", "ctm", "json", "jsonl"):
        return ending.removesuffix("l")
    lines = split_lines(data[:HEAD])[: -1 if len(data) > HEAD else None]
    if re.match(r'\s*(\[\s*)?\{\s*"', "\n".join(lines[:5])):
        return "json"
    if has_header(lines) or ending == "csv" or ending == "tsv" and any(line.count("\t") > 1 for line in lines):
        return "table"
    rows = [row for row in map(split_words, lines[:200]) if row and not row[0].startswith(";;")]
    if not rows:
        return "text"
    # Kaldi text has a new id on each line, though its words may be numbers or end in "(uh)".
    keyed = len({row[0] for row in rows}) == len(rows)
    if not keyed or all("." in "".join(row[3:4]) for row in rows):
        if all(_has_numbers(row, 2, 3) and len(row) > 4 and (len(row) == 5 or _has_numbers(row, 5)) for row in rows):
            return "ctm"
        if all(_has_numbers(row, 3, 4) for row in rows):
            return "stm"
    closed = sum(bool(TRN_LINE.fullmatch(" ".join(row[-2:]))) for row in rows) > len(rows) * 0.9
    if closed and (ending == "trn" or not (keyed and all(re.search(r"\d", row[0]) for row in rows))):
        return "trn"
    return "text"


def _has_numbers(row: list[str], *places: int) -> bool:
    return all(place < len(row) and _NUMBER.fullmatch(row[place]) for place in places)
