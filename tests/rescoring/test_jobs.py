import gzip
import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import sys

import pytest

from rescorer.cli import main, rescorer
from rescorer.errors import InputError
from rescorer.formats.model_dir import load_model


def run(*arguments):
    """In this process, which also loads the compiled code for the children of `forked`."""
    rescorer.main(list(map(str, arguments)), standalone_mode=False)


def forked(prepare, *arguments):
    """The exit code of the command in a child process that calls `prepare` first."""

    def child():
        sys.argv = ["rescorer", *map(str, arguments)]
        prepare()
        main()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return process.exitcode


def killed_at(change):
    """Makes a process die just before it renames or removes something for the nth time."""
    changes = itertools.count()

    def hook(event, _):
        if event in ("os.rename", "os.remove") and next(changes) == change:
            os.kill(os.getpid(), signal.SIGKILL)

    return lambda: sys.addaudithook(hook)


def disk_full():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))


def contents(folder):
    """What a reader of the folder finds."""
    return {path.name: path.read_bytes() for path in folder.glob("[!.]*") if path.is_file()}


@pytest.fixture
def rescore(demo, tmp_path):
    """The arguments that rescore a copy of the demo's eval set."""
    for name in ("decode_eval", "nbest_eval"):
        shutil.copytree(demo / "exp" / name, tmp_path / name)

    def arguments(out, *options, source="decode_eval"):
        inputs = demo / "exp/model", demo / "data/eval", tmp_path / source
        return "rescore", *inputs, tmp_path / out, "--lang", demo / "data/lang", *options

    return arguments


@pytest.fixture
def expected(demo):
    return contents(demo / "exp/decode_eval_rescored")


def do_steps(rescore, out, *options, steps=("count", "rescore", "finish"), jobs=2, **source):
    for step in steps:
        for job in range(1, 2 if step == "finish" else jobs + 1):
            run(*rescore(out, *options, "--step", step, "--job", job, "--of", jobs, **source))


@pytest.mark.parametrize("source", ["decode_eval", "nbest_eval"])
@pytest.mark.parametrize(("context", "jobs"), [("whole", 2), ("whole", 1), ("past", 3), ("none", 2)])
def test_steps_and_parallel_jobs_write_what_one_process_writes(rescore, tmp_path, source, context, jobs):
    run(*rescore("one", "--context", context, source=source))
    run(*rescore("parallel", "--context", context, "--jobs", jobs, source=source))
    do_steps(rescore, "steps", "--context", context, jobs=jobs, source=source)
    assert contents(tmp_path / "steps") == contents(tmp_path / "parallel") == contents(tmp_path / "one") != {}
    assert sorted(os.listdir(tmp_path / "steps")) == sorted(os.listdir(tmp_path / "one"))


@pytest.mark.parametrize("jobs", [1, 2])
def test_all_steps_at_once_go_on_where_a_run_stopped(rescore, tmp_path, expected, jobs):
    run(*rescore("whole", "--step", "all", "--jobs", jobs))
    do_steps(rescore, "out", steps=["count"])
    run(*rescore("out", "--step", "rescore", "--job", 1))
    (done,) = tmp_path.glob("out/*/*/new/lat.1.gz")
    written = done.stat().st_mtime_ns
    run(*rescore("out", "--step", "all", "--jobs", jobs))
    assert contents(tmp_path / "out") == contents(tmp_path / "whole") == expected
    assert (tmp_path / "out/lat.1.gz").stat().st_mtime_ns == written


def test_only_the_first_job_converts_the_old_lm(rescore, tmp_path, expected, monkeypatch):
    run(*rescore("out", "--step", "count", "--job", 1))
    monkeypatch.setattr("rescorer.formats.language_models.read_lm", lambda *_: pytest.fail("read again"))
    do_steps(rescore, "out")
    assert contents(tmp_path / "out") == expected


def test_a_job_reads_only_the_counts_of_its_own_conversations(rescore, tmp_path, expected):
    do_steps(rescore, "out", steps=["count"])
    first, second = ({path.name: path for path in tmp_path.glob(f"out/*/*/count.{job}/*")} for job in (1, 2))
    assert first.keys() & second.keys(), "a conversation should be spread over both jobs"
    (foreign,) = (second[name] for name in second.keys() - first.keys())
    counts = foreign.read_bytes()
    foreign.write_bytes(b"unreadable")
    run(*rescore("out", "--step", "rescore", "--job", 1))
    foreign.write_bytes(counts)
    do_steps(rescore, "out", steps=["rescore", "finish"])
    assert contents(tmp_path / "out") == expected


