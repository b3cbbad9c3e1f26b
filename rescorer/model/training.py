"""From transcripts to a model."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError
from rescorer.lm.act_clustering import cluster_acts
from rescorer.lm.act_schemes import Acts, LabelActs, PositionActs
from rescorer.lm.config import CACHES, CONTEXTS, Context, ModelConfig
from rescorer.lm.fitting import Example, HeldOut, fit_weights, flat_prior, misheard
from rescorer.lm.mixture import Mixture
from rescorer.lm.neural import CONTEXT_WORDS, NeuralLM
from rescorer.lm.ngram_index import HIGHEST_ORDER
from rescorer.lm.roller.act_words import ActWords
from rescorer.lm.schedule import Schedule
from rescorer.lm.timeline import LONGEST_TURN, ExpectedCounts, TurnFeatures
from rescorer.lm.tokeniser import unified
from rescorer.model.held_out import check_unseen, hold_out, sample
from rescorer.model.model import Model
from rescorer.ngram.backoff import BackoffLM
from rescorer.ngram.kneser_ney import estimate
from rescorer.progress import progress
from rescorer.queries import Queries
from rescorer.text import Text

if TYPE_CHECKING:
    from rescorer.acts.tagger import Tagger

log = logging.getLogger(__name__)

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
    epochs: int = 10  # of the embedding component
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
    embedding: NeuralLM | None = None,
) -> Model:
    """Without `base`, a Kneser-Ney LM is estimated. Without `dev`, conversations are held out of `corpus`.

    `embedding` spares training that component again; it must come from a model with the same base LM and labels.
    """
    for name, each in (("training", corpus), ("dev", dev)):
        if each is not None and not len(each.transcripts.ids):
            raise InputError(f"the {name} corpus has no words; give transcripts")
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
    held_out = sample(held_out, random)
    examples = [
        Example(misheard(timeline, options.noise, model.mixture.end, random), np.arange(len(timeline)), said)
        for timeline, said in Schedule.of(held_out, labels).transcripts(
            model.tokens(held_out.transcripts), model.mixture.end
        )
    ]
    text = _TrainingText(model, fitted_on, labels)
    schemes = _act_schemes(options, config, text, labels, tagger)
    if config.gated:
        mixture = _gated(replace(model.mixture, embedding=embedding), options, text, schemes, examples, random)
    else:
        mixture = _paper(model.mixture, options, text, schemes, examples)
    for context in progress(options.contexts, "fitting the mixture weights"):
        mixture = fit_weights(mixture, context, examples, random)
    if base is None and dev is None:  # the weights are fitted, so the held-out text may now count, too
        mixture = _with_base(mixture, _estimate(corpus.transcripts, options.order, pieces, corpus.transcripts))
    return replace(model, mixture=mixture)


def influence_mixture(base: BackoffLM) -> Mixture:
    """The paper's model I over a base LM, with a prior to start from."""
    mixture = Mixture(
        ModelConfig("i", CACHES["i"], 1, PAPER_TAU), base, PositionActs(0), strengths=np.full((1, 2), 10.0)
    )
    return replace(mixture, priors={"past": flat_prior(mixture, 100)})


def _config(options: Options) -> ModelConfig:
    caches = CACHES[options.kind]
    if options.kind == "full":
        dropped = {"acts": lambda c: c.by_act, "own_words": lambda c: c.speakers == "utterance"}
        caches = tuple(c for c in caches if not any(dropped[part](c) for part in options.without if part in dropped))
    elif set(options.without) & {"acts", "influence", "embedding"}:
        raise InputError(f"--kind {options.kind} has no such part to leave out; choose another kind")
    order = 1 if "ngram_caches" in options.without else min(options.order, HIGHEST_ORDER)
    tau = options.tau or (FULL_TAU if options.kind == "full" else PAPER_TAU if options.order == 1 else TAUS[-2])
    return ModelConfig(
        options.kind, caches, order, tau, options.beta, "own_words" not in options.without, options.sentence_ends
    )


def _estimate(text: Text, order: int, pieces: bytes | None, vocabulary: Text | None = None) -> BackoffLM:
    """Texts with the same `vocabulary` give LMs with the same word ids."""
    if pieces is not None:
        from rescorer.lm.pieces import in_pieces

        text = in_pieces(text, pieces)
    else:
        text = unified(text, vocabulary)
    return estimate(text, order, text.words)


