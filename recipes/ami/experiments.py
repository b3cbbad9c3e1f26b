"""The paper's experiments, each on one split of a corpus. All training and scoring is the package's own."""

from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ProcessPoolExecutor
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError
from rescorer.lm.act_schemes import PositionActs
from rescorer.lm.components import SmoothedCounts
from rescorer.lm.examples import Example
from rescorer.lm.fitting import fit_weights
from rescorer.lm.pieces import in_pieces, train_pieces
from rescorer.lm.roller.fitting import flat_prior
from rescorer.lm.state import ConversationState
from rescorer.lm.timeline import Timeline
from rescorer.lm.vocabulary import unified
from rescorer.model.held_out import hold_out
from rescorer.model.influence import fitted_weights
from rescorer.model.model import Model
from rescorer.model.perplexity import likelihood
from rescorer.model.training import Options, train
from rescorer.ngram.backoff import BackoffLM
from rescorer.ngram.kneser_ney import estimate
from rescorer.progress import progress
from rescorer.queries import Queries

Key = TypeVar("Key", bound=Hashable)

PAPER = Options(order=1, tau=300, beta=1e-8, border=3, noise=0, sentence_ends=False, contexts=("past",))
FOUR_GRAM = replace(PAPER, order=4, sentence_ends=True)
KINDS = ("cc", "i", "cc1", "cc2", "i1", "i2", "i3")
ACT_KINDS = KINDS[2:]
ACCURACIES = (60, 70, 80, 90, 100)
RUNS = 10


@dataclass(frozen=True)
class Split:
    """Every `folds`-th conversation is for testing. A tenth of the others fits the weights, and the rest is counted."""

    corpus: Corpus
    folds: int
    fold: int
    options: Options = PAPER
    pieces: int | None = None
    by_end: bool = False  # order utterances as they end, like `ppl`; the paper orders them as they start

    def __post_init__(self) -> None:
        if (count := len(self.corpus.conversations())) < self.folds:
            raise InputError(f"{self.folds} folds need as many conversations, and the corpus has {count}")

    @cached_property
    def parts(self) -> tuple[Corpus, Corpus, Corpus]:
        """Those for counts, for weights and for testing."""
        corpus, conversations = self.corpus, self.corpus.conversations()
        tested = np.zeros(len(corpus), bool)
        tested[np.concatenate(conversations[self.fold :: self.folds])] = True
        text = corpus.transcripts
        if self.pieces:
            text = in_pieces(text, train_pieces(text.take(np.flatnonzero(~tested)), self.pieces))
        corpus = replace(corpus, text=text if self.pieces else unified(text))
        original = corpus.originals() == np.arange(len(corpus))
        if not self.by_end:  # without times, utterances keep the corpus's order, which is by start
            corpus = replace(corpus, start=np.full(len(corpus), np.nan), end=np.full(len(corpus), np.nan))
        training, test = (corpus.take(np.flatnonzero(original & rows)) for rows in (~tested, tested))
        return *hold_out(training), test

    @property
    def test(self) -> Corpus:
        return self.parts[2]

    @cached_property
    def base(self) -> BackoffLM:
        """Its vocabulary is the whole corpus's, so that every test word is scored."""
        text = self.parts[0].transcripts
        return estimate(text, self.options.order, text.words)

    def train(self, kind: str, **changes: Any) -> Model:
        return train(self.parts[0], self.parts[1], replace(self.options, kind=kind, **changes), self.base)

    def perplexity(self, model: Model) -> float:
        result = likelihood(model, self.test).summary()
        if not result["tokens"]:
            raise InputError(f"the test conversations of fold {self.fold + 1} have no words; leave them out")
        return result["perplexity"]


def seven_models(split: Split) -> dict[str, float]:
    """Table 5, and the base LM alone."""
    return {kind: split.perplexity(split.train(kind)) for kind in ("base", *KINDS)}


def open_items(split: Split) -> dict[str, float]:
    """I3 with the paper's border, with one chosen on held-out data, and with clustered acts.

    Clusters go by the previous word, so a plain bigram is measured beside them.
    """
    counted = split.parts[0]
    bigram = estimate(counted.transcripts, 2, split.base.words)
    auto, clustered = split.train("i3", border=None), split.train("i3", acts="clusters")
    return {
        "i3": split.perplexity(split.train("i3")),
        "auto": split.perplexity(auto),
        "border": auto.mixture.acts.position,
        "clusters": split.perplexity(clustered),
        "acts": clustered.mixture.acts.count,
        "bigram": split.perplexity(train(counted, None, replace(split.options, kind="base"), bigram)),
    }


