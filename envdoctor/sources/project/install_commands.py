"""The steps that pip's, uv's, Poetry's, conda's and pixi's commands stand for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from envdoctor.matrix.rows import SourceBuild
from envdoctor.model.requirement import name_of
from envdoctor.model.versions import normalise
from envdoctor.sources.project import compile_commands
from envdoctor.sources.project import steps as s
from envdoctor.sources.project.arguments import Arguments, before_command
from envdoctor.sources.project.conda_locks import conda_lock_step, pixi_environments
from envdoctor.sources.project.environment import environment_steps
from envdoctor.sources.project.pip_locks import poetry_step
from envdoctor.sources.project.pixi_manifest import PixiManifest
from envdoctor.sources.project.pyproject import Manifest
from envdoctor.sources.project.requirements import NOT_THERE, Gathering, logical_lines
from envdoctor.sources.project.steps import Step
from envdoctor.sources.project.tree import MAX_LOCK_BYTES, tidy
from envdoctor.sources.project.uv_lock import UvLock
from envdoctor.sources.project.words import Word
from envdoctor.sources.project.workbench import Workbench

_AS_LINES = (
    "-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints", "-e", "--editable", "-i",
    "--index-url", "--default-index", "--index", "--extra-index-url", "-f", "--find-links",
)  # fmt: skip
_PIP_VALUES = (
    *_AS_LINES, "-t", "--target", "--prefix", "--root", "--src", "--cache-dir", "--timeout", "--default-timeout",
    "--retries", "--proxy", "--trusted-host", "--cert", "--log", "--only-binary", "--no-binary", "--progress-bar",
    "--upgrade-strategy", "--global-option", "--install-option", "--build-option", "-C", "--config-settings", "--platform",
    "--python-version", "--root-user-action", "--use-feature", "--use-deprecated", "--index-strategy", "--link-mode",
    "-p", "--python", "--prerelease", "--extra", "--group", "--override", "--exclude-newer", "--exists-action", "-w",
    "--wheel-dir", "--no-build-isolation-package", "--no-install-package", "--no-group", "--no-extra", "--package",
    "--project", "--directory",
)  # fmt: skip
_CONDA_VALUES = ("-n", "--name", "-p", "--prefix", "-c", "--channel", "-f", "--file", "-r", "--root-prefix", "--solver")
_INDEX_VARIABLES = {
    "--index-url": ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"),
    "--extra-index-url": ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "--find-links": ("PIP_FIND_LINKS", "UV_FIND_LINKS"),
}
_MAY_BRING_PIP = re.compile(
    r"""["']pip\b(?!-)|--seed|--active|ensurepip|(-m +venv|virtualenv)\b.{0,200}\.venv|uv (pip install|add) (\S+ ){0,20}pip\b"""
)
_OUTSIDE_UVS = "the environment that `uv sync` made has no pip, so this goes to another Python; use `uv pip install`"
_NAME_AN_ENVIRONMENT = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_SYSTEM_PYTHON", "UV_PYTHON", "UV_CONFIG_FILE")


