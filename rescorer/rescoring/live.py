"""What live sessions share: the rescorer and its tables, and running evidence of what the input is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import chain
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from rescorer.errors import InputError
from rescorer.formats.decodes.base import Batch, Decode, Labels
from rescorer.formats.decodes.lists import WORST_COST
from rescorer.lattice.build import prefix_trees
from rescorer.lattice.lattices import Lattices
from rescorer.model.model import Model
from rescorer.model.weights import InputKind, extra_cost
from rescorer.rescoring.defaults import rescorer_for
from rescorer.rescoring.options import OldLm, RescoreOptions
from rescorer.rescoring.rescorer import Rescorer
from rescorer.rescoring.second_pass import SecondPass
from rescorer.rescoring.survey import Survey, survey
from rescorer.terms.pretrained.prompt import Prompt
from rescorer.text import offsets_of

_MOST_SYMBOLS = 20_000  # spellings that are remembered; past this they are learned afresh, which bounds memory
_MOST_PROMPTS = 8  # whose keys and values a pretrained LM keeps; each takes tens of megabytes
_ENOUGH_LISTS, _ENOUGH_WORDS = 256, 200_000  # to know the input


class NBest(NamedTuple):
    """One utterance's hypotheses."""

    words: Sequence[list[str]]
    costs: np.ndarray  # [hypothesis, graph, acoustic and then each further cost]


def trees(lists: Sequence[NBest], labels: Labels) -> tuple[Lattices, np.ndarray]:
    """Also gives the hypothesis that each arc ends."""
    rows, costs = [row for each in lists for row in each.words], np.concatenate([each.costs for each in lists])
    offsets, first = offsets_of(list(map(len, rows))), offsets_of([len(each.words) for each in lists])
    return prefix_trees(labels.of(list(chain.from_iterable(rows))), offsets, first, *costs.T[:2].copy())


class _Sample(Decode):
    """Some lists, as the decode that `survey` reads."""

    def __init__(self, lists: Sequence[NBest]) -> None:
        super().__init__("the live input", [])
        self._lists = lists

    def _read(self, part: int) -> Iterator[Batch]:
        yield Batch(
            list(map(str, range(len(self._lists)))), trees(self._lists, self.labels)[0], self.labels.symbols, None
        )

    def writer(self, out: str, part: int) -> NoReturn:
        raise NotImplementedError


@dataclass
class Evidence:
    """What the lists so far are. They are surveyed anew whenever their number has doubled, until they are enough."""

    enough: int = _ENOUGH_LISTS  # a power of two
    found: Survey | None = None
    count: int = 0
    sample: tuple[NBest, ...] = ()

    def add(self, nbest: NBest, live: "Live") -> None:
        if self.count >= self.enough or not any(nbest.words):
            return
        self.count, self.sample = self.count + 1, (*self.sample, nbest)
        if self.count.bit_count() == 1:
            self.found = live.survey(self.sample)
            words = sum(len(row) for each in self.sample for row in each.words)
            if self.count == self.enough or words > _ENOUGH_WORDS:
                self.count, self.sample = self.enough, ()


class Live:
    """For one recogniser, and one thread."""

    scores_lone_hypotheses = True  # although they need no scores to be ranked

    def __init__(self, model: Model, old_lm: OldLm, options: RescoreOptions, usual: InputKind, is_sure: bool) -> None:
        """`usual` is what to expect of the input. With `is_sure`, its acoustic scale is not doubted."""
        self.model, self.options, self.evidence = model, options, Evidence()
        self.usual_scale, self.score_unit = usual.acoustic_scale, "sums"  # what the format says, as for a decode
        self._old_lm = cache(old_lm) if callable(old_lm) else old_lm
        self._given_scale = usual.acoustic_scale if is_sure else None
        self._labels, self._rescorer = Labels(), lru_cache(4)(self._new_rescorer)
        self.second_pass = lru_cache(_MOST_PROMPTS)(self._new_second_pass)
        tuned, prefix = model.tuned.get("past"), extra_cost("")
        used = [name for name in tuned.terms if tuned.uses(name)] if tuned else []
        names = dict.fromkeys([*used, *options.weights])
        self.extra_names = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        self.expected = Survey(tuned and tuned.tuned_on or usual)
        self.rescorer(self.expected)  # refuses weights that do not suit the terms

    @property
    def labels(self) -> Labels:
        if len(self._labels.symbols) > _MOST_SYMBOLS:
            self._labels = Labels()
        return self._labels

    def nbest(
        self, words: Sequence[list[str]], graph: ArrayLike, acoustic: ArrayLike, extra: Callable[[str], ArrayLike]
    ) -> NBest:
        """With its costs checked. `extra` gives the further costs of a name."""
        try:
            costs = np.minimum(np.array([graph, acoustic, *map(extra, self.extra_names)], float).T, WORST_COST)
        except KeyError as name:
            raise InputError(f"there is a weight for the further cost {name}; give it with each hypothesis") from None
        if not (costs > -WORST_COST).all():
            raise InputError("a hypothesis has a cost that is not a number, or is minus infinity; give real costs")
        return NBest(words, costs)

    def survey(self, lists: Sequence[NBest]) -> Survey:
        sample = _Sample(lists)
        sample.acoustic_scale, sample.score_unit = self.usual_scale, self.score_unit
        return survey(self.model, sample, self._given_scale)

    def rescorer(self, found: Survey) -> Rescorer:
        return self._rescorer(replace(found, notes=()))

    def _new_rescorer(self, found: Survey) -> Rescorer:
        return rescorer_for(self.model, self._old_lm, self.options, found, self.extra_names)

    def _new_second_pass(self, prompt: Prompt) -> SecondPass:
        assert self.options.pretrained_lm
        return SecondPass(self.options.pretrained_lm)
