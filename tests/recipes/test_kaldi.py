import os
import shutil

import pytest

from tests.recipes.kaldi_recipe import ARGUMENTS, LOGS, Recipe, kaldi_script

# Treats its arguments as run.pl does: they become one shell line, in which each JOB is replaced.
LAUNCHER = """#!/usr/bin/env bash
while [[ $1 == -* ]]; do shift 2; done
line="${*:3} >$2 2>&1" status=0
for ((job = 1; job <= ${1##*:}; job++)); do bash -c "${line//JOB/$job}" || status=1; done
exit $status
"""


@pytest.fixture
def recipe(demo, tmp_path):
    return Recipe(demo, tmp_path)


@pytest.fixture(params=["run.pl", "stand-in"])
def cmd(request, recipe):
    recipe.program("bin/launch", LAUNCHER)
    return f"{kaldi_script('run.pl') if request.param == 'run.pl' else 'launch'} --mem 2G"


def test_the_output_equals_a_local_run_and_is_scored(recipe, cmd):
    recipe.program("local/score.sh", '#!/bin/sh\nprintf "%s\\n" "$@" >scored\n')
    done = recipe.run("--cmd", cmd, "--scoring_opts", "--min-lmwt 9", score=True)
    assert recipe.outputs() == recipe.expected
    assert "--scoring_opts --min-lmwt 9 data/lang" in done.stdout and "rescored 3 conversations" in done.stderr
    logs = sorted(path.stem for path in recipe.root.glob("exp/out/log/*.log"))
    assert logs == (["rescorelm.1"] if "run.pl" in cmd else list(LOGS))
    arguments = ["--cmd", cmd, "--min-lmwt", "9", "data/eval", "data/lang", "exp/out"]
    assert (recipe.root / "scored").read_text().splitlines() == arguments


def test_odd_paths_stay_paths(recipe, cmd):
    odd = """a b'c"d $(touch ran) `touch ran`; JOB * é\\"""
    arguments = [f"{path} {odd}" for path in (*ARGUMENTS, "exp/out")]
    for old, new in zip(ARGUMENTS, arguments, strict=False):
        (recipe.root / old).rename(recipe.root / new)
    before = os.listdir(recipe.root)
    recipe.run("--cmd", cmd, arguments=arguments)
    last_log = "log/rescorelm.1.log" if "run.pl" in cmd else "log/rescorelm.2.log"
    assert recipe.outputs(arguments[-1]) == recipe.expected
    assert (recipe.root / arguments[-1] / last_log).is_file()
    assert sorted(os.listdir(recipe.root)) == sorted([*before, "calls"])


def test_a_killed_job_is_reported_and_redone_alone(recipe, cmd):
    recipe.check_that_a_killed_job_is_redone_alone("--cmd", cmd, "--rescore-jobs", "2")


@pytest.mark.parametrize(
    ("options", "workers"),
    [
        (("--cmd", "bin/run.pl"), 3),
        (("--cmd", "run.pl --max-jobs-run 2"), 2),
        (("--cmd", "run.pl --max-jobs-run 9"), 4),
        (("--rescore-opts", "--jobs 7"), 7),
    ],
)
def test_under_run_pl_one_job_has_as_many_workers_as_cores_and_lattices_allow(recipe, options, workers):
    recipe.program("bin/run.pl", LAUNCHER)
    recipe.program("bin/getconf", "#!/bin/sh\necho 3\n")
    os.truncate(recipe.root / "exp/decode_eval/lat.2.gz", 13_000_000)
    (recipe.root / "doomed").write_text("--step all")
    assert "a rerun redoes only" in recipe.run(*options, ok=False).stderr
    (call,) = (recipe.root / "calls").read_text().splitlines()
    assert call.count("--jobs") == 1 and f"--jobs {workers} " in call


def test_it_needs_only_posix_tools(recipe, tmp_path):
    (tmp_path / "posix").mkdir()
    for tool in ("bash", "basename", "cat", "dirname", "grep", "head", "ln", "mkdir", "rm", "sort", "tr", "wc"):
        (tmp_path / "posix" / tool).symlink_to(shutil.which(tool))
    assert "not found" not in recipe.run(PATH=str(tmp_path / "posix"), POSIXLY_CORRECT="1").stderr
    assert recipe.outputs() == recipe.expected


def test_options_reach_the_rescorer_and_override_the_config(recipe, cli):
    (recipe.root / "conf").write_text("rescore_opts='--penalty 9'\ncount_jobs=5\nrescore_jobs=1\n")
    recipe.run("--rescore-opts", "--context 'past'", "--config", "conf")
    cli("rescore", *ARGUMENTS[1:], "local", "--lang", "data/lang", "--context", "past", cwd=recipe.root)
    assert recipe.outputs() == recipe.outputs("local") != recipe.expected
    logs = sorted(path.stem for path in recipe.root.glob("exp/out/log/*.log"))
    assert logs == ["count.1", "count.2", "rescorelm.1"]


