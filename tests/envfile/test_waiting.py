"""A solver that takes long, or that a signal must end."""

import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from envdoctor.envfile import compose, conda_solver, solving
from tests.envfile.helpers import ADA, file_of
from tests.helpers import ROOT, machine, needs, saved, write
from tests.mirror import TORCH_NEEDS

pytestmark = needs("micromamba")


@pytest.fixture
def stuck_solver(tmp_path, monkeypatch):
    program = write(tmp_path, {"stuck/micromamba": f"#!/bin/sh\necho $$ > {tmp_path}/pid\nexec sleep $NAP\n"})
    (program / "stuck/micromamba").chmod(0o755)
    monkeypatch.setenv("PATH", f"{program / 'stuck'}{os.pathsep}{os.environ['PATH']}")
    return tmp_path / "pid"


def test_a_long_wait_is_told(env, stuck_solver, monkeypatch):
    monkeypatch.setenv("NAP", "0.5")
    monkeypatch.setattr(solving, "PATIENCE_SECONDS", 0.05)
    assert "still waiting for micromamba" in env("torch", solve=True).err


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_no_solver_outlives_a_signal(stuck_solver, name):
    command = [sys.executable, "-m", "envdoctor", "env", "torch", "--from", saved(machine()), "-o", "-"]
    number = getattr(signal, name)
    variables = {**os.environ, "NAP": "60", "PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, env=variables, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as program:
        while program.poll() is None and not (stuck_solver.exists() and stuck_solver.read_text()):
            time.sleep(0.02)
        solver = psutil.Process(int(stuck_solver.read_text()))
        program.send_signal(number)
        program.wait(30)  # not until the solver ends by itself
    gone, _ = psutil.wait_procs([solver], timeout=5)
    assert program.returncode == 128 + number and (gone or solver.status() == psutil.STATUS_ZOMBIE)


def test_a_conda_that_keeps_failing_is_given_up_on(mirror, solved, monkeypatch):
    monkeypatch.setattr(conda_solver, "_MOST_SECONDS_IN_VAIN", 0)
    mirror.conda("pytorch 2.5.1 cpu_py312", "python 3.12.*")
    result = solved(["python=3.12", "pytorch=2.5.1=cpu_py312", "toolbox=1.0=h0"], **ADA)
    assert (result.status, result.out) == (1, "") and "looser pins did not cure that" in result.err


def test_a_build_with_a_known_bug_is_taken_once_the_search_has_lasted_long(repair, monkeypatch):
    text = file_of(["python=3.9"], ["torch==1.10.1"], ["conda-forge"])
    thorough = repair(text, **ADA)
    monkeypatch.setattr(compose, "_SECONDS_FOR_A_BETTER_ONE", 0)
    hasty = repair(text, **ADA)
    assert hasty.status == 0 and hasty.err.count("Trying") == 1 < thorough.err.count("Trying")


@pytest.fixture
def slow_at(tmp_path, monkeypatch, mirror):
    """Makes the real solver hang on a word of its command, and gives the file that lists its calls."""

    def make(word):
        script = f"""#!/bin/sh
echo "$@" >> {tmp_path}/calls
case "$*" in *{word}*) exec sleep 30;; esac
exec {shutil.which("micromamba")} "$@"
"""
        (write(tmp_path, {"slow/micromamba": script}) / "slow/micromamba").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path / 'slow'}{os.pathsep}{os.environ['PATH']}")
        return tmp_path / "calls"

    monkeypatch.setattr(conda_solver, "_FIRST_SECONDS", 1)
    mirror.wheel("torch 2.7.1", *TORCH_NEEDS)
    return make


@pytest.mark.parametrize(("seconds_with_an_index", "attempts"), [(30, 1), (0, 2)])
def test_a_first_solve_is_tried_again_only_if_the_index_was_slow(
    slow_at, solved, monkeypatch, seconds_with_an_index, attempts
):
    monkeypatch.setattr(conda_solver, "_SECONDS_WITH_AN_INDEX", seconds_with_an_index)
    calls = slow_at("toolbox")
    result = solved(["python=3.12", "toolbox"], ["torch==2.7.1"], **ADA)
    assert calls.read_text().count("toolbox") == attempts and "its pins may not go together" in result.err


def test_a_build_that_passes_only_for_want_of_an_answer_is_warned_of(mirror, slow_at, solved, monkeypatch):
    monkeypatch.setattr(conda_solver, "_FIRST_SECONDS", 30)
    monkeypatch.setattr(conda_solver, "_SHORT_SECONDS", 3)
    mirror.conda("pytorch 2.5.1 cpu_py312", "python 3.12.*")
    slow_at("pip")
    result = solved(["python=3.12", "pytorch=2.5.1=cpu_py312"], **ADA)
    assert result.status == 0 and "It may not solve either" in result.err
