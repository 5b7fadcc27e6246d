"""Questions to uv, and what its answers say. Nothing is built, since that would run a package's code here."""

from __future__ import annotations

import math
import os
import re
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from envdoctor.envfile.solving import NOT_ASKED, SOLVE_SECONDS, Solved, failure, run_solver
from envdoctor.files import InputError, parse_toml
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import normalise, numbers, short

if TYPE_CHECKING:
    from envdoctor.sources.machine.host import Ran

_PLATFORMS = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}
_GLIBC_MINORS = (17, 28, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40)  # those that uv can name
_NO_WHEEL = re.compile(r"Wheels are required for `([\w.-]+)`")
_AS_SOURCE = re.compile(r"(\S+) ha(?:s|ve) no usable wheels")
_NOT_THERE = re.compile(r"there is no version of ([\w.-]+)|([\w.-]+) was not found in the package registry")
_OLD_METADATA = re.compile(r"([\w.-]+)==\S+ has invalid metadata")
_NO_SUCH_EXTRA = re.compile(r"`([^`]+)` does not have an extra named `([^`]+)`")
# Marks a stub for a build that asks for none of NVIDIA's wheels. uv prefers it to the index's wheel of that release.
ALONE = "+alone"
_LATEST_PATCH = ".99"  # which a Python given as a series stands for, as it does to conda
_QUIET = ("--no-header", "--no-annotate", "--no-python-downloads", "--color", "never")
# With any of these, it may pass over our uv.toml.
_OTHER_SETTINGS = ("UV_NO_CONFIG", "UV_CONFIG_FILE", "UV_PROJECT", "UV_ISOLATED")


@dataclass(frozen=True)
class Question:
    wanted: tuple[str, ...]
    python: str
    options: tuple[str, ...] = ()  # lines of a requirements file
    without: frozenset[str] = frozenset()
    installed: tuple[str, ...] = ()  # pins that pip would keep, where they are good enough
    stubs: tuple[str, ...] = ()  # releases that no index in reach has the wheel of
    flags: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # as they were asked for, before they were left out

    @property
    def pinned_sources(self) -> dict[str, str]:
        """Each by its name. Such a pin still rules out what needs another release."""
        names = self.without & set(map(name_of, self.sources))
        lines = (Requirement.parse(line) for line in self.wanted if name_of(line) in names)
        return {line.name: f"{line.name}=={line.exact}" for line in lines if line.exact and "+" not in line.exact}


@dataclass(frozen=True)
class Answer:
    solved: Solved
    said: str

    @property
    def versions(self) -> dict[str, str]:
        return {package.name: package.version or "" for package in self.solved.packages}

    @property
    def without_wheels(self) -> set[str]:
        return set(map(normalise, _NO_WHEEL.findall(self.said)))

    @property
    def sources(self) -> list[str]:
        """Those without wheels, each with the releases that were asked for."""
        return _AS_SOURCE.findall(self.said)

    @property
    def unknown(self) -> set[str]:
        """The names that the index has no release of."""
        return {normalise(name) for _, name in _NOT_THERE.findall(self.said) if name}

    @property
    def with_old_metadata(self) -> set[str]:
        return set(map(normalise, _OLD_METADATA.findall(self.said)))

    @property
    def missing_extras(self) -> list[tuple[str, str]]:
        """Each after the pin of its package."""
        return _NO_SUCH_EXTRA.findall(self.said)


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    source: str | None  # the address of its archive
    wheels: tuple[str, ...]  # of those for the target


def line_of(requirement: Requirement, specifier: str | None = None) -> str:
    extras = f"[{','.join(requirement.extras)}]" if requirement.extras else ""
    return requirement.name + extras + (requirement.specifier if specifier is None else specifier)


def _releases_in(lock: str, folder: str) -> list[Release]:
    def address(file: dict[str, Any]) -> str:
        return str(file.get("url") or os.path.normpath(os.path.join(folder, file["path"])))

    try:
        return [
            Release(
                each["name"],
                each["version"],
                address(each["sdist"]) if "sdist" in each else None,
                tuple(map(address, each.get("wheels", ()))),
            )
            for each in parse_toml(lock, "uv's answer").get("packages", ())
        ]
    except (InputError, KeyError):
        return []


def _write_lines(path: str, lines: Iterable[str]) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write("\n".join(lines))


def _write_stub(pin: str, folder: str) -> None:
    """An empty wheel, by which uv sees who asks for another release."""
    name, _, version = pin.partition("==")
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(os.path.join(folder, f"{stem}-py3-none-any.whl"), "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")


