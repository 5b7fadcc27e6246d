"""A Dockerfile's stages as steps: the base image, what RUN installs, and what comes from other stages."""

from __future__ import annotations

import fnmatch
import os
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from envdoctor.disk import LOCAL_DISK
from envdoctor.files import InputError
from envdoctor.model.location import Location
from envdoctor.sources.project import steps as s
from envdoctor.sources.project.docker_syntax import Instruction, instructions
from envdoctor.sources.project.images import image_named
from envdoctor.sources.project.shell import Shell, system_variables
from envdoctor.sources.project.shell_syntax import Chain, Simple, parse_shell
from envdoctor.sources.project.tree import Context, folder_of, tidy
from envdoctor.sources.project.words import UNKNOWN, Word, expanded
from envdoctor.sources.project.workbench import Copy, Workbench

MAX_STAGES = 200
_SYNCS_AT_START = re.compile(r"""[\s\["]*uv[\s",]+run\b""")
_IN_EVERY_IMAGE = re.compile(r"/(root|home|tmp|opt|srv|mnt|etc|var(/tmp)?|usr(/src|/local(/src|/bin)?)?)")
_HOLDS_PACKAGES = re.compile(
    r"venv|conda|mamba|-packages|\.local|\.pixi|/envs?\b|/lib/python|^/(usr(/local)?|opt|install)?/?$"
)


@dataclass
class Stage:
    name: str
    bench: Workbench
    settings: dict[str, Word] = field(default_factory=dict)  # by ENV, which outlasts the build


