"""A tagger's directory. It carries its grammar, so it needs no other file."""

from pathlib import Path

import numpy as np

from rescorer.acts.best import BestTagger
from rescorer.acts.grammar import Categories, Grammar, Rule
from rescorer.acts.plausibility import AverageTagger, ElmanTagger
from rescorer.acts.stream import Clock
from rescorer.acts.tagger import Tagger
from rescorer.formats.array_dir import load_array_dir, reporting_damage, save_array_dir
from rescorer.formats.shipped import resolved

KIND, VERSION = "tagger", 1
_TAGGERS = {tagger.kind: tagger for tagger in (BestTagger, ElmanTagger, AverageTagger)}


def save_tagger(tagger: Tagger, path: Path | str, compact: bool = False) -> None:
    """With `compact`, each weight is rounded to a byte."""
    settings = {"kind": tagger.kind, "labels": tagger.labels, "clock": int(tagger.clock), "words": tagger.words}
    grammar = {"lexicon": tagger.grammar.lexicon, "rules": tagger.grammar.rules}
    arrays = tagger.arrays
    if compact:
        steps = settings["steps"] = {name: float(abs(array).max()) / 127 or 1.0 for name, array in arrays.items()}
        arrays = {name: np.rint(array / steps[name]).astype(np.int8) for name, array in arrays.items()}
    save_array_dir(Path(path), KIND, VERSION, settings | grammar, arrays)


def load_tagger(path: Path | str) -> Tagger:
    """`english` is the package's own, unless a directory has that name."""
    path = resolved(path, KIND)
    settings, arrays = load_array_dir(path, KIND, VERSION)
    with reporting_damage(path, KIND):
        arrays |= {name: arrays[name] * np.float32(step) for name, step in settings.get("steps", {}).items()}
        grammar = Grammar(
            {word: Categories(*_strings(categories)) for word, categories in settings["lexicon"].items()},
            [Rule(*_strings(rule)) for rule in settings["rules"]],
        )
        labels, words = _strings(settings["labels"]), _strings(settings["words"])
        tagger = _TAGGERS[settings["kind"]](labels, words, grammar, arrays, Clock(settings["clock"]))
        if not labels or {name: array.shape for name, array in arrays.items()} != tagger.shapes():
            raise ValueError("the arrays do not fit the words and labels")
        if not all(array.dtype == np.float32 and np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("an array holds something other than finite float32 numbers")
    return tagger


def _strings(values: object) -> list[str]:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise TypeError("expected a list of strings")
    return values
