"""Does the cuDNN that gets loaded suit the cards and the packages that use it?"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.choose.builds import cudnn_pin
from envdoctor.choose.compatibility import Code, DriverFit, Fit, driver_fit
from envdoctor.choose.workloads import Workload
from envdoctor.matrix.package_rows import Trait
from envdoctor.matrix.rows import Cudnn
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Evidence, Finding, Remedy
from envdoctor.model.paths import file_name
from envdoctor.model.provenance import Place, Source
from envdoctor.model.snapshot import Library, Package
from envdoctor.model.versions import cuda_from_name, major, numbers, pair, short, within
from envdoctor.rules.case import Case, card_evidence, names, package_evidence
from envdoctor.rules.conflicts import is_contested
from envdoctor.rules.registry import rule, suspicion

# The library that programs open; from version 8 it opens the others.
CUDNN_FRONT = re.compile(r"(lib)?cudnn(\.so|64)")


class _InUse(NamedTuple):
    version: str | None
    code: Code
    source: str


def _installed(case: Case, prefix: str) -> Package | None:
    return next((package for package in case.snapshot.packages if package.name.startswith(prefix)), None)


def _suits(version: str | None, wanted: str | None) -> bool:
    return major(version) == major(wanted) and pair(version) >= pair(wanted)


def _in_use(case: Case, user: Workload) -> _InUse | None:
    """Its file where we read one, else the matrix's row for the only one around, or for its own installer's."""
    snapshot = case.snapshot
    for binary in snapshot.binaries:
        if binary.role == "cudnn" and (binary.sass or binary.ptx):
            versions = (load.version for b in snapshot.binaries for load in b.loads if load.path == binary.path)
            return _InUse(next(versions, None), Code(sass=binary.sass, ptx=binary.ptx), file_name(binary.path))
    copies = [copy for copy in snapshot.cudnn if copy.origin != Place.SYSTEM]
    if _has_it_built_in(user):
        copies = [copy for copy in copies if copy.origin != Place.CONDA]
    own = [copy for copy in copies if user.package and copy.origin == user.package.installer]
    releases = {numbers(copy.version)[:2]: copy.version for copy in own or copies}
    version = releases.popitem()[1] if len(releases) == 1 else None
    row = case.matrix.cudnn(version)
    if not row or len(numbers(version)) < 2:
        return None
    # Only the lower end binds: on a newer card cuDNN falls back on PTX.
    return _InUse(version, Code(cc=row.cc.partition("-")[0] + "-"), Source.MATRIX)


def _has_it_built_in(user: Workload) -> bool:
    """Its makers' conda build has. Those of conda-forge and Anaconda, whose build strings start so, use conda's."""
    package = user.package
    if package is None or package.installer != "conda" or not user.is_self_contained:
        return False
    return not (package.build or "").startswith(("cuda", "gpu"))


def _uses_cudnn(workload: Workload) -> bool:
    by_profile = workload.profile and workload.profile.judging.uses_cudnn
    return bool(by_profile or (workload.package and workload.package.cudnn))


@rule()
def has_kernels(case: Case) -> Iterator[Finding]:
    starting = (
        w for w in case.workloads if driver_fit(w.code.cuda, case.snapshot, case.matrix) is not DriverFit.IMPOSSIBLE
    )
    used = [(cudnn, user) for user in filter(_uses_cudnn, starting) if (cudnn := _in_use(case, user))]
    for version, cudnn in {cudnn.version: cudnn for cudnn, _ in used}.items():
        yield from _stranding(case, cudnn, [user for its, user in used if its.version == version])


def _stranding(case: Case, cudnn: _InUse, users: list[Workload]) -> Iterator[Finding]:
    served = [gpu for gpu in case.cards if any(case.fit(user.code, gpu) <= Fit.UNKNOWN for user in users)]
    if stranded := [gpu for gpu in served if case.fit(cudnn.code, gpu) is Fit.NO_CODE]:
        yield Finding(
            cause=Cause.NO_KERNEL_FOR_GPU,
            severity=case.error_if(case.cards[0] in stranded),
            summary=f"cuDNN {cudnn.version}, which {users[0].label} uses, has no kernels for {names(stranded)}",
            evidence=(*card_evidence(stranded), Evidence("cuDNN built for", cudnn.code.describe(), cudnn.source)),
            remedies=tuple(_older_cudnn(case, users[0], cudnn.version)),
            message="CUDNN_STATUS_EXECUTION_FAILED",
            subject=users[0].subject,
        )


def _older_cudnn(case: Case, user: Workload, version: str | None) -> list[Remedy]:
    """A package that pins its own cuDNN, or whose CUDA has no older one, must change instead."""
    pin = cudnn_pin(case.cards, case.matrix, major(version))
    row = case.matrix.cudnn(pin)
    if not row or not within(user.code.cuda or "12", row.cuda) or user.is_self_contained:
        return case.other_build(user.package)
    summary = f"Install cuDNN {pin}, the last with kernels for this card"
    wheel, conda = _installed(case, "nvidia-cudnn"), _installed(case, "cudnn")
    if wheel and not (conda and user.package and user.package.installer == "conda"):
        return [case.install(summary, [f"{wheel.name}=={pin}"], wheel)]
    if conda:
        return [case.install(summary, [f"cudnn>={major(pin)},<={pin}"], conda)]
    return [Remedy(summary)]


def _copies_in_reach(case: Case, workload: Workload, package: Package) -> list[Library]:
    """The copy that the loader picks; with no files read, any on the machine."""
    loads = [load for binary in case.snapshot.binaries if binary.package == package.name for load in binary.loads]
    for load in loads:
        if load.path and CUDNN_FRONT.match(load.name):
            return [Library(load.version, load.path)]
    return [] if loads or workload.is_self_contained else list(case.snapshot.cudnn)


def _is_known_not_to_suit(copy: Library, wanted: str | None) -> bool:
    if len(numbers(copy.version)) < 2:
        return bool(copy.version) and major(copy.version) != major(wanted)
    return not _suits(copy.version, wanted)


@rule()
def suits_packages(case: Case) -> Iterator[Finding]:
    for workload in case.workloads:
        package = workload.package
        if not package or not package.cudnn:
            continue
        copies = _copies_in_reach(case, workload, package)
        if is_contested(case, "libcudnn"):
            continue  # the cure is to keep one of the two wheels, and that rule says so
        if copies and all(_is_known_not_to_suit(copy, package.cudnn) for copy in copies):
            wanted, got = f"cuDNN {short(package.cudnn)} or a later {major(package.cudnn)}.x", copies[0]
            is_loaded = major(got.version) == major(package.cudnn)  # another major has another file name
            may_do = is_loaded and _takes_any_minor(workload, package)
            refusal = f"Loaded runtime CuDNN library: {got.version} but source was compiled with: {package.cudnn}"
            yield Finding(
                cause=Cause.CUDNN_MISMATCH,
                severity=case.error_if(not (may_do or is_spared_cudnn(case, package) or case.is_bystander(package))),
                summary=f"{package.label} needs {wanted}, and gets {got.version}",
                evidence=(package_evidence(package), Evidence("cuDNN", got.version or "", got.path)),
                remedies=(_suitable_cudnn(case, package, f"Install {wanted}"),),
                message=refusal if is_loaded else None,
                subject=package.family,
            )


def _takes_any_minor(workload: Workload, package: Package) -> bool:
    return bool(workload.profile and workload.profile.trait(Trait.ANY_CUDNN_MINOR, package.version))


def is_spared_cudnn(case: Case, package: Package | None) -> bool:
    """Whether only some of its models need cuDNN, and the package that runs those is absent."""
    profile = case.catalog.identify(package.name) if package else None
    row = profile.trait(Trait.CUDNN_FOR, package.version) if profile and package else None
    return bool(row and not case.snapshot.named(row.value or ""))


def cannot_borrow_cudnn(case: Case, package: Package) -> bool:
    """On Linux a framework's import loads no part of cuDNN, and such a package opens the parts by their names."""
    profile = case.catalog.identify(package.name)
    opens_parts = profile and profile.trait(Trait.CUDNN_FOR, package.version) and package.cudnn
    return bool(opens_parts) and case.snapshot.os != "windows" and not is_spared_cudnn(case, package)


