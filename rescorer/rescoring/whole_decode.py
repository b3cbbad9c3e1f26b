"""Rescoring a finished decode in one call."""

from collections.abc import Sequence
from pathlib import Path

from rescorer.conversation.corpus import Corpus
from rescorer.formats.decodes import Decode
from rescorer.lm.config import Context
from rescorer.model.model import Model
from rescorer.ngram.backoff import BackoffLM
from rescorer.rescoring.jobs import run_here
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.passes import Passes
from rescorer.terms.base import Term
from rescorer.terms.pretrained import PretrainedLm


def rescore(
    model: Model,
    corpus: Corpus,
    decode: Decode,
    out: Path | str,
    old_lm: BackoffLM | None = None,
    context: Context = "whole",
    jobs: int = 1,
    terms: Sequence[Term] = (),
    pretrained_lm: PretrainedLm | None = None,
) -> dict[str, str]:
    """Write the rescored decode to `out`, in the input's form, and give each utterance's best hypothesis."""
    options = RescoreOptions(context, terms=tuple(terms), pretrained_lm=pretrained_lm)
    passes = Passes(model, corpus, decode, old_lm, options)
    outcome = run_here(passes, str(out), jobs)
    return dict(zip(outcome.keys, outcome.best, strict=True))
