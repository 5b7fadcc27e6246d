"""The smallest edit that cures a finding, found by judging the edited text again."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from envdoctor.choose.compatibility import Code, Fit, worst_fit
from envdoctor.files import InputError
from envdoctor.installers import shells
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import is_nvidias
from envdoctor.matrix.package_rows import Pairing
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Finding, Remedy
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import LACKS_INDEX
from envdoctor.model.versions import pair, public, short
from envdoctor.projects.conda_repair import repaired
from envdoctor.projects.contradictions import contradicted
from envdoctor.projects.cures import Cures
from envdoctor.projects.judging import NO_SOLUTION, Examiner, Judged
from envdoctor.projects.lifting import follow_python, lift_pins
from envdoctor.projects.lock_commands import by_its_tool
from envdoctor.projects.own_pins import brings_a_second_cuda
from envdoctor.projects.rewriting import Rewriting, edits_between
from envdoctor.projects.weighing import has_gpu_code
from envdoctor.sources.project.kinds import Kind, kind_by_name
from envdoctor.sources.project.markers import admitted_pythons
from envdoctor.sources.project.steps import CondaInstall, Locked
from envdoctor.sources.project.tree import Tree, is_inside

_MOST_FOLLOW_UPS, _MOST_HALF_CURES = 2, 3
_INSTALLS = ("pip", "conda")


@dataclass(frozen=True)
class Patched:
    summaries: tuple[str, ...]
    tree: Tree
    judged: Judged


def _key(finding: Finding) -> tuple[Cause, str | None]:
    return finding.cause, finding.subject


def _new_faults(before: Judged, after: Judged, cured: Finding) -> list[Finding]:
    known = {_key(each) for each in before.report.findings if _is_fault(each) and each is not cured}
    return [each for each in after.report.findings if _is_fault(each) and _key(each) not in known - {_key(cured)}]


def _is_fault(finding: Finding) -> bool:
    """A slow start is no cure either, nor is a release that may have no wheel for that Python or on those indexes."""
    is_no_cure = finding.cause in (Cause.PTX_JIT_ONLY, Cause.PLATFORM_UNSUPPORTED) or finding.subject == LACKS_INDEX
    return finding.severity == "error" or is_no_cure


def _lacks_a_wheel(each: Judged) -> bool:
    return any(finding.cause is Cause.PLATFORM_UNSUPPORTED for finding in each.report.findings)


def _has_new_bug(before: Judged, after: Judged) -> bool:
    known = {each.summary for each in before.report.findings}
    return any(each.cause is Cause.KNOWN_BUG and each.summary not in known for each in after.report.findings)


def _on_which_python(before: Judged, after: Judged) -> str:
    """Where the new release has no wheel for one that the files admit, or that the old pins suggest."""
    old, new = before.contents.python, after.contents.python
    if before.setup.pythons != after.setup.pythons:
        return f", which needs Python {admitted_pythons(after.setup.pythons)[0]} or later"
    return f" (with Python {short(new)})" if new and old != new and not after.contents.python_from else ""


def _as_made(summary: str, after: Judged, finding: Finding) -> str:
    """An edit may leave a line open, and so lead to another release than the one that the rules chose."""
    held = after.contents.held.get(finding.subject or "")
    named = re.search(rf"(?<=nstall {re.escape(finding.subject or '')}) (\d[\d.]*\d)", summary)
    is_other = held and named and not held.is_pinned and public(held.package.version) != named[1]
    return summary.replace(named[0], "", 1) if named and is_other else summary


def _may_need_porting(before: Judged, after: Judged) -> str:
    frameworks = filter(None, (each.compilation.framework for each in after.contents.built))
    releases = ([each.report.facts.package(name) for each in (before, after)] for name in frameworks)
    has_moved = any(old and new and short(old.version) != short(new.version) for old, new in releases)
    return " (the source of what is compiled against it may need porting)" if has_moved else ""


def _new_interfaces(before: Judged, after: Judged, matrix: Matrix) -> Iterator[str]:
    for package in after.report.facts.packages:
        profile, old = matrix.catalog.identify(package.name), before.report.facts.package(package.family)
        if loss := profile and old and profile.break_between(old.version, package.version):
            yield f" (with {package.label}, {loss})"


def _loses_ground(before: Judged, after: Judged, finding: Finding, matrix: Matrix) -> bool:
    """Whether a slow start would cost the framework's release, or a follower fall back while its framework moves on."""

    def direction(name: str | None) -> int:
        old, new = (each.report.facts.package(name or "") for each in (before, after))
        was, now = (pair(each.version) if each and each.version else None for each in (old, new))
        return (now > was) - (now < was) if was and now else 0

    profile = matrix.catalog.identify(finding.subject or "")
    is_only_slow = finding.cause is Cause.PTX_JIT_ONLY and profile and not profile.packaging.self_contained
    if is_only_slow and direction(finding.subject):
        return True
    followers = matrix.catalog.profiles_of(after.report.facts.packages)
    return any(direction(p.name) < 0 < direction(p.identity.built_on) for p in followers if p.role is Role.SPECIALIST)


