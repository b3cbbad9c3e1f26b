"""Ways in which a user's model and decode fail to match. In none may rescoring, or the conversation, do harm."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

import rescorer
from accuracy_checks.bench import Bench, Decoded, read_corpus, wer
from rescorer import Corpus, Model, Options
from rescorer.conversation.corpus import Names
from rescorer.ngram.kneser_ney import estimate
from rescorer.text import Text

TOLERANCE = 0.1  # points of WER
MEETINGS = 6  # of dev, to tune on
RESPELLED = {
    "yeah": "yea", "okay": "o._k.", "um": "uhm", "mm-hmm": "mhm", "mm": "hm", "because": "'cos",
    "it's": "its", "gonna": "gunna", "that's": "thats", "don't": "dont", "uh": "er", "oh": "o",
}  # fmt: skip
CALL_LENGTH, LIST_DEPTH = 6, 5


@dataclass(frozen=True)
class Trial:
    """One seed's models and decodes. With `on_dev`, the meetings of dev that are not tuned on stand in for eval."""

    bench: Bench
    seed: int
    epochs: int
    on_dev: bool

    def train(self, name: str, texts: Callable[[], list[Corpus]] | None = None, base_lm: bool = True) -> Model:
        """Other `texts`, for train and dev, also make the base LM."""

        def make() -> Model:
            train, dev = texts() if texts else map(self.bench.corpus, ("train", "dev"))
            if self.on_dev:
                dev = dev.take(np.concatenate(dev.conversations()[::3]))
            base = estimate(train.transcripts, 4) if texts else self.bench.base_lm
            options = Options(epochs=self.epochs, contexts=("whole", "none"), seed=self.seed)
            return rescorer.train(train, dev, options, base if base_lm else None)

        return self.bench.model(f"{name}-{self.seed}-{self.epochs}{'-dev' * self.on_dev}", make)

    def rewritten(self, rewrite: Callable[[str], str], share: float = 1.0) -> list[Corpus]:
        """Train and dev, with this share of their words rewritten."""
        corpora = []
        for corpus in map(self.bench.corpus, ("train", "dev")):
            text = corpus.transcripts
            chosen = np.random.default_rng(self.seed).random(len(text.ids)) < share
            words = Names.of([*text.words, *map(rewrite, text.words)]).take(text.ids + chosen * len(text.words))
            used, ids = np.unique(words.ids, return_inverse=True)
            corpora.append(
                replace(corpus, text=Text([words.names[i] for i in used], ids.astype(np.int32), text.offsets))
            )
        return corpora

    def decodes(self, meetings: slice = slice(None), peer: str | None = None) -> list[Decoded]:
        """To tune on, and to test on."""
        tuning, testing = (
            ("dev", slice(0, 3 * MEETINGS, 3)),
            ("dev", slice(1, None, 3)) if self.on_dev else ("eval", slice(None)),
        )
        return [self._some(split, which, meetings, peer) for split, which in (tuning, testing)]

    def _some(self, split: str, which: slice, meetings: slice, peer: str | None) -> Decoded:
        whole, name = self.bench.decoded(split), split
        if peer == "rnnlm":  # too slow to run again for each choice of meetings
            name += "-rnnlm"
            whole = replace(whole, source=self.bench.peer(peer, whole.source, name))
        chosen = np.arange(len(whole.corpus.conversations()))[which][meetings]
        some = self.bench.some_meetings(whole, name, chosen)
        if peer == "nbest":
            return replace(some, source=self.bench.peer(peer, some.source, f"{some.source.name}-nbest"))
        return some

    def changed(self, change: Callable[[Corpus], Corpus]) -> list[Decoded]:
        return [replace(each, corpus=change(each.corpus)) for each in self.decodes()]

    def shallow(self, lists: Decoded) -> Decoded:
        def cut(out: Path) -> None:
            out.mkdir()
            for name in ("text", "lm_cost", "ac_cost"):
                lines = (lists.source / name).read_text().splitlines(keepends=True)
                (out / name).write_text("".join(x for x in lines if int(x.split()[0].rpartition("-")[2]) <= LIST_DEPTH))

        return replace(lists, source=self.bench.made(f"{lists.source.name}-{LIST_DEPTH}", cut))


