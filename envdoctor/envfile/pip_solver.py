"""Resolving a file's pip packages for its target as pip would, by questions to uv."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from urllib.parse import urlsplit

from envdoctor.envfile.document import short_name
from envdoctor.envfile.from_source import FromSource
from envdoctor.envfile.leftovers import is_part_of_cuda
from envdoctor.envfile.solving import NOT_ASKED, Reach, Solved, not_contacted
from envdoctor.envfile.uv import ALONE, Answer, Question, Release, Uv, line_of
from envdoctor.matrix.catalog import Catalog, is_nvidias
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import cuda_from_tag, numbers, pair, public
from envdoctor.sources.declared import INDEX_OPTION, pip_requirement

_IS_PIPS_TOO = re.compile(r"[a-z][\w-]* \d+(\.\d+)*")  # a name and a version that uv can read
_PRE_RELEASE = re.compile(r"\d(a|b|rc|\.dev)\d")
MOST_ROUNDS, _MOST_SERIES, _MOST_HELD_BACK = 60, 30, 3
_OFTEN_REPLACED = "numpy"


@dataclass(frozen=True)
class _LeftOut:
    """What one round of solving showed. It holds for any question with the same setting and those lines."""

    setting: tuple[object, ...]
    lines: frozenset[str]
    names: frozenset[str]
    sources: tuple[str, ...]

    def applied_to(self, question: Question) -> Question:
        return replace(question, without=question.without | self.names, sources=(*question.sources, *self.sources))


def series_of(version: str) -> tuple[int, ...]:
    """Each 0.0.x is a series."""
    return (*numbers(version), 0, 0)[: 3 if pair(version) == (0, 0) else 2]


def _packages(specs: Sequence[str], with_tags: bool) -> tuple[list[str], list[str]]:
    """The lines that uv can be asked about, and names for those that it cannot."""
    wanted, unread = [], []
    for spec in (
        spec for spec in specs if not spec.startswith("-") or re.match(r"-[erc]|--(edit|requirem|constr)", spec)
    ):
        requirement = pip_requirement(spec)
        if requirement and ".whl" not in spec:
            wanted.append(line_of(requirement if with_tags else requirement.without_tag()))
        else:
            named = re.match(r"([\w.-]+) *@", spec)
            unread.append(requirement.name if requirement else named[1] if named else short_name(spec))
    return wanted, unread


@dataclass
class PipSolver:
    snapshot: Snapshot
    catalog: Catalog
    reach: Reach
    say: Callable[[str], None]
    overrides: Sequence[Requirement] = ()
    deadline: float = math.inf
    _left_out: list[_LeftOut] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._uv = Uv(self.snapshot, self.say, self.overrides, self.reach is not Reach.NOTHING, self.deadline)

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
        question, unread, unreached = self.question_for(specs, python, from_conda)
        question, answer = self.leaving_out_sources(question, unreached, earlier_python)
        for_old_pip: list[str] = []
        strangers: list[str] = []

        while True:
            if may_need_old_pip and (names := answer.with_old_metadata - question.without):
                for_old_pip += sorted(names)
            elif conda_names is not None and (names := self.absent(question, answer, conda_names) - question.without):
                strangers += sorted(names)  # an export lists under `pip:` what came from elsewhere too
            else:
                break
            smaller = replace(question, without=question.without | names)
            question, answer = self.leaving_out_sources(smaller, unreached, earlier_python)
        question, answer = self._without_needless_age(question, answer)
        question, answer = self._without_pre_releases(question, answer)
        question, answer = self._in_pips_order(question, answer)
        if answer.solved.status != "solved":
            return answer.solved
        own_lines = " ".join(question.wanted)
        solve = partial(self.leaving_out_sources, unreached=unreached, earlier_python=None)
        source = FromSource(self._uv, self.catalog, solve, question, answer, for_old_pip)
        source.follow()
        question, answer = source.question, self._upgrading_as_pip_does(source.question, source.answer)
        solved = replace(answer.solved, for_old_pip=tuple(for_old_pip), absent=tuple(strangers))
        solved = replace(solved, sources=question.sources, built=tuple(source.built))
        solved = replace(solved, last_wheels=source.last_wheels, conflict=source.conflict, hidden=source.hidden)
        solved = replace(solved, by_cython=tuple(source.compiled), askers=tuple(source.askers))
        for pin, extra in answer.missing_extras:
            if f"{name_of(pin)}[" in own_lines:
                solved = replace(solved, oddity=f"{pin} has no extra named {extra}, which pip will pass over")
        if not {*strangers} <= {package.name for package in from_conda}:
            solved = replace(solved, status="unverified", detail=f"they resolve only without {', '.join(strangers)}")
        known = {*self._from_conda(from_conda), *(package.name for package in from_conda), *strangers}
        left_out = (*unread, *sorted(question.without - known))
        if unreached:
            outcome = "they resolve" if solved.status == "solved" else solved.detail
            detail = f"{not_contacted(unreached)}; with the default index in its place, {outcome}"
            return replace(solved, status="unverified", detail=detail, left_out=left_out)
        return replace(solved, left_out=left_out)

    def absent(self, question: Question, answer: Answer, conda_names: Collection[str] = ()) -> set[str]:
        """As pinned; and in no later release either, unless conda brings it."""
        if answer.solved.status != "unsolvable":
            return set()
        names = answer.unknown
        for pin in (
            pin for pin in map(Requirement.parse, question.wanted) if pin.name in answer.solved.withdrawn and pin.series
        ):
            if pin.name in conda_names or not self._has_wheel(
                question, line_of(pin, f">={public(pin.series)}"), question.python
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

    def question_for(
        self, specs: Sequence[str], python: str, from_conda: Sequence[Package]
    ) -> tuple[Question, list[str], list[str]]:
        """With the lines that cannot be asked about, and the hosts that may not be."""
        indexes = list(filter(None, map(INDEX_OPTION.fullmatch, specs)))
        options = [found[0] for found in indexes if self._may_contact(found[2])]
        unreached = [re.sub(r"^\w+://([^/@]*@)?|/.*", "", found[2]) for found in indexes if found[0] not in options]
        wanted, unread = _packages(specs, with_tags=not unreached)
        if unreached and any(cuda_from_tag(spec.partition("+")[2]) for spec in specs if not spec.startswith("-")):
            wanted = [line for line in wanted if not is_part_of_cuda(name_of(line))]  # the stand-in is of another CUDA
        held = {p.name: f"{p.name}=={self._as_installed(p)}" for p in from_conda if _IS_PIPS_TOO.fullmatch(p.label)}
        flags = ("--prerelease", "allow") if "--pre" in specs else ()
        question = Question(tuple(wanted), python, tuple(options), installed=tuple(held.values()), flags=flags)
        # Lest a GPU package of conda's seem to be replaced: one that this index lacks gets a stub, and one of no
        # known version is left out.
        judged = {package.name for package in from_conda if self.catalog.identify(package.name)}
        pins = (held[name] for name in sorted(judged & {*held}))
        stubs = [pin for pin in pins if pin.endswith(ALONE) or not self._has_wheel(question, pin, python)]
        stubs += self._cpu_builds(specs, question) if unreached else ()
        without = frozenset(self._from_conda(from_conda) | (judged - {*held}))
        return replace(question, without=without, stubs=tuple(stubs)), unread, list(dict.fromkeys(unreached))

    def _brings_libraries(self, name: str) -> bool:
        """As its wheel on the default index does; not conda's build, nor the one for the CPU."""
        profile = self.catalog.identify(name)
        return bool(profile and profile.has_variants and profile.role is Role.FRAMEWORK)

    def _cpu_builds(self, specs: Sequence[str], question: Question) -> Iterator[str]:
        """From an index that is out of reach."""
        indexes = [found[2].rstrip("/") for found in map(INDEX_OPTION.fullmatch, specs) if found]
        for line in (line for line in map(pip_requirement, specs) if line and self._brings_libraries(line.name)):
            if "+cpu" in line.specifier or ("+" not in line.specifier and all(i.endswith("/cpu") for i in indexes)):
                alone = Question((line_of(line.without_tag()),), question.python, flags=("--no-deps",))
                if version := self._uv.ask(alone).versions.get(line.name):
                    yield f"{line.name}=={version}{ALONE}"

    def _as_installed(self, package: Package) -> str | None:
        """A companion's first wheel of a series would ask for its framework's first, where conda's is that of the last."""
        if self._brings_libraries(package.name):
            return f"{package.version}{ALONE}"
        is_a_series = self.catalog.role_of(package.name) is Role.COMPANION and len(numbers(package.version)) == 2
        return f"{package.version}.99" if is_a_series else package.version

    def _has_wheel(self, question: Question, line: str, python: str) -> bool:
        return self._uv.ask(Question((line,), python, question.options, flags=("--no-deps",))).solved.status == "solved"

    def first_wheel_from(self, name: str, version: str | None, python: str) -> str | None:
        later = Question((f"{name}>={version}",), python, flags=("--no-deps", "--resolution", "lowest"))
        return self._uv.ask(later).versions.get(name)

    def releases(self, pins: Sequence[str], python: str) -> list[Release]:
        return self._uv.releases(Question(tuple(pins), python))

    def later_series(self, name: str, version: str, python: str) -> list[str]:
        """The last wheel of its own series, if that is later, and of each later one."""
        found: list[str] = []
        first: str | None = version
        while first and len(found) < _MOST_SERIES:
            *head, last_part = series_of(first)
            after = ".".join(map(str, (*head, last_part + 1)))
            last = self._uv.ask(Question((f"{name}>{version},<{after}",), python, flags=("--no-deps",))).versions
            found += last.values()
            first = self.first_wheel_from(name, after, python)
        return found

    def first_wheel_after(self, pin: Requirement, earlier_python: str, python: str) -> str | None:
        """The nearest later release with a wheel for `python`, of a pin that has one only for the earlier Python."""
        line, plain = line_of(pin), Question((), python)
        if self._has_wheel(plain, line, python) or not self._has_wheel(plain, line, earlier_python):
            return None
        return self.first_wheel_from(pin.name, pin.series, python)

    def leaving_out_sources(
        self, question: Question, unreached: Collection[str], earlier_python: str | None, lifted: Collection[str] = ()
    ) -> tuple[Question, Answer]:
        """A package that comes only as source is left out. One that had a wheel until Python moved is not."""
        setting = (question.python, question.options, earlier_python, *unreached)
        for known in self._left_out:
            if known.setting == setting and known.lines <= {*question.wanted} and known.names - question.without:
                question = known.applied_to(question)
        for _ in range(MOST_ROUNDS):
            answer = self._uv.ask(question)
            names = answer.without_wheels
            for line in (line for line in question.wanted if Requirement.parse(line).name in names):
                if earlier_python and self._has_wheel(question, line, earlier_python):
                    return question, replace(answer, solved=replace(answer.solved, blamed=frozenset(names)))
            # uv names a package too if only releases that the line does not need are source.
            as_wheels = {name for name in names if name in lifted or self.catalog.identify(name)}
            theirs = (line for line in question.wanted if name_of(line) in as_wheels)
            names -= {name_of(line) for line in theirs if self._has_wheel(question, line, question.python)}
            names = (names - self._only_once_source(question, names)) or names
            absent = answer.unknown | answer.solved.withdrawn
            named = {name_of(line) for line in question.wanted if "dev" not in line}
            withdrawn = answer.solved.withdrawn & named
            names |= {name for name in absent if self._may_be_on(unreached, name, name in withdrawn)}
            if answer.solved.status != "unsolvable" or names <= question.without:
                break
            sources = (spec for spec in answer.sources if name_of(spec) in names)
            lines = frozenset(line for line in question.wanted if name_of(line) in answer.solved.blamed | names)
            self._left_out.append(_LeftOut(setting, lines or frozenset(question.wanted), frozenset(names), (*sources,)))
            question = self._left_out[-1].applied_to(question)
        return question, answer

    def _only_once_source(self, question: Question, names: set[str]) -> set[str]:
        """Fleeing a dependency with no wheel, uv goes back to their first releases. pip stays with the newest."""
        lines = {name: name for name in names} | {name_of(line): line for line in question.wanted}
        asked = Question(tuple(lines[name] for name in sorted(names)), question.python, question.options)
        return {release.name for release in self._uv.releases(asked) if release.wheels} if len(names) > 1 else set()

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
        newest = self._uv.ask(replace(question, wanted=tuple(open_lines), installed=(), flags=("--no-deps",))).versions
        without = question.without
        for requirement in map(Requirement.parse, open_lines):
            version = newest.get(requirement.name)
            if version and numbers(answer.versions.get(requirement.name))[:2] < numbers(version)[:2]:
                alone = replace(question, wanted=(line_of(requirement, f"=={version}"),), without=without)
                without = self.leaving_out_sources(alone, (), None)[0].without
        question, answer = self.leaving_out_sources(replace(question, without=without), (), None)
        return self._with_later_releases(question, answer, newest)

    def _with_later_releases(
        self, question: Question, answer: Answer, newest: Mapping[str, str]
    ) -> tuple[Question, Answer]:
        """The same for a line whose newest release another line rules out, so that those in between count."""
        now = answer.versions
        held_back = [name for name in newest if name in now and series_of(now[name]) < series_of(newest[name])]
        pins = (line for line in question.wanted if "==" in line)
        kept = set(map(name_of, (*question.installed, *question.stubs, *pins)))
        for name in [name for name in held_back if name not in kept][:_MOST_HELD_BACK]:
            later = replace(question, wanted=(*question.wanted, f"{name}>{now[name]}"))
            later, other = self.leaving_out_sources(later, (), None)
            sources = later.without - question.without
            # To leave out one that has a wheel would only hide what it asks for.
            if other.solved.status == "solved" and sources and sources.isdisjoint(now):
                question, answer = self.leaving_out_sources(replace(later, wanted=question.wanted), (), None)
        return question, answer

    def _without_pre_releases(self, question: Question, answer: Answer) -> tuple[Question, Answer]:
        """uv may go back to a framework's pre-release to spare another package. pip takes one only if it is asked."""
        early = [name for name, version in answer.versions.items() if _PRE_RELEASE.search(version)]
        if question.flags or not any(map(self.catalog.identify, early)):
            return question, answer
        final = replace(question, flags=("--prerelease", "disallow"))
        other = self._uv.ask(final)
        return (final, other) if other.solved.status == "solved" else (question, answer)

    def _in_pips_order(self, question: Question, answer: Answer) -> tuple[Question, Answer]:
        """uv may take a framework back to spare a later line. pip settles the lines in turn, and so takes that back."""
        lines = [Requirement.parse(line) for line in question.wanted]
        settled = set(map(name_of, (*question.installed, *question.stubs)))
        for place, line in enumerate(lines if answer.solved.status == "solved" else ()):
            if self.catalog.role_of(line.name) is not Role.FRAMEWORK or line.exact or line.name in settled:
                continue
            alone = Question((line_of(line),), question.python, question.options, flags=("--no-deps",))
            newest = self._uv.ask(alone).versions.get(line.name)
            if line.name not in answer.versions or numbers(newest) <= numbers(answer.versions[line.name]):
                continue
            first = replace(question, wanted=(*question.wanted, f"{line.name}=={newest}"))
            now, other = answer.versions, self._uv.ask(first)
            before_it = (each.name for each in lines[:place])
            if other.versions and all(numbers(other.versions.get(n)) >= numbers(now.get(n)) for n in before_it):
                question, answer = first, other
        return question, answer

    def is_below_its_newest(self, line: Requirement, version: str | None, python: str) -> bool:
        alone = Question((line_of(line),), python, flags=("--no-deps",))
        return numbers(version) < numbers(self._uv.ask(alone).versions.get(line.name))

    def _upgrading_as_pip_does(self, question: Question, answer: Answer) -> Answer:
        """uv takes older releases to keep conda's NumPy or framework. pip takes the newest, and replaces those."""
        held = {name_of(pin): pin for pin in question.installed}
        at_risk = {name for name in held if name == _OFTEN_REPLACED or self.catalog.identify(name)} & {*answer.versions}
        if answer.solved.status != "solved" or not at_risk:
            return answer
        others = tuple(pin for name, pin in held.items() if name not in at_risk)
        free = self._uv.ask(replace(question, installed=others)).versions
        rising = [n for n, now in answer.versions.items() if n not in held and numbers(free.get(n)) > numbers(now)]
        if not rising:
            return answer
        # What they bring themselves moves only if they do.
        their_own = self._uv.ask(replace(question, wanted=tuple(held[name] for name in sorted(at_risk)))).versions
        newer = tuple(f"{name}=={free[name]}" for name in rising if name not in their_own)
        upgraded = self._uv.ask(replace(question, wanted=(*question.wanted, *newer))) if newer else answer
        return upgraded if upgraded.solved.status == "solved" else answer
