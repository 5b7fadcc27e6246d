"""Releases of a package that can take CUDA's libraries from another framework of the project."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.choose.builds import fitting
from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import Build, Trait, TraitRow
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Finding
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import major, public, within
from envdoctor.projects.judging import Judged
from envdoctor.rules.case import Case
from envdoctor.rules.cudnn import cannot_borrow_cudnn

_MOST_BUILDS = 3


def beside_its_lender(finding: Finding, judged: Judged, matrix: Matrix) -> Iterator[tuple[str, Change]]:
    """The nearest first, each with what it is said to do."""
    profile, facts = matrix.catalog.identify(finding.subject or ""), judged.report.facts
    own = facts.package(finding.subject or "")
    lender = facts.package(profile.files.borrows_from or "") if profile else None
    lacks_them = finding.cause in (Cause.LIBRARY_MISSING, Cause.CUDNN_MISMATCH)
    if not (profile and own and lender and lender.gpu_build and lacks_them):
        return
    choices = fitting(profile, facts, matrix, judged.contents.python, near=public(own.version))
    cudnn = _cudnn_of(lender, matrix)
    builds = [build for _, build in choices if major(build.cuda) == major(lender.cuda)]
    builds = [build for build in builds if not (cudnn and build.cudnn) or major(build.cudnn) == major(cudnn)]
    if cannot_borrow_cudnn(Case(facts, matrix), own):
        builds = [_importing_its_lender(build, profile) for build in builds if not build.cudnn]
    for build in [build for build in builds if build.pin != own.version or build.needs][:_MOST_BUILDS]:
        summary = f"Install {build.distribution} {build.pin}, which is built for the CUDA of {lender.label}"
        yield summary, Change("pip", (f"{build.distribution}=={build.pin}", *build.needs))


def _importing_its_lender(build: Build, profile: PackageProfile) -> Build:
    """At the last such release, if it is among those of the build."""
    rows = (row for row in profile.rows(TraitRow) if row.trait is Trait.IMPORTS_LENDER and row.versions)
    last = next(((row.versions or "").rpartition("-")[2] for row in rows), None)
    return replace(build, pin=last) if last and within(last, build.versions) else build


def _cudnn_of(lender: Package, matrix: Matrix) -> str | None:
    profile = matrix.catalog.identify(lender.name)
    release = profile.release(lender.version) if profile else None
    return release.cudnn if release else None