def _short_calls(corpus: Corpus) -> Corpus:
    names = corpus.conversation.tolist()
    return replace(corpus, conversation=Names.of([f"{name}-{row // CALL_LENGTH}" for row, name in enumerate(names)]))


def _shuffled_speakers(seed: int, corpus: Corpus) -> Corpus:
    drawn = np.random.default_rng(seed).integers(4, size=len(corpus), dtype=np.int32)
    return replace(corpus, speaker=Names(list("ABCD"), drawn))


def _lacking_words(trial: Trial) -> list[Corpus]:
    words = trial.bench.corpus("train").transcripts.words
    lacking = {words[i] for i in np.flatnonzero(np.random.default_rng(trial.seed).random(len(words)) < 0.2)}
    return trial.rewritten(lambda word: "<unk>" if word in lacking else word)


def _little_text(trial: Trial) -> list[Corpus]:
    """Two meetings to train on, and one as dev."""
    train = trial.bench.corpus("train")
    first, second, third = train.conversations()[trial.seed :: 40][:3]
    return [train.take(np.concatenate([first, second])), train.take(third)]


def _icsi(trial: Trial) -> list[Corpus]:
    return [read_corpus(trial.bench.corpora / f"icsi/acts.{split}.tsv.gz") for split in ("train", "dev")]


MISMATCHES: dict[str, Callable[[Trial], tuple[Model, list[Decoded]]]] = {
    "matched": lambda t: (t.train("matched"), t.decodes()),
    # A word that is rare in the base LM does more harm than one that it lacks.
    "respelled": lambda t: (
        t.train("respelled", lambda: t.rewritten(lambda w: RESPELLED.get(w, w), 0.998)),
        t.decodes(),
    ),
    "icsi": lambda t: (t.train("icsi", lambda: _icsi(t)), t.decodes()),
    "lacking-words": lambda t: (t.train("lacking", lambda: _lacking_words(t)), t.decodes()),
    "upper-case": lambda t: (t.train("upper", lambda: t.rewritten(str.upper)), t.decodes()),
    "no-base-lm": lambda t: (t.train("estimated", base_lm=False), t.decodes()),
    "little-text": lambda t: (t.train("little", lambda: _little_text(t), base_lm=False), t.decodes()),
    "unknown-old-lm": lambda t: (t.train("matched"), [replace(each, old_lm=None) for each in t.decodes()]),
    "after-rnnlm": lambda t: (t.train("matched"), t.decodes(peer="rnnlm")),
    "one-conversation": lambda t: (t.train("matched"), t.decodes(slice(t.seed % MEETINGS, t.seed % MEETINGS + 1))),
    "short-calls": lambda t: (t.train("matched"), t.changed(_short_calls)),
    "shallow-lists": lambda t: (t.train("matched"), [t.shallow(each) for each in t.decodes(peer="nbest")]),
    "wrong-speakers": lambda t: (t.train("matched"), t.changed(partial(_shuffled_speakers, t.seed))),
    "no-speakers": lambda t: (t.train("matched"), t.changed(lambda c: replace(c, speaker=Names.blank(len(c))))),
}
COLUMNS = ("input", "untuned none", "untuned whole", "tuned none", "tuned whole")


def measure(name: str, trial: Trial) -> list[float]:
    """A WER for each of COLUMNS."""
    model, (dev, test) = MISMATCHES[name](trial)
    models = model, dev.tuned(model, ["none", "whole"], seed=trial.seed)
    return [wer(test.input_errors()), *(wer(test.rescored_errors(m, c)) for m in models for c in ("none", "whole"))]


def is_safe(rates: np.ndarray) -> bool:
    return all(
        max(none - rates[0], whole - min(rates[0], none)) <= TOLERANCE for none, whole in (rates[1:3], rates[3:5])
    )