def simulated_accuracy(split: Split, kind: str) -> dict[int, float]:
    """A row of Table 1. The past's acts are known; only that of the utterance being predicted may be wrong.

    So an utterance's cost depends on no other's draw, and a run needs one pass with wrong acts for all accuracies.
    """
    model = split.train(kind, acts="labels")
    labels, random = len(model.labels or ()), np.random.default_rng(0)
    costs, words = np.zeros((RUNS, len(ACCURACIES))), 0
    for timeline, said in _transcripts(model, split.test):
        state, true = ConversationState(model.mixture, "past", timeline), timeline.who["label"]
        right, words = _costs_expecting(state, said, true), words + len(said.word)
        for run in costs:
            wrong = _costs_expecting(state, said, (true + random.integers(1, labels, len(true))) % labels)
            draw = 100 * random.random(len(true))
            run += [np.where(draw < accuracy, right, wrong).sum() for accuracy in ACCURACIES]
    return dict(zip(ACCURACIES, np.exp(costs / words).mean(axis=0).tolist(), strict=True))


def turn_words(split: Split) -> dict[str, list[float]]:
    """Tables 3 and 4: each word's percentage of the training meetings' `start` act, and of their `rest` act."""
    model, acts = split.train("base"), PositionActs(split.options.border or 0)
    counts = np.zeros((len(split.base.words), acts.count))
    for corpus in split.parts[:2]:
        for timeline, said in _transcripts(model, corpus):
            act = acts.of_tokens(timeline.counts, timeline.turns(np.arange(len(timeline)), 1))
            np.add.at(counts, (said.word, act), 1)
    return dict(zip(split.base.words, (100 * counts / counts.sum(axis=0)).tolist(), strict=True))


def weightings(split: Split, kind: str) -> dict[str, float]:
    """One model under several readings of "MAP estimation", and with one change to its caches."""
    model = split.train(kind)
    mixture = model.mixture

    def perplexity(**changes: Any) -> float:
        return split.perplexity(replace(model, mixture=replace(mixture, **changes)))

    examples = [Example(each, np.arange(len(each)), said) for each, said in _transcripts(model, split.parts[1])]
    components = tuple(
        replace(each, strengths=(30.0,), to_uniform=False) if isinstance(each, SmoothedCounts) else each
        for each in mixture.components
    )
    smoothed = fit_weights(replace(mixture, components=components), "past", examples, np.random.default_rng(0))
    return {
        "flat": perplexity(weightings={"past": flat_prior(mixture, 10)}),
        "fixed": perplexity(weightings={"past": replace(mixture.weightings["past"], strength=np.inf)}),
        "learned": perplexity(),
        "smoothed": perplexity(components=components, weightings=smoothed.weightings),
        "hindsight": _in_hindsight(model, split.test),
    }


def run_all(tasks: dict[Key, Callable[[], Any]], jobs: int) -> dict[Key, Any]:
    with ProcessPoolExecutor(jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        futures = {key: pool.submit(task) for key, task in tasks.items()}
        try:
            return {key: future.result() for key, future in progress(futures.items(), "experiments")}
        finally:
            pool.shutdown(cancel_futures=True)


def _transcripts(model: Model, corpus: Corpus) -> Iterator[tuple[Timeline, Queries]]:
    return model.schedule(corpus).transcripts(model.tokens(corpus.transcripts), model.mixture.end)


def _costs_expecting(state: ConversationState, said: Queries, label: np.ndarray) -> np.ndarray:
    """Of each utterance, if it is taken to be of this act. The state's counts and weights stay as they are."""
    misled = copy(state)
    misled.turns = replace(state.turns, label=label)
    probability = misled.score(np.arange(len(label)), said).probability
    return np.bincount(said.utterance[said.history], -np.log(probability), len(label))


def _in_hindsight(model: Model, corpus: Corpus) -> float:
    """The perplexity under weights fitted on the very words that are scored. That is no prediction."""
    cost, words = 0.0, 0
    for timeline, said in _transcripts(model, corpus):
        state = ConversationState(model.mixture, "past", timeline)
        seen = state.observe(np.arange(len(timeline)), said)
        owner = timeline.who["speaker"][said.utterance[said.history]] * state.columns.per_speaker
        probabilities = model.mixture.probabilities(seen, state.columns)
        for components in (probabilities[owner == each] for each in np.unique(owner)):
            cost -= np.log(components @ fitted_weights(components, np.full(components.shape[1], 1e-3))).sum()
        words += len(owner)
    return float(np.exp(cost / words))
