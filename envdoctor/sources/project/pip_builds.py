"""Which build of a release one pip install would get."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from envdoctor.matrix.package_rows import Prebuilt, Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import FOR_OTHER_SYSTEMS, GLIBC, LACKS_INDEX, ONLY_ON_OWN_INDEX, Package
from envdoctor.model.versions import cuda_from_tag, numbers
from envdoctor.sources.declared import Forecast
from envdoctor.sources.project import wheels
from envdoctor.sources.project.contents import Contents
from envdoctor.sources.project.pip_lines import ONLY_FOR_WINDOWS, PipLines
from envdoctor.sources.project.steps import Line
from envdoctor.sources.releases import Pick

NVIDIAS_FOR_LINUX = re.compile(
    r"(nvidia-(nccl|nvshmem)|cuml|cugraph|cuvs|cucim|cuspatial|pylibraft|rmm|cuequivariance-ops(-[a-z]+)?)-cu\d+"
)


@dataclass
class PipBuilds:
    asked: PipLines
    contents: Contents

    def __post_init__(self) -> None:
        self.step, self.target, self.catalog = self.asked.step, self.asked.target, self.asked.catalog

    def package(self, pick: Pick, forecast: Forecast) -> Package:
        profile, line = self.catalog.identify(pick.name), self.asked.by_name.get(pick.name, (None, None))[0]
        wheel = wheels.wheel_in(line.spec.text) if line else None
        package = Package(pick.name, pick.version, installer="pip")
        if wheel and not wheels.is_for(wheel, self.target.platform or ""):
            return replace(package, notes={FOR_OTHER_SYSTEMS: wheel[5]})
        is_for_linux = profile.packaging.linux_only if profile else NVIDIAS_FOR_LINUX.fullmatch(pick.name)
        if line and is_for_linux and self.target.platform == "win-64" and not wheel:
            return replace(package, notes={FOR_OTHER_SYSTEMS: "Linux"})
        if line and pick.name in ONLY_FOR_WINDOWS and self.target.platform != "win-64":
            return replace(package, notes={FOR_OTHER_SYSTEMS: "Windows"})
        if profile and profile.role is Role.FRAMEWORK and self.contents.image and self.contents.image.form.has_musl:
            return replace(package, notes={FOR_OTHER_SYSTEMS: GLIBC})
        if profile and not pick.version:
            return replace(package, version=self._newest_ready_build(profile))
        if not profile or not pick.version:
            return package
        if profile.has_variants:
            return self._variant(package, profile, forecast, line if wheel else None)
        if self.target.platform == "win-64" and profile.trait(Trait.NO_GPU_BUILD, pick.version, os="windows"):
            return replace(package, gpu_build=False)
        package = forecast.wheel(pick.name, pick.version)
        parts = (self.contents.held[name].package for name in profile.identity.parts if name in self.contents.held)
        tags = (part.version or "" for part in parts if part.name not in self.asked.by_name)
        if pick.name == profile.name and (earlier := re.search(r"\+cuda(1\d)", " ".join(tags))):
            return replace(package, gpu_build=True, cuda=earlier[1])
        own = next((index.address.text for index in self.step.indexes if profile.name in index.address.text), None)
        named = re.search(r"cuda-?(1\d)", own or "")
        return replace(package, cuda=named[1]) if named and not package.cuda else package

    def _newest_ready_build(self, profile: PackageProfile) -> str | None:
        """For an open line, as the matrix has no list of the releases of what comes as source."""
        requirement = self.asked.by_name[profile.name][1] if profile.name in self.asked.by_name else None
        pins = (row.pin for row in profile.rows(Prebuilt) if row.pin and requirement and requirement.accepts(row.pin))
        return max(pins, key=numbers, default=None)

    def _variant(self, package: Package, profile: PackageProfile, forecast: Forecast, wheel: Line | None) -> Package:
        index, version = self.asked.index_of(package.name), package.version or ""
        address = wheel.spec.text.rpartition("/")[0] if wheel else index.address.text if index else ""
        variant, tag = wheels.variant_in(address), version.partition("+")[2]
        if tag:
            has_source = wheel or any(line.index for line, _ in self.asked.lines) or self.asked.may_serve(profile, tag)
            return package if has_source else replace(package, notes={LACKS_INDEX: f"{profile.shipped.index}{tag}"})
        if "nightly" in address:
            return replace(package, version=None, build=variant)
        if wheel and variant:
            return replace(package, build=variant)
        is_open = any(not word.is_known for word in (*(i.address for i in self.step.indexes), *self.asked.bare_words()))
        is_from_default = not (address or is_open or self.step.indexes) and self.target.platform == "win-64"
        if is_from_default and profile.trait(Trait.NOT_ON_DEFAULT_INDEX, version, os="windows"):
            return replace(package, notes={FOR_OTHER_SYSTEMS: ONLY_ON_OWN_INDEX})
        return package if (address and not variant) or is_open else forecast.wheel(package.name, version)

    def beside_framework(self, package: Package, pick: Pick, new: dict[str, Package]) -> Package:
        profile, beside = self.catalog.identify(package.name), {**{p.name: p for p in self.contents.packages}, **new}
        framework = self.catalog.identify(profile.identity.built_on or "") if profile else None
        if profile and framework and profile.role is Role.COMPANION:
            package = self._companion(package, pick, profile, framework)
        elif not (profile and profile.role is Role.FRAMEWORK):
            tag = (package.version or "").partition("+")[2] or self._page_for(package.name, profile)
            package = wheels.tied_by_tag(package, tag, self.catalog, beside)
        return replace(package, requires={framework.name: pick.asks}) if framework and pick.asks else package

    def _page_for(self, name: str, profile: PackageProfile | None) -> str:
        host = urlsplit(profile.shipped.wheels or "").hostname if profile else None
        pages = (index.address.text for index in self.step.indexes if index.is_page)
        return next((page for page in pages if host and host in page), "")

    def _companion(self, package: Package, pick: Pick, profile: PackageProfile, framework: PackageProfile) -> Package:
        """One from the default index is built as the framework there is, whichever is installed beside it."""
        index, release = self.asked.index_of(package.name), framework.release(pick.asks.removeprefix("=="))
        if "+" in (package.version or "") or profile.trait(Trait.UNTAGGED, package.version):
            return package
        is_open = any(self.asked.bare_words()) or (
            self.asked.indexes and not (index and wheels.variant_in(index.address.text))
        )
        if not is_open and (outliving := self.asked.forecast([]).wheel(package.name, package.version or "")).cuda:
            return outliving
        if index:
            is_sure = index.comes_first and "nightly" not in index.address.text
            return replace(package, build=wheels.variant_in(index.address.text) if is_sure else None)
        if self.asked.indexes or any(self.asked.bare_words()) or package.name not in self.asked.by_name:
            return package
        if self.target.platform == "win-64":
            return replace(package, gpu_build=False)
        return (
            replace(package, cuda=cuda_from_tag(release.default))
            if release and self.target.platform == "linux-64"
            else package
        )
