"""Open lines get releases that a file never had, the more after a move of ours. Its NumPy is held where it can be."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from envdoctor.envfile.candidate import Candidate
from envdoctor.envfile.document import Entry, Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.pin_search import PinSearch
from envdoctor.envfile.pip_solver import PipSolver
from envdoctor.envfile.solving import Solved
from envdoctor.model.requirement import Requirement
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import major, numbers, pair
from envdoctor.sources.wheel_pythons import FIRST_WITH_NUMPY_2

_NUMPY, _NUMPY_1 = "numpy", "numpy<2"
_LAST_WITH_NUMPY_1 = (3, 12)


def _but_numpy(solved: Solved) -> set[str]:
    return {package.label for package in solved.packages if package.name != _NUMPY}


def mark_too_new(candidate: Candidate, draft: Draft, verdict: Verdict) -> None:
    """Where the build itself brings a floor on NumPy that the file's pin does not meet."""
    floors = (spec for spec in (*candidate.pip, *candidate.conda) if spec.startswith(f"{_NUMPY}>="))
    if theirs := next(filter(None, map(draft.pin_against, floors)), None):
        for family in candidate.frameworks:
            verdict.mark_too_new(family, f"it needs a later NumPy than {theirs.spec}")


@dataclass
class KeptNumpy:
    draft: Draft
    parts: Mapping[Section, Solved]
    verdict: Verdict
    by_conda: Sequence[Package]
    pip: PipSolver
    solve_conda: Callable[[Draft], Solved]
    judge: Callable[[Sequence[Package]], Verdict]

    def faults(self) -> Iterator[Fault]:
        solved = self.parts.get(Section.PIP)
        numpy = next((package for package in solved.packages if package.name == _NUMPY), None) if solved else None
        if not (solved and numpy):
            return
        pins = [] if self.draft.named(_NUMPY, Section.PIP) else self.draft.named(_NUMPY, Section.CONDA)
        passed = [entry for entry in pins if entry.requirement and not entry.requirement.accepts(numpy.version)]
        for entry in passed:
            yield from self._of_condas_pin(entry, numpy, solved)
        if not passed and major(numpy.version) >= 2 and self._had_numpy_1() and self._can_have_numpy_1():
            yield Fault(f"the move would bring {numpy.label} to lines that were chosen for NumPy 1", pins=(_NUMPY_1,))

    def _with(self, pin: str) -> Solved:
        lines = (*self.draft.specs(Section.PIP), pin)
        return self.pip.solve(lines, self.draft.target.python or "", self.by_conda, self.draft.earlier_python)

    def _of_condas_pin(self, entry: Entry, numpy: Package, solved: Solved) -> Iterator[Fault]:
        assert entry.requirement is not None
        held, summary = _NUMPY + entry.requirement.specifier, f"{numpy.label} in the place of conda's {entry.spec}"
        holding = self._with(held)
        if self.draft.has_moved and major(entry.requirement.likely_version) < 2 <= major(numpy.version):
            self._mark_those_that_need_it(holding, summary)
        if holding.packages and _but_numpy(holding) == _but_numpy(solved):
            return  # nothing asks for the newer one, so pip keeps conda's
        can_hold = holding.status != "unsolvable" and not holding.conflict
        is_a_leap = major(entry.requirement.likely_version) < 2 <= major(numpy.version)
        harm = self._harm_of(numpy) or self._harm_to_condas(numpy, solved) if is_a_leap else None
        matters, summary = self.draft.has_moved or harm, summary + (f", and {harm}" if harm else "")
        if matters and can_hold:
            yield Fault(f"pip would put {summary}", pins=(held,), section=Section.PIP)
        elif matters and is_a_leap and self._can_have_numpy_1():
            why = f"pip would put {summary}; its packages need a later one, which can still be NumPy 1"
            yield Fault(why, pins=(_NUMPY_1,), section=Section.PIP)
        elif matters and is_a_leap and self.draft.has_moved and (faults := self._of_a_forced_leap(numpy, held)):
            yield from faults
        else:
            advice = self._how_to_hold(holding, solved) if can_hold else ""
            self.verdict.warnings.append(f"pip may put {summary}.{advice}")

    def _how_to_hold(self, holding: Solved, solved: Solved) -> str:
        frameworks = (each for each in holding.packages if self.pip.catalog.role_of(each.name) is Role.FRAMEWORK)
        as_solved = _but_numpy(solved)
        earlier = [each.label for each in frameworks if each.label not in as_solved]
        cost = f"; pip then goes back to {' and '.join(earlier)}" if earlier else ""
        return f" To hold it, repeat that pin under pip{cost}."

    def _mark_those_that_need_it(self, holding: Solved, summary: str) -> None:
        for family in {each.family for each in self.verdict.frameworks if each.name in holding.blamed}:
            self.verdict.mark_too_new(family, f"it puts {summary}")

    def _of_a_forced_leap(self, numpy: Package, held: str) -> list[Fault]:
        """Some pins ask for NumPy 2 only on a later Python. They step back, or else what it breaks moves on."""
        draft = self.draft
        lines = (entry.requirement for entry in draft.live(Section.PIP) if not entry.is_ours)
        pinned = [
            own for own in lines if own and own.exact and self.pip.catalog.role_of(own.name) is not Role.FRAMEWORK
        ]
        specs, python = (*draft.specs(Section.PIP), held), draft.target.python or ""
        earlier = PinSearch(self.pip).lowered(specs, python, pinned, self.by_conda) if draft.earlier_python else {}
        why = f"on Python {python}, {' and '.join(earlier)} would put NumPy 2 in the place of the file's own"
        pins = tuple(f"{name}=={version}" for name, version in earlier.items())
        return [Fault(why, pins=pins)] if earlier else self._faults_beside(numpy)

    def _faults_beside(self, numpy: Package) -> list[Fault]:
        others = (package for package in self.verdict.packages if package.name != _NUMPY)
        return self.judge([numpy, *others]).faults

    def _harm_of(self, numpy: Package) -> str | None:
        return next((fault.summary for fault in self._faults_beside(numpy) if _NUMPY_1 in fault.pins), None)

    def _harm_to_condas(self, numpy: Package, solved: Solved) -> str | None:
        """A compiled package of conda's that rules NumPy 2 out fails on import beside it."""
        conda, by_pip = self.parts.get(Section.CONDA), {each.name: numbers(each.version) for each in solved.packages}
        if conda is None:
            return None
        for package in conda.packages:
            stays = by_pip.get(package.name, numbers(package.version)) == numbers(package.version)
            is_compiled = re.match(r"(np\d+)?py3\d", package.build or "")
            needs = map(Requirement.parse_or_none, conda.depends.get(package.name, ()))
            if stays and is_compiled and any(n and n.name == _NUMPY and not n.accepts(numpy.version) for n in needs):
                return f"conda's {package.label} is built for NumPy 1"
        return None

    def _had_numpy_1(self) -> bool:
        """Until a move of ours."""
        draft, before = self.draft, self.draft.solved_before.get(_NUMPY)
        was_older = draft.earlier_python and pair(draft.earlier_python) < FIRST_WITH_NUMPY_2
        pins = (entry.requirement for entry in draft.document.entries if entry.name == _NUMPY)
        was_held = any(pin and pin.is_capped and major(pin.likely_version) < 2 for pin in pins)
        return draft.has_moved and bool(was_older or was_held or (before and major(before) < 2))

    def _can_have_numpy_1(self) -> bool:
        if pair(self.draft.target.python) > _LAST_WITH_NUMPY_1:
            return False
        held = self._with(_NUMPY_1)
        return bool(held.packages) and not held.conflict and self._suits_conda()

    def _suits_conda(self) -> bool:
        conda = self.parts.get(Section.CONDA)
        if not (conda and any(package.name == _NUMPY and major(package.version) >= 2 for package in conda.packages)):
            return True
        bounded = self.draft.copy()
        bounded.add(Section.CONDA, _NUMPY_1)
        return bool(self.solve_conda(bounded).packages)
