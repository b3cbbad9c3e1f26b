import pytest

from rescorer import open_decode, read_corpus
from tests.formats.decodes.helpers import put, read, refusal, rescore, with_new_costs

MANIFEST = '{"audio_filepath": "/data/u.1.wav", "text": "a"}\n{"id": "v", "audio_filepath": "x.wav"}\n'
LISTS = {"u.1": [("a b,", 1, 0), ("b", 2.5, 0)], "v": [("", 4, 0), ("c 7", 3, 0)]}


def test_beams_take_their_ids_from_the_manifest(tmp_path):
    source = put(tmp_path / "beams.tsv", "a b,\t-1.0\nb\t-2.5\nc 7\t-3\n\t-4\n")
    assert f"copy their manifest to {tmp_path}/beams.json" in refusal(source)
    put(tmp_path / "manifest.json", MANIFEST)
    assert read(source) == LISTS
    assert rescore(source, tmp_path / "out").read_text() == "b\t-2.75\na b,\t-11.25\nc 7\t-3.25\n\t-4.25\n"


def test_unequal_beams_start_where_the_score_rises(tmp_path):
    put(tmp_path / "beams.jsonl", MANIFEST)
    source = put(tmp_path / "beams.tsv", "".join(f"\t{score}\n" for score in (-1, -2, -3, -0.5, -4)))
    assert [len(paths) for paths in read(source).values()] == [3, 2]
    assert "plainly" in refusal(put(source, "a\t-1\nb\t-2\nc\t-3\na\t-0.5\n"))


def test_a_manifest_that_does_not_fit_is_refused(tmp_path):
    put(tmp_path / "beams.json", MANIFEST)
    assert "3 lines do not plainly make 2 beams" in refusal(put(tmp_path / "beams.tsv", "a\t-1\nb\t-2\nc\t-3\n"))
    assert "beams.tsv:2: " in refusal(put(tmp_path / "beams.tsv", "a\t-1\nb\n"))


@pytest.mark.parametrize(
    "content",
    [
        "u.1\ta b,\t-1\nv\tc 7\t-3\nu.1\tb\t-2.5\nv\t\t-4",
        "\ufeffu.1;a b,;-1\r\nu.1;b;-2,5\r\n\r\nv;c 7;-3\r\nv;;-4\r\n",
        'u.1,"a b,",-1\nu.1,b,"-2,5"\nv,c 7,-3\nv,,-4\n',
    ],
)
def test_lines_with_ids(tmp_path, content):
    source = put(tmp_path / "beams", content)
    assert read(source) == LISTS
    assert read(rescore(source, tmp_path / "out")) == with_new_costs(LISTS)


def beams(tmp_path, *lists):
    put(tmp_path / "beams.json", "".join(f'{{"id": "u{place}"}}\n' for place in range(len(lists))))
    return put(tmp_path / "beams.tsv", "".join(f"{text}\t{score}\n" for rows in lists for text, score in rows))


def test_a_border_in_doubt_is_refused(tmp_path):
    short, long = [("yes", -0.5), ("yes so", -2), ("yeah", -3)], [("we fire the kiln", -6), ("we fire a kiln", -7)]
    assert "plainly" in refusal(beams(tmp_path, short, long[:1]))
    assert [len(paths) for paths in read(beams(tmp_path, short[:2], long)).values()] == [2, 2]
    many = [short[:2], long] * 10
    assert len(read(beams(tmp_path, *many))) == 20
    assert "plainly" in refusal(beams(tmp_path, *many, long[:1], short, *many))


def test_offsets_into_one_file_find_their_ids_in_data(tmp_path):
    entry = '{{"audio_filepath": "x/call.wav", "offset": {}, "duration": 2}}\n'
    put(tmp_path / "beams.json", "".join(map(entry.format, (0, 3.004, 9))))
    source = put(tmp_path / "beams.tsv", "a\t-1\nb\t-2\nc\t-3\n")
    rows = "w\tother\tal\t0\t2\tx\nu\tcall\tal\t0\t2\ta\nv\tcall\tbo\t3\t5\tb\n"
    data = put(tmp_path / "data.tsv", "utterance\tconversation\tspeaker\tstart\tend\ttext\n" + rows)
    assert list(read(source)) == ["call-0000000-0000200", "call-0000300-0000500", "call-0000900-0001100"]
    with open_decode(source) as decode:
        decode.take_ids_from(read_corpus(data))
        assert next(decode.batches(1)).keys == ["u", "v", "call-0000900-0001100"]
