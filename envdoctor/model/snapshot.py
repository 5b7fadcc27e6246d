"""The facts about one machine. `None` means not known; it is never a pass and never an error."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from envdoctor.model.containers import Compilation, Container, ContainerHost
from envdoctor.model.log_facts import LogFacts
from envdoctor.model.project import Project
from envdoctor.model.provenance import FoundBy, Origin
from envdoctor.model.roles import Role, Tool
from envdoctor.model.run_facts import RunFacts
from envdoctor.model.shell import Shell

OperatingSystem = Literal["linux", "windows", "wsl", "macos"]
DriverState = Literal[
    "ok", "no-card", "not-installed", "not-loaded", "nouveau", "secure-boot", "mismatch", "hang", "crash",
    "lost", "no-permission", "container", "stub", "switched-off", "unknown",
]  # fmt: skip
NO_LIBCUDA = -1
PYTHON_PACKAGES = "Python packages"  # what is not checked when no environment could be read
# Notes on a package that a project's files name: the system that its wheel is for, and the index that they lack.
FOR_OTHER_SYSTEMS, LACKS_INDEX = "wheel_for", "lacks_index"
ONLY_ON_OWN_INDEX = "other systems, on the default index"  # a value of the first
# The other system, where an image has musl, and where a conda file was exported elsewhere.
GLIBC, EXPORTED = "glibc", "the other system"
REFUSED_BY, ASKED_FOR = "refused_by", "asked_for"  # a pin that a framework beside it rules out
LACKS_EXTRA = "lacks_extra"  # one that a line asks for, and that release does not have
LACKS_WHEELS = "lacks_wheels"  # of NVIDIA's, where the files name only some; parted by spaces
FOR_OTHER_PYTHONS = "wheels_for_pythons"  # a note: those that a lock has its wheels for, if not for its own
BY_ADDRESS = "by_address"  # a note: a lock has it as one wheel, which no solver can move
RESOLVED = "resolved"  # solvers named it, and all that is installed beside it
FOR_A_VENV = "for a venv"  # that note's value where the environment may have a setuptools of its own
_NOT_STORED = {"stored_as": None}


@dataclass(frozen=True)
class Driver:
    version: str | None = None
    cuda: str | None = None
    state: DriverState = "ok"
    detail: str | None = None
    cuda_status: int | None = None  # what cuInit returned, or NO_LIBCUDA
    kernel_modules: Literal["open", "proprietary"] | None = None
    source: str | None = None
    lost_cards: tuple[int, ...] = ()  # NVML's indexes; the state stays "ok" while CUDA starts on the others
    slow_seconds: int | None = None  # how long it took to answer, if that was longer than the timeout


@dataclass(frozen=True)
class Gpu:
    name: str
    compute_capability: str | None = None
    memory_mib: int | None = None  # under MIG, that of the slice in use
    free_mib: int | None = None
    index: int = 0
    cuda_index: int | None = 0  # the number a CUDA program uses; None when masked
    uuid: str | None = None
    bus_id: str | None = None
    display: bool | None = None
    mig_devices: tuple[str, ...] | None = None  # None when MIG is off
    compute_mode: str | None = None
    driver_model: str | None = None
    time_limit: bool | None = None
    ecc_errors: int | None = None
    source: str | None = None


@dataclass(frozen=True)
class Compiler:
    kind: str  # gcc, clang or msvc; msvc's version is its _MSC_VER
    version: str
    path: str | None = None


@dataclass(frozen=True)
class Toolkit:
    version: str | None
    path: str | None = None
    nvcc: str | None = None
    origin: str | None = None
    path_rank: int | None = None  # 0 for the first nvcc on PATH; None when off PATH
    used_for_builds: bool = False
    compiler_limits: dict[str, tuple[int, ...]] = field(default_factory=dict)  # lowest and highest, by kind
    visual_studio: bool | None = None
    headers_in: str | None = None  # conda keeps `include` and `lib` below `path`, in a folder for the processor
    lacks_libraries: bool = False  # it is only the compiler and the runtime, with no cuBLAS


@dataclass(frozen=True)
class Library:
    """A copy of cuDNN or of the CUDA runtime."""

    version: str | None
    path: str | None = None
    cuda: str | None = None
    origin: str | None = None


@dataclass(frozen=True)
class Load:
    """Which file the loader picks for one needed name, and which copies lose."""

    name: str
    path: str | None = None
    via: str | None = None
    version: str | None = None
    losers: tuple[Library, ...] = ()
    optional: bool = False
    lacks: tuple[str, ...] = ()  # the first few functions that are asked of it in vain

    @property
    def is_the_drivers(self) -> bool:
        """The driver's own libraries have rules of their own."""
        return self.name.lower().startswith(("libcuda.so", "nvcuda.dll")) or self.is_for_video

    @property
    def is_for_video(self) -> bool:
        return self.name.startswith(("libnvidia-encode.so", "libnvcuvid.so"))


