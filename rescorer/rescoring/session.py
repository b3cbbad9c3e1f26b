"""Live rescoring: one conversation, an utterance at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite, nan
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rescorer.errors import InputError
from rescorer.formats.decodes.offers import Offer
from rescorer.formats.language_models import read_lm
from rescorer.formats.session_dir import SavedSession, load_session, save_session
from rescorer.lattice.lattices import END
from rescorer.lm.state import ConversationState
from rescorer.lm.timeline import Timeline
from rescorer.lm.turns import WHO
from rescorer.model.model import Model
from rescorer.model.weights import InputKind
from rescorer.ngram.backoff import BackoffLM
from rescorer.rescoring.live import Evidence, Live, NBest, trees
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.rescorer import Result
from rescorer.rescoring.second_pass import first_pass_text
from rescorer.rescoring.survey import KALDI_SCALE, Survey
from rescorer.terms.base import Placed, Term, offering
from rescorer.terms.pretrained import PretrainedLm
from rescorer.terms.pretrained.prompt import Prompt
from rescorer.terms.tokenising import TokenisedLattices

MOST_PENDING = 64  # named utterances that wait for their commit
_LANGUAGE_LISTS = 32  # that tell a conversation's language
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
    offered: bool = False  # the text is not the recogniser's: a term made it from the hypothesis at `index`


class _Turn(NamedTuple):
    speaker: str
    start: float
    end: float
    label: int


class _Utterance(NamedTuple):
    turn: _Turn
    nbest: NBest  # the recogniser's own
    found: Survey
    tokenised: TokenisedLattices  # with what was offered
    symbols: list[str]


class Session:
    """Rescores one conversation as it happens, with the scores of `rescore --context past`.

    Commit utterances in the order in which they end. `old_lm` is the LM inside the hypotheses' costs, if it is known.
    `acoustic_scale` is the recogniser's own; by default it is found, starting from 0.1. Sessions may share a model and
    an LM, but one session is for one thread.
    """

    def __init__(
        self, model: Model, old_lm: BackoffLM | Path | str | None = None, acoustic_scale: float | None = None,
        terms: Sequence[Term] = (), pretrained_lm: PretrainedLm | None = None,
    ) -> None:  # fmt: skip
        if isinstance(old_lm, Path | str):
            old_lm = read_lm(Path(old_lm), None)
        options = RescoreOptions("past", terms=tuple(terms), pretrained_lm=pretrained_lm)
        self._open(Live(model, old_lm, options, InputKind(acoustic_scale or KALDI_SCALE), bool(acoustic_scale)))

    @classmethod
    def of(cls, live: Live) -> Self:
        """One of several conversations that the same recogniser hears."""
        session = cls.__new__(cls)
        session._open(live)
        return session

    def _open(self, live: Live) -> None:
        self._live, self._language, mixture = live, Evidence(_LANGUAGE_LISTS), live.model.mixture
        self._state = ConversationState(mixture, "past") if mixture.config.caches else None
        self._prompt = live.options.pretrained_lm and Prompt(live.options.pretrained_lm)
        self._speakers: dict[str, int] = {}
        self._pending: dict[str | None, _Utterance] = {}  # the latest last
        self._last: list[str | None] = []  # the name of the one that a plain `commit` means, if there is one

    def rescore(
        self,
        hypotheses: Sequence[Hypothesis],
        speaker: str,
        start: float | None = None,
        end: float | None = None,
        act: str | None = None,
        utterance: str | None = None,
    ) -> list[Ranked]:
        """The hypotheses of one utterance, best first. Nothing is remembered until `commit`, so partial results
        may be rescored any number of times. Times are in seconds; `act` serves models trained with `--acts labels`.
        `utterance` is a name by which it can be committed after others have been rescored."""
        self._last = []
        self._pending.pop(utterance, None)
        texts, graph = [each.text for each in hypotheses], [each.cost for each in hypotheses]
        nbest = self._live.nbest(
            list(map(str.split, texts)), graph, [each.acoustic_cost for each in hypotheses],
            lambda name: [each.extra[name] for each in hypotheses],
        )  # fmt: skip
        costs, totals, offer = self.new_costs(nbest, speaker, start, end, act, utterance)
        ranked = list(map(Ranked, range(len(texts)), texts, costs.tolist(), totals.tolist()))
        first = (
            [Ranked(offer.parent, " ".join(offer.words), costs[-1].item(), totals[-1].item(), True)] if offer else []
        )
        return first + sorted(ranked, key=attrgetter("total"))

    def new_costs(
        self, nbest: NBest, speaker: str, start: float | None, end: float | None, act: str | None,
        utterance: str | None = None,
    ) -> tuple[np.ndarray, np.ndarray, Offer | None]:  # fmt: skip
        """`rescore` for arrays: graph costs and totals in the given order, and last those of an offer that won."""
        live, turn, given = self._live, self._turn(speaker, start, end, act), len(nbest.words)
        found = self._found(nbest)
        offers_of, (graph, acoustic) = offering(live.options.terms, live.model, found.kind), nbest.costs.T[:2]
        words, costs, offers = nbest.words, nbest.costs, offers_of(nbest.words, graph, acoustic) if offers_of else []
        if offers:
            words = [*words, *(offer.words for offer in offers)]
            costs = np.concatenate([costs, costs[[offer.parent for offer in offers]]])
            costs[given:, 0] += [offer.cost for offer in offers]
        labels = live.labels
        tree, owner = trees([NBest(words, costs)], labels)
        extra = costs[owner, 2:] * (owner >= 0)[:, None] if live.extra_names else None
        pending = _Utterance(turn, nbest, found, live.rescorer(found).read(tree, labels.symbols, extra), labels.symbols)
        self._pending[utterance], self._last = pending, [utterance]
        if len(self._pending) > MOST_PENDING:
            del self._pending[next(iter(self._pending))]
        if len(words) == 1 and not live.scores_lone_hypotheses:
            return graph, graph + found.kind.acoustic_scale * acoustic, None

        rescored, cost = self._rescore(pending).rescored, np.empty(len(words))
        (ends,) = (rescored.lattices.label == END).nonzero()
        cost[owner[rescored.origin[ends]]] = rescored.path_graph[ends]
        total = cost + rescored.acoustic_scale * costs[:, 1]
        if offers and (best := int(total.argmin())) >= given:
            return np.append(cost[:given], cost[best]), np.append(total[:given], total[best]), offers[best - given]
        return cost[:given], total[:given], None

    def commit(self, utterance: str | None = None, text: str | None = None) -> None:
        """Remember the utterance of this name, or else the one that was rescored last.

        It counts by the recogniser's own posteriors, unless `text` says what was really said.
        """
        if utterance is None and not self._last:
            raise InputError("there is nothing to commit; call rescore first")
        name = self._last[0] if utterance is None else utterance
        if name not in self._pending:
            raise InputError(f"no utterance {name!r} waits for its commit; give rescore that name as `utterance`")
        live, (turn, nbest, found, tokenised, symbols) = self._live, self._pending.pop(name)
        if name in self._last:
            self._last = []
        rescorer, speaker = live.rescorer(found), self._speakers.setdefault(turn.speaker, len(self._speakers))
        if text is not None:
            symbols = (labels := live.labels).symbols
            tokenised = rescorer.read(trees([NBest([text.split()], np.zeros((1, 2)))], labels)[0], symbols)
        tokenised.tokeniser.learn(tokenised.words)  # again, if the labels have been made afresh since it was read
        if self._state:
            self._state.add(Timeline(self._who(turn), rescorer.first_pass(tokenised)))
            self._state.forget()
        if self._prompt:
            self._prompt.add(speaker, first_pass_text(rescorer, tokenised, symbols)[0])
        live.evidence.add(nbest, live)
        self._language.add(NBest(nbest.words[:1], np.zeros((1, 2))), live)

    def save(self, path: Path | str) -> None:
        """Write all that was committed to a directory, which is replaced whole or not at all."""
        found, is_sure = self._found(), self._live.evidence.count >= 2 * _LANGUAGE_LISTS
        turns = self._prompt.turns if self._prompt else []
        saved = SavedSession(self._state, list(self._speakers), turns, found.kind, found.is_foreign, is_sure)
        save_session(Path(path), self._live.model, saved if self._language.found else saved._replace(kind=None))

    def restore(self, path: Path | str) -> None:
        """Go on from a saved state, in place of this session's own. The model must be the same."""
        saved = load_session(Path(path), self._live.model)
        self._open(self._live)
        self._state, self._speakers = saved.state, {name: i for i, name in enumerate(saved.speakers)}
        if self._prompt:
            for speaker, text in saved.turns:
                self._prompt.add(speaker, text)
        self._live.evidence = Evidence()
        for evidence in (self._live.evidence, self._language) if saved.kind else ():
            evidence.found = saved.kind and Survey(saved.kind, is_foreign=saved.is_foreign)
            evidence.count = evidence.enough * saved.is_sure

    def _rescore(self, utterance: _Utterance) -> Result:
        (turn, _, found, tokenised, symbols), live, state, prompt = utterance, self._live, self._state, self._prompt
        rescorer, who = live.rescorer(found), self._who(turn)
        placed = [Placed(state.expecting(who), _FIRST, _FIRST + len(state.timeline))] if state else []
        result = rescorer.rescore(tokenised, placed)
        if not prompt or found.is_foreign and not live.options.sets_the_lms:
            return result
        openings = [(0, prompt.opening(int(who["speaker"][0])))]
        return live.second_pass(prompt).rescore(rescorer.weights, result, symbols, openings)

    def _found(self, nbest: NBest | None = None) -> Survey:
        """The scores are the recogniser's, and the language is the conversation's. The first list speaks for itself."""
        live = self._live
        own = self._language.found or (live.survey([nbest]) if nbest and any(nbest.words) else live.expected)
        return replace(live.evidence.found or own, is_foreign=own.is_foreign)

    def _turn(self, speaker: str, start: float | None, end: float | None, act: str | None) -> _Turn:
        if start is None and end is None:
            start = end = nan
        elif start is None or end is None or not (isfinite(end - start) and start <= end):
            raise InputError(f"an utterance cannot last from {start} to {end}; give both in seconds, or neither")
        label, labels = -1, self._live.model.labels
        if labels is not None:
            if not act:
                raise InputError("the model was trained with --acts labels; give each utterance's act")
            label = labels.index(act.casefold()) if act.casefold() in labels else -1
        return _Turn(speaker, start, end, label)

    def _who(self, turn: _Turn) -> np.ndarray:
        return np.array([(self._speakers.get(turn.speaker, len(self._speakers)), *turn[1:])], WHO)
