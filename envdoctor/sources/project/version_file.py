"""`.python-version`, by which uv and pyenv choose a Python."""

from __future__ import annotations

import re

from envdoctor.model.location import Location
from envdoctor.sources.project.tree import Tree, folder_of, tidy
from envdoctor.sources.project.words import Word

_VERSION = re.compile(r"\s*(?:cpython[-@])?(3\.\d{1,2})(?:\.\d+)?\s*")


def python_beside(file: str, tree: Tree) -> Word | None:
    path = tidy(folder_of(file), ".python-version")
    for number, line in enumerate(tree.text(path).splitlines() if tree.is_file(path) else (), 1):
        if version := _VERSION.fullmatch(line):
            return Word(version[1], Location(path, number))
    return None
