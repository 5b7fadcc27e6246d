"""The small changes to a file, which leave its frameworks alone."""

from __future__ import annotations

import re
from collections.abc import Collection

from envdoctor.envfile.assess import Assessment, Assessor
from envdoctor.envfile.document import Entry, Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault
from envdoctor.envfile.leftovers import is_part_of_cuda
from envdoctor.envfile.solving import Solved
from envdoctor.files import JobError
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.requirement import Requirement
from envdoctor.model.roles import Role
from envdoctor.model.versions import major, numbers, pair, short
from envdoctor.sources.declared import FORGE, LINUX_ONLY, MACOS_ONLY, WINDOWS_ONLY
from envdoctor.sources.wheel_pythons import WheelPythons

_BUILD_STRING = re.compile(r"(?<=[\w.])(={1,2}[\w.*+!]+)=[\w.+]+$")
_NEVER_ON_A_MAC = re.compile(r"libgcc-ng|libstdcxx-ng|.*-linux-64|cudnn|cuda-.*")
_EXPORTED_PIN = re.compile(r"([\w.-]+)==?(\d[\w.]*)(=[\w.]+)?")
_COMPILERS_OWN = re.compile(r"lib(gcc|stdcxx|gomp)(-ng)?")
_PYTHONS_OWN = re.compile(
    r"lib(gcc|stdcxx|gomp|ffi|sqlite|zlib|uuid).*|ld-impl.*|openssl|sqlite|tk|xz|zlib|readline|ncurses"
)
_A_MACS_OWN = re.compile(r"appnope|libcxx(abi)?|libgfortran\d?|llvm-openmp")  # elsewhere in other releases, if at all
_BLAS = re.compile(r"[=_](mkl|openblas|blis|netlib)$")
_SPECIFIER = re.compile(r"(\s*,?\s*(===?|[<>!~]=|[<>])\s*[^;,\s]+)+")
_FIRST_DATED_MAJOR = 20  # a higher one is a year or a count of releases
_MOST_SINGLE_LIFTS = 12  # then all the other pins give way at once, since each solve takes seconds


class Contradiction(JobError):
    """A cure would overrule what the user asked for by name."""


def port(draft: Draft) -> str | None:
    """Frees a file that was exported on another system. Returns what was wrong with it."""
    is_for_windows = draft.target.platform == "win-64"
    pattern, system = (LINUX_ONLY, "Linux") if is_for_windows else (WINDOWS_ONLY, "Windows")
    if is_from_a_mac := _is_from_a_mac(draft):
        pattern, system = MACOS_ONLY, "macOS"
    foreign = [entry for entry in draft.live() if pattern.fullmatch(entry.name)]
    for entry in foreign:
        draft.retire(entry, f"it exists only on {system}")
    for entry in (entry for entry in draft.live(Section.CONDA) if is_from_a_mac and _A_MACS_OWN.fullmatch(entry.name)):
        draft.retire(entry, "it came with the builds for macOS")
    is_an_export = is_from_a_mac or any(entry.section is Section.CONDA for entry in foreign)
    has_lost_builds = is_an_export and drop_build_strings(draft, f"that build is for {system}")
    if foreign:
        return f"{foreign[0].name} exists only on {system}"
    return f"its builds are for {system}" if has_lost_builds else None


def _is_from_a_mac(draft: Draft) -> bool:
    """An export from there may hold no package that only a Mac has, but its Python's build is one."""
    has_mac_home = re.search(r"^prefix: *['\"]?/Users/", draft.document.text, re.M)
    is_exact = any(_BUILD_STRING.search(entry.spec) for entry in draft.named("python", Section.CONDA))
    names = [entry.name for entry in draft.live()]
    if any(_NEVER_ON_A_MAC.fullmatch(name) or WINDOWS_ONLY.fullmatch(name) for name in names):
        has_mac_home = None
    return is_exact and bool(has_mac_home or any(map(MACOS_ONLY.fullmatch, names)))


def rename_toolkit(draft: Draft) -> str | None:
    """Returns what was wrong, if the file asks for CUDA 12 or later by the name that only earlier releases have."""
    why = "the conda package cudatoolkit ended with CUDA 11"
    for entry in draft.named("cudatoolkit", Section.CONDA):
        series = entry.requirement.series if entry.requirement else None
        if series and major(series) >= 12:
            draft.change(entry, f"cuda-version={short(series)}", why)
            draft.use_channel(FORGE, "it has cuda-version")
            return why
    return None


def drop_build_strings(draft: Draft, why: str) -> bool:
    """A pattern such as `*mkl` says what the user wants, and stays. So does the choice of a BLAS."""
    before = list(draft.entries)
    for entry in draft.live(Section.CONDA):
        found = _BUILD_STRING.search(entry.spec)
        blas = _BLAS.search(entry.spec) if "blas" in entry.name else None
        if found and not (blas and blas[0].startswith("=")):
            draft.change(entry, entry.spec[: found.end(1)] + (f"=*{blas[1]}" if blas else ""), why)
    return draft.entries != before


