"""What the ids of well-known Kaldi recipes say about conversation, speaker and time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rescorer.conversation.corpus import Names, key_lines

# Speed perturbation and reverberation make copies of an utterance, and put a prefix on its id.
COPY_PREFIX = r"(?:sp\d\.\d+-|rev\d+[-_])*"
_MEETING, _PERSON = r"(?P<conversation>[^_]+)", r"(?P<speaker>[^_]+)"

# Each matches an utterance id without its start and end, or the name of a recording.
SCHEMES = [
    (corpus, re.compile(COPY_PREFIX + pattern))
    for corpus, pattern in [
        ("AMI", rf"AMI_{_MEETING}_(?:H\d+|(?P<distant>[SM]DM\d*))(?:_{_PERSON})?"),
        ("AMI", r"(?P<conversation>[A-Z]{2}\d{4}[a-z]?)\.(?:Headset|Lapel|Array\d)-\d+"),
        ("ICSI", rf"ICSI_{_MEETING}(?:_chan\w|_(?P<distant>(?i:[sm]dm)\d*))?(?:_{_PERSON})?"),
        ("ICSI", r"(?P<conversation>B[a-z]{2}\d{3})_chan\w"),
        ("Switchboard", r"(?P<speaker>(?P<conversation>sw\d{5}|(?:sw|en|fsh)_\d{4,5}|fe_03_\d{5})-[AB])"),
        ("CHiME", r"(?P<speaker>P\d\d)_(?P<conversation>S\d\d)(?:_[A-Z]+)?\.[LR]"),
        ("CHiME", r"(?P<speaker>P\d\d)_(?P<conversation>S\d\d)(?P<distant>(?:_U\d\d)?(?:_[A-Z]+)?(?:\.\w+)?)"),
        ("CHiME", r"(?P<conversation>S\d\d)_U\d\d(?:\.\w+)?"),
        ("CHiME", r"(?P<speaker>(?P<conversation>S\d\d)_U\d\d(?:\.\w+)?-\d+)"),  # diarised: the speaker is a cluster
    ]
]
_BARE_CHIME = re.compile(COPY_PREFIX + r"P\d\d_S\d\d")  # also how any study names participant and session
_TIME = r"[-_][0-9]{5,12}+"
_TIMED_ID = re.compile(r".+[-_]([0-9]{5,12})[-_]([0-9]{5,12})")
# Sorted ids come in long runs with one stem, and one match for each run is far quicker than one for each id.
_RUN_OF_IDS = re.compile(rf"\n(.+){_TIME}{_TIME}$(?:\n\1{_TIME}{_TIME}$)*+|\n.*", re.MULTILINE)
_CHUNK = re.compile(r"(.+)-([0-9]{1,9})")


@dataclass(frozen=True)
class Recognised:
    """A row a name, with "" where it says nothing."""

    conversation: Names
    speaker: Names
    corpora: str  # whose naming it is, for the log
    distant: bool  # whether any is of a microphone that cannot tell who spoke


def recognise(column: Names, has_recordings: bool) -> Recognised:
    """Where utterances are cut from recordings, those say more than a name that may be like CHiME's by chance."""
    found = [{} if has_recordings and _BARE_CHIME.fullmatch(name) else _recognise(name) for name in column.names]
    return Recognised(
        column.renamed([parts.get("conversation") or "" for parts in found]),
        column.renamed([parts.get("speaker") or "" for parts in found]),
        " and ".join(sorted({parts["corpus"] for parts in found if parts})),
        any(parts.get("distant") is not None for parts in found),
    )


def _recognise(name: str) -> dict[str, str]:
    for corpus, pattern in SCHEMES:
        if match := pattern.fullmatch(name):
            return {"corpus": corpus, **match.groupdict()}
    return {}


def id_stems(keys: Sequence[str]) -> Names:
    """The stem of ids like `<stem>-0003415-0003484`, and "" for others."""
    lines = key_lines(keys)
    runs = [(run[1] or "", lines.count("\n", *run.span())) for run in _RUN_OF_IDS.finditer(lines)]
    stems = Names.of([stem for stem, _ in runs])
    return Names(stems.names, np.repeat(stems.ids, [count for _, count in runs]))


def id_times(keys: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The start and end that such ids give in hundredths of a second, and NaN for others."""
    parts = [match.groups() if match else ("nan", "nan") for match in map(_TIMED_ID.fullmatch, keys)]
    start, end = np.array(parts, float).T / 100
    return start, end


def join_chunks(speaker: Names, keys: Sequence[str]) -> Names:
    """Undo utils/data/modify_speaker_info.sh, which cuts a speaker's utterances into `<speaker>-001`, `-002`, ...

    Diarisation also numbers its speakers. Chunks differ in that they follow one another, never to return, and that
    utterance ids begin with the speaker's name but not with the chunk's.
    """
    firsts = np.flatnonzero(np.diff(speaker.ids, prepend=-1)).tolist()
    matches = [_CHUNK.fullmatch(name) for name in speaker.names]
    if not all(matches) or len(firsts) > len(matches):
        return speaker
    stems = speaker.renamed([match[1] for match in matches if match])
    evident = all(keys[row].startswith(stems[row]) and not keys[row].startswith(speaker[row]) for row in firsts)
    return stems if evident else speaker
