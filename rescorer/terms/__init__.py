"""The terms of the new cost, a file each. `base.Term` says what one must do."""

from collections.abc import Sequence

from rescorer.lm.gate import Gate
from rescorer.model.model import Model
from rescorer.ngram.backoff import BackoffLM
from rescorer.terms.backchannels import Backchannels
from rescorer.terms.base import Term
from rescorer.terms.conversation import ConversationLm
from rescorer.terms.extra_cost import ExtraCost
from rescorer.terms.interpolation import Interpolation
from rescorer.terms.ngram_lms import BaseLm, OldLm
from rescorer.terms.penalty import Penalty
from rescorer.terms.pooling import Pooling
from rescorer.terms.spoken_length import SpokenLength
from rescorer.terms.word_weights import WordBiases, WordFeatures


def standard_terms(model: Model, old_lm: BackoffLM | None, extra_names: Sequence[str]) -> list[Term]:
    """Those that this model and input have."""
    mixture = model.mixture
    terms: list[Term] = [OldLm(old_lm.order)] if old_lm else []
    terms += [BaseLm(mixture.base.order), Penalty(), SpokenLength(), Pooling()]
    if mixture.config.caches:
        terms.append(ConversationLm(mixture))
    if any(isinstance(weighting, Gate) for weighting in mixture.weightings.values()):
        terms += [Interpolation(mixture), Backchannels(mixture.base), WordFeatures(model), WordBiases(mixture)]
    return terms + [ExtraCost(name, column) for column, name in enumerate(extra_names)]
