"""The nearest other releases of some pins with which a file's pip packages resolve."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from envdoctor.envfile.pip_solver import MOST_ROUNDS, PipSolver
from envdoctor.envfile.solving import Solved
from envdoctor.envfile.uv import Answer, line_of
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import major, public
from envdoctor.sources.declared import pip_requirement

_MOST_LOWERED = 3


@dataclass
class PinSearch:
    pip: PipSolver

    def lifted(
        self,
        specs: Sequence[str],
        python: str,
        movable: Collection[str],
        earlier_python: str | None,
        may_need_old_pip: bool = False,
    ) -> Mapping[str, str]:
        """The lowest later releases of some pins with which all resolve. Empty if there are none."""
        loose, answer = self._lifting(specs, python, movable, earlier_python, may_need_old_pip)
        versions = answer.versions
        return {
            pin.name: versions[pin.name]
            for pin in loose
            if pin.name in versions and not pin.accepts(versions[pin.name])
        }

    def lowered(
        self, specs: Sequence[str], python: str, movable: Collection[Requirement], from_conda: Sequence[Package]
    ) -> dict[str, str]:
        """The latest earlier releases of a few pins with which all resolve. Empty if there are none."""
        loose: dict[str, str] = {}
        while len(loose) <= _MOST_LOWERED:
            solved = self.pip.solve([loose.get(name_of(spec), spec) for spec in specs], python, from_conda, None)
            if solved.packages:
                return {each.name: each.version or "" for each in solved.packages if each.name in loose}
            blamed = [pin for pin in movable if pin.name in solved.blamed and pin.name not in loose]
            if not blamed:
                break
            loose |= {pin.name: line_of(pin, f">={major(pin.exact)},<{pin.exact}") for pin in blamed}
        return {}

    def past_a_conflict(self, specs: Sequence[str], python: str, from_conda: Sequence[Package] = ()) -> dict[str, str]:
        """The nearest later wheel of a pinned source release, where what that asks for rules out another line."""
        askers = self.pip.solve(specs, python, from_conda, None).askers
        pins = (own for own in map(pip_requirement, specs) if own and own.exact and own.name in askers)
        for pin in pins:
            others = [spec for spec in specs if name_of(spec) != pin.name]
            for version in self.pip.later_series(pin.name, public(pin.exact), python):
                solved = self.pip.solve([*others, line_of(pin, f"=={version}")], python, from_conda, None)
                if solved.packages and not solved.conflict:
                    return {pin.name: version}
        return {}

    def dead_end(
        self, specs: Sequence[str], python: str, movable: Collection[str], earlier_python: str | None
    ) -> Solved | None:
        """What is still in the way once those pins have given way."""
        loose, answer = self._lifting(specs, python, movable, earlier_python)
        past_their_cap = {pin.name for pin in loose if not pin.series}  # by a floor that the file never had
        return (
            answer.solved
            if answer.solved.status == "unsolvable" and not past_their_cap & answer.solved.blamed
            else None
        )

    def _lifting(
        self,
        specs: Sequence[str],
        python: str,
        movable: Collection[str],
        earlier_python: str | None,
        may_need_old_pip: bool = False,
    ) -> tuple[list[Requirement], Answer]:
        question, _, unreached = self.pip.question_for(specs, python, ())
        pins = [each for each in map(Requirement.parse, question.wanted) if each.is_capped]
        loose: set[str] = set()
        for _ in range(MOST_ROUNDS):
            lines = (line_of(pin, f">={public(pin.likely_version)}" if pin.name in loose else None) for pin in pins)
            question = replace(question, wanted=tuple(lines), flags=("--resolution", "lowest-direct"))
            question, answer = self.pip.leaving_out_sources(question, unreached, earlier_python, loose)
            if answer.solved.status == "solved":
                break
            unread = answer.with_old_metadata if may_need_old_pip else set()
            if gone := (self.pip.absent(question, answer) | unread) - question.without:
                question = replace(question, without=question.without | gone)  # no lift cures that, or none is needed
                continue
            blamed = (answer.solved.blamed & {*movable}) - loose
            if not blamed:
                break
            loose |= blamed
            question = replace(question, without=question.without - (blamed & question.pinned_sources.keys()))
        return [pin for pin in pins if pin.name in loose], answer
