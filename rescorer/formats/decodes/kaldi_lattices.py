"""A single archive of Kaldi's lattices, named by a path or a specifier."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from rescorer.errors import InputError
from rescorer.formats.decodes.base import SPECIFIER, Decode, Write
from rescorer.formats.decodes.kaldi_archive import ArchiveReader, archive_writer, serialise
from rescorer.formats.decodes.kaldi_entries import KaldiBatch
from rescorer.formats.decodes.kaldi_specifiers import (
    Specifier,
    deliver,
    files_written_by,
    is_command,
    is_file,
    read_script,
    split_offset,
)
from rescorer.formats.files import create, open_bytes, to_bytes
from rescorer.lattice.lattices import Rescored


class Archive(Decode):
    acoustic_scale = 0.1

    def __init__(self, name: str, path: Path, inputs: Sequence[Path], symbols: list[str] | None) -> None:
        super().__init__(name, inputs)
        self.path = path
        self.reader = ArchiveReader(symbols, self.labels)

    def entries(self) -> Iterator[KaldiBatch]:
        with open_bytes(self.path) as stream:
            yield from self.reader.read(stream, self.name)

    def _read(self, part: int) -> Iterator[KaldiBatch]:
        return self.entries()

    def output_paths(self, out: str) -> list[Path]:
        specifier = Specifier.parse(out) if SPECIFIER.match(out) else Specifier(out, None, False)
        places = [place for place in (specifier.ark, specifier.scp) if place is not None]
        if specifier.ark is None:
            places = list(self._destinations(places[0]).values())
        elif len(places) == 2 and (not is_file(places[0]) or places[0].endswith(".gz") or places[0] == places[1]):
            raise InputError(f"{out}: an scp file cannot point into that archive; name a plain file of its own")
        paths = []
        for place in places:
            if place.endswith("|"):
                raise InputError(f"{out}: a command to write to starts with |; move it there")
            paths += files_written_by(place) if is_command(place) else [Path(place)]
        return paths

    def _destinations(self, script: str) -> dict[str, str]:
        """With `scp:` alone, the script is read, and names a file for each lattice."""
        if not (is_file(script) and Path(script).exists()):
            raise InputError(f"scp:{script} must be a file that says where each lattice goes; or write ark,scp:A,S")
        places = dict(read_script(Path(script), script))
        if len(set(places.values())) < len(places) or any(split_offset(place)[1] for place in places.values()):
            raise InputError(f"{script}: names a file twice, or an offset in one; give each lattice its own file")
        return places

    @contextmanager
    def writer(self, out: str, part: int) -> Iterator[Write]:
        if not SPECIFIER.match(out):
            with deliver(out) as file:
                yield archive_writer(file)
            return

        specifier, written = Specifier.parse(out), 0
        with ExitStack() as stack:
            script = archive = None
            if specifier.ark is None:
                destinations = self._destinations(str(specifier.scp))
            else:
                script = stack.enter_context(deliver(specifier.scp)) if specifier.scp else None
                archive = stack.enter_context(deliver(specifier.ark))

            def write(batch: Any, rescored: Rescored) -> None:
                nonlocal written
                data, places = serialise(
                    batch, rescored.lattices, rescored.origin, specifier.as_text or batch.is_spelled
                )
                if archive is None:
                    begins = [place - len(to_bytes(key)) - 1 for key, place in zip(batch.keys, places, strict=True)]
                    for key, place, end in zip(batch.keys, places, [*begins[1:], len(data)], strict=True):
                        if key not in destinations:  # even with `p`, by which Kaldi would drop the lattice
                            raise InputError(f"{specifier.scp}: names no file for {key}; add a line for it")
                        with create(Path(destinations[key])) as file:
                            file.write(data[place:end].data)
                    return
                archive.write(data.data)
                if script:
                    offsets = zip(batch.keys, (places + written).tolist(), strict=True)
                    script.write(to_bytes("".join(f"{key} {specifier.ark}:{offset}\n" for key, offset in offsets)))
                written += len(data)

            yield write
