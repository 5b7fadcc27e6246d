"""The row types of a package's file. A span such as `2.8-2.10` is read by `versions.within`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from envdoctor.matrix.rows import KnownBug, Row
from envdoctor.model.roles import Tool
from envdoctor.model.text_enum import TextEnum
from envdoctor.model.versions import numbers


@dataclass(frozen=True, eq=False, repr=False)
class Build(Row):
    """The maker's own wheels of some releases, for one CUDA."""

    package: str
    versions: str
    python: str
    cuda: str
    pin: str | None = None  # the release to install; without one the row only describes
    name: str | None = None  # the distribution, where it is not the package's name
    extra: str | None = None  # the extra that brings NVIDIA's libraries
    cudnn: str | None = None
    sass: str = ""
    ptx: str = ""
    cc: str | None = None  # in place of `sass`, where kernels are compiled at run time
    platforms: tuple[str, ...] = ("linux-64",)
    needs: tuple[str, ...] = ()
    variant: str | None = None  # set when the build comes from the package's own index

    @property
    def distribution(self) -> str:
        return self.name or self.package


@dataclass(frozen=True, eq=False, repr=False)
class Release(Row):
    """A release that comes in one variant for each CUDA. With `architectures` it stands for several builds."""

    version: str
    python: str
    variants: tuple[str, ...]
    default: str  # what plain pip installs on Linux
    companions: dict[str, str] = field(default_factory=dict)
    cudnn: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Architectures(Row):
    variants: tuple[str, ...]
    versions: str
    platforms: tuple[str, ...]
    sass: str
    ptx: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class CondaBuild(Row):
    """conda-forge's GPU builds for one CUDA major. Within `cc`, they serve whatever their toolkit can target."""

    name: str
    versions: str
    cuda: str
    cc: str
    platforms: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ChannelBuild(Row):
    """Releases on its makers' own conda channel, in the variants that its wheels have."""

    versions: str
    selector: str  # the package whose version picks the variant
    needs: str  # the channel that has the selector and its libraries


@dataclass(frozen=True, eq=False, repr=False)
class Application(Row):
    """Releases of an application, and the framework they stand on."""

    versions: str
    pin: str
    python: str
    framework: str
    extra: str | None = None  # the one that brings the framework
    companions: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # pip packages that it does not declare, or only in an extra that we avoid


@dataclass(frozen=True, eq=False, repr=False)
class FirstRelease(Row):
    """The first release whose source builds with some CUDA."""

    cuda: str
    first: str


@dataclass(frozen=True, eq=False, repr=False)
class SourceRelease(Row):
    """A release that its recipe builds, with the CUDA releases that it builds with."""

    cuda: str
    pin: str | None = None  # none for a project that has no releases
    needs: tuple[str, ...] = ()  # conda packages, beyond the compilers


@dataclass(frozen=True, eq=False, repr=False)
class Supply(Row):
    """How to get NVIDIA's libraries for a package that cannot find them."""

    route: Literal["dependencies", "extra", "wheels", "conda"]
    versions: str | None = None
    extra: str | None = None  # may hold {major}, the CUDA major
    wheels: tuple[str, ...] = ()  # the middle of nvidia-NAME-cu12
    with_install: bool = False  # the wheels are added whenever the package is installed
    needs: tuple[str, ...] = ()  # conda specs, in place of those for the build's own CUDA and cuDNN


@dataclass(frozen=True, eq=False, repr=False)
class OpenedFile(Row):
    """A library that only some releases load at run time, or under another name than `library_names` gives."""

    name: str  # a library of `library_names`, or a file: a .dll counts on Windows, any other on Linux
    versions: str | None = None
    also_in: str | None = None  # a folder that it tries when the loader finds none
    on_demand: bool = False  # only some of its functions need it


@dataclass(frozen=True, eq=False, repr=False)
class Setting(Row):
    """Values of a variable that keep the package off the card."""

    names: tuple[str, ...]
    pattern: str
    effect: str
    advice: str
    versions: str | None = None
    deliberate: bool = False  # people set it to leave the card to another package
    message: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Capabilities(Row):
    """The cards served by releases whose kernels are compiled at run time."""

    cc: str
    versions: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class ToolNeed(Row):
    """Something that it compiles with while it runs."""

    tool: Tool
    versions: str | None = None
    os: tuple[str, ...] = ("linux", "wsl")
    unless: tuple[str, ...] = ()  # packages that bring the results ready made


@dataclass(frozen=True, eq=False, repr=False)
class Pairing(Row):
    """A release on the default index, and the one release of its framework that it was compiled against."""

    pin: str
    made_for: str
    python: str = "3-"
    cc: str = "0-"