def _suitable_cudnn(case: Case, package: Package, summary: str) -> Remedy:
    owner = _installed(case, "nvidia-cudnn") or _installed(case, "cudnn")
    if owner is None:
        return Remedy(summary)
    if package.cuda and major(cuda_from_name(owner.name) or package.cuda) != major(package.cuda):
        return Remedy(
            f"{owner.name} is for another CUDA; give {package.name} an environment of its own, or its build for that CUDA"
        )
    last = cudnn_pin(case.cards, case.matrix, major(package.cudnn))
    cap = f"<={last}" if last else f"<{major(package.cudnn) + 1}"
    bounds = package.requires.get(owner.name) or f">={short(package.cudnn)},{cap}"
    return case.install(summary, [owner.name + bounds], owner)


@suspicion
def card_older_than_any_release(case: Case) -> Iterator[Finding]:
    oldest = min(pair(row.cc) for row in case.matrix.rows(Cudnn))
    gpus = [gpu for gpu in case.cards if gpu.compute_capability and pair(gpu.compute_capability) < oldest]
    if gpus and any("cudnn" in sighting.line.lower() for sighting in case.snapshot.sightings):
        yield Finding(
            cause=Cause.NO_KERNEL_FOR_GPU,
            severity="error",
            summary=f"No release of cuDNN has kernels for {names(gpus)}",
            evidence=card_evidence(gpus),
            remedies=(Remedy("Build without cuDNN, or use a newer card"),),
        )


@suspicion
def older_copy_was_loaded(case: Case) -> Iterator[Finding]:
    copies = case.snapshot.cudnn
    loaded = next((copy for copy in copies if copy.origin == Place.LOADED), None)
    if loaded is None:
        return
    for package in case.snapshot.packages:
        if not package.cudnn or case.is_self_contained(package) or pair(loaded.version) >= pair(package.cudnn):
            continue
        if right := next((copy for copy in copies if _suits(copy.version, package.cudnn)), None):
            advice = "Find the other copy (`where cudnn64_*.dll`, or `ldconfig -p` and LD_LIBRARY_PATH) and take its folder off the path"
            yield Finding(
                cause=Cause.LIBRARY_SHADOWED,
                severity="info",
                summary=f"cuDNN {right.version} is installed, but an older copy, {loaded.version}, is found first",
                remedies=(Remedy(advice),),
            )
