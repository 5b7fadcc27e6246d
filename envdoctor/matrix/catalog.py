"""Every GPU package that the matrix knows, and the one place that turns a requirement into a build."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from envdoctor.matrix.package_rows import Build, Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.rows import KnownBug
from envdoctor.matrix.sections import matches
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import NotChecked, Package
from envdoctor.model.versions import cuda_from_tag, major, normalise, numbers, within

# NVIDIA's own packages belong to no one profile.
_NVIDIA_WHEELS = ("nvidia-cu*", "nvidia-nv*", "nvidia-nccl*", "nvidia-npp*", "nvidia-lib*", "nvidia-ml-py*")
_NVIDIA_PACKAGES = (*_NVIDIA_WHEELS, "cuda", "cuda-*", "cudatoolkit*", "cudnn*", "libcublas*", "libcudnn*", "nccl")
_USUAL_PLATFORMS = ("linux-64", "win-64")

UNLISTED = "it is built for a GPU, and the matrix does not list it"
_FOR_A_GPU = re.compile(r"[\w.-]{1,60}([-_](cu(da)?\d+x?|gpu)(?![\w.-])|==[\w.]{1,30}\+\w{0,20}cu\d)", re.I)


def is_nvidias(distribution: str) -> bool:
    """One of the libraries that others load. A product of NVIDIA's, such as DALI, is a package like any other."""
    return matches(distribution, _NVIDIA_PACKAGES)


