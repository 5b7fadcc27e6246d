"""Other tags of a project's base image, the nearest first."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, takewhile

from envdoctor.choose.builds import fitting
from envdoctor.choose.toolkits import suitable_releases
from envdoctor.matrix import Matrix
from envdoctor.matrix.image_rows import ImageRelease, ImageSystem
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Finding
from envdoctor.model.location import Location
from envdoctor.model.versions import major, numbers, pair, short
from envdoctor.projects.judging import Judged
from envdoctor.projects.rewriting import Rewriting
from envdoctor.sources.project.images import Image, image_named
from envdoctor.sources.project.kinds import Kind, kind_by_name
from envdoctor.sources.project.words import Word

_Cure = tuple[str, Callable[[Rewriting], bool]]
_MOST_TAGS = 6
_FOR_PYTHON_2 = ("opengl", "dev", "pip", "numpy", "scipy", "tk", "setuptools", "wheel", "matplotlib")
_FIRST_CLOSED_TO_PIP = (3, 11)  # from this Python on, pip refuses to install into a system's own
_FIRST_WITH_EVERY_VARIANT = (2, 1)  # earlier releases of a framework have an image for only some of their CUDAs


def _stage_of(reference: Word, rewriting: Rewriting) -> Iterator[Location]:
    """The lines of the stage that it starts."""
    file = reference.place.file
    count = rewriting.tree.text(file).count("\n") + 1 if kind_by_name(file) is Kind.DOCKERFILE else 0
    places = (Location(file, number) for number in range(reference.place.line + 1, count + 1))
    return takewhile(lambda place: not re.match(r"\s*FROM\s", rewriting.line(place), re.I), places)


def _follow_cuda(rewriting: Rewriting, reference: Word, old: str, new: str) -> None:
    """Folders such as /usr/local/cuda-11.8 and packages such as cuda-nvcc-11-8."""
    dashed = old.replace(".", "-"), new.replace(".", "-")
    for place in _stage_of(reference, rewriting):
        line = re.sub(rf"(?<=/cuda-){re.escape(old)}\b", new, rewriting.line(place))
        rewriting.put(place, re.sub(rf"\b((?:cuda|libcu|libn)[a-z-]*-){dashed[0]}\b", rf"\g<1>{dashed[1]}", line))


def _retagged(reference: Word, image: Image, tag: str, matrix: Matrix) -> _Cure:
    def rewrite(rewriting: Rewriting) -> bool:
        other = image_named(f"{image.name}:{tag}", matrix)
        if image.cuda and other and other.cuda:
            _follow_cuda(rewriting, reference, short(image.cuda), short(other.cuda))
        if rewriting.substitute(reference, image.tag, tag):
            return True
        old, new = image.tag.split("-"), tag.split("-")
        if len(old) == len(new) and all(
            rewriting.can_substitute(reference, a) for a, b in zip(old, new, strict=True) if a != b
        ):
            return all(rewriting.substitute(reference, a, b) for a, b in zip(old, new, strict=True))
        whole = reference.text.partition("@")[0].removesuffix(f":{image.tag}")
        return rewriting.replace([reference.place], rf"\S*(\$|{re.escape(image.name)})\S*(?!.*\$)", f"{whole}:{tag}")

    return f"Start from {reference.shown.removesuffix(f':{image.tag}')}:{tag}", rewrite


def with_nvcc(reference: Word, matrix: Matrix) -> Iterator[_Cure]:
    image = image_named(reference.text, matrix)
    if image and len(image.form.with_nvcc) == 2 and "@" not in reference.text:
        yield _retagged(reference, image, image.tag.replace(*image.form.with_nvcc), matrix)


def on_newer_system(reference: Word, python: str, matrix: Matrix) -> Iterator[_Cure]:
    """The same image on the first release of its system whose own Python is that one or later."""
    image, systems = image_named(reference.text, matrix), matrix.rows(ImageSystem)
    own = next((row.name for row in systems if image and image.tag.endswith(row.name)), None)
    if not (image and own) or "@" in reference.text:
        return
    suitable = {row.name: row.python for row in systems if pair(python) <= pair(row.python) < _FIRST_CLOSED_TO_PIP}
    rows = (row for row in matrix.rows(ImageRelease) if row.image == image.form.names[0] and row.pin)
    later = sorted((row for row in rows if numbers(row.pin) >= numbers(image.version)), key=lambda r: numbers(r.pin))
    tags = (
        (tag, system)
        for row in later
        for system in row.systems
        if system in suitable
        for tag in _same_flavour_at(image, row)
    )
    for tag, system in islice(tags, 1):
        summary, rewrite = _retagged(reference, image, tag.removesuffix(own) + system, matrix)
        yield (
            f"{summary}, whose Python is {suitable[system]}",
            partial(_with_python_3_packages, rewrite, reference, matrix),
        )


def _with_python_3_packages(
    rewrite: Callable[[Rewriting], bool], reference: Word, matrix: Matrix, rewriting: Rewriting
) -> bool:
    """Later systems have dropped those for Python 2, and apt stops at one."""
    names = "|".join(map(re.escape, (*_FOR_PYTHON_2, *(profile.name for profile in matrix.catalog))))
    is_in_apt = False
    for place in _stage_of(reference, rewriting):
        line = rewriting.line(place)
        if is_in_apt := is_in_apt or bool(re.search(r"\bapt(-get)? .*install", line)):
            rewriting.put(place, re.sub(rf"(?<=\s)python-(?=({names})(\s|$))", "python3-", line))
        is_in_apt = is_in_apt and line.rstrip().endswith("\\")
    return rewrite(rewriting)


def other_images(reference: Word, finding: Finding, judged: Judged, matrix: Matrix) -> Iterator[_Cure]:
    image = image_named(reference.text, matrix)
    if not image or "@" in reference.text:  # a digest would still name the old one
        return
    tags = dict.fromkeys(_tags(image, finding, judged, matrix))
    yield from (
        _retagged(reference, image, tag, matrix) for tag in [tag for tag in tags if tag != image.tag][:_MOST_TAGS]
    )


def _tags(image: Image, finding: Finding, judged: Judged, matrix: Matrix) -> Iterator[str]:
    facts, profile = judged.report.facts, matrix.catalog.identify(image.form.package or "")
    if image.form.is_for_cpu:
        yield re.sub(r"^[^-]+", r"\g<0>-gpu", image.tag)
    elif profile and profile.has_variants and image.form.version_is == "package":
        flavour = image.tag.rpartition("-")[2] if "-" in image.tag else "runtime"
        for _, build in fitting(profile, facts, matrix, None, near=image.release):
            release = profile.release(build.pin)
            if release and pair(build.pin) >= _FIRST_WITH_EVERY_VARIANT:
                yield f"{build.pin}-cuda{build.cuda}-cudnn{major(release.cudnn)}-{flavour}"
    elif image.version or image.tag.startswith("latest"):
        rows = [row for row in matrix.rows(ImageRelease) if row.image == image.form.names[0] and row.pin]
        suitable, own = suitable_releases(facts, matrix), numbers(image.version) or (99,)
        wants_libraries = finding.cause in (Cause.LIBRARY_MISSING, Cause.CUDNN_MISMATCH)
        if wants_libraries and image.form.version_is == "cuda":
            yield from _with_libraries(image, image.version or "", image.cudnn)
        order = sorted([own, *(numbers(row.pin) for row in rows)])
        for row in sorted(rows, key=lambda row: abs(order.index(numbers(row.pin)) - order.index(own))):
            is_published = not row.systems or any(image.tag.endswith(system) for system in row.systems)
            if short(row.cuda or row.pin) in suitable and is_published and row.pin:
                yield from _same_flavour_at(image, row, wants_libraries)


def _same_flavour_at(image: Image, row: ImageRelease, wants_libraries: bool = False) -> Iterator[str]:
    assert row.pin is not None
    if image.form.version_is == "cuda" and ("cudnn" in image.form.holds or wants_libraries):
        yield from _with_libraries(image, row.pin, row.cudnn)
    elif image.version:
        tag = re.sub(r"-cu\d+", "", image.tag.replace(image.version, row.pin, 1))
        yield tag.replace("-py3", "") if "(?:-py3)?" in image.form.pattern else tag  # later ones are all for Python 3
    else:
        yield image.tag.replace("latest", ("v" if "v(" in image.form.pattern else "") + row.pin)


def _with_libraries(image: Image, cuda: str, cudnn: str | None) -> Iterator[str]:
    """Until cuDNN 9 settled in, its major was part of the tag. Only the last patch of a CUDA is sure to have one."""
    flavour = "devel" if "nvcc" in image.form.holds else "runtime"
    system = re.split(r"-(?:base|runtime|devel)", image.tag)[-1]
    if cudnn:
        yield f"{cuda}-cudnn{major(cudnn) if pair(cudnn) <= (9, 0) and '.' in cudnn else ''}-{flavour}{system}"
