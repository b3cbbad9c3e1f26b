"""Tuning a model on a real decode: the mixture weights on its first pass, and the rest for word errors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError
from rescorer.formats.decodes import Decode
from rescorer.lattice.expand import Expansion
from rescorer.lattice.lattices import EPSILON
from rescorer.lattice.paths import best_paths
from rescorer.lm.config import CONTEXTS, Context
from rescorer.lm.fitting import Example, fit_weights
from rescorer.metrics.scoring_rules import ScoringRules
from rescorer.metrics.wer import ErrorCounts
from rescorer.model.model import TERMS, Calibration, Model, Weights
from rescorer.ngram.backoff import BackoffLM
from rescorer.progress import progress
from rescorer.queries import Queries
from rescorer.rescoring.calibration import calibrate, clearly_fewer
from rescorer.rescoring.conversations import Conversations, Counts, gather
from rescorer.rescoring.mwer import Fit, Learner, Minibatch
from rescorer.rescoring.passes import best_text
from rescorer.rescoring.references import ArcRisks, References
from rescorer.rescoring.scorer import Scorer, Terms, input_costs
from rescorer.rescoring.tokenising import TokenisedLattices, sentence, words_on
from rescorer.rescoring.weights import default_weights
from rescorer.text import runs

FOLDS = 3
PIECE_ARCS = 8000


@dataclass(frozen=True)
class Tuned:
    """What tuning did for one context."""

    context: Context
    chosen: str  # which weights cross-validation chose
    before: ErrorCounts  # of the input, at its own best acoustic scale and penalty
    after: ErrorCounts
    cross_validated_wer: float  # what to expect on other conversations like these


@dataclass(frozen=True)
class _Batch:
    rows: np.ndarray
    tokenised: TokenisedLattices
    symbols: list[str]


def tune(
    model: Model,
    corpus: Corpus,
    decode: Decode,
    old_lm: BackoffLM | None = None,
    rules: ScoringRules | None = None,
    contexts: Sequence[Context] = CONTEXTS,
    acoustic_scale: float | None = None,
    word_weights: bool = True,
    seed: int = 0,
) -> tuple[Model, list[Tuned]]:
    """`corpus` has the references. An `acoustic_scale` is held fixed."""
    tuner = _Tuner(model, corpus, decode, old_lm, rules or ScoringRules(), acoustic_scale)
    results = []
    for context in progress(contexts, "tuning"):
        model, result = tuner.tune(model, context, word_weights, np.random.default_rng(seed))
        results.append(result)
    return model, results


def _choose(learner: Learner, choices: dict[str, tuple[int, bool]], to_input: np.ndarray) -> tuple[str, float]:
    """From the simplest up, each choice must beat the best so far on conversations that it was not fitted on.

    `to_input` leads from the starting weights to the input's own ranking. Also gives the errors saved against that.
    """
    unchanged = np.concatenate([piece.errors(piece.costs(Fit(to_input))) for piece in learner.pieces])
    chosen, least = "the input's ranking", unchanged
    for name, (terms, biases) in choices.items():
        errors = learner.cross_validate(terms, biases)
        if clearly_fewer(errors, least, margin=1.0 if least is unchanged else 0.5):
            chosen, least = name, errors
    return chosen, float((unchanged - least).sum())


class _Tuner:
    def __init__(
        self,
        model: Model,
        corpus: Corpus,
        decode: Decode,
        old_lm: BackoffLM | None,
        rules: ScoringRules,
        acoustic_scale: float | None,
    ) -> None:
        self.old_lm, self.extra_names = old_lm, decode.extra_names
        self.conversations = Conversations(model, corpus)
        scorer = Scorer(model, old_lm)
        self.batches = [
            _Batch(
                self.conversations.rows(batch.keys),
                scorer.reader.read(batch.lattices, batch.symbols, batch.extra),
                batch.symbols,
            )
            for part in range(1, decode.parts + 1)
            for batch in decode.batches(part)
        ]
        if not any(len(batch.tokenised.word) for batch in self.batches):
            raise InputError(f"{decode.name}: there are no hypotheses to tune on")
        self.rows = np.concatenate([batch.rows for batch in self.batches])
        self.has_acoustic_costs = any(batch.tokenised.lattices.acoustic.any() for batch in self.batches)
        first = self.batches[0]
        rules = rules.suited_to(corpus.transcripts, best_text(first.tokenised.lattices, 1.0, first.symbols))
        self.references = References(model, corpus, rules)
        self.risks = [self.references.risks(batch.tokenised, batch.rows) for batch in self.batches]
        self.calibration = calibrate(
            [
                (b.tokenised, partial(risks, b.tokenised.lattices, word=b.tokenised.word))
                for b, risks in zip(self.batches, self.risks, strict=True)
            ],
            Calibration(acoustic_scale or decode.acoustic_scale),
            acoustic_scale is None and self.has_acoustic_costs,
        )
        # Scoring scripts try acoustic scales near the usual one, so the output is made to suit that, if it is apt.
        usual, best = acoustic_scale or decode.acoustic_scale, self.calibration.acoustic_scale
        self.output_scale = usual if usual / 3 < best < 3 * usual else best
        self.expansions = [scorer.expand(batch.tokenised, self.calibration) for batch in self.batches]
        self.counts: dict[int, list[Counts]] = gather(
            self.conversations.split(batch.rows, scorer.first_pass(batch.tokenised, self.calibration))
            for batch in self.batches
        )
        self.fold = self._folds()
        self.before = self._errors([input_costs(b.tokenised, self.calibration)[e.origin] for b, e in self._expanded()])

    def tune(
        self, model: Model, context: Context, word_weights: bool, random: np.random.Generator
    ) -> tuple[Model, Tuned]:
        if model.mixture.config.caches:
            model = replace(model, mixture=fit_weights(model.mixture, context, list(self._examples(model)), random))
        scorer, start = Scorer(model, self.old_lm), default_weights(model, self.old_lm is not None, self.calibration)
        audience_of = self.conversations.audiences(model.mixture, context, self.counts.__getitem__)
        pieces = []
        for (batch, expansion), risks in zip(self._expanded(), self.risks, strict=True):
            terms = scorer.terms(batch.tokenised, expansion, audience_of(batch.rows), scorer.all_features())
            pieces.append(list(self._pieces(batch, expansion, terms, start, risks)))
        learner = self._learner([piece for batch in pieces for piece in batch], start)

        choices = {"default weights": (0, False), "tuned weights": (len(TERMS) + len(self.extra_names), False)}
        if word_weights and model.mixture.config.gated:
            choices["tuned weights and word weights"] = (len(learner.pieces[0].terms), True)
        unchanged = Weights(self.calibration, self.calibration.acoustic_scale, 0, 0, 0, self.calibration.penalty)
        chosen, saved = _choose(learner, choices, self._in_nats(unchanged) - self._in_nats(start))
        if chosen in choices:
            fit = learner.fit(*choices[chosen])
            weights = self._weights(start, fit)
            after = self._errors([np.concatenate([piece.costs(fit) for piece in batch]) for batch in pieces])
        else:
            weights, after = unchanged, self.before
        weights = replace(weights, extra=dict.fromkeys(self.extra_names, 0.0) | weights.extra)
        if not self.has_acoustic_costs:
            weights = replace(weights, acoustic_scale=0.0)
        expected = 100 * (self.before.errors - saved) / max(self.before.words, 1)
        result = Tuned(context, chosen, self.before, after, expected)
        return replace(model, tuned=model.tuned | {context: weights}), result

    def _learner(self, pieces: list[Minibatch], start: Weights) -> Learner:
        in_nats = np.ones(len(pieces[0].terms), bool)
        in_nats[:2] = in_nats[len(TERMS) :][: len(self.extra_names)] = False  # the input's costs come on any scale
        return Learner(pieces, len(self.references.spoken.words) + 1, self._in_nats(start), in_nats)

    def _expanded(self) -> Iterator[tuple[_Batch, Expansion]]:
        return zip(self.batches, self.expansions, strict=True)

    def _folds(self) -> np.ndarray:
        """For each row of the corpus: by conversation, or where those are too few by stretches of time."""
        schedule = self.conversations.schedule
        if len(self.counts) >= FOLDS:
            return np.searchsorted(sorted(self.counts), schedule.conversation) % FOLDS
        return schedule.place * FOLDS // np.array([len(rows) for rows in schedule.rows])[schedule.conversation]

    def _examples(self, model: Model) -> Iterator[Example]:
        """The first pass as context, and the references as what was said."""
        place = self.conversations.schedule.place
        for conversation, parts in self.counts.items():
            rows = np.concatenate([part.rows for part in parts])
            now, first = np.unique(place[rows], return_index=True)
            said = self.references.spoken.take(rows[first])
            queries = Queries.of_sentences(said.ids, said.offsets, model.mixture.end)
            yield Example(self.conversations.timeline(conversation, parts), now, queries)

    def _pieces(
        self, batch: _Batch, expansion: Expansion, terms: Terms, start: Weights, risks: ArcRisks
    ) -> Iterator[Minibatch]:
        lattices, arc, word = expansion.lattices, expansion.query_arc, batch.tokenised.word[expansion.origin]
        plain = len(TERMS) + len(self.extra_names)
        matrix = np.zeros((plain + len(terms.features), len(word)), np.float32)  # TERMS, extra costs, features
        matrix[0], matrix[1], matrix[5] = lattices.acoustic, lattices.graph, word > EPSILON
        matrix[[[2], [3], [4], [6]], arc] = -terms.old, terms.base, terms.conversation, terms.floor
        matrix[len(TERMS) : plain] = batch.tokenised.extra[expansion.origin].T
        matrix[plain:, arc] = terms.features
        cost = self._in_nats(start) @ matrix[: len(TERMS)]
        risk = risks(lattices, cost, word)
        token_arc = arc if terms.token_query is None else arc[terms.token_query]
        token = terms.token % (len(self.references.spoken.words) + 1)
        for part in runs(np.diff(lattices.arc_offsets), PIECE_ARCS):
            some, arcs = lattices.between(part[0], part[-1] + 1)
            tokens = slice(*token_arc.searchsorted([arcs.start, arcs.stop]))
            fold = self.fold[batch.rows[part]]
            own_terms, own_arcs = matrix[:, arcs].copy(), token_arc[tokens] - arcs.start
            yield Minibatch(some, cost[arcs], own_terms, token[tokens], own_arcs, risk[arcs], fold)

    def _in_nats(self, weights: Weights) -> np.ndarray:
        return self.calibration.scale * np.array([getattr(weights, term) for term in TERMS])

    def _weights(self, start: Weights, fit: Fit) -> Weights:
        """The fit is in nats. A common factor changes no ranking, and is chosen to suit the acoustic scale."""
        if not len(fit.weights):
            return start
        plain, fitted = len(TERMS) + len(self.extra_names), fit.weights.astype(float)
        fitted[: len(TERMS)] += self._in_nats(start)
        unit = 1 / self.calibration.scale
        if fitted[0] > 0 and self.has_acoustic_costs:
            unit = self.output_scale / fitted[0]
        fitted *= unit
        return replace(
            start,
            **dict(zip(TERMS, fitted.tolist(), strict=False)),
            extra=dict(zip(self.extra_names, fitted[len(TERMS) : plain].tolist(), strict=True)),
            features=fitted[plain:].astype(np.float32) if len(fitted) > plain else None,
            word_bias=None if fit.bias is None else (fit.bias * unit).astype(np.float32),
        )

    def _errors(self, costs: list[np.ndarray]) -> ErrorCounts:
        best: list[str] = []
        for (batch, expansion), cost in zip(self._expanded(), costs, strict=True):
            paths = words_on(*best_paths(expansion.lattices, cost), expansion.lattices.label, batch.symbols)
            best += map(sentence, paths)
        return self.references.errors(self.rows, best)
