"""A job does the same under `run` as it does alone. Each test runs both ways.

Every process here ends by itself within 20 seconds, and signals go only to a session that the test made.
"""

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.helpers import linux_only

RUN = [sys.executable, "-m", "envdoctor", "run", "--no-check", "--"]
TAKE_TERMINAL = (
    "import fcntl, os, sys, termios; fcntl.ioctl(1, termios.TIOCSCTTY, 0); os.execv(sys.executable, sys.argv[1:])"
)
COUNTS_SIGNALS = """
import os, signal, sys, time
seen, deadline = [], time.monotonic() + 15
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1):
    signal.signal(number, lambda *_: seen.append(1))
print(os.getpid(), flush=True)
while not seen and time.monotonic() < deadline: time.sleep(0.05)
time.sleep(1); print('saved', flush=True); sys.exit(40 + len(seen))
"""
# It talks, or keeps quiet, until the test has seen the job end.
CHILD = """
import os, sys, time
deadline = time.monotonic() + 18
while not os.path.exists('job-ended') and time.monotonic() < deadline:
    if sys.argv[1] == 'talkative': print('tick', flush=True)
    time.sleep(0.05)
print('outlived' if os.path.exists('job-ended') else 'was waited for', flush=True)
"""
LEAVES_A_CHILD = f"""
import subprocess, sys, time
subprocess.Popen([sys.executable, '-c', {CHILD!r}, sys.argv[1]], stdout=sys.stdout)
time.sleep(0.3); print('last', flush=True)
"""


@pytest.fixture(params=[[], RUN], ids=["alone", "under run"])
def python(request):
    return [*request.param, sys.executable, "-c"]


