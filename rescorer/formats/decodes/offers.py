"""Hypotheses that the recogniser did not give. They are rescored with its own, and written only if they win."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rescorer.text import Text

if TYPE_CHECKING:
    from rescorer.formats.decodes.lists import Lists


class Offer(NamedTuple):
    parent: int  # the hypothesis that it is made from
    words: list[str]
    cost: float  # added to the parent's graph cost


Offering = Callable[[Sequence[list[str]], np.ndarray, np.ndarray], list[Offer]]  # a list's words, graph and acoustic


def offers_for(lists: "Lists[Any]", offering: Offering) -> list[Offer]:
    """With the parents numbered through all the lists."""
    return [
        offer._replace(parent=begin + offer.parent)
        for begin, end in pairwise(lists.first.tolist())
        for offer in offering(
            [lists.text[row] for row in range(begin, end)], lists.graph[begin:end], lists.acoustic[begin:end]
        )
    ]


def with_offers(lists: "Lists[Any]", offers: list[Offer]) -> "Lists[Any]":
    """Each offer at the end of its parent's list. They must be in the order of the lists."""
    if not offers:
        return lists
    parent, text, totals = np.array([offer.parent for offer in offers]), lists.text, lists.totals
    ends, own = lists.first[lists.first.searchsorted(parent, "right")], np.arange(len(text))
    first, like = lists.first + ends.searchsorted(lists.first, "right"), np.insert(own, ends, parent)
    new = Text.from_rows(offer.words for offer in offers)
    ids, offsets = (
        np.append(text.ids, new.ids + len(text.words)),
        np.append(text.offsets, new.offsets[1:] + len(text.ids)),
    )
    if totals:  # an offer has the last one's score, so that the list keeps its order
        scores = np.insert(totals.scores, ends, totals.scores[ends - 1])
        totals = replace(totals, scores=scores, tokens=totals.tokens[like], first=first)
    return replace(
        lists,
        first=first,
        text=Text(text.words + new.words, ids, offsets).take(np.insert(own, ends, len(text) + np.arange(len(offers)))),
        graph=np.insert(lists.graph, ends, lists.graph[parent] + [offer.cost for offer in offers]),
        acoustic=lists.acoustic[like],
        extra={name: costs[like] for name, costs in lists.extra.items()},
        totals=totals,
        offers=dict(zip((ends + np.arange(len(offers))).tolist(), offers, strict=True)),
    )


def losers(first: np.ndarray, offered: Sequence[int], total: np.ndarray) -> list[int]:
    """Those of the offered hypotheses that are not the best of their list."""
    ends = first.searchsorted(offered, "right").tolist()
    return [
        row
        for row, i in zip(offered, ends, strict=True)
        if first[i - 1] + total[first[i - 1] : first[i]].argmin() != row
    ]
