#!/usr/bin/env python3
"""From the AMI annotations to the tables of Roller, Watanabe and Iwata. docs/paper.md explains them."""

import json
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
import experiments
import tables
from ami_annotations import OFFICIAL_URL, fetch, read_acts
from experiments import ACT_KINDS, FOUR_GRAM, Split

from rescorer.cli import run_command
from rescorer.formats.outputs import FileOutput
from rescorer.formats.table import write_table

log = logging.getLogger("rescorer.ami")

RESULTS = FileOutput("result of the AMI recipe")


@click.command(context_settings={"show_default": True}, epilog=f"\b\nThe official annotations:\n{OFFICIAL_URL}")
@click.argument("annotations")
@click.argument("out", type=click.Path(file_okay=False, path_type=Path), default="exp/ami")
@click.option("--jobs", type=click.IntRange(1), default=2, help="Processes.")
def main(annotations: str, out: Path, jobs: int) -> None:
    """Print the paper's tables beside its published figures.

    ANNOTATIONS is the path or URL of AMI's manual annotation zip. OUT (exp/ami) gets tables.md, results.json, the
    corpus as acts.tsv.gz, and any download.
    """
    for name in ("results.json", "tables.md"):
        RESULTS.check(out / name)
    corpus = read_acts(fetch(annotations, out))
    paper = Split(corpus, folds=3, fold=2)
    counted, held_out, tested = (len(part.conversations()) for part in paper.parts)
    log.info(
        "%d meetings for training, %d of them for the weights; %d for testing", counted + held_out, held_out, tested
    )
    write_table(corpus, out / "acts.tsv.gz")

    four_gram = replace(paper, options=FOUR_GRAM)
    unigram_caches = replace(paper, options=replace(FOUR_GRAM, without=("ngram_caches",)))
    results = experiments.run_all(
        {  # the longest first
            "4-gram, trigram caches": partial(experiments.seven_models, four_gram),
            "open items, 4-gram": partial(experiments.open_items, four_gram),
            "4-gram, unigram caches": partial(experiments.seven_models, unigram_caches),
            "table 5": partial(experiments.seven_models, paper),
            "open items": partial(experiments.open_items, paper),
            "open items, end order": partial(experiments.open_items, replace(paper, by_end=True)),
            **{f"table 1, {kind}": partial(experiments.simulated_accuracy, paper, kind) for kind in ACT_KINDS},
            **{f"weights, {kind}": partial(experiments.weightings, paper, kind) for kind in ("cc", "i")},
            "tables 3 and 4": partial(experiments.turn_words, paper),
        },
        jobs,
    )
    page = "\n".join(
        [
            tables.act_accuracy({kind: results[f"table 1, {kind}"] for kind in ACT_KINDS}, results["table 5"]["cc"]),
            tables.top_words(results["tables 3 and 4"], 0),
            tables.top_words(results["tables 3 and 4"], 1),
            tables.seven_models(
                "Table 5: perplexity with artificial acts",
                {"AMI": results["table 5"], "AMI, published": tables.TABLE_5["AMI"]},
            ),
            tables.seven_models(
                "Table 5 over a 4-gram, counting utterance ends",
                {name: results[f"4-gram, {name}"] for name in ("unigram caches", "trigram caches")},
            ),
            tables.weightings(results["weights, cc"], results["weights, i"]),
            tables.open_items(
                {
                    "unigram": [results["open items"]],
                    "unigram, acts in order of their ends": [results["open items, end order"]],
                    "4-gram, trigram caches": [results["open items, 4-gram"]],
                }
            ),
        ]
    )
    RESULTS.write_text(out / "results.json", json.dumps(results))
    RESULTS.write_text(out / "tables.md", page)
    click.echo(page, nl=False)


if __name__ == "__main__":
    run_command(main)
