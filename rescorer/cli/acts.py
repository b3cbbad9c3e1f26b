"""`rescorer acts`"""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rescorer.cli.common import EXISTING, FILE, TAGGER, aligned
from rescorer.cli.corpus_options import data_option, lattice_options, read_spoken, who_and_when_options
from rescorer.cli.decode_options import read_noted

if TYPE_CHECKING:
    from rescorer.acts.scoring import Scores
    from rescorer.acts.tagging import Segments
    from rescorer.conversation.corpus import Corpus

log = logging.getLogger(__name__)

_ignore = click.option(
    "--ignore", multiple=True, default=["unlab"], metavar="ACT", help="A label that stands for no act. Repeatable."
)


@click.group()
def acts() -> None:
    """Cut speech into utterances and tag their dialog acts."""


@acts.command()
@click.argument("tagger", type=click.Path(path_type=Path))
@click.option(
    "--train", "corpus", type=EXISTING, required=True, help="A corpus with a row for each act, and its label."
)
@click.option("--dev", type=EXISTING, help="Such a corpus, held out. It is scored, and sets how readily `best` cuts.")
@click.option("--kind", type=click.Choice(["best", "elman", "average"]), default="best", help="The model.")
@click.option("--language", type=click.Choice(["en", "de"]), default="en", help="The parser's lexicon and rules.")
@click.option("--lexicon", type=FILE, help="Words to add to the parser's lexicon.")
@click.option("--rules", type=FILE, help="Rules to replace the parser's.")
@click.option("--categories", is_flag=True, help="Give the Elman network each word's abstract semantic category too.")
@_ignore
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed gives the same tagger.")
@who_and_when_options
def train(
    tagger: Path,
    corpus: Path,
    dev: Path | None,
    kind: str,
    language: str,
    lexicon: Path | None,
    rules: Path | None,
    categories: bool,
    ignore: tuple[str, ...],
    seed: int,
    **maps: Path | None,
) -> None:
    """Train a tagger, and save it as the directory TAGGER."""
    from rescorer.acts import scoring
    from rescorer.acts.training import train_tagger
    from rescorer.formats.grammar_files import read_grammar
    from rescorer.formats.outputs import check_replaceable
    from rescorer.formats.tagger_dir import KIND, save_tagger

    check_replaceable(tagger, KIND)
    grammar, training = read_grammar(language, lexicon, rules), _labelled(corpus, ignore, maps)
    held_out = _labelled(dev, ignore, maps) if dev else None
    trained = train_tagger(training, grammar, kind, dev=held_out, ignore=ignore, categories=categories, seed=seed)
    save_tagger(trained, tagger)
    log.info("saved the %s tagger for %d acts as %s", kind, len(trained.labels), tagger)
    if held_out:
        scores = scoring.score(trained, held_out, ignore)
        log.info("on %s: accuracy %.2f%%, DSER %.2f%%", dev, scores.accuracy, scores.dser)


@acts.command()
@click.argument("tagger", type=TAGGER)
@click.argument("corpus")
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="A file in place of standard output.")
@click.option("--json", "as_json", is_flag=True, help="JSON lines with frames, as for an --out in .json or .jsonl.")
@click.option(
    "--segments",
    type=click.Choice(["split", "keep", "join"]),
    default="split",
    help="Cut the input's segments into acts, keep each as one act, or join each speaker's and cut afresh.",
)
@click.option("--factors", is_flag=True, help="Words carry their categories: word|syntax|group|meaning|role.")
@data_option
@lattice_options
@who_and_when_options
def tag(
    tagger: Path,
    corpus: str,
    out: Path | None,
    as_json: bool,
    segments: "Segments",
    factors: bool,
    **reading: Any,
) -> None:
    """Segment and tag CORPUS, or the best hypotheses of a decode. TAGGER may be `english`."""
    from rescorer.acts.tagging import frames, tag_corpus, without_factors
    from rescorer.formats.act_lines import act_lines
    from rescorer.formats.files import to_bytes
    from rescorer.formats.outputs import TAGGED, form_suffix
    from rescorer.formats.table import write_table
    from rescorer.formats.tagger_dir import load_tagger

    out = out or Path("-")
    TAGGED.check(out, [tagger, corpus, *(value for value in reading.values() if isinstance(value, Path))])
    loaded, heard = load_tagger(tagger), read_spoken(corpus, **reading)
    heard, categories = without_factors(heard) if factors else (heard, None)
    tagged = tag_corpus(loaded, heard, segments, categories)
    if as_json or form_suffix(out) in (".json", ".jsonl"):
        lines = act_lines(tagged, loaded.labels, frames(loaded, tagged.corpus.transcripts, categories))
        with TAGGED.create(out) as file:
            file.writelines(map(to_bytes, lines))
    else:
        write_table(tagged.corpus, out, TAGGED)


