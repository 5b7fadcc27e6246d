"""Combinations with a documented defect. They are matrix rows; adding one takes no code."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.matrix.rows import KnownBug
from envdoctor.model.findings import Change, Evidence, Finding, Remedy, Severity
from envdoctor.model.provenance import Basis, Origin
from envdoctor.model.requirement import name_of, satisfies
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import FOR_A_VENV, RESOLVED, Gpu, Package, Snapshot
from envdoctor.model.versions import major, numbers
from envdoctor.rules.case import Case, package_evidence
from envdoctor.rules.registry import rule, suspicion

REPORTED_IN = "reported in"  # the evidence that marks a finding as a row's


@rule()
def known_bugs(case: Case) -> Iterator[Finding]:
    snapshot = case.snapshot
    for bug in case.matrix.known_bugs(case.catalog.profiles_of(snapshot.packages)):
        package = snapshot.named(bug.package or "") or snapshot.package(bug.package or "")
        if package and bug.versions and not package.version:
            # conda's, as predicted. pip's flavour beside it is what gets imported.
            flavours = snapshot.flavours(bug.package or "")
            package = next((each for each in flavours if satisfies(each.version, bug.versions)), package)
        beside = [other for name in bug.beside if (other := snapshot.named(name))]
        if bug.or_without and not beside:
            bug = replace(bug, beside={}, without=tuple(bug.beside))
        is_installed = (package or not bug.package) and len(beside) == len(bug.beside)
        if bug.without and not _lacks_one(snapshot, bug, package):
            continue
        if bug.installer and package and package.installer != bug.installer:
            continue
        if (
            bug.condas_agree_since
            and package
            and all(each.installer == "conda" for each in (package, *beside))
            and numbers(package.version) >= numbers(bug.condas_agree_since)
        ):
            continue
        if bug.of_default_build and not all(map(_is_default_build, filter(None, (package, *beside)))):
            continue
        if is_installed and _on_this_machine(case, bug) and _in_these_versions(snapshot, bug, package, beside):
            yield _finding(case, bug.for_release(package.version if package else None), package, beside)


@suspicion
def known_bugs_with_a_fact_untold(case: Case) -> Iterator[Finding]:
    """The release and the symptom fit, and the report is silent on the CUDA."""
    snapshot = case.snapshot
    for bug in case.matrix.known_bugs(case.catalog.profiles_of(snapshot.packages)):
        package = snapshot.package(bug.package or "")
        if not (package and package.version and bug.versions and bug.cuda) or bug.beside or _cuda_of(package, snapshot):
            continue
        if _on_this_machine(case, bug) and _in_these_versions(snapshot, replace(bug, cuda=None), package, []):
            settle = (
                f"Which CUDA was it built with? The bug needs CUDA {bug.cuda.removeprefix('==').removesuffix('.*')}."
            )
            yield replace(_finding(case, bug, package, []), severity="info", settle=settle)


def _lacks_one(snapshot: Snapshot, bug: KnownBug, package: Package | None) -> bool:
    """A report's list may be partial, and conda's packages have other names."""
    resolved = package.notes.get(RESOLVED) if package else None
    may_come_with_a_venv = resolved == FOR_A_VENV and "setuptools" in bug.without
    is_listed = package and (package.location or (resolved and not may_come_with_a_venv))
    is_certain = snapshot.origin is not Origin.REPORT and is_listed and package and package.installer != "conda"
    return bool(is_certain) and not all(map(snapshot.named, bug.without))


def _is_default_build(package: Package) -> bool:
    """Whatever its framework's is."""
    is_plain = package.installer == "pip" and "+" not in (package.version or "")
    return not package.location and (is_plain or package.role is Role.FRAMEWORK)


def _on_this_machine(case: Case, bug: KnownBug) -> bool:
    def is_affected(gpu: Gpu) -> bool:
        named = (bug.card or "").lower() in gpu.name.lower()
        return named and (not bug.cc or satisfies(gpu.compute_capability, bug.cc))

    if (bug.os and case.snapshot.os not in bug.os) or bug.unless_set in case.snapshot.variables:
        return False
    return not (bug.cc or bug.card) or any(map(is_affected, case.cards))


def _cuda_of(package: Package, snapshot: Snapshot) -> str | None:
    """A library in a report was built there, with the toolkit that the report names."""
    was_built_there = package.role is Role.LIBRARY and package.gpu_build is not False
    if not package.cuda and was_built_there and snapshot.origin is Origin.REPORT and snapshot.toolkits:
        return snapshot.toolkits[0].version
    return package.cuda


def _in_these_versions(snapshot: Snapshot, bug: KnownBug, package: Package | None, beside: list[Package]) -> bool:
    cudnn_versions = [copy.version for copy in snapshot.cudnn] or [None]
    conditions = [
        (package.version if package else None, bug.versions),
        (_cuda_of(package, snapshot) if package else None, bug.cuda),
        (snapshot.driver_version, bug.driver),
        (snapshot.python_version, bug.python),
        *((version, bug.cudnn) for version in cudnn_versions),
        *((other.version, bug.beside[other.name]) for other in beside),
    ]
    return all(satisfies(have, wanted) for have, wanted in conditions if wanted)


def _can_be_spared(case: Case, packages: list[Package]) -> bool:
    """A package of the same CUDA major may need one, through extras that no record shows."""
    in_use = {major(package.cuda) for package in case.snapshot.packages if package.gpu_build}
    return all(package.installer != "conda" and major(package.version) not in in_use for package in packages)


def _remedy(case: Case, bug: KnownBug, involved: list[Package]) -> Remedy:
    advice = bug.remedy.rstrip(".")
    if bug.removes and _can_be_spared(case, [package for package in involved if package.name in bug.removes]):
        return case.remedy(advice, Change("pip", bug.pins, bug.removes))
    pinned = [profile for pin in bug.pins if (profile := case.catalog.identify(name_of(pin)))]
    if any(profile.has_variants for profile in pinned):  # a bare pin could bring a CPU build
        return Remedy(advice, commands=(case.command("envdoctor", "env", bug.pins[0], "--to", "requirements"),))
    is_an_edit = case.snapshot.origin is Origin.PROJECT  # which leaves the way of building as it was
    if not bug.pins or (any(profile.packaging.source_only for profile in pinned) and not is_an_edit):
        return Remedy(advice)
    return case.install(advice, bug.pins, involved[-1] if involved else None)


def _upgrade(case: Case, bug: KnownBug, package: Package | None) -> list[Remedy]:
    if not bug.fixed_in or not package or package.installer in ("conda", "source"):
        return []
    return [case.install(f"Install {package.name} {bug.fixed_in}", [f"{package.name}=={bug.fixed_in}"])]


def _finding(case: Case, bug: KnownBug, package: Package | None, beside: list[Package]) -> Finding:
    involved = [package, *beside] if package else beside
    # conda rebuilds packages against its own libraries, so the bounds of the makers' wheels may not hold there.
    is_doubtful = bug.basis is Basis.UNCONFIRMED or (package is not None and package.installer == "conda")
    severity: Severity = "warning" if is_doubtful and bug.severity == "error" else bug.severity
    return Finding(
        cause=bug.cause,
        severity=case.softened(severity, bug.cause, package.family if package else None),
        summary=bug.summary,
        evidence=(*map(package_evidence, involved), Evidence(REPORTED_IN, bug.source)),
        remedies=(_remedy(case, bug, involved), *_upgrade(case, bug, package)),
        message=bug.message,
        subject=bug.id,
    )
