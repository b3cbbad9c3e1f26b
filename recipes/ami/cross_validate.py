#!/usr/bin/env python3
"""The paper's Table 5 on any corpus, by n-fold cross-validation. docs/paper.md explains it."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import experiments
import tables
from experiments import FOUR_GRAM, PAPER, Split

from rescorer.cli import run_command
from rescorer.cli.common import EXISTING
from rescorer.cli.decode_options import read_noted
from rescorer.conversation.corpus import Corpus, Utterance
from rescorer.errors import InputError, examples


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=EXISTING, nargs=-1, required=True)
@click.option("--folds", type=click.IntRange(2), default=5, help="Each conversation is tested in one of them.")
@click.option("--pieces", type=click.IntRange(2), help="Work on so many subwords, trained anew in each fold.")
@click.option("--order", type=click.IntRange(1, 6), default=1, help="Of the base LM. Above 1, utterance ends count.")
@click.option("--beside", type=click.Choice(list(tables.TABLE_5), False), help="Print this published column, too.")
@click.option("--jobs", type=click.IntRange(1), default=2, help="Processes.")
@click.option("--json", "as_json", is_flag=True, help="Print each fold's figures as JSON.")
def main(
    corpus: tuple[Path, ...], folds: int, pieces: int | None, order: int, beside: str | None, jobs: int, as_json: bool
) -> None:
    """Print the seven models' mean perplexity over the folds. Several CORPUS tables or data directories are pooled."""
    pooled, options = _pooled(corpus), PAPER if order == 1 else replace(FOUR_GRAM, order=order)
    splits = [Split(pooled, folds, fold, options, pieces) for fold in range(folds)]
    results = list(experiments.run_all({s.fold: partial(_figures, s) for s in splits}, jobs).values())
    columns = {"mean": tables.mean(results)} | ({f"{beside}, published": tables.TABLE_5[beside]} if beside else {})
    title = f"Table 5: perplexity per {'piece' if pieces else 'word'} with artificial acts, {folds} folds"
    page = tables.seven_models(title, columns) + "\n" + tables.open_items({f"{order}-gram": results})
    click.echo(json.dumps(results) if as_json else page.rstrip())


def _figures(split: Split) -> dict[str, float]:
    return experiments.seven_models(split) | experiments.open_items(split)


def _pooled(paths: tuple[Path, ...]) -> Corpus:
    rows: list[Utterance] = []
    for path in paths:
        part = read_noted(path)
        conversations = part.conversation.tolist()
        if again := sorted(set(conversations) & {row.conversation for row in rows}):
            raise InputError(f"{path}: an earlier corpus has {examples(again)}, too; give each conversation once")
        rows += map(Utterance, conversations, part.speaker.tolist(), part.transcripts, part.start, part.end)
    return Corpus.from_utterances(rows)


if __name__ == "__main__":
    run_command(main)
