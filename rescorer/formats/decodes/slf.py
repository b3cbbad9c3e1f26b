"""HTK lattices, with words on nodes or on links: one file, or a directory of them.

A path scores acscale * a + lmscale * l + further scores + wdpenalty * words. Divided by -lmscale, the first term is the
scaled acoustic cost and the rest the graph cost, whose change is written back to `l`.
"""

import math
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import IO, Any

import numpy as np

from rescorer.conversation.corpus import utterance_id
from rescorer.errors import InputError
from rescorer.formats.decodes.base import BATCH_ARCS, Batch, Decode, Write, file_id
from rescorer.formats.decodes.slf_scores import LinkScores, number
from rescorer.formats.decodes.slf_syntax import Fields, Slf, format_slf, read_slf, unquoted
from rescorer.formats.files import create, to_bytes
from rescorer.lattice.build import Arcs, BadLattice, sort_arcs
from rescorer.lattice.lattices import END, Rescored
from rescorer.text import offsets_of

_FEATURE_ENDING = re.compile(r"(?i)(?<=.)\.(?:mfcc?|plp|fbk|fbank|fea|feat|htk|wav|sph|flac|raw|lat|slf|rec|lab)$")
_NO_WORD = "!NULL"
_BATCH_LINKS = BATCH_ARCS // 4  # each is a dictionary until it is written


@dataclass
class _Lattice:
    """Its arcs are the links, then one from an added state into each start node, then an END arc from each end node."""

    key: str
    path: Path
    slf: Slf
    source: np.ndarray  # indices into the nodes
    target: np.ndarray
    label: np.ndarray
    language: np.ndarray  # as a natural log
    others: np.ndarray  # the further scores and the word penalty
    acoustic: np.ndarray
    scores: LinkScores

    def arc_times(self) -> np.ndarray:
        """A word ends at its node in HTK's lattices, and starts there in pocketsphinx's."""
        nodes, links = self.slf.nodes, len(self.slf.links)
        try:
            time = np.array([number(node, "t", 0) if "t" in node else np.nan for node in nodes] + [0.0])
        except ValueError as error:
            raise InputError(f"{self.path}: in the lattice of {self.key}, {error}; mend it") from None
        if not np.nan_to_num(time).any():
            return np.full((2, len(self.label)), np.nan)
        opening = self.target[links : links + 1]
        if links and "p" in self.slf.links[0] and nodes[opening[0]].get("W") == "!SENT_START" and not time[opening]:
            onward = time.copy()
            np.fmax.at(onward, self.source[:links], time[self.target[:links]])
            times = np.stack([time[self.target], onward[self.target]])
        else:
            times = np.stack([time[self.source], time[self.target]])
        return np.where(self.label == END, np.nan, times)


@dataclass
class SlfBatch(Batch):
    sources: list[_Lattice]
    arc: np.ndarray  # for each arc, its index within its source

    def arc_times(self) -> np.ndarray:
        """[start or end, arc] in seconds."""
        arcs = np.split(self.arc, self.lattices.arc_offsets[1:-1])
        return np.concatenate([one.arc_times()[:, own] for one, own in zip(self.sources, arcs, strict=True)], axis=1)


