"""Bounds of ours on a file's helper packages, and what happens where they meet the user's."""

from __future__ import annotations

from envdoctor.envfile.document import Entry, Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.leftovers import untie_toolkit_parts
from envdoctor.files import JobError
from envdoctor.model.requirement import Requirement


class Contradiction(JobError):
    """A cure would overrule what the user asked for by name."""


def bound(draft: Draft, pin: str, why: str, section: Section) -> bool:
    """Holds a helper package to a range, on the user's own line if it has one. Returns whether anything changed."""
    ours, before = Requirement.parse(pin), list(draft.entries)
    entries = draft.named(ours.name)
    for entry in entries:
        theirs = entry.requirement
        version = theirs.likely_version if theirs else None
        if theirs is None or (theirs.is_capped and ours.accepts(version)) or not ours.specifier:
            continue
        if theirs.specifier and ours.accepts(version):
            draft.change(entry, _in_place_of(entry, f"{ours.name}{theirs.specifier},{ours.specifier}"), why)
        elif theirs.specifier and draft.is_new and not entry.why:
            raise Contradiction(f"{entry.spec} cannot go with {pin}: {why}")
        else:
            draft.change(entry, _in_place_of(entry, pin), why)
    if not entries:
        draft.add(section, pin, why)
    if ours.name == "cuda-version" and draft.entries != before:
        untie_toolkit_parts(draft, ours)
    if draft.named(base := f"{ours.name}-base", Section.CONDA):  # conda ties the two to one release
        bound(draft, base + ours.specifier, why, Section.CONDA)
    return draft.entries != before


def _in_place_of(entry: Entry, pin: str) -> str:
    """With that line's channel, or its extras and marker."""
    if entry.section is Section.CONDA:
        return "".join(entry.spec.rpartition("::")[:2]) + pin
    ours, theirs = Requirement.parse(pin), entry.requirement
    extras = ",".join(dict.fromkeys((*(theirs.extras if theirs else ()), *ours.extras)))
    specifier = pin[len(ours.name) :].rpartition("]")[2]
    return entry.with_its_marker(ours.name + (f"[{extras}]" if extras else "") + specifier)


def give_way(draft: Draft, entry: Entry, spec: str) -> None:
    """To a package that the user named, unless that goes against a bound of ours."""
    ours, theirs = entry.requirement, Requirement.parse_or_none(spec)
    if entry.is_ours and entry.why and ours:
        if theirs and theirs.likely_version and not ours.accepts(theirs.likely_version):
            raise Contradiction(f"{spec} cannot go with {entry.spec}: {entry.why}")
        if not (theirs and theirs.is_capped):
            return
    draft.retire(entry, f"{spec} was asked for")
