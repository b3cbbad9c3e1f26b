"""The command line of tools/benchmark."""

import compileall
import os
import shutil
import tempfile
from importlib.util import find_spec
from pathlib import Path

import click

from benchmarking.bench import RESCORER, SHARED, Bench
from benchmarking.measure import HEADER
from benchmarking.rows import ROWS

_DIRECTORY = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command(epilog=f"Rows: {', '.join(ROWS)}.", context_settings={"show_default": True})
@click.argument("root", metavar="BENCH", type=_DIRECTORY)
@click.argument("rows", metavar="[ROW]...", type=click.Choice(list(ROWS)), nargs=-1)
@click.option(
    "--model",
    "models",
    type=(click.Choice(["full", "i3", "base"]), _DIRECTORY),
    multiple=True,
    metavar="KIND DIR",
    help="Use this model of kind full, i3 or base, and train none.",
)
@click.option(
    "--work", type=click.Path(resolve_path=True, path_type=Path), help="Keep models and inputs here, to reuse."
)
@click.option("--repeats", type=click.IntRange(1), default=3, help="Runs to take the median of.")
@click.option("--quick", is_flag=True, help="Only try the rows out, on small inputs; the figures mean little.")
@click.option(
    "--torch-python",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Python with torch and transformers, for the peer of the row `english`. It takes minutes.",
)
def benchmark(
    root: Path,
    rows: tuple[str, ...],
    models: tuple[tuple[str, Path], ...],
    work: Path | None,
    repeats: int,
    quick: bool,
    torch_python: Path | None,
) -> None:
    """Time rescorer beside its peers on the laid-out benchmark BENCH, and print a Markdown table.

    Without ROW, all rows run.
    """
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ["PATH"] = os.pathsep.join([str(RESCORER.parent), os.environ["PATH"], str(SHARED / "bench")])
    needs = {name: shutil.which(name) for name in ("peer.sh", "lattice-copy")}
    needs |= {"rescorer": RESCORER.exists(), "kenlm": find_spec("kenlm")}
    needs |= {f"{root}/exp/tri/decode_dev": (root / "exp/tri/decode_dev").is_dir()}
    if lacking := [name for name, found in needs.items() if not found]:
        raise click.ClickException(f"cannot find {', '.join(lacking)}; see docs/development.md")
    import rescorer

    compileall.compile_dir(Path(rescorer.__file__).parent, quiet=1)  # as pip does, but not for an editable install

    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            root, work or Path(scratch), dict(models), repeats, quick, torch_python and torch_python.absolute()
        )
        click.echo(HEADER)
        for name in rows or ROWS:
            for line in ROWS[name](bench):
                click.echo(line)
