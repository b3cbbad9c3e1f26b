import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rescorer.cli.common import DIRECTORY, EXISTING
from rescorer.cli.corpus_options import who_and_when_options
from rescorer.cli.decode_options import decode_options, lang_symbols, old_lm_path, read_noted, read_old_lm
from rescorer.cli.rescore import rescore
from rescorer.cli.scoring_options import scoring_options
from rescorer.errors import InputError

if TYPE_CHECKING:
    from rescorer.lm.config import Context
    from rescorer.metrics.scoring_rules import ScoringRules
    from rescorer.model.model import Weights

log = logging.getLogger(__name__)

_AS_IN_RESCORE = ("context", "beam", "graph", "old", "base", "conversation", "penalty", "extra_weight")


@click.command(params=[option for option in rescore.params if option.name in _AS_IN_RESCORE])
@click.argument("model", type=DIRECTORY)
@click.argument("data", type=EXISTING)
@click.argument("source", metavar="IN")
@click.argument("page", metavar="PAGE.html", type=click.Path(dir_okay=False, path_type=Path))
@decode_options
@scoring_options
@who_and_when_options
def report(
    model: Path, data: Path, source: str, page: Path,
    lang: Path | None, old_lm: str | None, extra_costs: tuple[Path, ...], context: "Context", beam: float | None,
    extra_weight: tuple[tuple[str, float], ...], rules: "ScoringRules", utt2conv: Path | None, utt2spk: Path | None,
    **given: Any,
) -> None:  # fmt: skip
    """Write one HTML page on what `rescore` does to the decode IN, whose references are in DATA.

    It shows WER and perplexity before and after, each changed utterance with what moved it, and the influence map.
    """
    from rescorer.formats.corpora import read_corpus
    from rescorer.formats.decodes import open_decode
    from rescorer.formats.files import write_text
    from rescorer.formats.model_dir import load_model
    from rescorer.report.changes import decisions
    from rescorer.report.findings import find
    from rescorer.report.page import render
    from rescorer.rescoring.passes import Passes
    from rescorer.rescoring.scorer import Scorer
    from rescorer.rescoring.weights import Overrides, choose_weights

    _check_page(page)
    loaded, symbols, old_path = load_model(model), lang_symbols(lang), old_lm_path(lang, old_lm)
    # DATA as `wer`, `ppl` and `rescore` read it. The last must not depend on which utterances have references.
    references = read_noted(data, marks=True, utt2conv=utt2conv, utt2spk=utt2spk)
    spoken, corpus = (read_corpus(data, text=text, utt2conv=utt2conv, utt2spk=utt2spk) for text in (True, False))
    with open_decode(source, symbols, extra_costs) as decode:
        user = Overrides(**given, extra=dict(extra_weight))
        weights = choose_weights(loaded, context, old_path is not None, decode.acoustic_scale, decode.extra_names, user)
        old_path = old_path if weights.old else None
        scorer = Scorer(loaded, read_old_lm(old_path, symbols), beam)
        decided = list(decisions(Passes(scorer, corpus, decode, context, weights)))
    findings = find(loaded, spoken, references, decided, rules)
    settings = [
        ("model", f"{model}: {loaded.describe()}"),
        ("data", "; ".join([str(data), *references.notes])),
        ("old LM", str(old_path or "none")),
        ("context", context),
        *_weight_settings(weights),
        ("scoring", _scoring_settings(rules)),
    ]
    write_text(page, render(findings, source, settings + ([] if beam is None else [("beam", f"{beam:g}")])))
    name, overall = "CER" if rules.characters else "WER", findings.overall
    click.echo(f"before: {overall.before.kaldi_line(name)}\nafter: {overall.after.kaldi_line(name)}")
    log.info("wrote %s, with %d changed utterances", page, len(findings.changes))


def _check_page(page: Path) -> None:
    """No input is an HTML page, so replacing only those spares them all, whichever option or link leads to them."""
    from rescorer.report.page import DOCTYPE

    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page}: the report is an HTML page; give MODEL DATA IN, then a name that ends in .html")
    if page.exists():
        with open(page, "rb") as file:
            if file.read(len(DOCTYPE)).lower() not in (b"", DOCTYPE.encode()):
                raise InputError(f"{page} exists and is not an HTML page, so it may be an input; choose another name")


def _weight_settings(weights: "Weights") -> list[tuple[str, str]]:
    from rescorer.model.model import TERMS

    first_pass = weights.first_pass
    named = [(term.replace("_", " "), getattr(weights, term)) for term in TERMS] + list(weights.extra.items())
    after = [f"{term} {weight:.3g}" for term, weight in named] + ["word weights"] * (weights.features is not None)
    before = f"acoustic scale {first_pass.acoustic_scale:.3g}, penalty {first_pass.penalty:.3g}"
    return [("before", f"the input's best paths, at {before}"), ("after", ", ".join(after))]


def _scoring_settings(rules: "ScoringRules") -> str:
    flags = {"--cer": rules.characters, "--keep-case": rules.keep_case, "--strip-punctuation": rules.strip_punctuation}
    options = [flag for flag, given in flags.items() if given]
    options += ["--filter", str(rules.filter)] if rules.filter else []
    options += ["--ignore", " ".join(sorted(rules.ignore))] if rules.ignore else []
    return shlex.join(["rescorer", "wer", *options])
