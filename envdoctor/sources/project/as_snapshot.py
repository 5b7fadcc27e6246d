"""A machine, with what a project's files would put on it, as the snapshot that the rules judge."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Trait
from envdoctor.matrix.sections import matches
from envdoctor.model.containers import CAPABILITIES, DEVICES, Container
from envdoctor.model.nvidia_wheels import lacking_wheels
from envdoctor.model.provenance import Origin, Place
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import LACKS_WHEELS, Binary, Environment, Library, NotChecked, Package, Snapshot, Toolkit
from envdoctor.model.versions import cuda_from_name, cuda_from_tag, major, short
from envdoctor.model.visibility import MASK, number_cards, read_mask
from envdoctor.sources.declared import SELECTORS
from envdoctor.sources.project.contents import Contents, Held
from envdoctor.sources.project.steps import Access, PipInstall

IMAGES_CUDA = "the image's CUDA"
_CONDA_LIBRARIES = re.compile(r"cudatoolkit(-dev)?|cuda|cuda-(toolkit|libraries(-dev)?|runtime|nvrtc)|libcublas")
_WHEEL_LIBRARIES = re.compile(r"nvidia-(cublas|cuda-nvrtc)(-cu\d+)?|cuda-toolkit")
_CUDNN = re.compile(r"(lib)?cudnn|nvidia-cudnn-cu\d+")


def as_snapshot(contents: Contents, access: Access | None, machine: Snapshot, catalog: Catalog) -> Snapshot:
    container = _container(contents, access) if access else None
    compiled = _binaries(contents, catalog)
    snapshot = replace(
        machine,
        origin=Origin.PROJECT,
        environment=Environment(python_version=contents.python) if contents.python_from else None,
        packages=tuple(_with_wheels_it_lacks(each, contents, catalog, machine.os) for each in contents.packages),
        runtimes=tuple(dict.fromkeys([*contents.libraries, *_libraries(contents, catalog, machine.os)])),
        cudnn=tuple(dict.fromkeys([*contents.cudnn, *_cudnn(contents, catalog)])),
        toolkits=(Toolkit(contents.nvcc or None, nvcc="nvcc", path_rank=0, used_for_builds=True),)
        * (contents.nvcc is not None),
        binaries=tuple(compiled),
        container=container,
        container_host=machine.container_host if container else None,
        compilations=tuple(each.compilation for each in contents.built),
        lists_libraries=contents.is_whole,
        locked_for=contents.locked_for,
        not_checked=tuple(dict.fromkeys(_gaps(contents, catalog))),
    )
    return _as_the_container_sees(snapshot, container, access) if container and access else snapshot


def _frameworks(contents: Contents, catalog: Catalog) -> list[Held]:
    return [held for name, held in contents.held.items() if catalog.role_of(name) is Role.FRAMEWORK]


def _has_variants(package: Package, catalog: Catalog) -> bool:
    return any(profile.has_variants for profile in catalog.profiles_of([package]))


def cuda_of(package: Package, catalog: Catalog) -> str | None:
    named = package.cuda or cuda_from_tag(f"{package.version} {package.build}") or cuda_from_name(package.name)
    build = (
        None
        if named or package.installer == "conda" or package.gpu_build is None and _has_variants(package, catalog)
        else catalog.build_of(package)
    )
    return named or (build.cuda if build else None)


def _is_for_the_cpu(package: Package, catalog: Catalog) -> bool:
    profile = catalog.identify(package.name)
    is_so_named = profile and package.installer != "conda" and profile.is_cpu_distribution(package.name)
    return package.gpu_build is False or bool(is_so_named)


def _lends(held: Held, contents: Contents, catalog: Catalog) -> bool:
    """Whether NVIDIA's libraries come with it, where the other frameworks can get at them."""
    package, profile = held.package, catalog.identify(held.package.name)
    if not profile or package.gpu_build is False or "cpu" in f"{package.version} {package.build}":
        return False
    if isinstance(held.step, PipInstall) and not (held.line or held.is_pinned or contents.is_whole):
        return False  # the program may never import a mere dependency, which is worth a warning and no error
    supply = profile.supply(package.version)
    has_extra = held.brings_libraries and not (supply and supply.route == "conda")
    return has_extra or package.installer == "conda" or profile.packaging.self_contained


def _release_of(part: Package) -> str:
    """Of CUDA. cuBLAS counts its own minors."""
    return str(major(part.version) or "") if "cublas" in part.name else short(part.version)


