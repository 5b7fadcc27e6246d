"""A plan for reading."""

from __future__ import annotations

from envdoctor.model.redact import redact
from envdoctor.model.snapshot import Snapshot
from envdoctor.plan.planner import Plan, Step
from envdoctor.render import markdown
from envdoctor.render.stack import describe_python
from envdoctor.render.terminal import Page, plural
from envdoctor.render.text import terms


def _headline(plan: Plan) -> str:
    if plan.steps:
        return f"{plural(len(plan.steps), 'step')}, of which envdoctor can carry out {len(plan.automatic)}."
    return {
        "ok": "Nothing to do.",
        "unknown": "No step is known; `envdoctor check` says what could not be established.",
    }.get(plan.verdict_before, "No step is known.")


def _terms(step: Step) -> str:
    return terms(step) + ("; by hand, and undo cannot reverse it" if step.safety == "manual" else "; undo reverses it")


def _outcome(plan: Plan) -> str:
    return f"Judged again as it would be after the automatic steps, the verdict is: {plan.verdict_after}."


def add_plan(page: Page, plan: Plan) -> None:
    page.text(_headline(plan), label="PLAN:", style="bold")
    for place, step in enumerate(plan.steps, 1):
        page.blank()
        page.text(step.summary.rstrip(".") + ".", label=f"{place}.", style="bold")
        page.table([("Why", f"{step.reason} [{step.cause}]"), ("Safety", _terms(step))], 3)
        for command in step.commands:
            page.verbatim(command, 5)
        if others := _alternatives(step):  # after the commands, which are not theirs
            page.table([("Or".ljust(len("Safety")), other) for other in others], 3)
    page.blank()
    if plan.automatic:
        page.text(_outcome(plan))
    for fault in plan.remaining:
        page.text(fault, label="Remains:")


def add_environment(page: Page, facts: Snapshot) -> None:
    """An environment that was found for the user must be named before they agree to change it."""
    if facts.environment and facts.environment.found_by:
        page.text(describe_python(facts.environment), label="For Python:")


def plan_markdown(plan: Plan, *, private: bool = False) -> str:
    plan = plan if private else redact(plan)
    lines = ["# Fix plan", "", _headline(plan), ""]
    for place, step in enumerate(plan.steps, 1):
        details = [f"Why: {step.reason} ({step.cause})", f"Safety: {_terms(step)}"]
        lines += [
            f"{place}. {markdown.escape(step.summary)}",
            *(f"   - {markdown.escape(line)}" for line in details),
            *markdown.fenced(step.commands, "   "),
            *(f"   - Or: {markdown.escape(other)}" for other in _alternatives(step)),
        ]
    lines += [
        "",
        _outcome(plan) if plan.automatic else "",
        "",
        *(f"- Remains: {markdown.escape(fault)}" for fault in plan.remaining),
    ]
    return markdown.joined(lines)


def _alternatives(step: Step) -> list[str]:
    """Without the "Or" that their label says."""
    return [other.removeprefix("Or ").removeprefix("Or, ") for other in step.alternatives]
