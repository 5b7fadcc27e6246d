"""One file of a project, read and judged by the rules on one machine."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import Trait
from envdoctor.model.causes import Cause
from envdoctor.model.containers import CAPABILITIES, IMAGE, RESERVATION
from envdoctor.model.findings import Finding, Report
from envdoctor.model.location import Location
from envdoctor.model.provenance import Origin, Place
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Library, NotChecked, Snapshot, System
from envdoctor.model.versions import major, short
from envdoctor.model.visibility import MASK
from envdoctor.projects.own_code import outgrown, unavailable
from envdoctor.projects.own_kernels import left_out_by_own_list
from envdoctor.projects.spared import if_the_code_meets_it, if_the_code_names_it
from envdoctor.rules import judge
from envdoctor.rules.declared import LIBRARY_PATH, PYTHON
from envdoctor.sources.project.add_ons import with_the_main_file
from envdoctor.sources.project.as_snapshot import IMAGES_CUDA, as_snapshot
from envdoctor.sources.project.contents import Contents, Resolver
from envdoctor.sources.project.discovery import MAIN_FILE, Found
from envdoctor.sources.project.dockerfile import removes_compat
from envdoctor.sources.project.drift import Drift
from envdoctor.sources.project.folding import Folding, machines_own
from envdoctor.sources.project.install_stops import install_stops, is_a_stop
from envdoctor.sources.project.kinds import Kind, kind_by_name
from envdoctor.sources.project.python_version import readmes_python, with_their_python
from envdoctor.sources.project.reading import READERS, platform_for
from envdoctor.sources.project.steps import PipInstall, Setup
from envdoctor.sources.project.tree import Context, Tree, tidy
from envdoctor.sources.project.used_names import Code

NO_SOLUTION = "the solver"  # a finding's subject
DOUBTED = "the channels that were asked gave no solution"  # why something was not checked
_ON_THE_CPU = (Cause.CPU_ONLY_BUILD, Cause.PLATFORM_UNSUPPORTED)
_KEEP_FROM_THE_GPU = (Cause.LIBRARY_MISSING, Cause.DRIVER_TOO_OLD, Cause.NO_KERNEL_FOR_GPU)


@dataclass(frozen=True)
class Reading:
    found: Found
    setups: list[Setup]
    platform: str
    followed: set[str]
    sets_library_path: bool
    removes_compat: bool
    is_cloned: bool
    whole_lists: Collection[str]  # of the whole project
    python: str | None  # to prefer, where the files leave it open
    readmes_python: str | None
    code: Code | None  # where a whole folder is judged, or a setup.py


@dataclass(frozen=True)
class Judged:
    """One environment of one setup."""

    reading: Reading
    setup: Setup
    number: int  # among the environments that the setup makes
    contents: Contents
    report: Report
    has_alternative: bool = False  # another setup works in its place

    @property
    def label(self) -> str:
        return f"{self.setup.file}, {self.setup.variant}" if self.setup.variant else self.setup.file


class SolverFindings(Resolver):
    findings: list[Finding]
    remarks: list[str]
    gaps: list[NotChecked]
    has_left_conda_open: bool  # no solution was seen, nor shown to be lacking

    @abstractmethod
    def lifted(self, specs: Sequence[str], python: str, movable: Collection[str]) -> Mapping[str, str]:
        """The lowest later releases of some pins with which all resolve."""

    @abstractmethod
    def first_wheel_after(self, pin: Requirement, earlier_python: str, python: str) -> str | None:
        """The nearest later release with a wheel for `python`, of a pin that has one only for the earlier Python."""

    @abstractmethod
    def outgrown(self, specs: Sequence[str], python: str, earlier: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
        """What its packages use that is gone since those `earlier` frameworks, each with the pins that cure it, if any."""


Resolving = Callable[[Snapshot], SolverFindings]


@dataclass(frozen=True)
class Examiner:
    machine: Snapshot
    matrix: Matrix
    require: Sequence[str] = ()
    ignore: Sequence[str] = ()
    strict: bool = False
    resolver: Resolving | None = None
    may_use_own_indexes: bool = True  # in a patch
    python: str | None = None  # to prefer to the machine's, where the files leave it open

    @property
    def platform(self) -> str:
        return self.machine.platform or "linux-64"

    def read(self, found: Found, tree: Tree) -> Reading:
        platform = platform_for(found.kind, self.platform)
        told = readmes_python(found, tree)
        python = self.python or told or self.machine.python_version
        context = Context(tree, self.matrix, platform, python)
        setups = with_the_main_file(READERS[found.kind](context, found.path), found, context)
        setups = with_their_python(setups, found, tree)
        dockerfiles = (file for file in context.followed if kind_by_name(file) is Kind.DOCKERFILE)
        installs_the_top = found.within and tidy(found.within, MAIN_FILE) in context.followed
        project = found.project or (found.within if installs_the_top else None)
        if not project and found.path.endswith(".py"):  # what it imports, it needs
            project = found.path
        return Reading(
            found,
            setups,
            platform,
            followed=context.followed - {found.path},
            sets_library_path=any(LIBRARY_PATH in tree.text(file) for file in context.followed),
            removes_compat=any(removes_compat(tree.text(file)) for file in dockerfiles),
            is_cloned=context.is_cloned,
            whole_lists=tree.whole_lists,
            python=python,
            readmes_python=told,
            code=tree.once(Code, project) if project else None,
        )

    def judge_all(self, reading: Reading) -> list[Judged]:
        return [each for setup in reading.setups for each in self.judge(reading, setup)]

    def judge(self, reading: Reading, setup: Setup) -> Iterator[Judged]:
        hardware = self._hardware(reading.platform)
        resolver = self.resolver(hardware) if self.resolver else None
        driver_cuda = hardware.driver_cuda or self.matrix.ceiling(hardware.driver_version)
        folding = Folding(setup, self.matrix, reading.platform, driver_cuda, self.python or reading.python, resolver)
        for number, contents in enumerate(folding.environments(self._start(setup, reading.platform))):
            snapshot = as_snapshot(contents, setup.access, hardware, self.matrix.catalog)
            if reading.sets_library_path:
                snapshot = replace(snapshot, variables={**snapshot.variables, LIBRARY_PATH: "set by the files"})
            if reading.removes_compat and snapshot.container:
                snapshot = replace(snapshot, container=replace(snapshot.container, has_compat=False))
            report = judge(snapshot, self.matrix, self.require, self.ignore, self.strict)
            drift = Drift(contents, setup.steps, reading.platform, self.matrix)
            others = [*(resolver.findings if resolver else drift.findings())]
            others += drift.of_condas_helpers() if resolver and resolver.has_left_conda_open else ()
            others += install_stops(contents, setup.steps, reading.platform, self.matrix)
            lost, lost_later = outgrown(contents, report.facts, reading.code, self.matrix) if reading.code else ([], [])
            others += lost
            others += (
                unavailable(report.facts, reading.code, self.matrix.catalog, drift.may_bring) if reading.code else ()
            )
            others += left_out_by_own_list(report.facts, contents, reading.code, self.matrix) if reading.code else ()
            findings = [_located(each, contents, setup) for each in report.findings if self._concerns(each, report)]
            findings = [
                _with_no_other_in_sight(self._if_meant_for_the_gpu(each, contents, reading.code), report)
                for each in findings
            ]
            code, catalog = reading.code, self.matrix.catalog
            findings = [if_the_code_meets_it(each, report.facts, contents, code, catalog) for each in findings]
            notes = (*report.notes, *contents.remarks, *(resolver.remarks if resolver else self._ranges(contents)))
            notes += (*self._new_interfaces(contents), *lost_later, *overruled_readme(reading, contents))
            gaps = (*report.not_checked, *(resolver.gaps if resolver else ()))
            findings += [each for each in others if each.cause not in self.ignore]
            findings = [if_the_code_names_it(each, report.facts, code, self.matrix) for each in findings]
            findings.sort(key=lambda each: (each.severity != "error", not is_a_stop(each)))
            report = replace(report, findings=tuple(findings), notes=notes, not_checked=gaps)
            yield Judged(reading, setup, number, contents, report)

    def _hardware(self, platform: str) -> Snapshot:
        """Without all that is installed on it. With no card, faults that need none can still be found."""
        machine = self.machine
        has_no_card = not machine.gpus and (machine.driver is None or machine.driver.state == "no-card")
        return Snapshot(
            os="windows" if platform == "win-64" else "wsl" if machine.os in ("windows", "wsl") else "linux",
            driver=None if has_no_card else machine.driver,
            gpus=machine.gpus,
            variables={name: value for name, value in machine.variables.items() if name == MASK},
            system=System(machine=machine.system.machine, glibc=machine.system.glibc, jetson=machine.system.jetson),
            container_host=machine.container_host if self._is_real else None,
            shell=machine.shell,
        )

    @property
    def _is_real(self) -> bool:
        return self.machine.origin == Origin.MACHINE and bool(self.machine.gpus)

    def _start(self, setup: Setup, platform: str) -> Contents:
        if setup.access or not self._is_real or platform != self.platform:
            return Contents()
        toolkits = [toolkit for toolkit in self.machine.toolkits if toolkit.origin != Place.CONDA]
        runtimes = [
            Library(toolkit.version, origin=Place.SYSTEM) for toolkit in toolkits if not toolkit.lacks_libraries
        ]
        partial = {major(toolkit.version) for toolkit in toolkits if toolkit.lacks_libraries}
        runtimes += [
            copy for copy in self.machine.runtimes if copy.origin == Place.SYSTEM and major(copy.version) not in partial
        ]
        cudnn = [copy for copy in self.machine.cudnn if copy.origin == Place.SYSTEM]
        return machines_own(next((each.version for each in toolkits if each.used_for_builds), None), runtimes, cudnn)

    def _concerns(self, finding: Finding, report: Report) -> bool:
        """A toolkit is judged by the steps that call it, and a CPU build that was plainly meant is no fault."""
        if finding.subject == "nvcc" and not finding.location:
            return "nvcc" in self.require
        if finding.cause is Cause.WATCHDOG_TIMEOUT:
            return False
        has_others = len({p.family for p in report.facts.packages if p.role is Role.FRAMEWORK}) > 1
        if finding.cause is Cause.CPU_ONLY_BUILD and finding.evidence[0].what.endswith("-cpu") and has_others:
            return False
        is_library = self.matrix.catalog.role_of(finding.subject or "") is Role.LIBRARY
        return not (is_library and finding.cause is Cause.CPU_ONLY_BUILD and finding.severity != "error")

    def _if_meant_for_the_gpu(self, finding: Finding, contents: Contents, code: Code | None) -> Finding:
        """The rules excuse a framework that stays on the CPU where another gets the card. The files may know better."""
        catalog, held = self.matrix.catalog, contents.held.get(finding.subject or "")
        frameworks = [p for p in catalog.profiles_of(contents.packages) if p.role is Role.FRAMEWORK]
        own = next((profile for profile in frameworks if profile.name == finding.subject), None)
        is_on_the_cpu = finding.cause in _ON_THE_CPU and held and held.package.gpu_build is False
        if not (is_on_the_cpu and held and held.line and own and own.cpu_build_severity == "error"):
            return finding
        if held.brings_libraries and finding.cause is Cause.PLATFORM_UNSUPPORTED:
            return replace(
                finding, severity="error", summary=f"{finding.summary}, and its CUDA extra does not install there"
            )
        is_the_main_one = all(p.judging.bystander_beside for p in frameworks if p is not own)
        is_used = code and not own.judging.bystander_beside and code.first_import(own.module)
        is_meant = held.brings_libraries or is_the_main_one or (is_used and "cpu" not in held.line.spec.text)
        return replace(finding, severity="warning") if is_meant and finding.severity == "info" else finding

    def _ranges(self, contents: Contents) -> Iterator[str]:
        for name, held in contents.held.items():
            if self.matrix.catalog.role_of(name) is Role.FRAMEWORK and not held.is_pinned and held.package.version:
                is_for_pip = held.package.installer == "pip" and contents.python
                python = f" for Python {short(contents.python)}" if is_for_pip else ""
                assumed = ", which is assumed" if python and not contents.python_from else ""
                is_brought = isinstance(held.step, PipInstall) and not held.line
                bringer = name_of(held.word.text)
                by = f"{bringer}, which brings" if bringer not in ("", name) else "what brings"
                source = f"names {by} {name} as a dependency" if is_brought else f"pins no release of {name}"
                yield f"{held.word.place} {source}; {held.package.version} is what an installer would take today{python}{assumed}, unless another package holds it back; --resolve tells."

    def _new_interfaces(self, contents: Contents) -> Iterator[str]:
        """A project that was written before a break gets the release after it, if its line is open."""
        for name, held in contents.held.items():
            profile = self.matrix.catalog.identify(name) if held.line and not held.is_pinned else None
            row = profile.trait(Trait.NEW_INTERFACE, held.package.version) if profile else None
            if row and row.summary:
                yield f"{held.word.place} gets {held.package.label} today, where {row.summary}."


def overruled_readme(reading: Reading, contents: Contents) -> Iterator[str]:
    told, python = reading.readmes_python, short(contents.python)
    if told and python and told != python and not contents.python_from:
        yield f"The README makes an environment of Python {told}, but the releases that {reading.found.path} leads to need another. Make it {python}."


def _with_no_other_in_sight(finding: Finding, report: Report) -> Finding:
    """A CPU build is excused by another framework only if that one is sure to get the GPU."""
    is_of_its_python = any(each.what == PYTHON for each in finding.evidence)
    if finding.cause not in _ON_THE_CPU or finding.severity != "warning" or is_of_its_python:
        return finding
    frameworks = [package for package in report.facts.packages if package.role is Role.FRAMEWORK]
    is_framework = any(package.family == finding.subject and not package.gpu_build for package in frameworks)
    others = {package.family for package in frameworks if package.gpu_build}
    lacking = {each.subject for each in report.findings if each.cause in _KEEP_FROM_THE_GPU}
    return replace(finding, severity="error") if is_framework and others and others <= lacking else finding


def _located(finding: Finding, contents: Contents, setup: Setup) -> Finding:
    return replace(finding, location=next(filter(None, _places(finding, contents, setup)), None))


def _places(finding: Finding, contents: Contents, setup: Setup) -> Iterator[Location | None]:
    """The lines that it may be about, the likeliest first."""
    names = [each.what for each in finding.evidence]
    for built in (each for each in contents.built if each.compilation.what == finding.subject):
        is_about_list = finding.cause in (
            Cause.TOOLKIT_LACKS_ARCH,
            Cause.NO_KERNEL_FOR_GPU,
            Cause.PTX_JIT_ONLY,
            Cause.PTX_TOO_NEW,
        )
        word = built.step.architectures_from if is_about_list else None
        word = built.step.compiler if finding.cause is Cause.HOST_COMPILER_UNSUPPORTED else word
        yield word.place if word else built.step.place
    if access := setup.access:
        word = access.variables.get(MASK) if MASK in names else None
        word = access.capabilities or access.variables.get(CAPABILITIES) if finding.subject == CAPABILITIES else word
        yield word.place if word else None
        if finding.subject == RESERVATION:
            yield access.cards[0].place if access.cards else access.place
    if finding.subject in (IMAGE, IMAGES_CUDA) and contents.image_from:
        yield contents.image_from.place
    if finding.cause is Cause.CUDNN_MISMATCH:
        yield from (held.word.place for name, held in contents.held.items() if "cudnn" in name)
    yield from (contents.held[name].word.place for name in names if name in contents.held)
    family = [held for name, held in contents.held.items() if name.startswith(finding.subject or "\0")]
    yield from (held.word.place for held in sorted(family, key=lambda held: held.package.name != finding.subject))
    if finding.cause is Cause.PLATFORM_UNSUPPORTED:
        yield Location(setup.file, 1)
