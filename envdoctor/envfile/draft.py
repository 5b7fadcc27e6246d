"""A file while it is being changed. Every change carries its reason."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from envdoctor.envfile.candidate import ANY_PYTHON, Pythons, nearest_python
from envdoctor.envfile.document import Document, Entry, Section, parse_environment, parse_requirements
from envdoctor.envfile.writing import scalar
from envdoctor.model.requirement import InstallTarget, Requirement, name_of
from envdoctor.model.versions import pair, short
from envdoctor.sources.declared import FORGE, Declaration, channel_name

PINNED_RUNTIME = re.compile(r"(libgcc(-ng)?|libstdcxx(-ng)?|vs20\d\d_runtime|vc14_runtime)==?\d")
_NAME = re.compile(r"[\w.-]+(?![^ =<>]*::)")


def _spelling(spec: str) -> str:
    return next(_NAME.finditer(spec))[0]


@dataclass
class Draft:
    document: Document
    target: InstallTarget
    entries: list[Entry]
    is_new: bool = False  # no file of the user's lies behind it
    has_moved: bool = False  # a framework or Python has, so other pins may have to follow
    is_ported: bool = False  # it was exported on another system
    earlier_python: str | None = None
    unsupplied: tuple[str, ...] = ()  # frameworks for which pip cannot bring NVIDIA's libraries within reach
    solved_before: dict[str, str] = field(default_factory=dict)  # pip's releases, with the file as it was
    frameworks_before: dict[str, str] = field(default_factory=dict)  # the releases that a move took the place of
    needs_later_steps: bool = False  # a source build may no longer work while the environment is made
    held_back: frozenset[str] = frozenset()  # frameworks for whose move a pin that stood on them had to rise
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, document: Document, target: InstallTarget) -> Draft:
        return cls(document, target, list(document.entries))

    @classmethod
    def blank(cls, name: str, is_yaml: bool, target: InstallTarget) -> Draft:
        if not is_yaml:
            return cls(parse_requirements(""), target, [], is_new=True)
        document = parse_environment(f"name: {scalar(name)}\nchannels:\ndependencies:\n", name)
        return cls(document, target, [Entry(Section.CHANNELS, FORGE)], is_new=True)

    def converted(self, name: str) -> Draft:
        """The same packages in the other kind of file."""
        python = self.target.python or (
            nearest_python(self.pythons) if 0 < len(self.pythons) < len(ANY_PYTHON) else None
        )
        other = Draft.blank(name, not self.is_yaml, replace(self.target, python=python))
        for entry in self.entries:
            requirement = entry.requirement
            if entry.section is Section.PIP:
                other.add(Section.PIP, entry.spec)
            elif entry.section is Section.CONDA and requirement and entry.name not in ("python", "pip"):
                other.add(Section.PIP, entry.name + requirement.specifier)
        if other.is_yaml:
            other.hold_python(python or nearest_python(ANY_PYTHON), "")
        return replace(other, is_new=False)

    def hold_python(self, version: str, why: str) -> None:
        lines = self.named("python", Section.CONDA)
        if not lines:
            self.add(Section.CONDA, f"python={version}", why, first=True)
        elif self.pythons != {pair(version)}:
            self.earlier_python, self.has_moved = nearest_python(self.pythons or ANY_PYTHON), True
            self.change(lines[0], f"python={version}", why)
            self.follow_python(version)

    def follow_python(self, version: str) -> None:
        """An export pins the Python a second time, by its ABI."""
        for entry in self.named("python-abi", Section.CONDA):
            if entry.requirement and not entry.requirement.accepts(version):
                self.change(entry, f"python_abi={version}", "it follows Python")

    def copy(self) -> Draft:
        return replace(self, entries=list(self.entries), warnings=list(self.warnings))

    @property
    def is_yaml(self) -> bool:
        return self.document.is_yaml

    @property
    def is_changed(self) -> bool:
        return len(self.document.pip_headings) > 1 or any(entry.is_ours for entry in self.entries)

    @property
    def is_export(self) -> bool:
        """It pins the compiler's own libraries, as only `conda env export` does."""
        specs = (entry.spec for entry in self.document.entries if entry.section is Section.CONDA)
        return any(map(PINNED_RUNTIME.match, specs))

    @property
    def has_links(self) -> bool:
        """Pages of wheels, on which a line that comes as source elsewhere may be ready-built."""
        return any(spec.startswith(("-f", "--find-links")) for spec in self.specs(Section.PIP))

    def live(self, *sections: Section) -> list[Entry]:
        """Those that count on the target; by default, the packages."""
        sections = sections or (Section.CONDA, Section.PIP)
        return [e for e in self.entries if e.section in sections and not e.retired and self._is_for_target(e)]

    def _is_for_target(self, entry: Entry) -> bool:
        requirement = entry.requirement if ";" in entry.spec else None
        return requirement is None or requirement.applies_to(self.target)

    def named(self, name: str, *sections: Section) -> list[Entry]:
        return [entry for entry in self.live(*sections) if entry.name == name]

    def pin_against(self, spec: str) -> Entry | None:
        """The line, as the user wrote it, that a bound of ours would override."""
        ours = Requirement.parse_or_none(spec)
        for entry in (entry for entry in self.document.entries if ours and entry.name == ours.name):
            theirs = entry.requirement
            if ours and theirs and theirs.is_capped and not ours.accepts(theirs.likely_version):
                return entry
        return None

    def specs(self, section: Section) -> tuple[str, ...]:
        return tuple(entry.spec for entry in self.live(section))

    @property
    def declaration(self) -> Declaration:
        return Declaration(self.specs(Section.CONDA), self.specs(Section.PIP), self.specs(Section.CHANNELS))

    @property
    def pythons(self) -> Pythons:
        """Those of which some patch release meets the file's pin."""
        pins = [pin for entry in self.named("python", Section.CONDA) if (pin := entry.requirement)]

        def is_allowed(version: str) -> bool:
            return all(
                pin.accepts(f"{version}.99") or pin.accepts(version) or short(pin.series) == version for pin in pins
            )

        return frozenset(version for version in ANY_PYTHON if is_allowed("{}.{}".format(*version)))

    def add(self, section: Section, spec: str, why: str = "", *, value: str = "", first: bool = False) -> None:
        self.entries.insert(0 if first else len(self.entries), Entry(section, spec, why=why, value=value))

    def change(self, entry: Entry, spec: str, why: str | None = None) -> None:
        """With no reason given, the one that it has stays."""
        if entry.section is Section.CONDA and entry.name and name_of(spec) == entry.name:
            spec = _NAME.sub(lambda _: _spelling(entry.spec), spec, count=1)  # conda tells `_` and `.` from `-`
        if spec == entry.spec:
            return
        was = entry.was or (entry.spec if entry.line is not None else None)
        changed = replace(entry, spec=spec, was=None if was == spec else was, why=entry.why if why is None else why)
        self.entries[self.entries.index(entry)] = changed

    def retire(self, entry: Entry, why: str) -> None:
        if entry.line is None and entry.why:  # it was ours, so nothing is lost
            self.entries.remove(entry)
        else:
            retired = replace(entry, spec=entry.was or entry.spec, was=None, why=why, retired=True)
            self.entries[self.entries.index(entry)] = retired

    def use_channel(self, channel: str, why: str, *, first: bool = False) -> None:
        channels = self.live(Section.CHANNELS)
        listed = [entry for entry in channels if channel_name(entry.spec) == channel]
        if listed and (not first or listed[0] is channels[0]):
            return
        for entry in listed:
            self.retire(entry, "moved to the top")
        self.add(Section.CHANNELS, listed[0].spec if listed else channel, why, first=first)

    def put_off(self, entry: Entry) -> None:
        """Until the framework that it is built with is installed."""
        editable = re.match(r"(-e|--editable)[ =]+", entry.spec)
        option, what = ("-e ", entry.spec[editable.end() :]) if editable else ("", entry.spec)
        command = f'pip install --no-build-isolation {option}"{what}"'
        self.retire(entry, f"afterwards: {command}")
        self.warn(f"{entry.short_name} is left out. Once the environment is made, and with nvcc, run: {command}")
        self.needs_later_steps = True

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
