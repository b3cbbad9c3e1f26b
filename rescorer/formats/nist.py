"""The files of NIST's scoring toolkit: STM segments, CTM words, trn lines and RTTM turns."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rescorer.conversation.corpus import Names
from rescorer.conversation.diarisation import SpeakerTurns
from rescorer.conversation.marks import is_unscored, plain_words
from rescorer.conversation.punctuation import strip_punctuation
from rescorer.conversation.segments import Segment
from rescorer.conversation.timed_words import TimedWords
from rescorer.conversation.who_and_when import Listing
from rescorer.errors import InputError
from rescorer.formats.columns import Column, check_times, read_plain, split_lines, split_words
from rescorer.text import Text

TRN_LINE = re.compile(r"(.*)\(([^()\s]+)(?: +-?[0-9.]+)?\)\s*", re.DOTALL)  # Sphinx puts a score after the id
_TAGS = re.compile(r"(?<=[^\\]);.+")
_GAP = "inter_segment_gap"


@dataclass(frozen=True)
class _Lines:
    """The fields of each line that is neither blank nor a comment."""

    path: Path
    numbers: list[int]
    fields: list[list[str]]

    @classmethod
    def of(cls, path: Path, data: bytes, layout: str) -> "_Lines":
        lines = enumerate(map(split_words, split_lines(data)), 1)
        kept = [(number, fields) for number, fields in lines if fields and not fields[0].startswith(";;")]
        least = len(layout.partition("[")[0].split())
        for number, fields in kept:
            if len(fields) < least:
                raise InputError(f"{path}, line {number}: only {len(fields)} fields; write: {layout}")
        return cls(path, [number for number, _ in kept], [fields for _, fields in kept])

    def place(self, row: int) -> str:
        return f"{self.path}, line {self.numbers[row]}"

    def column(self, at: int) -> Column:
        return Column.of([fields[at] for fields in self.fields], self.place)

    def seconds(self, at: int) -> np.ndarray:
        values = self.column(at).seconds()
        for row in np.flatnonzero(np.isnan(values))[:1]:
            self.column(at).fail(row, f"{self.fields[row][at]!r} is not a time; write seconds, like 12.5")
        return values

    def take(self, rows: list[int]) -> "_Lines":
        return _Lines(self.path, [self.numbers[row] for row in rows], [self.fields[row] for row in rows])


def read_stm(path: Path, data: bytes, marks: bool) -> Listing:
    lines = _Lines.of(path, data, "file channel speaker start end [<labels>] [words]")
    # To sclite a sixth field in angle brackets is a label. Outside scoring, the word <unk> is worth keeping.
    sixth = {fields[5] for fields in lines.fields if len(fields) > 5}
    labels = {field for field in sixth if field[0] == "<" and field[-1] == ">" and (marks or field.lower() != "<unk>")}
    words = [fields[5 + (not labels.isdisjoint(fields[5:6])) :] for fields in lines.fields]
    is_speech = np.array(
        [fields[2] != _GAP and not is_unscored(said) for fields, said in zip(lines.fields, words, strict=True)], bool
    )
    # Ids are made up by counting rows, and speech must get the same ones with and without the other rows.
    rows = np.flatnonzero(is_speech).tolist() + (np.flatnonzero(~is_speech).tolist() if marks else [])
    lines, words = lines.take(rows), [words[row] for row in rows]
    start, end = lines.seconds(3), lines.seconds(4)
    check_times(start, end, lines.column(4))
    return Listing(
        start,
        end,
        speaker=lines.column(2).names(),
        recording=lines.column(0).names(),
        channel=lines.column(1).names(),
        text=_transcripts(words, marks),
    )


def read_ctm(path: Path, data: bytes) -> TimedWords:
    lines = _Lines.of(path, data, "file channel start duration word [confidence]")
    rows, skipping = [], False
    for row, fields in enumerate(lines.fields):  # of the alternatives that a GLM leaves, take the first
        if fields[4] in ("<ALT_BEGIN>", "<ALT>", "<ALT_END>"):
            skipping = fields[4] == "<ALT>"
        elif not skipping and fields[4] not in ("@", "<eps>"):
            rows.append(row)
    lines = lines.take(rows)
    start = lines.seconds(2)
    end = start + lines.seconds(3)
    check_times(start, end, lines.column(3))
    words = lines.column(4).names()
    words = words.renamed([_untagged(word) or word for word in words.names])
    return TimedWords(lines.column(0).names(), lines.column(1).names(), start, end, words)


def read_trn(path: Path, data: bytes, marks: bool) -> Listing:
    lines = _Lines.of(path, data, "[words] (id)")
    keys, words = [], []
    for row, fields in enumerate(lines.fields):
        if not (match := TRN_LINE.fullmatch(" ".join(fields))):
            raise InputError(f"{lines.place(row)}: no utterance id; end each line with one, like (spk1-0001)")
        keys.append(match[2])
        words.append([word for word in split_words(match[1]) if word not in ("<s>", "</s>")])
    # sclite's convention: the speaker is the id up to its first hyphen or underscore.
    speakers = Names.of([re.split("[-_]", key)[0] for key in keys])
    return replace(Listing.of_ids(Column.of(keys, lines.place).keys(), _transcripts(words, marks)), utt2spk=speakers)


def read_rttm(path: Path | str) -> SpeakerTurns:
    """The SPEAKER lines of a diariser's output."""
    layout = "SPEAKER file channel start duration <NA> <NA> speaker [<NA> <NA>]"
    lines = _Lines.of(Path(path), read_plain(Path(path)), layout)
    lines = lines.take([row for row, fields in enumerate(lines.fields) if fields[0].upper() == "SPEAKER"])
    if not lines.fields:
        raise InputError(f"{path}: no speaker turns; write lines of: {layout}")
    start = lines.seconds(3)
    end = start + lines.seconds(4)
    check_times(start, end, lines.column(4))
    # A name with spaces runs on to the last two fields.
    names = [" ".join([fields[7], *fields[8:-2]]) for fields in lines.fields]
    return SpeakerTurns(str(path), lines.column(1).names(), Names.of(names), start, end)


