"""What every rule is given, and the remedies that several of them share."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from envdoctor.choose import pins
from envdoctor.choose.builds import Choice, fitting
from envdoctor.choose.compatibility import Code, Fit, code_fit, driver_range
from envdoctor.choose.workloads import Workload, workloads
from envdoctor.installers import display_commands, obstacle, shells
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Build
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.causes import Cause
from envdoctor.model.findings import SEVERITIES, Change, Evidence, Operation, Remedy, Safety, Severity
from envdoctor.model.provenance import Place
from envdoctor.model.requirement import Requirement
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Gpu, Package, Snapshot
from envdoctor.model.versions import major, short
from envdoctor.model.visibility import MASK, cuda_order

_PLAIN_NAME = re.compile(r"[A-Za-z0-9][\w.+!*,<>=~\[\]-]*", re.ASCII)


@dataclass(frozen=True)
class Demand:
    """One `--require`."""

    text: str
    requirement: Requirement
    family: str
    mib: float | None = None  # for a demand on memory

    @property
    def name(self) -> str:
        return self.requirement.name


@dataclass(frozen=True)
class Case:
    snapshot: Snapshot  # completed
    matrix: Matrix
    demands: tuple[Demand, ...] = ()

    @property
    def catalog(self) -> Catalog:
        return self.matrix.catalog

    @cached_property
    def frameworks(self) -> list[tuple[Package, PackageProfile]]:
        packages = (package for package in self.snapshot.packages if package.role is Role.FRAMEWORK)
        return [(package, profile) for package in packages if (profile := self.catalog.identify(package.name))]

    @cached_property
    def workloads(self) -> list[Workload]:
        return workloads(self.snapshot, self.matrix)

    @cached_property
    def cards(self) -> list[Gpu]:
        return self.snapshot.visible_gpus

    def requires(self, family: str) -> bool:
        """By its name, or through a package that is built on it."""
        dependants = {profile.name for profile in self.catalog.built_on(family)}
        return any(demand.family == family or demand.family in dependants for demand in self.demands)

    def is_bystander(self, package: Package | None) -> bool:
        """Some packages are often there only as a dependency, beside the framework that does the work."""
        if not package or self.requires(package.family):
            return False
        profile = self.catalog.identify(package.family)
        return not profile or any(workload.subject in profile.judging.bystander_beside for workload in self.workloads)

    def is_plain(self, pin: str) -> bool:
        return bool(_PLAIN_NAME.fullmatch(pin))

    def title(self, package: Package) -> str:
        profile = self.catalog.identify(package.name)
        return profile.title if profile else package.name

    def is_self_contained(self, package: Package) -> bool:
        profile = self.catalog.identify(package.name)
        return bool(profile and profile.packaging.self_contained)

    @cached_property
    def has_self_contained(self) -> bool:
        """Some framework brings NVIDIA's libraries, which it may lend to another."""
        return any(self.is_self_contained(package) for package, _ in self.frameworks)

    def fit(self, code: Code, gpu: Gpu) -> Fit:
        return code_fit(code, gpu, self.snapshot, self.matrix)

    def runs_natively(self, code: Code) -> bool:
        """On every visible card, and there is one."""
        return {self.fit(code, gpu) for gpu in self.cards} == {Fit.NATIVE}

    def error_if(self, fails: object) -> Severity:
        return "error" if fails else "warning"

    def softened(self, severity: Severity, cause: Cause, family: str | None) -> Severity:
        """Work goes on without some packages. But one that cannot be imported stops whatever tries to."""
        profile = self.catalog.identify(family or "")
        most = profile.judging.unless_required if profile and not self.requires(profile.name) else None
        if not most or (most == "warning" and cause is Cause.PACKAGE_MISMATCH):
            return severity
        return max(severity, most, key=SEVERITIES.index)

    def remedy(
        self,
        summary: str,
        change: Change,
        safety: Safety = "opt-in",
        *,
        administrator: bool = False,
        restart: bool = False,
    ) -> Remedy:
        """A name from a machine or a snapshot reaches a command or a file only if it cannot pass for anything else."""
        if not _names_are_plain(change):
            return Remedy(summary)
        if why := obstacle(change, self.snapshot.environment):
            wanted = " ".join(filter(None, (*change.install, change.index and f"from {change.index}")))
            return Remedy(f"{summary}{f' ({wanted})' if wanted else ''}. {why}")
        return Remedy(summary, safety, display_commands(change, self.snapshot), change, administrator, restart)

    def command(self, *words: str) -> str:
        """A line to paste, quoted for the user's shell."""
        return shells.join(words, shells.shell_of(self.snapshot))

    def variable(self, summary: str, name: str, operation: Operation, value: str | None = None) -> Remedy:
        return self.remedy(summary, Change("variable", name=name, operation=operation, value=value))

    def install(self, summary: str, specs: Iterable[str], like: Package | None = None) -> Remedy:
        """With the installer that put `like` there."""
        return self.remedy(summary, Change("conda" if like and like.installer == "conda" else "pip", tuple(specs)))

    def mask(self, usable: list[Gpu]) -> Remedy:
        order = [gpu.index for gpu in cuda_order(self.snapshot.gpus, self.snapshot.variables)]
        # CUDA promises only that the fastest card is number 0, so any other is named by its UUID where that is known.
        # A list cannot hold both numbers and UUIDs.
        numbers, uuids = [str(order.index(gpu.index)) for gpu in usable], [gpu.uuid or "" for gpu in usable]
        value = ",".join(uuids if all(uuids) and numbers != ["0"] else numbers)
        return self.variable(f"Let CUDA see only {names(usable)}", MASK, "set", value)

    def driver_change(self, verb: str, floor: str | None = None) -> list[Remedy]:
        """Never a driver that drops a card: with no suitable range there is no remedy."""
        if self.snapshot.system.jetson:
            return [Remedy("On Jetson the driver comes with JetPack: use builds made for your JetPack release")]
        if self.snapshot.system.notebook:
            return []  # the service owns the driver
        versions = driver_range(self.snapshot, self.matrix, floor)
        if not versions:
            return []
        side = " in Windows, never inside WSL" if self.snapshot.os == "wsl" else ""
        return [Remedy(f"{verb} the NVIDIA driver{side}: {versions}", administrator=True, restart=True)]

    def other_build(self, package: Package | None) -> list[Remedy]:
        """The nearest build of a framework that suits every visible card, the driver, Python and the platform."""
        snapshot, matrix = self.snapshot, self.matrix
        profile = self.catalog.identify(package.name) if package else None
        if package is None or profile is None or snapshot.system.jetson:
            return []
        if profile.role is Role.COMPANION:
            framework = snapshot.package(profile.identity.built_on or "")
            return self.other_build(framework) if framework and framework.role is Role.FRAMEWORK else []
        if profile.is_built_elsewhere(package.version):
            return [
                Remedy(f"Install a GPU build of {profile.title} for this card and driver from its makers' own index")
            ]
        if package.installer == "conda" and (remedies := self._by_conda(package, profile)):
            return remedies
        # On Windows the default index has no GPU build of some, so that is assumed where the system is not known.
        assumed = replace(snapshot, os="windows") if profile.has_variants and not snapshot.os else snapshot
        choices = self._least_to_fetch(fitting(profile, assumed, matrix, snapshot.python_version, package.version))
        if package.installer != "conda" and (remedies := self.installing(package, profile, choices)):
            return remedies
        if profile.role is Role.SPECIALIST:
            return self.makers_advice(profile)
        choices = choices or fitting(profile, snapshot, matrix, None)
        return [_new_environment(choice.build) for choice in choices[:1]]

    def _by_conda(self, package: Package, profile: PackageProfile) -> list[Remedy]:
        if change := pins.conda_change(profile, self.snapshot, self.matrix):
            summary = f"Install conda-forge's build of {package.name} for a CUDA that suits this machine"
            return [self.remedy(summary, change)]
        change = pins.conda_cuda_change(package, self.snapshot, self.matrix)
        return [self.remedy("Move the environment to a CUDA that suits this machine", change)] if change else []

    def _least_to_fetch(self, choices: list[Choice]) -> list[Choice]:
        """Of the best release's builds, those go first whose CUDA the environment has."""
        present = {major(copy.version) for copy in self.snapshot.runtimes if copy.origin != Place.SYSTEM}
        best = [c for c in choices if (c.fit, c.build.pin) == (choices[0].fit, choices[0].build.pin)]
        return [*(choice for choice in best if major(choice.build.cuda) in present), *choices]

    def installing(self, package: Package, profile: PackageProfile, choices: list[Choice]) -> list[Remedy]:
        """The best build that others' pins admit and that pip can make whole, then one from the default index."""
        builds = [choice.build for choice in choices if pins.can_be_supplied(profile, choice.build)]
        wishes = [Requirement(profile.name, pin).of_releases() for pin in self.pins_on(profile.name).values()]
        # No pin is worth a build whose own libraries predate the card.
        slow = {c.build for c in choices if profile.packaging.self_contained and c.fit > choices[0].fit}
        builds = [b for b in builds if b not in slow and all(wish.accepts(b.pin) for wish in wishes)] or builds
        plain = [build for build in builds if not profile.index_for(build)]
        remedies: list[Remedy] = []
        for build in dict.fromkeys([*builds[:1], *plain[:1]]):
            verb = "Or, from the default index, install" if remedies else "Install"
            change = pins.pip_change(package, profile, build, self.snapshot, self.matrix)
            remedies.append(
                self.remedy(f"{verb} {profile.name} {build.pin} for CUDA {profile.cuda_to_name(build.cuda)}", change)
            )
        return remedies

    def pins_on(self, framework: str) -> dict[str, str]:
        """By the package that sets each. Its companions change with it, so theirs do not count."""
        others = (package for package in self.snapshot.packages if package.role is not Role.COMPANION)
        return {package.name: package.requires[framework] for package in others if framework in package.requires}

    def makers_advice(self, profile: PackageProfile) -> list[Remedy]:
        """For a package whose working builds the matrix does not list."""
        remedies = [Remedy(profile.judging.advice)] if profile.judging.advice else []
        if project := profile.packaging.rebuilt_as:
            summary = f"To build {profile.title} from source, use the flags that this prints"
            remedies.append(self.remedy(summary, Change("rebuild", name=project), "manual"))
        return remedies

    def replacement(self, workload: Workload) -> list[Remedy]:
        if workload.project:
            what = workload.package.name if workload.package else workload.label
            change = Change("rebuild", name=workload.project)
            return [self.remedy(f"Rebuild {what} with the flags that this prints", change, "manual")]
        found = self.other_build(workload.package)
        if len(self.cards) > 1 and not found:
            for gpu in self.cards:
                alone = replace(self, snapshot=replace(self.snapshot, gpus=(gpu,))).other_build(workload.package)
                found += [
                    Remedy(f"No build serves every card. For {gpu.name} alone: {r.summary}", commands=r.commands)
                    for r in alone
                ]
        return found

    def variable_evidence(self, name: str) -> Evidence:
        return Evidence(name, repr(self.snapshot.variables[name]), "the environment")

    def driver_evidence(self) -> Evidence:
        driver = self.snapshot.driver
        assert driver is not None
        ceiling = f"runs CUDA up to {driver.cuda}" if driver.cuda else ""
        return Evidence("driver", ", ".join(filter(None, (driver.version, ceiling))) or "not usable", driver.source)


