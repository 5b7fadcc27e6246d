"""Filling in what a snapshot leaves unsaid but the matrix knows."""

from __future__ import annotations

import re
from dataclasses import replace

from envdoctor.choose.containers import uses_compat
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Build, Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.sections import matches
from envdoctor.model.provenance import Origin, Source
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Gpu, Package, Snapshot
from envdoctor.model.versions import cuda_from_name, cuda_from_tag, major, short


def complete(snapshot: Snapshot, matrix: Matrix) -> Snapshot:
    driver, catalog = snapshot.driver, matrix.catalog
    if driver and driver.version and not driver.cuda and not snapshot.system.jetson:
        driver = replace(driver, cuda=matrix.ceiling(driver.version))
    if driver and snapshot.container and uses_compat(snapshot, matrix):
        driver = replace(driver, cuda=short(snapshot.container.cuda))
    return replace(
        snapshot,
        driver=driver,
        gpus=tuple(_with_capability(gpu, matrix) for gpu in snapshot.gpus),
        packages=tuple(_with_build(package, snapshot, catalog) for package in catalog.classified(snapshot.packages)),
    )


def _with_capability(gpu: Gpu, matrix: Matrix) -> Gpu:
    card = None if gpu.compute_capability else matrix.cards.find(gpu.name)
    return replace(gpu, compute_capability=card.capability) if card else gpu


def _with_build(package: Package, snapshot: Snapshot, catalog: Catalog) -> Package:
    profile = catalog.identify(package.name)
    if not profile or package.gpu_build is False or package.role not in (Role.FRAMEWORK, Role.COMPANION):
        return package
    marks = f"{(package.version or '').partition('+')[2]} {package.build or ''}"
    if not package.gpu_build and _is_cpu_build(package, profile, snapshot, marks):
        return replace(package, gpu_build=False, cuda=None)
    cuda = package.cuda or cuda_from_tag(marks) or profile.cuda_in_version(package.version)
    cuda = cuda or _cuda_from_neighbours(package, profile, snapshot)
    package = replace(package, cuda=cuda)
    if build := _makers_build(package, profile, catalog):
        # Its own files may give only cuDNN's major, though it refuses an older minor than it was built with.
        cudnn = build.cudnn if package.cudnn in (None, str(major(build.cudnn))) else package.cudnn
        return replace(package, gpu_build=True, cuda=cuda or build.cuda, cudnn=cudnn)
    return replace(package, gpu_build=True) if cuda else package


def _makers_build(package: Package, profile: PackageProfile, catalog: Catalog) -> Build | None:
    """The matrix's row, where the package's name and version are enough to say that it is that build."""
    if package.installer == "conda" or package.source == Source.PROSE or profile.has_variants:
        return None
    if profile.identity.plugins and not package.cuda:
        return None
    build = catalog.build_of(package)
    if build and build.name and build.name != package.name and not package.gpu_build:
        return None  # that release's GPU build has another name
    return build


def _is_cpu_build(package: Package, profile: PackageProfile, snapshot: Snapshot, marks: str) -> bool:
    if package.source == Source.PROSE:
        return False
    if re.search(r"cpu|rocm|xpu", marks) or profile.is_cpu_distribution(package.name):
        return True
    parts = (other.build or "" for other in snapshot.packages if other.name in profile.identity.parts)
    has_plugin = any(profile.plugin_cuda(other.name) for other in snapshot.packages)
    if any(build.startswith("cpu") for build in parts) and not has_plugin:
        return True
    # Where plugins give the GPU, a report that shows none may only be leaving them out.
    return not profile.identity.plugins and bool(profile.trait(Trait.NO_GPU_BUILD, package.version, os=snapshot.os))


def _cuda_from_neighbours(package: Package, profile: PackageProfile, snapshot: Snapshot) -> str | None:
    """A bare package list names a build only through the package's name or the wheels that came with it."""
    by_plugins = (profile.plugin_cuda(other.name) for other in snapshot.packages)
    by_parts = (cuda_from_tag(other.build) for other in snapshot.packages if other.name in profile.identity.parts)
    if named := cuda_from_name(package.name) or next(filter(None, (*by_plugins, *by_parts)), None):
        return named
    if snapshot.origin is Origin.MACHINE:
        return None
    pins = {
        short(other.version) for other in snapshot.packages if matches(other.name, profile.packaging.cuda_pinned_by)
    }
    return pins.pop() if len(pins) == 1 else None
