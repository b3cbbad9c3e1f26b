"""`rescorer wer`"""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rescorer.cli.common import EXISTING
from rescorer.cli.corpus_options import lattice_options, who_and_when_options
from rescorer.cli.decode_options import lang_symbols
from rescorer.cli.scoring_options import scoring_options

if TYPE_CHECKING:
    from rescorer.metrics.bootstrap import Interval
    from rescorer.metrics.scoring_rules import ScoringRules
    from rescorer.metrics.wer import ErrorCounts

log = logging.getLogger(__name__)


@click.command()
@click.argument("ref", type=EXISTING)
@click.argument("hyp")
@click.argument("hyp2", required=False)
@click.option("--by", multiple=True, type=click.Choice(["speaker", "conversation"]), help="Add a table of errors.")
@click.option(
    "--mode",
    type=click.Choice(["strict", "present", "all"]),
    help="Refuse references without a hypothesis, leave them out, or count them as deleted.  [default: all, if few]",
)
@scoring_options
@lattice_options
@who_and_when_options
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with both tables.")
def wer(
    ref: Path,
    hyp: str,
    hyp2: str | None,
    by: tuple[str, ...],
    mode: str | None,
    lang: Path | None,
    acoustic_scale: float | None,
    rules: "ScoringRules",
    utt2conv: Path | None,
    utt2spk: Path | None,
    as_json: bool,
) -> None:
    """Count word errors, and test whether HYP2 is better than HYP.

    REF is a Kaldi data directory or any corpus file. HYP is a corpus file too, a directory that holds best.txt, or
    any lattices or n-best lists, of which the best hypotheses are scored.
    """
    import numpy as np

    from rescorer.conversation.marks import scored_rows
    from rescorer.errors import InputError
    from rescorer.formats.corpora import read_corpus
    from rescorer.formats.files import to_bytes
    from rescorer.formats.transcripts import Hypotheses, check_not_swapped
    from rescorer.metrics.bootstrap import bootstrap_interval, paired_bootstrap
    from rescorer.metrics.pairing import rows_to_score
    from rescorer.metrics.wer import ErrorCounts, breakdown, error_counts

    check_not_swapped(ref, Path(hyp))
    corpus = read_corpus(ref, utt2conv=utt2conv, utt2spk=utt2spk, marks=True)
    name = rules.rate_name
    sources, symbols = [hyp, hyp2] if hyp2 else [hyp], lang_symbols(lang)
    pairs = [Hypotheses(source, symbols, acoustic_scale).paired_with(corpus) for source in sources]
    scored = [rows_to_score(corpus, paired, mode, source) for source, paired in zip(sources, pairs, strict=True)]
    rows = np.intersect1d(scored[0], scored[-1], assume_unique=True)
    for paired in pairs:  # both systems are scored by the same rules
        rules = rules.suited_to(corpus.transcripts, paired.text)
    groups = {"speaker": corpus.speaker.take(rows), "conversation": corpus.conversation.take(rows)}
    systems, results, lines = [], [], []
    for path, paired in zip(sources, pairs, strict=True):
        counts = error_counts(corpus.transcripts, paired.text, rules)[rows]
        total, missing = ErrorCounts.of(counts), int(paired.missing[scored_rows(corpus.transcripts)].sum())
        if not total.words:
            raise InputError(f"{ref}: no words to score against; check the file, --ignore, --filter and --mode")
        interval = bootstrap_interval(counts, groups["conversation"].ids)
        tables = {group: breakdown(counts, groups[group]) for group in (groups if as_json else by)}
        systems.append(counts)
        result = _fields(total, name) | {
            "missing": missing,
            "unknown": len(paired.unknown),
            "interval": asdict(interval),
        }
        for group, table in tables.items():
            result[f"{group}s"] = {member: _fields(part, name) for member, part in table.items()}
        results.append(result)
        lines += [f"{path}:"] if hyp2 else []
        lines += [
            total.kaldi_line(name),
            f"%SER {total.ser:.2f} [ {total.wrong_utterances} / {total.utterances} ]",
            f"Scored {total.utterances} sentences, {missing} not present in hyp.",
            _interval_line(interval),
        ]
        for group, table in tables.items():
            lines += ["", *_table_lines(group, table, name)]
        lines += [""] if hyp2 else []
    if hyp2:
        comparison = paired_bootstrap(systems[0], systems[1], groups["conversation"].ids)
        results[0] |= {"hyp2": results[1], "comparison": asdict(comparison)}
        lines += [
            f"Second minus first: {comparison.difference:+.2f} {name}, p = {comparison.p_value:.4f}; "
            f"the second is better in {comparison.probability_of_improvement:.1%} of paired samples",
            _interval_line(comparison.interval),
        ]
    for note in corpus.notes if by or hyp2 or utt2conv or utt2spk else ():
        log.info(note)
    click.echo(to_bytes(json.dumps(results[0]) if as_json else "\n".join(lines)))


def _fields(counts: "ErrorCounts", name: str) -> dict[str, Any]:
    return {"wer": counts.wer, name.lower(): counts.wer, "errors": counts.errors, "ser": counts.ser, **asdict(counts)}


def _interval_line(interval: "Interval") -> str:
    return f"95% interval {interval.low:.2f} to {interval.high:.2f}, by bootstrap over {interval.units} {interval.unit}"


def _table_lines(group: str, table: "dict[str, ErrorCounts]", name: str) -> list[str]:
    width = max(map(len, [group, *table]))
    rows = [(group, name, "errors", "words", "ins", "del", "sub")] + [
        (member, f"{c.wer:.2f}", c.errors, c.words, c.insertions, c.deletions, c.substitutions)
        for member, c in sorted(table.items())
    ]
    return [f"{member:<{width}}" + "".join(f" {cell:>7}" for cell in cells) for member, *cells in rows]