@dataclass(frozen=True, eq=False, repr=False)
class Tie(Row):
    """What some releases ask of their framework. The rows list every release on the default index, oldest first."""

    releases: tuple[str, ...]
    asks: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Removal(Row):
    """Names that programs for earlier releases use."""

    names: tuple[str, ...]
    since: str
    instead: str
    without: str | None = None  # a keyword with which the call still works

    def applies_to(self, version: str | None) -> bool:
        return (*numbers(version), 99) >= numbers(self.since)


@dataclass(frozen=True, eq=False, repr=False)
class Unavailable(Row):
    """Names that exist, and fail on some systems or cards."""

    names: tuple[str, ...]
    effect: str
    advice: str
    message: str | None = None
    os: tuple[str, ...] = ()
    cc: str | None = None
    versions: str | None = None
    unless: tuple[str, ...] = ()  # packages that cure it
    pins: tuple[str, ...] = ()  # to add, where one of those needs no more thought
    system_may_cure: bool = False  # so it is a remark, and only a patch that leads there adds the pins


@dataclass(frozen=True, eq=False, repr=False)
class Withdrawn(Row):
    """Releases of one distribution that the default index does not have."""

    package: str
    versions: str
    pin: str  # the nearest that it has


@dataclass(frozen=True, eq=False, repr=False)
class Prebuilt(Row):
    """Wheels that its makers keep at the shipped address, for some releases of its framework."""

    made_for: str
    platforms: tuple[str, ...]
    cuda: str = "0-"
    cc: str = "0-"
    python: str = "3-"
    versions: str | None = None  # those of its own that are there; a user's pin among them stays
    pin: str | None = None
    value: str = ""  # for the address


@dataclass(frozen=True, eq=False, repr=False)
class Compiled(Row):
    """A project that pip builds against this framework, and that calls nvcc then."""

    name: str
    when_forced: bool = False  # with no card in sight, only if the framework's `force_variable` is set
    always: bool = False  # it has no ready wheel to fetch, and no build for the CPU
    has_own_list: bool = False  # of architectures, so the framework's variable does not count
    skipped_by: str | None = None  # a variable
    has_pages: bool = False  # of ready wheels, which `-f` may name


