"""What the installers of projects share. They change the manifest, so that the tool's next sync keeps the fix."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from envdoctor.installers.interface import Command, Installer
from envdoctor.model.findings import Change
from envdoctor.model.paths import file_name, folder_of
from envdoctor.model.project import Declaration, Project, Section
from envdoctor.model.requirement import name_of, satisfies
from envdoctor.model.snapshot import Environment
from envdoctor.model.versions import pair

_SECTION_OPTIONS = {Section.EXTRA: "--optional", Section.GROUP: "--group"}
# With no quote of its own but the single one, so that every shell passes it on.
_APPEND = "import sys; print(str(), *sys.argv[2:], sep=chr(10), file=open(sys.argv[1], 'a'))"


class ProjectInstaller(Installer):
    def __init__(self, project: Project) -> None:
        self.project, self.folder = project, folder_of(project.manifest)

    def rewritten_files(self, change: Change, environment: Environment) -> list[str]:
        return [self.project.manifest, os.path.join(self.folder, f"{self.project.tool}.lock")]

    def lock_commands(self, change: Change, environment: Environment) -> list[Command]:
        """Those that change the manifest and the lock file, and install nothing."""
        raise NotImplementedError

    def obstacle(self, change: Change) -> str | None:
        """Why the change cannot be made to last without the user."""
        project = self.project
        manifest = file_name(project.manifest)
        if project.is_dynamic and any(line.section is Section.MAIN for _, line in self.new_lines(change)):
            return f"{manifest} reads its dependencies from another file, so change them there"
        for name in map(name_of, change.install):
            if any(line.source == "several" for line in project.declarations(name)):
                return f"{manifest} chooses among several sources for {name}, so change the one for this machine there"
        if change.index and not project.takes_index:
            return f"{manifest} lists its indexes or sources inline, so add this one there"
        if (names := self.returning(change)) and not project.takes_exclusions:
            return f"Another package asks for {', '.join(names)}, so {self.to_leave_out(names)}"
        return None

    def to_leave_out(self, names: list[str]) -> str:
        return f"{self.project.tool} will install it again unless that package goes"

    def returning(self, change: Change) -> list[str]:
        """What the change removes for good, and the next sync would bring back."""
        return [name for name in self.dropped(change) if name in self.project.brought]

    @staticmethod
    def dropped(change: Change) -> list[str]:
        kept = set(map(name_of, (*change.install, *change.reinstall)))
        return [name for name in change.remove if name not in kept]

    def dropped_lines(self, change: Change) -> Iterator[Declaration]:
        return (line for name in self.dropped(change) for line in self.project.declarations(name))

    def new_lines(self, change: Change) -> list[tuple[str, Declaration]]:
        """Each pin with its place. Where a flavour leaves the main list, no install is left with neither."""
        lines = [(pin, line) for pin in change.install for line in self.places_for(pin, change)]
        heir, limits = next(iter((*change.install, *change.reinstall)), None), self.python_limits(change)
        for old in self.dropped_lines(change):
            if not heir or old.section is not Section.MAIN or old.name.startswith("nvidia-"):
                continue
            places = [*self.project.declarations(name_of(heir)), *(line for pin, line in lines if pin == heir)]
            in_main = [line for line in places if line.section is Section.MAIN]
            if not in_main:
                lines.append(
                    (heir, Declaration(name_of(heir), marker=_all_of(old.marker or self.this_system, *limits)))
                )
            if not (old.marker or any(line in self.project.declared for line in in_main)):
                elsewhere = " or ".join(map(_opposite, (self.this_system, *limits)))
                lines.append((old.name + old.specifier, replace(old, marker=elsewhere, source=None)))
        return lines

    def places_for(self, pin: str, change: Change) -> list[Declaration]:
        """Each with the marker that it is to have."""
        limits = self.python_limits(change)
        return [replace(line, marker=_all_of(line.marker, *limits)) for line in self._places_for(pin, change)]

    def python_limits(self, change: Change) -> list[str]:
        """Markers. The tool locks for every Python that the project admits, and fails on one that a pin refuses."""
        if not (change.pythons and self.project.pythons):
            return []
        low, high = pair(change.pythons.partition("-")[0]), pair(change.pythons.rpartition("-")[2])
        earlier, later = f"{low[0]}.{low[1] - 1}.99", f"{high[0]}.{high[1] + 1}"
        limits = []
        if low[1] and satisfies(earlier, self.project.pythons):
            limits.append(f"python_version >= '{low[0]}.{low[1]}'")
        if self.project.tool == "poetry" and high[1] and satisfies(later, self.project.pythons):  # uv ignores a cap
            limits.append(f"python_version < '{later}'")
        return limits

    def _places_for(self, pin: str, change: Change) -> list[Declaration]:
        """Its own lines; or else the place of a line that it replaces; or else a new line for this system alone."""
        name = name_of(pin)
        if lines := self.project.declarations(name):
            return lines
        for line in self.dropped_lines(change):
            return [Declaration(name, line.section, line.group, marker=line.marker or self.this_system)]
        extra = self.project.extra
        return [Declaration(name, Section.EXTRA if extra else Section.MAIN, extra, marker=self.this_system)]

    @property
    def this_system(self) -> str:
        """Most GPU wheels exist for one system, and must not stop the project from installing on another."""
        return "sys_platform == 'win32'" if self.project.platform.startswith("win") else "sys_platform == 'linux'"

    def append(self, lines: list[str], environment: Environment) -> Command:
        """For the tables that the tool has no command to write."""
        return [environment.python or "python", "-c", _APPEND, self.project.manifest, *lines]


def _opposite(marker: str) -> str:
    name, sign, value = marker.split()
    return " ".join((name, {"==": "!=", ">=": "<", "<": ">="}[sign], value))


def _all_of(own: str | None, *more: str) -> str | None:
    return " and ".join(filter(None, (f"({own})" if own and more and " or " in own else own, *more))) or None


def section_options(line: Declaration) -> list[str]:
    """uv and Poetry spell these alike."""
    return [_SECTION_OPTIONS[line.section], line.group] if line.group else []


def index_name(url: str) -> str:
    """pytorch-cu126, as the tools' own manuals call it."""
    parts = urlsplit(url)
    owner = (parts.hostname or "index").split(".")[-2:][0]
    return f"{owner}-{parts.path.rstrip('/').rpartition('/')[2]}"


def grouped(entries: list[tuple[Command, str]]) -> list[Command]:
    """One command for all the words that follow the same start."""
    commands: dict[tuple[str, ...], Command] = {}
    for start, word in entries:
        commands.setdefault(tuple(start), list(start)).append(word)
    return list(commands.values())
