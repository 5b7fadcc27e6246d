"""The keys of a package's file other than its rows. docs/packages.md explains them to those who write one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from envdoctor.model.roles import Role

CudaLibrary = Literal["cudart", "cublas", "cufft", "curand", "cusolver", "cusparse", "cupti", "nvrtc", "cudnn"]


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a name fits one of some patterns, in which `*` stands for any text."""
    names, starts, others = _sorted_by_form(tuple(patterns))
    return name in names or name.startswith(starts) or any(pattern.fullmatch(name) for pattern in others)


@cache
def _sorted_by_form(patterns: tuple[str, ...]) -> tuple[frozenset[str], tuple[str, ...], list[re.Pattern[str]]]:
    """Most are a whole name or its start, and compiling those would cost a check more than matching them."""
    starts = tuple(pattern[:-1] for pattern in patterns if pattern.endswith("*") and "*" not in pattern[:-1])
    others = [re.compile(".*".join(map(re.escape, pattern.split("*")))) for pattern in patterns if "*" in pattern[:-1]]
    return frozenset(patterns), starts, others


@dataclass(frozen=True, eq=False, repr=False)
class Identity:
    """The top of the file: enough to recognise the package without reading the rest."""

    name: str
    role: Role
    title: str | None = None  # as its makers write it
    order: int = 1000  # where it stands in lists
    module: str | None = None  # what Python imports
    built_on: str | None = None  # the framework that it imports first, and may be compiled against
    distributions: tuple[str, ...] = ()  # the pip names that provide the module
    parts: tuple[str, ...] = ()  # those of them that the package's own name speaks for when both are installed
    plugins: tuple[str, ...] = ()  # these give it the GPU; `*` is the CUDA major, and the first must match its parts
    conda_name: str | None = None
    aliases: tuple[str, ...] = ()  # other names that an installer takes for it
    spoken_as: tuple[str, ...] = ()  # what people call it
    related: tuple[str, ...] = ()  # other packages worth listing in a snapshot


@dataclass(frozen=True, eq=False, repr=False)
class Files:
    """How an installed copy is read. Paths start in site-packages, and `*` may stand in a file's name."""

    version_files: tuple[str, ...] = ()  # Python files that assign the two keys below
    cuda_key: str | None = None
    cudnn_key: str | None = None
    deciding_files: tuple[str, ...] = ()  # the largest holds the GPU code that settles the verdict
    opening_files: tuple[str, ...] = ()  # the largest opens NVIDIA's libraries, where that is another file
    static_runtime: bool = False  # only a search of its code tells its CUDA
    opens: tuple[CudaLibrary, ...] = ()  # the libraries of `library_names` that it loads at run time
    opens_on_demand: tuple[CudaLibrary, ...] = ()  # more of those, each for some of its functions only
    library_folder: str | None = None  # where it keeps libraries of its own
    borrows_from: str | None = None  # a framework whose libraries it gets when that is imported first
    libraries: tuple[str, ...] = ()  # words in the names of its own shared libraries
    main_library: str | None = None  # a word in the name of the one that counts in a wheel
    marks: tuple[str, ...] = ()  # constant strings that show a program to be this one


