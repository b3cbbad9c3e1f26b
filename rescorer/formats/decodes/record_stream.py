"""JSON records of n-best lists that come one at a time."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.decodes.json_lists import Document
from rescorer.formats.decodes.lists import Lists, NewCosts, check_costs, require_sums
from rescorer.formats.decodes.offers import Offer, with_offers
from rescorer.formats.decodes.records import Record
from rescorer.formats.decodes.score_units import Totals, UnitFinder, ranking_scale
from rescorer.text import offsets_of

_ENOUGH_LISTS = 256  # to know the acoustic scale that ranks them
_MOST_FIELDS = 10_000  # that are remembered to be unrelated to the list


@dataclass
class _Order:
    """Running evidence of the acoustic scale at which lists with two-part costs are ranked."""

    scale: float | None = None  # None if they are in no order
    seen: list[np.ndarray] = field(default_factory=list)  # each list's [graph or acoustic, hypothesis]

    def after(self, lists: Lists[Any]) -> "_Order":
        if len(self.seen) == _ENOUGH_LISTS or len(lists.graph) < 2:
            return self
        seen = [*self.seen, np.stack([lists.graph, lists.acoustic])]
        if len(seen).bit_count() > 1:  # the search is slow, so it is made whenever the evidence has doubled
            return _Order(self.scale, seen)
        (graph, acoustic), first = np.hstack(seen), offsets_of([costs.shape[1] for costs in seen])
        return _Order(ranking_scale(Totals(-graph, np.ones(len(graph)), first), graph, acoustic, 1.0), seen)


class RecordStream:
    """Reranks records as they come, and learns from each what their scores and other fields are."""

    def __init__(self, scores: str = "auto") -> None:
        self.units, self._scores, self._order = UnitFinder(scores), scores, _Order()
        self._unrelated: set[tuple[str, str]] = set()

    def rerank(
        self, name: str, record: Record, rescore: Callable[[Lists[Any], float, str], tuple[np.ndarray, list[Offer]]],
        learn: bool = True,
    ) -> None:  # fmt: skip
        """Change the record in place. `name` is for messages.

        `rescore` gets its one list, in nats, the acoustic scale and the unit. It gives the new total costs, and
        the offer that has won, if any, whose total then comes last. If it fails, nothing is learned about the scores.
        """
        if len(self._unrelated) > _MOST_FIELDS:
            self._unrelated.clear()
        document, units, order = Document(name, record, self._unrelated), self.units, self._order
        lists = document.lists()
        if len(lists.keys) != 1:
            raise InputError(f"{name}: a record holds {len(lists.keys)} n-best lists; give each line one")
        if lists.totals:
            if len(lists.text) and not units.is_settled:
                (units := deepcopy(units)).add(lists.totals)
            try:
                lists.graph = units.unit.costs(lists.totals)
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        else:
            require_sums(name, self._scores)
            if (order := order.after(lists)).scale:
                lists.keep_order(order.scale)
        check_costs(name, lists)
        total, offers = rescore(lists, order.scale or 1.0, units.unit.name)
        lists = with_offers(lists, offers)
        document.rerank(NewCosts(lists, units.unit, total - lists.acoustic, total), offers)
        if learn:
            self.units, self._order = units, order
