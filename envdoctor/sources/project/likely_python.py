"""The Python to assume for a pip install whose files name none."""

from __future__ import annotations

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.rows import Dependencies
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.versions import numbers, within
from envdoctor.sources.declared import python_span
from envdoctor.sources.project import wheels
from envdoctor.sources.project.bounds import Bounds
from envdoctor.sources.project.markers import admitted_pythons, nearest_python
from envdoctor.sources.project.pip_lines import requirement_of
from envdoctor.sources.project.steps import PipInstall
from envdoctor.sources.releases import settled, tie_of


def likely_python(step: PipInstall, platform: str, pythons: str, wish: str | None, matrix: Matrix) -> str:
    """Where the files name none: one that their wheels and their pins are for."""
    candidates, catalog = admitted_pythons(pythons), matrix.catalog
    bounds = Bounds(matrix.rows(Dependencies), step.lines, InstallTarget(platform))
    for line in step.lines:
        wheel, profile = wheels.wheel_in(line.spec.text), catalog.identify(name_of(line.spec.text))
        if wheel and wheels.is_for(wheel, platform):
            candidates = [each for each in candidates if each == wheels.python_of(wheel)] or candidates
        elif profile and "python" not in line.spec.text.partition(";")[2]:
            spans = _pythons_of(profile, requirement_of(line), catalog) or _pythons_held_back(profile, bounds)
            candidates = [each for each in candidates if any(within(each, span) for span in spans)] or candidates
    for ask in bounds.pythons():
        candidates = list(filter(ask.accepts, candidates)) or candidates
    return nearest_python(candidates, wish)


def _pythons_of(profile: PackageProfile, requirement: Requirement | None, catalog: Catalog) -> list[str]:
    """Those of the framework's release that a pin or a cap leads to, by itself or by its tie. A cap admits older ones too."""
    version = settled(requirement) if requirement else None
    if profile.role is Role.FRAMEWORK:
        spans = python_span(profile, version, requirement.extras if requirement else ())
        is_only_a_cap = requirement and not requirement.series
        return [f"-{span.rpartition('-')[2]}" for span in spans] if is_only_a_cap else spans
    framework, tie = catalog.identify(profile.identity.built_on or ""), version and tie_of(profile, version)
    return python_span(framework, tie.asks[2:]) if framework and tie and tie.asks.startswith("==") else []


def _pythons_held_back(profile: PackageProfile, bounds: Bounds) -> list[str]:
    """Those of the newest release of an open framework that the other lines admit, unless that is its newest of all."""
    pins = {build.pin for build in profile.builds(None) if build.pin and profile.is_main_framework}
    listed = [pin for pin in sorted(pins, key=numbers, reverse=True) if bounds.asked(profile.name, pin)]
    newest = next((pin for pin in listed if bounds.admit(profile.name, pin)), None)
    return python_span(profile, newest) if newest and newest != listed[0] else []