def stm_text(segments: list[Segment]) -> str:
    rows = []
    for segment in segments:
        start, end = segment.start, segment.end
        if start is None:
            start, end = 0.0, segment.words[-1].end if segment.words else 0.0
        label = "<> " * segment.text.startswith("<")  # or the first word would be read as one
        words = " ".join(_field(word.text) for word in segment.words)
        rows.append((segment, start, f"{_field(segment.speaker)} {start:.3f} {end:.3f} {label}{words}".rstrip()))
    return _sorted_lines(rows)


def ctm_text(segments: list[Segment]) -> str:
    """Its words are spoken ones, so they lose the punctuation around them."""
    rows = []
    for segment in segments:
        for text, start, end, confidence in segment.words:
            if (spoken := strip_punctuation(text)) and start is not None and end is not None:
                sure = "" if confidence is None else f" {confidence:.3f}"
                rows.append((segment, start, f"{start:.3f} {end - start:.3f} {_field(spoken)}{sure}"))
    return _sorted_lines(rows)


def _sorted_lines(rows: list[tuple[Segment, float, str]]) -> str:
    """sclite needs them in order of file, channel and time."""
    keyed = [(_field(segment.file), _field(segment.channel), start, rest) for segment, start, rest in rows]
    return "".join(f"{file} {channel} {rest}\n" for file, channel, _, rest in sorted(keyed, key=lambda row: row[:3]))


def _field(text: str) -> str:
    return "_".join(text.split()).replace(";", "\\;") or "_"


def _untagged(word: str) -> str:
    """sclite lets tags follow a word after semicolons, and a backslash escapes a real one."""
    return _TAGS.sub("", word).replace("\\;", ";") if ";" in word else word


def _transcripts(rows: list[list[str]], marks: bool) -> Text:
    def cleaned(words: list[str]) -> list[str]:
        line = " ".join(map(_untagged, words))
        if "/" in line:  # braces need no spaces, but {laugh} is a word
            line = re.sub(r"\{([^{}/]*+/[^{}]*+)\}", lambda match: f" {{ {match[1].replace('/', ' / ')} }} ", line)
        return split_words(line) if marks else plain_words(split_words(line))

    return Text.from_rows(map(cleaned, rows))
