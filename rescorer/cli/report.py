import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescorer.cli.common import DIRECTORY, EXISTING
from rescorer.cli.corpus_options import who_and_when_options
from rescorer.cli.decode_options import DecodeOptions, context_option, read_noted, rescore_options
from rescorer.cli.scoring_options import scoring_options

if TYPE_CHECKING:
    from rescorer.metrics.scoring_rules import ScoringRules
    from rescorer.rescoring.options import RescoreOptions

log = logging.getLogger(__name__)


@click.command()
@click.argument("model", type=DIRECTORY)
@click.argument("data", type=EXISTING)
@click.argument("source", metavar="IN")
@click.argument("page", metavar="PAGE.html", type=click.Path(dir_okay=False, path_type=Path))
@context_option
@rescore_options
@scoring_options
@who_and_when_options
def report(
    model: Path, data: Path, source: str, page: Path, reading: DecodeOptions, options: "RescoreOptions",
    rules: "ScoringRules", utt2conv: Path | None, utt2spk: Path | None,
) -> None:  # fmt: skip
    """Write one HTML page on what `rescore` does to the decode IN, whose references are in DATA.

    It shows WER and perplexity before and after, each changed utterance with what moved it, and the influence map.
    """
    from rescorer.formats.corpora import read_corpus
    from rescorer.formats.model_dir import load_model
    from rescorer.formats.outputs import REPORT
    from rescorer.model.weights import OLD_LM
    from rescorer.report.changes import decisions
    from rescorer.report.findings import find
    from rescorer.report.page import render
    from rescorer.rescoring.passes import Passes

    REPORT.check(page)
    loaded, old_path = load_model(model), reading.old_lm_path(source)
    # DATA as `wer`, `ppl` and `rescore` read it. The last must not depend on which utterances have references.
    references = read_noted(data, marks=True, utt2conv=utt2conv, utt2spk=utt2spk)
    spoken, corpus = (read_corpus(data, text=text, utt2conv=utt2conv, utt2spk=utt2spk) for text in (True, False))
    with reading.open(source) as decode:
        passes = Passes(loaded, corpus, decode, reading.lm_reader(old_path), options)
        decided, weights = list(decisions(passes)), passes.rescorer.weights
    findings = find(loaded, spoken, references, decided, rules)
    settings = [
        ("model", f"{model}: {loaded.describe()}"),
        ("data", "; ".join([str(data), *references.notes])),
        ("old LM", str(old_path) if weights.uses(OLD_LM) else "none"),
        ("context", options.context),
        (
            "before",
            f"the input's best paths, at {weights.first_pass}",
        ),
        ("after", str(weights)),
        ("scoring", _scoring_settings(rules)),
        *([] if options.beam is None else [("beam", f"{options.beam:g}")]),
    ]
    REPORT.write_text(page, render(findings, source, settings))
    name, overall = rules.rate_name, findings.overall
    click.echo(f"before: {overall.before.kaldi_line(name)}\nafter: {overall.after.kaldi_line(name)}")
    log.info("wrote %s, with %d changed utterances", page, len(findings.changes))


def _scoring_settings(rules: "ScoringRules") -> str:
    flags = {
        "--cer": rules.characters,
        "--mer": rules.mixed,
        "--keep-case": rules.keep_case,
        "--strip-punctuation": rules.strip_punctuation,
    }
    options = [flag for flag, given in flags.items() if given]
    options += ["--normalise", rules.normalise] if rules.normalise else []
    options += ["--filter", str(rules.filter)] if rules.filter else []
    options += ["--ignore", " ".join(sorted(rules.ignore))] if rules.ignore else []
    return shlex.join(["rescorer", "wer", *options])
