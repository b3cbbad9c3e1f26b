"""A live session's saved state: what it still remembers of the conversation, and its adapted weights."""

import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.array_dir import load_array_dir, reporting_damage, save_array_dir
from rescorer.formats.files import to_bytes
from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.saved import Arrays, check_floats, check_indices, prefixed, require, under
from rescorer.lm.state import ConversationState
from rescorer.lm.timeline import Timeline
from rescorer.lm.turns import WHO
from rescorer.lm.vocabulary import NEW_WORDS
from rescorer.model.model import Model
from rescorer.model.weights import InputKind
from rescorer.queries import START, UNKNOWN

FORMAT = 1


class SavedSession(NamedTuple):
    state: ConversationState | None
    speakers: list[str]
    turns: list[tuple[int, str]]  # the speakers and texts in a pretrained LM's prompt; 0.1.0 saved none of these
    kind: InputKind | None = None  # what the input was found to be
    is_foreign: bool = False
    is_sure: bool = False  # whether enough lists were seen to keep to that


def save_session(path: Path, model: Model, saved: SavedSession) -> None:
    arrays: Arrays = {}
    for name, each in _states(saved.state).items():
        own = each.timeline.counts.arrays() | {"who": each.timeline.who, "acts": each.token_acts(len(each.timeline))}
        arrays |= prefixed(name, own | (each.weighting.memory() if each.weighting else {}))
    settings = {"model": _signature(model), "speakers": saved.speakers, "turns": saved.turns}
    found = {"input": list(map(float, (*saved.kind, saved.is_foreign, saved.is_sure)))} if saved.kind else {}
    save_array_dir(path, "session", FORMAT, settings | found, arrays)


def load_session(path: Path, model: Model) -> SavedSession:
    settings, arrays = load_array_dir(path, "session", FORMAT)
    with reporting_damage(path, "session"):
        if settings["model"] != _signature(model):
            raise InputError(f"{path} was saved with another model; restore it with that one")
        speakers = list(settings["speakers"])
        state = ConversationState(model.mixture, "past") if model.mixture.config.caches else None
        for name, each in _states(state).items():
            own = {key: np.array(array) for key, array in under(name, arrays).items()}
            timeline = Timeline(own["who"], ExpectedCounts(*(own[key] for key in ExpectedCounts.__match_args__)))
            _check(timeline, model, len(speakers))
            check_indices(own["acts"], timeline.counts.depth.shape, each.mixture.acts.count, "acts")
            each.restore(timeline, own["acts"], max(len(speakers), 1))
            for key, array in each.weighting.memory().items() if each.weighting else ():
                array[:] = own[key]
        turns = [(int(speaker), str(text)) for speaker, text in settings.get("turns", [])]
        if "input" not in settings:
            return SavedSession(state, speakers, turns)
        acoustic_scale, scale, *flags = settings["input"]
        require(0 < acoustic_scale < 1e30 and 0 < scale < 1e30, "scales")
        has_acoustic, has_lm, ranks_only, is_punctuated, is_foreign, is_sure = map(bool, flags)
        kind = InputKind(acoustic_scale, scale, has_acoustic, has_lm, ranks_only, is_punctuated)
        return SavedSession(state, speakers, turns, kind, is_foreign, is_sure)


def _check(timeline: Timeline, model: Model, speakers: int) -> None:
    counts, who, words, tokens = (
        timeline.counts,
        timeline.who,
        len(model.mixture.base.words),
        len(timeline.counts.depth),
    )
    require(who.dtype == WHO and who.ndim == 1, "utterances")
    check_indices(who["speaker"], who.shape, speakers, "speakers")
    check_indices(who["label"], who.shape, len(model.labels or ()), "labels", -1)
    for sizes, total in ((counts.lengths, len(counts.words)), (counts.sizes, tokens)):
        check_indices(sizes, who.shape, total + 1, "lengths")
        require(sizes.sum() == total, "lengths")
    check_indices(counts.words, (len(counts.words),), words, "words", UNKNOWN)
    check_indices(counts.trigram, (tokens, 3), words + NEW_WORDS, "tokens", START)
    check_indices(counts.depth, (tokens,), 2**30, "positions")
    check_floats({"weights": counts.weight}, {"weights": (tokens,)})


def _states(state: ConversationState | None) -> dict[str, ConversationState]:
    named = {"caches": state, "influence": state and state.influence}
    return {name: each for name, each in named.items() if each}


def _signature(model: Model) -> int:
    """Of what gives the saved numbers their meaning. Tuning does not change it."""
    return zlib.crc32(to_bytes("\n".join([model.describe(), *model.mixture.base.words])))
