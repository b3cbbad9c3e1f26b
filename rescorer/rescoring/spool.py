"""A list that moves to a temporary file when it grows large, so that tuning needs bounded memory."""

import pickle
import tempfile
from collections.abc import Sequence
from typing import IO, Any, TypeVar

Item = TypeVar("Item")


class Spool(Sequence[Item]):
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._starts, self._end = file, list[int](), 0

    @staticmethod
    def file() -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(max_size=768 << 20)

    def append(self, item: Item) -> None:
        self._starts.append(self._file.seek(self._end))
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._end = self._file.tell()

    def __len__(self) -> int:
        return len(self._starts)

    def __getitem__(self, index: Any) -> Any:
        self._file.seek(self._starts[index])
        return pickle.load(self._file)
