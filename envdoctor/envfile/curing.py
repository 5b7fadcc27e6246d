"""Small cures, one after another, until a draft has no fault or one that needs another build."""

from __future__ import annotations

from dataclasses import dataclass

from envdoctor.envfile import cures, exports
from envdoctor.envfile.assess import Assessor
from envdoctor.envfile.assessment import Assessment
from envdoctor.envfile.build_order import build_afterwards
from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault
from envdoctor.envfile.leftovers import is_part_of_cuda
from envdoctor.envfile.unsolved_conda import NOT_ON_FORGE
from envdoctor.files import JobError
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.requirement import name_of
from envdoctor.model.roles import Role

_MAX_CURES = 24
PARTIAL_MIRROR = "(If your channel is a partial mirror, --no-verify leaves the solver out.)"


def is_condas(reason: str) -> bool:
    return "does not solve" in reason and "(uv:" not in reason


def hint(reason: str) -> str:
    return f" {PARTIAL_MIRROR}" if is_condas(reason) or reason.startswith(NOT_ON_FORGE) else ""


class Rejected(Exception):
    def __init__(self, fault: Fault, assessment: Assessment | None = None) -> None:
        super().__init__(fault.summary)
        self.fault, self.assessment = fault, assessment


@dataclass
class Curing:
    assessor: Assessor

    @property
    def _catalog(self) -> Catalog:
        return self.assessor.catalog

    def cured(self, draft: Draft, cured: list[str]) -> Assessment:
        """Changes the draft, and adds what was wrong with it to the list."""
        for _ in range(_MAX_CURES):
            if draft.is_yaml and draft.is_changed and draft.live(Section.PIP) and not draft.named("pip", Section.CONDA):
                draft.add(Section.CONDA, "pip", "" if draft.is_new else "for the pip packages")
            assessment = self.assessor.assess(draft)
            if exports.free_unseen_pins(draft, assessment, self.assessor.matrix):
                continue
            fault = self._first_fault(assessment, draft)
            self._give_up_in_time(assessment)
            if fault is None and (
                reasons := build_afterwards(draft, assessment, self.assessor.snapshot, self._catalog)
            ):
                cured += reasons
                continue
            if fault is None and cures.loosen_for_a_later_python(draft, assessment, self._catalog):
                continue
            if fault is None:
                return assessment
            before = draft.live()
            if fault.has_small_cure and cures.cure(draft, fault, assessment, self._catalog):
                alike = (each for each in assessment.verdict.faults if each.stands_alone and each is not fault)
                more = [
                    each for each in alike if fault.stands_alone and cures.cure(draft, each, assessment, self._catalog)
                ]
                cured += [each.summary for each in (fault, *more)]
            elif fault.has_small_cure or fault in assessment.verdict.faults:
                raise Rejected(fault, assessment)
            elif not cures.loosen(draft, assessment, self.assessor):
                raise Rejected(cures.with_its_dead_end(fault, draft, assessment, self.assessor), assessment)
            elif not draft.has_moved:
                cured.append(cures.why_loosened(before, draft))
        raise Rejected(Fault("the solver found no end to the pins that must move"))

    def _give_up_in_time(self, assessment: Assessment) -> None:
        conda = assessment.parts.get(Section.CONDA)
        if conda and conda.status == "unsolvable" and self.assessor.conda.has_failed_long:
            reason = f"it does not solve ({conda.detail})"
            raise JobError(f"{reason}. Minutes of looser pins did not cure that, so nothing was written.{hint(reason)}")

    def _first_fault(self, assessment: Assessment, draft: Draft) -> Fault | None:
        """One that needs another build goes first, as that would undo a smaller cure. But an extra brings a CUDA."""
        if self._lacks_an_open_line(assessment, draft):
            return Fault(f"it does not solve ({assessment.parts[Section.CONDA].detail})")
        faults = sorted(assessment.verdict.faults, key=lambda fault: (not fault.with_extras, fault.framework is None))
        if not assessment.unsolvable or (faults and faults[0].framework and not draft.has_moved):
            return next(iter(faults), None)
        solved = assessment.unsolvable[1]
        if in_the_way := next((each for each in faults if solved.blamed & {*map(name_of, each.pins)}), None):
            return in_the_way
        profiles = filter(None, map(self._catalog.identify, sorted(solved.blamed)))
        blamed = (p.identity.built_on if p.role is Role.COMPANION else p.name for p in profiles)
        frameworks = (name for name in blamed if self._catalog.role_of(name or "") is Role.FRAMEWORK)
        return Fault(f"it does not solve ({solved.detail})", next(frameworks, None))

    def _lacks_an_open_line(self, assessment: Assessment, draft: Draft) -> bool:
        """No other framework cures that conda's channels have no such package."""
        conda = assessment.parts.get(Section.CONDA)
        lacking = conda.withdrawn if conda and conda.status == "unsolvable" else frozenset()
        lines = (entry for entry in draft.live(Section.CONDA) if entry.name in lacking and not entry.is_ours)
        others = (entry for entry in lines if not (self._catalog.identify(entry.name) or is_part_of_cuda(entry.name)))
        return any(
            entry.requirement and not (entry.requirement.is_capped or entry.requirement.build) for entry in others
        )
