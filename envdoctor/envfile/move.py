"""Putting a chosen build into a file, in the place of the lines that it replaces."""

from __future__ import annotations

from envdoctor.envfile.bounding import bound
from envdoctor.envfile.candidate import Candidate, nearest_python
from envdoctor.envfile.document import Entry, Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.exports import drop_build_strings
from envdoctor.envfile.followers import PYTHON_TAG
from envdoctor.envfile.leftovers import Leftovers, is_part_of_cuda, links_to
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import cuda_from_tag, pair, public, short
from envdoctor.sources.declared import SELECTORS, pip_requirement

_NEWEST_CONDA_MINOR = 13


def moved(
    draft: Draft, candidate: Candidate, before: dict[str, Package], python: str | None, catalog: Catalog
) -> Draft:
    """`before` and `python` are the frameworks and the Python that the file has as it is."""
    return _Move(draft.copy(), candidate, before, catalog).make(python)


class _Move:
    def __init__(self, draft: Draft, candidate: Candidate, before: dict[str, Package], catalog: Catalog) -> None:
        self.draft, self.candidate, self.before, self.catalog = draft, candidate, before, catalog
        self.theirs: set[Entry] = set()  # as they stood, so that one which we changed or added is not among them

    def _untouched(self, *sections: Section) -> list[Entry]:
        return [entry for entry in self.draft.live(*sections) if entry in self.theirs]

    def make(self, python_now: str | None) -> Draft:
        draft, candidate = self.draft, self.candidate
        python = self._settle_python(python_now)
        self.theirs = set(draft.entries)
        for spec, why in candidate.conda.items():
            self._place(Section.CONDA, spec, why)
        for spec, why in reversed([*self._options().items()]):
            self._place_option(spec, why)
        for spec, why in candidate.pip.items():
            if not spec.startswith("-"):
                self._place(Section.PIP, spec.replace(PYTHON_TAG, python.replace(".", "")), why)
        for name, new in candidate.frameworks.items():
            if profile := self.catalog.identify(name):
                Leftovers(draft, candidate, self.catalog, self._untouched, profile, new).clear_out(
                    self.before.get(name)
                )
        self._choose_channels()
        for name, (value, why) in candidate.variables.items() if draft.is_yaml else ():
            if name not in draft.specs(Section.VARIABLES):
                draft.add(Section.VARIABLES, name, why, value=value)
        for warning in candidate.warnings:
            draft.warn(warning)
        draft.frameworks_before = {name: old.version or "" for name, old in self.before.items()}
        draft.has_moved, draft.unsupplied = True, candidate.unsupplied
        return draft

    def _settle_python(self, now: str | None) -> str:
        draft, pythons = self.draft, self.candidate.pythons
        python = nearest_python(pythons & draft.pythons or pythons, now)
        draft.target = InstallTarget(draft.target.platform, python)
        if now and now != python:
            draft.earlier_python = now
            drop_build_strings(draft, f"that exact build may not go with Python {python}")
            if not (draft.is_yaml and pair(python) in draft.pythons):
                draft.warn(f"Python moved from {now} to {python}, the nearest that these have builds for.")
        if draft.is_yaml:
            self._write_python(python)
        return python

    def _write_python(self, python: str) -> None:
        """conda's solver keeps to the Pythons of its own packages, and knows nothing of pip's."""
        draft, is_all_condas = self.draft, not (self.candidate.pip or self.draft.live(Section.PIP))
        lines, why = draft.named("python", Section.CONDA), "a version that the GPU packages have builds for"
        (_, low), (_, high) = min(self.candidate.pythons), max(self.candidate.pythons)
        if not lines:
            span = f"python>=3.{low},<3.{max(low, min(high, _NEWEST_CONDA_MINOR)) + 1}"
            draft.add(Section.CONDA, span if is_all_condas and low != high else f"python={python}", why, first=True)
        elif pair(python) not in draft.pythons:
            draft.change(lines[0], f"python={python}", why)
        elif len(draft.pythons) > 1 and not is_all_condas:
            draft.change(lines[0], f"python={python}", "the one that was judged; conda knows nothing of pip's wheels")
        draft.follow_python(python)

    def _family(self, entry: Entry) -> str:
        wheel = pip_requirement(entry.spec) if not entry.name else None
        return self._family_of(wheel.name if wheel else entry.name)

    def _family_of(self, name: str) -> str:
        return SELECTORS[0] if name in SELECTORS else self.catalog.family(name)

    def _place(self, section: Section, spec: str, why: str) -> None:
        name = name_of(spec)
        if not self.catalog.identify(name) and not is_part_of_cuda(name) and "<" in spec:
            bound(self.draft, spec, why, section)
            return
        same = [entry for entry in self._untouched() if self._family(entry) == self._family_of(name)]
        here = next((entry for entry in same if entry.section is section), None)
        for entry in (entry for entry in same if entry is not here):
            route = "" if entry.section is section else ", from conda" if section is Section.CONDA else ", by pip"
            successor = "another build" if name == entry.name else name
            self.draft.retire(entry, f"{successor} takes its place{route}")
        if here is None:
            self.draft.add(section, spec, why)
            return
        self.theirs.discard(here)
        self.draft.change(here, self._keeping_theirs(spec, here), why)

    def _keeping_theirs(self, spec: str, entry: Entry) -> str:
        """Their marker stays, and so does a companion's pin that is as good as ours."""
        theirs, ours = entry.requirement, Requirement.parse_or_none(spec) if "@" not in spec else None
        if not theirs:
            return spec
        if ours and self._is_the_same_build(theirs, ours):
            return entry.spec
        is_companion = self.catalog.role_of(entry.name) is Role.COMPANION
        if ours and is_companion and theirs.series and not ours.exact and ours.accepts(theirs.series):
            tag = f"+{self.candidate.index.rpartition('/')[2]}" if self.candidate.index else ""
            if entry.section is Section.PIP and theirs.exact and self._keeps_release(entry.name):
                spec = f"{entry.name}=={public(theirs.exact)}{tag}"
            elif entry.section is Section.CONDA and not ours.build:
                spec = f"{entry.name}={theirs.series}"
        if ours and is_companion and entry.section is Section.CONDA and spec == ours.name and not theirs.is_capped:
            return entry.spec
        return entry.with_its_marker(spec)

    def _is_the_same_build(self, theirs: Requirement, ours: Requirement) -> bool:
        """The default index's build is on its makers' index too, there with a tag. That index then stays."""
        profile = self.catalog.identify(theirs.name)
        framework = (profile.identity.built_on or profile.name) if profile else ""
        old, new = self.before.get(framework), self.candidate.frameworks.get(framework)
        version, _, tag = (theirs.exact or "").partition("+")
        if not (old and new and ours.exact == version and public(old.version) == new.version):
            return False
        own = self.catalog.identify(framework)
        index = f"{own.shipped.index}{tag}" if own and own.shipped.index else None
        is_named = index and any(index in spec for spec in self.draft.specs(Section.PIP))
        return bool(is_named) and cuda_from_tag(tag) == short(old.cuda) == short(new.cuda)

    def _keeps_release(self, companion: str) -> bool:
        profile = self.catalog.identify(companion)
        name = (profile.identity.built_on if profile else None) or ""
        old, new = self.before.get(name), self.candidate.frameworks.get(name)
        return bool(old and new and public(old.version) == new.version)

    def _options(self) -> dict[str, str]:
        options = {spec: why for spec, why in self.candidate.pip.items() if spec.startswith("-")}
        index = self.candidate.index or ""
        for profile in self.catalog:
            if profile.shipped.index and index.startswith(profile.shipped.index):
                options[f"--extra-index-url {index}"] = f"{profile.title}'s own index"
        return options

    def _place_option(self, spec: str, why: str) -> None:
        if same := [entry for entry in self._untouched(Section.PIP) if links_to(entry, spec.partition(" ")[2])]:
            self.theirs.discard(same[0])
            self.draft.change(same[0], spec, why)
        else:
            self.draft.add(Section.PIP, spec, why, first=True)

    def _choose_channels(self) -> None:
        if not self.draft.is_yaml:
            return
        for place, channel in enumerate(dict.fromkeys(self.candidate.channels)):
            holds_framework = any(
                self.catalog.role_of(name_of(spec)) is Role.FRAMEWORK for spec in self.candidate.conda
            )
            self.draft.use_channel(channel, "the new lines come from here", first=place == 0 and holds_framework)
