"""The smallest edit that cures a finding, found by judging the edited text again."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from envdoctor.files import InputError
from envdoctor.matrix import Matrix
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Finding, Remedy
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import FOR_OTHER_SYSTEMS, LACKS_INDEX
from envdoctor.model.versions import pair
from envdoctor.projects.conda_repair import repaired
from envdoctor.projects.contradictions import newly_contradicted, pinned_twice
from envdoctor.projects.cures import Cures
from envdoctor.projects.file_remedies import for_files
from envdoctor.projects.judging import NO_SOLUTION, Examiner, Judged, Resolving
from envdoctor.projects.lifting import follow_python, lift_pins
from envdoctor.projects.lock_trial import solvable_first
from envdoctor.projects.outgrown_pins import follow_code
from envdoctor.projects.own_code import broken_by
from envdoctor.projects.patch_wording import described
from envdoctor.projects.rewriting import Rewriting, edits_between
from envdoctor.projects.weighing import has_gpu_code
from envdoctor.rules.known_bugs import REPORTED_IN
from envdoctor.sources.project.steps import CondaInstall
from envdoctor.sources.project.tree import Tree, is_inside

_MOST_FOLLOW_UPS, _MOST_HALF_CURES, _MOST_NEIGHBOURS = 2, 3, 8
SECONDS_FOR_SOLVERS = 240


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
    is_an_add_ons = any(each.what == REPORTED_IN for each in finding.evidence)  # whose few kernels compile soon
    is_slow = finding.cause is Cause.PTX_JIT_ONLY and not is_an_add_ons
    is_no_cure = is_slow or finding.cause is Cause.PLATFORM_UNSUPPORTED or finding.subject == LACKS_INDEX
    return finding.severity == "error" or is_no_cure


def _lacks_a_wheel(each: Judged) -> bool:
    return any(finding.cause is Cause.PLATFORM_UNSUPPORTED for finding in each.report.findings)


def _has_new_bug(before: Judged, after: Judged) -> bool:
    known = {each.summary for each in before.report.findings}
    return any(each.cause is Cause.KNOWN_BUG and each.summary not in known for each in after.report.findings)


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


def _only_excuses(before: Judged, after: Judged, finding: Finding, matrix: Matrix) -> bool:
    """With the GPU, a framework that is often only a helper would pass for the one that does the work."""
    profile = matrix.catalog.identify(finding.subject or "")
    mains = profile.judging.bystander_beside if profile else ()

    def severities(each: Judged) -> set[str]:
        on_the_cpu = (f for f in each.report.findings if f.cause is Cause.CPU_ONLY_BUILD and f.subject in mains)
        return {f.severity for f in on_the_cpu if (held := each.contents.held.get(f.subject or "")) and held.line}

    return "error" in severities(before) and bool(severities(after) - {"error"})


def _installs_twice(before: Judged, after: Judged, matrix: Matrix) -> str | None:
    split = pinned_twice(after, matrix) - pinned_twice(before, matrix)
    return f"it would install one {min(split)} over another" if split else None


def _conflicts(each: Judged) -> list[Finding]:
    return [finding for finding in each.report.findings if finding.cause is Cause.PACKAGE_CONFLICT]


def _doubts(each: Judged) -> int:
    return sum(gap.blocks_verdict for gap in each.report.not_checked)


def _objection(before: Judged, predicted: Judged, after: Judged, cured: Finding) -> str | None:
    conflicts = _conflicts(after)
    if unsolved := [each for each in conflicts if each.subject == NO_SOLUTION]:
        return unsolved[0].evidence[0].value
    if len(conflicts) > len(_conflicts(before)):
        return conflicts[-1].summary
    if left := [each for each in after.report.findings if _key(each) == _key(cured)]:
        return f"by the solver, it would still be so that {left[0].summary}"
    known = {_key(each) for each in before.report.findings if each.severity == "error"}
    # A borrower that the patch was known to leave without its libraries gets a step of its own.
    stranded = (each.subject for each in predicted.report.findings if each.cause is Cause.LIBRARY_MISSING)
    known |= {(Cause.CUDNN_MISMATCH, subject) for subject in stranded}
    if errors := [each for each in after.report.findings if each.severity == "error" and _key(each) not in known]:
        return errors[0].summary
    gaps = [gap for gap in after.report.not_checked if gap.blocks_verdict]
    return gaps[-1].why if len(gaps) > _doubts(before) else None


def _with_hidden_slow_starts(judged: Judged, offline: Judged | None) -> Judged:
    """An error that only the solver shows hides them. They are no patch's doing once it is cured."""
    slow = (each for each in (offline.report.findings if offline else ()) if each.cause is Cause.PTX_JIT_ONLY)
    hidden = [each for each in slow if _key(each) not in map(_key, judged.report.findings)]
    return replace(judged, report=replace(judged.report, findings=(*judged.report.findings, *hidden)))


