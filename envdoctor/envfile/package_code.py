"""Which of some names a release's Python files use, and whether a plain import of it gets that far."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from envdoctor.envfile.source_archive import archive_at, texts_in
from envdoctor.envfile.uv import Release
from envdoctor.model.versions import normalise
from envdoctor.sources.project.used_names import Code, When, imported_at_once

_MOST_FILES, _MOST_FOLLOWED = 4000, 400
_MODULE = re.compile(r"(?!(.*/)?(tests?|docs?|examples?|benchmarks?)/|(.*/)?(test_|conftest|setup\.py)).*\.py")
_TOP_OF_SOURCE = re.compile(r"^[^/]+/(src/)?")


@dataclass(frozen=True)
class Reliance:
    name: str
    stops_the_import: bool


@dataclass(frozen=True)
class Reading:
    reliances: list[Reliance]  # those that stop the import come first
    imports: frozenset[str]  # the modules that its import needs, spelt as distributions are


def _module_of(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _with_parents(name: str) -> Iterator[str]:
    parts = name.split(".")
    return (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _run_on_import(distribution: str, texts: Mapping[str, str]) -> tuple[set[str], set[str]]:
    """The files that importing its main module runs, and the modules that they import. Empty where that is not plain."""
    paths = {_module_of(path): path for path in texts}
    tops = [module for module in paths if "." not in module]
    waiting = tops if len(tops) == 1 else [module for module in tops if normalise(module) == distribution]
    reached, imported = set[str](), set[str]()
    while waiting and len(reached) < _MOST_FOLLOWED:
        path = paths[waiting.pop(0)]
        if path not in reached:
            reached.add(path)
            names = list(imported_at_once(texts[path], path.rpartition("/")[0].replace("/", ".")))
            waiting += [module for name in names for module in _with_parents(name) if module in paths]
            imported.update(name.partition(".")[0] for name in names)
    return reached, imported


def _puts_it_back(name: str, texts: Mapping[str, str]) -> bool:
    """As with `np.float = float`."""
    package, _, last = name.rpartition(".")
    assigned = re.compile(rf"^ *(?!self\b)\w+\.{last} *=[^=]", re.M)
    return bool(package) and any(package in text and assigned.search(text) for text in texts.values())


def is_readable(release: Release) -> bool:
    """A compiled wheel is large, and was built for this Python in its day."""
    return all("none-any.whl" in wheel for wheel in release.wheels)


@lru_cache(maxsize=512)
def reading_of(release: Release, names: tuple[str, ...]) -> Reading | None:
    """None if its files cannot be had."""
    texts = texts_in(archive_at(next(iter(release.wheels), release.source or "")), _MODULE, _MOST_FILES)
    if not texts:
        return None
    if not release.wheels:
        texts = {_TOP_OF_SOURCE.sub("", path): text for path, text in texts.items()}
    code = Code(".", lambda _: texts)
    used = {name: [use for use in code.uses_of(name) if use.when < When.PERHAPS] for name in names}
    used = {name: uses for name, uses in used.items() if uses and not _puts_it_back(name, texts)}
    early = {name: {use.place.file for use in uses if use.when is When.ON_IMPORT} for name, uses in used.items()}
    reached, imported = _run_on_import(release.name, texts)
    found = (Reliance(name, bool(files & reached)) for name, files in early.items())
    return Reading(sorted(found, key=lambda each: not each.stops_the_import), frozenset(map(normalise, imported)))