class Catalog:
    def __init__(self, profiles: Iterable[PackageProfile]) -> None:
        ordered = sorted(profiles, key=lambda profile: (profile.identity.order, profile.name))
        self._profiles = {profile.name: profile for profile in ordered}
        self._identified: dict[str, PackageProfile | None] = {}
        self._plugins = {pattern: p.name for p in ordered for pattern in p.identity.plugins}
        self._listed = [*self._plugins, *(name for p in ordered for name in (*p.distributions, *p.identity.related))]

    def __iter__(self) -> Iterator[PackageProfile]:
        return iter(self._profiles.values())

    def with_role(self, *roles: Role) -> list[PackageProfile]:
        return [profile for profile in self if profile.role in roles]

    def companions_of(self, framework: str) -> list[PackageProfile]:
        return [profile for profile in self.with_role(Role.COMPANION) if profile.identity.built_on == framework]

    def built_on(self, framework: str) -> list[PackageProfile]:
        return [profile for profile in self if profile.identity.built_on == framework]

    def brought_by(self, distribution: str) -> list[PackageProfile]:
        return [profile for profile in self.with_role(Role.FRAMEWORK) if distribution in profile.packaging.brought_by]

    def host_of(self, plugin: str) -> str | None:
        """The package whose profile speaks for a plugin's files."""
        return next((name for pattern, name in self._plugins.items() if matches(plugin, [pattern])), None)

    def identify(self, distribution: str) -> PackageProfile | None:
        """The package that a pip or conda name installs."""
        if distribution not in self._identified:
            self._identified[distribution] = self._profiles.get(distribution) or self._by_other_name(distribution)
        return self._identified[distribution]

    def _by_other_name(self, name: str) -> PackageProfile | None:
        for profile in self:
            identity = profile.identity
            if name == identity.conda_name or name in identity.aliases or matches(name, profile.distributions):
                return profile
        return None

    def profiles_of(self, packages: Iterable[Package]) -> list[PackageProfile]:
        """In the catalogue's order, each once."""
        families = {self.family(package.name) for package in packages}
        return [profile for profile in self if profile.name in families]

    def family(self, distribution: str) -> str:
        """One name for the distributions that provide the same import."""
        profile = self.identify(distribution)
        return profile.name if profile else distribution

    def role_of(self, distribution: str) -> Role | None:
        profile = self.identify(distribution)
        return profile.role if profile else None

    def from_conda(self, conda_name: str) -> str:
        """The name that a snapshot gives to a conda package."""
        return next((p.name for p in self if p.identity.conda_name == conda_name), normalise(conda_name))

    def from_speech(self, word: str) -> str:
        """The name that a snapshot gives to what a person or a report calls a package."""
        for profile in self:
            identity = profile.identity
            if word in (identity.conda_name, *identity.aliases, *identity.spoken_as):
                return profile.name
        return word

    def is_listed(self, distribution: str) -> bool:
        """Whether a snapshot lists it when it is installed."""
        known = is_nvidias(distribution) or distribution.startswith("nvidia-") or distribution in self._profiles
        return known or matches(distribution, self._listed)

    @cached_property
    def watched(self) -> frozenset[str]:
        """The distributions that some package's known bug is about."""
        return frozenset(name for profile in self for bug in profile.rows(KnownBug) for name in bug.packages)

    def lends_enough(self, lender: Package, borrower: Package, os: str | None) -> bool:
        """Of NVIDIA's libraries, for another framework of the same CUDA."""
        giver, taker = self.identify(lender.name), self.identify(borrower.name)
        row = giver.trait(Trait.LENDS_NO_CUFFT, lender.version, os=os) if giver and lender.installer == "pip" else None
        if not (row and taker) or (row.value and "+" not in (lender.version or "")):
            return True
        supply = taker.supply(borrower.version)
        return "cufft" not in (*taker.opened_libraries(borrower.version), *(supply.wheels if supply else ()))

    def is_unlisted_gpu_build(self, spec: str) -> bool:
        """By its name or its tag, a requirement is for a GPU, and nothing here can judge it."""
        name = name_of(spec)
        is_named_so = _FOR_A_GPU.match(spec) and not self.is_listed(name)
        return self.is_undescribed(name) or bool(is_named_so and not self.identify(name))

    def is_undescribed(self, name: str) -> bool:
        return name in self._undescribed and not self.identify(name)

    @cached_property
    def _undescribed(self) -> frozenset[str]:
        return frozenset(name for profile in self for name in profile.packaging.undescribed)

    def classified(self, packages: Iterable[Package]) -> tuple[Package, ...]:
        """The packages, each with its family and its role."""
        packages = tuple(packages)
        names = {package.name for package in packages}

        def classify(package: Package) -> Package:
            profile = self.identify(package.name)
            if profile is None:
                return replace(package, family=package.name, role=None)
            spoken_for = matches(package.name, profile.identity.parts) and profile.name in names
            return replace(package, family=profile.name, role=Role.PART if spoken_for else profile.role)

        return tuple(map(classify, packages))

    def candidates(self, requirement: Requirement, target: InstallTarget) -> list[Build]:
        """Every build that the requirement can mean, in the matrix's order."""
        profile = self.identify(requirement.name)
        if profile is None:
            return []
        version = requirement.exact or _newest_admitted(profile, requirement, target)
        if profile.is_built_elsewhere(version):
            return []
        if profile.has_variants:
            return _variants(profile, version, requirement.cuda, target)
        builds = [build for build in profile.builds(target.platform) if within(version, build.versions)]
        if requirement.cuda:
            return [build for build in builds if major(build.cuda) == major(requirement.cuda)]
        return _narrowed(builds, requirement)

    def resolve(self, requirement: Requirement, target: InstallTarget) -> Build | NotChecked:
        """The build that the requirement gets. With no tag, a package with variants gets its default one."""
        builds, profile = self.candidates(requirement, target), self.identify(requirement.name)
        if builds and profile and not requirement.cuda and (release := profile.release(builds[0].pin)):
            builds = [build for build in builds if build.cuda == cuda_from_tag(release.default)]
        what = requirement.name + requirement.specifier
        if not builds:
            return NotChecked(what, "the matrix lists no such build")
        if len({major(build.cuda) for build in builds}) > 1:
            return NotChecked(what, "it has builds for several CUDA releases, and none is named")
        return builds[0]

    def build_of(self, package: Package) -> Build | None:
        """The row for the maker's own wheel of an installed or reported package."""
        build = self.resolve(Requirement.of_build(package.name, package.version, package.cuda), InstallTarget())
        return build if isinstance(build, Build) else None

    def overlooks_wheels(self, package: Package, os: str | None) -> bool:
        """Whether NVIDIA's wheels must be on the library path. A build with an extra for them has a run path there."""
        profile, build = self.identify(package.name), self.build_of(package)
        if profile is None or profile.trait(Trait.MISSES_ITS_WHEELS, package.version):
            return profile is not None
        return not ((build and build.extra) or profile.finds_wheels(package.version, os))


def _newest_admitted(profile: PackageProfile, requirement: Requirement, target: InstallTarget) -> str | None:
    builds = _narrowed(profile.builds(target.platform), requirement)
    pins = [b.pin for b in builds if b.pin and (not target.python or within(target.python, b.python))]
    admitted = [pin for pin in pins if requirement.accepts(pin.replace("*", "99"))]
    return max(admitted, key=numbers, default=requirement.likely_version)


def _narrowed(builds: list[Build], requirement: Requirement) -> list[Build]:
    """A distribution's name or an extra picks among builds, where it names any."""
    builds = [build for build in builds if build.distribution == requirement.name] or builds
    return [build for build in builds if build.extra == ",".join(requirement.extras)] or builds


def _variants(profile: PackageProfile, version: str | None, cuda: str | None, target: InstallTarget) -> list[Build]:
    release = profile.release(version)
    cudas = [cuda] if cuda else [cuda_from_tag(variant) for variant in (release.variants if release else ())]
    platforms = [target.platform] if target.platform else _USUAL_PLATFORMS
    builds = (profile.variant_build(version, cuda, platform) for cuda in cudas for platform in platforms)
    return [build for build in builds if build]
