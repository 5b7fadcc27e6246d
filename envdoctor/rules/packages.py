"""Is each package and named file a build that can use the GPU on this system?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.matrix.package_rows import Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Evidence, Finding, Remedy, Severity
from envdoctor.model.paths import file_name
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import LACKS_EXTRA, Binary, Package
from envdoctor.model.versions import numbers, pair, short
from envdoctor.packages import hook_for
from envdoctor.rules.case import Case, package_evidence
from envdoctor.rules.registry import rule


def _severity_without_gpu(case: Case, profile: PackageProfile) -> Severity:
    if case.requires(profile.name):
        return "error"
    working = (workload.profile for workload in case.workloads)
    if any(other and other.role is Role.FRAMEWORK and other is not profile for other in working):
        return profile.judging.cpu_build_beside
    is_named_so = {own.name: own.is_cpu_distribution(each.name) and "cpu" in each.name for each, own in case.frameworks}
    if is_named_so.get(profile.name) and not all(is_named_so.values()):
        return profile.judging.cpu_build_beside  # another one is meant for the GPU
    return profile.cpu_build_severity


@rule()
def cpu_builds(case: Case) -> Iterator[Finding]:
    for profile in case.catalog.profiles_of(case.snapshot.packages):
        package = case.snapshot.package(profile.name)
        if not profile.does_gpu_work or not package or package.gpu_build is not False:
            continue
        if "shipped_cuda" in package.notes:  # it has builds for other CUDAs, and its own rule says so
            continue
        if case.snapshot.os == "windows" and profile.trait(Trait.NO_GPU_BUILD, package.version, os="windows"):
            yield _not_on_windows(case, package, profile)
        else:
            yield _cpu_build(case, package, profile)


def _cpu_build(case: Case, package: Package, profile: PackageProfile) -> Finding:
    if profile.role is Role.LIBRARY:
        summary = f"If you need its CUDA functions, build {profile.name} from source with these flags"
        remedies = [case.remedy(summary, Change("rebuild", name=profile.name), "manual")]
    else:
        remedies = case.other_build(package)
    built = f"built for {package.notes['backend']}" if "backend" in package.notes else "built without CUDA"
    fault = f"was {built}, so it cannot use the card"
    if LACKS_EXTRA in package.notes:
        fault = f"has no extra {package.notes[LACKS_EXTRA]}, so pip installs its build for the CPU"
    return Finding(
        cause=Cause.CPU_ONLY_BUILD,
        severity=_severity_without_gpu(case, profile),
        summary=f"{package.label} {fault}",
        evidence=(package_evidence(package, f"{package.version}, {built}"),),
        remedies=tuple(remedies),
        message=profile.judging.cpu_build_message,
        subject=profile.name,
    )


def _not_on_windows(case: Case, package: Package, profile: PackageProfile) -> Finding:
    summary = f"{package.label} cannot use a GPU on native Windows"
    in_wsl = f"Run {profile.name} inside WSL2, where its Linux build for CUDA uses the same Windows driver, and check it again there"
    remedies = [Remedy(in_wsl, commands=("wsl --install",))]
    installable = (build for build in profile.builds("win-64") if build.pin)
    if last := max(installable, key=lambda build: numbers(build.pin), default=None):
        release, python = short(last.pin), last.python.rpartition("-")[2]
        summary += f"; {release} was the last that could"
        cudnn = f", cuDNN {last.cudnn}" if last.cudnn else ""
        stay = f"Or stay on Windows with {profile.title} {release}, CUDA {last.cuda}{cudnn} and Python {python}"
        remedies.append(Remedy(stay, commands=(f"envdoctor env {profile.name}=={release} -o environment.yml",)))
    return Finding(
        cause=Cause.PLATFORM_UNSUPPORTED,
        severity=_severity_without_gpu(case, profile),
        summary=summary,
        evidence=(package_evidence(package),),
        remedies=tuple(remedies),
        subject=profile.name,
    )


def _subject(case: Case, binary: Binary) -> str:
    return case.catalog.family(binary.package) if binary.package else binary.path


@rule()
def glibc_is_new_enough(case: Case) -> Iterator[Finding]:
    glibc = case.snapshot.system.glibc
    advice = "Use a build made for this system (conda-forge's need only an old glibc), or a container"
    for binary in case.snapshot.binaries:
        if glibc and pair(binary.glibc) > pair(glibc):
            needs = Evidence("needs", f"glibc {binary.glibc}", binary.path)
            yield Finding(
                cause=Cause.PLATFORM_UNSUPPORTED,
                severity="error",
                summary=f"{file_name(binary.path)} needs a newer glibc than this system has",
                evidence=(needs, Evidence("this system", f"glibc {glibc}")),
                remedies=(Remedy(advice),),
                message=f"version `GLIBC_{binary.glibc}' not found",
                subject=_subject(case, binary),
            )


@rule()
def named_files_without_gpu_code(case: Case) -> Iterator[Finding]:
    for binary in case.snapshot.binaries:
        if binary.role != "named" or binary.sass or binary.ptx or binary.cuda or binary.loads:
            continue
        profile = case.catalog.identify(binary.project or "")
        rebuild = Change("rebuild", name=binary.project or "cmake")
        yield Finding(
            cause=Cause.CPU_ONLY_BUILD,
            severity=profile.cpu_build_severity if profile else "warning",
            summary=f"{file_name(binary.path)} holds no GPU code and links no CUDA library",
            evidence=(Evidence("file", binary.path),),
            remedies=(case.remedy("Rebuild it with these flags", rebuild, "manual"),),
            subject=_subject(case, binary),
        )


@rule()
def packages_own_checks(case: Case) -> Iterator[Finding]:
    for profile in case.catalog.profiles_of(case.snapshot.packages):
        for finding in hook_for(profile).findings(case.snapshot):
            # A hook knows no installer, so it names only the change.
            remedies = (
                case.remedy(r.summary, r.change) if r.change and not r.commands else r for r in finding.remedies
            )
            yield replace(finding, remedies=tuple(remedies))
