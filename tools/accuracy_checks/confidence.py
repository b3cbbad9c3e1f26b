"""Normalised cross entropy (NCE) of word confidences, by sclite: ours, and those of Kaldi's lattice-to-ctm-conf."""

import re
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import rescorer
from accuracy_checks.bench import Bench, read_corpus
from rescorer import Corpus, Model
from rescorer.conversation.segments import Segment
from rescorer.formats.nist import ctm_text

KALDI_SCALES = (0.06, 0.08, 0.1, 0.12)
_PEER = """gunzip -c "$1"/lat.*.gz |
  lattice-lmrescore-pruned --acoustic-scale=0.1 --add-const-arpa=true \
    data/lang_3gram/G.fst data/lang_4gram/G.carpa ark:- "ark:$2"
"""


def confidence_figures(bench: Bench, model: Model, whisper: Path, split: str = "eval") -> dict[str, float]:
    """`model` is tuned on AMI. `whisper` holds SPLIT.jsonl.gz and SPLIT.tsv.gz. Kaldi gets its best scale."""
    test = bench.decoded(split)
    with rescorer.open_decode(test.source, bench.symbols) as decode:
        ours = rescorer.transcript(decode, model=model, data=bench.root / "data" / split, old_lm=test.old_lm)
    lattices = bench.made(f"4gram_{split}.ark", lambda path: bench.shell(_PEER, test.source, path))
    kaldi = {scale: nce(test.corpus, _kaldi_ctm(bench, lattices, scale)) for scale in KALDI_SCALES}
    best = max(kaldi, key=kaldi.__getitem__)
    lists = rescorer.transcript(whisper / f"{split}.jsonl.gz")
    return {
        "AMI": nce(test.corpus, _by_utterance(ours)),
        f"AMI, lattice-to-ctm-conf on the 4-gram's lattices at acoustic scale {best}": kaldi[best],
        "Whisper, untuned": nce(read_corpus(whisper / f"{split}.tsv.gz"), _by_utterance(lists)),
    }


def nce(references: Corpus, ctm: str) -> float:
    """The CTM's files are utterances, so that word times play no part. Spelled letters lose AMI's underscores."""
    rows = zip(references.keys, references.transcripts, strict=True)
    stm = [f"{key} 1 all 0 1000000 <> {' '.join(words).replace('_', '')}\n" for key, words in sorted(rows)]
    words = sorted(map(str.split, ctm.splitlines()), key=lambda fields: fields[0])
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "stm").write_text("".join(stm))
        lines = (" ".join([*fields[:4], fields[4].replace("_", ""), fields[5]]) + "\n" for fields in words)
        Path(scratch, "ctm").write_text("".join(lines))
        command = ["sclite", "-r", "stm", "stm", "-h", "ctm", "ctm", "-o", "sum", "stdout"]
        printed = subprocess.run(command, cwd=scratch, check=True, capture_output=True, text=True).stdout
    return float(re.findall(r"Sum/Avg.*\| *(\S+) *\|", printed)[0])


def _by_utterance(segments: list[Segment]) -> str:
    return ctm_text([replace(segment, file=segment.key, channel="1") for segment in segments])


def _kaldi_ctm(bench: Bench, lattices: Path, scale: float) -> str:
    line = 'lattice-to-ctm-conf --acoustic-scale="$1" --confidence-digits=3 "ark:$2" "$3"'
    ctm = bench.made(f"{lattices.stem}_{scale}.ctm", lambda path: bench.shell(line, scale, lattices, path))
    rows = map(str.split, ctm.read_text().splitlines())
    # Kaldi gives many words a confidence of 1, and one such error would outweigh all else. So they get our bounds.
    return "".join(
        f"{' '.join(row[:4])} {bench.symbols[int(row[4])]} {min(max(float(row[5]), 0.005), 0.995)}\n" for row in rows
    )
