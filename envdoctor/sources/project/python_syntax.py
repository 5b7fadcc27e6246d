"""Parsing other people's Python, from any thread."""

from __future__ import annotations

import ast
import threading
import warnings

# Neither the filter of warnings nor, in Python 3.11 and 3.12, the building of a tree is safe between threads.
_ONE_AT_A_TIME = threading.Lock()


def tree_of(text: str) -> ast.Module | None:
    """None for what this Python cannot parse, such as Python 2."""
    with _ONE_AT_A_TIME, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def source_of(node: ast.ImportFrom, package: str) -> str:
    """The module that it imports from, written out, where it stands in a module of `package`."""
    base = package.rsplit(".", node.level - 1)[0] if node.level else None
    return ".".join(filter(None, (base, node.module)))