def pip(bench: Workbench, command: Word, words: Sequence[Word], installer: s.Installer = "pip") -> Iterator[Step]:
    backends = {f"--{profile.name}-backend": profile for profile in bench.context.catalog if profile.has_variants}
    arguments = Arguments.of(words, (*_PIP_VALUES, *backends))
    verb, operands = arguments.verbs[:1], arguments.operands[1:]
    if verb == ("uninstall",):
        yield s.Uninstall(tuple(name_of(word.text) for word in operands))
    elif arguments.verbs == ("config", "set") and len(operands) > 2 and operands[1].text.endswith("index-url"):
        bench.indexes.append(s.Index(operands[2], comes_first="extra" not in operands[1].text))
    elif verb in (("install",), ("sync",), ("add",)) and not arguments.has("--dry-run"):
        install = s.PipInstall(command.place, installer, indexes=list(bench.indexes))
        install.upgrades = arguments.has("-U", "--upgrade")
        install.reinstalls = arguments.has("--force-reinstall", "--reinstall", "-I", "--ignore-installed")
        install.with_dependencies = not arguments.has("--no-deps", "--no-dependencies")
        install.lacks_environment = installer == "uv" and verb != ("add",) and _has_nowhere_to_install(bench, arguments)
        rows = bench.context.matrix.rows(SourceBuild)
        install.is_let_build = tuple(row.package for row in rows if bench.value(row.unless_set))
        gathering = Gathering(bench.context, install, bench.find)
        _gather(bench, gathering, arguments)
        if verb == ("sync",) or not install.with_dependencies:
            bench.context.tree.whole_lists |= {line.spec.place.file for line in install.lines} - {command.place.file}
        for option, profile in backends.items():
            variant = arguments.last(option) or bench.variables.get(f"UV_{option[2:].replace('-', '_').upper()}")
            if variant and installer == "uv":
                gathering.add_index("--index-url", variant.saying(f"{profile.shipped.index}{variant.text}"))
        frameworks = bench.frameworks_in(line.spec for line in install.lines)
        if frameworks and installer == "pip" and bench.is_without_pip:
            if all(line.spec.place.file == command.place.file for line in install.lines):
                yield s.Unfollowed(f"pip's install of {', '.join(frameworks)}", _OUTSIDE_UVS, command.place)
                return
            yield s.NewEnvironment()  # with a whole list of its own, the other Python may be the one that runs
        yield from gathering.steps
        yield from compile_commands.at_install(bench, install)


def _has_nowhere_to_install(bench: Workbench, arguments: Arguments) -> bool:
    """Only in an image, where all that came before is known."""
    is_told = arguments.has("--system", "-p", "--python", "-t", "--target", "--prefix")
    has_variable = any(map(bench.value, _NAME_AN_ENVIRONMENT)) or re.search("env|conda", bench.value("PATH"))
    may_have_made_one = (s.NewEnvironment, s.UsePython, s.CondaInstall, s.Locked, s.FromStage, s.Unfollowed)
    settings = filter(None, map(bench.find, ("uv.toml", "pyproject.toml")))
    return bench.is_image and not (
        is_told
        or has_variable
        or bench.has_had(*may_have_made_one)
        or any(re.search(r"(?m)^(pip\.)?system *= *true", bench.context.tree.text(path)) for path in settings)
    )


def _gather(bench: Workbench, gathering: Gathering, arguments: Arguments) -> None:
    prefix = "UV_" if gathering.install.installer == "uv" else "PIP_"
    for option, names in _INDEX_VARIABLES.items():
        for value in (bench.variables[name] for name in names if name.startswith(prefix) and name in bench.variables):
            for address in value.text.split():
                gathering.add_index(option, value.saying(address))
    if arguments.has("-i", "--index-url"):
        gathering.install.indexes = [index for index in gathering.install.indexes if not index.comes_first]
    for name, value in arguments.options:
        if name in _AS_LINES:
            gathering.add(value.saying(f"{name} {value.text}"))
    for word in arguments.operands[1:]:
        gathering.add(word.saying(f"-r {word.text}") if arguments.verbs[0] == "sync" else word)


def _python_of(value: Word | None) -> Iterator[Step]:
    if value and (found := re.search(r"3\.\d+", value.text)):
        yield s.UsePython(value.saying(found[0]))


def _in_project(bench: Workbench, arguments: Arguments, name: str) -> str | None:
    folder = arguments.last("--project", "--directory", "-C", "-P")
    return bench.find(tidy(folder.text if folder else ".", name))


def _chosen(arguments: Arguments, *options: str) -> list[str]:
    return [normalise(name) for word in arguments.values(*options) for name in word.text.replace(",", " ").split()]


def _unknown_choice(command: Word, arguments: Arguments) -> s.Unfollowed | None:
    words = (*arguments.operands, *arguments.values("--extra", "--extras", "-E", "--group", "--with", "-e"))
    if all(word.is_known for word in words):
        return None
    return s.Unfollowed(f"what {command.shown} installs", "a variable with no value chooses that", command.place, "yes")


