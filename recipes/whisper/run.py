#!/usr/bin/env python3
"""From a recording to Whisper's n-best lists, and from those to a transcript. docs/transcripts.md has the manual."""

from importlib.util import find_spec
from pathlib import Path

import click

from rescorer.cli import run_command
from rescorer.cli.common import FILE
from rescorer.cli.transcript import transcript
from rescorer.conversation.corpus import utterance_id
from rescorer.errors import InputError
from rescorer.formats.decodes.json_lists import json_line
from rescorer.formats.outputs import FileOutput
from rescorer.formats.transcript_files import TranscriptFiles

LISTS = FileOutput("list file of the Whisper recipe")


@click.command(context_settings={"ignore_unknown_options": True, "show_default": True})
@click.argument("audio", type=FILE)
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("further", nargs=-1, type=click.UNPROCESSED, metavar="[OPTIONS OF TRANSCRIPT]")
@click.option("--rttm", type=FILE, help="A diariser's speaker turns.  [default: cut at pauses, with no speakers]")
@click.option("--whisper", default="small", help="A faster-whisper name or directory, or a transformers checkpoint.")
@click.option("--whisper-device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--language", help="A code such as en.  [default: detected]")
@click.option("--nbest", "size", type=click.IntRange(1, 100), default=10, help="The beam, and the size of the lists.")
@click.option("--lists", type=click.Path(dir_okay=False, path_type=Path), help="[default: OUT's stem + .nbest.jsonl]")
def run(
    audio: Path, out: Path, further: tuple[str, ...], rttm: Path | None, whisper: str, whisper_device: str,
    language: str | None, size: int, lists: Path | None,
) -> None:  # fmt: skip
    """Transcribe AUDIO as OUT: a .txt, .srt, .vtt, .stm, .ctm or .json file. The n-best lists are kept too."""
    if not find_spec("faster_whisper"):
        raise InputError("this recipe needs faster-whisper; pip install 'rescorer[whisper]'")
    import checkpoints
    import nbest
    from faster_whisper import WhisperModel

    # Mistakes in the arguments are found before the long work.
    name = utterance_id(audio.stem)
    place = TranscriptFiles(out, [name], [audio, rttm]).paths[name]
    lists = lists or Path(f"{name if str(out) == '-' else place.with_suffix('')}.nbest.jsonl")
    LISTS.check(lists, [audio, rttm])
    with transcript.make_context("rescorer transcript", [*further, "--", str(lists), str(out)]) as second_step:
        samples = nbest.read_audio(audio)
        utterances = nbest.speaker_turns(samples, rttm, name) if rttm else nbest.speech(samples)
        if not utterances:
            raise InputError(f"{audio}: no speech was found; check the recording")
        model = WhisperModel(checkpoints.model_directory(whisper), whisper_device, compute_type="auto")
        with LISTS.create(lists) as file:
            file.writelines(map(json_line, nbest.lists(model, samples, utterances, name, size, language)))
        del model
        transcript.invoke(second_step)


if __name__ == "__main__":
    run_command(run)
