"""What chooses the Python for the files beside it: `.python-version` for uv and pyenv, or a README for people."""

from __future__ import annotations

import re
from dataclasses import replace

from envdoctor.files import InputError
from envdoctor.model.location import Location
from envdoctor.sources.project.discovery import Found
from envdoctor.sources.project.kinds import Kind
from envdoctor.sources.project.readme import NEW_ENVIRONMENT
from envdoctor.sources.project.steps import Setup, UsePython
from envdoctor.sources.project.tree import Tree, folder_of, tidy
from envdoctor.sources.project.words import Word

_VERSION = re.compile(r"\s*(?:cpython[-@])?(3\.\d{1,2})(?:\.\d+)?\s*")
_NAME_NO_PYTHON = (Kind.REQUIREMENTS, Kind.PYPROJECT, Kind.SETUP)
_READMES = ("README.md", "readme.md", "Readme.md", "README.rst", "INSTALL.md")


def readmes_python(found: Found, tree: Tree) -> str | None:
    """Only a preference, since a README is often older than the pins."""
    paths = (tidy(folder_of(found.path), name) for name in _READMES if found.kind in _NAME_NO_PYTHON)
    try:
        pythons = {
            python for path in filter(tree.is_file, paths) for python in NEW_ENVIRONMENT.findall(tree.text(path))
        }
    except InputError:
        return None
    return pythons.pop() if len(pythons) == 1 else None


def with_their_python(setups: list[Setup], found: Found, tree: Tree) -> list[Setup]:
    path = tidy(folder_of(found.path), ".python-version")
    if found.kind not in _NAME_NO_PYTHON or not tree.is_file(path):
        return setups
    for number, line in enumerate(tree.text(path).splitlines(), 1):
        if version := _VERSION.fullmatch(line):
            step = UsePython(Word(version[1], Location(path, number)))
            return [replace(setup, steps=(step, *setup.steps)) for setup in setups]
    return setups
