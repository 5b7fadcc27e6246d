"""Where a script's commands take effect: its variables, its folder, the files it can see, and the steps so far."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from envdoctor.model.location import Location
from envdoctor.model.requirement import name_of
from envdoctor.model.roles import Role
from envdoctor.sources.project import steps as s
from envdoctor.sources.project.steps import Step
from envdoctor.sources.project.tree import Context, repository_name, tidy
from envdoctor.sources.project.wheels import wheel_in
from envdoctor.sources.project.words import UNKNOWN, Word

_MOST_COPIES_SEARCHED = 200


@dataclass(frozen=True)
class Copy:
    """A file or a folder of the project, at its path in an image."""

    inside: str
    outside: str


def _likely_python(step: s.PipInstall | s.CondaInstall) -> Iterator[Step]:
    """Scripts often make their environment only if it is not there yet."""
    for spec in step.specs if isinstance(step, s.CondaInstall) else ():
        if found := re.match(r"python==?(3\.\d+)", spec.text):
            yield s.UsePython(spec.saying(found[1]), is_certain=False)


@dataclass
class Workbench:
    context: Context
    folder: str = "."
    bases: list[str] = field(default_factory=list)  # of a script: the folders that it may be run from
    copies: list[Copy] | None = None  # of an image
    variables: dict[str, Word] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    rewritten: set[str] = field(default_factory=set)  # files that a command has changed
    indexes: list[s.Index] = field(default_factory=list)  # from `pip config`
    channels: list[str] = field(default_factory=list)  # from `conda config`
    scripts: list[str] = field(default_factory=list)  # those that are running
    is_without_pip: bool = False  # the environment that was made last, as uv makes them
    doubt: Location | None = None  # a branch that may or may not be taken
    _kinds_seen: set[type] = field(default_factory=set)
    _steps_seen: int = 0

    @property
    def is_image(self) -> bool:
        return self.copies is not None

    def has_had(self, *kinds: type) -> bool:
        """A step of one of these kinds. Each is looked at once, since every command may ask."""
        self._kinds_seen.update(map(type, self.steps[self._steps_seen :]))
        self._steps_seen = len(self.steps)
        return not self._kinds_seen.isdisjoint(kinds)

    def value(self, name: str | None) -> str:
        word = self.variables.get(name or "")
        return word.text if word else ""

    def set(self, name: str, value: Word) -> None:
        self.variables[name] = value.saying(UNKNOWN) if self.doubt and value.text != self.value(name) else value

    def path(self, name: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, re.sub("^~", "/root", name.replace("\\", "/"))))

    def enter(self, name: str) -> None:
        self.folder = UNKNOWN if self.doubt else self.path(name)

    def find(self, name: str) -> str | None:
        """The project's own file or folder that a command's argument means."""
        tree = self.context.tree
        found = next((p for p in self._candidates(self.path(name)) if tree.is_file(p) or tree.is_folder(p)), None)
        return None if found in self.rewritten else found

    def _candidates(self, path: str) -> Iterator[str]:
        if self.copies is None:
            # Scripts find their own folder in many ways, which all end in a variable before a path.
            known = re.sub(f"^.*{UNKNOWN}(/|$)", "", path)
            return (tidy(base, known) for base in self.bases if not known.startswith("/"))
        copies = reversed(self.copies[-_MOST_COPIES_SEARCHED:])
        holders = (copy for copy in copies if (path + "/").startswith(copy.inside.rstrip("/") + "/"))
        return (tidy(copy.outside, path[len(copy.inside) :].lstrip("/")) for copy in holders)

    def clone(self, operands: list[str]) -> None:
        """An image often fetches its own project, where it could have copied it."""
        name = repository_name(operands[0]) if operands else ""
        if self.copies is not None and name and name.lower() in self.context.tree.names:
            self.copies.append(Copy(self.path(next(iter(operands[1:]), name)), self.context.tree.root))
            self.context.is_cloned = True

    def rewrite(self, name: str) -> None:
        if path := self.find(name):
            self.rewritten.add(path)

    @contextmanager
    def doubting(self, place: Location | None) -> Iterator[None]:
        before, self.doubt = self.doubt, self.doubt or place
        try:
            yield
        finally:
            self.doubt = before

    @contextmanager
    def own_shell(self) -> Iterator[None]:
        variables, folder = dict(self.variables), self.folder
        self.context.spend(next(iter(self.scripts), "the file"), len(variables) // 100)
        try:
            yield
        finally:
            self.variables, self.folder = variables, folder

    def add(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.is_without_pip &= not isinstance(step, s.NewEnvironment)
            self.steps += self._in_doubt(step, self.doubt) if self.doubt else [step]

    def _in_doubt(self, step: Step, branch: Location) -> list[Step]:
        why = f"whether it runs depends on {branch}"
        if isinstance(step, s.PipInstall | s.CondaInstall):
            specs = step.specs if isinstance(step, s.CondaInstall) else [line.spec for line in step.lines]
            names = self.frameworks_in(specs)
            gaps = [s.Unfollowed(f"the install of {', '.join(names)}", why, step.place, "yes")] if names else []
            brings_cuda = any(re.match(r"(\S*::)?(nvidia-)?cud", spec.text) for spec in specs)
            return [*_likely_python(step), *gaps, *([s.Unseen("cuda")] if brings_cuda else [])]
        if isinstance(step, s.Locked):
            return [s.Unfollowed(f"the install from {step.place.file}", why, branch, "yes")]
        if isinstance(step, s.SystemPackages):
            return [s.Unseen("compiler"), *(s.Unseen("cuda") for name in step.names if "cud" in name.text)]
        if isinstance(step, s.Compile | s.UsePython):
            return [replace(step, is_certain=False)]
        return [step]

    def frameworks_in(self, specs: Iterable[Word]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._framework_in, specs))))

    def _framework_in(self, spec: Word) -> str | None:
        wheel = wheel_in(spec.text)
        profile = self.context.catalog.identify(name_of(wheel[1] if wheel else spec.text))
        return profile.name if profile and profile.role in (Role.FRAMEWORK, Role.COMPANION) else None
