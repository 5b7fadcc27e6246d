"""pixi.toml, and pixi's tables in a pyproject.toml, for a project with no lock file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from envdoctor.model.location import Location
from envdoctor.sources.project.pyproject import MAX_VARIANTS, Manifest, read_pyproject
from envdoctor.sources.project.requirements import Gathering, beside
from envdoctor.sources.project.steps import CondaInstall, Line, Locked, PipInstall, Setup, Step
from envdoctor.sources.project.tree import Context, listed, table
from envdoctor.sources.project.words import Word

_SELECTORS = {"linux": ("unix", "linux"), "win": ("win",)}  # the later overrides the earlier


@dataclass(frozen=True)
class _Feature:
    name: str  # of its table
    data: dict[str, Any]


class PixiManifest:
    def __init__(self, context: Context, path: str) -> None:
        self.context, self.path, self._file = context, path, Manifest(context, path)
        self._is_pyproject = path.endswith("pyproject.toml")
        self._prefix = "tool.pixi." if self._is_pyproject else ""
        self.data = table(self._file.data, "tool", "pixi") if self._is_pyproject else self._file.data
        self._workspace = table(self.data, "workspace") or table(self.data, "project")

    @property
    def environments(self) -> list[str]:
        return list(dict.fromkeys(["default", *table(self.data, "environments")]))[:MAX_VARIANTS]

    def steps(self, environment: str) -> list[Step]:
        self.context.followed.add(self.path)
        entry = table(self.data, "environments").get(environment)
        names = list(map(str, listed(entry.get("features") if isinstance(entry, dict) else entry)))
        own = [] if table(entry).get("no-default-feature") else [_Feature(self._prefix, self.data)]
        features = [*(_Feature(f"{self._prefix}feature.{n}.", table(self.data, "feature", n)) for n in names), *own]
        self.context.spend(self.path, len(features))
        platforms = self._platforms(features)
        if platforms and self.context.platform not in platforms:
            return [Locked(Location(self.path, 1), "pixi", (), tuple(platforms))]
        return [self._conda(features, platforms.get(self.context.platform)), *self._pip(features, names, bool(own))]

    def _platforms(self, features: list[_Feature]) -> dict[str, str | None]:
        """Those that every feature is for, each with the CUDA that it declares."""
        entries = (
            each if isinstance(each, dict) else {"platform": each} for each in listed(self._workspace.get("platforms"))
        )
        found = {str(each.get("platform")): each.get("cuda") and str(each["cuda"]) for each in entries}
        for narrower in filter(None, (listed(feature.data.get("platforms")) for feature in features)):
            found = {name: found.get(name) for name in map(str, narrower)}
        return found

    def _entries(self, features: list[_Feature], key: str) -> Iterator[tuple[str, dict[str, Any], Location]]:
        platform, lines = self.context.platform, self._file.lines
        targets = ("", *_SELECTORS[platform.partition("-")[0]], platform)
        for feature in features:
            entries = {}
            for target in targets:
                section = f"{feature.name}target.{target}.{key}" if target else feature.name + key
                own = table(feature.data, "target", target, key) if target else table(feature.data, key)
                self.context.spend(self.path, len(own))
                for name, value in own.items():
                    details = value if isinstance(value, dict) else {"version": value}
                    entries[name] = name, details, lines.key(name, lines.table(section))
            yield from entries.values()

    def _conda(self, features: list[_Feature], cuda_of_platform: str | None) -> CondaInstall:
        specs = []
        for name, details, place in self._entries(features, "dependencies"):
            channel = f"{details['channel']}::" if "channel" in details else ""
            version = "".join(str(details.get("version", "*")).split())
            specs.append(
                Word(f"{channel}{name} {version} {details.get('build', '')}".strip().removesuffix(" *"), place)
            )
        if self._is_pyproject and self._file.pythons and not any(word.text.split()[0] == "python" for word in specs):
            specs.append(Word(f"python {''.join(self._file.pythons.split())}", Location(self.path, 1)))
        tables = (*(feature.data for feature in features), self._workspace)
        channels = (table(each).get("channel", each) for data in tables for each in listed(data.get("channels")))
        declared = (table(feature.data, "system-requirements").get("cuda") for feature in features)
        cuda = next((str(each) for each in (*declared, cuda_of_platform) if each), None)
        names = tuple(dict.fromkeys(map(str, channels)))
        return CondaInstall(Location(self.path, 1), tuple(specs), names, bool(cuda), "pixi", cuda)

    def _pip(self, features: list[_Feature], names: list[str], has_default: bool) -> list[Step]:
        install = PipInstall(Location(self.path, 1), "uv")
        gathering, lines = Gathering(self.context, install, beside(self.context, self.path)), self._file.lines
        for options in (table(feature.data, "pypi-options") for feature in features):
            for address in map(str, (*listed(options.get("extra-index-urls")), *listed(options.get("index-url")))):
                gathering.add_index("--index", Word(address, lines.string(address)))
            for address in (str(each["url"]) for each in listed(options.get("find-links")) if "url" in table(each)):
                gathering.add_index("-f", Word(address, lines.string(address)))
        if self._is_pyproject and has_default:
            self._file.gather(gathering, names, names, with_sources=False)
        for name, details, place in self._entries(features, "pypi-dependencies"):
            extras = f"[{','.join(map(str, listed(details['extras'])))}]" if details.get("extras") else ""
            version, index = str(details.get("version", "*")), str(details.get("index", ""))
            if source := details.get("url") or (details.get("git") and f"git+{details['git']}"):
                gathering.add(Word(f"{name} @ {source}", place))
            elif "path" in details and not (self._is_pyproject and details["path"] in (".", "./")):
                gathering.add(Word(f"./{details['path']}{extras}", place))
            elif "path" not in details:
                spec = Word(name + extras + ("" if version == "*" else version), place)
                install.lines.append(Line(spec, Word(index, lines.string(index, place)) if index else None))
        return gathering.steps


def read_pixi_manifest(context: Context, path: str) -> list[Setup]:
    manifest = PixiManifest(context, path)
    steps = {name: manifest.steps(name) for name in manifest.environments}
    ours = {name: each for name, each in steps.items() if not isinstance(each[0], Locked)} or steps
    return [Setup(path, tuple(each), f"environment {name}", name != "default") for name, each in ours.items()]


def read_any_pyproject(context: Context, path: str) -> list[Setup]:
    """pixi's tables take it over, as its conda packages stand in for the project's own dependencies."""
    pixi = table(context.tree.toml(path), "tool", "pixi")
    is_pixis = path.endswith("pyproject.toml") and bool({"workspace", "project"} & set(pixi))
    return read_pixi_manifest(context, path) if is_pixis else read_pyproject(context, path)
