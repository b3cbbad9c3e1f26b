"""What every format of recogniser output offers."""

import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rescorer.conversation.corpus import Corpus, utterance_id
from rescorer.errors import InputError, examples
from rescorer.formats.outputs import RESCORED_FILE, DirectoryOutput, Inputs, form_suffix
from rescorer.lattice.lattices import EPSILON, Lattices, Rescored

log = logging.getLogger(__name__)

BATCH_ARCS = 1 << 17
KEPT_BYTES = 64 << 20
NON_WORDS = frozenset(
    {"<eps>", "<s>", "</s>", "#0", "-pau-", "<sos>", "<eos>", "<sos/eos>"}
    | {"!NULL", "!SENT_START", "!SENT_END", "!ENTER", "!EXIT"}
)
SPECIFIER = re.compile(r"(?:[a-z]+,)*(?:ark|scp)(?:,[a-z]+)*:")
BEST = "best.txt"
# What a file's suffix promises. No decode has one of the last forms.
_FORMS = {".json": "JSON", ".jsonl": "JSON", ".csv": "a table", ".tsv": "a table", ".slf": "SLF", ".ark": "an archive"}
_TRANSCRIPTS = (".srt", ".vtt", ".stm", ".ctm")
_NEVER_DECODES = (*_TRANSCRIPTS, ".trn", ".html", ".htm", ".xlsx", ".docx", ".pdf")


def _left_by_the_script(directory: Path) -> list[Path]:
    """Release 0.1.0 wrote no manifest, but its Kaldi script left the command, and wrote best.txt after the lattices."""
    command, best = directory / "log/job.sh", directory / BEST
    if not (command.is_file() and best.is_file() and b' rescore "$@" ' in command.read_bytes()):
        return []
    written = [file for file in (*directory.glob("lat.*.gz"), directory / "num_jobs", best) if file.is_file()]
    return [file for file in written if file.stat().st_mtime <= best.stat().st_mtime]


RESCORED_DIRECTORY = DirectoryOutput(
    "output of rescore",
    claims=(
        *("lat.*.gz", "num_jobs", BEST, "lm_cost*", "archives.*/lm_cost*"),
        *(f"*.{suffix}{packed}" for suffix in ("slf", "lat", "nbest", "score", "scores") for packed in ("", ".gz")),
        *(f"{jobs}*best_recog/score" for jobs in ("", "output.*/", "logdir/output.*/")),
        *("text", "wav.scp", "utt2spk", "segments", "words.txt", "model.json", "tagger.json", "session.json"),
    ),
    last=("num_jobs", BEST),
    unlisted=_left_by_the_script,
)


def file_id(path: Path, suffixes: str) -> str:
    """The utterance that a file is named for. Ids may hold dots, so only known suffixes are dropped."""
    return utterance_id(re.sub(rf"(?i)(?<=.)(\.({suffixes}))*(\.gz)?$", "", path.name))


class Labels:
    """Labels for the words of a format that spells them out, given as they turn up."""

    def __init__(self) -> None:
        self.symbols = ["<eps>"]
        self._labels = dict.fromkeys(NON_WORDS, EPSILON)

    def of(self, words: Sequence[str]) -> np.ndarray:
        for word in dict.fromkeys(words):
            if word not in self._labels:
                self._labels[word] = len(self.symbols)
                self.symbols.append(word)
        return np.fromiter(map(self._labels.__getitem__, words), np.int32, len(words))


@dataclass
class Batch:
    """Some consecutive utterances. Each format adds what its writer needs."""

    keys: list[str]
    lattices: Lattices
    symbols: list[str]  # label -> word; one list serves all batches, and only grows at its end
    extra: np.ndarray | None  # float64 [arcs, len(extra_names)]: further costs, on END arcs

    def size(self) -> float:
        """Its bytes in memory. Infinite for a format whose batches are never kept for the second pass."""
        return np.inf


Write = Callable[[Batch, Rescored], None]


def _emptying(batches: list[Batch]) -> Iterator[Batch]:
    """Takes each batch out of the list, so that its memory is freed once it has been used."""
    while batches:
        yield batches.pop(0)


