"""`envdoctor fix`: show the plan that repairs what `check` finds, write it as files, or apply it."""

import contextlib
import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from envdoctor.api import Target, examiner_for, project_paths
from envdoctor.choose.inference import complete
from envdoctor.cli import options
from envdoctor.cli.defaults import read_defaults
from envdoctor.cli.options import Format
from envdoctor.cli.output import print_json, progress
from envdoctor.files import InputError, refuse_overwrite, write_atomically
from envdoctor.matrix import Matrix
from envdoctor.model.codec import to_data
from envdoctor.model.snapshot import Snapshot
from envdoctor.plan import journal
from envdoctor.plan.export import plan_files
from envdoctor.plan.planner import Objection, Plan, Planner
from envdoctor.render.plan import add_environment, add_plan, plan_markdown
from envdoctor.render.terminal import Page

if TYPE_CHECKING:
    from envdoctor.cli.repair import Repair


def _parse_delay(text: str) -> int:
    if not text.isdecimal() or not 2 <= int(text[:9]) <= 3600:
        raise BadParameter(f"{text!r} is not a whole number of seconds from 2 to 3600")
    return int(text)


def command(
    binaries: Annotated[
        list[str] | None,
        Argument(metavar="PATH", help="a project's folder or files to patch; or binaries to plan for too"),
    ] = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="DIR", help="write the plan as files in this folder")
    ] = None,
    force: options.Force = False,
    apply: Annotated[bool, Option("--apply", help="carry the plan out, after asking")] = False,
    yes: options.Yes = False,
    tdr_delay: Annotated[
        int | None,
        Option(
            "--tdr-delay", parser=_parse_delay, metavar="SECONDS", help="plan only the step that sets Windows' TdrDelay"
        ),
    ] = None,
    no_torch_index: Annotated[
        bool, Option("--no-torch-index", help="use only the default index, where PyTorch's own cannot be reached")
    ] = False,
    resolve: options.Resolve = False,
    default_indexes_only: options.ResolveByDefaultIndexes = False,
    output_format: options.ReportFormat = None,
    verbose: options.Verbose = False,
    shell: options.ForShell = None,
    env: options.Env = None,
    timeout: options.Timeout = None,
    snapshot: options.From = None,
    example: options.Example = None,
    gpus: options.Gpus = None,
    driver: options.Driver = None,
    platform: options.Platform = None,
    require: options.Require = None,
    strict: options.Strict = None,
    ignore: options.Ignore = None,
) -> int:
    named = options.named_target(env, snapshot, example, gpus, driver, platform, timeout, binaries, shell)
    defaults = read_defaults()
    target, policy = defaults.target(named), defaults.policy(require, ignore, strict)
    output_format = defaults.format(output_format)
    if paths := project_paths(target.binaries):
        if len(paths) < len(target.binaries) or tdr_delay:
            raise InputError("a project's files cannot go with a binary or --tdr-delay")
        from envdoctor.cli.project import fix_files, solvers
        from envdoctor.projects.patching import SECONDS_FOR_SOLVERS

        matrix = Matrix()
        # uv stops a little after the patcher gives up, so that no patch rests on an answer that was cut short.
        resolver = solvers(matrix, default_indexes_only, SECONDS_FOR_SOLVERS + 2) if resolve else None
        examiner = examiner_for(target, matrix, policy, resolver)
        examiner = replace(examiner, may_use_own_indexes=not no_torch_index)
        return fix_files(paths, examiner, output_format, output, force, consent=yes if apply else None)
    if resolve:
        raise InputError("--resolve is for a project's files; name them or their folder, as in `fix . --resolve`")
    if apply and not target.is_this_machine:
        raise InputError(
            "--apply changes this machine, so it cannot go with a saved or assumed one; -o DIR writes the plan as files"
        )
    with journal.exclusive() if apply else contextlib.nullcontext():
        matrix = Matrix()
        facts = target.observe(matrix, policy.require)
        objection = _objection(target, facts, matrix)
        planner = Planner(matrix, policy.require, policy.ignore, tdr_delay, not no_torch_index, objection)
        plan = planner.plan(facts)
        if output:
            _write_files(plan, facts, matrix, output, force)
        if apply:
            from envdoctor.cli.repair import Repair

            stream = sys.stdout if output_format == "text" else sys.stderr
            return _apply(Repair(target, policy, planner, stream, yes), plan, facts, output_format)
    if output_format == "text":
        _show(plan, facts, target, written=bool(output))
    else:
        _print_document(plan, output_format)
    return _status(plan)


def _objection(target: Target, facts: Snapshot, matrix: Matrix) -> Objection | None:
    if target.snapshot or target.example or not facts.environment:
        return None
    from envdoctor.sources.machine.dependants import Dependants

    return Dependants(target.host(), facts.environment, matrix.catalog).objection


def _status(plan: Plan) -> int:
    """1 when an error stays that no step, not even a manual one, addresses."""
    if plan.verdict_after == "error" and not any(step.safety == "manual" for step in plan.steps):
        return 1
    return 3 if plan.verdict_before == "unknown" and not plan.steps else 0


def _write_files(plan: Plan, facts: Snapshot, matrix: Matrix, folder: str, force: bool) -> None:
    files = {**plan_files(plan, complete(facts, matrix), matrix), "PLAN.md": plan_markdown(plan, private=True) + "\n"}
    if not force:
        for name in files:
            refuse_overwrite(os.path.join(folder, name))
    for name, content in files.items():
        write_atomically(os.path.join(folder, name), content, replace=force, executable=name == "fix.sh")
    progress(f"Wrote {', '.join(files)} to {folder}")


def _show(plan: Plan, facts: Snapshot, target: Target, written: bool) -> None:
    page = Page()
    add_plan(page, plan)
    add_environment(page, facts)
    if plan.automatic and not written:
        if target.is_this_machine:
            page.text("Carry it out with --apply, or write it as files with -o DIR.")
        else:
            page.text("Write it as files with -o DIR.")
    page.show()


def _print_document(plan: Plan, output_format: Format, **more_keys: object) -> None:
    if output_format == "json":
        print_json({**to_data(plan), **more_keys})
    else:
        print(plan_markdown(plan))


def _apply(repair: "Repair", plan: Plan, facts: Snapshot, output_format: Format) -> int:
    outcome = repair.carry_out(plan, facts)
    if output_format != "text":
        _print_document(
            plan,
            output_format,
            applied=bool(outcome.plans),
            fixed=outcome.fixed,
            later_steps=[to_data(step) for later in outcome.plans[1:] for step in later.automatic],
            result=outcome.report.to_dict(),
        )
    return outcome.exit_status
