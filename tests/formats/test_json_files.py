import pytest

from rescorer.errors import InputError
from rescorer.formats.json_files import read_json_records


@pytest.mark.parametrize("content", ['[{"a": 1},\n {"a": "[["}]', '\ufeff{"a": 1}\r\n\r\n{"a": "[["}\r\n'])
def test_an_array_and_lines_give_the_same_records(tmp_path, content):
    (tmp_path / "f").write_bytes(content.encode())
    assert read_json_records(tmp_path / "f") == [{"a": 1}, {"a": "[["}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{}\n{"a": ', "line 2: not valid JSON"),
        ("{}\n" + "[" * 100_000, "line 2: JSON is nested"),
        ('"' + "[" * 100 + '\\"]\\\\"\n\n' + "[" * 100, "line 3: JSON is nested"),
        ("9" * 10_000, "number is too long"),
        ('"' + '\\"' * 100_000, "line 1: not valid JSON"),
    ],
    ids=["cut", "deep", "deep after a string of brackets", "number", "string"],
)
def test_bad_json_names_its_line(tmp_path, content, message):
    (tmp_path / "f").write_text(content)
    with pytest.raises(InputError, match=message):
        read_json_records(tmp_path / "f")