def bound(draft: Draft, pin: str, why: str, section: Section) -> bool:
    """Holds a helper package to a range, on the user's own line if it has one. Returns whether anything changed."""
    ours, before = Requirement.parse(pin), list(draft.entries)
    entries = draft.named(ours.name)
    for entry in entries:
        theirs = entry.requirement
        version = theirs.likely_version if theirs else None
        if theirs is None or (theirs.is_capped and ours.accepts(version)) or not ours.specifier:
            continue
        channel = "".join(entry.spec.rpartition("::")[:2])
        if theirs.specifier and ours.accepts(version):
            draft.change(entry, f"{channel}{ours.name}{theirs.specifier},{ours.specifier}", why)
        elif theirs.specifier and draft.is_new and not entry.why:
            raise Contradiction(f"{entry.spec} cannot go with {pin}: {why}")
        else:
            draft.change(entry, channel + pin, why)
    if not entries:
        draft.add(section, pin, why)
    if draft.named(base := f"{ours.name}-base", Section.CONDA):  # conda ties the two to one release
        bound(draft, base + ours.specifier, why, Section.CONDA)
    return draft.entries != before


def give_way(draft: Draft, entry: Entry, spec: str) -> None:
    """To a package that the user named, unless that goes against a bound of ours."""
    ours, theirs = entry.requirement, Requirement.parse_or_none(spec)
    if entry.is_ours and entry.why and ours:
        if theirs and theirs.likely_version and not ours.accepts(theirs.likely_version):
            raise Contradiction(f"{spec} cannot go with {entry.spec}: {entry.why}")
        if not (theirs and theirs.is_capped):
            return
    draft.retire(entry, f"{spec} was asked for")


def cure(draft: Draft, fault: Fault, assessment: Assessment, catalog: Catalog) -> bool:
    if fault.twins:
        return _take_from_conda(draft, fault.twins, assessment, catalog)
    if fault.with_extras:
        return _change_extras(draft, fault.with_extras, fault.summary)
    if fault.to_pip:
        return _hand_to_pip(draft, fault.to_pip)
    for name, (value, why) in fault.variables.items():
        draft.add(Section.VARIABLES, name, why, value=value)
    changed = bool(fault.variables)
    for pin in fault.pins:
        if fault.section and not draft.named(Requirement.parse(pin).name, fault.section):
            draft.add(fault.section, pin, fault.summary)
            changed = True
        elif not fault.section:
            changed |= _hold_back(draft, pin, fault.summary, assessment)
    return changed


def _hand_to_pip(draft: Draft, names: Collection[str]) -> bool:
    entries = [entry for entry in draft.live(Section.CONDA) if entry.name in names]
    for entry in entries:
        draft.retire(entry, "it follows its framework to pip")
        if entry.requirement and not draft.named(entry.name, Section.PIP):
            draft.add(Section.PIP, entry.name + entry.requirement.specifier, "conda's would bring a second framework")
    return bool(entries)


def _change_extras(draft: Draft, wanted: Requirement, why: str) -> bool:
    before = list(draft.entries)
    for entry in draft.named(wanted.name, Section.PIP):
        draft.change(entry, re.sub(r"^([\w.-]+)\s*(\[[^]]*\])?", rf"\1[{','.join(wanted.extras)}]", entry.spec), why)
    return draft.entries != before


def _hold_back(draft: Draft, pin: str, why: str, assessment: Assessment) -> bool:
    name = Requirement.parse(pin).name
    package = next((package for package in assessment.verdict.packages if package.name == name), None)
    section = Section.CONDA if package and package.installer == "conda" else Section.PIP
    if bound(draft, pin, why, section):
        return True
    if section is Section.PIP and not draft.named(name, Section.PIP):  # pip would go past conda's bound
        draft.add(Section.PIP, pin, why)
        return True
    return False


def _take_from_conda(draft: Draft, family: str, assessment: Assessment, catalog: Catalog) -> bool:
    """pip has no way to leave a dependency out, but takes conda-forge's build for both."""
    profile = catalog.identify(family)
    versions = [package.version for package in assessment.verdict.packages if package.family == family]
    name = profile.identity.conda_name if profile else None
    if not profile or not name or draft.named(name):
        return False
    major, minor = numbers(min(versions, key=numbers))[:2]
    oldest = max(f"{major}.{max(minor - 2, 0)}", profile.packaging.conda_stands_since, key=numbers)
    why = "pip takes this for both of the wheels that would overwrite each other"
    draft.add(Section.CONDA, f"{name}>={oldest},<{major}.{minor + 1}", why)
    if numpy := assessment.package("numpy"):
        bound(draft, f"numpy<={numpy.version}", "what the pip packages accept", Section.CONDA)
    draft.use_channel(FORGE, "")
    return True


