"""From transcripts to a model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError
from rescorer.lm.act_clustering import cluster_acts
from rescorer.lm.act_schemes import Acts, LabelActs, PositionActs
from rescorer.lm.components import BaseNgram, Caches, Uniform
from rescorer.lm.config import CACHES, CONTEXTS, WITH_ACT_WORDS, Context, ModelConfig
from rescorer.lm.counts import ExpectedCounts
from rescorer.lm.examples import Example
from rescorer.lm.fitting import fit_weights
from rescorer.lm.mixture import Mixture
from rescorer.lm.neural import CONTEXT_WORDS, NeuralLM
from rescorer.lm.ngram_index import HIGHEST_ORDER
from rescorer.lm.roller.act_words import ActWords
from rescorer.lm.roller.fitting import fit_smoothing, flat_prior, likeliest
from rescorer.lm.schedule import Schedule
from rescorer.lm.training_text import TrainingText
from rescorer.lm.turns import LONGEST_TURN
from rescorer.lm.vocabulary import unified
from rescorer.model.held_out import check_unseen, examples_of, hold_out
from rescorer.model.model import Model
from rescorer.ngram.backoff import BackoffLM
from rescorer.ngram.kneser_ney import estimate
from rescorer.progress import progress
from rescorer.text import Text

if TYPE_CHECKING:
    from rescorer.acts.tagger import Tagger

PAPER_TAU, FULL_TAU = 300, 6000
TAUS = (100, 300, 1000, 3000, 6000)
BORDERS = (1, 2, 3, 4, 6, 8)
MOST_CLUSTERS = 128
PARTS = ("acts", "influence", "embedding", "ngram_caches", "own_words")  # that a model can be trained without


@dataclass(frozen=True)
class Options:
    kind: str = "full"
    order: int = 4
    acts: str = "position"  # position, clusters, labels or predicted
    border: int | None = 3  # None: chosen on the held-out conversations
    clusters: int | None = None  # None: likewise
    tau: int | None = None  # None: the paper's for its unigram models, and otherwise chosen likewise
    beta: float = 1e-8
    epochs: int = 7  # of the neural LM
    noise: float = 0.15  # the share of the context's words that is replaced while weights are fitted
    without: tuple[str, ...] = ()  # of PARTS
    sentence_ends: bool = True
    contexts: tuple[Context, ...] = CONTEXTS
    seed: int = 0


def train(
    corpus: Corpus,
    dev: Corpus | None = None,
    options: Options = Options(),  # noqa: B008 (frozen)
    base: BackoffLM | None = None,
    pieces: bytes | None = None,
    tagger: "Tagger | None" = None,
    neural: NeuralLM | None = None,
    start: Model | None = None,
) -> Model:
    """Without `base`, a Kneser-Ney LM is estimated. Without `dev`, conversations are held out of `corpus`.

    `neural` spares training that component again; it must come from a model with the same base LM and labels.
    With `start`, that model is adapted to the corpus, and keeps its design.
    """
    for name, each in (("training", corpus), ("dev", dev)):
        if each is not None and not len(each.transcripts.ids):
            raise InputError(f"the {name} corpus has no words; give transcripts")
    if start is not None:
        from rescorer.model.adaptation import adapt

        _refuse_design(options, pieces, tagger)
        return adapt(start, corpus, dev, base, options.epochs, options.noise, np.random.default_rng(options.seed))
    config = _config(options)
    if options.kind == "base":
        mixture = Mixture(config, base or _estimate(corpus.transcripts, options.order, pieces), PositionActs(0))
        return Model(mixture, base is not None, pieces)

    fitted_on, held_out = (corpus, dev) if dev is not None else hold_out(corpus)
    labels = None
    if options.acts == "labels" and config.has_acts:
        names = [corpus.act.names[i] for i in np.unique(corpus.act.ids)] if corpus.act else []
        labels = sorted({name.casefold() for name in names})
    lm = base or _estimate(fitted_on.transcripts, options.order, pieces, corpus.transcripts)
    model = Model(Mixture(config, lm, PositionActs(0)), base is not None, pieces)
    check_unseen(model, fitted_on, held_out, given=dev is not None)

    random = np.random.default_rng(options.seed)
    examples = examples_of(model, held_out, labels, options.noise, random)
    text = TrainingText(Schedule.of(fitted_on, labels), model.tokens(fitted_on.transcripts), model.mixture.end)
    schemes = _act_schemes(options, config, text, labels, tagger)
    if options.kind == "full":
        mixture = _full(model.mixture, options, text, schemes, examples, neural, random)
    else:
        mixture = _paper(model.mixture, options, text, schemes, examples)
    for context in progress(options.contexts, "fitting the mixture weights"):
        mixture = fit_weights(mixture, context, examples, random)
    if base is None and dev is None:  # the weights are fitted, so the held-out text may now count, too
        mixture = with_base(mixture, _estimate(corpus.transcripts, options.order, pieces, corpus.transcripts))
    return replace(model, mixture=mixture)


def influence_mixture(base: BackoffLM) -> Mixture:
    """The paper's model I over a base LM, with a prior to start from."""
    components = BaseNgram(), Uniform(), Caches((10.0,), to_uniform=False)
    mixture = Mixture(ModelConfig("i", CACHES["i"], 1, PAPER_TAU), base, PositionActs(0), components)
    return replace(mixture, weightings={"past": flat_prior(mixture, 100)})