@dataclass(frozen=True)
class Binary:
    path: str
    sass: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    ptx_version: str | None = None
    cuda: str | None = None  # may be a major alone, when only a library name tells
    static_runtime: bool = False
    containers: dict[str, int] = field(default_factory=dict)  # how many hold each set of architectures
    role: Literal["main", "extension", "cudnn", "named"] = "named"
    package: str | None = None
    project: str | None = None
    system: str | None = None
    glibc: str | None = None
    loads: tuple[Load, ...] = ()
    missing_symbols: tuple[str, ...] = ()


@dataclass(frozen=True)
class Damage:
    """How an installed package differs from what its installer recorded."""

    release: str | None = None  # as recorded, which is what to install again
    lost_files: tuple[str, ...] = ()
    stale_records: tuple[str, ...] = ()  # the dist-info folders of other releases
    absent: dict[str, bool] = field(default_factory=dict)  # dependencies, each with whether it imports that at once
    outdated: dict[str, str] = field(default_factory=dict)  # dependencies older than it asks, each with its bounds
    cut_files: tuple[str, ...] = ()  # the paths of libraries that were not written to their end


@dataclass(frozen=True)
class Package:
    name: str
    version: str | None = None
    cuda: str | None = None
    cudnn: str | None = None
    gpu_build: bool | None = None
    sass: tuple[str, ...] = ()
    ptx: tuple[str, ...] = ()
    installer: str | None = None
    build: str | None = None
    location: str | None = None
    requires: dict[str, str] = field(default_factory=dict)  # its pins on companions
    notes: dict[str, str] = field(default_factory=dict)
    source: str | None = None
    damage: Damage | None = None
    covers_its_twins: bool = False  # it shares a folder with other builds, was written last, and left nothing of theirs
    # The catalogue's view of it, which is never stored. Every package of a report has it.
    family: str = field(default="", compare=False, metadata=_NOT_STORED)
    role: Role | None = field(default=None, compare=False, metadata=_NOT_STORED)

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


@dataclass(frozen=True)
class Breakage:
    """An environment has lost the Python that it was made with."""

    missing: str
    tool: str | None = None  # uv, poetry or pixi, where one of them can make it again from the project's files
    project: str | None = None
    disposable: bool = False  # a venv whose folder holds nothing else, so that it may be emptied


@dataclass(frozen=True)
class OtherEnvironment:
    """One that was not judged, but that the user may have meant."""

    prefix: str
    name: str | None = None  # conda's, if `--env` would take it
    of_project: bool = False
    gpu_packages: tuple[str, ...] = ()  # looked for only when the judged environment has none


@dataclass(frozen=True)
class Environment:
    prefix: str | None = None
    python: str | None = None
    python_version: str | None = None
    kind: str | None = None  # venv, uv, conda, pixi or system
    managed: bool = False  # the operating system's package manager owns it
    site_packages: tuple[str, ...] = ()
    strays: dict[str, str] = field(default_factory=dict)  # commands on PATH that belong to another environment
    conda: str | None = None  # the conda, mamba or micromamba that looks after it
    found_by: FoundBy | None = None
    broken: Breakage | None = None
    project: Project | None = None


@dataclass(frozen=True)
class System:
    hostname: str | None = None
    machine: str | None = None
    glibc: str | None = None
    container: bool = False
    jetson: str | None = None
    linux_driver_in_wsl: str | None = None
    memory_mib: dict[str, int] = field(default_factory=dict)  # ram, available, swap, commit_limit, cgroup, shm...
    tdr: dict[str, int | str] | None = None  # values that are set; text stands for a value of the wrong type
    scheduler: str | None = None  # Slurm, PBS and so on, inside one of its jobs
    job_has_gpu: bool = False  # the scheduler says that it gave the job one
    notebook: str | None = None  # Colab or Kaggle


@dataclass(frozen=True)
class Event:
    kind: Literal["reset", "driver-error", "bugcheck", "xid"]
    code: int | None = None
    when: str | None = None


