"""`rescorer demo`"""

import contextlib
import io
import json
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from rescorer.errors import InputError


@click.command()
@click.argument("folder", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path), required=False)
def demo(folder: Path | None) -> None:
    """Train, tune and rescore on a few made-up conversations, and show sentences and figures before and after.

    The recogniser's errors are simulated. With DIR, which must be new or empty, all the files are kept there,
    among them whisper.jsonl: eval's n-best lists in the style of Whisper's, whose references are in data/eval.
    """
    from rescorer.formats.files import SCRATCH

    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        if any(not path.name.startswith(SCRATCH) for path in folder.iterdir()):
            raise InputError(f"{folder} is not empty, and the demo overwrites nothing; name a new directory")
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=folder) as scratch:
        with contextlib.chdir(scratch):
            _show()
        if folder:
            for path in sorted(Path(scratch).iterdir()):
                path.rename(folder / path.name)
    click.echo(f"The files are in {folder}." if folder else "To keep the files, run `rescorer demo DIR`.")


def _show() -> None:
    from rescorer.demo.corrections import describe_corrections
    from rescorer.demo.layout import NOTICE, lay_out

    click.echo(NOTICE)
    lay_out(Path())
    with _meanwhile("acts train exp/tagger --train acts.tsv"):
        _run("train exp/model --train data/train --dev data/dev --base-lm data/lang/lm.arpa")
        _run("tune exp/model data/dev exp/decode_dev --lang data/lang")
    _run("rescore exp/model data/eval exp/decode_eval exp/decode_eval_rescored --lang data/lang")
    errors = _ask("wer data/eval exp/decode_eval exp/decode_eval_rescored")
    likelihood = _ask("ppl exp/model data/eval")
    sentences = map(Path, ("data/eval/text", "exp/decode_eval/best.txt", "exp/decode_eval_rescored/best.txt"))
    click.echo("\n".join(["", *describe_corrections(*sentences)]))
    click.echo(f"\n{'made-up eval set':<18}{'before':>8}{'after':>8}")
    click.echo(f"{'WER %':<18}{errors['wer']:8.2f}{errors['hyp2']['wer']:8.2f}")
    click.echo(f"{'perplexity':<18}{likelihood['base_perplexity']:8.2f}{likelihood['perplexity']:8.2f}\n")


def _run(line: str, output: io.TextIOWrapper | None = None) -> None:
    """Show a command and run it, in this process so that the compiled code is loaded once."""
    click.echo(f"\n$ rescorer {line}")
    with contextlib.redirect_stdout(output) if output else contextlib.nullcontext():
        click.get_current_context().find_root().command.main(line.split(), "rescorer", standalone_mode=False)


@contextlib.contextmanager
def _meanwhile(line: str) -> Iterator[None]:
    """Run a command in another process, which so compiles its inner loops on another core."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    click.echo(f"\n$ rescorer {line} &")
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        done = pool.submit(_quietly, line)
        yield
        done.result()


def _quietly(line: str) -> None:
    logging.disable(logging.INFO)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        _run(line)


def _ask(line: str) -> Any:
    answer = io.BytesIO()
    _run(f"{line} --json", output := io.TextIOWrapper(answer))
    output.flush()
    return json.loads(answer.getvalue())
