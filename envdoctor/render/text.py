"""A report for the terminal: the verdict, the stack, then each finding with its evidence and fix."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.matrix.catalog import UNLISTED
from envdoctor.model.causes import Cause
from envdoctor.model.containers import IMAGE
from envdoctor.model.findings import INSTALL_OF, Finding, Remedy, Report, SetupVerdict
from envdoctor.model.provenance import Origin
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import FOR_OTHER_SYSTEMS, REFUSED_BY
from envdoctor.render.stack import is_gpu_package, stack_rows
from envdoctor.render.terminal import Page, plural

_ALL_WELL = "Nothing is wrong: GPU work should run here."
_EDIT_LINES_SHOWN = 30
_FILES_ARE_WELL = "Nothing is wrong on the GPU side: the builds that these files install are predicted to run here."
_FILES_HAVE_NO_GPU_PACKAGE = "Nothing is wrong, but these files name no GPU package; --resolve also sees indirect ones."
_MAY_NOT_INSTALL = "The GPU builds suit this machine, but what these files name may fail to install or to import."
_CARD_IS_TOO_NEW = (Cause.PTX_JIT_ONLY, Cause.TOOLKIT_LACKS_ARCH)
_STOP_A_PROJECT = (Cause.PACKAGE_MISMATCH, Cause.PLATFORM_UNSUPPORTED, Cause.BUILD_SETUP)
_KEEP_OFF_THE_GPU = (Cause.NO_KERNEL_FOR_GPU, Cause.DRIVER_TOO_OLD, Cause.LIBRARY_MISSING, Cause.CPU_ONLY_BUILD)


def _may_stop(finding: Finding, setup: SetupVerdict) -> bool:
    is_its_own = finding.summary == setup.summary or (finding.location and finding.location.file == setup.file)
    may_stop = finding.cause in (*_STOP_A_PROJECT, Cause.LIBRARY_MISSING)
    return bool(is_its_own and setup.verdict == finding.severity == "warning" and may_stop)


def headline(report: Report) -> str:
    if report.verdict == "unknown":
        return _unknown_headline(report)
    if report.verdict == "ok" and report.facts.log.ended_well:
        return "The job ran to its end, and its log shows no fault of the set-up."
    if not report.count("error") and any(s.verdict == "error" and "cpu" not in s.variant for s in report.setups):
        sound = (s for s in report.setups if s.verdict in ("ok", "warning") and "cpu" not in s.variant)
        working = min(sound, key=lambda s: not (s.verdict == "ok" and "CUDA " in s.summary), default=None)
        way = f" ({', '.join(filter(None, (working.file, working.variant)))})" if working else ""
        if working and any(_may_crash(each) and each.summary == working.summary for each in report.findings):
            return f"GPU work may fail with one way to install{way}, and will with another: see the list below."
        if working and any(
            each.cause is Cause.CPU_ONLY_BUILD and each.summary == working.summary for each in report.findings
        ):
            return f"One way to install{way} stays on the CPU, and another will fail: see the list below."
        if working and any(_may_stop(each, working) for each in report.findings):
            return (
                f"One way to install{way} may run once its warnings are seen to; another will not: see the list below."
            )
        return f"One way to install{way} is predicted to run here, but not every one: see the list below."
    if report.verdict == "ok" and any(setup.verdict == "unknown" for setup in report.setups):
        return "What could be judged is predicted to run here, but not all could be: see the list below."
    if not report.findings:
        if report.extra:
            return "This configuration likely fits."
        return "Nothing was found wrong." if report.facts.has_log else _all_well(report)
    first = report.findings[0]
    if report.facts.has_log and first.cause is Cause.NOT_ENVIRONMENT:
        return f"Not a fault of the set-up. {first.summary}."
    if report.facts.has_log or report.extra or any(finding.cause is Cause.NO_GPU for finding in report.findings):
        return f"{first.summary}."
    if report.count("error"):
        return _failure_headline(report)
    if first.severity == "warning" and (first.subject or "").startswith(INSTALL_OF):
        return f"The install may stop: {first.summary}."
    if kept_off := next((each for each in report.findings if _keeps_off_the_gpu(each, report)), None):
        has_others = any(p.gpu_build and p.family != kept_off.subject for p in report.facts.packages)
        is_all = has_others and kept_off is first
        return f"{kept_off.summary}.{' Nothing stops other GPU work.' if is_all else ''}"
    if first.severity == "warning" and first.subject and (_may_crash(first) or _is_in_doubt(report, first.subject)):
        return f"GPU work may fail: {first.summary}."
    if crash := next((each for each in report.findings if each.severity == "warning" and _may_crash(each)), None):
        return f"GPU work may fail: {crash.summary}."
    bugs = [each for each in report.findings if each.cause is Cause.KNOWN_BUG and each.severity == "warning"]
    if bugs and any(finding.cause in _CARD_IS_TOO_NEW for finding in report.findings):
        return f"GPU work may fail: {bugs[0].summary}."
    if report.facts.origin is Origin.PROJECT and first.severity == "warning" and first.cause in _STOP_A_PROJECT:
        is_of_the_code = first.location and first.location.file.endswith(".py") and first.cause is Cause.BUILD_SETUP
        if is_of_the_code and "." in (first.subject or ""):
            return f"GPU work may fail: {first.summary}."
    in_the_code = (each for each in report.findings if each.location and each.location.file == each.subject)
    if own := next((each for each in in_the_code if each.cause is Cause.NO_KERNEL_FOR_GPU), None):
        return f"GPU work may fail: {own.summary}."
    stoppers = (each for each in report.findings if each.severity == "warning" and each.cause in _STOP_A_PROJECT)
    if report.facts.origin is Origin.PROJECT and any(stoppers):
        return f"GPU work may fail: {bugs[0].summary}." if bugs else _MAY_NOT_INSTALL
    if warnings := report.count("warning"):
        return f"Nothing stops GPU work, but see the {plural(warnings, 'warning').removeprefix('1 ')} below."
    return _all_well(report)


def _failure_headline(report: Report) -> str:
    errors = [finding for finding in report.findings if finding.severity == "error"]
    if all(_is_of_a_cpu_library(finding, report) for finding in errors):
        return f"A package that does no GPU work will fail: {errors[0].summary}."
    working = next((each for each in report.setups if each.verdict == "ok" and "CUDA " in each.summary), None)
    way = f" {', '.join(filter(None, (working.file, working.variant)))} is predicted to run." if working else ""
    return f"GPU work will fail: {errors[0].summary}.{_others_that_fail(report)}{way}"


def _is_of_a_cpu_library(finding: Finding, report: Report) -> bool:
    package = report.facts.named(finding.evidence[0].what) if finding.evidence else None
    is_library = package and package.role is Role.LIBRARY and package.gpu_build is False
    return finding.cause is Cause.PACKAGE_MISMATCH and bool(is_library)


def _keeps_off_the_gpu(finding: Finding, report: Report) -> bool:
    """A library's CPU build is common, and leads only if it is the first finding."""
    of_a_bug = report.facts.named(finding.evidence[0].what) if finding.evidence else None
    package = report.facts.package(finding.subject or "") or of_a_bug
    leads = package and (package.role is Role.FRAMEWORK or finding is report.findings[0])
    return finding.severity == "warning" and finding.cause in _KEEP_OFF_THE_GPU and bool(leads)


