"""The model directory: `model.json`, arrays that jobs share by memory mapping, and no pickle."""

import zlib
from dataclasses import asdict, replace
from math import inf, isfinite
from pathlib import Path
from typing import Any

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.array_dir import load_array_dir, reporting_damage, write_array_dir
from rescorer.formats.files import to_bytes
from rescorer.formats.model_migrations import migrated
from rescorer.formats.model_packing import packed, unpacked
from rescorer.formats.outputs import check_replaceable, replacing
from rescorer.formats.shipped import NAME, resolved
from rescorer.lm.act_schemes import Acts, ClusterActs, LabelActs, PositionActs
from rescorer.lm.caches import layout_of
from rescorer.lm.components import BaseNgram, Caches, Sizes, Uniform
from rescorer.lm.config import CONTEXTS, Cache, ModelConfig
from rescorer.lm.gate import Gate
from rescorer.lm.mixture import Mixture
from rescorer.lm.neural import NeuralLM
from rescorer.lm.roller.act_words import ActWords
from rescorer.lm.roller.map_em import AdaptedWeights
from rescorer.lm.saved import Arrays, Saved, check_floats, prefixed, require, under
from rescorer.model.model import Model
from rescorer.model.weights import Calibration, Weight, Weights
from rescorer.ngram.backoff import BackoffLM

FORMAT = 2
_ACTS: dict[str, Any] = {each.kind: each for each in (PositionActs, LabelActs, ClusterActs)}
_COMPONENTS: dict[str, Any] = {each.kind: each for each in (BaseNgram, Uniform, NeuralLM, Caches, ActWords)}
_WEIGHTINGS: dict[str, Any] = {each.kind: each for each in (Gate, AdaptedWeights)}


def check_saveable(path: Path) -> None:
    """Raise an InputError if saving a model as `path` would be refused."""
    if path.resolve().is_relative_to(Path(__file__).resolve().parents[1] / "data"):
        raise InputError(
            f"`{NAME}` is part of the package, and stays as it is; save under a new name (tune: --out DIR)"
        )
    check_replaceable(path, "model")


def save_model(model: Model, path: Path | str, compact: bool = False) -> None:
    """Replace the directory as a whole, or not at all. A `compact` model is rounded, and is not shared by jobs."""
    check_saveable(Path(path))
    (settings, arrays), base = saved_model(model), model.mixture.base
    arrays = packed(arrays, base) if compact else arrays | prefixed("base", base.arrays())
    with replacing(Path(path), "model") as scratch:
        write_array_dir(scratch, "model", FORMAT, settings | {"compact": compact}, arrays)
        if model.mixture.acts.kind == "predicted":
            from rescorer.formats.tagger_dir import save_tagger

            save_tagger(model.mixture.acts.tagger, scratch / "tagger")  # type: ignore[attr-defined]


def load_model(path: Path | str) -> Model:
    """`english` is the package's own model, unless a directory has that name."""
    path = resolved(path, "model")
    settings, arrays = load_array_dir(path, "model", FORMAT)
    with reporting_damage(path, "model"):
        if settings.get("compact"):
            arrays, base = unpacked(arrays, words_of(arrays))
        else:
            base = BackoffLM.from_arrays(words_of(arrays), under("base", arrays))
        return loaded_model(migrated(Saved(settings, arrays), base), base, path)


def words_of(arrays: Arrays) -> list[str]:
    return arrays["words"].tobytes().decode(errors="surrogateescape").split("\n")


def saved_model(model: Model) -> Saved:
    """All but the base LM's tables."""
    arrays = {"words": np.frombuffer(to_bytes("\n".join(model.mixture.base.words)), np.uint8)}
    if model.pieces is not None:
        arrays["pieces"] = np.frombuffer(model.pieces, np.uint8)
    tuned = {}
    for context, weights in model.tuned.items():
        vectors = {name: np.asarray(weight) for name, weight in weights.terms.items() if np.ndim(weight)}
        tuned[context] = asdict(replace(weights, terms=weights.terms | dict.fromkeys(vectors)))  # type: ignore[arg-type]
        arrays |= prefixed(f"tuned.{context}", {name.replace(" ", "_"): array for name, array in vectors.items()})
    settings = {"base_supplied": model.base_supplied, "mixture": _saved_mixture(model.mixture, arrays), "tuned": tuned}
    return Saved(settings | {"pieces_checksum": zlib.crc32(model.pieces or b"")}, arrays)


