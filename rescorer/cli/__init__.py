"""The command line: parse, call the library, print. A command imports what is heavy only when it runs."""

import atexit
import copy
import ctypes
import gc
import importlib
import logging
import os
import sys

import click

from rescorer.errors import InputError, examples

# Each is the function of the same name in the module of the same name.
COMMANDS = (
    "demo",
    "train",
    "tune",
    "rescore",
    "transcript",
    "stream",
    "ppl",
    "wer",
    "acts",
    "influence",
    "report",
    "check",
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return getattr(importlib.import_module(f"rescorer.cli.{name}"), name) if name in COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        _refuse_lost_values(ctx, command, rest)
        return name, command, rest


def _refuse_lost_values(parent: click.Context, command: click.Command | None, args: list[str]) -> None:
    """Of an option that takes one value and is given several, click would keep the last without a word."""
    if command is None:
        return
    # A copy of the command in which every option collects its values. Other mistakes are left to the real parse.
    collecting = click.Command(command.name, params=[copy.copy(param) for param in command.params])
    single = [param for param in collecting.params if isinstance(param, click.Option) and not param.multiple]
    for option in single:
        option.multiple = True
    ctx = click.Context(command, parent, command.name, resilient_parsing=True)
    if isinstance(command, click.Group):
        if args:
            _refuse_lost_values(ctx, command.get_command(ctx, args[0]), args[1:])
        return
    given = collecting.make_parser(ctx).parse_args(list(args))[0]
    for option in single:
        values = given.get(str(option.name))
        if isinstance(values, list) and len(distinct := list(dict.fromkeys(values))) > 1:
            raise InputError(f"{option.opts[0]} takes one value, and was given {examples(distinct)}; keep one")


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="rescorer")
def rescorer() -> None:
    """Rescore speech recognition lattices and n-best lists with what was said in the conversation."""


def main() -> None:
    run_command(rescorer, "rescorer")


def _keep_freed_memory() -> None:
    """Each batch makes and frees large arrays. By default glibc hands their pages back, and faults them in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mmap_threshold, trim_threshold = -3, -1
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, 256 << 20)


def run_command(command: click.Command, name: str | None = None) -> None:
    """With a log, and with one line for each error that is the user's to mend."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # jobs are processes, and idle BLAS threads burn CPU time
    # numba's many lasting objects make collections slow, and there is little garbage.
    gc.set_threshold(200_000, 100, 100)
    atexit.register(gc.freeze)
    _keep_freed_memory()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("rescorer").setLevel(logging.INFO)
    try:
        command(prog_name=name)
    except InputError as error:
        sys.exit(f"rescorer: error: {error}")
    except MemoryError:
        sys.exit("rescorer: error: out of memory; allow the job more, or give it less data or fewer --jobs")
    except OSError as error:
        sys.exit(f"rescorer: error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
