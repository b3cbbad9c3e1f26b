"""A trained model: the mixture, its vocabulary, and the weights that rescoring gives to its scores."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.lm.act_schemes import LabelActs, PositionActs
from rescorer.lm.config import Context
from rescorer.lm.mixture import Mixture
from rescorer.lm.schedule import Schedule
from rescorer.lm.tokeniser import Tokeniser, Vocabulary
from rescorer.text import Text


@dataclass(frozen=True)
class Calibration:
    """How to read the input's scores: `scale * (graph + acoustic_scale * acoustic + penalty * words)` is in nats."""

    acoustic_scale: float
    penalty: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Weights:
    """The new graph cost is a weighted sum of terms, in which the old LM's cost is taken off."""

    first_pass: Calibration
    acoustic_scale: float  # for ranking the rescored hypotheses; 0 if tuning saw no acoustic costs
    old: float  # where this is 0, the old LM counts as unknown
    base: float
    conversation: float  # of the mixture's cost less the base LM's
    penalty: float = 0.0  # for each word
    graph: float = 1.0  # of the input's graph cost
    floor: float = 0.0  # of the correction for words that the recogniser knows better than the model does
    extra: dict[str, float] = field(default_factory=dict)  # for the further costs that come with a decode
    features: np.ndarray | None = None  # the word weights of `full`
    word_bias: np.ndarray | None = None  # for each word of the model, and last for the unknown ones


# The fields of Weights that are plain numbers, each with a term of the same name.
TERMS = ("acoustic_scale", "graph", "old", "base", "conversation", "penalty", "floor")


@dataclass(frozen=True)
class Model:
    mixture: Mixture
    base_supplied: bool  # whether the user chose the base LM, so that it may take the old LM's place untuned
    pieces: bytes | None = None  # a sentencepiece model
    tuned: dict[Context, Weights] = field(default_factory=dict)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.mixture.base, self.pieces)

    @property
    def labels(self) -> list[str] | None:
        return self.mixture.acts.labels if isinstance(self.mixture.acts, LabelActs) else None

    def describe(self) -> str:
        mixture, config = self.mixture, self.mixture.config
        parts = [
            f"kind {config.kind}",
            f"a {mixture.base.order}-gram of {mixture.vocabulary_size} {'pieces' if self.pieces else 'words'}",
        ]
        if config.caches:
            parts.append(f"caches of order {config.order} and tau {config.tau}")
        if config.has_acts:
            border = f" with border {mixture.acts.border}" if isinstance(mixture.acts, PositionActs) else ""
            parts.append(f"{mixture.acts.count} acts{border}")
        return ", ".join(parts)

    def tokens(self, text: Text) -> Text:
        return Text(self.mixture.base.words, *Tokeniser(self.vocabulary.spell).of_text(text))

    def schedule(self, corpus: Corpus) -> Schedule:
        return Schedule.of(corpus, self.labels)
