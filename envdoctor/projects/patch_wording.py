"""What a patch is said to do, with what it may cost."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from envdoctor.matrix import Matrix
from envdoctor.model.findings import Finding
from envdoctor.model.versions import public, short
from envdoctor.projects.judging import Judged
from envdoctor.sources.project.kinds import Kind, kind_by_name
from envdoctor.sources.project.markers import admitted_pythons


def described(
    summary: str, before: Judged, after: Judged, finding: Finding, files: Iterable[str], matrix: Matrix
) -> str:
    cautions = [
        _on_which_python(before, after),
        _may_need_porting(before, after),
        *_new_interfaces(before, after, matrix),
    ]
    if before.reading.is_cloned and any(kind_by_name(file) is not Kind.DOCKERFILE for file in files):
        cautions.append(" (the image clones the project: push the patch, or COPY the patched files in)")
    return _as_made(summary.removeprefix("Or, "), after, finding) + "".join(cautions)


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
