"""pip runs after conda, and replaces conda's framework if one of its own packages asks for a later one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.pip_solver import PipSolver
from envdoctor.envfile.solving import Solved
from envdoctor.matrix.catalog import is_nvidias
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import numbers

_NAMES_SHOWN = 3


@dataclass
class Replacement:
    draft: Draft
    by_conda: Sequence[Package]
    by_pip: Sequence[Package]
    pip: PipSolver

    def __post_init__(self) -> None:
        self._catalog = self.pip.catalog

    def faults(self, solved: Solved | None) -> Iterator[Fault]:
        for own in (package for package in self.by_conda if self._catalog.role_of(package.name) is Role.FRAMEWORK):
            other = next((package for package in self.by_pip if package.name == own.name), None)
            if other and own.version and not self.draft.named(own.name, Section.PIP):
                pin = f"{own.name}=={own.version}.*"
                askers = " and ".join(self._held_back_by(pin, solved)[:_NAMES_SHOWN]) or "a package in the pip list"
                summary = f"pip would replace conda's {own.label} with {other.version}, for the sake of {askers}"
                yield Fault(summary, pins=(pin,), section=Section.PIP)

    def _held_back_by(self, pin: str, solved: Solved | None) -> list[str]:
        """The lines that get an earlier release, or none, once the framework is held."""
        if not (solved and solved.packages):
            return []
        free = {package.name: numbers(package.version) for package in solved.packages}
        held = self.pip.solve(
            (*self.draft.specs(Section.PIP), pin), self.draft.target.python or "", self.by_conda, None
        )
        names = held.blamed | {each.name for each in held.packages if numbers(each.version) < free.get(each.name, ())}
        return [entry.name for entry in self.draft.live(Section.PIP) if entry.name in names]

    def works(self, verdict: Verdict) -> bool:
        """Not if something is compiled against conda's build. conda's companions tell pip of no tie, and would stay."""
        roles = [(self._catalog.role_of(entry.name), entry.requirement) for entry in self.draft.live(Section.CONDA)]
        is_pinned = any(role is Role.FRAMEWORK and line and line.is_capped for role, line in roles)
        has_companion = any(role is Role.COMPANION for role, _ in roles)
        is_built_on = has_companion or any(entry.is_from_elsewhere for entry in self.draft.live())
        return not (verdict.faults or verdict.doubts or is_pinned or is_built_on or self.draft.is_changed)

    def by_pip_without(self, frameworks: set[str]) -> list[Package]:
        """Nor with what was chosen to suit them."""
        gone = frameworks | {profile.name for name in frameworks for profile in self._catalog.built_on(name)}
        return [
            each for each in self.by_pip if self._catalog.family(each.name) not in gone and not is_nvidias(each.name)
        ]
