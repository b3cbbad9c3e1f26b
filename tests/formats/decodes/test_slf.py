import gzip
import math

import numpy as np
import pytest

from rescorer.formats.decodes import open_decode
from rescorer.lattice.paths import best_paths
from tests.formats.decodes.helpers import (
    put,
    read,
    refusal,
    rescore,
    unchanged,
    with_new_costs,
)

ON_LINKS = """# a comment
VERSION=1.1
UTTERANCE="u 1"
lmscale=10 wdpenalty=-5
N=3 L=4
I=0 t=0.0
I=1 t=0.5
I=2 t=0.9
J=0 S=0 E=1 W=a a=-10 l=-1 d=:x,0.1:
J=1 S=0 E=1 W=b a=-20 l=-2 r=-1
J=2 S=1 E=2 W=a a=-3 l=-0.5
J=3 S=1 E=2 W=!NULL a=1 l=-1
"""
ON_NODES = """VERSION=1.0
start=4 end=0
NODES=5 LINKS=5
I=0 time=3 WORD=</s>
I=1 W=a
I=2 W='em
I=3 W=\\303\\251
I=4 W=a
J=0 START=4 END=3 acoustic=-1 language=-2
J=1 S=4 E=1 a=-3 l=-4
J=2 S=3 E=1 l=-1
J=3 S=1 E=2
J=4 S=2 E=0 a=-1
"""
LINK_PATHS = {"u_1": [("a", 2.5, 9), ("a a", 2.5, 13), ("b", 3.6, 19), ("b a", 3.6, 23)]}
NODE_PATHS = {"v.1": [("a a 'em", 4, 4), ("a é a 'em", 3, 2)]}


@pytest.mark.parametrize("content, expected", [(ON_LINKS, LINK_PATHS), (ON_NODES, NODE_PATHS)])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_words_on_links_or_nodes(tmp_path, content, expected, newline):
    source = put(tmp_path / "v.1.lat.gz", "\ufeff" + content.replace("\n", newline))
    assert read(source) == expected
    out = rescore(source, tmp_path / "out/v.1.slf")
    assert read(out) == with_new_costs(expected)
    links = [dict(f.split("=") for f in line.split()) for line in out.read_text().splitlines() if line[:2] == "J="]
    assert len({link["E"] for link in links} - {link["S"] for link in links}) == 1


def test_other_fields_stay(tmp_path):
    text = rescore(put(tmp_path / "in", ON_LINKS), tmp_path / "out").read_text()
    assert "J=0\tS=0\tE=1\tW=a\ta=-10\tl=-11\td=:x,0.1:\n" in text and text.count("t=0.5") == 2
    assert 'UTTERANCE="u 1"\nlmscale=10\nwdpenalty=-5\nN=4\tL=6\n' in text


@pytest.mark.parametrize("base, score", [("10", -1), ("0", 0.1), ("1.0001", math.log(0.1, 1.0001))])
def test_log_bases(tmp_path, base, score):
    source = put(tmp_path / "u.slf", f"base={base}\nN=2 L=1\nI=0\nI=1\nJ=0 S=0 E=1 W=a a={score} l={score}\n")
    assert read(source) == {"u": [("a", 2.3026, 2.3026)]}
    assert read(rescore(source, tmp_path / "out/u.slf")) == {"u": [("a", 12.5526, 2.3026)]}


def test_a_tuned_scale_goes_into_the_header(tmp_path):
    out = rescore(put(tmp_path / "in", ON_LINKS), tmp_path / "out", acoustic_scale=0.05)
    assert "lmscale=20\n" in out.read_text() and read(out) == with_new_costs(LINK_PATHS)


