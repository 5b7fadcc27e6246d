"""One way to install a set of packages."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from envdoctor.model.requirement import name_of
from envdoctor.model.snapshot import Package
from envdoctor.model.text_enum import TextEnum
from envdoctor.model.versions import pair, within

Pythons = frozenset[tuple[int, int]]
ANY_PYTHON: Pythons = frozenset((3, minor) for minor in range(5, 16))
_PREFERRED_MINOR = 12  # the newest Python that nearly every scientific package has wheels for


class Opening(TextEnum):
    """How the remarks start that tell of one choice. When a file is repaired, these are ours to replace."""

    BUILT_WITH = "built with CUDA"
    GOES_WITH = "goes with"
    RELEASES = "the releases that"
    LIBRARIES = "the libraries that"
    WAS = "was"
    STANDS_ON = "stands on"
    NEWEST_COMPILER = "the newest that this nvcc"


def nearest_python(pythons: Pythons, near: str | None = None) -> str:
    """Of two as near, the older."""
    minor = pair(near)[1] if near else _PREFERRED_MINOR
    return "{}.{}".format(*min(pythons, key=lambda version: (abs(version[1] - minor), version)))


def pythons_in(span: str) -> Pythons:
    return frozenset(version for version in ANY_PYTHON if within("{}.{}".format(*version), span))


ONLY_ITS_OWN_JIT, LIBRARIES_JIT_TOO = 1, 10  # for `Rank.needs_jit`, which is summed over frameworks


class Rank(NamedTuple):
    """The lowest is best, and the earlier counts for more."""

    needs_jit: int = 0
    older_application: int = 0
    left_behind: int = 0
    distance: int = 0
    route: int = 0
    other_cuda: int = 0
    place: int = 0


@dataclass(frozen=True)
class Candidate:
    """Each spec maps to the reason for it."""

    pythons: Pythons = ANY_PYTHON
    cuda: int = 0
    conda: dict[str, str] = field(default_factory=dict)
    pip: dict[str, str] = field(default_factory=dict)
    index: str | None = None
    variables: dict[str, tuple[str, str]] = field(default_factory=dict)
    channels: tuple[str, ...] = ()  # that its conda lines need; the first holds the framework, if conda brings it
    left_behind: tuple[str, ...] = ()  # packages compiled against the framework, with no ready build for this one
    unserved: tuple[str, ...] = ()  # those among them that have no kernels for the card in any build
    frameworks: dict[str, Package] = field(default_factory=dict)
    unsupplied: tuple[str, ...] = ()  # frameworks for which pip cannot bring NVIDIA's libraries within reach
    warnings: tuple[str, ...] = ()
    rank: Rank = Rank()

    def plus(self, other: Candidate) -> Candidate:
        return Candidate(
            pythons=self.pythons & other.pythons,
            cuda=self.cuda or other.cuda,
            conda={**self.conda, **other.conda},
            pip={**self.pip, **other.pip},
            index=self.index or other.index,
            variables={**self.variables, **other.variables},
            channels=(*self.channels, *other.channels),
            left_behind=(*self.left_behind, *other.left_behind),
            unserved=(*self.unserved, *other.unserved),
            frameworks={**self.frameworks, **other.frameworks},
            unsupplied=(*self.unsupplied, *other.unsupplied),
            warnings=(*self.warnings, *other.warnings),
            rank=Rank(*map(sum, zip(self.rank, other.rank, strict=True))),
        )

    @property
    def is_possible(self) -> bool:
        """Ranges can overlap, but an exact pin leaves no room for a second one on the same package."""
        names = [name_of(spec) for spec in self.conda]
        exact = (name_of(spec) for spec in self.conda if re.fullmatch(r"[\w-]+=\d+\.[\d.]+", spec))
        return bool(self.pythons) and all(names.count(name) == 1 for name in exact)
