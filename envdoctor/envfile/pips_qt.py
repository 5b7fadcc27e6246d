"""pip's Qt finds its libraries by a run path that our library path overrides. conda's Qt has one that nothing overrides."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.faults import Fault, Verdict
from envdoctor.envfile.library_path import LIBRARY_PATH, in_site_packages
from envdoctor.model.snapshot import Package

_FOLDERS = {"pyqt5-qt5": "PyQt5/Qt5/lib", "pyqt6-qt6": "PyQt6/Qt6/lib", "pyside6-essentials": "PySide6/Qt/lib"}
_TWINS = {"pyqt6-qt6", "pyside6-essentials"}
_TWINS_WARNING = f"With {LIBRARY_PATH} set, pip's PyQt6 and PySide6 may load conda's Qt and fail on import; if so, keep only one of them, and ask again."


def shadowed_qt(draft: Draft, by_pip: Sequence[Package], verdict: Verdict) -> Iterator[Fault]:
    """Of two that bring the same libraries, only one could go first, so both stay as they are."""
    names = {package.name for package in by_pip} & _FOLDERS.keys()
    ours = [entry for entry in draft.live(Section.VARIABLES) if entry.is_ours and entry.spec == LIBRARY_PATH]
    if ours and names >= _TWINS:
        names -= _TWINS
        verdict.warnings.append(_TWINS_WARNING)
    folders = [in_site_packages(_FOLDERS[name], draft.target.python) for name in sorted(names)]
    for entry in ours:
        if lacking := [folder for folder in folders if folder not in entry.value.split(":")]:
            value, why = ":".join((*lacking, entry.value)), f"{entry.why}; pip's Qt stays before conda's"
            yield Fault(f"pip's Qt must come first in the new {LIBRARY_PATH}", variables={LIBRARY_PATH: (value, why)})
