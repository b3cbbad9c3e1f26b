import numpy as np
import pytest

from rescorer.acts.network import ENDS
from rescorer.acts.stream import Stream
from rescorer.acts.tagger import Previous
from rescorer.acts.training import train_tagger
from rescorer.conversation.corpus import Corpus, Utterance
from rescorer.formats.grammar_files import read_grammar
from rescorer.nn.layers import softmax, take


def after(tagger, words, previous=None, ends=False):
    """Before the first word, and after each."""
    return tagger.next_acts(np.arange(-1, len(words)), np.append(0, words).astype(np.int32), previous, ends)


def padded(tagger, text):
    ids = tagger.encode(text.split())
    return np.pad(ids, (8 - len(ids), 0), constant_values=-1)[None]


@pytest.mark.parametrize("ends", [False, True])
def test_a_node_depends_on_its_own_prefix_only(tagger, ends):
    random = np.random.default_rng(1)
    parent = np.array([random.integers(-1, i) if random.random() < 0.85 else -1 for i in range(60)])
    word, roots = random.integers(len(tagger.words), size=60), np.flatnonzero(parent < 0)
    context = random.integers(len(tagger.words), size=(2, len(roots), 4))
    context[np.arange(4) < random.integers(5, size=(2, len(roots), 1))] = -1
    changed = random.random(len(roots)) < 0.5
    found = tagger.next_acts(parent, word, Previous(*context, changed), ends)
    assert found.dtype == np.float32 and found.sum(axis=1) == pytest.approx(1, abs=1e-5) and (found > 0).all()
    for node in range(60):
        path, root = [], node
        while parent[root] >= 0:
            path, root = [word[root], *path], parent[root]
        own = Previous(*context[:, roots == root], changed[roots == root])
        assert found[node] == pytest.approx(after(tagger, path, own, ends)[-1], abs=1e-5)


def test_it_reads_a_transcript_as_training_does(taggers):
    tagger, own, other, now = taggers["best"], "how about monday", "no that is bad", "then friday is that okay"
    corpus = Corpus.from_utterances([Utterance("c", "a", own), Utterance("c", "b", other), Utterance("c", "a", now)])
    stream, net = Stream.of(corpus), tagger.network
    states = tagger.hear(stream, tagger.encode(f"{own} {other} {now}".split()), stream.opens_row).layers[-1]
    setting = net.setting(take(states, stream.other[7:8]), np.array([True]))
    joint = softmax(net.forecast(states[7:], setting)).reshape(5, 3, -1)[:, :ENDS].sum(axis=1)
    expected = [*softmax(net.opening(states[2:3], setting)), *(joint / joint.sum(axis=1, keepdims=True))]
    previous = Previous(padded(tagger, own), padded(tagger, other), np.array([True]))
    assert after(tagger, tagger.encode(now.split()), previous) == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize("kind", ["best", "average"])
def test_it_sums_over_an_undecided_boundary(kind):
    """After "we go" the statement goes on half of the time, and otherwise a question opens."""
    rows = []
    for turn, goes_on in enumerate(np.random.default_rng(0).permutation(300) % 2):
        acts = [("we go home", "state")] if goes_on else [("we go", "state"), ("right", "query")]
        rows += [Utterance("c", "ab"[turn % 2], text, act=act) for text, act in acts]
    tagger = train_tagger(Corpus.from_utterances(rows), read_grammar(), kind)
    previous = Previous(padded(tagger, "we go home"), padded(tagger, "we go home"), np.array([True]))
    query = after(tagger, tagger.encode(["we", "go"]), previous)[:, tagger.labels.index("query")]
    assert query == pytest.approx([0, 0, 0.5], abs=0.2)


def test_what_would_read_out_of_bounds_is_refused(tagger):
    for parent, word, roots in [([-1, 1], [0, 0], 1), ([-1, 0], [0, 10**6], 1), ([-1, -1], [0, 0], 1)]:
        with pytest.raises(ValueError):
            tagger.next_acts(np.array(parent), np.array(word), Previous.unknown(roots))
    assert tagger.next_acts(np.zeros(0, int), np.zeros(0, int)).shape == (0, 8)
    assert tagger.next_acts(np.array([-1]), np.array([-5])).shape == (1, 8)
