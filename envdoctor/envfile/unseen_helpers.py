"""Helpers that come with a framework unasked, and whose newest release breaks an old one, where no solver shows which."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.leftovers import is_part_of_cuda
from envdoctor.envfile.solving import Solved
from envdoctor.envfile.unsolved_conda import OFTEN_FROM_CONDA
from envdoctor.matrix import Matrix
from envdoctor.matrix.rows import Dependencies
from envdoctor.model.requirement import name_of
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import major, pair
from envdoctor.sources.project.bounds import Bounds
from envdoctor.sources.wheel_pythons import FIRST_WITH_NUMPY_2, FIRST_WITH_SETUPTOOLS_82

_NUMPY, _MKL = Package("numpy", "2", installer="pip"), Package("mkl", "2025", installer="conda")
_SCIPY, _SETUPTOOLS = Package("scipy", "1.13", installer="pip"), Package("setuptools", "82", installer="conda")


@dataclass
class UnseenHelpers:
    draft: Draft
    parts: dict[Section, Solved]
    verdict: Verdict
    matrix: Matrix
    has_makers_conda_build: bool  # other channels' builds bound their MKL

    def faults(self, judge: Callable[[Sequence[Package]], Verdict]) -> Iterator[Fault]:
        """A file that changes anyway gets the bound, which does no harm. Another only gets a warning."""
        helpers = self._assumed()
        for fault in judge([*helpers, *self.verdict.packages]).faults if helpers else ():
            name = name_of(fault.pins[0]) if fault.pins else None
            if not any(helper.name == name for helper in helpers):
                continue
            if self.draft.has_moved or (self.draft.is_changed and not self._has_other_pins()):
                yield replace(fault, section=self._section_for(name or ""))
            elif not self._has_other_pins():
                advice = f"No solver has seen which release it gets; a line `{fault.pins[0]}` rules that out."
                self.verdict.warnings.append(f"{fault.summary}. {advice}")

    @property
    def _by_pip(self) -> list[Package]:
        return self.parts[Section.PIP].packages if Section.PIP in self.parts else []

    def _assumed(self) -> list[Package]:
        if all(solved.packages for solved in self.parts.values()):
            return []
        helpers = [_MKL] if self.has_makers_conda_build else []
        helpers += [_NUMPY] if self._may_get_numpy_2() else []
        python = pair(self.draft.target.python)
        helpers += [_SCIPY] if python >= FIRST_WITH_NUMPY_2 else []
        helpers += [_SETUPTOOLS] if python >= FIRST_WITH_SETUPTOOLS_82 and self.draft.is_yaml else []
        listed = {each.name for each in (_NUMPY, _MKL, _SCIPY, _SETUPTOOLS)}
        helpers += [each for each in self._by_pip if each.name in OFTEN_FROM_CONDA and each.name not in listed]
        known = {package.name for package in self.verdict.packages if package.version}
        known |= {entry.name for entry in self.draft.live() if entry.requirement and entry.requirement.is_capped}
        return [helper for helper in helpers if helper.name not in known]

    def likely(self) -> list[Package]:
        """Those assumed ones that no unseen pin may hold back."""
        return self._assumed() if self.draft.has_moved or not self._has_other_pins() else []

    def _may_get_numpy_2(self) -> bool:
        if any(each.name == _NUMPY.name and major(each.version) < 2 for each in self._by_pip):
            return False
        bounds = Bounds(self.matrix.rows(Dependencies), (), self.draft.target)
        asks = (
            ask for each in self.verdict.frameworks for ask in bounds.asked(each.family, each.version, of=_NUMPY.name)
        )
        is_capped = any(not ask.accepts("2.0.2") for ask in asks)
        return pair(self.draft.target.python) >= FIRST_WITH_NUMPY_2 and not is_capped

    def _section_for(self, name: str) -> Section | None:
        """None where the file has a line for it, which is then bounded."""
        if self.draft.named(name):
            return None
        return (
            Section.CONDA if name in (_MKL.name, _SETUPTOOLS.name) or not self.draft.live(Section.PIP) else Section.PIP
        )

    def _has_other_pins(self) -> bool:
        """Any that no solver has seen may hold a helper back."""
        catalog = self.matrix.catalog
        harmless = {"python", "pip", *(name for profile in catalog for name in profile.packaging.cuda_pinned_by)}
        unseen = (e for part, solved in self.parts.items() if not solved.packages for e in self.draft.live(part))
        pinned = (entry.name for entry in unseen if entry.requirement and entry.requirement.series)
        return any(not (name in harmless or is_part_of_cuda(name) or catalog.identify(name)) for name in pinned)
