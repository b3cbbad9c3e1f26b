"""The two passes over a decode. Each works on one part at a time, so parts can be jobs of any scheduler."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import iadd, ne

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.formats.best_hypotheses import best_sentences
from rescorer.formats.decodes import Batch, Decode
from rescorer.formats.decodes.lists import ListDecode
from rescorer.model.model import Model
from rescorer.queries import UNKNOWN, within
from rescorer.rescoring.conversations import Conversations, Counts, CountsOf, States
from rescorer.rescoring.defaults import rescorer_for
from rescorer.rescoring.options import OldLm, RescoreOptions
from rescorer.rescoring.rescorer import Result
from rescorer.rescoring.second_pass import SecondPass, first_pass_text
from rescorer.rescoring.survey import Survey, survey
from rescorer.terms.base import Scoring, offering

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    """Of one part, or of several added up."""

    keys: list[str] = field(default_factory=list)
    best: list[str] = field(default_factory=list)  # each utterance's best hypothesis
    changed: int = 0  # utterances whose best hypothesis is not the input's
    pruned: int = 0
    narrowed: int = 0
    words: int = 0  # on all arcs of the input
    unknown_words: int = 0  # of those, how many the base LM lacks
    unknown: list[str] = field(default_factory=list)  # a few of them

    @classmethod
    def total(cls, parts: Iterable["Outcome"]) -> "Outcome":
        total = cls()
        for part in parts:
            total.add(part)
        return total

    def add(self, other: "Outcome") -> None:
        for name, value in vars(other).items():
            setattr(self, name, iadd(getattr(self, name), value))
        self.unknown = sorted(set(self.unknown))[:10]


def prepare(model: Model, corpus: Corpus, decode: Decode, options: RescoreOptions) -> Survey:
    """Make a decode ready to be read, and find out what it is."""
    decode.take_ids_from(corpus)
    found = survey(model, decode, options.acoustic_scale)
    if found.notes:
        log.info("%s: %s", decode.name, "; ".join(found.notes))
    for term in options.terms:
        term.prepare(decode)
    if isinstance(decode, ListDecode):
        decode.take_offers(offering(options.terms, model, found.kind))
    return found


class Passes:
    def __init__(self, model: Model, corpus: Corpus, decode: Decode, old_lm: OldLm, options: RescoreOptions) -> None:
        self.decode, self.conversations = decode, Conversations(model, corpus)
        found = prepare(model, corpus, decode, options)
        self.rescorer = rescorer_for(model, old_lm, options, found, decode.extra_names)
        # A decode in a language that the model does not know keeps its order.
        self.pretrained_lm = None if found.is_foreign and not options.sets_the_lms else options.pretrained_lm
        self.needs_counts = self.rescorer.needs_counts or bool(self.pretrained_lm and options.context != "none")

    def count(self, part: int, keep: bool = False) -> list[tuple[int, Counts]]:
        """The first pass: the part's counts, by conversation. `keep` is that of `Decode.batches`."""
        found = []
        for batch in self.decode.batches(part, keep) if self.needs_counts else ():
            rows, tokenised = self.conversations.rows(batch.keys), self.rescorer.read(batch.lattices, batch.symbols)
            text = first_pass_text(self.rescorer, tokenised, batch.symbols) if self.pretrained_lm else []
            found += self.conversations.split(rows, self.rescorer.first_pass(tokenised), text)
        return found

    def states(self, counts: CountsOf) -> States:
        """For the second pass, from the first pass over all parts."""
        return self.conversations.states(self.rescorer.model.mixture, self.rescorer.options.context, counts)

    def results(self, part: int, states: States) -> Iterator[tuple[Batch, Result]]:
        """The second pass, with the pretrained LM's on top."""
        second = self.pretrained_lm and SecondPass(self.pretrained_lm)
        for batch in self.decode.batches(part):
            tokenised = self.rescorer.read(batch.lattices, batch.symbols, batch.extra)
            rows = self.conversations.rows(batch.keys)
            result = self.rescorer.rescore(tokenised, states.placed(rows))
            if second:
                result = second.rescore(self.rescorer.weights, result, batch.symbols, states.openings(rows, second.lm))
            yield batch, result

    def write(self, out: str, states: States, part: int) -> Outcome:
        outcome = Outcome()
        with self.decode.writer(out, part) as write:
            for batch, result in self.results(part, states):
                rescored, expansion = result.rescored, result.scoring.expansion
                write(batch, rescored)
                tokenised = result.scoring.tokenised
                before = best_sentences(tokenised.lattices, self.rescorer.input_costs(tokenised), batch.symbols)
                best = best_sentences(rescored.lattices, rescored.totals, batch.symbols)
                changed, unknown = sum(map(ne, before, best)), _unknown(result.scoring)
                outcome.add(Outcome(batch.keys, best, changed, expansion.pruned, expansion.narrowed, *unknown))
        return outcome


def _unknown(scoring: Scoring) -> tuple[int, int, list[str]]:
    tokenised, tokeniser = scoring.tokenised, scoring.tokenised.tokeniser
    uses = np.bincount(tokenised.word + 1, minlength=len(tokenised.words) + 1)[1:]
    unknown = np.flatnonzero(within(tokeniser.tokens, len(scoring.model.mixture.base.words)) == UNKNOWN)
    lacking = np.unique(tokeniser.offsets.searchsorted(unknown, "right") - 1)
    lacking = lacking[(lacking > 0) & (lacking < len(uses))]
    lacking = lacking[uses[lacking] > 0]
    return int(uses[1:].sum()), int(uses[lacking].sum()), [tokenised.words[word] for word in lacking[:10]]
