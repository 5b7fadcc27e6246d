"""In which order builds are tried for a file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from envdoctor.envfile.candidate import ANY_PYTHON, LIBRARIES_JIT_TOO, Candidate, Pythons
from envdoctor.envfile.chooser import Chooser
from envdoctor.envfile.wants import Want
from envdoctor.matrix.catalog import Catalog

_MAX_ATTEMPTS = 8


@dataclass
class SearchOrder:
    wants: Sequence[Want]
    own: Pythons
    may_move_python: bool
    chooser: Callable[[Pythons], Chooser]
    catalog: Catalog
    _tried: list[tuple[object, ...]] = field(default_factory=list)
    _suggested: list[list[Want]] = field(default_factory=list)

    def __iter__(self) -> Iterator[Candidate]:
        for candidate in self._by_stages():
            yield candidate
            while self._suggested:
                found = self.chooser(self.own).candidates(self._suggested.pop())
                yield from filter(self._is_untried, (each for each in found[:1] if not each.rank.needs_jit))

    def try_next(self, name: str, release: str) -> None:
        """Only where the user named no version."""
        held = [replace(want, near=release).as_it_is() if want.name == name else want.relaxed() for want in self.wants]
        if any(want.name == name and want.soft for want in self.wants):
            self._suggested.append(held)

    def _by_stages(self) -> Iterator[Candidate]:
        """The same release; one that its line admits; the nearest; and only then another Python."""
        relaxed = [want.relaxed() for want in self.wants]
        stages = [(self.own, [want.as_it_is() for want in self.wants]), (self.own, self.wants), (self.own, relaxed)]
        stages += [(ANY_PYTHON, relaxed)] if self.may_move_python else []
        for stage in stages:
            pythons, wanted = stage
            for candidate in self.chooser(pythons).candidates(wanted)[:_MAX_ATTEMPTS]:
                is_last_resort = (
                    candidate.rank.needs_jit > 0 and wanted is not relaxed and self._is_self_contained(candidate)
                )
                is_last_resort |= candidate.rank.needs_jit >= LIBRARIES_JIT_TOO and stage is not stages[-1]
                if not is_last_resort and self._is_untried(candidate):
                    yield candidate

    def _is_untried(self, candidate: Candidate) -> bool:
        lines = (candidate.conda, candidate.pip, candidate.pythons & self.own or candidate.pythons)
        if lines in self._tried:
            return False
        self._tried.append(lines)
        return True

    def _is_self_contained(self, candidate: Candidate) -> bool:
        profiles = filter(None, map(self.catalog.identify, candidate.frameworks))
        return any(profile.packaging.self_contained for profile in profiles)
