"""A project's files as text, read once and within limits, and with any edits that are only being tried."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from envdoctor.files import MIB, InputError, parse_toml, parse_yaml, read_text
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.versions import normalise

MAX_FILE_BYTES, MAX_LOCK_BYTES = 2 * MIB, 64 * MIB
MAX_INCLUDE_DEPTH, MAX_WORK = 20, 200_000
LINES_A_COMMAND = 10  # what following one costs
T = TypeVar("T")


def tidy(*parts: str) -> str:
    """With forward slashes, which every system opens and annotations need."""
    return os.path.normpath(os.path.join(*parts)).replace(os.sep, "/")


def folder_of(path: str) -> str:
    return os.path.dirname(path) or "."


def root_of(path: str) -> str:
    """The repository that holds a file; or else the current folder, if that does; or else its own folder."""
    own = path if os.path.isdir(path) else folder_of(path)
    folder = own
    while not os.path.exists(os.path.join(folder, ".git")):
        if os.path.abspath(folder) == os.path.abspath(parent := tidy(folder, "..")):
            return "." if is_inside(own, ".") and not os.path.isdir(path) else tidy(own)
        folder = parent
    return tidy(folder)


def is_inside(path: str, folder: str) -> bool:
    inner, outer = (os.path.normcase(os.path.join(os.path.realpath(each), "")) for each in (path, folder))
    return inner.startswith(outer)


def repository_name(address: str) -> str:
    return re.split("[/:]", address.rstrip("/").removesuffix(".git"))[-1]


@dataclass
class Tree:
    root: str
    edited: Mapping[str, str] = field(default_factory=dict)
    as_read: dict[str, str] = field(default_factory=dict)
    _documents: dict[tuple[str, str], Any] = field(default_factory=dict)
    whole_lists: set[str] = field(default_factory=set)  # files that some command installs without their dependencies

    @cached_property
    def names(self) -> set[str]:
        """In lower case: its remotes', and its folder's as it was cloned or unpacked from a forge's archive."""
        folder = re.sub("-(main|master)$", "", os.path.basename(os.path.abspath(self.root)))
        try:
            config = read_text(tidy(self.root, ".git", "config"), MAX_FILE_BYTES)
        except InputError:
            config = ""
        remotes = re.findall(r'^\[remote "[^\n]*\n(?:[ \t][^\n]*\n){0,9}?[ \t]+url *= *(\S+)', config, re.M)
        return {name.lower() for name in (folder, *map(repository_name, remotes))}

    def with_edits(self, texts: Mapping[str, str]) -> Tree:
        return Tree(self.root, {**self.edited, **texts}, self.as_read, self._documents, self.whole_lists)

    def is_file(self, path: str) -> bool:
        return "\0" not in path and os.path.isfile(path)

    def is_folder(self, path: str) -> bool:
        return "\0" not in path and os.path.isdir(path)

    def is_empty(self, folder: str) -> bool:
        try:
            with os.scandir(folder) as entries:
                return next(entries, None) is None
        except OSError:
            return False

    def text(self, path: str, limit: int = MAX_FILE_BYTES) -> str:
        if path not in self.as_read:
            self.as_read[path] = read_text(path, limit).replace("\u00a0", " ").replace("\0", "").replace("\1", "")
        return self.edited.get(path, self.as_read[path])

    def toml(self, path: str) -> dict[str, Any]:
        document: dict[str, Any] = self.parsed(path, parse_toml)
        return document

    def yaml(self, path: str) -> Any:
        return self.parsed(path, parse_yaml)

    def parsed(self, path: str, parse: Any, limit: int = MAX_FILE_BYTES) -> Any:
        key = (parse.__name__, self.text(path, limit))
        if key not in self._documents:
            self._documents[key] = parse(key[1], path)
        return self._documents[key]

    def once(self, make: Callable[[str], T], folder: str) -> T:
        """For what no edit changes."""
        key = (make.__name__, folder)
        if key not in self._documents:
            self._documents[key] = make(folder)
        made: T = self._documents[key]
        return made

    def upwards(self, folder: str) -> list[str]:
        """A folder, and those above it as far as the root."""
        folders = [tidy(folder)]
        while is_inside(parent := tidy(folders[-1], ".."), self.root) and not is_inside(parent, folders[-1]):
            folders.append(parent)
        return folders


@dataclass
class Context:
    """What one file is read for, and what reading it has cost."""

    tree: Tree
    matrix: Matrix
    platform: str
    python: str | None = None  # the one in use, which is preferred where a project leaves the choice open
    followed: set[str] = field(default_factory=set)  # the other files that it led to
    is_cloned: bool = False  # an image fetches the project, and does not copy these files
    _work: int = 0

    @property
    def catalog(self) -> Catalog:
        return self.matrix.catalog

    @cached_property
    def own_name(self) -> str | None:
        """The project's own, on an index."""
        path = tidy(self.tree.root, "pyproject.toml")
        try:
            data = self.tree.toml(path) if self.tree.is_file(path) else {}
        except InputError:
            return None
        name = table(data, "project").get("name") or table(data, "tool", "poetry").get("name")
        return normalise(str(name)) if name else None

    def spend(self, file: str, amount: int = 1) -> None:
        """Files that include each other, and functions that call each other, can multiply a small text."""
        self._work += amount
        if self._work > MAX_WORK:
            raise InputError(
                f"{file} leads to more than the limit of {MAX_WORK:,} lines or {MAX_WORK // LINES_A_COMMAND:,} commands"
            )


def table(data: object, *keys: str) -> dict[str, Any]:
    """What is under some keys of a document, whatever shape it really has."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