def _libraries(contents: Contents, catalog: Catalog, os: str | None) -> Iterator[Library]:
    selected = next((contents.held[name].package.version for name in SELECTORS if name in contents.held), None)
    selectors = [name for profile in catalog if profile.has_variants for name in profile.packaging.cuda_pinned_by]
    for package in contents.packages:
        is_conda = package.installer == "conda"
        if is_conda and (_CONDA_LIBRARIES.fullmatch(package.name) or matches(package.name, selectors)):
            yield Library(_release_of(package) or short(selected) or None, origin=Place.CONDA)
        elif _WHEEL_LIBRARIES.fullmatch(package.name):
            yield Library(_release_of(package) or cuda_from_name(package.name), origin=Place.PIP)
        elif _brings_cublas(contents.held[package.name]):
            yield Library(cuda_from_name(package.name), origin=Place.PIP)
    yield from _lent_libraries(contents, catalog, os)


def _brings_cublas(held: Held) -> bool:
    is_asked_for = held.line and isinstance(held.step, PipInstall) and held.step.with_dependencies
    return bool(is_asked_for and held.package.name.startswith("nvidia-cudnn-"))


def _with_wheels_it_lacks(package: Package, contents: Contents, catalog: Catalog, os: str | None) -> Package:
    """Where wheels that are listed one by one are all that a framework has."""
    profile = catalog.identify(package.name) if catalog.role_of(package.name) is Role.FRAMEWORK else None
    if not profile or profile.packaging.self_contained or "cuda-toolkit" in contents.held:
        return package
    cuda = major(cuda_of(package, catalog))
    copies = list(_libraries(contents, catalog, os))
    others = [*contents.libraries, *_lent_libraries(contents, catalog, os)]
    others += [copy for copy in copies if copy.origin == Place.CONDA]
    if any(major(copy.version) in (0, cuda) for copy in others) or not copies:
        return package
    lacking = lacking_wheels(profile.needed_to_start(package.version), cuda, contents.held)
    return replace(package, notes={**package.notes, LACKS_WHEELS: " ".join(lacking)}) if lacking else package


def _lent_libraries(contents: Contents, catalog: Catalog, os: str | None) -> Iterator[Library]:
    frameworks = _frameworks(contents, catalog)
    for held in frameworks:
        is_needed = held.brings_libraries or len({catalog.family(each.package.name) for each in frameworks}) > 1
        is_enough = all(catalog.lends_enough(held.package, each.package, os) for each in frameworks)
        if is_needed and is_enough and _lends(held, contents, catalog):
            yield Library(cuda_of(held.package, catalog), origin=Place.PIP)


def _takes_any_cudnn(held: Held, catalog: Catalog) -> bool:
    profile = catalog.identify(held.package.name)
    return bool(held.brings_libraries and profile and profile.trait(Trait.LEAVES_CUDNN_OPEN, held.package.version))


def _cudnn(contents: Contents, catalog: Catalog) -> Iterator[Library]:
    frameworks = _frameworks(contents, catalog)
    for_the_gpu = (held for held in frameworks if not _is_for_the_cpu(held.package, catalog))
    builds = [build for held in for_the_gpu if (build := catalog.build_of(held.package)) and build.cudnn]
    needed = {major(build.cudnn) for build in builds}
    borrowers = {profile.name for profile in catalog if profile.files.borrows_from}
    borrowed = {major(build.cudnn) for build in builds if build.package in borrowers} or needed
    own = [package for package in contents.packages if _CUDNN.fullmatch(package.name)]
    is_anothers = any(_has_variants(held.package, catalog) for held in frameworks) or not any(
        contents.held[package.name].is_pinned or contents.held[package.name].line for package in own
    )
    if (
        needed
        and not contents.is_whole
        and is_anothers
        and not any(_takes_any_cudnn(each, catalog) for each in frameworks)
    ):
        # One framework's wheel of another major stands in no way, and the machine may have the one that is needed.
        own = [package for package in own if package.installer == "conda" or major(package.version) in needed]
    yield from (Library(package.version, origin=package.installer) for package in own)
    for held in (held for held in frameworks if _lends(held, contents, catalog) and not own):
        profile = catalog.identify(held.package.name)
        release = profile.release(held.package.version) if profile else None
        if needed and (not release or not release.cudnn or major(release.cudnn) in borrowed):
            yield Library(None, origin=Place.PIP)


