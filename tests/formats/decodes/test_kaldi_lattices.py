import gzip
import io
import pickle
import shlex
import sys

import pytest

from rescorer.errors import InputError
from rescorer.formats.decodes import open_decode
from tests.formats.decodes.helpers import (
    COMPACT,
    MIXED,
    MIXED_PATHS,
    PATHS,
    PLAIN,
    WORDS,
    extra_costs,
    put,
    read,
    refusal,
    rescore,
    with_new_costs,
)


@pytest.fixture
def decode(tmp_path):
    folder = tmp_path / "the 'decode'"
    put(folder / "lat.1.gz", MIXED)
    put(folder / "lat.2.gz", b"")
    put(folder / "lat.3.gz", f"last \n{COMPACT}")
    put(folder / "num_jobs", "3\r\n")
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path / "in.ark", MIXED)
    put(tmp_path / "in.gz", MIXED)
    return tmp_path


def test_a_directory_keeps_its_jobs(decode, tmp_path):
    out = rescore(decode, tmp_path / "out")
    assert read(out) == with_new_costs(MIXED_PATHS | {"last": PATHS})
    assert sorted(path.name for path in out.iterdir()) == ["lat.1.gz", "lat.2.gz", "lat.3.gz", "num_jobs"]
    assert gzip.decompress((out / "lat.3.gz").read_bytes()).startswith(b"last \n0\t")
    with open_decode(str(decode), WORDS) as opened:
        assert next(pickle.loads(pickle.dumps(opened)).batches(3)).keys == ["last"]


@pytest.mark.parametrize("missing", [["lat.2.gz"], ["lat.3.gz"], ["lat.2.gz", "num_jobs"]])
def test_a_missing_job_is_named_at_once(decode, missing):
    for name in missing:
        (decode / name).unlink()
    with pytest.raises(InputError, match=f"{missing[0]}: missing"), open_decode(str(decode), WORDS):
        pass


def test_faults_of_a_directory(decode):
    put(decode / "lat.2.gz", f"t2 \n{COMPACT}")
    assert "jobs 1 and 2 both hold t2" in refusal(decode)
    (decode / "lat.1.gz").write_bytes(gzip.compress(MIXED)[:-20])
    assert "lat.1.gz: damaged gzip" in refusal(decode)
    put(decode / "num_jobs", "three")
    assert "not a number of jobs" in refusal(decode)


def test_no_output_replaces_an_input(decode, tmp_path):
    (tmp_path / "link").symlink_to(decode)
    for out in (decode, tmp_path, tmp_path / "link", decode / "lat.1.gz", put(tmp_path / "file", ""), "ark:-"):
        with pytest.raises(InputError, match="would replace|not a directory|name a directory"):
            rescore(decode, out)


@pytest.mark.parametrize(
    "source, out",
    [
        ("in.ark", "ark,t:./in.ark"),
        ("ark:in.ark", "ark,scp:out,in.ark"),
        ("ark:gunzip -c *.gz|", "ark:|gzip -c>in.gz"),
        ("scp:in.scp", "in.ark"),
        ("scp:in.scp", "scp:in.scp"),
        ("in.ark", "."),
    ],
)
def test_no_specifier_replaces_an_input(here, source, out):
    put(here / "in.scp", "u in.ark:3\n")
    with pytest.raises(InputError, match="would replace|an offset"):
        rescore(source, out)
    assert read("in.ark") == read("in.gz") == MIXED_PATHS


@pytest.mark.parametrize(
    "source", ["in.gz", "ark:in.gz", "ark,s,cs,bg,np:in.ark", "t,ark:gunzip -c *.gz |", "ark:-", "ark:", "-"]
)
def test_rspecifiers_can_be_read_twice(here, monkeypatch, source):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(MIXED)))
    with open_decode(source, WORDS) as opened:
        for _ in range(2):
            assert [key for batch in opened.batches(1) for key in batch.keys] == list(MIXED_PATHS)


