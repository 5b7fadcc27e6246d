"""pip builds every line before it installs any, so one that imports a framework of the same list stops the install."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.envfile.assessment import Assessment
from envdoctor.envfile.document import Entry, Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.followers import PYTHON_TAG, prebuilt
from envdoctor.envfile.wants import Want
from envdoctor.matrix.catalog import Catalog
from envdoctor.model.requirement import Requirement
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import pair, public


def build_afterwards(draft: Draft, assessment: Assessment, snapshot: Snapshot, catalog: Catalog) -> list[str]:
    """Gives each such line a ready wheel, or else takes it out for later. Returns what was wrong."""
    by_conda = {catalog.family(entry.name) for entry in draft.live(Section.CONDA)}
    reasons = []
    for framework in assessment.verdict.frameworks if draft.is_yaml and not draft.has_links else ():
        profile = catalog.identify(framework.name)
        if not profile or framework.installer != "pip" or profile.name in by_conda:
            continue
        for pin in map(Requirement.parse, profile.packaging.needed_to_build):
            for entry in (entry for entry in draft.named(pin.name, Section.PIP) if _is_of(entry, pin)):
                reasons.append(f"{entry.name} imports {profile.name} while it is built, before pip has installed that")
                if not _take_a_wheel(entry, framework, draft, snapshot, catalog):
                    _put_off(entry, draft, assessment)
    return reasons + list(_built_against_another(draft, assessment, catalog))


def _put_off(entry: Entry, draft: Draft, assessment: Assessment) -> None:
    """No rule will see it any more, so what they say of it is kept."""
    for warning in (each for each in assessment.verdict.warnings if each.startswith(entry.name)):
        draft.warn(warning)
    if entry.name in assessment.verdict.without_kernels:
        draft.retire(entry, "it has no kernels for this card")
        draft.warn(f"{entry.name} is left out, as no build of it would run here.")
    else:
        draft.put_off(entry)


def _built_against_another(draft: Draft, assessment: Assessment, catalog: Catalog) -> Iterator[str]:
    """That may happen to be the file's own release, so a file that needs no other change only gets a warning."""
    for profile in catalog.profiles_of(assessment.verdict.frameworks) if not draft.has_links else ():
        for pin in map(Requirement.parse, profile.packaging.built_apart):
            for entry in (entry for entry in draft.named(pin.name, Section.PIP) if _is_of(entry, pin)):
                fault = f"pip builds {entry.name} against the newest {profile.name}, whichever the file has"
                if draft.has_moved and draft.is_yaml:
                    _put_off(entry, draft, assessment)
                    yield fault
                else:
                    draft.warn(f"{fault}. If its import fails, install it again with --no-build-isolation.")


def _is_of(entry: Entry, pin: Requirement) -> bool:
    own = entry.requirement if "@" not in entry.spec else None
    return own is not None and (pin.accepts(own.likely_version) if own.is_capped else not pin.is_capped)


def _take_a_wheel(entry: Entry, framework: Package, draft: Draft, snapshot: Snapshot, catalog: Catalog) -> bool:
    want, python = Want.parse(entry.spec, catalog), draft.target.python or ""
    build = catalog.build_of(framework)
    ready = prebuilt(want, want.profile, build, snapshot) if want.profile and build else None
    if not (ready and build) or pair(python) not in ready.pythons or pair(build.pin) != pair(public(framework.version)):
        return False
    for spec, why in ready.pip.items():
        if spec.startswith("-"):
            draft.add(Section.PIP, spec, why, first=True)
        elif "@" in spec:
            draft.change(entry, spec.replace(PYTHON_TAG, python.replace(".", "")), why)
    return True
