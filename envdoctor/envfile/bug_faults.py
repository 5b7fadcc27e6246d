"""Whether a known bug calls for a change to a file, and which line gives way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.rows import KnownBug
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Finding
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.versions import numbers, pair
from envdoctor.rules.case import Case


def _holds_at_or_above(line: Requirement, version: str) -> bool:
    """By a pin, or by its floor; so no cap below that version may go on it."""
    return bool(line.series) or numbers(dict(line.clauses).get(">=")) >= numbers(version)


@dataclass
class BugFaults:
    case: Case
    draft: Draft

    def fault_of(self, finding: Finding, bug: KnownBug, framework: PackageProfile | None) -> Fault | None:
        """A helper that has drifted is held back. One that the file pins stays, unless we moved its framework."""
        pins = tuple(pin for pin in bug.pins if self.case.catalog.role_of(name_of(pin)) is not Role.FRAMEWORK)
        is_their_choice = bug.without and (not bug.beside or any(map(self.draft.named, bug.beside)))
        has_drifted = self.draft.has_moved or not (is_their_choice or any(map(self._is_pinned_beyond, pins)))
        if self.draft.has_moved and bug.fixed_in and not self.case.catalog.identify(bug.package or ""):
            pins = (f"{bug.package}=={bug.fixed_in}",)  # the helper was already held back if it could be
        if finding.severity == "error" and (held := self._held_for_their_pin(finding, bug, pins)):
            return held
        if framework and (held_back := self._of_a_framework_too_new(finding, bug, framework)):
            return held_back
        lacks_the_card = bug.cause in (Cause.TOOLKIT_LACKS_ARCH, Cause.NO_KERNEL_FOR_GPU)
        must_move = lacks_the_card or (has_drifted and bug.cause is Cause.PACKAGE_MISMATCH)
        if finding.severity == "error" or (pins and must_move):
            return Fault(finding.summary, framework.name if framework and not pins else None, pins)
        return None

    def _of_a_framework_too_new(self, finding: Finding, bug: KnownBug, framework: PackageProfile) -> Fault | None:
        """One of the file's lines fails beside it and has no cure of its own, so a framework with no pin steps back."""
        since = re.fullmatch(r">=(\d+\.[\d.]+)", bug.versions or "")  # but not by a major release
        is_named = bug.beside and all(map(self.draft.named, bug.beside))
        if not (since and is_named and bug.cause is Cause.PACKAGE_MISMATCH) or bug.pins or self.draft.is_export:
            return None
        theirs = (
            Requirement.parse_or_none(each.was or each.spec)
            for each in self.draft.named(framework.name)
            if each.line is not None
        )
        if any(own and _holds_at_or_above(own, since[1]) for own in theirs):
            return None
        if not self.draft.has_moved:
            return Fault(finding.summary, pins=(f"{framework.name}<{since[1]}",))
        before = self.draft.frameworks_before.get(framework.name)
        had_to_rise = before and numbers(before) < numbers(since[1])
        return None if had_to_rise else Fault(finding.summary, framework.name)

    def _held_for_their_pin(self, finding: Finding, bug: KnownBug, pins: Sequence[str]) -> Fault | None:
        """What the file leaves open gives way before what it pins."""
        package = self.case.snapshot.package(bug.package or "")
        since = re.fullmatch(r">=([\d.]+)", bug.versions or "")
        if not (package and since and any(map(self.draft.pin_against, pins))):
            return None
        lines = (entry.requirement for entry in self.draft.named(package.name) if entry.requirement)
        if any(_holds_at_or_above(own, since[1]) for own in lines):
            return None
        return Fault(finding.summary, pins=(f"{package.name}<{since[1]}",))

    def _is_pinned_beyond(self, pin: str) -> bool:
        ours = Requirement.parse(pin)
        theirs = (entry.requirement.series for entry in self.draft.named(ours.name) if entry.requirement)
        beyond = (series for series in theirs if series and not ours.accepts(series))
        return any(not ours.exact or pair(series) != pair(ours.exact) for series in beyond)  # a patch does no harm
