"""The cure for a source release that the matrix has no row of, and whose setup.py imports what pip hides from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.hidden_imports import PIP, PKG_RESOURCES, HiddenImports
from envdoctor.envfile.pip_solver import PipSolver
from envdoctor.envfile.solving import Solved
from envdoctor.envfile.uninstallable import conda_brings, conda_may_bring
from envdoctor.matrix import Matrix
from envdoctor.matrix.rows import SourceBuild
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import pair

_FIRST_WITH_NEW_SETUPTOOLS, _FIRST_WITH_ISOLATING_PIP = (3, 9), (3, 10)  # Pythons
_SHARING_PIP = "pip<25.3"  # it builds a release with no pyproject.toml among the environment's own packages
# Code that is old enough to leave these undeclared rarely compiles with their next major releases.
_OF_ITS_DAY = {"cython": "cython<3", "numpy": "numpy<2", "scipy": "scipy", "pybind11": "pybind11<3"}


@dataclass
class IsolatedBuilds:
    draft: Draft
    parts: Mapping[Section, Solved]
    verdict: Verdict
    pip: PipSolver
    matrix: Matrix

    @property
    def _conda(self) -> Solved | None:
        return self.parts.get(Section.CONDA)

    def faults(self) -> Iterator[Fault]:
        solved, listed = self.parts.get(Section.PIP), {row.package for row in self.matrix.rows(SourceBuild)}
        if solved is None:
            return
        for package in (each for each in solved.built if each.name in solved.hidden and each.name not in listed):
            hidden = solved.hidden[package.name]
            if self._fails(package, hidden) and (fault := self._fault(package, hidden)):
                yield fault
        for package in (each for each in solved.by_cython if each.name not in {*listed, *solved.hidden}):
            self._warn_of_cython(package)

    def _warn_of_cython(self, package: Package) -> None:
        python = self.draft.target.python or ""
        if not self._is_there(package) and (later := self.pip.first_wheel_from(package.name, package.version, python)):
            self.verdict.warnings.append(
                f"pip compiles {package.label} with Cython, which often fails for an old release. {package.name}=={later} is the first with a wheel for Python {python}."
            )

    def _is_there(self, package: Package) -> bool:
        return conda_brings(Requirement(package.name, f"=={package.version}"), self.draft, self._conda)

    def _fails(self, package: Package, hidden: HiddenImports) -> bool:
        first = _FIRST_WITH_NEW_SETUPTOOLS if hidden.is_always_isolated else _FIRST_WITH_ISOLATING_PIP
        if self._is_there(package) or pair(self.draft.target.python) < first:
            return False
        return not self._could_build_in_place(hidden) or bool(self._lacking_tools(hidden))

    def _could_build_in_place(self, hidden: HiddenImports) -> bool:
        needed = (name for name in hidden.modules if name not in (PKG_RESOURCES, PIP))
        return self.draft.is_yaml and not hidden.is_always_isolated and all(map(self._is_condas, needed))

    def _is_condas(self, name: str) -> bool:
        """Where no solver says, NumPy is taken to come with conda's framework."""
        if self._conda and self._conda.packages:
            return any(package.name == name for package in self._conda.packages)
        by_conda = {package.name for package in self.verdict.packages if package.installer == "conda"}
        return name in by_conda or bool(self.draft.named(name, Section.CONDA)) or (name == "numpy" and bool(by_conda))

    def _lacking_tools(self, hidden: HiddenImports) -> tuple[str, ...]:
        tools = (_SHARING_PIP, *_tools_for(hidden))
        return tuple(tool for tool in tools if not conda_may_bring(Requirement.parse(tool), self.draft, self._conda))

    def _fault(self, package: Package, hidden: HiddenImports) -> Fault | None:
        imports = " and ".join(hidden.modules)
        summary = (
            f"{package.label} does not install: its setup.py imports {imports}, which is not there while pip builds it"
        )
        frameworks = self.matrix.catalog.profiles_of(map(Package, hidden.modules))
        compilers = [_OF_ITS_DAY[name] for name in hidden.modules if name in _OF_ITS_DAY]
        if frameworks and self.draft.has_links:  # a page may have its wheel
            return None
        if self._could_build_in_place(hidden) and (frameworks or not compilers):
            return Fault(summary, pins=self._lacking_tools(hidden), section=Section.CONDA)
        if any(package.name in map(name_of, each.packaging.needed_to_build) for each in frameworks):
            return None  # `build_afterwards` knows their makers' wheels
        python = self.draft.target.python or ""
        if not frameworks and (later := self.pip.first_wheel_from(package.name, package.version, python)):
            return Fault(summary, pins=(f"{package.name}=={later}",))
        first = " ".join(f'"{tool}"' for tool in (*_tools_for(hidden), *([] if frameworks else compilers)))
        commands = f'pip install {first}; pip install --no-build-isolation "{package.name}=={package.version}"'
        if self.draft.is_yaml and self.draft.named(package.name, Section.PIP):
            return Fault(
                summary, set_aside={package.name: f"pip cannot build it with the rest; afterwards: {commands}"}
            )
        self.verdict.warnings.append(f"{summary}. Install it by itself: {commands}")
        return None


def _tools_for(hidden: HiddenImports) -> tuple[str, ...]:
    return "wheel", "setuptools<81" if PKG_RESOURCES in hidden.modules else "setuptools"
