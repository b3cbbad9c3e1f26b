import json
from dataclasses import replace

import numpy as np
import pytest

from rescorer.conversation.corpus import Corpus, Utterance
from rescorer.model.perplexity import likelihood
from rescorer.model.training import Options, train
from tests import talk

PAPER = Options("i3", 1, noise=0, sentence_ends=False, contexts=("past",))
CLUSTERS = replace(PAPER, acts="clusters")


def chained(name, seed, utterances=300):
    """Four hidden acts with ten words each. The last word heard, whoever said it, decides the next act."""
    random, word = np.random.default_rng(seed), 0
    for _ in range(utterances):
        words = [word := 10 * (word % 4) + random.integers(10) for _ in range(random.integers(1, 8))]
        yield Utterance(name, f"s{random.integers(3)}", [f"w{word}" for word in words])


def bordered(name, seed, border):
    """A turn's first `border` words are of one kind, and its others of another."""
    random = np.random.default_rng(seed)
    for turn in range(200):
        words = [f"{'ab'[j >= border]}{random.integers(10)}" for j in range(random.integers(1, 14))]
        cut = random.integers(len(words) + 1)
        yield from (Utterance(name, f"s{turn % 2}", part) for part in (words[:cut], words[cut:]) if part)


def corpus(make, seeds, *more):
    return Corpus.from_utterances(row for seed in seeds for row in make(f"c{seed}", seed, *more))


def acts_of(model, rows):
    """The act that each word is predicted under, and the act that it is then counted under."""
    heard = Corpus.from_utterances(rows)
    ((timeline, said),) = model.schedule(heard).transcripts(model.tokens(heard.transcripts), None)
    turns, acts = timeline.turns(np.arange(len(timeline)), 3), model.mixture.acts
    return acts.of_histories(said, turns)[said.history], acts.of_tokens(timeline.counts, turns)


@pytest.fixture(scope="module")
def parts():
    return corpus(chained, range(20)), corpus(chained, (20, 21))


@pytest.fixture(scope="module")
def model(parts):
    return train(*parts, CLUSTERS)


def test_planted_acts_are_found(parts):
    rows = list(chained("new", 22))
    found, counted = acts_of(train(*parts, replace(CLUSTERS, clusters=4)), rows)
    planted = [int(word[1:]) // 10 for row in rows for word in row.words]
    assert (found == counted).all()
    pairs = set(zip(found[1:], planted[1:], strict=True))
    assert len(pairs) == len(set(found[1:])) == 4


def test_the_chosen_number_comes_near_the_true_perplexity(model, parts):
    test = corpus(chained, (23, 24))
    assert 10 < likelihood(model, test).summary()["perplexity"] < 10.5
    assert likelihood(train(*parts, PAPER), test).summary()["perplexity"] > 30
    assert 4 <= model.mixture.acts.count <= 8


def test_an_act_depends_on_no_word_from_its_own_on(model):
    rows, random = list(chained("new", 25, 12)), np.random.default_rng(0)
    before, place = acts_of(model, rows)[0], 0
    assert len(set(before)) > 1
    for u, row in enumerate(rows):
        for j in range(len(row.words)):
            changed = replace(row, words=[*row.words[:j], *(f"w{w}" for w in random.integers(40, size=3))])
            after = acts_of(model, [*rows[:u], changed, *chained("new", place, 3)])[0]
            place += 1
            assert (after[:place] == before[:place]).all()


@pytest.mark.parametrize(("most", "count"), [(2, 2), (3, 3), (6, 4)])
def test_there_are_as_many_acts_as_asked_for_if_the_text_has_them(parts, most, count):
    assert train(*parts, replace(CLUSTERS, clusters=most)).mixture.acts.count == count


def test_a_few_words_are_enough():
    tiny = Corpus.from_utterances(Utterance(name, "a", "yes no") for name in "xy")
    assert 1 < likelihood(train(tiny, None, replace(CLUSTERS, clusters=256)), tiny).summary()["perplexity"] < 3


@pytest.mark.parametrize("border", [1, 2, 4, 6])
def test_a_planted_border_is_found(border):
    model = train(corpus(bordered, range(4), border), corpus(bordered, [4], border), replace(PAPER, border=None))
    assert model.mixture.acts.border == border


@pytest.mark.parametrize("option", ["--acts=clusters", "--border=auto"])
def test_the_options_work_in_rescore(cli, tmp_path, option):
    rows = talk.utterances(16)
    talk.write_table(tmp_path / "train.tsv", talk.utterances(1, 30, 30))
    talk.write_table(tmp_path / "data.tsv", rows)
    talk.write_lattices(tmp_path / "in", rows)
    cli("train", "model", "--train", "train.tsv", "--kind=i3", "--order=2", option, cwd=tmp_path)
    cli("rescore", "model", "data.tsv", "in", "out", cwd=tmp_path)
    errors = json.loads(cli("wer", "data.tsv", "out", "--json", cwd=tmp_path).stdout)["errors"]
    assert errors < 0.9 * talk.errors({row.key: talk.nbest(row)[0][0] for row in rows}, rows)
