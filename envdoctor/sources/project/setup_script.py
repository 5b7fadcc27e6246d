"""What a setup.py or a setup.cfg asks for, as far as its text spells that out. It is parsed, and never run."""

from __future__ import annotations

import ast
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from envdoctor.model.location import Location
from envdoctor.model.versions import normalise
from envdoctor.sources.project.python_syntax import tree_of
from envdoctor.sources.project.tree import Context, Tree, folder_of, tidy
from envdoctor.sources.project.words import Word

_MOST_CHARACTERS, _MOST_STEPS = 200_000, 20
_LIST_OF_REQUIREMENTS = re.compile(r"[\w./-]*require[\w./-]*\.(txt|in)")
_CHANGES_A_LIST = ("append", "extend", "insert", "remove", "pop")
_FOR_OTHER_WORK = re.compile(r"dev|test|doc|optional|extra|lint|build")


@dataclass
class Declared:
    lines: list[Word] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # requirements files that it reads
    extras: dict[str, list[Word]] = field(default_factory=dict)
    is_whole: bool = True  # or else the program works out more than was read


def declared_in(context: Context, folder: str) -> Declared | None:
    """None where the folder has neither file, or nothing in them can be followed."""
    script, settings = (tidy(folder, name) for name in ("setup.py", "setup.cfg"))
    tree = context.tree
    if tree.is_file(settings) and (found := _from_settings(tree.text(settings), settings)):
        context.followed.add(settings)
    elif tree.is_file(script) and (module := tree.parsed(script, parse_python)):
        found = _Script(module, script).declared()
    else:
        return None
    if found is None:
        return None
    context.followed.update(filter(tree.is_file, [script]))
    paths = [tidy(folder_of(script), name) for name in found.files]
    found.is_whole &= all(map(tree.is_file, paths))
    found.files = list(filter(tree.is_file, paths))
    return found


def _from_settings(text: str, path: str) -> Declared | None:
    declared, section, into = Declared(), "", None
    for number, line in enumerate(text.split("\n"), 1):
        value = line.strip()
        if heading := re.fullmatch(r"\[(.*)\]", line.rstrip()):
            section, into = heading[1], None
            continue
        if key := re.fullmatch(r"([\w.-]+) *[=:] *(.*)", line.rstrip()):
            is_main = section == "options" and key[1] == "install_requires"
            is_extra = section == "options.extras_require"
            into = (
                declared.lines if is_main else declared.extras.setdefault(normalise(key[1]), []) if is_extra else None
            )
            value = key[2]
        value = re.sub(r"(^|\s)#.*", "", value)
        if into is declared.lines and value.startswith("file:"):
            declared.files += [name.strip() for name in value.removeprefix("file:").split(",")]
        elif into is not None and value and not value.startswith((";", "%", "file:")):
            into.append(Word(value, Location(path, number)))
    return declared if declared.lines or declared.files else None


def parse_python(text: str, path: str) -> ast.Module | None:
    return tree_of(text) if len(text) <= _MOST_CHARACTERS else None


class _Script:
    def __init__(self, module: ast.Module, path: str) -> None:
        self._path, self._nodes, self._is_whole, self._steps = path, list(ast.walk(module)), True, 0
        stores = Counter(n.id for n in self._nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        added_to = Counter(
            n.target.id for n in self._nodes if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Name)
        )
        assignments = ((n.targets[0], n.value) for n in self._nodes if isinstance(n, ast.Assign))
        self._values = {
            name.id: value
            for name, value in assignments
            if isinstance(name, ast.Name) and stores[name.id] - added_to[name.id] == 1
        }
        methods = [n.value for n in self._nodes if isinstance(n, ast.Attribute) and n.attr in _CHANGES_A_LIST]
        self._changes_an_item = any(
            isinstance(n, ast.Subscript)
            for n in (*methods, *(n.target for n in self._nodes if isinstance(n, ast.AugAssign)))
        )
        self._changed = {*added_to, *(each.id for each in methods if isinstance(each, ast.Name))}

    def declared(self) -> Declared | None:
        calls = [n for n in self._nodes if isinstance(n, ast.Call) and _name_of(n.func) == "setup"]
        if len(calls) != 1:
            return None
        options = {each.arg: each.value for each in calls[0].keywords}
        if "install_requires" not in options:
            return None if None in options else Declared(extras=self._extras(options.get("extras_require")))
        lines = list(self._strings(options["install_requires"]))
        is_whole, files = self._is_whole, [] if self._is_whole or lines else self._files_named()
        if not (is_whole or lines or len(files) == 1):
            return None
        is_whole = is_whole or (bool(files) and not self._changed)
        return Declared(lines, files, self._extras(options.get("extras_require")), is_whole)

    def _files_named(self) -> list[str]:
        texts = (n.value for n in self._nodes if isinstance(n, ast.Constant) and isinstance(n.value, str))
        names = (text for text in texts if _LIST_OF_REQUIREMENTS.fullmatch(text) and not _FOR_OTHER_WORK.search(text))
        return list(dict.fromkeys(names))

    def _extras(self, node: ast.expr | None) -> dict[str, list[Word]]:
        return {normalise(key): [*self._strings(value)] for key, value in self._items(node).items()}

    def _items(self, node: ast.expr | None) -> dict[str, ast.expr]:
        node = self._values.get(node.id) if isinstance(node, ast.Name) else node
        pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
        return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}

    def _strings(self, node: ast.expr, depth: int = 0) -> Iterator[Word]:
        self._steps += 1
        if depth > _MOST_STEPS or self._steps > _MOST_CHARACTERS:  # names can double a list at each step
            self._is_whole = False
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            for offset, line in enumerate(node.value.split("\n")):
                is_spread = node.end_lineno != node.lineno
                place = Location(self._path, node.lineno + offset * is_spread)
                yield from [Word(line.strip(), place)] if re.match(r"\s*\w", line) else []
        elif isinstance(node, ast.List | ast.Tuple | ast.Set):
            yield from (word for item in node.elts for word in self._strings(item, depth + 1))
        elif isinstance(node, ast.Starred):
            yield from self._strings(node.value, depth + 1)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and not _joins_text(node):
            yield from (word for side in (node.left, node.right) for word in self._strings(side, depth + 1))
        elif isinstance(node, ast.Name) and node.id in self._values:
            self._is_whole &= node.id not in self._changed
            yield from self._strings(self._values[node.id], depth + 1)
        elif isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            item = self._items(node.value).get(str(node.slice.value))
            self._is_whole &= item is not None and not self._changes_an_item
            yield from self._strings(item, depth + 1) if item else ()
        else:
            self._is_whole = False


def _name_of(node: ast.expr) -> str | None:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None


def _joins_text(node: ast.BinOp) -> bool:
    return any(isinstance(side, ast.Constant | ast.JoinedStr) for side in (node.left, node.right))


def is_read_as_metadata(path: str, tree: Tree) -> bool:
    """A build that takes a requirements file for its dependencies stops at an index line, or else passes over it."""
    name = re.escape(os.path.basename(path))
    readers = {
        "setup.py": rf"""["'/]{name}["']""",
        "setup.cfg": rf"file: *{name}",
        "pyproject.toml": rf"""\bfiles? *= *(\[[^\]]{{0,400}})?["']{name}""",
    }
    files = {tidy(folder_of(path), reader): pattern for reader, pattern in readers.items()}
    return any(tree.is_file(file) and re.search(pattern, tree.text(file)) for file, pattern in files.items())
