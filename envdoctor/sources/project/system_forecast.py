"""What a base image, and the system's package manager, put outside the Python environment."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import Tie
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model import arch
from envdoctor.model.provenance import Place
from envdoctor.model.requirement import InstallTarget
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Library, Package
from envdoctor.model.versions import short
from envdoctor.sources.declared import Declaration, Forecast
from envdoctor.sources.project.contents import Contents, Held
from envdoctor.sources.project.images import Image, image_named
from envdoctor.sources.project.steps import (
    BaseImage,
    CondaInstall,
    FromStage,
    Locked,
    NewEnvironment,
    PipInstall,
    Step,
    SystemPackages,
    Unfollowed,
    UsePython,
)
from envdoctor.sources.project.words import Word

IN_IMAGE = "image"  # as an installer
_CUDA_PART = re.compile(r"(?:cuda|libcublas)(?:-([a-z-]+?))?(?:-(\d+)[-.](\d+))?(?:=.*)?")
_CUDNN = re.compile(r"(?:lib)?cudnn(\d)?[\w-]*(?:=(\d[\d.]*).*)?")
_NUMBERED_PYTHON = re.compile(r"python(3\.\d+)(-\w+)?")
SYSTEMS_PIP = "python3-pip"
_WITH_NVCC = (None, "toolkit", "nvcc", "compiler", "minimal-build")
_WITH_LIBRARIES = (None, "toolkit", "libraries", "libraries-dev", "runtime", "nvrtc", "dev")


def start_from(contents: Contents, step: BaseImage, matrix: Matrix, platform: str) -> None:
    reference = step.reference
    image = image_named(reference.text, matrix) if reference.is_known else None
    contents.image, contents.image_from = image, reference
    if image is None:
        why = (
            "the matrix does not say what it holds"
            if reference.is_known and reference.text
            else "a variable in it has no value"
        )
        contents.gaps.append(Unfollowed(f"the image {reference.shown}".strip(), why, reference.place))
        contents.is_opaque = True
        return
    holds = image.form.holds
    contents.is_whole, contents.python, contents.gcc = image.form.is_whole, image.python, image.gcc
    contents.python_from = reference if image.python and image.form.version_is == "python" else None
    contents.nvcc = image.cuda if "nvcc" in holds else None
    contents.libraries = [Library(image.cuda, origin=Place.SYSTEM)] if "libraries" in holds else []
    contents.cudnn = [Library(image.cudnn, origin=Place.SYSTEM)] if "cudnn" in holds else []
    if image.is_gone:
        contents.remarks.append(f"{reference.place}: NVIDIA no longer lists the tag {image.tag}, so it may be gone.")
    if profile := matrix.catalog.identify(image.form.package or ""):
        for package in _packages(image, profile, matrix, platform):
            contents.put(Held(package, reference, step, is_pinned=bool(image.version)))


def _packages(image: Image, profile: PackageProfile, matrix: Matrix, platform: str) -> list[Package]:
    spec = f"{profile.name}=={image.release}" if image.release else profile.name
    forecast = Forecast(Declaration(pip=[spec]), InstallTarget(platform), matrix.catalog)
    packages = []
    for package in forecast.by_pip():
        package = replace(package, installer=IN_IMAGE)
        if image.form.is_for_cpu:
            package = replace(package, gpu_build=False)
        elif package.name != profile.name or profile.has_variants:
            code = {"sass": arch.named("sm", image.sass), "ptx": arch.named("compute", image.ptx)}
            package = replace(package, gpu_build=True, cuda=short(image.cuda) or None, **code)  # type: ignore[arg-type]
        elif profile.role is Role.FRAMEWORK:
            package = replace(package, gpu_build=True)
        packages.append(package)
    for companion in filter(None, map(matrix.catalog.identify, image.form.companions)):
        releases = (row.releases[-1] for row in companion.rows(Tie) if row.asks == f"=={image.release}")
        packages.append(Package(companion.name, next(releases, None), installer=IN_IMAGE))
    return packages


def add_system_packages(contents: Contents, step: SystemPackages) -> None:
    for word in step.names:
        if part := _CUDA_PART.fullmatch(word.text):
            version = f"{part[2]}.{part[3]}" if part[2] else None
            if part[1] in _WITH_LIBRARIES:
                contents.libraries.append(Library(version, origin=Place.SYSTEM))
            if part[1] in _WITH_NVCC and word.text.startswith("cuda"):
                add_nvcc(contents, version)
        elif cudnn := _CUDNN.fullmatch(word.text):
            contents.cudnn.append(Library(cudnn[2] or cudnn[1], origin=Place.SYSTEM))
        elif python := _NUMBERED_PYTHON.fullmatch(word.text):
            contents.python = contents.python if contents.python_from else python[1]
        elif re.search(r"cud|^\0+$|nvhpc|nvinfer", word.text):
            contents.is_whole = False
            contents.libraries.append(Library(None, origin=Place.SYSTEM))
            contents.cudnn.append(Library(None, origin=Place.SYSTEM))


def systems_pip(steps: Sequence[Step], python: str | None) -> Word | None:
    """Where the system's own Python, of that version, is the only one that any step could install into."""
    words = [word for step in steps if isinstance(step, SystemPackages) for word in step.names]
    numbered = {found[1] for word in words if (found := _NUMBERED_PYTHON.fullmatch(word.text))}
    # uv fetches a Python of its own only for an environment that it makes.
    has_own_environment = any(isinstance(step, NewEnvironment) for step in steps)
    keep_to_it = ("pip",) if has_own_environment else ("pip", "uv")
    may_bring_another = any(
        isinstance(step, UsePython | CondaInstall | Locked | FromStage | Unfollowed)
        or (isinstance(step, PipInstall) and step.installer not in keep_to_it)
        for step in steps
    )
    if not python or may_bring_another or numbered - {python} or not all(word.is_known for word in words):
        return None
    return next((word for word in words if word.text == SYSTEMS_PIP), None)


def add_nvcc(contents: Contents, version: str | None) -> None:
    """Of two, nothing tells which a build calls."""
    is_alone = contents.nvcc is None or not contents.is_own_nvcc or short(contents.nvcc) == short(version)
    contents.nvcc, contents.is_own_nvcc = (version or "") if is_alone else "", True
