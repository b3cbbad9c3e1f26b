"""The one guard for every output: replace only what is empty, or what the same command plainly wrote before.

A kind of output is one declaration, and each command has its own, so that none replaces another's work:

    SUBTITLES = FileOutput("subtitle file", suffixes=(".srt", ".vtt"))

    SUBTITLES.check(out, inputs)  # before long work; the inputs are spared, and may include None
    SUBTITLES.write_text(out, text)  # or `with SUBTITLES.create(out) as file`; both check again

Modes stay. `-`, pipes, devices and links are written through. Nothing appears until all of it is there.

A first-pass decode or a reference can look just like an output, so outputs are not told by their form:
- A file (`FileOutput`) has its kind and digest in an extended attribute. Where there are none, as on most NFS
  mounts, they go to the user's state directory. A file that was edited since no longer matches.
- A directory of results (`DirectoryOutput`) lists its files and their digests in the hidden file MANIFEST.
- A model, tagger or session (`check_replaceable`, `replacing`) names its arrays in its index.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from isal import isal_zlib

from rescorer.errors import InputError
from rescorer.formats import files

MANIFEST = ".rescorer-output"
SAVED_KINDS = ("model", "tagger", "session")
_ATTRIBUTE = "user.rescorer.output"

Inputs = Iterable[Path | str | None]


@dataclass(frozen=True)
class FileOutput:
    name: str  # in messages and in the files' marks, so a new name disowns earlier outputs
    suffixes: tuple[str, ...] = ()  # one of which the file's name must have, if there are any

    def check(self, path: Path | str, inputs: Inputs = ()) -> None:
        """Raise an InputError if writing to `path` would be refused."""
        path = Path(path)
        if files.is_stream(path):
            return
        if self.suffixes and form_suffix(path) not in self.suffixes:
            raise InputError(f"{path}: not a name for the {self.name}; give one that ends in {_either(self.suffixes)}")
        _check_place(path, inputs, is_directory=False)
        if _has_content(path) and not self.wrote(path):
            raise _foreign(path, self.name)

    def wrote(self, path: Path) -> bool:
        """Whether the file is an output of this kind, and unchanged."""
        return path.is_file() and bool(mark := _read_mark(path)) and mark == self._mark(path)

    @contextmanager
    def guarding(self, paths: Sequence[Path], inputs: Sequence[Path] = ()) -> Iterator[None]:
        """Surround code that writes `paths` itself, with `files.create`."""
        for path in paths:
            self.check(path, inputs)
        before = [_identity(path) for path in paths]
        try:
            yield
        finally:  # of several files, some may be complete though the work failed
            for path, earlier in zip(paths, before, strict=True):
                if not files.is_stream(path) and _identity(path) not in (None, earlier):
                    _write_mark(path, self._mark(path))

    @contextmanager
    def create(self, path: Path | str) -> Iterator[IO[bytes]]:
        """Write a whole file or none, gzipped if its name says so."""
        with self.guarding([Path(path)]), files.create(Path(path)) as file:
            yield file

    def write_text(self, path: Path | str, text: str) -> None:
        with self.create(path) as file:
            file.write(files.to_bytes(text))

    def _mark(self, path: Path) -> bytes:
        return f"{self.name} {_digest(path)}".encode()


@dataclass(frozen=True)
class DirectoryOutput:
    """Results that are moved in among whatever else a directory holds, such as logs and scores."""

    name: str
    claims: tuple[str, ...] = ()  # patterns of names which, unless we wrote them, show that it is another's directory
    last: tuple[str, ...] = ()  # the files that mark a finished run
    unlisted: Callable[[Path], list[Path]] = lambda directory: []  # our files in a directory that has no MANIFEST

    def check(self, path: Path | str, inputs: Inputs = (), names: Iterable[str] = ()) -> None:
        """Raise an InputError if writing to `path` would be refused. `names` are files that will be written there."""
        self._own_files(Path(path), inputs, names)

    def publish(self, new: Path, path: Path) -> None:
        """Move the files of `new` to `path`, in place of the earlier results. A rerun mends what a kill leaves."""
        names = [str(file.relative_to(new)) for file in sorted(new.rglob("*")) if file.is_file()]
        digests = {name: _digest(new / name) for name in names if files.SCRATCH not in name}  # not a killed job's
        earlier = self._own_files(path, (), digests)
        self._write_manifest(path, [*earlier.items(), *digests.items()])
        for name in digests:
            files.keep_access(path / name, new / name)
        for name in sorted(earlier, key=lambda name: name not in self.last):
            if name not in digests:
                (path / name).unlink()
                with suppress(OSError):  # stops at the first folder that is not empty
                    os.removedirs((path / name).parent)
            elif name in self.last:
                (path / name).resolve().unlink()
        for name in sorted(digests, key=lambda name: name in self.last):
            target = (path / name).resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(new / name, target)
        self._write_manifest(path, list(digests.items()))

    def _own_files(self, path: Path, inputs: Inputs, names: Iterable[str]) -> dict[str, str]:
        """The digests of the files that we wrote and that are unchanged. Any other file in the way is refused."""
        _check_place(path, inputs, is_directory=True)
        if (path / MANIFEST).exists():
            listed = self._read_manifest(path)
        else:
            listed = {(file.name, _digest(file)) for file in self.unlisted(path)}
        present = {name: _digest(path / name) for name, _ in listed if (path / name).is_file()}
        own = dict(present.items() & listed)
        claimed = [file for pattern in self.claims for file in sorted(path.glob(pattern))]
        for file in [*claimed, *(path / name for name in names)]:
            if _has_content(file) and (name := str(file.relative_to(path))) not in own:
                raise InputError(
                    f"{path}: holds {name}, which is not known as part of an earlier {self.name}, or has changed "
                    "since; name another directory, or remove this one first"
                )
        return own

    def _read_manifest(self, path: Path) -> set[tuple[str, str]]:
        with suppress(ValueError, LookupError, TypeError):
            manifest = json.loads((path / MANIFEST).read_bytes())
            if manifest["kind"] == self.name:
                return {(name, digest) for name, digest in manifest["files"] if _stays_inside(name)}
        raise _foreign(path, self.name)

    def _write_manifest(self, path: Path, digests: list[tuple[str, str]]) -> None:
        files.write_text(path / MANIFEST, json.dumps({"kind": self.name, "files": sorted(digests)}) + "\n")


def check_replaceable(path: Path, kind: str) -> None:
    """Raise an InputError if saving a model, tagger or session as `path` would be refused."""
    _check_place(path, (), is_directory=True)
    if path.exists() and any(path.iterdir()) and not _saved_files(path, kind):
        raise InputError(f"{path} exists and is not a {kind} directory; name a new directory, or remove it first")


@contextmanager
def replacing(path: Path, kind: str) -> Iterator[Path]:
    """Give a scratch path to save a directory at. It then takes the place of `path`, and gains the user's files."""
    check_replaceable(path, kind)
    with files.staged(path) as scratch:
        yield scratch
        if path.exists():
            _carry_over(path, scratch)


