"""The kernels of `expand`.

States are visited in topological order. A split of a state waits, in a list at that state, until its turn comes; by
then its cheapest way in is known.
"""

from typing import NamedTuple

import numpy as np

from rescorer.jit import inlined, kernel
from rescorer.lattice.lattices import END, EPSILON
from rescorer.lattice.numbering import MIX
from rescorer.queries import START

MOST_ARCS = 2_000_000  # in one expanded lattice, unless it came with more
UNSCORED = -2  # the history of an arc outside the beam
_DONE, _OVER_BUDGET, _OUT_OF_ROOM = range(3)

_SPLIT = np.dtype(
    [
        ("key", np.int64),  # a hash of the history, by which paths merge
        ("behind", np.float64),  # how far the cheapest path through it is from the best one
        ("state", np.int32),  # of the input
        ("last", np.int32),  # the word that its paths end in
        ("sibling", np.int32),  # the next split that waits there
        ("history", np.int32),  # this and the next two: of its cheapest way in
        ("word", np.int32),
        ("arc", np.int32),
        ("table_slot", np.int32),
        ("number", np.int32),  # as a new state
    ],
    align=True,
)
# `rejoin` is the split that unscored arcs into the state lead to, and `behind` is that of the cheapest of those arcs.
_STATE = np.dtype([("paths", np.float64), ("behind", np.float64), ("waiting", np.int32), ("rejoin", np.int32)])
_ARC = np.dtype([("behind", np.float64), ("target", np.int32), ("origin", np.int32), ("history", np.int32)], align=True)
_HISTORY = np.dtype([("parent", np.int32), ("last", np.int32), ("depth", np.int32), ("arc", np.int32)])
# Where a lattice's new states, histories and arcs begin, and what became of the lattice before it.
_FIRSTS = np.dtype([(name, np.int32) for name in ("state", "history", "arc", "pruned", "narrowed", "unfolded")])


class Limits(NamedTuple):
    """What a history is, and how far a lattice may grow. Beams are measured from the best path."""

    words: int  # paths merge where their last so many words agree,
    position: int = 0  # and their lengths, counted up to this
    beam: float = np.inf  # a path this much worse than the best is not scored
    arcs_per_word: int = MOST_ARCS  # past this, by the best path's length, the beam narrows
    few_paths: int = 0  # a lattice with no more paths than this is unfolded into a tree
    tree_beam: float = np.inf  # the beam of trees
    kept_beyond: float = 0.0  # paths up to this much beyond the beam stay, unscored
    keep_trees: bool = True  # whether all paths of a tree stay
    near: float = np.inf  # a path further behind than this merges with any that ends in the same word


class Input(NamedTuple):
    first_state: np.ndarray
    first_arc: np.ndarray
    target: np.ndarray
    label: np.ndarray
    reduced_cost: np.ndarray
    best_arc: np.ndarray


class Scratch(NamedTuple):
    states: np.ndarray  # _STATE, for each state of the input
    splits: np.ndarray  # _SPLIT, of one lattice
    table: np.ndarray  # hashes a state and a key to a split


class Output(NamedTuple):
    firsts: np.ndarray  # _FIRSTS, one more than there are lattices; the last one in use counts what has been made
    first_arc: np.ndarray
    arcs: np.ndarray  # _ARC
    histories: np.ndarray  # _HISTORY


class _Try(NamedTuple):
    """The limits of one try at one lattice."""

    words: int
    position: int
    beam: float
    kept: float  # the beam of the paths that stay
    budget: int  # of arcs
    unfold: bool
    near: float


def workspace(given: Input, capacity: int) -> tuple[Scratch, Output]:
    scratch = Scratch(
        np.empty(len(given.best_arc), _STATE), np.empty(capacity, _SPLIT), np.zeros(4 * capacity, np.int32)
    )
    firsts, first_arc = np.zeros(len(given.first_state), _FIRSTS), np.empty(capacity, np.int32)
    return scratch, Output(firsts, first_arc, np.empty(capacity, _ARC), np.empty(capacity, _HISTORY))


