import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rescorer.cli.common import DIRECTORY, EXISTING
from rescorer.cli.corpus_options import who_and_when_options
from rescorer.cli.decode_options import (
    CONTEXT,
    WEIGHT,
    Number,
    decode_options,
    lang_symbols,
    old_lm_path,
    read_noted,
    read_old_lm,
)
from rescorer.errors import InputError, examples

if TYPE_CHECKING:
    from rescorer.conversation.corpus import Corpus
    from rescorer.lm.config import Context
    from rescorer.rescoring.passes import Outcome

log = logging.getLogger(__name__)


@click.command()
@click.argument("model", type=DIRECTORY)
@click.argument("data", type=EXISTING)
@click.argument("source", metavar="IN")
@click.argument("out")
@decode_options
@click.option("--context", type=CONTEXT, default="whole", help="All other utterances, those that have ended, or none.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Parts of the decode to work on at once.")
@click.option("--beam", type=Number(0), help="In nats; inf keeps every path.  [default: 5 or 7; less where dense]")
@click.option("--graph-weight", "graph", type=WEIGHT, help="Of the input's graph cost.")
@click.option("--old-weight", "old", type=WEIGHT, help="Of the old LM's cost, which is taken off.")
@click.option("--base-weight", "base", type=WEIGHT, help="Of the base LM's cost.")
@click.option("--conversation-weight", "conversation", type=WEIGHT, help="Of the model's cost less the base LM's.")
@click.option("--penalty", type=WEIGHT, help="The cost of each word.")
@click.option("--extra-weight", type=(str, WEIGHT), multiple=True, metavar="NAME W", help="Of a further cost.")
@who_and_when_options
@click.option("--step", type=click.Choice(["count", "rescore", "finish"]), help="For schedulers: do only this step.")
@click.option("--job", type=int, default=0, show_default=False, help="Which job of --step count or rescore this is.")
@click.option("--of", "num_jobs", type=click.IntRange(1), help="How many jobs share that step.  [default: one a part]")
def rescore(
    model: Path, data: Path, source: str, out: str,
    lang: Path | None, old_lm: str | None, extra_costs: tuple[Path, ...], context: "Context", jobs: int,
    beam: float | None, extra_weight: tuple[tuple[str, float], ...], utt2conv: Path | None, utt2spk: Path | None,
    step: str | None, job: int, num_jobs: int | None, **given: Any,
) -> None:  # fmt: skip
    """Rescore the lattices or n-best lists IN, and write them to OUT in the same form.

    DATA says who spoke when; its transcripts are not used. Weights that are not given are the tuned ones, or defaults.
    """
    from rescorer.formats.decodes import open_decode
    from rescorer.formats.model_dir import load_model
    from rescorer.rescoring.jobs import Jobs, run_here
    from rescorer.rescoring.passes import Passes
    from rescorer.rescoring.scorer import Scorer
    from rescorer.rescoring.weights import Overrides, choose_weights

    if step is None and (job or num_jobs):
        raise click.UsageError("--job and --of go with --step; to work on several parts at once, give --jobs")
    loaded, symbols, old_path = load_model(model), lang_symbols(lang), old_lm_path(lang, old_lm)
    inputs = [path for path in (model, data, lang, old_path, utt2conv, utt2spk, *extra_costs) if path]
    _check_spared(Path(out), inputs)
    with open_decode(source, symbols, extra_costs) as decode:
        user = Overrides(**given, extra=dict(extra_weight))
        weights = choose_weights(loaded, context, old_path is not None, decode.acoustic_scale, decode.extra_names, user)
        corpus = read_noted(data, text=False, utt2conv=utt2conv, utt2spk=utt2spk)

        def passes(needs_old_lm: bool = True) -> Passes:
            scorer = Scorer(loaded, read_old_lm(old_path if needs_old_lm and weights.old else None, symbols), beam)
            return Passes(scorer, corpus, decode, context, weights)

        if step is None:
            _summarise(run_here(passes(), out, jobs), corpus)
            return
        work = Jobs(decode, Path(out), inputs, (context, beam, user))
        if step == "finish":
            _summarise(work.finish(), corpus)
            return
        parts = work.to_do(step, job, num_jobs)
        if parts and step == "count":
            work.count(passes(needs_old_lm=False), parts)
        elif parts:
            work.rescore(passes(), parts)
        log.info("step %s of job %d is done%s", step, job, "" if parts else " already")  # the Kaldi script reads this


def _check_spared(out: Path, inputs: list[Path]) -> None:
    for path in inputs:
        if (out.exists() and out.samefile(path)) or (path.is_dir() and out.is_file() and out.parent.samefile(path)):
            raise InputError(f"{out}: the output would overwrite the input {path}; choose another name")
    if out.is_dir() and any((out / name).exists() for name in ("wav.scp", "utt2spk", "segments", "model.json")):
        raise InputError(f"{out} is a data or model directory; name another for the output")


def _summarise(outcome: "Outcome", corpus: "Corpus") -> None:
    decoded = set(outcome.keys)
    rows = [row for row, key in enumerate(corpus.keys) if key in decoded]
    voices = set(zip(corpus.conversation.ids[rows].tolist(), corpus.speaker.ids[rows].tolist(), strict=True))
    if len(rows) < len(corpus):
        missing = examples(key for key in corpus.keys if key not in decoded)
        log.warning("%d utterances of DATA are not in the decode (%s)", len(corpus) - len(rows), missing)
    if outcome.unknown_words:
        share = outcome.unknown_words / outcome.words
        log.warning("the base LM lacks the words of %.2g%% of the arcs (%s)", 100 * share, examples(outcome.unknown, 5))
    if outcome.pruned or outcome.narrowed:
        log.info("the beam pruned %d lattices; %d were so dense that it narrowed", outcome.pruned, outcome.narrowed)
    log.info(
        "rescored %d conversations, %d speakers, %d utterances; %d changed",
        len({conversation for conversation, _ in voices}), len(voices), len(outcome.keys), outcome.changed,
    )  # fmt: skip
