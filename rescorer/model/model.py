"""A trained model: the mixture, its vocabulary, and the weights that rescoring gives to its scores."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from rescorer.conversation.corpus import Corpus
from rescorer.lm.act_schemes import LabelActs, PositionActs
from rescorer.lm.config import Context
from rescorer.lm.mixture import Mixture
from rescorer.lm.schedule import Schedule
from rescorer.lm.tokeniser import Tokeniser
from rescorer.lm.vocabulary import Vocabulary
from rescorer.model.weights import WORD_BIASES, WORD_FEATURES, Weights
from rescorer.queries import within
from rescorer.text import Text

PLAIN_FEATURES = 5  # word features that are no ratio of a component's probability


@dataclass(frozen=True)
class Model:
    mixture: Mixture
    base_supplied: bool  # whether the user chose the base LM, so that it may take the old LM's place untuned
    pieces: bytes | None = None  # a sentencepiece model
    tuned: dict[Context, Weights] = field(default_factory=dict)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.mixture.base, self.pieces)

    @cached_property
    def unigram_costs(self) -> np.ndarray:
        """For each word, and last for UNKNOWN."""
        return np.append(self.mixture.base.unigram_costs(), np.float32(self.mixture.base.missing_cost))

    @property
    def labels(self) -> list[str] | None:
        return self.mixture.acts.labels if isinstance(self.mixture.acts, LabelActs) else None

    @property
    def weight_sizes(self) -> dict[str, int]:
        """Of the terms that have an array of weights."""
        features = PLAIN_FEATURES + len(self.mixture.component_names) + len(self.mixture.config.caches)
        return {WORD_FEATURES: features, WORD_BIASES: len(self.mixture.base.words) + 1}

    def describe(self) -> str:
        """Saved sessions know their model by this text."""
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
        """With UNKNOWN for the words that the base LM lacks."""
        words, (ids, offsets) = self.mixture.base.words, Tokeniser(self.vocabulary.tokens).of_text(text)
        return Text(words, within(ids, len(words)), offsets)

    def schedule(self, corpus: Corpus) -> Schedule:
        return Schedule.of(corpus, self.labels)
