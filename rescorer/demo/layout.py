"""Laying out the made-up conversations as a Kaldi recipe, and as the lists of an end-to-end recogniser."""

import csv
import json
import re
import struct
from collections import defaultdict
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rescorer.demo.recogniser import Recogniser, Slot
from rescorer.formats.arpa import dump_arpa
from rescorer.formats.files import create, write_text
from rescorer.formats.openfst import FST_MAGIC
from rescorer.ngram.backoff import BackoffLM
from rescorer.ngram.kneser_ney import estimate
from rescorer.text import Text

JOBS, LIST_LENGTH = 2, 10
WORD_SECONDS, PAUSE_SECONDS = 0.3, 0.5
QUESTION = re.compile(r"(who|what|when|where|why|how|which|shall|can|could|would|should|do|does|did|is|are)\b")
NOTICE = (
    "The conversations are made up, and the recogniser is simulated: it confuses words that are spelled alike.\n"
    "The figures show how the commands work, not what to expect of real speech."
)


class Utterance(NamedTuple):
    key: str
    conversation: str
    speaker: str
    start: float
    end: float
    words: list[str]


def lay_out(root: Path) -> None:
    sets = _read_sets()
    # As in a real recipe, the lexicon has all the words, and the LM has seen only the training text.
    lexicon = sorted({word for utterances in sets.values() for each in utterances for word in each.words})
    recogniser = Recogniser(estimate(Text.from_rows(each.words for each in sets["train"]), 2, lexicon))
    _write_lang(root / "data/lang", recogniser.lm)
    for name, utterances in sets.items():
        _write_data(root / "data" / name, utterances)
    heard = {name: {each.key: recogniser.hear(each.words) for each in sets[name]} for name in ("dev", "eval")}
    for name, slots in heard.items():
        _write_decode(root / f"exp/decode_{name}", recogniser, slots)
    _write_lists(root / "exp/nbest_eval", recogniser, heard["eval"])
    _write_whisper_lists(root / "whisper.jsonl", recogniser, sets["eval"], heard["eval"])
    (root / "acts.tsv").write_bytes((files(__package__) / "acts.tsv").read_bytes())
    _write_lines(root / "README.txt", ["Made by `rescorer demo`.", NOTICE])


def _read_sets() -> dict[str, list[Utterance]]:
    """Each set's utterances in Kaldi's order, which is by speaker."""
    sets = defaultdict(list)
    clock: dict[str, float] = defaultdict(float)
    for row in csv.DictReader((files(__package__) / "conversations.tsv").read_text().splitlines(), delimiter="\t"):
        conversation, words = row["conversation"], row["text"].split()
        speaker, start = f"{conversation}_{row['speaker']}", clock[conversation] + PAUSE_SECONDS
        clock[conversation] = end = start + WORD_SECONDS * len(words)
        sets[row["set"]].append(Utterance(f"{speaker}_{100 * start:05.0f}", conversation, speaker, start, end, words))
    return {name: sorted(utterances) for name, utterances in sets.items()}


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    write_text(path, "".join(f"{line}\n" for line in lines))


def _write_data(folder: Path, utterances: list[Utterance]) -> None:
    _write_lines(folder / "text", (" ".join([each.key, *each.words]) for each in utterances))
    _write_lines(folder / "utt2spk", (f"{each.key} {each.speaker}" for each in utterances))
    _write_lines(folder / "segments", (f"{u.key} {u.conversation} {u.start:.2f} {u.end:.2f}" for u in utterances))


