"""A Poetry project. Poetry only declares and locks, as it would install into whichever environment is active."""

from __future__ import annotations

from envdoctor.installers.interface import Command
from envdoctor.installers.pip import Pip
from envdoctor.installers.projects import ProjectInstaller, grouped, index_name, section_options
from envdoctor.installers.uv import Uv
from envdoctor.model.findings import Change
from envdoctor.model.project import Declaration, Section
from envdoctor.model.snapshot import Environment


class Poetry(ProjectInstaller):
    def commands(self, change: Change, environment: Environment) -> list[Command]:
        installer = Uv() if environment.kind == "uv" else Pip()
        return [*self.lock_commands(change, environment), *installer.commands(change, environment)]

    def lock_commands(self, change: Change, environment: Environment) -> list[Command]:
        poetry = ["poetry", "--no-interaction", "--project", self.folder]
        pins = self.new_lines(change)
        stale = [line for _, line in pins if line.source and not change.index]
        removals = [
            ([*poetry, "remove", "--lock", *_group(line)], line.name) for line in (*self.dropped_lines(change), *stale)
        ]
        commands, source = grouped(removals), []
        if change.index:
            source = ["--source", index_name(change.index)]
            if source[1] not in self.project.indexes:
                commands.append([*poetry, "source", "add", "--priority", "explicit", source[1], change.index])
        return commands + grouped(
            [([*poetry, "add", "--lock", *source, *section_options(line)], _text(pin, line)) for pin, line in pins]
        )


def _group(line: Declaration) -> list[str]:
    return ["--group", line.group] if line.group and line.section is Section.GROUP else []


def _text(pin: str, line: Declaration) -> str:
    pin = pin.replace("===", "==")
    if line.extras and "[" not in pin:
        pin = f"{line.name}[{','.join(line.extras)}]{pin[len(line.name) :]}"
    return f"{pin}; {line.marker}".replace('"', "'") if line.marker else pin
