"""What a patch's new releases mean for the project's own code, which it does not edit."""

from __future__ import annotations

import os
from collections.abc import Iterator

from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.package_rows import Removal
from envdoctor.model.versions import numbers, public
from envdoctor.projects.survey import Survey
from envdoctor.sources.project.tree import folder_of, tidy
from envdoctor.sources.project.used_names import places_of


def _releases(survey: Survey, catalog: Catalog) -> dict[str, str]:
    """The newest of each package, among the ways to install that count."""
    packages = (package for each in survey.deciding for package in each.report.facts.packages if package.version)
    ordered = sorted(packages, key=lambda package: numbers(package.version))
    return {catalog.family(each.name): public(each.version) for each in ordered if catalog.identify(each.name)}


def left_to_its_authors(path: str, before: Survey, after: Survey, catalog: Catalog) -> Iterator[str]:
    was, now = _releases(before, catalog), _releases(after, catalog)
    profiles = [profile for profile in catalog if profile.name in now]
    gone = {
        name: (profile.name, row)
        for profile in profiles
        for row in profile.rows(Removal)
        if (*numbers(now[profile.name]), 99) >= numbers(row.since)
        for name in row.names
    }
    root = tidy(path) if os.path.isdir(path) else folder_of(path)
    for name, (first, *others) in places_of(gone, root).items() if gone else ():
        package, row = gone[name]
        more = f" and {len(others)} more {'files' if others[1:] else 'file'}" if others else ""
        yield (
            f"The code needs an edit too: {package} {now[package]} has no {name}, which is used at {first}{more}. "
            f"Use {row.instead}."
        )
    for name in (profile.name for profile in profiles if profile.is_main_framework and profile.name in was):
        if numbers(now[name]) > numbers(was[name]) and not f"{now[name]}.".startswith(f"{was[name]}."):
            yield f"The project's code has not been tried on {name} {now[name]}; its files asked for {was[name]}."
