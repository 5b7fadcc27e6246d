"""Solving a file's conda packages for its target, with whichever conda is installed."""

from __future__ import annotations

import json
import os
import re
import tempfile
import textwrap
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from envdoctor.envfile.solving import NOT_ASKED, SOLVE_SECONDS, Reach, Solved, failure, not_contacted, run_solver
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import normalise
from envdoctor.sources.declared import DEFAULTS, FORGE, Forecast, channel_name, with_their_cuda

_UNSOLVABLE = r"solver_problems|could not solve|not available from|unsatisfiable|nothing provides|does not exist"
# Only the first solve fetches an index. One that takes long after that is libmamba wording a failure, for many minutes.
_SHORT_SECONDS, _FIRST_SECONDS = 60, 100
_SECONDS_WITH_AN_INDEX = 30  # for a solve of Python alone
_MOST_SECONDS_IN_VAIN = 100
_Words = tuple[str, ...]
_DEAD_END = re.compile(r".*?(does not exist|is not installable|which conflicts)")
_NO_SUCH_LINE = re.compile(r"\s{0,4}[├└]─ ([\w.-]+) [^,]*does not exist")
_GIST_LETTERS = 300


def _gist(complaint: str) -> str:
    """libmamba draws a tree of all that it tried, in which the dead ends come late."""
    tree = complaint.split("\\n")
    named = dict.fromkeys(top[1] for line in tree if (top := re.match(r"\s{0,4}[├└]─ ([\w.-]+)", line)))
    lines = (" ".join(re.sub(r'[^ -~]|"', " ", line).split()) for line in tree)
    ends: dict[tuple[str, str], str] = {}  # one of a kind for each package, though it lists every build
    for end in filter(None, map(_DEAD_END.match, lines)):
        ends.setdefault((end[0].partition(" ")[0], end[1]), re.sub(r" =?\*(?![\w*])", "", end[0]))
    found = "; ".join(
        sorted(ends.values(), key=lambda end: ("does not exist" not in end, end.partition(" ")[0] not in named))
    )
    lead = f"among {', '.join(named)}: " if len(named) > 1 and found else ""
    return textwrap.shorten(lead + found, _GIST_LETTERS, placeholder=" ...")


