"""Telling the formats apart. Each one's module is imported only when it is needed, to keep start-up short."""

import os
import re
from pathlib import Path

from rescorer.errors import InputError
from rescorer.formats.decodes.base import SPECIFIER, Decode
from rescorer.formats.decodes.numbers import NUMBER
from rescorer.formats.files import open_bytes, to_text

_HEAD_BYTES = 1 << 16
# How a file begins, after blank lines and # comments. The first that matches decides.
_BEGINNINGS = {
    "json": rb'\{\s*+["}]|\[\s*+[][{]',
    "kaldi": rb"\S++(?:[ \t](?:\xd6\xfd\xb2\x7e|\0B| \[)|[ \t\r]*+\n[ \t]*+(?:\r?\n(?!NBest)|\d++(?:\s|\Z)))",
    "slf": rb"[A-Za-z]++=\S",
    "srilm": rb"NBestList[12]\.0|%b[ \t]++%b[ \t]++\d++(?:\s|\Z)" % (NUMBER, NUMBER),
    "columns": rb"\S++(?:[ \t]++%b)++[ \t]++\|" % NUMBER,
    "nemo": rb'(?:(?:[^\t\n]*+\t){1,2}|[^\t\n]*[;,]) *+"?%b"?[ \t;,]*+(?:[\r\n]|\Z)' % NUMBER,
}
_NOT_HYPOTHESES = re.compile(r"\..*|README.*|.*\.(?:log|scp|list|lst|md)|best\.txt")
_FORMATS = "Kaldi lattices or n-best files, HTK SLF, SRILM, ESPnet, NeMo or JSON"


def recognise(source: str, symbols: list[str] | None, scratch: Path) -> Decode:
    if SPECIFIER.match(source):
        return _open_specifier(source, symbols, scratch)
    path = Path(source)
    if path.is_dir():
        return _open_directory(path, symbols)
    if source == "-" or (path.exists() and not path.is_file()):
        from rescorer.formats.decodes.kaldi_specifiers import as_file

        path = as_file(source, scratch / "input")
    elif not path.exists():
        raise InputError(f"{source}: no such file or directory; name a decode directory, a file or ark:...")

    match recognise_format(path):
        case "kaldi":
            return _open_archive(source, path, [path], symbols)
        case "json":
            from rescorer.formats.decodes.json_lists import JsonLists

            return JsonLists(source, path)
        case "table":
            from rescorer.formats.decodes.table_lists import TableLists

            return TableLists(source, path)
        case "columns":
            from rescorer.formats.decodes.columns import ScoreColumns

            return ScoreColumns(source, path)
        case "nemo":
            from rescorer.formats.decodes.nemo import NemoBeams

            return NemoBeams(source, path)
        case "slf" | "srilm" as name:
            return _open_files(name, source, path, [path])
    if not (lines := _head(path).strip().splitlines()):
        raise InputError(f"{source}: the file is empty, so the step that made it failed; make it again")
    raise InputError(
        f"{source}: {to_text(lines[0])[:60]!r} does not begin like {_FORMATS}; "
        "mend that line, or check the order of the arguments"
    )


def _head(path: Path) -> bytes:
    with open_bytes(path) as file:
        return re.sub(rb"\A(?:\xef\xbb\xbf)?(?:(?:#[^\n]*+|[ \t\r]*+)\n)*+ *+", b"", file.read(_HEAD_BYTES))


def recognise_format(path: Path) -> str | None:
    head = _head(path)
    name = next((name for name, beginning in _BEGINNINGS.items() if re.match(beginning, head)), None)
    if (
        name != "json"
        and b"\0" not in head
        and re.search(rb"(?i)score|cost|prob|total|confidence|posterior|rank", head[:4096])
    ):
        from rescorer.formats.decodes.table_lists import lists_header

        if lists_header(to_text(head).splitlines()):  # a title above it can look like anything
            return "table"
    return name


def _open_specifier(source: str, symbols: list[str] | None, scratch: Path) -> Decode:
    from rescorer.formats.decodes import kaldi_specifiers as specifiers

    specifier = specifiers.Specifier.parse(source)
    if specifier.ark and specifier.scp:
        raise InputError(f"{source}: ark,scp is for writing; read ark:FILE or scp:FILE")
    place = str(specifier.ark or specifier.scp)
    path = specifiers.as_file(place, scratch / "input")
    inputs = [path, *specifiers.files_read_by(re.sub(r":\d+$", "", place))]
    if specifier.scp:
        script, path = specifiers.read_script(path, place), scratch / "archive"
        inputs += specifiers.gather(script, path, specifier.permissive)
    return _open_archive(source, path, inputs, symbols)


def _open_archive(name: str, path: Path, inputs: list[Path], symbols: list[str] | None) -> Decode:
    from rescorer.formats.decodes.kaldi_lattices import Archive
    from rescorer.formats.decodes.kaldi_nbest_archive import NbestArchive, holds_lists

    archive = Archive(name, path, inputs, symbols)
    return NbestArchive(archive) if holds_lists(archive) else archive


def _open_directory(path: Path, symbols: list[str] | None) -> Decode:
    names = sorted(os.listdir(path))

    def has(pattern: str) -> bool:
        return any(re.fullmatch(pattern, name) for name in names)

    if not has(r"lat\.\d+\.gz") and has(r"(?:lm_cost|ac_cost|lmwt\.withlm|acwt)(?:\.gz)?|archives\.\d+"):
        from rescorer.formats.decodes.kaldi_nbest import NbestDirectory

        return NbestDirectory(path, symbols)
    if has(r"lat\.\d+\.gz|num_jobs"):
        from rescorer.formats.decodes.kaldi_directory import DecodeDirectory

        return DecodeDirectory(path, symbols)
    if has(r"\d+best_recog|output\.\d+|logdir"):
        from rescorer.formats.decodes.espnet import EspnetDirectory

        return EspnetDirectory(path)
    files = [path / name for name in names if not _NOT_HYPOTHESES.fullmatch(name) and not (path / name).is_dir()]
    name = next(filter(None, map(recognise_format, filter(Path.is_file, files[:20]))), None)
    if name in ("slf", "srilm"):
        return _open_files(name, str(path), path, files)
    if has("utt2spk|wav.scp|segments|words.txt"):
        raise InputError(f"{path}: is a data or lang directory, not a decode; check the order of the arguments")
    raise InputError(
        f"{path}: is no decode directory; it needs lat.1.gz, or Kaldi's n-best files text, lm_cost and ac_cost, or "
        "ESPnet's 1best_recog, or an SLF or SRILM file for each utterance. Rename its files, or name one file"
    )


def _open_files(format_name: str, name: str, path: Path, files: list[Path]) -> Decode:
    if format_name == "slf":
        from rescorer.formats.decodes.slf import SlfLattices

        return SlfLattices(name, path, files)
    from rescorer.formats.decodes.srilm import SrilmLists

    return SrilmLists(name, path, files)
