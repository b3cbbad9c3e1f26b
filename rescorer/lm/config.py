"""The kinds of model, each a choice of components for one mixture."""

from dataclasses import dataclass
from math import inf
from typing import Literal

from rescorer.lm.ngram_index import HIGHEST_ORDER

Context = Literal["whole", "past", "none"]
CONTEXTS: tuple[Context, ...] = ("whole", "past", "none")
MOST_TAU = 1_000_000


@dataclass(frozen=True)
class Cache:
    """Counts of what some speakers said. `each` is one cache a speaker; `utterance` is the hypothesis so far."""

    speakers: Literal["everyone", "each", "own", "others", "utterance"]
    by_act: bool = False  # counts only words of the same dialog act as the word to predict
    decay: float = inf  # a word this many words away counts 1/e

    @property
    def name(self) -> str:
        return self.speakers + "_act" * self.by_act + (f"_{self.decay:g}" if self.decay < inf else "")


_SHARED, _EACH = Cache("everyone"), Cache("each")
_SHARED_ACT, _EACH_ACT = Cache("everyone", by_act=True), Cache("each", by_act=True)

CACHES: dict[str, tuple[Cache, ...]] = {
    "full": (
        Cache("utterance"),
        Cache("own", decay=30),
        Cache("own", decay=600),
        Cache("others", decay=20),
        Cache("others", decay=150),
        Cache("everyone", decay=3000),
        Cache("own", by_act=True, decay=3000),
        Cache("others", by_act=True, decay=3000),
    ),
    "base": (),
    # Roller, Watanabe and Iwata's equations 1, 3 and 8 to 12.
    "cc": (_SHARED,),
    "i": (_EACH,),
    "cc1": (_SHARED,),
    "cc2": (_SHARED, _SHARED_ACT),
    "i1": (_EACH,),
    "i2": (_EACH, _SHARED_ACT),
    "i3": (_EACH, _SHARED_ACT, _EACH_ACT),
}
WITH_ACT_WORDS = ("cc1", "cc2", "i1", "i2", "i3")


@dataclass(frozen=True)
class ModelConfig:
    kind: str
    caches: tuple[Cache, ...]  # those by act come last, and the widest of the others just before them
    order: int  # of the caches and the act distributions
    tau: int  # how many words back, and in `whole` context ahead, the caches reach
    own_words: bool = True  # whether the hypothesis's earlier words enter the caches
    sentence_ends: bool = True  # whether </s> is counted and predicted

    def __post_init__(self) -> None:
        kinds = type(self.order), type(self.tau), type(self.own_words), type(self.sentence_ends)
        if not (
            self.kind in CACHES
            and kinds == (int, int, bool, bool)
            and 1 <= self.order <= HIGHEST_ORDER
            and 1 <= self.tau <= MOST_TAU
            and all(cache.decay > 0 and type(cache.by_act) is bool for cache in self.caches)
            and sorted(self.caches, key=lambda cache: cache.by_act) == list(self.caches)
        ):
            raise ValueError(f"not a valid model config: {self}")

    @property
    def decays(self) -> bool:
        return any(cache.decay < inf for cache in self.caches)

    @property
    def sliding(self) -> bool:
        """Whether the caches hold exactly the last tau words, as the paper's do. Whole utterances are much faster."""
        return self.order == 1 and not self.decays

    @property
    def has_acts(self) -> bool:
        return self.kind in WITH_ACT_WORDS or any(cache.by_act for cache in self.caches)
