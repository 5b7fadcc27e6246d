"""`--resolve`: the real solvers in the place of the matrix's prediction. They fetch metadata, and build nothing."""

from __future__ import annotations

import functools
import math
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from envdoctor.envfile.conda_solver import CondaSolver
from envdoctor.envfile.document import parse_requirements
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Verdict
from envdoctor.envfile.outgrown import Outgrown
from envdoctor.envfile.pin_search import PinSearch
from envdoctor.envfile.pip_solver import PipSolver
from envdoctor.envfile.solving import NOT_ASKED, Reach, Solved
from envdoctor.matrix import Matrix
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Evidence, Finding, Remedy
from envdoctor.model.location import Location
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Driver, NotChecked, Package, Snapshot
from envdoctor.model.versions import pair
from envdoctor.projects.judging import DOUBTED, NO_SOLUTION, Resolving, SolverFindings
from envdoctor.sources.declared import DEFAULTS, Forecast, pip_requirement
from envdoctor.sources.project.steps import CondaInstall, PipInstall

_BY_PIP = "uv found no solution from wheels; pip may find one by building, or on another Python"
_ON_DEFAULTS = "its channels lack a package; conda may find it on defaults, which it adds unless told not to"
_FIRST_WITH_A_STRICT_PIP = (3, 9)  # earlier ones often have a pip that only warns of a conflict
# A complaint that another Python or a source build may answer, or that was cut short.
_OF_THE_SETTING = re.compile(r"wheel|Python|python_|metadata|\.\.\.\)?$")


def resolving(matrix: Matrix, reach: Reach, say: Callable[[str], None], seconds: float = math.inf) -> Resolving:
    """A project is judged again for every patch, so uv's answers are kept from one judging to the next."""
    kept: dict[tuple[str | None, str | None], PipSolver] = {}

    say_once, deadline = functools.cache(say), time.monotonic() + seconds

    def solvers(machine: Snapshot) -> Solvers:
        pip = kept.setdefault(
            (machine.platform, machine.system.glibc),
            PipSolver(machine, matrix.catalog, reach, say_once, deadline=deadline),
        )
        return Solvers(machine, matrix, pip)

    return solvers


class Solvers(SolverFindings):
    def __init__(self, machine: Snapshot, matrix: Matrix, pip: PipSolver) -> None:
        reach, say = pip.reach, pip.say
        self.findings, self.remarks, self.gaps, self.has_left_conda_open = [], [], [], False
        self._matrix, self._catalog, self._say = matrix, matrix.catalog, say
        self._conda = CondaSolver(machine, matrix.catalog, reach, say)
        self._conda_in_build = CondaSolver(replace(machine, driver=Driver(state="no-card")), matrix.catalog, reach, say)
        self._pip = pip

    def conda(self, step: CondaInstall, forecast: Forecast) -> list[Package] | None:
        self._say(f"Solving {step.place}")
        solver = self._conda if step.sees_driver else self._conda_in_build
        if step.told_of:
            solver = replace(solver, snapshot=replace(solver.snapshot, driver=Driver(cuda=step.told_of)), _answers={})
        solved = solver.solve(forecast)
        may_be_on_defaults = solved.withdrawn and step.tool == "conda" and "nodefaults" not in step.channels
        self._note(solved, step.place, _ON_DEFAULTS if may_be_on_defaults and DEFAULTS not in step.channels else None)
        self.has_left_conda_open |= solved.status == "unverified"
        return solved.packages if solved.status == "solved" else None

    def pip(
        self, step: PipInstall, specs: Sequence[str], python: str, installed: Sequence[Package]
    ) -> list[Package] | None:
        self._say(f"Solving {step.place}")
        overrides = [each.without_tag() for word in step.overrides if (each := pip_requirement(word.text))]
        if overrides != list(self._pip.overrides):
            self._pip = replace(self._pip, overrides=overrides, _left_out=[])
        solved = self._pip.solve(specs, python, installed, None)
        if solved.conflict:
            solved = replace(solved, status="unsolvable", detail=solved.conflict)
        is_certain = pair(python) >= _FIRST_WITH_A_STRICT_PIP and not _OF_THE_SETTING.search(solved.detail)
        self._note(
            replace(solved, detail=solved.detail if solved.packages else f"for Python {python}, {solved.detail}"),
            step.place,
            None if is_certain and not solved.withdrawn else _BY_PIP,
        )
        named = {name_of(spec) for spec in specs if not re.search(r"[@/]", spec)}
        frameworks = {name for name in named if self._catalog.role_of(name) is Role.FRAMEWORK}
        # These have wheels for every Python of their day.
        for name in sorted({"numpy", *frameworks}.intersection(solved.left_out)):
            why = f"its {name} has no wheel for Python {python}; name the project's own in .python-version"
            self.gaps.append(NotChecked(f"what {step.place} installs", why, blocks_verdict=True))
        built = [each for each in solved.built if not self._catalog.identify(each.name)]
        return [*solved.packages, *built] if solved.packages else None

    def lifted(self, specs: Sequence[str], python: str, movable: Collection[str]) -> Mapping[str, str]:
        self._say("Looking for the pins that must follow")
        search = PinSearch(self._pip)
        return search.lifted(specs, python, movable, None) or search.past_a_conflict(specs, python)

    def first_wheel_after(self, pin: Requirement, earlier_python: str, python: str) -> str | None:
        return self._pip.first_wheel_after(pin, earlier_python, python)

    def outgrown(self, specs: Sequence[str], python: str, earlier: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
        self._say("Reading the packages' code for names that are gone")
        draft = Draft.of(parse_requirements("\n".join(specs)), InstallTarget(self._pip.snapshot.platform, python))
        draft.has_moved, draft.frameworks_before = True, dict(earlier)
        solved = self._pip.solve(specs, python, (), None)
        verdict = Verdict(self._catalog.classified(solved.packages))
        reader = Outgrown(
            draft, solved, verdict, (), (), self._pip, self._matrix, lambda _: NOT_ASKED, lambda _: Verdict()
        )
        return {fault.summary: fault.pins for fault in reader.faults()} if solved.packages else {}

    def _note(self, solved: Solved, place: Location, way_through: str | None) -> None:
        """`way_through` says how the install may work though the solver found no solution."""
        if solved.status == "unsolvable":
            self.findings.append(
                Finding(
                    Cause.PACKAGE_CONFLICT,
                    "warning" if way_through else "error",
                    "The solver finds no solution",
                    (Evidence("it says", solved.detail),),
                    (
                        Remedy(
                            "Loosen the pins that it names; `envdoctor env --base FILE` looks for the nearest that solve"
                        ),
                    ),
                    subject=NO_SOLUTION,
                    location=place,
                )
            )
            if way_through:
                self.gaps.append(NotChecked(f"whether {place} installs", way_through, blocks_verdict=True))
            return
        if solved.is_doubted:
            self.gaps.append(NotChecked(f"whether {place} solves", DOUBTED))
        for name in solved.for_old_pip:
            summary = f"The metadata of that {name} is refused by uv, and by pip from 24.1"
            cure = Remedy(f"Take a later {name}, or install with pip<24.1")
            self.findings.append(
                Finding(Cause.BUILD_SETUP, "warning", summary, (), (cure,), subject=name, location=place)
            )
        others = [name for name in solved.left_out if name not in solved.for_old_pip]
        left_out = f" Left out, as source or from an address: {', '.join(others)}." if others else ""
        label = "Verified" if solved.status == "solved" else "Unverified"
        self.remarks.append(f"{label}: {place}: {solved.detail}.{left_out}")
