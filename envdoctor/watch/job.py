"""Starting the job and waiting for it."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from envdoctor.files import InputError, reason
from envdoctor.watch.outlets import Direct, open_outlets
from envdoctor.watch.relay import Relay
from envdoctor.watch.sampler import Sampler
from envdoctor.watch.signals import Forwarder, end_with_us


@dataclass
class Finished:
    status: int  # as a shell reports it: 128 plus the signal, for a job that one ended
    interrupted: bool
    output: list[bytes]
    sampler: Sampler
    lost_output: str | None  # why some of it could not be passed on


def find_program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise InputError(f"cannot run {name}: {'it is not executable' if os.path.exists(name) else 'command not found'}")


def _start(command: Sequence[str], outlets: Sequence[Direct | Relay]) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            command,
            executable=find_program(command[0]) if sys.platform == "win32" else None,
            stdout=outlets[0].job_end,
            stderr=outlets[-1].job_end,
            close_fds=sys.platform == "win32",
            preexec_fn=end_with_us(),
        )
    except OSError as error:
        raise InputError(f"cannot run {command[0]}: {reason(error)}") from None


def _wait_for(job: subprocess.Popen[bytes]) -> int:
    """In short waits, since a signal that the system hands to another thread does not end a long one."""
    waiter = threading.Thread(target=job.wait, daemon=True)  # `wait` with a timeout would poll
    with contextlib.suppress(RuntimeError):  # a limit on threads
        waiter.start()
    while waiter.is_alive():
        waiter.join(timeout=1)
    return job.wait()


def run_job(command: Sequence[str]) -> Finished:
    outlets, sampler = open_outlets(), Sampler()
    relays = [outlet for outlet in outlets if isinstance(outlet, Relay)]
    if sys.platform != "win32":
        signal.signal(signal.SIGWINCH, lambda *_: [relay.resize() for relay in relays])  # type: ignore[func-returns-value]
    signals = Forwarder()
    try:
        job = _start(command, outlets)
        signals.start(job)
        for relay in relays:
            relay.start()
        with contextlib.suppress(Exception):
            sampler.start(job.pid)
        status = _wait_for(job)
        with contextlib.suppress(Exception):
            sampler.stop()
    finally:
        signals.stop()
    output = [outlet.finish() for outlet in outlets]
    lost_its_reader = sys.platform != "win32" and status == -signal.SIGPIPE  # as before `head`, which is no fault
    return Finished(
        status=128 - status if status < 0 else status,
        interrupted=signals.interrupted or lost_its_reader,
        output=list(dict.fromkeys(output)),  # both streams may be one file
        sampler=sampler,
        lost_output=next((reason(relay.failure) for relay in relays if relay.failure), None),
    )
