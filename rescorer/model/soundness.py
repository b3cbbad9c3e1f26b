"""Checks on a model that came from a file, since the kernels trust every shape and index. Each raises ValueError."""

import numpy as np

from rescorer.lm import neural as network
from rescorer.lm.act_schemes import ClusterActs, LabelActs
from rescorer.lm.caches import layout_of
from rescorer.lm.config import CONTEXTS
from rescorer.lm.gate import gate_shapes
from rescorer.lm.mixture import STATICS, Mixture
from rescorer.lm.timeline import WHO, Timeline
from rescorer.lm.word_features import feature_count
from rescorer.model.model import TERMS, Model
from rescorer.nn.optimiser import Parameters
from rescorer.queries import START, UNKNOWN

MOST_ACTS = 1024


def check_sound(model: Model) -> None:
    mixture = model.mixture
    _check_mixture(mixture)
    _require(not mixture.config.caches or set(mixture.gates or mixture.priors) <= set(CONTEXTS), "contexts")
    if mixture.influence:
        _check_mixture(mixture.influence)
        config = mixture.influence.config
        _require(config.kind == "i" and config.order == len(config.caches) == 1, "the influence model")
    for weights in model.tuned.values():
        numbers = [getattr(weights, term) for term in TERMS]
        _require(np.isfinite([*numbers, *vars(weights.first_pass).values(), *weights.extra.values()]).all(), "weights")
        for array, size in (
            (weights.features, feature_count(mixture)),
            (weights.word_bias, len(mixture.base.words) + 1),
        ):
            if array is not None:
                _check_arrays({"word weights": array}, {"word weights": (size,)})


def check_memory(mixture: Mixture, timeline: Timeline, token_act: np.ndarray, speakers: int, labels: int) -> None:
    """Of a live session."""
    heard, who, words, tokens = timeline.heard, timeline.who, len(mixture.base.words), len(token_act)
    _require(who.dtype == WHO and who.ndim == 1 and np.isfinite(heard.weight).all(), "utterances")
    _check_indices(who["speaker"], who.shape, speakers, "speakers")
    _check_indices(who["label"], who.shape, labels, "labels", -1)
    for sizes, total in ((heard.lengths, len(heard.words)), (heard.sizes, tokens)):
        _check_indices(sizes, who.shape, total + 1, "lengths")
        _require(sizes.sum() == total, "lengths")
    _check_indices(heard.words, (len(heard.words),), words, "words", UNKNOWN)
    _check_indices(heard.trigram, (tokens, 3), words, "tokens", START)
    _check_indices(heard.depth, (tokens,), 2**30, "positions")
    _check_indices(token_act, (tokens,), mixture.acts.count, "acts")
    _check_arrays({"weights": heard.weight}, {"weights": (tokens,)})


def _check_mixture(mixture: Mixture) -> None:
    config, words, components = mixture.config, len(mixture.base.words), len(mixture.component_names)
    _require((layout_of(config, 1).feeds[:, -1, 0] < 0).all(), "caches")
    if isinstance(mixture.acts, ClusterActs):
        _check_indices(mixture.acts.table, (ClusterActs.PLACES, words + 2), MOST_ACTS, "clusters")
    _require(mixture.acts.count <= MOST_ACTS and 0 <= mixture.acts.position < 2**20, "acts")
    if mixture.strengths is not None:
        _require(mixture.strengths.shape == (config.order, 2) and (mixture.strengths > 0).all(), "strengths")
    _require(not config.caches or bool(mixture.gates if config.gated else mixture.priors), "mixture weights")
    for prior in mixture.priors.values():
        sound = prior.mean.shape == (components, 2) and (prior.mean >= 0).all() and 0 < prior.mean[0, 0] <= 1
        _require(sound and prior.strength > 0, "priors")
    if mixture.act_words:
        table, counts = mixture.act_words.index.table, mixture.act_words.counts
        _require(table.dtype == np.int64 and table.shape[1:] == (2,) and len(table).bit_count() == 1, "act words")
        _check_arrays({"act words": counts}, {"act words": (max(len(counts), 1), mixture.acts.count)})
    size = 0
    if embedding := mixture.embedding:
        (rows, size), hidden = embedding.parameters["embedding"].shape, embedding.parameters["depth"].shape[1]
        labels = mixture.acts.count if isinstance(mixture.acts, LabelActs) else 0
        _check_arrays(embedding.parameters, network.network_shapes(rows, size, hidden, labels))
        _check_arrays({"rare shares": embedding.log_share}, {"rare shares": (words + 2,)})
        _check_indices(embedding.row_of, (words + 2,), rows, "embedding rows")
    for gate in mixture.gates.values():
        _require(all(cache.speakers != "each" for cache in config.caches), "caches")
        _check_arrays(gate, gate_shapes(STATICS, components - STATICS, size))


def _check_arrays(arrays: Parameters, shapes: dict[str, tuple[int, ...]]) -> None:
    for name, shape in shapes.items():
        array = arrays[name]
        _require(array.dtype == np.float32 and array.shape == shape and np.abs(array).max(initial=0) < 1e12, name)


def _check_indices(array: np.ndarray, shape: tuple[int, ...], bound: int, name: str, least: int = 0) -> None:
    _require(array.dtype == np.int32 and array.shape == shape and ((least <= array) & (array < bound)).all(), name)


def _require(holds: object, name: str) -> None:
    if not holds:
        raise ValueError(f"{name} out of shape or range")
