"""Helpers that no line holds, and whose newest release breaks a framework. Only a solver sees what else caps them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from envdoctor.matrix import Matrix
from envdoctor.matrix.rows import Dependencies, KnownBug
from envdoctor.model.causes import Cause
from envdoctor.model.requirement import InstallTarget, name_of, satisfies
from envdoctor.model.snapshot import NotChecked
from envdoctor.sources.project.bounds import Bounds
from envdoctor.sources.project.contents import Contents
from envdoctor.sources.project.pip_lines import requirement_of
from envdoctor.sources.project.steps import PipInstall, Step
from envdoctor.sources.wheel_pythons import WheelPythons

_LATER_THAN_ANY = "999"


def drifting_helpers(contents: Contents, steps: Sequence[Step], matrix: Matrix) -> Iterator[NotChecked]:
    lines = [line for step in steps if isinstance(step, PipInstall) for line in (*step.lines, *step.constraints)]
    bounds = Bounds(matrix.rows(Dependencies), (), InstallTarget(python=contents.python))
    for bug in filter(_needs_only_a_helper, matrix.known_bugs(matrix.catalog.profiles_of(contents.packages))):
        ((helper, broken),), held = bug.beside.items(), contents.held.get(bug.package or "")
        is_settled = helper in contents.held and contents.held[helper].package.version
        if not held or is_settled or not isinstance(held.step, PipInstall) or helper in contents.conda_specs:
            continue
        if not satisfies(held.package.version, bug.versions or ""):
            continue
        asks = [own for line in lines if name_of(line.spec.text) == helper and (own := requirement_of(line))]
        asks += bounds.asked(held.package.name, held.package.version, of=helper)
        newest = _newest(helper, contents.python, matrix)
        if asks and satisfies(newest, broken) and all(ask.accepts(newest) for ask in asks):
            yield NotChecked(f"which {helper} it gets", f"{bug.summary}; a line `{bug.pins[0]}` rules that out")


def _needs_only_a_helper(bug: KnownBug) -> bool:
    conditions = (bug.cuda, bug.cudnn, bug.driver, bug.cc, bug.card, bug.python, bug.os, bug.without)
    return bug.cause is Cause.PACKAGE_MISMATCH and len(bug.beside) == 1 and bool(bug.pins) and not any(conditions)


def _newest(helper: str, python: str | None, matrix: Matrix) -> str:
    series = WheelPythons(helper, matrix).series_for(python)
    return series[-1] if series else _LATER_THAN_ANY
