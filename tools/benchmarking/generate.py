"""Inputs made from the benchmark's: subsets, copies, lists, denser lattices and random text.

Each function writes its first argument. They rely on the benchmark's binary lattices and AMI ids.
"""

import json
import random
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from isal import igzip

_KEY = re.compile(rb"(AMI_\w+)(?= \xd6\xfd\xb2\x7e)")


class Segment(NamedTuple):
    conversation: str
    speaker: str
    start: float
    end: float


def segments(data: Path) -> dict[str, Segment]:
    rows = map(str.split, (data / "segments").read_text().splitlines())
    return {key: Segment(*key.split("_")[1:4:2], float(start), float(end)) for key, _, start, end in rows}


def _write(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w") as file:
        file.writelines(f"{line}\n" for line in lines)


def _write_data(folder: Path, placed: dict[str, Segment]) -> None:
    _write(folder / "segments", (f"{key} {s.conversation} {s.start:.2f} {s.end:.2f}" for key, s in placed.items()))
    _write(folder / "utt2spk", (f"{key} {s.speaker}" for key, s in placed.items()))


def _jobs(decode: Path) -> list[Path]:
    return [decode / f"lat.{job}.gz" for job in range(1, int((decode / "num_jobs").read_text()) + 1)]


def _lattices(path: Path) -> dict[str, bytes]:
    _, *parts = _KEY.split(igzip.decompress(path.read_bytes()))
    return dict(zip(map(bytes.decode, parts[::2]), parts[1::2], strict=True))


def _write_decode(folder: Path, archives: Iterable[bytes]) -> None:
    folder.mkdir(parents=True)
    for job, archive in enumerate(archives, 1):
        (folder / f"lat.{job}.gz").write_bytes(igzip.compress(archive))
        _write(folder / "num_jobs", [str(job)])


def _kaldi(line: str, given: bytes, cwd: Path | None = None) -> bytes:
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", line], input=given, cwd=cwd, capture_output=True, check=True
    ).stdout


def gunzip(out: Path, source: Path, lines: int | None = None) -> None:
    with igzip.open(source) as file:
        out.write_bytes(b"".join(islice(file, lines)))


def first_job(out: Path, decode: Path) -> None:
    _write(out / "num_jobs", ["1"])
    shutil.copyfile(decode / "lat.1.gz", out / "lat.1.gz")


def ten_utterances(out: Path, decode: Path, data: Path) -> None:
    lattices, placed = list(_lattices(decode / "lat.1.gz").items())[:10], segments(data)
    _write_data(out / "data", {key: placed[key] for key, _ in lattices})
    _write_decode(out / "decode", [b"".join(key.encode() + lattice for key, lattice in lattices)])


def lists(out: Path, decode: Path, lang: Path, length: int) -> None:
    out.mkdir()
    linear = _kaldi(
        f"gunzip | lattice-to-nbest --acoustic-scale=0.11 --n={length} ark:- ark:- |"
        " nbest-to-linear ark:- ark:/dev/null ark,t:- ark,t:lm_cost ark,t:ac_cost",
        b"".join(path.read_bytes() for path in _jobs(decode)),
        out,
    )
    word = {number: word for word, number in map(str.split, (lang / "words.txt").read_text().splitlines())}
    rows = map(str.split, linear.decode().splitlines())
    _write(out / "text", (" ".join([key, *map(word.__getitem__, numbers)]) for key, *numbers in rows))


def hypotheses(lists: Path) -> dict[str, list[tuple[str, float, float]]]:
    """Each utterance's words, graph costs and acoustic costs, from what `lists` wrote."""
    found = defaultdict(list)
    columns = ((lists / name).read_text().splitlines() for name in ("text", "lm_cost", "ac_cost"))
    for text, graph, acoustic in zip(*columns, strict=True):
        key, _, words = text.partition(" ")
        found[key.rpartition("-")[0]].append((words, float(graph.split()[1]), float(acoustic.split()[1])))
    return found


def json_lines(out: Path, lists: Path, data: Path, length: int, count: int) -> None:
    """The first lists that have this length, in the order in which they would arrive."""
    found, placed = hypotheses(lists), segments(data)
    keys = sorted(
        (key for key in found if len(found[key]) == length), key=lambda key: (placed[key].conversation, placed[key].end)
    )
    nbest = (
        [{"text": words, "score": -graph - 0.11 * acoustic} for words, graph, acoustic in found[key]] for key in keys
    )
    _write(
        out,
        (
            json.dumps({"id": key, **placed[key]._asdict(), "nbest": each})
            for key, each in zip(keys[:count], nbest, strict=False)
        ),
    )


def tiny_conversations(out: Path, source: Path, count: int) -> None:
    """Conversations of two utterances, from Whisper's lists over and over."""
    records = enumerate(islice(cycle(map(json.loads, source.read_text().splitlines())), 2 * count))
    _write(
        out,
        (
            json.dumps(record | {"id": f"u{row}", "conversation": f"c{row // 2}", "nbest": record["nbest"][:2]})
            for row, record in records
        ),
    )