class Trait(TextEnum):
    # Where it looks for NVIDIA's libraries.
    SEARCHES_WHEELS = "searches-wheels"  # in the environment's NVIDIA wheels, when the loader finds none
    PREFERS_WHEELS = "prefers-wheels"  # there first, for all but nvJitLink
    PRELOADS_WHEELS = "preloads-wheels"  # there first, for NVRTC and nvJitLink
    SEARCHES_TOOLKITS = "searches-toolkits"  # in CUDA_HOME, conda's folders and /usr/local/cuda*
    SEARCHES_PATH = "searches-path"  # on Windows, in PATH, which Python 3.8 and later leave out
    IGNORES_PATH = "ignores-path"  # nor does it look there for those that it opens by name, as others do
    NEEDS_LIBRARY_PATH = "needs-library-path"  # it finds conda's libraries only through LD_LIBRARY_PATH
    LOADS_SYSTEMS_CXX = "loads-systems-cxx"  # in a conda environment, its wheel takes the system's libstdc++
    MISSES_ITS_WHEELS = "misses-its-wheels"  # it does not find all that its own extra installs
    IMPORTS_LENDER = "imports-lender"  # it imports the framework of `borrows_from` by itself
    LENDS_NO_CUFFT = "lends-no-cufft"  # that is linked in; with the `value` "tagged", only in its own index's builds
    USED_ALONE = "used-alone"  # many of its programs never import that framework
    # What it demands.
    PINS_CUDNN = "pins-cudnn"  # its extra fixes cuDNN's version, so a second pin would clash
    LEAVES_CUDNN_OPEN = "leaves-cudnn-open"  # its extra takes the newest, even of a later major than it loads
    ANY_CUDNN_MINOR = "any-cudnn-minor"  # it loads an older cuDNN than it was built with, where others refuse
    CUDNN_FOR = "cudnn-for"  # only some models need cuDNN; `value` is the package that runs them
    CHECKS_NUMPY = "checks-numpy"  # on import it refuses a NumPy outside its pin
    CHECKS_PLUGIN = "checks-plugin"  # it passes over a plugin of another release
    HAS_EXTRA = "has-extra"  # `extras` bring CUDA; with any such row, it has no others that do
    EXTRA_NEEDS_PAGE = "extra-needs-page"  # `extras` ask for a part that is only on its makers' page
    EXTRA_BRINGS_PLUGIN = "extra-brings-plugin"  # of the same release
    BRINGS_CUDA_PYTHON = "brings-cuda-python"  # its Linux wheels depend on NVIDIA's Python bindings
    REFUSES_NEWER_PARTS = "refuses-newer-parts"  # on import
    LEAVES_PLUGIN_OPEN = "leaves-plugin-open"  # its extra takes the newest plugin
    LEAVES_PARTS_OPEN = "leaves-parts-open"  # it does not ask for them, so another package brings the newest
    PARTS_WITHDRAWN = "parts-withdrawn"  # from the default index
    ASSEMBLES_WITH_TOOLKIT = "assembles-with-toolkit"  # it runs whichever ptxas it finds
    NEEDS_LIBDEVICE = "needs-libdevice"  # ordinary use compiles kernels, with a toolkit's ptxas and libdevice
    LOADS_PTX = "loads-ptx"  # it hands NVRTC's PTX to the driver, which must be as new
    NEEDS_HEADERS = "needs-headers"  # its wheel takes those of NVRTC's release from the runtime's wheel
    LOADS_CUBIN = "loads-cubin"  # it has NVRTC write native code, so that must know the card
    SAME_NVCC_MAJOR = "same-nvcc-major"  # it refuses an nvcc of another major than its framework's
    NEAREST_CUDA = "nearest-cuda"  # of its libraries it takes that for the nearest CUDA minor, not only the exact one
    NO_GPU_BUILD = "no-gpu-build"
    NOT_ON_FORGE = "not-on-conda-forge"  # it passed over this release
    NOT_ON_DEFAULT_INDEX = "not-on-default-index"  # it has no wheel there for these systems
    NOT_ON_LINK_PAGES = "not-on-link-pages"  # its makers' HTML pages of links ended before this release
    CONDA_ADDS_PTX = "conda-adds-ptx"  # its makers' conda build has the wheel's code and the PTX in `value`
    CPU_ON_DEFAULTS = "cpu-on-defaults"  # Anaconda's channel gives its CPU build unless a line asks for the other
    NEW_INTERFACE = "new-interface"  # programs written for earlier releases break; `summary` may say how
    BUILT_ELSEWHERE = "built-elsewhere"  # its GPU builds are only on its makers' index, and in no row
    CUDA_IN_POST = "cuda-in-post"  # `.post120` marks a build for CUDA 12.0 from that index
    # Of a companion.
    SAME_CUDA_MINOR = "same-cuda-minor"  # it refuses a framework of another CUDA minor, not only major
    NEEDS_GPU_BUILD = "needs-gpu-build"  # its CPU build fails beside the framework's GPU build
    IMPORTS_ANYWAY = "imports-anyway"  # beside another release of the framework, only its `operators` fail
    OUTLIVES_FRAMEWORK = "outlives-framework"  # it works with later releases of the framework too
    ON_FRAMEWORKS_INDEX = "on-frameworks-index"  # its framework's own index has it, built for each CUDA
    UNTAGGED = "untagged"  # its versions carry no +cuNNN
    PARTLY_BUILT = "partly-built"  # not every patch release exists for this CUDA
    # Of a source build.
    FIXED_ARCHITECTURE = "fixed-architecture"  # `value` is the one that it always builds for
    ARCHITECTURE_OPTION = "architecture-option"  # `value` is its own option, in place of CMake's
    NO_CUDNN_BACKEND = "no-cudnn-backend"


@dataclass(frozen=True, eq=False, repr=False)
class TraitRow(Row):
    """A way in which some releases behave. Every condition that is given must hold."""

    trait: Trait
    versions: str | None = None
    cuda: str | None = None
    os: tuple[str, ...] = ()
    value: str | None = None
    extras: tuple[str, ...] = ()  # patterns
    summary: str | None = None


PACKAGE_TABLES: dict[str, type[Row]] = {
    "builds": Build,
    "releases": Release,
    "architectures": Architectures,
    "conda": CondaBuild,
    "channel_builds": ChannelBuild,
    "applications": Application,
    "first_releases": FirstRelease,
    "source_releases": SourceRelease,
    "supply": Supply,
    "opened_files": OpenedFile,
    "settings": Setting,
    "capabilities": Capabilities,
    "tools": ToolNeed,
    "pairings": Pairing,
    "ties": Tie,
    "removals": Removal,
    "unavailable": Unavailable,
    "withdrawn": Withdrawn,
    "prebuilt": Prebuilt,
    "compiled": Compiled,
    "traits": TraitRow,
    "known_bugs": KnownBug,
}
