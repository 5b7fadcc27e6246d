"""Two pip packages of a file, of which one imports a name that the other's release lacks. No solver sees that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.offered_names import lacked_by
from envdoctor.envfile.package_code import Reading, is_readable, reading_of
from envdoctor.envfile.pip_solver import PipSolver, series_of
from envdoctor.envfile.uv import Release

_MOST_STEPS_BACK, _MOST_PAIRS = 40, 6


@dataclass
class BrokenImports:
    draft: Draft
    readings: Mapping[Release, Reading]  # of the file's lines, and of what these import at once
    verdict: Verdict
    pip: PipSolver
    works_with: Callable[[str], bool]  # whether the file does, with one more line

    def faults(self) -> Iterator[Fault]:
        for user, helper, name in islice(self._pairs(), _MOST_PAIRS):
            summary = f"{user.name} {user.version} imports {name}, which {helper.name} {helper.version} lacks"
            if cap := self._cap_on_helper(user, helper) or self._cap_on_user(user, helper):
                yield Fault(summary, pins=(cap,), stands_alone=True)
            elif self.draft.has_moved or not self.draft.is_export:  # which lists much that is never imported
                self._warn(user, summary)

    def _warn(self, user: Release, summary: str) -> None:
        """Once for a package, though the matrix may have listed another of its names."""
        if not any(each.startswith(f"{user.name} {user.version} ") for each in self.verdict.warnings):
            self.verdict.warnings.append(f"{summary}, so its import will fail.")

    def _pairs(self) -> Iterator[tuple[Release, Release, str]]:
        """Only a wheel shows for certain what gets installed."""
        for helper in (release for release in self.readings if release.wheels):
            for user, reading in self.readings.items():
                needs = reading.needs_of(helper.name)
                if needs and user is not helper and (lacked := lacked_by(helper, needs)):
                    yield user, helper, min(lacked)

    def _cap_on_helper(self, user: Release, helper: Release) -> str | None:
        if self.pip.catalog.identify(helper.name):
            return None  # its parts and its CUDA would have to follow
        needs = self.readings[user].needs_of(helper.name)
        return self._cap(helper, lambda earlier: lacked_by(earlier, needs) == [])

    def _cap_on_user(self, user: Release, helper: Release) -> str | None:
        def does_without(earlier: Release) -> bool:
            reading = reading_of(earlier, ())
            return reading is not None and not lacked_by(helper, reading.needs_of(helper.name))

        return self._cap(user, does_without)

    def _cap(self, release: Release, will_do: Callable[[Release], bool]) -> str | None:
        """That leads to the latest earlier series which does, as far as the file's own lines admit that."""
        lines = [entry.requirement for entry in self.draft.named(release.name) if entry.requirement]
        if any(line.series for line in lines):
            return None
        for _ in range(_MOST_STEPS_BACK):
            cap = f"{release.name}<{'.'.join(map(str, series_of(release.version)))}"
            found = self.pip.releases([cap], self.draft.target.python or "")
            if not (found and is_readable(found[0]) and all(line.accepts(found[0].version) for line in lines)):
                return None
            release = found[0]
            if will_do(release):
                return cap if self.works_with(cap) else None
        return None
