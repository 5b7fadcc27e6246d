"""What one pip install would add to an environment."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from envdoctor.matrix.catalog import UNLISTED
from envdoctor.matrix.package_rows import Tie, Trait
from envdoctor.matrix.rows import Dependencies
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import FOR_A_VENV, FOR_OTHER_SYSTEMS, RESOLVED, Package
from envdoctor.model.versions import pair, public, short, within
from envdoctor.sources.declared import Forecast
from envdoctor.sources.project.bounds import Bounds
from envdoctor.sources.project.contents import Contents, Held, Resolver
from envdoctor.sources.project.indirect import Indirect
from envdoctor.sources.project.pip_builds import NVIDIAS_FOR_LINUX, PipBuilds
from envdoctor.sources.project.pip_lines import PipLines, applies, requirement_of, spec_of
from envdoctor.sources.project.steps import BaseImage, Matters, Unfollowed
from envdoctor.sources.project.words import Word
from envdoctor.sources.releases import Pick

_CUDA_EXTRA = re.compile(r"cud(?!.*local)|ctk")
_PYTHON_THAT_ASKS_LEAST = "3.8"  # its newest releases are the oldest that the matrix describes


def _has_a_cuda_extra(requirement: Requirement | None) -> bool:
    return bool(requirement and any(map(_CUDA_EXTRA.search, requirement.extras)))


@dataclass
class PipForecast:
    asked: PipLines
    contents: Contents
    resolver: Resolver | None = None
    dependencies: Sequence[Dependencies] = ()

    def __post_init__(self) -> None:
        self.step, self.target, self.catalog = self.asked.step, self.asked.target, self.asked.catalog
        self._builds = PipBuilds(self.asked, self.contents)

    def _installed(self) -> list[Package]:
        named = self.asked.by_name if self.step.upgrades else {}
        return [] if self.step.reinstalls else [each for each in self.contents.packages if each.name not in named]

    def carry_out(self) -> None:
        specs = [spec_of(requirement) for _, requirement in self.asked.lines if requirement]
        installed, with_dependencies = self._installed(), self.step.with_dependencies
        upgrades = dict(self._forced_upgrades(installed)) if with_dependencies and not self.resolver else {}
        specs += map(spec_of, upgrades)
        names = {pick.name for pick in self.asked.forecast(specs).picks(installed, with_dependencies)}
        specs += [spec_of(requirement) for name, (_, requirement) in self.asked.constraints.items() if name in names]
        forecast = self.asked.forecast(specs)
        pinned = [*self.step.constraints, *self.step.lines] if with_dependencies and names else []
        bounds = Bounds(self.dependencies, pinned, self.target)
        picks = {pick.name: pick for pick in forecast.picks(installed, with_dependencies, bounds.admit)}
        picks |= {a.name: replace(picks[a.name], asked_by=name) for a, name in upgrades.items() if a.name in picks}
        solved = (
            self._resolved(self.resolver, specs, installed, picks)
            if self.resolver and specs and with_dependencies
            else None
        )
        forecast = solved or forecast
        self._drop_outgrown_parts(picks if with_dependencies else {}, bounds)
        new = {name: self._builds.package(pick, forecast) for name, pick in picks.items()}
        if solved and self._starts_from_nothing():
            new = {name: replace(each, notes={**each.notes, RESOLVED: FOR_A_VENV}) for name, each in new.items()}
        self._drop_orphans(new)
        for name, package in new.items():
            self._put(picks[name], self._builds.beside_framework(package, picks[name], new))
        self._equip_earlier_frameworks(new, forecast)
        named = [requirement for _, requirement in self.asked.by_name.values()]
        Indirect(self.step, self.contents, self.target, self.catalog, named).add(bounds, new)
        self._note_unread()
        self._note_unknown_builds()
        self._note_unknown_extras()
        self._note_tags_with_no_index()

    def _starts_from_nothing(self) -> bool:
        contents = self.contents
        return not (contents.conda_specs or contents.is_opaque or (contents.image and contents.image.form.package))

    def _forced_upgrades(self, installed: list[Package]) -> Iterator[tuple[Requirement, str]]:
        """pip takes the newest for an open line, and replaces a framework that is too old for that. With the line's name."""
        versions = {each.name: each.version for each in installed}
        named = (*self.asked.by_name.values(), *self.asked.constraints.values())
        capped = {own.name for _, own in named if own.is_capped}
        tied = (p for p in map(self.catalog.identify, capped) if p and p.rows(Tie))
        held_back = {*capped, *(profile.identity.built_on for profile in tied)}
        contents = self.contents
        is_python_known = (
            contents.python_from or contents.is_python_likely or (contents.image and contents.image.python)
        )
        target = self.target if is_python_known else replace(self.target, python=_PYTHON_THAT_ASKS_LEAST)
        bounds = Bounds(self.dependencies, (), target)
        for name in (name for name in self.asked.by_name if name not in capped and name not in versions):
            for ask in (ask for ask in bounds.floors(name) if ask.name not in held_back):
                version = public(versions.get(ask.name)) or ""
                if re.fullmatch(r"\d+(\.\d+)+", version) and not ask.accepts(f"{version}.99"):
                    yield Requirement(ask.name, ask.specifier), name

    def _resolved(
        self, resolver: Resolver, specs: list[str], installed: list[Package], picks: dict[str, Pick]
    ) -> Forecast | None:
        """Puts the solver's releases among the picks. Where an index was out of its reach, the prediction stands."""
        pages = [f"-f {index.address.text}" for index in self.step.indexes if index.is_page]
        others = [index.address.text for index in self.step.indexes if not index.is_page]
        own = [line.index.text for line, _ in self.asked.lines if line.index]
        options = [*pages, *(f"--extra-index-url {address}" for address in dict.fromkeys([*own, *others]))]
        held = [
            f"{name}=={public(pick.version)}"
            for name, pick in picks.items()
            if pick.version and self.asked.index_of(name)
        ]
        as_published = [replace(p, version=public(p.version)) if "+" in (p.version or "") else p for p in installed]
        as_published += self._images_numpy()
        asked = [self._for_the_solver(spec) for spec in specs]
        asked += [
            line.spec.text for line, own in self.asked.lines if not own and "://" in line.spec.text
        ]  # to be named
        solution = resolver.pip(self.step, [*options, *asked, *held], self.target.python or "", as_published)
        kept = {package.name: public(package.version) for package in installed}
        frameworks = (name for name in picks if self.catalog.role_of(name) is Role.FRAMEWORK)
        solved = {package.name: package.version for package in solution or ()}
        stays_tagged = (p for p in installed if "+" in (p.version or "") and solved.get(p.name) == kept[p.name])
        # Such a build brings other NVIDIA wheels than the one that stood in for it.
        has_stand_in = bool(held) or any(map(self.asked.is_by_address, frameworks)) or any(stays_tagged)
        for package in solution or ():
            name, version, pick = package.name, package.version or "", picks.get(package.name)
            if name in kept and within(version, kept[name] or "0-"):
                picks.pop(name, None)
            elif not (pick and (self.asked.index_of(name) or self.asked.is_by_address(name))) and not (
                has_stand_in and name.startswith("nvidia-")
            ):
                picks[name] = replace(pick or Pick(name, version, ""), version=version, asks="")
        return self.asked.forecast([*specs, *(package.name for package in solution)]) if solution else None

    def _images_numpy(self) -> list[Package]:
        """The one that its framework admits. pip keeps that, where a solver would take the newest."""
        bounds, held = Bounds(self.dependencies, (), self.target), self.contents.held
        own = (each.package for each in held.values() if isinstance(each.step, BaseImage) and "numpy" not in held)
        caps = (ask for each in own for ask in bounds.asked(each.name, each.version, of="numpy") if ask.is_capped)
        rows = (row for row in self.dependencies if row.package == "numpy")
        series = sorted((each for row in rows for each in row.releases), key=pair)
        admitted = ([each for each in series if cap.accepts(f"{each}.0")] for cap in caps)
        return [Package("numpy", f"{each[-1]}.0", installer="pip") for each in admitted if each][:1]

    def _for_the_solver(self, spec: str) -> str:
        """No index has a wheel that comes by its address. A framework's release stands in, since it holds others."""
        if not self.asked.is_by_address(name_of(spec)):
            return spec
        line, requirement = self.asked.by_name[name_of(spec)]
        is_framework = self.catalog.role_of(requirement.name) in (Role.FRAMEWORK, Role.COMPANION)
        return spec_of(requirement.without_tag()) if is_framework else line.spec.text

    def _drop_outgrown_parts(self, picks: dict[str, Pick], bounds: Bounds) -> None:
        """A later jax has pip replace an earlier step's jaxlib, with the build for the CPU."""
        for name, pick in picks.items():
            profile = self.catalog.identify(name)
            if not profile or profile.name != name or profile.trait(Trait.LEAVES_PARTS_OPEN, pick.version):
                continue
            for ask in (ask for ask in bounds.asked(name, pick.version) if ask.name in profile.identity.parts):
                held = self.contents.held.get(ask.name)
                if held and held.package.version and not ask.accepts(public(held.package.version)):
                    del self.contents.held[ask.name]

    def _equip_earlier_frameworks(self, new: dict[str, Package], forecast: Forecast) -> None:
        """An extra, a plugin or a part's build for CUDA is installed, though the framework itself stays as it is."""
        for name, held in list(self.contents.held.items()):
            package, (_, own) = held.package, self.asked.by_name.get(name, (None, None))
            if name in new or self.catalog.role_of(name) is not Role.FRAMEWORK or package.installer != "pip":
                continue
            profile = self.catalog.identify(name)
            if profile and profile.identity.plugins and package.gpu_build is False:
                now = forecast.wheel(name, package.version or "")
                package = replace(package, gpu_build=now.gpu_build, cuda=now.cuda) if now.gpu_build else package
            brings = held.brings_libraries or (self.step.with_dependencies and _has_a_cuda_extra(own))
            self.contents.held[name] = replace(held, package=package, brings_libraries=brings)

    def _drop_orphans(self, new: dict[str, Package]) -> None:
        """What was made for a framework that is now replaced. Nothing shows that a program uses an image's own."""
        for name, held in list(self.contents.held.items()):
            profile = self.catalog.identify(name)
            framework = profile.identity.built_on if profile and name not in new else None
            if framework not in new or framework not in self.contents.held:
                continue
            if isinstance(held.step, BaseImage):
                if profile and any(user in self.contents.held or user in new for user in profile.packaging.imported_by):
                    continue
                del self.contents.held[name]
                remark = f"{self.step.place} replaces the image's {framework}; its {name} was built for the old one."
                self.contents.remarks.append(remark)
            elif pair(self.contents.held[framework].package.version) == pair(new[framework].version):
                self.contents.held[name] = replace(held, package=replace(held.package, requires={}))
            elif held.package.installer == "conda" and not held.package.version:  # pip sees no tie, so it stays
                earlier, made_for = self.contents.held[framework].package, self.catalog.identify(framework)
                release = made_for.release(earlier.version) if made_for else None
                version = short(release.companions.get(name)) if release else None
                self.contents.held[name] = replace(held, package=replace(held.package, version=version or None))

    def _put(self, pick: Pick, package: Package) -> None:
        catalog, contents = self.catalog, self.contents
        line, requirement = self.asked.by_name.get(pick.name, (None, None))
        if not (requirement and requirement.series):
            line = self.asked.constraints.get(pick.name, (line,))[0]
        settler = line if pick.asked_by == pick.name else self.asked.by_name.get(pick.asked_by, (line,))[0]
        word = settler.spec if settler else Word(pick.name, self.step.place)
        role = catalog.role_of(pick.name)
        if (
            contents.is_opaque
            and role in (Role.FRAMEWORK, Role.COMPANION)
            and not pick.is_pinned
            and not self._is_forced(pick)
        ):
            why = "a step that could not be followed may have installed it already"
            contents.gaps += [Unfollowed(pick.name, why, word.place, "yes")] if role is Role.FRAMEWORK else []
            return
        if not (pick.is_pinned or self.resolver) and (package.version or "").endswith(".99"):
            package = replace(package, version=None)  # a cap says too little
        if role is Role.LIBRARY:
            package = replace(package, gpu_build=None if catalog.identify(pick.name).packaging.source_only else False)  # type: ignore[union-attr]
        brings = _has_a_cuda_extra(requirement)
        earlier = contents.held.get(pick.name) if role is Role.FRAMEWORK and not (line or pick.is_pinned) else None
        replaces = public(earlier.package.version) if earlier and earlier.is_pinned else None
        if earlier and replaces:
            contents.remarks.append(f"{word.place} needs another {pick.name}, so pip replaces {earlier.package.label}.")
        contents.put(Held(package, word, self.step, line, pick.is_pinned, brings, replaces))

    def _is_forced(self, pick: Pick) -> bool:
        return self.step.reinstalls or (self.step.upgrades and pick.name in self.asked.by_name)

    def _note_unread(self) -> None:
        for line in (line for line, requirement in self.asked.lines if requirement is None):
            text = line.spec.text
            name = name_of(
                re.split(r"\.git\b|@(?=[^/]*$)|#", text)[0].rpartition("/")[2] if "://" in text[:12] else text
            )
            profile = self.catalog.identify(name)
            why = "it comes from an address" if line.spec.is_known else "a variable in it has no value"
            if profile and profile.role is Role.FRAMEWORK:
                self.contents.held.pop(name, None)
                self.contents.gaps.append(Unfollowed(line.spec.shown, why, line.spec.place, "yes"))
            elif not line.spec.is_known:
                self.contents.gaps.append(Unfollowed(line.spec.shown, why, line.spec.place))
            elif profile and profile.does_gpu_work:
                self.contents.put(Held(Package(name, installer="pip"), line.spec, self.step, line))
            elif profile and profile.role is Role.APPLICATION:
                self.contents.gaps.append(Unfollowed(f"what {name} brings", why, line.spec.place))

    def _note_unknown_builds(self) -> None:
        for line in self.step.lines:
            if not (self.catalog.is_unlisted_gpu_build(line.spec.text) and applies(line, self.target)):
                continue
            name = name_of(line.spec.text)
            if self.target.platform == "win-64" and NVIDIAS_FOR_LINUX.fullmatch(name):
                package = Package(name, installer="pip", notes={FOR_OTHER_SYSTEMS: "Linux"})
                self.contents.put(Held(package, line.spec, self.step, line))
            else:
                self.contents.gaps.append(Unfollowed(line.spec.shown, UNLISTED, line.spec.place, "no"))

    def _note_unknown_extras(self) -> None:
        for line in (line for line in self.step.lines if "[" in line.spec.text and not self.resolver):
            own = requirement_of(line) if applies(line, self.target) else None
            if own and _has_a_cuda_extra(own) and not self.catalog.identify(own.name):
                why = "its extra may bring a build for CUDA; --resolve tells"
                matters: Matters = (
                    "replaces" if any(map(self._waits_for_an_extra, self.contents.held.values())) else "no"
                )
                self.contents.gaps.append(Unfollowed(f"what {line.spec.shown} brings", why, line.spec.place, matters))

    def _waits_for_an_extra(self, held: Held) -> bool:
        profile = self.catalog.identify(held.package.name)
        is_bare = held.package.installer == "pip" and not held.brings_libraries
        return bool(is_bare and profile and profile.name == held.package.name and profile.identity.plugins)

    def _note_tags_with_no_index(self) -> None:
        """The default index takes no tagged version. Where we know the makers' index, a rule names it."""
        if self.step.indexes or any(self.asked.bare_words()):
            return
        for name, (line, requirement) in self.asked.by_name.items():
            profile = self.catalog.identify(name)
            has_a_rule = profile and (profile.has_variants or profile.role is Role.COMPANION)
            if "+" in (requirement.exact or "") and not (has_a_rule or line.index or self.asked.is_by_address(name)):
                why = "the default index has no such build, and the files name no other; the install stops without one"
                self.contents.gaps.append(Unfollowed(f"where {line.spec.shown} comes from", why, line.spec.place, "no"))
