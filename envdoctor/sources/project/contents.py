"""What an environment would hold once a project's steps are done, and which line put each thing there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from envdoctor.matrix.catalog import UNLISTED
from envdoctor.model.containers import Compilation
from envdoctor.model.requirement import name_of
from envdoctor.model.snapshot import Library, Package
from envdoctor.sources.declared import Forecast
from envdoctor.sources.project.images import Image
from envdoctor.sources.project.steps import Compile, CondaInstall, Line, PipInstall, Step, Unfollowed
from envdoctor.sources.project.words import Word


class Resolver(Protocol):
    """A real solver. None stands for no answer, and the matrix then predicts."""

    def conda(self, step: CondaInstall, forecast: Forecast) -> list[Package] | None: ...

    def pip(
        self, step: PipInstall, specs: Sequence[str], python: str, installed: Sequence[Package]
    ) -> list[Package] | None: ...


@dataclass(frozen=True)
class Held:
    package: Package
    word: Word  # the line that settles its release
    step: Step
    line: Line | None = None  # its own, if it has one
    is_pinned: bool = True
    brings_libraries: bool = False  # by an extra
    replaces: str | None = None  # the release that an earlier step pinned, where no line asked for another


@dataclass(frozen=True)
class Built:
    compilation: Compilation
    step: Compile
    image: Word | None  # of the stage that it was compiled in


@dataclass
class Contents:
    held: dict[str, Held] = field(default_factory=dict)
    python: str | None = None
    python_from: Word | None = None  # where the files leave no doubt of it
    is_python_likely: bool = False  # where they leave it to conda
    conda_specs: dict[str, Word] = field(default_factory=dict)  # a later conda command keeps to the earlier ones
    image: Image | None = None
    image_from: Word | None = None
    libraries: list[Library] = field(default_factory=list)  # outside the environment
    cudnn: list[Library] = field(default_factory=list)
    is_whole: bool = False  # nothing of CUDA's is there but what is listed
    is_opaque: bool = False  # a framework may be there already, unseen
    nvcc: str | None = None  # empty for one whose version is not known
    is_own_nvcc: bool = True  # or else it is the machine's, which a script may well pass over
    gcc: str | None = None
    built: list[Built] = field(default_factory=list)
    gaps: list[Unfollowed] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    locked_for: tuple[str, ...] = ()

    @property
    def packages(self) -> list[Package]:
        return [each.package for each in self.held.values()]

    @property
    def unlisted(self) -> list[str]:
        """The GPU packages that the matrix cannot judge."""
        return [name_of(gap.what) for gap in self.gaps if gap.why == UNLISTED]

    def put(self, held: Held) -> None:
        self.held[held.package.name] = replace(held, package=replace(held.package, source=str(held.word.place)))

    def copy(self) -> Contents:
        parts = {name: value.copy() for name, value in vars(self).items() if isinstance(value, list | dict)}
        return replace(self, **parts)  # type: ignore[arg-type]