class SlfLattices(Decode):
    def __init__(self, name: str, path: Path, files: list[Path]) -> None:
        super().__init__(name, [path, *files])
        self.files, self.is_directory = files, path.is_dir()
        self.acoustic_scale = 1 / self._lattice(files[0], next(read_slf(files[0]))).scores.lm_scale

    def _lattice(self, path: Path, slf: Slf) -> _Lattice:
        key = _utterance(slf.header) or file_id(path, "slf|lat|htk|txt")
        try:
            source, target, starts, ends = _topology(slf)
            scores = LinkScores.of(slf, source, target)
        except ValueError as error:
            raise InputError(f"{path}: in the lattice of {key}, {error}; mend it, or copy it again") from None

        on_nodes = [node.get("W", _NO_WORD) for node in slf.nodes]
        words = [link.get("W") or on_nodes[node] for link, node in zip(slf.links, target, strict=True)]
        words += [on_nodes[node] for node in starts]
        spellings = list(dict.fromkeys(words))
        labels = self.labels.of([utterance_id(unquoted(word)) or _NO_WORD for word in spellings])
        label_of = dict(zip(spellings, labels.tolist(), strict=True))
        others = scores.others + scores.penalty * np.array([word != _NO_WORD for word in words[: len(source)]])
        added = np.zeros(len(starts) + len(ends))
        return _Lattice(
            key,
            path,
            slf,
            np.array(source + [len(slf.nodes)] * len(starts) + ends, np.int32),
            np.array(target + starts + ends, np.int32),
            np.array([label_of[word] for word in words] + [END] * len(ends), np.int32),
            np.append(scores.language, added),
            np.append(others, added),
            np.append(-scores.acoustic, added),
            scores,
        )

    def _read(self, part: int) -> Iterator[Batch]:
        sources, size = [], 0
        for path in self.files:
            for slf in read_slf(path):
                sources.append(self._lattice(path, slf))
                size += len(slf.links) + 1
                if size >= _BATCH_LINKS:
                    yield self._batch(sources)
                    sources, size = [], 0
        if sources:
            yield self._batch(sources)

    def _batch(self, sources: list[_Lattice]) -> SlfBatch:
        first_arc = offsets_of([len(one.label) for one in sources]).astype(np.int32)
        start = np.array([len(one.slf.nodes) for one in sources], np.int32)
        with np.errstate(invalid="ignore", over="ignore"):
            columns = [
                (one.source, one.target, one.label, -one.language - one.others / one.scores.lm_scale)
                + (one.acoustic / (one.scores.lm_scale * self.acoustic_scale),)
                for one in sources
            ]
        try:
            lattices, order = sort_arcs(Arcs(first_arc, start, *map(np.concatenate, zip(*columns, strict=True))))
        except BadLattice as error:
            raise InputError(
                f"{sources[error.index].path}: the lattice of {sources[error.index].key} {error}"
            ) from None
        arc = order - first_arc[np.searchsorted(first_arc, order, "right") - 1]
        return SlfBatch([one.key for one in sources], lattices, self.labels.symbols, None, sources, arc)

    @contextmanager
    def writer(self, out: str, part: int) -> Iterator[Write]:
        with ExitStack() as stack:
            files: dict[Path, IO[bytes]] = {}  # the one that is open

            def write(batch: Any, rescored: Rescored) -> None:
                arcs = batch.arc[rescored.origin]
                for index, source in enumerate(batch.sources):
                    if source.path not in files:
                        stack.close()
                        files.clear()
                        path = Path(out, source.path.name) if self.is_directory else Path(out)
                        files[source.path] = stack.enter_context(create(path))
                    lm_scale = source.scores.lm_scale * self.acoustic_scale / rescored.acoustic_scale
                    files[source.path].write(to_bytes(format_slf(_rebuilt(source, rescored, index, arcs, lm_scale))))

            yield write


def _utterance(header: Fields) -> str:
    """HTK names the feature file. Ids may hold dots, so without a directory only known endings are dropped."""
    name = unquoted(header.get("UTTERANCE", "")).partition("(duration=")[0]
    return utterance_id(PureWindowsPath(name).stem if "/" in name else _FEATURE_ENDING.sub("", name))