def _conflicts(each: Judged) -> list[Finding]:
    return [finding for finding in each.report.findings if finding.cause is Cause.PACKAGE_CONFLICT]


def _doubts(each: Judged) -> int:
    return sum(gap.blocks_verdict for gap in each.report.not_checked)


def _objection(before: Judged, after: Judged) -> str | None:
    conflicts = _conflicts(after)
    if unsolved := [each for each in conflicts if each.subject == NO_SOLUTION]:
        return unsolved[0].evidence[0].value
    if len(conflicts) > len(_conflicts(before)):
        return conflicts[-1].summary
    known = {_key(each) for each in before.report.findings if each.severity == "error"}
    if errors := [each for each in after.report.findings if each.severity == "error" and _key(each) not in known]:
        return errors[0].summary
    gaps = [gap for gap in after.report.not_checked if gap.blocks_verdict]
    return gaps[-1].why if len(gaps) > _doubts(before) else None


@dataclass
class Patcher:
    examiner: Examiner
    tries_left: int
    refusals: dict[str, str] = field(default_factory=dict)  # why the solver would not take a patch, by its summary

    def cure(self, judged: Judged, finding: Finding, tree: Tree, depth: int = 0) -> Patched | None:
        """The first edit with no drawback, or else the first that brings no new error."""
        acceptable, half_cures = [], []
        for patched in self._tried(judged, finding, tree):
            if _new_faults(judged, patched.judged, finding):
                half_cures.append(patched)
            elif _has_new_bug(judged, patched.judged):
                acceptable.append(patched)
            elif installable := self._installable(judged, patched, depth):
                return installable
        half_cures.sort(key=lambda each: _lacks_a_wheel(each.judged))
        for patched in half_cures[:_MOST_HALF_CURES] if depth < _MOST_FOLLOW_UPS and not acceptable else ():
            whole = self._followed_up(judged, finding, patched, depth)
            if whole and _has_new_bug(judged, whole.judged):
                acceptable.append(whole)
            elif whole and (installable := self._installable(judged, whole, depth)):
                return installable
        return next(filter(None, (self._installable(judged, patched, depth) for patched in acceptable)), None)

    def _installable(self, before: Judged, patched: Patched, depth: int) -> Patched | None:
        """Asked only of a whole patch. Where a solver is asked, no fault may stay, as one can hide another."""
        if depth:
            return patched
        matrix, catalog = self.examiner.matrix, self.examiner.matrix.catalog
        patched = self._on_its_python(before, patched)
        if contradicted(patched.judged, matrix) - contradicted(before, matrix):
            return None
        if self.examiner.resolver is None:
            return patched
        after = self.judged_again(before, patched.tree, with_solver=True)
        rewriting = Rewriting(patched.tree)
        if after and (raised := lift_pins(after, self.examiner.resolver(after.report.facts), rewriting, catalog)):
            summaries = (*patched.summaries, f"Move on to {', '.join(raised)}, as the solver then demands")
            patched = replace(patched, summaries=summaries, tree=patched.tree.with_edits(rewriting.texts))
            after = self.judged_again(before, patched.tree, with_solver=True)
        if objection := _objection(before, after) if after else "the patched files cannot be read":
            self.refusals.setdefault(patched.summaries[0], objection)
        return None if objection else patched

    def _on_its_python(self, before: Judged, patched: Patched) -> Patched:
        rewriting = Rewriting(patched.tree)
        moved = follow_python(before, patched.judged, rewriting, self.examiner.matrix)
        tree = patched.tree.with_edits(rewriting.texts)
        after = self.judged_again(patched.judged, tree) if moved else None
        if after is None or after.report.count("error") > patched.judged.report.count("error"):
            return patched
        return Patched((*patched.summaries, f"Take {', '.join(moved)}, with wheels for that Python"), tree, after)

    def _followed_up(self, judged: Judged, finding: Finding, patched: Patched, depth: int) -> Patched | None:
        """One change can call for another, as a new image does for a new framework."""
        for _ in range(_MOST_HALF_CURES):
            faults = _new_faults(judged, patched.judged, finding)
            if not faults:
                return patched
            further = self.cure(patched.judged, faults[0], patched.tree, depth + 1)
            if further is None:
                return None
            patched = replace(further, summaries=(*patched.summaries, *further.summaries))
        return None

    def _texts(self, judged: Judged, finding: Finding, tree: Tree) -> Iterator[tuple[str, dict[str, str]]]:
        for summary, rewrite in Cures(judged, finding, self.examiner.matrix, self.examiner.may_use_own_indexes):
            rewriting = Rewriting(tree)
            if rewrite(rewriting) and rewriting.texts:
                yield summary, rewriting.texts
        path = finding.location.file if finding.location else ""
        is_condas = any(isinstance(step, CondaInstall) and step.place.file == path for step in judged.setup.steps)
        if is_condas and path.endswith((".yml", ".yaml")) and is_inside(path, tree.root) and self.tries_left > 0:
            text = repaired(path, tree, judged.report.facts, self.examiner.matrix)
            yield from [("Take the nearest builds that suit this machine", {path: text})] if text else []

    def _tried(self, judged: Judged, finding: Finding, tree: Tree) -> Iterator[Patched]:
        """The edits after which the finding is gone."""
        seen = []
        for summary, texts in self._texts(judged, finding, tree) if self.tries_left > 0 else ():
            if texts in seen or self.tries_left <= 0:
                continue
            seen.append(texts)
            self.tries_left -= 1
            after = self.judged_again(judged, edited := tree.with_edits(texts))
            is_sound = after and _doubts(after) <= _doubts(judged) and has_gpu_code(after)
            is_sound = is_sound and after and not _loses_ground(judged, after, finding, self.examiner.matrix)
            if after and is_sound and all(_key(each) != _key(finding) for each in after.report.findings):
                cautions = _on_which_python(judged, after) + _may_need_porting(judged, after)
                cautions += "".join(_new_interfaces(judged, after, self.examiner.matrix))
                if judged.reading.is_cloned and any(kind_by_name(file) is not Kind.DOCKERFILE for file in texts):
                    cautions += " (the image clones the project: push the patch, or COPY the patched files in)"
                yield Patched((_as_made(summary.removeprefix("Or, "), after, finding) + cautions,), edited, after)

    def judged_again(self, judged: Judged, tree: Tree, with_solver: bool = False) -> Judged | None:
        examiner = replace(self.examiner, python=judged.contents.python)
        examiner = examiner if with_solver else replace(examiner, resolver=None)
        try:
            reading = examiner.read(judged.reading.found, tree)
        except InputError:
            return None
        setups = (setup for setup in reading.setups if setup.variant == judged.setup.variant)
        return next(
            (each for setup in setups for each in examiner.judge(reading, setup) if each.number == judged.number), None
        )


