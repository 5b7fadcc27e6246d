"""Which dotted names a release certainly lacks. Whatever its code may bind in a way that cannot be read counts as there."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from envdoctor.envfile.package_code import MOST_FILES, files_of, module_of
from envdoctor.envfile.uv import Release
from envdoctor.sources.project.python_syntax import source_of
from envdoctor.sources.project.setup_script import parse_python

_ANY_MODULE = re.compile(r".*\.(py|pyc|so|pyd)")
_BINDS_UNSEEN = re.compile(
    r"\bglobals\(\)|\bmodules(\[__name__\]|\[.*\] *=[^=]|\.(update|setdefault))|meta_path|__path__|declare_namespace"
    r"|global_enum|_convert_\("
)
_ON_DEMAND = "__getattr__"  # it may give any name, but takes no submodule's place
_AT_THE_TOP = {"locals", "vars", "exec"}  # in a function or a class, they bind nothing of the module's


def _bound_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.Import | ast.ImportFrom):
        yield from (alias.asname or alias.name.partition(".")[0] for alias in node.names)
    elif isinstance(node, ast.Global):
        yield from node.names


def _may_bind_anything(node: ast.AST) -> bool:
    """A function that is told the module's name can fill it, as loaders of lazy modules do."""
    if isinstance(node, ast.Call) and any(getattr(each, "id", "") == "__name__" for each in node.args):
        return not re.search("logger|version", ast.unparse(node.func), re.I)
    return not _AT_THE_TOP.isdisjoint((*_bound_by(node), getattr(node, "id", "")))


def _sets_on_demand(node: ast.Assign) -> bool:
    return any(_ON_DEMAND in _bound_by(each) for target in node.targets for each in ast.walk(target))


def _of_the_module(tree: ast.Module) -> Iterator[ast.AST]:
    """Not what functions and classes bind for themselves."""
    waiting: list[tuple[ast.AST, bool]] = [(tree, True)]
    while waiting:
        node, is_outer = waiting.pop()
        if is_outer or isinstance(node, ast.Global):
            yield node
        stays_outer = is_outer and not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        children = (
            node.targets if isinstance(node, ast.Assign) and _sets_on_demand(node) else ast.iter_child_nodes(node)
        )
        waiting += [(child, stays_outer) for child in children]


@dataclass
class _Modules:
    texts: Mapping[str, str]  # by path
    _names: dict[str, set[str] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._paths = {module_of(re.sub(r"\.[^/]*$", ".py", path)): path for path in sorted(self.texts)}
        self._folders = {module.rsplit(".", cut)[0] for module in self._paths for cut in range(module.count(".") + 1)}

    def lacked_part(self, name: str) -> str | None:
        """As much of the name as leads to what is missing."""
        module, *parts = name.split(".")
        if module not in self._paths:  # it shares that folder with other releases, or it is not the one that is meant
            return None
        for part in parts:
            names, inner = self._names_in(module), f"{module}.{part}"
            if names is None or part in names or part.startswith("__"):
                return None
            if inner not in self._folders:
                return None if _ON_DEMAND in names or self._is_set_from_outside(part) else inner
            module = inner
        return None

    def _is_set_from_outside(self, name: str) -> bool:
        setting = re.compile(rf"""(?<!self)\.{name} *=[^=]|setattr\(.*["']{name}["']""")
        return any(name in text and setting.search(text) for text in self.texts.values())

    def _names_in(self, module: str) -> set[str] | None:
        """None where they cannot be told. Its own submodules are not among them."""
        if module not in self._names:
            self._names[module] = set()  # where stars lead in a circle
            self._names[module] = self._read(module) if module in self._paths else set()
        return self._names[module]

    def _read(self, module: str) -> set[str] | None:
        path = self._paths[module]
        text = self.texts[path]
        tree = parse_python(text, path) if path.endswith(".py") and not _BINDS_UNSEEN.search(text) else None
        if tree is None:
            return None
        names, package = set[str](), path.rpartition("/")[0].replace("/", ".")
        for node in _of_the_module(tree):
            if _may_bind_anything(node):
                return None
            if not isinstance(node, ast.ImportFrom):
                names.update(_bound_by(node))
                continue
            source = source_of(node, package)
            if node.names[0].name != "*":
                names.update(n for n in _bound_by(node) if not (source == module and f"{module}.{n}" in self._folders))
            elif source in self._paths and (theirs := self._names_in(source)) is not None:
                names |= theirs | {each.rpartition(".")[2] for each in self._folders if each.startswith(f"{source}.")}
            else:
                return None
        return names


@lru_cache(maxsize=8)
def _modules_of(release: Release) -> _Modules | None:
    texts = files_of(release, _ANY_MODULE)
    return _Modules(texts) if 0 < len(texts) < MOST_FILES else None


@lru_cache(maxsize=2048)
def lacked_by(release: Release, names: frozenset[str]) -> Collection[str] | None:
    """None if its files cannot be had."""
    modules = _modules_of(release)
    return sorted({*filter(None, map(modules.lacked_part, names))}) if modules else None
