"""The Pythons that the releases of a common package have wheels for."""

from __future__ import annotations

from envdoctor.matrix import Matrix
from envdoctor.matrix.rows import Dependencies
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.versions import numbers, pair, short

FIRST_WITH_NUMPY_2 = (3, 9)
FIRST_WITH_SETUPTOOLS_82 = (3, 10)  # from conda; pip's index has it for 3.9 too


class WheelPythons:
    def __init__(self, name: str, matrix: Matrix) -> None:
        rows = (row for row in matrix.rows(Dependencies) if row.package == name)
        self._name = name
        self._bounds = {
            series: row.bounds for row in rows if "python" in map(name_of, row.bounds) for series in row.releases
        }

    def series_for(self, python: str | None) -> list[str]:
        """Oldest first."""
        return [series for series in self._bounds if self._admits(series, python, version=None)]

    def next_series(self, version: str, python: str) -> str | None:
        """Where that release has no wheel for a later Python than its own: the nearest series with one."""
        own = short(version)
        if own in self._bounds and self._admits(own, python, version if version != own else None):
            return None
        suitable = self.series_for(python)
        is_listed = own in self._bounds or self._ended_before(own, python)
        pythons = (Requirement.parse(bound) for bound in self._bounds.get(own, ()) if name_of(bound) == "python")
        is_too_new = any(numbers(python) < numbers(dict(ask.clauses).get(">=")) for ask in pythons)
        later = (series for series in suitable if numbers(series) >= numbers(own))
        return next(later, None) if is_listed and not is_too_new else None

    def _ended_before(self, series: str, python: str) -> bool:
        """One that is older than all listed may have wheels for any Python but the last of the oldest listed."""
        oldest = min(self._bounds, key=numbers, default=None)
        if not (oldest and self.is_compiled and numbers(series) < numbers(oldest)):
            return False
        return not self._admits(oldest, f"3.{pair(python)[1] + 1}", version=None)

    @property
    def is_compiled(self) -> bool:
        """Only then do its releases stop at some Python."""
        return any(name_of(bound) == "python" and "<" in bound for bounds in self._bounds.values() for bound in bounds)

    def _admits(self, series: str, python: str | None, version: str | None) -> bool:
        """A bound on the package itself names the patch release that a Python came with."""
        return all(
            ask.accepts(python)
            if ask.name == "python"
            else not (version and ask.applies_to(InstallTarget(python=python))) or ask.accepts(version)
            for ask in map(Requirement.parse, self._bounds[series])
            if ask.name in ("python", self._name)
        )
