"""CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER, as CUDA reads them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from envdoctor.model import arch
from envdoctor.model.snapshot import Gpu

MASK, ORDER = "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"
ORDERS = ("FASTEST_FIRST", "PCI_BUS_ID")
NO_DEVICE_STATUS, INVALID_DEVICE_STATUS = REFUSALS = 100, 101  # from cuInit, for a bad value of either
_BY_UUID = ("GPU-", "MIG-")


def cuda_order(gpus: Sequence[Gpu], variables: Mapping[str, str]) -> list[Gpu]:
    """By default CUDA puts the fastest card first; the newest architecture is our estimate of that."""
    if variables.get(ORDER) == "PCI_BUS_ID":
        return list(gpus)
    return sorted(gpus, key=lambda gpu: -arch.number(gpu.compute_capability))


def _select(entry: str, ordered: Sequence[Gpu]) -> Gpu | None:
    if entry in _BY_UUID or (entry.startswith("MIG-GPU-") and "/" not in entry):
        return None
    if entry.startswith(("GPU-", "MIG-GPU-")):
        prefix = entry.removeprefix("MIG-").partition("/")[0].lower()
        matches = [gpu for gpu in ordered if (gpu.uuid or "").lower().startswith(prefix)]
    elif entry.startswith("MIG-"):
        matches = [gpu for gpu in ordered if any(uuid.startswith(entry) for uuid in gpu.mig_devices or ())]
    else:
        # CUDA reads a number as strtoul does, so "1gpu2" is 1.
        digits = re.match(r"\+?\d{1,9}", entry)
        matches = list(ordered[int(digits[0]) : int(digits[0]) + 1]) if digits else []
    return matches[0] if len(matches) == 1 else None


def read_mask(gpus: Sequence[Gpu], variables: Mapping[str, str]) -> tuple[list[Gpu], str | None]:
    """The cards CUDA sees, in its order, and the entry that ended the list early."""
    ordered = cuda_order(gpus, variables)
    if MASK not in variables:
        return ordered, None
    chosen: list[Gpu] = []
    entries = [entry.strip() for entry in variables[MASK].split(",")]
    for entry in entries:
        gpu = _select(entry, ordered)
        if gpu is None or entry.startswith(_BY_UUID) != entries[0].startswith(_BY_UUID):  # the two forms do not mix
            return chosen, entry
        if gpu not in chosen:
            chosen.append(gpu)
        elif not entry.startswith("MIG-"):
            return [], entry  # a repeated card voids the whole list
    return chosen, None


def number_cards(gpus: Sequence[Gpu], visible: Sequence[Gpu]) -> tuple[Gpu, ...]:
    places = {gpu.index: place for place, gpu in enumerate(visible)}
    return tuple(replace(gpu, cuda_index=places.get(gpu.index)) for gpu in gpus)
