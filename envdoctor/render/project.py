"""What is shown only of a project's files: edits, a patch, the grid of cards and drivers, and CI annotations."""

from __future__ import annotations

import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from envdoctor.model.findings import Report
from envdoctor.render import html, markdown
from envdoctor.render.terminal import Page, escape_controls
from envdoctor.render.text import edit_lines, headline

if TYPE_CHECKING:
    from envdoctor.projects.grid import Grid

_LEVELS = {"error": "error", "warning": "warning", "info": "notice"}
_LEGEND = "slow: kernels are compiled at the first start. ?: not known. -: that driver does not take that card."
_NO_GPU_CODE = "These files install no GPU package, so there is no grid."


def unified_diff(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[str]:
    """Lines that keep their own ends."""
    for file, text in after.items():
        old, new = ([f"{line}\n" for line in each.removesuffix("\n").split("\n")] for each in (before[file], text))
        for lines, whole in ((old, before[file]), (new, text)):
            lines[-1] += "" if whole.endswith("\n") else "\\ No newline at end of file\n"
        yield from difflib.unified_diff(old, new, f"a/{file}", f"b/{file}", n=2)


def _heading(grid: Grid) -> list[str]:
    return ["Driver", *grid.drivers]


def _rows(grid: Grid) -> list[list[str]]:
    from envdoctor.projects.grid import GENERATIONS

    return [[f"{name} ({GENERATIONS[name]})", *cells] for name, cells in grid.rows.items()]


def _sentence(grid: Grid) -> str:
    return f"{grid.summary}: {grid.fault}." if grid.fault else f"{grid.summary}."


def _footing(grids: Sequence[Grid], version: str) -> str:
    return f"{_LEGEND} Predicted for {grids[0].platform} by envdoctor's matrix {version}." if grids else _NO_GPU_CODE


def add_grids(page: Page, grids: Sequence[Grid], version: str) -> None:
    for grid in grids:
        page.text(_sentence(grid), label=f"{', '.join(grid.files)}:", style="bold")
        page.blank()
        if grid.is_telling:
            for name, *cells in (_heading(grid), *_rows(grid)):
                page.verbatim(name.ljust(20) + "".join(cell.ljust(6) for cell in cells), 2)
            for warning in grid.warnings:
                page.text(f"{warning}.", label="*")
            page.blank()
    page.text(_footing(grids, version))


def grids_markdown(grids: Sequence[Grid], version: str) -> str:
    lines = []
    for grid in grids:
        lines += [f"**{markdown.escape(', '.join(grid.files))}:** {markdown.escape(_sentence(grid))}"]
        lines += markdown.table(_heading(grid), _rows(grid)) if grid.is_telling else [""]
        lines += [line for warning in grid.warnings for line in (markdown.escape(f"* {warning}."), "")]
    return markdown.joined([*lines, _footing(grids, version)])


def grids_html(grids: Sequence[Grid], version: str) -> str:
    parts = []
    for grid in grids:
        parts.append(html.paragraph(f"{', '.join(grid.files)}: {_sentence(grid)}"))
        parts.append(html.table([_heading(grid), *_rows(grid)] if grid.is_telling else []))
        parts += [html.paragraph(f"* {warning}.") for warning in grid.warnings]
    return html.document("".join([*parts, html.paragraph(_footing(grids, version))]))


def _data(text: str) -> str:
    return "%0A".join(escape_controls(line).replace("%", "%25") for line in text.split("\n"))


def annotation(level: str, message: str, **properties: object) -> str:
    """A workflow command of GitHub Actions."""
    escaped = (
        f"{key}={_data(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
    )
    return f"::{level} {','.join(escaped)}::{_data(message)}"


def github_lines(report: Report) -> Iterator[str]:
    for finding in report.findings:
        lines = [f"{finding.summary}."]
        for remedy in finding.remedies[:1]:
            lines += [f"Fix: {remedy.summary.rstrip('.')}.", *remedy.commands, *edit_lines(remedy)]
        place = vars(finding.location) if finding.location else {}
        yield annotation(_LEVELS[finding.severity], "\n".join(lines), **place, title=f"envdoctor {finding.cause}")
    for gap in (gap for gap in report.not_checked if gap.blocks_verdict):
        yield annotation("warning", f"{gap.what}: {gap.why}", title="envdoctor: not checked")
    if not report.count("error"):
        yield annotation("notice", headline(report), title=f"envdoctor: {report.verdict}")