@kernel
def split_all(given: Input, limits: Limits, scratch: Scratch, out: Output) -> bool:
    """False where the arrays are too short."""
    for lattice in range(len(given.first_state) - 1):
        start, sink = given.first_state[lattice], given.first_state[lattice + 1] - 1
        made, narrowed = out.firsts[lattice + 1], False
        out.firsts[lattice + 1] = out.firsts[lattice]
        made.pruned = made.narrowed = made.unfolded = False
        if start >= sink:
            continue
        size, attempt = given.first_arc[sink] - given.first_arc[start], _first_try(given, limits, scratch, start, sink)
        while True:
            outcome = _split(given, attempt, scratch, out, lattice)
            if outcome != _OVER_BUDGET:
                break
            attempt, narrowed = _narrower(attempt, size), True
        if outcome == _OUT_OF_ROOM:
            return False
        for arc in out.arcs[out.firsts[lattice].arc : made.arc]:
            split = scratch.states[arc.target].rejoin if arc.history == UNSCORED else arc.target
            arc.target = scratch.splits[split].number
        made.narrowed, made.unfolded = narrowed, attempt.unfold
    return True


@kernel
def _first_try(given: Input, limits: Limits, scratch: Scratch, start: int, sink: int) -> _Try:
    states, ends, length = scratch.states, 0, 0
    states[sink].paths = 1.0
    for state in range(sink - 1, start - 1, -1):
        states[state].paths = 0.0
        for arc in range(given.first_arc[state], given.first_arc[state + 1]):
            states[state].paths += states[given.target[arc]].paths
            ends += given.label[arc] == END
    if states[start].paths <= max(ends, limits.few_paths):
        budget = (given.first_arc[sink] - given.first_arc[start]) * (limits.few_paths + 1)
        kept = np.inf if limits.keep_trees else limits.tree_beam
        return _Try(limits.words, limits.position, limits.tree_beam, kept, budget, True, np.inf)
    state = start
    while state < sink:
        length += given.label[given.best_arc[state]] != EPSILON
        state = given.target[given.best_arc[state]]
    budget = min(limits.arcs_per_word * (length + 2), MOST_ARCS)
    kept = limits.beam + limits.kept_beyond
    return _Try(limits.words, limits.position, limits.beam, kept, budget, False, limits.near)


@kernel
def _narrower(attempt: _Try, size: int) -> _Try:
    """First the beam shrinks, and then the history. With none, no state is split, so that try cannot fail."""
    words, position, beam, kept, budget, unfold, near = attempt
    if beam > 2:
        narrower = min(0.8 * beam, 16.0)
        return _Try(words, position, narrower, narrower + (kept - beam if beam < np.inf else 0), budget, unfold, near)
    words = max(min(words - 1, 3), 0)
    return _Try(words, 0, beam, kept, budget if words else max(budget, size), unfold, near)


