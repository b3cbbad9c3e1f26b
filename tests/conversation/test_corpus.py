import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer.conversation.corpus import (
    Corpus,
    KeyLines,
    LazyKeys,
    Names,
    Utterance,
    key_lines,
    made_up_keys,
    take_keys,
)
from rescorer.errors import InputError


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2), st.integers(0, 2)), max_size=12), st.randoms())
def test_rows_come_by_conversation_start_end_and_key(rows, random):
    utterances = [Utterance(c, "s", f"w{i}", start, start + n, key=f"k{i:02}") for i, (c, start, n) in enumerate(rows)]
    random.shuffle(utterances)
    first_seen = [row.conversation for row in utterances].index
    expected = sorted(utterances, key=lambda row: (first_seen(row.conversation), row.start, row.end, row.key))
    corpus = Corpus.from_utterances(utterances)
    assert corpus.keys == [row.key for row in expected]
    assert list(corpus.text) == [[row.words] for row in expected]


def test_a_conversation_with_a_missing_time_keeps_the_given_order():
    corpus = Corpus.from_utterances(
        [
            Utterance("a", "x", "one", 5),
            Utterance("b", "x", "late", 9),
            Utterance("a", "y", ["two"], act="q"),
            Utterance("b", "x", "early", 1),
        ]
    )
    assert list(corpus.text) == [["one"], ["two"], ["early"], ["late"]]
    assert np.isnan(corpus.start).tolist() == [True, True, False, False]
    assert corpus.act.tolist() == ["", "q", "", ""]
    assert corpus.originals().tolist() == [0, 1, 2, 3]


def test_repeated_keys_are_refused():
    with pytest.raises(InputError, match="same key, k"):
        Corpus.from_utterances([Utterance("a", "x", "", key="k")] * 2)


def test_made_up_keys_differ_even_where_names_differ_only_in_spaces():
    keys = made_up_keys(Names.of(["a b", "c", "a_b"]))
    assert isinstance(keys, LazyKeys)
    assert pickle.loads(pickle.dumps(keys)) == ["a_b-000001", "c-000001", "a_b-000002"]


@given(st.lists(st.text("ab-", max_size=4), min_size=1, max_size=20))
def test_keys_in_one_text_behave_as_their_list(plain):
    keys = KeyLines(key_lines(plain), np.array(list(map(len, plain))))
    assert [keys[row] for row in range(-len(plain), len(plain))] == plain * 2 and keys[1:] == plain[1:]
    assert take_keys(keys, np.array([len(plain) - 1])) == plain[-1:]
    assert pickle.loads(pickle.dumps(keys)) == list(keys) == plain


def test_joined_corpora_keep_their_conversations_apart():
    first = Corpus.from_utterances([Utterance("m", "ann", "a b", 0, 1), Utterance("m#2", "bo", "c", 0, 1)])
    second = Corpus.from_utterances([Utterance("m", "ann", "c a", 0, 1, act="q"), Utterance("n", "cy", "d")])
    joined = Corpus.join([first, second, second])
    assert len(joined.conversations()) == len(set(joined.conversation.tolist())) == len(set(joined.keys)) == 6
    assert list(joined.text) == [*first.text, *second.text, *second.text] and sorted(joined.text.words) == list("abcd")
    assert joined.speaker.tolist() == ["ann", "bo", "ann", "cy", "ann", "cy"]
    assert joined.act.tolist() == ["", "", "q", "", "q", ""] and joined.originals().tolist() == list(range(6))