def as_remedy(patched: Patched, before: Tree) -> Remedy:
    # Of two edits of one thing, the later stands.
    first, *others = {tuple(summary.split()[:2]): summary for summary in patched.summaries}.values()
    summary = ", and ".join([first[:1].upper() + first[1:], *(each[:1].lower() + each[1:] for each in others)])
    return Remedy(summary, "opt-in", edits=tuple(edits_between(before, patched.tree.edited)))


def is_worth_a_patch(finding: Finding, judged: Judged) -> bool:
    return finding.severity != "info" and finding.location is not None and not judged.has_alternative


def for_files(finding: Finding, judged: Judged, patch: Remedy | None, matrix: Matrix) -> Finding:
    """Its remedies as they bear on files: there is no environment yet to install into."""
    locks = (held.step for held in judged.contents.held.values() if isinstance(held.step, Locked))
    lock = next((step for step in locks if _is_in(finding, step)), None)
    remedies = [patch] if patch else []
    for remedy in finding.remedies:
        change = remedy.change
        is_slow_anyway = finding.cause is Cause.PTX_JIT_ONLY and not (change and _runs_natively(change, judged, matrix))
        if change and ((is_slow_anyway and not lock) or _replaces_a_frameworks_wheel(change, judged)):
            continue
        pins = filter(None, map(Requirement.parse_or_none, change.install if change else ()))
        if any(brings_a_second_cuda(pin, judged, matrix.catalog) for pin in pins):
            remedy, change = (
                Remedy(f"The {finding.subject} that would do is for another CUDA; give it an environment of its own"),
                None,
            )
        if change and not patch:
            remedy = replace(remedy, summary=remedy.summary + _must_follow(change, judged, matrix))
        if change and change.kind in _INSTALLS and lock:
            remedies.append(by_its_tool(remedy, lock, judged.report.facts, matrix))
        elif change and change.kind in _INSTALLS and not patch:
            wanted = " ".join(filter(None, (*change.install, change.index and f"from {change.index}")))
            summary = f"{remedy.summary} ({wanted.replace('===', '==')})" if wanted else remedy.summary
            remedies.append(_installed_first(remedy, change, judged) if change.index else Remedy(summary))
        elif not patch and not (change and change.kind in _INSTALLS) or remedy.administrator:
            remedies.append(replace(remedy, safety="manual", change=None))
    is_compiled = any(each.compilation.what == finding.subject for each in judged.contents.built)
    if is_compiled and not patch and finding.cause in (Cause.NO_KERNEL_FOR_GPU, Cause.PTX_JIT_ONLY):
        remedies = [Remedy("Add this card's compute capability to that list, with an nvcc that knows it")]
    if not remedies and finding.cause is Cause.CPU_ONLY_BUILD:
        remedies.append(
            Remedy("The matrix lists no GPU build that runs on this driver; update the driver, and ask again")
        )
    return replace(finding, remedies=tuple(remedies))