def _may_crash(finding: Finding) -> bool:
    return finding.cause is Cause.PTX_JIT_ONLY and bool(finding.message)


def _is_in_doubt(report: Report, family: str) -> bool:
    members = {package.name for package in report.facts.flavours(family)}
    return any(gap.package in members for gap in report.not_checked)


def _others_that_fail(report: Report) -> str:
    failing = dict.fromkeys(finding.subject for finding in report.findings if finding.severity == "error")
    others = [name for name in list(failing)[1:] if name and report.facts.flavours(name)]
    return (
        f" There is an error for {', '.join(others)} too."
        if others and next(iter(failing)) not in (IMAGE, FOR_OTHER_SYSTEMS, REFUSED_BY)
        else ""
    )


def _all_well(report: Report) -> str:
    facts = report.facts
    if unjudged := dict.fromkeys(gap.package for gap in report.not_checked if gap.package):
        return f"Nothing was found wrong, but not all was checked for {', '.join(unjudged)}."
    if facts.origin is Origin.PROJECT:
        is_for_gpu = facts.binaries or any(is_gpu_package(p) and p.gpu_build is not False for p in facts.packages)
        if not is_for_gpu and any(gap.why == UNLISTED for gap in report.not_checked):
            return "Nothing was found wrong, but none of the GPU packages in these files could be judged."
        return _FILES_ARE_WELL if is_for_gpu else _FILES_HAVE_NO_GPU_PACKAGE
    if facts.origin is Origin.REPORT or facts.binaries or any(map(is_gpu_package, facts.packages)):
        return _ALL_WELL
    place = "this environment has no GPU package" if facts.environment else "no Python environment was read"
    return f"Nothing is wrong with the card or the driver, but {place}."


