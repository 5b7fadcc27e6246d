"""What a patch is said to do, with what it may cost."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import is_nvidias
from envdoctor.model.findings import Finding
from envdoctor.model.requirement import name_of
from envdoctor.model.roles import Role
from envdoctor.model.versions import cuda_from_tag, major, pair, public, short
from envdoctor.projects.judging import Judged
from envdoctor.sources.declared import python_span
from envdoctor.sources.project.kinds import Kind, kind_by_name
from envdoctor.sources.project.markers import admitted_pythons
from envdoctor.sources.project.steps import PipInstall


def described(
    summary: str, before: Judged, after: Judged, finding: Finding, files: Iterable[str], matrix: Matrix
) -> str:
    cautions = [
        _on_which_python(before, after, matrix),
        _may_need_porting(before, after),
        _left_for_another_cuda(before, after),
        *_new_interfaces(before, after, matrix),
    ]
    if before.reading.is_cloned and any(kind_by_name(file) is not Kind.DOCKERFILE for file in files):
        cautions.append(" (the image clones the project: push the patch, or COPY the patched files in)")
    return _as_made(summary.removeprefix("Or, "), after, finding) + "".join(cautions)


def _on_which_python(before: Judged, after: Judged, matrix: Matrix) -> str:
    """Where the new release has no wheel for one that the files admit, or that the old pins suggest."""
    old, new = before.contents.python, after.contents.python
    if before.setup.pythons != after.setup.pythons:
        return f", which needs Python {admitted_pythons(after.setup.pythons)[0]} or later"
    if after.contents.python_from:
        return ""
    if new and old != new:
        return f" (with Python {short(new)})"
    earliest, now = (_earliest_python(each, matrix) for each in (before, after))
    return ", which needs Python {}.{} or later".format(*now) if (0, 0) < earliest < now else ""


def _earliest_python(each: Judged, matrix: Matrix) -> tuple[int, int]:
    """That the files admit, and that their frameworks have builds for."""
    frameworks = ((matrix.catalog.identify(p.name), p) for p in each.report.facts.packages if p.role is Role.FRAMEWORK)
    spans = (python_span(profile, package.version) for profile, package in frameworks if profile)
    floors = [min(pair(span.partition("-")[0]) for span in own) for own in spans if own]
    return max([*floors, *map(pair, admitted_pythons(each.setup.pythons)[:1])]) if floors else (0, 0)


def _as_made(summary: str, after: Judged, finding: Finding) -> str:
    """An edit may leave a line open, and so lead to another release than the one that the rules chose."""
    held = after.contents.held.get(finding.subject or "")
    named = re.search(rf"(?<=nstall {re.escape(finding.subject or '')}) (\d[\d.]*\d)", summary)
    is_other = held and named and not held.is_pinned and public(held.package.version) != named[1]
    is_other = is_other and " or later" not in summary
    return summary.replace(named[0], "", 1) if named and is_other else summary


def _may_need_porting(before: Judged, after: Judged) -> str:
    frameworks = filter(None, (each.compilation.framework for each in after.contents.built))
    releases = ([each.report.facts.package(name) for each in (before, after)] for name in frameworks)
    has_moved = any(old and new and short(old.version) != short(new.version) for old, new in releases)
    return " (the source of what is compiled against it may need porting)" if has_moved else ""


def _left_for_another_cuda(before: Judged, after: Judged) -> str:
    """Lines that name the CUDA which the framework has left, and that no rule judges."""

    def cudas(each: Judged) -> set[int]:
        return {major(p.cuda) for p in each.report.facts.packages if p.role is Role.FRAMEWORK and p.cuda}

    lines = [line.spec for step in after.setup.steps if isinstance(step, PipInstall) for line in step.lines]
    texts = (word.text for word in (*lines, *after.contents.conda_specs.values()))
    left = cudas(before) - cudas(after)
    stale = [text for text in texts if major(cuda_from_tag(text)) in left and not is_nvidias(name_of(text))]
    return f" ({', '.join(stale)} is built for the earlier CUDA, and must be replaced too)" if stale else ""


def _new_interfaces(before: Judged, after: Judged, matrix: Matrix) -> Iterator[str]:
    for package in after.report.facts.packages:
        profile, old = matrix.catalog.identify(package.name), before.report.facts.package(package.family)
        if loss := profile and old and profile.break_between(old.version, package.version):
            yield f" (with {package.label}, {loss})"