def _installed_first(remedy: Remedy, change: Change, judged: Judged) -> Remedy:
    """No edit could name that index. pip keeps a build that is there, if the files admit its release."""
    pins = [pin.replace("===", "==") for pin in change.install]
    command = ["pip", "install", *pins, "--extra-index-url", change.index or ""]
    return Remedy(
        f"{remedy.summary}: before the project, whose lines must admit that release",
        commands=(shells.join(command, shells.shell_of(judged.report.facts)),),
    )


def _runs_natively(change: Change, judged: Judged, matrix: Matrix) -> bool:
    facts, pins = judged.report.facts, filter(None, map(Requirement.parse_or_none, change.install[:1]))
    builds = (build for pin in pins for build in matrix.catalog.candidates(pin, InstallTarget(facts.platform)))
    return any(worst_fit(Code.of(build), facts.visible_gpus, facts, matrix) is Fit.NATIVE for build in builds)


def _must_follow(change: Change, judged: Judged, matrix: Matrix) -> str:
    moving = {matrix.catalog.family(name_of(pin)) for pin in change.install}
    held = matrix.catalog.profiles_of(judged.contents.packages)
    tied = (p for p in held if p.identity.built_on in moving and (p.packaging.source_only or p.rows(Pairing)))
    names = [profile.name for profile in tied if profile.name not in moving]
    return f", with the builds of {', '.join(names)} made for it" if names else ""


def _replaces_a_frameworks_wheel(change: Change, judged: Judged) -> bool:
    """A lock holds NVIDIA's wheels as the framework pins them, so no tool would take another."""
    held = judged.contents.held
    names = [name for name in map(name_of, change.install) if name in held and isinstance(held[name].step, Locked)]
    return bool(names) and len(names) == len(change.install) and all(map(is_nvidias, names))


def _is_in(finding: Finding, lock: Locked) -> bool:
    return finding.location is not None and finding.location.file == lock.place.file


def with_patches(judged: Judged, tree: Tree, patcher: Patcher) -> Judged:
    findings = []
    for finding in judged.report.findings:
        patched = patcher.cure(judged, finding, tree) if is_worth_a_patch(finding, judged) else None
        remedy = as_remedy(patched, tree) if patched else None
        if patched and remedy and _has_new_bug(judged, patched.judged):
            remedy = replace(remedy, summary=f"{remedy.summary}. That leaves a warning, which `fix` shows")
        findings.append(for_files(finding, judged, remedy, patcher.examiner.matrix))
    return replace(judged, report=replace(judged.report, findings=tuple(findings)))
