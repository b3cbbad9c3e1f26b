#!/usr/bin/env python3
"""The comparisons of Wermter and Löchel, on any corpus with dialog acts. docs/dialog-acts.md explains them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from rescorer.acts.grammar import Grammar
from rescorer.acts.objective import NOT_ACTS, acts_in, row_labels
from rescorer.acts.scoring import Scores, score
from rescorer.acts.tagger import Tagger
from rescorer.acts.training import train_tagger
from rescorer.cli import run_command
from rescorer.conversation.corpus import Corpus
from rescorer.formats.corpora import read_corpus
from rescorer.formats.grammar_files import LANGUAGES, read_grammar
from rescorer.formats.tagger_dir import save_tagger

log = logging.getLogger("rescorer.acts")

# A name, a kind, and whether the categories are an input.
SYSTEMS = [
    ("average", "average", False),
    ("elman", "elman", False),
    ("elman+categories", "elman", True),
    ("best", "best", False),
]
STRETCH = 20  # a sample is drawn in runs of so many rows, which keep their context

CORPUS = click.Path(exists=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.argument("train", type=CORPUS)
@click.argument("dev", type=CORPUS)
@click.argument("test", type=CORPUS)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Keep the four full-size taggers here.")
@click.option("--language", type=click.Choice(LANGUAGES), default="en", help="The parser's lexicon and rules.")
@click.option("--ignore", multiple=True, default=NOT_ACTS, metavar="ACT", help="A label that stands for no act.")
@click.option(
    "--size", "sizes", type=click.IntRange(1), multiple=True, default=(100, 300, 1000, 3000, 10000),
    help="A point of the learning curve, in utterances.",
)  # fmt: skip
def main(
    train: Path, dev: Path, test: Path, out: Path | None, language: str, ignore: Sequence[str], sizes: Sequence[int]
) -> None:
    """Train each tagger on TRAIN, and print Markdown tables of its scores on TEST. DEV sets how readily `best` cuts."""
    training, held_out, testing = corpora = [read_corpus(path, word_starts=True) for path in (train, dev, test)]
    for path, corpus in zip((train, dev, test), corpora, strict=True):
        acts_in(corpus, ignore, str(path))
    grammar, taggers = read_grammar(language), {}
    for name, kind, categories in SYSTEMS:
        log.info("training %s on all %d utterances", name, len(training))
        taggers[name] = train_tagger(training, grammar, kind, dev=held_out, ignore=ignore, categories=categories)
        if out:
            save_tagger(taggers[name], out / name)
    scores = {name: score(tagger, testing, ignore) for name, tagger in taggers.items()}

    accuracies = [[name, each.accuracy] for name, each in scores.items()]
    show(["tagger", "accuracy %"], [["majority act", majority(training, scores["average"], ignore)], *accuracies])
    show(["segmenter", "DSER %", "turns exact %", "segments found"], segmenters(taggers, scores, testing, ignore))
    curve = learning_curve(training, testing, grammar, ignore, sizes)
    heading = "training utterances: accuracy % on TEST (on the sample itself)"
    show([heading, *scores], [*curve, [len(training), *(each.accuracy for each in scores.values())]])


def majority(training: Corpus, scores: Scores, ignore: Sequence[str]) -> float:
    """The accuracy of always answering with the act that was commonest in training."""
    acts = row_labels(training, acts_in(training, ignore))
    return float(100 * scores.confusion[np.bincount(acts[acts >= 0]).argmax()].sum() / scores.confusion.sum())


def segmenters(
    taggers: dict[str, Tagger], scores: dict[str, Scores], testing: Corpus, ignore: Sequence[str]
) -> list[list[object]]:
    rows = {
        "one utterance a turn": score(replace(taggers["average"], grammar=Grammar({}, [])), testing, ignore),
        "symbolic parser": scores["average"],
        "best": scores["best"],
    }
    if testing.word_starts is not None:
        rows["best, without word times"] = score(taggers["best"], replace(testing, word_starts=None), ignore)
    return [
        [name, each.dser, each.exact_turns, f"{each.segments_found} of {each.segments}"] for name, each in rows.items()
    ]


def learning_curve(
    training: Corpus, testing: Corpus, grammar: Grammar, ignore: Sequence[str], sizes: Sequence[int]
) -> Iterator[list[object]]:
    """Each sample holds the smaller ones. None of these taggers sees DEV."""
    labelled = np.flatnonzero(row_labels(training, acts_in(training, ignore)) >= 0)
    place = np.random.default_rng(0).permutation(len(training))[labelled // STRETCH]
    drawn = labelled[np.argsort(place, kind="stable")]
    for size in sorted(size for size in sizes if size < len(drawn)):
        log.info("training each on %d utterances", size)
        sample, cells = training.take(np.sort(drawn[:size])), []
        for _, kind, categories in SYSTEMS:
            tagger = train_tagger(sample, grammar, kind, ignore=ignore, categories=categories)
            cells.append(
                "{:.1f} ({:.1f})".format(*(score(tagger, each, ignore).accuracy for each in (testing, sample)))
            )
        yield [size, *cells]


def show(header: list[str], rows: Sequence[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        click.echo("| " + " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in row) + " |")
    click.echo()


if __name__ == "__main__":
    run_command(main)