def test_a_step_names_the_jobs_that_must_come_first(rescore):
    run(*rescore("out", "--step", "count", "--job", 1))
    with pytest.raises(InputError, match="step count is not done for jobs 2;"):
        run(*rescore("out", "--step", "rescore", "--job", 1))
    with pytest.raises(InputError, match="step rescore is not done for jobs 1, 2;"):
        run(*rescore("out", "--step", "finish"))
    with pytest.raises(InputError, match="jobs 1 to 2"):
        run(*rescore("out", "--step", "count", "--job", 3))


def test_work_is_kept_only_for_the_same_inputs_and_options(rescore, tmp_path):
    do_steps(rescore, "out", steps=["count", "rescore"])
    with pytest.raises(InputError, match="not done"):
        run(*rescore("out", "--step", "finish", "--penalty", 1))
    (tmp_path / "decode_eval/wer_10_0.0").write_text("scoring the input changes nothing")
    run(*rescore("out", "--step", "finish"))

    do_steps(rescore, "out", steps=["count", "rescore"])
    os.utime(tmp_path / "decode_eval/lat.2.gz")
    with pytest.raises(InputError, match="not done"):
        run(*rescore("out", "--step", "finish"))


def test_lattices_of_an_earlier_run_with_more_jobs_go_and_other_files_stay(rescore, tmp_path, expected):
    more = shutil.copytree(tmp_path / "decode_eval", tmp_path / "more")
    (more / "lat.3.gz").write_bytes(gzip.compress(b""))
    (more / "num_jobs").write_text("3")
    run(*rescore("out", source="more"))
    assert (tmp_path / "out/lat.3.gz").exists()
    (tmp_path / "out/notes").write_text("earlier")
    run(*rescore("out"))
    assert contents(tmp_path / "out") == expected | {"notes": b"earlier"}


@pytest.mark.parametrize("step", [None, "count", "rescore", "finish"])
def test_a_kill_at_any_point_leaves_nothing_wrong_that_looks_finished(rescore, tmp_path, expected, step):
    run(*rescore("earlier", "--penalty", 3))
    earlier, steps = contents(tmp_path / "earlier"), ["count", "rescore", "finish"]
    for change in itertools.count():
        out = shutil.copytree(tmp_path / "earlier", tmp_path / f"out{change}")
        do_steps(rescore, out, steps=steps[: steps.index(step or "count")])
        code = forked(killed_at(change), *rescore(out, *(["--step", step, "--job", 1] if step else [])))
        if code == 0:
            break
        assert code == -signal.SIGKILL
        left = contents(out)
        if step in ("count", "rescore"):
            assert left == earlier
        elif left.keys() & {"num_jobs", "best.txt"}:
            assert any(left.items() <= whole.items() and len(left) >= 3 for whole in (earlier, expected))
        do_steps(rescore, out) if step else run(*rescore(out))
        assert contents(out) == expected
    assert change > 0


@pytest.mark.parametrize("options", [(), ("--jobs", 2), ("--step", "count", "--job", 1)])
def test_a_full_disk_leaves_the_earlier_output(rescore, tmp_path, expected, options):
    run(*rescore("out", "--penalty", 3))
    earlier = contents(tmp_path / "out")
    assert forked(disk_full, *rescore("out", *options)) == 1
    assert contents(tmp_path / "out") == earlier
    do_steps(rescore, "out")
    assert contents(tmp_path / "out") == expected


def test_a_kill_or_a_full_disk_leaves_the_earlier_model_or_the_new_one(demo, tmp_path):
    def train(model, order):
        return "train", model, "--train", demo / "data/train", "--kind", "base", "--order", order

    run(*train(tmp_path / "earlier", 2))
    (tmp_path / "earlier/notes").write_text("mine")
    for number, mishap in enumerate([disk_full, *map(killed_at, range(5))]):
        model = shutil.copytree(tmp_path / "earlier", tmp_path / f"model{number}")
        assert forked(mishap, *train(model, 3)) != 0
        assert load_model(model).mixture.base.order in (2, 3)
        run(*train(model, 3))
        assert load_model(model).mixture.base.order == 3 and (model / "notes").read_text() == "mine"
