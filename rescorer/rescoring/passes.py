"""The two passes over a decode. Each works on one part at a time, so parts can be jobs of any scheduler."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import iadd

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.formats.decodes import Decode
from rescorer.lattice.lattices import EPSILON, Lattices
from rescorer.lattice.paths import best_paths
from rescorer.lm.config import Context
from rescorer.model.model import Weights
from rescorer.queries import UNKNOWN
from rescorer.rescoring.conversations import Conversations, Counts, CountsOf
from rescorer.rescoring.scorer import Scorer
from rescorer.rescoring.tokenising import TokenisedLattices, sentence, words_on
from rescorer.text import Text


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


def best_text(lattices: Lattices, acoustic_scale: float, symbols: list[str], penalty: float = 0.0) -> Text:
    cost = lattices.graph + acoustic_scale * lattices.acoustic + penalty * (lattices.label > EPSILON)
    return words_on(*best_paths(lattices, cost), lattices.label, symbols)


class Passes:
    def __init__(self, scorer: Scorer, corpus: Corpus, decode: Decode, context: Context, weights: Weights) -> None:
        self.scorer, self.decode, self.context, self.weights = scorer, decode, context, weights
        self.conversations = Conversations(scorer.model, corpus)
        self.needs_counts = context != "none" and bool(scorer.model.mixture.config.caches)

    def count(self, part: int) -> list[tuple[int, Counts]]:
        """The first pass: the part's counts, by conversation."""
        found = []
        for batch in self.decode.batches(part):
            rows = self.conversations.rows(batch.keys)
            tokenised = self.scorer.reader.read(batch.lattices, batch.symbols, batch.extra)
            found += self.conversations.split(rows, self.scorer.first_pass(tokenised, self.weights.first_pass))
        return found

    def rescorer(self, out: str, counts_of: CountsOf) -> Callable[[int], Outcome]:
        """The second pass, as a function that rescores and writes a part."""
        audience_of = self.conversations.audiences(self.scorer.model.mixture, self.context, counts_of)

        def rescore(part: int) -> Outcome:
            outcome, first_pass = Outcome(), self.weights.first_pass
            with self.decode.writer(out, part) as write:
                for batch in self.decode.batches(part):
                    audience = audience_of(self.conversations.rows(batch.keys))
                    tokenised = self.scorer.reader.read(batch.lattices, batch.symbols, batch.extra)
                    rescored, expansion = self.scorer.rescore(
                        tokenised, audience, self.weights, self.decode.extra_names
                    )
                    write(batch, rescored)
                    before = best_text(batch.lattices, first_pass.acoustic_scale, batch.symbols, first_pass.penalty)
                    after = list(best_text(rescored.lattices, rescored.acoustic_scale, batch.symbols))
                    changed = sum(old != new for old, new in zip(before, after, strict=True))
                    best = [sentence(words) for words in after]
                    outcome.add(
                        Outcome(batch.keys, best, changed, expansion.pruned, expansion.narrowed, *_unknown(tokenised))
                    )
            return outcome

        return rescore


def _unknown(tokenised: TokenisedLattices) -> tuple[int, int, list[str]]:
    spelling = tokenised.spelling
    uses = np.bincount(tokenised.word + 1, minlength=len(tokenised.words) + 1)[1:]
    lacking = np.unique(spelling.offsets.searchsorted(np.flatnonzero(spelling.tokens == UNKNOWN), "right") - 1)
    lacking = lacking[(uses[lacking] > 0) & (lacking > 0)]
    return int(uses[1:].sum()), int(uses[lacking].sum()), [tokenised.words[word] for word in lacking[:10]]
