"""Lines of one install that no solver could satisfy together. The rules see only what the last step leaves."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from envdoctor.matrix import Matrix
from envdoctor.matrix.rows import Dependencies
from envdoctor.model.requirement import InstallTarget, Requirement
from envdoctor.model.roles import Role
from envdoctor.model.versions import public, within
from envdoctor.projects.judging import Judged
from envdoctor.projects.own_pins import held_at
from envdoctor.sources.declared import python_span
from envdoctor.sources.project.bounds import Bounds
from envdoctor.sources.project.pip_lines import PipLines
from envdoctor.sources.project.steps import PipInstall
from envdoctor.sources.releases import tie_of

_MOST_ASKS = 10  # of one package, since they are compared in pairs


def contradicted(judged: Judged, matrix: Matrix) -> set[tuple[str, str]]:
    """Each variant of its file, with the name of a package that one of its steps cannot install."""
    target = InstallTarget(judged.reading.platform, judged.contents.python)
    return {
        (setup.variant, name)
        for setup in judged.reading.setups
        for step in setup.steps
        if isinstance(step, PipInstall) and step.with_dependencies
        for name in _in_step(PipLines(step, target, matrix.catalog, reads_all=True), matrix)
    }


def pinned_twice(judged: Judged, matrix: Matrix) -> set[str]:
    """The frameworks that two steps pin differently. What the first brought for its release stays behind."""
    target, releases = InstallTarget(judged.reading.platform, judged.contents.python), dict[str, set[str | None]]()
    for step in (step for step in judged.setup.steps if isinstance(step, PipInstall)):
        for name, (_, own) in PipLines(step, target, matrix.catalog).by_name.items():
            if own.exact and matrix.catalog.role_of(name) is Role.FRAMEWORK:
                releases.setdefault(name, set()).add(public(own.exact))
    return {name for name, pins in releases.items() if len(pins) > 1}


def _in_step(install: PipLines, matrix: Matrix) -> Iterator[str]:
    asked: dict[str, list[Requirement]] = {}
    catalog, bounds = matrix.catalog, Bounds(matrix.rows(Dependencies), (), install.target)
    for own in (own.without_tag() for _, own in install.lines if own and own.specifier):
        profile = catalog.identify(own.name)
        asked.setdefault(own.name, []).append(own)
        if profile and profile.identity.built_on and (tie := tie_of(profile, public(own.exact))):
            asked.setdefault(profile.identity.built_on, []).append(Requirement(profile.identity.built_on, tie.asks))
        if profile and profile.role is Role.FRAMEWORK and (release := held_at(own)):
            for ask in bounds.asked(profile.name, release):
                asked.setdefault(ask.name, []).append(ask)
            spans = python_span(profile, release)
            if spans and not any(within(install.target.python, span) for span in spans):
                yield own.name
    for name, asks in asked.items():
        if not all(one.overlaps(other) for one, other in combinations([*dict.fromkeys(asks)][:_MOST_ASKS], 2)):
            yield name
