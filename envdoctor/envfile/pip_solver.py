"""Resolving a file's pip packages for its target with uv. Nothing is built, since that would run their code here."""

from __future__ import annotations

import os
import re
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from envdoctor.envfile.document import short_name
from envdoctor.envfile.solving import NOT_ASKED, Reach, Solved, failure, not_contacted, run_solver
from envdoctor.matrix.catalog import Catalog, is_nvidias
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import normalise, numbers, public, short
from envdoctor.sources.declared import INDEX_OPTION, pip_requirement

_PLATFORMS = {"linux-64": "x86_64", "linux-aarch64": "aarch64"}
_GLIBC_MINORS = (17, 28, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40)  # those that uv can name
_NO_WHEEL = re.compile(r"Wheels are required for `([\w.-]+)`")
_AS_SOURCE = re.compile(r"(\S+) ha(?:s|ve) no usable wheels")
_NOT_THERE = re.compile(r"there is no version of ([\w.-]+)|([\w.-]+) was not found in the package registry")
_OLD_METADATA = re.compile(r"([\w.-]+)==\S+ has invalid metadata")
_NO_SUCH_EXTRA = re.compile(r"`([^`]+)` does not have an extra named `([^`]+)`")
_IS_PIPS_TOO = re.compile(r"[a-z][\w-]* \d+(\.\d+)*")  # a name and a version that uv can read
_MOST_ROUNDS = 60
_OFTEN_REPLACED = "numpy"
_QUIET = ("--no-header", "--no-annotate", "--no-python-downloads", "--color", "never")


@dataclass(frozen=True)
class Question:
    wanted: tuple[str, ...]
    python: str
    options: tuple[str, ...] = ()  # lines of a requirements file
    without: frozenset[str] = frozenset()
    installed: tuple[str, ...] = ()  # pins that pip would keep, where they are good enough
    flags: tuple[str, ...] = ()
    sources: tuple[str, ...] = field(default=(), compare=False)  # as they were asked for, before they were left out


@dataclass(frozen=True)
class Answer:
    solved: Solved
    said: str

    @property
    def versions(self) -> dict[str, str]:
        return {package.name: package.version or "" for package in self.solved.packages}


@dataclass(frozen=True)
class _LeftOut:
    """What one round of solving showed. It holds for any question with the same setting and those lines."""

    setting: tuple[object, ...]
    lines: frozenset[str]
    names: frozenset[str]
    sources: tuple[str, ...]

    def applied_to(self, question: Question) -> Question:
        return replace(question, without=question.without | self.names, sources=(*question.sources, *self.sources))


def _line(requirement: Requirement, specifier: str | None = None) -> str:
    extras = f"[{','.join(requirement.extras)}]" if requirement.extras else ""
    return requirement.name + extras + (requirement.specifier if specifier is None else specifier)


def _packages(specs: Sequence[str], with_tags: bool) -> tuple[list[str], list[str]]:
    """The lines that uv can be asked about, and names for those that it cannot."""
    wanted, unread = [], []
    for spec in (
        spec for spec in specs if not spec.startswith("-") or re.match(r"-[erc]|--(edit|requirem|constr)", spec)
    ):
        requirement = pip_requirement(spec)
        if requirement and ".whl" not in spec:
            wanted.append(_line(requirement if with_tags else requirement.without_tag()))
        else:
            unread.append(requirement.name if requirement else short_name(spec))
    return wanted, unread


def _with_old_metadata(answer: Answer) -> set[str]:
    return set(map(normalise, _OLD_METADATA.findall(answer.said)))


