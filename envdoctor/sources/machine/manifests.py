"""What a uv, Poetry or pixi project declares about the packages of its environment."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, Literal

from envdoctor.files import InputError, parse_toml
from envdoctor.model.project import Declaration, Project, Section, declared_pythons
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.snapshot import Environment
from envdoctor.model.versions import normalise
from envdoctor.sources.machine.host import Host
from envdoctor.sources.machine.project_environments import ProjectEnvironment

_LOCK_LIMIT = 32 << 20


def read_project(
    host: Host,
    maker: ProjectEnvironment,
    environment: Environment,
    installed: Collection[str],
    gpu_packages: Collection[str],
    platform: str | None = None,
) -> Project:
    """Raises InputError for a manifest that is not TOML."""
    path = os.path.join(maker.project, "pixi.toml")
    if maker.tool != "pixi" or not host.is_file(path):
        path = os.path.join(maker.project, "pyproject.toml")
    manifest = _Manifest(host, path, environment, installed, platform or host.conda_platform)
    project = {"uv": manifest.of_uv, "poetry": manifest.of_poetry, "pixi": manifest.of_pixi}[maker.tool or "uv"]()
    lock = host.text(os.path.join(maker.project, f"{maker.tool}.lock"), _LOCK_LIMIT) or ""
    locked = set(map(normalise, re.findall(r'^(?:name = "|  name: )([\w.-]+)', lock, re.M)))
    return replace(
        project, brought=tuple(name for name in gpu_packages if name in locked and not project.declarations(name))
    )


def _table(data: object, *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _names(tables: object) -> tuple[str, ...]:
    return tuple(str(table["name"]) for table in _as_list(tables) if "name" in _table(table))


class _Manifest:
    def __init__(
        self, host: Host, path: str, environment: Environment, installed: Collection[str], platform: str
    ) -> None:
        self.path, self.environment, self.installed = path, environment, installed
        self.text = host.text(path) or ""
        self.data = parse_toml(self.text, path)
        self.platform = platform

    @property
    def _pythons(self) -> str:
        return declared_pythons(_table(self.data, "project"), _table(self.data, "tool", "poetry", "dependencies"))

    def of_uv(self) -> Project:
        settings = _table(self.data, "tool", "uv")
        sources = {normalise(name): value for name, value in _table(settings, "sources").items()}
        lines = [*self._standard(), *self._lines(settings.get("dev-dependencies"), Section.GROUP, "dev")]
        return Project(
            "uv",
            self.path,
            self.platform,
            declared=tuple(replace(line, source=self._uv_source(sources.get(line.name))) for line in lines),
            indexes=_names(settings.get("index")),
            takes_index=self._takes("[[tool.uv.index]]\n[tool.uv.sources.envdoctor]"),
            takes_exclusions=self._takes("[tool.uv]"),
            is_dynamic="dependencies" in _as_list(_table(self.data, "project").get("dynamic")),
            pythons=self._pythons,
        )

    def _uv_source(self, value: object) -> Literal["one", "several"] | None:
        entries = [_table(entry) for entry in _as_list(value)]
        if not entries:
            return None
        is_plain = len(entries) == 1 and not {"extra", "group"} & set(entries[0])
        return "one" if is_plain and self._holds(entries[0].get("marker")) else "several"

    def of_poetry(self) -> Project:
        settings = _table(self.data, "tool", "poetry")
        own = list(self._poetry_table(_table(settings, "dependencies"), None))
        own += self._poetry_table(_table(settings, "dev-dependencies"), "dev")
        for group, table in _table(settings, "group").items():
            own += self._poetry_table(_table(table, "dependencies"), group)
        # Poetry's own table only adds the source to a line that the standard one has.
        sources = {line.name: line.source for line in own}
        standard = [replace(line, source=sources.get(line.name)) for line in self._standard()]
        own = [line for line in own if all(line.name != other.name for other in standard)]
        return Project(
            "poetry",
            self.path,
            self.platform,
            (*standard, *own),
            indexes=_names(settings.get("source")),
            pythons=self._pythons,
        )

    def _poetry_table(self, table: dict[str, Any], group: str | None) -> Iterator[Declaration]:
        for name, value in table.items():
            if normalise(name) not in self.installed:
                continue
            details = _table(value)
            yield Declaration(
                normalise(name),
                Section.GROUP if group else Section.MAIN,
                group,
                extras=tuple(map(str, _as_list(details.get("extras")))),
                marker=str(details["markers"]) if "markers" in details else None,
                source="several" if isinstance(value, list) else "one" if {"source", "url"} & set(details) else None,
            )

    def of_pixi(self) -> Project:
        is_pyproject = os.path.basename(self.path) == "pyproject.toml"
        settings = _table(self.data, "tool", "pixi") if is_pyproject else self.data
        chosen = _table(settings, "environments").get(os.path.basename(self.environment.prefix or ""))
        features = [str(name) for name in _as_list(chosen.get("features") if isinstance(chosen, dict) else chosen)]
        parts: dict[str | None, dict[str, Any]] = {None: settings}
        parts.update((name, _table(settings, "feature", name)) for name in features)
        declared = [line for line in self._standard() if line.group in parts] if is_pyproject else []
        declared += [line for feature, table in parts.items() for line in self._pixi_feature(table, feature)]
        workspace = _table(settings, "workspace") or _table(settings, "project")
        cuda = [_table(table, "system-requirements").get("cuda") for table in parts.values()]
        return Project(
            "pixi",
            self.path,
            self.platform,
            declared=tuple(declared),
            has_other_platforms=len(_as_list(workspace.get("platforms"))) > 1,
            feature=features[0] if features else None,
            cuda=max((str(version) for version in cuda if version), default=None),
        )

    def _pixi_feature(self, table: dict[str, Any], feature: str | None) -> Iterator[Declaration]:
        section = Section.GROUP if feature else Section.MAIN
        for platform, part in ((None, table), (self.platform, _table(table, "target", self.platform))):
            for key in ("dependencies", "pypi-dependencies"):
                names = (normalise(name) for name in _table(part, key))
                for name in filter(self.installed.__contains__, names):
                    yield Declaration(name, section, feature, platform=platform, conda=key == "dependencies")

    def _standard(self) -> Iterator[Declaration]:
        yield from self._lines(_table(self.data, "project").get("dependencies"), Section.MAIN, None)
        for extra, lines in _table(self.data, "project", "optional-dependencies").items():
            yield from self._lines(lines, Section.EXTRA, extra)
        for group, lines in _table(self.data, "dependency-groups").items():
            yield from self._lines(lines, Section.GROUP, group)

    def _lines(self, lines: object, section: Section, group: str | None) -> Iterator[Declaration]:
        for line in _as_list(lines):
            if not isinstance(line, str) or name_of(line) not in self.installed:
                continue
            requirement = Requirement.parse_or_none(line)
            if requirement and self._holds(requirement.marker):
                own = Declaration(requirement.name, section, group, requirement.extras, requirement.marker)
                yield replace(own, specifier=requirement.specifier)

    def _holds(self, marker: object) -> bool:
        requirement = Requirement.parse_or_none(f"any; {marker}") if marker else None
        return not requirement or requirement.applies_to(InstallTarget(self.platform, self.environment.python_version))

    def _takes(self, tables: str) -> bool:
        """TOML lets no table be opened twice, nor one that was written inline be added to."""
        try:
            parse_toml(f"{self.text}\n{tables}\n", self.path)
        except InputError:
            return False
        return True
