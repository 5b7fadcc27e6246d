"""Where a project's own Python code uses some dotted names. It is parsed, and never run."""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Collection, Iterator
from itertools import islice

from envdoctor.disk import LOCAL_DISK
from envdoctor.files import MIB, InputError, read_text
from envdoctor.model.location import Location
from envdoctor.sources.project.discovery import own_folders
from envdoctor.sources.project.tree import tidy

_MOST_FILES, _MOST_BYTES = 2000, MIB // 4


def _unguarded(module: ast.Module) -> Iterator[ast.AST]:
    """Code that is written for several releases tries a name, or asks first."""
    waiting: list[ast.AST] = [module]
    while waiting:
        node = waiting.pop()
        if not (isinstance(node, ast.Try) or (isinstance(node, ast.If | ast.IfExp) and _asks_first(node.test))):
            yield node
            waiting.extend(ast.iter_child_nodes(node))


def _asks_first(test: ast.expr) -> bool:
    words = (getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(test))
    return any("version" in word.lower() or word in ("hasattr", "TYPE_CHECKING") for word in words)


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, ast.alias]]:
    for alias in node.names:
        if isinstance(node, ast.Import):
            yield alias.name, alias
        elif not node.level:
            yield f"{node.module}.{alias.name}", alias


def _uses(module: ast.Module) -> Iterator[tuple[str, int]]:
    """Each imported or dotted name in full, with its line."""
    nodes, bound = list(_unguarded(module)), dict[str, str]()
    for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
        for name, alias in _imported(node):
            top = name.partition(".")[0]
            is_plain = isinstance(node, ast.Import) and not alias.asname
            bound |= {top: top} if is_plain else {alias.asname or alias.name: name}
            yield name, node.lineno
    # Inner nodes come later in the walk, so in reverse each finds its owner's name.
    full: dict[ast.AST, str] = {}
    for each in reversed(nodes):
        if isinstance(each, ast.Name) and each.id in bound:
            full[each] = bound[each.id]
        elif isinstance(each, ast.Attribute) and each.value in full:
            full[each] = f"{full[each.value]}.{each.attr}"
            yield full[each], each.lineno


def _parsed(path: str, words: Collection[str]) -> ast.Module | None:
    try:
        text = read_text(path, _MOST_BYTES)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text) if any(word in text for word in words) else None
    except (InputError, SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def places_of(names: Collection[str], root: str) -> dict[str, list[Location]]:
    """The first use in each file."""
    paths = (tidy(folder, entry) for folder in own_folders(root) for entry in sorted(LOCAL_DISK.entries(folder)))
    words, places = {name.rpartition(".")[2] for name in names}, dict[str, list[Location]]()
    for path in islice((path for path in paths if path.endswith(".py") and os.path.isfile(path)), _MOST_FILES):
        module = _parsed(path, words)
        uses = list(_uses(module)) if module else []
        for name in names:
            if lines := [line for used, line in uses if f"{used}.".startswith(f"{name}.")]:
                places.setdefault(name, []).append(Location(path, min(lines)))
    return places
