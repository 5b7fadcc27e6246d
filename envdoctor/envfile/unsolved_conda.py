"""What can still be told of a file's conda packages where no solver gave a solution for them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault
from envdoctor.envfile.solving import Solved
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.sources.declared import FORGE, SELECTORS, Forecast

NOT_ON_FORGE = "conda-forge has no"
# Where conda's part is only predicted, nothing tells which release of these it has already brought.
OFTEN_FROM_CONDA = ("numpy", "scipy", "setuptools", "protobuf", "h5py", "mkl", "pillow", "packaging", "requests")
# conda-forge builds a framework and its companions against the newest of these, or of the libraries under them.
_SHARING_LIBRARIES = re.compile(
    r"pillow|scipy|scikit-(image|learn)|matplotlib(-base)?|ffmpeg|jpeg|libpng|libtiff|mkl|h5py|hdf5"
    r"|(lib)?protobuf|grpcio|pyarrow"
)


@dataclass
class UnsolvedConda:
    draft: Draft
    answer: Solved | None  # it may be that of conda-forge alone
    forecast: Forecast
    predicted: Sequence[Package]
    solve: Callable[[Draft], Solved]

    def __post_init__(self) -> None:
        self._catalog = self.forecast.catalog
        self._frameworks = [each for each in self.predicted if self._catalog.role_of(each.name) is Role.FRAMEWORK]

    def faults(self) -> Iterator[Fault]:
        if self.answer:
            yield from self._not_on_forge(self.answer)
            yield from self._brought_a_conflict(self.answer)
        yield from self._not_on_its_channel()
        if self.answer and self.answer.status == "unverified":
            yield from self._beside_older_builds()
        if self.answer and self.draft.is_ported:
            yield from self._built_for_another_system(self.answer)

    def doubts(self, by_pip: Sequence[Package]) -> dict[str, str]:
        """A framework's part holds the GPU code, so where pip brings that, conda's build says nothing."""
        return {
            f"which build of {profile.name} it gets, since pip brings {part.label}": profile.name
            for profile in self._catalog.profiles_of(self._frameworks)
            for part in by_pip
            if part.name in profile.identity.parts and profile.name not in (each.name for each in by_pip)
        }

    def _not_on_forge(self, answer: Solved) -> Iterator[Fault]:
        """A build that we chose there is on no other channel."""
        for entry in (entry for entry in self.draft.live(Section.CONDA) if entry.is_ours and self.draft.has_moved):
            profile = self._catalog.identify(entry.name)
            is_gpu_side = self._catalog.role_of(entry.name) in (Role.FRAMEWORK, Role.COMPANION)
            if entry.name in answer.withdrawn and profile and is_gpu_side:
                yield Fault(f"{NOT_ON_FORGE} {entry.spec}", profile.identity.built_on or profile.name)

    def _brought_a_conflict(self, answer: Solved) -> Iterator[Fault]:
        """conda-forge alone proves nothing of a file with other channels, unless only a bound of ours is in its way."""
        bounds = OFTEN_FROM_CONDA if self.draft.has_moved else (*OFTEN_FROM_CONDA, *SELECTORS)
        helpers = (e for e in self.draft.live(Section.CONDA) if e.is_ours and e.name in bounds)
        for entry in (entry for entry in helpers if entry.name in answer.blamed):
            unbounded = self.draft.copy()
            unbounded.change(entry, entry.name)
            if self.solve(unbounded).packages:
                yield Fault(f"{entry.spec} does not go with the other conda packages ({answer.detail})")

    def _beside_older_builds(self) -> Iterator[Fault]:
        """Only a solver can tell whether a later build of ours goes with such pins. A wheel needs nothing of them."""
        lines = self.draft.live(Section.CONDA)
        theirs = (entry for entry in lines if not entry.is_ours and self._shares_libraries(entry.name))
        pinned = next((entry for entry in theirs if entry.requirement and entry.requirement.series), None)
        ours = {self._catalog.family(entry.name) for entry in lines if entry.is_ours}
        for package in self._frameworks if pinned and self.draft.has_moved else ():
            profile = self._catalog.identify(package.name)
            if pinned and profile and profile.name in ours and self.forecast.channel_of(profile) == FORGE:
                yield Fault(f"no solver has said that {FORGE}'s {package.label} goes with {pinned.spec}", profile.name)

    def _shares_libraries(self, name: str) -> bool:
        return bool(_SHARING_LIBRARIES.fullmatch(name)) or self._catalog.role_of(name) is Role.LIBRARY

    def _built_for_another_system(self, answer: Solved) -> Iterator[Fault]:
        """conda's builds of one release differ between systems, and so do their bounds on an export's other pins."""
        blamed = set(map(self._catalog.family, answer.blamed))
        for package in self._frameworks:
            if (family := self._catalog.family(package.name)) in blamed:
                yield Fault(f"conda-forge's {package.label} for this system does not go with the exported pins", family)

    def _not_on_its_channel(self) -> Iterator[Fault]:
        """Of frameworks only: a companion may come from a later channel of the file."""
        for package in self._frameworks:
            profile = self._catalog.identify(package.name)
            if profile and profile.forge_lacks(package.version) and self.forecast.channel_of(profile) == FORGE:
                yield Fault(f"{FORGE} never had {package.label}", profile.name)
