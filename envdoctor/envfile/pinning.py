"""Holding a file to the versions that were verified, so that it means the same next month."""

from __future__ import annotations

from envdoctor.envfile.assessment import Assessment
from envdoctor.envfile.document import Entry, Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.pip_solver import PipSolver
from envdoctor.matrix.catalog import Catalog, is_nvidias
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import major, short

GOES_WITH_THE_OTHERS = "the release that goes with the other lines"
_AS_SERIES = ("python", "cuda-version")
_INSTALLERS = {Section.CONDA: "conda", Section.PIP: "pip"}
_DECISIVE_HELPERS = ("numpy", "cudnn", "nvidia-cudnn-cu")


def pin(draft: Draft, assessment: Assessment, catalog: Catalog) -> None:
    """In the user's file, only the lines that we left open. In a new one all, and what decides whether it works."""
    for section, solved in assessment.parts.items():
        versions = {package.name: package for package in solved.packages if _is_real(package, assessment)}
        if draft.is_new:
            brought = [
                p for p in assessment.verdict.packages if p.installer == _INSTALLERS[section] and p.name in versions
            ]
            _name_what_decides(draft, section, brought, catalog)
        for entry in draft.live(section):
            package = versions.get(catalog.from_conda(entry.name) if section is Section.CONDA else entry.name)
            if package and entry.is_ours and _is_open(entry, draft):
                draft.change(entry, _pinned(entry, package))


def pin_frameworks_held_back(draft: Draft, assessment: Assessment, pip: PipSolver) -> None:
    """Of several releases that go with the other lines, pip may settle on another than the one that was judged."""
    solved = assessment.parts.get(Section.PIP)
    for package in (each for each in (solved.packages if solved else ()) if _is_real(each, assessment)):
        lines = draft.named(package.name, Section.PIP) if pip.catalog.role_of(package.name) is Role.FRAMEWORK else []
        is_pips = any(each.name == package.name for each in assessment.by_pip)
        for entry in (entry for entry in lines if is_pips and " -" not in entry.spec and "@" not in entry.spec):
            own = entry.requirement
            if own and not own.series and pip.is_below_its_newest(own, package.version, assessment.python):
                draft.change(entry, _pinned(entry, package), entry.why or GOES_WITH_THE_OTHERS)


def _name_what_decides(draft: Draft, section: Section, packages: list[Package], catalog: Catalog) -> None:
    named = {catalog.family(entry.name) for entry in draft.live()}
    for package in packages:
        decides = package.role in (Role.FRAMEWORK, Role.COMPANION) or package.name.startswith(_DECISIVE_HELPERS)
        if decides and package.family not in named:
            profile = catalog.identify(package.name) if section is Section.CONDA else None
            name = (profile.identity.conda_name if profile else None) or package.name
            build = f"=*=cuda{major(package.cuda) or ''}*" if (package.build or "").startswith("cuda") else ""
            draft.add(section, name + build, "as the solver chose it")


def _is_open(entry: Entry, draft: Draft) -> bool:
    requirement = entry.requirement
    if (
        requirement is None
        or entry.name == "pip"
        or "@" in entry.spec
        or (entry.name == "python" and requirement.series)
    ):
        return False
    if draft.is_new:
        return not requirement.exact
    is_a_range = "*" in entry.spec or ">=" in entry.spec
    return entry.section is Section.CONDA and is_a_range and entry.name != "numpy"  # any within our bounds will do


def _is_real(package: Package, assessment: Assessment) -> bool:
    """Not the default index's stand-in for a build of an index that was out of reach."""
    if package.installer == "conda" or assessment.parts[Section.PIP].status == "solved":
        return True
    return not assessment.forecast.takes_from_own_index(package.name) and not is_nvidias(package.name)


def _pinned(entry: Entry, package: Package) -> str:
    requirement = entry.requirement
    assert requirement is not None
    name = entry.spec[: len(entry.spec.partition("::")[0]) + 2] if "::" in entry.spec else ""
    if entry.section is Section.PIP:
        extras = f"[{','.join(requirement.extras)}]" if requirement.extras else ""
        return f"{entry.name}{extras}=={package.version}" + (f" ; {requirement.marker}" if requirement.marker else "")
    version = short(package.version) if entry.name in _AS_SERIES else package.version
    name += entry.name
    return "=".join(filter(None, (name, version, requirement.build)))
