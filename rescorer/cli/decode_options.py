"""What the commands that read a decode have in common."""

import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rescorer.cli.common import DIRECTORY, FILE
from rescorer.cli.term_options import TERM_OPTIONS, terms_of
from rescorer.errors import InputError

if TYPE_CHECKING:
    from rescorer.conversation.corpus import Corpus
    from rescorer.formats.decodes import Decode
    from rescorer.rescoring.options import OldLm, RescoreOptions
    from rescorer.terms.base import Term
    from rescorer.terms.pretrained import PretrainedLm

log = logging.getLogger(__name__)

CONTEXT = click.Choice(["whole", "past", "none"])


class Number(click.FloatRange):
    """Unlike click's, it refuses NaN."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if number == number else self.fail(f"{value} is not a number.", param, ctx)


WEIGHT, POSITIVE = Number(-1e6, 1e6), Number(0, 1e6, min_open=True)


@dataclass(frozen=True)
class DecodeOptions:
    lang: Path | None
    old_lm: str | None
    extra_costs: tuple[Path, ...]
    acoustic_scale: float | None
    scores: str
    terms: "tuple[Term, ...]"
    pretrained_lm: "PretrainedLm | None"

    @functools.cached_property
    def symbols(self) -> list[str] | None:
        return lang_symbols(self.lang)

    @contextmanager
    def open(self, source: str) -> "Iterator[Decode]":
        from rescorer.formats.decodes import open_decode

        with open_decode(source, self.symbols, self.extra_costs, self.scores) as decode:
            yield decode

    def old_lm_path(self, source: str | None) -> Path | None:
        from rescorer.formats.language_models import lang_lm_path

        if self.old_lm is not None:
            return None if self.old_lm.lower() == "none" else Path(self.old_lm)
        return lang_lm_path(self.lang, source) if self.lang else None

    def lm_reader(self, path: Path | None) -> "OldLm":
        from rescorer.formats.language_models import read_lm

        return functools.partial(read_lm, path, self.symbols) if path else None


_DECODE_OPTIONS = (
    click.option("--lang", type=DIRECTORY, help="The decode's lang directory: words.txt, and the old LM."),
    click.option("--old-lm", metavar="FILE|none", help="The LM inside the graph costs.  [default: LANG's]"),
    click.option("--extra-costs", type=FILE, multiple=True, help="A further cost for each n-best hypothesis."),
    click.option("--acoustic-scale", type=POSITIVE, help="Of the acoustic costs.  [default: tuned, else found]"),
    click.option(
        "--scores",
        type=click.Choice(["auto", "sums", "means", "probabilities", "ranks"]),
        default="auto",
        help="What the total scores of n-best lists are.",
    ),
    click.option(
        "--pretrained-lm", metavar="NAME_OR_DIR", help="A causal LM to rescore the likeliest hypotheses again."
    ),
    click.option("--device", type=click.Choice(["cpu", "cuda"]), help="For that LM.  [default: cuda if there is one]"),
)
_RESCORE_OPTIONS = (
    click.option("--beam", type=Number(0), help="In nats; inf scores every path.  [default: 5 or 7; less where dense]"),
    click.option("--graph-weight", type=WEIGHT, help="Of the input's graph cost."),
    click.option("--old-weight", type=WEIGHT, help="Of the old LM's cost, which is taken off."),
    click.option("--base-weight", type=WEIGHT, help="Of the base LM's cost."),
    click.option("--conversation-weight", type=WEIGHT, help="Of the model's cost less the base LM's."),
    click.option("--penalty", type=WEIGHT, help="The cost of each word."),
    click.option("--extra-weight", type=(str, WEIGHT), multiple=True, metavar="NAME W", help="Of a further cost."),
)
context_option = click.option(
    "--context", type=CONTEXT, default="whole", help="All other utterances, those that have ended, or none."
)


def decode_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds one argument, `reading`: a `DecodeOptions`. Put it below `click.command`."""

    @functools.wraps(command)
    def with_options(**given: Any) -> Any:
        given["terms"] = terms_of(given)
        given["pretrained_lm"] = _pretrained_lm(given["pretrained_lm"], given.pop("device"))
        return command(reading=DecodeOptions(*(given.pop(field.name) for field in fields(DecodeOptions))), **given)

    return functools.reduce(
        lambda function, option: option(function), reversed(_DECODE_OPTIONS + TERM_OPTIONS), with_options
    )


def _pretrained_lm(name: str | None, device: str | None) -> "PretrainedLm | None":
    from rescorer.terms.pretrained import PretrainedLm

    if device and name is None:
        raise click.UsageError("--device goes with --pretrained-lm; the model itself runs on the CPU")
    return None if name is None else PretrainedLm(name, device)


def rescore_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `reading`, and `options`: a `RescoreOptions`. Without `context_option` above it, the context is `past`."""

    @functools.wraps(command)
    def with_options(**given: Any) -> Any:
        return command(options=_rescore_options(given), **given)

    inner = functools.reduce(lambda function, option: option(function), reversed(_RESCORE_OPTIONS), with_options)
    return decode_options(inner)


def _rescore_options(given: dict[str, Any]) -> "RescoreOptions":
    """Takes them out of `given`."""
    from rescorer.model.weights import BASE_LM, CONVERSATION, OLD_LM, PENALTY, extra_cost
    from rescorer.rescoring.options import RescoreOptions

    terms = {"old_weight": OLD_LM, "base_weight": BASE_LM, "conversation_weight": CONVERSATION, "penalty": PENALTY}
    weights = {term: weight for option, term in terms.items() if (weight := given.pop(option)) is not None}
    weights |= {extra_cost(name): weight for name, weight in given.pop("extra_weight")}
    context, beam, graph, reading = (
        given.pop("context", "past"),
        given.pop("beam"),
        given.pop("graph_weight"),
        given["reading"],
    )
    return RescoreOptions(context, beam, reading.acoustic_scale, graph, weights, reading.terms, reading.pretrained_lm)


def lang_symbols(lang: Path | None) -> list[str] | None:
    from rescorer.formats.symbols import read_symbols

    if lang and not (lang / "words.txt").is_file():
        raise InputError(f"{lang} has no words.txt; give --lang the lang directory that the decode used")
    return read_symbols(lang / "words.txt") if lang else None


def read_noted(path: Path, **options: Any) -> "Corpus":
    """Read a corpus, and say how who and when were decided."""
    from rescorer.formats.corpora import read_corpus

    corpus = read_corpus(path, **options)
    for note in corpus.notes:
        log.info("%s: %s", path, note)
    return corpus
