"""The commands of a README that install a framework. Many projects name theirs nowhere else."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from envdoctor.files import InputError
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.location import Location
from envdoctor.model.requirement import name_of
from envdoctor.sources.project import shell_syntax
from envdoctor.sources.project.shell import Shell
from envdoctor.sources.project.steps import Setup
from envdoctor.sources.project.tree import Context, folder_of, tidy
from envdoctor.sources.project.workbench import Workbench

_MOST_COMMANDS = 8
_COMMAND = re.compile(
    r"(?:^[ \t]{0,20}(?:[$>!%] ?)?|`)((?:(?:python3? -m |uv )?pip3?|conda|mamba|micromamba) install (?:\\\n|[^`\n]){1,2000})",
    re.M,
)
_REMOVAL = re.compile(r"^[ \t]{0,20}(?:[$>!%] ?)?((?:python3? -m |uv )?pip3? uninstall [^`\n]{1,500})", re.M)
_NEAR = 400  # characters between a removal and the install that it clears the way for
_OF_THE_PROJECT = re.compile(r".*pip3? install (-r requirements\.txt|(-e )?[\"']?\.(\[[\w, -]+\])?[\"']?)\s*(#.*)?")
NEW_ENVIRONMENT = re.compile(
    r"(?:(?:conda|mamba) create .{0,200}?python ?==? ?|uv venv .{0,200}?(?:--python|-p)[ =])(3\.\d+)"
)
_FROM_A_FILE = re.compile(r"((?:conda|mamba) env create(?: [^`\n#]{1,200})?)")
_SOURCES = re.compile(r"^\[\[tool\.(uv\.index|poetry\.source)\]\]", re.M)
_FOR_OTHER_HARDWARE = re.compile(r"cpu|rocm|xpu|tpu|directml|metal|macos|musa|npu\b", re.I)
_CUDAS_OWN = re.compile(r"(?<=[\s\"':])(cudatoolkit|cuda-toolkit|cuda-nvcc|cudnn|nvidia-cudnn-cu1\d)(?![\w-])")
_TO_BE_FILLED_IN = re.compile(r"[${}]|<[a-z]|\.\.\.|xx", re.I)


def _installs_a_framework(command: str, catalog: Catalog) -> bool:
    names = (catalog.from_conda(name_of(word.strip("\"'"))) for word in command.split())
    return any(profile.is_main_framework for profile in filter(None, map(catalog.identify, names)))


def _is_for_us(found: re.Match[str]) -> bool:
    command = found[1].partition(" #")[0]
    return not (_FOR_OTHER_HARDWARE.search(command) or _TO_BE_FILLED_IN.search(command))


def _commands(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Each with its words, less a comment."""
    return ((found, found[1].partition(" #")[0]) for found in _COMMAND.finditer(text) if _is_for_us(found))


def _of_frameworks(text: str, catalog: Catalog) -> Iterator[re.Match[str]]:
    return (found for found, command in _commands(text) if _installs_a_framework(command, catalog))


def _of_libraries(text: str, catalog: Catalog) -> list[re.Match[str]]:
    """Those that bring CUDA by itself. Two for one package are for different machines, so neither counts."""
    bringing = [
        (found, _CUDAS_OWN.findall(command))
        for found, command in _commands(text)
        if _CUDAS_OWN.search(command) and not _installs_a_framework(command, catalog)
    ]
    names = [name for _, own in bringing for name in own]
    return [found for found, _ in bringing[:_MOST_COMMANDS]] if len(names) == len(set(names)) else []


def _right_after(found: re.Match[str], catalog: Catalog) -> Iterator[re.Match[str]]:
    """The commands on the very next lines are further steps, until one is another way to install the framework."""
    text, command = found.string, found
    while text.startswith("\n", command.end()):
        start = command.end() + 1
        following = _REMOVAL.match(text, start) or _COMMAND.match(text, start)
        if not (following and _is_for_us(following)) or _installs_a_framework(following[1], catalog):
            return
        yield (command := following)


def _line_of(found: re.Match[str]) -> int:
    return found.string.count("\n", 0, found.start(1)) + 1


def _run(shell: Shell, path: str, command: re.Match[str]) -> None:
    line, text = _line_of(command), command[1]
    shell.run(shell_syntax.parse_shell(text, lambda position: Location(path, line + text.count("\n", 0, position))))


def _environment_before(found: re.Match[str], context: Context, path: str) -> list[re.Match[str]]:
    """The command that makes it from a file of the project, unless a later one makes another."""
    earlier = list(_FROM_A_FILE.finditer(found.string, 0, found.start()))[-1:]
    files = (re.search(r"(?:-f|--file)[ =](\S+)", each[1]) for each in earlier)
    is_there = all(
        context.tree.is_file(tidy(folder_of(path), file[1] if file else "environment.yml")) for file in files
    )
    is_in_use = not any(NEW_ENVIRONMENT.search(found.string, each.end(), found.start()) for each in earlier)
    return earlier if is_there and is_in_use else []


def _own_installs(text: str) -> list[re.Match[str]]:
    """The first of its requirements, and the first of the project itself."""
    first: dict[bool, re.Match[str]] = {}
    for found in _COMMAND.finditer(text):
        if what := _OF_THE_PROJECT.fullmatch(found[1]):
            first.setdefault(what[1].startswith("-r"), found)
    return list(first.values())


def _has_sources_that_pip_ignores(context: Context, readme: str) -> bool:
    manifest = tidy(folder_of(readme), "pyproject.toml")
    return context.tree.is_file(manifest) and bool(_SOURCES.search(context.tree.text(manifest)))


def read_readme(context: Context, path: str) -> list[Setup]:
    """Each command is a way to install, as a README lists them for different machines. The project's own goes with each."""
    text, setups = context.tree.text(path), list[Setup]()
    own = _own_installs(text)
    commands = list(islice(_of_frameworks(text, context.catalog), _MOST_COMMANDS))
    libraries = _of_libraries(text, context.catalog)
    if libraries and (commands or own):
        context.followed.add(path)  # it may well set the library path too
    for found in commands or (own[:1] if libraries or _has_sources_that_pip_ignores(context, path) else ()):
        shell = Shell(Workbench(context, bases=context.tree.upwards(folder_of(path))))
        created = _environment_before(found, context, path)
        removals = _REMOVAL.finditer(text, max(found.start() - _NEAR, 0), found.start())
        further = islice(_right_after(found, context.catalog), _MOST_COMMANDS)
        by_place = {each.start(1): each for each in (*created, *removals, *libraries, found, *further, *own)}
        for place in sorted(by_place):
            _run(shell, path, by_place[place])
        pythons = [f"=={python}.*" for python in NEW_ENVIRONMENT.findall(text, 0, found.start()) if not created]
        steps, is_optional = tuple(shell.bench.steps), bool(setups)
        setups.append(Setup(path, steps, f"line {_line_of(found)}", is_optional, pythons="".join(pythons[-1:])))
    if not setups:
        raise InputError(f"{path} holds no command that installs a framework for an NVIDIA card")
    return setups
