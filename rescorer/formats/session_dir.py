"""A live session's saved state: what it still remembers of the conversation, and its adapted weights."""

import zlib
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.array_dir import load_array_dir, reporting_damage, save_array_dir
from rescorer.formats.files import to_bytes
from rescorer.lm.state import ConversationState
from rescorer.lm.timeline import ExpectedCounts, Timeline
from rescorer.model.model import Model
from rescorer.model.soundness import check_memory

FORMAT = 1


def save_session(path: Path, model: Model, state: ConversationState | None, speakers: list[str]) -> None:
    arrays: dict[str, np.ndarray] = {}
    for name, each in _listeners(state).items():
        own = each.timeline.heard.arrays() | {"who": each.timeline.who, "acts": each.token_acts(len(each.timeline))}
        if each.evidence is not None:
            own["evidence"] = each.evidence
        arrays |= {f"{name}.{key}": array for key, array in own.items()}
    save_array_dir(path, "session", FORMAT, {"model": _signature(model), "speakers": speakers}, arrays)


def load_session(path: Path, model: Model) -> tuple[ConversationState | None, list[str]]:
    settings, arrays = load_array_dir(path, "session", FORMAT)
    with reporting_damage(path, "session"):
        if settings["model"] != _signature(model):
            raise InputError(f"{path} was saved with another model; restore it with that one")
        speakers = list(settings["speakers"])
        state = ConversationState(model.mixture, "past") if model.mixture.config.caches else None
        for name, each in _listeners(state).items():
            heard = ExpectedCounts(
                **{key: np.array(arrays[f"{name}.{key}"]) for key in ExpectedCounts.nothing(0).arrays()}
            )
            timeline, token_act = Timeline(np.array(arrays[f"{name}.who"]), heard), np.array(arrays[f"{name}.acts"])
            check_memory(each.mixture, timeline, token_act, len(speakers), len(model.labels or ()))
            each.restore(timeline, token_act, max(len(speakers), 1))
            if each.evidence is not None:
                each.evidence[:] = arrays[f"{name}.evidence"]
        return state, speakers


def _listeners(state: ConversationState | None) -> dict[str, ConversationState]:
    named = {"caches": state, "influence": state and state.influence}
    return {name: each for name, each in named.items() if each}


def _signature(model: Model) -> int:
    """Of what gives the saved numbers their meaning. Tuning does not change it."""
    return zlib.crc32(to_bytes("\n".join([model.describe(), *model.mixture.base.words])))
