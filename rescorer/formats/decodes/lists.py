"""What all formats of n-best lists share: making trees of them, and getting their new costs back."""

import logging
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError
from rescorer.formats.decodes.base import BATCH_ARCS, Batch, Decode, Write
from rescorer.formats.decodes.keyed import CostFile
from rescorer.formats.decodes.manifests import Segment, ids_in
from rescorer.formats.decodes.offers import Offer, Offering, losers, offers_for, with_offers
from rescorer.formats.decodes.score_units import Totals, Unit, UnitFinder, never_falling, ranking_scale, rounded
from rescorer.lattice.build import prefix_trees
from rescorer.lattice.lattices import END, Rescored
from rescorer.text import Text

log = logging.getLogger(__name__)

WORST_COST = 1e9  # stands for probability 0, so that such a hypothesis keeps its place in the list
_BATCH_WORDS = 3 * BATCH_ARCS  # hypotheses share most of their arcs

Source = TypeVar("Source")


@dataclass
class Lists(Generic[Source]):
    """One part's lists. Utterance i has the hypotheses from `first[i]` to `first[i + 1] - 1`. Costs are in nats."""

    keys: list[str]
    first: np.ndarray
    text: Text
    graph: np.ndarray
    acoustic: np.ndarray
    source: Source  # what the format needs to write them back
    extra: dict[str, np.ndarray] = field(default_factory=dict)
    totals: Totals | None = None  # where the input has one score for each hypothesis; `graph` is made from them
    segments: dict[str, Segment] = field(default_factory=dict)  # of utterances that are known by their times
    offers: dict[int, Offer] = field(default_factory=dict)  # the hypotheses that `source` does not have

    @classmethod
    def of_totals(
        cls, keys: list[str], text: Text, totals: Totals, source: Source, extra: dict[str, np.ndarray] | None = None
    ) -> "Lists[Source]":
        graph, acoustic = np.zeros((2, len(text)))
        return cls(keys, totals.first, text, graph, acoustic, source, extra or {}, totals)

    def summed(self, acoustic_scale: float) -> Totals:
        with np.errstate(invalid="ignore"):
            return Totals(-self.graph - acoustic_scale * self.acoustic, self.text.lengths, self.first)

    def keep_order(self, acoustic_scale: float) -> None:
        """Raise graph costs where that is needed for the two-part costs to rank the lists as they stand."""
        totals = self.summed(acoustic_scale)
        with np.errstate(invalid="ignore"):
            self.graph = self.graph + np.nan_to_num(never_falling(totals, -totals.scores) + totals.scores)


@dataclass(frozen=True)
class NewCosts:
    """For each hypothesis, in the input's order. Some formats write only `graph`, so the rest waits to be asked for."""

    lists: Lists[Any]
    unit: Unit
    graph: np.ndarray
    total: np.ndarray

    @cached_property
    def score(self) -> np.ndarray:
        """The total, in the input's own unit."""
        return self.unit.scores(self.lists.totals, self.total) if self.lists.totals else rounded(-self.total)

    @cached_property
    def ranking(self) -> np.ndarray:
        """The hypothesis for each place, best first within each list; ties keep their order."""
        return np.lexsort((self.total, np.repeat(self.lists.first[:-1], np.diff(self.lists.first))))


def check_costs(name: str, lists: Lists[Any]) -> None:
    for costs in (lists.graph, lists.acoustic, *lists.extra.values()):
        if len(bad := np.flatnonzero(~(costs > -WORST_COST))):
            key = lists.keys[np.searchsorted(lists.first, bad[0], "right") - 1]
            raise InputError(
                f"{name}: a hypothesis of {key} has the impossible log-probability {-costs[bad[0]]}; decode it again"
            )


def require_sums(name: str, scores: str) -> None:
    if scores not in ("auto", "sums"):
        raise InputError(f"{name}: only lists with one total score can hold {scores}; leave out --scores")


@dataclass
class ListBatch(Batch):
    hypothesis: np.ndarray  # for each END arc, its number within the part


