"""The scores of an HTK lattice's links, as HTK, SRILM and pocketsphinx write them."""

import math
from dataclasses import dataclass

import numpy as np

from rescorer.formats.decodes.slf_syntax import Fields, Slf

# Each score, the header's name for its scale, and the scale without one.
_SCALES = {"a": ("acscale", 1), "l": ("lmscale", 1), "n": ("ngscale", 1), "r": ("prscale", 1), "ds": ("duscale", 0)}
_SCALES |= {f"x{count}": (f"x{count}scale", 0) for count in range(1, 10)}
# pocketsphinx's defaults: it divides acoustic scores by `ascale` for posteriors, and by `bestpathlw` for its best path.
_POSTERIOR_SCALE, _BEST_PATH_SCALE = 20, 9.5
_LEAST_POSTERIOR = 1e-300  # stands for one that underflowed


@dataclass(frozen=True)
class LinkScores:
    """Natural logs. A link scores `acoustic + lm_scale * language + others`, and `penalty` for a word."""

    acoustic: np.ndarray
    language: np.ndarray
    others: np.ndarray
    penalty: float
    lm_scale: float
    lm_field: str  # where `language` is written
    base: float

    @property
    def scale_field(self) -> str:
        return _SCALES[self.lm_field][0]

    @classmethod
    def of(cls, slf: Slf, source: list[int], target: list[int]) -> "LinkScores":
        """A score that a link lacks is that of the node which it enters. Raises ValueError."""
        header, given = slf.header, set().union(*slf.links, *slf.nodes)
        base = number(header, "base", math.e)
        scales = {name: number(header, *scale) for name, scale in _SCALES.items()}
        if "l" in given and "ngscale" not in header:  # SRILM states its scale; others keep a second LM's scores in n=
            scales["n"] = 0
        lm_field = "n" if "n" in given and scales["n"] and not ("l" in given and scales["l"]) else "l"
        lm_scale = scales.pop(lm_field) or 1
        if base < 0 or base == 1 or lm_scale < 1e-9:
            raise ValueError("base or lmscale is out of range")

        def logs(name: str, scale: float = 1) -> np.ndarray:
            """With base=0, scores are probabilities."""
            if name not in given or not scale:
                return np.zeros(len(source))
            holders = (link if name in link else slf.nodes[node] for link, node in zip(slf.links, target, strict=True))
            values = np.array([number(fields, name, 0 if base else 1) for fields in holders])
            return scale * (values * math.log(base) if base else np.log(values))

        with np.errstate(all="ignore"):  # what is not finite is refused when the arcs are sorted
            acoustic, language = logs("a", scales.pop("a")), logs(lm_field)
            others = sum((logs(*pair) for pair in scales.items()), np.zeros(len(source)))
            if lm_field not in given and (posteriors := _log_transitions(slf.links, source)) is not None:
                # Along a path these add up to its log posterior: its LM score, plus its scaled acoustic score.
                language = posteriors - acoustic / (lm_scale if "lmscale" in header else _POSTERIOR_SCALE)
                lm_scale = lm_scale if "lmscale" in header else _BEST_PATH_SCALE
        penalty = number(header, "wdpenalty", 0) * (math.log(base) if base else 1)
        return cls(acoustic, language, others, penalty, lm_scale, lm_field, base)


def _log_transitions(links: list[Fields], source: list[int]) -> np.ndarray | None:
    """Each link's share of the posteriors that leave its node, if the lattice has any."""
    posteriors = np.array([number(link, "p", 0) for link in links])
    if not posteriors.any() or posteriors.min() < 0:
        return None
    posteriors = np.maximum(posteriors, _LEAST_POSTERIOR)
    return np.log(posteriors / np.bincount(source, posteriors)[source])


def number(fields: Fields, name: str, default: float) -> float:
    try:
        value = float(fields[name].replace(",", ".")) if name in fields else default
    except ValueError:
        value = math.nan
    if math.isnan(value) or (math.isinf(value) and "J" not in fields):
        raise ValueError(f"{name}={fields[name][:40]} is not a number")
    return value