def test_an_archive_from_an_offset(here):
    assert read(f"ark:in.ark:{MIXED.index(b't2 ')}") == {"t2": PATHS}


def test_wspecifiers(here, capfdbinary):
    odd = here / "it's a name.gz"
    rescore("in.ark", f"ark,t:| gzip -c > {shlex.quote(str(odd))}")
    rescore("in.ark", "ark:/dev/null")
    rescore("in.ark", "ark,b,nf:-")
    printed = put(here / "printed", capfdbinary.readouterr().out)
    assert read(odd) == read(printed) == with_new_costs(MIXED_PATHS)


@pytest.mark.parametrize("options", ["ark,scp", "ark,t,scp"])
def test_scp_files_in_any_order(here, options):
    rescore("in.ark", f"{options}:out.ark,out.scp")
    put(here / "back.scp", "\r\n".join(reversed((here / "out.scp").read_text().splitlines())))
    back = read("scp:back.scp")
    assert back == with_new_costs(MIXED_PATHS) and list(back) == list(MIXED_PATHS)[::-1]


def test_a_file_for_each_lattice(here):
    put(here / "each.scp", "".join(f"{key} each/{key} 1\n" for key in MIXED_PATHS))
    rescore("in.ark", "scp:each.scp")
    assert read("scp:each.scp") == with_new_costs(MIXED_PATHS)


@pytest.mark.parametrize("options", ["ark,scp", "ark,t,scp"])
def test_scp_offsets_are_kaldis(here, kaldi, options):
    put(here / "two", f"u \n{COMPACT}v \n{PLAIN}")
    kaldi(f"lattice-copy ark:two {options}:kaldi.ark,kaldi.scp")
    rescore("scp:kaldi.scp", f"{options}:out.ark,out.scp")
    kaldi("lattice-copy scp:out.scp ark:copy")
    assert read("copy") == with_new_costs({"u": PATHS, "v": PATHS})


@pytest.mark.parametrize("line", ["u touch ran |", "u | touch ran", "u touch ran | \r"])
def test_a_command_in_an_scp_file_is_never_run(here, line):
    put(here / "in.scp", line + "\n")
    assert "in.scp:1: a command inside an scp file is never run" in refusal("scp:in.scp")
    with pytest.raises(InputError, match="never run"):
        rescore("in.ark", "scp:in.scp")
    assert not (here / "ran").exists()


def test_failed_commands_and_bad_specifiers_are_named(here):
    assert "'false' failed with status 1" in refusal("ark:false |")
    assert "status 3" in refusal("ark:cat in.ark; exit 3 |")
    assert "no such file" in refusal("ark:absent")
    assert "not a Kaldi specifier" in refusal("ark,x:in.ark")
    for out, message in [("ark:| cat > /dev/null; exit 2", "status 2"), ("ark:cat |", "starts with")]:
        with pytest.raises(InputError, match=message):
            rescore("in.ark", out)


@pytest.mark.parametrize("out", ["out", "ark,scp:out,out.scp", "ark:| cat > out"])
def test_a_failure_leaves_no_output(here, out):
    put(here / "in.ark", MIXED + b"bad \n0 0 1\n\n")
    with pytest.raises(InputError, match="cycle"):
        rescore("in.ark", out)
    assert sorted(path.name for path in here.iterdir()) == ["in.ark", "in.gz"]


def test_lattices_take_no_extra_costs(here):
    with pytest.raises(InputError, match="need n-best lists"):
        extra_costs("in.ark", [put(here / "costs", "t1-1 1\n")])


def test_a_permissive_script_leaves_out_what_cannot_be_read(here, caplog):
    put(here / "one", f"\n{COMPACT}")
    put(here / "in.scp", "gone missing.ark:3\nu one\npast one:9999\n")
    assert list(read("scp,p:in.scp")) == ["u"] and "2 entries" in caplog.text and "gone, past" in caplog.text
    assert "missing.ark: no such file" in refusal("scp:in.scp")
    put(here / "in.scp", "gone missing.ark:3\n")
    assert "no entry" in refusal("scp,p:in.scp")
