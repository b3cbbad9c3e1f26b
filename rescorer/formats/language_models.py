"""Opening a back-off language model, whichever file it comes in."""

import logging
import mmap
import os
from pathlib import Path

from rescorer.errors import InputError
from rescorer.formats.arpa import is_arpa, parse_arpa, write_arpa
from rescorer.formats.array_dir import load_array_dir, write_array_dir
from rescorer.formats.carpa import CARPA_MAGIC, OLD_CARPA_MAGIC, parse_carpa
from rescorer.formats.files import read_bytes, read_text
from rescorer.formats.grammar_fst import parse_grammar_fst
from rescorer.formats.openfst import FST_MAGIC
from rescorer.formats.symbols import read_symbols
from rescorer.ngram.backoff import BackoffLM

__all__ = ["best_lm_path", "lang_lm_path", "map_tables", "read_lm", "write_arpa", "write_tables"]

log = logging.getLogger(__name__)

_OTHER_FORMATS = {
    b"mmap lm ": "a KenLM binary; give the ARPA file that it was built from",
    b"SRILM_BINARY": "an SRILM binary; convert it with `ngram -lm FILE -write-lm ARPA`",
    b"Trie Language Model": "a Sphinx binary; convert it with `sphinx_lm_convert -ofmt arpa`",
    b"blmt": "an IRSTLM binary; convert it with `compile-lm --text=yes`",
    b"iARPA": "IRSTLM's intermediate format; convert it with `compile-lm --text=yes`",
    b"qARPA": "a quantised IRSTLM model; give the ARPA file that it was made from",
    b"BZh": "compressed with bzip2; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
}


def read_lm(path: Path | str, symbols: list[str] | None = None) -> BackoffLM:
    """Read ARPA, G.carpa or G.fst, gzipped or not. The last two need `symbols`, or a words.txt beside them."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: this is a directory; name the ARPA file, G.carpa or G.fst itself")
    if not path.exists():
        raise InputError(f"{path}: no such file; give an ARPA file, G.carpa or G.fst")
    data = _contents(path)
    head = bytes(data[:100])
    if not data:
        raise InputError(f"{path}: the file is empty, so the step that made it failed; make it again")

    def words() -> list[str]:
        if symbols is None and not path.with_name("words.txt").is_file():
            raise InputError(f"{path}: this file has only word ids; put its words.txt beside it, or give --lang")
        return read_symbols(path.with_name("words.txt")) if symbols is None else symbols

    oov = path.with_name("oov.txt")
    unk = read_text(oov).strip() if oov.is_file() else None
    if head.startswith((CARPA_MAGIC, OLD_CARPA_MAGIC)):
        return parse_carpa(memoryview(data), path, words())
    if head.startswith(FST_MAGIC):
        return parse_grammar_fst(memoryview(data), path, words, unk)
    for magic, problem in _OTHER_FORMATS.items():
        if head.lstrip().startswith(magic):
            raise InputError(f"{path}: this is {problem}")
    if not is_arpa(bytes(data)):
        raise InputError(f"{path}: not a language model; give an ARPA file (with a \\data\\ line), G.carpa or G.fst")
    return parse_arpa(bytes(data), path, unk)


def _contents(path: Path) -> bytes | mmap.mmap:
    """Binary models are mapped rather than read: they are large, and many jobs open the same one."""
    if path.is_file():
        with open(path, "rb") as file:
            if file.read(100).startswith((CARPA_MAGIC, FST_MAGIC)):
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return read_bytes(path)


def write_tables(lm: BackoffLM, path: Path) -> None:
    """A new directory with the model as it lies in memory, for `map_tables`."""
    write_array_dir(path, "lm", 1, {"words": lm.words}, lm.arrays())


def map_tables(path: Path) -> BackoffLM:
    """Nothing is converted, and jobs on one machine share the memory."""
    settings, arrays = load_array_dir(path, "lm", 1)
    return BackoffLM.from_arrays(settings["words"], arrays)


def lang_lm_path(lang: Path, decode: Path | str | None = None) -> Path | None:
    """The LM of a lang directory that is inside the lattices of `decode`.

    Of the two, that is G.fst, which graphs are built from and Kaldi's rescoring scripts take off, unless
    steps/lmrescore_const_arpa.sh has put G.carpa in its place.
    """
    job_log = Path(decode or "", "log/rescorelm.1.log")
    has_carpa = decode and os.path.isfile(job_log) and b"lattice-lmrescore-const-arpa" in job_log.read_bytes()
    return _first_of(lang, ("G.carpa", "G.fst") if has_carpa else ("G.fst", "G.carpa"), "--old-lm")


def best_lm_path(lang: Path) -> Path | None:
    """The LM of a lang directory to build on. Beside a G.carpa, G.fst is the smaller one of the first pass."""
    return _first_of(lang, ("G.carpa", "G.fst"), "--base-lm")


def _first_of(lang: Path, names: tuple[str, str], option: str) -> Path | None:
    found = [lang / name for name in names if (lang / name).exists()]
    if len(found) == 2:
        log.info("%s has both G.carpa and G.fst; using %s, unless %s names the other", lang, names[0], option)
    return found[0] if found else None