def _write_lang(folder: Path, lm: BackoffLM) -> None:
    """A word's label is its id in the LM plus 1, since 0 is epsilon."""
    _write_lines(folder / "words.txt", (f"{word} {label}" for label, word in enumerate(["<eps>", *lm.words, "#0"])))
    with create(folder / "lm.arpa") as file:  # an input, so not marked as one that --write-arpa may replace
        dump_arpa(lm, file)

    # G.fst has the LM's own states. An arc is written where backing off would not give the same cost.
    states, words = len(lm.state_table) - 1, np.flatnonzero(lm.known)
    with create(folder / "G.fst") as file:
        file.write(FST_MAGIC + struct.pack("<i6si8s", 6, b"vector", 8, b"standard"))
        file.write(struct.pack("<iiQqqq", 2, 0, 3, lm.start_state, states, 0))
        for state, backoff in enumerate(lm.backoff_costs(np.arange(states))):
            targets, costs = lm.step(np.full(len(words), state), words)
            seen = np.flatnonzero(~np.isclose(costs, backoff + lm.unigram_costs()[words]) | (state == lm.empty_state))
            arcs = [(words[i] + 1, words[i] + 1, costs[i], targets[i]) for i in seen if words[i] != lm.eos]
            arcs += [(len(lm.words) + 1, 0, backoff, lm.empty_state)] * (state != lm.empty_state)
            file.write(struct.pack("<fq", next((costs[i] for i in seen if words[i] == lm.eos), np.inf), len(arcs)))
            file.writelines(struct.pack("<iifi", *arc) for arc in arcs)


def _write_decode(folder: Path, recogniser: Recogniser, heard: dict[str, list[Slot]]) -> None:
    """Text lattices, with a conversation spread over the jobs, and the first pass's best.txt."""
    lm = recogniser.lm
    for job, keys in enumerate(np.array_split(list(heard), JOBS), 1):
        lines = []
        for key in keys:
            lines.append(f"{key} ")
            for source, target, word, graph, acoustic in recogniser.arcs(heard[key]):
                arc = f"{source}" if word == lm.eos else f"{source}\t{target}\t{word + 1}"
                lines.append(f"{arc}\t{graph:.4f},{acoustic},")
            lines.append("")
        _write_lines(folder / f"lat.{job}.gz", lines)
    _write_lines(folder / "num_jobs", [str(JOBS)])
    best = {key: recogniser.nbest(slots, 1)[0] for key, slots in heard.items()}
    _write_lines(folder / "best.txt", (_line(key, hypothesis.words, lm) for key, hypothesis in best.items()))


def _write_lists(folder: Path, recogniser: Recogniser, heard: dict[str, list[Slot]]) -> None:
    lists = {
        f"{key}-{rank}": hypothesis
        for key, slots in heard.items()
        for rank, hypothesis in enumerate(recogniser.nbest(slots, LIST_LENGTH), 1)
    }
    _write_lines(folder / "text", (_line(key, each.words, recogniser.lm) for key, each in lists.items()))
    _write_lines(folder / "lm_cost", (f"{key} {each.graph:.4f}" for key, each in lists.items()))
    _write_lines(folder / "ac_cost", (f"{key} {each.acoustic:.2f}" for key, each in lists.items()))


def _write_whisper_lists(
    path: Path, recogniser: Recogniser, utterances: list[Utterance], heard: dict[str, list[Slot]]
) -> None:
    """The same hypotheses in the style of Whisper's: cased and punctuated, with one log probability each."""
    records = []
    for each in sorted(utterances, key=lambda each: (each.conversation, each.start)):
        nbest = [
            {
                "text": _written(" ".join(recogniser.lm.words[word] for word in hypothesis.words)),
                "score": round(-hypothesis.total_cost, 4),
                "num_tokens": len(hypothesis.words) + 1,  # with the punctuation mark
            }
            for hypothesis in recogniser.nbest(heard[each.key], LIST_LENGTH)
        ]
        who = {"id": each.key, "conversation": each.conversation, "speaker": each.speaker}
        records.append(who | {"start": round(each.start, 2), "end": round(each.end, 2), "nbest": nbest})
    _write_lines(path, map(json.dumps, records))


def _written(spoken: str) -> str:
    cased = re.sub(r"^\w|\bi\b", lambda letter: letter[0].upper(), spoken)
    return cased + ("?" if QUESTION.match(spoken) else ".")


def _line(key: str, words: Iterable[int], lm: BackoffLM) -> str:
    return " ".join([key, *(lm.words[word] for word in words)])
