"""One job reads ahead only as far as it must, and gives what two separate passes give."""

import gzip
from collections import Counter

import pytest

from rescorer.formats.decodes import base
from rescorer.formats.decodes.kaldi_directory import DecodeDirectory
from tests import talk

ROWS = talk.utterances(10, 4, 20)
PARTS = 6


def write_in_runs(folder, rows):
    """As Kaldi splits a decode: a conversation lies in neighbouring jobs."""
    talk.write_lattices(folder, [], PARTS)
    for job in range(PARTS):
        own = rows[len(rows) * job // PARTS : len(rows) * (job + 1) // PARTS]
        (folder / f"lat.{job + 1}.gz").write_bytes(gzip.compress("".join(map(talk.lattice_text, own)).encode()))
    return folder


@pytest.mark.parametrize(
    ("decoded", "kept_bytes", "readings"),
    [(ROWS, base.KEPT_BYTES, 1), (ROWS, 0, 2), (ROWS[1:], 1 << 30, 1), ([*ROWS[1:], ROWS[0]], 0, 2)],
    ids=["kept", "too large", "an utterance is missing", "one comes last"],
)
def test_a_part_is_read_once_if_it_fits(decoded, kept_bytes, readings, tmp_path, monkeypatch):
    monkeypatch.setattr("rescorer.rescoring.survey.SAMPLE_ARCS", 2)  # so that the survey opens the first part alone
    source = write_in_runs(tmp_path / "in", decoded)
    talk.rescore(talk.model(), ROWS, source, tmp_path / "apart", jobs=2)

    read, opened = DecodeDirectory._read, Counter()
    monkeypatch.setattr(base, "KEPT_BYTES", kept_bytes)
    monkeypatch.setattr(DecodeDirectory, "_read", lambda self, part: opened.update([part]) or read(self, part))
    talk.rescore(talk.model(), ROWS, source, tmp_path / "ahead")
    assert [opened[part] for part in range(2, PARTS + 1)] == [readings] * (PARTS - 1)
    for name in (f"lat.{part}.gz" for part in range(1, PARTS + 1)):
        assert (tmp_path / "ahead" / name).read_bytes() == (tmp_path / "apart" / name).read_bytes()
