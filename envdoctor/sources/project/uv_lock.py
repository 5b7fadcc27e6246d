"""What `uv sync` takes from a uv.lock, which holds every platform's and every extra's packages at once."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from envdoctor.model.location import Location
from envdoctor.model.requirement import InstallTarget
from envdoctor.model.versions import normalise
from envdoctor.sources.assumed import PLATFORMS
from envdoctor.sources.project.markers import admitted_pythons, holds
from envdoctor.sources.project.pip_locks import Entry, locked, open_lock
from envdoctor.sources.project.pyproject import MAX_VARIANTS
from envdoctor.sources.project.stale_lock import outgrown_by_manifest
from envdoctor.sources.project.steps import Locked, Setup
from envdoctor.sources.project.tree import Context, listed, table
from envdoctor.sources.project.version_file import python_beside

_EXTRAS, _GROUPS = "optional-dependencies", "dev-dependencies"


class UvLock:
    def __init__(self, context: Context, path: str, python: str | None = None) -> None:
        """`python` is given where the files settle it."""
        self.context, self.path, self.python = context, path, python
        self.lock, self.target = open_lock(context, path)
        self.target = replace(self.target, python=python or self.target.python)
        self.by_name: dict[str, list[Entry]] = {}
        for entry in self.lock.entries:
            self.by_name.setdefault(entry.name, []).append(entry)
        members = [entry for entry in self.lock.entries if {"editable", "virtual"} & set(entry.source)]
        self.roots = [entry for entry in members if "." in entry.source.values()] or members

    def named(self, kind: str) -> list[str]:
        return list(dict.fromkeys(name for root in self.roots for name in table(root.data, kind)))[:MAX_VARIANTS]

    @property
    def extras(self) -> list[str]:
        return self.named(_EXTRAS)

    def step(self, extras: Collection[str], groups: Collection[str] = ()) -> Locked:
        if others := self._only_other_platforms():
            return Locked(Location(self.path, 1), "uv", (), others)
        reached = self._reached(set(map(normalise, extras)), set(map(normalise, groups)))
        entries = reached if self.roots else self._for_this_platform()
        return locked(self.context, self.path, "uv", entries, self.python)

    def _only_other_platforms(self) -> tuple[str, ...]:
        """uv refuses a lock that was limited to those."""
        markers = listed(self.lock.top.get("supported-markers"))
        pythons = admitted_pythons(self.lock.pythons)
        served = tuple(
            platform
            for platform in PLATFORMS
            if any(holds(marker, InstallTarget(platform, python)) for marker in markers for python in pythons)
        )
        return (served or ("other systems",)) if markers and pythons and self.target.platform not in served else ()

    def _for_this_platform(self) -> Iterator[Entry]:
        for entry in self.lock.entries:
            markers = listed(entry.data.get("resolution-markers")) or [None]
            if any(holds(marker, self.target) for marker in markers):
                yield entry

    def _reached(self, extras: set[str], groups: set[str]) -> list[Entry]:
        waiting = [(root, kind, name) for root in self.roots for kind, name in _sections(extras, groups)]
        # Where extras exclude each other, markers tell them apart by such names.
        active = frozenset(
            f"{'extra' if kind == _EXTRAS else 'group'}-{len(root.name)}-{root.name}-{name}"
            for root, kind, name in waiting
        )
        seen = dict.fromkeys(waiting)
        while waiting:
            entry, kind, name = waiting.pop()
            for edge in map(table, listed(table(entry.data, kind).get(name) if name else entry.data.get(kind))):
                if holds(edge.get("marker"), self.target, active) and (other := self._end_of(edge)):
                    nodes = ((other, *section) for section in _sections(map(str, listed(edge.get("extra"))), ()))
                    new = [node for node in nodes if node not in seen]
                    seen.update(dict.fromkeys(new))
                    waiting += new
        return list(dict.fromkeys(entry for entry, _, _ in seen))

    def _end_of(self, edge: dict[str, Any]) -> Entry | None:
        keys = [key for key in ("version", "source") if key in edge]
        candidates = self.by_name.get(normalise(str(edge.get("name"))), [])[:MAX_VARIANTS]
        return next((entry for entry in candidates if all(entry.data.get(key) == edge[key] for key in keys)), None)


def _sections(extras: Any, groups: Collection[str]) -> list[tuple[str, str]]:
    return [("dependencies", ""), *((_EXTRAS, extra) for extra in extras), *((_GROUPS, group) for group in groups)]


def read_uv_lock(context: Context, path: str) -> list[Setup]:
    python = python_beside(path, context.tree)
    lock = UvLock(context, path, python.text if python else None)
    steps = {"": lock.step((), ["dev"])}
    steps.update((f"extra {extra}", lock.step([extra], ["dev"])) for extra in lock.extras)
    steps.update((f"group {group}", lock.step((), [group])) for group in lock.named(_GROUPS))
    setups = []
    for variant, step in steps.items():
        stale = outgrown_by_manifest(context, step, lock.target, [variant.removeprefix("extra ")])
        setups.append(Setup(path, (step, *stale), variant, bool(variant)))
    return setups
