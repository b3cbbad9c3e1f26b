"""The rows of the table. A function's name, with dashes, is the row's."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from benchmarking import generate, probes
from benchmarking.bench import ARPA, DATA, LANG, RESCORER, SHARED, Bench
from benchmarking.measure import COMPILING, Line, apart, in_turn, run

SCRIPT = Path(__file__).resolve().parents[2] / "recipes/kaldi/lmrescore_conversation.sh"
PRUNED, LOOP, KENLM_LOAD = "`peer.sh pruned`", "kenlm loop", "`kenlm.Model`"
CORPORA = [
    SHARED / f"corpora/{name}.tsv.gz"
    for name in ("ami/utterances.train", "icsi/acts.train", "english/earnings22", "english/rev16")
]

Row = Callable[[Bench], Iterator[Line]]
ROWS: dict[str, Row] = {}


def row(function: Row) -> Row:
    ROWS[function.__name__.replace("_", "-")] = function
    return function


@row
def default(bench: Bench) -> Iterator[Line]:
    line = bench.compare("default model, lattices", bench.rescore("full"), PRUNED, bench.peer("pruned"))
    yield line.ratio()


@row
def two_jobs(bench: Bench) -> Iterator[Line]:
    ours, theirs = [*bench.rescore("full"), "--jobs", 2], bench.peer("pruned", jobs=2)
    line = bench.compare("default model, two jobs", ours, f"{PRUNED}, two jobs", theirs)
    yield line.ratio("wall")


@row
def rnnlm(bench: Bench) -> Iterator[Line]:
    bench = replace(bench, repeats=1)  # the peer takes minutes
    line = bench.compare("default model, lattices", bench.rescore("full"), "`peer.sh rnnlm`", bench.peer("rnnlm"))
    yield line.ratio()


@row
def i3(bench: Bench) -> Iterator[Line]:
    yield bench.compare("`--kind i3`, lattices", bench.rescore("i3"), PRUNED, bench.peer("pruned")).ratio()


@row
def script(bench: Bench) -> Iterator[Line]:
    ours = [SCRIPT, "--skip-scoring", "true", LANG, bench.model(), DATA, bench.decode(), bench.out("script")]
    jobs, how = (bench.decode() / "num_jobs").read_text().strip(), "run.pl" if shutil.which("run.pl") else "one core"
    default, as_jobs, theirs = bench.measure(ours, [SCRIPT, "--rescore-jobs", jobs, *ours[1:]], bench.peer("pruned"))
    yield Line(f"Kaldi script ({how})", default, PRUNED, theirs).ratio()
    yield Line(f"Kaldi script, {jobs} jobs as on a grid ({how})", as_jobs, PRUNED, theirs).ratio()


@row
def english(bench: Bench) -> Iterator[Line]:
    """With a Python that has torch, also the pretrained LM: as a second pass, and as the peer of both."""
    lines = [Line("`english`, Whisper's 10-best lists of eval", *bench.measure(bench.english()))]
    if bench.torch_python:
        name, peer = "HuggingFaceTB/SmolLM2-135M", SHARED / "bench/causal_lm_costs.py"
        ours = ["env", "OMP_NUM_THREADS=1", *bench.english(), "--pretrained-lm", name, "--device", "cpu"]
        lines.append(_once(bench, "the same with SmolLM2-135M", ours))
        theirs = _once(
            bench, "", [bench.torch_python, peer, name, "-", bench.whisper(), bench.out("costs"), "--context", 256]
        )
        for line in lines:
            line.peer, line.theirs = f"`{peer.name}`", theirs.ours
            line.ratio()
    yield from lines


def _lists(bench: Bench, length: int, decode: Path) -> Iterator[Line]:
    lists = bench.lists(length, decode)
    peer = bench.kenlm("lists", lists, bench.out("kenlm"))
    base, full, theirs = bench.measure(bench.rescore("base", lists), bench.rescore("full", lists), peer)
    yield Line(f"`--kind base`, {length}-best lists", base, LOOP, theirs).ratio()
    yield Line(f"default model, {length}-best lists", full, LOOP, theirs).ratio()


@row
def nbest(bench: Bench) -> Iterator[Line]:
    return _lists(bench, 50, bench.decode())


@row
def ppl(bench: Bench) -> Iterator[Line]:
    copies = 1 if bench.quick else 10
    text = bench.generated("text", generate.repeated_text, bench.root / "data/train", copies)
    ours, work = [RESCORER, "ppl", bench.model("base"), text], f"`--kind base`, perplexity of {copies} x train"
    yield bench.compare(work, ours, LOOP, bench.kenlm("perplexity", text)).ratio()


@row
def arpa(bench: Bench) -> Iterator[Line]:
    file, data = bench.plain_arpa(), bench.root / "data/train"
    calls = (probes.load_arpa, file), (probes.estimate_lm, data), (probes.kenlm_load, file)
    load, estimate, theirs = in_turn(bench.repeats, *(partial(apart, *call) for call in calls))
    yield Line("loading the 4-gram's ARPA file, in process", load, KENLM_LOAD, theirs).ratio()
    yield Line("estimating the 4-gram, in process", estimate, KENLM_LOAD, theirs).ratio()


@row
def wer(bench: Bench) -> Iterator[Line]:
    def decoded(kind: str, out: Path) -> None:
        bench.run(RESCORER, "rescore", bench.model(kind), DATA, bench.decode(), out, "--lang", LANG)

    files = [
        f"{DATA}/text",
        *(bench.made(f"by-{kind}", partial(decoded, kind)) / "best.txt" for kind in ("base", "i3")),
    ]
    theirs = ["compute-wer-bootci", "--mode=all", *(f"ark:{file}" for file in files)]
    line = bench.compare(
        "`wer` of two systems, with the bootstrap", [RESCORER, "wer", *files], f"`{theirs[0]}`", theirs
    )
    yield line.ratio()


@row
def live(bench: Bench) -> Iterator[Line]:
    hours, lists = 2 if bench.quick else 10, bench.lists(50, bench.decode())
    found = apart(probes.live, bench.model(), bench.root / LANG / "G.fst", bench.root / DATA, lists, hours)
    line = Line(f"live session of {hours} hours; median for 50 hypotheses", found.usage)
    line.figure(found.first_hour, "ms in the first hour").figure(found.last_hour, "ms in the last")
    yield line.figure(found.growth, "MB more in between")


@row
def stream(bench: Bench) -> Iterator[Line]:
    """The run on a few lines stands for the start-up."""

    def command(count: int) -> list[object]:
        lists = bench.lists(50, bench.decode())
        lines = bench.generated(f"stream-{count}.jsonl", generate.json_lines, lists, bench.root / DATA, 50, count)
        return [
            "sh",
            "-c",
            '"$0" stream --model "$1" <"$2" >"$3"',
            RESCORER,
            bench.model(),
            lines,
            bench.out("answers"),
        ]

    few, many = 10, 200 if bench.quick else 3000
    ours, start = bench.measure(command(many), command(few))
    line = Line(f"`stream`, {many} lines of 50 hypotheses", ours, f"{few} lines", start)
    yield line.figure(1000 * (ours.cpu - start.cpu) / (many - few), "ms a line")


@row
def start_up(bench: Bench) -> Iterator[Line]:
    helping, rescoring = bench.measure([RESCORER, "--help"], bench.rescore_copy(bench.ten_utterances()))
    yield Line("`--help`", helping)
    yield Line("default model, ten utterances", rescoring)


@row
def first_run(bench: Bench) -> Iterator[Line]:
    commands = {
        "`english` on Whisper's lists": bench.english(),
        "ten lattices": bench.rescore_copy(bench.ten_utterances()),
        "demo": [RESCORER, "demo"],
    }
    for work, command in commands.items():
        bench.empty_out()
        with tempfile.TemporaryDirectory() as empty:
            usage, output = run(command, bench.root, NUMBA_CACHE_DIR=empty)
        if COMPILING not in output:
            raise click.ClickException("the first run does not say that it is compiling")
        yield Line(f"first run, with nothing compiled: {work}", usage)


def _rearranged(bench: Bench, name: str, copies: int, **how: int) -> list[object]:
    make = partial(generate.rearranged, **how)
    return bench.rescore_copy(bench.generated(name, make, bench.decode(), bench.root / DATA, copies))


@row
def many_meetings(bench: Bench) -> Iterator[Line]:
    ours, once = _rearranged(bench, "ten-times", 10), _rearranged(bench, "once", 1)
    yield bench.compare("ten times the meetings", ours, "once", once).ratio().ratio("megabytes")


@row
def tiny_conversations(bench: Bench) -> Iterator[Line]:
    count = 200 if bench.quick else 20_000
    lists = bench.generated("tiny.jsonl", generate.tiny_conversations, bench.whisper(), count)
    line = _once(
        bench,
        f"`english`, {count:,} conversations of two utterances",
        [RESCORER, "rescore", "english", lists, lists, bench.out("tiny.jsonl")],
    )
    yield line.figure(1000 * line.ours.cpu / count, "ms a conversation")


@row
def long_meeting(bench: Bench) -> Iterator[Line]:
    """One meeting is mostly start-up, so ten separate copies of it are the sterner peer."""
    long, once, copies = bench.measure(
        _rearranged(bench, "long-meeting", 10, one_meeting=True, chained=True),
        _rearranged(bench, "one-meeting", 1, one_meeting=True),
        _rearranged(bench, "one-meeting-ten-times", 10, one_meeting=True),
    )
    yield Line("one meeting ten times as long", long, "that meeting", once).ratio().ratio("megabytes")
    yield Line("one meeting ten times as long", long, "ten copies of it", copies).ratio().ratio("megabytes")


@row
def speakers(bench: Bench) -> Iterator[Line]:
    ours, usual = _rearranged(bench, "50-speakers", 1, speakers=50), _rearranged(bench, "once", 1)
    yield bench.compare("50 speakers a meeting", ours, "the true speakers", usual).ratio().ratio("megabytes")


@row
def long_lists(bench: Bench) -> Iterator[Line]:
    """Of the first job."""
    return _lists(bench, 200 if bench.quick else 1000, bench.first_job())


@row
def dense(bench: Bench) -> Iterator[Line]:
    ours = bench.rescore("full", bench.generated("dense", generate.denser, bench.decode(), 10))
    line = bench.compare("one job, ten times as dense", ours, "as it is", bench.rescore("full", bench.first_job()))
    yield line.ratio()


@row
def large_lm(bench: Bench) -> Iterator[Line]:
    def train(folder: Path) -> None:
        count = apart(generate.random_text, folder / "text", bench.root / LANG, 10**6 * (2 if bench.quick else 50))
        (folder / "ngrams").write_text(str(count))
        bench.run(RESCORER, "train", folder / "model", "--kind", "base", "--train", folder / "text")

    folder, ten = bench.made("large-lm", train), bench.ten_utterances()
    name = f"{int((folder / 'ngrams').read_text()) / 1e6:.0f}M n-grams"
    usage, private = apart(probes.open_model, folder / "model")
    size = sum(file.stat().st_size for file in (folder / "model").iterdir()) / 2**20
    line = Line(f"opening a base LM of {name}, in process", usage)
    yield line.figure(100 * private / size, f"% of its {size:.0f} MB not shared between jobs")

    def rescore(model: Path) -> list[object]:
        return [RESCORER, "rescore", model, ten / "data", ten / "decode", bench.out("ten"), "--lang", LANG]

    large, usual = rescore(folder / "model"), rescore(bench.model("base"))
    yield bench.compare(f"ten utterances with {name}", large, "with the 4-gram", usual).ratio()


def _once(bench: Bench, work: str, command: list[object]) -> Line:
    """For what takes too long to repeat."""
    (usage,) = replace(bench, repeats=1).measure(command)
    return Line(work, usage)


@row
def train_ami(bench: Bench) -> Iterator[Line]:
    options = ["--train", "data/train", "--dev", DATA, "--base-lm", ARPA] + ["--epochs", 1] * bench.quick
    yield _once(bench, "default `train`, AMI", [RESCORER, "train", bench.out("model"), *options])


@row
def train(bench: Bench) -> Iterator[Line]:
    options = [part for corpus in CORPORA for part in ("--train", corpus)] + ["--epochs", 2] * bench.quick
    yield _once(bench, "default `train`, 2.5M words", [RESCORER, "train", bench.out("model"), *options])


@row
def train_large(bench: Bench) -> Iterator[Line]:
    words = 200_000 if bench.quick else 8_000_000
    table = bench.generated("large.tsv", generate.large_table, CORPORA, words)
    command = [RESCORER, "train", bench.out("model"), "--train", table, "--epochs", 1]
    yield _once(bench, f"`train --epochs 1`, {words / 1e6:g}M words", command)


@row
def tune_large(bench: Bench) -> Iterator[Line]:
    copies = bench.generated("ten-times", generate.rearranged, bench.decode(), bench.root / DATA, 10)
    command = [RESCORER, "tune", bench.model(), copies / "data", copies / "decode", "--lang", LANG]
    yield _once(bench, "`tune`, ten times dev", [*command, "--out", bench.out("tuned")])
