"""From the public corpora to the `english` model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import rescorer
from rescorer import Corpus, Model, Options
from rescorer.lm.act_schemes import PositionActs
from rescorer.lm.config import CACHES, ModelConfig
from rescorer.lm.mixture import Mixture
from rescorer.lm.neural_training import train_neural_lm, untrained
from rescorer.lm.schedule import Schedule
from rescorer.lm.training_text import TrainingText
from rescorer.lm.vocabulary import as_spoken
from rescorer.model.held_out import hold_out
from rescorer.model.training import with_base
from rescorer.ngram.kneser_ney import estimate
from rescorer.text import Text

ORDER, PRUNE_FROM = 4, 3
JOINED_WORDS = 30


def spoken_corpus(path: Path, join_rows: bool, random: np.random.Generator) -> Corpus:
    """A recogniser's segment often holds several sentences, so rows that are single ones are joined at random."""
    corpus = rescorer.read_corpus(path)
    text = as_spoken(corpus.transcripts)
    if not join_rows:
        return replace(corpus, text=text)
    lengths, opens = text.lengths, np.ones(len(corpus), bool)
    opens[1:] = (np.diff(corpus.conversation.ids) != 0) | (np.diff(corpus.speaker.ids) != 0)
    opens[1:] |= (lengths[1:] + lengths[:-1] > JOINED_WORDS) | (corpus.start[1:] - corpus.end[:-1] > 1)
    firsts = np.flatnonzero(opens | (random.random(len(corpus)) < 0.5))
    joined = Text(text.words, text.ids, np.append(text.offsets[firsts], len(text.ids)))
    return replace(corpus.take(firsts), text=joined, end=np.maximum.reduceat(corpus.end, firsts))


def train_english(corpus: Corpus, epochs: int, pretrained_lm: str | None, random: np.random.Generator) -> Model:
    vocabulary, (fitted_on, held_out) = corpus.transcripts.words, hold_out(corpus)
    base = estimate(fitted_on.transcripts, ORDER, vocabulary, PRUNE_FROM)
    plain = Model(Mixture(ModelConfig("base", CACHES["base"], 1, 1), base, PositionActs(0)), False)
    text = TrainingText(Schedule.of(fitted_on), plain.tokens(fitted_on.transcripts), base.eos)
    vectors = None
    if pretrained_lm:
        from word_vectors import word_vectors

        vectors = word_vectors(base.words, pretrained_lm)
    neural = train_neural_lm(untrained(text, base, 0, random), text, base, epochs, random, vectors)
    model = rescorer.train(fitted_on, held_out, Options(), base, neural=neural)
    whole = estimate(corpus.transcripts, ORDER, vocabulary, PRUNE_FROM)
    return Model(with_base(model.mixture, whole), base_supplied=False)
