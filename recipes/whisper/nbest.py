"""From audio to Whisper's n-best lists. faster-whisper's own calls keep only the best hypothesis."""

import logging
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.audio import pad_or_trim
from faster_whisper.tokenizer import Tokenizer
from faster_whisper.vad import VadOptions, get_speech_timestamps

from rescorer.errors import InputError, examples
from rescorer.formats.nist import read_rttm
from rescorer.progress import progress

log = logging.getLogger("rescorer.whisper")

RATE = 16_000
LONGEST, PAUSE = 28.0, 0.5  # seconds: of an utterance, as Whisper hears 30 at a time, and of a silence that ends one
SHORTEST = 0.1  # seconds; less holds no word, and Whisper would invent one


class Utterance(NamedTuple):
    start: float
    end: float
    speaker: str | None = None


def read_audio(path: Path) -> np.ndarray:
    """Mono, at RATE. faster-whisper 1.2's `decode_audio` fails with PyAV 19."""
    resampler = av.AudioResampler("flt", "mono", RATE)
    try:
        with av.open(str(path.resolve())) as container:
            frames = chain(container.decode(audio=0), [None])  # None flushes the resampler
            return np.concatenate([part.to_ndarray()[0] for frame in frames for part in resampler.resample(frame)])
    except (av.FFmpegError, IndexError, ValueError):  # also no sound track, or an empty one
        raise InputError(f"{path}: holds no audio that FFmpeg can read; give a recording") from None


def speech(audio: np.ndarray) -> list[Utterance]:
    options = VadOptions(max_speech_duration_s=LONGEST, min_silence_duration_ms=int(1000 * PAUSE), speech_pad_ms=200)
    return [Utterance(span["start"] / RATE, span["end"] / RATE) for span in get_speech_timestamps(audio, options)]


def speaker_turns(audio: np.ndarray, rttm: Path, name: str) -> list[Utterance]:
    """The turns of the recording `name`. A speaker's are joined over short pauses, and long ones are cut at pauses."""
    turns, duration = read_rttm(rttm), len(audio) / RATE
    files = turns.file.tolist()
    if name not in files and len(set(files)) > 1:
        raise InputError(f"{rttm}: its files ({examples(dict.fromkeys(files))}) do not include {name}; rename one")
    rows = zip(turns.start.tolist(), turns.end.tolist(), turns.speaker.tolist(), files, strict=True)
    joined: list[Utterance] = []
    for start, end, speaker, _ in sorted(row for row in rows if row[3] == name or name not in files):
        if start > duration + PAUSE:
            raise InputError(f"{rttm}: a turn starts at {start:g} s, after the audio ends; give this recording's RTTM")
        if joined and joined[-1].speaker == speaker and start - joined[-1].end < PAUSE:
            start, earlier_end, _ = joined.pop()
            end = max(end, earlier_end)
        joined.append(Utterance(start, min(end, duration), speaker))
    utterances = []
    for turn in joined:
        if turn.end - turn.start > LONGEST:
            parts = speech(_samples(audio, turn))
            utterances += [Utterance(turn.start + part.start, turn.start + part.end, turn.speaker) for part in parts]
        elif turn.end - turn.start >= SHORTEST:
            utterances.append(turn)
    return sorted(utterances)


def lists(
    model: WhisperModel, audio: np.ndarray, utterances: list[Utterance], name: str, size: int, language: str | None
) -> Iterator[dict[str, Any]]:
    """A record an utterance. Its first hypothesis has word times, which serve the others too."""
    if language is None and model.model.is_multilingual:
        longest = max(utterances, key=lambda each: each.end - each.start)
        language = model.detect_language(_samples(audio, longest))[0]
        log.info("the language is taken to be %s (see --language)", language)
    elif language and language not in model.supported_languages:
        raise InputError(f"--language {language}: the model knows {examples(model.supported_languages)}; give a code")
    tokenizer = Tokenizer(model.hf_tokenizer, model.model.is_multilingual, "transcribe", language)
    prompt = model.get_prompt(tokenizer, [], without_timestamps=True)
    for number, utterance in enumerate(progress(utterances, "decoding")):
        features = model.feature_extractor(_samples(audio, utterance))[..., :-1]
        encoded = model.encode(pad_or_trim(features))
        (found,) = model.model.generate(encoded, [prompt], beam_size=size, num_hypotheses=size, return_scores=True)
        nbest: list[dict[str, Any]] = []
        for tokens, mean in zip(found.sequences_ids, found.scores, strict=True):
            count = max(len(tokens), 1)  # CTranslate2 has divided the score by it
            nbest.append({"text": tokenizer.decode(tokens), "score": round(mean * count, 4), "num_tokens": count})
        if best := [token for token in found.sequences_ids[0] if token < tokenizer.eot]:
            nbest[0]["words"] = [
                {"word": word["word"]} | {at: round(utterance.start + word[at], 2) for at in ("start", "end")}
                for word in model.find_alignment(tokenizer, [best], encoded, features.shape[-1])[0]
            ]
        who = {"speaker": utterance.speaker} if utterance.speaker else {}
        when = {"start": round(utterance.start, 3), "end": round(utterance.end, 3)}
        yield {"id": f"{name}-{number:05d}", "conversation": name, **who, **when, "nbest": nbest}


def _samples(audio: np.ndarray, utterance: Utterance) -> np.ndarray:
    return audio[round(utterance.start * RATE) : round(utterance.end * RATE)]
