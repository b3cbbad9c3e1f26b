from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescorer.cli.common import EXISTING, MODEL
from rescorer.cli.corpus_options import who_and_when_options
from rescorer.cli.decode_options import CONTEXT, DecodeOptions, decode_options, read_noted
from rescorer.cli.scoring_options import scoring_options

if TYPE_CHECKING:
    from rescorer.lm.config import Context
    from rescorer.metrics.scoring_rules import ScoringRules


@click.command()
@click.argument("model", type=MODEL)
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
    model: Path, data: Path, source: str, reading: DecodeOptions, out: Path | None, contexts: "tuple[Context, ...]",
    seed: int, rules: "ScoringRules", utt2conv: Path | None, utt2spk: Path | None,
) -> None:  # fmt: skip
    """Fit MODEL's weights for the fewest word errors on the decode IN, whose references are in DATA."""
    from rescorer.formats.array_dir import check_array_dir
    from rescorer.formats.language_models import read_lm
    from rescorer.formats.model_dir import check_saveable, load_model, save_model
    from rescorer.lm.config import CONTEXTS
    from rescorer.rescoring import tuning

    check_saveable(out or model)
    loaded, old_path = load_model(model), reading.old_lm_path(source)
    check_array_dir(model)  # all of it, since saving it again would hide any damage
    old_lm = read_lm(old_path, reading.symbols) if old_path else None
    corpus = read_noted(data, utt2conv=utt2conv, utt2spk=utt2spk, marks=True)
    with reading.open(source) as decode:
        tuned, results = tuning.tune(
            loaded,
            corpus,
            decode,
            old_lm,
            rules,
            contexts or CONTEXTS,
            reading.acoustic_scale,
            seed=seed,
            terms=reading.terms,
            pretrained_lm=reading.pretrained_lm,
        )
    save_model(tuned, out or model)
    name = rules.rate_name
    click.echo(f"before: {results[0].before.kaldi_line(name)}")
    for result in results:
        click.echo(f"after, context {result.context}: {result.after.kaldi_line(name)}")
        click.echo(f"  {result.chosen}; {name} {result.cross_validated_wer:.2f} when cross-validated")
        click.echo(f"  {tuned.tuned[result.context]}")
