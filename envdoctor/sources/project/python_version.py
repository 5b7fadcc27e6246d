"""`.python-version`, by which uv and pyenv choose the Python for the files beside it."""

from __future__ import annotations

import re
from dataclasses import replace

from envdoctor.model.location import Location
from envdoctor.sources.project.discovery import Found
from envdoctor.sources.project.kinds import Kind
from envdoctor.sources.project.steps import Setup, UsePython
from envdoctor.sources.project.tree import Tree, folder_of, tidy
from envdoctor.sources.project.words import Word

_VERSION = re.compile(r"\s*(?:cpython[-@])?(3\.\d{1,2})(?:\.\d+)?\s*")


def with_their_python(setups: list[Setup], found: Found, tree: Tree) -> list[Setup]:
    path = tidy(folder_of(found.path), ".python-version")
    if found.kind not in (Kind.REQUIREMENTS, Kind.PYPROJECT, Kind.SETUP) or not tree.is_file(path):
        return setups
    for number, line in enumerate(tree.text(path).splitlines(), 1):
        if version := _VERSION.fullmatch(line):
            step = UsePython(Word(version[1], Location(path, number)))
            return [replace(setup, steps=(step, *setup.steps)) for setup in setups]
    return setups
