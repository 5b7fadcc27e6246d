"""A solver takes the newest NVRTC of a CUDA major, and knows nothing of the card or of the driver's minor."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

from envdoctor.choose import toolkits
from envdoctor.choose.compatibility import DriverFit, driver_fit
from envdoctor.envfile.document import Section
from envdoctor.envfile.faults import Fault
from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import Trait
from envdoctor.model.nvidia_wheels import nvidia_wheel
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import major, pair, short, within
from envdoctor.rules.run_time_tools import NVRTC_PACKAGE
from envdoctor.sources.declared import SELECTORS

_BRING_NVRTC = {"cuda-nvrtc", "cuda-libraries", "cuda-runtime"}


def unsuitable_nvrtc(packages: Sequence[Package], snapshot: Snapshot, matrix: Matrix) -> Iterator[Fault]:
    """For a package that hands the driver PTX of its own compiling, which must be no newer than the driver."""
    for package in packages:
        profile = matrix.catalog.identify(package.name)
        if not (profile and profile.role is Role.SPECIALIST and profile.trait(Trait.LOADS_PTX, package.version)):
            continue
        owner = _owner_of_its_nvrtc(package, packages, snapshot, matrix)
        if owner is None:
            continue
        nvrtc = short(owner.cuda if owner.role is Role.FRAMEWORK else owner.version)
        newest = _limit_below(nvrtc, snapshot, matrix)
        if not newest:
            continue
        summary = f"{profile.title} would compile with CUDA {nvrtc}; this card and driver take {newest} at most"
        if owner.role is Role.FRAMEWORK:
            yield Fault(summary, owner.family)
        elif owner.installer == "conda":
            yield Fault(summary, pins=(f"cuda-version<={newest}",))
        elif major(nvrtc) == major(newest):
            yield Fault(summary, pins=(f"{owner.name}<{major(newest)}.{pair(newest)[1] + 1}",))


def missing_headers(
    packages: Sequence[Package], conda_lines: Collection[str], snapshot: Snapshot, matrix: Matrix
) -> Iterator[Fault]:
    """conda's NVRTC comes with none that a wheel would find. A framework that pins their wheel settles the release."""
    cuda = _release_of_nvrtc(packages, conda_lines, snapshot, matrix)
    if any(major(toolkit.version) == major(cuda) for toolkit in snapshot.toolkits):
        return
    wheel = nvidia_wheel("cuda-runtime", major(cuda))
    there = next((each for each in packages if each.name == wheel), None)
    has_own_nvrtc = any(each.name == nvidia_wheel("nvrtc", major(cuda)) for each in packages)
    for package in (package for package in packages if cuda and package.installer == "pip"):
        profile = matrix.catalog.identify(package.name)
        row = profile.trait(Trait.NEEDS_HEADERS, package.version) if profile else None
        if not (row and pair(cuda) >= pair(row.value)):
            continue
        summary = f"{package.label} needs the headers of CUDA {cuda} to compile its kernels"
        owner = _framework_with_wheels(packages, cuda, snapshot, matrix)
        if owner and short(owner.cuda) != cuda:
            summary = f"{package.label} needs headers of its NVRTC's CUDA, and {owner.label} brings those of {short(owner.cuda)}"
            yield Fault(summary, pins=(f"cuda-version={short(owner.cuda)}",), section=Section.CONDA)
        elif not (owner or there):
            yield Fault(summary, pins=(f"{wheel}=={cuda}.*",), section=Section.PIP)
        elif not owner and there and there.version and short(there.version) != cuda and not has_own_nvrtc:
            yield Fault(summary, pins=(f"{wheel}=={cuda}.*",))


def _release_of_nvrtc(packages: Sequence[Package], lines: Collection[str], snapshot: Snapshot, matrix: Matrix) -> str:
    """conda's. With no solution, that of the newest which the file's CUDA admits."""
    versions = {each.name: each.version for each in packages if each.installer == "conda"}
    if versions.get("cuda-nvrtc") or not _BRING_NVRTC & {*lines} or not versions.get("cuda-version"):
        return short(versions.get("cuda-nvrtc"))
    admitted = (
        each for each in toolkits.suitable_releases(snapshot, matrix) if within(each, short(versions["cuda-version"]))
    )
    return max(admitted, key=pair, default="")


def _framework_with_wheels(
    packages: Sequence[Package], cuda: str | None, snapshot: Snapshot, matrix: Matrix
) -> Package | None:
    """One of pip's that pins NVIDIA's wheels for that major."""
    for package in (each for each in packages if each.installer == "pip" and snapshot.os != "windows"):
        profile = matrix.catalog.identify(package.name)
        pins_them = profile and profile.role is Role.FRAMEWORK and profile.packaging.self_contained
        if pins_them and package.cuda and major(package.cuda) == major(cuda):
            return package
    return None


def _owner_of_its_nvrtc(
    user: Package, packages: Sequence[Package], snapshot: Snapshot, matrix: Matrix
) -> Package | None:
    """NVRTC's own package, or a framework that pins that."""
    beside = [package for package in packages if package.installer == user.installer]
    compilers = [package for package in beside if NVRTC_PACKAGE.fullmatch(package.name)]
    if user.installer == "conda":
        selectors = [package for package in beside if package.name in SELECTORS and package.version]
        return next(iter(compilers or selectors), None)  # with no solution, the file's line speaks for it
    own = (package for package in compilers if major(package.version) == major(user.cuda))
    return _framework_with_wheels(beside, user.cuda, snapshot, matrix) or next(own, None)


def _limit_below(nvrtc: str, snapshot: Snapshot, matrix: Matrix) -> str | None:
    """The newest release that would do, if this one is too new."""
    releases = toolkits.suitable_releases(snapshot, matrix)
    served = [cuda for cuda in releases if driver_fit(cuda, snapshot, matrix) is DriverFit.FINE]
    newest = max(served, key=pair, default=None)
    is_fine = driver_fit(nvrtc, snapshot, matrix) is DriverFit.FINE and not toolkits.untargetable(
        nvrtc, snapshot, matrix
    )
    return newest if newest and pair(nvrtc) > pair(newest) and not is_fine else None
