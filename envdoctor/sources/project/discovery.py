"""The files of a project's folder that install it for an NVIDIA card on some platform."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from envdoctor.disk import LOCAL_DISK
from envdoctor.sources.project.kinds import Kind, kind_by_name, kind_by_text
from envdoctor.sources.project.tree import tidy

MAX_DEPTH, MAX_FOLDERS, MAX_FILES = 3, 2000, 60
_NOT_ITS_OWN = re.compile(
    r"\.(?!devcontainer).*|node_modules|.*-packages|third.?party|3rd.?party|extern(al)?|vendor|submodules|build|dist"
)
_FOR_OTHER_WORK = {
    "cpu", "rocm", "amd", "hip", "zluda", "mac", "macos", "osx", "mps", "apple", "xpu", "intel", "ipex", "arc", "npu", "tpu",
    "dml", "directml", "openvino", "vulkan", "musa", "jetson", "l4t", "ppc64le", "doc", "docs", "test", "tests", "testing",
    "intelmac", "m1mac", "neuron", "gaudi", "hpu", "ascend",
    "lint", "ci", "dev", "override", "constraints", "uninstall",
}  # fmt: skip
_FOR_OTHER_PLATFORMS = {
    "linux-64": {"win", "win64", "windows", "arm", "arm64", "aarch64"},
    "linux-aarch64": {"win", "win64", "windows", "amd64", "x86"},
    "win-64": {"linux", "ubuntu", "wsl", "arm", "arm64", "aarch64"},
}
_HOLDS_INSTALL_FILES = re.compile(r"\.?(docker|containers?|conda|envs?|environments?|requirements|scripts)?")
MAIN_FILE = "requirements.txt"
_USUAL_NAME = re.compile(
    r"requirements\.txt|(environment|env|conda)\.ya?ml|(docker|container)file|(docker-)?compose\.ya?ml|(install|setup)\.(sh|bat)"
    r"|(uv|poetry|pixi)\.lock|pylock\.toml|(pyproject|pixi)\.toml|setup\.py|conda-lock\.yml|(readme|install)\.(md|rst)"
)


@dataclass(frozen=True)
class Found:
    path: str
    kind: Kind
    is_usual: bool = True  # it has the name and the place of the file that people take first
    main_file: str | None = None  # the usual requirements file, beside one that may add to it
    project: str | None = None  # the folder that was named, if this installs it
    within: str | None = None  # the folder that was named


def _folders(root: str) -> Iterator[str]:
    level, count = [root], 0
    for _ in range(MAX_DEPTH + 1):
        level = level[: MAX_FOLDERS - count]
        count += len(level)
        yield from level
        level = [path for folder in level for path in _subfolders(folder)]


def _subfolders(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            names = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
    except OSError:
        return []
    paths = (tidy(folder, name) for name in names[:MAX_FOLDERS] if not _NOT_ITS_OWN.fullmatch(name.lower()))
    return [
        path for path in paths if not any(os.path.exists(tidy(path, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
    ]


def _kind_in_folder(path: str, is_top: bool, platform: str) -> Kind | None:
    name, kind = os.path.basename(path).lower(), kind_by_name(path)
    if kind in (Kind.SHELL, Kind.BATCH):
        is_ours = (kind is Kind.BATCH) == (platform == "win-64")
        return kind if is_ours and re.search(r"install|setup|bootstrap|env", name) else None
    if kind is Kind.README:
        return kind if is_top else None
    place = "/".join(path.lower().split("/")[-2:])
    if not kind and name.endswith(".txt") and "requirement" in place:
        return Kind.REQUIREMENTS
    if not kind and name.endswith((".yml", ".yaml")) and (is_top or re.search("env|conda|install", place)):
        by_text = kind_by_text(path) if os.path.isfile(path) else None
        return by_text if by_text is Kind.ENVIRONMENT else None
    return kind


def _is_outdone(path: str, kind: Kind, beside: list[str], is_top: bool) -> bool:
    """A lock says more than its manifest, and a pyproject.toml leads to the setup.py beside it."""
    has_setup = is_top and bool({"setup.py", "setup.cfg"} & set(beside)) and kind in (Kind.SETUP, Kind.PYPROJECT)
    has_project = has_setup and kind_by_text(tidy(path, "..", "pyproject.toml")) is Kind.PYPROJECT
    if kind is Kind.SETUP:
        return not is_top or has_project or (path.endswith(".cfg") and "setup.py" in beside)
    if has_setup and not has_project:
        return True  # it holds only the settings of tools
    locks = {Kind.PYPROJECT: {"uv.lock", "poetry.lock", "pixi.lock"}, Kind.PIXI_MANIFEST: {"pixi.lock"}}
    return bool(locks.get(kind, set()) & set(beside))


def _words(relative: str) -> set[str]:
    return set(re.split(r"[^a-z0-9]+", relative.lower()))


def _is_for_others(relative: str, platform: str) -> bool:
    return bool(_words(relative) & (_FOR_OTHER_WORK | _FOR_OTHER_PLATFORMS[platform]))


def _installs_the_whole(path: str, root: str) -> bool:
    """Where no usual file does. Any other folder may be a project of its own."""
    return bool(_HOLDS_INSTALL_FILES.fullmatch(os.path.dirname(os.path.relpath(path, root)).lower()))


def code_files(root: str, endings: tuple[str, ...]) -> Iterator[str]:
    """Without tests, examples and the like."""
    paths = (tidy(folder, name) for folder in _folders(root) for name in sorted(LOCAL_DISK.entries(folder)))
    for path in (path for path in paths if path.endswith(endings) and os.path.isfile(path)):
        if not _words(os.path.relpath(path, root)) & {*_FOR_OTHER_WORK, "example", "examples"}:
            yield path


def discover(root: str, platform: str) -> tuple[list[Found], list[str]]:
    """With the files that were passed over, as their names mark them for other hardware or other work."""
    found, passed_over = [], []
    for folder in _folders(root):
        names = LOCAL_DISK.entries(folder)[: 5 * MAX_FOLDERS]
        for path in (tidy(folder, name) for name in names):
            kind = _kind_in_folder(path, folder == root, platform)
            if kind is None or not os.path.isfile(path) or _is_outdone(path, kind, names, folder == root):
                continue
            if _is_for_others(os.path.relpath(path, root), platform):
                passed_over.append(path)
            else:
                is_usual = folder == root and bool(_USUAL_NAME.fullmatch(os.path.basename(path).lower()))
                may_add = kind is Kind.REQUIREMENTS and folder == root and not is_usual and MAIN_FILE in names
                main_file = tidy(root, MAIN_FILE) if may_add else None
                found.append(Found(path, kind, is_usual, main_file, root if is_usual else None, root))
    if not any(each.is_usual and each.kind not in (Kind.README, Kind.SETUP) for each in found):
        found = [replace(each, project=root) if _installs_the_whole(each.path, root) else each for each in found]
    passed_over += [each.path for each in found[MAX_FILES:]]
    return sorted(found[:MAX_FILES], key=lambda each: list(Kind).index(each.kind)), passed_over
