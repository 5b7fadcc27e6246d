"""What the releases that are installed mean for the project's own code, which no patch edits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from envdoctor.choose.builds import fitting
from envdoctor.choose.compatibility import Fit
from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Removal, Unavailable
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Evidence, Finding, Remedy
from envdoctor.model.requirement import Requirement, satisfies
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import NotChecked, Package, Snapshot
from envdoctor.model.versions import numbers, public, within
from envdoctor.rules.case import package_evidence
from envdoctor.sources.project.contents import Contents, Held
from envdoctor.sources.project.pip_lines import requirement_of
from envdoctor.sources.project.used_names import Code, Use, When

_MOST_SWITCHES = 4


@dataclass(frozen=True)
class Loss:
    profile: PackageProfile
    version: str
    name: str
    row: Removal
    uses: Sequence[Use]

    @property
    def summary(self) -> str:
        first, *others = self.uses
        more = f" and in {len(others)} more {'files' if others[1:] else 'file'}" if others else ""
        lack = f"refuses {self.name} without {self.row.without}" if self.row.without else f"has no {self.name}"
        return f"{self.profile.name} {self.version} {lack}, which is used at {first.place}{more}"


def _losses(releases: Mapping[str, str], code: Code, catalog: Catalog) -> Iterator[Loss]:
    for profile in (profile for profile in catalog if profile.name in releases):
        version = releases[profile.name]
        for row in (row for row in profile.rows(Removal) if row.applies_to(version)):
            yield from (
                Loss(profile, version, name, row, uses)
                for name in row.names
                if (uses := code.uses_of(name, row.without))
            )


def _finding(loss: Loss, held: Held, facts: Snapshot, matrix: Matrix) -> Finding:
    remedies = [Remedy(f"In that code, use {loss.row.instead}")]
    own = requirement_of(held.line) if held.line else None
    cap = ",".join((*(own.floors if own else ()), f"<{loss.row.since}"))
    choices = fitting(loss.profile, facts, matrix, facts.python_version)
    # Their own pin may well be meant, and that code be left over.
    if not held.is_pinned and any(fit is Fit.NATIVE and satisfies(build.pin, cap) for fit, build in choices):
        pin = held.package.name + cap
        remedies.append(Remedy(f"Or, ask for {pin}", "opt-in", change=Change("pip", (pin,))))
    failure = "file would fail on import" if loss.uses[0].when is When.ON_IMPORT else "function would fail when called"
    lead = "That" if held.is_pinned else "An installer would take that release today, and that"
    return Finding(
        Cause.PACKAGE_MISMATCH,
        "warning",
        f"{loss.summary}. {lead} {failure}",
        (Evidence(held.package.name, loss.version, str(held.word.place)),),
        tuple(remedies),
        subject=loss.name,
        location=held.word.place,
    )


def outgrown(contents: Contents, facts: Snapshot, code: Code, matrix: Matrix) -> tuple[list[Finding], list[str]]:
    """By the releases of its own lines. A name in code that may never run gets a note."""
    catalog = matrix.catalog
    held = {catalog.family(name): each for name, each in contents.held.items() if each.line}
    releases = {name: public(each.package.version) for name, each in held.items() if each.package.version}
    losses = list(_losses(releases, code, catalog))
    certain = [loss for loss in losses if loss.uses[0].when < When.PERHAPS]
    findings = [_finding(loss, held[loss.profile.name], facts, matrix) for loss in certain]
    doubtful = (loss for loss in losses if loss not in certain and not held[loss.profile.name].is_pinned)
    return findings, [f"{loss.summary}." for loss in doubtful]


def _fails_here(row: Unavailable, package: Package, facts: Snapshot) -> bool:
    if not (within(package.version, row.versions) if row.versions else package.gpu_build):
        return False
    is_this_card = not row.cc or any(within(gpu.compute_capability, row.cc) for gpu in facts.visible_gpus[:1])
    return is_this_card and (not row.os or facts.os in row.os) and not any(map(facts.named, row.unless))


def _likeliest(uses: Sequence[Use], code: Code) -> tuple[Use, str, bool]:
    """With words for who makes the call, and whether a plain run gets there."""
    if uses[0].when < When.PERHAPS:
        return uses[0], "The code calls", True
    for use in uses[:_MOST_SWITCHES]:
        if switch := code.switch_that_is_on(use):
            return use, f"Unless its setting `{switch}` is turned off, the code calls", True
    return uses[0], f"Under some settings, {uses[0].place} calls", False


def unavailable(facts: Snapshot, code: Code, catalog: Catalog, may_bring: Callable[[str], bool]) -> Iterator[Finding]:
    listed = ((each, profile) for each in facts.packages if (profile := catalog.identify(each.name)))
    rows = {row: each for each, profile in listed for row in profile.rows(Unavailable) if _fails_here(row, each, facts)}
    for row, package in (each for each in rows.items() if not any(map(may_bring, each[0].unless))):
        for name in row.names:
            if uses := code.uses_of(name):
                use, calls, is_certain = _likeliest(uses, code)
                is_certain = is_certain and not row.system_may_cure
                yield Finding(
                    cause=Cause.BUILD_SETUP,
                    severity="warning" if is_certain else "info",
                    summary=f"{calls} {name}, which {row.effect}",
                    evidence=(package_evidence(package),) if row.versions else (),
                    remedies=(Remedy(row.advice, change=Change("pip", row.pins) if row.pins else None),),
                    message=row.message,
                    subject=name,
                    location=use.place,
                )
                if row.pins and (is_certain or row.system_may_cure):  # one cure serves all its names
                    break


def imported_unnamed(code: Code, installed: Sequence[Package], catalog: Catalog) -> Iterator[NotChecked]:
    """Its README leaves that to the reader. Beside a main framework, another may well come with some package."""
    brought = set(catalog.profiles_of(installed))
    has_a_main_one = any(profile.is_main_framework for profile in brought)
    has_any = any(profile.role is Role.FRAMEWORK for profile in brought)
    for profile in (each for each in catalog.with_role(Role.FRAMEWORK) if each not in brought):
        is_needed = profile.is_main_framework and not has_a_main_one
        if place := code.first_import(profile.module, with_side_work=is_needed and not has_any):
            why = f"{place} imports it, and no file names it. `envdoctor env {profile.name}` chooses one"
            yield NotChecked(f"which build of {profile.name} it gets", why, blocks_verdict=is_needed)


def _newest(snapshots: Sequence[Snapshot], catalog: Catalog) -> dict[str, str]:
    packages = (package for facts in snapshots for package in facts.packages if package.version)
    ordered = sorted(packages, key=lambda package: numbers(package.version))
    return {catalog.family(each.name): public(each.version) for each in ordered if catalog.identify(each.name)}


def broken_by(change: Change, facts: Snapshot, code: Code, catalog: Catalog) -> Loss | None:
    """The first name that the code uses, and that only the releases of that change lack."""
    pins = filter(None, map(Requirement.parse_or_none, change.install))
    releases = {catalog.family(pin.name): public(pin.exact) for pin in pins if pin.exact}
    known = {loss.name for loss in _losses(_newest([facts], catalog), code, catalog)}
    return next((loss for loss in _losses(releases, code, catalog) if loss.name not in known), None)


def left_to_its_authors(
    code: Code, before: Sequence[Snapshot], after: Sequence[Snapshot], catalog: Catalog
) -> Iterator[str]:
    """By a patch."""
    was, now = _newest(before, catalog), _newest(after, catalog)
    for loss in _losses(now, code, catalog):
        yield f"The code needs an edit too: {loss.summary}. Use {loss.row.instead}."
    for name in (profile.name for profile in catalog if profile.is_main_framework and profile.name in was.keys() & now):
        if not f"{now[name]}.".startswith(f"{was[name]}."):
            yield f"The project's code has not been tried on {name} {now[name]}; before the patch the files led to {was[name]}."
