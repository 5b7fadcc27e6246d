"""CUDA code of the project's own, which its Python files compile for a list of cards that they spell out."""

from __future__ import annotations

from collections.abc import Iterator

from envdoctor.choose.compatibility import Code as GpuCode
from envdoctor.choose.compatibility import Fit, worst_fit
from envdoctor.matrix import Matrix
from envdoctor.model import arch
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Evidence, Finding, Remedy
from envdoctor.model.location import Location
from envdoctor.model.snapshot import Snapshot
from envdoctor.rules.case import names
from envdoctor.sources.project.compile_commands import own_architectures
from envdoctor.sources.project.contents import Contents
from envdoctor.sources.project.used_names import Code

_FLAG, _COMPILES = "code=sm_", "cpp_extension"


def left_out_by_own_list(facts: Snapshot, contents: Contents, code: Code, matrix: Matrix) -> Iterator[Finding]:
    """A warning, since the program may do without that extension. A step that compiles it is judged as such."""
    cards = [gpu for gpu in facts.visible_gpus[:1] if gpu.compute_capability]
    if not cards or any(built.step.architectures for built in contents.built):
        return
    for path, text in code.files_with(_FLAG, _COMPILES):
        listed = own_architectures(text)
        sass, ptx = (tuple(each for each in listed if each.startswith(kind)) for kind in ("sm", "compute"))
        if sass and worst_fit(GpuCode(None, sass, ptx), cards, facts, matrix) is Fit.NO_CODE:
            sm = arch.number(cards[0].compute_capability)
            yield Finding(
                cause=Cause.NO_KERNEL_FOR_GPU,
                severity="warning",
                summary=f"The project compiles its own kernels for a fixed list of cards, without {names(cards)}",
                evidence=(Evidence("built for", arch.describe(sass, ptx)),),
                remedies=(Remedy(f"Add -gencode=arch=compute_{sm},code=sm_{sm} there, with an nvcc that knows it"),),
                message="no kernel image is available for execution on the device",
                subject=path,
                location=Location(path, text.count("\n", 0, text.index(_FLAG)) + 1),
            )
