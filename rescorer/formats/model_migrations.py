"""Bringing the settings and array names of an earlier model format up to the present one."""

from typing import Any

from rescorer.lm.config import WITH_ACT_WORDS
from rescorer.lm.saved import Saved
from rescorer.model import weights
from rescorer.ngram.backoff import BackoffLM

_TERMS_OF_1 = {
    "old": weights.OLD_LM,
    "base": weights.BASE_LM,
    "conversation": weights.CONVERSATION,
    "penalty": weights.PENALTY,
    "floor": weights.INTERPOLATION,
}
_VECTORS_OF_1 = {"features": weights.WORD_FEATURES, "word_bias": weights.WORD_BIASES}
_ARRAYS_OF_1 = {"rows": "neural.rows", "rare_shares": "neural.rare_shares", "clusters": "acts.table"}


def migrated(saved: Saved, base: BackoffLM) -> Saved:
    return _from_format_1(saved, base) if saved.settings["format"] == 1 else saved


def _from_format_1(saved: Saved, base: BackoffLM) -> Saved:
    settings, tuned = saved.settings, {}
    arrays = {_ARRAYS_OF_1.get(name, name.replace("embedding.", "neural.", 1)): a for name, a in saved.arrays.items()}
    for context, old in settings["tuned"].items():
        terms = {name: old[key] for key, name in _TERMS_OF_1.items()}
        terms |= {weights.extra_cost(name): weight for name, weight in old["extra"].items()}
        for key, name in _VECTORS_OF_1.items():
            if (array := arrays.get(f"tuned.{context}.{key}")) is not None:
                terms[name], arrays[f"tuned.{context}.{name.replace(' ', '_')}"] = None, array
        tuned[context] = {key: old[key] for key in ("first_pass", "acoustic_scale", "graph")} | {"terms": terms}
    mixture = _mixture_of_1(settings["mixture"], "rows" in saved.arrays, base)
    return Saved(settings | {"mixture": mixture, "tuned": tuned}, arrays)


def _mixture_of_1(old: dict[str, Any], has_neural_lm: bool, base: BackoffLM) -> dict[str, Any]:
    config = dict(old["design"])
    vocabulary = int(base.known.sum() - (not config["sentence_ends"] and base.known[base.eos]))
    additive = config.pop("beta") * vocabulary
    strengths = old["strengths"] or [[additive, additive]] * config["order"]
    counted = ["caches", *["act_words"] * (config["kind"] in WITH_ACT_WORDS)]
    components: list[dict[str, Any]] = [{"kind": "base"}]
    if config["caches"]:
        components.append({"kind": "neural" if has_neural_lm else "uniform"})
        for kind, column in zip(counted, zip(*strengths, strict=True), strict=False):
            components.append({"kind": kind, "strengths": column, "to_uniform": old["strengths"] is None})
    weightings = {context: {"kind": "map_em"} | prior for context, prior in old["priors"].items()}
    return {
        "config": config,
        "acts": {"kind": old["acts"]["scheme"]} | old["acts"],
        "components": components,
        "weightings": weightings | {context: {"kind": "gate"} for context in old["gates"]},
        "influence": old["influence"] and _mixture_of_1(old["influence"], False, base),
    }
