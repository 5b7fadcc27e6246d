"""What is known of a file once the solvers and the rules have seen it."""

from __future__ import annotations

from dataclasses import dataclass, field

from envdoctor.envfile.document import Section
from envdoctor.envfile.faults import Verdict
from envdoctor.envfile.solving import Solved
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.sources.declared import Forecast


@dataclass
class Assessment:
    python: str
    forecast: Forecast
    parts: dict[Section, Solved]  # for those that the file has
    is_python_known: bool
    by_conda: list[Package]  # as solved, or else as predicted
    by_pip: list[Package] = field(default_factory=list)
    verdict: Verdict = field(default_factory=Verdict)

    @property
    def unsolvable(self) -> tuple[Section, Solved] | None:
        return next(((part, solved) for part, solved in self.parts.items() if solved.status == "unsolvable"), None)

    @property
    def shows_every_package(self) -> bool:
        return all(part.packages for part in self.parts.values())

    @property
    def is_solved(self) -> bool:
        return all(solved.status == "solved" for solved in self.parts.values())

    def from_old_channels(self, catalog: Catalog) -> dict[str, str]:
        """Each framework that comes from its makers' own conda channel, with that channel."""
        channels = (
            (profile, self.forecast.channel_of(profile)) for profile in catalog.profiles_of(self.verdict.frameworks)
        )
        return {
            profile.name: channel
            for profile, channel in channels
            if channel and channel in profile.packaging.old_channels
        }

    def package(self, family: str) -> Package | None:
        """The member of a family that says most about the GPU."""
        members = (p for p in self.verdict.packages if p.family == family and p.role is not Role.PART)
        return min(members, key=lambda package: not package.gpu_build, default=None)
