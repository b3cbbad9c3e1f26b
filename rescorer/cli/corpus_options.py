"""Options of every command that reads a corpus, or a decode for its best hypotheses."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescorer.cli.common import DIRECTORY, EXISTING, FILE, Command
from rescorer.cli.decode_options import POSITIVE, lang_symbols

if TYPE_CHECKING:
    from rescorer.conversation.corpus import Corpus

log = logging.getLogger(__name__)

data_option = click.option("--data", type=EXISTING, help="A corpus that says who spoke when, for a decode or best.txt.")


def who_and_when_options(command: Command) -> Command:
    """Adds the arguments `utt2conv` and `utt2spk`, for `read_corpus`."""
    for name, answer in (("--utt2spk", "true speaker"), ("--utt2conv", "conversation")):
        command = click.option(
            name,
            type=FILE,
            help=f"Lines of an utterance, recording or speaker id and its {answer}. Overrides what is inferred.",
        )(command)
    return command


def lattice_options(command: Command) -> Command:
    """Adds the arguments `lang` and `acoustic_scale`, for finding best paths."""
    scale = click.option("--acoustic-scale", type=POSITIVE, help="For lattices' best paths.  [default: the format's]")
    lang = click.option("--lang", type=DIRECTORY, help="The lang directory whose words.txt spells the lattices.")
    return lang(scale(command))


def read_spoken(
    source: str, data: Path | None, lang: Path | None, acoustic_scale: float | None, **maps: Path | None
) -> "Corpus":
    """A corpus, or a decode's best hypotheses. The log says how who and when were decided."""
    from rescorer.formats.transcripts import Hypotheses

    corpus = Hypotheses(source, lang_symbols(lang), acoustic_scale).as_corpus(data, **maps)
    for note in corpus.notes:
        log.info("%s: %s", data or source, note)
    return corpus
