from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescorer.cli.common import DIRECTORY, EXISTING
from rescorer.cli.corpus_options import who_and_when_options
from rescorer.cli.decode_options import CONTEXT, decode_options, lang_symbols, old_lm_path, read_noted, read_old_lm
from rescorer.cli.scoring_options import scoring_options

if TYPE_CHECKING:
    from rescorer.lm.config import Context
    from rescorer.metrics.scoring_rules import ScoringRules


@click.command()
@click.argument("model", type=DIRECTORY)
@click.argument("data", type=EXISTING)
@click.argument("source", metavar="IN")
@decode_options
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="NEW_MODEL", help="Leave MODEL as it is, and save here."
)
@click.option("--context", "contexts", type=CONTEXT, multiple=True, help="Tune only this one.  [default: all three]")
@click.option("--seed", type=click.IntRange(0), default=0)
@scoring_options
@who_and_when_options
def tune(
    model: Path, data: Path, source: str, lang: Path | None, old_lm: str | None, extra_costs: tuple[Path, ...],
    acoustic_scale: float | None, out: Path | None, contexts: "tuple[Context, ...]", seed: int, rules: "ScoringRules",
    utt2conv: Path | None, utt2spk: Path | None,
) -> None:  # fmt: skip
    """Fit MODEL's weights for the fewest word errors on the decode IN, whose references are in DATA."""
    from rescorer.formats.array_dir import check_replaceable
    from rescorer.formats.decodes import open_decode
    from rescorer.formats.model_dir import load_model, save_model
    from rescorer.lm.config import CONTEXTS
    from rescorer.model.model import TERMS
    from rescorer.rescoring import tuning

    check_replaceable(out or model, "model")
    loaded, symbols = load_model(model), lang_symbols(lang)
    old = read_old_lm(old_lm_path(lang, old_lm), symbols)
    corpus = read_noted(data, utt2conv=utt2conv, utt2spk=utt2spk, marks=True)
    with open_decode(source, symbols, extra_costs) as decode:
        tuned, results = tuning.tune(
            loaded, corpus, decode, old, rules, contexts or CONTEXTS, acoustic_scale, seed=seed
        )
    save_model(tuned, out or model)
    name = "CER" if rules.characters else "WER"
    click.echo(f"before: {results[0].before.kaldi_line(name)}")
    for result in results:
        weights = tuned.tuned[result.context]
        click.echo(f"after, context {result.context}: {result.after.kaldi_line(name)}")
        click.echo(f"  {result.chosen}; {name} {result.cross_validated_wer:.2f} when cross-validated")
        named = {term: getattr(weights, term) for term in TERMS} | weights.extra
        click.echo("  " + ", ".join(f"{term.replace('_', ' ')} {weight:.3g}" for term, weight in named.items()))
