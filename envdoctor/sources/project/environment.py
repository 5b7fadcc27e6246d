"""conda's environment.yml."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from envdoctor.files import InputError
from envdoctor.model.location import Location
from envdoctor.sources.project.requirements import Gathering, beside
from envdoctor.sources.project.steps import CondaInstall, PipInstall, Setup, Step
from envdoctor.sources.project.tree import Context, listed
from envdoctor.sources.project.words import Word

_SELECTOR = re.compile(r"#\s*\[(not )?(linux|win|osx|unix)(?:64)?\]\s*$")
_SYSTEMS = {"linux": ("linux", "unix"), "win": ("win",)}


def _items(items: Any, context: Context, path: str) -> Iterator[tuple[Any, Location]]:
    """Without those that a selector of conda-lock or mamba keeps for another system."""
    lines, ours = context.tree.text(path).split("\n"), _SYSTEMS[context.platform.partition("-")[0]]
    for place, item in enumerate(items if isinstance(items, list) else ()):
        number = items.lc.item(place)[0] if hasattr(items, "lc") else 0
        selector = _SELECTOR.search(lines[min(number, len(lines) - 1)][-40:])
        if isinstance(item, dict):
            item = next((item[key] for system in ours if (key := f"sel({system})") in item), item)
        if not selector or (selector[2] in ours) != bool(selector[1]):
            yield item, Location(path, number + 1)


def environment_steps(context: Context, path: str, sees_driver: bool = True, by_conda: bool = True) -> list[Step]:
    root = context.tree.yaml(path)
    if not isinstance(root, dict) or "dependencies" not in root or not isinstance(root["dependencies"] or [], list):
        raise InputError(f"{path} has no list of dependencies, so it is not a conda environment file")
    context.followed.add(path)
    items = list(_items(root["dependencies"], context, path))
    context.spend(path, len(items))
    specs = tuple(Word(_conda_spec(item), place) for item, place in items if isinstance(item, str))
    channels = tuple(channel for channel in listed(root.get("channels")) if isinstance(channel, str))
    steps: list[Step] = [CondaInstall(Location(path, 1), specs, channels, sees_driver)]
    blocks = [(item["pip"], place) for item, place in items if isinstance(item, dict) and "pip" in item]
    for lines, start in blocks:  # all of them, as micromamba does and as their authors meant
        install = PipInstall(start, is_passed_over=by_conda and lines is not blocks[-1][0])
        gathering = Gathering(context, install, beside(context, path))
        for line, place in _items(lines, context, path):
            if isinstance(line, str):
                gathering.add(Word(line.strip(), place))
        steps += gathering.steps
    return steps


def _conda_spec(item: str) -> str:
    return " ".join((item if "[" in item else re.sub("['\"]", "", item)).split())  # conda takes python='3.10'


def read_environment(context: Context, path: str) -> list[Setup]:
    return [Setup(path, tuple(environment_steps(context, path)))]
