"""The row types of the matrix's shared tables. A span such as `2.8-2.10` is read by `versions.within`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from envdoctor.matrix.image_rows import ImageDrivers, ImageForm, ImageRelease, ImageSystem
from envdoctor.matrix.row import Row as Row
from envdoctor.model.causes import Cause
from envdoctor.model.provenance import Strength
from envdoctor.model.requirement import Requirement, name_of, satisfies
from envdoctor.model.versions import short


@dataclass(frozen=True, eq=False, repr=False)
class Level(Row):
    cuda: str
    branch: int
    linux: str
    windows: str
    ptx: str


@dataclass(frozen=True, eq=False, repr=False)
class Floor(Row):
    major: int
    linux: str
    windows: str


@dataclass(frozen=True, eq=False, repr=False)
class Generation(Row):
    name: str
    cc: str
    toolkits: str
    drivers: str


@dataclass(frozen=True, eq=False, repr=False)
class Targets(Row):
    cuda: str
    sm: str


@dataclass(frozen=True, eq=False, repr=False)
class CompilerRange(Row):
    cuda: str
    gcc: tuple[int, ...]
    clang: tuple[int, ...]
    msvc: tuple[int, ...]
    gcc_fails_from: str | None = None  # accepted, but nvcc cannot parse its standard library


@dataclass(frozen=True, eq=False, repr=False)
class Cudnn(Row):
    versions: str
    cuda: str
    cc: str
    pin: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class EmbeddedChip(Row):
    cc: str
    name: str
    also_called: str | None = None  # its compute capability under another CUDA
    server_code_from: str | None = None  # the CUDA from which it runs ordinary Arm server builds


@dataclass(frozen=True, eq=False, repr=False)
class LibraryName(Row):
    """The file name of one of NVIDIA's libraries. cuDNN's goes by its own version, the others' by CUDA's."""

    library: str
    versions: str
    linux: str
    windows: str


@dataclass(frozen=True, eq=False, repr=False)
class EventCode(Row):
    kind: str
    code: int
    meaning: str
    cause: Cause | None = None


@dataclass(frozen=True, eq=False, repr=False)
class StartError(Row):
    """A status of cuInit."""

    code: int
    cause: Cause
    message: str
    advice: str
    windows_advice: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Card(Row):
    name: str
    cc: str
    memory_mib: tuple[int, ...] = ()
    spends_on_ecc: bool = False
    other_cc: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()

    @property
    def capability(self) -> str | None:
        """Where one name was sold with several chips of a generation, code for the earliest runs on them all."""
        chips = sorted((self.cc, *self.other_cc))
        return chips[0] if len({chip.partition(".")[0] for chip in chips}) == 1 else None


@dataclass(frozen=True, eq=False, repr=False)
class KnownBug(Row):
    id: str
    cause: Cause
    severity: Literal["error", "warning", "info"]
    summary: str
    remedy: str
    package: str | None = None
    versions: str | None = None
    cuda: str | None = None
    cudnn: str | None = None
    driver: str | None = None
    cc: str | None = None
    card: str | None = None
    python: str | None = None
    os: tuple[str, ...] = ()
    installer: Literal["pip", "conda"] | None = None  # where only its builds have the defect
    condas_agree_since: str | None = None  # from this release, conda's solver keeps its own builds clear of it
    beside: dict[str, str] = field(default_factory=dict)
    or_without: bool = False  # it also holds where the package in `beside` is not installed at all
    brings_it: bool = False  # those releases ask for the package in `beside`, with no cap
    without: tuple[str, ...] = ()  # it holds only where one of these is not installed
    met_by: tuple[str, ...] = ()  # only code with one of these words meets it
    of_default_build: bool = False  # of what pip's default index gives; once that is installed, its files tell
    unless_set: str | None = None  # a variable that works around it
    message: str | None = None
    needles: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()
    same_series: bool = False  # a bare name among the pins is released in step with the package
    removes: tuple[str, ...] = ()
    fixed_in: str | None = None  # a later release that needs nothing else changed; tried where `pins` would harm

    @property
    def packages(self) -> list[str]:
        return [name for name in (self.package, *self.beside, *self.without) if name]

    def for_release(self, version: str | None) -> KnownBug:
        """Left open, such a pin would have pip move the package itself."""
        if not (self.same_series and version):
            return self
        return replace(
            self, pins=tuple(f"{pin}=={short(version)}.*" if pin == name_of(pin) else pin for pin in self.pins)
        )


@dataclass(frozen=True, eq=False, repr=False)
class Symptom(Row):
    id: str
    needles: tuple[str, ...]
    causes: tuple[Cause, ...]
    strength: Strength
    meaning: str
    advice: str
    settle: str | None = None
    pattern: str | None = None
    unless: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    unless_context: tuple[str, ...] = ()
    only_in: tuple[str, ...] = ()  # circumstances, of which one must hold
    in_words: bool = False  # it counts only in a line that a person wrote
    catch_all: bool = False  # so loosely worded that it counts only where nothing more exact does
    general: bool = False  # its advice is the usual one for its cause, which the report's facts can improve on
    example: str | None = None
    example_context: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class StatusCode(Row):
    library: str
    code: int
    names: tuple[str, ...]
    message: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Circumstance(Row):
    id: str
    pattern: str


@dataclass(frozen=True, eq=False, repr=False)
class Leaning(Row):
    cause: Cause
    over: tuple[Cause, ...]
    when: tuple[str, ...]
    unless: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Advice(Row):
    causes: tuple[Cause, ...]
    text: str
    when: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    symptoms: tuple[str, ...] = ()
    plain: bool = False  # only where nothing better applies, and the message's own advice is for another cause
    always: bool = False  # no other advice applies there, so it also stands over a message's own


@dataclass(frozen=True, eq=False, repr=False)
class Provider(Row):
    file: str
    debian: str
    fedora: str


@dataclass(frozen=True, eq=False, repr=False)
class Dependencies(Row):
    package: str
    releases: tuple[str, ...]  # none stands for whichever a line with no cap gets today
    bounds: tuple[str, ...]  # as its metadata has them


@dataclass(frozen=True, eq=False, repr=False)
class SourceBuild(Row):
    """Releases that come only as source, and that today's build tools refuse."""

    package: str
    python: str  # where the tools that conda brings unasked are too new
    fails: str
    example: str  # a release and a Python, with which the row is proved
    versions: str = ""
    builds_with: tuple[str, ...] = ()  # packages of conda's with which it still builds
    instead: str | None = None  # a pin that needs none of them
    unless_set: str | None = None  # a variable with which it builds

    def is_about(self, line: Requirement) -> bool:
        """A line with no cap gets the newest release."""
        version = line.likely_version if line.is_capped else "99999999"
        return line.name == self.package and satisfies(version, self.versions)


