"""Argument types and table layout that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from rescorer.formats.shipped import resolved


class _Saved(click.Path):
    """A saved model or tagger, or the name of the package's own."""

    def __init__(self, kind: str) -> None:
        super().__init__(exists=True, path_type=Path)
        self._kind = kind

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return super().convert(resolved(value, self._kind), param, ctx)


Command = TypeVar("Command", bound=Callable[..., Any])
EXISTING = click.Path(exists=True, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
MODEL, TAGGER = _Saved("model"), _Saved("tagger")


def aligned(rows: list[list[str]]) -> list[str]:
    """The lines of a table, with its first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
