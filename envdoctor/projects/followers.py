"""What a build of a framework would mean for the packages that must follow it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from envdoctor.choose.pins import pairings, prebuilt_address
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Build, Pairing, Prebuilt, Release, Tie, Trait, Unavailable
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.rows import KnownBug
from envdoctor.model.requirement import Requirement, name_of, satisfies
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import cuda_from_tag, major, public, short, within
from envdoctor.projects.judging import Judged
from envdoctor.rules.case import Case
from envdoctor.rules.known_bugs import known_bugs
from envdoctor.sources.project.contents import Held
from envdoctor.sources.project.pip_lines import requirement_of
from envdoctor.sources.project.steps import PipInstall
from envdoctor.sources.releases import tie_of


class Trouble(NamedTuple):
    """The least is best, and the earlier counts for more."""

    has_no_release: bool  # one that is made anew for each release of the framework
    has_known_bug: bool
    may_stray: bool  # a companion that any line may bring unseen would come for another CUDA


def trouble_with(build: Build, framework: PackageProfile, facts: Snapshot, matrix: Matrix) -> Trouble:
    catalog = matrix.catalog
    built_on_it = (each for each in catalog.profiles_of(facts.packages) if each.identity.built_on == framework.name)
    followers = [each for each in built_on_it if each.rows(Pairing)]
    rows = {each.name: row for each in followers for row in pairings(each, framework, build.pin, build.cuda)}
    machine = replace(facts, packages=catalog.classified(Package(name, row.pin) for name, row in rows.items()))
    has_bug = bool(rows) and any(known_bugs.check(Case(machine, matrix)))
    return Trouble(len(rows) < len(followers), has_bug, _may_stray(build, framework, catalog))


def mending_releases(framework: PackageProfile, judged: Judged) -> dict[str, str]:
    """For each of its bugs that was found, and that a patch release of the same series mends."""
    found, own = {each.subject for each in judged.report.findings}, judged.report.facts.package(framework.name)
    pins = ((bug.id, Requirement.parse(pin)) for bug in framework.rows(KnownBug) if bug.id in found for pin in bug.pins)
    return {
        bug: pin.exact
        for bug, pin in pins
        if own and pin.name == framework.name and pin.exact and short(pin.exact) == short(own.version)
    }


def _may_stray(build: Build, framework: PackageProfile, catalog: Catalog) -> bool:
    release, newest = framework.release(build.pin), framework.rows(Release)[-1]
    if release is None or major(build.cuda) == major(cuda_from_tag(newest.default)):
        return False
    often_brought = (each for each in catalog.companions_of(framework.name) if each.packaging.imported_by)
    return any(each.trait(Trait.OUTLIVES_FRAMEWORK, release.companions.get(each.name)) for each in often_brought)


def _followers(pin: Requirement, judged: Judged, catalog: Catalog) -> Iterator[tuple[PackageProfile, Held]]:
    for name, held in judged.contents.held.items():
        profile = catalog.identify(name)
        if profile and held.line and profile.identity.built_on == pin.name:
            yield profile, held


def made_for(pin: Requirement, cuda: str | None, follower: PackageProfile, catalog: Catalog) -> list[Requirement]:
    framework = catalog.identify(pin.name)
    rows = pairings(follower, framework, pin.exact, cuda) if framework else []
    return [Requirement(follower.name, f"=={row.pin}") for row in rows[:1]]


def prebuilt_for(follower: PackageProfile, framework: Package, judged: Judged) -> Iterator[str]:
    """The addresses of its makers' wheels for that build, or of their pages of wheels."""
    python = judged.contents.python or ""
    for row in (row for row in follower.rows(Prebuilt) if judged.report.facts.platform in row.platforms):
        if within(framework.version, row.made_for) and within(framework.cuda, row.cuda) and within(python, row.python):
            yield prebuilt_address(
                follower, row, framework.version, framework.cuda or "", short(python).replace(".", "")
            )


def ready_builds(pin: Requirement, judged: Judged, catalog: Catalog) -> dict[str, list[str]]:
    """The followers that a page of wheels has for that pin, by the page."""
    pages: dict[str, list[str]] = {}
    for profile, _ in _followers(pin, judged, catalog):
        page = next(prebuilt_for(profile, Package(pin.name, pin.exact, pin.cuda), judged), None) if pin.cuda else None
        if page and not page.endswith(".whl"):
            pages.setdefault(page, []).append(profile.name)
    return pages


def capped_followers(pin: Requirement, cuda: str | None, judged: Judged, catalog: Catalog) -> dict[str, Requirement]:
    """Under a cap, pip would not refuse one, but go back to a release so old that it has no tie."""
    asked = ((profile, held.line and requirement_of(held.line)) for profile, held in _followers(pin, judged, catalog))
    capped = (profile for profile, own in asked if own and not own.series)
    return {each.name: each for profile in capped for each in made_for(pin, cuda, profile, catalog)}


def _with_dependencies(held: Held) -> bool:
    return not isinstance(held.step, PipInstall) or held.step.with_dependencies


def followers_of_unknown_tie(
    pins: Sequence[Requirement], cuda: str | None, judged: Judged, catalog: Catalog
) -> list[Requirement]:
    """No rule would object to one that stays, but each of its releases is made for one of the framework's."""
    framework, moving = judged.contents.held.get(pins[0].name), {pin.name for pin in pins}
    if not framework or public(framework.package.version) == public(pins[0].exact):
        return []
    return [
        each
        for profile, held in _followers(pins[0], judged, catalog)
        if held.is_pinned and profile.name not in moving
        if profile.rows(Tie) and not (tie_of(profile, held.package.version) and _with_dependencies(held))
        for each in made_for(pins[0], cuda, profile, catalog)
    ]


def outgrown_followers(pins: Sequence[Requirement], judged: Judged, catalog: Catalog) -> list[Requirement]:
    """Pinned to the earlier framework, and paired with none in the matrix: the nearest releases that admit the new one."""
    framework, moving, later = public(pins[0].exact), {pin.name for pin in pins}, []
    for profile, held in _followers(pins[0], judged, catalog):
        own, rows = tie_of(profile, held.package.version), profile.rows(Tie)
        if framework and own and held.is_pinned and profile.name not in moving and not profile.rows(Pairing):
            row = next((row for row in rows[rows.index(own) :] if satisfies(framework, row.asks)), own)
            later += [Requirement(profile.name, f"=={row.releases[-1]}")] if row is not own else []
    return later


def newly_needed(pins: Sequence[Requirement], judged: Judged, catalog: Catalog) -> list[Requirement]:
    """For what the earlier release did by itself, and the new one leaves to a library that the system may lack."""
    code, needed = judged.reading.code, list[str]()
    steps = (step for step in judged.setup.steps if isinstance(step, PipInstall))
    named = {name_of(line.spec.text) for step in steps for line in step.lines}
    for pin in pins:
        profile, old = catalog.identify(pin.name), judged.report.facts.named(pin.name)
        if not (profile and old):
            continue
        for row in (row for row in profile.rows(Unavailable) if row.system_may_cure):
            was, will_be = (within(each, row.versions or "") for each in (old.version, public(pin.exact)))
            is_used = code is None or any(map(code.uses_of, row.names))
            needed += row.pins if will_be and not was and is_used and named.isdisjoint(row.unless) else ()
    return list(map(Requirement.parse, needed))
