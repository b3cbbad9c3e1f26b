import pytest

from rescorer import InputError
from rescorer.formats.hotword_list import read_hotwords


def read(tmp_path, content):
    (path := tmp_path / "hotwords.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_hotwords(path)


@pytest.mark.parametrize(
    "content",
    [
        "Aoife\nSão Paulo\t2.5\n",
        "\ufeffAoife \r\n\r\n# places\r\n São\u00a0 Paulo 2.5",
        "Our list\nphrase,weight\nAoife,\n,\nSão Paulo,2.5\n",
        'word;boost\n"Aoife";"1"\n"São Paulo";"2,5"\n',
        'Aoife,1\rSão Paulo,"2,5"\r',
        "Weight\tRemarks\tHot word\n\tnew\tAoife\n2.5\t\tSão Paulo\n",
        "Aoife 1\nSão Paulo 2.5\n",
        "- Aoife\n- São Paulo :2.5\n",
    ],
)
def test_as_people_save_it(tmp_path, content):
    assert read(tmp_path, content) == {"Aoife": 1, "São Paulo": 2.5}


def test_numbers_that_belong_to_names(tmp_path):
    names = ["type 2", "Boeing 747", "10:30", "1,000", "Smith, John", "B12"]
    assert read(tmp_path, "\n".join(names)) == dict.fromkeys(names, 1)
    assert read(tmp_path, "Python 3.11\t2\nDebian 7.1\n") == {"Python 3.11": 2, "Debian 7.1": 1}
    assert read(tmp_path, "Aoife 2\nNiamh 3\n") == {"Aoife": 2, "Niamh": 3}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\nb\thigh", "line 2.*no phrase and weight"),
        ("Aoife,Niamh,Oisin", "line 1.*one hotword a line"),
        ("Aoife\t50", "line 1.*weight is 50"),
        ("a" * 1000, "line 1.*too long"),
        ("Aoife\nSão Paulo".encode("cp1252"), "line 2.*not UTF-8"),
        ("Aoife".encode("utf-16"), "UTF-16"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