def _as_predicted(finding: Finding, offline: Judged | None) -> list[tuple[Judged, Finding]]:
    """The same fault with no solver. Its cures keep to the file's own lines, and not to one solution of them."""
    return [(offline, each) for each in offline.report.findings if _key(each) == _key(finding)] if offline else []


@dataclass
class Patcher:
    examiner: Examiner
    tries_left: int
    refusals: dict[tuple[str, str], str] = field(default_factory=dict)  # why a patch was withheld, by setup and summary
    neighbours: Sequence[Judged] = ()  # the project's setups, some of which may read the same files
    started: float = field(default_factory=time.monotonic)

    def cure(self, judged: Judged, finding: Finding, tree: Tree, depth: int = 0) -> Patched | None:
        """The first edit with no drawback, or else the first that brings no new error."""
        may_need_only_a_lift = finding.subject == NO_SOLUTION and not depth
        if may_need_only_a_lift and (lifted := self._installable(judged, finding, Patched((), tree, judged), depth)):
            return lifted
        offline = self.judged_again(judged, tree) if self.examiner.resolver else None
        judged = _with_hidden_slow_starts(judged, offline)
        acceptable, half_cures = [], []
        for patched in self._tried(judged, finding, tree, offline):
            if _new_faults(judged, patched.judged, finding):
                half_cures.append(patched)
            elif _has_new_bug(judged, patched.judged):
                acceptable.append(patched)
            elif installable := self._installable(judged, finding, patched, depth):
                return installable
        half_cures.sort(key=lambda each: _lacks_a_wheel(each.judged))
        for patched in half_cures[:_MOST_HALF_CURES] if depth < _MOST_FOLLOW_UPS and not acceptable else ():
            whole = self._followed_up(judged, finding, patched, depth)
            if whole and _has_new_bug(judged, whole.judged):
                acceptable.append(whole)
            elif whole and (installable := self._installable(judged, finding, whole, depth)):
                return installable
        cure = next(filter(None, (self._installable(judged, finding, patched, depth) for patched in acceptable)), None)
        for patched in half_cures[:1] if not (cure or depth) else ():
            self._refuse(
                judged, patched, f"it leaves a fault ({_new_faults(judged, patched.judged, finding)[0].summary})"
            )
        return cure

    def _refuse(self, judged: Judged, patched: Patched, why: str) -> None:
        for summary in patched.summaries[:1]:
            self.refusals.setdefault((judged.label, summary), why)

    def advice(self, judged: Judged, finding: Finding) -> tuple[Remedy, ...]:
        """For a finding with no patch."""
        finding = Cures(judged, finding, self.examiner.matrix, {}).as_advice()
        finding = solvable_first(finding, judged, self.examiner)
        remedies = for_files(finding, judged, None, self.examiner.matrix).remedies
        advised = next(
            (each for each in finding.remedies if remedies and remedies[0].summary.startswith(each.summary)),
            None,
        )
        if advised is None:
            return remedies
        summary = ". ".join((remedies[0].summary, *self._caveats(judged, advised)))
        return replace(remedies[0], summary=summary), *remedies[1:]

    def _caveats(self, judged: Judged, advised: Remedy) -> Iterator[str]:
        change, code, catalog = advised.change, judged.reading.code, self.examiner.matrix.catalog
        if change and code and (loss := broken_by(change, judged.report.facts, code, catalog)):
            yield f"The code needs an edit too: {loss.summary}"
        own = ((what, why) for (label, what), why in self.refusals.items() if label == judged.label)
        if why := next((why for what, why in own if what.startswith(advised.summary)), None):
            yield f"Not offered as a patch: {why}"

    def _installable(self, before: Judged, finding: Finding, patched: Patched, depth: int) -> Patched | None:
        """Asked only of a whole patch. Where a solver is asked, no fault may stay, as one can hide another."""
        if depth:
            return patched
        matrix = self.examiner.matrix
        patched = self._on_its_python(before, patched)
        harm = newly_contradicted(before, patched.judged, matrix)
        if patched.summaries:
            harm = harm or _installs_twice(before, patched.judged, matrix)
            harm = harm or self._harm_to_neighbours(before, patched.tree)
        if harm:
            self._refuse(before, patched, harm)
            return None
        if self.examiner.resolver is None:
            return patched
        objection = None
        if not self._is_late:
            patched, objection = self._as_the_solver_wants(before, finding, patched, self.examiner.resolver)
        if self._is_late:  # also where that cut its answer short
            objection = "the solver had used up its time; without --resolve it is offered untried"
        if objection:
            self._refuse(before, patched, objection)
        return None if objection else patched

    @property
    def _is_late(self) -> bool:
        return time.monotonic() - self.started > SECONDS_FOR_SOLVERS

    def _as_the_solver_wants(
        self, before: Judged, finding: Finding, patched: Patched, resolver: Resolving
    ) -> tuple[Patched, str | None]:
        """With the pins that only it shows must follow, and what still speaks against the patch."""
        catalog, solver = self.examiner.matrix.catalog, resolver(patched.judged.report.facts)

        def solved() -> Judged | None:
            return self.judged_again(before, patched.tree, with_solver=True)

        def objection(after: Judged | None) -> str | None:
            return _objection(before, patched.judged, after, finding) if after else "the patched files cannot be read"

        def edited(rewriting: Rewriting, summary: str) -> Patched:
            return replace(
                patched, summaries=(*patched.summaries, summary), tree=patched.tree.with_edits(rewriting.texts)
            )

        after, rewriting = solved(), Rewriting(patched.tree)
        if after and (raised := lift_pins(after, solver, rewriting, catalog)):
            patched = edited(rewriting, f"Move on to {', '.join(raised)}, as the solver then demands")
            after = solved()
        faults = _new_faults(before, after, finding) if after else []
        helper = next((each for each in faults if each.cause is Cause.PACKAGE_MISMATCH), None)
        is_new = helper and _key(helper) != _key(finding)
        if after and helper and is_new and (further := self.cure(after, helper, patched.tree, _MOST_FOLLOW_UPS)):
            patched = replace(further, summaries=(*patched.summaries, *further.summaries))
            after = solved()
        if why := objection(after):
            return patched, why
        assert after is not None
        rewriting = Rewriting(patched.tree)
        followed = follow_code(before, after, solver, rewriting, catalog)
        if followed.incurable or not followed.pins:
            return patched, followed.incurable
        patched = edited(rewriting, "Ask for " + ", ".join(f"{pin} ({why})" for pin, why in followed.pins.items()))
        return patched, objection(solved())

    def _harm_to_neighbours(self, own: Judged, tree: Tree) -> str | None:
        """A file that fails on Windows may work in an image, with another Python and another nvcc."""
        sound = (each for each in self.neighbours if each.reading is not own.reading and not each.report.count("error"))
        sharing = [each for each in sound if {each.reading.found.path, *each.reading.followed} & tree.edited.keys()]
        for before in sharing[:_MOST_NEIGHBOURS]:
            if after := self.judged_again(before, tree):
                known = {_key(each) for each in before.report.findings}
                faults = [each.summary for each in after.report.findings if _is_fault(each) and _key(each) not in known]
                faults += filter(None, [newly_contradicted(before, after, self.examiner.matrix)])
                faults += filter(None, [_installs_twice(before, after, self.examiner.matrix)])
                if before.contents.image and after.contents.python != before.contents.python:
                    faults.append(f"it seems to have Python {before.contents.python}")
                if faults:
                    return f"it would break {before.label}: {faults[0]}"
        return None

    def _on_its_python(self, before: Judged, patched: Patched) -> Patched:
        rewriting = Rewriting(patched.tree)
        solver = self.examiner.resolver(patched.judged.report.facts) if self.examiner.resolver else None
        moved = follow_python(before, patched.judged, rewriting, self.examiner.matrix, solver)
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
                is_back = any(_key(each) == _key(finding) for each in patched.judged.report.findings)
                return None if is_back else patched
            further = self.cure(patched.judged, faults[0], patched.tree, depth + 1)
            if further is None:
                return None
            patched = replace(further, summaries=(*patched.summaries, *further.summaries))
        return None

    def _texts(
        self, judged: Judged, finding: Finding, tree: Tree, offline: Judged | None
    ) -> Iterator[tuple[str, dict[str, str]]]:
        setting = (self.examiner.matrix, tree.as_read, self.examiner.may_use_own_indexes)
        cures = (Cures(own, fault, *setting) for own, fault in (*_as_predicted(finding, offline), (judged, finding)))
        for summary, rewrite in chain.from_iterable(cures):
            rewriting = Rewriting(tree)
            if rewrite(rewriting) and rewriting.texts:
                yield summary, rewriting.texts
        path = finding.location.file if finding.location else ""
        is_condas = any(isinstance(step, CondaInstall) and step.place.file == path for step in judged.setup.steps)
        if is_condas and path.endswith((".yml", ".yaml")) and is_inside(path, tree.root) and self.tries_left > 0:
            text = repaired(path, tree, judged.report.facts, self.examiner.matrix)
            yield from [("Take the nearest builds that suit this machine", {path: text})] if text else []

    def _tried(self, judged: Judged, finding: Finding, tree: Tree, offline: Judged | None) -> Iterator[Patched]:
        """The edits after which the finding is gone."""
        seen = []
        for summary, texts in self._texts(judged, finding, tree, offline) if self.tries_left > 0 else ():
            if texts in seen or self.tries_left <= 0:
                continue
            seen.append(texts)
            self.tries_left -= 1
            after = self.judged_again(judged, edited := tree.with_edits(texts))
            is_for_the_gpu = after and (has_gpu_code(after) or finding.subject == FOR_OTHER_SYSTEMS)
            is_sound = after and is_for_the_gpu and _doubts(after) <= _doubts(judged)
            is_sound = is_sound and after and not _loses_ground(judged, after, finding, self.examiner.matrix)
            is_sound = is_sound and after and not _only_excuses(judged, after, finding, self.examiner.matrix)
            if after and is_sound and all(_key(each) != _key(finding) for each in after.report.findings):
                yield Patched((described(summary, judged, after, finding, texts, self.examiner.matrix),), edited, after)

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


def with_patches(judged: Judged, tree: Tree, patcher: Patcher) -> Judged:
    findings = []
    for finding in judged.report.findings:
        patched = patcher.cure(judged, finding, tree) if is_worth_a_patch(finding, judged) else None
        remedy = as_remedy(patched, tree) if patched else None
        if patched and remedy and _has_new_bug(judged, patched.judged):
            remedy = replace(remedy, summary=f"{remedy.summary}. That leaves a warning, which `fix` shows")
        if remedy:
            findings.append(for_files(finding, judged, remedy, patcher.examiner.matrix))
        else:
            findings.append(replace(finding, remedies=patcher.advice(judged, finding)))
    return replace(judged, report=replace(judged.report, findings=tuple(findings)))
