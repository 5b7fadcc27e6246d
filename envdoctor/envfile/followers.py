"""Packages that are compiled against one release of a framework, and so must move when it does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from envdoctor.choose.pins import pairings, prebuilt_address
from envdoctor.envfile.candidate import Candidate, Opening, Rank, pythons_in
from envdoctor.envfile.wants import Want
from envdoctor.matrix import first
from envdoctor.matrix.package_rows import Build, CondaBuild, Pairing, Prebuilt, Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.requirement import name_of
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import numbers, pair, short, within

PYTHON_TAG = "{python}"  # in a wheel's address, until the Python is settled


def by_conda(wants: Sequence[Want], snapshot: Snapshot) -> Candidate | None:
    """None unless conda-forge has them all, since wheels are made for the makers' own build of the framework."""
    lines = {}
    for want in wants:
        rows = want.profile.rows(CondaBuild) if want.profile else []
        row = first(row for row in rows if snapshot.platform in row.platforms)
        if row and not want.by_pip:
            lines[row.name] = "conda-forge's build, which follows its framework"
        elif not want.profile or want.profile.names_its_files:
            return None
    return Candidate(conda=lines)


def with_their_patch(build: Build, framework: Want, wants: Sequence[Want]) -> Build:
    """The patch release that they pin, where the matrix lists another."""
    rows = (row for want in wants if want.profile for row in want.profile.rows(Pairing) if _is_open_to(want, row.pin))
    patches = [row.made_for for row in rows if pair(row.made_for) == pair(build.pin)]
    return build if framework.exact or not patches else replace(build, pin=max(patches, key=numbers))


def by_pip(wants: Sequence[Want], framework: Want, build: Build, snapshot: Snapshot) -> Candidate | None:
    """None when one of them cannot be had for this build at all."""
    found = Candidate()
    for want in wants:
        profile = want.profile
        if profile is None or _can_stay(want, profile, framework, build):
            continue
        ready = _paired(want, profile, framework, build, snapshot) or prebuilt(want, profile, build, snapshot)
        if not profile.names_its_files:
            ready = Candidate(pip={want.name: "its conda build ties it to the earlier framework" if want.soft else ""})
        elif not ready and not profile.packaging.source_only and not (want.soft and profile.judging.unless_required):
            return None
        rows = profile.rows(Prebuilt)
        if not ready and rows and not any(_serves(row.cc, snapshot) for row in rows):
            found = found.plus(Candidate(unserved=(want.name,)))
        found = found.plus(ready or Candidate(left_behind=(want.name,), rank=Rank(left_behind=1)))
    return found


def _is_open_to(want: Want, version: str | None) -> bool:
    return want.soft or not version or want.requirement.accepts(version)


def _can_stay(want: Want, profile: PackageProfile, framework: Want, build: Build) -> bool:
    if not want.soft or not want.by_pip:
        return False
    if not profile.names_its_files:
        return True
    is_same_cuda = pair(build.cuda) == pair(framework.near_cuda)
    return build.pin == framework.near and (is_same_cuda or not profile.packaging.source_only)


def _serves(cc: str, snapshot: Snapshot) -> bool:
    return all(within(gpu.compute_capability, cc) for gpu in snapshot.visible_gpus)


def _paired(want: Want, profile: PackageProfile, framework: Want, build: Build, snapshot: Snapshot) -> Candidate | None:
    for row in pairings(profile, framework.profile, build.pin, build.cuda) if framework.profile else ():
        has_build = not profile.trait(Trait.NO_GPU_BUILD, row.pin, os=snapshot.os)
        if has_build and _is_open_to(want, row.pin) and _serves(row.cc, snapshot):
            why = f"{Opening.GOES_WITH} {build.package} {build.pin}"
            return Candidate(pythons_in(row.python), pip={f"{want.name}=={row.pin}": why})
    return None


def prebuilt(want: Want, profile: PackageProfile, build: Build, snapshot: Snapshot) -> Candidate | None:
    def suits(row: Prebuilt) -> bool:
        is_for_build = within(build.pin, row.made_for) and within(build.cuda, row.cuda)
        has_version = not (row.versions and want.near) or within(want.near, row.versions or "")
        return is_for_build and has_version and snapshot.platform in row.platforms and _is_open_to(want, row.pin)

    row = first(row for row in profile.rows(Prebuilt) if suits(row) and _serves(row.cc, snapshot))
    if row is None or not profile.shipped.wheels:
        return None
    why = f"prebuilt for {build.package} {short(build.pin)}"
    address = prebuilt_address(profile, row, build.pin, build.cuda, PYTHON_TAG)
    if address.endswith(".whl"):
        return Candidate(pythons_in(row.python), pip={f"{want.name} @ {address}": why})
    name = name_of(want.text) if row.versions else want.name
    pin = f"=={want.near}" if row.versions and want.near else ""
    return Candidate(pythons_in(row.python), pip={f"-f {address}": f"wheels {why}", name + pin: why})
