"""`rescorer influence`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rescorer.cli.common import MODEL, aligned
from rescorer.cli.corpus_options import data_option, lattice_options, read_spoken, who_and_when_options
from rescorer.errors import InputError, examples

if TYPE_CHECKING:
    from rescorer.conversation.corpus import Corpus
    from rescorer.model.influence import Influence

MOST_PANELS = 100


@click.command()
@click.argument("model", type=MODEL)
@click.argument("corpus")
@click.option("--conversation", "names", multiple=True, metavar="NAME", help="Only this one; may be repeated.")
@click.option(
    "--heat-map", "picture", type=click.Path(dir_okay=False, path_type=Path), help="Draw into this .svg or .png file."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@data_option
@lattice_options
@who_and_when_options
def influence(
    model: Path, corpus: str, names: tuple[str, ...], picture: Path | None, as_json: bool, **reading: Any
) -> None:
    """Show who takes up whose words in each conversation of CORPUS, which may be a decode.

    A row is a speaker. Its cells say what percentage of their words is put down to the recent words of each
    speaker, and what is left to MODEL's base LM. Below are the words that each took from another.
    """
    from rescorer.formats.files import to_bytes
    from rescorer.formats.model_dir import load_model
    from rescorer.formats.outputs import HEAT_MAP, form_suffix
    from rescorer.model.influence import influence as estimate

    if picture:
        HEAT_MAP.check(picture, [model, corpus, *(value for value in reading.values() if isinstance(value, Path))])
    chosen = _chosen(read_spoken(corpus, **reading), names, corpus)
    if picture and (count := len(chosen.conversations())) > MOST_PANELS:
        raise InputError(f"a heat map holds {MOST_PANELS} conversations, not {count}; choose some with --conversation")
    results = estimate(load_model(model), chosen)
    if not any(each.words.any() for each in results):
        raise InputError(f"{corpus}: holds no word that {model} knows; check the text, and the model's language")
    if picture:
        from rescorer.formats.heat_map import heat_map

        with HEAT_MAP.create(picture) as file:
            file.write(heat_map(results, "png" if form_suffix(picture) == ".png" else "svg"))
    text = json.dumps({"conversations": [*map(_fields, results)]}) if as_json else "\n\n".join(map(_table, results))
    click.echo(to_bytes(text))


def _chosen(corpus: "Corpus", names: tuple[str, ...], path: str) -> "Corpus":
    import numpy as np

    rows = {corpus.conversation[members[0]]: members for members in corpus.conversations()}
    if lacking := [name for name in names if name not in rows]:
        raise InputError(f"{path}: no conversation {examples(lacking)}; choose from {examples(rows)}")
    return corpus.take(np.concatenate([rows[name] for name in dict.fromkeys(names)])) if names else corpus


def _fields(each: "Influence") -> dict[str, Any]:
    return {
        "conversation": each.conversation,
        "speakers": each.speakers,
        "matrix": each.matrix.round(6).tolist(),
        "general": each.general.round(6).tolist(),
        "words": each.words.tolist(),
        "oovs": each.oovs,
        "taken_up": [vars(uptake) for uptake in each.taken_up],
    }


def _table(each: "Influence") -> str:
    rows = [["speaker", *each.speakers, "general", "words"]]
    for name, shares, general, words in zip(each.speakers, each.matrix, each.general, each.words, strict=True):
        rows.append([name, *(f"{100 * share:.1f}" if words else "-" for share in [*shares, general]), str(words)])
    title = f"{each.conversation}: % of each speaker's words taken up from each column ({each.oovs} OOVs left out)"
    uptakes = [f"{uptake.speaker} from {uptake.source}: {uptake.summary}" for uptake in each.taken_up]
    return "\n".join([title, *aligned(rows), *uptakes])
