"""Will a file work on the machine? It is solved where it can be, predicted where not, and judged by `check`'s rules."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from envdoctor.envfile import casualties, pip_release
from envdoctor.envfile.assessment import Assessment
from envdoctor.envfile.candidate import ANY_PYTHON, nearest_python, pythons_in
from envdoctor.envfile.conda_solver import CondaSolver
from envdoctor.envfile.cxx_runtime import shadowed_cxx_runtime
from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.extras import unsuitable_extras
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.isolated_builds import IsolatedBuilds
from envdoctor.envfile.judging import judge_packages
from envdoctor.envfile.kept_numpy import KeptNumpy
from envdoctor.envfile.open_choices import soften_open_choices
from envdoctor.envfile.outgrown import Outgrown
from envdoctor.envfile.overruled import overruled_by_pip
from envdoctor.envfile.pin_search import PinSearch
from envdoctor.envfile.pinned_wheels import denied_their_wheels
from envdoctor.envfile.pip_solver import PipSolver
from envdoctor.envfile.pips_qt import shadowed_qt
from envdoctor.envfile.replacement import Replacement
from envdoctor.envfile.run_time_compiler import missing_headers, unsuitable_nvrtc
from envdoctor.envfile.second_copy import second_copies
from envdoctor.envfile.solving import Reach, Solved
from envdoctor.envfile.uninstallable import (
    compiled_for_want_of_a_wheel,
    no_longer_built,
    not_on_the_index,
    shut_in_one_index,
)
from envdoctor.envfile.unseen_helpers import UnseenHelpers
from envdoctor.envfile.unsolved_conda import OFTEN_FROM_CONDA, UnsolvedConda
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import is_nvidias
from envdoctor.model.requirement import InstallTarget, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import FOR_A_VENV, RESOLVED, Package, Snapshot
from envdoctor.model.versions import numbers, short, within
from envdoctor.sources.declared import Forecast, pip_requirement, python_span, tied_framework
from envdoctor.sources.open_cudnn import open_cudnn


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
        assessment = self._solved(draft)
        faults = self._judge(draft, assessment)
        faults += self._faults_of_helpers(draft, assessment)
        faults += self._faults_of_installing(draft, assessment)
        faults += self._faults_of_cuda(draft, assessment)
        faults += self._faults_that_no_solver_saw(draft, assessment)
        assessment.verdict.faults[:0] = faults or self._dearer_faults(draft, assessment)
        return assessment

    def _solved(self, draft: Draft) -> Assessment:
        python, parts = self._likely_python(draft), dict[Section, Solved]()
        if draft.live(Section.CONDA):
            parts[Section.CONDA] = self.solve_conda(draft)
        solved = parts[Section.CONDA].packages if parts else []
        solved_python = next((short(package.version) for package in solved if package.name == "python"), None)
        is_python_known = bool(solved_python or len(draft.pythons) <= 1 or not draft.is_yaml)
        python = solved_python or python
        draft.target = InstallTarget(self.snapshot.platform, python)
        forecast = self._forecast(draft, python)
        assessment = Assessment(python, forecast, parts, is_python_known, solved or forecast.by_conda())
        if draft.live(Section.PIP) and not assessment.unsolvable:
            parts[Section.PIP] = self._solve_pip(draft, assessment)
        assessment.by_pip = self._by_pip(assessment, is_conda_known=bool(solved) or not draft.is_yaml)
        if assessment.shows_every_package:
            note = {RESOLVED: "yes" if draft.is_yaml else FOR_A_VENV}
            assessment.by_pip = [replace(each, notes={**each.notes, **note}) for each in assessment.by_pip]
        return assessment

    def _solve_pip(self, draft: Draft, assessment: Assessment) -> Solved:
        specs, python, beside = draft.specs(Section.PIP), assessment.python, _names_by_conda(draft)
        pip = self.pip.solve(specs, python, assessment.by_conda, draft.earlier_python, beside, not draft.has_moved)
        if pip.status == "unsolvable" and not assessment.is_python_known:
            return Solved("unverified", f"conda's Python is not known, and with {python}, {pip.detail}")
        if pip.status == "unsolvable" and not (pip.withdrawn or draft.has_moved) and pip_release.is_lenient(draft):
            return Solved("unverified", f"the file's pip only warns of a conflict, and {pip.detail}")
        return pip

    def _rules(self, draft: Draft, assessment: Assessment) -> Callable[[Sequence[Package]], Verdict]:
        return partial(
            judge_packages, python=assessment.python, draft=draft, snapshot=self.snapshot, matrix=self.matrix
        )

    def _judge(self, draft: Draft, assessment: Assessment) -> list[Fault]:
        """Gives it its verdict. Returns the faults of pip replacing what conda brought."""
        judge, by_conda = self._rules(draft, assessment), assessment.by_conda
        assessment.verdict = judge([*assessment.by_pip, *by_conda])
        replacement = Replacement(draft, by_conda, assessment.by_pip, self.pip)
        faults = list(replacement.faults(assessment.parts.get(Section.PIP)))
        # conda-forge's build would leave its libraries behind.
        if faults and assessment.from_old_channels(self.catalog) and replacement.works(assessment.verdict):
            assessment.verdict.warnings += [
                f"{each.summary}. A pip line `{each.pins[0]}` prevents that." for each in faults
            ]
            return []
        if faults:  # they are cured by holding conda's release, so that is the one to judge
            assessment.by_pip = replacement.by_pip_without({name_of(fault.pins[0]) for fault in faults})
            assessment.verdict = judge([*assessment.by_pip, *by_conda])
        return faults

    def _unseen_helpers(self, draft: Draft, assessment: Assessment) -> UnseenHelpers:
        is_from_makers = bool(assessment.from_old_channels(self.catalog))
        return UnseenHelpers(draft, assessment.parts, assessment.verdict, self.matrix, is_from_makers)

    def _faults_of_helpers(self, draft: Draft, assessment: Assessment) -> Iterator[Fault]:
        parts, verdict, judge = assessment.parts, assessment.verdict, self._rules(draft, assessment)
        yield from self._unseen_helpers(draft, assessment).faults(judge)
        yield from KeptNumpy(draft, parts, verdict, assessment.by_conda, self.pip, self.solve_conda, judge).faults()
        yield from denied_their_wheels(draft, verdict.frameworks, self.catalog)

    def _faults_of_installing(self, draft: Draft, assessment: Assessment) -> Iterator[Fault]:
        parts, verdict = assessment.parts, assessment.verdict
        yield from pip_release.too_new(draft, parts, verdict)
        yield from pip_release.too_old(draft)
        yield from unsuitable_extras(draft, verdict, self.snapshot, self.matrix)
        yield from shut_in_one_index(draft, assessment.by_conda, self.catalog)
        yield from not_on_the_index(draft, parts, verdict)
        yield from no_longer_built(draft, parts, verdict, self.matrix)
        yield from IsolatedBuilds(draft, parts, verdict, self.pip, self.matrix).faults()
        yield from compiled_for_want_of_a_wheel(draft, parts, verdict)
        casualties.note_frameworks_set_back(draft, parts.get(Section.PIP), verdict)
        yield from casualties.fallen_back(draft, parts.get(Section.PIP))
        yield from casualties.given_up_flavours(draft, parts.get(Section.PIP), self.matrix)
        yield from casualties.without_a_build_for_python(draft, parts.get(Section.CONDA), self.pip, self.matrix)
        yield from casualties.without_a_wheel_for_python(draft, parts.get(Section.PIP), self.matrix)

    def _faults_of_cuda(self, draft: Draft, assessment: Assessment) -> Iterator[Fault]:
        verdict = assessment.verdict
        yield from second_copies(draft, assessment.parts.get(Section.CONDA), verdict, self.catalog)
        yield from unsuitable_nvrtc(verdict.packages, self.snapshot, self.matrix)
        # A file that stays may count on the machine's toolkit.
        machine = replace(self.snapshot, toolkits=()) if draft.is_new or draft.has_moved else self.snapshot
        yield from missing_headers(
            verdict.packages, [each.name for each in draft.live(Section.CONDA)], machine, self.matrix
        )
        yield from shadowed_cxx_runtime(draft, verdict, self.snapshot, self.catalog)
        yield from shadowed_qt(draft, assessment.by_pip, verdict)

    def _faults_that_no_solver_saw(self, draft: Draft, assessment: Assessment) -> Iterator[Fault]:
        for oddity in filter(None, (solved.oddity for solved in assessment.parts.values())):
            if draft.is_new:
                yield Fault(oddity)
            else:
                assessment.verdict.warnings.append(f"{oddity}.")
        conda = assessment.parts.get(Section.CONDA)
        predicted = [] if conda and conda.packages else assessment.by_conda
        if not (conda and conda.packages):
            unsolved = UnsolvedConda(draft, conda, assessment.forecast, predicted, self.solve_conda)
            assessment.verdict.doubts |= unsolved.doubts(assessment.by_pip)
            yield from unsolved.faults()
        if assessment.is_python_known:
            yield from self._without_build(assessment, assessment.by_pip, predicted)

    def _dearer_faults(self, draft: Draft, assessment: Assessment) -> list[Fault]:
        """These take more solves or downloads, so they are looked for last."""
        parts, verdict, by_conda = assessment.parts, assessment.verdict, assessment.by_conda
        if faults := list(overruled_by_pip(draft, parts, verdict, self.solve_conda)):
            return faults
        pip, specs = parts.get(Section.PIP), draft.specs(Section.PIP)
        if pip and pip.askers and (later := PinSearch(self.pip).past_a_conflict(specs, assessment.python, by_conda)):
            summary = f"what {' and '.join(later)} asks for rules out another line"
            return [Fault(summary, pins=tuple(f"{name}=={version}" for name, version in later.items()))]
        soften_open_choices(draft, verdict, pip, by_conda, self.pip)
        if verdict.faults or assessment.unsolvable or pip is None:
            return []
        known = (pip, verdict, by_conda, self._unseen_helpers(draft, assessment).likely())
        outgrown = Outgrown(draft, *known, self.pip, self.matrix, self.solve_conda, self._rules(draft, assessment))
        return replace(outgrown, is_all_solved=assessment.shows_every_package).faults()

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

    def _by_pip(self, assessment: Assessment, is_conda_known: bool) -> list[Package]:
        """The solver's packages where it has spoken for them, and otherwise the matrix's."""
        forecast, pip, by_conda = assessment.forecast, assessment.parts.get(Section.PIP), assessment.by_conda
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
