"""Slow and plain: a lattice as the list of its paths, and a rescorer that unfolds it into a tree."""

import gzip
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rescorer.errors import InputError
from rescorer.formats.decodes import open_decode
from rescorer.lattice.lattices import END, EPSILON, Lattices, Rescored
from rescorer.lattice.paths import prefix_costs
from rescorer.text import offsets_of

WORDS = ["<eps>", "a", "b", "c", "é", "#0", "<s>", "</s>"]
END_COST = 0.25


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def json_lines(path, *values):
    return put(path, "".join(json.dumps(value) + "\n" for value in values))


def paths_of(lattices, index, symbols, digits=4):
    """Sorted (words, graph cost, acoustic cost)."""

    def onward(state):
        for arc in range(lattices.first_arc[state], lattices.first_arc[state + 1]):
            label = lattices.label[arc]
            assert state < lattices.target[arc] < lattices.first_state[index + 1]
            assert (label == END) == (lattices.target[arc] == lattices.first_state[index + 1] - 1)
            rests = [([], 0, 0)] if label == END else list(onward(lattices.target[arc]))
            assert rests, "a dead end"
            for words, graph, acoustic in rests:
                word = [symbols[label]] if label > EPSILON else []
                yield word + words, graph + lattices.graph[arc], acoustic + lattices.acoustic[arc]

    first, end = lattices.first_state[index : index + 2]
    found = onward(first) if end > first else []
    return sorted((" ".join(words), round(float(g), digits), round(float(a), digits)) for words, g, a in found)


def read(source, symbols=WORDS):
    """The paths of each utterance."""
    with open_decode(str(source), symbols) as decode:
        batches = [batch for part in range(1, decode.parts + 1) for batch in decode.batches(part)]
    return {key: paths_of(b.lattices, i, b.symbols) for b in batches for i, key in enumerate(b.keys)}


def ranked(source):
    """Each utterance's hypotheses, the cheapest first."""
    with open_decode(str(source)) as decode:
        paths = {k: paths_of(b.lattices, i, b.symbols, 12) for b in decode.batches(1) for i, k in enumerate(b.keys)}
    return {
        key: [words for words, _, _ in sorted(found, key=lambda path: path[1] + decode.acoustic_scale * path[2])]
        for key, found in paths.items()
    }


def refusal(source, symbols=WORDS):
    with pytest.raises(InputError) as raised:
        read(source, symbols)
    assert "\n" not in str(raised.value)
    return str(raised.value)


def word_cost(word, position):
    """Depends on the history, so that states must split."""
    return 10.0 * position if word == "a" else 0.0


def with_new_costs(utterances):
    """What `read` should give for the output of `rescore`."""

    def added(words):
        return END_COST + sum(word_cost(word, place) for place, word in enumerate(words.split(), 1))

    return {key: sorted((w, round(g + added(w), 4), a) for w, g, a in paths) for key, paths in utterances.items()}


def unfolded(batch, acoustic_scale):
    old, sizes, degrees, arcs = batch.lattices, [], [], []
    for index in range(len(old)):
        first, mine = sum(sizes), []
        states = [(old.first_state[index], 0, 0.0)] if old.first_state[index + 1] > old.first_state[index] else []
        for state, words, so_far in states:
            degrees.append(old.first_arc[state + 1] - old.first_arc[state])
            for arc in range(old.first_arc[state], old.first_arc[state + 1]):
                label, position = old.label[arc], words + (old.label[arc] > EPSILON)
                cost = old.graph[arc] + (END_COST if label == END else word_cost(batch.symbols[label], position))
                mine.append([first + len(states), arc, cost, so_far + cost])
                if label != END:
                    states.append((old.target[arc], position, so_far + cost))
        arcs += [[first + len(states) if old.label[arc[1]] == END else arc[0], *arc[1:]] for arc in mine]
        degrees += [0] * bool(states)
        sizes.append(len(states) + bool(states))
    target, origin, graph, path_graph = np.array(arcs).reshape(-1, 4).T.copy()
    first_state, first_arc, target, origin = (
        values.astype(np.int32) for values in (offsets_of(sizes), offsets_of(degrees), target, origin)
    )
    new = Lattices(first_state, first_arc, target, old.label[origin], graph, old.acoustic[origin])
    return Rescored(new, origin, path_graph, acoustic_scale)


