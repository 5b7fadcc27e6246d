"""A pip package that imports a well-known one without asking for it, in an environment to which nothing else brings it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from envdoctor.envfile.document import Section
from envdoctor.envfile.faults import Fault
from envdoctor.envfile.package_code import Reading
from envdoctor.envfile.uv import Release
from envdoctor.matrix.catalog import Catalog
from envdoctor.matrix.rows import KnownBug
from envdoctor.model.snapshot import Package

_CALLED_LIKE_THEIR_MODULE = (
    "click", "einops", "h5py", "imageio", "ipython", "joblib", "matplotlib", "networkx", "numpy", "packaging", "pandas",
    "psutil", "pytz", "requests", "scipy", "six", "tf-keras", "tqdm", "typing-extensions", "werkzeug",
)  # fmt: skip
_BY_MODULE = {name: name for name in _CALLED_LIKE_THEIR_MODULE}
_BY_MODULE |= {
    "tree": "dm-tree",
    "pil": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def undeclared_imports(
    readings: Mapping[Release, Reading], installed: Sequence[Package], catalog: Catalog
) -> Iterator[Fault]:
    """A package whose name starts alike, as `matplotlib-base` or `pillow-simd`, counts as there."""
    names, seen = {package.name for package in installed}, set[str]()
    for release, reading in readings.items():
        for module in sorted(reading.imports & _BY_MODULE.keys() - seen):
            name = _BY_MODULE[module]
            if any(other == name or other.startswith(f"{name}-") for other in names):
                continue
            seen.add(module)
            line = _line_for(name, installed, catalog)
            summary = f"{release.name} {release.version} imports {name}, and nothing brings that"
            yield Fault(summary, pins=(line,), section=Section.PIP, stands_alone=True)


def _line_for(name: str, installed: Sequence[Package], catalog: Catalog) -> str:
    """Left open, one that is released in step with a framework would have pip move that."""
    for package in installed:
        profile = catalog.identify(package.name)
        for bug in profile.rows(KnownBug) if profile else ():
            if bug.same_series and bug.pins == (name,):
                return bug.for_release(package.version).pins[0]
    return name
