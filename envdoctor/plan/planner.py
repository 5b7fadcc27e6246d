"""One plan for all findings. A change is offered only if the rules, run on its predicted result, are content."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from envdoctor.files import InputError
from envdoctor.installers import display_commands
from envdoctor.matrix import Matrix
from envdoctor.model.causes import NO_USABLE_CARD, Cause
from envdoctor.model.findings import Change, Finding, Remedy, Report
from envdoctor.model.requirement import name_of
from envdoctor.model.snapshot import Snapshot
from envdoctor.plan.predict import predict
from envdoctor.rules import judge
from envdoctor.rules.case import Case
from envdoctor.rules.kernels import JIT_CACHE_VARIABLE
from envdoctor.rules.system import tdr_remedy

PLAN_SCHEMA = 1
_MAX_ROUNDS = 20
Objection = Callable[[Change], str | None]  # from a package that the snapshot does not list


@dataclass(frozen=True)
class Step(Remedy):
    reason: str = ""
    cause: str = ""
    alternatives: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    schema: int
    matrix_version: str
    verdict_before: str
    verdict_after: str  # predicted, counting only the steps that envdoctor can carry out
    steps: tuple[Step, ...] = ()
    remaining: tuple[str, ...] = ()

    @property
    def automatic(self) -> list[Step]:
        return [step for step in self.steps if (step.change or step.edits) and step.safety != "manual"]


def _key(finding: Finding) -> tuple[str, str | None]:
    return finding.cause, finding.subject


def _faults(report: Report) -> list[Finding]:
    return [finding for finding in report.findings if finding.severity != "info"]


def _errors(report: Report) -> set[tuple[str, str | None]]:
    return {_key(finding) for finding in report.findings if finding.severity == "error"}


def _standing_alone(remedy: Remedy) -> Remedy:
    """It may have been worded as the alternative to a change that is not in the plan."""
    summary = remedy.summary.removeprefix("Or ").removeprefix("Or, ")
    return remedy if summary == remedy.summary else replace(remedy, summary=summary[:1].upper() + summary[1:])


def _step(finding: Finding, remedy: Remedy) -> Step:
    others = tuple(other.summary for other in finding.remedies if other is not remedy)
    return Step(**vars(_standing_alone(remedy)), reason=finding.summary, cause=finding.cause, alternatives=others)


@dataclass(frozen=True)
class Planner:
    """What the user asked for, which holds for every round of a repair."""

    matrix: Matrix
    require: Sequence[str] = ()
    ignore: Sequence[str] = ()
    tdr_delay: int | None = None
    own_indexes: bool = True
    objection: Objection | None = None

    def plan(self, snapshot: Snapshot, failed: Collection[Change] = ()) -> Plan:
        return make_plan(
            snapshot,
            self.matrix,
            self.require,
            self.ignore,
            self.tdr_delay,
            own_indexes=self.own_indexes,
            failed=failed,
            objection=self.objection,
        )[0]


def make_plan(
    snapshot: Snapshot,
    matrix: Matrix,
    require: Sequence[str] = (),
    ignore: Sequence[str] = (),
    tdr_delay: int | None = None,
    *,
    own_indexes: bool = True,
    failed: Collection[Change] = (),
    objection: Objection | None = None,
) -> tuple[Plan, Report]:
    """The plan, and the report predicted for the machine once its automatic steps are done.

    `failed` are changes that were made and did not cure. A delay that the user names is planned alone.
    """
    before = current = judge(snapshot, matrix, require, ignore)
    if tdr_delay:
        return _asked_tdr(snapshot, matrix, tdr_delay, before), before
    steps: list[Step] = []
    tried: set[Change] = set()
    harmful: dict[Change | None, str] = {}
    for _ in range(_MAX_ROUNDS):
        untried = (option for option in _automatic_options(current, own_indexes) if option[2] not in tried)
        option = next((option for option in untried if not _has_failed(option[2], failed)), None)
        if option is None:
            break
        finding, remedy, change = option
        tried.add(change)
        predicted = predict(snapshot, change, matrix)
        after = judge(predicted, matrix, require, ignore)
        if objection and (harm := objection(change)):
            harmful[change] = harm
        elif _helps(finding, change, current, after):
            steps.append(_step(finding, remedy))
            snapshot, current = predicted, after
        elif added := {key for key in _errors(after) - _errors(current) if key[1] != finding.subject}:
            harmful[change] = next(each.summary for each in after.findings if _key(each) in added)
    planned = {(step.cause, step.reason) for step in steps}
    for finding in _faults(current):
        if (finding.cause, finding.summary) not in planned:
            steps += _manual_steps(finding, harmful, failed)
    plan = Plan(
        schema=PLAN_SCHEMA,
        matrix_version=matrix.version,
        verdict_before=before.verdict,
        verdict_after=current.verdict,
        steps=_merged(_removals_first(steps, before.facts), snapshot),
        remaining=tuple(_remaining(before, current)),
    )
    return plan, current


def _automatic_options(report: Report, own_indexes: bool) -> Iterator[tuple[Finding, Remedy, Change]]:
    for finding in _faults(report):
        for remedy in finding.remedies:
            if remedy.change and remedy.safety != "manual" and (own_indexes or not remedy.change.index):
                yield finding, remedy, remedy.change


def _has_failed(change: Change | None, failed: Collection[Change]) -> bool:
    """Also as a part of a step that several were merged into."""
    if change is None or not (change.install or change.reinstall):
        return change in failed
    alike = (other for other in failed if (other.kind, other.index) == (change.kind, change.index))
    return any({*change.install} <= {*other.install} and {*change.reinstall} <= {*other.reinstall} for other in alike)


def _remaining(before: Report, after: Report) -> Iterator[str]:
    """A fault that the plan only turns into a remark has not gone."""
    earlier_faults = {_key(finding) for finding in _faults(before) if finding.subject != "nvcc"}
    for finding in after.findings:
        if finding.severity != "info" or _key(finding) in earlier_faults:
            yield f"{finding.severity}[{finding.cause}] {finding.summary}"
    yield from (f"not checked: {gap.what}: {gap.why}" for gap in after.not_checked if gap.blocks_verdict)


def _helps(finding: Finding, change: Change, current: Report, after: Report) -> bool:
    if change.kind == "tdr" or change.name == JIT_CACHE_VARIABLE:
        return True  # these soften a warning that stays true, and can cause no error
    # A fault with a new first remedy has moved on: its libraries are installed, and must now be put on the path.
    same = (f for f in after.findings if _key(f) == _key(finding) and f.severity in (finding.severity, "error"))
    still = any(f.cause != Cause.LIBRARY_MISSING or f.remedies == finding.remedies for f in same)
    # Faults that were out of sight while no card could be used are uncovered, not added.
    added = _errors(after) - _errors(current) - {_key(f) for f in after.findings if _is_next_to_cure(f, finding)}
    return not still and (finding.cause in NO_USABLE_CARD or not added)


def _is_next_to_cure(later: Finding, cured: Finding) -> bool:
    """A package that already fails goes on to lack libraries or headers, which a later step will supply or point it to."""
    has_cure = any(remedy.change and remedy.safety != "manual" for remedy in later.remedies)
    is_same_patient = cured.severity == "error" and later.subject == cured.subject
    return is_same_patient and later.cause in (Cause.LIBRARY_MISSING, Cause.BUILD_SETUP) and has_cure


def _manual_steps(finding: Finding, harmful: Mapping[Change | None, str], failed: Collection[Change]) -> list[Step]:
    """Whatever fix `check` prints for a fault is a step of the plan, if only one to weigh by hand."""
    manual = [remedy for remedy in finding.remedies if remedy.safety == "manual"]
    refused = [
        remedy for remedy in finding.remedies if remedy.safety != "manual" and not _has_failed(remedy.change, failed)
    ]
    if not manual and refused and refused[0].change not in harmful:
        advice = f"{refused[0].summary}. envdoctor cannot tell that this is enough, so check again afterwards"
        manual = [Remedy(advice, commands=refused[0].commands)]
    elif not manual and refused:
        harm = harmful[refused[0].change]
        advice = (
            f"{refused[0].summary}. That would break something else here ({harm}), so do it in a separate environment"
        )
        manual = [Remedy(advice, commands=("envdoctor env -o environment.yml",))]
    finding = replace(finding, remedies=tuple(manual))
    return [_step(finding, remedy) for remedy in manual if remedy is manual[0] or remedy.change]


def _asked_tdr(snapshot: Snapshot, matrix: Matrix, seconds: int, before: Report) -> Plan:
    if snapshot.os not in ("windows", "wsl"):
        raise InputError(
            "--tdr-delay is a Windows setting; add --platform win-64 to write the files for a Windows machine"
        )
    remedy = tdr_remedy(Case(snapshot, matrix), seconds)
    is_set = remedy.change and predict(snapshot, remedy.change, matrix).system.tdr == snapshot.system.tdr
    asked = Finding(Cause.WATCHDOG_TIMEOUT, "info", "It was asked for with --tdr-delay")
    steps = () if is_set else (replace(_step(asked, remedy), commands=()),)
    others = (f for f in _faults(before) if f.cause is not Cause.WATCHDOG_TIMEOUT)
    remaining = tuple(f"{f.severity}[{f.cause}] {f.summary}; `envdoctor fix` plans for it" for f in others)
    return Plan(PLAN_SCHEMA, matrix.version, before.verdict, before.verdict, steps, remaining)


def _removals_first(steps: list[Step], snapshot: Snapshot) -> list[Step]:
    """Two distributions can own one file, so a late removal could take away what an earlier step has installed."""
    installs = [(place, step.change) for place, step in enumerate(steps) if step.change and step.change.kind == "pip"]
    removed = tuple(dict.fromkeys(name for _, change in installs for name in change.remove if snapshot.named(name)))
    steps = list(steps)
    for place, change in installs:
        change = replace(change, remove=removed if place == installs[0][0] else ())
        steps[place] = replace(steps[place], change=change, commands=display_commands(change, snapshot))
    return steps


def _merged(steps: list[Step], snapshot: Snapshot) -> tuple[Step, ...]:
    """Installs from one index become one command, so that the installer resolves them together."""
    merged: list[Step] = []
    installs: dict[tuple[str, str | None], tuple[int, Change]] = {}  # each one's place in `merged`, and its change
    for step in steps:
        change = step.change
        if change is None or change.kind not in ("pip", "conda"):
            merged.append(replace(step, commands=()) if change and change.kind == "tdr" else step)
        elif (change.kind, change.index) not in installs:
            installs[change.kind, change.index] = len(merged), change
            merged.append(step)
        else:
            place, earlier_change = installs[change.kind, change.index]
            earlier, both = merged[place], _both(earlier_change, change)
            installs[change.kind, change.index] = place, both
            merged[place] = replace(
                earlier,
                summary=f"{earlier.summary}. {step.summary}",
                reason=f"{earlier.reason}. {step.reason}",
                change=both,
                commands=display_commands(both, snapshot),
            )
    return tuple(merged)


def _both(earlier: Change, later: Change) -> Change:
    pins = {name_of(pin): pin for pin in (*earlier.install, *later.install)}
    return replace(
        later,
        install=tuple(pins.values()),
        pythons=later.pythons or earlier.pythons,
        remove=tuple(dict.fromkeys((*earlier.remove, *later.remove))),
        reinstall=tuple(pin for pin in (*earlier.reinstall, *later.reinstall) if name_of(pin) not in pins),
    )
