"""Options that add terms to a run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rescorer.terms.base import Term

TERM_OPTIONS: tuple[Callable[..., Any], ...] = ()


def terms_of(given: dict[str, Any]) -> "tuple[Term, ...]":
    """Takes their options out of `given`."""
    return ()