def _names_are_plain(change: Change) -> bool:
    words = [*change.install, *change.remove, *change.reinstall]
    if change.kind in ("variable", "rebuild"):
        words.append(change.name or "")
    if change.kind == "variable" and not (change.name or "").isidentifier():
        return False
    return all(map(_PLAIN_NAME.fullmatch, words))


def _new_environment(build: Build) -> Remedy:
    python = build.python.replace("-", " to ")
    return Remedy(
        f"Make a new environment with {build.package} {build.pin}, CUDA {build.cuda} and Python {python}",
        commands=(f"envdoctor env {build.package}=={short(build.pin)} -o environment.yml",),
    )


def names(gpus: Iterable[Gpu]) -> str:
    return " and ".join(dict.fromkeys(gpu.name.removeprefix("NVIDIA ") for gpu in gpus))


def card_evidence(gpus: Iterable[Gpu]) -> tuple[Evidence, ...]:
    kinds = {gpu.name: gpu for gpu in reversed(list(gpus))}
    return tuple(
        Evidence(
            f"GPU {gpu.index}", f"{names([gpu])}, compute capability {gpu.compute_capability or 'unknown'}", gpu.source
        )
        for gpu in reversed(kinds.values())
    )


def package_evidence(package: Package, value: str | None = None) -> Evidence:
    return Evidence(package.name, value or package.version or "installed", package.source)