@dataclass(frozen=True, eq=False, repr=False)
class Packaging:
    """How its distributions relate to CUDA and to each other."""

    gpu_distributions: tuple[str, ...] = ()  # where given, every other one is a CPU build
    cpu_distributions: tuple[str, ...] = ()
    gpu_by_default: bool = False  # a copy of unknown build is taken for a GPU build
    cpu_by_default: bool = False  # a plain install has no GPU part, so a copy without its deciding file is a CPU build
    self_contained: bool = False  # a GPU build brings its own CUDA and cuDNN
    cuda_pinned_by: tuple[str, ...] = ()  # in a bare package list, their version is its CUDA
    one_folder: bool = False  # its distributions overwrite each other
    prefer: tuple[str, ...] = ()  # which of them to keep, then
    avoid: tuple[str, ...] = ()
    conda_stands_for: tuple[str, ...] = ()  # those that pip takes as installed beside conda-forge's build
    conda_stands_since: str = "0"  # from this release on
    source_only: bool = False  # pip would compile it, perhaps without CUDA
    source_distributions: tuple[str, ...] = ()  # pip compiles these with nvcc, though its other names have wheels
    pure_python: bool = False  # its framework does its GPU work
    rebuilt_as: str | None = None  # the project whose `flags` it is compiled with
    imported_by: tuple[str, ...] = ()  # those that do not depend on it, and fail if it is there and broken
    brought_by: tuple[str, ...] = ()  # well-known packages that depend on it, with no narrow bounds
    needed_to_build: tuple[str, ...] = ()  # releases with no wheel, whose setup.py imports it and does not ask for it
    built_apart: tuple[str, ...] = ()  # those that ask for it, so that pip builds them against its newest release
    own_index_has: tuple[str, ...] = ()  # patterns; as the only index, it stops an install of anything else
    undescribed: tuple[str, ...] = ()  # well-known packages that stand on it, with GPU code that no profile describes
    linux_only: bool = False  # pip has nothing of it that installs on Windows
    last_releases: dict[str, str] = field(default_factory=dict)  # of its distributions that were given up
    ended_with: str | None = None  # the last series of its framework that it has a release for
    comes_with: tuple[str, ...] = ()  # an environment file's lines that belong to one build of it
    parts_since_python: str | None = None  # for earlier ones, the default index has withdrawn all its parts
    old_channels: tuple[str, ...] = ()  # conda channels that conda-forge's build takes the place of
    conda_cpu_marks: tuple[str, ...] = ()  # conda packages whose presence selects its CPU build
    conda_obsolete: tuple[str, ...] = ()  # other channels' packages that hold back conda-forge's build


@dataclass(frozen=True, eq=False, repr=False)
class Judging:
    """How much its faults matter, and the messages that its users would meet."""

    uses_cudnn: bool = False
    uses_system_cuda: bool = False  # in a report, the toolkit named stands for the libraries it will find
    compiles_at_run_time: bool = False  # so an unknown list of architectures leaves no doubt
    mention_counts: bool = False  # its name in a traceback shows that it is installed
    bystander_beside: tuple[str, ...] = ()  # beside these frameworks it is often only something's dependency
    unless_required: Literal["warning", "info"] | None = None  # the most that its faults earn; work goes on without it
    only_if_required: bool = False  # nearly all who have it use only the CPU
    advice: str | None = None  # how to get a build that works, where no row of `builds` fits
    prebuilt: str | None = None  # where its makers keep wheels for each release of its framework
    used_through: tuple[str, ...] = ()  # other modules by which a program may use it
    cpu_build_alone: Literal["error", "warning", "info"] | None = None  # default: an error for a framework
    cpu_build_beside: Literal["error", "warning", "info"] = "info"  # beside another framework that has the GPU
    cpu_build_message: str | None = None
    mismatch_message: str = "undefined symbol"
    operators: tuple[str, ...] = ()  # the modules of a companion that need its compiled part
    operators_called_by: tuple[str, ...] = ()  # packages whose ordinary work needs them
    cpu_operators_message: str | None = None  # what they say where that was built without CUDA
    preloading: str | None = None  # what a program must do before the package finds NVIDIA's wheels
    preloading_message: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Extensions:
    """How to recognise and test compiled modules that link to a framework."""

    symbols: tuple[str, ...] = ()  # how the framework's own symbols start
    exported_by: tuple[str, ...] = ()  # its libraries, without `lib` and `.so`
    nvcc_message: str | None = None  # what its builder says to an nvcc of another major
    builder: str | None = None  # the word by which a setup.py shows that it compiles CUDA code against it
    architectures_variable: str | None = None  # lists the cards to compile for
    named_architectures: dict[str, str] = field(default_factory=dict)  # words that may stand in that list
    force_variable: str | None = None  # by custom, makes a build that sees no card compile for CUDA all the same
    release_tag: str | None = None  # a pattern for its release in an extension's version or address


@dataclass(frozen=True, eq=False, repr=False)
class Shipped:
    """Code to run and an address to install from. Only the files that came with envdoctor may give these."""

    witness: str | None = None  # sets `gpu` after one small operation; must run on Python 3.6
    loads: str | None = None  # imports it and loads its libraries, with no GPU operation; default: the import alone
    fails_when: tuple[str, ...] = ()  # what `loads` prints when it fails without raising
    index: str | None = None  # a variant's name is appended
    wheels: str | None = None  # a page of wheels, or one wheel, for a row of `prebuilt`


SECTIONS: dict[str, type] = {"files": Files, "packaging": Packaging, "judging": Judging, "extensions": Extensions}
