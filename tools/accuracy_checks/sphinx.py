"""pocketsphinx's own lattices and lists, of transcripts that flite speaks. Needs flite and pocketsphinx."""

import csv
import gzip
import json
import subprocess
import tempfile
import wave
from itertools import islice
from pathlib import Path

VOICES = ("slt", "rms", "awb")  # flite's that speak at 16 kHz
MEETINGS = 4
LIST_SIZE = 10
COLUMNS = ("utterance", "conversation", "speaker", "start", "end", "text")


def make(folder: Path, utterances_table: Path, count: int) -> None:
    """Write `lat/`, `nbest.jsonl`, `best.txt` (the decoder's own hypotheses) and `data.tsv` (the references)."""
    from pocketsphinx import Decoder  # type: ignore[import-not-found, unused-ignore]

    decoder, rows = Decoder(loglevel="ERROR"), _openings(utterances_table, count)
    speakers = sorted({row["speaker"] for row in rows})
    (folder / "lat").mkdir(parents=True, exist_ok=True)
    with open(folder / "best.txt", "w") as best, open(folder / "nbest.jsonl", "w") as lists:
        for row in rows:
            key = row["utterance"]
            decoder.start_utt()
            decoder.process_raw(
                _spoken(row["text"], VOICES[speakers.index(row["speaker"]) % len(VOICES)]), full_utt=True
            )
            decoder.end_utt()
            print(key, decoder.hyp().hypstr, file=best)  # this also works out the lattice's posteriors
            decoder.get_lattice().write_htk(str(folder / "lat" / f"{key}.lat"))
            nbest = [{"text": one.hypstr, "score": one.score} for one in islice(decoder.nbest(), LIST_SIZE) if one]
            print(json.dumps({"id": key, "nbest": nbest}), file=lists)
    lines = [COLUMNS, *([row[name] for name in COLUMNS] for row in rows)]
    (folder / "data.tsv").write_text("".join("\t".join(line) + "\n" for line in lines))


def _openings(table: Path, count: int) -> list[dict[str, str]]:
    """The first utterances of the first meetings, leaving out those too short or too long to be typical."""
    meetings: dict[str, list[dict[str, str]]] = {}
    with gzip.open(table, "rt") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            if 3 <= len(row["text"].split()) <= 30:
                rows = meetings.setdefault(row["conversation"], [])
                rows.append(row | {"utterance": f"{row['conversation']}-{len(rows):04d}"})
    return [row for rows in islice(meetings.values(), MEETINGS) for row in rows[: count // MEETINGS]]


def _spoken(text: str, voice: str) -> bytes:
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.run(["flite", "-voice", voice, "-t", text, "-o", file.name], check=True)
        with wave.open(file.name) as audio:
            return audio.readframes(audio.getnframes())
