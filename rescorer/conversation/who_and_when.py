"""Give each utterance a conversation, a true speaker and a place in time, from whatever its files say."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from rescorer.conversation.copies import join_copies, speeds
from rescorer.conversation.corpus import Corpus, Names, made_up_keys, utterance_id
from rescorer.conversation.naming import Recognised, id_stems, id_times, join_chunks, recognise
from rescorer.conversation.punctuation import strip_punctuation
from rescorer.errors import InputError, examples
from rescorer.text import Text


@dataclass(frozen=True)
class Listing:
    """What a file states, a row an utterance, in the file's order. What it leaves out is None, "" or NaN."""

    start: np.ndarray
    end: np.ndarray
    keys: Sequence[str] | None = None
    conversation: Names | None = None
    speaker: Names | None = None  # stated to be a person
    utt2spk: Names | None = None  # Kaldi's, which may be a chunk of a person, a microphone, or the utterance
    utt2uniq: Names | None = None  # the utterance that this one is a copy of
    recording: Names | None = None
    file: Names | None = None  # from reco2file_and_channel
    channel: Names | None = None
    text: Text | None = None
    act: Names | None = None
    word_starts: np.ndarray | None = None
    title: str = ""  # set if the file as a whole may be taken for one conversation
    sorted_by_id: bool = False  # the format asks for sorted ids, so the file's order may say nothing about time
    notes: tuple[str, ...] = ()

    @classmethod
    def of_ids(cls, keys: Sequence[str], text: Text | None = None) -> "Listing":
        """Of a file in Kaldi's manner, which states no times."""
        unknown = np.full(len(keys), np.nan)
        return cls(unknown, unknown, keys, text=text, sorted_by_id=True)

    def ids(self) -> Sequence[str]:
        """`keys`, or made-up ones."""
        if self.keys is not None:
            return self.keys
        return made_up_keys(self.conversation or self.recording or Names.blank(len(self.start)).renamed([self.title]))


@dataclass(frozen=True)
class UserMap:
    """The user's own answer, for each utterance, recording, speaker or conversation that it names."""

    source: str
    values: Mapping[str, str]


# Where an answer comes from, and how to get it: most are never needed.
Source = tuple[str, Callable[[], Names | None]]


def arrange(listing: Listing, utt2conv: UserMap | None = None, utt2spk: UserMap | None = None) -> Corpus:
    clues = _Clues(listing)
    conversation, conversations_from = clues.first_known(
        *clues.user_source(utt2conv),
        ("the file", lambda: listing.conversation),
        ("{} ids", lambda: clues.from_ids.conversation),
        ("{} ids", lambda: clues.from_recordings.conversation),
        ("reco2file_and_channel", lambda: clues.shared(listing.file)),
        ("recordings", lambda: clues.shared(listing.recording)),
        ("the ids' first parts", lambda: clues.stems if clues.id_times else None),
        ("the file as a whole", lambda: clues.blank.renamed([listing.title])),
        ("speakers, as nothing says who talked with whom (see --utt2conv)", lambda: listing.speaker or clues.people),
        ("single utterances, so there is no context (see --utt2conv)", lambda: Names.of(clues.keys)),
    )
    speaker, speakers_from = clues.first_known(
        *clues.user_source(utt2spk),
        ("the file", lambda: listing.speaker),
        ("{} ids", lambda: clues.from_ids.speaker),
        ("utt2spk", lambda: clues.people),
        ("channels, as nothing says who spoke (see --utt2spk)", clues.channels),
        ("nowhere: each conversation is taken as one person's (see --utt2spk)", lambda: conversation),
    )
    start, end, times_from = clues.times()
    corpus = Corpus(
        clues.keys,
        conversation,
        speaker,
        start,
        end,
        listing.text,
        listing.act,
        listing.word_starts,
        recording=listing.recording,
        file=listing.file,
        channel=listing.channel,
    )
    if listing.keys is not None:
        corpus = join_copies(corpus, listing.utt2uniq)
    conversation, speaker = corpus.conversation, corpus.speaker
    untimed = np.flatnonzero(np.bincount(conversation.ids[np.isnan(corpus.start + corpus.end)]))
    by_number = len(untimed) and listing.sorted_by_id and _is_sorted(clues.keys)
    if by_number:
        corpus = corpus.take(_numeric_order(corpus.uniq.tolist() if corpus.uniq else clues.keys, conversation))
    corpus = corpus.in_order(break_ties=listing.keys is not None)

    count = np.count_nonzero(np.bincount(conversation.ids))
    order = "the numbers in the ids" if by_number else "the input's order"
    notes = [
        *listing.notes,
        f"{len(corpus)} utterances in {count} conversations, from {conversations_from}",
        f"{np.count_nonzero(np.bincount(speaker.ids))} speakers, from {speakers_from}",
        f"order: {times_from}" if len(untimed) < count else f"order: {order}, for want of times",
    ]
    if 0 < len(untimed) < count:
        notes[-1] += f"; {order} in {len(untimed)} conversations where some times are missing"
    if " ids" in speakers_from and (clues.from_ids.distant or clues.from_recordings.distant):
        notes.append("the ids name the speakers of distant microphones: that is oracle knowledge, say so in results")
    for noun, column in (("conversations", conversation), ("speakers", speaker)):
        if alike := _look_alikes(column):
            notes.append(
                f"{examples(map(repr, alike))} are taken as different {noun}; if they are one, spell it one way"
            )
    return replace(corpus, notes=tuple(notes))


