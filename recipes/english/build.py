#!/usr/bin/env python3
"""Builds the `english` model. docs/english.md describes it."""

from pathlib import Path

import click
import numpy as np
from training import spoken_corpus, train_english

from rescorer import Corpus, save_model
from rescorer.cli import run_command
from rescorer.formats.model_dir import check_saveable

# Each table, and whether its rows are single sentences or acts rather than a recogniser's segments.
TABLES = {
    "ami/utterances.train.tsv.gz": False,
    "icsi/acts.train.tsv.gz": True,
    "english/earnings22.tsv.gz": True,
    "english/rev16.tsv.gz": True,
}


@click.command(context_settings={"show_default": True})
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--epochs", type=click.IntRange(1), default=30)
@click.option("--word-vectors", default="HuggingFaceTB/SmolLM2-135M", help="A pretrained LM, or `none`.")
def build(corpora: Path, out: Path, epochs: int, word_vectors: str) -> None:
    """Train on the tables in the folder CORPORA, and save the compact model as OUT."""
    random = np.random.default_rng(0)
    check_saveable(out)
    corpus = Corpus.join([spoken_corpus(corpora / name, join_rows, random) for name, join_rows in TABLES.items()])
    model = train_english(corpus, epochs, None if word_vectors == "none" else word_vectors, random)
    save_model(model, out, compact=True)
    click.echo(f"saved {out}: {model.describe()}")


if __name__ == "__main__":
    run_command(build)
