"""What a project's files say to do, in the same few steps whatever their format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from envdoctor.model.containers import Route
from envdoctor.model.location import Location
from envdoctor.model.snapshot import Package
from envdoctor.sources.project.words import Word

Installer = Literal["pip", "uv", "poetry"]
LockTool = Literal["uv", "poetry", "pixi", "conda-lock", "pylock"]


@dataclass(frozen=True)
class Line:
    spec: Word  # as a requirements file has it
    index: Word | None = None  # its own, as uv's and Poetry's sources give one


@dataclass(frozen=True)
class Index:
    address: Word
    comes_first: bool = False  # what it has is taken, though the default index has something newer
    is_page: bool = False  # of links
    replaces_the_default: bool = False


@dataclass
class PipInstall:
    place: Location
    installer: Installer = "pip"
    lines: list[Line] = field(default_factory=list)
    constraints: list[Line] = field(default_factory=list)
    overrides: list[Word] = field(default_factory=list)  # uv takes these for whatever any package asks
    indexes: list[Index] = field(default_factory=list)
    projects: list[tuple[Word, str | None]] = field(default_factory=list)  # built from source, each with its folder
    upgrades: bool = False
    reinstalls: bool = False
    with_dependencies: bool = True
    is_let_build: tuple[str, ...] = ()  # packages that stop unless a variable is set, which is set here
    pythons: dict[str, str] = field(default_factory=dict)  # what each manifest that it installs admits
    lacks_environment: bool = False  # uv installs into no system's Python unless it is told to
    is_passed_over: bool = False  # conda installs only the last pip block of a file


@dataclass(frozen=True)
class CondaInstall:
    place: Location
    specs: tuple[Word, ...]
    channels: tuple[str, ...] = ()
    sees_driver: bool = True  # while an image is built, the solver finds none
    tool: Literal["conda", "pixi"] = "conda"
    told_of: str | None = None  # the CUDA that pixi solves for, whatever the machine has


@dataclass(frozen=True)
class LockedPackage:
    package: Package
    place: Location


@dataclass(frozen=True)
class Locked:
    place: Location
    tool: LockTool
    packages: tuple[LockedPackage, ...]
    other_platforms: tuple[str, ...] = ()  # all that it has, if ours is not among them
    undescribed: tuple[Word, ...] = ()  # its GPU packages that the matrix cannot judge


@dataclass(frozen=True)
class Uninstall:
    names: tuple[str, ...]


@dataclass(frozen=True)
class NewEnvironment:
    """What was installed before is out of sight."""


@dataclass(frozen=True)
class UsePython:
    version: Word | None
    is_certain: bool = True


@dataclass(frozen=True)
class BaseImage:
    reference: Word


@dataclass(frozen=True)
class SystemPackages:
    names: tuple[Word, ...]


@dataclass(frozen=True)
class Unseen:
    """Something may have put CUDA's libraries, a toolkit or another compiler there."""

    what: Literal["cuda", "compiler"]


@dataclass(frozen=True)
class Compile:
    what: str
    place: Location
    architectures: tuple[str, ...] = ()
    architectures_from: Word | None = None
    compiler: Word | None = None  # where one is named
    framework: str | None = None
    lacks_variable: str | None = None
    is_certain: bool = True
    only_asks: bool = False  # it runs nvcc, and may compile nothing
    is_unread: bool = False  # its own files say what it compiles, if anything


@dataclass(frozen=True)
class FromStage:
    """Files from another stage of a Dockerfile."""

    steps: tuple[Step, ...]
    brings_packages: bool


Matters = Literal["yes", "replaces", "may", "no"]


@dataclass(frozen=True)
class Unfollowed:
    what: str
    why: str
    place: Location
    # Whether it blocks a verdict. One that "may" does so only where no GPU package was found elsewhere.
    # One that "replaces" blocks it, but leaves what was installed before to be judged.
    matters: Matters = "may"
    may_bring_libraries: bool = False  # of CUDA, so that their lack is not certain


Step = (
    PipInstall | CondaInstall | Locked | Uninstall | NewEnvironment | UsePython | BaseImage | SystemPackages | Unseen
    | Compile | FromStage | Unfollowed
)  # fmt: skip


@dataclass(frozen=True)
class Access:
    """How a container gets its cards."""

    route: Route | None = None
    place: Location | None = None
    cards: tuple[Word, ...] = ()
    capabilities: Word | None = None
    variables: dict[str, Word] = field(default_factory=dict)


@dataclass(frozen=True)
class Setup:
    """One way to install a project."""

    file: str
    steps: tuple[Step, ...]
    variant: str = ""  # such as "extra cu128" or "service web"
    is_optional: bool = False  # it is had only by asking for it
    is_alternative: bool = True  # another of the file's will do in its place
    pythons: str = ""  # a specifier
    platform: str | None = None  # where the file itself settles that
    access: Access | None = None  # of a container
