"""A project whose own tool rebuilds the environment from a manifest, and so would revert a plain install."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from envdoctor.model.text_enum import TextEnum
from envdoctor.model.versions import numbers


class Section(TextEnum):
    MAIN = "main"
    EXTRA = "extra"
    GROUP = "group"  # a dependency group, or a feature of pixi


@dataclass(frozen=True)
class Declaration:
    """One line of the manifest that asks for a package here."""

    name: str
    section: Section = Section.MAIN
    group: str | None = None
    extras: tuple[str, ...] = ()
    marker: str | None = None
    platform: str | None = None  # pixi's target
    conda: bool = False
    # Where it comes from, if the manifest says. "several" depend on the system or the extra, and are the user's to edit.
    source: Literal["one", "several"] | None = None
    specifier: str = ""


@dataclass(frozen=True)
class Project:
    """It names only packages that the snapshot lists, and no index's address, which can hold a password."""

    tool: Literal["uv", "poetry", "pixi"]
    manifest: str
    platform: str  # this machine's, as conda names it
    declared: tuple[Declaration, ...] = ()
    brought: tuple[str, ...] = ()  # GPU packages that are locked only because another package asks for them
    indexes: tuple[str, ...] = ()  # by name
    takes_index: bool = True  # tables for one can be added at the manifest's end
    takes_exclusions: bool = False  # so can the table that leaves packages out
    is_dynamic: bool = False  # its build backend reads the main list from elsewhere
    has_other_platforms: bool = False
    feature: str | None = None  # pixi: the one that only this environment uses
    cuda: str | None = None  # pixi: the system requirement
    pythons: str = ""  # uv and Poetry lock for all that this specifier admits
    # The one that is judged, which is the place for what only it brings.
    extra: str | None = field(default=None, metadata={"stored_as": None})

    def declarations(self, name: str) -> list[Declaration]:
        return [declaration for declaration in self.declared if declaration.name == name]


def poetry_specifier(constraint: str) -> str:
    """In PEP 440's words. Of alternatives, the last."""
    clauses = []
    for sign, bound in re.findall(r"([<>=!~^]{0,3})\s*(\d[\w.*+]*)", constraint.rpartition("|")[2]):
        parts = numbers(bound)
        if sign in ("^", "~"):
            kept = (
                min(1, len(parts) - 1) if sign == "~" else next((i for i, n in enumerate(parts) if n), len(parts) - 1)
            )
            clauses += [f">={bound.partition('+')[0]}", "<" + ".".join(map(str, (*parts[:kept], parts[kept] + 1)))]
        else:
            clauses.append(("==" if sign in ("", "=") else sign) + bound)
    return ",".join(clauses)


def declared_pythons(project: Mapping[str, object], poetrys_lines: Mapping[str, object]) -> str:
    return str(project.get("requires-python") or poetry_specifier(str(poetrys_lines.get("python") or "")))