def _from_manifest(bench: Workbench, command: Word, arguments: Arguments, groups: list[str]) -> Iterator[Step]:
    path = _in_project(bench, arguments, "pyproject.toml")
    if path is None:
        yield s.Unfollowed("pyproject.toml", NOT_THERE, command.place)
        return
    manifest = Manifest(bench.context, path)
    bench.context.followed.add(path)
    extras = manifest.extras if arguments.has("--all-extras") else _chosen(arguments, "--extra", "--extras", "-E")
    yield from manifest.install(extras, groups).steps


def uv(bench: Workbench, command: Word, words: Sequence[Word]) -> Iterator[Step]:
    arguments = Arguments.of(words, _PIP_VALUES)
    verb = arguments.verbs[:1]
    if verb == ("pip",):
        yield from pip(bench, command, [word for word in words if word is not arguments.operands[0]], "uv")
    elif verb == ("add",):
        yield from pip(bench, command, words, "uv")
    elif verb == ("venv",):
        yield from [] if arguments.has("--system-site-packages") else [s.NewEnvironment()]
        yield from _python_of(arguments.last("-p", "--python"))
    elif verb == ("sync",):
        yield from _uv_sync(bench, command, arguments)


def uv_run(bench: Workbench, command: Word, words: Sequence[Word]) -> Iterator[Step]:
    """It syncs its project first. One that was synced before keeps the extras that it was given then."""
    arguments = Arguments.of(words[: before_command(words, _PIP_VALUES)], _PIP_VALUES)
    is_held = arguments.has("--no-sync", "--no-project", "--script") or bench.value("UV_NO_SYNC")
    is_made = bench.has_had(s.NewEnvironment)
    if not (is_held or is_made) and _in_project(bench, arguments, "pyproject.toml"):
        yield from _uv_sync(bench, command, arguments)


def _makes_one_without_pip(bench: Workbench, command: Word, listing: str | None) -> bool:
    """Only in an image is it known that uv makes a new one."""
    is_its_own = bench.is_image and not bench.doubt and not bench.value("UV_PROJECT_ENVIRONMENT")
    if not (listing and is_its_own):
        return False
    return not any(
        bench.context.tree.parsed(path, _may_bring_pip, MAX_LOCK_BYTES) for path in (listing, command.place.file)
    )


def _may_bring_pip(text: str, path: str) -> bool:
    return bool(_MAY_BRING_PIP.search(text))


def _uv_sync(bench: Workbench, command: Word, arguments: Arguments) -> Iterator[Step]:
    groups, path = _chosen(arguments, "--group"), _in_project(bench, arguments, "uv.lock")
    if gap := _unknown_choice(command, arguments):
        yield gap
        return
    if not bench.has_had(s.NewEnvironment):
        yield s.NewEnvironment()
    bench.is_without_pip = _makes_one_without_pip(
        bench, command, path or _in_project(bench, arguments, "pyproject.toml")
    )
    if path is None:
        yield from _from_manifest(bench, command, arguments, groups)
        return
    lock = UvLock(bench.context, path)
    extras = lock.extras if arguments.has("--all-extras") else _chosen(arguments, "--extra")
    step = lock.step(extras, groups if arguments.has("--no-dev") else [*groups, "dev"])
    left_out = _chosen(arguments, "--no-install-package")
    yield replace(step, packages=tuple(each for each in step.packages if each.package.name not in left_out))


def poetry(bench: Workbench, command: Word, words: Sequence[Word]) -> Iterator[Step]:
    arguments = Arguments.of(words, ("-E", "--extras", "--with", "--without", "--only", "-C", "-P", "--directory"))
    if arguments.verbs[:1] not in (("install",), ("sync",)) or arguments.has("--only-root"):
        return
    path = _in_project(bench, arguments, "poetry.lock")
    if gap := _unknown_choice(command, arguments):
        yield gap
    elif path and not arguments.has("--all-extras"):
        yield poetry_step(bench.context, path, _chosen(arguments, "-E", "--extras"))
    else:
        yield from _from_manifest(bench, command, arguments, _chosen(arguments, "--with", "--only"))


