"""A pinned framework whose own part or plugin no line holds to its release."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set

from envdoctor.matrix import Matrix
from envdoctor.matrix.package_rows import Trait
from envdoctor.matrix.rows import KnownBug
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Evidence, Finding, Remedy
from envdoctor.sources.project.contents import Contents, Held
from envdoctor.sources.project.pip_lines import requirement_of
from envdoctor.sources.wheel_pythons import WheelPythons


def open_parts(contents: Contents, named: Set[str], matrix: Matrix) -> Iterator[Finding]:
    """Such as the newest jaxlib, which a library for JAX brings to an old jax."""
    for name, held in contents.held.items():
        profile, version = matrix.catalog.identify(name), held.package.version
        is_alone = held.line and held.is_pinned and not (held.brings_libraries or contents.is_opaque)
        if not (profile and profile.name == name and is_alone and profile.trait(Trait.LEAVES_PARTS_OPEN, version)):
            continue
        part, users = profile.identity.parts[0], named & {n for bug in profile.rows(KnownBug) for n in bug.beside}
        is_brought = any(not WheelPythons(user, matrix).is_compiled for user in users)  # so it is made for a framework
        if part not in {*named, *contents.held} and is_brought:
            summary = f"{held.package.label} refuses a later {part} on import, and no line holds that back"
            yield _left_open(summary, held, version or "", part, f"<={version}")


def open_plugins(contents: Contents, named: Set[str], matrix: Matrix) -> Iterator[Finding]:
    for name, held in contents.held.items():
        profile, own = matrix.catalog.identify(name), requirement_of(held.line) if held.line else None
        if not (profile and own and own.exact and profile.trait(Trait.LEAVES_PLUGIN_OPEN, own.exact)):
            continue
        cudas = (extra.removeprefix("cuda") for extra in own.extras if re.fullmatch(r"cuda\d+", extra))
        for plugin in (profile.identity.plugins[0].replace("*", cuda) for cuda in cudas):
            if plugin not in named:
                summary = (
                    f"{name} {own.exact} cannot load the newest {plugin}, which its extra brings, so it gets no CUDA"
                )
                yield _left_open(summary, held, own.exact, plugin, f"=={own.exact}")


def _left_open(summary: str, owner: Held, version: str, part: str, specifier: str) -> Finding:
    pin = part + specifier
    return Finding(
        Cause.PACKAGE_MISMATCH,
        "warning",
        summary,
        (Evidence(owner.package.name, version, str(owner.word.place)),),
        (Remedy(f"Ask for {pin}", "opt-in", change=Change("pip", (pin,))),),
        subject=part,
        location=owner.word.place,
    )
