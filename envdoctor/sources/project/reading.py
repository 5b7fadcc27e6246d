"""From a file of any kind to the ways of installing that it describes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from envdoctor.sources.project.batch import read_batch_file
from envdoctor.sources.project.compile_commands import with_what_pip_compiles
from envdoctor.sources.project.compose import read_compose
from envdoctor.sources.project.conda_locks import read_conda_lock, read_pixi_lock
from envdoctor.sources.project.dockerfile import read_dockerfile
from envdoctor.sources.project.environment import read_environment
from envdoctor.sources.project.kinds import Kind
from envdoctor.sources.project.pip_locks import read_poetry_lock, read_pylock
from envdoctor.sources.project.pixi_manifest import read_any_pyproject, read_pixi_manifest
from envdoctor.sources.project.readme import read_readme
from envdoctor.sources.project.requirements import read_requirements, read_setup
from envdoctor.sources.project.shell import read_shell_script
from envdoctor.sources.project.steps import Setup
from envdoctor.sources.project.tree import Context
from envdoctor.sources.project.uv_lock import read_uv_lock
from envdoctor.sources.project.workbench import Workbench

_Reader = Callable[[Context, str], list[Setup]]


def _compiling(read: _Reader) -> _Reader:
    """For a list that is installed by one plain command, with no variable set."""

    def read_with_builds(context: Context, path: str) -> list[Setup]:
        bench = Workbench(context)
        return [replace(each, steps=(*with_what_pip_compiles(bench, each.steps),)) for each in read(context, path)]

    return read_with_builds


READERS: dict[Kind, _Reader] = {
    Kind.COMPOSE: read_compose,
    Kind.DOCKERFILE: read_dockerfile,
    Kind.SHELL: read_shell_script,
    Kind.BATCH: read_batch_file,
    Kind.PIXI_LOCK: read_pixi_lock,
    Kind.CONDA_LOCK: read_conda_lock,
    Kind.ENVIRONMENT: _compiling(read_environment),
    Kind.UV_LOCK: read_uv_lock,
    Kind.POETRY_LOCK: read_poetry_lock,
    Kind.PYLOCK: read_pylock,
    Kind.PIXI_MANIFEST: read_pixi_manifest,
    Kind.PYPROJECT: read_any_pyproject,
    Kind.SETUP: read_setup,
    Kind.REQUIREMENTS: _compiling(read_requirements),
    Kind.README: read_readme,
}


def platform_for(kind: Kind, machines: str) -> str:
    """A batch file is for Windows. There, containers and shell scripts run in WSL."""
    if kind is Kind.BATCH:
        return "win-64"
    return "linux-64" if machines == "win-64" and kind in (Kind.COMPOSE, Kind.DOCKERFILE, Kind.SHELL) else machines
