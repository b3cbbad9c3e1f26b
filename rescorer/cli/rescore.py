import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rescorer.cli.common import EXISTING, MODEL
from rescorer.cli.corpus_options import who_and_when_options
from rescorer.cli.decode_options import DecodeOptions, context_option, read_noted, rescore_options
from rescorer.errors import examples

if TYPE_CHECKING:
    from rescorer.conversation.corpus import Corpus
    from rescorer.rescoring.options import RescoreOptions
    from rescorer.rescoring.passes import Outcome

log = logging.getLogger(__name__)


@click.command()
@click.argument("model", type=MODEL)
@click.argument("data", type=EXISTING)
@click.argument("source", metavar="IN")
@click.argument("out")
@context_option
@rescore_options
@who_and_when_options
@click.option("--jobs", type=click.IntRange(1), default=1, help="Parts of the decode to work on at once.")
@click.option(
    "--step",
    type=click.Choice(["count", "rescore", "finish", "all"]),
    help="For schedulers: do only this step, or all that is left.",
)
@click.option("--job", type=int, default=0, show_default=False, help="Which job of --step count or rescore this is.")
@click.option("--of", "num_jobs", type=click.IntRange(1), help="How many jobs share that step.  [default: one a part]")
def rescore(
    model: Path, data: Path, source: str, out: str, reading: DecodeOptions, options: "RescoreOptions",
    utt2conv: Path | None, utt2spk: Path | None, jobs: int, step: str | None, job: int, num_jobs: int | None,
) -> None:  # fmt: skip
    """Rescore the lattices or n-best lists IN, and write them to OUT in the same form.

    DATA says who spoke when; its transcripts are not used. Weights that are not given are the tuned ones, or defaults.
    """
    from rescorer.formats.model_dir import load_model
    from rescorer.rescoring.jobs import Jobs, run_here
    from rescorer.rescoring.passes import Passes

    if step in (None, "all") and (job or num_jobs):
        raise click.UsageError(
            "--job and --of go with --step count or rescore; to work on several parts at once, give --jobs"
        )
    loaded, old_path = load_model(model), reading.old_lm_path(source)
    inputs = [path for path in (model, data, reading.lang, old_path, utt2conv, utt2spk, *reading.extra_costs) if path]
    if reading.pretrained_lm and Path(reading.pretrained_lm.name).is_dir():
        inputs.append(Path(reading.pretrained_lm.name))
    with reading.open(source) as decode:
        work = Jobs(decode, Path(out), inputs, (options, reading.scores)) if step else None
        if not work:
            decode.check_output(out, inputs)
        corpus = read_noted(data, text=False, utt2conv=utt2conv, utt2spk=utt2spk)
        if work and step == "finish":
            summarise(work.finish(), corpus)
            return
        old_lm = reading.lm_reader(old_path)
        passes = Passes(loaded, corpus, decode, work.old_lm(old_lm) if work else old_lm, options)
        if not work:
            summarise(run_here(passes, out, jobs), corpus)
        elif step == "count" or step == "rescore":
            if parts := work.to_do(step, job, num_jobs):
                (work.count if step == "count" else work.rescore)(passes, parts)
            # The Kaldi script looks for this line.
            log.info("step %s of job %d is done%s", step, job, "" if parts else " already")
        else:
            summarise(work.run(passes, jobs), corpus)


def summarise(outcome: "Outcome", corpus: "Corpus") -> None:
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
