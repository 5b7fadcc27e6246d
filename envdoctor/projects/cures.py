"""Edits that may cure a finding, the smallest first. None is offered until the rules have judged its result."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from urllib.parse import urlsplit

from envdoctor.choose.builds import fitting
from envdoctor.choose.compatibility import Fit
from envdoctor.choose.pins import pip_pins
from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import Build
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Finding, Remedy
from envdoctor.model.requirement import Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import ASKED_FOR, FOR_OTHER_SYSTEMS, REFUSED_BY, Package
from envdoctor.model.versions import major, public
from envdoctor.projects import access_edits, build_edits
from envdoctor.projects.followers import mending_releases, prebuilt_for, trouble_with
from envdoctor.projects.image_edits import other_images, with_nvcc
from envdoctor.projects.image_libraries import with_nvidias_wheels
from envdoctor.projects.judging import Judged
from envdoctor.projects.lenders import beside_its_lender
from envdoctor.projects.own_pins import nearest_to
from envdoctor.projects.pip_additions import Additions, beside_the_default_index
from envdoctor.projects.pip_edits import COMES_WITH_A_BUILD, Capping, PipEdit
from envdoctor.projects.python_edits import other_pythons
from envdoctor.projects.rewriting import Cure, Rewriting, substitution
from envdoctor.rules.declared import PYTHON
from envdoctor.rules.run_time_tools import NVRTC
from envdoctor.sources.declared import SELECTORS
from envdoctor.sources.project.contents import Built, Held
from envdoctor.sources.project.install_stops import SOLE_INDEX
from envdoctor.sources.project.steps import CondaInstall, PipInstall
from envdoctor.sources.project.words import Word

_MOST_BUILDS = 3
_CURED_BY_AN_IMAGE = (Cause.LIBRARY_MISSING, Cause.CUDNN_MISMATCH, Cause.TOOLKIT_LACKS_ARCH, Cause.NVCC_MISMATCH)


@dataclass
class Cures:
    judged: Judged
    finding: Finding
    matrix: Matrix
    as_read: Mapping[str, str]  # the files before any edit
    may_use_own_indexes: bool = True

    def __iter__(self) -> Iterator[Cure]:
        if self.finding.subject == REFUSED_BY:
            yield self.finding.remedies[0].summary, self._loosen
            return
        if self._is_the_authors_pairing():
            return
        if self.finding.subject == SOLE_INDEX:
            yield (
                self.finding.remedies[0].summary,
                partial(beside_the_default_index, self.finding.location, self.judged),
            )
            return
        yield from access_edits.cures(self.finding, self.judged)
        yield from self._of_platform()
        built = next(
            (each for each in self.judged.contents.built if each.compilation.what == self.finding.subject), None
        )
        if built:
            yield from build_edits.cures(self.finding, built, self.judged, self.matrix)
        yield from self._of_python()
        yield from self._of_replacement()
        yield from self._of_twins()
        held = self._at_fault(built)
        if held and isinstance(held.step, PipInstall):
            yield from self._ready_wheel(held)
            for summary, change in beside_its_lender(self.finding, self.judged, self.matrix):
                yield summary, partial(self._edit, held, change, Capping.NEVER)
            yield from self._by_pip(held, built)
            if self.finding.cause is Cause.LIBRARY_MISSING and (
                package := self.judged.report.facts.package(self.finding.subject or "")
            ):
                yield from with_nvidias_wheels(package, self.judged, self.matrix)
        if held and isinstance(held.step, CondaInstall):
            yield from self._by_conda(held)
        is_of_image = (
            not held
            or not isinstance(held.step, PipInstall)
            or built
            or self.finding.cause in _CURED_BY_AN_IMAGE
            or any(each.what == NVRTC for each in self.finding.evidence)
        )
        image = built.image if built else self.judged.contents.image_from
        if image and not built and self.finding.cause is Cause.NVCC_MISSING:
            yield from with_nvcc(image, self.matrix)
        if image and is_of_image and self.finding.cause not in (Cause.GPU_HIDDEN, Cause.PACKAGE_CONFLICT):
            yield from other_images(image, self.finding, self.judged, self.matrix)

    def as_advice(self) -> Finding:
        return self._past_a_followers_bug() or self._with_only_its_extra() or self._with_its_own_release()

    def _with_only_its_extra(self) -> Finding | None:
        """The rules advise a release that they list, though the one that is pinned or locked may have a CUDA build."""
        held, profile = self._at_fault(None), self.matrix.catalog.identify(self.finding.subject or "")
        if not (held and profile and self.finding.cause is Cause.CPU_ONLY_BUILD):
            return None
        own = [Remedy(summary, change=change) for summary, change in self._same_release_with_its_extra(profile, held)]
        return replace(self.finding, remedies=(*own, *self.finding.remedies[1:])) if own else None

    def _past_a_followers_bug(self) -> Finding | None:
        """The rules advise the nearest build, though what must move with it may be known to fail there."""
        held, profile = self._at_fault(None), self.matrix.catalog.identify(self.finding.subject or "")
        first = next((each.change for each in self.finding.remedies[:1]), None)
        if not (held and profile and profile.has_variants and first and first.kind == "pip" and first.install):
            return None
        facts = self.judged.report.facts
        choices = fitting(profile, facts, self.matrix, facts.python_version, near=public(held.package.version))
        troubles = [
            (trouble_with(build, profile, facts, self.matrix), build) for fit, build in choices if fit is Fit.NATIVE
        ]
        advised = public(Requirement.parse(first.install[0]).exact)
        sound = (build for trouble, build in troubles if not (trouble.has_no_release or trouble.has_known_bug))
        if not any(trouble.has_known_bug and build.pin == advised for trouble, build in troubles):
            return None
        remedies = [
            Remedy(summary, change=change)
            for summary, change in (self._installing(profile, build) for build in islice(sound, 1))
        ]
        others = (each for each in self.finding.remedies if not each.change)
        return replace(self.finding, remedies=(*remedies, *others)) if remedies else None

    def _with_its_own_release(self) -> Finding:
        """Another patch release would only clash with the project's pin."""
        held, profile = self._at_fault(None), self.matrix.catalog.identify(self.finding.subject or "")
        first = next((each.change for each in self.finding.remedies[:1]), None)
        if not (held and held.line and held.is_pinned and profile and profile.has_variants and first and first.index):
            return self.finding
        facts, version = self.judged.report.facts, public(held.package.version)
        for fit, build in fitting(profile, facts, self.matrix, facts.python_version, pinned=version):
            if fit is Fit.NATIVE and build.pin == version and profile.index_for(build):
                summary, change = self._installing(profile, build)
                return replace(self.finding, remedies=(Remedy(summary, change=change), *self.finding.remedies[1:]))
        return self.finding

    def _is_the_authors_pairing(self) -> bool:
        """Of two packages off the GPU side that they pinned themselves. Their program may well avoid what fails."""
        names = {each.what for each in self.finding.evidence[:2]}
        steps = (step for step in self.judged.setup.steps if isinstance(step, PipInstall))
        lines = (line.spec for step in steps for line in step.lines if "==" in line.spec.text)
        pinned = {name_of(word.text) for word in lines if word.text in self.as_read.get(word.place.file, "")}
        is_a_doubt = self.finding.cause is Cause.PACKAGE_MISMATCH and self.finding.severity == "warning"
        is_off_the_gpu = not any(self.matrix.catalog.identify(name) or name == "numpy" for name in names)
        return is_a_doubt and len(names) == 2 and names <= pinned and is_off_the_gpu

    def _loosen(self, rewriting: Rewriting) -> bool:
        refused = (held for held in self.judged.contents.held.values() if REFUSED_BY in held.package.notes)
        return all(
            PipEdit(rewriting, self.judged, self.matrix, held).make(self._as_asked(held.package)) for held in refused
        )

    def _as_asked(self, refused: Package) -> Change:
        asked, own = (Requirement(refused.name, each) for each in (refused.notes[ASKED_FOR], f"=={refused.version}"))
        return Change("pip", (refused.name + nearest_to(own, asked, self.judged.contents.python, self.matrix),))

    def _at_fault(self, built: Built | None) -> Held | None:
        held, family = self.judged.contents.held, self.matrix.catalog.family
        subject = built.compilation.framework if built else self.finding.subject
        names = [name for name in held if family(name) == subject]
        changes = (each.change for each in self.finding.remedies[:1] if each.change and each.change.kind == "pip")
        helpers = (name_of(pin) for change in changes for pin in change.install)
        names += [name for name in helpers if not self.matrix.catalog.identify(name)]
        names += [each.what for each in self.finding.evidence]
        return next((held[name] for name in names if name in held), None) or self._neighbour()

    def _neighbour(self) -> Held | None:
        """For a line that does not bear on the GPU, and so is not held: one of the same install that is."""
        steps = (step for step in self.judged.setup.steps if isinstance(step, PipInstall))
        step = next(
            (step for step in steps if any(line.spec.place == self.finding.location for line in step.lines)), None
        )
        return next((each for each in self.judged.contents.held.values() if each.line and each.step is step), None)

    def _by_pip(self, held: Held, built: Built | None) -> Iterator[Cure]:
        catalog = self.matrix.catalog
        changes = [
            (each.summary, each.change) for each in self.finding.remedies if each.change and each.change.kind == "pip"
        ]
        first_pin = next((pin for _, change in changes for pin in change.install), "")
        is_of_build = built or not changes or catalog.role_of(name_of(first_pin)) is Role.FRAMEWORK
        profile = catalog.identify(held.package.name)
        is_its_own = profile and self.finding.subject in (profile.name, *mending_releases(profile, self.judged))
        if profile and profile.has_variants and is_of_build and (built or is_its_own):
            own = list(self._other_builds(profile, held, built))
            changes = [*own[:1], *changes, *own[1:]]
        elif profile and self.finding.cause is Cause.CPU_ONLY_BUILD and self.finding.subject == profile.name:
            changes = [*self._same_release_with_its_extra(profile, held), *changes]
        elif profile and profile.role is Role.FRAMEWORK and name_of(first_pin) == profile.name:
            changes = [*changes, *self._newest_under(profile, Requirement.parse(first_pin))]
        for summary, change in changes:
            if self.may_use_own_indexes or not change.index:
                for capping in Capping:
                    yield summary, partial(self._edit, held, change, capping)

    def _edit(self, held: Held, change: Change, capping: Capping, rewriting: Rewriting) -> bool:
        return PipEdit(rewriting, self.judged, self.matrix, held, capping).make(change)

    def _other_builds(self, profile: PackageProfile, held: Held, built: Built | None) -> Iterator[tuple[str, Change]]:
        """Of the same release first. An extension that is compiled needs the CUDA major of its nvcc."""
        facts = self.judged.report.facts
        version = next(iter(mending_releases(profile, self.judged).values()), public(held.package.version))
        same = fitting(profile, facts, self.matrix, facts.python_version, pinned=version) if version else []
        near = fitting(profile, facts, self.matrix, facts.python_version, near=version)
        near = near or fitting(profile, facts, self.matrix, None, near=version)  # the Python then has to follow
        builds = [
            build for _, build in (*same, *near) if not built or major(build.cuda) == major(built.compilation.nvcc)
        ]
        for build in sorted(builds, key=lambda build: trouble_with(build, profile, facts, self.matrix))[:_MOST_BUILDS]:
            yield self._installing(profile, build)

    def _newest_under(self, profile: PackageProfile, cap: Requirement) -> Iterator[tuple[str, Change]]:
        """For a cap that leaves the line's CUDA behind."""
        facts = self.judged.report.facts
        choices = (
            fitting(profile, facts, self.matrix, facts.python_version, near=cap.clauses[0][1]) if cap.clauses else []
        )
        for build in [build for _, build in choices if cap.accepts(build.pin)][:1]:
            yield self._installing(profile, build)

    def _installing(self, profile: PackageProfile, build: Build) -> tuple[str, Change]:
        pins = pip_pins(profile, build, self.judged.report.facts, self.matrix, list(self.judged.contents.held))
        summary = f"Install {profile.name} {build.pin} for CUDA {profile.cuda_to_name(build.cuda)}"
        return summary, Change("pip", tuple(pins), index=profile.index_for(build), pythons=build.python)

    def _same_release_with_its_extra(self, profile: PackageProfile, held: Held) -> Iterator[tuple[str, Change]]:
        facts, version = self.judged.report.facts, public(held.package.version)
        choices = fitting(profile, facts, self.matrix, facts.python_version, pinned=version) if held.is_pinned else []
        for build in [build for _, build in choices if build.extra and build.pin == version][:1]:
            pin = f"{build.distribution}[{build.extra}]=={version}"
            yield f"Ask for the CUDA build of {held.package.label}", Change("pip", (pin, *build.needs))

    def _ready_wheel(self, held: Held) -> Iterator[Cure]:
        """Its makers' wheel, or their page of wheels, for the framework that is there."""
        profile, facts = self.matrix.catalog.identify(held.package.name), self.judged.report.facts
        framework = facts.package(profile.identity.built_on or "") if profile else None
        if not (profile and framework and framework.cuda and held.line and isinstance(held.step, PipInstall)):
            return
        for new in prebuilt_for(profile, framework, self.judged):
            pages = [index.address for index in held.step.indexes if urlsplit(new).netloc in index.address.text]
            for word in [held.line.spec] if new.endswith(".whl") else pages:
                if old := re.search(r"https?://[^\s;]+", word.text):
                    yield f"Take the {profile.name} built for {framework.label}", substitution(word, old[0], new)

    def _by_conda(self, held: Held) -> Iterator[Cure]:
        """Another CUDA for the same release, or the cuDNN that it needs."""
        from envdoctor.envfile.draft import PINNED_RUNTIME
        from envdoctor.envfile.leftovers import COMPILERS

        contents, facts = self.judged.contents, self.judged.report.facts
        profile = self.matrix.catalog.identify(held.package.name)
        selectors = (*(profile.packaging.cuda_pinned_by if profile else ()), *SELECTORS)
        selector = next((contents.held[name] for name in selectors if name in contents.held), None)
        has_nvcc = any(map(COMPILERS.fullmatch, contents.held))  # it would be left behind; the whole repair moves it
        is_frozen = any(PINNED_RUNTIME.match(word.text) for word in contents.conda_specs.values())  # and those pins
        if profile and profile.has_variants and selector and selector.package.version and not (has_nvcc or is_frozen):
            for _, build in fitting(profile, facts, self.matrix, None, pinned=public(held.package.version)):
                yield (
                    f"Take the build for CUDA {build.cuda}",
                    substitution(selector.word, selector.package.version, build.cuda),
                )

    def _of_platform(self) -> Iterator[Cure]:
        """For what a frozen list has only as a framework's dependency. What is built on one is wanted for itself."""
        wanted = {profile.name for profile in self.matrix.catalog if profile.identity.built_on}
        held = (each for name, each in self.judged.contents.held.items() if name not in wanted)
        system, platform = ("Linux", "linux") if self.judged.reading.platform == "win-64" else ("Windows", "win32")
        words = [each.word for each in held if each.package.notes.get(FOR_OTHER_SYSTEMS) == system]
        if any(COMES_WITH_A_BUILD.fullmatch(name_of(word.text)) for word in words):
            words += [word for word in self._frozen_with_the_framework() if word not in words]

        def mark(rewriting: Rewriting) -> bool:
            plain = all(word.place.file.endswith(".txt") and not re.search(r"[;\\]| -", word.text) for word in words)
            return plain and all(
                rewriting.substitute(w, w.text, f'{w.text}; sys_platform == "{platform}"') for w in words
            )

        if words and self.finding.cause is Cause.PLATFORM_UNSUPPORTED:
            yield f"Install them only on {system}", mark

    def _frozen_with_the_framework(self) -> list[Word]:
        """Its Windows build holds NVIDIA's libraries itself, and some of their pinned releases have no wheel there."""
        profiles = self.matrix.catalog.profiles_of(self.judged.contents.packages)
        if not all(profile.has_variants for profile in profiles if profile.role is Role.FRAMEWORK):
            return []
        steps = (step for step in self.judged.setup.steps if isinstance(step, PipInstall))
        pinned = (line.spec for step in steps for line in step.lines if "==" in line.spec.text)
        return [word for word in pinned if COMES_WITH_A_BUILD.fullmatch(name_of(word.text)) and ";" not in word.text]

    def _of_twins(self) -> Iterator[Cure]:
        """Two flavours of a framework overwrite each other, and each has a line of its own."""
        change = self.finding.remedies[0].change if self.finding.remedies else None
        if self.finding.cause is not Cause.PACKAGE_CONFLICT or not change:
            return
        kept, held = set(map(name_of, change.install)), self.judged.contents.held
        losers = (held.get(name) for name in change.remove if name not in kept)
        for each in (each for each in losers if each and each.line and each.word.place.file.endswith(".txt")):
            if self.matrix.catalog.role_of(each.package.name) is Role.FRAMEWORK:
                yield f"Leave {each.package.name} out", partial(Rewriting.remove, place=each.word.place)

    def _of_replacement(self) -> Iterator[Cure]:
        """With the framework's pin repeated, pip goes back to releases of the other lines that suit it."""
        for name, held in self.judged.contents.held.items():
            if held.replaces and isinstance(held.step, PipInstall):
                pin = f"{name}=={held.replaces}" + (".*" if held.replaces.count(".") < 2 else "")
                yield f"Keep {name} {held.replaces} in the later install", partial(self._repeat, held, pin)

    def _repeat(self, held: Held, pin: str, rewriting: Rewriting) -> bool:
        return Additions(rewriting, self.judged, held).add_line(pin)

    def _of_python(self) -> Iterator[Cure]:
        if any(each.what == PYTHON for each in self.finding.evidence):
            yield from other_pythons(self.judged, self.finding.remedies[0].summary.rpartition(" ")[2], self.matrix)
