"""Which releases one `pip install` would take today, from those that the matrix lists."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Application, Build, Release, Tie
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.requirement import Requirement, satisfies
from envdoctor.model.roles import Role
from envdoctor.model.versions import cuda_tag, numbers, pair, public, short, within


@dataclass(frozen=True)
class Pick:
    name: str
    version: str | None  # None where nothing tells
    asked_by: str  # the line that settles it: its own, or that of a package which brings it
    is_pinned: bool = False  # so it will be the same next month
    asks: str = ""  # of its framework


def merged(requirements: Iterable[Requirement]) -> dict[str, Requirement]:
    """Lines for one name all hold at once."""
    by_name: dict[str, list[Requirement]] = {}
    for requirement in requirements:
        by_name.setdefault(requirement.name, []).append(requirement)
    return {
        name: Requirement(
            name,
            ",".join(dict.fromkeys(line.specifier for line in lines if line.specifier)),
            tuple(dict.fromkeys(extra for line in lines for extra in line.extras)),
        )
        for name, lines in by_name.items()
    }


def settled(requirement: Requirement) -> str | None:
    """The version that a pin or a cap leads to. An open range says too little."""
    is_bounded = any(sign in ("==", "===", "<", "<=") for sign, _ in requirement.clauses)
    series = compatible_series(requirement)
    return requirement.likely_version if is_bounded else series and f"{series}.99"


def compatible_series(requirement: Requirement) -> str | None:
    """1.2 for `~=1.2.3`."""
    return next((short(bound) for sign, bound in requirement.clauses if sign == "~=" and len(numbers(bound)) > 2), None)


def tie_of(profile: PackageProfile, version: str | None) -> Tie | None:
    """A companion's withdrawn release, or one that is only on its makers' index, is tied as its series is."""
    rows = profile.rows(Tie)
    listed = next((row for row in rows if public(version) in row.releases), None)
    if listed or profile.role is not Role.COMPANION:
        return listed
    return next((row for row in rows if pair(row.releases[0]) == pair(version) and "dev" not in (version or "")), None)


def _stands_for(build: Build) -> str:
    """The newest release of a row, as far as the row tells."""
    return (build.pin or build.versions.rpartition("-")[2] or build.versions.partition("-")[0]).removesuffix(".*")


@dataclass
class Picker:
    catalog: Catalog
    python: str | None
    installed: Mapping[str, str | None]
    only_cuda: Callable[[PackageProfile], str | None]  # that of the one index which a framework may come from
    suits_other_pins: Callable[[str, str], bool] = lambda name, version: True

    def picks(self, requirements: Iterable[Requirement], with_dependencies: bool = True) -> list[Pick]:
        """Without those that are met by what is installed."""
        wanted = merged(requirements)
        asked_by = {name: name for name in wanted}
        for requirement in list(wanted.values()) if with_dependencies else ():
            for implied in () if self._is_met(requirement) else self._implied(requirement):
                self._add(implied, wanted)
                asked_by.setdefault(implied.name, requirement.name)
        picks = {
            name: Pick(name, each.exact or settled(each), asked_by[name], bool(each.series))
            for name, each in wanted.items()
            if not self._is_met(each)
        }
        for requirement in wanted.values():
            profile = self.catalog.identify(requirement.name)
            if profile and profile.role is Role.FRAMEWORK:
                tied = [wanted[name] for name in picks if self._is_tied(name, profile)] if with_dependencies else []
                picks.pop(requirement.name, None)
                together = self._together(requirement, profile, tied, asked_by)
                picks.update((pick.name, pick) for pick in together)
        return list(picks.values())

    def _is_met(self, requirement: Requirement) -> bool:
        """conda's version may be known only as a series, or not at all."""
        if requirement.name not in self.installed:
            return False
        version, exact = self.installed[requirement.name], requirement.exact or ""
        if "+" in exact or (exact and "a0" in (version or "")):
            return version == exact
        return not version or requirement.as_series().accepts(version) or within(requirement.series, version)

    def _is_tied(self, name: str, framework: PackageProfile) -> bool:
        profile = self.catalog.identify(name)
        return bool(profile and profile.identity.built_on == framework.name and profile.rows(Tie))

    def _implied(self, requirement: Requirement) -> Iterator[Requirement]:
        """The frameworks and companions that a line is known to bring."""
        profile, version = self.catalog.identify(requirement.name), public(requirement.exact)
        yield from (Requirement(each.name) for each in self.catalog if requirement.name in each.packaging.brought_by)
        if profile is None:
            return
        rows = [row for row in profile.rows(Application) if not version or within(version, row.versions)]
        row = max(rows, key=lambda row: numbers(row.pin), default=None)
        if row and (not row.extra or requirement.extras):
            yield from map(Requirement.parse, (row.framework, *row.companions))
        if profile.identity.built_on and (tie_of(profile, version) if version else not profile.packaging.source_only):
            yield Requirement(profile.identity.built_on)

    def _add(self, implied: Requirement, wanted: dict[str, Requirement]) -> None:
        """A line of the user's for another member of the family, or with a pin, stands."""
        family = self.catalog.family(implied.name)
        own = wanted.get(implied.name)
        if own is None and all(self.catalog.family(name) != family for name in wanted):
            wanted[implied.name] = implied
        elif own and not own.series:
            wanted[implied.name] = merged((own, implied))[implied.name]

    def _together(
        self, framework: Requirement, profile: PackageProfile, tied: list[Requirement], asked_by: Mapping[str, str]
    ) -> Iterator[Pick]:
        """As pip does: the newest of each tied package that some release of the framework suits, and then that."""
        offers = {each.name: self._offers(each) for each in tied}
        if not tied and not self._is_met(framework) and self._is_from_before_the_matrix(framework, profile):
            yield Pick(framework.name, None, asked_by[framework.name], False)
            return
        for_python = self._releases(framework, profile, offers, self.python)
        versions = (
            _suiting_all(for_python, offers)
            or _suiting_all(self._releases(framework, profile, offers, None), offers)
            or for_python
        )
        versions = [version for version in versions if self.suits_other_pins(framework.name, version)] or versions
        settler, is_pinned = asked_by[framework.name], bool(framework.series)
        for each in sorted(tied, key=lambda each: not settled(each)):
            suitable = (offer for offer in offers[each.name] if any(satisfies(v, offer[1]) for v in versions))
            release, asks = next(suitable, next(iter(offers[each.name]), (settled(each), "")))
            versions = [version for version in versions if satisfies(version, asks)] or versions
            if each.series and asks.startswith("==") and not is_pinned:
                settler, is_pinned = each.name, True
            yield Pick(each.name, each.exact or release, asked_by[each.name], bool(each.series), asks)
        if not (self._is_met(framework) and (not tied or self.installed[framework.name] in (None, *versions))):
            newest = next(iter(versions), framework.likely_version)
            yield Pick(framework.name, newest and newest.removesuffix(".99"), settler, is_pinned)

    def _is_from_before_the_matrix(self, framework: Requirement, profile: PackageProfile) -> bool:
        """On a Python older than every listed build's, a line that admits earlier releases gets one of those."""
        builds = profile.builds("linux-64")
        if not (self.python and builds) or pair(self.python) >= min(pair(build.python) for build in builds):
            return False
        oldest = min(numbers(build.versions.partition("-")[0]) for build in builds)
        return all(sign in (">=", ">") and numbers(bound) < oldest for sign, bound in framework.clauses)

    def _offers(self, requirement: Requirement) -> list[tuple[str, str]]:
        """The releases that it admits, newest first, each with what it asks of its framework."""
        profile = self.catalog.identify(requirement.name)
        assert profile is not None
        if requirement.exact:
            row = tie_of(profile, requirement.exact)
            return [(requirement.exact, row.asks)] if row else []
        listed = [(release, row.asks) for row in profile.rows(Tie) for release in row.releases]
        offers = [offer for offer in reversed(listed) if requirement.accepts(offer[0])]
        offers = [offer for offer in offers if self._may_be_on_the_index(profile, offer[0])] or offers
        return [offer for offer in offers if offer[1] or self._may_suit_python(profile, offer[0])] or offers

    def _may_be_on_the_index(self, companion: PackageProfile, version: str) -> bool:
        """The index for one CUDA ends with the framework's last release for that, and with its companions."""
        framework = self.catalog.identify(companion.identity.built_on or "")
        cuda = self.only_cuda(framework) if framework and companion.role is Role.COMPANION else None
        rows = framework.rows(Release) if framework and cuda else []
        paired = [row.companions.get(companion.name) for row in rows if cuda_tag(cuda) in row.variants]
        return not any(paired) or pair(version) <= max(map(pair, filter(None, paired)))

    def _may_suit_python(self, companion: PackageProfile, version: str) -> bool:
        """One that asks nothing of its framework is still built only for the Pythons of the releases that it came with."""
        framework = self.catalog.identify(companion.identity.built_on or "")
        rows = framework.rows(Release) if framework else []
        spans = [row.python for row in rows if pair(row.companions.get(companion.name)) == pair(version)]
        return not (self.python and spans) or any(within(self.python, span) for span in spans)

    def _releases(
        self,
        requirement: Requirement,
        profile: PackageProfile,
        offers: Mapping[str, list[tuple[str, str]]],
        python: str | None,
    ) -> list[str]:
        """Those that it admits, newest first. The matrix lists only the last patch of each, and pins name the others."""
        installed = self.installed.get(requirement.name) if self._is_met(requirement) else None
        if requirement.exact:
            return [installed or requirement.exact]
        if (
            (last := profile.packaging.last_releases.get(requirement.name))
            and requirement.accepts(last)
            and not installed
        ):
            return [last]
        builds = profile.builds("linux-64")
        builds = [build for build in builds if build.distribution == requirement.name] or builds
        builds = [build for build in builds if not python or within(python, build.python)]
        cuda = self.only_cuda(profile)
        builds = [build for build in builds if build.cuda == cuda] or builds
        named = {asks[2:] for each in offers.values() for _, asks in each if asks.startswith("==")}
        named |= {bound for sign, bound in requirement.clauses if sign == "<="}
        versions = {version for version in named if any(within(version, build.versions) for build in builds)}
        versions |= set(map(_stands_for, builds))
        admitted = {version for version in versions if _admits(requirement, version)}
        return sorted(admitted | ({installed} if installed else set()), key=numbers, reverse=True)


def _admits(requirement: Requirement, version: str) -> bool:
    """A series stands for any of its releases."""
    if len(numbers(version)) > 2:
        return requirement.accepts(version)
    return requirement.accepts(version) or requirement.accepts(f"{version}.99")


def _suiting_all(versions: list[str], offers: Mapping[str, list[tuple[str, str]]]) -> list[str]:
    asked = [{asks for _, asks in each} for each in offers.values() if each]
    return [v for v in versions if all(any(satisfies(v, asks) for asks in each) for each in asked)]
