"""Running the passes: all parts here, or each as a job of a scheduler, with files in between."""

import hashlib
import io
import json
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from rescorer.errors import InputError, examples
from rescorer.formats.decodes import Decode
from rescorer.formats.decodes.base import BEST, RESCORED_DIRECTORY
from rescorer.formats.files import SCRATCH, staged, write_text
from rescorer.formats.language_models import map_tables, write_tables
from rescorer.formats.outputs import RESCORED_FILE
from rescorer.lm.counts import ExpectedCounts
from rescorer.progress import progress
from rescorer.rescoring.conversations import Counts, gather
from rescorer.rescoring.options import OldLm
from rescorer.rescoring.passes import Outcome, Passes
from rescorer.rescoring.read_ahead import ReadAhead

T = TypeVar("T")

_OLD_LM = "old_lm"

_inherited: Callable[[int], Any]  # by forked workers, so that neither the model nor the counts are pickled


def run_here(passes: Passes, out: str, jobs: int = 1) -> Outcome:
    """Rescore the whole decode. Nothing appears in `out` until all of it is done."""
    decode = passes.decode
    decode.check_output(out)
    jobs = _ready_to_fork(passes, jobs)

    def run(place: str) -> Outcome:
        if jobs == 1:
            write = partial(ReadAhead(passes).write, place)
        else:
            counts = _each_part(passes.count, _parts(decode) if passes.needs_counts else (), jobs, "first pass")
            write = partial(passes.write, place, passes.states(gather(counts)))
        return Outcome.total(_each_part(write, _parts(decode), jobs, "rescoring"))

    if not decode.is_directory:
        with RESCORED_FILE.guarding(decode.output_paths(out)):
            outcome = run(out)
            decode.finish(out)
        return outcome
    # The scratch directory must be on the file system of `out`, which may be a mount of its own.
    beside = Path(out) if Path(out).is_dir() else Path(out).resolve().parent
    beside.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=beside) as scratch:
        outcome = run(scratch)
        _complete(decode, outcome, Path(scratch))
        RESCORED_DIRECTORY.publish(Path(scratch), Path(out))
    return outcome


