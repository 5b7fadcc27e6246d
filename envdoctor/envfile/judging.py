"""What `check` would find in an environment of some packages, sorted into what must change and what to mention."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from envdoctor.choose.toolkits import suitable_releases
from envdoctor.envfile.bug_faults import BugFaults
from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.supply import CUDNN, Lack, Supply
from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import Trait
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.rows import KnownBug
from envdoctor.matrix.sections import matches
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Finding, Report
from envdoctor.model.provenance import Origin
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Environment, Library, Package, Snapshot
from envdoctor.model.versions import major, numbers, pair, short
from envdoctor.rules import judge
from envdoctor.rules.case import Case
from envdoctor.rules.declared import channel_has_the_release, variant_was_built
from envdoctor.rules.run_time_tools import NVRTC
from envdoctor.sources.declared import SELECTORS

_ABOUT_TOOLS = (Cause.NVCC_MISSING, Cause.NVCC_MISMATCH, Cause.BUILD_SETUP)  # no file shows what the machine has


def judge_packages(
    packages: Sequence[Package], python: str, draft: Draft, snapshot: Snapshot, matrix: Matrix
) -> Verdict:
    """Of two with one name, the first counts."""
    unique = {package.name: package for package in reversed(packages)}
    cudnn = [Library(p.version, origin=p.installer) for p in unique.values() if CUDNN.fullmatch(p.name)]
    machine = Snapshot(
        snapshot.os,
        Origin.ASSUMED,
        snapshot.driver,
        snapshot.gpus,
        cudnn=tuple(copy for copy in cudnn if short(copy.version)),
        environment=Environment(python_version=python),
        packages=tuple(reversed(unique.values())),
        system=snapshot.system,
    )
    report = judge(machine, matrix)
    sorter = _Sorter(Case(report.facts, matrix), draft, snapshot)
    verdict = Verdict(report.facts.packages)
    for finding in (
        finding for finding in report.findings if finding.severity != "info" and finding.cause not in _ABOUT_TOOLS
    ):
        fault = sorter.fault_of(finding)
        if fault and not sorter.only_came_along(fault.framework):
            verdict.faults.append(fault)
        elif sorter.is_worth_a_word(finding):
            bug = sorter.bug_of(finding)
            verdict.warnings.append(f"{finding.summary}.{_way_past(bug, matrix) if bug else _way_to_the_gpu(finding)}")
            if finding.cause is Cause.CUDNN_MISMATCH:
                verdict.troubled.add(finding.subject or "")
            if finding.cause is Cause.NO_KERNEL_FOR_GPU and bug and bug.package and not bug.pins:
                verdict.without_kernels.add(bug.package)
            if finding.cause is Cause.KNOWN_BUG and bug:
                verdict.flawed.setdefault(matrix.catalog.family(bug.package or ""), bug.summary)
            elif bug and bug.beside:
                verdict.at_odds.add(matrix.catalog.family(bug.package or ""))
    for finding in (*variant_was_built.check(sorter.case), *channel_has_the_release.check(sorter.case)):
        if finding.severity == "error":
            verdict.faults.append(Fault(finding.summary, finding.subject))
    for finding in filter(sorter.lacks_compilers_files, report.findings):
        verdict.warnings.append(f"{finding.summary}{sorter.but_for_the_machines()}. {finding.remedies[0].summary}.")
    for finding in filter(sorter.is_named_but_left_on_the_cpu, report.findings):
        verdict.warnings.append(f"{finding.summary}.{_way_to_the_gpu(finding)}")
    supply = Supply(sorter.case, draft, snapshot)
    for lack in supply.lacks():
        _add_lack(verdict, lack, sorter)
    for package in supply.left_to_the_machine():
        verdict.warnings.append(
            f"{package.label} counts on this machine's own CUDA {major(package.cuda)}; the file does not bring it."
        )
    verdict.flawed |= dict.fromkeys(sorter.needlessly_missing_their_wheels(), "it overlooks NVIDIA's wheels")
    verdict.doubts = dict(_doubts(report, sorter.case))
    gaps = {gap.package for gap in report.not_checked if not gap.blocks_verdict}
    verdict.unjudged = list(dict.fromkeys(entry.name for entry in draft.live() if entry.name and entry.name in gaps))
    return verdict


def _add_lack(verdict: Verdict, lack: Lack, sorter: _Sorter) -> None:
    family = lack.package.family
    if sorter.case.is_bystander(lack.package) or sorter.only_came_along(family):
        verdict.troubled.add(family)
        verdict.warnings = [each for each in verdict.warnings if not each.startswith(f"{lack.package.label} (")]
        cure = f"If it is to use the GPU too: envdoctor env {family} --base FILE"
        verdict.warnings.append(f"{lack.summary}, so it will run on the CPU. {cure}")
    elif lack.wheels:
        verdict.faults.append(Fault(lack.summary, pins=lack.wheels, section=Section.PIP))
    elif lack.variables is None:
        verdict.faults.append(Fault(lack.summary, family))
    elif lack.variables:
        verdict.faults.append(Fault(lack.summary, variables=lack.variables))
    else:
        verdict.warnings.append(f"{lack.summary}. Once it is installed, `envdoctor fix --apply` sees to that.")


def _way_past(bug: KnownBug, matrix: Matrix) -> str:
    pins = [pin for pin in bug.pins if matrix.catalog.role_of(name_of(pin)) is Role.FRAMEWORK]
    return f" {bug.remedy}" + (f' For such a file: envdoctor env "{pins[0]}" --base FILE' if pins else "")


def _way_to_the_gpu(finding: Finding) -> str:
    is_for_cpu = finding.cause is Cause.CPU_ONLY_BUILD
    return f" For its GPU build: envdoctor env {finding.subject} --base FILE" if is_for_cpu else ""


def _plugin_pins(finding: Finding) -> tuple[str, ...]:
    change = finding.remedies[0].change if finding.remedies and finding.cause is Cause.PACKAGE_MISMATCH else None
    return change.install if change and change.kind == "pip" else ()


def _later_toolkit(finding: Finding) -> tuple[str, ...]:
    is_of_nvrtc = any(each.what == NVRTC for each in finding.evidence)
    change = finding.remedies[0].change if finding.remedies and is_of_nvrtc else None
    return change.install if change and change.kind in ("conda", "pip") else ()


def _doubts(report: Report, case: Case) -> Iterator[tuple[str, str]]:
    yield from ((gap.what, gap.package) for gap in report.not_checked if gap.package and gap.blocks_verdict)
    judged = {each.subject for each in case.workloads if each.code.sass or each.code.ptx or each.code.cc}
    for package, _ in case.frameworks:
        if package.gpu_build is not False and not (package.family in judged and package.cuda):
            yield f"which build of {package.label} it gets", package.name


@dataclass
class _Sorter:
    case: Case
    draft: Draft
    machine: Snapshot  # as it is, with its own toolkits

    def _framework_of(self, name: str | None) -> PackageProfile | None:
        profile = self.case.catalog.identify(name or "")
        if profile and profile.identity.built_on:
            return self.case.catalog.identify(profile.identity.built_on)
        return profile if profile and profile.role is Role.FRAMEWORK else None

    def only_came_along(self, family: str | None) -> bool:
        """Some frameworks are often there for their tools. No line names this one, and a line names another."""
        profile, catalog = self.case.catalog.identify(family or ""), self.case.catalog
        named = {catalog.family(e.name) for e in self.draft.live() if catalog.role_of(e.name) is Role.FRAMEWORK}
        return bool(profile and profile.judging.bystander_beside and named and profile.name not in named)

    def needlessly_missing_their_wheels(self) -> Iterator[str]:
        """A variable cures that in a conda file, but is worth it only for the release that the file had, or to keep its NumPy."""
        numpy = (Requirement.parse_or_none(entry.was or entry.spec) for entry in self.draft.named("numpy"))
        holds_numpy = self.draft.is_yaml and any(
            pin and pin.is_capped and major(pin.likely_version) < 2 for pin in numpy
        )
        for package, profile in self.case.frameworks:
            earlier = (Requirement.parse_or_none(entry.was or "") for entry in self.draft.named(package.name))
            is_theirs = self.draft.is_yaml and any(
                pin and pin.series and pin.accepts(package.version) for pin in earlier
            )
            if profile.trait(Trait.MISSES_ITS_WHEELS, package.version) and not (is_theirs or holds_numpy):
                yield package.family

    def is_worth_a_word(self, finding: Finding) -> bool:
        is_library = self.case.catalog.role_of(finding.subject or "") is Role.LIBRARY
        if finding.cause is Cause.CPU_ONLY_BUILD and (is_library or self._is_meant_for_the_cpu(finding.subject)):
            return False
        if (bug := self.bug_of(finding)) and any(name in bug.remedy for name in self.draft.specs(Section.VARIABLES)):
            return False
        return bool(finding.subject) or finding.cause is Cause.PACKAGE_CONFLICT

    def is_named_but_left_on_the_cpu(self, finding: Finding) -> bool:
        """Beside a framework that has the GPU, `check` makes only a remark of that."""
        profile = self.case.catalog.identify(finding.subject or "")
        is_remark = finding.cause is Cause.CPU_ONLY_BUILD and finding.severity == "info"
        if not (is_remark and profile and profile.cpu_build_severity == "error"):
            return False
        return bool(self.draft.named(profile.name)) and not self._is_meant_for_the_cpu(profile.name)

    def lacks_compilers_files(self, finding: Finding) -> bool:
        is_of_framework = self.case.catalog.role_of(finding.subject or "") is Role.FRAMEWORK
        return finding.cause is Cause.NVCC_MISSING and is_of_framework

    def but_for_the_machines(self) -> str:
        versions = dict.fromkeys(short(each.version) for each in self.machine.toolkits if each.version)
        return (
            f" but this machine's own CUDA {' or '.join(versions)}, which the file does not bring" if versions else ""
        )

    def bug_of(self, finding: Finding) -> KnownBug | None:
        bugs = self.case.matrix.known_bugs(self.case.catalog.profiles_of(self.case.snapshot.packages))
        bug = next((bug for bug in bugs if bug.id == finding.subject), None)
        package = self.case.snapshot.package(bug.package or "") if bug else None
        return bug.for_release(package.version) if bug and package else bug

    def fault_of(self, finding: Finding) -> Fault | None:
        if bug := self.bug_of(finding):
            return BugFaults(self.case, self.draft).fault_of(finding, bug, self._framework_of(bug.package))
        if finding.cause is Cause.PACKAGE_CONFLICT and finding.severity != "error":
            return self._of_twins(finding)
        if finding.cause is Cause.CPU_ONLY_BUILD and self._is_meant_for_the_cpu(finding.subject):
            return None
        framework = self._framework_of(finding.subject)
        if finding.severity == "error" and not framework and (pins := _plugin_pins(finding)):
            return Fault(finding.summary, pins=pins, section=Section.PIP)
        if finding.severity == "error" and (pins := self._own_upgrade(finding)):
            return Fault(finding.summary, pins=pins)
        if finding.severity == "error" and (pins := _later_toolkit(finding)):
            return Fault(finding.summary, pins=pins)
        if finding.severity == "error" and (pins := self._earlier_cudnn(finding)):
            return Fault(finding.summary, pins=pins, section=Section.PIP)
        if finding.severity == "error" and (pins := self._earlier_toolkit(finding)):
            return Fault(finding.summary, pins=pins)
        is_own = framework is not None and framework.name == finding.subject
        stops_it = is_own and finding.cause in (Cause.NO_KERNEL_FOR_GPU, Cause.PACKAGE_MISMATCH)
        if finding.subject and (finding.severity == "error" or stops_it):
            return Fault(finding.summary, framework.name if framework else None)
        if self._is_hopeless_jit(finding):
            libraries = "" if finding.message else ", and its CUDA's libraries predate the card"
            return Fault(finding.summary + libraries, framework.name if framework else None)
        return None

    def _earlier_toolkit(self, finding: Finding) -> tuple[str, ...]:
        """conda builds some for every CUDA, and takes the newest unless a line says otherwise."""
        if len(self.case.frameworks) != 1 or finding.cause not in (Cause.NO_KERNEL_FOR_GPU, Cause.DRIVER_TOO_OLD):
            return ()
        package, profile = self.case.frameworks[0]
        is_open = not any(map(self.draft.named, SELECTORS)) and not self.draft.has_moved and not self.draft.is_new
        newest = max(suitable_releases(self.machine, self.case.matrix), key=pair, default=None)
        follows = matches(package.name, profile.packaging.gpu_distributions) and finding.subject == profile.name
        is_cure = (
            package.installer == "conda" and is_open and follows and newest and 11 < major(newest) < major(package.cuda)
        )
        return (f"cuda-version<={newest}",) if is_cure else ()

    def _earlier_cudnn(self, finding: Finding) -> tuple[str, ...]:
        """Where no line and no framework holds NVIDIA's wheel, one more line is the whole cure."""
        change = finding.remedies[0].change if finding.remedies and finding.cause is Cause.NO_KERNEL_FOR_GPU else None
        pin = change.install[0] if change and change.kind == "pip" and change.install else ""
        is_held = self.draft.named(name_of(pin)) or any(
            profile.has_variants or profile.trait(Trait.PINS_CUDNN, package.version)
            for package, profile in self.case.frameworks
        )
        return (pin,) if pin.startswith("nvidia-cudnn-") and not (is_held or self.draft.has_moved) else ()

    def _own_upgrade(self, finding: Finding) -> tuple[str, ...]:
        """A later release of a specialist that is tied to no release of its framework."""
        change = finding.remedies[0].change if finding.remedies and finding.cause is Cause.LIBRARY_MISSING else None
        is_specialist = self.case.catalog.role_of(finding.subject or "") is Role.SPECIALIST
        return (
            change.install if change and is_specialist and [*map(name_of, change.install)] == [finding.subject] else ()
        )

    def _is_meant_for_the_cpu(self, family: str | None) -> bool:
        """The file asks for its CPU build by name, and has another framework to do the GPU work."""
        own = (entry for entry in self.draft.live() if self.case.catalog.family(entry.name) == family)
        is_named = any(entry.name.endswith("-cpu") or "+cpu" in entry.spec for entry in own)
        return is_named and any(package.family != family for package, _ in self.case.frameworks)

    def _is_hopeless_jit(self, finding: Finding) -> bool:
        """The libraries of an old CUDA hold too little PTX, and a package that brings its own is tied to them."""
        package = self.case.snapshot.package(finding.subject or "")
        if finding.cause is not Cause.PTX_JIT_ONLY or not package or package.role is not Role.FRAMEWORK:
            return False
        return self.case.is_self_contained(package) or major(package.cuda) < 11

    def _of_twins(self, finding: Finding) -> Fault | None:
        """They often work, so they count only in a file whose GPU side is ours."""
        name = finding.evidence[0].what
        if profile := self.case.catalog.identify(name):
            packaging = profile.packaging
            wheels = (each for each in self.case.snapshot.packages if each.family == profile.name)
            is_recent = all(numbers(each.version) >= numbers(packaging.conda_stands_since) for each in wheels)
            is_curable = self.draft.is_new and self.draft.is_yaml and packaging.conda_stands_for and is_recent
            return Fault(finding.summary, twins=profile.name) if is_curable else None
        frameworks = [package for package, _ in self.case.frameworks if package.cuda]
        own = next(filter(self.case.is_self_contained, frameworks), None)
        other = next((each for each in frameworks if own and major(each.cuda) != major(own.cuda)), None)
        if own and other and (self.draft.is_new or self.draft.has_moved):
            return Fault(finding.summary, own.family, other_cuda=other.cuda)
        return None