def rearranged(
    out: Path,
    decode: Path,
    data: Path,
    copies: int,
    one_meeting: bool = False,
    chained: bool = False,
    speakers: int = 0,
) -> None:
    """Copies of the meetings, or of the largest, in out/data and out/decode.

    Each copy is a meeting of its own, or with `chained` follows the last. With `speakers`, so many speak at random.
    """
    jobs, source, draw = [_lattices(path) for path in _jobs(decode)], segments(data), random.Random(0)
    if one_meeting:
        largest = Counter(source[key].conversation for job in jobs for key in job).most_common(1)[0][0]
        jobs = [{key: lattice for job in jobs for key, lattice in job.items() if source[key].conversation == largest}]
    length, placed = max(source[key].end for job in jobs for key in job), {}
    said, references = dict(line.partition(" ")[::2] for line in (data / "text").read_text().splitlines()), []

    def archive(copy: int, job: dict[str, bytes]) -> bytes:
        entries = []
        for key, lattice in job.items():
            conversation, speaker, start, end = source[key]
            name, later = f"u{len(placed):07d}", copy * length * chained
            conversation += "" if chained else f"x{copy}"
            speaker = f"s{draw.randrange(speakers)}" if speakers else speaker
            placed[name] = Segment(conversation, speaker, start + later, end + later)
            references.append(f"{name} {said[key]}")
            entries.append(name.encode() + lattice)
        return b"".join(entries)

    _write_decode(out / "decode", (archive(copy, job) for copy in range(copies) for job in jobs))
    _write_data(out / "data", placed)
    _write(out / "data/text", references)


def denser(out: Path, decode: Path, times: int) -> None:
    """The first job, in which each arc has rivals: other words that are up to 2 nats worse, so within any beam."""
    text = _kaldi("gunzip | lattice-copy ark:- ark,t:-", (decode / "lat.1.gz").read_bytes()).decode()
    rows, draw, lines = [line.split("\t") for line in text.splitlines()], random.Random(0), []
    words = [row[2] for row in rows if len(row) == 4 and row[2] != "0"]
    for row in rows:
        lines.append("\t".join(row))
        if len(row) == 4:
            graph, acoustic, alignment = row[3].split(",")
            for word in draw.choices(words, k=times - 1):
                cost = float(acoustic) + draw.uniform(0, 20)
                lines.append(f"{row[0]}\t{row[1]}\t{word}\t{graph},{cost:.2f},{alignment}")
    _write_decode(out, [_kaldi("lattice-copy ark:- ark:-", "\n".join([*lines, ""]).encode())])


def repeated_text(out: Path, data: Path, copies: int) -> None:
    """A data directory in which each meeting occurs so often, under other names."""
    for name in ("text", "segments", "utt2spk"):
        text = (data / name).read_text()
        renamed = (re.sub(r"(AMI_[A-Z]{2})\d", rf"\g<1>{copy}", text).rstrip("\n") for copy in range(copies))
        _write(out / name, renamed)


def large_table(out: Path, sources: list[Path], words: int) -> None:
    """A corpus table of so many words, from copies of the sources that have few n-grams in common.

    Each copy moves every word one more place down the list by frequency, and respells the words that occur once. So the
    vocabulary and the n-gram table grow in step with the text, which is faster than with real text.
    """
    import numpy as np

    from rescorer import Corpus, read_corpus
    from rescorer.formats.table import format_table

    corpus = Corpus.join([read_corpus(source) for source in sources])
    text, copies = corpus.transcripts, []
    counts = np.bincount(text.ids, minlength=len(text.words))
    by_rank = np.argsort(-counts, kind="stable")
    for copy in range(-(-words // len(text.ids))):
        moved = np.roll(by_rank, -copy)[by_rank.argsort()]
        spellings = ["q" * copy * int(counts[i] == 1) + text.words[i] for i in moved]
        copies.append(replace(corpus, text=replace(text, words=spellings)))
    joined = Corpus.join(copies)
    out.write_text(format_table(joined.take(np.flatnonzero(joined.transcripts.offsets[:-1] < words))))


def random_text(out: Path, lang: Path, ngrams: int) -> int:
    """Kaldi text whose 4-gram model has at least so many n-grams. Gives their number, less those with <s> or </s>."""
    import numpy as np

    words = np.array([word for word in (lang / "words.txt").read_text().split()[::2] if word[0] not in "<#"], object)
    length = 50
    ids = np.random.default_rng(0).integers(len(words), size=(int(1.02 * ngrams) // (3 * length - 6), length))
    _write(out, (" ".join([f"u{number:07d}", *words[row]]) for number, row in enumerate(ids)))
    keys, count = ids, 0
    for order in range(2, 5):
        keys = keys[:, :-1] * len(words) + ids[:, order - 1 :]
        count += 1 + np.count_nonzero(np.diff(np.sort(keys, axis=None)))
    return count
