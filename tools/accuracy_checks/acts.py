"""What dialog acts and speakers are worth: with AMI's true acts, with little training text, and on Spanish calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

import rescorer
from accuracy_checks.bench import Bench, Decoded, read_corpus, wer
from rescorer import Corpus, Model, Options
from rescorer.conversation.corpus import Names
from rescorer.metrics.bootstrap import Comparison, paired_bootstrap
from rescorer.ngram.backoff import BackoffLM

SETTINGS = ("ami", "ami-tenth", "spanish")
DEFAULT, TRUE_ACTS, NO_SPEAKERS = "default", "true acts", "no speakers"
WITHOUT = {"no act caches": ("acts",), "no influence": ("influence",), NO_SPEAKERS: ("acts", "influence")}
AMI_EPOCHS = 3  # on all of AMI's text, for both networks that are compared there
NO_ACT = "none"


@dataclass(frozen=True)
class Row:
    setting: str
    variant: str
    wer: float
    change: Comparison  # from the setting's default model


@dataclass(frozen=True)
class Setting:
    train: Corpus
    dev: Decoded
    test: Decoded
    variants: tuple[str, ...]
    base: BackoffLM | None = None
    epochs: int = Options.epochs
    holds_out: bool = False  # whether the gates are first fitted on a part of `train`, and not on `dev`

    def without_speakers(self) -> "Setting":
        dev, test = (replace(each, corpus=_one_speaker(each.corpus)) for each in (self.dev, self.test))
        return replace(self, train=_one_speaker(self.train), dev=dev, test=test)


def act_rows(bench: Bench, acts: Path, spanish: Path, settings: Sequence[str] = SETTINGS) -> Iterator[Row]:
    """Eval WER of each variant, tuned on dev in `whole` context. True acts are judged on the meetings that have them.

    `acts` is a folder with AMI's `acts.SPLIT.tsv.gz`, and `spanish` one with `SPLIT.tsv.gz` and `SPLIT.lat.gz`.
    """
    for name in settings:
        setting = _ami(bench, acts) if name == "ami" else _ami_tenth(bench) if name == "ami-tenth" else _calls(spanish)
        judged, default, default_errors = _judged(setting.test.corpus), None, None
        for variant in (DEFAULT, *setting.variants):
            own = setting.without_speakers() if variant == NO_SPEAKERS else setting
            model = bench.model(f"{name}-{variant.replace(' ', '-')}", partial(_tuned, own, variant, default))
            errors = own.test.rescored_errors(model, "whole")[judged]
            if default_errors is None:
                default, default_errors = model, errors
            change = paired_bootstrap(default_errors, errors, setting.test.corpus.conversation.ids[judged])
            yield Row(name, variant, wer(errors), change)


def _tuned(setting: Setting, variant: str, default: Model | None) -> Model:
    """The default model's network serves wherever its inputs stay the same."""
    acts, without = "labels" if variant == TRUE_ACTS else "position", WITHOUT.get(variant, ())
    options = Options(acts=acts, epochs=setting.epochs, without=without, contexts=("whole",))
    neural = default.mixture.neural if default and variant not in (TRUE_ACTS, NO_SPEAKERS) else None
    dev = None if setting.holds_out else setting.dev.corpus
    return setting.dev.tuned(rescorer.train(setting.train, dev, options, setting.base, neural=neural), ["whole"])


def _ami(bench: Bench, acts: Path) -> Setting:
    def labelled(split: str) -> Corpus:
        return _with_true_acts(bench.corpus(split), read_corpus(acts / f"acts.{split}.tsv.gz"))

    dev, test = (replace(bench.decoded(split), corpus=labelled(split)) for split in ("dev", "eval"))
    return Setting(labelled("train"), dev, test, (TRUE_ACTS,), bench.base_lm, AMI_EPOCHS)


def _ami_tenth(bench: Bench) -> Setting:
    """The base LM comes from the tenth, too; the first pass's LM has still seen all of the text."""
    train = bench.corpus("train")
    tenth = train.take(np.concatenate(train.conversations()[::10]))
    return Setting(tenth, bench.decoded("dev"), bench.decoded("eval"), tuple(WITHOUT))


def _calls(folder: Path) -> Setting:
    dev, test = (Decoded(read_corpus(folder / f"{s}.tsv.gz"), folder / f"{s}.lat.gz", None) for s in ("dev", "eval"))
    return Setting(read_corpus(folder / "train.tsv.gz"), dev, test, tuple(WITHOUT), holds_out=True)


def _with_true_acts(corpus: Corpus, acts: Corpus) -> Corpus:
    """Each utterance takes the act that its speaker spends most of its time on."""
    assert acts.act is not None
    ours, theirs, names = _voices(corpus), _voices(acts), np.array(acts.act.names)
    labels = np.full(len(corpus), NO_ACT, object)
    for voice in np.intersect1d(ours, theirs):
        rows, spans = np.flatnonzero(ours == voice), np.flatnonzero(theirs == voice)
        starts = np.maximum(corpus.start[rows, None], acts.start[spans])
        ends = np.minimum(corpus.end[rows, None], acts.end[spans])
        seconds = np.maximum(ends - starts, 0) @ np.eye(len(names))[acts.act.ids[spans]]
        labels[rows] = np.where(seconds.any(axis=1), names[seconds.argmax(axis=1)], NO_ACT)
    return replace(corpus, act=Names.of(labels.tolist()))


def _voices(corpus: Corpus) -> np.ndarray:
    return np.array([f"{corpus.conversation[row]} {corpus.speaker[row]}" for row in range(len(corpus))])


def _judged(corpus: Corpus) -> np.ndarray:
    """The rows of the conversations that have acts, or all rows where the setting has none."""
    if corpus.act is None:
        return np.arange(len(corpus))
    conversation = corpus.conversation.ids
    return np.flatnonzero(np.isin(conversation, conversation[np.array(corpus.act.tolist()) != NO_ACT]))


def _one_speaker(corpus: Corpus) -> Corpus:
    return replace(corpus, speaker=Names.blank(len(corpus)))
