import csv
import io
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rescorer import InputError
from rescorer.formats import columns, delimited
from rescorer.formats.delimited import find_header, format_rows, read_cells

CELLS = st.text("a1=+-@'\", ;", max_size=5).map(str.strip)
ODD_CELLS = [" a", '"a"', '"a" b', "a\0", "\u3000", "'=1", "'kay", "#"]


def read(text):
    lines = columns.split_lines(text.encode())
    return read_cells("table", lines, find_header(lines, lambda titles: titles == ["id", "text"]))


@given(st.lists(CELLS, max_size=4), st.sampled_from("\t,;"))
def test_what_is_written_reads_back_and_is_no_formula(cells, separator):
    rows = [(f"u{number}", cell) for number, cell in enumerate(cells)]
    text = format_rows([("id", "text"), *rows], separator)
    assert list(read(text).rows()) == rows
    for _, cell in csv.reader(io.StringIO(text), delimiter=separator):
        assert not cell.startswith(("=", "+", "-", "@")) or cell[1:].replace(",", "", 1).isdigit()


def test_numbers_stay_numbers():
    assert format_rows([[-2.5, "-1e-05", "-1+1", "=1+1"]], ",") == "-2.5,-1e-05,'-1+1,'=1+1\n"


def test_stray_quotes_between_tabs_are_written_back_as_they_were():
    text = 'id\ttext\nu\t"a" b\n'
    table = read(text)
    assert format_rows([table.titles, *table.rows()], "\t", table.quoted) == text


@given(st.lists(st.text("aé='\"\n,", max_size=4), max_size=8), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(0, 9))
def test_blocks_of_any_size_give_the_same_table(cells, line_end, size):
    text = format_rows([("id", "text"), *enumerate(cells)], ",").replace("\n", line_end)
    whole = read(text)
    with mock.patch.multiple(delimited, _BLOCK_BYTES=size, _BLOCK_CELLS=size):
        lines = delimited.Lines(text.encode())
        assert list(lines) == columns.split_lines(text.encode())
        table = read_cells("table", lines, delimited.Header(0, ",", whole.titles))
    assert list(table.rows()) == list(whole.rows()) and list(table.line_numbers) == list(whole.line_numbers)


@settings(max_examples=600)
@given(
    st.lists(st.lists(st.sampled_from(["a", "é b", "", "id", "text", *ODD_CELLS]), min_size=2, max_size=2), max_size=3),
    st.sampled_from(["", "", "\n", "u", "u,a,b\nv\n", "\r"]),
    st.sampled_from(["", "\ufeff", "a title, a comma\n"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(",\t"),
)
def test_a_table_that_is_only_cut_equals_one_that_the_csv_module_reads(rows, after, before, line_end, separator):
    text = before + "\n".join(map(",".join, [("id", "text"), *rows])) + after
    data = text.replace("\n", line_end).replace(",", separator).encode()

    def outcome(lines):
        try:
            table = read_cells("table", lines, delimited.Header(before.count("\n"), separator, ["id", "text"]))
        except InputError as error:
            return str(error)
        return table.titles, list(table.rows()), list(table.line_numbers), table.quoted

    assert outcome(delimited.Lines(data)) == outcome(columns.split_lines(data))


def test_a_zero_byte_shifts_no_cell():
    with pytest.raises(InputError, match="zero bytes"):
        read("id,text\nu,a\0b\n")
