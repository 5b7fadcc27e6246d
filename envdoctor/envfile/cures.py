"""The small changes to a file, which leave its frameworks alone."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from envdoctor.envfile.assess import Assessor
from envdoctor.envfile.assessment import Assessment
from envdoctor.envfile.bounding import bound
from envdoctor.envfile.document import Entry, Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.exports import VARIANT_SELECTORS, drop_build_strings
from envdoctor.envfile.faults import Fault
from envdoctor.envfile.pin_search import PinSearch
from envdoctor.envfile.solving import Solved
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.requirement import SINGLE_EQUALS_SIGN, Requirement, in_pips_spelling
from envdoctor.model.roles import Role
from envdoctor.model.versions import major, numbers, short
from envdoctor.sources.declared import FORGE

_SPECIFIER = re.compile(r"(\s*,?\s*(===?|[<>!~]=|[<>])\s*[^;,\s]+)+")
_HANDED_TO_PIP = "conda's would bring a second framework"
_NAMES_SHOWN = 5
_FIRST_DATED_MAJOR = 20  # a higher one is a year or a count of releases
_MOST_SINGLE_LIFTS = 12  # then all the other pins give way at once, since each solve takes seconds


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


def respell(draft: Draft) -> str | None:
    """Returns what was wrong, if a line of pip's is written as for conda."""
    why, before = SINGLE_EQUALS_SIGN, list(draft.entries)
    for entry in draft.live(Section.PIP):
        draft.change(entry, in_pips_spelling(entry.spec) or entry.spec, why)
    return why if draft.entries != before else None


def cure(draft: Draft, fault: Fault, assessment: Assessment, catalog: Catalog) -> bool:
    if fault.twins:
        return _take_from_conda(draft, fault.twins, assessment, catalog)
    if fault.with_extras:
        return _change_extras(draft, fault.with_extras, fault.summary)
    if fault.to_pip:
        return _hand_to_pip(draft, fault.to_pip)
    if fault.reworded:
        return _reword(draft, fault)
    for name, (value, why) in fault.variables.items():
        for earlier in (entry for entry in draft.live(Section.VARIABLES) if entry.is_ours and entry.spec == name):
            draft.retire(earlier, why)
        draft.add(Section.VARIABLES, name, why, value=value)
    changed = _set_aside(draft, fault) or bool(fault.variables)
    for pin in fault.pins:
        if fault.section and not draft.named(Requirement.parse(pin).name, fault.section):
            draft.add(fault.section, pin, fault.summary)
            changed = True
        elif fault.section is Section.CONDA:
            changed |= bound(draft, pin, fault.summary, Section.CONDA)
        elif not fault.section:
            changed |= _hold_back(draft, pin, fault.summary, assessment)
    return changed


def _set_aside(draft: Draft, fault: Fault) -> bool:
    entries = [entry for entry in draft.live(Section.PIP) if entry.name in fault.set_aside]
    for entry in entries:
        draft.retire(entry, fault.set_aside[entry.name])
        draft.warn(f"{entry.spec} is left out: {fault.set_aside[entry.name]}.")
    return bool(entries)


def _reword(draft: Draft, fault: Fault) -> bool:
    entries = [entry for entry in draft.live(Section.PIP) if entry.spec in fault.reworded]
    for entry in entries:
        draft.change(entry, fault.reworded[entry.spec], fault.summary)
    return bool(entries)


def _hand_to_pip(draft: Draft, names: Collection[str]) -> bool:
    entries = [entry for entry in draft.live(Section.CONDA) if entry.name in names]
    for entry in entries:
        draft.retire(entry, "it follows its framework to pip")
        if entry.requirement and not draft.named(entry.name, Section.PIP):
            draft.add(Section.PIP, entry.name + entry.requirement.specifier, _HANDED_TO_PIP)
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
    """Lets the pins give way that keep a file from solving. conda's versions do so only if we moved what they suited."""
    section, solved = assessment.unsolvable or (None, None)
    if solved is None or draft.is_new:
        return False
    if section is Section.CONDA and drop_build_strings(draft, "that exact build does not solve here"):
        return True
    movable = _movable(draft, section or Section.PIP, assessor.catalog)
    why = f"the nearest that goes with the other lines on Python {assessment.python}"
    if section is Section.CONDA:
        return draft.has_moved and _lift_conda_pins(draft, movable, solved, why.replace("the nearest", "a release"))
    if _replace_withdrawn(draft, [movable[name] for name in solved.withdrawn & {*movable}], assessment, assessor):
        return True
    if solved.withdrawn and not draft.has_moved:
        return False
    lifted = PinSearch(assessor.pip).lifted(
        draft.specs(Section.PIP), assessment.python, movable, draft.earlier_python, not draft.has_moved
    )
    for name, (leader, version) in _their_siblings(lifted, movable).items():
        if assessor.pip.first_wheel_from(name, version, assessment.python) == version:
            _repin(draft, movable[name], version, f"it is released together with {leader}")
    for name, version in lifted.items():
        _repin(draft, movable[name], version, why)
    if lifted and solved.blamed & lifted.keys():
        draft.held_back |= {name for name in solved.blamed if assessor.catalog.role_of(name) is Role.FRAMEWORK}
    return bool(lifted)