def pixi(bench: Workbench, command: Word, words: Sequence[Word]) -> Iterator[Step]:
    arguments = Arguments.of(words, ("-e", "--environment", "--manifest-path"))
    if arguments.verbs[:1] != ("install",):
        return
    path, name = bench.find("pixi.lock"), arguments.last("-e", "--environment")
    environment, manifest = name.text if name else "default", bench.find("pixi.toml")
    if step := path and pixi_environments(bench.context, path).get(environment):
        yield step
    elif not path and manifest and environment in PixiManifest(bench.context, manifest).environments:
        yield from PixiManifest(bench.context, manifest).steps(environment)
    else:
        yield s.Unfollowed("pixi's environment", "no lock file or pixi.toml here lists it", command.place)


def conda_lock(bench: Workbench, command: Word, words: Sequence[Word]) -> Iterator[Step]:
    arguments = Arguments.of(words, _CONDA_VALUES)
    if arguments.verbs[:1] == ("install",):
        yield from _conda_file(bench, next(iter(arguments.operands[1:]), command.saying("conda-lock.yml")), ())


def conda(bench: Workbench, command: Word, words: Sequence[Word]) -> Iterator[Step]:
    arguments = Arguments.of(words, _CONDA_VALUES)
    is_env = arguments.verbs[:1] == ("env",)
    verb, *operands = arguments.operands[is_env:] or [command]
    if verb.text == "config" and len(operands) == 2 and operands[0].text == "channels":
        bench.channels.insert(len(bench.channels) if arguments.has("--append") else 0, operands[1].text)
    elif verb.text in ("remove", "uninstall"):
        yield s.Uninstall(tuple(bench.context.catalog.from_conda(word.text) for word in operands))
    elif verb.text in ("create", "install") or (is_env and verb.text == "update"):
        if verb.text == "create" and not arguments.has("--clone"):
            yield s.NewEnvironment()
        named = [word.text for word in arguments.values("-c", "--channel")]
        channels = (*named, *bench.channels, *(["conda-forge"] if "mamba" in command.text else []))
        files = arguments.values("-f", "--file") or ([command.saying("environment.yml")] if is_env else [])
        for file in files:
            yield from _conda_file(bench, file, channels, by_conda="mamba" not in command.text)
        if operands and not is_env:
            yield s.CondaInstall(command.place, tuple(operands), channels, _sees_driver(bench))


def _sees_driver(bench: Workbench) -> bool:
    return not bench.is_image or bool(bench.value("CONDA_OVERRIDE_CUDA"))


def _conda_file(bench: Workbench, name: Word, channels: tuple[str, ...], by_conda: bool = True) -> Iterator[Step]:
    context, path = bench.context, bench.find(name.text)
    if path is None or not context.tree.is_file(path):
        yield from (s.Unfollowed(name.shown, NOT_THERE, name.place, "replaces"), s.Unseen("cuda"))
    elif re.search(r"lock\.ya?ml$", path):
        yield conda_lock_step(context, path)
    elif path.endswith((".yml", ".yaml")):
        steps = environment_steps(context, path, _sees_driver(bench), by_conda)
        yield from compile_commands.with_what_pip_compiles(bench, steps)
    else:
        context.followed.add(path)
        specs = tuple(logical_lines(context.tree.text(path), path))
        yield s.CondaInstall(name.place, specs, channels, _sees_driver(bench))


def system_packages(bench: Workbench, command: Word, words: Sequence[Word]) -> Iterator[Step]:
    arguments = Arguments.of(words, ("-o", "-t", "-c"))
    if arguments.verbs[:1] == ("install",):
        yield s.SystemPackages(tuple(arguments.operands[1:]))
