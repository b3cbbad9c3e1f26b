from pathlib import Path

import click
import numpy as np

import rescorer
from accuracy_checks.ablation import ablate
from accuracy_checks.acts import SETTINGS, act_rows
from accuracy_checks.bench import Bench, wer
from accuracy_checks.confidence import confidence_figures
from accuracy_checks.mismatches import COLUMNS, MISMATCHES, Trial, is_safe, measure
from accuracy_checks.rivals import PAIRS
from accuracy_checks.table import ROWS, Table
from rescorer.metrics.bootstrap import paired_bootstrap

DIRECTORY = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.group(context_settings={"show_default": True})
@click.argument("folder", type=DIRECTORY)
@click.argument("work", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.pass_context
def accuracy(context: click.Context, folder: Path, work: Path) -> None:
    """Measure on the benchmark in FOLDER. Models and inputs are kept in WORK, and reused from there."""
    context.obj = Bench(folder, work)


@accuracy.command()
@click.argument("names", nargs=-1, metavar="[ROW]...", type=click.Choice(list(ROWS)))
@click.pass_obj
def table(bench: Bench, names: tuple[str, ...]) -> None:
    """Print the WERs of the default weights, for all rows or the named ones. Fail on harm."""
    click.echo("| row | input | none | whole | whole less input | 95% interval | less plain | goal | harm |")
    click.echo("|---|--:|--:|--:|--:|---|--:|---|---|")
    measured, harmful = Table(bench), []
    for name in names or ROWS:
        harms = measured.harms(name)
        harmful += [name] * bool(harms)
        click.echo(f"| {' | '.join([name, *measured.cells(name), '; '.join(harms)])} |")
    if harmful:
        raise click.ClickException(f"rescoring does harm in: {', '.join(harmful)}")


@accuracy.command()
@click.argument("names", nargs=-1, type=click.Choice(list(PAIRS)))
@click.pass_obj
def rivals(bench: Bench, names: tuple[str, ...]) -> None:
    """Print eval WER of Kaldi's rescorers and then ours, and of ours without and with a pretrained LM."""
    click.echo("| pair | first | second | 95% interval |")
    for name in names or PAIRS:
        test, first, second = PAIRS[name](bench)
        interval = paired_bootstrap(first, second, test.corpus.conversation.ids).interval
        click.echo(f"| {name} | {wer(first):.2f} | {wer(second):.2f} | {interval.low:+.2f} to {interval.high:+.2f} |")


@accuracy.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MISMATCHES)))
@click.option("--seeds", type=click.IntRange(1), default=3)
@click.option("--epochs", type=click.IntRange(1), default=1, help="Few make it quick, and the check no easier.")
@click.option("--on-dev", is_flag=True, help="Test on other dev meetings, not on eval; for choosing defaults.")
@click.pass_obj
def mismatches(bench: Bench, names: tuple[str, ...], seeds: int, epochs: int, on_dev: bool) -> None:
    """Print mean WERs under each mismatch. Fail if one is worse than the input, or than with no context."""
    click.echo(f"| mismatch | {' | '.join(COLUMNS)} | |")
    harmful = []
    for name in names or MISMATCHES:
        rates = np.mean([measure(name, Trial(bench, seed, epochs, on_dev)) for seed in range(seeds)], axis=0)
        harmful += [] if is_safe(rates) else [name]
        click.echo(
            f"| {name} | {' | '.join(f'{rate:.2f}' for rate in rates)} | {'safe' if is_safe(rates) else 'WORSE'} |"
        )
    if harmful:
        raise click.ClickException(f"rescoring does harm under: {', '.join(harmful)}")


@accuracy.command()
@click.argument("model", type=DIRECTORY)
@click.pass_obj
def ablation(bench: Bench, model: Path) -> None:
    """Print eval WER without each part of the default MODEL, with a paired bootstrap against all parts."""
    click.echo("| without | WER | change | 95% interval | p | perplexity |")
    whole = None
    for variant, counts, perplexity in ablate(bench, rescorer.load_model(model)):
        whole = counts if whole is None else whole
        test = paired_bootstrap(whole, counts, bench.corpus("eval").conversation.ids)
        interval = f"{test.interval.low:+.2f} to {test.interval.high:+.2f}"
        cells = variant, f"{wer(counts):.2f}", f"{test.difference:+.2f}", interval, f"{test.p_value:.3f}"
        click.echo(f"| {' | '.join(cells)} | {f'{perplexity:.1f}' if perplexity else ''} |")


@accuracy.command()
@click.argument("model", type=DIRECTORY)
@click.option("--split", type=click.Choice(["dev", "eval"]), default="eval")
@click.pass_obj
def confidence(bench: Bench, model: Path, split: str) -> None:
    """Print the normalised cross entropy of word confidences, beside Kaldi's. MODEL is tuned on AMI. Needs sclite."""
    click.echo("| confidences | NCE |")
    for name, nce in confidence_figures(bench, rescorer.load_model(model), bench.folder / "whisper", split).items():
        click.echo(f"| {name} | {nce:.3f} |")


@accuracy.command()
@click.argument("settings", nargs=-1, type=click.Choice(SETTINGS))
@click.pass_obj
def acts(bench: Bench, settings: tuple[str, ...]) -> None:
    """Print eval WER with true acts, and without act caches, influence or speakers, against the default model."""
    click.echo("| setting | variant | WER | change | 95% interval |")
    for row in act_rows(bench, bench.corpora / "ami", bench.folder / "spanish", settings or SETTINGS):
        interval = f"{row.change.interval.low:+.2f} to {row.change.interval.high:+.2f}"
        click.echo(f"| {row.setting} | {row.variant} | {row.wer:.2f} | {row.change.difference:+.2f} | {interval} |")
