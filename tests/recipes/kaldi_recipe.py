"""A Kaldi recipe's directory, for the tests of lmrescore_conversation.sh."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).resolve().parents[2] / "recipes/kaldi/lmrescore_conversation.sh"
ARGUMENTS = ("data/lang", "exp/model", "data/eval", "exp/decode_eval")
LOGS = ("count.1", "rescorelm.1", "rescorelm.2")

# Notes each call, and kills the one that the file `doomed` describes.
RESCORER = f"""#!/bin/sh
echo "$*" >>calls
[ -f doomed ] && case "$*" in *"$(cat doomed)"*) kill -9 $$ ;; esac
export PYTHONPATH={shlex.quote(str(SCRIPT.parents[2]))}  # Slurm passes on only PATH
exec {shlex.quote(sys.executable)} -m rescorer "$@"
"""


def kaldi_script(name):
    """One of Kaldi's job launchers, which no package has."""
    found = shutil.which(name) or shutil.which(name, path=f"{os.environ.get('KALDI_ROOT')}/egs/wsj/s5/utils/parallel")
    return found or pytest.skip(f"{name} is neither on PATH nor under KALDI_ROOT")


class Recipe:
    def __init__(self, demo, root):
        self.root = root
        self.expected = self.outputs(demo / "exp/decode_eval_rescored")
        for name in ARGUMENTS:
            shutil.copytree(demo / name, root / name)
        self.program("bin/rescorer", RESCORER)
        (root / "path.sh").write_text('export PATH="$PWD/bin:$PATH" LC_ALL=C\n')

    def program(self, name, text):
        (self.root / name).parent.mkdir(exist_ok=True)
        (self.root / name).write_text(text)
        (self.root / name).chmod(0o755)

    def run(self, *options, arguments=(*ARGUMENTS, "exp/out"), score=False, ok=True, **environment):
        command = [shutil.which("bash"), SCRIPT, *([] if score else ["--skip-scoring", "true"]), *options, *arguments]
        done = subprocess.run(command, cwd=self.root, env=os.environ | environment, capture_output=True, text=True)
        assert done.returncode == (0 if ok else 1) and "Traceback" not in done.stderr, done.stderr
        return done

    def outputs(self, folder="exp/out"):
        return {path.name: path.read_bytes() for path in (self.root / folder).iterdir() if path.is_file()}

    def check_that_a_killed_job_is_redone_alone(self, *options, **environment):
        (self.root / "doomed").write_text("--step rescore --job 2")
        assert "step rescore failed; unfinished jobs: 2." in self.run(*options, ok=False, **environment).stderr
        assert not self.outputs()
        (self.root / "doomed").unlink()
        self.run(*options, **environment)
        logs = {name: (self.root / f"exp/out/log/{name}.log").read_text() for name in LOGS}
        assert [name for name, log in logs.items() if "done already" not in log] == ["rescorelm.2"]
        assert self.outputs() == self.expected
