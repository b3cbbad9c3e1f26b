"""Finding the hypothesis that belongs to each reference utterance: by id, by time, or by alignment."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rescorer.conversation.corpus import Corpus, Names
from rescorer.conversation.marks import is_unscored, plain_words, scored_rows
from rescorer.conversation.punctuation import strip_punctuation
from rescorer.conversation.timed_words import TimedWords
from rescorer.errors import InputError, examples
from rescorer.metrics.wer import align_plain
from rescorer.text import Text, offsets_of

log = logging.getLogger(__name__)

MOST_MISSING = 0.1  # of the reference words; with more, the hypotheses are likely to be one job's
OVERLAP = 0.5  # seconds; recipes pad segments by less
Groups = dict[str, list[int]]  # the rows of each speaker, conversation or recording


@dataclass(frozen=True)
class Paired:
    text: Text  # a row a reference, empty where there is no hypothesis
    missing: np.ndarray  # which references have none
    unknown: list[str]  # ids, recordings or speakers that the references lack; their words are not scored


def rows_to_score(references: Corpus, paired: Paired, mode: str | None, source: object) -> np.ndarray:
    """Modes are those of Kaldi's compute-wer. Without one, a few references may lack a hypothesis, as in `all`."""
    rows = scored_rows(references.transcripts)
    missing, lengths = rows[paired.missing[rows]], references.transcripts.lengths
    if not len(missing):
        return rows
    lack = f"{source} lacks {len(missing)} of {len(rows)} utterances"
    keys = examples(references.keys[row] for row in missing.tolist())
    is_part = len(missing) > 2 and lengths[missing].sum() > MOST_MISSING * lengths[rows].sum()
    if mode == "strict" or mode is None and is_part:
        raise InputError(
            f"{lack} ({keys}); give --mode present to score only the others, or --mode all to count these as deleted"
        )
    log.warning("%s, which %s: %s", lack, "are not scored" if mode == "present" else "count as deleted", keys)
    return rows[~paired.missing[rows]] if mode == "present" else rows


def pair_by_id(references: Sequence[str], keys: Sequence[str], hypotheses: Text) -> Paired:
    rows = _look_up(keys, references, "ids")
    return _gathered(len(references), hypotheses, rows, [keys[row] for row in np.flatnonzero(rows < 0).tolist()])


def pair_by_time(references: Corpus, words: TimedWords) -> Paired:
    """As sclite does it: a word goes to the first segment of its channel that ends after its middle, or the last."""
    channel = references.channel or Names.blank(len(references))
    sources = [references.file, references.recording, Names.of(references.keys), references.conversation]
    files = {name.casefold() for name in words.file.names}
    named = next((column for column in sources if column and files & set(map(str.casefold, column.names))), None)
    if named is None:
        wanted = next(filter(None, sources)).names
        raise _no_match("recordings", words.file.names, wanted)
    segments: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, (file, side) in enumerate(zip(named.tolist(), channel.tolist(), strict=True)):
        segments[file.casefold()][_side(side)].append(row)

    owners, missing, unknown = np.full(len(words.start), -1), np.ones(len(references), bool), []
    ends, overlaps = np.nan_to_num(references.end, nan=np.inf), 0
    streams = words.streams()
    streams_of_file = np.bincount([words.file.ids[stream[0]] for stream in streams])
    for stream in streams:
        file, side = words.file[stream[0]], words.channel[stream[0]]
        sides = segments.get(file.casefold(), {})
        found = sides.get(_side(side))
        if len(sides) == 1 and ("" in sides or streams_of_file[words.file.ids[stream[0]]] == 1):
            [found] = sides.values()
        if found is None:
            unknown.append(f"{file} {side}")
            continue
        rows = np.array(found)
        if len(rows) > 1 and np.isinf(ends[rows]).any():
            raise InputError(f"the references of {file} have no times to place its words by; give an STM or segments")
        latest = np.maximum.accumulate(ends[rows])
        overlaps += int((references.start[rows[1:]] < latest[:-1] - OVERLAP).sum())
        middles = (words.start[stream] + words.end[stream]) / 2
        owners[stream] = rows[np.minimum(np.searchsorted(latest, middles, "right"), len(rows) - 1)]
        missing[rows] = False
    if missing.all():
        raise _no_match("channels", unknown, [f"{named[0]} {channel[0]}"])
    if overlaps:
        log.warning(
            "%d references overlap another on their channel, so errors are overcounted; asclite is exact", overlaps
        )
    order = np.argsort(words.start, kind="stable")
    one_each = Text(words.words.names, words.words.ids[order], np.arange(len(order) + 1))
    return Paired(_gathered(len(references), one_each, owners[order], []).text, missing, unknown)


def pair_by_recording(references: Corpus, recording: Names, keys: Sequence[str], hypotheses: Text) -> Paired:
    """For one hypothesis for each recording, which is aligned with all its references."""
    given = {key: [row] for row, key in enumerate(keys)}
    spans = np.full((len(keys), 2), np.inf)  # unlike any reference's, so that the words are always aligned
    return _pair_groups(references, recording.groups(), hypotheses, given, spans, "ids")


