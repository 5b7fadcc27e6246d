"""pyproject.toml: the standard tables, uv's sources, and Poetry's own tables."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from envdoctor.model.location import Location
from envdoctor.model.project import declared_pythons, poetry_specifier
from envdoctor.model.requirement import InstallTarget, name_of
from envdoctor.model.versions import normalise
from envdoctor.sources.project.markers import admitted_pythons, holds, nearest_python
from envdoctor.sources.project.steps import Index, Line, PipInstall, Setup, Unfollowed
from envdoctor.sources.project.toml_lines import TomlLines
from envdoctor.sources.project.tree import Context, folder_of, listed, table, tidy
from envdoctor.sources.project.words import Word

if TYPE_CHECKING:
    from envdoctor.sources.project.requirements import Gathering

MAX_VARIANTS = 60


class Manifest:
    def __init__(self, context: Context, path: str) -> None:
        self.context, self.path = context, path
        self.data = context.tree.toml(path)
        self.project = table(self.data, "project")
        self.uv, self.poetry = table(self.data, "tool", "uv"), table(self.data, "tool", "poetry")

    @cached_property
    def lines(self) -> TomlLines:
        return TomlLines(self.context.tree.text(self.path), self.path)

    @property
    def is_declared(self) -> bool:
        """Or else its dependencies are left to a setup.py."""
        is_dynamic = "dependencies" in listed(self.project.get("dynamic"))
        return bool(table(self.poetry, "dependencies") or self._files() or (self.project and not is_dynamic))

    @property
    def pythons(self) -> str:
        return declared_pythons(self.project, table(self.poetry, "dependencies"))

    @cached_property
    def _target(self) -> InstallTarget:
        return InstallTarget(self.context.platform, nearest_python(admitted_pythons(self.pythons), self.context.python))

    @property
    def extras(self) -> list[str]:
        return list(dict.fromkeys([*table(self.project, "optional-dependencies"), *table(self.poetry, "extras")]))

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys([*table(self.data, "dependency-groups"), *table(self.poetry, "group")]))

    @property
    def default_groups(self) -> list[str]:
        groups = table(self.poetry, "group")
        named = self.uv.get("default-groups", ["dev"] if self.uv else [])
        own = self.groups if named == "all" else listed(named)
        return [*map(str, own), *(name for name in groups if not table(groups, name).get("optional"))]

    def _files(self) -> list[str]:
        by_setuptools = table(self.data, "tool", "setuptools", "dynamic", "dependencies").get("file")
        by_hatch = table(self.data, "tool", "hatch", "metadata", "hooks", "requirements_txt").get("files")
        return list(map(str, listed(by_setuptools or by_hatch)))

    def gather(
        self, into: Gathering, extras: Collection[str], groups: Collection[str] = (), *, with_sources: bool
    ) -> None:
        chosen = self._with_own_extras(extras)
        groups = set(map(normalise, groups))
        for name in self._files():
            if self.context.tree.is_file(path := tidy(folder_of(self.path), name)) and path != self.path:
                into.add_file(path)
        lines = list(self._standard(chosen, groups))
        own = list(self._of_poetry(chosen, groups, is_enrichment=bool(self.project.get("dependencies"))))
        if with_sources:
            sources = {name_of(line.spec.text): line for line in own}
            lines = [self._with_source(line, sources, chosen, groups) for line in lines]
            into.install.indexes += self._general_indexes()
            overrides = self._overrides()
            lines = [Line(overrides.get(name_of(line.spec.text), line.spec), line.index) for line in lines]
            into.install.overrides += overrides.values()
            into.install.constraints += self._strings(
                self.uv.get("constraint-dependencies"), self.lines.table("tool.uv")
            )
        if not self.project.get("dependencies"):
            lines += own if with_sources else [Line(line.spec) for line in own]
        self.context.spend(self.path, len(lines))
        into.install.lines += (Line(_decided(line.spec, chosen, self._target), line.index) for line in lines)

    def _with_own_extras(self, extras: Collection[str]) -> set[str]:
        """An extra may ask for others of the same project."""
        own_name = normalise(str(self.project.get("name", "")))
        tables = {normalise(key): value for key, value in table(self.project, "optional-dependencies").items()}
        chosen, waiting = set(), list(map(normalise, extras))
        while waiting:
            if (extra := waiting.pop()) not in chosen:
                chosen.add(extra)
                for line in (str(line) for line in listed(tables.get(extra)) if name_of(str(line)) == own_name):
                    waiting += map(normalise, re.findall(r"[\w.-]+", line.partition("[")[2].partition("]")[0]))
        return chosen

    def _strings(self, items: object, start: Location) -> list[Line]:
        return [Line(Word(item, self.lines.string(item, start))) for item in listed(items) if isinstance(item, str)]

    def _standard(self, extras: Collection[str], groups: Collection[str]) -> Iterator[Line]:
        start = self.lines.key("dependencies", self.lines.table("project"))
        yield from self._strings(self.project.get("dependencies"), start)
        for name, chosen in (("project.optional-dependencies", extras), ("dependency-groups", groups)):
            for key, items in table(self.data, *name.split(".")).items():
                if normalise(key) in chosen:
                    yield from self._strings(items, self.lines.key(key, self.lines.table(name)))

    def _overrides(self) -> dict[str, Word]:
        overrides = self._strings(self.uv.get("override-dependencies"), self.lines.table("tool.uv"))
        return {name_of(line.spec.text): line.spec for line in overrides if self._applies(line.spec.text)}

    def _applies(self, spec: str) -> bool:
        return holds(spec.partition(";")[2].strip(), self._target)

    def _with_source(
        self, line: Line, of_poetry: dict[str, Line], extras: Collection[str], groups: Collection[str]
    ) -> Line:
        name = name_of(line.spec.text)
        for source in map(table, listed(self._uv_sources.get(name))):
            in_section = all(
                normalise(str(source[key])) in chosen
                for key, chosen in (("extra", extras), ("group", groups))
                if key in source
            )
            if in_section and holds(source.get("marker"), self._target, extras):
                return self._from(line, name, source, "index", listed(self.uv.get("index")))
        if enriched := of_poetry.get(name):
            return enriched if "@" in enriched.spec.text else Line(line.spec, enriched.index)
        return line

    @cached_property
    def _uv_sources(self) -> dict[str, Any]:
        return {normalise(name): value for name, value in table(self.uv, "sources").items()}

    def _from(self, line: Line, name: str, source: dict[str, Any], key: str, indexes: list[Any]) -> Line:
        """The line with the index or the address that its source names."""
        if address := next((str(source[kind]) for kind in ("url", "path", "git") if kind in source), None):
            _, semicolon, marker = line.spec.text.partition(";")
            return Line(Word(f"{name} @ {address} {semicolon}{marker}", self.lines.string(address)))
        index = next((each for each in map(table, indexes) if key in source and each.get("name") == source[key]), {})
        return Line(line.spec, self._address(index))

    def _address(self, index: dict[str, Any]) -> Word | None:
        return Word(str(index["url"]), self.lines.string(str(index["url"]))) if "url" in index else None

    def _general_indexes(self) -> Iterator[Index]:
        for index in map(table, (*listed(self.uv.get("index")), *listed(self.poetry.get("source")))):
            address = self._address(index)
            if address and not index.get("explicit") and index.get("priority") != "explicit":
                is_later = index.get("priority") in ("supplemental", "secondary") or index.get("secondary")
                yield Index(address, comes_first=not is_later)
        for key in ("index-url", "extra-index-url", "find-links"):
            for line in self._strings(self.uv.get(key), self.lines.table("tool.uv")):
                yield Index(line.spec, comes_first=key != "find-links", is_page=key == "find-links")

    def _of_poetry(self, extras: Collection[str], groups: Collection[str], is_enrichment: bool) -> Iterator[Line]:
        lists = (names for extra, names in table(self.poetry, "extras").items() if normalise(extra) in extras)
        asked = {normalise(str(name)) for names in lists for name in listed(names)}
        names = [f"group.{group}.dependencies" for group in table(self.poetry, "group") if normalise(group) in groups]
        for section in ("dependencies", *names):
            start = self.lines.table(f"tool.poetry.{section}")
            for name, value in table(self.poetry, *section.split(".")).items():
                for details in (each if isinstance(each, dict) else {"version": each} for each in listed(value)):
                    is_wanted = is_enrichment or not details.get("optional") or normalise(name) in asked
                    if name != "python" and is_wanted and self._poetry_line_holds(details, extras):
                        yield self._poetry_line(name, details, self.lines.key(name, start))

    def _poetry_line_holds(self, details: dict[str, Any], extras: Collection[str]) -> bool:
        system = f"sys_platform == '{details['platform']}'" if "platform" in details else None
        pythons = admitted_pythons(poetry_specifier(str(details.get("python", ""))))
        markers = (system, details.get("markers"))
        return self._target.python in pythons and all(holds(marker, self._target, extras) for marker in markers)

    def _poetry_line(self, name: str, details: dict[str, Any], key: Location) -> Line:
        version, extras = str(details.get("version", "")), ",".join(map(str, listed(details.get("extras"))))
        spec = name + (f"[{extras}]" if extras else "") + poetry_specifier(version)
        line = Line(Word(spec, self.lines.string(version, key) if version else key))
        return self._from(line, name, details, "source", listed(self.poetry.get("source")))

    def install(self, extras: Collection[str], groups: Collection[str]) -> Gathering:
        """As the project's own tool would make it."""
        from envdoctor.sources.project.requirements import Gathering, beside

        installer = PipInstall(Location(self.path, 1), "poetry" if self.poetry else "uv")
        gathering = Gathering(self.context, installer, beside(self.context, self.path))
        self.gather(gathering, extras, [*self.default_groups, *groups], with_sources=True)
        if self.is_declared or gathering.add_setup_files(folder_of(self.path), extras, installer.place):
            return gathering
        if self.project or self.context.tree.is_file(tidy(self.path, "..", "setup.py")):
            why = "they are left to setup.py or another build program, and none is run"
            gathering.gaps.append(Unfollowed("its dependencies", why, installer.place))
        return gathering


def _decided(spec: Word, extras: Collection[str], target: InstallTarget) -> Word:
    """Extras are not known later, so a marker that names one is settled now."""
    requirement, _, marker = spec.text.partition(";")
    if "extra" not in marker:
        return spec
    return spec.saying(requirement if holds(marker.strip(), target, extras) else f"{requirement}; os_name == ''")


def read_pyproject(context: Context, path: str) -> list[Setup]:
    manifest = Manifest(context, path)
    choices: dict[str, tuple[list[str], list[str]]] = {"": ([], [])}
    choices.update((f"extra {extra}", ([extra], [])) for extra in manifest.extras[:MAX_VARIANTS])
    choices.update((f"group {group}", ([], [group])) for group in manifest.groups[:MAX_VARIANTS])
    return [
        Setup(path, tuple(manifest.install(*chosen).steps), variant, bool(variant), pythons=manifest.pythons)
        for variant, chosen in choices.items()
    ]
