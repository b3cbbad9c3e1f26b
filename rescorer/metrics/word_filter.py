"""A recipe's `local/wer_output_filter`: a program that rewrites the lines of a Kaldi text file."""

import subprocess
from pathlib import Path

from rescorer.errors import InputError
from rescorer.text import Text


def run_filter(program: Path, text: Text) -> Text:
    keys = [f"utt{row:09d}" for row in range(len(text))]
    lines = "".join(f"{key} {' '.join(words)}\n" for key, words in zip(keys, text, strict=True))
    data = lines.encode("utf-8", "surrogateescape")
    try:
        done = subprocess.run([program.absolute()], input=data, capture_output=True)
    except OSError as error:
        raise InputError(f"{program}: cannot run it ({error.strerror}); it needs a #! line and chmod +x") from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"{program}: the filter failed with status {done.returncode}: {reason or 'try it by hand'}")
    answers = ([word.decode("utf-8", "surrogateescape") for word in line.split()] for line in done.stdout.splitlines())
    rows = {fields[0].lower(): fields[1:] for fields in answers if fields}
    if rows.keys() != set(keys):
        raise InputError(f"{program}: the filter lost or changed utterance ids; it must keep each line's first field")
    return Text.from_rows(rows[key] for key in keys)
