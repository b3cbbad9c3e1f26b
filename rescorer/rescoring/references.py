"""A dev set's references, in the two forms that tuning needs: exact error counts, and risks on arcs."""

from collections.abc import Callable

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.conversation.marks import bare, is_optional, is_unscored, parse_slots, plain_words
from rescorer.lattice.lattices import Lattices
from rescorer.lattice.risk import align_arcs
from rescorer.lm.tokeniser import WORD_START, Tokeniser
from rescorer.metrics.scoring_rules import ScoringRules
from rescorer.metrics.wer import ErrorCounts, error_counts
from rescorer.model.model import Model
from rescorer.terms.tokenising import TokenisedLattices
from rescorer.text import Text

ArcRisks = Callable[..., np.ndarray]  # (lattices, cost, word) -> risk, for each arc


class References:
    def __init__(self, model: Model, corpus: Corpus, rules: ScoringRules) -> None:
        self.text, self.rules = corpus.transcripts, rules
        self.spoken = model.tokens(Text.from_rows([] if is_unscored(row) else plain_words(row) for row in self.text))
        self.scored = np.array([not is_unscored(row) for row in self.text])
        self._compared = Text.from_rows(
            [w for slot in parse_slots(row) for w in slot[0]] for row in rules.apply(self.text)
        )
        self._ids: dict[str, int] = {}
        self._spelled: tuple[list[str], Text] | None = None
        # Units are numbered from 0 and doubled; an odd id is that of a unit that may be left out.
        units = Tokeniser(lambda word: [2 * unit + is_optional(word) for unit in self._units(bare(word))])
        self._said = Text([], *units.of_text(self._compared))

    def errors(self, rows: np.ndarray, best: list[str]) -> ErrorCounts:
        """As `rescorer wer` counts them, on the decoded utterances."""
        scored = np.flatnonzero(self.scored[rows])
        hypotheses = Text.from_rows(best[i].split() for i in scored)
        return ErrorCounts.of(error_counts(self.text, hypotheses, self.rules, rows[scored]))

    def risks(self, tokenised: TokenisedLattices, rows: np.ndarray) -> ArcRisks:
        """A function from these lattices or their expansion, with arc costs and words, to each arc's risk."""
        if tokenised.in_pieces:  # errors are then counted in pieces
            said = self.spoken.take(rows)
            spelled, optional = (
                Text([], tokenised.tokeniser.tokens, tokenised.tokeniser.offsets),
                np.zeros(len(said.ids), bool),
            )
        else:
            said, spelled = self._said.take(rows), self._as_scored(tokenised.words)
            said, optional = Text([], said.ids >> 1, said.offsets), said.ids % 2 == 1

        def risks(lattices: Lattices, cost: np.ndarray, word: np.ndarray) -> np.ndarray:
            risk = align_arcs(lattices, cost, word, spelled, said, optional)[0]
            return risk * self.scored[rows].repeat(np.diff(lattices.arc_offsets))

        return risks

    def _as_scored(self, words: list[str]) -> Text:
        """Each word after the rules. A filter sees it alone here, so one that rewrites phrases has no effect."""
        if self._spelled is None or self._spelled[0] is not words or len(self._spelled[1]) != len(words):
            alone = Text.from_rows(word.replace(" ", "").replace(WORD_START, " ").split() for word in words)
            self._spelled = words, Text([], *Tokeniser(self._units).of_text(self.rules.apply(alone)))
        return self._spelled[1]

    def _units(self, word: str) -> list[int]:
        return [self._ids.setdefault(unit, len(self._ids)) for unit in self.rules.units(word)]