class Decode(ABC):
    """A recogniser's output, which can be read many times and written back in its own form."""

    parts = 1  # Kaldi's jobs, numbered from 1
    is_directory = False  # whether the output is a directory
    is_lists = False  # n-best lists: trees, all of whose paths must be kept
    acoustic_scale = 1.0  # the format's or the file's own
    score_unit = "sums"  # what the input's scores were found to be; batches always hold costs in nats

    def __init__(self, name: str, inputs: Sequence[Path]) -> None:
        self.name = name
        self.inputs = list(inputs)  # the files and directories that the output must not replace
        self.extra_names: list[str] = []
        self.labels = Labels()
        self._keys: dict[int, set[str]] = {}  # of the parts that were read to their end
        self._kept: dict[int, list[Batch]] = {}

    def add_costs(self, files: Sequence[Path]) -> None:
        """Take further costs for each hypothesis from these files, and fill in `extra_names`."""
        if files:
            raise InputError(f"{files[0]}: extra costs need n-best lists, and {self.name} holds lattices; make lists")

    def take_ids_from(self, corpus: Corpus) -> None:  # noqa: B027
        """Give utterances that are known only by recording and times the ids that DATA has for them."""

    def batches(self, part: int, keep: bool = False) -> Iterator[Batch]:
        """The part's utterances in the input's order, about BATCH_ARCS arcs at a time.

        With `keep`, the next call for this part need not read it again, as long as all that is kept fits KEPT_BYTES.
        """
        room = KEPT_BYTES - sum(batch.size() for kept in self._kept.values() for batch in kept) if keep else 0
        kept = []
        for batch in _emptying(self._kept.pop(part)) if part in self._kept else self._checked(part):
            if (room := room - batch.size()) >= 0:
                kept.append(batch)
            else:
                kept.clear()
            yield batch
        if kept:
            self._kept[part] = kept

    def _checked(self, part: int) -> Iterator[Batch]:
        if part in self._keys:
            yield from self._read(part)
            return
        keys: set[str] = set()
        empty: list[str] = []
        for batch in self._read(part):
            for key in batch.keys:
                if key in keys:
                    raise InputError(f"{self.name}: utterance {key} occurs twice; give each its own id")
                keys.add(key)
            empty += [batch.keys[i] for i in np.flatnonzero(np.diff(batch.lattices.first_state) == 0)]
            yield batch
        for other, theirs in self._keys.items():
            if twice := keys & theirs:
                raise InputError(f"{self.name}: jobs {other} and {part} both hold {min(twice)}; decode it afresh")
        self._keys[part] = keys
        if empty:
            log.warning("%s: utterances with no hypothesis stay empty: %d (%s)", self.name, len(empty), examples(empty))

    @abstractmethod
    def _read(self, part: int) -> Iterator[Batch]: ...

    @abstractmethod
    def writer(self, out: str, part: int) -> AbstractContextManager[Write]:
        """Write the part's batches, in order: all of them or none. A directory `out` must exist."""

    def finish(self, out: str) -> None:  # noqa: B027
        """Write what belongs to no one part."""

    def check_output(self, out: str, inputs: Inputs = ()) -> None:
        """Refuse an output of the wrong form, or one that would replace the decode, `inputs` or another's files."""
        spared, paths = [*self.inputs, *inputs], self.output_paths(out)
        if self.is_directory:
            if form_suffix(out) in _TRANSCRIPTS and not Path(out).is_dir():
                raise InputError(
                    f"{out}: the output has the form of the input, {self.name}; name a directory, "
                    "or run `rescorer transcript`"
                )
            names = [str(path.relative_to(self.name)) for path in self.inputs if Path(self.name) in path.parents]
            RESCORED_DIRECTORY.check(out, spared, [name for name in names if Path(self.name, name).is_file()])
            return
        own_form = _FORMS.get(form_suffix(self.name))
        for path in paths:
            suffix = form_suffix(path)
            promises_another = suffix in _NEVER_DECODES or (own_form and _FORMS.get(suffix, own_form) != own_form)
            if promises_another and suffix != form_suffix(self.name):
                raise InputError(
                    f"{path}: the output has the form of the input, {self.name}, and is no {suffix} file; "
                    f"use a name like {path.name.partition('.')[0]}{form_suffix(self.name)}"
                    + ", or run `rescorer transcript`"
                    * (suffix in _TRANSCRIPTS)
                )
            RESCORED_FILE.check(path, spared)

    def output_paths(self, out: str) -> list[Path]:
        """The files, or the directory, that `out` stands for."""
        if SPECIFIER.match(out):
            form = "directory" if self.is_directory else "file"
            raise InputError(f"{out}: the output has the form of the input, {self.name}; name a {form}")
        if not out:
            raise InputError("the output's name is empty; give one, or - for standard output")
        return [Path(out)]
