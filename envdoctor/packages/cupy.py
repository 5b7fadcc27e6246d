"""CuPy, whose releases 13.3 to 13.6 compile nothing without the CUDA runtime's headers."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.matrix.package_rows import Trait
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Change, Evidence, Finding, Remedy
from envdoctor.model.snapshot import Package, Snapshot
from envdoctor.model.versions import major, pair, short
from envdoctor.packages.hook import Hook
from envdoctor.packages.site import Reading, Site

_NOTE = "no_headers_in"


def _toolkit(site: Site) -> str:
    """As `_get_cuda_path` of cupy/_environment.py takes it, without following links."""
    if site.disk.exists(named := site.variables.get("CUDA_PATH", "")):
        return named
    nvcc = "nvcc.exe" if site.windows else "nvcc"
    folders = filter(None, site.variables.get("PATH", "").split(os.pathsep))
    holder = next((folder for folder in folders if site.disk.is_file(os.path.join(folder, nvcc))), None)
    return os.path.dirname(os.path.normpath(holder)) if holder else site.root + "/usr/local/cuda"


class CuPy(Hook):
    def read_installed(self, package: Package, site: Site) -> Reading:
        reading = super().read_installed(package, site)
        if package.installer == "conda" or not self.profile.trait(Trait.NEEDS_HEADERS, package.version):
            return reading
        if site.disk.is_file(os.path.join(toolkit := _toolkit(site), "include", "vector_types.h")):
            return reading
        return replace(reading, package=replace(reading.package, notes={_NOTE: toolkit}))

    def findings(self, snapshot: Snapshot) -> Iterator[Finding]:
        for package in (package for package in snapshot.flavours("cupy") if _NOTE in package.notes):
            loads = (load for binary in snapshot.binaries if binary.package == package.name for load in binary.loads)
            nvrtc = next((load for load in loads if "nvrtc" in load.name and load.path), None)
            row = self.profile.trait(Trait.NEEDS_HEADERS, package.version)
            if not (nvrtc and row) or "." not in (cuda := short(nvrtc.version)) or pair(cuda) < pair(row.value):
                continue
            name = "nvidia-cuda-runtime-cu12" if major(cuda) == 12 else "nvidia-cuda-runtime"
            wheel = snapshot.named(name)
            if wheel and short(wheel.version) == cuda:
                continue
            yield Finding(
                cause=Cause.BUILD_SETUP,
                severity="error",
                summary=f"{package.label} compiles its kernels with NVRTC {cuda}, and finds no headers of CUDA {cuda}",
                evidence=(
                    Evidence(name, (wheel and wheel.version) or "not installed"),
                    Evidence("toolkit", f"no headers in {package.notes[_NOTE]}"),
                ),
                remedies=(Remedy("Install the runtime of that release", change=Change("pip", (f"{name}=={cuda}.*",))),),
                message="catastrophic error: cannot open source file",
                subject="cupy",
            )


HOOK = CuPy
