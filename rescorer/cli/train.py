import logging
from pathlib import Path
from typing import Any

import click

from rescorer.cli.common import DIRECTORY, EXISTING, FILE, MODEL, TAGGER
from rescorer.cli.corpus_options import who_and_when_options
from rescorer.cli.decode_options import POSITIVE, lang_symbols, read_noted
from rescorer.errors import InputError

log = logging.getLogger(__name__)

KINDS = ["full", "base", "cc", "i", "cc1", "cc2", "i1", "i2", "i3"]
PARTS = ["acts", "influence", "embedding", "ngram-caches", "own-words"]


def _border(_: click.Context, option: click.Parameter, value: Any) -> int | None:
    return None if value.lower() == "auto" else click.IntRange(1, 64).convert(value, option, None)


@click.command()
@click.argument("model", type=click.Path(path_type=Path))
@click.option(
    "--train",
    "corpora",
    type=EXISTING,
    required=True,
    multiple=True,
    metavar="CORPUS",
    help="Transcripts to learn from. Repeatable.",
)
@click.option(
    "--dev",
    type=EXISTING,
    multiple=True,
    metavar="CORPUS",
    help="Other conversations, to fit the mixture's weights on.",
)
@click.option(
    "--from", "start", type=MODEL, metavar="MODEL", help="Adapt this model, such as `english`, and keep its design."
)
@click.option("--base-lm", type=FILE, help="ARPA, G.carpa or G.fst.  [default: LANG's, else estimated]")
@click.option("--lang", type=DIRECTORY, help="A lang directory: words.txt, and an LM.")
@click.option("--kind", type=click.Choice(KINDS, False), default="full", help="`base` alone, or one of the paper's.")
@click.option("--order", type=click.IntRange(1, 64), default=4, help="Of an estimated base LM; the caches' ceiling.")
@click.option(
    "--acts",
    type=click.Choice(["position", "clusters", "labels", "predicted"]),
    help="Where dialog acts come from.  [default: predicted with --tagger, else position]",
)
@click.option("--tagger", type=TAGGER, help="`english`, or one from `rescorer acts train`, for --acts predicted.")
@click.option("--pieces", metavar="SPM_MODEL|SIZE", help="Work on subwords: a sentencepiece model, or a size to train.")
@click.option("--border", "-b", default="3", metavar="B|auto", callback=_border, help="Words in a turn's start act.")
@click.option(
    "--clusters", type=click.IntRange(2, 256), help="At most so many acts.  [default: chosen on held-out data]"
)
@click.option("--tau", type=click.IntRange(1, 10**6), help="The caches' reach in words.  [default: by kind and order]")
@click.option("--beta", type=POSITIVE, default=1e-8, help="The smoothing of the paper's unigram models.")
@click.option("--epochs", type=click.IntRange(1, 100), default=7, help="Of the neural LM.")
@click.option("--without", type=click.Choice(PARTS), multiple=True, help="A part to leave out.")
@click.option("--write-arpa", type=click.Path(dir_okay=False, path_type=Path), help="Also write the base LM here.")
@click.option("--seed", type=click.IntRange(0), default=0)
@who_and_when_options
def train(
    model: Path, corpora: tuple[Path, ...], dev: tuple[Path, ...], start: Path | None, base_lm: Path | None,
    lang: Path | None, acts: str | None, tagger: Path | None, pieces: str | None, without: tuple[str, ...],
    write_arpa: Path | None, utt2conv: Path | None, utt2spk: Path | None, **options: Any,
) -> None:  # fmt: skip
    """Learn the directory MODEL from transcripts of conversations."""
    from rescorer.conversation.corpus import Corpus
    from rescorer.formats import language_models
    from rescorer.formats.model_dir import check_saveable, load_model, save_model
    from rescorer.formats.outputs import ARPA
    from rescorer.model import training

    check_saveable(model)
    if start and model.exists() and model.samefile(start):
        raise InputError(f"{model}: the output would replace the model that it starts from; choose another name")
    if write_arpa:
        ARPA.check(write_arpa, [*corpora, *dev, base_lm, utt2conv, utt2spk, pieces])
    if tagger and acts not in (None, "predicted"):
        raise InputError(f"--tagger serves --acts predicted, not {acts}; leave one of them out")
    lm_path = base_lm or (lang and language_models.best_lm_path(lang))
    base = language_models.read_lm(lm_path, lang_symbols(lang)) if lm_path else None
    loaded_start = load_model(start) if start else None
    if lm_path or not start:
        log.info("base LM: %s", lm_path or f"a {options['order']}-gram, estimated from the transcripts")

    def read(paths: tuple[Path, ...]) -> Corpus:
        return Corpus.join([read_noted(path, utt2conv=utt2conv, utt2spk=utt2spk) for path in paths])

    train_set, dev_set = read(corpora), read(dev) if dev else None

    units, loaded_tagger = None, None
    if pieces:
        from rescorer.lm.pieces import train_pieces

        if pieces.isdigit() and base:
            raise InputError("new pieces cannot match a given base LM; give --pieces the LM's sentencepiece model")
        units = train_pieces(train_set.transcripts, int(pieces)) if pieces.isdigit() else Path(pieces).read_bytes()
    if tagger:
        from rescorer.formats.tagger_dir import load_tagger

        loaded_tagger = load_tagger(tagger)
    parts = tuple(part.replace("-", "_") for part in without)
    chosen = training.Options(acts=acts or ("predicted" if tagger else "position"), without=parts, **options)
    trained = training.train(train_set, dev_set, chosen, base, units, loaded_tagger, start=loaded_start)
    save_model(trained, model)
    if write_arpa:
        language_models.write_arpa(trained.mixture.base, write_arpa)
    log.info("saved %s: %s", model, trained.describe())
