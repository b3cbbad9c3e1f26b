import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescorer.cli.common import MODEL
from rescorer.cli.decode_options import DecodeOptions, rescore_options
from rescorer.errors import InputError

if TYPE_CHECKING:
    from rescorer.rescoring.options import RescoreOptions

log = logging.getLogger(__name__)


@click.command()
@click.option("--model", type=MODEL, default="english", help="A model directory, or english.")
@click.option(
    "--max-conversations", type=click.IntRange(1), default=256, help="Past this, the longest silent is forgotten."
)
@rescore_options
def stream(model: Path, max_conversations: int, reading: DecodeOptions, options: "RescoreOptions") -> None:
    """Rescore n-best lists as they come: JSON lines on standard input, each answered at once on standard output.

    A line has a conversation, a speaker, times and an nbest list. One with "final": false is not remembered, and one
    with "close": true ends its conversation. A bad line is answered with an error, and the stream goes on.
    """
    from rescorer.formats.model_dir import load_model
    from rescorer.rescoring.stream import Stream

    if reading.extra_costs:
        raise InputError("--extra-costs needs a whole decode; give each hypothesis its further costs as fields")
    old_lm = reading.lm_reader(reading.old_lm_path(None))
    rescoring = Stream(load_model(model), old_lm, options, reading.scores, max_conversations)
    for answer in rescoring.answers(sys.stdin.buffer):
        sys.stdout.buffer.write(answer)
        sys.stdout.buffer.flush()
    if rescoring.errors:
        log.warning("%d lines were answered with an error", rescoring.errors)