@acts.command()
@click.argument("tagger", type=TAGGER)
@click.argument("corpus", type=EXISTING)
@click.option("--hyp", metavar="PATH", help="Recogniser output of the same speech, to tag in place of CORPUS's words.")
@data_option
@lattice_options
@_ignore
@who_and_when_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def score(
    tagger: Path,
    corpus: Path,
    hyp: str | None,
    data: Path | None,
    lang: Path | None,
    acoustic_scale: float | None,
    ignore: tuple[str, ...],
    as_json: bool,
    **maps: Path | None,
) -> None:
    """Score a tagger on CORPUS, which has a row for each act, and its label."""
    from rescorer.acts import scoring
    from rescorer.formats.files import to_bytes
    from rescorer.formats.tagger_dir import load_tagger

    if data and not hyp:
        raise click.UsageError("--data says who spoke when in --hyp; give both, or neither")
    loaded, references = load_tagger(tagger), _labelled(corpus, ignore, maps)
    heard = read_spoken(hyp, data, lang, acoustic_scale, **maps) if hyp else None
    scores = scoring.score(loaded, references, ignore, heard)
    if left_out := int((references.transcripts.lengths > 0).sum()) - scores.segments:
        log.warning("%s lacks the speakers of %d segments, which are not scored", hyp, left_out)
    click.echo(to_bytes(json.dumps(_fields(scores)) if as_json else "\n".join(_lines(scores))))


def _labelled(path: Path, ignore: tuple[str, ...], maps: dict[str, Any]) -> "Corpus":
    """A corpus that has some act other than those in `ignore`."""
    from rescorer.acts.objective import acts_in

    corpus = read_noted(path, word_starts=True, **maps)
    acts_in(corpus, ignore, str(path))
    return corpus


def _fields(scores: "Scores") -> dict[str, Any]:
    names: tuple[str, ...] = ("accuracy", "dser", "exact_turns", "segments", "segments_found", "turns", "labels")
    names += ("precision", "recall", "f1", "macro_f1")
    counts = {"utterances": int(scores.confusion.sum()), "confusion": scores.confusion.tolist()}
    return {name: getattr(scores, name) for name in names} | counts | {"act_accuracy": scores.recall}


def _lines(scores: "Scores") -> list[str]:
    table = [["act", "count", "precision", "recall", "F1", *scores.labels]]
    measures = scores.precision, scores.recall, scores.f1
    for label, row in zip(scores.labels, scores.confusion, strict=True):
        shares = ("-" if measure[label] is None else f"{measure[label]:.1f}" for measure in measures)
        table.append([label, str(row.sum()), *shares, *map(str, row)])
    return [
        f"accuracy {scores.accuracy:.2f}% of {scores.confusion.sum()} reference segments",
        f"macro-F1 {scores.macro_f1:.2f}%",
        f"DSER {scores.dser:.2f}% of {scores.segments} segments; {scores.segments_found} were found",
        f"exactly segmented: {scores.exact_turns:.2f}% of {scores.turns} turns",
        "",
        "Rows are the true acts, and columns the acts found.",
        *aligned(table),
    ]
