"""Helpers that no line holds, and whose newest release breaks another package. Only a solver sees all that caps them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import is_nvidias
from envdoctor.matrix.package_rows import Application
from envdoctor.matrix.rows import Dependencies, KnownBug
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Evidence, Finding, Remedy
from envdoctor.model.requirement import InstallTarget, Requirement, name_of, satisfies
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import major, numbers, pair, short, within
from envdoctor.sources.declared import FORGE
from envdoctor.sources.project.bounds import Bounds
from envdoctor.sources.project.contents import Contents, Held
from envdoctor.sources.project.open_parts import open_parts, open_plugins
from envdoctor.sources.project.pip_lines import applies, requirement_of
from envdoctor.sources.project.steps import BaseImage, CondaInstall, Line, PipInstall, Step
from envdoctor.sources.releases import settled
from envdoctor.sources.wheel_pythons import FIRST_WITH_NUMPY_2, FIRST_WITH_SETUPTOOLS_82, WheelPythons

_LATER_THAN_ANY = "9999"
_SETUPTOOLS = "setuptools"
_NEARLY_ALWAYS_THERE = "numpy"  # some line brings it, though the framework may not
_OFTEN_BROUGHT = "requests"  # only a solver can tell that nothing does
_BRING_NO_NUMPY = {"python", "pip", "cudatoolkit", "cudnn", "ffmpeg", "git"}
_FIRST_BARE_PYTHON = (3, 12)  # its environments start without setuptools


@dataclass
class Drift:
    contents: Contents
    steps: Sequence[Step]
    platform: str
    matrix: Matrix

    def __post_init__(self) -> None:
        self._target = InstallTarget(self.platform, self.contents.python)

    @cached_property
    def _bounds(self) -> Bounds:
        lines = (line for each in self._lines.values() for line in each.values())
        return Bounds(self.matrix.rows(Dependencies), lines, self._target)

    def findings(self) -> Iterator[Finding]:
        yield from open_parts(self.contents, self._lines.keys(), self.matrix)
        yield from open_plugins(self.contents, self._lines.keys(), self.matrix)
        yield from self._of_helpers()
        yield from self.of_condas_helpers()

    def _of_helpers(self) -> Iterator[Finding]:
        contents, catalog, seen = self.contents, self.matrix.catalog, set()
        by_family = {catalog.family(name): held for name, held in contents.held.items() if held.package.version}
        frameworks = [held for name, held in contents.held.items() if catalog.role_of(name) is Role.FRAMEWORK]
        for bug in filter(_needs_only_a_helper, self.matrix.known_bugs(catalog.profiles_of(contents.packages))):
            ((helper, broken),) = bug.beside.items()
            name = bug.package or ""
            held = contents.held.get(name) or by_family.get(name) or self._pinned(name)
            held = held if held and held.package.version else self._capped(name) or held
            if not held or helper in seen:
                continue
            if self._is_settled(helper):
                is_unseen_by_the_rules = name not in contents.held and name not in by_family
                if is_unseen_by_the_rules and not bug.without and self._are_both_pinned(bug, held):
                    yield replace(self._finding(bug, held, helper), summary=bug.summary)
                continue
            is_there_before_pip = isinstance(held.step, CondaInstall | BaseImage) and not bug.installer
            if not ((is_there_before_pip and self._lines_of(helper)) or isinstance(held.step, PipInstall)):
                continue
            is_excused = bug.without and all(other in by_family or self._is_there(other, held) for other in bug.without)
            if is_excused or not satisfies(held.package.version, bug.versions or ""):
                continue
            asks = [*filter(None, map(requirement_of, self._lines_of(helper))), *self._asked_of(helper, held)]
            asks += [ask for each in frameworks if each is not held for ask in self._asked_of(helper, each)]
            if asks or bug.brings_it or self._comes_unasked(helper, held):
                newest = self._newest(helper, [*asks, *self._caps_of_other_pins(helper)])
                if newest and satisfies(newest, broken):
                    seen.add(helper)
                    yield self._finding(bug, held, helper)

    def _is_there(self, name: str, beside: Held) -> bool:
        is_by_pip = isinstance(beside.step, PipInstall) and beside.step.installer == "pip"
        comes_with_pip = name == _SETUPTOOLS and is_by_pip and (0, 0) < pair(self.contents.python) < _FIRST_BARE_PYTHON
        return comes_with_pip or name == _OFTEN_BROUGHT or self.may_bring(name)

    def may_bring(self, name: str) -> bool:
        """A line names it, or has an extra that is called after it, as `codec` is after torchcodec."""
        lines = (line for each in self._lines.values() for line in each.values() if "[" in line.spec.text)
        extras = (extra for own in map(requirement_of, lines) if own for extra in own.extras)
        return name in self._lines or any(name.endswith(extra.partition("-")[0]) for extra in extras)

    def _are_both_pinned(self, bug: KnownBug, held: Held) -> bool:
        ((helper, broken),) = bug.beside.items()
        other = self.contents.held.get(helper)
        is_broken = (
            other
            and other.is_pinned
            and (other.line or isinstance(other.step, CondaInstall))
            and satisfies(other.package.version, broken)
        )
        return bool(is_broken) and satisfies(held.package.version, bug.versions or "")

    def of_condas_helpers(self) -> Iterator[Finding]:
        """The builds on a framework's own retired channel put no cap on theirs."""
        for name, held in self.contents.held.items():
            profile, step = self.matrix.catalog.identify(name), held.step
            if not (
                profile and isinstance(step, CondaInstall) and {*profile.packaging.old_channels} & {*step.channels}
            ):
                continue
            for bug in (bug for bug in profile.rows(KnownBug) if bug.installer == "conda" and len(bug.beside) == 1):
                ((helper, broken),) = bug.beside.items()
                is_here = satisfies(held.package.version, bug.versions or "") and self.platform.startswith("linux")
                if is_here and satisfies(_LATER_THAN_ANY, broken) and self._is_open_to_conda(helper, step):
                    yield Finding(
                        bug.cause,
                        "warning",
                        f"{bug.summary}. conda would take such a one today, unless another package holds it back",
                        (Evidence(name, held.package.version or "", str(held.word.place)),),
                        (Remedy(f"Add {bug.pins[0]} to the conda packages"),),
                        message=bug.message,
                        subject=bug.id,
                        location=held.word.place,
                    )

    def _is_open_to_conda(self, helper: str, step: CondaInstall) -> bool:
        """A pinned NumPy may be tied to one release of it, and so is Anaconda's last for an old Python."""
        lines = filter(None, (Requirement.parse_or_none(word.text) for word in self.contents.conda_specs.values()))
        ties = (helper, _NEARLY_ALWAYS_THERE, "intel-openmp")
        is_old = (0, 0) < pair(self.contents.python) < FIRST_WITH_NUMPY_2 and FORGE not in step.channels
        return not (is_old or any(line.is_capped and line.name.startswith(ties) for line in lines))

    def _pinned(self, name: str) -> Held | None:
        """A package that does not bear on the GPU is in no forecast. A framework's part that is in none was replaced."""
        is_a_part = any(name in profile.identity.parts for profile in self.matrix.catalog)
        for line in self._lines_of(name) if not is_a_part else ():
            own = requirement_of(line)
            steps = (step for step in self.steps if isinstance(step, PipInstall) and line in step.lines)
            if (
                own
                and (highest := own.exact or settled(own) or self._newest_listed(own))
                and (step := next(steps, None))
            ):
                return Held(Package(name, highest), line.spec, step, line)
        return None

    def _newest_listed(self, own: Requirement) -> str | None:
        """Of an open line, where the matrix knows its series."""
        newest = self._newest(own.name, [own]) if not own.is_capped and "@" not in own.specifier else None
        return newest if newest != _LATER_THAN_ANY else None

    def _capped(self, family: str) -> Held | None:
        """A line with no known release, at the highest that it admits."""
        members = (held for name, held in self.contents.held.items() if self.matrix.catalog.family(name) == family)
        for held in members:
            own = requirement_of(held.line) if held.line else None
            majors = (f"{major(bound)}.99" for sign, bound in (own.clauses if own else ()) if sign == "~=")
            if own and (highest := settled(own) or next(majors, None) or self._newest_application(own)):
                return replace(held, package=replace(held.package, version=highest))
        return None

    def _newest_application(self, own: Requirement) -> str | None:
        profile = self.matrix.catalog.identify(own.name)
        rows = (row for row in profile.rows(Application) if own.accepts(row.pin)) if profile else ()
        return max((row.pin for row in rows if within(self.contents.python, row.python)), key=numbers, default=None)

    def _comes_unasked(self, helper: str, held: Held) -> bool:
        """A new environment has the newest setuptools or none, but for `venv` before Python 3.12. An image has its own."""
        if is_nvidias(helper):
            return held.brings_libraries
        if helper == _SETUPTOOLS:
            return pair(self.contents.python) >= FIRST_WITH_SETUPTOOLS_82 and not self.contents.image
        return helper == _NEARLY_ALWAYS_THERE and self._has_other_lines()

    def _has_other_lines(self) -> bool:
        names, catalog = self._lines, self.matrix.catalog
        return any(
            catalog.role_of(name) in (None, Role.COMPANION, Role.LIBRARY) and not is_nvidias(name) for name in names
        )

    def _caps_of_other_pins(self, helper: str) -> Iterator[Requirement]:
        listed = {row.package for row in self.matrix.rows(Dependencies)}
        lines = (line for name in sorted(listed & self._lines.keys()) for line in self._lines_of(name))
        for own in (own for own in map(requirement_of, lines) if own and own.is_capped):
            yield from self._asked_by(own.name, self._newest(own.name, [own]), of=helper)

    def _asked_by(self, name: str, version: str | None, of: str | None = None) -> list[Requirement]:
        """The patch releases of one series may differ, so the series speaks only for a release that is not listed."""
        is_listed = self._bounds.asked(name, version)
        return self._bounds.asked(name, version if is_listed else short(version), of)

    def _is_settled(self, helper: str) -> bool:
        held = self.contents.held.get(helper)
        image = self.contents.image
        may_be_there = self.contents.conda_specs.keys() - _BRING_NO_NUMPY or (image and image.form.package)
        if self.contents.is_opaque or (may_be_there and helper == _NEARLY_ALWAYS_THERE):
            return True
        return bool(held and held.package.version) or helper in self.contents.conda_specs

    @cached_property
    def _lines(self) -> dict[str, dict[str, Line]]:
        """By name, and each text once."""
        lines: dict[str, dict[str, Line]] = {}
        for step in (step for step in self.steps if isinstance(step, PipInstall)):
            for line in (*step.lines, *step.constraints):
                lines.setdefault(name_of(line.spec.text), {}).setdefault(line.spec.text, line)
        return lines

    def _lines_of(self, name: str) -> list[Line]:
        return [line for line in self._lines.get(name, {}).values() if applies(line, self._target)]

    def _asked_of(self, helper: str, held: Held) -> Iterator[Requirement]:
        """By that package, and by the releases that pip would take of its other dependencies."""
        family, version = self.matrix.catalog.family(held.package.name), held.package.version
        for ask in self._asked_by(family, version):
            if ask.name == helper:
                yield ask
            elif ask.name != "python":
                own = filter(None, map(requirement_of, self._lines_of(ask.name)))
                newest = self._newest(ask.name, [ask, *own])
                yield from self._asked_by(ask.name, newest, of=helper)

    def _newest(self, name: str, asks: Sequence[Requirement]) -> str | None:
        """That suits the Python and all that is asked."""
        series = WheelPythons(name, self.matrix).series_for(self.contents.python)
        versions = [f"{each}.99" for each in reversed(series)] or [_LATER_THAN_ANY]
        pinned = [ask.series for ask in asks if ask.series]
        versions = [each for each in versions if not any(self._bounds.clashes(name, short(each)))] or versions
        return next((each for each in (*pinned, *versions) if all(ask.accepts(each) for ask in asks)), None)

    def _finding(self, bug: KnownBug, held: Held, helper: str) -> Finding:
        line = next(iter(self._lines_of(helper)), None)
        return Finding(
            bug.cause,
            "warning",
            f"{bug.summary}. pip would take such a release of {helper} today, unless another package holds it back",
            (Evidence(held.package.name, _as_shown(held), str(held.word.place)),),
            (_remedy(bug.for_release(held.package.version), held, line),),
            message=bug.message,
            subject=bug.id,
            location=line.spec.place if line else held.word.place,
        )


