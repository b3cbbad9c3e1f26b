"""Kaldi's rspecifiers and wspecifiers. Commands run only from the user's own arguments, never from a file."""

import glob
import logging
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from pathlib import Path
from typing import IO

import kaldiio

from rescorer.errors import InputError, examples
from rescorer.formats.decodes.kaldi_archive import read_entry
from rescorer.formats.decodes.keyed import keyed_lines
from rescorer.formats.files import create, is_stream, open_bytes, to_bytes

log = logging.getLogger(__name__)

_UNKNOWN_TO_KALDIIO = {"b", "bg", "no", "ns", "ncs", "np", "nf"}  # none of them changes what is read or written


@dataclass(frozen=True)
class Specifier:
    ark: str | None
    scp: str | None
    as_text: bool
    permissive: bool = False  # `p`: entries of an scp file that cannot be read are left out

    @classmethod
    def parse(cls, specifier: str) -> "Specifier":
        options, _, places = specifier.partition(":")
        known = ",".join(option for option in options.split(",") if option not in _UNKNOWN_TO_KALDIIO)
        try:
            parsed = kaldiio.parse_specifier(f"{known}:{places}")
        except ValueError as error:
            raise InputError(f"{specifier}: not a Kaldi specifier ({error}); write it like ark,t:FILE") from None
        ark, scp = (None if place is None else place.strip() or "-" for place in (parsed["ark"], parsed["scp"]))
        return cls(ark, scp, parsed["t"], parsed["p"])


def is_command(place: str) -> bool:
    return place.startswith("|") or place.endswith("|")


def is_file(place: str) -> bool:
    """Whether it is, or can become, an ordinary file."""
    return not (is_command(place) or is_stream(Path(place)) or Path(place).is_dir())


def files_read_by(command: str) -> list[Path]:
    return [Path(path) for word in _shell_words(command) for path in [word, *glob.glob(word)] if Path(path).is_file()]


def files_written_by(command: str) -> list[Path]:
    return [Path(word) for before, word in pairwise(_shell_words(command)) if before in (">", ">>", ">|")]


def _shell_words(command: str) -> list[str]:
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    try:
        return [word for word in words if len(word) < 255 or "/" in word]
    except ValueError:  # the shell will say what is wrong
        return []


def as_file(place: str, scratch: Path) -> Path:
    """A file with what Kaldi would read from `place`: the file itself, or else a copy at `scratch`."""
    path, offset = split_offset(place)
    if place.startswith("|"):
        raise InputError(f"{place}: a command to read from ends with |; move it there")
    if is_file(place) and not path.exists():
        raise InputError(f"{path}: no such file or directory; check the name")
    if is_file(place) and not offset:
        return path
    with open(scratch, "wb") as spool:
        if is_command(place):
            pipe = kaldiio.open_like_kaldi(place, "rb")
            shutil.copyfileobj(pipe, spool, 1 << 20)
            _check_status(place, pipe.close())
        elif place == "-":
            shutil.copyfileobj(sys.stdin.buffer, spool, 1 << 20)
        else:
            with open_bytes(path) as stream:
                if offset:
                    stream.seek(offset)
                shutil.copyfileobj(stream, spool, 1 << 20)
    return scratch


def split_offset(place: str) -> tuple[Path, int]:
    found = re.fullmatch(r"(.+):([0-9]{1,15})", place)
    return (Path(found[1]), int(found[2])) if found else (Path(place), 0)


def _check_status(command: str, status: int | None) -> None:
    if status:
        raise InputError(
            f"the command {command.strip('| ')!r} failed with status {status >> 8}; run it alone to see why"
        )


def read_script(path: Path, name: str) -> list[tuple[str, str]]:
    """The keys and places of an scp file."""
    lines, keys, places = keyed_lines(path)
    entries = list(zip(keys.strings(), map(str.strip, places.strings()), strict=True))
    for row, (_, place) in enumerate(entries):
        if is_command(place):
            raise InputError(
                f"{name}:{lines.line_number(row)}: a command inside an scp file is never run; "
                "if you trust it, read 'ark:lattice-copy scp:FILE ark:- |'"
            )
        if not place or "\0" in place or len(place) > 4000 or not is_file(str(split_offset(place)[0])):
            raise InputError(
                f"{name}:{lines.line_number(row)}: not a key and a file; write KEY FILE or KEY FILE:OFFSET"
            )
    return entries


def gather(script: list[tuple[str, str]], archive: Path, permissive: bool = False) -> list[Path]:
    """Copy the lattices that an scp file points at into one archive. Gives the files that they were in."""
    paths, unread = set(), dict.fromkeys(key for key, _ in script)
    with open(archive, "wb") as out:
        for path, entries in groupby(script, lambda entry: split_offset(entry[1])[0]):
            if not path.is_file():
                if permissive:
                    continue
                raise InputError(f"{path}: no such file, though the scp file names it; run from where that was made")
            paths.add(path)
            with open_bytes(path) as stream:
                for key, place in entries:
                    with suppress(InputError) if permissive else nullcontext():
                        stream.seek(split_offset(place)[1])
                        out.write(read_entry(stream, to_bytes(key), place))
                        unread.pop(key, None)
    if unread and not archive.stat().st_size:
        raise InputError(f"{script[0][1]}: no entry of the scp file can be read; run from where that was made")
    if unread:
        log.warning("left out %d entries of the scp file that cannot be read (%s)", len(unread), examples(unread))
    return sorted(paths)


@contextmanager
def deliver(place: str) -> Iterator[IO[bytes]]:
    """Write to a file, a command or standard output, none of which gets anything until all of it is there."""
    if not is_command(place):
        with create(Path(place)) as file:
            yield file
        return
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        stream, was_read = kaldiio.open_like_kaldi(place, "wb"), False
        with suppress(BrokenPipeError):
            shutil.copyfileobj(spool, stream, 1 << 20)
            stream.flush()
            was_read = True
        with suppress(BrokenPipeError):
            _check_status(place, stream.close())
        if not was_read:
            raise InputError(f"{place}: stopped reading before the last lattice; run it alone to see why")
