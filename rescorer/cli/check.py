"""`rescorer check`"""

from pathlib import Path

import click

from rescorer.cli.common import MODEL


@click.command()
@click.argument("folder", metavar="DIR", type=MODEL)
def check(folder: Path) -> None:
    """Compare each array of a saved model, tagger or session with its checksum.

    Opening one does the same, but leaves out the largest arrays of a large one.
    """
    from rescorer.formats.array_dir import check_array_dir

    if check_array_dir(folder):
        click.echo(f"{folder}: the arrays are as they were saved")
    else:
        click.echo(f"{folder}: saved without checksums, so only the arrays' types and sizes were checked")