def _with_base(mixture: Mixture, base: BackoffLM) -> Mixture:
    assert base.words == mixture.base.words
    return replace(mixture, base=base, influence=mixture.influence and replace(mixture.influence, base=base))


class _TrainingText:
    """All training utterances, one after the other, each with its situation."""

    def __init__(self, model: Model, corpus: Corpus, labels: list[str] | None) -> None:
        end = model.mixture.end
        timelines = [each for each, _ in Schedule.of(corpus, labels).transcripts(model.tokens(corpus.transcripts), end)]
        self.vocabulary = model.mixture.base.words
        self.heard = ExpectedCounts.join([each.heard for each in timelines])
        self.turns = TurnFeatures.join([each.turns(np.arange(len(each)), CONTEXT_WORDS, True) for each in timelines])
        self.sentences = Queries.of_sentences(self.heard.words, self.heard.first_word, end)


def _act_schemes(
    options: Options, config: ModelConfig, text: _TrainingText, labels: list[str] | None, tagger: "Tagger | None"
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
        return [PredictedActs(tagger, text.vocabulary)]
    if options.acts == "clusters":
        found = list(
            cluster_acts(text.sentences, text.turns, len(text.vocabulary), options.clusters or MOST_CLUSTERS).values()
        )
        return [*found[-1:]] if options.clusters else [*found]
    if options.border is not None and not 0 < options.border <= LONGEST_TURN:
        raise InputError(f"the border must be from 1 to {LONGEST_TURN} words")
    return [PositionActs(border) for border in (BORDERS if options.border is None else [options.border])]


def _gated(
    mixture: Mixture, options: Options, text: _TrainingText, schemes: list[Acts], examples: list[Example],
    random: np.random.Generator,
) -> Mixture:  # fmt: skip
    acts = schemes[0]
    if len(schemes) > 1:  # a gate for each would take too long, so two plain caches stand in
        config = replace(mixture.config, kind="cc", caches=CACHES["cc2"], order=1)
        plain = replace(mixture, config=config, embedding=None, strengths=np.full((1, 2), 30.0))
        acts = _likeliest((replace(plain, acts=each) for each in schemes), examples).acts
    mixture = replace(mixture, acts=acts, strengths=np.full((mixture.config.order, 2), 1e-6))
    if "influence" not in options.without:
        mixture = replace(mixture, influence=fit_weights(influence_mixture(mixture.base), "past", examples, random))
    if "embedding" not in options.without and not mixture.embedding:
        from rescorer.lm.neural_training import train_neural_lm

        labels = mixture.acts.count if isinstance(mixture.acts, LabelActs) else 0
        mixture = replace(
            mixture,
            embedding=train_neural_lm(text.sentences, text.turns, mixture.base, labels, options.epochs, random),
        )
    return mixture


def _paper(
    mixture: Mixture, options: Options, text: _TrainingText, schemes: list[Acts], examples: list[Example]
) -> Mixture:
    """Choose the acts, then the smoothing, then tau, each by the likelihood of the held-out words."""
    config = mixture.config
    if options.order > 1:
        mixture = replace(mixture, strengths=np.array([[30.0, 30], [10, 30], [3, 10]])[: config.order])

    def with_acts(acts: Acts) -> Mixture:
        if not config.has_act_words:
            return replace(mixture, acts=acts)
        token_act = acts.of_tokens(text.heard, text.turns)
        return replace(
            mixture, acts=acts, act_words=ActWords.estimate(text.heard.trigram, token_act, acts.count, config.order)
        )

    mixture = _likeliest(map(with_acts, schemes), examples) if len(schemes) > 1 else with_acts(schemes[0])
    if options.order > 1:
        held_out = HeldOut(mixture, "past", examples)
        mixture = replace(held_out.fit_smoothing(held_out.fit_mean(mixture))[0], priors={})
        if options.tau is None:
            mixture = _likeliest((replace(mixture, config=replace(config, tau=tau)) for tau in TAUS), examples)
    return mixture


def _likeliest(mixtures: Iterable[Mixture], examples: list[Example]) -> Mixture:
    def cost(mixture: Mixture) -> float:
        held_out = HeldOut(mixture, "past", examples)
        return held_out.cost(mixture, held_out.fit_mean(mixture, rounds=15))

    return min(mixtures, key=cost)
