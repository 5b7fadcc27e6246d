"""uv.lock, poetry.lock and pylock.toml. Most of each is addresses and hashes, which are not parsed unless needed."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from envdoctor.files import InputError, parse_toml
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.location import Location
from envdoctor.model.project import poetry_specifier
from envdoctor.model.requirement import InstallTarget
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import BY_ADDRESS, FOR_OTHER_PYTHONS, FOR_OTHER_SYSTEMS, Package
from envdoctor.model.versions import normalise, pair, short
from envdoctor.sources.declared import Declaration, Forecast
from envdoctor.sources.project import wheels
from envdoctor.sources.project.markers import admitted_pythons, holds, nearest_python
from envdoctor.sources.project.pyproject import MAX_VARIANTS
from envdoctor.sources.project.stale_lock import outgrown_by_manifest
from envdoctor.sources.project.steps import Locked, LockedPackage, LockTool, Setup
from envdoctor.sources.project.tree import MAX_LOCK_BYTES, Context, listed, table
from envdoctor.sources.project.words import Word

_HEADING = re.compile(r"^[ \t]*\[\[packages?\]\]", re.M)
_FILE_LINE = re.compile(r"^(?:[ \t]+\{ ?(?:url|file) = .*\},?|sdist = \{.*\}|wheels = \[\{.*\}\])$", re.M)
_WHEEL_NAME = re.compile(r"""["']([^"'\s]+\.whl)""")


@dataclass(frozen=True, eq=False)
class Entry:
    name: str
    data: dict[str, Any]
    place: Location
    text: str

    @property
    def version(self) -> str | None:
        return str(self.data["version"]) if "version" in self.data else None

    @property
    def source(self) -> dict[str, Any]:
        return table(self.data, "source")

    @property
    def wheels(self) -> list[re.Match[str]]:
        return list(filter(None, map(wheels.wheel_in, _WHEEL_NAME.findall(self.text))))

    @property
    def index(self) -> str:
        """Where that is not named, the folder of its wheels."""
        named = self.source.get("registry") or self.source.get("url") or self.data.get("index")
        addresses = (each.rpartition("/")[0] for each in _WHEEL_NAME.findall(self.text) if "/" in each)
        return str(named or next(addresses, ""))

    @property
    def systems(self) -> str:
        return ", ".join(sorted({wheel[5] for wheel in self.wheels}))

    @property
    def has_source(self) -> bool:
        return bool(re.search(r"""\.(tar\.gz|zip)["']""", self.text))

    def lacks(self, platform: str) -> bool:
        """Whether it lists wheels, and nothing that would install there."""
        is_served = self.has_source or any(wheels.is_for(each, platform) for each in self.wheels)
        return bool(self.wheels) and not is_served

    def other_pythons(self, platform: str, python: str) -> list[str]:
        """Those that it has wheels for there, if nothing of it installs on this one."""
        listed = () if self.has_source else self.wheels
        pythons = {wheels.python_of(each) for each in listed if wheels.is_for(each, platform)}
        return [] if {None, python} & pythons else sorted(filter(None, pythons), key=pair)


@dataclass(frozen=True)
class Lock:
    top: dict[str, Any]
    entries: list[Entry]

    @property
    def pythons(self) -> str:
        return str(self.top.get("requires-python") or "") or poetry_specifier(
            str(table(self.top, "metadata").get("python-versions", ""))
        )


def parse_lock(text: str, path: str) -> Lock:
    document = parse_toml(_FILE_LINE.sub("", text), path)
    records = [table(record) for record in listed(document.get("package") or document.get("packages"))]
    starts = [found.start() for found in _HEADING.finditer(text)]
    if len(starts) != len(records) or not (records or {"version", "lock-version", "metadata"} & set(document)):
        raise InputError(f"{path} is no lock file that uv, Poetry or pip has written")
    entries, line, counted = [], 1, 0
    for record, start, end in zip(records, starts, [*starts[1:], len(text)], strict=False):
        line, counted = line + text.count("\n", counted, start), start
        name = normalise(str(record.get("name", "")))
        entries.append(Entry(name, record, Location(path, line + 1), text[start:end]))
    return Lock(document, entries)


def open_lock(context: Context, path: str) -> tuple[Lock, InstallTarget]:
    """With a Python that its frameworks have wheels for."""
    lock: Lock = context.tree.parsed(path, parse_lock, MAX_LOCK_BYTES)
    context.followed.add(path)
    pythons = admitted_pythons(lock.pythons)
    frameworks = (entry for entry in lock.entries if context.catalog.role_of(entry.name) is Role.FRAMEWORK)
    built_for = {wheels.python_of(wheel) for entry in frameworks for wheel in entry.wheels}
    python = nearest_python([each for each in pythons if each in built_for] or pythons, context.python)
    return lock, InstallTarget(context.platform, python)


def locked(context: Context, path: str, tool: LockTool, entries: Iterable[Entry], python: str | None = None) -> Locked:
    catalog, entries = context.catalog, list(entries)
    chosen = {
        entry.name: entry
        for entry in entries
        if catalog.is_listed(entry.name) or entry.name in catalog.watched or "+" in (entry.version or "")
    }
    lines = [f"{name}=={entry.version}" for name, entry in chosen.items()]
    forecast = Forecast(Declaration(pip=lines), InstallTarget(context.platform), catalog)
    plain = {name: _package(entry, chosen, forecast) for name, entry in chosen.items()}
    for entry in entries if python else ():
        if python and (others := entry.other_pythons(context.platform, python)):
            package = plain.get(entry.name) or Package(entry.name, entry.version, installer="pip")
            plain[entry.name] = replace(package, notes={**package.notes, FOR_OTHER_PYTHONS: " ".join(others)})
            chosen[entry.name] = entry
    plain = {name: _with_its_caps(package, chosen[name], catalog) for name, package in plain.items()}
    packages = (LockedPackage(_tied(plain[name], plain, catalog), entry.place) for name, entry in chosen.items())
    unlisted = (Word(each.name, each.place) for each in entries if catalog.is_undescribed(each.name))
    return Locked(Location(path, 1), tool, tuple(packages), undescribed=tuple(dict.fromkeys(unlisted)))


def _with_its_caps(package: Package, entry: Entry, catalog: Catalog) -> Package:
    """uv records what a wheel from an address asks for. No later lock can move that wheel."""
    asks = map(table, listed(table(entry.data, "metadata").get("requires-dist")) if "url" in entry.source else ())
    certain = (ask for ask in asks if "specifier" in ask and "marker" not in ask)
    caps = {
        name: str(ask["specifier"])
        for ask in certain
        if catalog.role_of(name := str(ask.get("name"))) is Role.FRAMEWORK
    }
    return replace(package, requires=caps, notes={**package.notes, BY_ADDRESS: "yes"}) if caps else package


def _tied(package: Package, beside: dict[str, Package], catalog: Catalog) -> Package:
    tag = (package.version or "").partition("+")[2]
    is_extension = tag and catalog.role_of(package.name) not in (Role.FRAMEWORK, Role.COMPANION)
    return wheels.tied_by_tag(package, tag, catalog, beside) if is_extension else package


def _package(entry: Entry, others: dict[str, Entry], forecast: Forecast) -> Package:
    catalog, version = forecast.catalog, entry.version or ""
    profile = catalog.identify(entry.name)
    framework = profile and (catalog.identify(profile.identity.built_on or "") or profile)
    if catalog.host_of(entry.name) and entry.lacks(forecast.target.platform or ""):
        return Package(entry.name, version, installer="pip", notes={FOR_OTHER_SYSTEMS: entry.systems})
    if not (profile and framework and version):
        return Package(entry.name, entry.version, installer="pip")
    if entry.lacks(forecast.target.platform or ""):
        return Package(entry.name, version, installer="pip", notes={FOR_OTHER_SYSTEMS: entry.systems})
    variant = wheels.variant_in(entry.index) if framework.has_variants else None
    if variant and "+" not in version and profile.role in (Role.FRAMEWORK, Role.COMPANION):
        return Package(entry.name, version, installer="pip", build=variant)
    package = forecast.wheel(entry.name, version)
    if not profile.has_variants or "+" in version or forecast.target.platform == "win-64":
        return package
    # The runtime that was locked with it tells its CUDA better than the matrix can.
    needs = entry.data.get("dependencies")
    names = needs if isinstance(needs, dict) else (table(each).get("name") for each in listed(needs))
    runtimes = (others[name] for name in map(str, names) if name in others and name.startswith("nvidia-cuda-runtime"))
    return next((replace(package, gpu_build=True, cuda=short(each.version)) for each in runtimes), package)


def _of_poetry(lock: Lock, target: InstallTarget, extras: Collection[str]) -> Iterator[Entry]:
    """Of several with one name the last counts, and before Poetry 2 only their files tell them apart."""
    tables = {normalise(key): listed(names) for key, names in table(lock.top, "extras").items()}
    offered = {key: {normalise(re.split(r"[ \[]", str(name))[0]) for name in names} for key, names in tables.items()}
    asked, named = (set().union(*(offered.get(key, ()) for key in keys)) for keys in (extras, offered))
    for entry in sorted(lock.entries, key=lambda entry: "+cu" in (entry.version or "")):
        marker = entry.data.get("markers")
        if isinstance(marker, dict):
            marker = marker.get(
                "main", None if "main" in listed(entry.data.get("groups")) else next(iter(marker.values()), None)
            )
        is_asked = entry.name in asked or (extras and entry.name not in named) or "extra" in str(marker)
        if holds(marker, target, extras) and (is_asked or not entry.data.get("optional")):
            yield entry


def poetry_step(context: Context, path: str, extras: Collection[str]) -> Locked:
    lock, target = open_lock(context, path)
    entries = [entry for entry in _of_poetry(lock, target, extras) if context.catalog.is_listed(entry.name)]
    is_marked = any("groups" in entry.data for entry in lock.entries)
    fitting = [entry for entry in entries if not entry.lacks(context.platform)]
    # With no markers, a package for another system may well be left out here. A framework seldom is.
    others = [e for e in entries if is_marked or context.catalog.role_of(e.name) is Role.FRAMEWORK]
    return locked(context, path, "poetry", [*others, *fitting])


def read_poetry_lock(context: Context, path: str) -> list[Setup]:
    (lock, target), setups = open_lock(context, path), []
    extras = list(map(normalise, table(lock.top, "extras")))[:MAX_VARIANTS]
    for chosen in ([], *([extra] for extra in extras)):
        step = poetry_step(context, path, chosen)
        stale = outgrown_by_manifest(context, step, target, chosen)
        setups.append(Setup(path, (step, *stale), f"extra {chosen[0]}" if chosen else "", bool(chosen)))
    return setups


def read_pylock(context: Context, path: str) -> list[Setup]:
    lock, target = open_lock(context, path)
    groups = [normalise(str(group)) for group in listed(lock.top.get("default-groups"))]
    setups = []
    for extra in ("", *map(str, listed(lock.top.get("extras"))[:MAX_VARIANTS])):
        entries = (e for e in lock.entries if holds(e.data.get("marker"), target, [*groups, normalise(extra)]))
        setups.append(Setup(path, (locked(context, path, "pylock", entries),), extra and f"extra {extra}", bool(extra)))
    return setups
