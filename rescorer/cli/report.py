import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescorer.cli.common import EXISTING, MODEL
from rescorer.cli.corpus_options import who_and_when_options
from rescorer.cli.decode_options import DecodeOptions, context_option, read_noted, rescore_options
from rescorer.cli.scoring_options import scoring_options
from rescorer.errors import InputError

if TYPE_CHECKING:
    from rescorer.conversation.corpus import Corpus
    from rescorer.metrics.scoring_rules import ScoringRules
    from rescorer.rescoring.options import RescoreOptions

log = logging.getLogger(__name__)


@click.command()
@click.argument("model", type=MODEL)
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
    """Write one HTML page on what `rescore` does to the decode IN, and why.

    It shows each changed utterance with what moved it and the words behind that, and who takes up whose words.
    If DATA has references, it adds WER and perplexity before and after.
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
    # DATA as `rescore`, `wer` and `ppl` read it. The first must not depend on which utterances have references.
    corpus = read_noted(data, text=False, utt2conv=utt2conv, utt2spk=utt2spk)
    references = _references(data, utt2conv, utt2spk)
    spoken = read_corpus(data, utt2conv=utt2conv, utt2spk=utt2spk) if references else corpus
    with reading.open(source) as decode:
        passes = Passes(loaded, corpus, decode, reading.lm_reader(old_path), options)
        decided, weights = decisions(passes), passes.rescorer.weights
    findings = find(loaded, spoken, references, decided, rules)
    settings = [
        ("model", f"{model}: {loaded.describe()}"),
        ("data", "; ".join([str(data), *corpus.notes])),
        ("old LM", str(old_path) if weights.uses(OLD_LM) else "none"),
        ("context", options.context),
        ("before", f"the input's best paths, at {weights.first_pass}"),
        ("after", str(weights)),
        ("scoring", _scoring_settings(rules) if references else "none, since DATA has no references"),
        *([] if options.beam is None else [("beam", f"{options.beam:g}")]),
    ]
    REPORT.write_text(page, render(findings, source, settings))
    name, overall = rules.rate_name, findings.overall
    if overall.before and overall.after:
        click.echo(f"before: {overall.before.kaldi_line(name)}\nafter: {overall.after.kaldi_line(name)}")
    log.info("wrote %s, with %d changed utterances", page, len(findings.changes))


def _references(data: Path, utt2conv: Path | None, utt2spk: Path | None) -> "Corpus | None":
    """DATA has already been read for who spoke when, so only its transcripts can be at fault."""
    from rescorer.formats.corpora import read_corpus

    try:
        return read_corpus(data, marks=True, utt2conv=utt2conv, utt2spk=utt2spk)
    except InputError as error:
        if (data / "text").exists():
            raise
        log.info("leaving out WER and perplexity (%s)", error)
        return None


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