def loosen(draft: Draft, assessment: Assessment, assessor: Assessor) -> bool:
    """Lets the pins give way that keep a file from solving. Versions do so if we moved what they suited, or are gone."""
    section, solved = assessment.unsolvable or (None, None)
    if solved is None or draft.is_new:
        return False
    if section is Section.CONDA and drop_build_strings(draft, "that exact build does not solve here"):
        return True
    movable = {
        entry.name: entry for entry in draft.live(section or Section.PIP) if _may_give_way(entry, assessor.catalog)
    }
    why = f"the nearest that goes with the other lines on Python {assessment.python}"
    if not draft.has_moved:
        return _replace_withdrawn(draft, [movable[n] for n in solved.withdrawn & {*movable}], assessment, assessor)
    if section is Section.CONDA:
        return _lift_conda_pins(draft, movable, solved, why.replace("the nearest", "a release"))
    lifted = assessor.pip.lifted(draft.specs(Section.PIP), assessment.python, movable, draft.earlier_python)
    for name, version in lifted.items():
        _repin(draft, movable[name], version, why)
    return bool(lifted)


def free_unseen_pins(draft: Draft, assessment: Assessment, matrix: Matrix) -> bool:
    """An export holds every package to the builds of its Python. With no solver to say which must move, all may."""
    conda = assessment.parts.get(Section.CONDA)
    if not (conda and conda.status == "unverified" and not conda.packages and draft.has_moved and draft.is_export):
        return False
    before, why = list(draft.entries), "the new lines may need a later release than the exported one"
    for entry in (entry for entry in draft.live(Section.CONDA) if entry.line is not None):
        pin, name = _EXPORTED_PIN.fullmatch(entry.spec), entry.name.removesuffix("-base")
        is_chosen = name in ("python", "python-abi") or is_part_of_cuda(name) or "blas" in name
        if (
            pin
            and _may_be_in_the_way(entry, draft)
            and not (is_chosen or matrix.catalog.identify(name) or WheelPythons(name, matrix).is_compiled)
        ):
            draft.change(entry, f"{pin[1]}>={pin[2]}", why)
    return draft.entries != before


def _may_be_in_the_way(entry: Entry, draft: Draft) -> bool:
    """A library that Python does not use has builds beside it for the Python after the export's, and rarely for more."""
    if not draft.earlier_python:
        has_new_cuda = any(each.is_ours and is_part_of_cuda(each.name) for each in draft.live(Section.CONDA))
        return has_new_cuda and bool(_COMPILERS_OWN.fullmatch(entry.name))
    build = (entry.was or entry.spec).rpartition("=")[2]
    if re.match(r"py(h\w+)?_\d", build):
        return False  # it is for any Python
    is_far = pair(draft.target.python)[1] > pair(draft.earlier_python)[1] + 1
    return is_far or "py" in build or bool(_PYTHONS_OWN.fullmatch(entry.name))


def _replace_withdrawn(draft: Draft, entries: list[Entry], assessment: Assessment, assessor: Assessor) -> bool:
    before = list(draft.entries)
    for entry in entries:
        for version in assessor.pip.lifted([entry.spec], assessment.python, [entry.name], None).values():
            _repin(draft, entry, version, "the next release; pip's index does not have that one")
    return draft.entries != before


def _repin(draft: Draft, entry: Entry, version: str, why: str) -> None:
    draft.change(entry, _SPECIFIER.sub(f"=={version}", entry.spec, count=1), why)
    was = entry.requirement.likely_version if entry.requirement else None
    if 0 < major(was) < major(version) < _FIRST_DATED_MAJOR:
        draft.warn(f"{entry.name} moved from {was} to {version}; code written for {entry.name} {major(was)} may break.")


def _may_give_way(entry: Entry, catalog: Catalog) -> bool:
    requirement = entry.requirement
    is_chosen = entry.name in ("python", "cuda-version", "cudatoolkit", "cudnn") or entry.line is None
    is_gpu_side = catalog.role_of(entry.name) in (Role.FRAMEWORK, Role.COMPANION)
    return bool(requirement and requirement.is_capped) and not is_chosen and not is_gpu_side


def _lift_conda_pins(draft: Draft, movable: dict[str, Entry], solved: Solved, why: str) -> bool:
    """First within its major release, and then beyond."""
    blamed = [entry for name, entry in movable.items() if name in solved.blamed]
    if blamed and sum(entry.why == why for entry in draft.entries) >= _MOST_SINGLE_LIFTS:
        blamed = [*{*blamed, *(entry for entry in movable.values() if entry.why != why)}]
    for entry in blamed:
        requirement = entry.requirement or Requirement(entry.name)
        name, floor = re.split(r"[ =<>!~]", entry.spec)[0], dict(requirement.clauses).get(">=")
        if requirement.series:
            draft.change(entry, f"{name}>={requirement.series},<{major(requirement.series) + 1}", why)
        else:
            draft.change(entry, f"{name}>={short(floor)}" if floor else name, why)
    return bool(blamed)