def _topology(slf: Slf) -> tuple[list[int], list[int], list[int], list[int]]:
    """Each link's two nodes, the start nodes and the end nodes, as indices into `slf.nodes`."""
    if "SUBLAT" in slf.header or any("L" in node for node in slf.nodes):
        raise ValueError("there are sub-lattices, which must be expanded first")
    for name, noun, count in (("N", "nodes", len(slf.nodes)), ("L", "links", len(slf.links))):
        if name not in slf.header:
            raise ValueError(f"the header has no {name}=")
        if number(slf.header, name, 0) != count:
            raise ValueError(f"{name}={slf.header[name][:40]} but there are {count} {noun}")
    index = {node["I"]: place for place, node in enumerate(slf.nodes)}
    if len(index) < len(slf.nodes):
        raise ValueError("two nodes have one number")

    def terminals(name: str, candidates: set[int], sign: int) -> list[int]:
        if name in slf.header:
            return [index[slf.header[name]]]
        # If there are several, those that are not the earliest (or latest) are loose ends.
        times = {node: sign * number(slf.nodes[node], "t", 0) for node in sorted(candidates)}
        extreme = max(times.values(), default=0)
        return [node for node, time in times.items() if time == extreme]

    try:
        source, target = ([index[link[name]] for link in slf.links] for name in "SE")
        if not slf.links:
            return source, target, [0] * (len(index) == 1), [0] * (len(index) == 1)
        starts, ends = terminals("start", {*source} - {*target}, -1), terminals("end", {*target} - {*source}, 1)
    except KeyError as error:
        name = error.args[0]
        raise ValueError(f"a link has no {name}=" if name in ("S", "E") else f"there is no node {name[:40]}") from None
    if not (starts and ends):
        raise ValueError("there is a cycle, and only acyclic lattices can be rescored")
    return source, target, starts, ends


def _rebuilt(source: _Lattice, rescored: Rescored, index: int, origins: np.ndarray, lm_scale: float) -> Slf:
    """A node for each state and a link for each arc, each with the fields of the one that it copies.

    SLF has no start or final weights, so those go on the links next to them. The copies of an end node are then
    alike, and are made one again.
    """
    new, old = rescored.lattices, source.slf
    first, sink = new.first_state[index], new.first_state[index + 1] - 1
    header, lm_field, scale_field = old.header, source.scores.lm_field, source.scores.scale_field
    if not math.isclose(lm_scale, number(header, scale_field, 1) or 1):
        header = header | {scale_field: f"{lm_scale:.9g}"}
    if sink < first:
        return Slf({name: value for name, value in header.items() if name not in ("start", "end")})
    arcs = slice(new.first_arc[first], new.first_arc[sink])
    state = np.repeat(np.arange(sink - first), np.diff(new.first_arc[first : sink + 1]))
    target, origin, graph = new.target[arcs] - first, origins[arcs], new.graph[arcs]
    opens, closes = state == 0, new.label[arcs] == END
    is_link = ~(opens | closes)

    start_cost, final_cost = np.zeros((2, sink - first))
    start_cost[target[opens]], final_cost[state[closes]] = graph[opens], graph[closes]
    cost = graph[is_link] + start_cost[state[is_link]] + final_cost[target[is_link]]
    language = -cost - source.others[origin[is_link]] / lm_scale
    language = language / math.log(source.scores.base) if source.scores.base else np.exp(language)

    copied = np.zeros(sink - first, np.int64)
    copied[target[~closes]] = source.target[origin[~closes]]
    merged = np.arange(sink - first)
    merged[state[closes]] = sink - first + copied[state[closes]]
    _, kept, node = np.unique(merged, return_index=True, return_inverse=True)
    node -= 1  # the added start state is no node
    nodes = [old.nodes[original] | {"I": str(place)} for place, original in enumerate(copied[kept[1:]].tolist())]
    columns = origin[is_link], node[state[is_link]], node[target[is_link]], language
    links = [
        old.links[original] | {"J": str(place), "S": str(begin), "E": str(end), lm_field: f"{score:.9g}"}
        for place, (original, begin, end, score) in enumerate(
            zip(*(column.tolist() for column in columns), strict=True)
        )
    ]
    terminals = {"start": str(node[target[0]]), "end": str(len(nodes) - 1)}
    return Slf(header | {name: value for name, value in terminals.items() if name in header}, nodes, links)
