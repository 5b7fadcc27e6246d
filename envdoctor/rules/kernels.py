"""Does each workload hold code for each card, and can the driver run it?"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from envdoctor.choose.builds import fitting
from envdoctor.choose.compatibility import DriverFit, Fit, driver_fit, uses_windows_driver
from envdoctor.choose.toolkits import untargetable
from envdoctor.choose.workloads import Workload
from envdoctor.model import arch
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Evidence, Finding, Remedy
from envdoctor.model.roles import Role
from envdoctor.model.snapshot import Gpu
from envdoctor.model.versions import cuda_from_tag, major, pair, short, within
from envdoctor.rules.case import Case, card_evidence, names, package_evidence
from envdoctor.rules.registry import rule

JIT_CACHE_VARIABLE, JIT_CACHE_BYTES = "CUDA_CACHE_MAXSIZE", "4294967296"
_CUBLAS = re.compile(r"nvidia-cublas(-cu\d+)?|libcublas")
_FIRST_THAT_MAY_RUN = 11  # CUDA's major; the cuDNN 7 of earlier ones ends with Turing, and fails on later cards
_FIRST_FORWARD_COMPATIBLE = 12  # CUDA's major; cuDNN runs on later cards from its release 9, built for that


def stops_work(case: Case, workload: Workload) -> bool:
    return workload.confirmed and (not workload.optional or case.requires(workload.subject))


def _evidence(case: Case, workload: Workload, gpus: list[Gpu]) -> tuple[Evidence, ...]:
    code = workload.code
    if code.cc and all(within(gpu.compute_capability, code.cc) for gpu in gpus):  # so it is its CUDA that dropped them
        oldest = arch.dotted(min(case.matrix.targets(code.cuda) or {0}))
        return (*card_evidence(gpus), Evidence(f"CUDA {code.cuda}", f"compiles for compute capability {oldest} and up"))
    return (*card_evidence(gpus), Evidence("built for", code.describe(), workload.source))


@rule()
def kernels(case: Case) -> Iterator[Finding]:
    for workload in case.workloads:
        fits = [(gpu, case.fit(workload.code, gpu)) for gpu in case.cards]
        usable = [gpu for gpu, fit in fits if fit <= Fit.JIT]
        for unfit, describe in ((Fit.NO_CODE, _no_code), (Fit.PTX_TOO_NEW, _ptx_too_new)):
            if gpus := [gpu for gpu, fit in fits if fit is unfit]:
                yield _with_mask(case, describe(case, workload, gpus), gpus, usable)
        if gpus := [gpu for gpu, fit in fits if fit is Fit.JIT]:
            yield _jit_only(case, workload, gpus)


def _no_code(case: Case, workload: Workload, gpus: list[Gpu]) -> Finding:
    last_resort = Remedy(f"No known build runs on {names(gpus)}; build it from source for this card, or use the CPU")
    return Finding(
        cause=Cause.NO_KERNEL_FOR_GPU,
        severity=case.error_if(case.cards[0] in gpus and stops_work(case, workload)),
        summary=f"{workload.label} has no kernels for {names(gpus)}",
        evidence=_evidence(case, workload, gpus),
        remedies=tuple(case.replacement(workload) or [last_resort]),
        message="no kernel image is available for execution on the device",
        subject=workload.subject,
    )


def _ptx_too_new(case: Case, workload: Workload, gpus: list[Gpu]) -> Finding:
    needed = case.matrix.cuda_of_ptx(workload.code.ptx_version) or workload.code.cuda
    written_by = Evidence("PTX from", f"CUDA {needed}", workload.source)
    update = case.driver_change("Update", case.matrix.own_driver(needed, uses_windows_driver(case.snapshot)))
    return Finding(
        cause=Cause.PTX_TOO_NEW,
        severity=case.error_if(case.cards[0] in gpus and stops_work(case, workload)),
        summary=f"{workload.label} has only PTX for {names(gpus)}, and the driver is too old to compile it",
        evidence=(*_evidence(case, workload, gpus), written_by, case.driver_evidence()),
        remedies=(*case.replacement(workload), *update),
        message="the provided PTX was compiled with an unsupported toolchain",
        subject=workload.subject,
    )


def _with_mask(case: Case, finding: Finding, failing: list[Gpu], usable: list[Gpu]) -> Finding:
    """Hiding the failing cards is the first remedy, unless the main card fails and a change would cure it."""
    if not usable:
        return finding
    if case.cards[0] in failing and finding.remedies and finding.remedies[0].change:
        return replace(finding, remedies=(*finding.remedies, case.mask(usable)))
    return replace(finding, remedies=(case.mask(usable), *finding.remedies))


def _jit_only(case: Case, workload: Workload, gpus: list[Gpu]) -> Finding:
    remedies = case.replacement(workload)
    is_framework = workload.package is not None and workload.package.role is Role.FRAMEWORK
    if not (is_framework and workload.is_self_contained) and not _has_native_build(case, workload):
        remedies = [remedy for remedy in remedies if remedy.change and remedy.change.kind == "rebuild"]
    if JIT_CACHE_VARIABLE not in case.snapshot.variables:
        summary = "Keep the compiled kernels, so that only the first start is slow"
        remedies.append(case.variable(summary, JIT_CACHE_VARIABLE, "set", JIT_CACHE_BYTES))
    finding = Finding(
        cause=Cause.PTX_JIT_ONLY,
        severity="warning",
        summary=f"{workload.label} runs on {names(gpus)} only by compiling its kernels at start-up, which can take minutes",
        evidence=_evidence(case, workload, gpus),
        remedies=tuple(remedies),
        subject=workload.subject,
    )
    cuda = _latest_possible_cuda(workload)
    if not (is_framework and workload.is_self_contained and _has_outdated_libraries(case, cuda, gpus)):
        return finding
    fails = major(cuda) < _FIRST_THAT_MAY_RUN and case.cards[0] in gpus and stops_work(case, workload)
    start = f"{workload.label} has only PTX for {names(gpus)}" if fails else finding.summary
    return replace(
        finding,
        severity=case.error_if(fails),
        summary=f"{start}, and its cuBLAS and cuDNN predate the card",
        message="cuDNN error: CUDNN_STATUS_EXECUTION_FAILED",
    )


def _latest_possible_cuda(workload: Workload) -> str | None:
    release = workload.profile.release(workload.package.version) if workload.profile and workload.package else None
    cudas = filter(None, map(cuda_from_tag, release.variants if release else ()))
    return workload.code.cuda or max(cudas, key=pair, default=None)


def _has_outdated_libraries(case: Case, cuda: str | None, gpus: list[Gpu]) -> bool:
    """Those of an earlier generation, from before they were made to run on later ones."""
    newest = max(case.matrix.targets(cuda) or (), default=None)
    if newest is None or major(cuda) >= _FIRST_FORWARD_COMPATIBLE:
        return False
    return any(major(gpu.compute_capability) > major(arch.dotted(newest)) for gpu in gpus)


def _has_native_build(case: Case, workload: Workload) -> bool:
    python = case.snapshot.python_version
    choices = fitting(workload.profile, case.snapshot, case.matrix, python) if workload.profile else []
    return any(choice.fit is Fit.NATIVE for choice in choices)


@rule()
def cublas_knows_the_card(case: Case) -> Iterator[Finding]:
    """A framework that compiles as it runs suits any card, and may still be pinned to libraries from before it."""
    frameworks = (each for each in case.workloads if each.package and each.package.role is Role.FRAMEWORK)
    suited = {major(w.code.cuda) for w in frameworks if all(case.fit(w.code, gpu) is Fit.NATIVE for gpu in case.cards)}
    for package in (each for each in case.snapshot.packages if _CUBLAS.fullmatch(each.name)):
        cuda = short(package.version)
        is_in_use = major(cuda) >= _FIRST_FORWARD_COMPATIBLE and major(cuda) in suited and case.matrix.targets(cuda)
        gpus = untargetable(cuda, case.snapshot, case.matrix) if is_in_use else []
        later = (
            each.cuda for each in case.matrix.levels if major(each.cuda) == major(cuda) and pair(each.cuda) > pair(cuda)
        )
        first = next((each for each in later if not untargetable(each, case.snapshot, case.matrix)), None)
        if gpus and first:
            yield Finding(
                cause=Cause.PTX_JIT_ONLY,
                severity="warning",
                summary=f"{package.label} is from CUDA {cuda}, which has no code for {names(gpus)}, so it may start slowly or fail",
                evidence=(*card_evidence(gpus), package_evidence(package)),
                remedies=(
                    Remedy(f"Install {package.name} {first} or later, and NVIDIA's other libraries of that CUDA"),
                ),
                subject=package.name,
            )


@rule()
def driver_runs_runtime(case: Case) -> Iterator[Finding]:
    for workload in case.workloads:
        cuda = workload.code.cuda
        if driver_fit(cuda, case.snapshot, case.matrix) is not DriverFit.IMPOSSIBLE:
            continue
        floor = case.matrix.floor(cuda, uses_windows_driver(case.snapshot))
        other_builds = case.replacement(workload)
        needs = f"CUDA {cuda}" + (f", which needs driver {floor} or newer" if floor else "")
        yield Finding(
            cause=Cause.DRIVER_TOO_OLD,
            severity=case.error_if(stops_work(case, workload)),
            summary=f"The driver is too old for {workload.label}",
            evidence=(case.driver_evidence(), Evidence("built with", needs, workload.source)),
            remedies=(*other_builds, *case.driver_change("Or update" if other_builds else "Update", floor)),
            message="CUDA driver version is insufficient for CUDA runtime version",
            subject=workload.subject,
        )