def _their_siblings(lifted: Mapping[str, str], lines: Mapping[str, Entry]) -> dict[str, tuple[str, str]]:
    """Parts of one project share the start of their names and their release, though they may not ask for each other's."""

    def kin(name: str) -> tuple[str, str | None]:
        own = lines[name].requirement
        return name.partition("-")[0], own.exact if own else None

    leaders = {kin(name): name for name in sorted(lifted, key=len, reverse=True) if kin(name)[1]}
    siblings = (name for name in lines if name not in lifted and kin(name) in leaders)
    return {name: (leaders[kin(name)], lifted[leaders[kin(name)]]) for name in siblings}


def why_loosened(before: Collection[Entry], draft: Draft) -> str:
    names = [entry.name for entry in draft.live() if entry not in before]
    shown = ", ".join(names[:_NAMES_SHOWN]) + (" and more" if names[_NAMES_SHOWN:] else "")
    return f"It does not solve with its {'pins' if names[1:] else 'pin'} on {shown}"


def loosen_for_a_later_python(draft: Draft, assessment: Assessment, catalog: Catalog) -> bool:
    """conda-forge has these pins and finds them at fault. The channels that were not asked will hardly do better."""
    conda = assessment.parts.get(Section.CONDA)
    if not (conda and conda.is_doubted and draft.earlier_python):
        return False
    lines = _movable(draft, Section.CONDA, catalog).items()
    pins = {name: e for name, e in lines if name not in conda.withdrawn and e.requirement and e.requirement.series}
    return _lift_conda_pins(draft, pins, conda, f"a release that goes with Python {assessment.python}")


def with_its_dead_end(fault: Fault, draft: Draft, assessment: Assessment, assessor: Assessor) -> Fault:
    """The solver's first complaint is often of a pin that could give way. This one could not."""
    section, solved = assessment.unsolvable or (None, None)
    if section is not Section.PIP or solved is None or draft.is_new or (solved.withdrawn and not draft.has_moved):
        return fault
    movable = _movable(draft, Section.PIP, assessor.catalog)
    end = PinSearch(assessor.pip).dead_end(draft.specs(Section.PIP), assessment.python, movable, draft.earlier_python)
    if end is None or end.detail == solved.detail:
        return fault
    if end.blamed & solved.blamed & movable.keys():  # it speaks of releases that no line asks for
        return replace(fault, summary=f"{fault.summary}, nor with later releases of its pins ({end.detail})")
    return replace(fault, summary=f"it does not solve ({end.detail})")


def _movable(draft: Draft, section: Section, catalog: Catalog) -> dict[str, Entry]:
    return {entry.name: entry for entry in draft.live(section) if _may_give_way(entry, catalog)}


def _replace_withdrawn(draft: Draft, entries: list[Entry], assessment: Assessment, assessor: Assessor) -> bool:
    before = list(draft.entries)
    for entry in entries:
        for version in PinSearch(assessor.pip).lifted([entry.spec], assessment.python, [entry.name], None).values():
            _repin(draft, entry, version, "the next release; pip's index does not have that one")
    return draft.entries != before


def _repin(draft: Draft, entry: Entry, version: str, why: str) -> None:
    draft.change(entry, _SPECIFIER.sub(f"=={version}", entry.spec, count=1), why)
    written = Requirement.parse_or_none(entry.was or entry.spec)
    was = major(written.likely_version) if written else major(version)
    if max(was, 1) < major(version) < _FIRST_DATED_MAJOR:  # a first stable release seldom breaks much
        draft.warn(f"{entry.name} moved to release {major(version)}; code written for {entry.name} {was} may break.")


def _may_give_way(entry: Entry, catalog: Catalog) -> bool:
    requirement = entry.requirement
    is_ours = entry.line is None and entry.why != _HANDED_TO_PIP
    is_chosen = entry.name in ("python", "cuda-version", "cudatoolkit", "cudnn") or is_ours
    is_gpu_side = catalog.role_of(entry.name) in (Role.FRAMEWORK, Role.COMPANION)
    selects_a_variant = entry.name in VARIANT_SELECTORS and entry.build_as_written
    return bool(requirement and requirement.is_capped) and not (is_chosen or is_gpu_side or selects_a_variant)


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