class Jobs:
    """The files by which a scheduler's jobs hand over their work. A part whose file is there is not done again.

    They lie under a digest of the `inputs` and `options`, so that no job picks up what another run left.
    """

    def __init__(self, decode: Decode, out: Path, inputs: Sequence[Path], options: object) -> None:
        if not decode.is_directory:
            raise InputError(f"{decode.name}: only a directory can be rescored in jobs; leave out --step")
        # Not the decode's own directory, to which scoring may add files in the meantime.
        hypotheses = [path for path in decode.inputs if path != Path(decode.name)]
        self.decode, self.out = decode, out
        self.work = out / "unfinished" / _fingerprint([*inputs, *hypotheses], options)
        if not self.work.exists():  # the check reads all of an earlier output, so later jobs leave it to `finish`
            decode.check_output(str(out), inputs)

    def to_do(self, step: str, job: int = 1, jobs: int | None = 1) -> list[int]:
        """The parts that this job of so many has yet to do. With `jobs` None, each part is a job."""
        parts = self.decode.parts
        jobs = jobs or parts
        if not 1 <= job <= jobs:
            raise InputError(f"{self.decode.name} is shared among jobs 1 to {jobs}; give one of them as --job")
        share = range(parts * (job - 1) // jobs + 1, parts * job // jobs + 1)
        return [part for part in share if not (self.work / f"{step}.{part}").exists()]

    def run(self, passes: Passes, jobs: int = 1) -> Outcome:
        """All steps here, on so many parts at once. Unlike `run_here`, it goes on where an earlier run stopped."""
        jobs = _ready_to_fork(passes, jobs)
        _each_part(partial(self._count, passes), self.to_do("count"), jobs, "first pass")
        _each_part(self._rescoring(passes), self.to_do("rescore"), jobs, "rescoring")
        return self.finish()

    def count(self, passes: Passes, parts: Sequence[int]) -> None:
        """The job that has the first part also converts the old LM, for all jobs of the next step."""
        if 1 in parts and (old_lm := passes.rescorer.old_lm):
            with staged(self.work / _OLD_LM) as scratch:
                write_tables(old_lm, scratch)
        for part in parts:
            self._count(passes, part)

    def old_lm(self, reader: OldLm) -> OldLm:
        """The one that `count` converted, if it is there yet."""
        return partial(map_tables, self.work / _OLD_LM) if (self.work / _OLD_LM).exists() else reader

    def rescore(self, passes: Passes, parts: Sequence[int]) -> None:
        rescore = self._rescoring(passes)
        for part in parts:
            rescore(part)

    def finish(self) -> Outcome:
        outcome = Outcome.total(Outcome(**json.loads(path.read_bytes())) for path in self._require("rescore"))
        _complete(self.decode, outcome, self.work / "new")
        RESCORED_DIRECTORY.check(self.out)
        # From here on no part counts as done, since a run that is killed may have moved some of them out.
        leaving = self.work.rename(tempfile.mkdtemp(dir=self.work.parent))
        RESCORED_DIRECTORY.publish(leaving / "new", self.out)
        shutil.rmtree(self.work.parent)
        return outcome

    def __getitem__(self, conversation: int) -> list[Counts]:
        """The conversation's counts. Only its own files are read."""
        found = []
        for part in range(1, self.decode.parts + 1):
            if (path := self.work / f"count.{part}" / str(conversation)).exists():
                with open(path, "rb") as file:
                    rows, expected = np.load(file), ExpectedCounts(*(np.load(file) for _ in fields(ExpectedCounts)))
                    found.append(Counts(rows, expected, json.load(file)))
        return found

    def _count(self, passes: Passes, part: int) -> None:
        with staged(self.work / f"count.{part}") as scratch:
            scratch.mkdir()
            for conversation, found in gather([passes.count(part)]).items():
                counts, saved = Counts.join(found), io.BytesIO()  # numpy's own writes do not name a full disk
                for array in (counts.rows, *counts.expected.arrays().values()):
                    np.save(saved, array)
                saved.write(json.dumps(counts.text).encode())
                (scratch / str(conversation)).write_bytes(saved.getvalue())

    def _rescoring(self, passes: Passes) -> Callable[[int], None]:
        self._require("count")
        (self.work / "new").mkdir(exist_ok=True)
        rescore = partial(passes.write, str(self.work / "new"), passes.states(self))
        return lambda part: write_text(self.work / f"rescore.{part}", json.dumps(vars(rescore(part))))

    def _require(self, step: str) -> list[Path]:
        if lacking := self.to_do(step):
            raise InputError(
                f"{self.out}: step {step} is not done for jobs {examples(lacking, 10)}; "
                "run them first, with the same inputs and options"
            )
        return [self.work / f"{step}.{part}" for part in range(1, self.decode.parts + 1)]


def _fingerprint(inputs: Sequence[Path], options: object) -> str:
    files = [file for path in inputs for file in (sorted(path.iterdir()) if path.is_dir() else [path])]
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
    return hashlib.sha256(repr((stamps, options)).encode()).hexdigest()[:16]


def _complete(decode: Decode, outcome: Outcome, new: Path) -> None:
    """Add to the rescored parts what belongs to all of them."""
    if twice := [key for key, times in Counter(outcome.keys).items() if times > 1]:
        raise InputError(f"{decode.name}: two jobs both hold {twice[0]}; decode it afresh")
    decode.finish(str(new))
    lines = (f"{key} {best}".rstrip(" ") + "\n" for key, best in zip(outcome.keys, outcome.best, strict=True))
    write_text(new / BEST, "".join(lines))


def _parts(decode: Decode) -> range:
    return range(1, decode.parts + 1)


def _ready_to_fork(passes: Passes, jobs: int) -> int:
    """Load the old and the pretrained LM, so that workers share them. Gives how many workers there may be."""
    if passes.pretrained_lm and passes.pretrained_lm.network.model.device.type != "cpu":
        return 1  # CUDA does not survive a fork
    _ = passes.rescorer.old_lm
    return min(jobs, passes.decode.parts)


def _each_part(work: Callable[[int], T], parts: Sequence[int], jobs: int, description: str) -> list[T]:
    if min(jobs, len(parts)) <= 1:
        return [work(part) for part in progress(parts, description)]
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    global _inherited
    _inherited = work
    pool = ProcessPoolExecutor(min(jobs, len(parts)), multiprocessing.get_context("fork"))
    # Dealt like this, a worker mostly goes on with the part after its last, and so with the same conversation.
    share = -(-len(parts) // jobs)
    dealt = [part for first in range(share) for part in parts[first::share]]
    try:
        done = dict(zip(dealt, progress(pool.map(_do_inherited, dealt), description, len(parts)), strict=True))
        return [done[part] for part in parts]
    except BrokenProcessPool:
        raise InputError("a job was killed, perhaps for lack of memory; run again, with fewer --jobs") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _do_inherited(part: int) -> Any:
    return _inherited(part)