@kernel
def _split(given: Input, attempt: _Try, scratch: Scratch, out: Output, lattice: int) -> int:
    """One try at one lattice. The new arcs lead to splits or, if they are not scored, to states of the input."""
    states, splits, made = scratch.states, scratch.splits, out.firsts[lattice + 1]
    start, sink = given.first_state[lattice], given.first_state[lattice + 1] - 1
    out.firsts[lattice + 1] = out.firsts[lattice]
    made.pruned, scored_arcs, mask = False, 0, 63
    while mask < 2 * min(attempt.budget, len(splits)):
        mask = 2 * mask + 1
    for state in range(start, sink + 1):
        states[state].waiting, states[state].behind = -1, np.inf
    _wait(states, splits, 0, start, 0, -1)
    splits[0].behind, splits[0].history, splits[0].word, splits[0].arc, found = 0.0, -1, START, -1, 1
    for state in range(start, sink + 1):
        if states[state].waiting < 0 and states[state].behind < np.inf:  # only unscored arcs lead here
            _wait(states, splits, found, state, 0, -1)
            splits[found].behind, splits[found].history, splits[found].word = states[state].behind, UNSCORED, EPSILON
            found += 1
        number = states[state].rejoin = states[state].waiting
        while number >= 0:
            split, arcs = splits[number], range(given.first_arc[state], given.first_arc[state + 1])
            if max(made.arc, made.state, found) + len(arcs) + 2 >= len(splits):
                return _OUT_OF_ROOM
            if split.behind < splits[states[state].rejoin].behind:
                states[state].rejoin = number
            split.number, out.first_arc[made.state] = made.state, made.arc
            made.state += 1
            history = split.history
            if split.word != EPSILON and state < sink:
                history, made.history = made.history, made.history + 1
                _extend(out.histories, history, split.history, split.word, split.arc)
            stem = _stem(out.histories, history, attempt) if history != UNSCORED else 0
            for arc in arcs:
                behind, word, target = split.behind + given.reduced_cost[arc], given.label[arc], given.target[arc]
                new = out.arcs[made.arc]
                if behind <= attempt.beam:
                    last = split.last if word == EPSILON else word
                    other = states[target].waiting if behind > attempt.near else -1
                    while other >= 0 and splits[other].last != last:
                        other = splits[other].sibling
                    if other < 0:
                        key = _key(attempt, stem, split.key, word, made.arc)
                        other = _find(scratch.table, mask, states, splits, found, target, key)
                        splits[other].last = last
                    found, scored_arcs = max(found, other + 1), scored_arcs + 1
                    if behind < splits[other].behind:
                        way_in = splits[other]
                        way_in.behind, way_in.history = behind, history
                        way_in.word, way_in.arc = word, split.arc if word == EPSILON else made.arc
                    new.target, new.origin, new.history, new.behind = other, arc, history, behind
                elif behind <= attempt.kept:
                    states[target].behind = min(states[target].behind, behind)
                    new.target, new.origin, new.history = target, arc, UNSCORED
                else:
                    made.pruned = True
                    continue
                made.arc += 1
                if scored_arcs > attempt.budget:
                    return _OVER_BUDGET
            number = split.sibling
    return _DONE


@inlined
def _wait(states: np.ndarray, splits: np.ndarray, number: int, state: int, key: int, table_slot: int) -> None:
    split = splits[number]
    split.state, split.key, split.table_slot, split.behind, split.last = state, key, table_slot, np.inf, START
    split.sibling, states[state].waiting = states[state].waiting, number


@inlined
def _extend(histories: np.ndarray, number: int, parent: int, word: int, arc: int) -> None:
    new = histories[number]
    new.parent, new.last, new.arc, new.depth = parent, word, arc, histories[parent].depth + 1 if parent >= 0 else 0


@inlined
def _stem(histories: np.ndarray, history: int, attempt: _Try) -> int:
    """A hash of what the next word's history keeps of this one."""
    stem = min(histories[history].depth + 1, attempt.position)
    for _ in range(attempt.words - 1):
        if history >= 0:
            stem, history = (stem ^ (stem >> 29)) * MIX + histories[history].last + 7, histories[history].parent
    return stem


@inlined
def _key(attempt: _Try, stem: int, key_before: int, word: int, arc: int) -> int:
    if word == END:
        return 0
    if attempt.unfold:
        return arc
    if word == EPSILON:
        return key_before
    return (stem ^ (stem >> 29)) * MIX + word if attempt.words else stem


@inlined
def _find(
    table: np.ndarray, mask: int, states: np.ndarray, splits: np.ndarray, found: int, state: int, key: int
) -> int:
    """The state's split with this key. If there is none among the `found` so far, the next one is made."""
    slot = (((key + state * 1000003) * MIX) >> 32) & mask
    # The table is never cleared: an entry counts only if its split points back at it.
    while table[slot] < found and splits[table[slot]].table_slot == slot:
        if splits[table[slot]].state == state and splits[table[slot]].key == key:
            return table[slot]
        slot = (slot + 1) & mask
    table[slot] = found
    _wait(states, splits, found, state, key, slot)
    return found
