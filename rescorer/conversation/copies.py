"""Speed perturbation and reverberation make copies of an utterance, which must not be each other's context."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rescorer.conversation.corpus import Corpus, Names, key_lines
from rescorer.conversation.naming import COPY_PREFIX

_SPEED = re.compile(r"sp(\d\.\d+)-")
_ANY_COPY, _SPEED_COPY = re.compile(f"^{COPY_PREFIX}"), re.compile(r"^(?:sp\d\.\d+-)*")


def speeds(recording: Names) -> np.ndarray:
    """For each row, what its times are multiplied by to give those of the original recording."""
    found = (_SPEED.search(name, 0, len(name) - len(_ANY_COPY.sub("", name))) for name in recording.names)
    return np.array([float(match[1]) if match else 1.0 for match in found])[recording.ids]


def join_copies(corpus: Corpus, utt2uniq: Names | None) -> Corpus:
    """Give copies the conversation, speaker and times of their original. They are known by utt2uniq or a prefix."""
    keys = corpus.keys
    if utt2uniq is None and not re.search(r"\n(?:sp[01]\.|rev)", key_lines(keys)):
        return corpus
    prefix = _prefix(keys)
    uniq = Names.of([prefix.sub("", key) for key in keys])
    if utt2uniq is not None:
        uniq = _pieces_apart(utt2uniq.otherwise(uniq), corpus.recording)
    first: dict[int, int] = {}
    for row in np.argsort([len(key) for key in keys], kind="stable").tolist():  # a copy's id is the longer
        first.setdefault(uniq.ids[row], row)
    originals = np.array([first[each] for each in uniq.ids])

    def of_originals(column: Names) -> Names:
        return column.renamed([prefix.sub("", name) or name for name in column.names]).take(originals)

    return replace(
        corpus,
        conversation=of_originals(corpus.conversation),
        speaker=of_originals(corpus.speaker),
        start=corpus.start[originals],
        end=corpus.end[originals],
        uniq=uniq,
    )


def _prefix(keys: Sequence[str]) -> re.Pattern[str]:
    """People's own ids begin with `rev1_` too, so that counts only where the id without it is there as well."""
    without_speed = {_SPEED_COPY.sub("", key) for key in keys}
    reverberated = any(_ANY_COPY.sub("", key) in without_speed for key in without_speed if re.match(r"rev\d+[-_]", key))
    return _ANY_COPY if reverberated else _SPEED_COPY


def _pieces_apart(uniq: Names, recording: Names | None) -> Names:
    """In utt2uniq, the pieces of a cut utterance have one name too. Unlike copies, they share a recording."""
    if recording is None:
        return uniq
    seen: Counter[tuple[str, int]] = Counter()
    names = []
    for name, source in zip(uniq.tolist(), recording.ids.tolist(), strict=True):
        seen[name, source] += 1
        names.append(name if seen[name, source] == 1 else f"{name}-{seen[name, source]}")
    return Names.of(names)
