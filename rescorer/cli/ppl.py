import json
from pathlib import Path

import click

from rescorer.cli.common import EXISTING, MODEL
from rescorer.cli.corpus_options import who_and_when_options
from rescorer.cli.decode_options import read_noted


@click.command()
@click.argument("model", type=MODEL)
@click.argument("corpus", type=EXISTING)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@who_and_when_options
def ppl(model: Path, corpus: Path, as_json: bool, utt2conv: Path | None, utt2spk: Path | None) -> None:
    """Print the perplexity of MODEL and of its base LM on CORPUS, from past context.

    Both are of the same tokens: each utterance's end counts, and words that the base LM lacks do not.
    """
    from rescorer.formats.model_dir import load_model
    from rescorer.model.perplexity import perplexity

    result = perplexity(load_model(model), read_noted(corpus, utt2conv=utt2conv, utt2spk=utt2spk))
    line = "perplexity {perplexity:.2f}, base LM {base_perplexity:.2f} ({tokens} tokens; {oovs} OOVs left out)"
    click.echo(json.dumps(result) if as_json else line.format(**result))
