"""Text files in the archive of a release, such as the metadata that uv will not read. Nothing is unpacked or run."""

from __future__ import annotations

import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from urllib.parse import urlsplit
from urllib.request import url2pathname

from envdoctor.download import download
from envdoctor.files import MIB, InputError, JobError, read_bytes
from envdoctor.model.requirement import InstallTarget, Requirement
from envdoctor.model.versions import normalise

MAX_ARCHIVE_BYTES, _MAX_UNPACKED_BYTES = 16 * MIB, 256 * MIB
_MAX_FILE_BYTES, _MAX_TEXT_BYTES = MIB, 64 * MIB
_SECONDS = 15
_WANTED = re.compile(r"[^/]+/(PKG-INFO|METADATA|setup\.py|pyproject\.toml|([^/]+/)?[^/]+\.egg-info/requires\.txt)")
_MOST_FILES = 12
_EXTRA = re.compile(r"""extra *== *["']([^"']+)["']""")
_STAR_IN_A_BOUND = re.compile(r"([<>]=? *\d+(?:\.\d+)*)\.?\*")  # pip took `>=1.9.*` until 24.1
_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)


def archive_at(address: str) -> bytes:
    """Empty where it cannot be had."""
    try:
        if address.startswith(("http://", "https://")):
            return download(address, _SECONDS, MAX_ARCHIVE_BYTES)
        path = url2pathname(urlsplit(address).path) if address.startswith("file:") else address
        return read_bytes(path, MAX_ARCHIVE_BYTES)
    except (JobError, InputError):
        return b""


def texts_in(archive: bytes, wanted: re.Pattern[str], most: int) -> dict[str, str]:
    texts, room = {}, _MAX_TEXT_BYTES
    try:
        for name, data in islice(_members(archive, wanted), most):
            texts[name] = data.decode(errors="replace")
            if (room := room - len(data)) < 0:
                break
    except _DAMAGED:
        return {}
    return texts


def files_in(archive: bytes) -> dict[str, str]:
    """The metadata and build files, by their paths below its top folder."""
    return {name.partition("/")[2]: text for name, text in texts_in(archive, _WANTED, _MOST_FILES).items()}


def files_at(address: str) -> dict[str, str]:
    return files_in(archive_at(address))


def requirements_in(files: Mapping[str, str]) -> list[Requirement]:
    headers = (files[name].partition("\n\n")[0] for name in ("PKG-INFO", "METADATA") if name in files)
    lines = [line for text in headers for line in re.findall(r"^Requires-Dist: *(.*)", text, re.M)]
    own_list = min((name for name in files if name.endswith(".txt")), key=len, default=None)
    lines = lines or (list(_with_markers(files[own_list])) if own_list else [])
    mended = (_STAR_IN_A_BOUND.sub(r"\1", line.strip()) for line in lines if "@" not in line)
    return list(filter(None, map(Requirement.parse_or_none, mended)))


def needed(requirements: list[Requirement], extras: Collection[str], target: InstallTarget) -> list[Requirement]:
    def with_extras_chosen(marker: str) -> str:
        return _EXTRA.sub(lambda found: 'extra == ""' if normalise(found[1]) in chosen else found[0], marker)

    chosen = set(map(normalise, extras))
    asked = (replace(each, marker=with_extras_chosen(each.marker or "")) for each in requirements)
    return [each for each in asked if each.applies_to(target)]


def _members(archive: bytes, wanted: re.Pattern[str]) -> Iterator[tuple[str, bytes]]:
    if archive.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
            for name in filter(wanted.fullmatch, zipped.namelist()):
                yield name, zipped.open(name).read(_MAX_FILE_BYTES)
        return
    with tarfile.open(fileobj=io.BytesIO(archive), mode="r|*") as packed:
        for member in packed:
            if member.offset_data + member.size > _MAX_UNPACKED_BYTES:
                return
            if member.isfile() and wanted.fullmatch(member.name) and (file := packed.extractfile(member)):
                yield member.name, file.read(_MAX_FILE_BYTES)


def _with_markers(text: str) -> Iterator[str]:
    """setuptools lists them under headings such as `[extra:marker]`."""
    marker = ""
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.startswith("["):
            extra, _, condition = line.strip("[]").partition(":")
            marker = " and ".join(filter(None, (extra and f'extra == "{extra}"', condition and f"({condition})")))
        else:
            yield f"{line}; {marker}" if marker else line
