"""Live rescoring: one conversation, an utterance at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite, nan
from pathlib import Path

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.decodes.base import Labels
from rescorer.formats.decodes.lists import WORST_COST
from rescorer.formats.language_models import read_lm
from rescorer.formats.session_dir import load_session, save_session
from rescorer.lattice.build import prefix_trees
from rescorer.lattice.lattices import END
from rescorer.lm.state import ConversationState
from rescorer.lm.timeline import Timeline
from rescorer.lm.turns import WHO
from rescorer.model.model import Model
from rescorer.model.weights import InputKind, extra_cost
from rescorer.ngram.backoff import BackoffLM
from rescorer.rescoring.defaults import rescorer_for
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.survey import Survey
from rescorer.terms.base import Placed, Term
from rescorer.terms.tokenising import TokenisedLattices
from rescorer.text import offsets_of

_MOST_SYMBOLS = 20_000  # spellings that are remembered; past this they are learned afresh, which bounds memory
_FIRST = np.zeros(1, np.int64)


@dataclass(frozen=True)
class Hypothesis:
    """Costs are negated natural logs. A recogniser with one total score gives `cost=-score`."""

    text: str  # words, or sentencepiece pieces, with spaces between them
    cost: float = 0.0  # the graph cost, or the total
    acoustic_cost: float = 0.0  # unscaled
    extra: Mapping[str, float] = field(default_factory=dict)  # further costs, by the names that `tune` saw


@dataclass(frozen=True)
class Ranked:
    """A hypothesis after rescoring."""

    index: int  # in the list that was given
    text: str
    cost: float  # the new graph cost
    total: float  # that plus the scaled acoustic cost: what the ranking goes by


class Session:
    """Rescores one conversation as it happens, with the scores of `rescore --context past`.

    Give it utterances in the order in which they end. `old_lm` is the LM inside the hypotheses' costs, if it is
    known. `acoustic_scale` serves an untuned model; a tuned one has its own. Sessions may share a model and an LM,
    but one session is for one thread.
    """

    def __init__(
        self, model: Model, old_lm: BackoffLM | Path | str | None = None, acoustic_scale: float = 0.1,
        terms: Sequence[Term] = (),
    ) -> None:  # fmt: skip
        if isinstance(old_lm, Path | str):
            old_lm = read_lm(Path(old_lm), None)
        tuned, prefix = model.tuned.get("past"), extra_cost("")
        used = [name for name in tuned.terms if tuned.uses(name)] if tuned else []
        self._extra_names = [name.removeprefix(prefix) for name in used if name.startswith(prefix)]
        options = RescoreOptions("past", terms=tuple(terms))
        self._rescorer, self._labels = (
            rescorer_for(model, old_lm, options, Survey(InputKind(acoustic_scale)), self._extra_names),
            Labels(),
        )
        self._state = ConversationState(model.mixture, "past") if model.mixture.config.caches else None
        self._speakers: dict[str, int] = {}
        self._pending: tuple[str, np.ndarray, TokenisedLattices] | None = None

    def rescore(
        self,
        hypotheses: Sequence[Hypothesis],
        speaker: str,
        start: float | None = None,
        end: float | None = None,
        act: str | None = None,
    ) -> list[Ranked]:
        """The hypotheses of one utterance, best first. Nothing is remembered until `commit`, so partial results
        may be rescored any number of times. Times are in seconds; `act` serves models trained with `--acts labels`."""
        self._pending = None
        who = self._who(speaker, start, end, act)
        tokenised, owner = self._read(hypotheses)
        placed = [Placed(self._state.expecting(who), _FIRST, _FIRST + len(self._state.timeline))] if self._state else []
        rescored = self._rescorer.rescore(tokenised, placed).rescored
        self._pending = speaker, who, tokenised

        ends = np.flatnonzero(rescored.lattices.label == END)
        index, cost = owner[rescored.origin[ends]], rescored.path_graph[ends]
        total = cost + rescored.acoustic_scale * rescored.lattices.acoustic[ends]
        order = np.lexsort((index, total))
        rows = zip(index[order].tolist(), cost[order].tolist(), total[order].tolist(), strict=True)
        return [Ranked(i, hypotheses[i].text, *costs) for i, *costs in rows]

    def commit(self) -> None:
        """Remember the utterance that was rescored last, by the recogniser's own posteriors."""
        if self._pending is None:
            raise InputError("there is nothing to commit; call rescore first")
        (speaker, who, tokenised), self._pending = self._pending, None
        self._speakers.setdefault(speaker, len(self._speakers))
        if self._state:
            self._state.add(Timeline(who, self._rescorer.first_pass(tokenised)))
            self._state.forget()

    def save(self, path: Path | str) -> None:
        """Write all that was committed to a directory, which is replaced whole or not at all."""
        save_session(Path(path), self._rescorer.model, self._state, list(self._speakers))

    def restore(self, path: Path | str) -> None:
        """Go on from a saved state, in place of this session's own. The model must be the same."""
        self._state, speakers = load_session(Path(path), self._rescorer.model)
        self._speakers, self._pending = {name: i for i, name in enumerate(speakers)}, None

    def _who(self, speaker: str, start: float | None, end: float | None, act: str | None) -> np.ndarray:
        if start is None and end is None:
            start = end = nan
        elif start is None or end is None or not (isfinite(end - start) and start <= end):
            raise InputError(f"an utterance cannot last from {start} to {end}; give both in seconds, or neither")
        label, labels = -1, self._rescorer.model.labels
        if labels is not None:
            if not act:
                raise InputError("the model was trained with --acts labels; give each utterance's act")
            label = labels.index(act.casefold()) if act.casefold() in labels else -1
        return np.array([(self._speakers.get(speaker, len(self._speakers)), start, end, label)], WHO)

    def _read(self, hypotheses: Sequence[Hypothesis]) -> tuple[TokenisedLattices, np.ndarray]:
        """The list as a tree, and the hypothesis that each arc ends."""
        try:
            rows = [(h.cost, h.acoustic_cost, *[h.extra[name] for name in self._extra_names]) for h in hypotheses]
        except KeyError as name:
            raise InputError(f"the model was tuned with the further cost {name}; give it in each `extra`") from None
        costs = np.minimum(np.array(rows, float).reshape(len(rows), 2 + len(self._extra_names)), WORST_COST)
        if not (costs > -WORST_COST).all():
            raise InputError("a hypothesis has a cost that is not a number, or is minus infinity; give real costs")
        if len(self._labels.symbols) > _MOST_SYMBOLS:
            self._labels = Labels()
        words = [hypothesis.text.split() for hypothesis in hypotheses]
        labels = self._labels.of([word for row in words for word in row])
        offsets, first = offsets_of([len(row) for row in words]), np.array([0, len(words)])
        tree, owner = prefix_trees(labels, offsets, first, costs[:, 0].copy(), costs[:, 1].copy())
        extra = costs[owner, 2:] * (owner >= 0)[:, None] if self._extra_names else None
        return self._rescorer.read(tree, self._labels.symbols, extra), owner