def _as_shown(held: Held) -> str:
    """A highest release that was made up for a cap is not shown."""
    version, own = held.package.version or "", requirement_of(held.line) if held.line else None
    return own.specifier if own and version.endswith(".99") else version


def _remedy(bug: KnownBug, held: Held, line: Line | None) -> Remedy:
    if not bug.pins:
        is_open = isinstance(held.step, PipInstall) and not held.is_pinned
        since = re.fullmatch(r">=([\d.]+)", bug.versions or "") if is_open else None
        cap = Change("pip", (f"{held.package.name}<{since[1]}",)) if since else None
        return Remedy(bug.remedy.rstrip("."), "opt-in", change=cap) if cap else Remedy(bug.remedy.rstrip("."))
    own, cure = requirement_of(line) if line else None, Requirement.parse(bug.pins[0])
    floor = next((bound for sign, bound in own.clauses if sign[0] in ">=~"), None) if own else None
    floor = floor if own and own.name == cure.name else None
    is_a_cap = all(sign[0] == "<" for sign, _ in cure.clauses)
    pins = (f"{cure.name}>={floor},{cure.specifier}",) if floor and is_a_cap else bug.pins
    remedy = Remedy(f"Ask for {' and '.join(pins)}", "opt-in", change=Change("pip", pins))
    if floor and cure.is_capped and not cure.series and not cure.accepts(floor):
        remedy = Remedy(f"Take a later {held.package.name}, or else {bug.pins[0]} if the program can do with that")
    return remedy


def _needs_only_a_helper(bug: KnownBug) -> bool:
    conditions = (bug.cuda, bug.cudnn, bug.driver, bug.cc, bug.card, bug.python, bug.os)
    is_for_pip = bug.installer != "conda" and not any(conditions)
    is_a_mismatch = bug.cause is Cause.PACKAGE_MISMATCH or any(map(is_nvidias, bug.beside))
    return is_a_mismatch and len(bug.beside) == 1 and is_for_pip
