"""A lock file is its tool's to write, so a change to one is given as that tool's commands."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from envdoctor.files import InputError
from envdoctor.installers import installer_for, shells
from envdoctor.installers.projects import ProjectInstaller
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import is_nvidias
from envdoctor.matrix.package_rows import Build, Trait
from envdoctor.model.findings import Change, Remedy
from envdoctor.model.project import Project
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import BY_ADDRESS, Environment, Package, Snapshot
from envdoctor.model.versions import cuda_tag
from envdoctor.projects.followers import made_for
from envdoctor.projects.judging import Judged
from envdoctor.projects.own_pins import asked_by
from envdoctor.rules.case import Case
from envdoctor.rules.known_bugs import known_bugs
from envdoctor.sources.project.steps import Locked
from envdoctor.sources.project.tree import folder_of

_AGAIN = {"conda-lock": ("conda-lock", "lock", "--lockfile"), "pylock": ("pip", "lock", "-r", "requirements.txt", "-o")}


def _project(lock: Locked, specs: Iterable[str], facts: Snapshot) -> Project:
    from envdoctor.sources.machine.host import Host
    from envdoctor.sources.machine.manifests import read_project
    from envdoctor.sources.machine.project_environments import ProjectEnvironment

    folder, platform = folder_of(lock.place.file), facts.platform or "linux-64"
    names = {*map(name_of, specs), *(package.name for package in facts.packages)}
    maker = ProjectEnvironment("", folder, lock.tool)
    return read_project(Host(), maker, Environment(prefix="default"), names, (), platform)


def _whole(change: Change, project: Project, facts: Snapshot, matrix: Matrix) -> tuple[Change, list[str]]:
    """With the followers' releases, and apart from it those that the framework's index lacks.

    An index of the whole project hides the default one, so there the new one is named.
    """
    catalog, pin = matrix.catalog, next(filter(None, map(Requirement.parse_or_none, change.install)), None)
    framework = catalog.identify(pin.name) if pin and change.kind == "pip" else None
    if not (pin and framework and framework.role is Role.FRAMEWORK and framework.has_variants):
        return change, []
    build, locked = catalog.resolve(pin, InstallTarget(facts.platform)), facts.package(framework.name)
    if not (isinstance(build, Build) and locked):
        return change, []
    is_hidden = "+" in (locked.version or "") and not any(line.source for line in project.declarations(pin.name))
    index = change.index or (f"{framework.shipped.index}{cuda_tag(build.cuda)}" if is_hidden else None)
    followers = (each for each in catalog.profiles_of(facts.packages) if each.identity.built_on == framework.name)
    pins, from_default = list(change.install), list[str]()
    for follower in followers:
        for each in made_for(pin, build.cuda, follower, catalog):
            is_there = not index or follower.trait(Trait.ON_FRAMEWORKS_INDEX, each.exact)
            (pins if is_there else from_default).append(each.name + each.specifier)
    from_default += _untied_followers(replace(locked, version=pin.exact), facts, matrix)
    return replace(change, install=tuple(dict.fromkeys(pins)), index=index), from_default


def _untied_followers(new: Package, facts: Snapshot, matrix: Matrix) -> Iterator[str]:
    """The lock would keep these, as they declare no framework, and they would fail beside the new one."""
    packages = tuple(new if each.name == new.name else each for each in facts.packages)
    for finding in known_bugs.check(Case(replace(facts, packages=packages), matrix)):
        change = finding.remedies[0].change
        if change and finding.severity == "error" and finding.evidence[0].what == new.name:
            yield from change.install


def _held_by_an_address(change: Change, facts: Snapshot) -> str | None:
    """The tool's commands would edit the manifest, and then find no solution."""
    for pin in filter(None, map(Requirement.parse_or_none, change.install)):
        for package in (each for each in facts.packages if BY_ADDRESS in each.notes):
            cap = package.requires.get(pin.name)
            if cap and pin.exact and not Requirement(pin.name, cap).accepts(pin.exact):
                return f"the manifest names another wheel of {package.name}: this one asks for {pin.name}{cap}"
    return None


def only_locks_again(remedy: Remedy) -> bool:
    """The change to the manifest is left to the user."""
    return len(remedy.commands) == 1 and remedy.commands[0].split()[1:] == ["lock"]


def by_its_tool(remedy: Remedy, lock: Locked, judged: Judged, matrix: Matrix) -> Remedy:
    facts, (kind, _, extra) = judged.report.facts, judged.setup.variant.partition(" ")
    change, shell = remedy.change, shells.shell_of(facts)
    assert change is not None
    wanted = " ".join(filter(None, (*change.install, change.index and f"from {change.index}")))
    if lock.tool in _AGAIN:
        summary = f"{remedy.summary}: ask for {wanted} in the file that was locked, and lock it again"
        return Remedy(summary, commands=(shells.join([*_AGAIN[lock.tool], lock.place.file], shell),))
    if why := _held_by_an_address(change, facts):
        return Remedy(f"{remedy.summary} ({wanted}), once {why}")
    asks = asked_by(map(Requirement.parse, change.install), facts.python_version, matrix)
    asked = {name: ask for name, ask in asks.items() if ask.exact}
    try:
        project = _project(lock, (*change.install, *change.remove, *asked), facts)
    except InputError as error:
        return Remedy(f"{remedy.summary} ({wanted}). {error}")
    if any(profile.has_variants for pin in change.install if (profile := matrix.catalog.identify(name_of(pin)))):
        # The earlier build's libraries leave the lock with it.
        to_remove = (name for name in change.remove if not is_nvidias(name) or project.declarations(name))
        change = replace(change, remove=tuple(to_remove))
    brought = tuple(name for name in change.remove if not project.declarations(name))
    project = replace(project, brought=brought, extra=extra if kind == "extra" and lock.tool == "uv" else None)
    change, from_default = _whole(change, project, facts, matrix)
    if change.index:
        remedy = replace(remedy, summary=remedy.summary.replace("from the default index, ", ""))
    change = replace(
        change,
        install=(*change.install, *(name + pin.specifier for name, pin in asked.items() if project.declarations(name))),
    )
    environment = Environment(project=project)
    installer = installer_for(change, environment)
    assert isinstance(installer, ProjectInstaller)
    if why := installer.obstacle(change):
        return Remedy(
            f"{remedy.summary}{f' ({wanted})' if wanted else ''}. {why}, and lock it again",
            commands=(f"{lock.tool} lock",),
        )
    summary = (
        f"{remedy.summary}. These commands are for this system, and no solver has tried them: commit the manifest first"
    )
    if limits := installer.python_limits(change):
        summary += f". It has builds only where {' and '.join(limits)}, so narrow the project's own range too"
    had_a_source = any(line.source for pin in change.install for line in project.declarations(name_of(pin)))
    if lock.tool == "uv" and had_a_source and not change.index:
        summary += ". They drop its source, so Windows then gets the default index's build, which may be for the CPU"
    commands = installer.lock_commands(change, environment)
    if any(command[1:2] == ["-c"] for command in commands):
        summary += ". The `python -c` line only appends its last words to the manifest, one to a line"
    if from_default and lock.tool == "uv":  # it solves only at the end, so they may move first
        commands[:0] = installer.lock_commands(Change("pip", tuple(from_default)), environment)[:-1]
    elif from_default:
        summary += f", and ask in it for {' and '.join(from_default)}"
    return Remedy(summary, commands=tuple(shells.chain(commands, shell)))
