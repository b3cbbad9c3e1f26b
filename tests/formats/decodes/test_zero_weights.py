"""With no new costs, every form keeps its order, whatever the recogniser ranked by."""

import json

import numpy as np
import pytest

from tests.formats.decodes.helpers import json_lines, put, ranked, rescore, unchanged


def decoded(seed):
    """For each utterance, rows of (text, acoustic score, LM score, total) in the order that the recogniser gave."""
    random = np.random.default_rng(seed)
    lists = {}
    for utterance in range(random.choice([1, 2, 12])):
        texts = {" ".join(random.choice(list("abc"), random.integers(4, 9))): 0 for _ in range(random.integers(2, 7))}
        scores = -random.integers(4, 40, (len(texts), 2)) / 4  # coarse, so that some tie
        rows = [(text, am, lm, am + lm) for text, (am, lm) in zip(texts, scores.tolist(), strict=True)]
        lists[f"u{utterance}"] = sorted(rows, key=lambda row: -row[3] / (len(row[0].split()) if seed % 2 else 1))
    return lists


def as_json(hypothesis):
    def write(folder, lists):
        records = ({"id": key, "nbest": [hypothesis(*row) for row in rows]} for key, rows in lists.items())
        return json_lines(folder / "in.jsonl", *records)

    return write


def as_lines(name, line, header=""):
    def write(folder, lists):
        rows = (line(key, rank, *row) for key, rows in lists.items() for rank, row in enumerate(rows, 1))
        return put(folder / name, header + "".join(f"{row}\n" for row in rows))

    return write


def as_files(line, header=lambda rows: ""):
    def write(folder, lists):
        for key, rows in lists.items():
            put(folder / "in" / key, header(rows) + "".join(line(*row) + "\n" for row in rows))
        return folder / "in"

    return write


def espnet(folder, lists):
    for rank in range(max(map(len, lists.values()))):
        for name, column in ("text", 0), ("score", 3):
            lines = (f"{key} {rows[rank][column]}\n" for key, rows in lists.items() if rank < len(rows))
            put(folder / f"in/{rank + 1}best_recog/{name}", "".join(lines))
    return folder / "in"


def timed(text, am, lm, total):
    words = (f"{word} ( st: {at} et: {at}.9 g: 0 a: 0 )" for at, word in enumerate(text.split()))
    return f"({total * 100}) {' '.join(words)}"


def kaldi_lists(folder, lists):
    as_lines("in/text", lambda key, rank, text, *_: f"{key}-{rank} {text}")(folder, lists)
    as_lines("in/ac_cost", lambda key, rank, text, am, *_: f"{key}-{rank} {-10 * am}")(folder, lists)
    return as_lines("in/lm_cost", lambda key, rank, text, am, lm, _: f"{key}-{rank} {-lm}")(folder, lists).parent


def slf(field):
    def write(folder, lists):
        for key, rows in lists.items():
            links, nodes, norm = [], 2, sum(np.exp(row[3]) for row in rows)
            for text, am, lm, total in rows:
                states = [0, *range(nodes, nodes := nodes + len(text.split()) - 1), 1]
                for at, word in enumerate(text.split()):
                    scores = f"p={np.exp(total) / norm}" if field == "p" else f"a={am} {field}={lm}" * (at == 0)
                    links.append(f"J={len(links)} S={states[at]} E={states[at + 1]} W={word} {scores}\n")
            header = f"N={nodes} L={len(links)}\n" + "".join(f"I={node}\n" for node in range(nodes))
            put(folder / "in" / key, header + "".join(links))
        return folder / "in"

    return write


def kaldi_lattices(per_hypothesis):
    def write(folder, lists):
        entries = {}
        for key, rows in lists.items():
            for rank, (text, am, lm, _) in enumerate(rows, 1):
                states = [0, *range(10 * rank, 10 * rank + len(text.split()))]
                arcs = [f"{states[at]} {states[at + 1]} {word} 0,0,\n" for at, word in enumerate(text.split())]
                arcs.append(f"{states[-1]} {-lm},{-10 * am},\n")
                entries.setdefault(f"{key}-{rank}" if per_hypothesis else key, []).extend(arcs)
        return put(folder / "in", "".join(f"{key}\n{''.join(arcs)}\n" for key, arcs in entries.items()))

    return write


RANKED = {
    "sums": as_json(lambda text, am, lm, total: {"text": text, "score": total}),
    "costs": as_json(lambda text, am, lm, total: {"text": text, "cost": -total}),
    "means": as_json(lambda text, am, lm, total: {"text": text, "avg_logprob": total / len(text.split())}),
    "probabilities": as_json(lambda text, am, lm, total: {"text": text, "confidence": np.exp(total)}),
    "positive": as_json(lambda text, am, lm, total: {"text": text, "confidence": 200 + total}),
    "texts": as_json(lambda text, *_: text),
    "pairs": as_json(lambda text, am, lm, total: [text, total]),
    "parts": as_json(lambda text, am, lm, total: {"text": text, "ctc_score": am, "att_score": lm}),
    "am and lm": as_json(lambda text, am, lm, total: {"text": text, "am_score": 12 * am, "lm_score": lm}),
    "loose": as_lines("in.jsonl", lambda key, rank, text, *_: json.dumps({"id": key, "rank": rank, "text": text})),
    "table": as_lines("in.csv", lambda key, rank, text, *scores: f"{key},{text},{scores[2]}", "id,text,score\n"),
    "table of ranks": as_lines("in.csv", lambda key, rank, text, *_: f"{key},{rank},{text}", "id,rank,text\n"),
    "nemo": as_lines("in.tsv", lambda key, rank, text, *scores: f"{key}\t{text}\t{scores[2]}"),
    "espnet": espnet,
    "columns": as_lines("in", lambda key, rank, text, am, lm, _: f"{key}-{rank} {12 * am} {lm} | {text}"),
    "srilm": as_files(lambda text, am, lm, _: f"{12 * am} {lm} {len(text.split())} {text}"),
    "srilm 1.0": as_files(lambda text, am, lm, total: f"({total * 100}) {text}", lambda rows: "NBestList1.0\n"),
    "srilm 2.0": as_files(timed, lambda rows: "NBestList2.0\n"),
}
SCORED = {
    "kaldi lists": kaldi_lists,
    "kaldi lists in an archive": kaldi_lattices(True),
    "kaldi lattices": kaldi_lattices(False),
    "slf": slf("l"),
    "slf with n": slf("n"),
    "slf with posteriors": slf("p"),
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("form", RANKED)
def test_lists_keep_their_order(tmp_path, form, seed):
    lists = decoded(seed)
    source = RANKED[form](tmp_path, lists)
    out = rescore(source, tmp_path / f"out{source.suffix}", change=unchanged)
    assert ranked(source) == ranked(out) == {key: [row[0] for row in rows] for key, rows in lists.items()}
    if form in ("sums", "costs", "means", "probabilities", "positive", "texts", "pairs", "loose", "table"):
        assert out.read_text() == source.read_text()


@pytest.mark.parametrize("seed", range(0, 8, 2))
@pytest.mark.parametrize("form", SCORED)
def test_forms_that_are_ranked_by_their_scores_keep_their_order(tmp_path, form, seed):
    lists = {key: list({row[3]: row for row in rows}.values()) for key, rows in decoded(seed).items()}  # no ties
    source = SCORED[form](tmp_path, lists)
    out = rescore(source, tmp_path / "out", None, unchanged)
    assert ranked(source) == ranked(out) == {key: [row[0] for row in rows] for key, rows in lists.items()}
