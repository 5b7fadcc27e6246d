"""May this program use the cards that the driver lists?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from envdoctor.model.causes import Cause
from envdoctor.model.findings import Finding, Remedy
from envdoctor.model.snapshot import Gpu
from envdoctor.model.visibility import INVALID_DEVICE_STATUS, MASK, ORDER, ORDERS, read_mask
from envdoctor.rules.case import Case, card_evidence, names
from envdoctor.rules.hosting import ask_for_gpu, job_without_gpu
from envdoctor.rules.libcuda import NO_DEVICE
from envdoctor.rules.registry import gate


@gate
def masked_cards(case: Case) -> Iterator[Finding]:
    snapshot = case.snapshot
    if not snapshot.gpus or MASK not in snapshot.variables:
        return
    if snapshot.driver and (snapshot.driver.lost_cards or snapshot.driver.state in ("no-card", "no-permission")):
        return  # the mask may well name a card that is out of reach
    remedy = case.variable(f"Unset {MASK}, or list cards from 0 to {len(snapshot.gpus) - 1}", MASK, "unset")
    if job_without_gpu(snapshot):
        remedy = ask_for_gpu(snapshot) or remedy
    elif snapshot.system.scheduler:
        remedy = Remedy(f"Do not set {MASK} in the job: {snapshot.system.scheduler} sets it to the job's own cards")
    hides_all = Finding(
        cause=Cause.GPU_HIDDEN,
        severity="error",
        summary=f"{MASK} hides every card",
        evidence=(case.variable_evidence(MASK), *card_evidence(snapshot.gpus)),
        remedies=(remedy,),
        message=NO_DEVICE,
    )
    stop = read_mask(snapshot.gpus, snapshot.variables)[1]
    if not case.cards:
        yield hides_all
    elif stop and len(case.cards) < len(snapshot.gpus) and not stop.startswith(("GPU-", "MIG-", "-")):
        summary = f"{MASK} ends at {stop!r}, which is no card; the rest is ignored"
        yield replace(hides_all, severity="warning", summary=summary, message=None)


def has_wrong_order(case: Case) -> bool:
    driver, order = case.snapshot.driver, case.snapshot.variables.get(ORDER)
    return bool(driver and driver.cuda_status == INVALID_DEVICE_STATUS) and order not in (None, *ORDERS)


@gate
def wrong_order(case: Case) -> Iterator[Finding]:
    if has_wrong_order(case):
        yield Finding(
            cause=Cause.GPU_HIDDEN,
            severity="error",
            summary=f"CUDA does not start, because {ORDER} is neither {' nor '.join(ORDERS)}",
            evidence=(case.variable_evidence(ORDER),),
            remedies=(case.variable(f"Unset {ORDER}, or spell its value exactly so", ORDER, "unset"),),
            message="invalid device ordinal",
        )


@gate
def closed_cards(case: Case) -> Iterator[Finding]:
    if gpus := [gpu for gpu in case.cards if gpu.compute_mode == "prohibited"]:
        yield _closed(case, gpus, "is in the prohibited compute mode", "nvidia-smi -c DEFAULT")
    if gpus := [gpu for gpu in case.cards if gpu.mig_devices == ()]:
        yield _closed(case, gpus, "has MIG on but no MIG instance", "nvidia-smi mig -cgi PROFILE -C")


def _closed(case: Case, gpus: list[Gpu], problem: str, command: str) -> Finding:
    return Finding(
        cause=Cause.GPU_HIDDEN,
        severity=case.error_if(case.cards[0] in gpus),
        summary=f"{names(gpus)} {problem}",
        evidence=card_evidence(gpus),
        remedies=(Remedy("Ask the administrator to run this", commands=(command,), administrator=True),),
        message="CUDA-capable device(s) is/are busy or unavailable",
    )
