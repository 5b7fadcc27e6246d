"""Raising the pins that keep a patched install from solving, each as little as will do."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog, is_nvidias
from envdoctor.model.requirement import InstallTarget, Requirement
from envdoctor.model.roles import Role
from envdoctor.model.versions import pair, short
from envdoctor.projects.judging import NO_SOLUTION, Judged, SolverFindings
from envdoctor.projects.own_pins import held_at
from envdoctor.projects.rewriting import Rewriting, is_script
from envdoctor.sources.project.pip_lines import PipLines, applies, requirement_of, spec_of
from envdoctor.sources.project.steps import PipInstall
from envdoctor.sources.project.words import Word
from envdoctor.sources.wheel_pythons import WheelPythons


def lift_pins(judged: Judged, solver: SolverFindings, rewriting: Rewriting, catalog: Catalog) -> list[str]:
    """Returns the new pins, or none if not all could be written."""
    places = {finding.location for finding in judged.report.findings if finding.subject == NO_SOLUTION}
    target, raised = InstallTarget(judged.reading.platform, judged.contents.python), []
    for step in (step for step in judged.setup.steps if isinstance(step, PipInstall) and step.place in places):
        named = PipLines(step, target, catalog, reads_all=True).by_name
        specs = [spec_of(own.without_tag()) for line, own in named.values() if ".whl" not in line.spec.text]
        movable = [name for name in named if not catalog.identify(name)]
        for name, version in solver.lifted(specs, target.python or "", movable).items():
            if not rewriting.respecify(named[name][0].spec, name, "", f"=={version}"):
                return []
            raised.append(f"{name} {version}")
    return raised


def _pins_on_a_later_python(before: Judged, after: Judged) -> Iterator[tuple[Word, Requirement, str]]:
    """Each with the release or series that it is held at."""
    python = after.contents.python
    if not (python and before.contents.python) or pair(python) <= pair(before.contents.python):
        return
    target = InstallTarget(after.reading.platform, python)
    steps = (step for step in after.setup.steps if isinstance(step, PipInstall))
    for line in (line for step in steps for line in (*step.lines, *step.constraints) if applies(line, target)):
        own = requirement_of(line)
        if own and "--hash" not in line.spec.text and (version := held_at(own)):
            yield line.spec, own, version


def _is_unlisted(name: str, matrix: Matrix) -> bool:
    """Only an index can tell which Pythons it has wheels for."""
    return not (WheelPythons(name, matrix).is_compiled or matrix.catalog.identify(name) or is_nvidias(name))


def follow_python(
    before: Judged, after: Judged, rewriting: Rewriting, matrix: Matrix, solver: SolverFindings | None
) -> list[str]:
    """Moves the pins that have no wheel for the later Python which a patch calls for. Returns those that it wrote."""
    earlier, python, moved = short(before.contents.python), short(after.contents.python), []
    for word, own, version in _pins_on_a_later_python(before, after):
        release = WheelPythons(own.name, matrix).next_series(version, python)
        specifier = f"=={release}.*"
        package = after.report.facts.named(own.name)
        is_for_the_cpu = package and package.role is not Role.COMPANION and package.gpu_build is False
        if not release and solver and (_is_unlisted(own.name, matrix) or is_for_the_cpu):
            release = solver.first_wheel_after(own, earlier, python)
            specifier = f"=={release}"
        needs_quotes = "*" in specifier and is_script(word.place.file)
        if release and rewriting.respecify(word, own.name, "", specifier, needs_quotes):
            moved.append(f"{own.name} {release}")
    return list(dict.fromkeys(moved))


def unseen_on_a_later_python(before: Judged, after: Judged, matrix: Matrix) -> list[str]:
    pins = _pins_on_a_later_python(before, after)
    return list(dict.fromkeys(own.name for _, own, _ in pins if _is_unlisted(own.name, matrix)))
