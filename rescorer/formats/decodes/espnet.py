"""ESPnet's decodes: `1best_recog`, `2best_recog` and so on, each with `text`, `score` and more, keyed by utterance."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.decodes.kaldi_jobs import job_paths
from rescorer.formats.decodes.keyed import keyed_lines
from rescorer.formats.decodes.lists import ListDecode, Lists, NewCosts
from rescorer.formats.decodes.numbers import match_lines, read_numbers, replace_numbers
from rescorer.formats.decodes.score_units import Totals
from rescorer.formats.fields import Spans
from rescorer.formats.files import create, read_bytes, staged
from rescorer.text import offsets_of

_RANK = "{}best_recog"
_SCORE = rb"\s*+\S++\s++(?:tensor\()?((?<=\()[^,)]++|[^\s()]++)(?:,[^)]*+\)|\))?\s*+"  # tensor(-1.5, device='cuda:0')


@dataclass(frozen=True)
class _Source:
    ranks: list[Path]
    rank: np.ndarray  # of each hypothesis, from 0
    lines: dict[str, Spans]  # by file name: each hypothesis's line, empty if it has none
    scores: Spans


class EspnetDirectory(ListDecode[_Source]):
    """One job's directory, or one with a job in each `output.J` or `logdir/output.J`."""

    is_directory = True

    def __init__(self, path: Path) -> None:
        self.path = path
        jobs = path / "logdir" if (path / "logdir").is_dir() else path
        self.folders = [path] if any(path.glob("*best_recog")) else job_paths(jobs, "output.{}")
        self.parts = len(self.folders)
        self.ranks = [job_paths(folder, _RANK) for folder in self.folders]
        super().__init__(str(path), [path, *(rank for ranks in self.ranks for rank in ranks)])

    def _load(self, part: int) -> Lists[_Source]:
        ranks = self.ranks[part - 1]
        names = set.intersection(*({path.name for path in rank.iterdir() if path.is_file()} for rank in ranks))
        words = "text" if "text" in names or "token" not in names else "token"
        files = {name: [_lines_by_key(rank / name) for rank in ranks] for name in sorted(names | {words, "score"})}
        counts = dict.fromkeys(files[words][0][1], 0)
        for number, (rank, (_, texts), (lines, scored)) in enumerate(
            zip(ranks, files[words], files["score"], strict=True)
        ):
            for key in sorted(texts.keys() ^ scored.keys())[:1]:
                raise InputError(f"{rank / ('score' if key in texts else words)}: no line for {key}; decode it again")
            read_numbers(rank / "score", *match_lines(rank / "score", lines, _SCORE, "an utterance and its score"))
            for key in texts:
                if counts.get(key) != number:
                    raise InputError(f"{rank / words}: has {key}, which a better rank lacks; decode it again")
                counts[key] += 1

        hypotheses = [(key, rank) for key, count in counts.items() for rank in range(count)]
        lines_of = {name: _gather(by_rank, hypotheses) for name, by_rank in files.items()}
        (scores,) = match_lines(self.name, lines_of["score"], _SCORE, "a score")
        source = _Source(ranks, np.array([rank for _, rank in hypotheses], int), lines_of, scores)
        text, first = lines_of[words].partition()[1].text(), offsets_of(list(counts.values()))
        # The transducer ranks by score over its tokens and the blank that precedes them.
        tokens = lines_of["token"].partition()[1].text().lengths + 1 if "token" in lines_of else None
        totals = Totals.of(read_numbers(self.name, scores), text, first, tokens)
        return Lists.of_totals(list(counts), text, totals, source)

    def _save(self, out: str, part: int, lists: Lists[_Source], new: NewCosts) -> None:
        source, ranking = lists.source, new.ranking
        for rank, folder in enumerate(source.ranks):
            chosen = ranking[source.rank == rank]
            with staged(Path(out, folder.relative_to(self.path))) as scratch:
                scratch.mkdir()
                for name, all_lines in source.lines.items():
                    lines = all_lines[chosen]
                    if name == "score":
                        data = replace_numbers(lines, source.scores[chosen], new.score[chosen])
                    else:
                        data = _joined(lines[lines.lengths > 0])
                    (scratch / name).write_bytes(data)
                for path in folder.iterdir():
                    if path.is_file() and path.name not in source.lines:
                        shutil.copyfile(path, scratch / path.name)

    def finish(self, out: str) -> None:
        """ESPnet's recipes score the jobs' best hypotheses, which they merge into the top directory."""
        best = [Path(out, ranks[0].relative_to(self.path)) for ranks in self.ranks]
        for name in ("text", "token", "token_int", "score"):
            if (self.path / name).is_file() and all((folder / name).is_file() for folder in best):
                lines = [line for folder in best for line in read_bytes(folder / name).splitlines(keepends=True)]
                with create(Path(out, name)) as file:
                    file.write(b"".join(sorted(lines, key=lambda line: line.split()[:1])))


def _lines_by_key(path: Path) -> tuple[Spans, dict[str, int]]:
    if not path.is_file():
        raise InputError(f"{path}: missing; finish the decode first")
    lines, keys, _ = keyed_lines(path)
    rows: dict[str, int] = {}
    for row, key in enumerate(keys.strings()):
        if rows.setdefault(key, row) != row:
            raise InputError(f"{path}:{lines.line_number(row)}: {key} occurs twice; keep one")
    return lines, rows


def _gather(by_rank: list[tuple[Spans, dict[str, int]]], hypotheses: list[tuple[str, int]]) -> Spans:
    """Each hypothesis's line, out of all the ranks' files of one name."""
    shifts = offsets_of([len(lines.data) for lines, _ in by_rank])
    starts, ends = np.zeros((2, len(hypotheses)), np.int64)
    for place, (key, rank) in enumerate(hypotheses):
        lines, rows = by_rank[rank]
        if key in rows:
            starts[place], ends[place] = shifts[rank] + lines.starts[rows[key]], shifts[rank] + lines.ends[rows[key]]
    return Spans(b"".join(lines.data for lines, _ in by_rank), starts, ends)


def _joined(lines: Spans) -> bytes:
    places = zip(lines.starts.tolist(), lines.ends.tolist(), strict=True)
    return b"".join(lines.data[start:end] + b"\n" for start, end in places)
