"""Writing a transcript in the format that its file's name asks for."""

import logging
from collections.abc import Callable, Iterable
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from rescorer.conversation.segments import Segment
from rescorer.errors import InputError, examples
from rescorer.formats.json_segments import seglst_text
from rescorer.formats.nist import ctm_text, stm_text
from rescorer.formats.outputs import FileOutput, Inputs, form_suffix
from rescorer.formats.subtitles import clock, one_line, srt_text, vtt_text

log = logging.getLogger(__name__)

PLACEHOLDER = "{conversation}"
_SUBTITLES, _BY_RECORDING = (".srt", ".vtt"), (".stm", ".ctm")


def plain_text(segments: list[Segment]) -> str:
    """A line a segment, under a heading for each conversation if there are several."""
    conversations = [list(own) for _, own in groupby(segments, lambda segment: segment.conversation)]
    lines = []
    for own in conversations:
        name = own[0].conversation
        has_heading = len(conversations) > 1 and name != own[0].key
        lines += ["", f"== {name} =="] if has_heading else []
        for segment in own:
            when = "" if segment.start is None else f"[{clock(segment.start, '.')[:-4]}]"
            is_named = segment.speaker != name or (len(conversations) > 1 and not has_heading)
            line = f"{when} {f'{segment.speaker}:' * is_named} {f'[{segment.act}]' * bool(segment.act)} {segment.text}"
            lines.append(line)
    return "\n".join(map(one_line, lines)).removeprefix("\n") + "\n"


_WRITERS: dict[str, Callable[[list[Segment]], str]] = {
    ".txt": plain_text, ".srt": srt_text, ".vtt": vtt_text, ".stm": stm_text, ".ctm": ctm_text, ".json": seglst_text,
}  # fmt: skip
TRANSCRIPT = FileOutput("transcript", suffixes=tuple(_WRITERS))


class TranscriptFiles:
    """Where the transcript of these conversations goes. A bad name is refused here, before the work."""

    def __init__(self, out: Path | str, conversations: Iterable[str], inputs: Inputs) -> None:
        self.out, self.form, spared = str(out), form_suffix(out), list(inputs)
        self.paths = {name: Path(self.out.replace(PLACEHOLDER, _file_name(name))) for name in conversations}
        for path in set(self.paths.values()):
            TRANSCRIPT.check(path, spared)

    def _check_times(self, untimed: list[str]) -> None:
        """`untimed` are the utterances that lack the times that this format would need."""
        if untimed and self.form in _SUBTITLES + _BY_RECORDING:
            raise InputError(
                f"{self.out}: this format needs times, and {len(untimed)} utterances have none ({examples(untimed)}); "
                "give --data with each one's start and end, such as Kaldi's segments, or write .txt or .json"
            )

    def check_conversations(self) -> None:
        if self.form in _SUBTITLES and len(set(self.paths.values())) < len(self.paths):
            raise InputError(
                f"{self.out}: subtitles are for one conversation, and there are {len(self.paths)} "
                f"({examples(self.paths)}); for a file each, use a name like '{PLACEHOLDER}{self.form}'"
            )

    def write(self, segments: list[Segment]) -> None:
        if self.form in _BY_RECORDING:  # a copy stays, if it has a recording of its own
            taken = {(each.file, each.channel, each.start) for each in segments if not each.is_copy}
            kept = [each for each in segments if not each.is_copy or (each.file, each.channel, each.start) not in taken]
        else:
            kept = [each for each in segments if not each.is_copy]
        untimed = [each.key for each in kept if each.words and each.words[0].start is None]
        if self.form in _SUBTITLES and not untimed:  # utterances with a clock each cannot be put in one file
            for _, own in groupby((each for each in kept if each.start is None), lambda each: each.conversation):
                untimed += keys if len(keys := list({each.file: each.key for each in own}.values())) > 1 else []
        self._check_times(untimed)
        self.check_conversations()
        if len(kept) < len(segments):
            log.info("%d copies from further microphones are left out", len(segments) - len(kept))
        if self.form in (*_SUBTITLES, ".ctm") and (empty := [each.key for each in kept if not each.words]):
            log.info("%d utterances have no words, so this format does not show them (%s)", len(empty), examples(empty))
        if self.form in _BY_RECORDING and any(each.act for each in kept):
            log.warning("%s has no room for dialog acts; write .json or .txt to see them", self.out)
        files: dict[Path, list[Segment]] = {}
        for each in kept:
            files.setdefault(self.paths[each.conversation], []).append(each)
        for path, own_segments in files.items():
            TRANSCRIPT.write_text(path, _WRITERS.get(self.form, plain_text)(own_segments))


def _file_name(conversation: str) -> str:
    """No name may lead to another folder, and no two to one file."""
    name = "".join(quote(char, safe="") if char in "/\\%\0" else char for char in conversation)
    return f"%2E{name[1:]}" if name.startswith(".") else name
