"""What the user asked for in an existing environment, as opposed to what came along."""

from __future__ import annotations

import os
import re

from envdoctor.envfile.document import Section
from envdoctor.envfile.draft import Draft
from envdoctor.envfile.wants import Want
from envdoctor.matrix.catalog import Catalog, is_nvidias
from envdoctor.matrix.sections import matches
from envdoctor.model.requirement import name_of
from envdoctor.model.snapshot import Snapshot
from envdoctor.model.versions import numbers, public
from envdoctor.sources.machine.host import Host
from envdoctor.sources.machine.installed import Installed

_TOOLING = ("pip", "setuptools", "wheel", "envdoctor", "python")
_IMPORTED_BY_PROGRAMS = ("cuda-python", "cuda-bindings", "cuda-core", "cuda-tile", "nvidia-ml-py*", "nvidia-cutlass*")


def current_environment(snapshot: Snapshot, catalog: Catalog, draft: Draft, on_disk: bool) -> list[Want]:
    """Adds the packages that were asked for to a blank file, and returns the GPU packages among all that are installed."""
    wants = {}
    for package in snapshot.packages:
        spec = f"{package.name}=={public(package.version)}" if numbers(package.version) else package.name
        want = Want.parse(spec, catalog, soft=True)
        if want.profile:
            wants[want.name] = want
    if on_disk and snapshot.environment:
        installed = Installed(Host(), snapshot.environment, catalog)
        asked = {
            Section.CONDA: _asked_of_conda(installed) if draft.is_yaml else [],
            Section.PIP: _asked_of_pip(installed),
        }
        for section, specs in asked.items():
            for spec in dict.fromkeys(specs):
                if catalog.family(name_of(spec)) not in wants and not _comes_with_a_build(name_of(spec)):
                    draft.add(section, spec)
    return list(wants.values())


def _comes_with_a_build(name: str) -> bool:
    return is_nvidias(name) and not matches(name, _IMPORTED_BY_PROGRAMS)


def _asked_of_conda(installed: Installed) -> list[str]:
    history = installed.host.text(os.path.join(installed.prefix, "conda-meta", "history")) or ""
    specs = " ".join(re.findall(r"^# (?:update|install) specs: (.*)", history, re.M))
    names = re.findall(r"""['"](?:[\w-]+::)?([\w.-]+)""", specs)
    return [name for name in names if name in installed.conda and name not in _TOOLING]


def _asked_of_pip(installed: Installed) -> list[str]:
    return [
        f"{name}=={public(package.version)}"
        for name, package in installed.packages.items()
        if package.version
        and name not in _TOOLING
        and installed.was_requested(name)
        and installed.installer(name) != "conda"
    ]
