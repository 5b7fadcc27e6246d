"""Faults that a project's own code may never meet. In a folder whose code shows that, they weigh less."""

from __future__ import annotations

import os
from dataclasses import replace

from envdoctor.matrix import Matrix
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Trait
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Finding
from envdoctor.model.requirement import name_of
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.sources.project.contents import Contents, Held
from envdoctor.sources.project.steps import BaseImage, PipInstall
from envdoctor.sources.project.used_names import Code, When


def if_the_code_meets_it(
    finding: Finding, facts: Snapshot, contents: Contents, code: Code | None, catalog: Catalog
) -> Finding:
    if not code or finding.severity != "error":
        return finding
    if finding.cause is Cause.PACKAGE_MISMATCH and finding.evidence:
        package = facts.named(finding.evidence[0].what)
        why = _calls_no_operator(package, finding, contents, code, catalog) if package else None
        why = why or (_never_names_it(package, code, catalog) if package else None)
    elif finding.cause is Cause.NO_KERNEL_FOR_GPU:
        package = facts.package(catalog.family(finding.subject or ""))
        why = _loads_it_late(package, facts, code, catalog) if package else None
    else:
        why = None
    return replace(finding, severity="warning", summary=f"{finding.summary}. {why}") if why else finding


def if_the_code_names_it(finding: Finding, facts: Snapshot, code: Code | None, matrix: Matrix) -> Finding:
    """A warning about a part of a package, or about a framework beside the one that does the work."""
    if not code or finding.severity != "warning" or not os.path.isdir(code.root):
        return finding
    if finding.cause is Cause.LIBRARY_MISSING:
        profile = matrix.catalog.identify(finding.subject or "")
        mains = filter(None, map(facts.package, profile.judging.bystander_beside if profile else ()))
        is_aside = any(main.gpu_build and not code.never_says(main.family) for main in mains)
        words = (profile.module, *profile.judging.used_through) if profile and is_aside else ()
    elif finding.cause is Cause.CPU_ONLY_BUILD:
        profile, profiles = matrix.catalog.identify(finding.subject or ""), matrix.catalog.profiles_of(facts.packages)
        has_a_main_one = any(each.is_main_framework and not code.never_says(each.module) for each in profiles)
        words = (profile.module,) if profile and not profile.is_main_framework and has_a_main_one else ()
    else:
        words = next(
            (
                bug.met_by
                for bug in matrix.known_bugs(matrix.catalog.profiles_of(facts.packages))
                if bug.id == finding.subject
            ),
            (),
        )
    if not (words and code.never_says(*words)):
        return finding
    return replace(
        finding, severity="info", summary=f"{finding.summary}. The project's own code never names {words[0]}"
    )


def _calls_no_operator(
    package: Package, finding: Finding, contents: Contents, code: Code, catalog: Catalog
) -> str | None:
    """A line that asks for another release of the framework would stop the install; what an image brought does not."""
    profile, held = catalog.identify(package.name), contents.held.get(package.name)
    if not (profile and profile.judging.operators and held and code.first_import(profile.identity.built_on or "")):
        return None
    asked = {*contents.held, *contents.conda_specs, *_named_with(held)}
    is_only_for_the_cpu = finding.message == profile.judging.cpu_operators_message
    is_left_behind = isinstance(held.step, BaseImage) and profile.trait(Trait.IMPORTS_ANYWAY, package.version)
    may_call_one = not asked.isdisjoint(profile.judging.operators_called_by)
    if not (is_only_for_the_cpu or is_left_behind) or may_call_one:
        return None
    if any(map(code.uses_of, profile.judging.operators)):
        return None
    return f"It still imports, and the project's own code uses nothing of {' or '.join(profile.judging.operators)}"


def _never_names_it(package: Package, code: Code, catalog: Catalog) -> str | None:
    """A library that does no GPU work here. Some other package may still import it."""
    profile = catalog.identify(package.name)
    if not (profile and profile.role is Role.LIBRARY and package.gpu_build is False):
        return None
    has_code = any(code.first_import(each.module) for each in catalog.with_role(Role.FRAMEWORK))
    is_unnamed = has_code and not any(code.files_with(profile.module, "import"))
    return f"The project's own code never imports {profile.module}" if is_unnamed else None


def _named_with(held: Held) -> list[str]:
    return [name_of(line.spec.text) for line in held.step.lines] if isinstance(held.step, PipInstall) else []


def _loads_it_late(package: Package, facts: Snapshot, code: Code, catalog: Catalog) -> str | None:
    """An accelerator that a framework's program can do without."""
    profile = catalog.identify(package.name)
    has_framework = any(each.role is Role.FRAMEWORK and each.gpu_build for each in facts.packages)
    if not (profile and profile.role is Role.SPECIALIST and has_framework):
        return None
    uses = code.uses_of(profile.name)
    if not uses or uses[0].when is When.ON_IMPORT:
        return None
    return f"The code imports it only when a function is called, as at {uses[0].place}"
