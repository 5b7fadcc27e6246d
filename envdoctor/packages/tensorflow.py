"""TensorFlow: its build_info.py, and the lines that it prints."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.model import arch
from envdoctor.model.provenance import Source
from envdoctor.model.snapshot import Package
from envdoctor.model.versions import cudnn_from_integer, numbers, short
from envdoctor.packages.card_lines import CAPABILITY, INDEX, NAME
from envdoctor.packages.hook import Hook
from envdoctor.packages.site import Reading, Site

_MAIN_LIBRARIES = ("libtensorflow_cc.so*", "_pywrap_tensorflow_internal.so", "_pywrap_tensorflow_internal.pyd")
_HEADER = ("include", "third_party", "gpus", "cuda", "cuda_config.h")  # from 2.22, only this names the CUDA
_CUDA_IN_HEADER = re.compile(r'TF_CUDA_VERSION "(\d+\.\d+)')


def _entry(build_info: str, key: str) -> str:
    """Older releases assign their facts to names, and later ones keep them in a dictionary."""
    found = re.search(rf"""{key}(?:_number)?['"]?\s*[,:=]\s*(\[[^\]]*\]|['"][^'"]*['"]|\w+)""", build_info)
    return found[1].strip("'\"") if found else ""


class TensorFlow(Hook):
    card_lines = (
        rf"device: {INDEX}, name: {NAME}, pci bus id: [\w:.]+(?:, compute capability: {CAPABILITY})?",
        rf"Found device {INDEX} with properties: ?\s(?:pciBusID: \S+ )?name: {NAME}\s"
        rf"(?:computeCapability: {CAPABILITY}|major: (?P<major>\d+) minor: (?P<minor>\d))",
        rf"StreamExecutor device \({INDEX}\): {NAME}, Compute Capability {CAPABILITY}",
    )

    def read_installed(self, package: Package, site: Site) -> Reading:
        folder = site.module("tensorflow_core") or site.module("tensorflow")
        info = site.disk.text(os.path.join(folder, "python", "platform", "build_info.py")) if folder else None
        if not folder or not info:
            return Reading(package)
        built = {"True": True, "False": False}.get(_entry(info, "is_cuda_build"))
        package = replace(package, gpu_build=built, cuda=None, source="tensorflow/python/platform/build_info.py")
        if built is False:
            return Reading(package)
        cuda, cudnn = _entry(info, "cuda_version"), _entry(info, "cudnn_version").removeprefix("64_")
        if not cuda and (named := _CUDA_IN_HEADER.search(site.disk.text(os.path.join(folder, *_HEADER)) or "")):
            cuda = named[1]
        if cuda.startswith("64_"):  # Windows writes 11.2 as 64_112
            cuda = f"{cuda[3:-1]}.{cuda[-1]}"
        archs = re.findall(r"(sm|compute)_(\d+[af]?)", _entry(info, "cuda_compute_capabilities"))
        package = replace(
            package,
            cuda=short(cuda) or None,
            cudnn=cudnn if numbers(cudnn) else None,
            sass=arch.ordered(f"sm_{number}" for _, number in archs),  # compute_80 here means native code and PTX
            ptx=arch.ordered(f"compute_{number}" for kind, number in archs if kind == "compute"),
        )
        library = site.largest([folder, os.path.join(folder, "python")], *_MAIN_LIBRARIES)
        return Reading(package, library, opener=site.largest([folder], "libtensorflow_framework.so*"))

    def read_report(self, text: str, packages: dict[str, Package]) -> Iterator[Package]:
        """XLA names the cuDNN that it was built with, and JAX has XLA too."""
        wanted = re.search(r"source was compiled with:? (\d[\d.]{2,8}\d)", text)
        if not wanted:
            return
        users = (package for package in packages.values() if package.family in ("tensorflow", "jax"))
        user = next(users, Package("tensorflow", source=Source.REPORT))
        cudnn = wanted[1] if "." in wanted[1] else cudnn_from_integer(int(wanted[1]))
        yield replace(user, gpu_build=True, cudnn=short(cudnn))


HOOK = TensorFlow
