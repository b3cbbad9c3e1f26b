import gzip
import itertools
import logging
import math
import random
import struct

import numpy as np
import pytest
from pytest import approx

from rescorer.errors import InputError
from rescorer.formats.language_models import best_lm_path, lang_lm_path, read_lm, write_arpa
from tests.lm_files import (
    BIGRAM,
    arpa_bytes,
    carpa_bytes,
    fst_bytes,
    grammar_fst_bytes,
    random_model,
    scored,
    symbols_of,
    word_costs,
    write_lang,
)

SENTENCES = [sentence for n in range(5) for sentence in itertools.product("abcd", repeat=n)]
SYMBOLS = symbols_of(BIGRAM)
CARPA, GRAMMAR = carpa_bytes(BIGRAM, SYMBOLS), grammar_fst_bytes(BIGRAM, SYMBOLS)
A, B, BACKOFF = map(SYMBOLS.index, ["a", "b", "#0"])


def assert_scores_sentences_like(lm, model):
    """Only whole sentences, since arpa2fst moves some back-off weights to the word before."""
    expected = [sum(word_costs(model, sentence)) for sentence in SENTENCES]
    assert [sum(scored(lm, sentence)) for sentence in SENTENCES] == approx(expected, abs=1e-4)


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize(
    "command",
    [
        "arpa2fst --disambig-symbol=#0 --read-symbol-table=words.txt lm.arpa made",
        "arpa2fst --disambig-symbol=#0 --read-symbol-table=words.txt --ilabel-sort=false lm.arpa - | fstproject > made",
        "arpa2fst --read-symbol-table=words.txt lm.arpa made",
        "arpa2fst --disambig-symbol=#0 lm.arpa made && rm words.txt",
    ],
)
def test_grammars_made_by_kaldi(kaldi, tmp_path, command, order):
    model = random_model(order, order)
    write_lang(tmp_path, model, ["lm.arpa"])
    kaldi(f"cd '{tmp_path}' && {command}")
    lm = read_lm(tmp_path / "made")
    assert_scores_sentences_like(lm, model)
    write_arpa(lm, tmp_path / "again.arpa")
    assert_scores_sentences_like(read_lm(tmp_path / "again.arpa"), model)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_const_arpa_made_by_kaldi(kaldi, tmp_path, order):
    model = random_model(order, order)
    symbols = write_lang(tmp_path, model, [])
    numbered = {tuple(str(symbols.index(word)) for word in ngram): values for ngram, values in model.items()}
    (tmp_path / "ids.arpa").write_bytes(arpa_bytes(numbered))
    markers = f"--bos-symbol={symbols.index('<s>')} --eos-symbol={symbols.index('</s>')}"
    kaldi(f"cd '{tmp_path}' && arpa-to-const-arpa {markers} ids.arpa G.carpa")
    assert_scores_sentences_like(read_lm(tmp_path / "G.carpa"), model)


@pytest.fixture(params=["overflow", "old_layout"])
def rare_carpa(request, tmp_path):
    model = random_model(0, 4)
    histories = {ngram[:-1] for ngram in model}  # Kaldi ignores the back-off weight of any other n-gram
    model = {ngram: (probability, backoff * (ngram in histories)) for ngram, (probability, backoff) in model.items()}
    symbols = write_lang(tmp_path, model, [])
    (tmp_path / "G.carpa").write_bytes(carpa_bytes(model, symbols, **{request.param: True}))
    return model, symbols


def test_rare_const_arpa_layouts(rare_carpa, tmp_path):
    assert_scores_sentences_like(read_lm(tmp_path / "G.carpa"), rare_carpa[0])


def test_kaldi_agrees_about_the_rare_layouts(kaldi, rare_carpa, tmp_path):
    model, symbols = rare_carpa
    with open(tmp_path / "lattices", "w") as file:
        for key, sentence in enumerate(SENTENCES):
            arcs = "".join(f"{i} {i + 1} {symbols.index(word)} 0,0,\n" for i, word in enumerate(sentence))
            file.write(f"{key}\n{arcs}{len(sentence)} 0,0,\n\n")
    rescore = "lattice-lmrescore-const-arpa ark:lattices G.carpa ark:-"
    costs = kaldi(f"cd '{tmp_path}' && {rescore} | nbest-to-linear ark:- ark:/dev/null ark:/dev/null ark,t:-")
    expected = [sum(word_costs(model, sentence)) for sentence in SENTENCES]
    assert [float(cost) for cost in costs.split()[1::2]] == approx(expected, abs=1e-3)


@pytest.mark.parametrize("content", [CARPA, GRAMMAR], ids=["carpa", "fst"])
def test_the_words_come_from_the_caller_or_from_beside_the_file(tmp_path, content):
    (tmp_path / "G").write_bytes(gzip.compress(content))
    assert scored(read_lm(tmp_path / "G", SYMBOLS), ["a", "b"]) == approx(word_costs(BIGRAM, ["a", "b"]))
    with pytest.raises(InputError, match="put its words.txt beside it"):
        read_lm(tmp_path / "G")
    for other in (symbols_of(BIGRAM, ["c"]), symbols_of({("a",): 0}), [word * (word != "a") for word in SYMBOLS]):
        with pytest.raises(InputError, match="words.txt does not match"):
            read_lm(tmp_path / "G", other)


@pytest.mark.parametrize("name", ["lm.arpa", "G.fst"])
def test_oov_txt_names_the_unknown_word(tmp_path, name):
    write_lang(tmp_path, BIGRAM, [name])
    (tmp_path / "oov.txt").write_text("b\n")
    lm = read_lm(tmp_path / name)
    assert lm.words[lm.unk] == "b"