def _look_alikes(column: Names) -> list[str]:
    """The first names that differ only in letter case, Unicode form or the punctuation around them."""
    seen: dict[str, str] = {}
    for name in Names(column.names, np.flatnonzero(np.bincount(column.ids))).tolist():
        first = seen.setdefault(strip_punctuation(unicodedata.normalize("NFKC", name).casefold()), name)
        if first != name:
            return [first, name]
    return []


class _Clues:
    """What can be inferred from a listing, each worked out when first asked for."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.rows = len(listing.start)
        self.blank = Names.blank(self.rows)
        self.keys = listing.ids()

    @cached_property
    def stems(self) -> Names:
        return self.blank if self.listing.keys is None else id_stems(self.keys)

    @cached_property
    def id_times(self) -> tuple[np.ndarray, np.ndarray] | None:
        """None if the numbers that end the ids are something else, such as a chapter and a line."""
        if not self.stems.known().any():
            return None
        start, end = id_times(self.keys)
        numbered = len(set(start.tolist())) < self.rows / 2 and not self.from_ids.corpora
        return None if numbered or (end < start).any() else (start, end)

    @cached_property
    def has_recordings(self) -> bool:
        """Other than one for each utterance, under the utterance's name."""
        return self.listing.recording is not None and self.listing.recording[0] != self.keys[0]

    @cached_property
    def from_ids(self) -> Recognised:
        return recognise(self.stems, self.has_recordings)

    @cached_property
    def from_recordings(self) -> Recognised:
        return recognise(self.listing.recording or self.blank, self.has_recordings)

    @cached_property
    def people(self) -> Names | None:
        speaker = self.listing.utt2spk
        if speaker is None or speaker[0] == self.keys[0] and speaker.tolist() == list(self.keys):
            return None  # Kaldi's way to say that the speakers are unknown
        return join_chunks(speaker, self.keys)

    def shared(self, column: Names | None) -> Names | None:
        """The column, unless it has a new name on every row, and so groups nothing."""
        return column if column and (self.rows == 1 or np.bincount(column.ids).max() > 1) else None

    def channels(self) -> Names | None:
        recording, channel = self.shared(self.listing.recording), self.listing.channel
        if recording is None or channel is None or self.listing.file is not None:
            return recording
        return Names.of([f"{a}-{b}" if b else a for a, b in zip(recording.tolist(), channel.tolist(), strict=True)])

    def times(self) -> tuple[np.ndarray, np.ndarray, str]:
        start, end = self.listing.start, self.listing.end
        if self.rows > 1 and not start.any() and self.shared(self.listing.recording) is None:
            start = end = np.full(self.rows, np.nan)  # a file an utterance, each with a clock of its own
        missing = np.isnan(start)
        if self.listing.recording and ((speed := speeds(self.listing.recording)) != 1).any():
            start, end = start * speed, end * speed
            missing |= self.stems.known()  # the ids have the original's times, without rounding
        if missing.any() and self.id_times:
            start, end = np.where(missing, self.id_times[0], start), np.where(missing, self.id_times[1], end)
        return start, np.where(np.isnan(end), start, end), "the times in the ids" if missing.all() else "start times"

    def user_source(self, user: UserMap | None) -> list[Source]:
        if user is None:
            return []
        listing, found = self.listing, self.blank
        columns = (listing.recording, listing.file, listing.speaker, listing.utt2spk, self.people, listing.conversation)
        values = {utterance_id(name): value for name, value in user.values.items()} | dict(user.values)
        for column in filter(None, (Names.of(self.keys), *columns)):
            found = found.otherwise(column.renamed([values.get(name, "") for name in column.names]))
        if not found.known().any():
            raise InputError(
                f"{user.source}: its first column ({examples(user.values)}) names no utterance "
                f"({examples(self.keys)}), recording or speaker of this corpus"
            )
        return [(user.source.replace("{", "{{").replace("}", "}}"), lambda: found)]

    def first_known(self, *sources: Source) -> tuple[Names, str]:
        """For each row the first answer that there is, and for the log where the answers came from."""
        answers, known, used = self.blank, 0, []
        for name, source in sources:
            if known == self.rows or (column := source()) is None:
                continue
            answers = answers.otherwise(column) if known else column
            if gained := int(answers.known().sum()) - known:
                known += gained
                corpora = "{} ids" in name and (self.from_ids.corpora or self.from_recordings.corpora)
                used.append(name.format(corpora) + ("" if gained == self.rows else f" for {gained} utterances"))
        return answers, ", then ".join(used)


def _is_sorted(keys: Sequence[str]) -> bool:
    return all(a <= b for a, b in pairwise(keys))


def _numeric_order(keys: Sequence[str], conversation: Names) -> np.ndarray:
    """Ids begin with the speaker, so their last number decides where it is unique in each conversation."""
    parts = [re.split(r"([0-9]{1,18})", key) for key in keys]
    last = [int(part[-2]) if len(part) > 1 else -1 for part in parts]
    if len(set(zip(conversation.ids.tolist(), last, strict=True))) == len(set(keys)):
        return np.argsort(last, kind="stable")
    natural = [[int(piece) if i % 2 else piece for i, piece in enumerate(part)] for part in parts]
    return np.array(sorted(range(len(keys)), key=natural.__getitem__))
