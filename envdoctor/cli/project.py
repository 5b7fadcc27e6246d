"""What `check` and `fix` do with a project's files."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Sequence

from envdoctor.cli.options import Format
from envdoctor.cli.output import confirm, print_json, progress
from envdoctor.files import JobError, refuse_overwrite, write_atomically
from envdoctor.matrix import Matrix
from envdoctor.model.codec import to_data
from envdoctor.model.findings import BEST_TO_WORST, EXIT_STATUSES, REPORT_SCHEMA
from envdoctor.model.redact import redact
from envdoctor.plan import journal
from envdoctor.projects.applying import apply_patch, new_contents
from envdoctor.projects.grid import grids
from envdoctor.projects.judging import Examiner, Resolving
from envdoctor.projects.planning import ProjectPlan, plan_for
from envdoctor.projects.survey import read_part
from envdoctor.render import markdown
from envdoctor.render.plan import add_plan, plan_markdown
from envdoctor.render.project import add_grids, annotation, grids_html, grids_markdown, unified_diff
from envdoctor.render.terminal import Page

_PATCHED = "Patched. That is a prediction: nothing was installed. `envdoctor undo` puts the files back."


def solvers(matrix: Matrix, default_indexes_only: bool, seconds: float = math.inf) -> Resolving:
    from envdoctor.envfile.solving import Reach
    from envdoctor.projects.resolving import resolving

    reach = Reach.DEFAULTS if default_indexes_only else Reach.ALL
    return resolving(matrix, reach, progress, seconds)


def print_grids(paths: Sequence[str], examiner: Examiner, output_format: Format) -> int:
    """It fails where a file runs on no card at all."""
    found, version = grids([read_part(path, examiner) for path in paths], examiner), examiner.matrix.version
    verdict = max((grid.verdict for grid in found), key=BEST_TO_WORST.index, default="ok")
    if output_format == "json":
        listed = [{**to_data(grid), "verdict": grid.verdict} for grid in found]
        print_json({"schema": REPORT_SCHEMA, "verdict": verdict, "matrix_version": version, "grids": listed})
    elif output_format == "markdown":
        print(grids_markdown(found, version))
    elif output_format == "html":
        print(grids_html(found, version))
    elif output_format == "github":
        for grid in found:
            level = "error" if grid.verdict == "error" else "notice"
            sentence = ": ".join(filter(None, (grid.summary, grid.fault)))
            print(annotation(level, "\n".join([sentence, *grid.warnings]), file=grid.files[0], title="envdoctor"))
    else:
        page = Page()
        add_grids(page, found, version)
        page.show()
    return EXIT_STATUSES.get(verdict, 0)


def fix_files(
    paths: Sequence[str],
    examiner: Examiner,
    output_format: Format,
    folder: str | None,
    force: bool,
    consent: bool | None,
) -> int:
    """`consent` is None to change nothing, and False to ask."""
    with contextlib.nullcontext() if consent is None else journal.exclusive():
        patch = plan_for(paths, examiner)
        diff = "".join(unified_diff(patch.before, patch.after))
        if folder:
            _write_files(patch, folder, force)
        if output_format == "text" or consent is False:
            page = Page(sys.stdout if output_format == "text" else sys.stderr)
            _show(patch, diff, page, offers=consent is None, is_resolved=bool(examiner.resolver))
        if is_applied := consent is not None and bool(patch.after):
            if not confirm("Make these changes?", bool(consent)):
                raise JobError("nothing was changed")
            apply_patch(patch)
            (print if output_format == "text" else progress)(_PATCHED)
    plan = patch.plan
    if output_format == "json":
        print_json({**to_data(plan), "patch": diff, "applied": is_applied})
    elif output_format == "markdown":
        print(markdown.joined([plan_markdown(plan), *markdown.fenced(redact(diff).splitlines())]))
    has_advice = consent is None and any(step.safety == "manual" for step in plan.steps)
    if plan.verdict_after == "error" and not has_advice:
        return 1
    return 3 if plan.verdict_before == "unknown" and not plan.steps else 0


def _show(patch: ProjectPlan, diff: str, page: Page, offers: bool, is_resolved: bool) -> None:
    add_plan(page, patch.plan)
    page.blank()
    for line in diff.splitlines():
        page.verbatim(line)
    page.blank()
    for note in patch.notes:
        page.text(note)
    if diff and not is_resolved:
        page.text("No solver was asked whether the other packages go with this; --resolve asks one.")
    if diff and offers:
        page.text("Make these changes with --apply, or write them as a patch with -o DIR.")
    page.show()


def _write_files(patch: ProjectPlan, folder: str, force: bool) -> None:
    """The patch is of the files' own bytes, so that `git apply` takes it whatever their line ends."""
    contents = new_contents(patch)
    before, after = ({path: both[side].decode("latin-1") for path, both in contents.items()} for side in (0, 1))
    names = {path: os.fsencode(path).decode("latin-1") for path in contents}
    diff = unified_diff(*({names[path]: text for path, text in texts.items()} for texts in (before, after)))
    files = {"PLAN.md": (plan_markdown(patch.plan, private=True) + "\n").encode("utf-8", "replace")}
    files |= {"fix.patch": "".join(diff).encode("latin-1")} if contents else {}
    for name in files if not force else ():
        refuse_overwrite(os.path.join(folder, name))
    for name, content in files.items():
        write_atomically(os.path.join(folder, name), content, replace=force)
    progress(f"Wrote {', '.join(files)} to {folder}")