def test_a_lang_directory_with_both_files_builds_on_the_const_arpa(tmp_path, caplog):
    assert lang_lm_path(tmp_path) is None
    write_lang(tmp_path, BIGRAM, ["G.fst"])
    assert lang_lm_path(tmp_path) == tmp_path / "G.fst"
    write_lang(tmp_path, BIGRAM, ["G.carpa"])
    with caplog.at_level(logging.INFO, "rescorer"):
        assert best_lm_path(tmp_path) == tmp_path / "G.carpa"
    assert "using G.carpa" in caplog.text


def test_the_old_lm_is_the_one_in_the_lattices(tmp_path):
    write_lang(tmp_path, BIGRAM, ["G.fst", "G.carpa"])
    (tmp_path / "decode/log").mkdir(parents=True)
    for decode in (None, tmp_path / "decode", "ark:gunzip -c " + "lat.gz " * 100 + "|"):
        assert lang_lm_path(tmp_path, decode) == tmp_path / "G.fst"
    (tmp_path / "decode/log/rescorelm.1.log").write_text("# lattice-lmrescore-const-arpa ark:- lang/G.carpa ark:-\n")
    assert lang_lm_path(tmp_path, tmp_path / "decode") == tmp_path / "G.carpa"


WRONG_FILES = {
    "is empty": b"",
    "KenLM binary": b"mmap lm http://kheafield.com/code format version 5\n\0",
    "IRSTLM's intermediate": b"\niARPA\n" + arpa_bytes(BIGRAM),
    "not a language model": b"hello 1\nworld 2\n",
    "type 'const'": fst_bytes([(0, [])], fst_type=b"const"),
    "type 'compactlattice44'": fst_bytes([(0, [])], arc_type=b"compactlattice44"),
    "no states": fst_bytes([], start=-1),
    "FST is cut short": GRAMMAR[:-5],
    "const ARPA file is cut short": CARPA.replace(b"<LmStates> \x08", b"<LmStates> \x08" + struct.pack("<q", 2**40)),
    "damaged gzip": gzip.compress(arpa_bytes(BIGRAM))[:-12],
}


@pytest.mark.parametrize("message", WRONG_FILES)
def test_wrong_files_get_one_clear_line(tmp_path, message):
    (tmp_path / "G.fst").write_bytes(WRONG_FILES[message])
    with pytest.raises(InputError, match=f"G.fst: .*{message}"):
        read_lm(tmp_path / "G.fst", SYMBOLS)


def test_a_missing_file_or_a_directory(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_lm(tmp_path / "G.fst")
    with pytest.raises(InputError, match="is a directory"):
        read_lm(tmp_path)


NOT_NGRAM_MODELS = {
    "fixed phrase": [(math.inf, [(A, A, 0, 1)]), (0, [])],
    "a state that cannot back off": [(0, [(A, A, 0, 1)]), (0, [(B, B, 0, 0)])],
    "two arcs for a word": [(0, [(A, A, 0, 0), (A, A, 1, 0)])],
    "transducer": [(0, [(A, B, 0, 0)])],
    "back-off loop": [(0, [(A, A, 0, 1)]), (0, [(BACKOFF, 0, 0, 1)])],
    "back-off loop at the start": [(0, [(A, A, 0, 0), (BACKOFF, 0, 0, 0)])],
}


@pytest.mark.parametrize("name", NOT_NGRAM_MODELS)
def test_other_grammars_are_refused(tmp_path, name):
    (tmp_path / "G.fst").write_bytes(fst_bytes(NOT_NGRAM_MODELS[name]))
    with pytest.raises(InputError, match="not a back-off n-gram model"):
        read_lm(tmp_path / "G.fst", SYMBOLS)


@pytest.mark.parametrize(("module", "data"), [("arpa", arpa_bytes(BIGRAM)), ("grammar_fst", GRAMMAR), ("carpa", CARPA)])
def test_a_model_above_the_limit_is_refused(tmp_path, monkeypatch, module, data):
    monkeypatch.setattr(f"rescorer.formats.{module}.MAX_NGRAMS", 7)
    (tmp_path / "lm").write_bytes(data)
    with pytest.raises(InputError, match="more than 7 n-grams"):
        read_lm(tmp_path / "lm", SYMBOLS)


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        number = struct.pack("<i", rng.choice([-(2**31), -3, -1, 0, 1, 2, 5, 9, 2**31 - 1, rng.getrandbits(31)]))
        start, end, new = rng.choice(
            [
                (at, at + 4, number),
                (at, at + 1, rng.randbytes(1)),
                (at, at + 1, b"\n"),
                (at, at + rng.randrange(99), b""),
            ]
        )
        data[start:end] = new
    return bytes(data)


@pytest.mark.parametrize("write", [lambda model, _: arpa_bytes(model), grammar_fst_bytes, carpa_bytes])
def test_damaged_files_are_refused_or_usable(tmp_path, write):
    model, rng = random_model(0, 3), random.Random(0)
    symbols = symbols_of(model)
    data = write(model, symbols)
    for attempt in range(300):
        path = tmp_path / str(attempt)
        path.write_bytes(damage(data, rng))
        try:
            lm = read_lm(path, symbols)
        except InputError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
        else:
            assert np.isfinite(scored(lm, [*"abcdabdc", "zzz"])).all()


def test_train_builds_on_the_const_arpa_of_a_lang_directory_with_both_files(tmp_path, cli):
    write_lang(tmp_path, BIGRAM, ["G.carpa"])
    (tmp_path / "G.fst").write_text("never read")
    (tmp_path / "text").write_text("u1 a b\n")
    done = cli("train", tmp_path / "model", "--train", tmp_path / "text", "--lang", tmp_path, "--kind", "base")
    assert f"base LM: {tmp_path}/G.carpa" in done.stderr