def unchanged(batch, acoustic_scale):
    """For lattices with too many paths to unfold."""
    return with_graph(batch, batch.lattices.graph, acoustic_scale)


def with_graph(batch, graph, acoustic_scale):
    lattices, origin = replace(batch.lattices, graph=graph), np.arange(len(graph), dtype=np.int32)
    return Rescored(lattices, origin, prefix_costs(lattices, graph), acoustic_scale)


def rescore(source, out, symbols=WORDS, change=unfolded, acoustic_scale=None):
    with open_decode(str(source), symbols) as decode:
        decode.check_output(str(out))
        if decode.is_directory:
            Path(out).mkdir(exist_ok=True)
        for part in range(1, decode.parts + 1):
            with decode.writer(str(out), part) as write:
                for batch in decode.batches(part):
                    write(batch, change(batch, acoustic_scale or decode.acoustic_scale))
        decode.finish(str(out))
    return out


def extra_costs(source, files=()):
    """By name, the further costs of the hypotheses, in order of graph cost."""
    with open_decode(str(source), WORDS, files) as decode:
        (batch,) = decode.batches(1)
    if batch.extra is None:
        return {}
    ends = np.flatnonzero(batch.lattices.label == END)
    assert not np.delete(batch.extra, ends, axis=0).any()
    ends = ends[np.argsort(batch.lattices.graph[ends], kind="stable")]
    return dict(zip(decode.extra_names, batch.extra[ends].T.tolist(), strict=True))


def binary_lattice(key, states, start=0, arc_type="compactlattice44"):
    """`states` holds (final, arcs). A weight is (graph, acoustic, ids), and an arc is (word, weight, target)."""

    def pack(kind, *values):
        return np.array(values, f"<{kind}").tobytes()

    def weight(graph, acoustic, ids):
        costs = pack("f8" if "8" in arc_type else "f4", graph, acoustic)
        return costs + (pack("i4", len(ids), *ids) if "compact" in arc_type else b"")

    out = key.encode() + b" " + pack("i4", 2125659606, 6) + b"vector" + pack("i4", len(arc_type)) + arc_type.encode()
    out += pack("i4", 2, 0) + pack("i8", 3, start, len(states), 0)
    for final, arcs in states:
        out += weight(*(final or (np.inf, np.inf, []))) + pack("i8", len(arcs))
        for word, costs, target in arcs:
            first = word if "compact" in arc_type else [*costs[2], 0][0]
            out += pack("i4", first, word) + weight(*costs) + pack("i4", target)
    return out


# One lattice in each form. It starts at state 2, and state 3 is a dead end.
STATES = [
    (None, [(1, (0.5, 3, [7]), 1), (0, (1, -1, []), 1)]),
    ((0.125, 2, []), []),
    (None, [(1, (1, 10, [5]), 0), (2, (2, 20, [600]), 0), (3, (1, 1, [9]), 3)]),
    (None, []),
]
COMPACT = "2\t0\t1\t1,10,5\n2 0 2 2,2e1,600\n2 3 3 1,1,9\n0 1 1 .5,3,7\n0 1 0 1,-1,\n1 0.125,2,\n\n"
PLAIN = "2 0 5 1 1,10\n2 0 600 2 2,20\n2 3 9 3 1,1\n0 1 7 1 .5,3\n0 1 0 0 1,-1\n1 0.125,2\n\n"
PATHS = [("a", 2.125, 11), ("a a", 1.625, 15), ("b", 3.125, 21), ("b a", 2.625, 25)]
ARC_TYPES = ["compactlattice44", "lattice4", "compactlattice84", "lattice8"]
MIXED = b"".join(
    [
        f"t1 \n{COMPACT}".encode(),
        *(binary_lattice(kind, STATES, 2, kind) for kind in ARC_TYPES),
        f"t2 \n{PLAIN}".encode(),
    ]
)
MIXED_PATHS = dict.fromkeys(["t1", *ARC_TYPES, "t2"], PATHS)
