"""The call behind `rescorer transcript`."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from mimetypes import guess_type
from pathlib import Path

import numpy as np

from rescorer.acts.tagger import Tagger
from rescorer.acts.tagging import tag_corpus
from rescorer.conversation.corpus import Corpus, Names
from rescorer.conversation.diarisation import assign_speakers
from rescorer.conversation.segments import Segment
from rescorer.conversation.who_and_when import Listing, arrange
from rescorer.errors import InputError, examples
from rescorer.formats.corpora import read_corpus, read_user_map
from rescorer.formats.decodes import Decode, open_decode
from rescorer.formats.decodes.base import BEST
from rescorer.formats.model_dir import load_model
from rescorer.formats.nist import read_rttm
from rescorer.formats.outputs import RESCORED_FILE, form_suffix
from rescorer.formats.tagger_dir import load_tagger
from rescorer.formats.transcript_files import TranscriptFiles
from rescorer.formats.transcripts import Hypotheses, format_of_file, listing_of
from rescorer.formats.word_times import frame_shift_of
from rescorer.model.model import Model
from rescorer.model.weights import BASE_LM, CONVERSATION
from rescorer.rescoring.options import OldLm, RescoreOptions
from rescorer.rescoring.passes import Passes
from rescorer.text import Text
from rescorer.transcripts import hearing
from rescorer.transcripts.timing import Heard, placed

log = logging.getLogger(__name__)


def transcript(
    source: Decode | Path | str,
    out: Path | str | None = None,
    model: Model | Path | str = "english",
    *,
    data: Path | str | None = None,
    rttm: Path | str | None = None,
    tagger: Tagger | Path | str | None = None,
    old_lm: OldLm = None,
    options: RescoreOptions | None = None,
    frame_shift: float | None = None,
    utt2conv: Path | None = None,
    utt2spk: Path | None = None,
) -> list[Segment]:
    """Rescore a decode, and give its segments in order. With `out`, write them in the format that its ending names.

    `source` may also have one hypothesis for each utterance, as Whisper's segments do; those stay as they are.
    Without `data`, who spoke when comes from `source`. A `tagger` cuts the utterances into dialog acts.
    """
    options, turns = options or RescoreOptions(), read_rttm(rttm) if rttm else None
    tagger = load_tagger(tagger) if isinstance(tagger, Path | str) else tagger
    with nullcontext(source) if isinstance(source, Decode) or is_written(source) else open_decode(source) as given:
        if not isinstance(given, Decode):
            corpus = Hypotheses(given).as_corpus(Path(data) if data else None, utt2conv, utt2spk)
        elif data:
            corpus = read_corpus(data, text=False, utt2conv=utt2conv, utt2spk=utt2spk)
        else:
            corpus = arrange(_own_listing(given), read_user_map(utt2conv), read_user_map(utt2spk))
        is_whispers = not (data or isinstance(given, Decode)) and form_suffix(given) == ".json"  # one microphone
        originals = np.arange(len(corpus)) if is_whispers else _originals(corpus)
        corpus = assign_speakers(corpus, turns) if turns else corpus
        for note in corpus.notes:
            log.info("%s: %s", data or (given.name if isinstance(given, Decode) else given), note)
        inputs = [*(given.inputs if isinstance(given, Decode) else [given]), data, rttm, utt2conv, utt2spk]
        files = None if out is None else TranscriptFiles(out, dict.fromkeys(corpus.conversation.tolist()), inputs)
        if files and not data and not np.isnan(corpus.start).any():  # DATA may have more than the decode
            files.check_conversations()

        if isinstance(given, Decode):
            if any(map(RESCORED_FILE.wrote, given.inputs)) and not options.sets_the_lms:
                log.info("%s: was written by `rescore`, so the model's scores are not added again", given.name)
                options = replace(options, weights={**options.weights, BASE_LM: 0.0, CONVERSATION: 0.0})
            passes = Passes(model if isinstance(model, Model) else load_model(model), corpus, given, old_lm, options)
            heard = hearing.rescored(passes, frame_shift or frame_shift_of(given))
        elif options.terms or options.pretrained_lm:
            raise InputError(
                f"{given}: has one hypothesis for each utterance, so hotwords and further LMs have nothing to choose "
                "from; give n-best lists or lattices"
            )
        else:
            log.info("%s: has one hypothesis for each utterance, so nothing is rescored", given)
            heard = hearing.as_written(Path(given), corpus)
    segments = _segments(corpus, originals, heard)
    segments = _with_acts(segments, tagger) if tagger else segments
    if files:
        files.write(segments)
    return segments


def is_written(source: Path | str) -> bool:
    """Whether it holds chosen hypotheses only: Whisper's segments, any corpus, or a rescored directory's best.txt."""
    path = Path(source)
    if path.is_file() and (guess_type(path)[0] or "").startswith(("audio/", "video/")):
        raise InputError(f"{path}: is a recording; give a recogniser's output, or run recipes/whisper/run.py on it")
    if path.name not in ("text", BEST) and format_of_file(path) == "text":
        return False  # anything passes for Kaldi's text, a broken decode too
    return (path.is_file() or path.is_dir()) and Hypotheses(source).corpus_path() is not None


def _own_listing(decode: Decode) -> Listing:
    keys = [key for part in range(1, decode.parts + 1) for batch in decode.batches(part) for key in batch.keys]
    if not keys:
        raise InputError(f"{decode.name}: holds no hypotheses; check that the decode finished")
    return listing_of(decode, keys)


def _originals(corpus: Corpus) -> np.ndarray:
    """Times that merely coincide make no copies: those without a length, and those within one recording."""
    rows, originals = np.arange(len(corpus)), corpus.originals()
    is_copy = (corpus.end > corpus.start) | (corpus.uniq is not None)
    if corpus.recording:
        sources = filter(None, (corpus.recording, corpus.channel))
        is_copy &= np.logical_or.reduce([each.ids != each.ids[originals] for each in sources])
    return np.where(is_copy, originals, rows)


def _segments(corpus: Corpus, originals: np.ndarray, heard: dict[str, Heard]) -> list[Segment]:
    keys, firsts, methods = list(corpus.keys), originals.tolist(), Counter[str]()
    if missing := [key for key in keys if key not in heard]:
        log.warning("%d utterances of DATA are not in the decode (%s)", len(missing), examples(missing))
    rows = [row for row, key in enumerate(keys) if key in heard]
    shown: dict[int, int] = {}  # of an utterance's copies, the first that has words
    for row in sorted(rows, key=lambda row: not heard[keys[row]].words):
        shown.setdefault(firsts[row], row)
    blank = Names.blank(len(corpus))
    file = (corpus.file or blank).otherwise(corpus.recording or blank).otherwise(corpus.conversation)
    channel, segments = corpus.channel or blank, []
    for row in rows:
        key, start, end = keys[row], float(corpus.start[row]), float(corpus.end[row])
        words, who = placed(heard[key], start, end, methods), (corpus.conversation[row], corpus.speaker[row])
        if math.isnan(start):
            segment = Segment(key, *who, None, None, words, key, "1")
        else:
            end = end if end > start or not words else words[-1].end or end
            segment = Segment(key, *who, round(start, 3), round(end, 3), words, file[row], channel[row] or "1")
        segments.append(segment if shown[firsts[row]] == row else replace(segment, is_copy=True))
    for method, count in methods.most_common():
        log.info("the word times of %d utterances are %s", count, method)
    return segments


def _with_acts(segments: list[Segment], tagger: Tagger) -> list[Segment]:
    spoken = [segment for segment in segments if not segment.is_copy]
    corpus = Corpus(
        [segment.key for segment in spoken],
        Names.of([segment.conversation for segment in spoken]),
        Names.of([segment.speaker for segment in spoken]),
        np.array([segment.start for segment in spoken], float),
        np.array([segment.end for segment in spoken], float),
        Text.from_rows([word.text for word in segment.words] for segment in spoken),
    )
    tagged, words = tag_corpus(tagger, corpus), [word for segment in spoken for word in segment.words]
    acts: dict[str, list[Segment]] = {}
    for row, own in enumerate(np.split(tagged.positions, tagged.corpus.transcripts.offsets[1:-1])):
        whole, act = spoken[tagged.source[row]], tagged.corpus.act and tagged.corpus.act[row]
        part = replace(whole, key=tagged.corpus.keys[row], words=[words[at] for at in own], act=act or None)
        acts.setdefault(whole.key, []).append(part)
    return [part for segment in segments for part in _narrowed(acts.get(segment.key, [segment]))]


def _narrowed(parts: list[Segment]) -> Iterator[Segment]:
    """The acts of one utterance share out its time."""
    for part in parts:
        if part.start is not None and len(parts) > 1:
            start = part.start if part is parts[0] else part.words[0].start
            part = replace(part, start=start, end=part.end if part is parts[-1] else part.words[-1].end)
        yield part
