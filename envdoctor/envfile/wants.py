"""What the user asks to have in an environment."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from envdoctor.files import InputError
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Application, CondaBuild, Pairing, Prebuilt
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.sections import matches
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import cuda_from_tag, numbers, pair, within
from envdoctor.plan.recipes import source_releases
from envdoctor.sources.declared import pip_requirement

TOOLCHAIN = "build"  # stands for nvcc and all that compiling needs


@dataclass(frozen=True)
class Want:
    requirement: Requirement  # under its family's name, and with `==2.10` meaning the series
    text: str = ""
    profile: PackageProfile | None = None  # given where we choose its build
    soft: bool = False  # its version may give way, as when repairing what the user had
    cuda: str | None = None  # the variant asked for, as in +cu118
    near: str | None = None  # the version that it would have had; the closest one that works is best
    near_cuda: str | None = None
    by_pip: bool = False  # pip's builds go before conda's
    channel: str | None = None  # the conda channel that it comes from now

    @classmethod
    def parse(cls, text: str, catalog: Catalog, soft: bool = False) -> Want:
        name, text = name_of(text), text.strip()
        if not re.fullmatch(r"[a-z0-9][\w.-]*", name) or re.search(r"[\x00-\x1f]", text):
            raise InputError(f"{text!r} is not a package spec such as torch or tensorflow==2.10")
        profile = catalog.identify(name)
        written = None if "@" in text else Requirement.parse_or_none(text)
        if profile and written and not soft and name == profile.name and source_releases(profile):
            return cls(written.as_series(), text, profile)
        if profile is None or not _is_chosen(profile, written, soft):
            return cls(Requirement(name), text, soft=soft)
        if written is None and not soft:
            raise InputError(f"{text}: the version should look like ==2.10 or >=2.6,<2.9")
        written = written or Requirement(name)
        if profile.is_built_elsewhere(written.likely_version):
            return cls(Requirement(name), text, soft=soft)
        cuda = None if soft else written.cuda or cuda_from_tag(written.build)
        extras = tuple(extra for extra in written.extras if not _brings_cuda(extra, profile))
        requirement = Requirement(profile.name, written.without_tag().as_series().specifier, extras)
        return cls(requirement, text, profile, soft, cuda, near=written.series if soft else None)

    @property
    def name(self) -> str:
        return self.requirement.name

    @property
    def specifier(self) -> str:
        return self.requirement.specifier

    @property
    def role(self) -> Role | None:
        return self.profile.role if self.profile else None

    @property
    def covered(self) -> bool:
        """Whether we choose its build, or only pass it on."""
        return self.profile is not None or self.name == TOOLCHAIN

    @property
    def is_compiled(self) -> bool:
        """The file brings the compilers, and a recipe builds it."""
        return self.role in (Role.LIBRARY, Role.PROGRAM)

    @property
    def first_bound(self) -> str | None:
        return next((bound.removesuffix(".*") for _, bound in self.requirement.clauses), None)

    @property
    def exact(self) -> str | None:
        found = re.fullmatch(r"==(\d+\.\d+\.\d+)\.\*", self.specifier)
        return found[1] if found else None

    def admits(self, version: str | None) -> bool:
        """A patch release that the matrix does not list is taken to be built like the one it does."""
        version = (version or "").replace("*", "99")
        return self.requirement.accepts(version) or (self.exact is not None and pair(self.exact) == pair(version))

    def any_version(self) -> Want:
        return replace(self, requirement=replace(self.requirement, specifier=""))

    def relaxed(self) -> Want:
        return self.any_version() if self.soft else self

    def as_it_is(self) -> Want:
        """The very release that it would have had, in any build."""
        if not self.soft or not self.near:
            return self
        return replace(self, requirement=replace(self.requirement, specifier=f"=={self.near}.*"))


def wants_around(
    framework: PackageProfile, specs: Mapping[str, bool], packages: Sequence[Package], catalog: Catalog
) -> list[Want]:
    """A framework as a file has it, then what belongs to its release. `specs` tell whether each is pip's."""
    profiles = [p for p in catalog.built_on(framework.name) if p.role is Role.COMPANION or follows_framework(p)]
    wants = []
    for profile in (framework, *profiles):
        lines = [spec for spec in specs if _family_of(spec, catalog) == profile.name]
        package = next((p for p in packages if p.family == profile.name and p.role is not Role.PART), None)
        if not lines and not (profile is framework or (package and profile.role is Role.COMPANION)):
            continue
        line = min(reversed(lines), key=lambda spec: name_of(spec) in profile.identity.parts, default="")
        wants.append(_as_in_the_file(profile, line, package, specs, catalog))
    ends = (p.packaging.ended_with for p in catalog.built_on(framework.name) if p.name in map(name_of, specs))
    if (last := min(filter(None, ends), key=pair, default=None)) and pair(last) < pair(wants[0].near):
        wants[0] = replace(wants[0], near=last)
    return wants


def _as_in_the_file(
    profile: PackageProfile, line: str, package: Package | None, specs: Mapping[str, bool], catalog: Catalog
) -> Want:
    name = name_of(line)
    is_readable = (matches(name, profile.distributions) or name == profile.identity.conda_name) and "@" not in line
    want = Want.parse(line if is_readable else profile.name, catalog, soft=True)
    if package is None:
        return replace(want, by_pip=specs.get(line, True))
    return replace(
        want, near=_release_of(package) or want.near, near_cuda=package.cuda, by_pip=package.installer == "pip"
    )


def _family_of(spec: str, catalog: Catalog) -> str:
    wheel = pip_requirement(spec)
    return catalog.family(wheel.name if wheel else name_of(spec))


def _release_of(package: Package | None) -> str | None:
    """To pip, 2.1 is 2.1.0; to conda, any 2.1."""
    parts = numbers(package.version)[:3] if package else ()
    if package and parts and package.installer == "pip" and parts[-1] != 99:
        parts = (*parts, 0, 0)[:3]
    return ".".join(str(part) for part in parts if part != 99) or None


def follows_framework(profile: PackageProfile) -> bool:
    """Whether its build or its channel belongs to one release of its framework."""
    is_tied = profile.packaging.source_only or bool(profile.rows(Pairing)) or bool(profile.rows(CondaBuild))
    return bool(profile.role is Role.SPECIALIST and profile.identity.built_on and is_tied)


def _is_chosen(profile: PackageProfile, written: Requirement | None, soft: bool) -> bool:
    """A release that the matrix cannot place is passed on to the solver."""
    if profile.role is Role.APPLICATION:
        version = written.series if written else None
        return not version or any(within(version, row.versions) for row in profile.rows(Application))
    if not follows_framework(profile):
        return profile.role in (Role.FRAMEWORK, Role.COMPANION)
    pins = [row.pin for row in profile.rows(Pairing)] + [row.pin for row in profile.rows(Prebuilt) if row.pin]
    return soft or bool(written and (not pins or any(map(written.accepts, pins))))


def _brings_cuda(extra: str, profile: PackageProfile) -> bool:
    """Such an extra is ours to choose, with the build."""
    known = {name for build in profile.builds(None) for name in (build.extra or "").split(",")}
    return extra in known or bool(re.search("cud|gpu|cpu", extra))