def heed_signals():
    """These tests may themselves run under nohup, or in a shell's background."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def session(command, on_terminal):
    """The command in a session of its own, and the descriptor that its output is read from."""
    ours, theirs = os.openpty() if on_terminal else os.pipe()
    prefix = [sys.executable, "-c", TAKE_TERMINAL] if on_terminal else []
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([*prefix, *command], **streams, start_new_session=True, preexec_fn=heed_signals) as leader:
        os.close(theirs)
        yield leader, ours
    os.close(ours)


def send(leader, number, to_group):
    assert os.getsid(leader.pid) == os.getpgid(leader.pid) == leader.pid != os.getpgrp()
    (os.killpg if to_group else os.kill)(leader.pid, number)


def read(descriptor, until=None):
    """Up to a text, or else to the end."""
    said, deadline = b"", time.monotonic() + 30
    with contextlib.suppress(OSError):  # a terminal ends with EIO
        while not (until and until in said) and time.monotonic() < deadline:
            if select.select([descriptor], [], [], 1)[0]:
                if not (more := os.read(descriptor, 4096)):
                    break
                said += more
    return said


@linux_only
@pytest.mark.parametrize("on_terminal", [False, True])
@pytest.mark.parametrize("to_group", [False, True])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1"])
def test_a_signal_arrives_once(python, name, to_group, on_terminal):
    with session([*python, COUNTS_SIGNALS], on_terminal) as (leader, output):
        read(output, until=b"\n")
        send(leader, getattr(signal, name), to_group)
        assert b"saved" in read(output)
    assert leader.returncode == 41


@linux_only
def test_ctrl_c_reaches_a_job_that_leads_its_own_group(python):
    """As `timeout` does."""
    code = f"import os\nif os.getpgrp() != os.getpid(): os.setpgid(0, 0)\n{COUNTS_SIGNALS}"
    with session([*python, code], on_terminal=True) as (leader, output):
        read(output, until=b"\n")
        os.write(output, b"\x03")
    assert leader.returncode == 41


@linux_only
@pytest.mark.parametrize("to_group", [False, True])
def test_a_kill_leaves_nothing_running(python, to_group):
    with session([*python, COUNTS_SIGNALS], on_terminal=False) as (leader, output):
        job = psutil.Process(int(read(output, until=b"\n")))
        send(leader, signal.SIGKILL, to_group)
    with contextlib.suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 8
        while job.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.mark.parametrize("manner", ["quiet", "talkative"])
def test_a_background_child_outlives_the_job_on_a_pipe(python, manner):
    with subprocess.Popen([*python, LEAVES_A_CHILD, manner], stdout=subprocess.PIPE) as job:
        assert job.wait() == 0
        Path("job-ended").touch()
        words = job.stdout.read().replace(b"tick", b"").split()
    assert words == [b"last", b"outlived"]


@linux_only
@pytest.mark.parametrize("manner", ["quiet", "talkative"])
def test_a_background_child_outlives_the_job_on_a_terminal(python, manner):
    ours, theirs = os.openpty()
    status = subprocess.call([*python, LEAVES_A_CHILD, manner], stdout=theirs, stderr=theirs, start_new_session=True)
    os.close(theirs)
    Path("job-ended").touch()
    assert (status, read(ours).replace(b"tick", b"").split()) == (0, [b"last", b"outlived"])
    os.close(ours)


@linux_only
@pytest.mark.parametrize("redirection", [">/dev/full", ">&-", ">limited"])
def test_the_job_meets_a_failing_output_itself(python, redirection):
    code = "import os\ntry:\n    for _ in range(100): os.write(1, bytes(1000))\nexcept OSError: os._exit(9)"
    script = f'ulimit -f 20; exec "$@" {redirection}'
    assert subprocess.run(["sh", "-c", script, "sh", *python, code], timeout=60).returncode == 9


@linux_only
def test_the_job_learns_that_its_reader_has_gone(python):
    code = "import os, time\ntry:\n    for _ in range(300): os.write(1, b'x'); time.sleep(0.05)\nexcept OSError: os._exit(9)"
    with subprocess.Popen([*python, code], stdout=subprocess.PIPE) as job:
        job.stdout.read(1)
        job.stdout.close()
    assert job.returncode == 9


@linux_only
def test_output_that_we_could_not_relay_is_never_a_success():
    """As on a system without /proc."""
    code = (
        "import sys, envdoctor.cli, envdoctor.watch.outlets as outlets\n"
        "outlets._opened_for_reading = lambda _: open('absent')\n"
        "sys.exit(envdoctor.cli.main(['run', '--no-check', '--', 'seq', '3000']))"
    )
    command = ["sh", "-c", 'ulimit -f 2; exec "$@" >limited', "sh", sys.executable, "-B", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode != 0 and "cannot write the job's output: File too large" in done.stderr


def test_a_slow_reader_gets_every_byte(python):
    code = "import sys; sys.stdout.buffer.write(bytes(range(256)) * 1000)"
    with subprocess.Popen([*python, code], stdout=subprocess.PIPE) as job:
        got = b""
        while more := job.stdout.read(20_000):
            got += more
            time.sleep(0.1)
    assert got == bytes(range(256)) * 1000


def test_output_sent_to_a_file_is_diagnosed_without_what_was_there_before():
    Path("log").write_text("RuntimeError: CUDA out of memory.\n")
    code = "print('CUDA error: the launch timed out and was terminated'); raise SystemExit(5)"
    with open("log", "ab") as log:
        done = subprocess.run([*RUN, sys.executable, "-c", code], stdout=log, stderr=subprocess.PIPE, timeout=300)
    assert done.returncode == 5 and b"[watchdog-timeout]" in done.stderr and b"out-of-memory" not in done.stderr
    assert len(Path("log").read_text().splitlines()) == 2


@linux_only
def test_a_signal_arrives_though_the_system_hands_it_to_another_thread(python):
    with session([*python, COUNTS_SIGNALS], on_terminal=False) as (leader, output):
        read(output, until=b"\n")
        time.sleep(0.5)  # until the main thread waits for the job
        os.kill(max(thread.id for thread in psutil.Process(leader.pid).threads()), signal.SIGTERM)
        assert b"saved" in read(output)
    assert leader.returncode == 41
