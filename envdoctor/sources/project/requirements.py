"""Requirements files, and the arguments of `pip install`, which say the same things."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from envdoctor.files import InputError
from envdoctor.model.location import Location
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.versions import normalise
from envdoctor.sources.project import pyproject
from envdoctor.sources.project.setup_script import declared_in
from envdoctor.sources.project.steps import Index, Line, PipInstall, Setup, Step, Unfollowed
from envdoctor.sources.project.tree import MAX_INCLUDE_DEPTH, Context, Tree, folder_of, repository_name, tidy
from envdoctor.sources.project.words import UNKNOWN, Word
from envdoctor.sources.sole_index import ONLY_THERE

Finder = Callable[[str], str | None]  # from a path as a command has it, to the project's file
_OPTION = re.compile(r"(--[\w-]+|-[a-zA-Z])[= ]?\s*(.*)", re.S)
_LOCAL = re.compile(r"(?:file:(?://)?)?((?:[.~/\\\0]|[A-Za-z]:[/\\]|[\w.-]+[/\\])[^\[;]*)(?:\[([\w, .-]*)\])?\s*(;.*)?")
_FROM_GIT = re.compile(r"(?:[\w.-]+(?:\[([\w, .-]*)\])? *@ *)?git\+(\w+://(?:git@)?[^\s@#;]+)")  # with no revision
_PLAIN = re.compile(r"[A-Za-z][\w.-]*([<>=~]=\d+(\.\d+)*)?")
_NO_NAMED_PACKAGE = re.compile(r"^[-.]|[/\\@\0]|\.(whl|zip|gz)\b")
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
NOT_THERE = "it is not in the project as the install would find it, or a command edits it first"
NO_SUCH_FOLDER = "that folder is not in the project"
_NOT_RUN = "its setup.py works that out as a program, and none is run"
_NOT_FETCHED = "that folder is empty, and pip stops there; `git submodule update --init --recursive` may fill it"
_INDEXES = (*ONLY_THERE, "--index", "--extra-index-url")
_TRAILING_OPTION = re.compile(r"\s(?=(?:-[if]|--(?:extra-)?index-url|--find-links)[= ])")


def logical_lines(text: str, file: str) -> Iterator[Word]:
    pieces: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        goes_on = line.endswith("\\") and not line.lstrip().startswith("#")
        pieces.append(line[:-1] if goes_on else line)
        if not goes_on:
            if spec := re.sub(r"(^|\s)#.*", "", "".join(pieces)).strip():
                yield Word(re.sub(r"\$\{\w+\}", UNKNOWN, spec), Location(file, number - len(pieces) + 1))
            pieces = []


def _is_unreadable(text: str) -> bool:
    """Most lines are too plain to need the parser."""
    return not (_PLAIN.fullmatch(text) or _NO_NAMED_PACKAGE.search(text) or Requirement.parse_or_none(text))


def _why_unread(tree: Tree, folder: str | None) -> str:
    if folder is None:
        return NO_SUCH_FOLDER
    return _NOT_FETCHED if tree.is_empty(folder) else _NOT_RUN


def beside(context: Context, file: str) -> Finder:
    def find(name: str) -> str | None:
        path = tidy(folder_of(file), name.replace("\\", "/"))
        return path if context.tree.is_file(path) or context.tree.is_folder(path) else None

    return find


@dataclass
class Gathering:
    """Collects one install from lines, wherever they come from."""

    context: Context
    install: PipInstall
    find: Finder  # pip looks for folders from where it is run, and for included files beside their includer
    gaps: list[Unfollowed] = field(default_factory=list)
    _open: list[str] = field(default_factory=list)
    _done: set[tuple[str, bool]] = field(default_factory=set)

    @property
    def steps(self) -> list[Step]:
        return [self.install, *self.gaps]

    def add(self, line: Word, find: Finder | None = None, is_constraint: bool = False) -> None:
        self.context.spend(line.place.file)
        option = _OPTION.fullmatch(line.text)
        if option is None:
            self._add_requirement(line, is_constraint)
            return
        name, (value, *others) = option[1], _TRAILING_OPTION.split(option[2], MAX_INCLUDE_DEPTH)
        argument = line.saying(value.strip().strip("\"'"))
        if name in ("-r", "--requirement", "--requirements", "-c", "--constraint", "--constraints"):
            self._include(argument, find or self.find, is_constraint or name.startswith(("-c", "--c")))
        elif name in ("-e", "--editable"):
            is_folder = re.fullmatch(r"[\w.-]+(\[.*\])?", argument.text)
            self._add_requirement(
                argument.saying(f"./{argument.text}") if is_folder and argument.text[0] != "." else argument,
                is_constraint,
            )
        elif name in (*_INDEXES, "-f", "--find-links"):
            self.add_index(name, argument)
        for other in others:
            self.add(line.saying(other))

    def add_index(self, option: str, address: Word) -> None:
        is_page = option not in _INDEXES
        comes_first = not is_page and (option != "--extra-index-url" or self.install.installer == "uv")
        self.install.indexes.append(Index(address, comes_first, is_page, option in ONLY_THERE))

    def _add_requirement(self, line: Word, is_constraint: bool) -> None:
        local = None if re.search(r"\.whl\b", line.text) else _LOCAL.fullmatch(line.text)
        if local and not is_constraint and not re.fullmatch(r"\0+", line.text):
            self._add_project(
                line, local[1].strip(), self.find(local[1].strip()), re.findall(r"[\w.-]+", local[2] or "")
            )
            return
        own = _FROM_GIT.fullmatch(line.text)
        if own and not is_constraint and repository_name(own[2]).lower() in self.context.tree.names:
            self.context.is_cloned = True
            self._add_project(line, ".", self.context.tree.root, re.findall(r"[\w.-]+", own[1] or ""))
            return
        if not is_constraint and "@" not in line.text and name_of(line.text) == self.context.own_name:
            why = "that is the project's published release; `check` on its manifest judges this one"
            self.gaps.append(Unfollowed(f"what {line.shown} asks for", why, line.place, may_bring_libraries=True))
        (self.install.constraints if is_constraint else self.install.lines).append(Line(line))
        if re.search(r"\bgit\+|\.(zip|tar\.gz)\b", line.text):
            self.install.projects.append((line, None))

    def _add_project(self, line: Word, name: str, folder: str | None, extras: list[str]) -> None:
        # An image is often given the manifest alone, before the rest.
        manifest = tidy(folder, "pyproject.toml") if folder else self.find(tidy(name, "pyproject.toml"))
        self.install.projects.append((line, folder))
        if not self.install.with_dependencies:
            return
        if manifest and self.context.tree.is_file(manifest):
            project = pyproject.Manifest(self.context, manifest)
            if project.is_declared:
                self.context.followed.add(manifest)
                self.install.pythons[manifest] = project.pythons
                project.gather(self, extras, with_sources=self.install.installer != "pip")
                return
        script = None if folder else self.find(tidy(name, "setup.py"))
        folder = folder_of(script) if script else folder
        if not (folder and self.add_setup_files(folder, extras, line.place)):
            why = _why_unread(self.context.tree, folder)
            self.gaps.append(
                Unfollowed(f"what {'the project' if name in ('.', './') else line.shown} asks for", why, line.place)
            )

    def add_setup_files(self, folder: str, extras: Collection[str], place: Location) -> bool:
        """Returns whether they could be read."""
        declared = declared_in(self.context, folder)
        if declared is None:
            return False
        chosen = [declared.extras.get(normalise(extra)) for extra in extras]
        lines = [*declared.lines, *(word for words in chosen for word in words or ())]
        self.context.spend(place.file, len(lines))
        self.install.lines += map(Line, lines)
        for path in (path for path in declared.files if path not in self._open):
            self.add_file(path)
        if not declared.is_whole or None in chosen:
            self.gaps.append(Unfollowed(f"the rest of what {tidy(folder, 'setup.py')} asks for", _NOT_RUN, place))
        return True

    def _include(self, name: Word, find: Finder, is_constraint: bool) -> None:
        path = None if "://" in name.text else find(name.text.removeprefix("file:"))
        if path and self.context.tree.is_file(path):
            self.add_file(path, is_constraint)
            return
        why = "nothing is fetched" if "://" in name.text else NOT_THERE
        self.gaps.append(Unfollowed(name.shown, why, name.place, "no" if is_constraint else "replaces"))

    def add_file(self, path: str, is_constraint: bool = False) -> None:
        if path in self._open:
            raise InputError(f"{' includes '.join([*self._open[self._open.index(path) :], path])}: that is a cycle")
        if len(self._open) >= MAX_INCLUDE_DEPTH:
            raise InputError(f"{path} is included more deeply than the limit of {MAX_INCLUDE_DEPTH}")
        if (path, is_constraint) in self._done:
            return
        self._done.add((path, is_constraint))
        self.context.followed.add(path)
        self._open.append(path)
        if path.endswith("pyproject.toml"):  # uv takes one for a requirements file
            pyproject.Manifest(self.context, path).gather(self, (), with_sources=True)
        else:
            for line in logical_lines(self.context.tree.text(path), path):
                self.add(line, beside(self.context, path), is_constraint)
                if _is_unreadable(line.text):
                    self.gaps.append(
                        Unfollowed(line.shown, "it is no requirement, and pip stops there", line.place, "replaces")
                    )
        self._open.pop()


def read_requirements(context: Context, path: str) -> list[Setup]:
    def find(name: str) -> str | None:
        places = (tidy(folder, name) for folder in context.tree.upwards(folder_of(path)))
        folders = [place for place in places if context.tree.is_folder(place)]
        projects = (each for each in folders if any(context.tree.is_file(tidy(each, file)) for file in _MANIFESTS))
        return next(projects, next(iter(folders), None))

    gathering = Gathering(context, PipInstall(Location(path, 1)), find)
    gathering.add_file(path)
    lines = [line.spec.text for line in gathering.install.lines]
    if lines and not any("/" in line or UNKNOWN in line or Requirement.parse_or_none(line) for line in lines):
        raise InputError(f"cannot judge {path}: it holds no requirement, and is no other file that `check` reads")
    return [Setup(path, tuple(gathering.steps))]


def read_setup(context: Context, path: str) -> list[Setup]:
    """Without the extras that it works out as a program."""
    folder, start, setups = folder_of(path), Location(path, 1), []
    declared = declared_in(context, folder)
    for extra in ("", *[*(declared.extras if declared else ())][: pyproject.MAX_VARIANTS]):
        gathering = Gathering(context, PipInstall(start), beside(context, path))
        if not gathering.add_setup_files(folder, [extra] if extra else [], start):
            gathering.gaps.append(Unfollowed("its dependencies", _NOT_RUN, start))
        setups.append(Setup(path, tuple(gathering.steps), extra and f"extra {extra}", bool(extra)))
    return setups
