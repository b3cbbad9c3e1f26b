"""Rescoring a finished decode in one call."""

from pathlib import Path

from rescorer.conversation.corpus import Corpus
from rescorer.errors import InputError
from rescorer.formats.decodes import Decode
from rescorer.lm.config import CONTEXTS, Context
from rescorer.model.model import Model
from rescorer.ngram.backoff import BackoffLM
from rescorer.rescoring.jobs import run_here
from rescorer.rescoring.passes import Passes
from rescorer.rescoring.scorer import Scorer
from rescorer.rescoring.weights import Overrides, choose_weights


def rescore(
    model: Model,
    corpus: Corpus,
    decode: Decode,
    out: Path | str,
    old_lm: BackoffLM | None = None,
    context: Context = "whole",
    jobs: int = 1,
) -> dict[str, str]:
    """Write the rescored decode to `out`, in the input's form, and give each utterance's best hypothesis."""
    if context not in CONTEXTS:
        raise InputError(f"there is no context {context!r}; choose from {', '.join(CONTEXTS)}")
    weights = choose_weights(model, context, bool(old_lm), decode.acoustic_scale, decode.extra_names, Overrides())
    scorer = Scorer(model, old_lm if weights.old else None)
    outcome = run_here(Passes(scorer, corpus, decode, context, weights), str(out), jobs)
    return dict(zip(outcome.keys, outcome.best, strict=True))
