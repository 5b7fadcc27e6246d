"""Raising the pins that keep a patched install from solving, each as little as will do."""

from __future__ import annotations

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.requirement import InstallTarget
from envdoctor.model.versions import pair
from envdoctor.projects.judging import NO_SOLUTION, Judged, SolverFindings
from envdoctor.projects.own_pins import held_at
from envdoctor.projects.rewriting import Rewriting, is_script
from envdoctor.sources.project.pip_lines import PipLines, applies, requirement_of, spec_of
from envdoctor.sources.project.steps import PipInstall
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


def follow_python(before: Judged, after: Judged, rewriting: Rewriting, matrix: Matrix) -> list[str]:
    """Moves the pins that have no wheel for the later Python which a patch calls for. Returns those that it wrote."""
    python = after.contents.python
    if not (python and before.contents.python) or pair(python) <= pair(before.contents.python):
        return []
    target, moved = InstallTarget(after.reading.platform, python), []
    steps = (step for step in after.setup.steps if isinstance(step, PipInstall))
    for line in (line for step in steps for line in (*step.lines, *step.constraints) if applies(line, target)):
        own = requirement_of(line)
        version = held_at(own) if own and "--hash" not in line.spec.text else None
        series = WheelPythons(own.name, matrix).next_series(version, python) if own and version else None
        needs_quotes = is_script(line.spec.place.file)
        if own and series and rewriting.respecify(line.spec, own.name, "", f"=={series}.*", needs_quotes):
            moved.append(f"{own.name} {series}")
    return list(dict.fromkeys(moved))