def _refuse_design(options: Options, pieces: bytes | None, tagger: "Tagger | None") -> None:
    usual = Options(epochs=options.epochs, noise=options.noise, seed=options.seed)
    given = {"pieces": pieces, "tagger": tagger} | {
        name: value != vars(usual)[name] for name, value in vars(options).items()
    }
    if name := next((name for name, is_given in given.items() if is_given), None):
        raise InputError(f"--from keeps the design of its model, so --{name} has no use; leave one of them out")


def _config(options: Options) -> ModelConfig:
    caches = CACHES[options.kind]
    if options.kind == "full":
        dropped = {"acts": lambda c: c.by_act, "own_words": lambda c: c.speakers == "utterance"}
        caches = tuple(c for c in caches if not any(dropped[part](c) for part in options.without if part in dropped))
    elif set(options.without) & {"acts", "influence", "embedding"}:
        raise InputError(f"--kind {options.kind} has no such part to leave out; choose another kind")
    order = 1 if "ngram_caches" in options.without else min(options.order, HIGHEST_ORDER)
    tau = options.tau or (FULL_TAU if options.kind == "full" else PAPER_TAU if options.order == 1 else TAUS[-2])
    return ModelConfig(options.kind, caches, order, tau, "own_words" not in options.without, options.sentence_ends)


def _estimate(text: Text, order: int, pieces: bytes | None, vocabulary: Text | None = None) -> BackoffLM:
    """Texts with the same `vocabulary` give LMs with the same word ids."""
    if pieces is not None:
        from rescorer.lm.pieces import in_pieces

        text = in_pieces(text, pieces)
    else:
        text = unified(text, vocabulary)
    return estimate(text, order, text.words)


def with_base(mixture: Mixture, base: BackoffLM) -> Mixture:
    assert base.words == mixture.base.words
    return replace(mixture, base=base, influence=mixture.influence and replace(mixture.influence, base=base))


def _act_schemes(
    options: Options, config: ModelConfig, text: TrainingText, labels: list[str] | None, tagger: "Tagger | None"
) -> list[Acts]:
    """The schemes to choose from."""
    if not config.has_acts:
        return [PositionActs(0)]
    if labels is not None:
        return [LabelActs(labels)]
    if options.acts == "predicted":
        from rescorer.lm.predicted_acts import PredictedActs

        if tagger is None:
            raise InputError("--acts predicted needs a tagger; make one with `rescorer acts train`, and give --tagger")
        return [PredictedActs(tagger, text.tokens.words)]
    if options.acts == "clusters":
        found = list(cluster_acts(text, options.clusters or MOST_CLUSTERS).values())
        return [*found[-1:]] if options.clusters else [*found]
    if options.border is not None and not 0 < options.border <= LONGEST_TURN:
        raise InputError(f"the border must be from 1 to {LONGEST_TURN} words")
    return [PositionActs(border) for border in (BORDERS if options.border is None else [options.border])]


def _full(
    mixture: Mixture, options: Options, text: TrainingText, schemes: list[Acts], examples: list[Example],
    neural: NeuralLM | None, random: np.random.Generator,
) -> Mixture:  # fmt: skip
    acts, base, influence = schemes[0], mixture.base, None
    if len(schemes) > 1:  # a gate for each would take too long, so two plain caches stand in
        config = replace(mixture.config, kind="cc", caches=CACHES["cc2"], order=1)
        plain = BaseNgram(), Uniform(), Caches((30.0,), to_uniform=False)
        acts = likeliest((Mixture(config, base, each, plain) for each in schemes), examples).acts
    if "influence" not in options.without:
        influence = fit_weights(influence_mixture(base), "past", examples, random)
    if "embedding" not in options.without and not neural:
        from rescorer.lm.neural_training import train_neural_lm, untrained

        start = untrained(text, base, acts.count if isinstance(acts, LabelActs) else 0, random)
        neural = train_neural_lm(start, text, base, options.epochs, random)
    caches = Caches((1e-6,) * mixture.config.order, to_uniform=False)  # the gate, not smoothing, discounts thin counts
    return Mixture(mixture.config, base, acts, (BaseNgram(), neural or Uniform(), caches), influence=influence)


def _paper(
    mixture: Mixture, options: Options, text: TrainingText, schemes: list[Acts], examples: list[Example]
) -> Mixture:
    """Choose the acts, then the smoothing, then tau, each by the likelihood of the held-out words."""
    config, is_unigram = mixture.config, options.order == 1
    additive = (options.beta * mixture.vocabulary_size,)
    of_caches, of_acts = (additive if is_unigram else each[: config.order] for each in ((30, 10, 3), (30, 30, 10)))

    def with_acts(acts: Acts) -> Mixture:
        components = [BaseNgram(), Uniform(), Caches(of_caches, is_unigram)]
        if config.kind in WITH_ACT_WORDS:
            components.append(ActWords.estimate(_tokens_by_act(text, acts), acts.count, of_acts, is_unigram))
        return replace(mixture, acts=acts, components=tuple(components))

    chosen = likeliest(map(with_acts, schemes), examples) if len(schemes) > 1 else with_acts(schemes[0])
    if not is_unigram:
        chosen = fit_smoothing(chosen, examples)
        if options.tau is None:
            chosen = likeliest((replace(chosen, config=replace(config, tau=tau)) for tau in TAUS), examples)
    return chosen


def _tokens_by_act(text: TrainingText, acts: Acts) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for sentences, turns in text.pieces(CONTEXT_WORDS):
        words = sentences.last[sentences.parent >= 0]
        offsets = sentences.first_history - np.arange(len(sentences) + 1)
        counts = ExpectedCounts.of_queries(sentences, np.ones(len(sentences.word)), words, offsets)
        yield counts.trigram, acts.of_tokens(counts, turns)
