#!/usr/bin/env python3
"""Train the `english` tagger on the dialog acts of the AMI corpus, and save it with its weights rounded to bytes."""

from pathlib import Path

import click

from rescorer import read_corpus
from rescorer.acts.scoring import score
from rescorer.acts.training import train_tagger
from rescorer.cli import run_command
from rescorer.cli.common import FILE
from rescorer.formats.grammar_files import read_grammar
from rescorer.formats.tagger_dir import load_tagger, save_tagger


@click.command(help=__doc__)
@click.argument("train", type=FILE)
@click.argument("dev", type=FILE)
@click.argument("out", type=click.Path(path_type=Path))
def main(train: Path, dev: Path, out: Path) -> None:
    held_out = read_corpus(dev, word_starts=True)
    tagger = train_tagger(read_corpus(train, word_starts=True), read_grammar("en"), dev=held_out)
    save_tagger(tagger, out, compact=True)
    for name, each in (("as trained", tagger), ("as saved", load_tagger(out))):
        scores = score(each, held_out)
        click.echo(f"{name}: accuracy {scores.accuracy:.2f}%, DSER {scores.dser:.2f}% on {dev}")


if __name__ == "__main__":
    run_command(main)
