"""Do a framework's companions, compiled extensions and plugins suit the framework?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from envdoctor.choose.builds import Choice, fitting
from envdoctor.choose.pins import pairings, pip_pins
from envdoctor.choose.workloads import extended_frameworks
from envdoctor.installers import compile_command
from envdoctor.matrix.package_rows import Pairing, Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.sections import Judging, matches
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Evidence, Finding, Remedy
from envdoctor.model.provenance import Origin
from envdoctor.model.requirement import Requirement
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Binary, Package
from envdoctor.model.versions import major, numbers, pair, public
from envdoctor.rules.case import Case, package_evidence
from envdoctor.rules.registry import rule


def is_for_another_cuda(case: Case, binary: Binary) -> bool:
    """It counts on its framework for libraries, and misses them because the framework has another CUDA major."""
    profile = case.catalog.identify(binary.package or "")
    if profile and profile.identity.built_on:
        names = [profile.identity.built_on]
    else:
        names = [p.name for p in extended_frameworks(case.snapshot, case.catalog) if binary.role == "extension"]
    framework = case.snapshot.package(names[0]) if names else None
    misses = any(not (load.path or load.optional or load.is_the_drivers) for load in binary.loads)
    return bool(framework and misses and binary.cuda and major(binary.cuda) != major(framework.cuda))


@dataclass(frozen=True)
class _Mismatch:
    reason: str  # follows "it"
    stops_import: bool = True
    symbol: str | None = None  # that the framework lacks
    message: str | None = None  # where it is not the usual one


@dataclass(frozen=True)
class _Pair:
    """A package and the framework that it was compiled against."""

    case: Case
    package: Package
    framework: Package
    framework_profile: PackageProfile
    companion: PackageProfile | None  # its profile, if it is released with the framework

    @property
    def cuda(self) -> str | None:
        linked = (binary.cuda for binary in self.case.snapshot.binaries if binary.package == self.package.name)
        return self.package.cuda or next(filter(None, linked), None)

    def mismatch(self) -> _Mismatch | None:
        found = self._missing_symbol() or self._unmet_runtime() or self._stale_pin()
        if found or self.companion is None:
            return found or self._orphaned_runtime()
        return self._other_cuda(self.companion) or self._other_release(self.companion)

    def _missing_symbol(self) -> _Mismatch | None:
        for binary in self.case.snapshot.binaries:
            if binary.package == self.package.name and binary.missing_symbols:
                return _Mismatch("was compiled against another release", symbol=binary.missing_symbols[0])
        return None

    def _unmet_runtime(self) -> _Mismatch | None:
        files = (binary for binary in self.case.snapshot.binaries if binary.package == self.package.name)
        cuda = next((binary.cuda for binary in files if is_for_another_cuda(self.case, binary)), None)
        return _Mismatch(f"was built for CUDA {cuda}") if cuda else None

    def _stale_pin(self) -> _Mismatch | None:
        """Another project's range is a wish; only its exact pin says what it was compiled against."""
        name = self.framework.name
        pin = self.package.requires.get(name)
        # Whether another build of the same release suits is told by its CUDA and its symbols.
        if not pin or Requirement(name, pin).of_releases().accepts(self.framework.version):
            return None
        if not (self.companion or self.package.name.startswith(name) or pin.startswith("==")):
            return None
        # The symbols are all there. A companion may still fail on import, but patch releases keep what it binds to.
        is_same_series = pair(Requirement(name, pin).exact) == pair(self.framework.version)
        is_refused = self.case.snapshot.origin is Origin.PROJECT  # by the installer, or for its ABI
        stops_import = is_refused or (bool(self.companion) and not is_same_series)
        return _Mismatch(f"was built for {name}{pin}", stops_import)

    def _orphaned_runtime(self) -> _Mismatch | None:
        """An extension for another CUDA major still loads if that runtime is there too."""
        cuda = self.cuda
        if not cuda or major(cuda) == major(self.framework.cuda) or self.package.gpu_build is not None:
            return None
        has_runtime = any(major(copy.version) == major(cuda) for copy in self.case.snapshot.runtimes)
        if has_runtime and self.framework.gpu_build is not False:
            return None
        return _Mismatch(f"was built for CUDA {cuda}")

    def _other_cuda(self, companion: PackageProfile) -> _Mismatch | None:
        cuda, wanted, version = self.cuda, self.framework.cuda, self.package.version
        if cuda and wanted:
            minor_counts = "." in cuda and companion.trait(Trait.SAME_CUDA_MINOR, version)
            if major(cuda) != major(wanted) or (minor_counts and pair(cuda) != pair(wanted)):
                return _Mismatch(f"was built for CUDA {cuda}")
        is_cpu_beside_gpu = self.framework.gpu_build and self.package.gpu_build is False
        if is_cpu_beside_gpu and companion.trait(Trait.NEEDS_GPU_BUILD, version):
            return _Mismatch("was built without CUDA", message=companion.judging.cpu_operators_message)
        return None

    def _other_release(self, companion: PackageProfile) -> _Mismatch | None:
        """With no metadata to read, the matrix's pairing of releases decides."""
        version, framework_version = self.package.version, self.framework.version or ""
        if not version or self.package.requires or self.case.snapshot.origin is Origin.MACHINE:
            return None
        release = self.framework_profile.release(framework_version)
        paired = release.companions.get(companion.name) if release else None
        is_nightly = "dev" in version or "dev" in framework_version or "a0" in framework_version
        if not paired or is_nightly or pair(version) == pair(paired):
            return None
        if pair(version) < pair(paired) and companion.trait(Trait.OUTLIVES_FRAMEWORK, version):
            return None
        return _Mismatch(f"belongs to another release of {self.framework.name}")

    def remedies(self) -> list[Remedy]:
        if self.companion:
            return self._matching_companions() or self.case.other_build(self.framework)
        name, framework = self.package.name, self.framework
        profile = self.case.catalog.identify(name)
        remedies = self._ready_builds(profile)
        if profile and profile.judging.prebuilt:
            remedies.append(Remedy(f"Install the wheel for {framework.label} from {profile.judging.prebuilt}"))
        if profile and profile.judging.advice and not profile.packaging.source_only:
            return remedies or [Remedy(profile.judging.advice)]
        summary = f"Install the {name} build made for {framework.label}, or compile it against that {framework.name}"
        if remedies:
            summary = f"Or compile {name} against this {framework.name}"
        summary += f". If it has no source release, go back to the {framework.name} of its time"
        command = compile_command(name, public(self.package.version), self.case.snapshot)
        return [*remedies, Remedy(summary, commands=(command,))]

    def _ready_builds(self, profile: PackageProfile | None) -> list[Remedy]:
        """Whichever of the two is behind moves forward; going back is the alternative."""
        if "conda" in (self.package.installer, self.framework.installer):
            return []
        pinned, row = self._pinned_framework(), self._pairing(profile) if profile else None
        if row is None:
            return pinned
        summary = f"Install {self.package.name} {row.pin}, which was built for {self.framework.name} {row.made_for}"
        paired = self.case.install(summary, [f"{self.package.name}=={row.pin}"])
        return [paired, *pinned] if numbers(row.pin) >= numbers(self.package.version) else [*pinned, paired]

    def _pairing(self, profile: PackageProfile) -> Pairing | None:
        rows = pairings(profile, self.framework_profile, self.framework.version, self.framework.cuda)
        return next((row for row in rows if row.pin != self.package.version), None)

    def _pinned_framework(self) -> list[Remedy]:
        case, framework, profile = self.case, self.framework, self.framework_profile
        exact = Requirement(framework.name, self.package.requires.get(framework.name, "")).exact
        if not exact or public(exact) == public(framework.version):
            return []
        choices = fitting(profile, case.snapshot, case.matrix, case.snapshot.python_version)
        suitable = (c for c in choices if pair(c.build.pin) == pair(exact))
        suitable = (c for c in suitable if not self.cuda or major(c.build.cuda) == major(self.cuda))
        return case.installing(framework, profile, [Choice(fit, replace(b, pin=public(exact))) for fit, b in suitable])

    def _matching_companions(self) -> list[Remedy]:
        """Where the framework itself suits the machine it stays, and only its companions change."""
        case, framework, profile = self.case, self.framework, self.framework_profile
        if framework.installer == "conda":
            return []
        for _, build in fitting(profile, case.snapshot, case.matrix, None):
            if build.pin == public(framework.version) and pair(build.cuda) == pair(framework.cuda):
                names = [package.name for package in case.snapshot.packages]
                pins = pip_pins(profile, build, case.snapshot, case.matrix, names, framework.version)[1:]
                change = Change("pip", tuple(pins), index=profile.index_for(build))
                return [case.remedy(f"Install the companions made for {framework.label}", change)] if pins else []
        return []


