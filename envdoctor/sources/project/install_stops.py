"""Lines at which an install is known to stop, whatever the card."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import Trait, Withdrawn
from envdoctor.matrix.rows import SourceBuild
from envdoctor.model.causes import Cause
from envdoctor.model.findings import INSTALL_OF, Change, Finding, Remedy
from envdoctor.model.location import Location
from envdoctor.model.requirement import (
    SINGLE_EQUALS_SIGN,
    InstallTarget,
    Requirement,
    in_pips_spelling,
    name_of,
    satisfies,
)
from envdoctor.model.roles import Role
from envdoctor.model.versions import major, pair, short, within
from envdoctor.sources import sole_index
from envdoctor.sources.project.contents import Contents
from envdoctor.sources.project.markers import PYTHONS, admitted_pythons, nearest_python
from envdoctor.sources.project.pip_lines import applies, requirement_of
from envdoctor.sources.project.steps import Index, PipInstall, Step

SOLE_INDEX = INSTALL_OF + "lines from one index"
_ONLY_FROM_A_PAGE = (Trait.HAS_EXTRA, Trait.EXTRA_NEEDS_PAGE)
_Stop = tuple[str, Remedy]  # what stops it, and the cure


def install_stops(contents: Contents, steps: Sequence[Step], platform: str, matrix: Matrix) -> Iterator[Finding]:
    """Warnings, since a README may well say what to do first."""
    pythons = [contents.python] if contents.python else admitted_pythons("")
    # Which tools an image or an environment has is not known, so those that older ones build are left alone.
    rows = [row for row in matrix.rows(SourceBuild) if not row.builds_with]
    rows = [row for row in rows if all(satisfies(python, row.python) for python in pythons)]
    names = {*(row.package for row in rows), *(part for profile in matrix.catalog for part in profile.identity.parts)}
    names |= {name for profile in matrix.catalog.with_role(Role.FRAMEWORK) for name in profile.distributions}
    target = InstallTarget(platform, contents.python)
    installs = [step for step in steps if isinstance(step, PipInstall)]
    yield from _passed_over_by_conda(installs)
    yield from _shut_in_one_index(installs, contents, target, matrix)
    for step in installs:
        yield from _refused_its_python(step, contents)
        if step.lacks_environment and contents.image and contents.image.form.is_whole:
            stop = (
                "uv stops here, since the image has no virtual environment",
                Remedy("Add --system, or run `uv venv` first"),
            )
            yield _finding(stop, "uv", step.place)
        for word in [line.spec for line in step.lines if in_pips_spelling(line.spec.text)][:1]:
            stop = SINGLE_EQUALS_SIGN, Remedy(f"Write {in_pips_spelling(word.text)}")
            yield _finding(stop, name_of(word.text), word.place)
        for line in (line for line in step.lines if name_of(line.spec.text) in names and applies(line, target)):
            own = requirement_of(line) if "@" not in line.spec.text else None
            if own is None or own.name in contents.conda_specs or own.name in step.is_let_build:
                continue
            may_be_elsewhere = bool(line.index) or any(_may_hold(each, own.name, matrix) for each in step.indexes)
            found = _does_not_build(own, rows, None if contents.python_from else short(contents.python))
            if not (found or may_be_elsewhere):
                found = _is_withdrawn(own, matrix) or _is_gone_for_python(own, contents.python, matrix)
                found = found or _lacks_its_page(own, contents, matrix) or _needs_nvcc(own, contents, matrix)
            if found:
                yield _finding(found, own.name, line.spec.place)


def _refused_its_python(step: PipInstall, contents: Contents) -> Iterator[Finding]:
    """uv and Poetry would look for another Python."""
    python = short(contents.python) if contents.python_from and step.installer == "pip" else None
    for manifest, pythons in step.pythons.items() if python else ():
        if (admitted := admitted_pythons(pythons)) and python not in admitted:
            summary = f"pip stops here: it runs on Python {python}, and {manifest} asks for {pythons}"
            yield _finding((summary, Remedy(f"Use Python {nearest_python(admitted, python)}")), manifest, step.place)


def _may_hold(index: Index, name: str, matrix: Matrix) -> bool:
    """One framework's own index has no releases of another."""
    owners = (each for each in matrix.catalog if each.has_variants and each.shipped.index)
    owner = next((each for each in owners if index.address.text.startswith(each.shipped.index or "")), None)
    return owner is None or owner.name == matrix.catalog.family(name) or not matrix.catalog.identify(name)


def _passed_over_by_conda(installs: Sequence[PipInstall]) -> Iterator[Finding]:
    if not any(step.is_passed_over for step in installs):
        return
    installed = {line.spec.text for step in installs if not step.is_passed_over for line in step.lines}
    for step in (step for step in installs if step.is_passed_over):
        if lost := [line.spec.shown for line in step.lines if line.spec.text not in installed]:
            more = f" and {len(lost) - 1} more" if lost[1:] else ""
            cure = Remedy("Create it with micromamba, which installs each block in turn, or join the blocks")
            stop = f"conda installs only the last pip block of a file, so it leaves out {lost[0]}{more}", cure
            yield _finding(stop, f"the pip block of line {step.place.line}", step.place)


