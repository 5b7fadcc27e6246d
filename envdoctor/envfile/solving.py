"""What the two solvers have in common: where they may reach, how they are run, and what they answer."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import textwrap
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Literal

from envdoctor.model.requirement import Requirement
from envdoctor.model.snapshot import Package

if TYPE_CHECKING:
    from envdoctor.envfile.hidden_imports import HiddenImports
    from envdoctor.sources.machine.host import Ran

SOLVE_SECONDS = 600
PATIENCE_SECONDS = 20.0
_GLANCE_SECONDS = 0.1
_SECONDS_TO_END = 5.0
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]
_UNREACHABLE = re.compile(
    r"could not resolve|resolve host|dns error|failed to (fetch|connect|download|lookup)|connection (refused|reset|error)|timed? ?out"
    r"|Condahttperror|UnavailableInvalidChannel|download error|not loaded|connect to|could not download|unable to retrieve|multi-download|network|ssl|proxy|\b40[13]\b",
    re.I,
)


class Reach(Enum):
    NOTHING = "no solver is run"
    DEFAULTS = "conda-forge and pip's default index"
    NOT_OWN_INDEXES = "whatever the file names, but for a framework's own index"
    ALL = "whatever the file names"


@dataclass
class Solved:
    status: Literal["solved", "unsolvable", "unverified"]
    detail: str
    packages: list[Package] = field(default_factory=list)  # an unverified answer may still have some
    blamed: frozenset[str] = frozenset()  # the words of the solver's complaint, as package names
    withdrawn: frozenset[str] = frozenset()  # packages whose pinned release the index does not have
    left_out: tuple[str, ...] = ()  # lines and dependencies that the solver was not asked about
    for_old_pip: tuple[str, ...] = ()  # those among them whose metadata only an earlier pip takes
    sources: tuple[str, ...] = ()  # those among them that come as source, each with the releases that were asked for
    built: tuple[Package, ...] = ()  # the releases that pip takes of those, where the index told
    by_cython: tuple[Package, ...] = ()  # those among them that Cython compiles
    hidden: dict[str, HiddenImports] = field(default_factory=dict)  # for those whose build lacks a module
    conflict: str | None = None  # what these ask for could not be solved with the rest
    askers: tuple[str, ...] = ()  # those whose needs are in that conflict
    last_wheels: dict[str, str] = field(default_factory=dict)  # of open lines whose newest release must be compiled
    absent: tuple[str, ...] = ()  # lines that the index has no release for, and without which the rest was solved
    is_late: bool = False  # the solver did not answer in time
    is_doubted: bool = False  # only some of its channels were asked, and those gave no solution
    oddity: str | None = None  # something that was asked for, and that the solution lacks
    depends: dict[str, list[str]] = field(default_factory=dict)  # of each of conda's packages, as it writes them

    def needs_of(self, name: str, leaves: Collection[str] = ()) -> list[Requirement]:
        """What a package and all that it brings ask for, but not what `leaves` do."""
        needs: list[Requirement] = []
        waiting, seen = [name], {name, *leaves}
        while waiting:
            asked = list(filter(None, map(Requirement.parse_or_none, self.depends.get(waiting.pop(), ()))))
            needs += asked
            waiting += {each.name for each in asked} - seen
            seen.update(waiting)
        return needs


NOT_ASKED = Solved("unverified", "--no-verify was given")


def not_contacted(places: Sequence[str]) -> str:
    return f"{', '.join(places)} {'were' if places[1:] else 'was'} not contacted"


def failure(tool: str, ran: Ran, said: str, unsolvable: str) -> Solved:
    """Only a solver's own word that there is no solution counts as one; anything else leaves the question open."""
    text = " ".join(re.sub(r"[^ -~\n]|https?://\S+", " ", said).split())
    without_names = re.sub(r"\S*(ssl|network|proxy|timeout)\S*|\S*\d[.=]\S*", "", text)
    if re.search(unsolvable, text, re.I) and not _UNREACHABLE.search(without_names):
        shortened = textwrap.shorten(text, 400, placeholder=" ...").rstrip(" ,")
        names = re.findall(r"(?<![\w.-])([a-z_][\w.-]*)(?:\[[\w,-]*\])? ?(?:[<>=~!]|was not found|\d)", text.lower())
        return Solved("unsolvable", f"{tool}: {shortened}", blamed=frozenset(re.sub(r"[-_.]+", "-", n) for n in names))
    if _UNREACHABLE.search(text):
        return Solved("unverified", f"{tool} could not reach an index")
    why = f"failed: {text[:200]}" if text else ran.problem
    return Solved("unverified", f"{tool} {why}", is_late=ran.timed_out)


def run_solver(
    tool: str, command: Sequence[str], say: Callable[[str], None], seconds: int = SOLVE_SECONDS, **variables: str
) -> Ran:
    from envdoctor.sources.machine.host import Host

    host, answer = Host(), Future["Ran"]()

    def solve() -> None:
        try:
            answer.set_result(host.run(command, seconds, **variables))
        except BaseException as error:
            answer.set_exception(error)

    # In a thread, which no signal interrupts between starting the solver and taking note of it.
    with _exiting_on_a_signal():
        try:
            try:
                threading.Thread(target=solve, daemon=True).start()
            except RuntimeError:  # a limit on threads
                solve()
            return _awaited(answer, os.path.basename(tool), say)
        finally:
            deadline = time.monotonic() + _SECONDS_TO_END
            while not answer.done() and time.monotonic() < deadline:
                host.stop_children()
                wait([answer], _GLANCE_SECONDS)


@contextlib.contextmanager
def _exiting_on_a_signal() -> Iterator[None]:
    """The solver has a session of its own, so a signal must become an exception for us to end it."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    is_ours = threading.current_thread() is threading.main_thread()
    numbers = [number for number in _ENDING_SIGNALS if is_ours and signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _awaited(answer: Future[Ran], tool: str, say: Callable[[str], None]) -> Ran:
    """In short waits, since Windows lets no Ctrl-C into a long one."""
    started, next_word = time.monotonic(), PATIENCE_SECONDS
    while not wait([answer], _GLANCE_SECONDS).done:
        if time.monotonic() - started >= next_word:
            reason = "it may be fetching an index, trying many releases, or waiting for another installer's lock"
            say(f"  still waiting for {tool} after {next_word:.0f} s: {reason}")
            next_word *= 2
    return answer.result()