def _unknown_headline(report: Report) -> str:
    if report.facts.has_log and report.findings and not report.unexplained:
        return f"Most likely, but not certain: {report.findings[0].summary}."
    if report.facts.has_log:
        return "There is too little here to name a cause."
    gap = next(gap for gap in report.not_checked if gap.blocks_verdict)
    if any(setup.verdict == "error" for setup in report.setups):
        return f"One way to install will fail, and of another this is not established: {gap.what}."
    return f"No error was found, but this is not established: {gap.what}."


def terms(remedy: Remedy) -> str:
    needs: list[str] = [remedy.safety]
    if remedy.administrator:
        needs.append("needs an administrator")
    if remedy.restart:
        needs.append("needs a restart")
    return ", ".join(needs)


def edit_lines(remedy: Remedy) -> list[str]:
    lines = list(_all_edit_lines(remedy))
    if len(lines) <= _EDIT_LINES_SHOWN:
        return lines
    return [
        *lines[:_EDIT_LINES_SHOWN],
        f"... and {len(lines) - _EDIT_LINES_SHOWN} more lines; `envdoctor fix` shows all",
    ]


def _all_edit_lines(remedy: Remedy) -> Iterator[str]:
    for edit in remedy.edits:
        yield f"{edit.file}:{edit.line}"
        yield from (f"- {line}" for line in edit.old)
        yield from (f"+ {line}" for line in edit.new)


def setup_rows(report: Report) -> list[tuple[str, str]]:
    """One alone is told by the stack."""
    named = ((", ".join(filter(None, (each.file, each.variant))), each) for each in report.setups)
    return [(name, f"{each.verdict}: {each.summary}") for name, each in named if len(report.setups) > 1]


def add_finding(page: Page, finding: Finding, full: bool = True, here: bool = True) -> None:
    page.text(finding.summary, label=f"{finding.severity}[{finding.cause}]", style=finding.severity)
    if not full:
        return
    if finding.location:
        page.verbatim(f"at {finding.location}", 2)
    page.table([(e.what, e.value + (f"  (from {e.source})" if e.source else "")) for e in finding.evidence])
    if finding.message and here:
        page.text(finding.message, 2, "You would see:")
    for place, remedy in enumerate(finding.remedies):
        text = f"{remedy.summary.rstrip('.')}."
        if remedy.safety != "manual" or remedy.administrator or remedy.restart:
            text += f" ({terms(remedy)})"
        page.text(text, 2, "Fix:" if place == 0 else "   -", "bold")
        for command in (*remedy.commands, *edit_lines(remedy)):
            page.verbatim(command, 7)
    if finding.settle:
        page.text(finding.settle, 2, "To be sure:")
    page.blank()


def add_report(page: Page, report: Report, verbose: bool = False, stack: bool = True) -> None:
    page.text(headline(report), label=f"{report.verdict.upper()}:", style=report.verdict)
    page.blank()
    page.table(stack_rows(report.facts, verbose, with_software=not setup_rows(report)) if stack else [])
    page.blank()
    page.table(setup_rows(report))
    page.blank()
    from_log = report.facts.has_log
    for place, finding in enumerate(report.findings):
        add_finding(page, finding, verbose or finding.severity != "info" or (from_log and place == 0), not from_log)
    for remark in (*report.ruled_out, *report.notes):
        page.text(remark)
    for gap in report.not_checked:
        page.text(f"{gap.what}: {gap.why}", label="Not checked:", style="dim")
    page.blank()
    counts = f"{plural(report.count('error'), 'error')}, {plural(report.count('warning'), 'warning')}"
    page.text(f"{counts}, {len(report.not_checked)} not checked. Matrix {report.matrix_version}.")
    if report.findings and report.findings[0].severity != "info":
        can_plan = not from_log and any(
            remedy.change or remedy.edits for finding in report.findings for remedy in finding.remedies
        )
        plan = "Plan: the same command with `fix` for `check`.  " if can_plan else ""
        page.text(f"{plan}More: envdoctor explain {report.findings[0].cause}")
