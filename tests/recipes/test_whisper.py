"""The Whisper recipe, with the real openai/whisper-tiny on synthesised speech."""

import json
import os
import shutil
import subprocess
import sys
import wave
from importlib.util import find_spec
from pathlib import Path

import pytest

RECIPE = Path(__file__).resolve().parents[2] / "recipes/whisper/run.py"
SAID = [("slt", "Good morning, shall we start the meeting?"), ("rms", "Yes, I think that is a good idea.")]

pytestmark = pytest.mark.skipif(
    not (all(map(find_spec, ("faster_whisper", "transformers", "torch"))) and shutil.which("flite")),
    reason="needs flite, and the extras whisper and pretrained",
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With call.wav, in which two people speak, and call.rttm."""
    folder, turns = tmp_path_factory.mktemp("whisper"), []
    with wave.open(str(folder / "call.wav"), "wb") as call:
        call.setparams((1, 2, 16000, 0, "NONE", ""))
        for voice, text in SAID:
            subprocess.run(["flite", "-voice", voice, "-t", text, "-o", folder / "one.wav"], check=True)
            call.writeframes(bytes(48000))
            with wave.open(str(folder / "one.wav")) as one:
                turns.append(f"SPEAKER call 1 {call.tell() / 16000} {one.getnframes() / 16000} <NA> <NA> {voice}\n")
                call.writeframes(one.readframes(one.getnframes()))
    (folder / "call.rttm").write_text("".join(turns))
    return folder


def run(folder, *arguments, ok=True):
    hub = os.environ.get("HF_HOME", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface"))
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache"), "HF_HOME": str(hub), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, RECIPE, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert "Traceback" not in done.stderr and (done.returncode == 0) == ok, done.stderr
    return done.stderr


def plain(text):
    return [word.strip(",.?!").lower() for word in text.split()]


def test_from_audio_to_lists_and_a_transcript(folder):
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("openai/whisper-tiny", "config.json")
    except OSError:
        pytest.skip("openai/whisper-tiny cannot be downloaded")
    tiny = "--whisper", "openai/whisper-tiny"
    assert "converting" in run(folder, "call.wav", "call.json", "--rttm", "call.rttm", *tiny, "--nbest", 4)
    segments = json.loads((folder / "call.json").read_text())
    assert [(each["speaker"], plain(each["words"])) for each in segments] == [(v, plain(text)) for v, text in SAID]
    for record in map(json.loads, (folder / "call.nbest.jsonl").read_text().splitlines()):
        means = [hypothesis["score"] / hypothesis["num_tokens"] for hypothesis in record["nbest"]]
        assert len(means) == 4 and means == sorted(means, reverse=True) and -1 < means[0] < 0

    # Without an RTTM it cuts at pauses. Other options go to `transcript`.
    log = run(folder, "call.wav", "alone.srt", *tiny, "--nbest", 2, "--language", "en", "--acts")
    assert "converting" not in log and "word times of 2 utterances are from the input" in log
    assert "] Good morning" in (folder / "alone.srt").read_text()

    (converted,) = (folder / "cache/rescorer/whisper").iterdir()
    run(folder, "call.wav", "again.txt", "--whisper", converted, "--nbest", 1)
    assert "good idea" in (folder / "again.txt").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("call.rttm", "out.txt"), "no audio"), (("call.wav", "out.txt", "--typo"), "No such option")],
)
def test_mistakes_are_found_before_a_model_is_loaded(folder, arguments, message):
    assert message in run(folder, *arguments, "--whisper", folder, ok=False)
