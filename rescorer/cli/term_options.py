"""Options that add terms to a run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from rescorer.cli.common import FILE

if TYPE_CHECKING:
    from rescorer.terms.base import Term

TERM_OPTIONS: tuple[Callable[..., Any], ...] = (
    click.option("--hotwords", type=FILE, help="Names and phrases to expect: one a line, with an optional weight."),
    click.option("--context-text", type=FILE, help="An agenda, slides or the like, as plain text."),
)


def terms_of(given: dict[str, Any]) -> "tuple[Term, ...]":
    """Takes their options out of `given`."""
    from rescorer.terms.context_text import ContextText
    from rescorer.terms.hotwords import Hotwords

    files = {Hotwords: given.pop("hotwords"), ContextText: given.pop("context_text")}
    return tuple(term(file) for term, file in files.items() if file)
