"""Faults that only a project's files can have: a build that does not exist, and libraries that nothing brings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.choose import pins
from envdoctor.matrix.package_rows import ChannelBuild, Release, Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Evidence, Finding, Remedy
from envdoctor.model.provenance import Place
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import (
    ASKED_FOR,
    EXPORTED,
    FOR_OTHER_PYTHONS,
    FOR_OTHER_SYSTEMS,
    GLIBC,
    LACKS_INDEX,
    LACKS_WHEELS,
    ONLY_ON_OWN_INDEX,
    REFUSED_BY,
    Package,
)
from envdoctor.model.versions import cuda_from_tag, major, pair, public, short, within
from envdoctor.rules.case import Case, package_evidence
from envdoctor.rules.cudnn import cannot_borrow_cudnn, is_spared_cudnn
from envdoctor.rules.registry import Need, rule
from envdoctor.rules.stated_versions import provides
from envdoctor.sources.declared import python_span

PYTHON, LIBRARY_PATH = "Python", "LD_LIBRARY_PATH"


@rule(needs=Need.PROJECT_FILES, hidden_by=())
def is_for_this_platform(case: Case) -> Iterator[Finding]:
    snapshot = case.snapshot
    if snapshot.locked_for:
        yield Finding(
            cause=Cause.PLATFORM_UNSUPPORTED,
            severity="error",
            summary=f"The project has no packages for {snapshot.platform}",
            evidence=(Evidence("locked for", ", ".join(snapshot.locked_for)),),
            remedies=(Remedy(f"Add {snapshot.platform} to the project's platforms, and lock it again{_in_wsl(case)}"),),
        )
    for package in (package for package in snapshot.packages if FOR_OTHER_SYSTEMS in package.notes):
        system, advice = snapshot.platform, f"Name a build for {snapshot.platform} too, with a marker for each system"
        summary, message = None, "is not a supported wheel on this platform"
        if package.notes[FOR_OTHER_SYSTEMS] == EXPORTED:
            message = "ResolvePackageNotFound"
            summary = f"The file was exported on another system: {package.name} does not exist for {system}"
            advice = "Free it of that system's packages and builds, with `envdoctor env --base FILE`"
        elif package.notes[FOR_OTHER_SYSTEMS] == ONLY_ON_OWN_INDEX:
            advice, message = "Take it from its makers' own index", "No matching distribution found"
        elif package.notes[FOR_OTHER_SYSTEMS] == GLIBC:
            system, advice = "Alpine's musl", "Start from an image with glibc, such as python's -slim"
        yield Finding(
            cause=Cause.PLATFORM_UNSUPPORTED,
            severity="error",
            summary=summary or f"The files give {package.label} no wheel for {system}",
            evidence=(package_evidence(package, f"is for {package.notes[FOR_OTHER_SYSTEMS]}"),),
            remedies=(Remedy(advice),),
            message=message,
            # It stops the whole install, however little that package matters.
            subject=package.family if package.role is Role.FRAMEWORK else FOR_OTHER_SYSTEMS,
        )


def _in_wsl(case: Case) -> str:
    return "; or use it in WSL2" if case.snapshot.os == "windows" and "linux-64" in case.snapshot.locked_for else ""


@rule(needs=Need.PROJECT_FILES, hidden_by=())
def has_a_build_for_python(case: Case) -> Iterator[Finding]:
    python = case.snapshot.python_version
    for package, profile in case.frameworks:
        spans = python_span(profile, package.version) if package.installer == "pip" else []
        if not python or not spans or FOR_OTHER_PYTHONS in package.notes or any(within(python, span) for span in spans):
            continue
        low = min((span.partition("-")[0] for span in spans), key=pair)
        high = max((span.rpartition("-")[2] for span in spans), key=pair)
        # A row may cover several releases, and makers often add a trial wheel for the next Python.
        is_just_outside = pair(python)[1] in (pair(high)[1] + 1, *([] if profile.has_variants else [pair(low)[1] - 1]))
        yield Finding(
            cause=Cause.PLATFORM_UNSUPPORTED,
            severity=case.error_if(not is_just_outside),
            summary=f"{package.label} {'may have' if is_just_outside else 'has'} no build for Python {short(python)}",
            evidence=(package_evidence(package, f"is for Python {low} to {high}"), Evidence(PYTHON, python)),
            remedies=(Remedy(f"Use Python {high if pair(python) > pair(high) else low}"), *case.other_build(package)),
            message=f"No matching distribution found for {package.name}=={package.version}",
            subject=package.family,
        )


@rule(needs=Need.PROJECT_FILES, hidden_by=())
def lock_has_wheels_for_python(case: Case) -> Iterator[Finding]:
    """The first such package stops the install, so one finding tells of all."""
    lacking = [package for package in case.snapshot.packages if FOR_OTHER_PYTHONS in package.notes]
    if python := short(case.snapshot.python_version) if lacking else None:
        first = min(lacking, key=lambda package: package.role is not Role.FRAMEWORK)
        pythons = first.notes[FOR_OTHER_PYTHONS].split()
        common = set(pythons).intersection(*(each.notes[FOR_OTHER_PYTHONS].split() for each in lacking))
        nearest = min(common or pythons, key=lambda each: abs(pair(each)[1] - pair(python)[1]))
        yield Finding(
            cause=Cause.PLATFORM_UNSUPPORTED,
            severity="error",
            summary=f"The lock has no wheel of {first.label} for Python {python}",
            evidence=(package_evidence(first, f"is for Python {', '.join(pythons)}"), Evidence(PYTHON, python)),
            remedies=(Remedy(f"Use Python {nearest}"),),
            message="doesn't have a source distribution or wheel for the current platform",
            subject=first.family if first.role is Role.FRAMEWORK else FOR_OTHER_SYSTEMS,
        )


@rule(needs=Need.PROJECT_FILES, hidden_by=())
def variant_was_built(case: Case) -> Iterator[Finding]:
    for package, profile in case.frameworks:
        release = profile.release(package.version)
        is_from_makers = package.installer == "pip" or (package.installer == "conda" and not package.build)
        if not (release and package.cuda and is_from_makers) or "dev" in (package.version or ""):
            continue
        having = [
            pair(row.version) for row in profile.rows(Release) if package.cuda in map(cuda_from_tag, row.variants)
        ]
        is_too_early = bool(having) and pair(release.version) < min(having)
        if is_too_early or (len(having) > 1 and pair(release.version) > max(having)):
            built = ", ".join(filter(None, map(cuda_from_tag, release.variants)))
            has_fallback = package.installer == "conda" and not any(
                map(case.snapshot.named, profile.packaging.cuda_pinned_by)
            )
            yield Finding(
                cause=Cause.PACKAGE_MISMATCH,
                severity=case.error_if(is_too_early and not has_fallback),
                summary=f"Its makers list no build of {package.name} {public(package.version)} for CUDA {package.cuda}",
                evidence=(package_evidence(package, f"is built for CUDA {built}"),),
                remedies=tuple(case.other_build(package)),
                message="No matching distribution found" if package.installer == "pip" else None,
                subject=package.family,
            )


@rule(needs=Need.PROJECT_FILES, hidden_by=())
def channel_has_the_release(case: Case) -> Iterator[Finding]:
    """Its makers' selector asks for their own channel's build, and that channel has stopped."""
    for package, profile in case.frameworks:
        rows = [row for row in profile.rows(ChannelBuild) if row.selector in profile.packaging.cuda_pinned_by]
        for row in rows if package.installer == "conda" else ():
            selector, last = case.snapshot.named(row.selector), profile.release(row.versions.rpartition("-")[2])
            newest = max(map(cuda_from_tag, last.variants), key=pair) if last else None
            is_later = pair(package.version) > pair(row.versions.rpartition("-")[2])
            if selector and newest and is_later and pair(selector.version) > pair(newest):
                yield Finding(
                    cause=Cause.PACKAGE_MISMATCH,
                    severity="error",
                    summary=f"{selector.label} was never published; its channel stopped at CUDA {newest}",
                    evidence=(package_evidence(package), package_evidence(selector)),
                    remedies=(Remedy(f"Take {package.name} from conda-forge, with cuda-version in that line's place"),),
                    message="PackagesNotFoundError",
                    subject=package.family,
                )


@rule(needs=Need.PROJECT_FILES, hidden_by=())
def index_is_named(case: Case) -> Iterator[Finding]:
    """Its README may well add the option, so this is no error."""
    for package in (package for package, _ in case.frameworks if LACKS_INDEX in package.notes):
        change = Change("pip", (f"{package.name}=={package.version}",), index=package.notes[LACKS_INDEX])
        yield Finding(
            cause=Cause.BUILD_SETUP,
            severity="warning",
            summary=f"{package.label} is only on its makers' index, which the files do not name",
            evidence=(package_evidence(package),),
            remedies=(case.remedy("Name that index", change),),
            message=f"No matching distribution found for {package.name}=={package.version}",
            subject=LACKS_INDEX,
        )


@rule(needs=Need.PROJECT_FILES, hidden_by=())
def pins_go_together(case: Case) -> Iterator[Finding]:
    if refused := [package for package in case.snapshot.packages if REFUSED_BY in package.notes]:
        wanted = [package.name + package.notes[ASKED_FOR] for package in refused]
        yield Finding(
            cause=Cause.PACKAGE_MISMATCH,
            severity="error",
            summary=f"{refused[0].notes[REFUSED_BY]} cannot be installed beside {' and '.join(p.label for p in refused)}",
            evidence=tuple(package_evidence(p, f"is pinned, and {p.notes[ASKED_FOR]} is asked for") for p in refused),
            remedies=(Remedy(f"Ask for {' and '.join(wanted)}"),),
            message="ResolutionImpossible",
            subject=REFUSED_BY,
        )


@rule(needs=Need.PROJECT_FILES)
def libraries_are_supplied(case: Case) -> Iterator[Finding]:
    snapshot = case.snapshot
    for package, profile in case.frameworks:
        loads_them = package.gpu_build and package.installer != "conda" and not profile.packaging.self_contained
        if not (loads_them and package.cuda) or profile.is_built_elsewhere(package.version):
            continue
        has_cuda = any(not copy.version or provides(copy.version, package.cuda) for copy in snapshot.runtimes)
        has_cudnn = bool(snapshot.cudnn) or not package.cudnn or is_spared_cudnn(case, package)
        if case.is_bystander(package):
            is_reached = has_cuda and not (
                _has_only_wheels(case) and case.catalog.overlooks_wheels(package, snapshot.os)
            )
            yield from [] if is_reached else [_unsupplied_bystander(case, package, profile)]
        elif not (has_cuda and has_cudnn):
            yield _unsupplied(case, package, profile, has_cuda)
        elif LACKS_WHEELS in package.notes:
            yield _partly_supplied(case, package)
        elif _are_only_condas(case) and profile.trait(Trait.NEEDS_LIBRARY_PATH, package.version, os=snapshot.os):
            yield Finding(
                cause=Cause.LIBRARY_MISSING,
                severity="warning",  # its README may well set the variable
                summary=f"{package.label} finds conda's CUDA libraries only through {LIBRARY_PATH}, which the files do not set",
                evidence=(package_evidence(package),),
                remedies=(Remedy(f"Set {LIBRARY_PATH} to the environment's lib folder"),),
                message="Could not load dynamic library",
                subject=package.family,
            )
        elif _overlooks_wheels(case, package):
            variable = "PATH" if snapshot.os == "windows" else LIBRARY_PATH
            yield Finding(
                cause=Cause.LIBRARY_MISSING,
                severity="warning",
                summary=f"{package.label} does not find all of NVIDIA's wheels by itself, and the files do not put them on {variable}",
                evidence=(package_evidence(package),),
                remedies=(Remedy("Once it is installed, `envdoctor fix --apply` there does that"),),
                subject=package.family,
            )


@rule(needs=Need.PROJECT_FILES)
def wheels_need_preloading(case: Case) -> Iterator[Finding]:
    """It has no subject, so that it does not count against the patch that brings the wheels."""
    for package, profile in case.frameworks:
        has_wheels = package.gpu_build and package.installer == "pip" and case.snapshot.runtimes
        can_preload = profile.judging.preloading and not case.catalog.overlooks_wheels(package, case.snapshot.os)
        if has_wheels and can_preload and not case.has_self_contained and _has_only_wheels(case):
            yield Finding(
                cause=Cause.LIBRARY_MISSING,
                severity="warning",
                summary=f"{profile.title} finds NVIDIA's wheels only if the program first {profile.judging.preloading}",
                evidence=(package_evidence(package),),
                remedies=(
                    Remedy(
                        "If the program does neither, run `envdoctor fix --apply` in its environment, once that is made"
                    ),
                ),
                message=profile.judging.preloading_message,
            )


def _has_only_wheels(case: Case) -> bool:
    snapshot = case.snapshot
    return LIBRARY_PATH not in snapshot.variables and all(copy.origin == Place.PIP for copy in snapshot.runtimes)


def _overlooks_wheels(case: Case, package: Package) -> bool:
    snapshot = case.snapshot
    if cannot_borrow_cudnn(case, package) and all(copy.origin == Place.PIP for copy in snapshot.cudnn):
        return LIBRARY_PATH not in snapshot.variables
    return (
        _has_only_wheels(case)
        and not case.has_self_contained
        and case.catalog.overlooks_wheels(package, case.snapshot.os)
    )


def _are_only_condas(case: Case) -> bool:
    snapshot = case.snapshot
    return LIBRARY_PATH not in snapshot.variables and all(copy.origin == Place.CONDA for copy in snapshot.runtimes)


def _unsupplied(case: Case, package: Package, profile: PackageProfile, has_cuda: bool) -> Finding:
    snapshot = case.snapshot
    cuda = major(package.cuda) if major(package.cuda) > 10 else package.cuda
    needs = [*([] if has_cuda else [f"CUDA {cuda}"]), *([f"cuDNN {major(package.cudnn)}"] if package.cudnn else [])]
    is_given_another = not (has_cuda or case.has_self_contained) and any(
        copy.origin == Place.CONDA for copy in snapshot.runtimes
    )
    found = dict.fromkeys(short(copy.version) for copy in snapshot.runtimes if copy.version)
    is_overlooked = major(package.cuda) in map(major, found) and _overlooks_wheels(case, package)
    supply = "it does not find all that the files bring" if is_overlooked else "the files bring none"
    summary = (
        f"{package.label} needs {' and '.join(needs)}, {f'and {supply}' if is_overlooked else 'which nothing brings'}"
    )
    if not (is_certain := snapshot.lists_libraries or is_given_another):
        summary = f"{package.label} runs on the GPU only if the machine has {' and '.join(needs)}; {supply}"
    return Finding(
        cause=Cause.LIBRARY_MISSING,
        severity=case.error_if(is_certain),
        summary=summary,
        evidence=(package_evidence(package), Evidence("CUDA's libraries", ", ".join(found) or "none")),
        remedies=(_supplying(case, package, profile),),
        subject=package.family,
    )


def _partly_supplied(case: Case, package: Package) -> Finding:
    wheels, is_certain = package.notes[LACKS_WHEELS].split(), case.snapshot.lists_libraries
    summary = f"{package.label} loads more of NVIDIA's libraries than the files name"
    return Finding(
        cause=Cause.LIBRARY_MISSING,
        severity=case.error_if(is_certain),
        summary=summary if is_certain else f"{summary}, so it runs on the GPU only if the machine has the rest",
        evidence=(package_evidence(package), Evidence("not named", ", ".join(wheels))),
        remedies=(case.install("Add the other wheels", wheels),),
        subject=package.family,
    )


def _unsupplied_bystander(case: Case, package: Package, profile: PackageProfile) -> Finding:
    """It may be there only for its tools, and its own libraries could overwrite the other framework's."""
    remedy = Remedy(f"If {package.name} must use the GPU too, give it an environment of its own")
    return replace(_unsupplied(case, package, profile, has_cuda=False), severity="warning", remedies=(remedy,))


def _supplying(case: Case, package: Package, profile: PackageProfile) -> Remedy:
    """The same series, with the extra that brings them."""
    build, version = case.catalog.build_of(package), public(package.version)
    if build and build.extra and case.snapshot.os != "windows":
        # The first release of a series has more than once had an extra that does not install.
        pin = build.pin if build.pin and pair(build.pin) == pair(version) and "*" not in build.pin else version
        wanted = pins.pip_pins(profile, replace(build, pin=pin, needs=()), case.snapshot, case.matrix)
        return case.install("Ask for the extra that brings NVIDIA's libraries", wanted)
    command = case.command("envdoctor", "env", f"{package.family}=={short(version)}", "-o", "environment.yml")
    if case.snapshot.container:
        return Remedy(f"Start from an image with the libraries of CUDA {major(package.cuda)} and cuDNN")
    return Remedy("Write a conda file that brings NVIDIA's libraries", commands=(command,))
