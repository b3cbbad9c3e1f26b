"""Options of every command that counts errors."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rescorer.cli.common import FILE


def scoring_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds one argument, `rules`: a `ScoringRules`. Put it below `click.command`."""

    @click.option(
        "--ignore",
        multiple=True,
        metavar="WORDS",
        help="Words to drop from both sides, as in 'uh um <unk>' or uh,um, or a file of them.",
    )
    @click.option(
        "--filter", "word_filter", type=FILE, help="A program to run on both sides, such as local/wer_output_filter."
    )
    @click.option("--keep-case", is_flag=True, help="Count a difference of letter case as an error.")
    @click.option("--strip-punctuation", is_flag=True, help="Drop punctuation from both sides.")
    @click.option("--cer", is_flag=True, help="Count characters in place of words.")
    @click.option("--mer", is_flag=True, help="The mixed rate: count CJK by character, and other scripts by word.")
    @click.option("--normalise", type=click.Choice(["english"]), help="Run Whisper's text normaliser on both sides.")
    @functools.wraps(command)
    def with_rules(
        *,
        ignore: tuple[str, ...],
        word_filter: Path | None,
        keep_case: bool,
        strip_punctuation: bool,
        cer: bool,
        mer: bool,
        normalise: str | None,
        **others: Any,
    ) -> Any:
        from rescorer.metrics.scoring_rules import ScoringRules

        words = frozenset(word for value in ignore for word in _words(value))
        rules = ScoringRules(words, word_filter, keep_case, strip_punctuation, cer, mer, normalise)
        return command(rules=rules, **others)

    return with_rules


def _words(value: str) -> list[str]:
    from rescorer.formats.files import read_text

    if os.path.isfile(value):
        value = read_text(Path(value))
    elif re.fullmatch(r"[^\s<\[]*(/[^\s>\]]+|\.txt)", value):
        raise click.BadParameter(f"there is no file {value}", param_hint="--ignore")
    return [word for field in value.split() for word in (field.split(",") if field.strip(",") else field) if word]
