import gzip
import io
import json
import select
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import rescorer
from rescorer.formats.live_records import MOST_BYTES
from rescorer.rescoring.options import RescoreOptions
from rescorer.rescoring.stream import Stream
from tests import talk

WHISPER = Path(__file__).resolve().parents[3] / "shared/bench/whisper/dev.jsonl.gz"


@cache
def english():
    return rescorer.load_model("english")


def record(*texts, conversation="c", **fields):
    nbest = [{"text": text, "score": -1 - rank / 10} for rank, text in enumerate(texts)]
    return {"id": "u", "conversation": conversation, "speaker": "a", "nbest": nbest} | fields


def answers(model, lines, **options):
    data = b"".join(line if isinstance(line, bytes) else json.dumps(line).encode() + b"\n" for line in lines)
    return list(map(json.loads, Stream(model, None, RescoreOptions("past"), **options).answers(io.BytesIO(data))))


def generated(fields):
    """Interleaved conversations, in the order in which their utterances end."""
    return [
        {"id": row.key, "conversation": row.conversation, "speaker": row.speaker, "start": row.start, "end": row.end}
        | {"nbest": [{"text": text} | fields(cost) for text, cost in talk.nbest(row)]}
        for row in sorted(talk.utterances(9, 3, 40), key=lambda row: row.end)
    ]


def differences(model, records, folder):
    """The places at which the stream's best hypothesis is not that of `rescore --context past`."""
    (source := folder / "in.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    with rescorer.open_decode(source) as decode:
        best = rescorer.rescore(
            model, rescorer.read_corpus(source, text=False), decode, folder / "out.jsonl", None, "past"
        )
    assert sum(best[each["id"]].split() != each["nbest"][0]["text"].split() for each in records) > len(records) / 20
    found = [each["nbest"][0]["text"].split() for each in answers(model, records)]
    return [place for place, each in enumerate(records) if found[place] != best[each["id"]].split()]


@pytest.mark.parametrize(
    "fields",
    [lambda cost: {"score": -20 - cost / 10}, lambda cost: {"am_score": -cost / 10, "lm_score": -5}, lambda cost: {}],
    ids=["sums", "parts", "ranks"],
)
def test_it_agrees_with_past_context(fields, tmp_path):
    assert differences(talk.model(), generated(fields), tmp_path) == []


def test_a_strange_scale_is_found_once_there_is_evidence(tmp_path):
    """It rests on fewer lists than a whole decode's, so a near tie may still fall the other way."""
    places = differences(talk.model(), generated(lambda cost: {"score": -9000 - 100 * cost}), tmp_path)
    assert sum(place >= 32 for place in places) <= 2 < sum(place < 32 for place in places)


@pytest.mark.skipif(not WHISPER.exists(), reason="needs the benchmark")
def test_it_agrees_on_whisper(tmp_path):
    records = sorted(map(json.loads, gzip.decompress(WHISPER.read_bytes()).splitlines()), key=lambda each: each["end"])
    assert differences(english(), records[:300], tmp_path) == []


def test_a_conversation_in_another_language_keeps_its_order():
    german = ["wir fahren morgen frueh nach hamburg zurueck", "wir fahren morgen frueh nach hamburg the"]
    lines = [record(*german, conversation="de")] * 4 + [record("i thing so", "i think so")]
    lines.append(record("ja so is", "yeah so is", conversation="de"))
    found = [each["nbest"][0]["text"] for each in answers(english(), lines)]
    assert found == [german[0]] * 4 + ["i think so", "ja so is"]


def test_what_is_remembered():
    said, asked = record("the bane the bane a bane"), record("the silo", "the bane")
    fresh, other = answers(talk.model(), [asked])[-1], record("so", conversation="other")

    def remembers(*lines, **options):
        return answers(talk.model(), [*lines, asked], **options)[-1] != fresh

    assert remembers(said) and remembers(said, other, most_conversations=2)
    assert not remembers(said | {"final": False}) and not remembers(said | {"conversation": "other"})
    assert not remembers(said | {"close": True}) and not remembers(said, {"conversation": "c", "close": True})
    assert not remembers(said, other, most_conversations=1)


BAD = [
    b"{not json\n", b"[1]\n", b'{"id": "u"}\n', b"[" * 100_000 + b"\n", b'{"a":' * 200 + b"1" + b"}" * 200 + b"\n",
    b"x" * (2 * MOST_BYTES + 5) + b"\n", b'{"nbest": [{"text": "a", "score": NaN}]}\n', b'{"nbest": [{"score": 1}]}\n',
    record("a", start=2, end=1), record("a", start="soon", end=1), record("a", start=10**400, end=1),
    record("a", final="no"), record("a", speaker=["a"]), record("\ud800"), record(nbest=[{"text": 5, "score": 1}]),
    record(nbest=[None, 3]), record(nbest=[{"text": "a", "score": float("inf")}]),
]  # fmt: skip


def test_bad_lines_get_an_error_and_leave_no_trace():
    good = [record("the bane"), record(), record("the silo", "the bane")]
    found = answers(talk.model(), [good[0], *BAD, b" \r\n", *good[1:]])
    errors = found[1:-2]
    assert [each["line"] for each in errors] == list(range(2, 2 + len(BAD))) and errors[-1]["id"] == "u"
    assert all(each["error"].startswith(f"line {each['line']}") for each in errors)
    assert [found[0], *found[-2:]] == answers(talk.model(), good)


def test_the_command_answers_before_its_input_ends():
    command = [sys.executable, "-c", "from rescorer.cli.stream import stream; stream()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        print(json.dumps(record("i thing so", "i think so", note="kept")), file=process.stdin, flush=True)
        assert select.select([process.stdout], [], [], 300)[0]
        answer = json.loads(process.stdout.readline())
    assert (answer["nbest"][0]["text"], answer["note"], process.returncode) == ("i think so", "kept", 0)
