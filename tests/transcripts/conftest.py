import json

import pytest

import rescorer


@pytest.fixture(scope="session")
def english():
    return rescorer.load_model("english")


@pytest.fixture
def lists(tmp_path):
    """Writes JSON lists, from (speaker, start, end, hypotheses) and further fields, and gives their file."""

    def write(*rows, name="lists.jsonl"):
        records = []
        for number, (speaker, start, end, texts, *more) in enumerate(rows):
            nbest = [{"text": text} if isinstance(text, str) else text for text in texts]
            nbest = [hypothesis | {"score": -3.0 - rank} for rank, hypothesis in enumerate(nbest)]
            record = {"id": f"u{number}", "conversation": "monday", "speaker": speaker, "start": start, "end": end}
            records.append(record | {"nbest": nbest} | dict(*more))
        (tmp_path / name).write_text("".join(json.dumps(record) + "\n" for record in records))
        return tmp_path / name

    return write
