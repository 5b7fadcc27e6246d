"""One patch for all that `check` finds in a project's files."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from envdoctor.matrix.catalog import Catalog
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Finding, Remedy
from envdoctor.model.requirement import Requirement
from envdoctor.model.roles import Role
from envdoctor.model.versions import short
from envdoctor.plan.planner import PLAN_SCHEMA, Plan, Step
from envdoctor.projects.file_remedies import for_files
from envdoctor.projects.judging import DOUBTED, Examiner, Judged, overruled_readme
from envdoctor.projects.lifting import unseen_on_a_later_python
from envdoctor.projects.lock_commands import only_locks_again
from envdoctor.projects.lock_trial import LOCKED_BY, manifest_of
from envdoctor.projects.outgrown_pins import (
    from_an_address,
    is_moved_beside_an_unread_install,
    named_for_a_moved_framework,
)
from envdoctor.projects.own_code import left_to_its_authors
from envdoctor.projects.patching import Patcher, as_remedy, is_worth_a_patch
from envdoctor.projects.survey import Survey, read_part, report_of
from envdoctor.projects.weighing import failing_alike
from envdoctor.sources.project.tree import Tree, folder_of, tidy
from envdoctor.sources.project.used_names import Code

_MOST_NAMED = 8
_MOST_TRIES, _MOST_STEPS, _MOST_REFUSALS = 400, 20, 2
_OF_THE_BUILD = (Cause.CPU_ONLY_BUILD, Cause.NO_KERNEL_FOR_GPU, Cause.DRIVER_TOO_OLD)


@dataclass(frozen=True)
class ProjectPlan:
    plan: Plan
    before: dict[str, str]  # the text of each file that changes
    after: dict[str, str]
    notes: tuple[str, ...] = ()  # of the solver, on the patched files


def _step(finding: Finding, remedy: Remedy, others: Sequence[Remedy]) -> Step:
    place = f"{finding.location}: " if finding.location else ""
    alternatives = tuple(other.summary for other in others)
    return Step(**vars(remedy), reason=place + finding.summary, cause=finding.cause, alternatives=alternatives)


def _without_detours(steps: Sequence[Step], new: Step) -> list[Step]:
    """With the new one. One whose only edit it writes over is left out, but for its reason, which is of the user's text."""
    for earlier in (step for step in steps if len(step.edits) == 1):
        (first,) = earlier.edits
        if over := [edit for edit in new.edits if first.new and (edit.file, edit.old) == (first.file, first.new)]:
            edits = tuple(replace(edit, old=first.old) if edit is over[0] else edit for edit in new.edits)
            return [
                *(step for step in steps if step is not earlier),
                replace(new, edits=edits, reason=earlier.reason, cause=earlier.cause),
            ]
    return [*steps, new]


def _says_the_same(step: Step, remedy: Remedy, finding: Finding) -> bool:
    """Several ways to install may lead to one line."""
    is_of_that_line = step.reason.startswith(f"{finding.location}: ")
    return is_of_that_line and (step.summary, step.commands) == (remedy.summary, remedy.commands)


def _locking_again(finding: Finding, tree: Tree, examiner: Examiner) -> tuple[Remedy, ...]:
    """Where the patch has mended the manifest already, for the sake of another way to install."""
    path = finding.location.file if finding.location else ""
    manifest = manifest_of(path)
    if manifest is None or manifest not in tree.edited:
        return ()
    # pip passes over its sources, so what cures an image may not cure the lock.
    alone = Survey.of(read_part(manifest, examiner, tree), examiner)
    if any((each.cause, each.subject) == (finding.cause, finding.subject) for _, each in _faults(alone)):
        return ()
    command = f"{LOCKED_BY[os.path.basename(path)]} lock"
    return (Remedy(f"After the patch, run `{command}` in its folder, and check again", commands=(command,)),)


def _manifests_to_patch(survey: Survey, patcher: Patcher) -> Iterator[str]:
    """Of lock files whose tool has no command for the change, as where each extra has an index of its own."""
    for judged, finding in _faults(survey):
        manifest = manifest_of(finding.location.file) if finding.location else None
        if manifest and survey.part.tree.is_file(manifest):
            advice = for_files(finding, judged, None, patcher.examiner.matrix).remedies
            yield from [manifest] if advice and only_locks_again(advice[0]) else []


def _faults(survey: Survey, also: Collection[str] = ()) -> list[tuple[Judged, Finding]]:
    """`also` has the labels of setups that count though they do not decide."""
    setups = [*survey.deciding, *(each for each in survey.setups if each.label in also)]
    faults = [(each, finding) for each in setups for finding in each.report.findings]
    return sorted((each for each in faults if each[1].severity != "info"), key=lambda each: _urgency(each[1]))


