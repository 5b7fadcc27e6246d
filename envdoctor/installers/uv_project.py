"""A uv project, where `uv run` makes the environment match pyproject.toml each time."""

from __future__ import annotations

from dataclasses import replace

from envdoctor.installers.interface import Command
from envdoctor.installers.projects import ProjectInstaller, grouped, index_name, section_options
from envdoctor.installers.uv import Uv
from envdoctor.model.findings import Change
from envdoctor.model.project import Declaration
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.snapshot import Environment

_WHERE_CUDA_RUNS = "sys_platform == 'linux' or sys_platform == 'win32'"


class UvProject(ProjectInstaller):
    def commands(self, change: Change, environment: Environment) -> list[Command]:
        if not change.remove and not change.install:
            return Uv().commands(change, environment)
        return [*self._declare(change, environment), *self._install(change, environment)]

    def lock_commands(self, change: Change, environment: Environment) -> list[Command]:
        return [*self._declare(change, environment), ["uv", "lock", "--project", self.folder]]

    def to_leave_out(self, names: list[str]) -> str:
        return f"add `exclude-dependencies = {names}` under [tool.uv], or the next `uv run` brings it back"

    def _declare(self, change: Change, environment: Environment) -> list[Command]:
        """--frozen, as only the last state need be solvable."""
        pins = [(Requirement.parse(pin), line) for pin, line in self.new_lines(change)]
        # `uv add` keeps a line's old source and old extras, and the whole line if its marker is another.
        is_narrowed = bool(self.python_limits(change))
        stale = [
            line
            for pin in map(Requirement.parse, change.install)
            for line in self.project.declarations(pin.name)
            if is_narrowed or line.source or (pin.extras and set(line.extras) - set(pin.extras))
        ]
        commands = grouped([(self._edit("remove", line), line.name) for line in (*self.dropped_lines(change), *stale)])
        commands += grouped([(self._edit("add", line), _text(pin, line)) for pin, line in pins])
        if tables := self._tables(change):
            commands.append(self.append(tables, environment))
        return commands

    def _edit(self, verb: str, line: Declaration) -> Command:
        return ["uv", verb, "--frozen", "--project", self.folder, *section_options(line)]

    def _tables(self, change: Change) -> list[str]:
        """An index that `uv add --index` writes is not explicit, and then hides newer releases of everything else."""
        lines = ["[tool.uv]", f"exclude-dependencies = {names}"] if (names := self.returning(change)) else []
        if not change.index:
            return lines
        index = index_name(change.index)
        if index not in self.project.indexes:
            lines += ["[[tool.uv.index]]", f"name = '{index}'", f"url = '{change.index}'", "explicit = true"]
        for name in map(name_of, change.install):
            has_one = any(line.source for line in self.project.declarations(name))  # that may have served both
            marker = _WHERE_CUDA_RUNS if has_one else self.this_system
            lines += [f"[tool.uv.sources.'{name}']", f"index = '{index}'", f"marker = {marker!r}"]
        return lines

    def _install(self, change: Change, environment: Environment) -> list[Command]:
        """The first sync fetches everything before anything is removed. The second repairs files that were shared."""
        lines = [line for pin in change.install for line in self.places_for(pin, change)]
        sections = dict.fromkeys(f"--{line.section}={line.group}" for line in lines if line.group)
        # Told no Python, uv may prefer another, and make the environment anew.
        sync = [
            "uv",
            "sync",
            "--inexact",
            "--project",
            self.folder,
            "--python",
            environment.python or "python",
            *sections,
        ]
        commands = [sync]
        if change.remove:
            commands.append([*Uv().command("uninstall", environment), *change.remove])
            commands.append([*sync, *(f"--reinstall-package={name_of(pin)}" for pin in change.install)])
        return commands + (
            Uv().commands(replace(change, install=(), remove=()), environment) if change.reinstall else []
        )


def _text(pin: Requirement, line: Declaration) -> str:
    """Without the build's tag, which other systems could not meet: the source chooses the build."""
    extras = ",".join(pin.extras or line.extras)
    text = f"{pin.name}{f'[{extras}]' if extras else ''}{pin.without_tag().specifier}"
    return f"{text}; {line.marker}".replace('"', "'") if line.marker else text