def pair_by_speaker(references: Corpus, hypotheses: Corpus) -> Paired:
    """For segments without ids. Unless they are cut as the references are, each speaker's words are aligned whole.

    Where either side names no speakers, each conversation's words are.
    """
    sides = references, hypotheses
    wanted, given = (side.conversation.groups() for side in sides)
    if all(side.speaker.tolist() != side.conversation.tolist() for side in sides):
        _look_up(list(given), list(wanted), "conversations")
        wanted, given = map(_speakers, sides)
        if strangers := {name.casefold() for name in given} - {name.casefold() for name in wanted}:
            _check_speakers(references, hypotheses, sorted(strangers), everyone=len(strangers) == len(given))
    return _pair_groups(references, wanted, hypotheses.transcripts, given, _spans(hypotheses), "conversations")


def _check_speakers(references: Corpus, hypotheses: Corpus, strangers: list[str], everyone: bool) -> None:
    remedy = "to score a diariser's labels, use meeteval's cpWER: meeteval-wer cpwer -r REF -h HYP"
    if everyone:
        given, wanted = (examples(dict.fromkeys(side.speaker.tolist()), 2) for side in (hypotheses, references))
        raise InputError(f"its speakers ({given}) match none of the references' ({wanted}); {remedy}")
    log.warning("the references lack the speakers %s; %s", examples(strangers), remedy)


def _pair_groups(
    references: Corpus, wanted: Groups, heard: Text, given: Groups, heard_spans: np.ndarray, what: str
) -> Paired:
    places = _look_up(list(given), list(wanted), what).tolist()
    rows_of, spans = list(wanted.values()), _spans(references)
    owners, missing = np.full(len(heard.ids), -1), np.ones(len(references), bool)
    for place, segments in zip(places, map(np.array, given.values()), strict=True):
        if place < 0:
            continue
        rows = np.array(rows_of[place])
        missing[rows] = False
        if np.array_equal(spans[rows], heard_spans[segments], equal_nan=True):
            owners[heard.positions(segments)] = np.repeat(rows, heard.take(segments).lengths)
        else:
            owners[heard.positions(segments)] = _aligned_rows(references.transcripts, rows, heard.take(segments))
    one_each = Text(heard.words, heard.ids, np.arange(len(heard.ids) + 1))
    unknown = [name for name, place in zip(given, places, strict=True) if place < 0]
    return Paired(_gathered(len(references), one_each, owners, []).text, missing, unknown)


def _spans(corpus: Corpus) -> np.ndarray:
    return np.c_[corpus.start, corpus.end]


def _aligned_rows(references: Text, rows: np.ndarray, heard: Text) -> list[int]:
    """The reference row of each hypothesis word. An inserted word goes with the word before it."""
    said = [
        (row, _folded(word))
        for row in rows.tolist()
        if not is_unscored(references[row])
        for word in plain_words(references[row])
    ]
    following, owner, owners = iter(said), said[0][0] if said else rows[0], []
    for reference, hypothesis in align_plain([word for _, word in said], [_folded(w) for row in heard for w in row]):
        if reference:
            owner = next(following)[0]
        if hypothesis:
            owners.append(owner)
    return owners


def _folded(word: str) -> str:
    return strip_punctuation(word.casefold()) or word


def _speakers(corpus: Corpus) -> Groups:
    pairs = zip(corpus.conversation.tolist(), corpus.speaker.tolist(), strict=True)
    return Names.of(list(map(" ".join, pairs))).groups()


def _side(channel: str) -> str:
    """The two sides of a call are A and B, or 1 and 2."""
    return {"a": "1", "b": "2"}.get(channel.lower(), channel.lower())


def _look_up(names: Sequence[str], wanted: Sequence[str], what: str) -> np.ndarray:
    """Each name's place in `wanted`, or -1. Letter case counts only where it tells two names apart."""
    index = {name: row for row, name in enumerate(wanted)}
    rows = np.array([index.get(name, -1) for name in names], np.int64)
    if (rows < 0).any():
        taken = set(rows.tolist())
        index = {name.casefold(): row for name, row in index.items() if row not in taken}
        rows[rows < 0] = [index.pop(names[row].casefold(), -1) for row in np.flatnonzero(rows < 0).tolist()]
    if (rows < 0).all():
        raise _no_match(what, names, wanted)
    return rows


def _no_match(what: str, given: Sequence[str], wanted: Sequence[str]) -> InputError:
    return InputError(
        f"its {what} ({examples(given, 2)}) match none of the references' ({examples(wanted, 2)}); "
        "give the best hypotheses of the same data set"
    )


def _gathered(count: int, pieces: Text, owners: np.ndarray, unknown: list[str]) -> Paired:
    """Join the pieces that each of `count` rows owns, in their order."""
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
    lengths = np.bincount(owners[order], pieces.lengths[order], count).astype(np.int64)
    text = Text(pieces.words, pieces.ids[pieces.positions(order)], offsets_of(lengths))
    return Paired(text, np.bincount(owners[order], minlength=count) == 0, unknown)
