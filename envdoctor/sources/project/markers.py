"""Which lines count for a platform, a Python and some extras; and which Python to assume."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from envdoctor.model.requirement import InstallTarget, Requirement, satisfies
from envdoctor.model.versions import normalise, pair, short

PYTHONS = tuple(f"3.{minor}" for minor in range(5, 16))
_USUAL_PYTHON = "3.12"  # the newest that nearly every scientific package has wheels for
_EXTRA = re.compile(
    r"""\bextra\s*([=!]=)\s*["']([^"']*)["']|["']([^"']*)["']\s+(not\s+)?in\s+(?:extras|dependency_groups)"""
)
_TRUE, _FALSE = "os_name != ''", "os_name == ''"


def holds(marker: object, target: InstallTarget, extras: Collection[str] = ()) -> bool:
    """One that cannot be read holds, so that its line is judged."""
    return not marker or _one_alternative_holds(str(marker), target, frozenset(extras))


@lru_cache(maxsize=4096)
def _one_alternative_holds(marker: str, target: InstallTarget, extras: frozenset[str]) -> bool:
    # uv writes markers of thousands of characters, which `packaging` is slow on, as alternatives of a few terms.
    alternatives = [_unbracketed(part) for part in marker.split(" or ")]
    if not target.python or any("(" in part or ")" in part for part in alternatives):
        return _holds(marker, target, extras)
    return any(all(_holds(term, target, extras) for term in part.split(" and ")) for part in alternatives)


def _unbracketed(text: str) -> str:
    return text[1:-1] if text.startswith("(") and text.endswith(")") else text


@lru_cache(maxsize=4096)
def _holds(marker: str, target: InstallTarget, extras: frozenset[str]) -> bool:
    def decided(found: re.Match[str]) -> str:
        is_denied = found[1] == "!=" or bool(found[4])
        return _TRUE if (normalise(found[2] or found[3] or "") in extras) != is_denied else _FALSE

    try:
        return Requirement("any", marker=_EXTRA.sub(decided, marker)).applies_to(target)
    except (ValueError, RecursionError):
        return True


def admitted_pythons(specifier: str) -> list[str]:
    """A series counts if any of its releases does."""
    patches = (0, 99, *map(int, re.findall(r"3\.\d+\.(\d{1,3})", specifier)[:4]))
    return [python for python in PYTHONS if any(satisfies(f"{python}.{patch}", specifier) for patch in patches)]


def nearest_python(pythons: Iterable[str], preferred: str | None) -> str:
    wish = pair(short(preferred) or _USUAL_PYTHON)[1]
    return min(pythons, key=lambda python: abs(pair(python)[1] - wish), default=short(preferred) or _USUAL_PYTHON)
