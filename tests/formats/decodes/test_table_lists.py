import pytest

from tests.formats.decodes.helpers import put, read, refusal, rescore, with_new_costs

LISTS = {"u": [('"a" a ,', 1, 0), ("b", 2.5, 0)], "v": [("", 3, 0)]}


@pytest.mark.parametrize(
    "content",
    [
        'id\ttext\tscore\nu\t"a" a ,\t-1\nv\t\t-3\nu\tb\t-2.5\n',
        'Results\n\nScore,Utt ID,TEXT,note,\n-1,u,"""a"" a ,",x,\n,,,,\n-2.5,u,b\n-3,v\n',
        '\ufeffsep=;\r\n"id";"text";"score"\r\nu;"""a"" a ,";-1\r\nu;b;-2,5\r\nv;;\N{MINUS SIGN}3\r\n',
    ],
)
def test_tables_as_spreadsheets_save_them(tmp_path, content):
    source = put(tmp_path / "in", content)
    assert read(source) == LISTS
    out = rescore(source, tmp_path / "out")
    assert read(out) == with_new_costs(LISTS)
    assert out.read_text().index("-2.75") < out.read_text().index("-21.25")


@pytest.mark.parametrize(
    "row, message", [("u,a, b,-1", "in, line 2: 4 cells"), (",a,-1", "in, line 2: no utterance"), ("u,a,x", "'x'")]
)
def test_faults_are_named(tmp_path, row, message):
    assert message in refusal(put(tmp_path / "in", f"id,text,score\n{row}\n"))
