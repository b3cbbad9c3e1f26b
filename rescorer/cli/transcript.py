from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescorer.cli.common import FILE, MODEL, TAGGER
from rescorer.cli.corpus_options import data_option, who_and_when_options
from rescorer.cli.decode_options import DecodeOptions, Number, context_option, rescore_options
from rescorer.formats.shipped import NAME

if TYPE_CHECKING:
    from rescorer.rescoring.options import RescoreOptions


@click.command()
@click.argument("source", metavar="IN")
@click.argument("out")
@click.option("--model", type=MODEL, default=NAME, help="A model's directory, or the package's own.")
@data_option
@click.option("--rttm", type=FILE, help="A diariser's speaker turns.")
@click.option("--acts", is_flag=True, help="Cut utterances into dialog acts, and label them.")
@click.option("--tagger", type=TAGGER, help=f"For --acts, which it implies.  [default: {NAME}]")
@click.option("--frame-shift", type=Number(0, 1, min_open=True), help="Of Kaldi's lattices, in s.  [default: found]")
@context_option
@rescore_options
@who_and_when_options
def transcript(
    source: str, out: str, model: Path, data: Path | None, rttm: Path | None, acts: bool, tagger: Path | None,
    frame_shift: float | None, reading: DecodeOptions, options: "RescoreOptions",
    utt2conv: Path | None, utt2spk: Path | None,
) -> None:  # fmt: skip
    """Rescore the lattices or n-best lists IN, and write a transcript with speakers, times and confidences.

    OUT ends in .txt, .srt, .vtt, .stm, .ctm or .json (SegLST). With {conversation} in it, each conversation gets a
    file. IN may also be Whisper's or WhisperX's segments, which are converted as they are.
    """
    from rescorer.transcripts import making

    with nullcontext(source) if making.is_written(source) else reading.open(source) as given:
        making.transcript(
            given, out, model, data=data, rttm=rttm, tagger=tagger or (NAME if acts else None),
            old_lm=reading.lm_reader(reading.old_lm_path(source)), options=options, frame_shift=frame_shift,
            utt2conv=utt2conv, utt2spk=utt2spk,
        )  # fmt: skip
