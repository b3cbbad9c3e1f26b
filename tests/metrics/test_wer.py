import itertools
import random

import kaldialign
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rescorer.errors import InputError
from rescorer.metrics.scoring_rules import ScoringRules
from rescorer.metrics.wer import ErrorCounts, align, error_counts
from rescorer.text import Text


def count(reference, hypothesis, **rules):
    texts = (Text.from_rows([line.split()]) for line in (reference, hypothesis))
    return error_counts(*texts, ScoringRules(**rules))[0].tolist()


def test_counts_equal_kaldis(kaldi, tmp_path):
    draw = random.Random(0)
    sides = [[draw.choices("abc", k=draw.randrange(9)) for _ in range(500)] for _ in range(2)]
    for name, rows in zip("rh", sides, strict=True):
        (tmp_path / name).write_text("".join(f"u{i} {' '.join(row)}\n" for i, row in enumerate(rows)))
    counts = error_counts(*map(Text.from_rows, sides))
    total = ErrorCounts.of(counts[:100]) + ErrorCounts.of(counts[100:])
    lines = kaldi(f"compute-wer --text ark:{tmp_path}/r ark:{tmp_path}/h").decode().splitlines()
    assert lines[:2] == [total.kaldi_line(), f"%SER {total.ser:.2f} [ {total.wrong_utterances} / 500 ]"]


@pytest.mark.parametrize(
    ("reference", "hypothesis", "rules", "expected"),
    [
        ("Straße CAFÉ", "STRASSE cafe\N{COMBINING ACUTE ACCENT}", {}, [2, 0, 0, 0]),
        ("A b", "a b", {"keep_case": True}, [2, 0, 0, 1]),
        ("UH a (um)", "a uh", {"ignore": frozenset({"uh", "UM"})}, [1, 0, 0, 0]),
        ("it's well-known (uh) [noise]", "“It’s well-known,” - [noise].", {"strip_punctuation": True}, [4, 0, 0, 0]),
        ("we'll", "well", {"strip_punctuation": True}, [1, 0, 0, 1]),
        ("a (uh) b", "a b", {}, [3, 0, 0, 0]),
        ("a (uh) b", "a uh b", {}, [3, 0, 0, 0]),
        ("{ all right / alright / @ } a", "alright a", {"strip_punctuation": True}, [2, 0, 0, 0]),
        ("{ a { b / c } / d } e", "a c e", {}, [3, 0, 0, 0]),
        ("a { b", "a b", {}, [3, 0, 1, 0]),
        ("IGNORE_TIME_SEGMENT_IN_SCORING", "a b", {}, [0, 0, 0, 0]),
        ("今日 は (えー) 晴れ", "今日は 雨れ", {"characters": True}, [7, 0, 0, 1]),
        ("ab cd", "abd", {"characters": True}, [4, 0, 1, 0]),
        ("今日\u3000は", "今日は", {"characters": True}, [3, 0, 0, 0]),
        ("a (th-) b", "A, the b.", {"strip_punctuation": True}, [3, 0, 0, 0]),
        ("a th- b", "a the b", {}, [3, 0, 0, 1]),
        ("我们用Python写 code (那个)", "我 们 用 python 些code", {"mixed": True}, [8, 0, 0, 1]),
        ("uh we're twenty five l_c_d colours", "We are 25 LCD colors.", {"normalise": "english"}, [5, 0, 0, 0]),
        ("{ gonna / will } go", "Going to go!", {"normalise": "english"}, [3, 0, 0, 0]),
        ("gonna go", "Go.", {"normalise": "english", "ignore": frozenset({"gonna"})}, [1, 0, 0, 0]),
        ("IGNORE_TIME_SEGMENT_IN_SCORING", "a", {"normalise": "english"}, [0, 0, 0, 0]),
    ],
)
def test_rules(reference, hypothesis, rules, expected):
    assert count(reference, hypothesis, **rules) == expected


WORDS = st.lists(st.sampled_from(["a", "b", "c", "(a)", "(b)"]), max_size=2)


