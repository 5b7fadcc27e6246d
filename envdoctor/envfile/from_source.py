"""The releases that pip takes and uv is not asked about: source, and wheels with faulty metadata. What they need is added."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache

from envdoctor.envfile.hidden_imports import HiddenImports, hidden_imports
from envdoctor.envfile.source_archive import files_at, needed, requirements_in
from envdoctor.envfile.uv import Answer, Question, Release, Uv, line_of
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import numbers

_MOST_LEVELS, _MOST_ARCHIVES, _MOST_STEPS_BACK = 3, 40, 12
_COMPILES = re.compile(r"\bcythonize\(")  # what it generates changes with Cython; plain C mostly still builds
_files_at = lru_cache(maxsize=256)(files_at)


def _files_of(release: Release) -> dict[str, str]:
    address = next(iter(release.wheels), release.source)
    return _files_at(address) if address else {}


@dataclass
class FromSource:
    """For one solved question, which it changes as it learns."""

    uv: Uv
    catalog: Catalog
    solve: Callable[[Question], tuple[Question, Answer]]  # leaving out what has no wheel
    question: Question
    answer: Answer
    with_old_metadata: Collection[str] = ()
    built: list[Package] = field(default_factory=list)
    last_wheels: dict[str, str] = field(default_factory=dict)  # of open lines whose newest release must be compiled
    hidden: dict[str, HiddenImports] = field(default_factory=dict)
    compiled: list[Package] = field(default_factory=list)
    conflict: str | None = None
    askers: list[str] = field(default_factory=list)  # of what is in that conflict

    def follow(self) -> None:
        seen: set[str] = set()
        lines = [*self._past_their_last_wheel(), *self._left_out()]
        for _ in range(_MOST_LEVELS):
            fresh = {line.name: line for line in lines if line.name not in seen}
            seen |= fresh.keys()
            releases = self._releases(*map(line_of, fresh.values()))[:_MOST_ARCHIVES]
            taken = {self._first_that_fits(release, fresh[release.name]): fresh[release.name] for release in releases}
            if not taken or not self._take_in(taken):
                return
            lines = list(self._left_out())

    def _first_that_fits(self, newest: Release, line: Requirement) -> Release:
        """pip steps back from a release that asks for a later package than this Python has, or than a line admits."""
        release, capped = newest, [each for each in map(Requirement.parse, self.question.wanted) if each.is_capped]
        for _ in range(0 if line.exact else _MOST_STEPS_BACK):
            solved = self.answer.versions
            needs = (need for need in self._needs(release, line) if need.name in solved and not need.is_capped)
            floors = [need for need in needs if not need.accepts(solved[need.name])]
            is_admitted = all(need.overlaps(own) for need in floors for own in capped if own.name == need.name)
            if is_admitted and all(map(self._has_wheel, floors)):
                return release
            earlier = self._releases(line_of(line, ",".join(filter(None, (line.specifier, f"<{release.version}")))))
            if not earlier:
                break
            release = earlier[0]
        return newest

    def _has_wheel(self, need: Requirement) -> bool:
        return any(release.wheels for release in self._releases(line_of(need)))

    def _needs(self, release: Release, line: Requirement) -> list[Requirement]:
        target = InstallTarget(self.uv.snapshot.platform, self.question.python)
        return needed(requirements_in(_files_of(release)), line.extras, target)

    def _releases(self, *lines: str) -> list[Release]:
        return self.uv.releases(Question(lines, self.question.python, self.question.options, flags=self.question.flags))

    def _left_out(self) -> Iterator[Requirement]:
        """By all that is asked of each; uv's own words serve for one that only a wheel brings."""
        brought = {each.name: each for each in map(Requirement.parse_or_none, self.question.sources) if each}
        brought |= {name: Requirement(name) for name in self.with_old_metadata}
        wanted = [Requirement.parse(line) for line in self.question.wanted]
        for name, own in brought.items():
            asks = [each for each in wanted if each.name == name] or [own]
            yield replace(asks[0], specifier=",".join(filter(None, (ask.specifier for ask in asks))))

    def _past_their_last_wheel(self) -> Iterator[Requirement]:
        """pip takes the newest release of an open line or dependency, though an earlier one has a wheel."""
        solved = self.answer.versions
        settled = set(map(name_of, (*self.question.installed, *self.question.stubs)))
        asks = {name: Requirement(name) for name in solved if not self.catalog.identify(name)}
        asks |= {each.name: each for each in map(Requirement.parse, self.question.wanted) if each.name in solved}
        open_lines = {name: ask for name, ask in asks.items() if name not in settled and not ask.exact}
        for newest in self._releases(*map(line_of, open_lines.values())):
            line, version = open_lines[newest.name], solved[newest.name]
            if newest.wheels or numbers(newest.version) <= numbers(version) or self._is_held_back(newest):
                continue
            wheels = [wheel for release in self._releases(f"{line.name}=={version}") for wheel in release.wheels]
            if all("none-any.whl" in wheel for wheel in wheels):
                yield line
            else:
                self.last_wheels[line.name] = version

    def _is_held_back(self, release: Release) -> bool:
        """By another package: uv passes it over even when it is offered as a wheel."""
        offered = replace(self.question, stubs=(*self.question.stubs, f"{release.name}=={release.version}"))
        return self.uv.ask(offered).versions.get(release.name) != release.version

    def _take_in(self, lines: dict[Release, Requirement]) -> bool:
        needs = {release.name: self._needs(release, line) for release, line in lines.items()}
        hidden = {each.name: hidden_imports(_files_of(each), self.catalog) for each in lines if not each.wheels}
        self.hidden |= {name: found for name, found in hidden.items() if found}
        self.built += [Package(release.name, release.version, installer="pip") for release in lines]
        self.compiled += [
            Package(each.name, each.version) for each in lines if _COMPILES.search(_files_of(each).get("setup.py", ""))
        ]
        solved = self.answer.versions
        asks = [need for each in needs.values() for need in each]
        is_met = all(need.name in solved and not need.extras and need.accepts(solved[need.name]) for need in asks)
        more = dict.fromkeys(map(line_of, asks))
        question = replace(
            self.question,
            wanted=tuple(dict.fromkeys((*self.question.wanted, *more))),
            without=self.question.without | set(needs),
        )
        if is_met and not needs.keys() & solved.keys():
            self.question = question
            return True
        question, answer = self.solve(question)
        while lacking := (answer.unknown | answer.with_old_metadata) - question.without:
            question, answer = self.solve(replace(question, without=question.without | lacking))
        if answer.solved.status == "solved":
            self.question, self.answer = question, answer
            return True
        askers = [name for name, own in needs.items() if {need.name for need in own} & answer.solved.blamed]
        if askers and answer.solved.status == "unsolvable":
            self.askers = askers
            self.conflict = (
                f"With what {' and '.join(askers)} asks for, the pip packages do not resolve ({answer.solved.detail})"
            )
        return False