def _pairs(case: Case) -> Iterator[_Pair]:
    compiled = {binary.package for binary in case.snapshot.binaries if binary.role == "extension"}
    for framework, profile in case.frameworks:
        companions = {companion.name: companion for companion in case.catalog.companions_of(profile.name)}
        for package in case.snapshot.packages:
            is_extension = package.name in compiled and profile.extensions.symbols
            is_tied = case.snapshot.origin is Origin.PROJECT and framework.name in package.requires
            if framework.version and (package.name in companions or is_extension or is_tied):
                yield _Pair(case, package, framework, profile, companions.get(package.name))


@rule()
def compiled_against_framework(case: Case) -> Iterator[Finding]:
    for each in _pairs(case):
        if mismatch := each.mismatch():
            profile = case.catalog.identify(each.package.name)
            message = mismatch.message or (profile.judging if profile else Judging()).mismatch_message
            lacking = [Evidence("undefined symbol", mismatch.symbol[:200])] if mismatch.symbol else []
            yield Finding(
                cause=Cause.PACKAGE_MISMATCH,
                severity=case.error_if(mismatch.stops_import),
                summary=f"{each.package.label} does not suit {each.framework.label}: it {mismatch.reason}",
                evidence=(package_evidence(each.package), package_evidence(each.framework), *lacking),
                remedies=tuple(each.remedies()),
                message=message if mismatch.stops_import else None,
                subject=each.framework_profile.name if each.companion else each.package.family,
            )