@dataclass(frozen=True, eq=False, repr=False)
class Removed(Row):
    """Names that some releases of Python or of a library no longer have."""

    package: str
    versions: str
    names: tuple[str, ...]


TABLES: dict[str, tuple[str, type[Row]]] = {
    "levels": ("cuda", Level),
    "floors": ("cuda", Floor),
    "generations": ("cuda", Generation),
    "targets": ("cuda", Targets),
    "compilers": ("cuda", CompilerRange),
    "cudnn": ("cuda", Cudnn),
    "embedded_chips": ("cuda", EmbeddedChip),
    "library_names": ("cuda", LibraryName),
    "events": ("cuda", EventCode),
    "start_errors": ("cuda", StartError),
    "cards": ("cards", Card),
    "known_bugs": ("known_bugs", KnownBug),
    "symptoms": ("symptoms", Symptom),
    "status_codes": ("status_codes", StatusCode),
    "circumstances": ("advice", Circumstance),
    "leanings": ("advice", Leaning),
    "advice": ("advice", Advice),
    "providers": ("advice", Provider),
    "dependencies": ("dependencies", Dependencies),
    "source_builds": ("source_builds", SourceBuild),
    "removals": ("removals", Removed),
    "images": ("images", ImageForm),
    "image_releases": ("images", ImageRelease),
    "image_drivers": ("images", ImageDrivers),
    "image_systems": ("images", ImageSystem),
}
