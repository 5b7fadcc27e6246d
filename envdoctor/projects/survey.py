"""The files that the paths name, read and judged together."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from envdoctor.files import InputError
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.findings import BEST_TO_WORST, SEVERITIES, Finding, Report, SetupVerdict
from envdoctor.model.provenance import Origin
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import NotChecked, Snapshot
from envdoctor.projects.judging import Examiner, Judged, Reading
from envdoctor.projects.own_code import imported_unnamed
from envdoctor.projects.weighing import beside_the_readme, deciding, distinct, is_incidental
from envdoctor.sources.project.discovery import Found, discover
from envdoctor.sources.project.install_stops import is_a_stop
from envdoctor.sources.project.kinds import Kind, kind_of
from envdoctor.sources.project.steps import PipInstall, Setup
from envdoctor.sources.project.tree import Tree, folder_of, root_of, tidy

_CONTAINERS = (Kind.COMPOSE, Kind.DOCKERFILE)
_USED_WITHOUT_CONTAINERS = frozenset(Kind) - {*_CONTAINERS, Kind.SHELL}
_NAMES_SHOWN = 8


@dataclass
class Part:
    """What one path names: a file, or the files of a folder."""

    tree: Tree
    readings: list[Reading] = field(default_factory=list)
    unread: list[NotChecked] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)


def read_part(path: str, examiner: Examiner, tree: Tree | None = None) -> Part:
    path = tidy(path)
    part = Part(tree or Tree(root_of(path)))
    if not os.path.isdir(path):
        part.readings.append(examiner.read(Found(path, kind_of(path) or Kind.REQUIREMENTS), part.tree))
        return part
    found, part.passed_over = discover(path, examiner.platform)
    for each in found:
        try:
            part.readings.append(examiner.read(each, part.tree))
        except InputError as error:
            if each.kind is not Kind.README:  # most install nothing
                part.unread.append(NotChecked(each.path, str(error), blocks_verdict=each.is_usual))
    if not (part.readings or part.unread):
        others = f"; name {part.passed_over[0]} to have it judged" if part.passed_over else ""
        raise InputError(f"{path} holds no requirements, lock, environment, Docker or compose file for a GPU{others}")
    if part.tree.is_file(installer := tidy(path, "install.py")):
        part.unread.append(NotChecked(installer, "it is a program, and may install other builds than the files name"))
    part.readings = [each for each in part.readings if not any(_speaks_for(other, each) for other in part.readings)]
    return part


def _speaks_for(reader: Reading, read: Reading) -> bool:
    """A file that another one leads to is judged there, with what that installs first."""
    kind, other = reader.found.kind, read.found.kind
    if kind is Kind.README or read.found.path not in reader.followed or reader.found.path in read.followed:
        return False
    if kind is other is Kind.COMPOSE and any(_asks_for_a_card(setup) for setup in read.setups):
        return False  # it can be started by itself
    if kind is Kind.SETUP and other is Kind.REQUIREMENTS:
        return False  # it is installed by itself too
    if kind in _CONTAINERS:
        return other not in _USED_WITHOUT_CONTAINERS or (not read.found.is_usual and _is_half_a_list(read, reader))
    is_beside = folder_of(reader.found.path) == folder_of(read.found.path)
    return reader.found.is_usual or not read.found.is_usual or (kind is not Kind.REQUIREMENTS and is_beside)


def _is_half_a_list(read: Reading, reader: Reading) -> bool:
    """One command installs it together with a file that it does not lead to itself."""
    steps = (step for setup in reader.setups for step in setup.steps if isinstance(step, PipInstall))
    lists = ({line.spec.place.file for line in step.lines} - {step.place.file} for step in steps)
    return any(read.found.path in files and files - {read.found.path, *read.followed} for files in lists)


def _asks_for_a_card(setup: Setup) -> bool:
    return bool(setup.access and setup.access.route not in (None, "none"))


def _settles_the_framework(each: Judged, catalog: Catalog) -> bool:
    """An image is no help to those who install without it."""
    has_one = any(profile.is_main_framework for profile in catalog.profiles_of(each.report.facts.packages))
    return has_one and not is_incidental(each) and each.reading.found.kind not in _CONTAINERS


def _are_of_side_projects(settling: Sequence[Judged], readmes: Sequence[Reading], examiner: Examiner) -> bool:
    """They lie in folders of their own, and the README installs another framework than any of them."""

    def mains(judged: Iterable[Judged]) -> set[str]:
        packages = (package for each in judged for package in each.report.facts.packages)
        return {profile.name for profile in examiner.matrix.catalog.profiles_of(packages) if profile.is_main_framework}

    tops = {folder_of(reading.found.path) for reading in readmes}
    if any(each.reading.found.project or folder_of(each.reading.found.path) in tops for each in settling):
        return False
    return bool(mains(each for reading in readmes for each in examiner.judge_all(reading)) - mains(settling))


@dataclass
class Survey:
    """A part, judged."""

    part: Part
    setups: list[Judged]
    deciding: list[Judged]

    @classmethod
    def of(cls, part: Part, examiner: Examiner) -> Survey:
        readmes = [reading for reading in part.readings if reading.found.kind is Kind.README]
        files = [reading for reading in part.readings if reading.found.kind is not Kind.README]
        judged = [each for reading in files for each in examiner.judge_all(reading)]
        settling = [each for each in judged if _settles_the_framework(each, examiner.matrix.catalog)]
        is_settled = bool(settling) and not _are_of_side_projects(settling, readmes, examiner)
        readmes = [reading for reading in readmes if reading.followed or not is_settled]
        told = [each for reading in readmes for each in examiner.judge_all(reading)]
        if is_settled:
            setups = distinct(judged)
            chosen = beside_the_readme(deciding(setups), told)
            setups += [way for way in told if any(way.setup is each.setup for each in chosen)]
            return cls(part, setups, chosen or judged[:1])
        followed = {path for reading in readmes for path in reading.followed}
        judged = [each for each in judged if each.reading.found.path not in followed] + told
        setups = distinct(judged)
        return cls(part, setups, deciding(setups) or judged[:1])


def describe(each: Judged) -> str:
    """Its first fault, or else what it installs."""
    report = each.report
    faults = [finding.summary for finding in report.findings if finding.severity == "error"]
    faults += [f"not checked: {gap.what}" for gap in report.not_checked if gap.blocks_verdict and report.facts.gpus]
    warnings = (finding for finding in report.findings if finding.severity == "warning")
    faults += [finding.summary for finding in sorted(warnings, key=lambda finding: not is_a_stop(finding))]
    frameworks = (package for package in report.facts.packages if package.role is Role.FRAMEWORK)
    builds = [
        p.label + (f" (CUDA {p.cuda})" if p.cuda else " (no CUDA)" if p.gpu_build is False else "") for p in frameworks
    ]
    container = report.facts.container
    if faults and is_incidental(each) and report.count("error"):
        return f"{faults[0]}. That comes only as a dependency, so a suitable build that is installed first would stay"
    installed = ", ".join(builds) or (container.image if container else "no GPU framework")
    unlisted = each.contents.unlisted if each.setup.is_optional else []
    return next(iter(faults), installed + (f"; not checked: {', '.join(unlisted)}" if unlisted else ""))


def _once(findings: list[Finding]) -> list[Finding]:
    """A line that several setups lead to is told of once, with its gravest finding."""
    unique: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)):
        place = finding.summary if finding.severity == "info" else finding.location  # a remark shows none
        unique.setdefault((finding.cause, finding.subject, place), finding)
    return list(unique.values())


def _has_framework(report: Report) -> bool:
    return any(package.role is Role.FRAMEWORK for package in report.facts.packages)


def merged(reports: Sequence[Report], examiner: Examiner) -> Report:
    """With the facts of the first among the worst."""
    empty = Report(Snapshot(origin=Origin.PROJECT), (), examiner.matrix.version, strict=examiner.strict)
    worst = max(
        reports, key=lambda report: (BEST_TO_WORST.index(report.verdict), _has_framework(report)), default=empty
    )
    return replace(
        worst,
        findings=tuple(_once([finding for report in (worst, *reports) for finding in report.findings])),
        not_checked=tuple(dict.fromkeys(gap for report in reports for gap in report.not_checked)),
        notes=tuple(dict.fromkeys(note for report in reports for note in report.notes)),
        setups=tuple(setup for report in reports for setup in report.setups),
    )


def _unnamed(survey: Survey, catalog: Catalog) -> Iterable[NotChecked]:
    judged = (*survey.setups, *survey.deciding)
    code = next((each.reading.code for each in judged), None)
    installed = [package for each in judged for package in each.report.facts.packages]
    is_open = any(gap.blocks_verdict for each in survey.deciding for gap in each.report.not_checked)
    has_failed = any(each.report.count("error") for each in survey.deciding)
    return imported_unnamed(code, installed, catalog) if code and not (is_open or has_failed) else ()


def report_of(surveys: Sequence[Survey], examiner: Examiner) -> Report:
    report = merged([each.report for survey in surveys for each in survey.deciding], examiner)
    setups = [each for survey in surveys for each in survey.setups or survey.deciding]
    passed_over = [path for survey in surveys for path in survey.part.passed_over]
    notes = list(report.notes)
    if passed_over:
        more = " and more" if len(passed_over) > _NAMES_SHOWN else ""
        notes.append(
            f"Passed over, as named for other hardware or other work: {', '.join(passed_over[:_NAMES_SHOWN])}{more}."
        )
    if examiner.platform == "win-64" and any(each.report.facts.os == "wsl" for each in setups):
        report = replace(report, facts=replace(report.facts, os="windows"))
        notes.append("Containers and shell scripts are judged as in WSL2, where they run.")
    gaps = [gap for survey in surveys for gap in (*survey.part.unread, *_unnamed(survey, examiner.matrix.catalog))]
    return replace(
        report,
        not_checked=(*report.not_checked, *gaps),
        notes=tuple(notes),
        setups=tuple(
            SetupVerdict(each.setup.file, each.setup.variant, each.report.verdict, describe(each)) for each in setups
        ),
    )
