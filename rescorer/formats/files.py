"""Reading files that may be gzipped, and writing files that are either whole or absent.

Nothing here asks what it replaces: a path that the user named goes through `outputs`.
"""

import ctypes
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, cast

from isal import igzip, isal_zlib

from rescorer.errors import InputError

SCRATCH = ".unfinished-"  # begins the name of whatever is still being written
GZIP_MAGIC = b"\x1f\x8b"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    with open(path, "rb") as file:
        try:
            yield igzip.open(file) if file.peek(2)[:2] == GZIP_MAGIC else file
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise InputError(f"{path}: damaged gzip data ({error}); copy or make the file again") from None


def read_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        if isinstance(file, io.BufferedReader) and path.is_file() and not is_stream(path):
            return path.read_bytes()  # `file` would copy it all once more, to join it to what was peeked at
        return file.read()


def to_text(data: bytes | memoryview) -> str:
    """Words are bytes to Kaldi, so those that are not UTF-8 pass through unchanged."""
    return str(data, "utf-8-sig", "surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def read_text(path: Path) -> str:
    return to_text(read_bytes(path))


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Give a scratch path to make a file or directory at, and move it to `path` only if that succeeds."""
    path = path.resolve()  # so that a link stays one
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=SCRATCH, dir=path.parent))
    try:
        yield scratch / "new"
        keep_access(path, scratch / "new")
        if not (path.is_dir() and (scratch / "new").is_dir()):
            os.replace(scratch / "new", path)
        elif not _exchange(scratch / "new", path):
            path.rename(scratch / "old")
            os.replace(scratch / "new", path)
    finally:
        if (scratch / "old").exists() and not path.exists():
            (scratch / "old").rename(path)
        shutil.rmtree(scratch, ignore_errors=True)


def keep_access(old: Path, new: Path) -> None:
    """Give `new` the mode of `old`, if that exists, and its group and owner as far as we may."""
    if old.exists():
        with suppress(OSError):
            os.chown(new, -1, old.stat().st_gid)
            os.chown(new, old.stat().st_uid, -1)
        with suppress(PermissionError):  # a file system without modes
            shutil.copymode(old, new)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two directories in one step, so that a kill leaves one of them in place. NFS and macOS cannot."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    return swap is not None and swap(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0


def is_stream(path: Path) -> bool:
    """Whether it is `-`, a pipe, a device, or a name such as /dev/stdout for a file that is open already."""
    if str(path) == "-" or (path.exists() and not path.is_file() and not path.is_dir()):
        return True
    if re.fullmatch(r"/dev/fd|/proc/[0-9]+/fd", os.path.realpath(path.parent)):
        return True
    return path.is_symlink() and path.is_file() and is_stream(path.parent / path.readlink())


@contextmanager
def _whole(path: Path) -> Iterator[IO[bytes]]:
    if not is_stream(path):
        with staged(path) as scratch, open(scratch, "wb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        if str(path) == "-":
            sys.stdout.flush()
            shutil.copyfileobj(spool, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            with open(path, "ab") as stream:  # the shell may have opened it with >>
                shutil.copyfileobj(spool, stream)


@contextmanager
def create(path: Path) -> Iterator[IO[bytes]]:
    """Write a whole file or none, gzipped if its name says so. A stream gets nothing until all of it is there."""
    with _whole(path) as file:
        if path.suffix == ".gz":
            with igzip.IGzipFile("", "wb", 1, file, mtime=0) as packed:
                yield cast(IO[bytes], packed)
        else:
            yield file


def write_text(path: Path, text: str) -> None:
    with create(path) as file:
        file.write(to_bytes(text))