def _of_other_solutions(survey: Survey, examiner: Examiner) -> Iterator[tuple[Judged, Finding]]:
    """The solver shows one solution, and an installer may find another. So a patched file gets the predicted caps too."""
    if examiner.resolver and survey.part.tree.edited:
        predicted = _faults(Survey.of(survey.part, replace(examiner, resolver=None)))
        yield from (each for each in predicted if each[1].cause is Cause.PACKAGE_MISMATCH)


def _urgency(finding: Finding) -> tuple[bool, bool, bool]:
    """Another build goes before its helpers, which it may not need."""
    is_of_a_helper = finding.cause is Cause.PACKAGE_MISMATCH and finding.severity != "error"
    return finding.severity != "error", finding.cause is not Cause.PTX_JIT_ONLY, is_of_a_helper


def _is_moot(finding: Finding, judged: Judged, catalog: Catalog) -> bool:
    """A helper is not worth holding for a release that has to go, and the cap would stand in the way of the next."""
    if finding.severity == "error" or finding.cause is not Cause.PACKAGE_MISMATCH or not finding.evidence:
        return False
    held = judged.contents.held.get(finding.evidence[0].what)
    faults = (each for each in judged.report.findings if each.severity != "info" and each.cause in _OF_THE_BUILD)
    changes = (
        each.remedies[0].change
        for each in faults
        if held and each.remedies and each.subject == catalog.family(held.package.name)
    )
    return any(_leaves(change, held.package.version) for change in changes if held and change and change.install)


def _leaves(change: Change, version: str | None) -> bool:
    pin = Requirement.parse_or_none(change.install[0])
    takes_the_newest = pin and change.kind == "conda" and not pin.series
    return bool(takes_the_newest or (pin and pin.exact and short(pin.exact) != short(version)))


def _excused(before: Sequence[Survey], after: Sequence[Survey]) -> list[str]:
    """What no longer counts once another framework has the GPU, though no step cures it."""
    was = {(f.cause, f.subject): f.severity for survey in before for _, f in reversed(_faults(survey))}
    left = (finding for survey in after for each in survey.deciding for finding in each.report.findings)
    softer = (
        each for each in left if each.severity not in ("error", was.get((each.cause, each.subject), each.severity))
    )
    excused = (each.summary for each in softer if each.severity == "info" or each.cause is Cause.CPU_ONLY_BUILD)
    return [f"The patch does not cure this: {summary}." for summary in dict.fromkeys(excused)]


def _unjudged(after: Sequence[Survey], edited: Mapping[str, str]) -> list[str]:
    """A patch may have stranded what nothing here can judge."""
    gaps = (gap for survey in after for each in survey.deciding for gap in each.report.not_checked)
    return [f"Not checked: {what}: {why}" for what, why in dict.fromkeys((gap.what, gap.why) for gap in gaps) if edited]


def _pins(surveys: Sequence[Survey], catalog: Catalog) -> dict[tuple[str, str], str]:
    """The series of a framework that each file pins."""
    held = (each for survey in surveys for judged in survey.setups for each in judged.contents.held.values())
    pinned = (each for each in held if each.line and each.is_pinned and each.package.version)
    return {
        (catalog.family(each.package.name), each.word.place.file): short(each.package.version)
        for each in pinned
        if catalog.role_of(each.package.name) is Role.FRAMEWORK
    }


def _left_behind(before: Sequence[Survey], after: Sequence[Survey], catalog: Catalog) -> list[str]:
    """Files that agreed on a release, and that a project may well install one after the other."""
    was, now = _pins(before, catalog), _pins(after, catalog)
    moved = {(name, old) for (name, file), old in was.items() if now.get((name, file), old) != old}
    return [
        f"{file} still pins {name} {version}. Installed after a patched file, it brings that release back."
        for (name, file), version in now.items()
        if (name, version) in moved
    ]


def _left_to_do(path: str, before: Survey, after: Survey, catalog: Catalog) -> Iterator[str]:
    code = Code(tidy(path) if os.path.isdir(path) else folder_of(path))
    unmoved = {each.label: each.report.facts.packages for each in before.deciding}
    patched = {each.label for each in after.deciding if unmoved.get(each.label) != each.report.facts.packages}
    was, now = ([each.report.facts for each in survey.deciding if each.label in patched] for survey in (before, after))
    yield from left_to_its_authors(code, was, now, catalog)
    yield from (note for each in after.deciding for note in overruled_readme(each.reading, each.contents))


