"""Tuning a model on a real decode: the mixture weights on its first pass, and the terms' weights for word errors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError
from rescorer.formats.best_hypotheses import best_sentences
from rescorer.formats.decodes import Decode
from rescorer.lm.config import CONTEXTS, Context
from rescorer.lm.examples import Example
from rescorer.lm.fitting import fit_weights
from rescorer.metrics.scoring_rules import ScoringRules
from rescorer.metrics.wer import ErrorCounts
from rescorer.model.model import Model
from rescorer.model.weights import PENALTY, Weights, is_near
from rescorer.ngram.backoff import BackoffLM
from rescorer.progress import progress
from rescorer.queries import Queries
from rescorer.rescoring.calibration import calibrate, clearly_fewer
from rescorer.rescoring.conversations import Conversations, Counts, States, gather
from rescorer.rescoring.defaults import default_weights
from rescorer.rescoring.mwer import Fit, Learner, Minibatch
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.passes import prepare
from rescorer.rescoring.references import ArcRisks, References
from rescorer.rescoring.rescorer import Rescorer
from rescorer.rescoring.second_pass import Rivals, SecondPass, first_pass_text, weigh
from rescorer.rescoring.second_pass_tuning import fit_second_pass, rival_minibatches, starting_weights
from rescorer.rescoring.spool import Spool
from rescorer.rescoring.term_matrix import TermMatrix
from rescorer.terms.base import Term
from rescorer.terms.pretrained import PretrainedLm
from rescorer.terms.tokenising import TokenisedLattices
from rescorer.text import Text

FOLDS = 3
MOST_MIXTURE_WORDS = 200_000  # that the mixture weights are refitted on; they are few, and more would cost memory
UNCHANGED = "the input's ranking"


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
    terms: Sequence[Term] = (),
    pretrained_lm: PretrainedLm | None = None,
) -> tuple[Model, list[Tuned]]:
    """`corpus` has the references. An `acoustic_scale` is held fixed. `terms` are tuned beside the model's own.

    The model's own weights are the same with a `pretrained_lm` as without, so they serve where that is left out.
    """
    options = RescoreOptions(acoustic_scale=acoustic_scale, terms=tuple(terms), pretrained_lm=pretrained_lm)
    tuner, results = _Tuner(model, corpus, decode, old_lm, rules or ScoringRules(), options), []
    for context in progress(contexts, "tuning"):
        model, result = tuner.tune(model, context, word_weights, np.random.default_rng(seed))
        results.append(result)
    return model, results


def _choose(learner: Learner, choices: dict[str, tuple[int, bool]], to_input: np.ndarray) -> tuple[str, float]:
    """From the simplest up, each choice must beat the best so far on conversations that it was not fitted on.

    `to_input` leads from the starting weights to the input's own ranking. Also gives the errors saved against that.
    """
    unchanged = np.concatenate([each.errors(each.costs(Fit(to_input))) for each in learner.minibatches])
    chosen, least = UNCHANGED, unchanged
    for name, (rows, biases) in choices.items():
        errors = learner.cross_validate(rows, biases)
        if clearly_fewer(errors, least, margin=1.0 if least is unchanged else 0.5):
            chosen, least = name, errors
    return chosen, float((unchanged - least).sum())


class _Tuner:
    def __init__(
        self, model: Model, corpus: Corpus, decode: Decode, old_lm: BackoffLM | None, rules: ScoringRules,
        options: RescoreOptions,
    ) -> None:  # fmt: skip
        self.old_lm, self.options, self.extra_names = old_lm, options, decode.extra_names
        self.second = options.pretrained_lm and SecondPass(options.pretrained_lm)
        self.conversations, self.kind = Conversations(model, corpus), prepare(model, corpus, decode, options).kind
        usual_scale = self.kind.acoustic_scale
        self.calibration = self.kind.calibration
        rescorer = self._rescorer(model, "none")
        self.batches = [
            _Batch(
                self.conversations.rows(each.keys), rescorer.read(each.lattices, each.symbols, each.extra), each.symbols
            )
            for part in range(1, decode.parts + 1)
            for each in decode.batches(part)
        ]
        if not any(len(batch.tokenised.word) for batch in self.batches):
            raise InputError(f"{decode.name}: there are no hypotheses to tune on")
        self.rows = np.concatenate([batch.rows for batch in self.batches])
        self.has_acoustic_costs = any(batch.tokenised.lattices.acoustic.any() for batch in self.batches)
        rules = rules.suited_to(corpus.transcripts, Text.from_rows(map(str.split, self._input_best())))
        self.references = References(model, corpus, rules)
        self.risks: list[ArcRisks] = [self.references.risks(batch.tokenised, batch.rows) for batch in self.batches]
        self.calibration = calibrate(
            [
                (batch.tokenised, partial(risks, batch.tokenised.lattices, word=batch.tokenised.word))
                for batch, risks in zip(self.batches, self.risks, strict=True)
            ],
            self.calibration,
            options.acoustic_scale is None and self.has_acoustic_costs,
        )
        # Scoring scripts try acoustic scales near the usual one, so the output is made to suit that, if it is apt.
        best_scale = self.calibration.acoustic_scale
        self.output_scale = usual_scale if is_near(best_scale / usual_scale) else best_scale
        rescorer = self._rescorer(model, "none")
        self.counts = gather(self._first_pass(rescorer, batch) for batch in self.batches)
        self.fold = self._folds()
        self.before = self.references.errors(self.rows, self._input_best())

    def tune(
        self, model: Model, context: Context, word_weights: bool, random: np.random.Generator
    ) -> tuple[Model, Tuned]:
        if model.mixture.config.caches:
            model = replace(model, mixture=fit_weights(model.mixture, context, list(self._examples(model)), random))
        rescorer = self._rescorer(model, context)
        matrix, start = TermMatrix(rescorer), rescorer.weights
        unchanged = Weights(self.calibration, self.calibration.acoustic_scale, {PENALTY: self.calibration.penalty})
        with Spool.file() as file:
            minibatches = Spool[Minibatch](file)
            states = self.conversations.states(model.mixture, context, self.counts)
            for batch, risks in zip(self.batches, self.risks, strict=True):
                scoring = rescorer.scoring(batch.tokenised, states.placed(batch.rows))
                for minibatch in matrix.minibatches(scoring, risks, self.fold[batch.rows]):
                    minibatches.append(minibatch)
            learner = Learner(minibatches, matrix.biases, matrix.in_nats(start), matrix.rows_in_nats)

            choices = {"default weights": (0, False), "tuned weights": (matrix.plain_rows, False)}
            if word_weights and matrix.biases:
                choices["tuned weights and word weights"] = (len(matrix.rows_in_nats), True)
            chosen, saved = _choose(learner, choices, matrix.in_nats(unchanged) - matrix.in_nats(start))
            fit = learner.fit(*choices[chosen]) if chosen != UNCHANGED else None
        weights, after = unchanged, self.before
        if fit:
            weights = matrix.weights(fit, self.output_scale if self.has_acoustic_costs else None)
            after = self._errors(Rescorer(model, self.old_lm, rescorer.options, weights, self.extra_names), states)
        if self.second:
            rescorer = Rescorer(model, self.old_lm, replace(self.options, context=context), weights, self.extra_names)
            weights, after, also_saved = self._tune_second_pass(self.second, rescorer, states)
            saved += also_saved
        weights = replace(weights, terms=dict.fromkeys(matrix.plain_names, 0.0) | weights.terms, tuned_on=self.kind)
        if not self.has_acoustic_costs:
            weights = replace(weights, acoustic_scale=0.0)
        expected = 100 * (self.before.errors - saved) / max(self.before.words, 1)
        result = Tuned(context, chosen, self.before, after, expected)
        return replace(model, tuned=model.tuned | {context: weights}), result

    def _tune_second_pass(
        self, second: SecondPass, rescorer: Rescorer, states: States
    ) -> tuple[Weights, ErrorCounts, float]:
        """The rescorer's weights with those of this pass, their errors, and the errors saved when cross-validated."""
        weights, found = rescorer.weights, []
        with Spool.file() as file:
            minibatches = Spool[Minibatch](file)
            for batch, risks in zip(self.batches, self.risks, strict=True):
                result = rescorer.rescore(batch.tokenised, states.placed(batch.rows))
                found.append(second.rivals(weights, result, batch.symbols, states.openings(batch.rows, second.lm)))
                for minibatch in rival_minibatches(weights, result, found[-1], risks, self.fold[batch.rows]):
                    minibatches.append(minibatch)
            fitted, saved = fit_second_pass(minibatches, starting_weights(weights, result))
        rescorer.weights = replace(weights, second_pass=fitted)
        return rescorer.weights, self._errors(rescorer, states, found), saved

    def _first_pass(self, rescorer: Rescorer, batch: _Batch) -> list[tuple[int, Counts]]:
        text = first_pass_text(rescorer, batch.tokenised, batch.symbols) if self.second else []
        return self.conversations.split(batch.rows, rescorer.first_pass(batch.tokenised), text)

    def _input_best(self) -> list[str]:
        costs = (batch.tokenised.costs(self.calibration) for batch in self.batches)
        lattices, symbols = [each.tokenised.lattices for each in self.batches], [each.symbols for each in self.batches]
        return list(chain.from_iterable(map(best_sentences, lattices, costs, symbols)))

    def _rescorer(self, model: Model, context: Context) -> Rescorer:
        """With the weights that tuning starts from."""
        start, replaces_an_lm = self.calibration, self.old_lm or self.kind.has_acoustic and self.kind.has_lm
        if replaces_an_lm and is_near(start.acoustic_scale / self.kind.acoustic_scale):
            start = self.kind.calibration  # the best ones were the old LM's
        weights = default_weights(model, self.old_lm is not None, self.kind, start)
        weights = replace(
            weights,
            first_pass=self.calibration,
            terms={term.name: term.weight / self.calibration.scale for term in self.options.terms} | weights.terms,
        )
        options = replace(self.options, context=context, pretrained_lm=None)
        return Rescorer(model, self.old_lm, options, weights, self.extra_names)

    def _folds(self) -> np.ndarray:
        """For each row of the corpus: by conversation, or where those are too few by stretches of time."""
        schedule = self.conversations.schedule
        if len(self.counts) >= FOLDS:
            return np.searchsorted(sorted(self.counts), schedule.conversation) % FOLDS
        return schedule.place * FOLDS // np.array([len(rows) for rows in schedule.rows])[schedule.conversation]

    def _examples(self, model: Model) -> Iterator[Example]:
        """The first pass as context, and the references as what was said."""
        place, spoken = self.conversations.schedule.place, self.references.spoken
        step = 1 + int(spoken.lengths[self.rows].sum()) // MOST_MIXTURE_WORDS
        for conversation, parts in self.counts.items():
            rows = np.concatenate([part.rows for part in parts])
            now, first = np.unique(place[rows], return_index=True)
            said = spoken.take(rows[first[::step]])
            queries = Queries.of_sentences(said.ids, said.offsets, model.mixture.end)
            yield Example(self.conversations.timeline(conversation, parts), now[::step], queries)

    def _errors(self, rescorer: Rescorer, states: States, rivals: Sequence[Rivals] = ()) -> ErrorCounts:
        """Of a real run, bounds and all."""
        best: list[str] = []
        for number, batch in enumerate(self.batches):
            result = rescorer.rescore(batch.tokenised, states.placed(batch.rows))
            rescored = (weigh(rescorer.weights, result, rivals[number]) if rivals else result).rescored
            best += best_sentences(rescored.lattices, rescored.totals, batch.symbols)
        return self.references.errors(self.rows, best)