@rule()
def parts_of_one_release(case: Case) -> Iterator[Finding]:
    for package, _ in case.frameworks:
        for part in (part for part in case.snapshot.flavours(package.family) if part.role is Role.PART):
            pin = package.requires.get(part.name)
            if pin and part.version and not Requirement(part.name, pin).of_releases().accepts(part.version):
                yield Finding(
                    cause=Cause.PACKAGE_MISMATCH,
                    severity="error",
                    summary=f"{package.label} refuses {part.label}; it needs {part.name}{pin}",
                    evidence=(package_evidence(package), package_evidence(part)),
                    remedies=(case.install(f"Install the {part.name} that goes with it", [part.name + pin], part),),
                    subject=package.family,
                )


@rule()
def plugins_of_one_release(case: Case) -> Iterator[Finding]:
    for profile in case.catalog.profiles_of(case.snapshot.packages):
        patterns = profile.identity.plugins
        core = case.snapshot.named((*profile.identity.parts, profile.name)[0]) or case.snapshot.named(profile.name)
        if not core or not core.version:
            continue
        for plugin in (package for package in case.snapshot.packages if matches(package.name, patterns[:1])):
            cuda = profile.plugin_cuda(plugin.name)
            if not cuda or not plugin.version or public(plugin.version) == public(core.version):
                continue
            is_refused = profile.trait(Trait.CHECKS_PLUGIN, core.version)
            own = case.snapshot.named(profile.name)
            if own and own.version == plugin.version and not is_refused:
                continue  # as one release's extra installs them
            pins = [f"{pattern.replace('*', cuda)}=={public(core.version)}" for pattern in patterns]
            outcome = "will not use it" if is_refused else "may fall back to the CPU"
            yield Finding(
                cause=Cause.PACKAGE_MISMATCH,
                severity=case.error_if(is_refused or case.requires(profile.name)),
                summary=f"{plugin.label} does not match {core.label}, so {profile.title} {outcome}",
                evidence=(package_evidence(plugin), package_evidence(core)),
                remedies=(case.install("Install the plugin of the same release", pins),),
                subject=profile.name,
            )


@rule()
def parts_are_no_newer(case: Case) -> Iterator[Finding]:
    for profile in case.catalog.profiles_of(case.snapshot.packages):
        package = case.snapshot.named(profile.name)
        if (
            not package
            or len(numbers(package.version)) < 3
            or not profile.trait(Trait.REFUSES_NEWER_PARTS, package.version)
        ):
            continue
        for part in filter(None, map(case.snapshot.named, profile.identity.parts)):
            if numbers(public(part.version))[:3] > numbers(public(package.version))[:3]:
                remedies = [
                    case.install(
                        f"Install the {part.name} of that release", [f"{part.name}<={public(package.version)}"]
                    ),
                    case.install(
                        f"Move {package.name} to {public(part.version)}", [f"{package.name}=={public(part.version)}"]
                    ),
                ]
                yield Finding(
                    cause=Cause.PACKAGE_MISMATCH,
                    severity="error",
                    summary=f"{package.label} cannot be imported beside the later {part.label}",
                    evidence=(package_evidence(package), package_evidence(part)),
                    # A plugin goes with the part, so beside one it is the package that should move.
                    remedies=tuple(reversed(remedies) if package.gpu_build else remedies),
                    message=f"{part.name} version {part.version} is newer than and incompatible with {package.name} version {package.version}",
                    subject=profile.name,
                )
