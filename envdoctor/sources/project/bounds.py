"""The pins of one install, held against what a framework's release asks of other packages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from envdoctor.matrix.rows import Dependencies
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.versions import public, short, within
from envdoctor.sources.project.markers import holds
from envdoctor.sources.project.steps import Line


@lru_cache(maxsize=2)
def _names_in(rows: tuple[Dependencies, ...]) -> frozenset[str]:
    return frozenset(name for row in rows for name in (row.package, *map(name_of, row.bounds)))


class Bounds:
    def __init__(self, rows: Sequence[Dependencies], lines: Iterable[Line], target: InstallTarget) -> None:
        self._rows, self._target = rows, target
        names = _names_in(tuple(rows))
        read = ((line, Requirement.parse_or_none(line.spec.text)) for line in lines if name_of(line.spec.text) in names)
        capped = [(line, pin) for line, pin in read if pin and pin.is_capped and holds(pin.marker, target)]
        self._pins = {pin.name: (line, pin.exact) for line, pin in capped if pin.exact}
        self._ranges = list({pin.name: pin for _, pin in capped if not pin.exact}.values())

    def asked(self, name: str, version: str | None, of: str | None = None) -> list[Requirement]:
        """`of` names the one package that is of interest, which spares the others' markers."""
        rows = (row for row in self._rows if row.package == name) if version else ()
        matching = [row for row in rows if any(within(release, public(version) or "") for release in row.releases)]
        asks = (Requirement.parse(ask) for row in matching[-1:] for ask in row.bounds if of in (None, name_of(ask)))
        return [ask for ask in asks if ask.name != name and holds(ask.marker, self._target)]

    def floors(self, name: str) -> list[Requirement]:
        """What its newest release asks of a framework."""
        rows = (row for row in self._rows if row.package == name and not row.releases)
        return [ask for row in rows for ask in map(Requirement.parse, row.bounds) if holds(ask.marker, self._target)]

    def clashes(self, name: str, version: str | None) -> Iterator[tuple[Line, str, Requirement]]:
        """Each line that this release rules out, the version that it pins, and what is asked for instead."""
        for ask in self.asked(name, version) if self._pins else ():
            if ask.name in self._pins and not ask.accepts(self._pins[ask.name][1]):
                yield *self._pins[ask.name], ask

    def pythons(self) -> Iterator[Requirement]:
        """What the pins say of the Python, unless they depend on it."""
        for name, (line, version) in self._pins.items():
            if "python" not in line.spec.text.partition(";")[2]:
                yield from self.asked(name, short(version), of="python")
        for own in (own for own in self._ranges if "python" not in (own.marker or "")):
            yield from self.asked(own.name, short(own.likely_version), of="python")

    @cached_property
    def _asked_by_pins(self) -> dict[str, list[Requirement]]:
        return {name: self.asked(name, version) for name, (_, version) in self._pins.items()}

    def admit(self, name: str, version: str) -> bool:
        """Nor if a range, or another pinned package, needs a release of a dependency that this one rules out."""
        others = [ask for pinned, asks in self._asked_by_pins.items() if pinned != name for ask in asks]
        others += self._ranges
        shared = ((ask, other) for ask in self.asked(name, version) for other in others if other.name == ask.name)
        return not any(self.clashes(name, version)) and all(ask.overlaps(other) for ask, other in shared)
