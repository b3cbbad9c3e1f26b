import json
from xml.etree import ElementTree

import numpy as np
import pytest

from rescorer.conversation.corpus import Corpus, Utterance
from rescorer.formats.heat_map import heat_map
from rescorer.formats.model_dir import save_model
from rescorer.formats.table import write_table
from rescorer.model.influence import THE_REST, Influence, Uptake, fitted_weights, influence
from rescorer.model.training import Options, train

WORDS = 3000
ZIPF = 1 / np.arange(20, WORDS + 20)
# Nothing is symmetric, so that a transposed or reordered result fails.
PLANTED = np.array([[0.20, 0.15, 0.00], [0.00, 0.10, 0.25], [0.05, 0.00, 0.30]])


def generated(name, matrix, utterances, seed):
    """Equation 3: a word is copied from what some speaker said within the last 300, or else is a general one."""
    random, said = np.random.default_rng(seed), []
    general = iter(random.choice(WORDS, 12 * utterances, p=ZIPF / ZIPF.sum()))
    for _ in range(utterances):
        speaker, length = random.integers(len(matrix)), random.integers(1, 12)
        for source in random.choice(len(matrix) + 1, length, p=[*matrix[speaker], 1 - matrix[speaker].sum()]):
            cache = [word for who, word in said[-300:] if who == source]
            said.append((speaker, cache[random.integers(len(cache))] if cache else f"w{next(general)}"))
        yield Utterance(name, f"s{speaker}", [word for _, word in said[-length:]])


def by_name(result):
    order = np.argsort(result.speakers)
    return result.matrix[np.ix_(order, order)]


@pytest.fixture(scope="module")
def background():
    words = np.random.default_rng(0).choice(WORDS, (20_000, 6), p=ZIPF / ZIPF.sum())
    rows = (Utterance(f"t{i // 1000}", "ab"[i % 2], [f"w{w}" for w in row]) for i, row in enumerate(words))
    return Corpus.from_utterances(rows)


@pytest.fixture(scope="module")
def model(background):
    return train(background, options=Options(kind="base", order=1))


@pytest.fixture(scope="module")
def files(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("influence")
    save_model(model, folder / "model")
    rows = [*generated("one", PLANTED, 200, 1), *generated("two", PLANTED[:2, :2], 50, 2)]
    write_table(Corpus.from_utterances(rows), folder / "talk.tsv")
    return folder / "model", folder / "talk.tsv"


def test_planted_matrices_are_recovered(model):
    planted = [PLANTED, PLANTED.T, np.zeros((4, 4))]
    rows = [row for i, matrix in enumerate(planted) for row in generated(f"c{i}", matrix, 2500, i)]
    for result, matrix in zip(influence(model, Corpus.from_utterances(rows)), planted, strict=True):
        assert by_name(result) == pytest.approx(matrix, abs=0.03)


def test_the_kind_of_model_does_not_matter(model, background):
    corpus = Corpus.from_utterances(generated("c", PLANTED, 200, 3))
    other = train(background, options=Options(kind="cc2", order=1, contexts=("past",)))
    assert influence(other, corpus)[0].matrix == pytest.approx(influence(model, corpus)[0].matrix)


def test_nothing_is_taken_from_one_who_says_nothing_known(model):
    rows = [Utterance("c", "mute", ""), Utterance("c", "foreign", "xx yy"), *generated("c", PLANTED, 200, 4)]
    (result,) = influence(model, Corpus.from_utterances(rows))
    assert result.speakers[:2] == ["mute", "foreign"] and result.words[:2].tolist() == [0, 0]
    assert result.words.sum() + result.oovs == sum(len(row.words) for row in rows[2:]) + 2
    assert result.matrix[:, :2].max() < 1e-9 and not result.matrix[:2].any()


def test_the_words_that_were_taken_up_are_listed(model):
    rows = [Utterance("c", "ann", "w2900 w2901 w0"), Utterance("c", "bob", "W2900, w0 w2500 w2500")]
    rows += [Utterance("c", "cy", "w2700"), Utterance("c", "ann", "w2700 w2901")]
    (result,) = influence(model, Corpus.from_utterances(rows))
    assert result.taken_up == [Uptake("ann", "cy", {"w2700": 1}), Uptake("bob", "ann", {"w2900": 1})]


def test_the_quietest_of_a_crowd_count_as_one(model):
    rows = [Utterance("c", f"s{i}", ["w1"] * (1 + (i >= 37))) for i in range(100)]
    (result,) = influence(model, Corpus.from_utterances(rows))
    assert result.speakers == [THE_REST, *(f"s{i}" for i in range(37, 100))]
    assert result.words.tolist() == [37] + [2] * 63


def test_fitted_weights_are_the_best_on_a_grid():
    components, prior = np.random.default_rng(5).random((50, 2)) ** [1, 2], np.array([2.0, 1.0])
    grid = np.linspace([0.001, 0.999], [0.999, 0.001], 999)
    posterior = np.log(grid @ components.T).sum(axis=1) + np.log(grid) @ prior
    assert fitted_weights(components, prior) == pytest.approx(grid[posterior.argmax()], abs=1e-3)


def test_names_in_a_heat_map_stay_text():
    names = ["<script>a()</script>", r"$\frac{$", "$x^2$", "田中", "a\x00b\udce9"]
    result = Influence("a & b", names, np.full((5, 5), 0.125), np.ones(5, int), 0)
    elements = list(ElementTree.fromstring(heat_map([result])).iter())
    assert {*names[:4], "a�b�", "a & b", "12.5"} <= {element.text for element in elements}
    assert not any(element.tag.endswith("script") for element in elements)


def test_table_json_and_picture_agree(cli, files, tmp_path):
    one, two = json.loads(cli("influence", *files, "--json").stdout)["conversations"]
    assert (len(one["speakers"]), len(two["speakers"])) == (3, 2)
    table = cli("influence", *files, "--conversation", "two", "--heat-map", tmp_path / "map.PNG").stdout.splitlines()
    assert table[1].split() == ["speaker", *two["speakers"], "general", "words"] and len(table) == 4 + len(
        two["taken_up"]
    )
    first = two["taken_up"][0]
    assert table[4].startswith(f"{first['speaker']} from {first['source']}: {next(iter(first['words']))}")
    cells = [float(cell) for cell in table[2].split()[1:]]
    assert cells == pytest.approx(
        [*np.multiply([*two["matrix"][0], two["general"][0]], 100), two["words"][0]], abs=0.06
    )
    assert (tmp_path / "map.PNG").read_bytes().startswith(b"\x89PNG")


def test_bad_requests_are_explained(cli, files, tmp_path):
    assert "choose from one, two" in cli("influence", *files, "--conversation", "three", ok=False).stderr
    assert ".svg or .png" in cli("influence", *files, "--heat-map", files[1], ok=False).stderr
    (tmp_path / "other.tsv").write_text("speaker\ttext\na\tguten tag\n")
    assert "no word that" in cli("influence", files[0], tmp_path / "other.tsv", ok=False).stderr
