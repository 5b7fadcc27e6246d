"""Can any program reach a card at all?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.choose.compatibility import uses_windows_driver
from envdoctor.matrix import first
from envdoctor.matrix.rows import StartError
from envdoctor.model.causes import Cause
from envdoctor.model.findings import Evidence, Finding, Remedy
from envdoctor.model.provenance import Source
from envdoctor.model.snapshot import NO_LIBCUDA, Driver, Event
from envdoctor.model.versions import major, pair, within
from envdoctor.model.visibility import MASK, NO_DEVICE_STATUS, REFUSALS
from envdoctor.rules.access import has_wrong_order
from envdoctor.rules.case import Case, card_evidence, names
from envdoctor.rules.driver_states import PASS_GPU, STATES, Wording
from envdoctor.rules.hosting import ask_for_gpu, job_without_gpu
from envdoctor.rules.libcuda import NO_DEVICE, wrong_copy
from envdoctor.rules.registry import gate


@gate
def no_card(case: Case) -> Iterator[Finding]:
    snapshot = case.snapshot
    if not snapshot.driver or snapshot.driver.state != "no-card" or snapshot.gpus:
        return
    wanted = [workload.label for workload in case.workloads if not workload.optional]
    evidence = [Evidence("cards", "none from NVIDIA", snapshot.driver.source)]
    if wanted:
        evidence.append(Evidence("built for CUDA", ", ".join(wanted)))
    summary = "No NVIDIA card was found"
    if snapshot.os == "macos":
        summary = "CUDA does not run on macOS; PyTorch reaches Apple's GPUs through its `mps` device instead"
    elsewhere = Remedy(
        "To judge this set-up for another machine, name its card",
        commands=('envdoctor check --gpu "RTX 4090" --driver 580',),
    )
    remedies = [elsewhere]
    if request := ask_for_gpu(snapshot):
        remedies.insert(0, request)
    elif snapshot.system.container:
        remedies.insert(0, Remedy(PASS_GPU))
    yield Finding(
        cause=Cause.NO_GPU,
        severity=case.error_if(wanted or case.demands),
        summary=summary,
        evidence=tuple(evidence),
        remedies=tuple(remedies),
        message=NO_DEVICE,
    )


@gate
def driver_state(case: Case) -> Iterator[Finding]:
    snapshot, driver = case.snapshot, case.snapshot.driver
    if driver is None:
        return
    none_listed = driver.state == "no-card" and snapshot.gpus
    if (none_listed or driver.state == "no-permission") and (scheduler := job_without_gpu(snapshot)):
        yield _job_has_no_gpu(case, driver, scheduler)
    elif driver.state in STATES:
        yield _broken_driver(case, driver)
    elif none_listed and any(_is_card_fault(case, event) for event in snapshot.events):
        yield _broken_driver(case, replace(driver, state="lost"))
    elif none_listed:
        yield _card_not_taken(case, driver)
    elif (driver.cuda_status or 0) > 0 and _is_unexplained(case, driver.cuda_status):
        yield _cuda_cannot_start(case, driver.cuda_status or 0)
    elif driver.cuda_status == NO_LIBCUDA and not (
        snapshot.libcuda and (snapshot.libcuda.path or snapshot.libcuda.losers)
    ):
        yield _no_libcuda(case)


@gate
def some_cards_lost(case: Case) -> Iterator[Finding]:
    driver = case.snapshot.driver
    if driver and driver.state == "ok" and driver.lost_cards:
        finding = _broken_driver(case, replace(driver, state="lost"))
        if case.cards:
            finding = replace(finding, severity="warning", summary=f"{finding.summary}; CUDA starts on the rest")
        yield finding


def _state_evidence(case: Case, driver: Driver) -> tuple[Evidence, ...]:
    detail = driver.detail or driver.state
    if driver.lost_cards:
        return tuple(Evidence(f"GPU {index}", detail, driver.source) for index in driver.lost_cards)
    return Evidence("driver", detail, driver.source), *card_evidence(case.snapshot.gpus)


def _advice(case: Case, wording: Wording | StartError) -> list[Remedy]:
    if wording.windows_advice and uses_windows_driver(case.snapshot):
        return [Remedy(wording.windows_advice)]
    return [Remedy(wording.advice)] if wording.advice else []


def _broken_driver(case: Case, driver: Driver) -> Finding:
    wording = STATES[driver.state]
    remedies = _advice(case, wording)
    if driver.state in ("not-installed", "nouveau"):
        remedies += case.driver_change("Install")
    elif wording.cause is Cause.NO_DRIVER:
        remedies += case.driver_change("Failing that, reinstall")
    return Finding(
        cause=wording.cause,
        severity="error",
        summary=wording.summary,
        evidence=_state_evidence(case, driver),
        remedies=tuple(remedies),
        message=wording.message,
    )


def _job_has_no_gpu(case: Case, driver: Driver, scheduler: str) -> Finding:
    request = ask_for_gpu(case.snapshot)
    return Finding(
        cause=Cause.GPU_HIDDEN,
        severity="error",
        summary=f"This {scheduler} job was given no GPU, so the machine's cards are closed to it",
        evidence=_state_evidence(case, driver),
        remedies=(request,) if request else (),
        message=NO_DEVICE,
    )


def _is_card_fault(case: Case, event: Event) -> bool:
    row = case.matrix.event(event.kind, event.code)
    return row is not None and row.cause is Cause.HARDWARE_FAULT


def _card_not_taken(case: Case, driver: Driver) -> Finding:
    gpus, remedies = case.snapshot.gpus, case.driver_change("Install")
    if driver.kernel_modules == "proprietary" and pair(gpus[0].compute_capability) >= (10, 0):
        advice = "Install the driver's open kernel modules (nvidia-open); Blackwell and later need them"
        remedies.insert(0, Remedy(advice))
    return Finding(
        cause=Cause.DRIVER_GPU_UNSUPPORTED,
        severity="error",
        summary=f"Driver {driver.version} is loaded but does not take {names(gpus)}",
        evidence=_state_evidence(case, driver),
        remedies=tuple(remedies),
        message="No devices were found",
    )


def _is_unexplained(case: Case, status: int | None) -> bool:
    """A mask, a wrong order, or MIG with no instance, accounts for "no device", and other rules name those."""
    hides_all = MASK in case.snapshot.variables and not case.cards
    masked = hides_all or has_wrong_order(case) or any(gpu.mig_devices == () for gpu in case.cards)
    return not (status in REFUSALS and masked) and not wrong_copy(case.snapshot, case.snapshot.libcuda)


def _cuda_cannot_start(case: Case, status: int) -> Finding:
    row = first(row for row in case.matrix.rows(StartError) if row.code == status)
    look_up = Remedy(
        f"envdoctor does not know this error. Look up CUresult {status} in NVIDIA's CUDA Driver API manual"
    )
    remedies = _advice(case, row) if row else [look_up]
    if status == NO_DEVICE_STATUS and job_without_gpu(case.snapshot) and (request := ask_for_gpu(case.snapshot)):
        remedies.insert(0, request)
    elif status in REFUSALS and MASK in case.snapshot.variables:
        remedies.insert(0, Remedy(f"Try without {MASK}, which is {case.snapshot.variables[MASK]!r}"))
    return Finding(
        cause=row.cause if row else Cause.DRIVER_UNRESPONSIVE,
        severity="error",
        summary="The driver is installed, but CUDA cannot start",
        evidence=(Evidence("cuInit", f"error {status}", "the CUDA driver"),),
        remedies=tuple(remedies),
        message=row.message if row else None,
    )


def _no_libcuda(case: Case) -> Finding:
    grant = Remedy("Give the container NVIDIA_DRIVER_CAPABILITIES=compute,utility")
    name, message = "libcuda", "libcuda.so.1: cannot open shared object file"
    if case.snapshot.os == "windows":
        name, message = "nvcuda.dll", "Could not find module 'nvcuda.dll'"
    return Finding(
        cause=Cause.LIBRARY_MISSING,
        severity="error",
        summary="The driver works, but its CUDA library is missing",
        evidence=(Evidence(name, "not found", "the loader"),),
        remedies=(grant,) if case.snapshot.system.container else tuple(case.driver_change("Reinstall")),
        message=message,
    )


@gate
def driver_suits_cards(case: Case) -> Iterator[Finding]:
    driver = case.snapshot.driver
    if not driver or major(driver.version) <= 100 or case.snapshot.system.jetson or driver.state == "no-card":
        return
    generations = ((gpu, case.matrix.generation(gpu.compute_capability)) for gpu in case.cards)
    dropped = [(gpu, row) for gpu, row in generations if row and not within(driver.version, row.drivers)]
    if not dropped:
        return
    gpus, row = [gpu for gpu, _ in dropped], dropped[0][1]
    age = "too old for" if major(driver.version) < major(row.drivers) else "too new for"
    served = Evidence(f"{row.name} drivers", row.drivers, Source.MATRIX)
    split = Remedy("No driver supports all these cards together; they need separate machines")
    yield Finding(
        cause=Cause.DRIVER_GPU_UNSUPPORTED,
        severity=case.error_if(len(gpus) == len(case.cards)),
        summary=f"Driver {driver.version} is {age} {names(gpus)}",
        evidence=(*card_evidence(gpus), case.driver_evidence(), served),
        remedies=tuple(case.driver_change("Install") or [split]),
        message="No devices were found",
    )


@gate
def memory_errors(case: Case) -> Iterator[Finding]:
    advice = "Reset the card or restart the machine; if the errors return, have the card replaced"
    for gpu in (gpu for gpu in case.cards if gpu.ecc_errors):
        count = f"{gpu.ecc_errors} uncorrected ECC errors since the driver loaded"
        yield Finding(
            cause=Cause.HARDWARE_FAULT,
            severity="warning",
            summary=f"{names([gpu])} has had memory errors",
            evidence=(Evidence(f"GPU {gpu.index}", count, gpu.source),),
            remedies=(Remedy(advice, administrator=True),),
            message="uncorrectable ECC error encountered",
        )
