"""Will a file work on the machine? It is solved where it can be, predicted where not, and judged by `check`'s rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from envdoctor.choose.pins import nvidia_wheel
from envdoctor.envfile import casualties, pip_release
from envdoctor.envfile.candidate import ANY_PYTHON, nearest_python, pythons_in
from envdoctor.envfile.conda_solver import CondaSolver
from envdoctor.envfile.cxx_runtime import shadowed_cxx_runtime
from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.extras import unsuitable_extras
from envdoctor.envfile.faults import Fault, Verdict, judge_packages
from envdoctor.envfile.isolated_builds import IsolatedBuilds
from envdoctor.envfile.kept_numpy import KeptNumpy
from envdoctor.envfile.open_choices import soften_open_choices
from envdoctor.envfile.outgrown import Outgrown
from envdoctor.envfile.overruled import overruled_by_pip
from envdoctor.envfile.pip_solver import PipSolver
from envdoctor.envfile.replacement import Replacement
from envdoctor.envfile.run_time_compiler import missing_headers, unsuitable_nvrtc
from envdoctor.envfile.second_copy import second_copies
from envdoctor.envfile.solving import Reach, Solved
from envdoctor.envfile.uninstallable import (
    compiled_for_want_of_a_wheel,
    no_longer_built,
    not_on_the_index,
)
from envdoctor.envfile.unseen_helpers import UnseenHelpers
from envdoctor.envfile.unsolved_conda import OFTEN_FROM_CONDA, UnsolvedConda
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog, is_nvidias
from envdoctor.model.requirement import InstallTarget, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import major, numbers, short, within
from envdoctor.sources.declared import Forecast, pip_requirement, python_span, tied_framework
from envdoctor.sources.open_cudnn import open_cudnn


@dataclass
class Assessment:
    python: str
    forecast: Forecast
    parts: dict[Section, Solved]  # for those that the file has
    verdict: Verdict = field(default_factory=Verdict)

    @property
    def unsolvable(self) -> tuple[Section, Solved] | None:
        return next(((part, solved) for part, solved in self.parts.items() if solved.status == "unsolvable"), None)

    @property
    def is_solved(self) -> bool:
        return all(solved.status == "solved" for solved in self.parts.values())

    def from_old_channels(self, catalog: Catalog) -> dict[str, str]:
        """Each framework that comes from its makers' own conda channel, with that channel."""
        channels = (
            (profile, self.forecast.channel_of(profile)) for profile in catalog.profiles_of(self.verdict.frameworks)
        )
        return {
            profile.name: channel
            for profile, channel in channels
            if channel and channel in profile.packaging.old_channels
        }

    def package(self, family: str) -> Package | None:
        """The member of a family that says most about the GPU."""
        members = (p for p in self.verdict.packages if p.family == family and p.role is not Role.PART)
        return min(members, key=lambda package: not package.gpu_build, default=None)


def _has_a_stand_in(package: Package, pip: Solved, forecast: Forecast) -> bool:
    """Its own index was out of reach, so the default index's build of that release was resolved."""
    return pip.status != "solved" and ("+" in (package.version or "") or forecast.takes_from_own_index(package.name))


def _is_for_the_cpu(package: Package) -> bool:
    return package.gpu_build is False or (package.version or "").endswith("+cpu")


def _names_by_conda(draft: Draft) -> set[str] | None:
    """None for a file that never had conda bring more than Python."""
    if not {entry.name for entry in draft.document.entries if entry.section is Section.CONDA} - {"python", "pip"}:
        return None
    return {entry.name for entry in draft.live(Section.CONDA) if not entry.is_ours}