def _carry_over(old: Path, new: Path) -> None:
    """Give `new` the modes of `old`, and the files in it that were not saved by us."""
    own = [name for kind in SAVED_KINDS for name in _saved_files(old, kind)]
    for file in new.iterdir() if own else ():
        if file.is_file():  # an array that is new is as private as the index
            files.keep_access(old / (file.name if (old / file.name).exists() else own[0]), file)
    for file in old.iterdir():
        target = new / file.name
        if file.name in own:
            continue
        if file.is_dir() and (target.is_dir() or not file.is_symlink()):
            target.mkdir(exist_ok=True)
            if any(target.iterdir()):  # saved anew, as a model's tagger is
                _carry_over(file, target)
            else:
                shutil.copytree(file, target, symlinks=True, copy_function=_link, dirs_exist_ok=True)
        elif target.exists():
            raise InputError(f"{file}: was not saved by rescorer, and would be replaced; move it away")
        else:
            _link(file, target)
    files.keep_access(old, new)


def _link(source: Path | str, target: Path | str) -> None:
    """A hard link, so that a log that is still being written goes on growing. Some file systems have none."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)


def _saved_files(path: Path, kind: str) -> list[str]:
    """The index and the arrays that it names. Other programs write a model.json too."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        index = json.loads((path / f"{kind}.json").read_bytes())
        if {"format", "arrays", "settings"} <= set(index):
            return [f"{kind}.json", *(f"{name}.npy" for name in index["arrays"])]
    return []


def form_suffix(path: Path | str) -> str:
    """The suffix that names a file's form: `.csv` for `ACTS.CSV.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def _check_place(path: Path, inputs: Inputs, is_directory: bool) -> None:
    if is_directory and files.is_stream(path):
        raise InputError(f"{path}: this output is a directory, and cannot go to a pipe or device; name a directory")
    place = Path(os.path.realpath(path))
    if place.exists():
        for source in (Path(source) for source in inputs if source and os.path.exists(source)):
            if source.samefile(place) or source.resolve().is_relative_to(place):
                raise InputError(f"{path}: the output would replace the input {source}; choose another name")
        if place.is_dir() != is_directory:
            form = "directory" if is_directory else "file"
            raise InputError(f"{path}: is not a {form}, and this output is one; choose another name")
    elif place.is_symlink():
        raise InputError(f"{path}: is a link that leads back to itself; remove it, or choose another name")
    folder = next(each for each in ([place] * is_directory + list(place.parents)) if each.exists())
    if not folder.is_dir():
        raise InputError(f"{path}: {folder} is a file, so nothing can be written under it; choose another name")
    for each in (folder, place):
        if each.exists() and not os.access(each, os.W_OK):
            raise InputError(f"{path}: no permission to write to {each}; change its mode, or choose another name")


def _foreign(path: Path, kind: str) -> InputError:
    return InputError(
        f"{path}: exists, and is not known as an earlier {kind}, or has changed since; "
        "choose another name, or remove it first"
    )


def _either(choices: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))


def _stays_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _has_content(path: Path) -> bool:
    return path.exists() and not (path.is_file() and path.stat().st_size == 0)


def _identity(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def _digest(path: Path) -> str:
    checksum = size = 0
    with open(path, "rb") as file:
        while block := file.read(1 << 20):
            checksum, size = isal_zlib.crc32(block, checksum), size + len(block)
    return f"{size}:{checksum:08x}"


def _read_mark(path: Path) -> bytes | None:
    with suppress(OSError, AttributeError):  # Python has extended attributes only on Linux
        return os.getxattr(path, _ATTRIBUTE)
    with suppress(OSError):
        return _record_of(path).read_bytes()
    return None


def _write_mark(path: Path, mark: bytes) -> None:
    try:
        os.setxattr(path, _ATTRIBUTE, mark)
    except (OSError, AttributeError):
        with suppress(OSError), files.create(_record_of(path)) as file:  # at worst a rerun is refused
            file.write(mark)


def _record_of(path: Path) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "rescorer/outputs", hashlib.sha256(bytes(path.resolve())).hexdigest()[:32])


RESCORED_FILE = FileOutput("output of rescore")
ARPA = FileOutput("ARPA file")
TABLE = FileOutput("corpus table")
TAGGED = FileOutput("output of acts tag")
REPORT = FileOutput("report", suffixes=(".html", ".htm"))
HEAT_MAP = FileOutput("heat map", suffixes=(".svg", ".png"))
