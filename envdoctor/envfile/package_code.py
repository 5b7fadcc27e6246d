"""Which of some names a release's Python files use, and whether a plain import of it gets that far."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from envdoctor.envfile.source_archive import archive_at, texts_in
from envdoctor.envfile.uv import Release
from envdoctor.model.versions import normalise
from envdoctor.sources.project.used_names import Code, When, imported_at_once, used_at_once

MOST_FILES, _MOST_FOLLOWED, _MOST_ARCHIVES_KEPT = 4000, 400, 128
_MODULE = re.compile(r"(?!(.*/)?(tests?|docs?|examples?|benchmarks?)/|(.*/)?(test_|conftest|setup\.py)).*\.py")
_TOP_OF_SOURCE = re.compile(r"^[^/]+/(src/)?")


@dataclass(frozen=True)
class Reliance:
    name: str
    stops_the_import: bool


@dataclass(frozen=True)
class Reading:
    reliances: list[Reliance]  # those that stop the import come first
    needs: frozenset[str]  # the dotted names that its import takes from other packages

    @property
    def imports(self) -> set[str]:
        """Their modules, spelt as distributions are."""
        return set(map(_distribution_of, self.needs))

    def needs_of(self, distribution: str) -> frozenset[str]:
        return frozenset(name for name in self.needs if _distribution_of(name) == distribution)


def _distribution_of(name: str) -> str:
    return normalise(name.partition(".")[0])


def module_of(path: str) -> str:
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _with_parents(name: str) -> Iterator[str]:
    parts = name.split(".")
    return (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _run_on_import(distribution: str, texts: Mapping[str, str]) -> tuple[set[str], set[str]]:
    """The files that importing its main module runs, and the names that they take from others. Empty where that is not plain."""
    paths = {module_of(path): path for path in texts}
    tops = [module for module in paths if "." not in module]
    waiting = tops if len(tops) == 1 else [module for module in tops if normalise(module) == distribution]
    reached, imported = set[str](), set[str]()
    while waiting and len(reached) < _MOST_FOLLOWED:
        path = paths[waiting.pop(0)]
        if path not in reached:
            reached.add(path)
            names = list(imported_at_once(texts[path], path.rpartition("/")[0].replace("/", ".")))
            waiting += [module for name in names for module in _with_parents(name) if module in paths]
            imported.update(name for name in used_at_once(texts[path]) if name.partition(".")[0] not in tops)
    return reached, imported


def _puts_it_back(name: str, texts: Mapping[str, str]) -> bool:
    """As with `np.float = float`."""
    package, _, last = name.rpartition(".")
    assigned = re.compile(rf"^ *(?!self\b)\w+\.{last} *=[^=]", re.M)
    return bool(package) and any(package in text and assigned.search(text) for text in texts.values())


def is_readable(release: Release) -> bool:
    """A compiled wheel is large, and was built for this Python in its day."""
    return all("none-any.whl" in wheel for wheel in release.wheels)


@lru_cache(maxsize=_MOST_ARCHIVES_KEPT)
def _archive_of(release: Release) -> bytes:
    return archive_at(next(iter(release.wheels), release.source or ""))


def files_of(release: Release, wanted: re.Pattern[str]) -> dict[str, str]:
    """By their paths once it is installed."""
    texts = texts_in(_archive_of(release), wanted, MOST_FILES)
    return texts if release.wheels else {_TOP_OF_SOURCE.sub("", path): text for path, text in texts.items()}


@lru_cache(maxsize=512)
def reading_of(release: Release, names: tuple[str, ...]) -> Reading | None:
    """None if its files cannot be had."""
    texts = files_of(release, _MODULE)
    if not texts:
        return None
    code = Code(".", lambda _: texts)
    used = {name: [use for use in code.uses_of(name) if use.when < When.PERHAPS] for name in names}
    used = {name: uses for name, uses in used.items() if uses and not _puts_it_back(name, texts)}
    early = {name: {use.place.file for use in uses if use.when is When.ON_IMPORT} for name, uses in used.items()}
    reached, imported = _run_on_import(release.name, texts)
    found = (Reliance(name, bool(files & reached)) for name, files in early.items())
    return Reading(sorted(found, key=lambda each: not each.stops_the_import), frozenset(imported))
