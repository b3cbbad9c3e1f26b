"""Generated conversations, a simulated recogniser for them, and small models trained on them."""

import gzip
import random
from dataclasses import replace
from functools import cache
from itertools import product

import rescorer
from rescorer import Corpus, Options, Utterance
from rescorer.lm.config import CONTEXTS
from rescorer.model.weights import (
    BASE_LM,
    INTERPOLATION,
    OLD_LM,
    WORD_BIASES,
    WORD_FEATURES,
    Calibration,
    Weights,
    extra_cost,
)

COMMON = ["the", "we", "is", "a", "so", "it", "that", "and"]
OPENERS = ["yeah", "okay", "well"]
RARE = [f"{a}{b}" for a, b in product("bdfgkmprst", ["ane", "ilo", "oru", "umi", "eka", "osh"])]
WORDS = COMMON + OPENERS + RARE


def utterances(seed, conversations=3, length=60, speakers=3):
    """Each conversation has its own few rare words, turns open with a cue, and utterances often overlap."""
    rng, rows = random.Random(seed), []
    for number in range(conversations):
        topic, clock, speaker = rng.sample(RARE, 5), 0.0, 0
        for place in range(length):
            last, speaker = speaker, rng.randrange(speakers)
            words = [rng.choice(OPENERS)] * (speaker != last)
            for _ in range(rng.randint(1, 3)):
                words += [rng.choice(COMMON), rng.choice(topic if rng.random() < 0.9 else RARE)]
            clock += rng.uniform(0.5, 2)
            name, act = f"c{seed}x{number}", "opens" if speaker != last else "goes on"
            end = round(clock + 0.4 * len(words), 3)
            rows.append(Utterance(name, f"s{speaker}", words, round(clock, 3), end, act, f"{name}_{place:04d}"))
    return rows


def corpus(*arguments, **options):
    return Corpus.from_utterances(utterances(*arguments, **options))


def slots(row, noise=1.5):
    """For each word, rivals as (word, acoustic cost). The right word is among them, but not always the cheapest."""
    rng = random.Random(row.key)
    pools = [next(pool for pool in (COMMON, OPENERS, RARE) if word in pool) for word in row.words]
    return [
        [(word, 0.0), (rng.choice([w for w in pool if w != word]), round(10 * rng.gauss(1.2, noise), 2))]
        for word, pool in zip(row.words, pools, strict=True)
    ]


def nbest(row, depth=12, **options):
    """(text, acoustic cost), best first."""
    paths = [(" ".join(w for w, _ in path), sum(c for _, c in path)) for path in product(*slots(row, **options))]
    return sorted(paths, key=lambda path: path[1])[:depth]


def lattice_text(row):
    arcs = [f"{i} {i + 1} {word} 0,{cost},{i + 1}" for i, slot in enumerate(slots(row)) for word, cost in slot]
    return "\n".join([f"{row.key} ", *arcs, f"{len(row.words)} 0,0,", "", ""])


def write_lattices(folder, rows, jobs=1):
    """Rows are dealt to the jobs in turn, so that every conversation is in every job."""
    folder.mkdir(parents=True)
    for job in range(jobs):
        text = "".join(lattice_text(row) for row in rows[job::jobs])
        (folder / f"lat.{job + 1}.gz").write_bytes(gzip.compress(text.encode()))
    (folder / "num_jobs").write_text(f"{jobs}\n")
    return folder


def write_lists(folder, rows, hypotheses=nbest, graph=0):
    """A Kaldi n-best directory, with one graph cost for all. With 0, it is taken for a decode without an LM."""
    folder.mkdir(parents=True)
    listed = [(f"{row.key}-{rank}", *each) for row in rows for rank, each in enumerate(hypotheses(row), 1)]
    (folder / "text").write_text("".join(f"{key} {text}\n" for key, text, _ in listed))
    (folder / "ac_cost").write_text("".join(f"{key} {cost}\n" for key, _, cost in listed))
    (folder / "lm_cost").write_text("".join(f"{key} {graph}\n" for key, _, _ in listed))
    return folder


def write_table(path, rows):
    lines = ["utterance\tconversation\tspeaker\tstart\tend\tact\ttext"]
    lines += [f"{r.key}\t{r.conversation}\t{r.speaker}\t{r.start}\t{r.end}\t{r.act}\t{' '.join(r.words)}" for r in rows]
    path.write_text("\n".join(lines) + "\n")
    return path


def graph_costs(folder):
    """Of a rescored n-best directory: for each utterance, each hypothesis's graph cost."""
    cost = dict(line.split() for line in (folder / "lm_cost").read_text().splitlines())
    found = {}
    for line in (folder / "text").read_text().splitlines():
        key, _, text = line.partition(" ")
        found.setdefault(key.rpartition("-")[0], {})[text] = float(cost[key])
    return found


def rescore(model, rows, source, out, **options):
    with rescorer.open_decode(str(source), None) as decode:
        return rescorer.rescore(model, Corpus.from_utterances(rows), decode, out, **options)


def tune(model, rows, source, extra_costs=(), **options):
    with rescorer.open_decode(str(source), None, extra_costs) as decode:
        return rescorer.tune(model, Corpus.from_utterances(rows), decode, **options)


def errors(best, rows):
    """The simulated recogniser makes substitutions only."""
    return sum(a != b for row in rows for a, b in zip(best[row.key].split(), row.words, strict=True))


@cache
def model(kind="full", **options):
    return rescorer.train(corpus(1, 30, 30), corpus(2, 6), Options(kind=kind, **options))


TERMS = {"old": OLD_LM, "base": BASE_LM, "features": WORD_FEATURES, "word_bias": WORD_BIASES, "floor": INTERPOLATION}


def weights(first_pass=Calibration(0.1), acoustic_scale=0.1, graph=1.0, extra=(), **terms):  # noqa: B008
    """With no bounds. Terms go by the short names of TERMS, or by their own."""
    named = {TERMS.get(name, name): weight for name, weight in terms.items() if weight is not None}
    return Weights(
        first_pass, acoustic_scale, named | {extra_cost(k): v for k, v in dict(extra).items()}, graph, bounded=False
    )


def with_weights(trained, given=None, **terms):
    """The model with these weights in every context, and 0 for the others."""
    return replace(trained, tuned=dict.fromkeys(CONTEXTS, given or weights(**terms)))
