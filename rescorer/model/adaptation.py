"""Adapting a trained model to more transcripts, however few."""

import logging
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.conversation.punctuation import strip_punctuation
from rescorer.errors import InputError
from rescorer.lm.act_schemes import Acts, ClusterActs
from rescorer.lm.fitting import fit_weights
from rescorer.lm.neural_adaptation import adapted_neural_lm
from rescorer.lm.spoken import folded, spoken_words
from rescorer.lm.tokeniser import Tokeniser
from rescorer.lm.training_text import TrainingText
from rescorer.model.held_out import check_unseen, examples_of, hold_out
from rescorer.model.model import Model
from rescorer.ngram.backoff import BackoffLM
from rescorer.ngram.interpolation import best_weight, interpolate
from rescorer.ngram.kneser_ney import estimate
from rescorer.progress import progress
from rescorer.queries import START, UNKNOWN, Queries
from rescorer.text import Text

log = logging.getLogger(__name__)

WORDS_FOR_EM, WORDS_FOR_GATES = 2000, 30_000  # held out; gates that are refitted on fewer get worse
MOST_WEIGHT, HALF_WEIGHT_WORDS = 0.25, 5000  # without EM, the new n-grams' weight grows with their text


def adapt(
    start: Model, corpus: Corpus, dev: Corpus | None, base: BackoffLM | None, epochs: int, noise: float,
    random: np.random.Generator,
) -> Model:  # fmt: skip
    """Without `base`, the start's n-gram LM is interpolated with one of the corpus."""
    if start.mixture.config.kind not in ("full", "base"):
        raise InputError(f"--from takes a model of kind full or base, not {start.mixture.config.kind}; train anew")
    fitted_on, held_out = (corpus, dev) if dev is not None else _split(corpus)
    first, spell = start.mixture.base, _speller(start)
    if not len((text := spell(corpus.transcripts)).ids):
        raise InputError("the training corpus has no words; give transcripts")
    if base is None:
        used = [text.words[i] for i in np.unique(text.ids)] + [first.words[first.unk]] * (first.unk >= 0)
        weight = _weight(first, spell(fitted_on.transcripts), None if held_out is None else spell(held_out.transcripts))
        log.info("base LM: the start's, interpolated with the transcripts' n-grams at a weight of %.2g", weight)

    def adapted_to(part: Corpus) -> Model:
        lm = base or interpolate(first, estimate(spell(part.transcripts), first.order, used), weight)
        return _on_base(start, lm, base is not None or start.base_supplied, part, epochs, random)

    if held_out is None or len(held_out.transcripts.ids) < WORDS_FOR_GATES or not start.mixture.weightings:
        return adapted_to(corpus)
    model = adapted_to(fitted_on)
    check_unseen(model, fitted_on, held_out, given=dev is not None)
    mixture, examples = model.mixture, examples_of(model, held_out, model.labels, noise, random)
    for context in progress(list(mixture.weightings), "fitting the mixture weights"):
        mixture = fit_weights(mixture, context, examples, random)
    if dev is None:  # the gates are fitted, so the held-out text may now count, too
        model = adapted_to(corpus)
    return replace(model, mixture=replace(model.mixture, weightings=mixture.weightings))


def _split(corpus: Corpus) -> tuple[Corpus, Corpus | None]:
    """A part of a conversation is not held out: it is far more like the rest than a new conversation will be."""
    lengths = corpus.transcripts.lengths
    spoken = [rows for rows in corpus.conversations() if lengths[rows].any()]
    return hold_out(corpus.take(np.concatenate(spoken))) if len(spoken) > 1 else (corpus, None)


def _speller(start: Model) -> Callable[[Text], Text]:
    """Puts texts in the start's own spellings, and in one new spelling for each word that it lacks."""
    vocabulary, words = start.vocabulary, list(start.mixture.base.words)
    reads_out_numbers = len(vocabulary.tokens("21")) == 2
    new: dict[str, int] = {}

    def known(word: str) -> list[int] | None:
        tokens = vocabulary.tokens(word)
        return [token for token in tokens if token != UNKNOWN] if max(tokens, default=0) < vocabulary.size else None

    def added(word: str) -> list[int]:
        if folded(word) not in new:
            new[folded(word)] = len(words)
            words.append(word)
        return [new[folded(word)]]

    def tokens(word: str) -> list[int]:
        if (found := known(word)) is not None:
            return found
        parts = spoken_words(word) if reads_out_numbers else [strip_punctuation(word)]
        return [token for part in parts for token in known(part) or added(part)]

    tokeniser = Tokeniser(tokens)
    return lambda text: Text(words, *tokeniser.of_text(text))


def _weight(first: BackoffLM, text: Text, held_out: Text | None) -> float:
    """Of the text's n-gram LM, beside `first`."""
    if held_out is None or len(held_out.ids) < WORDS_FOR_EM:
        return MOST_WEIGHT * len(text.ids) / (len(text.ids) + HALF_WEIGHT_WORDS)
    of_first, of_second = (_probabilities(lm, held_out) for lm in (first, estimate(text, first.order)))
    scored = of_first + of_second > 0
    return float(np.clip(best_weight(of_first[scored], of_second[scored]), 0.01, 0.99))


def _probabilities(lm: BackoffLM, text: Text) -> np.ndarray:
    index = {word: i for i, word in enumerate(lm.words) if lm.known[i]}
    ids = np.array([index.get(word, UNKNOWN) for word in text.words], np.int32)[text.ids]
    queries = Queries.of_sentences(ids, text.offsets, lm.eos)
    return np.exp(-queries.under(lm)[1].astype(np.float64)) * ~queries.unknown


def _on_base(
    start: Model, base: BackoffLM, supplied: bool, corpus: Corpus, epochs: int, random: np.random.Generator
) -> Model:
    """The start over another base LM, with its neural LM fine-tuned on the corpus."""
    old, sources = start.mixture, _sources(start, base)
    influence = old.influence and replace(old.influence, base=base)
    mixture = replace(old, base=base, acts=_acts(old.acts, base, sources), influence=influence)
    model = Model(mixture, supplied, start.pieces)
    if old.neural is None:
        return model
    text = TrainingText(model.schedule(corpus), model.tokens(corpus.transcripts), mixture.end)
    neural = adapted_neural_lm(old.neural, old.base, base, sources, text, epochs, random)
    return replace(model, mixture=mixture.with_component(neural))


def _sources(start: Model, base: BackoffLM) -> np.ndarray:
    """For each word of `base`, and then START and UNKNOWN, the start's id for it."""
    vocabulary = start.vocabulary
    found = map(vocabulary.tokens if start.pieces is None else vocabulary.piece, base.words)
    ids = [tokens[0] if len(tokens) == 1 and tokens[0] < vocabulary.size else UNKNOWN for tokens in found]
    ids[base.eos] = start.mixture.base.eos
    return np.array([*ids, START, UNKNOWN])


def _acts(acts: Acts, base: BackoffLM, sources: np.ndarray) -> Acts:
    if acts.kind == "predicted":
        from rescorer.lm.predicted_acts import PredictedActs

        return PredictedActs(acts.tagger, base.words)  # type: ignore[attr-defined]
    return ClusterActs(np.ascontiguousarray(acts.table[:, sources])) if isinstance(acts, ClusterActs) else acts
