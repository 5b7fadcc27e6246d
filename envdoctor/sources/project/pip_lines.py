"""The lines of one pip install that count for a target, and the indexes that they would come from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.versions import normalise
from envdoctor.sources.declared import Declaration, Forecast
from envdoctor.sources.project import wheels
from envdoctor.sources.project.markers import holds
from envdoctor.sources.project.steps import Index, Line, PipInstall
from envdoctor.sources.project.words import Word
from envdoctor.sources.releases import settled

ONLY_FOR_WINDOWS = ("pywin32", "windows-curses")  # frozen there, they stop an install elsewhere
_OPTIONS = re.compile(r"\s--?[a-zA-Z].*", re.S)


def requirement_of(line: Line) -> Requirement | None:
    """A wheel's address stands for the release in its name."""
    text = _OPTIONS.sub("", line.spec.text.partition(";")[0])  # on a requirement's line, pip ignores an index
    if wheel := wheels.wheel_in(text):
        return Requirement(normalise(wheel[1]), f"=={wheel[2]}")
    return None if re.search(r"[@/\0]", text) else Requirement.parse_or_none(text)


def spec_of(requirement: Requirement) -> str:
    extras = f"[{','.join(requirement.extras)}]" if requirement.extras else ""
    return requirement.name + extras + requirement.specifier


def is_ended_page(index: Index, framework: PackageProfile, version: str | None) -> bool:
    is_its_page = index.address.text.endswith(".html") and wheels.is_own_index(index.address.text, framework)
    return is_its_page and bool(framework.trait(Trait.NOT_ON_LINK_PAGES, version))


def applies(line: Line, target: InstallTarget) -> bool:
    return holds(_OPTIONS.sub("", line.spec.text.partition(";")[2]).strip(), target)


@dataclass
class PipLines:
    step: PipInstall
    target: InstallTarget
    catalog: Catalog
    reads_all: bool = False  # as a solver must

    @cached_property
    def lines(self) -> list[tuple[Line, Requirement | None]]:
        """Offline, only those that can bear on the GPU."""
        lines = (line for line in self.step.lines if self.reads_all or self._matters(line))
        return [(line, requirement_of(line)) for line in lines if applies(line, self.target)]

    def _matters(self, line: Line) -> bool:
        name, catalog = name_of(line.spec.text), self.catalog
        is_known = catalog.is_listed(name) or catalog.identify(name) or catalog.brought_by(name)
        is_watched = "==" in line.spec.text and name in catalog.watched
        return bool(is_known or is_watched or name in ONLY_FOR_WINDOWS or re.search(r"\.whl|\+|\0", line.spec.text))

    @cached_property
    def by_name(self) -> dict[str, tuple[Line, Requirement]]:
        """Of several, the one that says most, and then one that is not garbled by an option."""
        readable = [(line, requirement) for line, requirement in self.lines if requirement]
        readable.sort(key=lambda each: (bool(each[1].specifier), not _OPTIONS.search(each[0].spec.text)))
        return {each[1].name: each for each in readable}

    @cached_property
    def constraints(self) -> dict[str, tuple[Line, Requirement]]:
        lines = (line for line in self.step.constraints if self._matters(line) and applies(line, self.target))
        return {requirement.name: (line, requirement) for line in lines if (requirement := requirement_of(line))}

    @cached_property
    def indexes(self) -> list[Index]:
        """Without the pages of links that ended before the release which is asked for."""
        asked = ((self.catalog.identify(name), settled(each)) for name, (_, each) in self.by_name.items())
        pins = [(profile, version) for profile, version in asked if profile and version]
        return [index for index in self.step.indexes if not any(is_ended_page(index, *each) for each in pins)]

    def index_of(self, name: str) -> Index | None:
        """Its makers' own, if it would come from there."""
        profile = self.catalog.identify(name)
        framework = profile and (self.catalog.identify(profile.identity.built_on or "") or profile)
        if not framework or not framework.has_variants:
            return None
        line = self.by_name[name][0] if name in self.by_name else None
        if line and line.index:
            is_own = wheels.variant_in(line.index.text) or wheels.is_own_index(line.index.text, framework)
            return Index(line.index, comes_first=True) if is_own else None
        own = [index for index in self.indexes if wheels.is_own_index(index.address.text, framework)]
        return max(
            own, key=lambda index: (index.comes_first, wheels.variant_in(index.address.text) or ""), default=None
        )

    def _options(self) -> Iterator[str]:
        for profile in (profile for profile in self.catalog if profile.has_variants):
            index = self.index_of(profile.name)
            if index and (variant := wheels.variant_in(index.address.text)):
                yield f"--{'' if index.comes_first else 'extra-'}index-url {profile.shipped.index}{variant}"

    def forecast(self, specs: list[str]) -> Forecast:
        return Forecast(Declaration(pip=[*self._options(), *specs]), self.target, self.catalog)

    def may_serve(self, framework: PackageProfile, variant: str) -> bool:
        """Its makers' index for another variant does not."""
        addresses = (index.address.text for index in self.indexes)
        return any(
            not wheels.is_own_index(each, framework) or wheels.variant_in(each) in (None, variant) for each in addresses
        )

    def bare_words(self) -> Iterator[Word]:
        """One that is all a variable may be an option."""
        return (line.spec for line, _ in self.lines if not line.spec.text.strip("\0"))

    def is_by_address(self, name: str) -> bool:
        return name in self.by_name and bool(wheels.wheel_in(self.by_name[name][0].spec.text))
