"""What chooses the Python for the files beside it: `.python-version` for uv and pyenv, or a README for people."""

from __future__ import annotations

from dataclasses import replace

from envdoctor.files import InputError
from envdoctor.sources.project.discovery import Found
from envdoctor.sources.project.kinds import Kind
from envdoctor.sources.project.readme import NEW_ENVIRONMENT
from envdoctor.sources.project.steps import Setup, UsePython
from envdoctor.sources.project.tree import Tree, folder_of, tidy
from envdoctor.sources.project.version_file import python_beside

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
    python = python_beside(found.path, tree) if found.kind in (*_NAME_NO_PYTHON, Kind.UV_LOCK) else None
    return [replace(setup, steps=(UsePython(python), *setup.steps)) for setup in setups] if python else setups