@dataclass
class PipSolver:
    snapshot: Snapshot
    catalog: Catalog
    reach: Reach
    say: Callable[[str], None]
    _answers: dict[Question, Answer] = field(default_factory=dict)
    _left_out: list[_LeftOut] = field(default_factory=list)

    def solve(
        self,
        specs: Sequence[str],
        python: str,
        from_conda: Sequence[Package],
        earlier_python: str | None,
        conda_names: Collection[str] | None = None,
        may_need_old_pip: bool = True,
    ) -> Solved:
        """Its packages are all that pip would have, conda's among them where pip keeps those."""
        if self.reach is Reach.NOTHING:
            return NOT_ASKED
        question, unread, unreached = self._question(specs, python, from_conda)
        question, answer = self._leaving_out_sources(question, unreached, earlier_python)
        for_old_pip: list[str] = []
        strangers: list[str] = []

        def leave_out(names: set[str]) -> tuple[Question, Answer]:
            smaller = replace(question, without=question.without | names)
            return self._leaving_out_sources(smaller, unreached, earlier_python)

        while may_need_old_pip and (names := _with_old_metadata(answer) - question.without):
            for_old_pip += sorted(names)
            question, answer = leave_out(names)
        # An export lists under `pip:` what conda packages installed, whether or not pip's index has it.
        while conda_names is not None and (
            names := self._not_on_the_index(question, answer, conda_names) - question.without
        ):
            strangers += sorted(names)
            question, answer = leave_out(names)
        question, answer = self._without_needless_age(question, answer)
        answer = self._upgrading_as_pip_does(question, answer)
        solved = answer.solved
        if solved.status != "solved":
            return solved
        solved = replace(solved, for_old_pip=tuple(for_old_pip), absent=tuple(strangers), sources=question.sources)
        extras = _NO_SUCH_EXTRA.finditer(answer.said)
        if extra := next(
            (each for each in extras if f"{each[1].partition('==')[0]}[" in " ".join(question.wanted)), None
        ):
            solved = replace(solved, oddity=f"{extra[1]} has no extra named {extra[2]}, which pip will pass over")
        if not {*strangers} <= {package.name for package in from_conda}:
            solved = replace(solved, status="unverified", detail=f"they resolve only without {', '.join(strangers)}")
        known = {*self._from_conda(from_conda), *(package.name for package in from_conda), *strangers}
        left_out = (*unread, *sorted(question.without - known))
        if unreached:
            outcome = "they resolve" if solved.status == "solved" else solved.detail
            detail = f"{not_contacted(unreached)}; with the default index in its place, {outcome}"
            return replace(solved, status="unverified", detail=detail, left_out=left_out)
        return replace(solved, left_out=left_out)

    def _not_on_the_index(self, question: Question, answer: Answer, conda_names: Collection[str] = ()) -> set[str]:
        """As pinned; and in no later release either, unless conda brings it."""
        if answer.solved.status != "unsolvable":
            return set()
        names = {normalise(unknown) for _, unknown in _NOT_THERE.findall(answer.said) if unknown}
        for pin in (
            pin for pin in map(Requirement.parse, question.wanted) if pin.name in answer.solved.withdrawn and pin.series
        ):
            if pin.name in conda_names or not self._has_wheel(
                question, _line(pin, f">={public(pin.series)}"), question.python
            ):
                names.add(pin.name)
        return names

    def _may_contact(self, address: str) -> bool:
        is_own = any(p.shipped.index and address.startswith(p.shipped.index) for p in self.catalog)
        is_allowed = self.reach is Reach.ALL or (self.reach is Reach.NOT_OWN_INDEXES and not is_own)
        return is_allowed and address.startswith(("http://", "https://"))

    def _from_conda(self, packages: Sequence[Package]) -> set[str]:
        """Distributions that a conda package of another name provides."""
        return {
            name
            for package in packages
            for profile in self.catalog.profiles_of([package])
            if numbers(package.version) >= numbers(profile.packaging.conda_stands_since)
            for name in profile.packaging.conda_stands_for
        }

    def _question(
        self, specs: Sequence[str], python: str, from_conda: Sequence[Package]
    ) -> tuple[Question, list[str], list[str]]:
        """With the lines that cannot be asked about, and the hosts that may not be."""
        indexes = list(filter(None, map(INDEX_OPTION.fullmatch, specs)))
        options = [found[0] for found in indexes if self._may_contact(found[2])]
        unreached = [re.sub(r"^\w+://([^/@]*@)?|/.*", "", found[2]) for found in indexes if found[0] not in options]
        wanted, unread = _packages(specs, with_tags=not unreached)
        held = {p.name: f"{p.name}=={p.version}" for p in from_conda if _IS_PIPS_TOO.fullmatch(p.label)}
        flags = ("--prerelease", "allow") if "--pre" in specs else ()
        question = Question(tuple(wanted), python, tuple(options), installed=tuple(held.values()), flags=flags)
        # A GPU package of conda's would seem to be replaced where its version is not known, or not on this index.
        judged = (package.name for package in from_conda if self.catalog.identify(package.name))
        unknown = {name for name in judged if name not in held or not self._has_wheel(question, held[name], python)}
        without = self._from_conda(from_conda) | unknown
        return replace(question, without=frozenset(without)), unread, list(dict.fromkeys(unreached))

    def _has_wheel(self, question: Question, line: str, python: str) -> bool:
        return self._ask(Question((line,), python, question.options, flags=("--no-deps",))).solved.status == "solved"

    def first_wheel_after(self, pin: Requirement, earlier_python: str, python: str) -> str | None:
        """The nearest later release with a wheel for `python`, of a pin that has one only for the earlier Python."""
        line, plain = _line(pin), Question((), python)
        if self.reach is Reach.NOTHING or self._has_wheel(plain, line, python):
            return None
        if not self._has_wheel(plain, line, earlier_python):
            return None
        later = Question((_line(pin, f">={pin.series}"),), python, flags=("--no-deps", "--resolution", "lowest"))
        return self._ask(later).versions.get(pin.name)

    def _leaving_out_sources(
        self, question: Question, unreached: Collection[str], earlier_python: str | None
    ) -> tuple[Question, Answer]:
        """A package that comes only as source is left out. One that had a wheel until Python moved is not."""
        setting = (question.python, question.options, earlier_python, *unreached)
        for known in self._left_out:
            if known.setting == setting and known.lines <= {*question.wanted} and known.names - question.without:
                question = known.applied_to(question)
        for _ in range(_MOST_ROUNDS):
            answer = self._ask(question)
            names = set(map(normalise, _NO_WHEEL.findall(answer.said)))
            for line in (line for line in question.wanted if Requirement.parse(line).name in names):
                if earlier_python and self._has_wheel(question, line, earlier_python):
                    return question, replace(answer, solved=replace(answer.solved, blamed=frozenset(names)))
            # uv names a package too if only releases that the line does not need are source.
            gpu_lines = (
                line for line in question.wanted if name_of(line) in names and self.catalog.identify(name_of(line))
            )
            names -= {name_of(line) for line in gpu_lines if self._has_wheel(question, line, question.python)}
            absent = {normalise(one or other) for one, other in _NOT_THERE.findall(answer.said)}
            named = {name_of(line) for line in question.wanted if "dev" not in line}
            withdrawn = {normalise(one) for one, _ in _NOT_THERE.findall(answer.said)} & named
            names |= {name for name in absent if self._may_be_on(unreached, name, name in withdrawn)}
            if answer.solved.status != "unsolvable" or names <= question.without:
                break
            sources = (spec for spec in _AS_SOURCE.findall(answer.said) if name_of(spec) in names)
            lines = frozenset(line for line in question.wanted if name_of(line) in answer.solved.blamed | names)
            self._left_out.append(_LeftOut(setting, lines or frozenset(question.wanted), frozenset(names), (*sources,)))
            question = self._left_out[-1].applied_to(question)
        return question, answer

    def _may_be_on(self, hosts: Collection[str], name: str, is_withdrawn: bool) -> bool:
        """A framework's own index has little beyond its family, and the default index has the same final releases."""
        own = {urlsplit(p.shipped.index).hostname: p for p in self.catalog if p.shipped.index}
        is_of_gpu = self.catalog.identify(name) or is_nvidias(name)
        return any(host not in own or is_of_gpu or (own[host].name in name and not is_withdrawn) for host in hosts)

    def _without_needless_age(self, question: Question, answer: Answer) -> tuple[Question, Answer]:
        """To avoid a dependency that comes as source, uv goes back to ancient releases, where pip would build it."""
        open_lines = [line for line in question.wanted if "==" not in line]
        if answer.solved.status != "solved" or not open_lines:
            return question, answer
        newest = self._ask(replace(question, wanted=tuple(open_lines), installed=(), flags=("--no-deps",))).versions
        without = question.without
        for requirement in map(Requirement.parse, open_lines):
            version = newest.get(requirement.name)
            if version and numbers(answer.versions.get(requirement.name))[:2] < numbers(version)[:2]:
                alone = replace(question, wanted=(_line(requirement, f"=={version}"),), without=without)
                without = self._leaving_out_sources(alone, (), None)[0].without
        return self._leaving_out_sources(replace(question, without=without), (), None)

    def _upgrading_as_pip_does(self, question: Question, answer: Answer) -> Answer:
        """uv takes older releases to keep conda's NumPy. pip takes the newest, and replaces that NumPy if they ask."""
        held = {pin.partition("==")[0]: pin for pin in question.installed}
        if answer.solved.status != "solved" or _OFTEN_REPLACED not in held.keys() & answer.versions.keys():
            return answer
        others = tuple(pin for name, pin in held.items() if name != _OFTEN_REPLACED)
        free = self._ask(replace(question, installed=others)).versions
        newer = tuple(
            f"{name}=={free[name]}"
            for name, version in answer.versions.items()
            if name not in held and numbers(free.get(name)) > numbers(version)
        )
        upgraded = self._ask(replace(question, wanted=(*question.wanted, *newer))) if newer else answer
        return upgraded if upgraded.solved.status == "solved" else answer

    def lifted(
        self, specs: Sequence[str], python: str, movable: Collection[str], earlier_python: str | None
    ) -> Mapping[str, str]:
        """The lowest later releases of some pins with which all resolve. Empty if there are none."""
        question, _, unreached = self._question(specs, python, ())
        pins = [each for each in map(Requirement.parse, question.wanted) if each.is_capped]
        loose: set[str] = set()
        for _ in range(_MOST_ROUNDS):
            lines = (_line(pin, f">={public(pin.likely_version)}" if pin.name in loose else None) for pin in pins)
            question = replace(question, wanted=tuple(lines), flags=("--resolution", "lowest-direct"))
            question, answer = self._leaving_out_sources(question, unreached, earlier_python)
            if answer.solved.status == "solved":
                moved = (pin for pin in pins if pin.name in loose and pin.name in answer.versions)
                return {p.name: answer.versions[p.name] for p in moved if not p.accepts(answer.versions[p.name])}
            if gone := self._not_on_the_index(question, answer) - question.without:
                question = replace(question, without=question.without | gone)  # no lift cures that
                continue
            blamed = (answer.solved.blamed & {*movable}) - loose
            if not blamed:
                break
            loose |= blamed
        return {}

    def _platform(self) -> str:
        processor, glibc = _PLATFORMS.get(self.snapshot.platform or "linux-64"), numbers(self.snapshot.system.glibc)
        minor = max((minor for minor in _GLIBC_MINORS if (2, minor) <= glibc), default=17) if glibc else 35
        return f"{processor}-manylinux_2_{minor}" if processor else "windows"

    def _ask(self, question: Question) -> Answer:
        if question not in self._answers:
            self._answers[question] = self._run(question)
        return self._answers[question]

    def _run(self, question: Question) -> Answer:
        from envdoctor.sources.machine.host import Host

        uv = Host().which("uv")
        files = {
            "wanted.txt": (*question.options, *question.wanted),
            "without.txt": [f"{name}; sys_platform == 'none'" for name in question.without],
            "solved.txt": question.installed,  # uv prefers what its output already holds
        }
        # A Python given as a series stands for its latest patch, as it does to conda.
        python = question.python if len(numbers(question.python)) > 2 else f"{question.python}.99"
        target = ["--python-platform", self._platform(), "--python-version", python, "--python", sys.executable]
        like_pip = ["--only-binary", ":all:", "--index-strategy", "unsafe-best-match", *question.flags]
        with tempfile.TemporaryDirectory() as folder:
            wanted, without, solved = (os.path.join(folder, name) for name in files)
            for path, lines in zip((wanted, without, solved), files.values(), strict=True):
                with open(path, "w", encoding="utf-8") as file:
                    file.write("\n".join(lines))
            words = ["pip", "compile", wanted, "--override", without, "-o", solved, *target, *like_pip, *_QUIET]
            ran = run_solver("uv", [*([uv] if uv else [sys.executable, "-m", "uv"]), *words], self.say)
        said = " ".join(ran.errors.split())
        if ran.status != 0:
            complaint = re.sub(r"^.*?No solution found when resolving dependencies\W*(cause: )?", "no solution: ", said)
            failed = failure("uv", ran, complaint.partition(" hint: ")[0], "no solution")
            withdrawn = frozenset(normalise(name) for name, _ in _NOT_THERE.findall(said) if name)
            return Answer(replace(failed, withdrawn=withdrawn), said)
        pins = re.findall(r"^([\w.-]+)==(\S+)", ran.output, re.M)
        detail = f"resolved by uv for {self.snapshot.platform} and Python {short(question.python)}"
        return Answer(Solved("solved", detail, [Package(normalise(n), v, installer="pip") for n, v in pins]), said)
