"""The file's pip packages whose code uses a name that its Python, framework or library lacks. No solver sees that."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial

from envdoctor.envfile.bounding import bound
from envdoctor.envfile.broken_imports import BrokenImports
from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.package_code import Reading, Reliance, is_readable, reading_of
from envdoctor.envfile.pip_solver import PipSolver
from envdoctor.envfile.solving import Solved
from envdoctor.envfile.undeclared_imports import undeclared_imports
from envdoctor.envfile.uv import Release
from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import Removal
from envdoctor.matrix.rows import KnownBug, Removed
from envdoctor.model.requirement import Requirement
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import numbers, public, short, within

_MOST_PACKAGES, _DOWNLOADS_AT_ONCE, _NAMED_IN_A_WARNING = 200, 8, 6
_MOST_LEVELS = 3
_IN_SETUPTOOLS = "pkg_resources"


@dataclass(frozen=True)
class _Gone:
    owner: Package
    since: str

    @property
    def place(self) -> str:
        if self.owner.name == "python":
            return f"Python {short(self.owner.version)}"
        is_within_its_series = short(self.since) == short(self.owner.version) != self.since
        return f"{self.owner.name} {public(self.owner.version) if is_within_its_series else short(self.owner.version)}"


@dataclass
class Outgrown:
    draft: Draft
    solved: Solved
    verdict: Verdict
    by_conda: Sequence[Package]
    assumed: Sequence[Package]  # helpers that no solver has shown
    pip: PipSolver
    matrix: Matrix
    solve_conda: Callable[[Draft], Solved]
    judge: Callable[[Sequence[Package]], Verdict]
    is_all_solved: bool = False

    @property
    def _python(self) -> str:
        return self.draft.target.python or ""

    def _owners(self) -> dict[str, Package]:
        """By family. In a file that we did not move, only those that are free to drift."""
        known = (*self.assumed, *self.verdict.packages, Package("python", self._python))
        held = {entry.name for entry in self.draft.live() if entry.requirement and entry.requirement.is_capped}
        held = set() if self.draft.has_moved else {*map(self.matrix.catalog.family, held)}
        owners = {self.matrix.catalog.family(each.name): each for each in known if each.version}
        owners |= {each.name: each for each in known if each.version and each.name in owners}  # before its parts
        return {name: each for name, each in owners.items() if name not in held}

    @cached_property
    def _gone(self) -> dict[str, _Gone]:
        """By name. A package that is called like a module of Python's, such as `standard-imghdr`, brings it back."""
        owners = self._owners()
        gone: dict[str, _Gone] = {}
        for row in self.matrix.rows(Removed):
            if row.package in owners and within(owners[row.package].version, row.versions):
                gone |= dict.fromkeys(row.names, _Gone(owners[row.package], row.versions.partition("-")[0]))
        for profile in (profile for profile in self.matrix.catalog if profile.name in owners):
            owner = owners[profile.name]
            for removal in profile.rows(Removal):
                if removal.applies_to(owner.version) and not removal.without:
                    gone |= dict.fromkeys(removal.names, _Gone(owner, removal.since))
        words = {word.removeprefix("py") for each in self.solved.packages for word in each.name.split("-")}
        return {name: each for name, each in gone.items() if name not in words}

    def _reading(self, release: Release) -> Reading | None:
        return reading_of(release, tuple(name for name, each in self._gone.items() if each.owner.name != release.name))

    def _releases(self, names: Iterable[str]) -> list[Release]:
        """Of those that pip installs and that no rule describes."""
        versions = {each.name: each.version for each in (*self.solved.packages, *self.solved.built)}
        kept = {each.name for each in self.by_conda if each.version == versions.get(each.name)}
        pips = dict.fromkeys(name for name in names if name in versions.keys() - kept)
        pins = [f"{name}=={public(versions[name])}" for name in pips if not self.matrix.catalog.identify(name)]
        return self.pip.releases(pins, self._python)

    def _read(self) -> dict[Release, Reading]:
        """The file's lines, and then the dependencies that these import at once. Of those, only the import counts."""
        seen = dict.fromkeys(entry.name for entry in self.draft.live(Section.PIP))
        releases, found = [*self._followers_by_conda(), *self._releases(seen)], dict[Release, Reading]()
        for level in range(_MOST_LEVELS):
            releases = [*filter(is_readable, releases)][: _MOST_PACKAGES - len(found)]
            with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
                readings = dict(zip(releases, pool.map(self._reading, releases), strict=True))
            for release, reading in readings.items():
                if reading:
                    uses = [use for use in reading.reliances if use.stops_the_import or not level]
                    found[release] = replace(reading, reliances=uses)
            imported = sorted({name for each in readings.values() if each for name in each.imports} - {*seen})
            seen |= dict.fromkeys(imported)
            releases = self._releases(imported) if level + 1 < _MOST_LEVELS else []
        return found

    def _followers_by_conda(self) -> Iterator[Release]:
        """pip's release stands in for a pin of conda's that is made for a framework, which pip brings."""
        catalog = self.matrix.catalog
        by_pip = catalog.profiles_of(each for each in self.verdict.frameworks if each.installer == "pip")
        followers = {name for profile in by_pip for bug in profile.rows(KnownBug) for name in bug.beside}
        for entry in self.draft.live(Section.CONDA) if self.draft.has_moved else ():
            series = entry.requirement.series if entry.requirement else None
            if series and entry.name in followers and not catalog.identify(entry.name):
                yield from self.pip.releases([f"{entry.name}=={series}.*"], self._python)

    def faults(self) -> list[Fault]:
        """A cure of the first kind changes releases, so the second is looked for afterwards."""
        readings = self._read()
        if faults := list(self._of_listed_names(readings)):
            return faults
        if faults := list(self._of_undeclared_imports(readings)):
            return faults
        readings |= dict.fromkeys(self._pure_frameworks(readings.values()), Reading([], frozenset()))
        works_with = partial(self._works_with, may_build=True)
        return list(BrokenImports(self.draft, readings, self.verdict, self.pip, works_with).faults())

    def _of_undeclared_imports(self, readings: Mapping[Release, Reading]) -> Iterator[Fault]:
        """Only where the solvers have shown all that gets installed. An export lists what its author could do with."""
        is_unseen = set(self.solved.left_out) - {each.name for each in self.solved.built}
        if self.is_all_solved and not (is_unseen or self.draft.is_export):
            installed = (*self.by_conda, *self.solved.packages, *self.solved.built)
            yield from (
                each
                for each in undeclared_imports(readings, installed, self.matrix.catalog)
                if self._works_with(each.pins[0])
            )

    def _pure_frameworks(self, readings: Iterable[Reading]) -> Iterator[Release]:
        """Those that are imported at once, and keep their compiled part in another package."""
        imported = {name for reading in readings for name in reading.imports}
        own = (each for each in self.solved.packages if each.name in imported)
        profiles = ((each, self.matrix.catalog.identify(each.name)) for each in own)
        pins = [f"{each.name}=={public(each.version)}" for each, p in profiles if p and p.identity.plugins]
        return (release for release in self.pip.releases(pins, self._python) if release.wheels and is_readable(release))

    def _of_listed_names(self, readings: Mapping[Release, Reading]) -> Iterator[Fault]:
        in_part = []
        for release, uses in ((release, reading.reliances) for release, reading in readings.items()):
            grave = next(filter(self._is_grave, uses), None)
            if grave and grave.stops_the_import:
                yield from self._cure(release, grave.name)
            elif grave and (pin := self._later_release(release)):
                lack = f"{grave.name}, which {self._gone[grave.name].place} lacks"
                yield Fault(f"{release.name} {release.version} uses {lack}", pins=(pin,), stands_alone=True)
            elif uses and (cap := self._harmless_cap(uses)):
                yield Fault(
                    f"parts of {release.name} {release.version} use {_IN_SETUPTOOLS}, which later releases lack",
                    pins=(cap,),
                )
            elif uses:
                in_part.append(f"{release.name} ({(grave or uses[0]).name})")
        if in_part and self.draft.has_moved:
            listed = ", ".join(in_part[:_NAMED_IN_A_WARNING]) + (" and more" if in_part[_NAMED_IN_A_WARNING:] else "")
            self.verdict.warnings.append(
                f"Parts of these packages use a name that is now gone, and fail if your code reaches them: {listed}."
            )

    def _harmless_cap(self, uses: Sequence[Reliance]) -> str | None:
        """In a file that moves anyway, an earlier setuptools costs nothing."""
        if not (self.draft.has_moved and any(use.name == _IN_SETUPTOOLS for use in uses)):
            return None
        gone = self._gone[_IN_SETUPTOOLS]
        return cap if self._can_hold(gone.owner, cap := f"{gone.owner.name}<{gone.since}") else None

    def _is_grave(self, use: Reliance) -> bool:
        """A library's stray use of NumPy or Python seldom runs. Its use of the framework that we moved is its work."""
        is_of_a_framework = self.matrix.catalog.identify(self._gone[use.name].owner.name) is not None
        return use.stops_the_import or (is_of_a_framework and self.draft.has_moved)

    def _cure(self, release: Release, name: str) -> Iterator[Fault]:
        gone = self._gone[name]
        summary = f"{release.name} {release.version} uses {name} on import, which {gone.place} lacks"
        cap = f"{gone.owner.name}<{gone.since}"
        if gone.owner in self.assumed and not self.draft.is_changed:
            advice = f"No solver has seen which release it gets; a line `{cap}` rules that out."
            self.verdict.warnings.append(f"{summary}. {advice}")
        elif self._can_hold(gone.owner, cap):
            yield Fault(summary, pins=(cap,))
        elif (self.draft.has_moved or self.draft.is_changed) and (pin := self._later_release(release)):
            yield Fault(summary, pins=(pin,), stands_alone=True)
        elif self._is_our_doing(gone) and not self.draft.is_export:  # which lists much that is never imported
            line = "its line" if self.draft.named(release.name) else "the line that brings it"
            way_on = f"no later release of it that goes with the other lines cures that. If you can do without {release.name}, take {line} out"
            family = self.matrix.catalog.family(gone.owner.name)
            yield Fault(f"{summary}, and {way_on}", family, last_good=self._last_seen_with(gone))
        else:
            is_open = self.matrix.catalog.identify(gone.owner.name) and not self.draft.has_moved
            advice = f' For an earlier one: envdoctor env "{cap}" --base FILE' if is_open else ""
            self.verdict.warnings.append(f"{summary}, so its import will fail.{advice}")

    def _last_seen_with(self, gone: _Gone) -> str | None:
        """Not every release was looked into, so the one just before may lack the name too."""
        seen = (row.versions.partition("-")[0] for row in self.matrix.rows(Removed) if row.package == gone.owner.name)
        return max((each for each in seen if numbers(each) < numbers(gone.since)), key=numbers, default=None)

    def _is_our_doing(self, gone: _Gone) -> bool:
        """The framework that the file had still has the name."""
        before = self.draft.frameworks_before.get(self.matrix.catalog.family(gone.owner.name))
        return bool(before) and numbers(before) < numbers(gone.since)

    def _works_with(self, pin: str, instead_of: str | None = None, may_build: bool = False) -> bool:
        """Whether that gets a wheel, or else may be built, and the rules find nothing wrong with the outcome."""
        wanted = Requirement.parse(pin)
        specs = [entry.spec for entry in self.draft.live(Section.PIP) if entry.name != instead_of]
        solved = self.pip.solve([*specs, pin], self._python, self.by_conda, None)
        own = [each for each in (*solved.packages, *(solved.built if may_build else ())) if each.name == wanted.name]
        return bool(own) and not self.judge([*own, *self.verdict.packages]).faults

    def _can_hold(self, owner: Package, cap: str) -> bool:
        if owner.name == "python" or self.matrix.catalog.identify(owner.name):
            return False
        if any(each.name == owner.name for each in self.by_conda) or self.draft.named(owner.name, Section.CONDA):
            bounded = self.draft.copy()
            bound(bounded, cap, "", Section.CONDA)
            if not self.solve_conda(bounded).packages:
                return False
        return self._works_with(cap)

    def _later_release(self, release: Release) -> str | None:
        def is_sound(version: str) -> bool:
            later = self.pip.releases([f"{release.name}=={version}"], self._python)
            reading = self._reading(later[0]) if later else None
            return reading is not None and not any(map(self._is_grave, reading.reliances))

        versions = self.pip.later_series(release.name, release.version, self._python)
        first = bisect_left(versions, True, key=is_sound)
        if first == len(versions):
            return None
        pin = f"{release.name}=={versions[first]}"
        return pin if self._works_with(pin, instead_of=release.name) else None
