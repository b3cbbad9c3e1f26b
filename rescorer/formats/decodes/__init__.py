"""Recogniser output: lattices and n-best lists in, and back out in the same form."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rescorer.formats.decodes.base import Batch, Decode
from rescorer.formats.decodes.lists import ListDecode, require_sums
from rescorer.formats.decodes.recognise import recognise

__all__ = ["Batch", "Decode", "open_decode"]


@contextmanager
def open_decode(
    source: Path | str, symbols: list[str] | None = None, extra_costs: Sequence[Path | str] = (), scores: str = "auto"
) -> Iterator[Decode]:
    """Open a directory, a file, a Kaldi rspecifier or `-`, in whichever format it is.

    `symbols` is words.txt, for formats whose words are numbers. Each of `extra_costs` has a cost for each
    hypothesis of n-best lists. `scores` says what lists' totals are: "sums", "means", "probabilities" or "ranks";
    the decode's `score_unit` is the one that serves. What can be read only once is copied to a temporary file.
    """
    with tempfile.TemporaryDirectory(prefix="rescorer-") as scratch:
        decode = recognise(str(source), symbols, Path(scratch))
        if isinstance(decode, ListDecode):
            decode.score_unit = decode.find_unit(scores)
        else:
            require_sums(decode.name, scores)
        decode.add_costs([Path(path) for path in extra_costs])
        yield decode