class Assessor:
    def __init__(self, snapshot: Snapshot, matrix: Matrix, reach: Reach, say: Callable[[str], None]) -> None:
        self.snapshot, self.matrix, self.catalog, self.reach = snapshot, matrix, matrix.catalog, reach
        self.conda = CondaSolver(snapshot, self.catalog, reach, say)
        self.pip = PipSolver(snapshot, self.catalog, reach, say)

    def _forecast(self, draft: Draft, python: str | None) -> Forecast:
        target = InstallTarget(self.snapshot.platform, python)
        declaration = replace(draft.declaration, conda=(*draft.specs(Section.CONDA), *self._brought_unnamed(draft)))
        return Forecast(declaration, target, self.catalog, self.snapshot.driver_cuda)

    def _brought_unnamed(self, draft: Draft) -> set[str]:
        """The frameworks of conda's companions, where no line names them and no pin ties them to a release."""
        lines = [entry.requirement for entry in draft.live(Section.CONDA) if entry.requirement]
        companions = filter(None, (self.catalog.identify(line.name) for line in lines))
        brought = {each.identity.built_on or "" for each in companions if each.role is Role.COMPANION}
        brought -= {self.catalog.family(entry.name) for entry in draft.live()}
        brought -= {tie[0].name for line in lines if (tie := tied_framework(line, self.catalog))}
        return {each.identity.conda_name or each.name for each in filter(None, map(self.catalog.identify, brought))}

    def solve_conda(self, draft: Draft) -> Solved:
        return self.conda.solve(self._forecast(draft, draft.target.python))

    def assess(self, draft: Draft) -> Assessment:
        python, parts = self._likely_python(draft), dict[Section, Solved]()
        if draft.live(Section.CONDA):
            parts[Section.CONDA] = self.solve_conda(draft)
        solved = parts[Section.CONDA].packages if parts else []
        solved_python = next((short(package.version) for package in solved if package.name == "python"), None)
        is_python_known = bool(solved_python or len(draft.pythons) <= 1 or not draft.is_yaml)
        python = solved_python or python
        draft.target = InstallTarget(self.snapshot.platform, python)
        forecast = self._forecast(draft, python)
        assessment, by_conda = Assessment(python, forecast, parts), solved or forecast.by_conda()
        if draft.live(Section.PIP) and not assessment.unsolvable:
            specs, beside = draft.specs(Section.PIP), _names_by_conda(draft)
            pip = self.pip.solve(specs, python, by_conda, draft.earlier_python, beside, not draft.has_moved)
            if pip.status == "unsolvable" and not is_python_known:
                pip = Solved("unverified", f"conda's Python is not known, and with {python}, {pip.detail}")
            elif (
                pip.status == "unsolvable" and not (pip.withdrawn or draft.has_moved) and pip_release.is_lenient(draft)
            ):
                pip = Solved("unverified", f"the file's pip only warns of a conflict, and {pip.detail}")
            parts[Section.PIP] = pip
        by_pip = self._by_pip(assessment, by_conda, is_conda_known=bool(solved) or not draft.is_yaml)
        judge = partial(judge_packages, python=python, draft=draft, snapshot=self.snapshot, matrix=self.matrix)
        assessment.verdict = judge([*by_pip, *by_conda])
        replacement = Replacement(draft, by_conda, by_pip, self.pip)
        faults = list(replacement.faults(parts.get(Section.PIP)))
        # conda-forge's build would leave its libraries behind.
        if faults and assessment.from_old_channels(self.catalog) and replacement.works(assessment.verdict):
            assessment.verdict.warnings += [
                f"{each.summary}. A pip line `{each.pins[0]}` prevents that." for each in faults
            ]
            faults = []
        elif faults:  # they are cured by holding conda's release, so that is the one to judge
            by_pip = replacement.by_pip_without({name_of(fault.pins[0]) for fault in faults})
            assessment.verdict = judge([*by_pip, *by_conda])
        is_from_makers = bool(assessment.from_old_channels(self.catalog))
        helpers = UnseenHelpers(draft, parts, assessment.verdict, self.matrix, is_from_makers)
        faults += helpers.faults(judge)
        faults += KeptNumpy(draft, parts, assessment.verdict, by_conda, self.pip, self.solve_conda, judge).faults()
        faults += self._denied_their_cudnn(draft, assessment.verdict.frameworks)
        faults += pip_release.too_new(draft, parts, assessment.verdict)
        faults += pip_release.too_old(draft)
        faults += unsuitable_extras(draft, assessment.verdict, self.snapshot, self.matrix)
        faults += not_on_the_index(draft, parts, assessment.verdict)
        faults += no_longer_built(draft, parts, assessment.verdict, self.matrix)
        faults += IsolatedBuilds(draft, parts, assessment.verdict, self.pip, self.matrix).faults()
        faults += compiled_for_want_of_a_wheel(draft, parts, assessment.verdict)
        faults += casualties.fallen_back(draft, parts.get(Section.PIP))
        faults += casualties.given_up_flavours(draft, parts.get(Section.PIP), self.matrix)
        faults += casualties.without_a_build_for_python(draft, parts.get(Section.CONDA), self.pip, self.matrix)
        faults += casualties.without_a_wheel_for_python(draft, parts.get(Section.PIP), self.matrix)
        faults += second_copies(draft, parts.get(Section.CONDA), assessment.verdict, self.catalog)
        faults += unsuitable_nvrtc(assessment.verdict.packages, self.snapshot, self.matrix)
        if draft.is_new or draft.has_moved:  # a file that stays may count on the machine's toolkit
            faults += missing_headers(assessment.verdict.packages, self.matrix)
        faults += shadowed_cxx_runtime(draft, assessment.verdict, self.snapshot, self.catalog)
        for oddity in filter(None, (solved.oddity for solved in parts.values())):
            if draft.is_new:
                faults.append(Fault(oddity))
            else:
                assessment.verdict.warnings.append(f"{oddity}.")
        if not solved:
            unsolved = UnsolvedConda(draft, parts.get(Section.CONDA), forecast, by_conda, self.solve_conda)
            assessment.verdict.doubts |= unsolved.doubts(by_pip)
            faults += unsolved.faults()
        if is_python_known:
            faults += self._without_build(assessment, by_pip, [] if solved else by_conda)
        if not faults:
            faults += overruled_by_pip(draft, parts, assessment.verdict, self.solve_conda)
        if not faults:
            soften_open_choices(draft, assessment.verdict, parts.get(Section.PIP), by_conda, self.pip)
        if not (faults or assessment.verdict.faults or assessment.unsolvable) and Section.PIP in parts:
            known = (parts[Section.PIP], assessment.verdict, by_conda, helpers.likely())
            faults += Outgrown(draft, *known, self.pip, self.matrix, self.solve_conda, judge).faults()
        assessment.verdict.faults[:0] = faults
        return assessment

    def _likely_python(self, draft: Draft) -> str:
        """Before any solver has spoken. Of several, one that its frameworks have builds for."""
        if not draft.is_yaml:
            return draft.target.python or nearest_python(ANY_PYTHON)
        pythons = draft.pythons
        forecast = self._forecast(draft, None)
        for package in (*forecast.by_conda(), *forecast.by_pip()):
            profile = self.catalog.identify(package.name)
            spans = python_span(profile, package.version) if profile else []
            pythons = pythons & frozenset().union(*map(pythons_in, spans)) or pythons
        for ask in casualties.pythons_of_pins(draft, self.matrix):
            pythons = frozenset(each for each in pythons if ask.accepts(f"3.{each[1]}")) or pythons
        if pythons:
            return nearest_python(pythons)
        pins = (entry.requirement for entry in draft.named("python", Section.CONDA))
        return next((short(pin.likely_version) for pin in pins if pin), "") or nearest_python(ANY_PYTHON)

    def _by_pip(self, assessment: Assessment, by_conda: Sequence[Package], is_conda_known: bool) -> list[Package]:
        """The solver's packages where it has spoken for them, and otherwise the matrix's."""
        forecast, pip = assessment.forecast, assessment.parts.get(Section.PIP)
        packages = {package.name: package for package in forecast.by_pip(by_conda)}
        installed = {package.name: numbers(package.version)[:3] for package in by_conda}
        solution = pip.packages if pip else []
        stood_in = {name for name, package in packages.items() if pip and _has_a_stand_in(package, pip, forecast)}
        has_other_libraries = not all(_is_for_the_cpu(packages[name]) for name in stood_in)
        for package in solution:
            name, kept = package.name, installed.get(package.name)
            is_tagged = name in stood_in and "+" in (packages[name].version or "")  # which conda's copy never meets
            if kept is not None and numbers(package.version)[: len(kept)] == kept and not is_tagged:
                packages.pop(name, None)
            elif name in stood_in or (has_other_libraries and is_nvidias(name)):
                continue  # the build that was meant brings other libraries than its stand-in
            elif is_conda_known or name in packages or self._is_pips_to_bring(name, forecast):
                packages[name] = self._as_solved(forecast.wheel(name, package.version or ""), solution, forecast)
        for package in pip.built if pip else ():
            if not self.catalog.identify(package.name) and package.name not in installed:
                packages[package.name] = package
        lines = list(filter(None, map(pip_requirement, forecast.declaration.pip)))
        if not solution and (found := open_cudnn(lines, [*packages.values(), *by_conda], self.matrix)):
            packages[found[0].name] = found[0]
        return list(packages.values())

    def _is_pips_to_bring(self, name: str, forecast: Forecast) -> bool:
        if self.catalog.role_of(name) in (Role.FRAMEWORK, Role.COMPANION) and not self._is_a_part(name):
            return True
        return name not in (*map(name_of, forecast.declaration.conda), *OFTEN_FROM_CONDA)

    def _is_a_part(self, name: str) -> bool:
        return any(name in profile.identity.parts for profile in self.catalog)

    def _as_solved(self, package: Package, solution: Sequence[Package], forecast: Forecast) -> Package:
        """Its dependencies show what its name and version do not: whether this is a build for CUDA."""
        profile = self.catalog.identify(package.name)
        if not profile or package.name != profile.name or "+" in (package.version or ""):
            return package
        release = profile.release(package.version)
        if release and release.cudnn and not any(other.name.startswith("nvidia-cudnn") for other in solution):
            return replace(package, gpu_build=False, cuda=None)
        cuda = next(filter(None, (profile.plugin_cuda(other.name) for other in solution)), None)
        return replace(package, gpu_build=True, cuda=cuda) if cuda else package

    def _denied_their_cudnn(self, draft: Draft, frameworks: Sequence[Package]) -> Iterator[Fault]:
        """A solver misses this where a build for another CUDA stood in, as that asks for a wheel of another name."""
        for package in frameworks if self.snapshot.platform != "win-64" else ():
            profile = self.catalog.identify(package.name)
            release = profile.release(package.version) if profile and package.installer == "pip" else None
            if not (profile and release and release.cudnn and package.cuda):
                continue
            for entry in draft.named(nvidia_wheel("cudnn", major(package.cuda)), Section.PIP):
                series = entry.requirement.series if entry.requirement else None
                if series and major(series) != major(release.cudnn):
                    summary = f"{package.label} needs cuDNN {major(release.cudnn)}, and the file has {entry.spec}"
                    yield Fault(summary, profile.name)

    def _without_build(
        self, assessment: Assessment, by_pip: Sequence[Package], by_conda: Sequence[Package]
    ) -> list[Fault]:
        """A solver would have said so."""
        pip = assessment.parts.get(Section.PIP)
        resolved = {package.name for package in pip.packages} if pip else set()
        faults = []
        for package in (*by_conda, *(package for package in by_pip if package.name not in resolved)):
            profile = self.catalog.identify(package.name)
            spans = python_span(profile, package.version) if profile and profile.role is Role.FRAMEWORK else []
            # Other channels build for more Pythons than the makers do.
            is_makers = package.installer == "pip" or (
                profile and assessment.forecast.channel_of(profile) in profile.packaging.old_channels
            )
            if profile and spans and is_makers and not any(within(assessment.python, span) for span in spans):
                faults.append(Fault(f"{package.label} has no build for Python {assessment.python}", profile.name))
        return faults
