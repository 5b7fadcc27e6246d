"""What the matrix's values must look like, beyond their types.

Many reach installers' command lines or the file system, so nothing in them may pass for an option or an address.
"""

from __future__ import annotations

import re
from typing import Any

from envdoctor.matrix.package_rows import (
    Build,
    CondaBuild,
    OpenedFile,
    Prebuilt,
    Release,
    Removal,
    Setting,
    Supply,
    ToolNeed,
)
from envdoctor.matrix.rows import CompilerRange, KnownBug, LibraryName, Removed, SourceBuild
from envdoctor.matrix.sections import Identity, Shipped

_VERSION = r"\d{1,9}(?:\.\d{1,9}){0,5}"
_NAME = r"[A-Za-z0-9][\w.-]*"
_PIP_NAME = r"[a-z0-9][a-z0-9-]*"
_PROFILE_NAME = r"[a-z0-9][a-z0-9.-]*"
_PIP_PATTERN = rf"{_PIP_NAME}(?:\*[a-z0-9-]*)?"
_SPAN = rf"(?=.*\d)(?:{_VERSION})?(?:-(?:{_VERSION})?)?"
_SPECIFIER = r"(?:[<>=!~]=?\d[\w.*+]*,? ?)"
_PIN = rf"{_NAME}(?:\[[\w,-]+\])?{_SPECIFIER}*"
_PATH = r"(?:\w[\w.-]*/)*[\w.-]*(?:\*[\w.-]*){0,3}"
_RELEASE = rf"{_VERSION}(?:\.\*|\.post\d{{1,9}})?"
_TEXT = r".*\S.*"
_MODULE = r"\w+(\.\w+)*"

_BY_KEY = {
    **dict.fromkeys(("versions", "python", "cuda", "cc", "toolkits", "drivers", "cudnn"), _SPAN),
    **dict.fromkeys(("version", "linux", "windows", "first", "made_for", "fixed_in", "conda_stands_since"), _VERSION),
    "ended_with": _VERSION,
    **dict.fromkeys(("pins", "needs", "framework", "companions", "package"), _PIN),
    **dict.fromkeys(("needed_to_build", "built_apart"), _PIN),
    **dict.fromkeys(("variants", "default", "variant"), r"cu\d{2,3}"),
    **dict.fromkeys(("built_on", "without", "conda_name", "aliases", "wheels", "conda_obsolete"), _PIP_NAME),
    **dict.fromkeys(("selector", "conda_stands_for", "conda_cpu_marks", "brought_by", "imported_by"), _PIP_NAME),
    "undescribed": _PIP_NAME,
    **dict.fromkeys(("distributions", "related", "gpu_distributions", "cpu_distributions", "parts"), _PIP_PATTERN),
    **dict.fromkeys(("cuda_pinned_by", "comes_with", "extras"), _PIP_PATTERN),
    **dict.fromkeys(("prefer", "avoid"), r"\*?[a-z0-9-]+\*?"),
    **dict.fromkeys(("version_files", "deciding_files", "opening_files", "library_folder"), _PATH),
    **dict.fromkeys(("cuda_key", "cudnn_key", "builder", "skipped_by"), r"\w+"),
    **dict.fromkeys(("architectures_variable", "force_variable"), r"\w+"),
    **dict.fromkeys(("systems", "with_nvcc"), _NAME),
    "module": _MODULE,
    **dict.fromkeys(("opens", "libraries", "main_library", "exported_by", "value", "rebuilt_as"), _NAME),
    **dict.fromkeys(("needles", "marks", "symbols", "source", "also_in"), _TEXT),
    "spoken_as": r"[a-z][a-z0-9 -]*",
    "plugins": rf"{_PIP_NAME}\*[a-z0-9-]*",
    **dict.fromkeys(("pin", "releases"), _RELEASE),
    "asks": _SPECIFIER + "+",
    "extra": r"[\w,-]+",
}
_BY_TYPE: dict[Any, dict[str, str]] = {
    KnownBug: dict.fromkeys(("versions", "python", "cuda", "cc", "cudnn", "driver", "beside"), _SPECIFIER + "+"),
    SourceBuild: {"versions": _SPECIFIER + "+", "python": _SPECIFIER + "+", "builds_with": _PIN, "instead": _PIN},
    Removal: {"without": r"\w+"},
    Removed: {"package": _PIP_NAME, "names": _MODULE},
    Build: {"name": _NAME},
    OpenedFile: {"name": _NAME},
    Setting: {"names": r"[A-Z][A-Z0-9_]*"},
    ToolNeed: {"unless": _PIP_NAME},
    CondaBuild: {"name": _NAME},
    Prebuilt: {"made_for": _SPAN},
    Shipped: {"wheels": r"https://\S+"},
    Release: {"companions": _VERSION},
    Supply: {"extra": r"[\w,-]+(?:\{major\})?"},
    LibraryName: dict.fromkeys(("linux", "windows"), r"(?:[\w.]|\{major\}|\{minor\})+"),
    Identity: {"name": _PROFILE_NAME},
}
_FORMS = {
    _SPAN: "; write a span such as 2.8, 3.10-3.13 or 7.5-",
    _VERSION: "; write numbers and dots",
    _MODULE: "; write what follows `import`",
    _RELEASE: "; write a release such as 2.1.0",
    _PIN: "; write a pin such as NAME<2",
    _PATH: "; write a path inside site-packages with /, and * only in the file's name",
    **dict.fromkeys((_PIP_NAME, _PIP_PATTERN, _PROFILE_NAME), "; write names in lower case, with - for _"),
}


def fault_in(kind: Any, data: dict[str, Any]) -> str | None:
    """What is wrong with a row or a section whose types are right."""
    own = _BY_TYPE.get(kind, {})
    for key, value in data.items():
        if key not in kind.__dataclass_fields__ or (key == "aliases" and kind is not Identity):
            continue
        items = _items(value)
        shape = own.get(key) or _BY_KEY.get(key)
        if shape and not all(re.fullmatch(shape, str(item), re.S) for item in items):
            return f"{key} is empty" if shape == _TEXT else f"{key} has the wrong form{_FORMS.get(shape, '')}"
        if key == "causes" and not items:
            return "causes is empty"
        if kind is CompilerRange and key in ("gcc", "clang", "msvc") and len(items) != 2:
            return f"{key} should be a lowest and a highest version"
    if kind is Supply and data["route"] in ("extra", "wheels") and not data.get(data["route"]):
        return f"{data['route']} is missing"
    try:
        re.compile(data.get("pattern", ""))
        if re.compile(data.get("release_tag", "()")).groups != 1:
            return "release_tag should have one group"
    except re.error as error:
        return f"pattern is not valid ({error})"
    return None


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else [value]
