"""Where a project's or a package's Python code uses some dotted names. It is parsed, and never run."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import islice, takewhile

from envdoctor.files import MIB, InputError, read_text
from envdoctor.model.location import Location
from envdoctor.sources.project.discovery import code_files
from envdoctor.sources.project.python_syntax import source_of, tree_of
from envdoctor.sources.project.switches import defaults_of, switch_over

_MOST_FILES, _MOST_PARSED = 2000, 30
_MOST_BYTES, _MOST_IN_ALL = MIB // 4, 16 * MIB
_MISSING_NAME = {"AttributeError", "ImportError", "ModuleNotFoundError"}
_SIDE_WORK = re.compile(r"export|convert|deploy|onnx|benchmark|script|tools|example|demo|archive|legacy", re.I)


class When(IntEnum):
    ON_IMPORT = 0
    ON_A_CALL = 1
    PERHAPS = 2  # in some branch, or in a tool beside the main work


_DELAYS: dict[type[ast.AST], When] = {
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda), When.ON_A_CALL),
    **dict.fromkeys((ast.If, ast.IfExp, ast.Match, ast.ExceptHandler), When.PERHAPS),
}


@dataclass(frozen=True)
class Use:
    place: Location
    when: When


def _unguarded(module: ast.Module) -> Iterator[tuple[ast.AST, When]]:
    """Code that is written for several releases tries a name, or asks first."""
    waiting: list[tuple[ast.AST, When]] = [(module, When.ON_IMPORT)]
    has_idle_annotations, called_at_once = _puts_off_annotations(module), _called_at_once(module)
    while waiting:
        node, when = waiting.pop()
        if _has_a_fallback(node, when) or (isinstance(node, ast.If | ast.IfExp) and _asks_first(node.test)):
            continue
        yield node, when
        decorators, inside = getattr(node, "decorator_list", ()), max(when, _DELAYS.get(type(node), When.ON_IMPORT))
        certain = {*decorators, *_either_way(node), *_first_time(node), *called_at_once.get(node, ())}
        idle = [getattr(node, part, None) for part in ("annotation", "returns") if has_idle_annotations]
        children = (each for each in ast.iter_child_nodes(node) if each not in idle)
        waiting += [(each, when if each in certain else inside) for each in children]


def _called_at_once(module: ast.Module) -> dict[ast.AST, list[ast.stmt]]:
    """Its functions that a bare call at its top runs, each with the statements before any that may leave it."""
    calls = (each.value for each in module.body if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call))
    names = {call.func.id for call in calls if isinstance(call.func, ast.Name)}
    functions = (each for each in module.body if isinstance(each, ast.FunctionDef) and each.name in names)
    return {each: list(takewhile(_stays_in_its_function, each.body)) for each in functions if not each.decorator_list}


def _stays_in_its_function(statement: ast.stmt) -> bool:
    return not any(isinstance(node, ast.Return | ast.Yield) for node in ast.walk(statement))


def _puts_off_annotations(module: ast.Module) -> bool:
    futures = (each for each in module.body if isinstance(each, ast.ImportFrom) and each.module == "__future__")
    return any(alias.name == "annotations" for each in futures for alias in each.names)


def _either_way(node: ast.AST) -> list[ast.stmt]:
    """Both arms of an `if` that only call one thing in two ways."""
    arms = [*node.body, *node.orelse] if isinstance(node, ast.If) and len(node.body) == len(node.orelse) == 1 else []
    if not all(isinstance(arm, ast.Return | ast.Assign | ast.Expr) for arm in arms):
        return []
    called = {frozenset(each.attr for each in ast.walk(arm) if isinstance(each, ast.Attribute)) for arm in arms}
    return arms if len(called) == 1 else []


def _first_time(node: ast.AST) -> list[ast.stmt]:
    """`if kept is None: kept = ...` runs on the first call."""
    match node:
        case ast.If(
            test=ast.Compare(left=ast.Name(id=tested), ops=[ast.Is()], comparators=[ast.Constant(value=None)]),
            body=[ast.Assign(targets=[ast.Name(id=assigned)], value=ast.Call()) as first],
        ) if tested == assigned:
            return [first]
    return []


def _has_a_fallback(node: ast.AST, when: When) -> bool:
    """A handler that catches a missing name. In a function, one for any error counts only if it goes another way."""
    for handler in node.handlers if isinstance(node, ast.Try) else ():
        caught = {each.id for each in ast.walk(handler.type) if isinstance(each, ast.Name)} if handler.type else set()
        goes_on = when is When.ON_IMPORT or not isinstance(handler.body[-1], ast.Expr | ast.Raise)
        if caught & _MISSING_NAME or (goes_on and (not handler.type or caught & {"Exception", "BaseException"})):
            return True
    return False


def _asks_first(test: ast.expr) -> bool:
    words = {getattr(node, "id", None) or getattr(node, "attr", "") for node in ast.walk(test)}
    has_version = any("version" in word.lower() for word in words)
    return has_version or "TYPE_CHECKING" in words or ("hasattr" in words and "self" not in words)


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, ast.alias]]:
    for alias in node.names:
        if isinstance(node, ast.Import):
            yield alias.name, alias
        elif not node.level:
            yield f"{node.module}.{alias.name}", alias


def _uses(module: ast.Module) -> Iterator[tuple[str, int, When]]:
    """Each imported or dotted name in full, with its line."""
    nodes, bound = dict(_unguarded(module)), dict[str, str]()
    for node in (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
        for name, alias in _imported(node):
            top = name.partition(".")[0]
            is_plain = isinstance(node, ast.Import) and not alias.asname
            bound |= {top: top} if is_plain else {alias.asname or alias.name: name}
            yield name, node.lineno, nodes[node]
    # Inner nodes come later in the walk, so in reverse each finds its owner's name.
    full: dict[ast.AST, str] = {}
    for each in reversed(nodes):
        if isinstance(each, ast.Name) and each.id in bound:
            full[each] = bound[each.id]
        elif isinstance(each, ast.Attribute) and each.value in full:
            full[each] = f"{full[each.value]}.{each.attr}"
            yield full[each], each.lineno, nodes[each]


@lru_cache(maxsize=4)  # several questions about one file follow each other
def _parsed(text: str) -> ast.Module:
    return tree_of(text) or ast.Module([], [])


def _mentions(text: str, name: str) -> bool:
    """Far cheaper than parsing, which few files are worth."""
    if "." not in name:
        return f"import {name}" in text or f"from {name} " in text
    owner, last = name.split(".")[-2:]
    if last not in text:
        return False
    owners = "|".join({owner, *re.findall(rf"{owner} as (\w+)", text)})
    return bool(re.search(rf"(?:{owners})\.{last}\b|{owner} import [\w\s,(]{{0,400}}\b{last}\b", text))


def used_at_once(text: str) -> Iterator[str]:
    """The dotted names that importing a module needs for certain, but for relative ones."""
    return (name for name, _, when in _uses(_parsed(text)) if when is When.ON_IMPORT)


def imported_at_once(text: str, package: str) -> Iterator[str]:
    """What importing a module of `package` imports for certain, with relative names written out."""
    for node, when in _unguarded(_parsed(text)):
        if when is When.ON_IMPORT and isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif when is When.ON_IMPORT and isinstance(node, ast.ImportFrom):
            yield from (".".join(filter(None, (source_of(node, package), alias.name))) for alias in node.names)


def _texts_in(root: str, endings: tuple[str, ...] = (".py",), most_bytes: int = _MOST_BYTES) -> dict[str, str]:
    """Of a folder, or of one file."""
    texts, room = {}, _MOST_IN_ALL
    paths = [root] if os.path.isfile(root) else code_files(root, endings)
    for path in islice(paths, _MOST_FILES):
        with suppress(InputError):
            texts[path] = read_text(path, most_bytes)
            room -= len(texts[path])
        if room < 0:
            break
    return texts


@dataclass
class Code:
    root: str
    read: Callable[[str], Mapping[str, str]] = _texts_in  # the files below the root, each by its path
    _paths: dict[str, list[str]] = field(default_factory=dict)
    _found: dict[str, list[Use]] = field(default_factory=dict)
    _parsed: dict[str, list[tuple[str, int, When]]] = field(default_factory=dict)

    @cached_property
    def _texts(self) -> Mapping[str, str]:
        return self.read(self.root)

    def uses_of(self, name: str, without: str | None = None) -> list[Use]:
        """One for each file that lacks the word `without`; those that run on import come first."""
        if name not in self._found:
            uses = filter(
                None,
                (
                    self._use(path, name)
                    for path in self._naming(name.partition(".")[0])
                    if _mentions(self._texts[path], name)
                ),
            )
            self._found[name] = sorted(uses, key=lambda use: use.when)
        return [use for use in self._found[name] if not (without and without in self._texts[use.place.file])]

    def _naming(self, package: str) -> list[str]:
        if package not in self._paths:
            self._paths[package] = [path for path, text in self._texts.items() if package in text]
        return self._paths[package]

    def _use(self, path: str, name: str) -> Use | None:
        if path not in self._parsed and len(self._parsed) < _MOST_PARSED:
            self._parsed[path] = list(_uses(_parsed(self._texts[path])))
        uses = self._parsed.get(path, ())
        first = min(((when, line) for used, line, when in uses if f"{used}.".startswith(f"{name}.")), default=None)
        if first is None:
            return None
        is_aside = first[0] is When.ON_A_CALL and self._is_side_work(path)
        return Use(Location(path, first[1]), When.PERHAPS if is_aside else first[0])

    def switch_that_is_on(self, use: Use) -> str | None:
        """The setting that guards a use, if its own file, or else every other that says, has it on."""
        path = use.place.file
        switch = None if self._is_side_work(path) else switch_over(_parsed(self._texts[path]), use.place.line)
        if not switch:
            return None
        defaults = defaults_of(switch, [self._texts[path]]) or defaults_of(
            switch, (text for text in (*self._texts.values(), *self._settings) if switch[-4:] in text)
        )
        return switch if defaults == {True} else None

    @cached_property
    def _settings(self) -> list[str]:
        return list(_texts_in(self.root, (".yaml", ".yml")).values())

    def _is_side_work(self, path: str) -> bool:
        return bool(_SIDE_WORK.search(os.path.relpath(path, self.root)))

    def never_says(self, *words: str) -> bool:
        """Only of a project with code in sight; its notebooks count."""
        if any(word in text for text in self._texts.values() for word in words):
            return False
        has_code = bool(self._texts or self._notebooks)
        return has_code and not any(word in text for text in self._notebooks for word in words)

    @cached_property
    def _notebooks(self) -> list[str]:
        return list(_texts_in(self.root, (".ipynb",), _MOST_IN_ALL).values())

    def files_with(self, *words: str) -> Iterator[tuple[str, str]]:
        """Of the main work, each with its text."""
        texts = ((path, text) for path, text in self._texts.items() if all(word in text for word in words))
        return ((path, text) for path, text in texts if not self._is_side_work(path))

    def first_import(self, module: str, with_side_work: bool = True) -> Location | None:
        """At the top level of some file, where nothing guards it."""
        statement = re.compile(rf"^(?:import|from) {re.escape(module)}\b", re.M)
        for path, text in self._texts.items():
            if (
                module in text
                and (with_side_work or not self._is_side_work(path))
                and (found := statement.search(text))
            ):
                return Location(path, text.count("\n", 0, found.start()) + 1)
        return None