def loaded_model(saved: Saved, base: BackoffLM, path: Path) -> Model:
    settings, arrays = saved
    pieces = arrays["pieces"].tobytes() if "pieces" in arrays else None
    if zlib.crc32(pieces or b"") != settings["pieces_checksum"]:  # sentencepiece trusts its model's tables
        raise ValueError("the pieces have changed")
    model = Model(_loaded_mixture(settings["mixture"], arrays, base, path), settings["base_supplied"], pieces)
    for context, weights in settings["tuned"].items():
        model.tuned[context] = _loaded_weights(weights, under(f"tuned.{context}", arrays), model)
    return model


def _loaded_weights(saved: dict[str, Any], arrays: Arrays, model: Model) -> Weights:
    terms: dict[str, Weight] = {}
    for name, weight in saved["terms"].items():
        terms[name] = arrays[name.replace(" ", "_")] if name in model.weight_sizes else float(weight)
    check_floats(terms, {name: (size,) for name, size in model.weight_sizes.items() if name in terms})  # type: ignore[arg-type]
    weights = replace(Weights(**saved), first_pass=Calibration(**saved["first_pass"]), terms=terms)
    numbers = [weights.acoustic_scale, weights.graph, *vars(weights.first_pass).values()]
    require(all(map(isfinite, numbers + [each for each in terms.values() if not np.ndim(each)])), "weights")
    return weights


def _saved_mixture(mixture: Mixture, arrays: Arrays) -> dict[str, Any]:
    """Its settings. Its arrays join `arrays`."""

    def part(name: str, kind: str, saved: Saved) -> dict[str, Any]:
        arrays.update(prefixed(name, saved.arrays))
        return {"kind": kind} | saved.settings

    caches = [asdict(cache) | {"decay": cache.decay if cache.decay < inf else None} for cache in mixture.config.caches]
    return {
        "config": asdict(mixture.config) | {"caches": caches},
        "acts": part("acts", mixture.acts.kind, mixture.acts.save()),
        "components": [part(each.kind, each.kind, each.save()) for each in mixture.components],
        "weightings": {c: part(f"{each.kind}.{c}", each.kind, each.save()) for c, each in mixture.weightings.items()},
        "influence": mixture.influence and _saved_mixture(mixture.influence, {}),
    }


def _loaded_mixture(saved: dict[str, Any], arrays: Arrays, base: BackoffLM, path: Path) -> Mixture:
    caches = tuple(Cache(**cache | {"decay": cache["decay"] or inf}) for cache in saved["config"]["caches"])
    config, acts = ModelConfig(**saved["config"] | {"caches": caches}), _loaded_acts(saved["acts"], arrays, base, path)
    layout_of(config, 1)  # fails if a word would enter too many caches
    sizes = Sizes(config, len(base.words), acts.count, acts.count * isinstance(acts, LabelActs))
    components = [
        _COMPONENTS[each["kind"]].load(Saved(each, under(each["kind"], arrays)), sizes) for each in saved["components"]
    ]
    influence = _loaded_mixture(saved["influence"], {}, base, path) if saved["influence"] else None
    mixture = Mixture(config, base, acts, tuple(components), influence=influence)
    vector_size = mixture.neural.parameters["output"].shape[1] if mixture.neural else 0
    for context, each in saved["weightings"].items():
        own = Saved(each, under(f"{each['kind']}.{context}", arrays))
        mixture.weightings[context] = _WEIGHTINGS[each["kind"]].load(own, len(mixture.component_names), vector_size)
        per_speaker = mixture.columns(2).per_speaker
        require(context in CONTEXTS and not (each["kind"] == Gate.kind and per_speaker), "mixture weights")
    require(not caches or (mixture.weightings and mixture.component(Caches)), "mixture weights")
    if influence:
        is_model_i = influence.config.order == len(influence.config.caches) == 1 and influence.columns(2).per_speaker
        require(is_model_i and isinstance(influence.weightings["past"], AdaptedWeights), "the influence model")
    return mixture


def _loaded_acts(saved: dict[str, Any], arrays: Arrays, base: BackoffLM, path: Path) -> Acts:
    if saved["kind"] != "predicted":
        return _ACTS[saved["kind"]].load(Saved(saved, under("acts", arrays)), len(base.words))
    from rescorer.formats.tagger_dir import load_tagger  # few models have a tagger, and it is slow to import
    from rescorer.lm.predicted_acts import PredictedActs

    return PredictedActs(load_tagger(path / "tagger"), base.words)
