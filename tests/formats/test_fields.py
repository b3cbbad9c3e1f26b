import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rescorer.formats import fields
from rescorer.formats.fields import Spans
from rescorer.formats.files import to_bytes

PIECES = [
    b" ",
    b"\t",
    b"\n",
    b"\r\n",
    b"a",
    b"b",
    b"\0",
    b"\x1f",
    b"\x0b",
    b"\xff",
    "\u3000é".encode(),
    b"long-enough-word",
]
files = st.lists(st.sampled_from(PIECES), max_size=60).map(b"".join)


@pytest.fixture(autouse=True, scope="module", params=[True, False])
def compiled_or_not(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fields, "_is_worth_compiling", lambda data: request.param)
        yield


@given(files, st.randoms(use_true_random=False))
def test_spans_are_alike_or_repeat_where_their_bytes_do(data, draw):
    starts = np.array([draw.randint(0, len(data)) for _ in range(12)])
    spans = Spans(data, starts, np.minimum(starts + draw.choices([0, 1, 7, 8, 9, 16, 17], k=12), len(data)))
    pieces = [data[start:end] for start, end in zip(spans.starts, spans.ends, strict=True)]
    left, right = np.divmod(np.arange(144), 12)
    assert spans[left].same_as(spans[right]).tolist() == [a == b for a in pieces for b in pieces]
    assert spans.equals(spans) and not spans.equals(spans[1:])
    assert spans.may_repeat() or len(set(pieces)) == len(pieces)


def test_ids_that_differ_are_known_to():
    assert not Spans.of([f"meeting-{i:07d}-{i % 7}" for i in range(5000)]).may_repeat()


@given(files)
def test_fields_are_those_that_python_finds(data):
    lines, expected = Spans.lines(data), data.splitlines()
    assert [to_bytes(line) for line in lines.strings()] == expected
    assert [[to_bytes(word) for word in row] for row in lines.text()] == [line.split() for line in expected]
    assert len(set(lines.text().words)) == len(lines.text().words)
    keys, rest = lines.filled().partition()
    assert [to_bytes(key) for key in keys.strings()] == [line.split()[0] for line in expected if line.split()]
    assert rest.text().lengths.tolist() == [len(line.split()) - 1 for line in expected if line.split()]
    cells = zip(*(part.strings() for part in lines.partition(b"\t")), strict=True)
    assert [(to_bytes(a), to_bytes(b)) for a, b in cells] == [line.partition(b"\t")[::2] for line in expected]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_line_endings_and_byte_order_mark(mark, ending):
    lines = Spans.lines(mark + ending.join([b"a b", b" ", b"c"])).filled()
    assert lines.strings() == ["a b", "c"]
    assert [lines.line_number(0), lines.line_number(1)] == [1, 3]


def test_leading_words_leave_the_rest_alone():
    text, rest = Spans.lines(b"a b  -1.5\nb c d\na\n").leading_words(np.array([2, 1, 3]))
    assert (text.words, list(text), rest.strings()) == (["a", "b"], [["a", "b"], ["b"], ["a"]], ["-1.5", "c d", ""])


def test_more_words_than_the_first_table_holds():
    words = [f"word-{n}" for n in range(140_000)]
    text = Spans.lines(" ".join(words + words[:5]).encode()).text()
    assert text.words == words and text.ids[-6:].tolist() == [139_999, 0, 1, 2, 3, 4]


def test_words_with_one_hash_stay_apart():
    thue_morse = ["".join(pair[n.bit_count() % 2] for n in range(2048)) for pair in ("ab", "ba")]
    assert Spans.lines(" ".join(thue_morse).encode()).text().words == thue_morse


def test_spans_may_cross_lines_but_not_the_end():
    spans = Spans(b"a\nb c", np.array([0, 4]), np.array([3, 5]))
    assert spans.strings() == ["a\nb", "c"] and list(spans.text()) == [["a", "b"], ["c"]]
    with pytest.raises(IndexError):
        Spans(b"a", np.array([0]), np.array([2])).text()


@given(st.lists(st.floats(allow_nan=False) | st.floats(-100, 100)), st.sampled_from(["{!r}", "{:.7g}", "{:+.4f} "]))
def test_numbers_round_as_in_python(numbers, style):
    written = [style.format(number) for number in numbers]
    assert Spans.lines("\n".join(written).encode()).floats().tolist() == [float(number) for number in written]


def test_what_is_not_a_number():
    lines = Spans.lines(b"-\n.\n1.2.3\n1 2\n1_0\n1,5\nx\n\n-3\n2.5\ninf\n7")
    assert np.isnan(lines.floats()[:8]).all()
    assert lines.floats(empty=0)[7:].tolist() == [0, -3, 2.5, math.inf, 7]
    assert lines.integers().tolist() == [-1] * 11 + [7]