@dataclass
class Build:
    context: Context
    path: str
    folders: list[str]  # those that may be the build's context
    arguments: Mapping[str, Word] = field(default_factory=dict)
    stages: list[Stage] = field(default_factory=list)
    _globals: dict[str, Word] = field(default_factory=dict)

    def run(self, target: str | None = None) -> Stage:
        """The stage that becomes the image."""
        self.context.followed.add(self.path)
        processor = "arm64" if self.context.platform == "linux-aarch64" else "amd64"
        given = {"TARGETARCH": processor, "TARGETOS": "linux", "TARGETPLATFORM": f"linux/{processor}"}
        self._globals = {name: Word(value, Location(self.path, 1)) for name, value in given.items()}
        for instruction in instructions(self.context.tree.text(self.path), self.path):
            self.context.spend(self.path)
            if instruction.name == "FROM":
                self._begin(instruction)
            elif self.stages:
                self._carry_out(instruction, self.stages[-1])
            elif instruction.name == "ARG":
                self._globals.update(self._declared(instruction, self._globals))
        if not self.stages:
            raise InputError(f"{self.path} has no FROM line, so it is not a Dockerfile")
        stage = self._stage(target) if target else self.stages[-1]
        if stage is None:
            raise InputError(f"{self.path} has no stage named {target}")
        return stage

    def _stage(self, name: str) -> Stage | None:
        by_number = self.stages[int(name) : int(name) + 1] if re.fullmatch(r"\d{1,4}", name) else []
        return next((stage for stage in self.stages if stage.name == name.lower()), next(iter(by_number), None))

    def _begin(self, instruction: Instruction) -> None:
        if len(self.stages) >= MAX_STAGES:
            raise InputError(f"{self.path} has more stages than the limit of {MAX_STAGES}")
        raw, *rest = instruction.words or [Word("", instruction.place)]
        reference = expanded(raw, self._globals)
        bench = Workbench(self.context, "/", copies=[], variables=system_variables(self.context, instruction.place))
        stage = Stage(rest[1].text.lower() if len(rest) > 1 else "", bench)
        if reference.text and (parent := self._stage(reference.text)):
            earlier = parent.bench
            stage.settings, bench.folder, bench.variables = (
                dict(parent.settings),
                earlier.folder,
                dict(earlier.variables),
            )
            bench.steps, bench.copies, bench.rewritten = (
                [*earlier.steps],
                [*(earlier.copies or ())],
                {*earlier.rewritten},
            )
            bench.indexes, bench.channels = [*earlier.indexes], [*earlier.channels]
        else:
            bench.steps.append(s.BaseImage(reference))
            image = image_named(reference.text, self.context.matrix)
            if image and image.cuda and image.form.checks_driver:
                bench.variables["CUDA_VERSION"] = reference.saying(image.cuda)
        self.stages.append(stage)

    def _declared(self, instruction: Instruction, variables: Mapping[str, Word]) -> dict[str, Word]:
        declared = {}
        for raw in instruction.words:
            name, equals, default = raw.text.partition("=")
            own = expanded(raw.saying(default), variables) if equals else self._globals.get(name, raw.saying(""))
            declared[name] = self.arguments.get(name, own)
        return declared

    def _carry_out(self, instruction: Instruction, stage: Stage) -> None:
        bench = stage.bench
        if instruction.name == "ARG":
            declared = self._declared(instruction, bench.variables)
            bench.variables.update((name, value) for name, value in declared.items() if name not in stage.settings)
        elif instruction.name == "ENV":
            settings = _settings(instruction, bench.variables)
            stage.settings.update(settings)
            bench.variables.update(settings)
        elif instruction.name == "WORKDIR":
            bench.enter(expanded(Word(instruction.arguments.text.strip(), instruction.place), bench.variables).text)
        elif instruction.name in ("COPY", "ADD") and not instruction.documents:
            words = [expanded(raw, bench.variables) for raw in instruction.listed or instruction.words]
            self._copy(bench, words, self._value(instruction.flag("from"), instruction, bench))
        elif instruction.name == "RUN" or (
            instruction.name in ("CMD", "ENTRYPOINT") and _SYNCS_AT_START.match(instruction.arguments.text)
        ):
            self._run(instruction, bench)

    def _value(self, text: str | None, instruction: Instruction, bench: Workbench) -> str:
        return expanded(Word(text or "", instruction.place), bench.variables).text

    def _copy(self, bench: Workbench, words: list[Word], origin: str) -> None:
        if len(words) < 2:
            return
        *sources, destination = (word.text for word in words)
        if any(re.search(r"cuda|cudnn", text, re.I) for text in (origin, *sources)):
            bench.steps.append(s.Unseen("cuda"))
        if not origin:
            for source in sources:
                self._copy_files(bench, source, destination, is_folder=len(sources) > 1)
        elif stage := self._stage(origin):
            self._copy_from_stage(bench, stage.bench, sources, destination)

    def _copy_from_stage(self, bench: Workbench, other: Workbench, sources: list[str], destination: str) -> None:
        own_folder = other.folder + "/" if any(isinstance(step, s.NewEnvironment) for step in other.steps) else ""
        has_packages = any(
            _HOLDS_PACKAGES.search(each) or own_folder.startswith(each.rstrip("/") + "/") for each in sources
        )
        self.context.spend(self.path, len(other.steps))
        bench.steps.append(s.FromStage(tuple(other.steps), has_packages))
        for source in sources:
            if (outside := other.find(posixpath.join("/", source))) and bench.copies is not None:
                bench.copies.append(self._placed(bench, outside, destination, is_folder=len(sources) > 1))

    def _copy_files(self, bench: Workbench, source: str, destination: str, is_folder: bool) -> None:
        assert bench.copies is not None
        for folder in self.folders if UNKNOWN not in source else ():
            parent, pattern = os.path.split(path := tidy(folder, source.lstrip("/")))
            names = fnmatch.filter(LOCAL_DISK.entries(parent or "."), pattern) if "*" in pattern else []
            paths = [tidy(parent, name) for name in names] or ([path] if LOCAL_DISK.exists(path) else [])
            bench.copies += reversed(
                [self._placed(bench, each, destination, is_folder or len(paths) > 1) for each in paths]
            )
            if paths and source.strip("./"):  # every folder has a ".", so that tells nothing of which is the context
                return

    def _placed(self, bench: Workbench, outside: str, destination: str, is_folder: bool) -> Copy:
        inside = bench.path(destination)
        is_folder = is_folder or destination.endswith(("/", ".")) or inside == bench.folder
        is_folder = is_folder or bool(_IN_EVERY_IMAGE.fullmatch(inside))
        is_put_inside = is_folder and self.context.tree.is_file(outside)
        return Copy(posixpath.join(inside, os.path.basename(outside)) if is_put_inside else inside, outside)

    def _run(self, instruction: Instruction, bench: Workbench) -> None:
        for flag in (flag.partition("=")[2] for flag in instruction.flags if flag.startswith("--mount=")):
            pairs = (part.partition("=") for part in self._value(flag, instruction, bench).split(","))
            keys = {key: value for key, _, value in pairs}
            target = keys.get("target") or keys.get("dst") or keys.get("destination")
            if target and keys.get("type", "bind") == "bind":
                words = [
                    Word(text, instruction.place) for text in (keys.get("source") or keys.get("src") or ".", target)
                ]
                self._copy(bench, words, keys.get("from", ""))
        arguments, listed = instruction.arguments, instruction.listed
        if instruction.documents and re.fullmatch(
            r"\s*((\S*/)?(ba)?sh( -\w+)*\s+)?<<\S+(\s+(\S*/)?(ba)?sh)?\s*", arguments.text
        ):
            arguments = instruction.documents[0]
        quoted = [word.saying("'" + word.text.replace("'", "'\\''") + "'") for word in listed or ()]
        with bench.own_shell():
            Shell(bench).run(
                [Chain([("", Simple(quoted))])] if listed else parse_shell(arguments.text, arguments.place_of)
            )


def _settings(instruction: Instruction, variables: Mapping[str, Word]) -> dict[str, Word]:
    words = instruction.words
    if words and "=" not in words[0].text:
        value = instruction.arguments.text.strip()[len(words[0].text) :].strip()
        return {words[0].text: expanded(words[0].saying(value), variables)}
    pairs = ((raw.text.partition("="), raw) for raw in words)
    return {name.strip("\"'"): expanded(raw.saying(value), variables) for (name, _, value), raw in pairs}


def read_dockerfile(context: Context, path: str) -> list[s.Setup]:
    stage = Build(context, path, context.tree.upwards(folder_of(path))).run()
    access = s.Access(variables=stage.settings)
    return [s.Setup(path, tuple(stage.bench.steps), platform=context.platform, access=access)]


def removes_compat(text: str) -> bool:
    """Whether some step takes the forward-compatibility libcuda out of the image."""
    return bool(re.search(r"\b(rm|remove|purge) [^\n#]{0,100}cuda[-/\d.]{1,8}compat", text))
