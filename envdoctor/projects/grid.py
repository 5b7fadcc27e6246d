"""A project against every card generation and the main driver branches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from envdoctor.model.causes import Cause
from envdoctor.model.findings import Finding, Report
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.text_enum import TextEnum
from envdoctor.model.versions import within
from envdoctor.projects.judging import Examiner, Judged
from envdoctor.projects.survey import Part, Survey, report_of
from envdoctor.sources.assumed import assume

GENERATIONS = {
    "Maxwell": "GTX 980",
    "Pascal": "GTX 1080",
    "Volta": "V100",
    "Turing": "RTX 2080",
    "Ampere": "RTX 3090",
    "Ada": "RTX 4090",
    "Hopper": "H100",
    "Blackwell": "B200",
    "RTX 50": "RTX 5090",
}
_BRANCHES = (470, 525, 535, 550, 570, 580)
_CARDS_IN_A_MACHINE = 8  # so that no service asks for one that is not there


class Cell(TextEnum):
    RUNS = "yes"
    WARNED = "yes*"  # unless what a warning says comes true
    SLOW = "slow"  # it compiles its kernels at the first start
    FAILS = "no"
    UNKNOWN = "?"
    NO_SUCH_MACHINE = "-"  # that driver does not take that card


@dataclass(frozen=True)
class Grid:
    files: tuple[str, ...]
    platform: str
    drivers: tuple[str, ...]
    rows: dict[str, tuple[Cell, ...]]
    summary: str
    fault: str | None = None  # where it runs nowhere, why not on a common machine
    warnings: tuple[str, ...] = ()  # of the cells that are marked so

    @property
    def is_telling(self) -> bool:
        return any(cell not in (Cell.UNKNOWN, Cell.NO_SUCH_MACHINE) for row in self.rows.values() for cell in row)

    @property
    def verdict(self) -> str:
        cells = {cell for row in self.rows.values() for cell in row}
        return "ok" if cells & {Cell.RUNS, Cell.WARNED, Cell.SLOW} else "unknown" if Cell.UNKNOWN in cells else "error"


def _cell(report: Report) -> Cell:
    if report.verdict in ("error", "unknown"):
        return Cell.FAILS if report.verdict == "error" else Cell.UNKNOWN
    causes = {finding.cause for finding in report.findings if finding.severity != "info"}
    if Cause.PTX_JIT_ONLY in {finding.cause for finding in report.findings}:
        return Cell.UNKNOWN if Cause.KNOWN_BUG in causes else Cell.SLOW  # such a start often ends in that bug
    if any(finding.cause is Cause.TOOLKIT_LACKS_ARCH for finding in _warnings(report)):
        return Cell.UNKNOWN  # only the driver's own compiler could still save it
    return Cell.WARNED if _warnings(report) else Cell.RUNS


def _warnings(report: Report) -> list[Finding]:
    """Not those about a way to install which nobody has to take."""
    others = tuple(f"In {setup.file}" for setup in report.setups)
    findings = (each for each in report.findings if each.severity == "warning")
    return [finding for finding in findings if not finding.summary.startswith(others)]


def _spans(names: Sequence[str], chosen: Sequence[str]) -> str:
    runs = [list(run) for is_chosen, run in groupby(names, key=chosen.__contains__) if is_chosen]
    parts = [part for run in runs for part in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else run)]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def _summary(rows: dict[str, tuple[Cell, ...]], drivers: Sequence[str], choice: str) -> str:
    is_warned = any(Cell.WARNED in row for row in rows.values())
    rows = {name: tuple(Cell.RUNS if cell is Cell.WARNED else cell for cell in row) for name, row in rows.items()}

    def best(row: tuple[Cell, ...]) -> Cell:
        return min(row, key=[Cell.RUNS, Cell.SLOW, Cell.UNKNOWN, Cell.FAILS, Cell.NO_SUCH_MACHINE].index)

    named = {kind: _spans(list(rows), [name for name, row in rows.items() if best(row) is kind]) for kind in Cell}
    working = [row for row in rows.values() if best(row) in (Cell.RUNS, Cell.SLOW)]
    # Only a driver that takes the card, and still fails, says anything of the project.
    floors = [row.index(best(row)) for row in working if Cell.FAILS in row[: row.index(best(row))]]
    driver = f", driver {drivers[max(floors)]} or later" if floors else ""
    parts = [
        named[Cell.RUNS]
        and f"runs on {named[Cell.RUNS]}{driver}{choice}{', but see the warnings' if is_warned else ''}",
        named[Cell.SLOW] and f"starts slowly on {named[Cell.SLOW]}",
        named[Cell.UNKNOWN] and f"not known for {named[Cell.UNKNOWN]}",
        named[Cell.FAILS] and (f"not on {named[Cell.FAILS]}" if working or named[Cell.UNKNOWN] else "runs on no card"),
    ]
    text = "; ".join(filter(None, parts))
    return text[:1].upper() + text[1:]


def _says_something_of_cards(each: Judged) -> bool:
    """A package that only can use one, such as Numba, does not."""
    facts = each.report.facts
    has_builds = any(package.role is Role.FRAMEWORK or package.gpu_build for package in facts.packages)
    is_open = any(gap.blocks_verdict for gap in facts.not_checked)
    return bool(has_builds or is_open or facts.binaries or (facts.container and facts.container.cuda))


def _grid(part: Part, examiner: Examiner) -> Grid | None:
    matrix = examiner.matrix
    drivers = tuple(map(str, dict.fromkeys((*_BRANCHES, matrix.levels[-1].branch))))
    rows, fault, files, warnings = {}, None, dict[str, None](), dict[object, str]()
    takes_a_choice, unjudged = False, dict[str, None]()
    for name, card in GENERATIONS.items():
        cells = []
        for driver in drivers:
            machine = assume(Snapshot(), matrix, [card] * _CARDS_IN_A_MACHINE, driver, examiner.platform)
            generation = matrix.generation(machine.gpus[0].compute_capability)
            if generation and not within(driver, generation.drivers):
                cells.append(Cell.NO_SUCH_MACHINE)
                continue
            there = replace(examiner, machine=machine)
            survey = Survey.of(part, there)
            report = report_of([survey], there)
            if not any(map(_says_something_of_cards, survey.setups)):
                return None
            cells.append(_cell(report))
            for warning in _warnings(report) if cells[-1] is Cell.WARNED else ():
                warnings.setdefault((warning.cause, warning.subject), warning.summary)
            files |= dict.fromkeys(each.setup.file for each in survey.setups if _says_something_of_cards(each))
            unjudged |= dict.fromkeys(name for each in survey.deciding for name in each.contents.unlisted)
            fails = any(each.report.count("error") for each in survey.setups)
            takes_a_choice |= fails and cells[-1] is not Cell.FAILS
            fault = report.findings[0].summary if name == "Ampere" and report.findings else fault
        rows[name] = tuple(cells)
    choice = ", each with the file, extra or service that suits it" if takes_a_choice else ""
    summary = _summary(rows, drivers, choice) + (f"; not checked: {', '.join(unjudged)}" if unjudged else "")
    grid = Grid(tuple(files), examiner.platform, drivers, rows, summary, warnings=tuple(warnings.values()))
    return replace(grid, fault=fault) if grid.verdict == "error" else grid


def _alternatives(part: Part) -> Iterator[Part]:
    """Files of one kind in one folder are for different hardware, and share a grid."""
    groups: dict[object, Part] = {}
    for reading in part.readings:
        key = (reading.found.kind, reading.found.path.rpartition("/")[0])
        groups.setdefault(key, Part(part.tree)).readings.append(reading)
    return iter(groups.values())


def grids(parts: Sequence[Part], examiner: Examiner) -> list[Grid]:
    """Files with the same grid share it."""
    unlike: dict[object, Grid] = {}
    for grid in filter(None, (_grid(each, examiner) for part in parts for each in _alternatives(part))):
        key = (tuple(grid.rows.values()), grid.summary, grid.fault, grid.warnings)
        unlike[key] = replace(grid, files=(*unlike[key].files, *grid.files)) if key in unlike else grid
    return list(unlike.values())