@dataclass
class Uv:
    snapshot: Snapshot
    say: Callable[[str], None]
    overrides: Sequence[Requirement] = ()
    may_run: bool = True  # if not, no question has an answer
    deadline: float = math.inf  # on the monotonic clock; no later question has one either
    _answers: dict[Question, Answer] = field(default_factory=dict)
    _releases: dict[Question, list[Release]] = field(default_factory=dict)

    @property
    def _seconds_left(self) -> int:
        return int(min(self.deadline - time.monotonic(), SOLVE_SECONDS))

    def _platform(self) -> str:
        processor, glibc = _PLATFORMS.get(self.snapshot.platform or "linux-64"), numbers(self.snapshot.system.glibc)
        minor = max((minor for minor in _GLIBC_MINORS if (2, minor) <= glibc), default=17) if glibc else 35
        return f"{processor}-manylinux_2_{minor}" if processor else "windows"

    def ask(self, question: Question) -> Answer:
        if not self.may_run:
            return Answer(NOT_ASKED, "")
        if question not in self._answers and self._seconds_left < 1:
            return Answer(Solved("unverified", "the solver had used up its time", is_late=True), "")
        if question not in self._answers:
            self._answers[question] = self._run(question)
        return self._answers[question]

    def releases(self, question: Question) -> list[Release]:
        """The one that pip takes for each line alone, be it source. None if a line has none, or uv is too old to tell."""
        would_overlook_ours = any(map(os.environ.get, _OTHER_SETTINGS))
        if would_overlook_ours or not (self.may_run and question.wanted) or self._seconds_left < 1:
            return []
        if question not in self._releases:
            self._releases[question] = self._list(question)
        return self._releases[question]

    def _list(self, question: Question) -> list[Release]:
        """uv builds a source release only to learn its dependencies, so it is told that there are none."""
        names = sorted(set(map(name_of, question.wanted)))
        settings = [f'[[dependency-metadata]]\nname = "{name}"\nrequires-dist = []' for name in names]
        with tempfile.TemporaryDirectory() as folder:
            _write_lines(os.path.join(folder, "uv.toml"), settings)
            _write_lines(os.path.join(folder, "wanted.txt"), (*question.options, *question.wanted))
            words = ["wanted.txt", "--directory", folder, "--no-deps", "--format", "pylock.toml"]
            ran = self._compile(question, words)
            return _releases_in(ran.output, folder) if ran.status == 0 else []

    def _compile(self, question: Question, words: list[str]) -> Ran:
        from envdoctor.sources.machine.host import Host

        uv = Host().which("uv")
        python = question.python if len(numbers(question.python)) > 2 else question.python + _LATEST_PATCH
        target = ["--python-platform", self._platform(), "--python-version", python, "--python", sys.executable]
        words = ["pip", "compile", *words, *target, "--index-strategy", "unsafe-best-match", *question.flags, *_QUIET]
        return run_solver(
            "uv", [*([uv] if uv else [sys.executable, "-m", "uv"]), *words], self.say, max(self._seconds_left, 1)
        )

    def _run(self, question: Question) -> Answer:
        overrides = [line_of(each) for each in self.overrides if each.name not in question.without]
        pinned = question.pinned_sources
        stubs, without = (*question.stubs, *pinned.values()), question.without - pinned.keys()
        files = {
            "wanted.txt": (*question.options, *(pinned.get(name_of(line), line) for line in question.wanted)),
            "without.txt": [*overrides, *(f"{name}; sys_platform == 'none'" for name in without)],
            "solved.txt": question.installed,  # uv prefers what its output already holds
        }
        with tempfile.TemporaryDirectory() as folder:
            wanted, overridden, solved = (os.path.join(folder, name) for name in files)
            for path, lines in zip((wanted, overridden, solved), files.values(), strict=True):
                _write_lines(path, lines)
            for pin in stubs:
                _write_stub(pin, folder)
            links = ["--find-links", folder] if stubs else []
            ran = self._compile(
                question, [wanted, "--override", overridden, "-o", solved, "--only-binary", ":all:", *links]
            )
        said, output = " ".join(ran.errors.replace(ALONE, "").split()), ran.output.replace(ALONE, "")
        if ran.status != 0:
            complaint = re.sub(r"^.*?No solution found when resolving dependencies\W*(cause: )?", "no solution: ", said)
            complaint = complaint.replace(f"{question.python}{_LATEST_PATCH}", question.python)
            failed = failure("uv", ran, complaint.partition(" hint: ")[0], "no solution")
            withdrawn = frozenset(normalise(name) for name, _ in _NOT_THERE.findall(said) if name)
            return Answer(replace(failed, withdrawn=withdrawn), said)
        pins = [pin for pin in re.findall(r"^([\w.-]+)==(\S+)", output, re.M) if normalise(pin[0]) not in pinned]
        detail = f"resolved by uv for {self.snapshot.platform} and Python {short(question.python)}"
        return Answer(Solved("solved", detail, [Package(normalise(n), v, installer="pip") for n, v in pins]), said)
