"""The finished file, and what may be said of it."""

from __future__ import annotations

from dataclasses import dataclass, field

from envdoctor.envfile.assessment import Assessment
from envdoctor.envfile.cautions import cautions
from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.writing import TWO_PIP_BLOCKS, written
from envdoctor.installers import shells
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import UNLISTED, Catalog
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import short
from envdoctor.rules.case import names
from envdoctor.sources.assumed import naming_options

_PARTS = {Section.CONDA: "the conda packages", Section.PIP: "the pip packages"}


@dataclass
class Outcome:
    text: str
    is_changed: bool
    does_gpu_work: bool
    cards: str  # that it was judged for
    cuda: str | None = None  # of conda's toolkit, where the file has one
    flawed: dict[str, str] = field(default_factory=dict)  # as in `Verdict`
    too_new: frozenset[str] = frozenset()
    at_odds: frozenset[str] = frozenset()
    is_judged: bool = False  # some GPU build of it was held against the cards
    needs_later_steps: bool = False
    is_ported: bool = False  # an export of another system
    is_late: bool = False  # a solver did not answer in time
    is_doubted: bool = False  # the channels in reach gave no solution
    unanswered: list[str] = field(default_factory=list)  # why no solver told what a part of it brings
    reasons: list[str] = field(default_factory=list)  # what was wrong with the user's file
    verified: list[str] = field(default_factory=list)
    predicted: list[str] = field(default_factory=list)
    unverified: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def outcome_of(draft: Draft, assessment: Assessment, reasons: list[str], snapshot: Snapshot, matrix: Matrix) -> Outcome:
    document, verdict, catalog = draft.document, assessment.verdict, matrix.catalog
    text = written(document, draft.entries) if draft.is_changed else document.text
    reasons = [*reasons, *([TWO_PIP_BLOCKS] if len(document.pip_headings) > 1 else [])]
    cards = names(snapshot.visible_gpus)
    outcome = Outcome(text, draft.is_changed, _does_gpu_work(draft, assessment, catalog), cards)
    outcome.reasons = list(dict.fromkeys(reasons))
    outcome.flawed, outcome.at_odds = verdict.flawed, draft.held_back | verdict.at_odds
    outcome.too_new = frozenset(verdict.too_new)
    outcome.needs_later_steps, outcome.is_ported = draft.needs_later_steps, draft.is_ported and draft.is_export
    outcome.unanswered = [solved.detail for solved in assessment.parts.values() if not solved.packages]
    outcome.is_late = any(solved.is_late for solved in assessment.parts.values())
    outcome.is_doubted = any(solved.is_doubted for solved in assessment.parts.values())
    if toolkit := assessment.package("cuda-version"):
        outcome.cuda = short(toolkit.version)
    for section, solved in assessment.parts.items():
        claims = outcome.verified if solved.status == "solved" else outcome.unverified
        part = _PARTS[section] + (" that have wheels" if solved.left_out else "")
        but = ", but for the warning" if solved.oddity and solved.status == "solved" else ""
        if solved.packages or solved.status != "solved":  # with every line left out, there was nothing to solve
            claims.append(f"{part}: {solved.detail}{but}")
        read = [each.name for each in solved.built if each.name in solved.left_out]
        if unseen := [name for name in solved.left_out if name not in read]:
            outcome.unverified.append(f"{', '.join(unseen)}: no solver saw what comes as source or from an address")
        if built := [name for name in read if name not in solved.for_old_pip]:
            outcome.unverified.append(
                f"the build of {', '.join(built)}: pip has only the source, and that was not tried"
            )
    outcome.unverified += [f"{name}: it is included, and was not found" for name in document.unread]
    outcome.unverified += verdict.doubts
    unlisted = (entry for entry in draft.live() if catalog.is_unlisted_gpu_build(entry.spec))
    outcome.unverified += [f"{entry.name}: {UNLISTED}; run `check` once it is installed" for entry in unlisted]
    if verdict.frameworks and verdict.unjudged:
        outcome.unverified.append(f"the GPU code of {', '.join(verdict.unjudged)}: run `check` once it is installed")
    judged = (
        p for p in verdict.gpu_users if p.name not in verdict.doubts.values() and p.family not in verdict.troubled
    )
    if builds := [f"{p.label} (CUDA {p.cuda})" for p in judged if p.gpu_build and p.cuda]:
        claim = f"the rules of `check` pass {' and '.join(builds)} for {cards}"
        claim += ", but for the warnings" if verdict.warnings else ""
        (outcome.verified if assessment.is_solved and not verdict.doubts else outcome.predicted).append(claim)
        outcome.is_judged = True
    elif outcome.does_gpu_work and not verdict.frameworks:
        outcome.unverified.append("the GPU side: only its installed files show what it was built for; run `check` then")
    elif not verdict.frameworks and not draft.named("cuda-nvcc"):
        outcome.unverified.append(
            "the GPU side: no framework was named or solved; name the one these packages use, such as torch"
        )
    warnings = [*draft.warnings, *verdict.warnings, *cautions(draft, assessment, catalog)]
    if draft.is_changed and not draft.is_new and verdict.doubts and not outcome.is_judged:
        warnings.append(f"Whether its builds suit {cards} is not known; create it, and run `envdoctor check`.")
    outcome.warnings = [for_the_same_hardware(each, snapshot) for each in dict.fromkeys(warnings)]
    return outcome


def for_the_same_hardware(advice: str, snapshot: Snapshot) -> str:
    """Without the options, an advised `env` would write a file for the machine that it runs on."""
    options = naming_options(snapshot) if advice.endswith("--base FILE") else []
    return f"{advice} {shells.arguments(options, shells.shell_of(snapshot))}" if options else advice


def _does_gpu_work(draft: Draft, assessment: Assessment, catalog: Catalog) -> bool:
    """An open range is in no forecast, so the lines count too. One that stands on a framework proves nothing alone."""
    profiles = filter(None, (catalog.identify(entry.name) for entry in draft.live()))
    stands_alone = any(p.role is Role.SPECIALIST and not p.identity.built_on for p in profiles)
    is_named_so = any(catalog.is_unlisted_gpu_build(entry.spec) for entry in draft.live())
    return bool(assessment.verdict.frameworks) or stands_alone or is_named_so
