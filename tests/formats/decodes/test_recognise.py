"""Wrong arguments get a message, and damaged files get a message or a sound lattice."""

import random
from contextlib import suppress

import pytest

from rescorer.errors import InputError
from tests.formats.decodes.helpers import (
    COMPACT,
    MIXED,
    PLAIN,
    put,
    read,
    refusal,
    rescore,
)
from tests.formats.decodes.test_espnet import JOB
from tests.formats.decodes.test_kaldi_nbest import FILES
from tests.formats.decodes.test_slf import ON_LINKS, ON_NODES

SAMPLES = [
    {"in": MIXED},
    {"in": f"u \n{COMPACT}v \n{PLAIN}w\n0 1 é\n1\n\n"},
    {"in": "u-1 \n0 1 1 1,2,7\n1\n\nu-2 \n0 1 2 3,4,9\n1\n\nv-1 \n0 5,6,\n\n"},
    {"in": ON_LINKS},
    {"in": ON_NODES},
    {"in": "-8 -1 2 a b\n-16 -2 1 b\n"},
    {"in": "NBestList2.0\n(-1) a ( st: 0.0 et: 0.2 g: -1 a: -2 )\n(-2)\n"},
    {"in": "u-0 5 -1 -7 | a b\nu-1 4 -2 -8 |\n"},
    {"in": "a b\t-1\nb\t-2\n", "in.json": '{"audio_filepath": "u.wav"}'},
    {"in": "u\ta b\t-1\nu\tb\t-2\n"},
    {"in": 'id,text,score\nu,"a, b",-1\nu,b,-2\n'},
    {"in": '[{"id":"u","nbest":[{"text":"a","score":-1,"scores":{"x":1}}]},{"nbest":[]}]'},
    {"in": '{"id":"u","hyps":["a","b"],"am_scores":[1,2]}\n{"id":"v","hyps":[],"am_scores":[]}'},
    {f"in/{name}": content for name, content in FILES.items()},
    {f"in/{name}": content for name, content in JOB.items()},
]
PIECES = [*(bytes([byte]) for byte in b'\0\xff\x7f\n\r\t ,_-=09"[]\\'), b"inf", b"1e308", b"9" * 30, b"null", b"\n\n"]


def damaged(data, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, piece = rng.randrange(len(data) + 1), rng.choice(PIECES)
        start = rng.randrange(len(data) + 1)
        data = data[:at] + rng.choice(
            [
                b"",
                piece + data[at:],
                piece + data[at + len(piece) :],
                rng.randbytes(1) + data[at + 1 :],
                data[at + rng.randrange(1, 9) :],
                data[start : start + 20] + data[at:],
            ]
        )
    return data


def survive(folder, sample, seed):
    rng = random.Random(seed)
    victim = rng.choice(list(sample))
    for name, content in sample.items():
        data = content.encode() if isinstance(content, str) else content
        put(folder / name, damaged(data, rng) if name == victim else data)
    with suppress(InputError):
        read(folder / "in")
        rescore(folder / "in", folder / "out")
        rescore(folder / "in", f"{rng.choice(['ark', 'ark,t'])}:{folder}/out")


@pytest.mark.parametrize("sample", SAMPLES)
def test_damaged_files_never_crash(tmp_path, sample):
    for name, content in sample.items():
        put(tmp_path / name, content)
    assert any(read(tmp_path / "in").values())
    for seed in range(60):
        survive(tmp_path, sample, seed)


@pytest.mark.parametrize(
    "files, message",
    [
        ({}, "no such file"),
        ({"in": ""}, "the file is empty"),
        ({"in": "My results\nu\ta\t-1\n"}, "'My results' does not begin like"),
        ({"in": "\\data\\\nngram 1=2\n"}, "check the order of the arguments"),
        ({"in": "conversation\tspeaker\ttext\nm\tA\thello\n"}, "check the order of the arguments"),
        ({"in/text": "u a\n", "in/utt2spk": "u s\n"}, "is a data or lang directory"),
        ({"in/model.json": "{}"}, "text, lm_cost and ac_cost"),
    ],
)
def test_what_is_no_decode(tmp_path, files, message):
    for name, content in files.items():
        put(tmp_path / name, content)
    assert message in refusal(tmp_path / "in")


@pytest.mark.parametrize(
    "content",
    [
        '{\n  \n"id": "u", "nbest": [{"text": "a b", "score": -1.5}]}',
        "u\ta b\t\N{MINUS SIGN}1,5\n",
        "u\ta b\t-1.5\t\n",
        "u;a b;-1,5;;\n",
    ],
)
def test_lists_as_editors_leave_them(tmp_path, content):
    assert read(put(tmp_path / "in", content)) == {"u": [("a b", 1.5, 0)]}
