"""Variables that stop GPU work in a set-up that is otherwise sound."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.choose.compatibility import Code, Fit
from envdoctor.choose.workloads import Workload
from envdoctor.matrix.package_rows import Setting
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Evidence, Finding
from envdoctor.model.provenance import Basis
from envdoctor.model.snapshot import Gpu, Package
from envdoctor.model.versions import within
from envdoctor.rules.case import Case, names
from envdoctor.rules.kernels import stops_work
from envdoctor.rules.registry import rule

_ONLY_PTX, _NO_PTX = "CUDA_FORCE_PTX_JIT", "CUDA_DISABLE_PTX_JIT"
_MESSAGES = {
    _ONLY_PTX: "no kernel image is available for execution on the device",
    _NO_PTX: "PTX JIT compilation was disabled",
}


@rule()
def package_settings(case: Case) -> Iterator[Finding]:
    variables = case.snapshot.variables
    for workload in case.workloads:
        package = workload.package
        for row in workload.profile.rows(Setting) if workload.profile else ():
            name = next((name for name in row.names if name in variables), None)
            is_set = name and re.search(row.pattern, variables[name])
            if package and name and is_set and (not row.versions or within(package.version, row.versions)):
                yield _kept_off_the_card(case, package, row, name)


def _kept_off_the_card(case: Case, package: Package, row: Setting, name: str) -> Finding:
    has_others = any(workload.subject != package.family for workload in case.workloads)
    may_be_meant = row.deliberate and has_others and not case.requires(package.family)
    return Finding(
        cause=Cause.GPU_HIDDEN,
        severity=case.error_if(not may_be_meant and row.basis is not Basis.UNCONFIRMED),
        summary=f"{name} {row.effect}",
        evidence=(case.variable_evidence(name),),
        remedies=(case.variable(row.advice, name, "unset"),),
        message=row.message,
        subject=package.family,
    )


@rule()
def compiler_switches(case: Case) -> Iterator[Finding]:
    is_on = {name: case.snapshot.variables.get(name) == "1" for name in (_ONLY_PTX, _NO_PTX)}
    for workload in case.workloads:
        code = workload.code
        if code.cc or not (code.sass or code.ptx):
            if is_on[_ONLY_PTX] and case.cards:
                problem = f"may fail in NVIDIA's libraries, since {_ONLY_PTX} makes CUDA pass over their native code"
                yield replace(_switched_off(case, workload, case.cards, _ONLY_PTX, problem), severity="warning")
            continue
        if is_on[_NO_PTX] and (gpus := [gpu for gpu in case.cards if case.fit(code, gpu) is Fit.JIT]):
            problem = f"has only PTX for {names(gpus)}, and {_NO_PTX} forbids compiling it"
            yield _switched_off(case, workload, gpus, _NO_PTX, problem)
        if is_on[_ONLY_PTX] and (gpus := [gpu for gpu in case.cards if _needs_native_code(case, code, gpu)]):
            problem = f"has no usable PTX for {names(gpus)}, and {_ONLY_PTX} makes CUDA pass over its native code"
            yield _switched_off(case, workload, gpus, _ONLY_PTX, problem)


def _needs_native_code(case: Case, code: Code, gpu: Gpu) -> bool:
    if case.fit(code, gpu) is not Fit.NATIVE:
        return False
    return not code.ptx or case.fit(replace(code, sass=()), gpu) is not Fit.JIT


def _switched_off(case: Case, workload: Workload, gpus: list[Gpu], name: str, problem: str) -> Finding:
    return Finding(
        cause=Cause.NO_KERNEL_FOR_GPU,
        severity=case.error_if(case.cards[0] in gpus and stops_work(case, workload)),
        summary=f"{workload.label} {problem}",
        evidence=(case.variable_evidence(name), Evidence("built for", workload.code.describe(), workload.source)),
        remedies=(case.variable(f"Unset {name}", name, "unset"),),
        message=_MESSAGES[name],
        subject=workload.subject,
    )
