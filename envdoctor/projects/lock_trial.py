"""`--resolve` for the advice on a lock file: whether its manifest's other lines admit the release that is advised."""

from __future__ import annotations

import os
from dataclasses import replace

from envdoctor.files import InputError
from envdoctor.model.findings import Change, Finding, Remedy
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.projects.judging import NO_SOLUTION, Examiner, Judged
from envdoctor.projects.own_pins import asked_by
from envdoctor.sources.project.discovery import Found
from envdoctor.sources.project.kinds import Kind
from envdoctor.sources.project.markers import admitted_pythons, nearest_python
from envdoctor.sources.project.pip_lines import PipLines, spec_of
from envdoctor.sources.project.steps import PipInstall
from envdoctor.sources.project.tree import Tree, folder_of, root_of, tidy

LOCKED_BY = {"uv.lock": "uv", "poetry.lock": "poetry"}


def manifest_of(path: str) -> str | None:
    return tidy(folder_of(path), "pyproject.toml") if os.path.basename(path) in LOCKED_BY else None


def _install_of(manifest: str, judged: Judged, examiner: Examiner) -> tuple[PipInstall, str] | None:
    """With a Python that the manifest admits."""
    try:
        setups = examiner.read(Found(manifest, Kind.PYPROJECT), Tree(root_of(manifest))).setups
    except InputError:
        return None
    setups = [each for each in setups if each.variant == judged.setup.variant] or setups[:1]
    wish = judged.contents.python or judged.report.facts.python_version
    steps = ((step, setup) for setup in setups for step in setup.steps if isinstance(step, PipInstall))
    return next(((step, nearest_python(admitted_pythons(setup.pythons), wish)) for step, setup in steps), None)


def _complaint(change: Change, step: PipInstall, python: str, judged: Judged, examiner: Examiner) -> str | None:
    """The lines that the tool's commands move along are left open."""
    assert examiner.resolver is not None
    catalog = examiner.matrix.catalog
    pins = [Requirement.parse(pin).without_tag() for pin in change.install]
    moving = {*map(name_of, (*change.install, *change.remove)), *asked_by(pins, python, examiner.matrix)}
    moving |= {profile.name for profile in catalog if profile.identity.built_on in moving}
    lines = PipLines(step, InstallTarget(judged.reading.platform, python), catalog, reads_all=True).by_name
    kept = (own for name, (line, own) in lines.items() if name not in moving and "@" not in line.spec.text)
    solver = examiner.resolver(judged.report.facts)
    solver.pip(step, [spec_of(each.without_tag()) for each in (*pins, *kept)], python, ())
    return next((each.evidence[0].value for each in solver.findings if each.subject == NO_SOLUTION), None)


def solvable_first(finding: Finding, judged: Judged, examiner: Examiner) -> Finding:
    manifest = manifest_of(finding.location.file) if finding.location and examiner.resolver else None
    install = _install_of(manifest, judged, examiner) if manifest else None
    if install is None:
        return finding
    passed, refused = list[Remedy](), list[Remedy]()
    for remedy in finding.remedies:
        is_an_install = remedy.change and remedy.change.kind == "pip" and remedy.change.install
        if remedy.change and is_an_install and (why := _complaint(remedy.change, *install, judged, examiner)):
            refused.append(Remedy(f"{remedy.summary}, once the manifest's other lines allow it ({why})"))
        else:
            passed.append(remedy)
    return replace(finding, remedies=(*passed, *refused))
