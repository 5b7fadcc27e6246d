"""Which kind of project file a path is: by its name, or else by how it starts."""

from __future__ import annotations

import os
import re

from envdoctor.files import decode
from envdoctor.model.text_enum import TextEnum

_HEAD_BYTES = 1 << 16


class Kind(TextEnum):
    """Those that lead to others come first."""

    COMPOSE = "compose"
    DOCKERFILE = "dockerfile"
    SHELL = "shell"
    BATCH = "batch"
    PIXI_LOCK = "pixi.lock"
    PIXI_MANIFEST = "pixi.toml"
    CONDA_LOCK = "conda-lock"
    ENVIRONMENT = "environment"
    UV_LOCK = "uv.lock"
    POETRY_LOCK = "poetry.lock"
    PYLOCK = "pylock"
    PYPROJECT = "pyproject"
    SETUP = "setup.py"
    REQUIREMENTS = "requirements"
    README = "readme"


_BY_NAME = {
    Kind.UV_LOCK: r"uv\.lock",
    Kind.POETRY_LOCK: r"poetry\.lock",
    Kind.PIXI_LOCK: r"pixi\.lock",
    Kind.PIXI_MANIFEST: r"pixi\.toml",
    Kind.SETUP: r"setup\.(py|cfg)",
    Kind.PYLOCK: r"pylock(\..*)?\.toml",
    Kind.PYPROJECT: r"pyproject\.toml",
    Kind.CONDA_LOCK: r".*conda-lock.*\.ya?ml",
    Kind.COMPOSE: r"(.*[._-])?compose([._-].*)?\.ya?ml",
    Kind.SHELL: r".*\.(sh|bash)",
    Kind.README: r"(readme|install)\.(md|rst)",
    Kind.BATCH: r".*\.(bat|cmd)",
    Kind.DOCKERFILE: r"(?!.*\.(dockerignore|md|py|ya?ml|json|j2|jinja2?|template)$).*(docker|container)file([._-].*|gpu.*|cuda.*)?",
}
_BY_TEXT = {
    Kind.PYLOCK: r"^lock-version\s*=.*\n(.*\n){0,20}\[\[packages\]\]",
    Kind.POETRY_LOCK: r"^python-versions\s*=",
    Kind.UV_LOCK: r"^\[\[package\]\]",
    Kind.PYPROJECT: r"^\[(project|tool\.poetry)\]",
    Kind.COMPOSE: r"^services *:",
    Kind.CONDA_LOCK: r"^ +content_hash:",
    Kind.PIXI_LOCK: r"^environments:",
    Kind.ENVIRONMENT: r"^dependencies *:",
    # A script that installs nothing is rather the launcher of a program, which must not pass in its place.
    Kind.SHELL: r"\A#!.{0,40}sh\b(?s:.*)\b(pip3?|conda|mamba|micromamba|uv) +(install|create|env|sync)\b",
    Kind.DOCKERFILE: r"\A(?:(?:[ \t]*#.*|ARG .*|[ \t]*)\n){0,200}FROM +\S",
}
_BY_SUFFIX = {Kind.ENVIRONMENT: (".yml", ".yaml"), Kind.REQUIREMENTS: (".txt", ".in", ".pip", ".lock")}


def kind_by_name(path: str) -> Kind | None:
    name = os.path.basename(path).lower()
    return next((kind for kind, pattern in _BY_NAME.items() if re.fullmatch(pattern, name)), None)


def kind_by_text(path: str) -> Kind | None:
    try:
        with open(path, "rb") as file:
            head = decode(file.read(_HEAD_BYTES))
    except OSError:
        return None
    return None if "\0" in head else next((kind for kind, p in _BY_TEXT.items() if re.search(p, head, re.M)), None)


def kind_of(path: str) -> Kind | None:
    """None for what may be a program or a wheel."""
    by_suffix = (kind for kind, suffixes in _BY_SUFFIX.items() if path.lower().endswith(suffixes))
    return kind_by_name(path) or (kind_by_text(path) if os.path.isfile(path) else None) or next(by_suffix, None)


def is_project(path: str) -> bool:
    return os.path.isdir(path) or kind_of(path) is not None
