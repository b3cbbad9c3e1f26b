"""What the recipe's commands share."""

import logging
from typing import Any

import click

from rescorer.errors import InputError


class Recipe(click.Command):
    """Logs as `rescorer` does, and ends on bad input with a message."""

    def invoke(self, ctx: click.Context) -> Any:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("rescorer").setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from None
