"""A framework's own index in the place of the default one, so that pip looks nowhere else for the other lines."""

from __future__ import annotations

from collections.abc import Iterable

from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.profile import PackageProfile
from envdoctor.matrix.sections import matches
from envdoctor.model.requirement import Requirement

ONLY_THERE = ("-i", "--index-url", "--default-index")


def owner_of(address: str, catalog: Catalog) -> PackageProfile | None:
    described = (each for each in catalog if each.packaging.own_index_has and each.shipped.index)
    return next((each for each in described if address.startswith(each.shipped.index or "")), None)


def not_there(owner: PackageProfile, specs: Iterable[str]) -> list[str]:
    """Lines with an address of their own need no index."""
    lines = filter(None, (Requirement.parse_or_none(spec) for spec in specs if not set(spec) & set("@/\0")))
    return [*dict.fromkeys(line.name for line in lines if not matches(line.name, owner.packaging.own_index_has))]


def why_it_stops(owner: PackageProfile, names: list[str]) -> str:
    more = f" and {len(names) - 1} more" if names[1:] else ""
    return f"{owner.title}'s index takes the default one's place, and does not have {names[0]}{more}"