@dataclass
class CondaSolver:
    snapshot: Snapshot
    catalog: Catalog
    reach: Reach
    say: Callable[[str], None]
    _seconds_in_vain: float = 0
    _answers: dict[tuple[_Words, _Words], Solved] = field(default_factory=dict)

    @property
    def has_failed_long(self) -> bool:
        return self._seconds_in_vain > _MOST_SECONDS_IN_VAIN

    def solve(self, forecast: Forecast) -> Solved:
        if self.reach is Reach.NOTHING:
            return NOT_ASKED
        specs = tuple(spec for spec in forecast.declaration.conda if not spec.startswith("-"))
        channels = tuple(channel for channel in forecast.declaration.channels if channel != "nodefaults")
        named = [*channels, *(spec.partition("::")[0] for spec in specs if "::" in spec)]
        others = [channel for channel in dict.fromkeys(named or [DEFAULTS]) if channel != FORGE]
        if self.reach is not Reach.DEFAULTS or not others:
            return self._solved(channels, specs)
        return self._on_forge_alone(forecast, specs, others)

    def _on_forge_alone(self, forecast: Forecast, specs: _Words, others: Sequence[str]) -> Solved:
        """A solution there is the file's own only if conda-forge is its first channel."""
        skipped = Solved("unverified", f"{'the channels ' if others[1:] else 'the channel '}{not_contacted(others)}")
        holders = {forecast.channel_of(profile) for profile in self.catalog.with_role(Role.FRAMEWORK)}
        if holders - {FORGE, None} or any("::" in spec and not spec.startswith(FORGE) for spec in specs):
            return skipped
        is_futile = self._seconds_in_vain >= _SHORT_SECONDS  # sooner than for a file's own channels
        if is_futile and ((FORGE,), specs) not in self._answers:
            return replace(
                skipped,
                detail=f"{skipped.detail}; conda-forge alone was not asked again, as earlier attempts took too long",
                is_doubted=True,
            )
        solved = self._solved((FORGE,), specs)
        if solved.status != "solved":
            why = "has no solution" if solved.status == "unsolvable" else "gave no answer"
            detail = f"{skipped.detail}; conda-forge alone {why} ({solved.detail})"
            return replace(solved, status="unverified", detail=detail, is_doubted=True)
        if [*map(channel_name, forecast.declaration.channels[:1])] == [FORGE]:
            return replace(solved, detail=f"{solved.detail}, on conda-forge alone")
        return replace(solved, status="unverified", detail=f"{skipped.detail}; conda-forge alone has a solution")

    def _solved(self, channels: _Words, specs: _Words) -> Solved:
        if (channels, specs) not in self._answers:
            is_first, started = not self._answers, time.monotonic()
            solved = self._first(channels, specs) if is_first else self._run(channels, specs, _SHORT_SECONDS)
            self._answers[channels, specs] = solved
            self._seconds_in_vain += 0 if is_first or solved.status == "solved" else time.monotonic() - started
        return self._answers[channels, specs]

    def _first(self, channels: _Words, specs: _Words) -> Solved:
        """A solve that cannot fail tells a slow index, which is worth waiting for, from a slow failure."""
        solved = self._run(channels, specs, _FIRST_SECONDS)
        started = time.monotonic()
        if not solved.is_late or self._run(channels, ("python",), SOLVE_SECONDS).is_late:
            return solved
        was_fetching = time.monotonic() - started > _SECONDS_WITH_AN_INDEX
        return self._run(channels, specs, _FIRST_SECONDS) if was_fetching else solved

    def _overrides(self, platform: str) -> dict[str, str]:
        has_no_driver = self.snapshot.driver and self.snapshot.driver.state == "no-card"
        cuda = "" if has_no_driver else self.snapshot.driver_cuda or "99"
        overrides = {"CONDA_OVERRIDE_CUDA": cuda, "CONDA_SUBDIR": platform}
        if not platform.startswith("linux"):
            return {**overrides, "CONDA_OVERRIDE_WIN": "10"}
        glibc = self.snapshot.system.glibc or "2.28"
        return {**overrides, "CONDA_OVERRIDE_GLIBC": glibc, "CONDA_OVERRIDE_LINUX": "5.15"}

    def _run(self, channels: _Words, specs: _Words, seconds: int) -> Solved:
        from envdoctor.sources.machine.conda import find_conda
        from envdoctor.sources.machine.host import Host

        solver = find_conda(Host())
        if not solver:
            return Solved("unverified", "no micromamba, mamba or conda was found")
        tool, platform = os.path.basename(solver), self.snapshot.platform or "linux-64"
        options = ["--override-channels", *(f"--channel={channel}" for channel in channels)] if channels else []
        options += ["--platform", platform] if "mamba" in tool else []
        with tempfile.TemporaryDirectory() as folder:
            command = [solver, "create", "-y", "--dry-run", "--json", "-p", os.path.join(folder, "env"), *options]
            ran = run_solver(tool, [*command, *specs], self.say, seconds, **self._overrides(platform))
        try:
            actions = json.loads(ran.output)["actions"]
            packages = [self._package(link) for link in actions["LINK"]]
        except (ValueError, KeyError, TypeError):
            found = re.search(r'"solver_problems": \[.*?\]\s*,?\n|"message": "Could not solve[^\n]*', ran.output, re.S)
            problems = found and re.sub(r'"(message|solver_problems)": |\\n|["\[\]]', " ", found[0])
            said = f"could not solve: {problems} {ran.errors}" if problems else ran.errors + ran.output
            failed = failure(tool, ran, said, _UNSOLVABLE)
            gist = _gist(found[0]) if found and failed.status == "unsolvable" else None
            if not (found and gist):
                return failed
            lacking = frozenset(
                normalise(end[1]) for line in found[0].split("\\n") if (end := _NO_SUCH_LINE.match(line))
            )
            return replace(failed, detail=f"{tool}: {gist}", withdrawn=lacking)
        # conda gives the dependencies only of what it would fetch.
        records = (*actions["LINK"], *actions.get("FETCH", ()))
        depends = {normalise(record["name"]): record["depends"] for record in records if record.get("depends")}
        detail = f"solved by {tool} for {platform}"
        return Solved("solved", detail, with_their_cuda(packages, self.catalog), depends=depends)

    def _package(self, link: dict[str, str]) -> Package:
        build = link.get("build_string") or link.get("build")
        return Package(self.catalog.from_conda(link["name"]), link["version"], installer="conda", build=build)