def test_a_directory_with_several_scales_and_an_empty_lattice(tmp_path):
    put(tmp_path / "in/a.lat", ON_LINKS + ".\nUTTERANCE=data/none.mfc\nN=0 L=0\n")
    put(tmp_path / "in/v.1.slf.gz", ON_NODES)
    expected = LINK_PATHS | {"none": [], "v.1": [(words, graph, 10 * a) for words, graph, a in NODE_PATHS["v.1"]]}
    assert read(tmp_path / "in") == expected
    assert read(rescore(tmp_path / "in", tmp_path / "out")) == with_new_costs(expected)
    assert gzip.decompress((tmp_path / "out/v.1.slf.gz").read_bytes()).startswith(b"VERSION")


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("L=4", "L=5", "L=5 but there are 4 links"),
        ("N=3", "N=999999999999", "there are 3 nodes"),
        ("J=2 S=1 E=2", "J=2 S=1 E=7", "no node 7"),
        ("J=2 S=1 E=2", "J=2 S=1", "no E="),
        ("J=2 S=1 E=2", "J=2 S=1 E=1", "cycle"),
        ("J=2 S=1 E=2", "J=2 S=2 E=0", "cycle"),
        ("a=-3", "a=x", "a=x is not a number"),
        ("a=-3", "a -3", "in:11: "),
        ("I=2", "I=1", "two nodes"),
        ("I=2", "I=2 L=sub", "sub-lattices"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    assert message in refusal(put(tmp_path / "in", ON_LINKS.replace(old, new)))


def best(source):
    found = {}
    with open_decode(str(source), None) as decode:
        for batch in decode.batches(1):
            costs = batch.lattices.graph + decode.acoustic_scale * batch.lattices.acoustic
            arcs, offsets = best_paths(batch.lattices, costs)
            for key, path in zip(batch.keys, np.split(arcs, offsets[1:-1]), strict=True):
                words = [batch.symbols[label] for label in batch.lattices.label[path] if label > 0]
                found[key] = " ".join(words), round(costs[path].sum(), 3)
    return found


def test_public_lattices(tmp_path, shared):
    for folder in (shared / "formats/htk_slf").iterdir():
        before = best(folder)
        assert len(before) == len(list(folder.iterdir()))
        assert best(rescore(folder, tmp_path / folder.name, None, unchanged)) == before
    # This lattice's authors made an n-best list from it, whose best hypothesis has these words and LM score.
    (paths,) = read(shared / "formats/htk_slf/ami_qiujiali").values()
    assert min(paths, key=lambda path: path[1] + path[2])[:2] == ("HERE WE GO", 11.734)


@pytest.mark.parametrize(
    "header, node, first, second, cost",
    [
        ("ngscale=10", "", "a=-31 n=-1", "a=-30 n=-2", 4.1),
        ("lmscale=0 ngscale=10", "", "a=-31 n=-1 l=-9", "a=-30 n=-2", 4.1),
        ("lmscale=10 ngscale=5", "", "a=-31 l=-1 n=-2", "a=-30 l=-1 n=-4", 5.1),
        ("lmscale=10", "", "a=-30 l=-1 n=-9 x1=-9 ds=-9", "a=-31 l=-1", 4),
        ("lmscale=10 x1scale=10 duscale=10", "", "a=-31 x1=-1 ds=-1", "a=-30 x1=-1 ds=-2", 5.1),
        ("lmscale=10", "a=-50", "a=-30 l=-2", "l=-1", 5),
    ],
)
def test_srilms_scores(tmp_path, header, node, first, second, cost):
    links = f"J=0 S=0 E=2 W=b {first}\nJ=1 S=0 E=1 W=c {second}\nJ=2 S=1 E=2\n"
    source = put(tmp_path / "in", f"UTTERANCE=u.2.mfc {header}\nN=3 L=3\nI=0\nI=1 {node}\nI=2\n{links}")
    assert best(source) == {"u.2": ("b", cost)}
    assert read(rescore(source, tmp_path / "out")) == with_new_costs(read(source))
    assert read(rescore(source, tmp_path / "scaled", acoustic_scale=0.05)) == with_new_costs(read(source))


def test_pocketsphinxs_lm_scores_are_recovered_from_its_posteriors(tmp_path):
    scores = {"a": (-60, -1), "b": (-50, -4)}  # acoustic, LM
    joint = {word: math.exp(acoustic / 20 + lm) for word, (acoustic, lm) in scores.items()}
    lines = ["start=3 end=0 N=4 L=4", "I=0 W=!SENT_END", "I=1 W=a", "I=2 W=b", "I=3 W=!SENT_START"]
    for node, word in enumerate(scores, 1):
        share = f"p={joint[word] / sum(joint.values())}"
        lines += [f"J={node} S={node} E=0 a={scores[word][0]} {share}", f"J={node + 2} S=3 E={node} a=0 {share}"]
    source = put(tmp_path / "u.lat", "\n".join(lines))
    (_, a_graph, a_acoustic), (_, b_graph, _) = read(source)["u"]
    assert (b_graph - a_graph, a_acoustic, best(source)["u"][0]) == (pytest.approx(3, abs=1e-3), 60, "a")
    out = rescore(source, tmp_path / "out/u.lat")
    assert read(out) == with_new_costs(read(source)) and best(out)["u"][0] == "b" and "lmscale=9.5" in out.read_text()
