"""Lines of the user's that a move leaves as they are written, and still harms."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.leftovers import is_part_of_cuda
from envdoctor.envfile.pinning import GOES_WITH_THE_OTHERS
from envdoctor.envfile.pip_solver import PipSolver
from envdoctor.envfile.solving import NOT_ASKED, Solved
from envdoctor.matrix import Matrix
from envdoctor.matrix.rows import Dependencies
from envdoctor.model.requirement import Requirement
from envdoctor.model.versions import major, pair, short
from envdoctor.sources.project.bounds import Bounds
from envdoctor.sources.wheel_pythons import WheelPythons


def fallen_back(draft: Draft, pip: Solved | None) -> Iterator[Fault]:
    """To solve beside the new framework, pip takes an open line back as far as it must, even to an empty release."""
    now = {package.name: package.version for package in pip.packages} if pip else {}
    built = {each.name for each in pip.built} if pip and not pip.conflict else set()
    for entry in draft.live(Section.PIP) if now and draft.has_moved else ():
        before = draft.solved_before.get(entry.name)
        if not before or entry.is_ours or not pip:
            continue
        is_placeholder = entry.name in now and pair(now[entry.name]) == (0, 0) < pair(before)
        if is_placeholder or (entry.name in pip.left_out and entry.name not in built):
            yield Fault(f"{entry.name} {before} does not go with the new lines, and pip has no later wheel that does")


def note_frameworks_set_back(draft: Draft, pip: Solved | None, verdict: Verdict) -> None:
    """The NVIDIA wheels that a moved framework pins can hold another, whose line is open, far below its release."""
    for package in verdict.frameworks if pip and pip.packages and draft.has_moved else ():
        before, lines = draft.solved_before.get(package.name), draft.named(package.name, Section.PIP)
        is_left_to_pip = any(not entry.is_ours or entry.why == GOES_WITH_THE_OTHERS for entry in lines)
        others = {each.family for each in verdict.frameworks} & draft.frameworks_before.keys() - {package.family}
        if before and others and is_left_to_pip and pair(package.version) < pair(before):
            summary = f"{package.name} goes back to {package.version}, where the file would get {before}"
            verdict.warnings.append(f"{summary}.")
            verdict.flawed |= dict.fromkeys(others, summary)


def given_up_flavours(draft: Draft, pip: Solved | None, matrix: Matrix) -> Iterator[Fault]:
    """The solver sees only wheels. For a flavour that another package asks for, pip would take the last release."""
    for package in pip.packages if pip else ():
        profile = matrix.catalog.identify(package.name)
        last = profile.packaging.last_releases.get(package.name) if profile else None
        if last and last != package.version and not draft.named(package.name, Section.PIP):
            summary = f"another package asks for {package.name}, whose last release, {last}, does not install"
            yield Fault(summary, pins=(f"{package.name}=={package.version}",), section=Section.PIP)


def without_a_build_for_python(draft: Draft, conda: Solved | None, pip: PipSolver, matrix: Matrix) -> Iterator[Fault]:
    """Where no solver tells, conda is taken to have builds for the Pythons that the wheels are for."""
    python = draft.target.python
    if not (conda and not conda.packages and draft.earlier_python and python):
        return
    for entry in draft.live(Section.CONDA):
        series = short(entry.requirement.series) if entry.requirement else ""
        if "." not in series or entry.is_for_any_python:
            continue
        listed = WheelPythons(entry.name, matrix)
        later = listed.next_series(series, python)
        is_gpu_side = matrix.catalog.identify(entry.name) or is_part_of_cuda(entry.name)
        is_not_pips = entry.name.startswith("python") or "py" not in (entry.build_as_written or "py")
        if entry.requirement and not (listed.is_compiled or is_gpu_side or is_not_pips):
            later = pip.first_wheel_after(entry.requirement, draft.earlier_python, python)
        if later:
            pin = f"{entry.name}>={later},<{major(later) + 1}"
            yield Fault(f"{entry.name} {series} has no build for Python {python}", pins=(pin,), stands_alone=True)


def without_a_wheel_for_python(draft: Draft, pip: Solved | None, matrix: Matrix) -> Iterator[Fault]:
    """Where uv is not asked, the matrix still knows of common packages."""
    python = draft.target.python
    for entry in draft.live(Section.PIP) if pip is NOT_ASKED and draft.earlier_python else ():
        series = entry.requirement.series if entry.requirement else None
        if series and python and (later := WheelPythons(entry.name, matrix).next_series(series, python)):
            yield Fault(f"{entry.name} {series} has no wheel for Python {python}", pins=(f"{entry.name}=={later}.*",))


def pythons_of_pins(draft: Draft, matrix: Matrix) -> Iterator[Requirement]:
    """The Pythons that the file's pins on common scientific packages were built for."""
    bounds = Bounds(matrix.rows(Dependencies), (), draft.target)
    for entry in draft.live():
        series = entry.requirement.series if entry.requirement else None
        yield from bounds.asked(entry.name, short(series), of="python")
