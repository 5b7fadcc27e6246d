"""What a release of a framework asks of packages that a project may pin too."""

from __future__ import annotations

from collections.abc import Iterable

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Build, Trait
from envdoctor.matrix.rows import Dependencies
from envdoctor.model.requirement import InstallTarget, Requirement
from envdoctor.model.roles import Role
from envdoctor.model.versions import major, numbers, public
from envdoctor.projects.judging import Judged
from envdoctor.sources.project.bounds import Bounds
from envdoctor.sources.project.steps import PipInstall
from envdoctor.sources.wheel_pythons import WheelPythons


def asked_by(pins: Iterable[Requirement], python: str | None, matrix: Matrix) -> dict[str, Requirement]:
    """On any system, since uv and Poetry lock for all at once."""
    bounds = Bounds(matrix.rows(Dependencies), (), InstallTarget(python=python))
    asked: dict[str, Requirement] = {}
    for pin in pins:
        profile = matrix.catalog.identify(pin.name)
        if profile and pin.exact:
            asked |= {ask.name: Requirement(ask.name, ask.specifier) for ask in bounds.asked(profile.name, pin.exact)}
            asked |= {part: Requirement(part, f"=={public(pin.exact)}") for part in profile.identity.parts}
    return asked


def has_wheels_of_its_own(judged: Judged, catalog: Catalog) -> bool:
    """A framework from pip pins NVIDIA's wheels exactly: another pin would not solve, or would replace its own."""
    installed = (held.package for held in judged.contents.held.values() if isinstance(held.step, PipInstall))
    return judged.reading.platform != "win-64" and any(p.has_variants for p in catalog.profiles_of(installed))


def brings_a_second_cuda(pin: Requirement, judged: Judged, catalog: Catalog) -> bool:
    """An extra's NVIDIA wheels would overwrite those that another framework pins for another CUDA, or its pins clash."""
    build = catalog.resolve(pin, InstallTarget(judged.reading.platform)) if pin.extras else None
    if not (isinstance(build, Build) and has_wheels_of_its_own(judged, catalog)):
        return False
    own = catalog.identify(pin.name)
    pins_its_wheels = bool(own and own.trait(Trait.PINS_CUDNN, pin.exact))
    return any(
        other.name != pin.name and other.cuda and (pins_its_wheels or major(other.cuda) != major(build.cuda))
        for other in judged.report.facts.packages
        if (profile := catalog.identify(other.name)) and profile.has_variants and profile.role is Role.FRAMEWORK
    )


def held_at(own: Requirement) -> str | None:
    """The release or the series that a line keeps to."""
    patches = (bound.rpartition(".")[0] for sign, bound in own.clauses if sign == "~=" and bound.count(".") > 1)
    return own.series or next(patches, None)


def nearest_to(own: Requirement, ask: Requirement, python: str | None, matrix: Matrix) -> str:
    """A specifier in the place of the project's own. A bare floor would let in NumPy 2 beside pins made for NumPy 1."""
    wheels, version = WheelPythons(own.name, matrix), own.likely_version
    if not own.is_capped or ask.series or "~" in ask.specifier:
        return ask.specifier
    later = (
        each for each in wheels.series_for(python) if numbers(each) > numbers(version) and ask.accepts(f"{each}.99")
    )
    if wheels.is_compiled and (series := next(later, None)):
        return f"=={series}.*"
    is_near = not ask.is_capped and major(ask.likely_version) == major(version) > 0
    return f"{ask.specifier},<{major(version) + 1}" if is_near else ask.specifier