@dataclass(frozen=True)
class Sighting:
    """A symptom of the matrix, or a remark in prose, seen in a log."""

    id: str
    line: str
    source: str = "log"
    culprit: str | None = None  # the package that it comes from
    survived: bool = False  # the job went on afterwards


@dataclass(frozen=True)
class Trial:
    """What really happened when a package was run."""

    package: str
    outcome: Literal["ok", "cpu", "failed", "hang"]
    detail: str = ""
    loads_only: bool = False  # it was imported and asked for its libraries, and did no GPU operation

    @property
    def used_gpu(self) -> bool:
        return self.outcome == "ok" and not self.loads_only

    @property
    def description(self) -> str:
        if self.detail or self.outcome != "ok":
            return self.detail or "used the CPU"
        return "found its libraries" if self.loads_only else "worked on the GPU"


@dataclass(frozen=True)
class NotChecked:
    what: str
    why: str
    blocks_verdict: bool = False
    package: str | None = None  # requiring this one makes it block the verdict


@dataclass(frozen=True)
class Snapshot:
    os: OperatingSystem | None = None
    origin: Origin = Origin.MACHINE
    driver: Driver | None = None
    gpus: tuple[Gpu, ...] = ()
    toolkits: tuple[Toolkit, ...] = ()
    compilers: tuple[Compiler, ...] = ()
    runtimes: tuple[Library, ...] = ()
    cudnn: tuple[Library, ...] = ()
    environment: Environment | None = None
    packages: tuple[Package, ...] = ()
    binaries: tuple[Binary, ...] = ()
    libcuda: Load | None = None
    variables: dict[str, str] = field(default_factory=dict)
    broken_variables: tuple[str, ...] = ()  # CUDA_HOME and its kin, where they point at no toolkit
    system: System = field(default_factory=System)
    events: tuple[Event, ...] = ()
    lists_required: bool = False  # `packages` includes whatever --require named, if installed
    has_log: bool = False  # a log was read, so there is a failure to explain
    sightings: tuple[Sighting, ...] = ()
    run: RunFacts = field(default_factory=RunFacts, metadata={"stored_as": "figures"})
    log: LogFacts = field(default=LogFacts(), metadata=_NOT_STORED)
    trials: tuple[Trial, ...] = ()
    not_checked: tuple[NotChecked, ...] = ()
    other_environments: tuple[OtherEnvironment, ...] = ()
    absent_tools: tuple[Tool, ...] = ()  # of those that the installed packages compile with
    container_host: ContainerHost | None = None
    # Of what a project's files would install.
    container: Container | None = None
    compilations: tuple[Compilation, ...] = ()
    lists_libraries: bool = False  # there is no copy of CUDA's libraries but those listed
    locked_for: tuple[str, ...] = ()  # the platforms of a lock file that lacks this one
    # What commands are printed for. It belongs to the reader, not to the machine, so it is never stored.
    shell: Shell | None = field(default=None, compare=False, metadata=_NOT_STORED)

    @property
    def figures(self) -> dict[str, float]:
        """`run` as the JSON holds it, for callers of the Python API."""
        return self.run.to_figures()

    @property
    def visible_gpus(self) -> list[Gpu]:
        return sorted((gpu for gpu in self.gpus if gpu.cuda_index is not None), key=lambda gpu: gpu.cuda_index or 0)

    @property
    def platform(self) -> str | None:
        if self.os == "windows":
            return "win-64"
        if self.os in ("linux", "wsl"):
            return "linux-aarch64" if self.system.machine == "aarch64" else "linux-64"
        return None

    @property
    def driver_version(self) -> str | None:
        return self.driver.version if self.driver else None

    @property
    def driver_cuda(self) -> str | None:
        return self.driver.cuda if self.driver else None

    @property
    def installed_cuda(self) -> list[str]:
        """The versions of every toolkit and runtime."""
        versions = [toolkit.version for toolkit in self.toolkits] + [copy.version for copy in self.runtimes]
        return [version for version in versions if version]

    @property
    def python_version(self) -> str | None:
        return self.environment.python_version if self.environment else None

    @property
    def build_toolkit(self) -> Toolkit | None:
        return next((toolkit for toolkit in self.toolkits if toolkit.used_for_builds), None)

    def named(self, name: str) -> Package | None:
        return next((package for package in self.packages if package.name == name), None)

    def flavours(self, name: str) -> list[Package]:
        return [package for package in self.packages if (package.family or package.name) == name]

    def package(self, name: str) -> Package | None:
        """The member of a family that says most about the GPU."""
        return min(self.flavours(name), key=lambda p: (not p.gpu_build, p.gpu_build is None), default=None)