class ListDecode(Decode, Generic[Source]):
    """A part's lists are held in memory, and only the trees are made a batch at a time."""

    is_lists = True
    is_ranked_anew = False  # the output is put in the new order, so order can tell the choice among two-part costs
    can_grow = False  # `_save` can write offers

    def __init__(self, name: str, inputs: Sequence[Path]) -> None:
        super().__init__(name, inputs)
        self._cost_files: list[Path] = []
        self._loaded: dict[int, Lists[Source]] = {}
        self._unit = Unit(ranked=False)
        self._ids: dict[str, str] = {}  # DATA's, where they differ
        self._offering: Offering | None = None
        self._offered: dict[int, Lists[Source]] = {}  # the loaded lists with their offers

    @abstractmethod
    def _load(self, part: int) -> Lists[Source]: ...

    @abstractmethod
    def _save(self, out: str, part: int, lists: Lists[Source], new: NewCosts) -> None: ...

    def _hypothesis_keys(self, lists: Lists[Source]) -> list[str]:
        """How cost files name the hypotheses."""
        counts = np.diff(lists.first).tolist()
        return [f"{key}-{rank + 1}" for key, count in zip(lists.keys, counts, strict=True) for rank in range(count)]

    def find_unit(self, scores: str) -> str:
        """Settle what the total scores are, which must precede all reading. Every job of a run finds the same."""
        lists = self._load(1)
        finder = UnitFinder(scores)
        if lists.totals:
            finder.add(lists.totals)
            for part in range(2, self.parts + 1):
                if not finder.is_settled and (totals := self._load(part).totals):
                    finder.add(totals)
            self._unit = finder.unit
            log.info("%s: %s", self.name, self._unit)
        else:
            require_sums(self.name, scores)
            if self.is_ranked_anew:
                self._find_scale(lists)
        self._loaded = {1: self._with_costs(lists)}
        return self._unit.name

    def _find_scale(self, lists: Lists[Source]) -> None:
        scale = ranking_scale(lists.summed(0), lists.graph, lists.acoustic, self.acoustic_scale)
        if scale is None:
            log.info("%s: the lists are in no ranked order, so the scores rank them", self.name)
            return
        if scale != self.acoustic_scale:
            log.info("%s: the lists are ranked at an acoustic scale of about %.2g", self.name, scale)
        self.acoustic_scale, self._unit = scale, Unit()

    def take_ids_from(self, corpus: Corpus) -> None:
        if self.parts == 1 and (segments := self._lists(1).segments):
            self._ids = ids_in(corpus, segments)
            self._keys.clear()

    def add_costs(self, files: Sequence[Path]) -> None:
        lists = self._lists(1)
        self._cost_files = list(files)
        self.inputs += files
        self.extra_names = list(self._with_costs(lists).extra)

    def take_offers(self, offering: Offering | None) -> None:
        """From now on the batches hold these hypotheses too, if the format has room for them."""
        self._offering, self._offered = offering if self.can_grow else None, {}

    def _lists(self, part: int) -> Lists[Source]:
        if part not in self._loaded:
            self._loaded, self._offered = {}, {}
            self._loaded[part] = self._with_costs(self._load(part))
        return self._loaded[part]

    def _with_offers(self, part: int) -> Lists[Source]:
        lists = self._lists(part)
        if self._offering and part not in self._offered:
            self._offered[part] = with_offers(lists, offers_for(lists, self._offering))
        return self._offered.get(part, lists)

    def _with_costs(self, lists: Lists[Source]) -> Lists[Source]:
        if lists.totals:
            try:
                lists.graph = self._unit.costs(lists.totals)
            except InputError as error:
                raise InputError(f"{self.name}: {error}") from None
        elif self._unit.ranked:
            lists.keep_order(self.acoustic_scale)
        for path in self._cost_files:
            name = path.name
            while name in lists.extra:
                name += "+"
            lists.extra[name] = CostFile(path).costs_of(self._hypothesis_keys(lists))
        check_costs(self.name, lists)
        return lists

    def _read(self, part: int) -> Iterator[Batch]:
        lists = self._with_offers(part)
        text, first = lists.text, lists.first
        labels = self.labels.of(text.words)
        size = (text.offsets[first] + first)[:-1] // _BATCH_WORDS
        for low, high in pairwise([*np.flatnonzero(np.diff(size, prepend=-1)).tolist(), len(lists.keys)]):
            begin, end = first[low], first[high]
            offsets = text.offsets[begin : end + 1]
            graph, acoustic, *others = (
                np.minimum(costs[begin:end], WORST_COST)
                for costs in (lists.graph, lists.acoustic, *lists.extra.values())
            )
            words = labels.take(text.ids[offsets[0] : offsets[-1]])
            trees, hypothesis = prefix_trees(
                words, offsets - offsets[0], first[low : high + 1] - begin, graph, acoustic
            )
            extra = np.stack(others, 1)[hypothesis] * (hypothesis >= 0)[:, None] if others else None
            keys = [self._ids.get(key, key) for key in lists.keys[low:high]]
            yield ListBatch(keys, trees, self.labels.symbols, extra, hypothesis + begin)

    @contextmanager
    def writer(self, out: str, part: int) -> Iterator[Write]:
        lists = self._with_offers(part)
        graph, total = np.full((2, len(lists.graph)), np.nan)

        def write(batch: Any, rescored: Rescored) -> None:
            ends = np.flatnonzero(rescored.lattices.label == END)
            hypotheses = batch.hypothesis[rescored.origin[ends]]
            graph[hypotheses] = np.where(lists.graph[hypotheses] < np.inf, rescored.path_graph[ends], np.inf)
            total[hypotheses] = graph[hypotheses] + rescored.acoustic_scale * rescored.lattices.acoustic[ends]

        yield write
        if np.isnan(total).any():
            raise RuntimeError("a hypothesis was not rescored")
        lost = dict.fromkeys(losers(lists.first, list(lists.offers), total))
        kept = with_offers(self._lists(part), [offer for row, offer in lists.offers.items() if row not in lost])
        self._save(out, part, kept, NewCosts(kept, self._unit, np.delete(graph, [*lost]), np.delete(total, [*lost])))
        self._loaded.clear()  # saving may have changed the source