def _binaries(contents: Contents, catalog: Catalog) -> Iterator[Binary]:
    for built in (each.compilation for each in contents.built):
        is_mismatched = built.nvcc and built.framework_cuda and major(built.nvcc) != major(built.framework_cuda)
        if not (built.nvcc or built.architectures) or (built.is_certain and (built.refused or is_mismatched)):
            continue  # a build that stops leaves nothing to judge
        sass, ptx = (tuple(name for name in built.architectures if name.startswith(kind)) for kind in ("sm", "compute"))
        cuda = short(built.nvcc or built.framework_cuda) or None
        yield Binary(built.what, sass, ptx, cuda=cuda, project=built.framework or "nvcc")
    image = contents.image
    is_bare = not (contents.built or contents.gaps or any(map(catalog.identify, contents.held)))
    if image and image.cuda and "libraries" in image.form.holds and is_bare:
        yield Binary(IMAGES_CUDA, cuda=short(image.cuda))


def _brings_what_it_needs(held: Held) -> bool:
    return isinstance(held.step, PipInstall) and held.step.with_dependencies and bool(held.package.version)


def _gaps(contents: Contents, catalog: Catalog) -> Iterator[NotChecked]:
    has_gpu_code = bool(_frameworks(contents, catalog) or any(each.step.architectures for each in contents.built))
    for gap in (gap for gap in contents.gaps if gap.what not in contents.held):
        blocks = gap.matters in ("yes", "replaces") or (gap.matters == "may" and not has_gpu_code)
        yield NotChecked(f"{gap.what} ({gap.place})", gap.why, blocks)
    for held in contents.held.values() if not _frameworks(contents, catalog) else ():
        if catalog.role_of(held.package.name) is Role.APPLICATION and _brings_what_it_needs(held):
            why = "the matrix does not say which framework that takes; --resolve tells"
            yield NotChecked(f"what {held.package.label} brings ({held.word.place})", why, blocks_verdict=True)
    for built in (each.compilation for each in contents.built if each.compilation.has_nvcc is None):
        needed = f"; it must be of CUDA {major(built.framework_cuda)}" if built.framework_cuda else ""
        why = f"nothing shows which is installed, if any{needed}"
        yield NotChecked(f"the nvcc for {built.what} ({built.location})", why)


def _container(contents: Contents, access: Access) -> Container:
    image, variables = contents.image, {name: word.text for name, word in access.variables.items()}
    capabilities = access.capabilities or (
        access.variables.get(CAPABILITIES) if access.route in (None, "gpus") else None
    )
    route, devices = access.route, variables.get(DEVICES)
    is_plain_image = image is not None and not (image.cuda or image.form.package)
    if route == "runtime" and (devices in ("", "void", "none") or (devices is None and is_plain_image)):
        route = "none"
    return Container(
        image=contents.image_from.shown if contents.image_from else "the image",
        cuda=image.cuda if image and not image.form.is_for_cpu else None,
        checks_driver=bool(image and image.form.checks_driver) and not _is_lifted(variables),
        has_compat=bool(image and "compat" in image.form.holds),
        route=route,
        cards=tuple(int(word.text) for word in access.cards if re.fullmatch(r"\d{1,3}", word.text)),
        capabilities=tuple(re.findall(r"\w+", capabilities.text)) if capabilities and capabilities.is_known else None,
    )


def _is_lifted(variables: dict[str, str]) -> bool:
    """A blank requirement does not lift it: the toolkit then makes one from CUDA_VERSION."""
    is_disabled = variables.get("NVIDIA_DISABLE_REQUIRE", "").lower() in ("1", "t", "true")
    return is_disabled or bool(variables.get("NVIDIA_REQUIRE_CUDA"))


def _as_the_container_sees(snapshot: Snapshot, container: Container, access: Access) -> Snapshot:
    """It numbers the cards that it is given from 0, and has a mask of its own."""
    mask = access.variables.get(MASK)
    variables = (
        {MASK: mask.text} if mask and mask.is_known and not mask.text.startswith(("GPU-", "MIG-", "all")) else {}
    )
    given = [gpu for gpu in snapshot.gpus if gpu.index in container.cards] or snapshot.gpus
    return replace(snapshot, variables=variables, gpus=number_cards(snapshot.gpus, read_mask(given, variables)[0]))
