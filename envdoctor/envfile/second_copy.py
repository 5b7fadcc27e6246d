"""Once a framework has moved to pip, conda still brings its own copy for any line that depends on it."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.envfile.document import Entry, Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.solving import Solved
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.profile import PackageProfile
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import public


def second_copies(draft: Draft, conda: Solved | None, verdict: Verdict, catalog: Catalog) -> Iterator[Fault]:
    """Only a name that the matrix lists goes to pip, since another may be a stranger's there."""
    for framework in verdict.frameworks if conda and draft.has_moved else ():
        profile = catalog.identify(framework.name)
        if not (conda and profile and any(entry.is_ours for entry in draft.named(framework.name, Section.PIP))):
            continue
        lines = [entry for entry in draft.live(Section.CONDA) if entry.requirement]
        if known := tuple(entry.name for entry in lines if entry.name in profile.packaging.brought_by):
            yield Fault(f"conda would bring a second {framework.name} for {', '.join(known)}", to_pip=known)
        elif not conda.packages:
            _warn_by_name(lines, framework, verdict, catalog)
        else:
            yield from _of_unlisted(lines, conda, framework, profile, verdict, catalog)


def _warn_by_name(lines: list[Entry], framework: Package, verdict: Verdict, catalog: Catalog) -> None:
    """Where no solver has told what they depend on."""
    names = [entry.name for entry in lines if framework.name in entry.name and not catalog.identify(entry.name)]
    if names:
        verdict.warnings.append(
            f"No solver said which {framework.name} conda brings for {', '.join(names)}. What is compiled against that will fail beside pip's {framework.version}."
        )


def _of_unlisted(
    lines: list[Entry], conda: Solved, framework: Package, profile: PackageProfile, verdict: Verdict, catalog: Catalog
) -> Iterator[Fault]:
    """pip replaces conda's copy, which does no harm unless something was compiled against that."""
    name, dependants = profile.identity.conda_name or profile.name, []
    replaced = [name, *(companion.name for companion in catalog.companions_of(profile.name))]
    for entry in lines:
        asked = [each for each in conda.needs_of(entry.name, replaced) if each.name == name]
        if not all(each.accepts(public(framework.version)) for each in asked):
            yield Fault(
                f"conda's {entry.name} is built for another {profile.name} than pip's {framework.version}", profile.name
            )
            return
        dependants += [entry.name] if asked else []
    if dependants:
        verdict.warnings.append(
            f"conda brings its own {profile.name} for {', '.join(dependants)}, and pip then replaces it. A later `conda install` may put it back; run `envdoctor check` after one."
        )