def test_a_jobs_error_is_shown(recipe):
    assert "No such option" in recipe.run("--rescore-opts", "--weight 1", ok=False).stderr
    (recipe.root / "exp/decode_eval/lat.2.gz").write_text("not lattices")
    assert "rescorer: error: exp/decode_eval/lat.2.gz" in recipe.run(ok=False).stderr


def test_a_failing_or_missing_scorer_fails_and_keeps_the_lattices(recipe):
    assert "--skip-scoring true" in recipe.run(score=True, ok=False).stderr
    (recipe.root / "calls").unlink()
    recipe.program("local/score.sh", "#!/bin/sh\nexit 1\n")
    complaint = recipe.run("--stage", "2", score=True, ok=False).stderr
    assert "local/score.sh failed" in complaint and "--skip-scoring true" in complaint
    assert recipe.outputs() == recipe.expected and not (recipe.root / "calls").exists()


@pytest.mark.parametrize(
    "path", ["exp/decode_eval/lat.2.gz", "exp/decode_eval/num_jobs", "data/lang/G.fst", "exp/model/model.json"]
)
def test_a_missing_input_is_named_at_once(recipe, path):
    (recipe.root / path).unlink()
    assert os.path.basename(path) in recipe.run(ok=False).stderr
    assert not (recipe.root / "calls").exists() and not (recipe.root / "exp/out").exists()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (ARGUMENTS, "Usage"),
        ((*ARGUMENTS, "exp/decode_eval/"), "also an input"),
        ((*ARGUMENTS, ""), "is empty"),
        ((*ARGUMENTS[::-1], "out"), "order of the arguments"),
        (("--stage=2", *ARGUMENTS, "out"), "--name value"),
        (("--stage", "two", *ARGUMENTS, "out"), "takes a number"),
        (("--cmd", "", *ARGUMENTS, "out"), "empty argument"),
        (("--skip-scoring", "yes", *ARGUMENTS, "out"), "true or false"),
        (("--count-jobs", "0", *ARGUMENTS, "out"), "1 or more"),
        (("--weight", "1", *ARGUMENTS, "out"), "invalid option"),
        (("--stage", "2", *ARGUMENTS, "out"), "no finished lattices"),
    ],
)
def test_wrong_usage(recipe, arguments, complaint):
    assert complaint in recipe.run(arguments=arguments, score=True, ok=False).stderr
    assert not list(recipe.root.glob("**/log"))


def test_a_first_pass_is_refused_before_a_log_is_written_there(recipe):
    before = recipe.outputs(shutil.copytree(recipe.root / "exp/decode_eval", recipe.root / "exp/out"))
    assert "remove this one first" in recipe.run(ok=False).stderr
    assert recipe.outputs() == before and not (recipe.root / "exp/out/log").exists()


def test_an_output_of_the_first_release_is_replaced_unless_it_was_decoded_into_since(recipe):
    out = shutil.copytree(recipe.root / "exp/decode_eval", recipe.root / "exp/out")
    recipe.program("exp/out/log/job.sh", '/bin/rescorer rescore "$@" --lang data/lang  -- a b c d || exit 1\n')
    os.utime(out / "lat.2.gz", (2e9, 2e9))
    assert "holds lat.2.gz" in recipe.run(ok=False).stderr
    os.utime(out / "lat.2.gz", (1e9, 1e9))
    recipe.run()
    assert recipe.outputs() == recipe.expected


def test_g_fst_is_taken_off_as_by_kaldis_script(recipe):
    (recipe.root / "data/lang/G.carpa").write_text("never read")
    recipe.run()
    assert recipe.outputs() == recipe.expected


def test_the_options_may_name_another_lang_directory_and_old_lm(recipe):
    (recipe.root / "data/lang").rename(recipe.root / "other")
    recipe.program("data/lang/words.txt", "never read")
    recipe.run("--rescore-opts", "--lang other --old-lm other/G.fst")
    assert recipe.outputs() == recipe.expected


def test_the_model_in_the_package_goes_by_its_name(recipe, cli):
    lang, _, data, decode = ARGUMENTS
    recipe.run(arguments=[lang, "english", data, decode, "exp/out"])
    cli("rescore", "english", data, decode, "exp/local", "--lang", lang, cwd=recipe.root)
    assert recipe.outputs() == recipe.outputs("exp/local") != recipe.expected
