"""Carrying a setup's steps out on paper."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import UNLISTED
from envdoctor.matrix.rows import Dependencies
from envdoctor.model import arch
from envdoctor.model.containers import Compilation
from envdoctor.model.location import Location
from envdoctor.model.provenance import Place
from envdoctor.model.requirement import InstallTarget
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Library
from envdoctor.model.versions import short
from envdoctor.sources.open_cudnn import open_cudnn
from envdoctor.sources.project import steps as s
from envdoctor.sources.project.as_snapshot import cuda_of
from envdoctor.sources.project.conda_forecast import CondaForecast, as_solved
from envdoctor.sources.project.contents import Built, Contents, Held, Resolver
from envdoctor.sources.project.images import image_named
from envdoctor.sources.project.likely_python import likely_python
from envdoctor.sources.project.markers import admitted_pythons
from envdoctor.sources.project.pip_forecast import PipForecast
from envdoctor.sources.project.pip_lines import PipLines
from envdoctor.sources.project.system_forecast import IN_IMAGE, add_nvcc, add_system_packages, start_from, systems_pip
from envdoctor.sources.project.words import Word

_MOST_ENVIRONMENTS, _MOST_BUILDS = 8, 50
_BRINGS_NVCC = ("cuda", "cuda-toolkit", "cuda-nvcc", "cuda-compiler", "cudatoolkit-dev", "cuda-minimal-build")


@dataclass
class Folding:
    setup: s.Setup
    matrix: Matrix
    platform: str
    driver_cuda: str | None = None
    python: str | None = None  # what to prefer where the files leave it open
    resolver: Resolver | None = None
    _finished: list[Contents] = field(default_factory=list)
    _stages: dict[tuple[int, ...], Contents] = field(default_factory=dict)

    def environments(self, start: Contents) -> list[Contents]:
        """A script can make several. An image's own counts only where no later one has a framework."""
        last = self._fold(self.setup.steps, start)
        own = [
            each
            for each in (*self._finished, last)
            if any(h.package.installer != IN_IMAGE for h in self._frameworks(each))
        ]
        chosen = own[:_MOST_ENVIRONMENTS] or [next((each for each in self._finished if self._frameworks(each)), last)]
        shared = {name: getattr(last, name) for name in ("gaps", "remarks", "built", "libraries", "cudnn", "is_whole")}
        return [replace(each, **shared) for each in chosen]

    def _frameworks(self, contents: Contents) -> list[Held]:
        return [held for name, held in contents.held.items() if self.matrix.catalog.role_of(name) is Role.FRAMEWORK]

    def _fold(self, steps: Sequence[s.Step], contents: Contents) -> Contents:
        for step in steps:
            self._carry_out(step, contents)
        return contents

    def _carry_out(self, step: s.Step, contents: Contents) -> None:
        catalog = self.matrix.catalog
        if isinstance(step, s.PipInstall):
            self._pip(step, contents)
        elif isinstance(step, s.CondaInstall):
            CondaForecast(step, contents, self.platform, catalog, self.driver_cuda, self.resolver).carry_out()
            self._note_tools(contents, step.channels)
        elif isinstance(step, s.Locked):
            contents.locked_for = step.other_platforms
            for each in step.packages:
                contents.put(Held(as_solved(each.package, catalog), Word(each.package.name, each.place), step))
            contents.gaps += (s.Unfollowed(word.text, UNLISTED, word.place, "no") for word in step.undescribed)
            self._note_tools(contents, ())
        elif isinstance(step, s.Uninstall):
            contents.held = {name: held for name, held in contents.held.items() if name not in step.names}
        elif isinstance(step, s.NewEnvironment):
            self._finished += [contents.copy()] if self._frameworks(contents) else []
            contents.held, contents.conda_specs, contents.is_opaque = {}, {}, False
        elif isinstance(step, s.UsePython):
            contents.python = step.version.text if step.version else contents.python if contents.python_from else None
            contents.python_from = step.version if step.is_certain else None
        elif isinstance(step, s.BaseImage):
            start_from(contents, step, self.matrix, self.platform)
            if contents.image and not contents.image.form.package and not contents.python_from:
                contents.python_from = systems_pip(self.setup.steps, contents.python)
        elif isinstance(step, s.SystemPackages):
            add_system_packages(contents, step)
        elif isinstance(step, s.Unseen):
            self._unseen(step, contents)
        elif isinstance(step, s.Compile):
            self._compile(step, contents)
        elif isinstance(step, s.FromStage):
            self._from_stage(step, contents)
        else:
            self._unfollowed(step, contents)

    @cached_property
    def _python_of_all(self) -> str:
        """One Python runs every step, so a later step's pins tell it for the first too."""
        lines = [line for step in self.setup.steps if isinstance(step, s.PipInstall) for line in step.lines]
        references = (step.reference for step in self.setup.steps if isinstance(step, s.BaseImage))
        for word, image in ((word, image_named(word.text, self.matrix)) for word in references):
            if image and image.form.package and image.release:  # its framework was built for its Python
                lines.append(s.Line(Word(f"{image.form.package}=={image.release}", word.place)))
        together = s.PipInstall(Location(self.setup.file, 1), lines=lines)
        return likely_python(together, self.platform, self.setup.pythons, self.python, self.matrix)

    def _pip(self, step: s.PipInstall, contents: Contents) -> None:
        catalog, pythons = self.matrix.catalog, self.setup.pythons
        if not contents.python_from:
            contents.python = likely_python(
                step, self.platform, pythons, contents.python or self._python_of_all, self.matrix
            )
            if len(admitted_pythons(pythons)) == 1:
                contents.python_from = Word(contents.python, step.place)
        target = InstallTarget(self.platform, contents.python)
        asked = PipLines(step, target, catalog, reads_all=bool(self.resolver))
        PipForecast(asked, contents, self.resolver, self.matrix.rows(Dependencies)).carry_out()
        lines = [requirement for _, requirement in asked.by_name.values()]
        if step.with_dependencies and (found := open_cudnn(lines, contents.packages, self.matrix)):
            cudnn, line = found[0], asked.by_name[found[1]][0]
            contents.put(Held(cudnn, line.spec, step, line if found[1] == cudnn.name else None, is_pinned=False))

    def _note_tools(self, contents: Contents, channels: Sequence[str]) -> None:
        if any(
            re.match(r"g(cc|xx)|(c|cxx)-compiler|compilers|cuda-nvcc", name)
            for name in (*contents.conda_specs, *contents.held)
        ):
            contents.gcc = None
        if names := [name for name in _BRINGS_NVCC if name in contents.held]:
            pins = (contents.held[name].package.version for name in (*names, "cuda-version") if name in contents.held)
            labels = (found[1] for channel in channels if (found := re.search(r"label/cuda-(\d+\.\d+)", channel)))
            version = next(filter(None, (*pins, *labels)), None)
            add_nvcc(contents, version if "." in (version or "") else None)

    def _unseen(self, step: s.Unseen, contents: Contents) -> None:
        if step.what == "compiler":
            contents.gcc = None
        elif Library(None, origin=Place.SYSTEM) not in contents.libraries[-1:]:
            contents.is_whole = False
            contents.libraries.append(Library(None, origin=Place.SYSTEM))
            contents.cudnn.append(Library(None, origin=Place.SYSTEM))

    def _unfollowed(self, step: s.Unfollowed, contents: Contents) -> None:
        contents.gaps.append(step)
        contents.is_opaque = contents.is_opaque or step.matters != "no"
        contents.is_whole = contents.is_whole and not step.may_bring_libraries
        if step.matters == "yes":  # it may have replaced them
            roles = (Role.FRAMEWORK, Role.COMPANION)
            contents.held = {
                n: held for n, held in contents.held.items() if self.matrix.catalog.role_of(n) not in roles
            }

    def _compile(self, step: s.Compile, contents: Contents) -> None:
        if len(contents.built) >= _MOST_BUILDS:
            return
        if step.is_unread:
            self._unread_build(step, contents)
            return
        held = contents.held.get(step.framework or "")
        framework = held.package if held and held.package.gpu_build is not False else None
        if step.framework and not framework and not contents.is_opaque:
            return  # with no CUDA in its framework, nothing of CUDA's is compiled
        named = re.search(r"g(?:cc|\+\+)-(\d+)$", step.compiler.text) if step.compiler else None
        is_plain = step.compiler is None or re.fullmatch(r"(/usr/bin/)?g(cc|\+\+)", step.compiler.text)
        count = sum(each.step.what == step.what for each in contents.built)
        targets = self.matrix.targets(contents.nvcc or None)
        refused = {arch.split(name)[0] for name in step.architectures} - targets if targets else ()
        compilation = Compilation(
            what=f"{step.what} ({count + 1})" if count else step.what,
            location=step.place,
            has_nvcc=True if contents.nvcc is not None else False if contents.is_whole else None,
            nvcc=None if step.only_asks else contents.nvcc or None,
            gcc=named[1] if named else contents.gcc if is_plain else None,
            architectures=step.architectures,
            refused=tuple(sorted(refused)),
            framework=step.framework,
            framework_cuda=cuda_of(framework, self.matrix.catalog) if framework else None,
            lacks_variable=step.lacks_variable,
            is_certain=step.is_certain and contents.is_own_nvcc,
        )
        contents.built.append(Built(compilation, step, contents.image_from))

    def _unread_build(self, step: s.Compile, contents: Contents) -> None:
        """After CMake, make builds only what has been judged."""
        if contents.nvcc is not None and contents.is_own_nvcc and not contents.built:
            why = "its Makefile decides for which cards, and none is followed"
            contents.gaps.append(s.Unfollowed(step.what, why, step.place))

    def _from_stage(self, step: s.FromStage, contents: Contents) -> None:
        key = tuple(map(id, step.steps))
        if key not in self._stages:
            finished, self._finished = self._finished, []
            self._stages[key] = self._fold(step.steps, Contents())
            self._finished = finished
        stage = self._stages[key]
        contents.built += [each for each in stage.built if each not in contents.built][:_MOST_BUILDS]
        if step.brings_packages:
            contents.held.update(stage.held)
            contents.gaps += [
                gap
                for gap in stage.gaps
                if gap not in contents.gaps and (stage.held or gap.matters in ("yes", "replaces"))
            ]
            contents.remarks += stage.remarks[:_MOST_BUILDS]
            contents.is_opaque = contents.is_opaque or any(gap.matters == "yes" for gap in stage.gaps)
            contents.python_from = None if stage.held else contents.python_from
        elif frameworks := self._frameworks(stage):
            why = "it is installed in an earlier stage, and nothing shows that it is copied"
            contents.gaps.append(s.Unfollowed(frameworks[0].package.name, why, frameworks[0].word.place))


def machines_own(nvcc: str | None, libraries: list[Library], cudnn: list[Library]) -> Contents:
    """What a real machine has before any project is installed on it."""
    return Contents(libraries=libraries, cudnn=cudnn, is_whole=True, nvcc=short(nvcc) or None, is_own_nvcc=False)
