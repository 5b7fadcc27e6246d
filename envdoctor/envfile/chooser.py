"""The ways to install a set of packages on a machine, best first."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from envdoctor.choose import builds, pins, toolkits
from envdoctor.choose.builds import Choice, CondaRange
from envdoctor.choose.compatibility import DriverFit, Fit, driver_fit
from envdoctor.envfile import followers
from envdoctor.envfile.candidate import (
    ANY_PYTHON,
    LIBRARIES_JIT_TOO,
    ONLY_ITS_OWN_JIT,
    Candidate,
    Opening,
    Pythons,
    Rank,
    pythons_in,
)
from envdoctor.envfile.library_path import library_path
from envdoctor.envfile.wants import TOOLCHAIN, Want
from envdoctor.matrix import Matrix, first
from envdoctor.matrix.package_rows import Application, Build, ChannelBuild, Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import major, numbers, pair, short, within
from envdoctor.plan.recipes import source_releases
from envdoctor.rules.case import names
from envdoctor.rules.kernels import JIT_CACHE_BYTES, JIT_CACHE_VARIABLE
from envdoctor.sources.declared import FORGE

_OPTIONS_PER_PACKAGE = 6
_USUAL_ROUTE, _OTHER_ROUTE, _OUTDATED_ROUTE = 1, 2, 3  # 0 is the channel that it comes from now
_JIT_CACHE = {JIT_CACHE_VARIABLE: (JIT_CACHE_BYTES, "keeps the kernels compiled at first start")}
_REASONS = {"numpy": "a NumPy that the framework works with", "nvidia-cudnn": "a cuDNN with kernels for this card"}
_CUDNN_ON_FORGE = ("7.6", "8.0", "8.1", "8.2")  # of those that frameworks were tested with
_NO_CPU_BUILD = "a build for the GPU; the last part keeps a solver from taking one for the CPU"


@dataclass(frozen=True)
class _Framework:
    """A wanted framework, with the packages wanted beside it that belong to one of its releases."""

    want: Want
    profile: PackageProfile
    companions: list[Want]
    followers: list[Want]
    pip_only: bool

    @property
    def is_pinned(self) -> bool:
        return bool(self.want.near) or any(want.specifier for want in (self.want, *self.companions))

    def admits(self, version: str | None) -> bool:
        release = self.profile.release(version)
        paired = release.companions if release else {}
        hard = (want for want in self.companions if not want.soft)
        return self.want.admits(version) and all(want.admits(paired.get(want.name)) for want in hard)

    def has_companions_on_forge(self, version: str) -> bool:
        release = self.profile.release(version)
        paired = release.companions if release else {}
        return not any(
            w.profile and w.name in paired and w.profile.forge_lacks(paired[w.name]) for w in self.companions
        )

    def option(self, version: str | None, cuda: str, route: int, place: int = 0) -> Candidate:
        want = self.want
        steps = builds.steps(self.profile, want.near, version)
        other_cuda = (major(cuda) != major(want.near_cuda)) + (cuda != want.near_cuda) if want.near_cuda else 0
        rank = Rank(distance=2 * abs(steps) + (steps < 0), route=route, other_cuda=other_cuda, place=place)
        return Candidate(cuda=major(cuda), frameworks={want.name: Package(want.name, version, cuda)}, rank=rank)


@dataclass
class Chooser:
    snapshot: Snapshot
    matrix: Matrix
    pythons: Pythons = ANY_PYTHON
    pip_only: bool = False

    @property
    def _machine(self) -> str:
        driver = self.snapshot.driver_version
        return names(self.snapshot.visible_gpus) + (f" on driver {driver}" if driver else "")

    def candidates(self, wants: Sequence[Want]) -> list[Candidate]:
        """Every package of one candidate uses the same CUDA major, since their NVIDIA libraries share folders."""
        wanted = {want.name: want for want in wants if want.covered}
        found = []
        applications = [list(self._releases_of(want)) for want in wanted.values() if want.role is Role.APPLICATION]
        for releases in itertools.product(*applications):
            start = functools.reduce(Candidate.plus, (line for line, _ in releases), Candidate(self.pythons))
            found += self._on_top_of(start, _joined(wanted, [need for _, needs in releases for need in needs]))
        return sorted((each for each in found if each.is_possible), key=lambda each: (each.rank, -each.cuda))

    def _on_top_of(self, start: Candidate, wanted: dict[str, Want]) -> list[Candidate]:
        for want in list(wanted.values()):
            if want.profile and (framework := want.profile.identity.built_on):
                wanted.setdefault(framework, Want.parse(framework, self.matrix.catalog))
        options = [
            [option for option in self._options(want, wanted) if option.pythons & start.pythons]
            for want in wanted.values()
            if want.role is Role.FRAMEWORK
        ]
        compiled = [want for want in wanted.values() if want.is_compiled]
        if compiled or TOOLCHAIN in wanted:
            options.append(list(self._toolchains(compiled)))
        return _combinations(start, options) if options else [start]

    def _releases_of(self, want: Want) -> Iterator[tuple[Candidate, list[Want]]]:
        """An application's own line and what it stands on, newest first."""
        rows = want.profile.rows(Application) if want.profile else []
        series = want.requirement.series
        for age, row in enumerate(sorted(rows, key=lambda row: numbers(row.pin), reverse=True)):
            if not (within(series, row.versions) or want.requirement.accepts(row.pin)):
                continue
            version = want.exact or (row.pin if want.requirement.accepts(row.pin) else f"{series}.*")
            extras = ",".join(dict.fromkeys(filter(None, (row.extra, *want.requirement.extras))))
            pin = f"{want.name}{f'[{extras}]' if extras else ''}=={version}"
            line = {pin: f"{Opening.STANDS_ON} {name_of(row.framework)}"} | dict.fromkeys(row.needs, f"for {want.name}")
            needs = [Want.parse(spec, self.matrix.catalog) for spec in (row.framework, *row.companions)]
            yield Candidate(pythons_in(row.python), pip=line, rank=Rank(older_application=age)), needs

    def _options(self, want: Want, wanted: dict[str, Want]) -> list[Candidate]:
        assert want.profile is not None
        beside = [each for each in wanted.values() if each.profile and each.profile.identity.built_on == want.name]
        companions = [each for each in beside if each.role is Role.COMPANION]
        pip_only = bool(self.pip_only or want.cuda or want.requirement.extras)
        framework = _Framework(want, want.profile, companions, [w for w in beside if w not in companions], pip_only)
        choices = builds.fitting(want.profile, self.snapshot, self.matrix, None, want.near, want.exact)
        choices = [c for c in choices if framework.admits(c.build.pin) and want.cuda in (None, c.build.cuda)]
        options = [] if pip_only else list(self._by_conda(framework))
        for place, choice in enumerate(choices):
            options += [*self._by_pip(framework, choice, place), *self._by_old_channel(framework, choice, place)]
        return sorted(options, key=lambda option: option.rank)

    def _cudnn_line(self) -> dict[str, str]:
        pin = builds.cudnn_pin(self.snapshot.visible_gpus, self.matrix)
        return {f"cudnn<={pin}": "later releases have no kernels for this card"} if pin else {}

    def _by_old_channel(self, framework: _Framework, choice: Choice, place: int) -> Iterator[Candidate]:
        """Only for a file that already takes it from there, and only where nothing but the variant changes."""
        want, profile, build = framework.want, framework.profile, choice.build
        row = first(row for row in profile.rows(ChannelBuild) if within(build.pin, row.versions))
        is_at_home = want.channel in profile.packaging.old_channels and pair(want.near) == pair(build.pin)
        if row and want.channel and is_at_home and choice.fit is Fit.NATIVE:
            lines = {
                f"{profile.identity.conda_name}={want.near}=*cuda{build.cuda}*": _NO_CPU_BUILD,
                **{each.name: f"{Opening.GOES_WITH} it" for each in framework.companions},
                f"{row.selector}={build.cuda}": f"this variant runs on {self._machine}",
            }
            own = Candidate(pythons_in(build.python), conda=lines, channels=(want.channel, row.needs))
            yield framework.option(want.near, build.cuda, 0, place).plus(own)

    def _by_conda(self, framework: _Framework) -> Iterator[Candidate]:
        want, profile = framework.want, framework.profile
        releases = {b.pin: b for b in profile.builds("linux-64") if b.pin and framework.admits(b.pin)}
        releases = {pin: b for pin, b in releases.items() if not profile.forge_lacks(want.exact or short(pin))}
        releases = {pin: b for pin, b in releases.items() if framework.has_companions_on_forge(pin)}
        newer_cuda_runs = driver_fit("12.0", self.snapshot, self.matrix) is not DriverFit.IMPOSSIBLE
        for span in builds.conda_ranges(profile, self.snapshot, self.matrix):
            pins_held = (pin for pin in releases if any(within(want.exact or pin, r.versions) for r in span.rows))
            held = [releases[pin] for pin in sorted(pins_held, key=numbers, reverse=True)]
            route = _OTHER_ROUTE if want.by_pip else _USUAL_ROUTE
            if held and not framework.is_pinned:
                is_outdated = major(span.high) < 12 and newer_cuda_runs  # conda-forge's CUDA 11 builds are years old
                yield from self._conda_option(framework, span, "*", held[:3], _OUTDATED_ROUTE if is_outdated else route)
                continue
            for build in held if want.near else held[:1]:
                yield from self._conda_option(framework, span, want.exact or f"{short(build.pin)}.*", [build], route)

    def _conda_option(
        self, framework: _Framework, span: CondaRange, version: str, likely: list[Build], route: int
    ) -> Iterator[Candidate]:
        lines = {
            f"{span.name}={version}={span.build}": _NO_CPU_BUILD,
            **{f"{want.name}=*=cuda*": "built for the same CUDA" for want in framework.companions},
            pins.cuda_version_spec(span.low, span.high): f"{Opening.RELEASES} run on {self._machine}",
            **self._cudnn_line(),
        }
        pythons = frozenset(python for build in likely for python in pythons_in(build.python))
        option = framework.option(framework.want.exact or likely[0].pin, span.high, route).plus(
            Candidate(pythons, conda=lines, channels=(FORGE,))
        )
        if followed := followers.by_conda(framework.followers, self.snapshot):
            yield option.plus(followed)

    def _by_pip(self, framework: _Framework, choice: Choice, place: int) -> Iterator[Candidate]:
        want, profile = framework.want, framework.profile
        build = followers.with_their_patch(choice.build, want, framework.followers)
        followed = followers.by_pip(framework.followers, want, build, self.snapshot)
        if followed is None:
            return
        lines = self._pip_lines(framework, build, choice.fit)
        route = _USUAL_ROUTE if want.by_pip or self.pip_only else _OTHER_ROUTE
        own = Candidate(pythons_in(build.python), pip=lines, index=profile.index_for(build))
        option = framework.option(build.pin, build.cuda, route, place).plus(own).plus(followed)
        if choice.fit is Fit.JIT:
            rank = Rank(needs_jit=self._jit_rank(profile, build))
            doubt = f"The libraries of CUDA {build.cuda} predate this card too, and often fail on it."
            warnings = (doubt,) if rank.needs_jit >= LIBRARIES_JIT_TOO else ()
            option = option.plus(Candidate(variables=_JIT_CACHE, rank=rank, warnings=warnings))
        if profile.packaging.self_contained or build.extra:
            yield option
            return
        if not self.pip_only:
            without_wheels = {pin: why for pin, why in option.pip.items() if not pin.startswith("nvidia-")}
            for runtime in self._runtimes(profile, build):
                from_conda = Candidate(conda=runtime, channels=(FORGE,), variables=library_path(self.snapshot))
                yield replace(option, pip=without_wheels).plus(from_conda)
        if self.pip_only or profile.finds_wheels(build.pin, self.snapshot.os):
            yield option.plus(self._from_wheels(profile, build))

    def _jit_rank(self, profile: PackageProfile, build: Build) -> int:
        """Where it can have no release of CUDA that knows the card, cuBLAS and cuDNN must be compiled too, and often fail."""
        is_tied = build.extra and profile.trait(Trait.PINS_CUDNN, build.pin)
        admitted = short(build.cuda) if is_tied else str(major(build.cuda))
        releases = toolkits.suitable_releases(self.snapshot, self.matrix)
        return ONLY_ITS_OWN_JIT if any(within(release, admitted) for release in releases) else LIBRARIES_JIT_TOO

    def _from_wheels(self, profile: PackageProfile, build: Build) -> Candidate:
        wheels = pins.supplying_wheels(profile, build, self.snapshot, self.matrix)
        needs = f"CUDA {short(build.cuda)}" + (f" and cuDNN {build.cudnn}" if build.cudnn else "")
        warning = f"{profile.name} {build.pin} must find {needs} on the library path; a conda file would see to that."
        if wheels:
            warning = f"{profile.name} {build.pin} may overlook NVIDIA's wheels; afterwards, `envdoctor fix` puts them on the library path."
        lines = dict.fromkeys(wheels, f"{Opening.LIBRARIES} {profile.name} loads")
        return Candidate(pip=lines, unsupplied=(profile.name,), warnings=(warning,), rank=Rank(place=1))

    def _pip_lines(self, framework: _Framework, build: Build, fit: Fit) -> dict[str, str]:
        profile, companions = framework.profile, [want.name for want in framework.companions]
        own, *others = pins.pip_pins(profile, build, self.snapshot, self.matrix, companions)
        if extras := framework.want.requirement.extras:
            chosen = Requirement.parse(own)
            own = f"{chosen.name}[{','.join((*chosen.extras, *extras))}]{chosen.specifier}"
        how = "compiles its kernels" if fit is Fit.JIT else "runs"
        cuda = build.cuda if profile.has_variants or major(build.cuda) < 11 else major(build.cuda)  # any minor will do
        lines = {own: f"{Opening.BUILT_WITH} {cuda}, {how} on {self._machine}"}
        for pin in others:
            reasons = (why for name, why in _REASONS.items() if pin.startswith(name))
            lines[pin] = next(reasons, f"{Opening.GOES_WITH} {profile.name} {build.pin}")
        return lines

    def _runtimes(self, profile: PackageProfile, build: Build) -> Iterator[dict[str, str]]:
        """CUDA's libraries from conda, for a wheel that brings none: as tested upstream, then any that is compatible."""
        why, cuda, cudnn = f"{Opening.LIBRARIES} {build.package} loads", major(build.cuda), major(build.cudnn)
        supply = profile.supply(build.pin)
        if supply and supply.needs:
            yield dict.fromkeys(supply.needs, why)
            return
        range_of_cudnn = {f"cudnn>={build.cudnn},<{cudnn + 1}": why} if cudnn else {}
        if cuda < 12:
            tested = {f"cudnn={build.cudnn}": why} if build.cudnn in _CUDNN_ON_FORGE else range_of_cudnn
            yield {f"cudatoolkit={short(build.cuda)}": why, **tested}
        if cuda >= 11:
            runtime = [f"cudatoolkit>={build.cuda},<12"] if cuda == 11 else ["cuda-libraries", f"cuda-version={cuda}"]
            yield dict.fromkeys(runtime, why) | ((self._cudnn_line() if cudnn == 9 else {}) or range_of_cudnn)

    def _toolchains(self, compiled: list[Want]) -> Iterator[Candidate]:
        """conda-forge has nvcc from CUDA 12 on."""
        releases = [] if self.pip_only else toolkits.suitable_releases(self.snapshot, self.matrix)
        needs: dict[str, str] = {}
        for want in compiled:
            rows = source_releases(want.profile, want.requirement.series) if want.profile else []
            releases = [release for release in releases if any(within(release, row.cuda) for row in rows)]
            needs |= {spec: f"for building {want.name}" for row in rows[:1] for spec in row.needs}
        for cuda in {major(release) for release in releases if major(release) >= 12}:
            same = [release for release in releases if major(release) == cuda]
            fully = [r for r in same if driver_fit(r, self.snapshot, self.matrix) is not DriverFit.NATIVE_ONLY]
            yield self._toolchain(min(fully or same, key=pair), max(fully or same, key=pair)).plus(
                Candidate(conda=needs)
            )

    def _toolchain(self, low: str, high: str) -> Candidate:
        lines = {
            pins.cuda_version_spec(low, high): f"{Opening.RELEASES} can build for {self._machine}",
            "cuda-nvcc": "the CUDA compiler",
            "cuda-libraries-dev": "headers of the runtime, cuBLAS, cuFFT, cuRAND and NPP",
            **(self._cudnn_line() or {"cudnn": "for OpenCV's DNN module, dlib and darknet"}),
        }
        warnings = []
        if self.snapshot.os == "windows":
            warnings.append("Visual Studio's C++ tools must be installed too; conda may not supply them.")
        elif limits := self.matrix.compiler_range(high):
            lines[f"gxx<{limits.gcc[1] + 1}"] = f"{Opening.NEWEST_COMPILER} accepts"
        return Candidate(
            cuda=major(high), conda={**lines, "cmake": "", "ninja": ""}, channels=(FORGE,), warnings=tuple(warnings)
        )


def _joined(wanted: dict[str, Want], needs: list[Want]) -> dict[str, Want]:
    """With what applications stand on. They come by pip, which would replace a conda build to meet their pins."""
    joined = dict(wanted)
    for need in needs:
        own = joined.get(need.name, need)
        specifier = (
            own.specifier if own.exact else ",".join(filter(None, dict.fromkeys((own.specifier, need.specifier))))
        )
        joined[need.name] = replace(own, requirement=replace(own.requirement, specifier=specifier), by_pip=True)
    return joined


def _combinations(start: Candidate, options: list[list[Candidate]]) -> list[Candidate]:
    found = []
    for cuda in {option.cuda for each in options for option in each}:
        best = [[option for option in each if option.cuda == cuda][:_OPTIONS_PER_PACKAGE] for each in options]
        found += [functools.reduce(Candidate.plus, combination, start) for combination in itertools.product(*best)]
    return found
