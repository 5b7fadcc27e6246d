"""Ranking a framework's builds for every card, the driver, Python and the platform at once."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from envdoctor.choose.compatibility import Code, DriverFit, Fit, driver_fit, worst_fit
from envdoctor.matrix import Matrix, first
from envdoctor.matrix.package_rows import Build, CondaBuild
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.rows import Cudnn
from envdoctor.model import arch
from envdoctor.model.snapshot import Gpu, Snapshot
from envdoctor.model.versions import major, numbers, pair, within

_FIRST_CUDNN_ON_FORGE = 7


class Choice(NamedTuple):
    fit: Fit
    build: Build


class CondaRange(NamedTuple):
    """The builds of one CUDA major that suit the cards, and the lowest and highest CUDA release among them."""

    rows: tuple[CondaBuild, ...]
    low: str
    high: str

    @property
    def name(self) -> str:
        return self.rows[0].name

    @property
    def build(self) -> str:
        """A pattern for their build strings."""
        return f"cuda{self.low.replace('.', '') if self.low == self.high else major(self.high)}*"


def fitting(
    profile: PackageProfile,
    snapshot: Snapshot,
    matrix: Matrix,
    python: str | None,
    near: str | None = None,
    pinned: str | None = None,
) -> list[Choice]:
    """Installable builds that run on every visible card, best first.

    Native code goes before JIT. Then comes the release fewest steps from `near`, or else the newest, then the best CUDA.
    With `pinned`, the builds of that one release, which the matrix need only describe.
    """
    choices = []
    for build in profile.builds(snapshot.platform or "linux-64"):
        if within(pinned, build.versions) and (
            build.pin or build.extra in (None, "", _plain_extra(profile, build, pinned))
        ):
            build = replace(build, pin=pinned)
        elif pinned:
            continue
        fit = worst_fit(Code.of(build), snapshot.visible_gpus, snapshot, matrix)
        runs = fit is Fit.NATIVE or (fit is Fit.JIT and major(build.cuda) >= 11) or (fit is Fit.UNKNOWN and pinned)
        suits_python = not python or within(python, build.python)
        if build.pin and runs and suits_python and _cudnn_exists(profile, build, snapshot, matrix):
            choices.append(Choice(fit, build))

    def preference(choice: Choice) -> tuple[object, ...]:
        build = choice.build
        newest = [-number for number in (*numbers(build.pin), 0, 0)[:3]]
        return choice.fit, abs(steps(profile, near, build.pin)), newest, _cuda_preference(build, snapshot, matrix)

    return sorted(choices, key=preference)


def _plain_extra(profile: PackageProfile, build: Build, version: str | None) -> str | None:
    """Today's name for it. Extras of earlier names also need their makers' page of links."""
    supply = profile.supply(version)
    return supply.extra.format(major=major(build.cuda)) if supply and supply.extra else None


def steps(profile: PackageProfile, start: str | None, end: str | None) -> int:
    """How many of its minor releases lie from one version up to another; 0 with no start."""
    releases = {pair(start), *(pair(build.pin) for build in profile.builds("linux-64") if build.pin)}
    return sum((release < pair(end)) - (release < pair(start)) for release in releases) if start else 0


def _cuda_preference(build: Build, snapshot: Snapshot, matrix: Matrix) -> tuple[int, bool, bool, int]:
    """The newest major, what plain pip installs, and then the minor closest to what the driver fully serves."""
    first_number, minor = pair(build.cuda)
    fully_served = driver_fit(build.cuda, snapshot, matrix) is DriverFit.FINE
    return -first_number, build.variant is not None, not fully_served, -minor if fully_served else minor


def _cudnn_exists(profile: PackageProfile, build: Build, snapshot: Snapshot, matrix: Matrix) -> bool:
    """From its version 9, no cuDNN serves the oldest cards that a framework still has code for."""
    release = profile.release(build.pin)
    generation = major(build.cudnn or (release.cudnn if release else None))
    if generation < 9:
        return not 0 < generation < _FIRST_CUDNN_ON_FORGE
    rows = matrix.rows(Cudnn)
    # A table that starts later, as an older matrix's may, does not show which cards the first releases served.
    is_complete = any(numbers(row.versions)[:2] <= (9, 0) for row in rows)
    oldest = min((pair(row.cc) for row in rows if is_complete and major(row.versions) >= 9), default=(0, 0))
    return all(pair(gpu.compute_capability) >= oldest for gpu in snapshot.visible_gpus if gpu.compute_capability)


def cudnn_pin(cards: list[Gpu], matrix: Matrix, generation: int = 9) -> str | None:
    """The newest cuDNN that serves these cards, when the very newest does not."""
    rows = sorted(matrix.rows(Cudnn), key=lambda row: numbers(row.versions), reverse=True)
    known = [gpu.compute_capability for gpu in cards if gpu.compute_capability]
    row = first(r for r in rows if major(r.versions) == generation and all(within(cc, r.cc) for cc in known))
    return row.pin if row and generation == major(rows[0].versions) else None


def conda_ranges(profile: PackageProfile, snapshot: Snapshot, matrix: Matrix) -> list[CondaRange]:
    """One for each CUDA major with a conda-forge build, newest first."""
    ranges: dict[int, CondaRange] = {}
    cards = [gpu.compute_capability for gpu in snapshot.visible_gpus if gpu.compute_capability]
    for row in profile.rows(CondaBuild):
        releases = [
            level.cuda
            for level in matrix.levels
            if within(level.cuda, row.cuda)
            and driver_fit(level.cuda, snapshot, matrix) is not DriverFit.IMPOSSIBLE
            and all(within(cc, row.cc) and _toolkit_serves(level.cuda, cc, matrix) for cc in cards)
        ]
        for cuda in releases if (snapshot.platform or "linux-64") in row.platforms else ():
            rows, low, high = ranges.get(major(cuda), ((), cuda, cuda))
            ranges[major(cuda)] = CondaRange((*rows, row), min(low, cuda, key=pair), max(high, cuda, key=pair))
    return sorted(ranges.values(), key=lambda each: pair(each.high), reverse=True)


def _toolkit_serves(cuda: str, capability: str, matrix: Matrix) -> bool:
    card = arch.number(capability)
    return any(matrix.chips.runs_natively(f"sm_{sm}", card, cuda) for sm in matrix.targets(cuda) or ())