def _shut_in_one_index(
    installs: Sequence[PipInstall], contents: Contents, target: InstallTarget, matrix: Matrix
) -> Iterator[Finding]:
    if not any(index.replaces_the_default for step in installs for index in step.indexes):
        return
    installed = set(contents.conda_specs)
    for step in installs:
        specs = [line.spec.text for line in step.lines if applies(line, target) and not line.index]
        is_sole = step.indexes and all(index.replaces_the_default for index in step.indexes)
        address = step.indexes[-1].address if is_sole else None
        owner = sole_index.owner_of(address.text, matrix.catalog) if address else None
        lacking = [name for name in sole_index.not_there(owner, specs) if name not in installed] if owner else []
        if owner and address and lacking:
            summary = f"{sole_index.why_it_stops(owner, lacking)}. The install stops unless that is there already"
            cure = Remedy("Name it as an extra index")
            yield Finding(
                Cause.BUILD_SETUP, "warning", summary, (), (cure,), subject=SOLE_INDEX, location=address.place
            )
        installed |= set(map(name_of, specs))


def _does_not_build(own: Requirement, rows: Sequence[SourceBuild], assumed: str | None) -> _Stop | None:
    row = next((row for row in rows if row.is_about(own)), None)
    if row is None:
        return None
    cure = Remedy("Install it from its own repository")
    if row.instead:
        cure = Remedy(f"Ask for {row.instead}", "opt-in", change=Change("pip", (row.instead,)))
    where = f" on Python {assumed}, which is assumed" if assumed and not satisfies(PYTHONS[0], row.python) else ""
    return f"{own.name}{own.specifier} does not install{where}: {row.fails}", cure


def _is_withdrawn(own: Requirement, matrix: Matrix) -> _Stop | None:
    profile = matrix.catalog.identify(own.name)
    if not (profile and own.exact and "+" not in own.exact):
        return None
    if early := re.match(r"([\d.]*\d)(a|b|rc)\d", own.exact):
        final = Remedy("Ask for the final release", "opt-in", change=Change("pip", (f"{own.name}=={early[1]}",)))
        return f"{own.name} {own.exact} is a pre-release, and the default index drops most of those", final
    for row in (row for row in profile.rows(Withdrawn) if row.package == own.name and within(own.exact, row.versions)):
        pin = f"{own.name}=={row.pin}"
        nearest = Remedy(f"Ask for {pin}", "opt-in", change=Change("pip", (pin,)))
        return f"The default index does not have {own.name} {own.exact}, and the files name no other", nearest
    if not (own.name in profile.identity.parts and profile.trait(Trait.PARTS_WITHDRAWN, own.exact)):
        return None
    cure = Remedy(f"Take a later {profile.title}, or name its makers' page of wheels with -f")
    return f"The default index no longer has {own.name} {own.exact}, and the files name no other", cure


def _is_gone_for_python(own: Requirement, python: str | None, matrix: Matrix) -> _Stop | None:
    profile = matrix.catalog.identify(own.name)
    first = profile.packaging.parts_since_python if profile and own.name in profile.identity.parts else None
    if not (profile and first and python) or pair(python) >= pair(first):
        return None
    cure = Remedy(f"Use Python {first} or later, or name its makers' page of wheels with -f")
    return f"The default index no longer has any {own.name} for Python {short(python)}", cure


def _lacks_its_page(own: Requirement, contents: Contents, matrix: Matrix) -> _Stop | None:
    profile, held = matrix.catalog.identify(own.name), contents.held.get(own.name)
    if not (profile and held and own.is_capped) or any(part in contents.held for part in profile.identity.parts):
        return None
    for extra in own.extras:
        if all(profile.is_so_of_extra(each, extra, held.package.version) for each in _ONLY_FROM_A_PAGE):
            cure = Remedy(f"Name its makers' page of wheels with -f, or take a later {profile.title}")
            return f"{own.name}[{extra}] {held.package.version} asks for a build that the default index lacks", cure
    return None


def _needs_nvcc(own: Requirement, contents: Contents, matrix: Matrix) -> _Stop | None:
    profile = matrix.catalog.identify(own.name)
    if not (profile and own.name in profile.packaging.source_distributions) or contents.nvcc is not None:
        return None
    cudas = {major(package.cuda) for package in contents.packages if package.cuda}
    ready = (build.distribution for build in profile.builds("linux-64") if cudas == {major(build.cuda)})
    name = next(ready, None)
    cure = f"Ask for {name} in its place" if name else f"Take a ready build; `envdoctor env {profile.name}` chooses one"
    return f"pip has {own.name} only as source, and stops unless a CUDA toolkit is installed", Remedy(cure)


def _finding(stop: _Stop, name: str, place: Location) -> Finding:
    summary, cure = stop
    return Finding(Cause.BUILD_SETUP, "warning", summary, (), (cure,), subject=INSTALL_OF + name, location=place)


def is_a_stop(finding: Finding) -> bool:
    return finding.cause is Cause.BUILD_SETUP and (finding.subject or "").startswith(INSTALL_OF)