@settings(max_examples=150)
@given(st.lists(st.lists(WORDS, min_size=1, max_size=2), max_size=4), st.lists(st.sampled_from("abc"), max_size=6))
def test_a_marked_reference_is_read_in_the_best_way(slots, heard):
    reference = " ".join("{ " + " / ".join(" ".join(choice) or "@" for choice in slot) + " }" for slot in slots)
    readings = [
        "".join(letters)
        for choices in itertools.product(*slots)
        for letters in itertools.product(*([w[1], ""] if len(w) > 1 else [w] for choice in choices for w in choice))
    ]
    fewest = min(kaldialign.edit_distance(reading, heard)["total"] for reading in readings)
    assert sum(count(reference, " ".join(heard))[1:]) == fewest
    assert sum(a != b for a, b in align(reference.split(), heard)) == fewest


def test_many_hypotheses_for_one_reference():
    references, hypotheses = Text.from_rows([["a"], ["b", "c"]]), Text.from_rows([["b"], ["b", "c"], []])
    counts = error_counts(references, hypotheses, rows=np.array([1, 1, 0]))
    assert counts.tolist() == [[2, 0, 1, 0], [2, 0, 0, 0], [1, 0, 1, 0]]


def test_the_filter_sees_both_sides_as_they_were_written(tmp_path):
    program = tmp_path / "it's a filter"
    program.write_text("#!/bin/sh\nsed -e 's/<UNK>//g' -e 's/mhm/hmm/g'\n")
    with pytest.raises(InputError, match="chmod"):
        count("a", "a", filter=program)
    program.chmod(0o755)
    assert count("mhm a", "hmm <UNK> a", filter=program) == [2, 0, 0, 0]
    for script, message in [("exit 3", "status 3"), ("cut -d' ' -f2-", "ids")]:
        program.write_text(f"#!/bin/sh\n{script}\n")
        with pytest.raises(InputError, match=message):
            count("a", "a", filter=program)


def test_limits():
    with pytest.raises(InputError, match="cut them into utterances"):
        count("a " * 101_000, "b " * 101_000)
    with pytest.raises(InputError, match="nest fewer"):
        count("{ " + "{ a / b } " * 40 + "}", "a")


@pytest.mark.parametrize(
    ("reference", "hypothesis", "stripped"),
    [
        ("a b", "a, bee.", True),
        ("a, bee.", "a b", True),
        ("a bee.", "a, bee", False),
        ("t._v. l.", "tv l", False),
        ("यह है", "यह है।", True),
    ],
)
def test_punctuation_is_dropped_where_only_one_side_has_it(reference, hypothesis, stripped):
    texts = (Text.from_rows([text.split()]) for text in (reference, hypothesis))
    assert ScoringRules().suited_to(*texts).strip_punctuation == stripped


def test_a_word_alone_is_normalised_as_in_a_sentence():
    words = ["Won't", "colour,", "Um", "[noise]", "one", "l_c_d", "Dr."]
    rules = ScoringRules(normalise="english")
    alone = [unit for row in rules.apply(Text.from_rows([word] for word in words)) for unit in row]
    assert alone == rules.apply(Text.from_rows([words]))[0] == ["will", "not", "color", "one", "lcd", "doctor"]


def test_units_and_the_rates_name():
    rules = ScoringRules(), ScoringRules(characters=True), ScoringRules(mixed=True)
    assert [each.rate_name for each in rules] == ["WER", "CER", "MER"]
    assert [each.units("(ok好)") for each in rules] == [["(ok好)"], ["(o)", "(k)", "(好)"], ["(ok)", "(好)"]]


@settings(max_examples=150)
@given(*[st.lists(st.sampled_from(["a", "b", "(a)", "(b)"]), max_size=5)] * 2)
def test_optional_words_on_both_sides_are_read_in_the_best_way(said, heard):
    def readings(words):
        return map("".join, itertools.product(*([word[1], ""] if len(word) > 1 else [word] for word in words)))

    fewest = min(kaldialign.edit_distance(a, b)["total"] for a in readings(said) for b in readings(heard))
    assert sum(count(" ".join(said), " ".join(heard))[1:]) == fewest