def _unseen(before: Survey, after: Survey, examiner: Examiner) -> Iterator[str]:
    earlier, matrix = {each.label: each for each in before.deciding}, examiner.matrix
    for each in (each for each in after.deciding if each.label in earlier):
        if names := from_an_address(earlier[each.label], each, matrix.catalog):
            yield f"Not checked: whether the new release is admitted by what comes from an address: {', '.join(names[:_MOST_NAMED])}."
        if is_moved_beside_an_unread_install(earlier[each.label], each):
            yield f"Not checked: whether the new release goes with the folder that {each.label} installs."
        if examiner.resolver:
            continue
        if names := unseen_on_a_later_python(earlier[each.label], each, matrix):
            listed = ", ".join(names[:_MOST_NAMED]) + (" and more" if names[_MOST_NAMED:] else "")
            yield f"Not checked: whether the pins of {listed} have wheels for Python {short(each.contents.python)}; --resolve moves those that have none."
        if names := named_for_a_moved_framework(earlier[each.label], each, matrix):
            yield f"Not checked: whether the pinned {', '.join(names[:_MOST_NAMED])} can be imported beside the new release; --resolve reads their code."


def _patch_part(path: str, tree: Tree, patcher: Patcher, steps: list[Step]) -> Survey:
    """Adds the steps that cure it, one finding at a time, since one edit may cure several."""
    examiner, tried, alike = patcher.examiner, set(), set[str]()
    while True:
        survey = Survey.of(read_part(path, examiner, tree), examiner)
        patcher.neighbours = survey.setups
        alike |= {each.label for each in failing_alike(survey.deciding, survey.setups)}
        for judged, finding in chain(_faults(survey, alike), _of_other_solutions(survey, examiner)):
            key = (judged.label, finding.cause, finding.subject)
            if key in tried or not is_worth_a_patch(finding, judged) or len(steps) >= _MOST_STEPS:
                continue
            if _is_moot(finding, judged, examiner.matrix.catalog):
                continue
            tried.add(key)
            if patched := patcher.cure(judged, finding, tree):
                remedy, *others = for_files(finding, judged, as_remedy(patched, tree), examiner.matrix).remedies
                steps[:] = _without_detours(steps, _step(finding, remedy, others))
                tree = patched.tree
                break
        else:
            return survey


def plan_for(paths: Sequence[str], examiner: Examiner) -> ProjectPlan:
    patcher, steps, edited, after = Patcher(examiner, _MOST_TRIES), list[Step](), dict[str, str](), []
    before = [Survey.of(read_part(path, examiner), examiner) for path in paths]
    for path, survey in zip(paths, before, strict=True):
        after.append(_patch_part(path, survey.part.tree.with_edits(edited), patcher, steps))
        edited.update(after[-1].part.tree.edited)
        for manifest in dict.fromkeys(_manifests_to_patch(after[-1], patcher)):
            edited.update(_patch_part(manifest, survey.part.tree.with_edits(edited), patcher, steps).part.tree.edited)
    remaining = []
    for tree, (judged, finding) in ((each.part.tree, fault) for each in after for fault in _faults(each)):
        again = _locking_again(finding, tree.with_edits(edited), examiner)
        is_said = again and any(step.summary == again[0].summary for step in steps)
        if is_said or _is_moot(finding, judged, examiner.matrix.catalog):
            continue
        remedies = again or patcher.advice(judged, finding)
        if not remedies:
            remaining.append(finding.summary)
        elif not any(_says_the_same(step, remedies[0], finding) for step in steps):
            steps.append(_step(finding, remedies[0], remedies[1:]))
    patched = report_of(after, examiner)
    was, will_be = report_of(before, examiner).verdict, patched.verdict
    unseen = list(dict.fromkeys(note for each in zip(before, after, strict=True) for note in _unseen(*each, examiner)))
    is_doubted = edited and any(gap.why == DOUBTED for gap in patched.not_checked)
    will_be = "unknown" if (unseen or is_doubted) and will_be != "error" else will_be
    plan = Plan(PLAN_SCHEMA, examiner.matrix.version, was, will_be)
    originals = {file: text for survey in before for file, text in survey.part.tree.as_read.items() if file in edited}
    plan = replace(plan, steps=tuple(dict.fromkeys(steps)), remaining=tuple(dict.fromkeys(remaining)))
    notes = patched.notes if examiner.resolver else ()
    unsaid = {
        what: why for (_, what), why in patcher.refusals.items() if not any(why in step.summary for step in steps)
    }
    withheld = list(unsaid.items())[:_MOST_REFUSALS] if will_be == "error" else []
    refusals = (f"Not offered: {what}. Why: {why}" for what, why in withheld)
    parts = zip(paths, before, after, strict=True)
    of_the_code = (note for part in parts for note in _left_to_do(*part, examiner.matrix.catalog))
    return ProjectPlan(
        plan,
        originals,
        edited,
        (
            *dict.fromkeys(of_the_code if edited else ()),
            *_excused(before, after),
            *_left_behind(before, after, examiner.matrix.catalog),
            *_unjudged(after, edited),
            *unseen,
            *notes,
            *refusals,
        ),
    )
