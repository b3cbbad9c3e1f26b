"""The model directory: `model.json`, arrays that jobs share by memory mapping, and no pickle."""

import zlib
from dataclasses import asdict, replace
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from rescorer.formats.array_dir import load_array_dir, replacing, reporting_damage, write_array_dir
from rescorer.formats.files import to_bytes
from rescorer.lm.act_schemes import Acts, ClusterActs, LabelActs, PositionActs
from rescorer.lm.config import Cache, ModelConfig
from rescorer.lm.mixture import Mixture
from rescorer.lm.neural import NeuralLM
from rescorer.lm.ngram_index import NgramIndex
from rescorer.lm.roller.act_words import ActWords
from rescorer.lm.roller.map_em import Prior
from rescorer.model.model import Calibration, Model, Weights
from rescorer.model.soundness import check_sound
from rescorer.ngram.backoff import BackoffLM

FORMAT = 1
Arrays = dict[str, np.ndarray]


def save_model(model: Model, path: Path | str) -> None:
    """Replace the directory as a whole, or not at all."""
    base = model.mixture.base
    arrays = _named("base", base.arrays()) | {"words": np.frombuffer(to_bytes("\n".join(base.words)), np.uint8)}
    if model.pieces is not None:
        arrays["pieces"] = np.frombuffer(model.pieces, np.uint8)
    tuned = {}
    for context, weights in model.tuned.items():
        tuned[context] = {name: value for name, value in asdict(weights).items() if not isinstance(value, np.ndarray)}
        arrays |= _named(f"tuned.{context}", {k: v for k, v in vars(weights).items() if isinstance(v, np.ndarray)})
    mixture = _flatten(model.mixture, arrays)
    settings = {"base_supplied": model.base_supplied, "mixture": mixture, "tuned": tuned}
    settings["pieces_checksum"] = zlib.crc32(model.pieces or b"")
    with replacing(Path(path), "model") as scratch:
        write_array_dir(scratch, "model", FORMAT, settings, arrays)
        if mixture["acts"]["scheme"] == "predicted":
            from rescorer.formats.tagger_dir import save_tagger

            save_tagger(model.mixture.acts.tagger, scratch / "tagger")  # type: ignore[attr-defined]


def load_model(path: Path | str) -> Model:
    path = Path(path)
    settings, arrays = load_array_dir(path, "model", FORMAT)
    with reporting_damage(path, "model"):
        words = arrays["words"].tobytes().decode(errors="surrogateescape").split("\n")
        base = BackoffLM.from_arrays(words, _under("base", arrays))
        tuned = {
            context: Weights(
                **saved | {"first_pass": Calibration(**saved["first_pass"])} | _under(f"tuned.{context}", arrays)
            )
            for context, saved in settings["tuned"].items()
        }
        pieces = arrays["pieces"].tobytes() if "pieces" in arrays else None
        if zlib.crc32(pieces or b"") != settings["pieces_checksum"]:  # sentencepiece trusts its model's tables
            raise ValueError("the pieces have changed")
        model = Model(_mixture(settings["mixture"], arrays, base, path), settings["base_supplied"], pieces, tuned)
        check_sound(model)
        return model


def _flatten(mixture: Mixture, arrays: Arrays) -> dict[str, Any]:
    """The mixture's settings. Its arrays join `arrays`. JSON has no infinity, so that is written as null."""
    acts: dict[str, Any] = {"scheme": "predicted"}
    if isinstance(mixture.acts, PositionActs):
        acts = {"scheme": "position", "border": mixture.acts.border}
    elif isinstance(mixture.acts, LabelActs):
        acts = {"scheme": "labels", "labels": mixture.acts.labels}
    elif isinstance(mixture.acts, ClusterActs):
        acts, arrays["clusters"] = {"scheme": "clusters"}, mixture.acts.table
    if mixture.act_words:
        arrays |= _named("act_words", {"index": mixture.act_words.index.table, "counts": mixture.act_words.counts})
    if embedding := mixture.embedding:
        arrays |= _named("embedding", embedding.parameters) | {
            "rows": embedding.row_of,
            "rare_shares": embedding.log_share,
        }
    for context, gate in mixture.gates.items():
        arrays |= _named(f"gate.{context}", gate)
    caches = [asdict(cache) | {"decay": _finite(cache.decay)} for cache in mixture.config.caches]
    return {
        "design": asdict(mixture.config) | {"caches": caches},
        "acts": acts,
        "strengths": None if mixture.strengths is None else mixture.strengths.tolist(),
        "priors": {c: {"mean": p.mean.tolist(), "strength": _finite(p.strength)} for c, p in mixture.priors.items()},
        "gates": list(mixture.gates),
        "influence": mixture.influence and _flatten(mixture.influence, {}),
    }


def _mixture(saved: dict[str, Any], arrays: Arrays, base: BackoffLM, path: Path) -> Mixture:
    caches = tuple(Cache(**cache | {"decay": cache["decay"] or inf}) for cache in saved["design"]["caches"])
    mixture = Mixture(
        ModelConfig(**saved["design"] | {"caches": caches}),
        base,
        _acts(saved["acts"], arrays, base, path),
        strengths=None if saved["strengths"] is None else np.array(saved["strengths"], float),
        priors={c: Prior(np.array(p["mean"], float), float(p["strength"] or inf)) for c, p in saved["priors"].items()},
        gates={context: _under(f"gate.{context}", arrays) for context in saved["gates"]},
        influence=saved["influence"] and _mixture(saved["influence"], {}, base, path),
    )
    if mixture.config.has_act_words:
        counts = arrays["act_words.counts"]
        mixture = replace(mixture, act_words=ActWords(NgramIndex(arrays["act_words.index"], len(counts) - 1), counts))
    if "rows" in arrays:
        mixture = replace(
            mixture, embedding=NeuralLM(_under("embedding", arrays), arrays["rows"], arrays["rare_shares"])
        )
    return mixture


def _acts(saved: dict[str, Any], arrays: Arrays, base: BackoffLM, path: Path) -> Acts:
    match saved["scheme"]:
        case "position":
            return PositionActs(int(saved["border"]))
        case "labels":
            return LabelActs([str(label) for label in saved["labels"]])
        case "clusters":
            return ClusterActs(arrays["clusters"])
    from rescorer.formats.tagger_dir import load_tagger
    from rescorer.lm.predicted_acts import PredictedActs

    return PredictedActs(load_tagger(path / "tagger"), base.words)


def _finite(value: float) -> float | None:
    return None if value == inf else float(value)


def _named(prefix: str, arrays: Arrays) -> Arrays:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(f"{prefix}."): array for name, array in arrays.items() if name.startswith(f"{prefix}.")}
